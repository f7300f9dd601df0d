"""A decoder on frozen Hiera and DINOv2 features, trained on photos and rendered scenes at once.

    doob train --config mixture --config.data.source=OWNERSHIP \
        --config.data.mixture.drawn.source=DIR --config.data.mixture.panoptic.source=DIR \
        --config.data.mixture.scenes.source=DIR

Each DIR is a `folder` data set: BSDS500's segmentations, COCO's panoptic masks through `doob
labels`, and the output of `doob render`. The first output learns what people draw, and the second
where depth jumps. It has not been run to its end, so it has no expected score.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import add_to_mixture, load_config


def get_config() -> ConfigDict:
    config = load_config("bsds_best")
    config.data.update(views=8, blend=0.0)
    add_to_mixture(config, "drawn", views=3, blend=0.0)
    add_to_mixture(config, "panoptic", views=2, blend=0.0, weight=0.5)
    add_to_mixture(config, "scenes", views=1, blend=1.0, weight=2.5)
    config.model.update(pyramid="facebook/sam2.1-hiera-tiny", heads=2, blend=0.5)
    config.model.update(budget=800_000, smoothing=0.0, context_width=128, dropout=0.2)
    config.optimiser.update(learning_rate=1.5e-3, average=0.995)
    config.train.update(steps=4000, batch_size=5, validate_every=500, cache_gb=30.0)
    return config
