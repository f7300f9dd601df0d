"""onnxruntime gives what JAX gives."""

import dataclasses

import cv2
import numpy as np
import pytest
import skimage.data

import doob_jax
from doob_jax import orientation
from doob_jax.inference.weights import load_model, save_model
from doob_jax.models.network import Architecture, Model, initialise, load_context
from tests.helpers import doob, optional, output_of, start_doob
from tests.tiny import write_dinov2


def untrained(**keys):
    architecture = Architecture(**keys)
    encoder = load_context(architecture, np.float32)
    return Model(architecture, initialise(architecture.build(), encoder, 0))


def tuned(_):
    fast = load_model("fast")
    return fast._replace(
        architecture=dataclasses.replace(fast.architecture, mirror=True, smoothing=0.7)
    )


MODELS = {
    "fast": lambda _: load_model("fast"),
    "tuned": tuned,
    "doobnet": lambda _: untrained(encoder="resnet18"),
    "vgg16": lambda _: untrained(encoder="vgg16"),
    "dinov2": lambda folder: untrained(
        name="fusion", area=64 * 96, widths=(8, 8), context=str(write_dinov2(folder / "dinov2"))
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_agrees_at_two_sizes(tmp_path, name):
    onnxruntime = optional("onnxruntime")
    save_model(tmp_path / "model.safetensors", MODELS[name](tmp_path))
    # The converter patches JAX, so it gets a process of its own.
    output_of(start_doob("export", "--model", tmp_path, "--out", tmp_path / "a.onnx"))
    session, network = (
        onnxruntime.InferenceSession(tmp_path / "a.onnx"),
        doob_jax.load(tmp_path).network,
    )
    assert session.get_modelmeta().custom_metadata_map["area"] == str(network.architecture.area)
    for count, size in (1, (96, 64)), (3, (96, 64) if name == "dinov2" else (51, 77)):
        images = np.stack([cv2.resize(skimage.data.coffee()[40 * i :], size) for i in range(count)])
        boundary, theta = session.run(["boundary", "orientation"], {"image": images})
        expected = network(images)
        np.testing.assert_allclose(boundary, expected.boundary, atol=0.001, strict=True)
        assert np.percentile(abs(orientation.wrap(theta - expected.orientation)), 99.9) < 0.01


def test_a_users_file_is_kept_and_a_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(SystemExit, match="mine.onnx: was not written by this command"):
        doob("export", "--out", tmp_path / "mine.onnx")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match=r'pip install ".\[onnx\]"'):
        doob("export", "--out", tmp_path / "new.onnx")
