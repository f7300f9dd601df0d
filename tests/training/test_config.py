"""Every shipped config is sound, and mistakes in overrides are named."""

import jax
import numpy as np
import optax
import pytest

from doob_jax.errors import UserError
from doob_jax.training.config import flatten, load_config, named_configs
from doob_jax.training.optimiser import Recipe
from doob_jax.training.rules import check_values

ABLATIONS = {
    "no_attention": {"loss.boundary"},
    "no_multi_level": {"model.multi_level"},
    "vgg16": {"model.encoder", "train.pretrained"},
    "focal": {"loss.boundary", "loss.alpha", "loss.gamma"},
}


@pytest.mark.parametrize("name", named_configs())
def test_shipped_configs_load_locked(name):
    config = load_config(name)
    assert config.is_locked
    if config.task == "image":
        check_values(flatten(config))


@pytest.mark.parametrize("data", ["piod", "bsds"])
@pytest.mark.parametrize("ablation", ABLATIONS)
def test_an_ablation_changes_one_thing(data, ablation):
    base, changed = flatten(load_config(data)), flatten(load_config(f"{data}_{ablation}"))
    differing = {key for key in base if base[key] != changed[key]} - {"optimiser.learning_rate"}
    assert differing == ABLATIONS[ablation]


def test_overrides_take_the_key_s_type():
    words = ["--config.data.source=2010", "--config.model.mirror", "true", "--config.loss.beta=2"]
    config = load_config("piod", words)
    assert (config.data.source, config.model.mirror, config.loss.beta) == ("2010", True, 2.0)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--config.train.step=3", "no key train.step; try train.steps"),
        ("--config.train.steps=many", "train.steps takes a value of type int"),
        ("--config.train.steps=-1", "cannot be negative"),
        ("--config.train.batch_size=0", "more than 0"),
        ("--config.loss.boundary=dice", "choose from attention"),
        ("--config.data.unlabelled=photos", "needs a train.teacher"),
        ("--steps=3", "--config.KEY=VALUE"),
    ],
)
def test_a_bad_override_is_named(word, message):
    with pytest.raises(UserError, match=message):
        check_values(flatten(load_config("piod", [word])))


def test_sgd_is_caffe_s():
    optimiser = Recipe(learning_rate=0.1, weight_decay=0.01, decay_every=2).build(4)
    weight, expected, velocity = jax.numpy.array(1.0), 1.0, 0.0
    state = optimiser.init(weight)
    for rate in (0.1, 0.1, 0.01, 0.01):
        update, state = optimiser.update(jax.numpy.array(0.5), state, weight)
        weight = optax.apply_updates(weight, update)
        velocity = 0.9 * velocity + rate * (0.5 + 0.01 * expected)
        expected -= velocity
    np.testing.assert_allclose(weight, expected, rtol=1e-6)
