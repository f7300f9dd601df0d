"""The shipped `best`: a decoder on frozen Hiera and DINOv2 features.

    doob train --config best --config.data.source=OWNERSHIP \
        --config.data.mixture.drawn.source=DIR --config.data.mixture.panoptic.source=DIR \
        --config.data.mixture.scenes.source=DIR

Each DIR is a `folder` data set: BSDS500's segmentations, COCO's panoptic masks, and rendered
scenes. The first output learns what people draw, and the second where depth jumps. It takes
about 70 minutes on two CPU cores; docs/model-card.md has its data and scores.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import add_to_mixture, load_config


def get_config() -> ConfigDict:
    config = load_config("bsds_best")
    config.data.update(views=8, blend=0.0, consensus=True)
    add_to_mixture(config, "drawn", views=2, blend=0.0, weight=1.4)
    add_to_mixture(config, "panoptic", views=3, blend=0.0, weight=1.0)
    add_to_mixture(config, "scenes", views=1, blend=1.0, weight=4.5)
    add_to_mixture(config, "drawings", name="drawings", views=1, blend=0.5, weight=0.3)
    config.model.update(pyramid="facebook/sam2.1-hiera-tiny", heads=2, blend=0.7)
    config.model.update(context_stride=13.3, budget=950_000, smoothing=0.5, dropout=0.2)
    config.loss.update(boundary="balanced", alpha=0.85)
    config.optimiser.update(learning_rate=2e-3, average=0.997)
    config.train.update(steps=5000, batch_size=5, validate_every=1000, cache_gb=25.0)
    return config
