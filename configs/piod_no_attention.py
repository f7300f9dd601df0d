"""DOOBNet on PIOD without the attention loss. The paper's occlusion ODS is .624.

doob train --config piod_no_attention --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("piod")
    config.loss.boundary = "balanced"
    return config
