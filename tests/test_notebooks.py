"""The notebooks run from top to bottom, here and as Colab would run them."""

import importlib.metadata
import json
import os
import shutil
from pathlib import Path

import nbformat
import pytest
import skimage.data
from nbclient import NotebookClient

from tests.helpers import ROOT
from tests.video.clips import moving_disc, write_png, write_video

SMALL = {"photo": "MODEL = 'fast'", "train": "STEPS, SCENES = 2, 5", "video": "FRAMES = 3"}
# Colab's kernel has imported these before the first cell. Its dialogue copies files to where it is.
COLAB = """
import pathlib, shutil, sys, types
import matplotlib.pyplot, numpy, PIL.Image

def upload(dialogues=iter(sorted(pathlib.Path("dialogues").absolute().iterdir()))):
    return {shutil.copy(path, path.name): b"" for path in next(dialogues).iterdir()}

colab = sys.modules["google.colab"] = types.ModuleType("google.colab")
colab.output = types.SimpleNamespace()
colab.files = types.SimpleNamespace(upload=upload)
colab.drive = types.SimpleNamespace(mount=lambda path: pathlib.Path(path).mkdir(exist_ok=True))
"""


def run(name, folder, before="", settings=""):
    """Returns the outputs of all cells, as text."""
    notebook = nbformat.read(ROOT / f"notebooks/{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    (parameters,) = (cell for cell in notebook.cells if cell.metadata.get("tags"))
    parameters.source = "\n".join([before, parameters.source, SMALL[name], settings])
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return json.dumps([cell.get("outputs") for cell in notebook.cells])


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.delenv("MPLBACKEND", raising=False)


@pytest.fixture
def colab(tmp_path):
    """A folder as Colab's. DOOB_TEST_WHEEL names a wheel that is not installed, to lie in it."""
    if not (wheel := os.environ.get("DOOB_TEST_WHEEL")):
        pytest.skip("this is for `.ci/run colab`, which sets DOOB_TEST_WHEEL")
    shutil.copy(wheel, tmp_path)
    return tmp_path


def test_in_colab_a_photo_is_uploaded_and_the_wheel_is_installed(colab):
    with pytest.raises(importlib.metadata.PackageNotFoundError):
        importlib.metadata.version("doob_jax")
    write_png(colab / "dialogues/1/mine.png", skimage.data.camera())
    assert "image/png" in run("photo", colab, COLAB) and (colab / "mine.png").exists()


def test_in_colab_a_clip_is_uploaded(colab):
    (colab / "dialogues/1").mkdir(parents=True)
    write_video(colab / "dialogues/1/mine.mp4", [image for image, *_ in moving_disc(0, 4)])
    assert "video/mp4" in run("video", colab, COLAB)
    assert len(list(colab.glob("result/boundaries/*"))) == 4


def test_in_colab_training_is_kept_on_drive_and_resumes_with_no_upload(colab):
    for seed, name in enumerate(["ant", "bee", "cat", "dog"]):
        ((image, mask, _),) = moving_disc(seed, 1)
        write_png(colab / f"dialogues/1/{name}.png", image)
        write_png(colab / f"dialogues/2/{name}.png", mask)
    assert "image/png" in run("train", colab, COLAB, "ON_DRIVE = True")
    (later := colab / "later/dialogues").mkdir(parents=True)
    shutil.move(colab / "drive", later.parent)
    run("train", later.parent, COLAB, "ON_DRIVE, STEPS = True, 3")
    record = json.loads(Path(later.parent, "drive/MyDrive/doob_jax/my_run/config.json").read_text())
    assert [each["to_step"] for each in record["history"]] == [2, 3]


@pytest.mark.parametrize("name", SMALL)
def test_a_notebook_runs_on_its_sample_and_shows_pictures(name, tmp_path):
    assert "image/png" in run(name, tmp_path)
