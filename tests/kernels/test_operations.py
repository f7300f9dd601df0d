"""Each operation and its gradients, on the CPU kernels and on XLA, against its plain definition."""

import os
import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from doob_jax.kernels import Epilogue, batch_norm, convolve, max_pool, upsample, uses_cpu_kernels


def need_kernels():
    if not uses_cpu_kernels():
        pytest.skip("the CPU kernels do not run here")


@pytest.fixture(params=["kernels", "xla"])
def method(request, monkeypatch):
    if request.param == "kernels":
        need_kernels()
    else:  # with narrow layers folded, and so both of its ways
        monkeypatch.setenv("DOOB_CPU_KERNELS", "0")
        monkeypatch.setenv("DOOB_FOLD", "1")


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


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
    )


def assert_same(function, reference, *arguments):
    """Compares values, and gradients along a random direction."""

    def run(candidate, *arguments):
        value, pull = jax.vjp(candidate, *arguments)
        direction = jax.tree.map(lambda leaf: noise(*leaf.shape, seed=1), value)
        return jax.tree.leaves((candidate(*arguments), value, pull(direction)))

    with jax.default_matmul_precision("highest"):
        results = jax.jit(lambda *a: (run(function, *a), run(reference, *a)))(*arguments)
    for ours, expected in zip(*results, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=3e-5 * np.abs(expected).max())


# (batch, height, width, channels), features, size, stride, dilation, groups
CASES = [
    ((2, 13, 21, 3), 64, 7, 2, 1, 1),
    ((2, 37, 45, 16), 8, 3, 1, 1, 2),
    ((1, 5, 7, 8), 2, 1, 1, 1, 2),
    ((1, 11, 10, 45), 7, 3, 2, 1, 1),
    ((1, 17, 19, 8), 33, 3, 1, 2, 1),
    ((1, 9, 8, 5), 3, 3, 2, 2, 1),
    ((1, 1, 1, 4), 6, 3, 1, 1, 1),
    ((2, 30, 41, 70), 83, 3, 1, 1, 1),
    ((2, 37, 30, 270), 300, 1, 2, 1, 1),
]


@pytest.mark.parametrize(("shape", "features", "size", "stride", "dilation", "groups"), CASES)
def test_convolution_matches_lax(method, shape, features, size, stride, dilation, groups):
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    assert_same(
        lambda x, kernel: convolve(x, kernel, **options),
        lambda x, kernel: plain(x, kernel, **options),
        noise(*shape),
        noise(size, size, shape[-1] // groups, features),
    )


@pytest.mark.parametrize("size", [1, 3])
def test_epilogue_follows_the_convolution(method, size):
    assert_same(
        lambda x, kernel, *terms: convolve(x, kernel, Epilogue(*terms, relu=True)),
        lambda x, kernel, a, b, c: jnp.maximum(plain(x, kernel) * a + b + c, 0),
        noise(2, 6, 7, 5),
        noise(size, size, 5, 20),
        noise(20),
        noise(20, seed=2),
        noise(2, 6, 7, 20),
    )


@pytest.mark.parametrize(
    ("shape", "shortcut", "relu"),
    [((3, 5, 7, 20), True, True), ((3, 31, 33, 70), False, True), ((3, 2, 2, 3), True, False)],
)
def test_batch_norm_matches_its_definition_and_ignores_padding(method, shape, shortcut, relu):
    def ours(x, scale, bias, added):
        return batch_norm(x, Epilogue(scale, bias, added, relu), jnp.array([1, 1, 0]), None)

    def definition(x, scale, bias, added):
        real = x[:2].reshape(-1, shape[-1])
        y = (x - real.mean(0)) / jnp.sqrt(real.var(0) + 1e-5) * scale + bias
        y = y + added if shortcut else y
        return jnp.maximum(y, 0) if relu else y, (real.mean(0), real.var(0, ddof=1))

    affine = noise(shape[-1]), noise(shape[-1], seed=2)
    added = noise(*shape, seed=2) if shortcut else None
    assert_same(ours, definition, 1 + noise(*shape), *affine, added)


def test_upsampling_undoes_a_stride_with_no_shift(method):
    ramp = np.add.outer(3 * np.arange(14), np.arange(21)).astype(np.float32)[None, ..., None]
    restored = jax.jit(lambda x: upsample(x, 4, (14, 21)))(ramp[:, ::4, ::4])
    np.testing.assert_allclose(restored[:, :13], ramp[:, :13], atol=1e-5)
    np.testing.assert_allclose(restored[:, 13], ramp[:, 12], atol=1e-5)  # the border repeats


@pytest.mark.parametrize(("height", "width", "channels"), [(1, 1, 2), (19, 5, 20)])
def test_centred_upsampling_is_the_usual_bilinear_resize(method, height, width, channels):
    size, whole = (4 * height - 3, 4 * width), (2, 4 * height, 4 * width, channels)
    assert_same(
        lambda x: upsample(x, 4, size, centred=True),
        lambda x: jax.image.resize(x, whole, "linear")[:, : size[0]],
        noise(2, height, width, channels),
    )


@pytest.mark.parametrize("size", [(1, 1), (67, 6), (34, 9)])
def test_max_pool_is_a_window_maximum(method, size):
    assert_same(
        max_pool,
        lambda x: nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))),
        np.abs(noise(2, *size, 19)),
    )


def test_max_pool_gives_a_tie_one_gradient(method):
    gradient = jax.jit(jax.grad(lambda x: max_pool(x).sum()))(jnp.ones((1, 68, 6, 3)))
    assert gradient.sum() == 34 * 3 * 3


def test_kernels_on_random_shapes():
    need_kernels()
    rng = np.random.default_rng(0)
    for _ in range(6):
        batch, height, width, channels, features = rng.integers(1, [4, 30, 30, 90, 90]).tolist()
        size, stride, dilation = [(1, 1, 1), (3, 1, 1), (3, 1, 3), (5, 3, 1)][rng.integers(4)]
        test_convolution_matches_lax(
            None, (batch, height, width, channels), features, size, stride, dilation, 1
        )


def test_kernels_map_over_a_leading_axis():
    need_kernels()
    functions = (jax.vmap(function, (0, None)) for function in (convolve, plain))
    assert_same(*functions, noise(3, 2, 6, 7, 5), noise(3, 3, 5, 4))


def test_kernels_keep_images_apart_and_pass_nan_on():
    need_kernels()
    x, kernel = noise(3, 9, 10, 20), noise(3, 3, 20, 20)
    x[1, 4, 4, 0] = np.nan
    together = np.asarray(convolve(x, kernel, Epilogue(relu=True)))
    np.testing.assert_array_equal(together[2:], convolve(x[2:], kernel, Epilogue(relu=True)))
    assert np.isnan(together[1, 4, 4]).all()  # or a diverged run would go unnoticed


def test_kernels_with_avx2_alone():
    need_kernels()
    program = (
        "from test_operations import *; from doob_jax.kernels.cpu import simd;"
        "assert simd.SUPPORTED and simd.LANES == 8;"
        "[test_convolution_matches_lax(None, *CASES[index]) for index in (0, 7)];"
        "test_batch_norm_matches_its_definition_and_ignores_padding(None, (3, 5, 7, 20), 1, True)"
    )
    env = {**os.environ, "NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    subprocess.run(
        [sys.executable, "-c", program], cwd=os.path.dirname(__file__), env=env, check=True
    )
