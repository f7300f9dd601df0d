"""Every way of computing a convolution, and its gradients, against plain `lax`."""

import jax
import numpy as np
import pytest

from doob_jax.models.convolution import convolve


def plain(x, kernel, stride=1, dilation=1, groups=1):
    reach = dilation * (len(kernel) // 2)
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(reach, reach)] * 2,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
        precision="highest",
    )


def with_gradients(function, *arguments):
    """Returns a function's value, and its gradients along a fixed random direction."""

    def run(*arguments):
        value, pull = jax.vjp(function, *arguments)
        return value, pull(np.random.default_rng(1).standard_normal(value.shape, np.float32))

    with jax.default_matmul_precision("highest"):
        return jax.tree.leaves(jax.jit(run)(*arguments))


def assert_close(ours, expected):
    for mine, theirs in zip(ours, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=3e-5 * np.abs(theirs).max())


# (batch, height, width, channels), features, size, stride, dilation, groups
CASES = [
    ((2, 13, 21, 3), 64, 7, 2, 1, 1),
    ((1, 9, 19, 3), 16, 3, 1, 1, 1),
    ((2, 8, 16, 16), 8, 3, 1, 1, 2),
    ((1, 5, 7, 8), 2, 1, 1, 1, 2),
    ((1, 11, 10, 5), 7, 3, 2, 1, 1),
    ((1, 7, 9, 8), 12, 3, 1, 2, 1),
    ((1, 1, 1, 4), 6, 3, 1, 1, 1),
    ((2, 7, 6, 96), 80, 1, 2, 1, 1),
]


@pytest.mark.parametrize(("shape", "features", "size", "stride", "dilation", "groups"), CASES)
def test_matches_lax(shape, features, size, stride, dilation, groups, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32)
    kernel = rng.standard_normal((size, size, shape[-1] // groups, features), np.float32)
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    assert_close(
        with_gradients(lambda *arrays: convolve(*arrays, **options), x, kernel),
        with_gradients(lambda *arrays: plain(*arrays, **options), x, kernel),
    )
