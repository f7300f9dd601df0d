"""One point of the paper's search over the attention loss's β and γ (its Table 2), on PIOD.

`doob reproduce piod --sweep --source DIR` runs them all.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("piod")
    config.train.accumulate = 1
    config.optimiser.learning_rate = 1e-5
    config.eval.test = False  # a search is judged on validation images
    return config
