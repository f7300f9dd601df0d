import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import doob_jax
from doob_jax import cli
from doob_jax.data.images import read_image, write_png
from doob_jax.data.predictions import read_prediction, write_prediction
from doob_jax.inference.weights import save_model
from doob_jax.models.network import Architecture, Model, initialise
from doob_jax.outputs import output_names
from tests.helpers import listing, output_of, python

PHOTO = skimage.data.astronaut()[::8, ::8]
OTHER = PHOTO[::-1].copy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    architecture = Architecture("fusion", area=64 * 64, widths=(8, 8))
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    save_model(path, Model(architecture, initialise(architecture.build(), None, 0)))
    return path


@pytest.fixture
def predict(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    return lambda *words: cli.main(["predict", *words, "--model", str(model)])


def boundary(path):
    return read_prediction(path).boundary


def test_files_hold_what_the_python_interface_returns(predict, model):
    write_png(Path("a.png"), PHOTO)
    predict("a.png", "--out", "out")
    expected = doob_jax.load(model)(PHOTO)
    with np.load("out/a.npz") as stored:
        np.testing.assert_equal(dict(stored), expected._asdict())
    assert listing("out") == ["a.npz", "a.png"] and read_image("out/a.png").shape == PHOTO.shape

    predict("a.png", "--out", "all", "--format", "mat", "--pictures", "--contours")
    np.testing.assert_equal(tuple(read_prediction("all/a.mat")), expected[:2])
    extras = ["boundary/a.png", "contours/a.json", "contours/a.svg", "relief/a.png"]
    assert listing("all") == ["a.mat", "a.png", *extras]
    assert json.loads(Path("all/contours/a.json").read_text())["width"] == 64


def test_a_folder_as_people_have_it(predict):
    folder = Path("mes photos/été")
    write_png(folder / "clean.png", PHOTO)
    image, exif = Image.fromarray(PHOTO), Image.Exif()
    exif[0x0112] = 6
    image.rotate(90).save(folder / "turned é.PNG", exif=exif)
    image.convert("CMYK").save(folder / "print.TIF")
    image.convert("RGBA").save(folder / "<b>&.webp", lossless=True)
    image.save(folder / "photo.v2.JPG", format="PNG")
    for junk in ".DS_Store", "._clean.png", "notes.txt":
        (folder / junk).write_text("junk")
    predict("mes photos", "--out", "out")
    results = [boundary(path) for path in Path("out").glob("*.npz")]
    np.testing.assert_array_equal(results, [boundary("out/clean.npz")] * 5)


def test_sizes_from_one_pixel_up(predict):
    sizes = [(1, 1), (2, 2), (5, 5), (33, 33), (1, 7)]
    for height, width in sizes:
        write_png(Path(f"in/{height}x{width}.png"), PHOTO[:height, :width])
    predict("in", "--out", "out", "--pictures", "--contours")
    assert [boundary(f"out/{height}x{width}.npz").shape for height, width in sizes] == sizes


def test_inputs_with_one_stem_keep_their_own_results(predict, model, capsys):
    write_png(Path("day/a.png"), PHOTO)
    write_png(Path("night/a.png"), OTHER)
    predict("day", "night", "day/a.png", "--out", "out")
    for name, photo in ("day_a", PHOTO), ("night_a", OTHER):
        np.testing.assert_array_equal(boundary(f"out/{name}.npz"), doob_jax.load(model)(photo)[0])
    assert "named night_a" in capsys.readouterr().out and len(listing("out")) == 4


def test_names_never_collide():
    paths = ["x/a.jpg", "x/a.png", "x/A.png", "x/a_jpg.png", "p/x/b.png", "q/x/b.png", "x/c.png"]
    names = ["a_jpg_2", "a_png", "A_png_2", "a_jpg", "x_b", "x_b_2", "c"]
    assert output_names([Path(path) for path in paths]) == names


def test_a_later_run_replaces_only_the_same_inputs_results(predict):
    write_png(Path("day/a.png"), PHOTO)
    write_png(Path("night/a.png"), OTHER)
    predict("day", "--out", "out")
    before = boundary("out/a.npz")
    predict(str(Path("day").rename("moved")), "--out", "out")
    with pytest.raises(SystemExit, match="a.png: was not made from this input"):
        predict("night", "--out", "out")
    np.testing.assert_array_equal(boundary("out/a.npz"), before)
    predict("night", "--out", "out", "--overwrite")
    assert (boundary("out/a.npz") != before).any()


@pytest.mark.parametrize("out", ["in", "link"])
def test_no_output_replaces_an_input(predict, out):
    write_png(Path("in/a.png"), PHOTO)
    Path("link").symlink_to("in")
    with pytest.raises(SystemExit, match="a.png: is an input"):
        predict("in", "--out", out, "--overwrite")
    np.testing.assert_array_equal(read_image("in/a.png"), PHOTO)


def test_ground_truth_in_the_output_folder_is_kept(predict):
    Image.fromarray(PHOTO).save("a.jpg")
    Path("a.mat").write_text("labels")
    with pytest.raises(SystemExit, match="a.mat: was not made from this input"):
        predict("a.jpg", "--out", ".", "--format", "mat")
    assert Path("a.mat").read_text() == "labels"


def test_its_own_pictures_are_not_taken_for_photos(predict):
    Image.fromarray(PHOTO).save("a.jpg")
    for _ in range(2):
        predict(".", "--out", ".")
    assert listing(".") == ["a.jpg", "a.npz", "a.png"]


def test_bad_inputs_are_named_and_the_rest_finished(predict):
    for name in "abc":
        write_png(Path(f"in/{name}.png"), PHOTO)
    os.truncate("in/a.png", 200)
    with pytest.raises(SystemExit, match="(?s)2 inputs failed.*a.png.*absent.jpg: no such file"):
        predict("in", "absent.jpg", "--out", "out")
    assert listing("out") == ["b.npz", "b.png", "c.npz", "c.png"]


def test_a_full_disk_leaves_no_partial_file(predict, model):
    write_png(Path("a.png"), PHOTO)
    program = (  # a first run fills the caches, so that the limit meets our own files
        "import resource, sys, doob_jax.cli; doob_jax.cli.main([*sys.argv[1:], '--out', 'warm']); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)); doob_jax.cli.main()"
    )
    arguments = ["predict", "a.png", "--out", "out", "--model", model]
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 1 and "out/a.npz" in result.stderr
    assert "Traceback" not in result.stderr and not Path("out").exists()


def test_subfolders_keep_their_structure_and_outputs_are_no_inputs(predict):
    for name in "a.png", "day/a.png", "day/rain/b.png", ".hidden/c.png":
        write_png(Path("in", name), PHOTO)
    for _ in range(2):
        predict("in", "--recursive", "--out", "in/out", "--pictures", "boundary")
    names = ["a", "day/a", "day/rain/b"]
    assert set(listing("in/out")) == {
        form.format(name) for name in names for form in ("{}.npz", "{}.png", "boundary/{}.png")
    }


def test_a_large_photos_arrays_take_under_a_third_and_come_back_exactly(tmp_path):
    found = doob_jax.load("fast")(np.kron(skimage.data.coffee(), np.ones((2, 2, 1), np.uint8)))
    write_prediction(path := tmp_path / "a.npz", found)
    with np.load(path) as stored:
        for name, array in found._asdict().items():
            np.testing.assert_array_equal(stored[name], array, strict=True)
    assert path.stat().st_size < 4 * found.boundary.nbytes / 3


def test_predicting_scoring_and_video_need_nothing_of_posix_or_of_training(tmp_path):
    write_png(tmp_path / "in/a.png", PHOTO)
    write_png(tmp_path / "truth/a.png", np.eye(64, dtype=np.uint8))
    program = """
import os, sys, ctypes, multiprocessing, subprocess
for name in "fcntl grp pwd resource termios grain orbax array_record tensorflow_datasets".split():
    sys.modules[name] = None
del os.sched_getaffinity, os.fork
from doob_jax.cli import main
for command in "predict in --model fast --out p", "evaluate p truth --out e", "video in --out v":
    main(command.split())
"""
    assert "overlay.mp4" in output_of(python(program, cwd=tmp_path, env={"DOOB_CPU_KERNELS": "0"}))


def test_demo_needs_no_arguments(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cli.main(["demo"])
    (contours,) = Path("doob_demo/contours").glob("*.json")
    assert json.loads(contours.read_text())["contours"]
    assert f"doob_demo/{contours.stem}.png" in capsys.readouterr().out
    assert len(listing("doob_demo")) == 9
