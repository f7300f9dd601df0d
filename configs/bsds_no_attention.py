"""DOOBNet on BSDS ownership without the attention loss. The paper's occlusion ODS is .510.

doob train --config bsds_no_attention --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bsds")
    config.loss.boundary = "balanced"
    return config
