"""One point of the search over β and γ, on BSDS ownership. The paper ran it on PIOD only.

`doob reproduce bsds --sweep --source DIR` runs them all.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config, bsds = load_config("piod_sweep"), load_config("bsds")
    config.data = bsds.data
    config.data.validation = 0.2
    config.optimiser.decay_every, config.train.steps = bsds.optimiser.decay_every, bsds.train.steps
    return config
