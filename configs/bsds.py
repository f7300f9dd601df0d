"""DOOBNet on BSDS ownership, by the paper's recipe. The paper's occlusion ODS is .555.

    doob train --config bsds --config.data.source=DIR

The authors' released code trains twice as long: add --config.train.steps=10000
--config.optimiser.decay_every=4000.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("piod")
    config.data.update(name="bsds_ownership", validation=0.05)
    config.data.augment.quarter_turns = True
    config.optimiser.decay_every = 2000
    config.train.steps = 5000
    return config
