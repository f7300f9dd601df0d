"""The shipped `fast`: a ResNet-18 with a light decoder, distilled from a larger model.

    doob train --config bsds_fast --config.data.source=DIR --config.data.unlabelled=PHOTOS \
        --config.train.teacher=runs/bsds_best

PHOTOS holds the 300 BSDS500 photos that are not in the ownership set. It takes about 40 minutes on
two CPU cores; docs/model-card.md has its scores. For other data, set data.name to piod or folder,
and train.teacher to a model that was trained on it: the teacher's labels replace the data's own.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("custom")
    config.data.name = "bsds_ownership"
    config.data.augment.update(zoom=(0.6, 1.6), stretch=1.4, tilt=25.0, colour=0.6)
    config.model.update(name="fusion", area=320 * 480, widths=(16, 32, 64, 96, 128))
    config.loss.update(boundary="balanced", alpha=0.5)  # so that it keeps the teacher's calibration
    config.optimiser.update(learning_rate=3e-3, encoder_rate=0.3, average=0.998)
    config.train.update(init="", pretrained="timm/resnet18.a1_in1k", precision="int8")
    config.train.update(teacher="best", steps=3500, batch_size=8, validate_every=500)
    return config
