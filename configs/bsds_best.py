"""x"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("custom")
    config.data.name = "bsds_ownership"
    config.data.views = 32
    config.model.update(name="fusion", area=320 * 480, widths=(32, 64, 96), dropout=0.2, smoothing=0.7)
    config.model.update(context="facebook/dinov2-small", context_stride=11.2, context_width=192)
    config.optimiser.update(learning_rate=2e-3, encoder_rate=0.1, average=0.998)
    config.train.update(init="", pretrained="timm/resnet18.a1_in1k", precision="int8")
    config.train.update(steps=2000, batch_size=8, validate_every=500)
    return config
