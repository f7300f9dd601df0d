"""DOOBNet on BSDS ownership with focal loss. The paper's occlusion ODS is .536.

doob train --config bsds_focal --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bsds")
    config.loss.update(boundary="focal", alpha=0.25, gamma=2.0)
    return config
