"""DOOBNet on BSDS ownership without multi-level features. The paper's occlusion ODS is .443.

doob train --config bsds_no_multi_level --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bsds")
    config.model.multi_level = False
    return config
