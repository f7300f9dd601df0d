"""A decoder on frozen DINOv2 features and a ResNet-18 detail path, from one small data set.

    doob train --config bsds_best --config.data.source=DIR

It takes about 12 minutes on two CPU cores, most of them for the features. For other data, set
data.name to piod or folder, and raise train.steps in proportion.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("custom")
    config.data.update(name="bsds_ownership", views=12)
    config.model.update(name="fusion", area=320 * 480, widths=(32, 64, 96), smoothing=0.7)
    config.model.update(context="facebook/dinov2-base", context_stride=11.2, dropout=0.3)
    config.optimiser.update(learning_rate=2e-3, encoder_rate=0.1)
    config.train.update(init="", pretrained="timm/resnet18.a1_in1k", precision="int8")
    config.train.update(steps=400, batch_size=6, validate_every=200)  # 90 images overfit in more
    return config
