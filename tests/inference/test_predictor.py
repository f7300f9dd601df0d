"""The predictor at any size, and weights files."""

import json
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import jax
import numpy as np
import pytest
import safetensors.numpy

import doob_jax
from doob_jax import orientation
from doob_jax.data.images import write_png
from doob_jax.errors import UserError
from doob_jax.inference import weights
from doob_jax.inference.batching import Batcher
from doob_jax.inference.canvas import choose_canvas
from doob_jax.inference.predictor import Predictor
from doob_jax.models.network import Architecture, Model, Network, initialise
from tests.helpers import output_of, python


class BrightInFront:
    """Stands in for a network: brightness edges are boundaries, and the brighter side owns them."""

    def __init__(self, area):
        self.architecture = Architecture(area=area)

    def compiled(self, images):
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
    (boundary, theta), (mirrored, mirrored_theta) = network(images), network(images[:, :, ::-1])
    np.testing.assert_allclose(mirrored[:, :, ::-1], boundary, atol=1e-5)
    assert orientation.agree(orientation.flip(mirrored_theta[:, :, ::-1]), theta).all()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_list_or_a_batch_gives_each_image_its_own_result(model, batch_size, tmp_path):
    predictor = Predictor(Network.create(model), batch_size=batch_size)
    images = [
        noise(*size, seed=seed) for seed, size in enumerate([(40, 60), (60, 40), (80, 120)] * 4)
    ]
    write_png(tmp_path / "a.png", images[0])
    found = predictor([tmp_path / "a.png", *images[1:]]) + predictor(np.stack(images[::3]))
    for together, image in zip(found, images + images[::3], strict=True):
        np.testing.assert_allclose(together.boundary, predictor(image).boundary, atol=1e-4)
    assert predictor([]) == [] and len(predictor.maps(tuple(images[:3]))) == 3
    with pytest.raises(UserError, match="image 1: .*gone.png: no such file"):
        predictor([images[0], tmp_path / "gone.png"])
    np.testing.assert_equal(pickle.loads(pickle.dumps(predictor))(images[0]), predictor(images[0]))


def test_images_that_wait_for_the_device_share_a_batch_of_their_shape():
    shapes = []

    def slow_double(images):
        shapes.append(images.shape)
        time.sleep(0.05)
        return [2 * images]

    images = [np.full(1 + index % 2, index) for index in range(14)]
    with ThreadPoolExecutor(14) as pool:
        found = list(pool.map(Batcher(slow_double, 4), images))
    np.testing.assert_equal(found, [[2 * image] for image in images])
    assert len(shapes) < 14 and {count for count, _ in shapes} <= {1, 4}


def test_the_network_takes_either_range_also_under_jit_and_refuses_others(model):
    network, images = Network.create(model), noise(2, 32, 32)
    expected = network(images)
    assert expected.boundary.shape == expected.orientation.shape == (2, 32, 32)
    jitted = jax.jit(network)
    for found in network(images / 255), network(np.float32(images)), jitted(images / 255):
        np.testing.assert_allclose(found.boundary, expected.boundary, atol=1e-4)
    assert jax.grad(lambda x: network(x).boundary.sum())(images / 255).any()
    standardised = (images - 120.0) / 60
    assert np.isnan(jitted(standardised).boundary).all()
    for wrong, cause in (standardised, "standardises"), (images.transpose(0, 3, 1, 2), "H, W, 3"):
        with pytest.raises(UserError, match=cause):
            network(wrong)


def test_a_forked_worker_gets_an_error_and_does_not_hang(model, tmp_path):
    weights.save_model(tmp_path / "model.safetensors", model)
    program = """
import multiprocessing, sys, numpy as np, doob_jax
predictor, image = doob_jax.load(sys.argv[1]), np.zeros((1, 32, 32, 3), np.uint8)
calls = [lambda: predictor(image), lambda: predictor.network(image), lambda: doob_jax.load("fast")]

def work(index):
    try:
        calls[index]()
    except doob_jax.UserError as error:
        return str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(work, range(3)).get(60))
"""
    assert output_of(python(program, tmp_path)).count('multiprocessing_context="spawn"') == 3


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
    header = {"doob_jax": json.dumps({"format_version": 3, "architecture": {}})}
    safetensors.numpy.save_file({}, path, header)
    with pytest.raises(UserError, match="upgrade doob_jax"):
        doob_jax.load(path)


def test_a_missing_encoder_points_to_the_fast_model(model, tmp_path):
    architecture = Architecture("fusion", context=str(tmp_path / "absent"))
    weights.save_model(tmp_path / "model.safetensors", model._replace(architecture=architecture))
    with pytest.raises(UserError, match="--model fast"):
        doob_jax.load(tmp_path)
