"""The layers' inputs and statistics, and DOOBNet's shapes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from doob_jax.errors import UserError
from doob_jax.models.doobnet import DOOBNet
from doob_jax.models.layers import ConvNorm, batch_context


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("train", [False, True])
def test_shared_channels_go_before_each_groups_own(train):
    layer, own, shared = ConvNorm(6, groups=2), noise(2, 5, 6, 8), noise(2, 5, 6, 3)
    joined = np.concatenate([shared, own[..., :4], shared, own[..., 4:]], -1)

    @jax.jit
    def both():
        variables = layer.init(jax.random.key(0), joined, False)
        variables["params"]["scale"] = noise(6)
        return [
            layer.apply(variables, x, train, own[..., :6], extra, mutable="batch_stats")[0]
            for x, extra in ((own, shared), (joined, None))
        ]

    np.testing.assert_allclose(*both(), atol=1e-4)


def test_batch_statistics_span_a_padded_and_mapped_batch():
    layer, x = ConvNorm(4), noise(6, 5, 7, 3)
    variables = jax.jit(layer.init, static_argnums=2)(jax.random.key(0), x, False)

    def apply(x, weights=None, axis_name=None):
        with batch_context(weights, axis_name):
            return layer.apply(variables, x, True, mutable="batch_stats")

    expected, statistics = jax.jit(apply)(x[:5])
    mapped = jax.vmap(lambda *arrays: apply(*arrays, "devices"), axis_name="devices")
    y, shared = jax.jit(mapped)(x.reshape(2, 3, 5, 7, 3), (np.arange(6) < 5).reshape(2, 3))
    np.testing.assert_allclose(y.reshape(6, 5, 7, 4)[:5], expected, atol=1e-4)
    for name, value in statistics["batch_stats"].items():
        np.testing.assert_allclose(shared["batch_stats"][name], [value, value], atol=1e-5)


def shapes(module, *size):
    images = jnp.zeros((2, *size, 3), jnp.uint8)
    return jax.eval_shape(lambda: module.init_with_output(jax.random.key(0), images, False))


@pytest.mark.parametrize(
    ("encoder", "multi_level", "size"),
    [("resnet18", False, (1, 1)), ("vgg16", True, (33, 47)), ("resnet18", True, (321, 481))],
)
def test_doobnet_answers_at_the_input_size_in_float32(encoder, multi_level, size):
    outputs, variables = shapes(DOOBNet(encoder, multi_level, jnp.bfloat16), *size)
    assert outputs.logits.shape == (2, *size)
    assert outputs.orientation.shape == (2, *size, 1)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((outputs, variables))} == {"float32"}


def test_doobnet_has_the_published_size():
    parameters = jax.tree.leaves(shapes(DOOBNet(), 8, 8)[1]["params"])
    assert round(sum(leaf.size for leaf in parameters) / 1e6, 1) == 29.1


def test_unknown_encoder_is_named():
    with pytest.raises(UserError, match="resnet34"):
        shapes(DOOBNet("resnet34"), 8, 8)
