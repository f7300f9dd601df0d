"""DOOBNet on PIOD with focal loss. The paper's occlusion ODS is .652.

doob train --config piod_focal --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("piod")
    config.loss.update(boundary="focal", alpha=0.25, gamma=2.0)
    config.optimiser.learning_rate = 6e-5
    return config
