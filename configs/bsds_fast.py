"""x"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("custom")
    config.data.name = "bsds_ownership"
    config.data.augment.update(zoom=(0.6, 1.6), stretch=1.4, tilt=25.0, colour=0.6)
    config.model.update(name="fusion", area=320 * 480, widths=(16, 32, 64, 96, 128))
    config.loss.update(boundary="balanced", alpha=0.5)
    config.optimiser.update(learning_rate=3e-3, encoder_rate=0.3, average=0.998)
    config.train.update(
        init="", pretrained="timm/resnet18.a1_in1k", teacher="best", precision="int8"
    )
    config.train.update(steps=6000, batch_size=16, validate_every=1000)
    return config
