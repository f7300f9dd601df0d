import jax
import numpy as np
import pytest
import scipy.ndimage

from doob_jax.data.predictions import read_prediction
from doob_jax.inference.suppression import suppress


def by_the_book(boundary):
    """The definition, with angles and SciPy's own filters and interpolation."""
    smooth = boundary.astype(float)
    for axis in range(2):
        smooth = scipy.ndimage.convolve1d(smooth, np.bartlett(11) / 5, axis, mode="reflect")
    along_y, along_x = np.gradient(smooth)
    yy, xy = np.gradient(along_y)
    angle = np.arctan(yy * np.sign(-xy) / (np.gradient(along_x, axis=1) + 1e-5))
    grid, step = np.indices(boundary.shape), np.stack([np.sin(angle), np.cos(angle)])
    rivals = [
        scipy.ndimage.map_coordinates(boundary, grid + sense * step, order=1, mode="nearest")
        for sense in (1, -1)
    ]
    inside = np.minimum(grid, np.reshape(boundary.shape, (2, 1, 1)) - 1 - grid)
    return boundary * (1.01 * boundary >= np.maximum(*rivals)) * np.minimum(inside / 5, 1).prod(0)


def soft_map(seed, shape=(60, 75)):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return np.exp(-((8 * scipy.ndimage.gaussian_filter(noise, 2)) ** 2)).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_follows_the_definition(seed):
    boundary = soft_map(seed)
    thin = suppress(boundary)
    assert thin.dtype == np.float32
    assert 0.1 < np.mean(thin > 0) < 0.6
    assert np.isclose(thin, by_the_book(boundary), atol=1e-6).mean() > 0.999


def test_jax_agrees_under_jit_and_vmap():
    maps = np.stack([soft_map(0), soft_map(1)])
    thin = jax.jit(jax.vmap(suppress))(maps)
    assert np.isclose(thin, [suppress(each) for each in maps], atol=1e-6).mean() > 0.999


def test_a_ring_becomes_about_one_pixel_wide():
    radius = np.hypot(*(np.indices((80, 80)) - 39.3))
    thin = suppress(np.exp(-((radius - 25) ** 2) / 4))
    assert abs(radius[thin > 0.1] - 25).max() < 0.75
    assert np.count_nonzero(thin > 0.1) > 2 * np.pi * 25 * 0.85


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (9, 3)])
def test_tiny_maps(shape):
    thin = suppress(np.full(shape, 0.5))
    assert thin.shape == shape
    assert ((thin >= 0) & (thin <= 0.5)).all()


def test_agrees_with_the_reference_maps(real_data):
    paths = list((real_data / "occlusion_golden/predictions").glob("*.mat"))
    assert len(paths) == 6
    for path in paths:
        expected = np.load(real_data / f"occlusion_golden/thinned/{path.stem}.npz")["thinned"]
        assert np.isclose(suppress(read_prediction(path).boundary), expected).mean() > 0.999


def test_bands_of_rows_give_the_whole_maps_result(monkeypatch):
    boundary = np.random.default_rng(0).random((150, 30), np.float32)
    whole = suppress(boundary)
    monkeypatch.setattr("doob_jax.inference.suppression._BAND_PIXELS", 1)
    np.testing.assert_array_equal(suppress(boundary), whole)
