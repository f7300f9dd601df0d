"""Finding and reading encoders' weights."""

import os
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from doob_jax.errors import UserError
from doob_jax.models.pretrained import REVISIONS, load_encoder, read_tensors

NAME = "timm/resnet18.a1_in1k"
KERNEL = np.arange(24, dtype=np.float32).reshape(2, 3, 2, 2)  # [out, in, height, width]


def write(folder, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder


def shortcut_variables(features=2):
    def tree(**leaves):
        return {"encoder": {"layer2_0": {"shortcut": leaves}}, "head": "kept"}

    return {
        "params": tree(kernel=np.zeros((2, 2, 3, features))),
        "batch_stats": tree(var=np.zeros(features)),
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_encoder_is_filled_from_just_the_tensors_it_needs(tmp_path, dtype):
    tensors = {
        "layer2.0.downsample.0.weight": KERNEL.astype(dtype),
        "layer2.0.downsample.1.running_var": np.array([3, 4], dtype),
    }
    loaded = load_encoder(shortcut_variables(), write(tmp_path, tensors))
    kernel = loaded["params"]["encoder"]["layer2_0"]["shortcut"]["kernel"]
    assert kernel.dtype == np.float32
    assert kernel[1, 0, 2, 1] == KERNEL[1, 2, 1, 0]
    assert loaded["batch_stats"]["encoder"]["layer2_0"]["shortcut"]["var"].tolist() == [3, 4]
    assert loaded["params"]["head"] == "kept"


def test_another_encoders_weights_are_refused(tmp_path):
    write(tmp_path, {"layer2.0.downsample.0.weight": KERNEL})
    with pytest.raises(UserError, match="no tensor layer2.0.downsample.1.running_var"):
        load_encoder(shortcut_variables(), tmp_path)
    with pytest.raises(UserError, match="has shape"):
        load_encoder(shortcut_variables(features=5), tmp_path)


def test_missing_and_damaged_files_are_named(tmp_path):
    for missing in (tmp_path, tmp_path / "none", "weights/none.safetensors"):
        with pytest.raises(UserError, match="does not exist"):
            read_tensors(missing)
    path = write(tmp_path, {"a": KERNEL}) / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(UserError, match="model.safetensors is not a safetensors file"):
        read_tensors(path)


def test_a_downloaded_model_is_read_without_the_hubs_client(tmp_path, monkeypatch):
    snapshots = tmp_path / "models--timm--resnet18.a1_in1k" / "snapshots"
    write(snapshots / REVISIONS[NAME], {"a": KERNEL})
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    np.testing.assert_array_equal(read_tensors(NAME)["a"], KERNEL)


def test_a_failed_download_says_what_to_do(tmp_path, monkeypatch):
    def offline(name, file, revision):
        assert revision == REVISIONS[NAME]
        raise ConnectionError

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=f"Could not download {NAME}.*ConnectionError.*network"):
        read_tensors(NAME)


@pytest.mark.parametrize(
    "fault", [OSError(28, "full"), RuntimeError("I/O error: No space left on device (os error 28)")]
)
def test_a_full_disk_is_not_a_network_fault(tmp_path, monkeypatch, fault):
    def download(*_, **options):
        raise ValueError("wrapped") from fault

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(
        UserError, match=r"Could not store .*\(No space left on device\). Make room"
    ):
        read_tensors(NAME)


def test_with_no_place_for_a_cache_a_download_is_temporary(monkeypatch):
    def download(name, file, revision, cache_dir):
        return write(Path(cache_dir), {"a": KERNEL}) / file

    monkeypatch.setenv("HF_HUB_CACHE", os.devnull)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    np.testing.assert_array_equal(read_tensors(NAME)["a"], KERNEL)
