"""The predictor at any size, and weights files."""

import json

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import doob_jax
from doob_jax import orientation
from doob_jax.errors import UserError
from doob_jax.inference import weights
from doob_jax.inference.canvas import choose_canvas
from doob_jax.inference.predictor import Predictor
from doob_jax.models.network import Architecture, Model, Network, initialise


class BrightInFront:
    """Stands in for a network: brightness edges are boundaries, and the brighter side owns them."""

    def __init__(self, area):
        self.architecture = Architecture(area=area)

    def __call__(self, images):
        down, across = np.gradient(cv2.GaussianBlur(np.float32(images[0, ..., 0]), (0, 0), 1))
        arrows = np.stack(orientation.tangent(orientation.from_normal(across, down)), axis=-1)
        return np.hypot(across, down)[None] / 128, arrows[None]


@pytest.mark.parametrize("area", [0, 128 * 128])
@pytest.mark.parametrize("size", [(50, 61), (140, 125), (1100, 1900)])
def test_boundaries_stay_thin_and_in_place_at_any_size(size, area):
    y, x = np.indices(size) - (np.array(size)[:, None, None] - 1) / 2
    radius = min(size) / 3
    disc = np.dstack([np.uint8(255 * (np.hypot(x, y) < radius))] * 3)
    found = Predictor(BrightInFront(area))(disc)
    assert all(array.shape == size and array.dtype == np.float32 for array in found)
    on = found.thin > 0.2
    assert 0.85 < on.sum() / (2 * np.pi * radius) < 1.4
    assert np.percentile(abs(np.hypot(x, y)[on] - radius), 95) < 1 + radius / 50
    assert max(abs(x[on].mean()), abs(y[on].mean())) < 0.5 + radius / 100
    for theta in (found.orientation, found.tangent):
        error = orientation.wrap(theta - orientation.from_normal(-x, -y))[on]
        assert np.percentile(abs(error), 95) < 0.5


def test_a_hundred_sizes_share_a_few_canvases():
    sizes = np.random.default_rng(0).integers(200, 520, (100, 2)).tolist()
    assert len({choose_canvas(*size, 320 * 480).padded for size in sizes}) <= 10
    assert len({choose_canvas(*size, 0).padded for size in sizes}) <= 30
    assert choose_canvas(321, 481, 320 * 480).padded == (320, 480)
    assert choose_canvas(321, 481, 0).content == (321, 481)
    assert min(choose_canvas(1, 50_000, 320 * 480).padded) >= 32


@pytest.fixture(scope="module")
def model():
    architecture = Architecture("fusion", area=64 * 64, widths=(8, 8), mirror=True)
    return Model(architecture, initialise(architecture.build(), None, 0), 0.25)


def test_mirror_averaging_obeys_the_left_rule(model):
    images = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8)
    network = Network.create(model)
    (boundary, arrows), (mirrored, mirrored_arrows) = network(images), network(images[:, :, ::-1])
    np.testing.assert_allclose(mirrored[:, :, ::-1], boundary, atol=1e-5)
    theta, mirrored_theta = (
        orientation.from_tangent(*jnp.moveaxis(each, -1, 0)) for each in (arrows, mirrored_arrows)
    )
    assert orientation.agree(orientation.flip(mirrored_theta[:, :, ::-1]), theta).all()


@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 0), ("float16", 1e-3), ("int8", 1e-2)]
)
def test_a_weights_file_gives_the_model_back(model, precision, error, tmp_path):
    weights.save_model(tmp_path / "model.safetensors", model, precision)
    loaded = weights.load_model(tmp_path)
    assert (loaded.architecture, loaded.threshold) == (model.architecture, 0.25)
    stored = weights.as_stored(model.variables, precision)
    jax.tree.map(np.testing.assert_array_equal, loaded.variables, stored)
    close = jax.tree.map(lambda a, b: abs(a - b).max() <= error * abs(b).max(), stored, model[1])
    assert jax.tree.all(close)


def test_bad_weights_files_are_named(model, tmp_path):
    path = tmp_path / "weights.safetensors"
    with pytest.raises(UserError, match="no such model"):
        doob_jax.load(path)
    weights.save_model(path, model)
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="weights.safetensors: damaged"):
        doob_jax.load(path)
    safetensors.numpy.save_file({"weight": np.zeros(1)}, path)
    with pytest.raises(UserError, match="not the weights of a doob_jax model"):
        doob_jax.load(path)
    header = {"doob_jax": json.dumps({"format_version": 2, "architecture": {}})}
    safetensors.numpy.save_file({}, path, header)
    with pytest.raises(UserError, match="upgrade doob_jax"):
        doob_jax.load(path)


def test_a_missing_encoder_points_to_the_fast_model(model, tmp_path):
    architecture = Architecture("fusion", context=str(tmp_path / "absent"))
    weights.save_model(tmp_path / "model.safetensors", model._replace(architecture=architecture))
    with pytest.raises(UserError, match="--model fast"):
        doob_jax.load(tmp_path)
