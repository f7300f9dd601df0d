"""One point of the paper's search over the attention loss's β and γ (its Table 2).

    doob train --config piod_sweep --config.data.source=DIR --config.loss.beta=3 --workdir runs/b3

`doob reproduce piod --sweep` runs them all.
"""

from ml_collections import ConfigDict

from doob_jax.training.config import load_config


def get_config() -> ConfigDict:
    config = load_config("piod")
    config.train.accumulate = 1
    config.optimiser.learning_rate = 1e-5
    return config
