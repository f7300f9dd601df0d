"""DOOBNet on PIOD with a VGG16 encoder. The paper's occlusion ODS is .672.

doob train --config piod_vgg16 --config.data.source=DIR
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("piod")
    config.model.encoder = "vgg16"
    config.train.pretrained = "timm/vgg16.tv_in1k"
    return config
