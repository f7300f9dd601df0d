"""DOOBNet on PIOD, by the paper's recipe. The paper's occlusion ODS is .702.

doob train --config piod --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.data.name = "piod"
    config.model.update(name="doobnet", encoder="resnet50")
    return config
