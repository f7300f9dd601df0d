import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import tensorflow_datasets as tfds

from doob_jax import cli
from doob_jax.data.annotations import Annotation, read_annotations, write_annotations
from doob_jax.data.images import read_image, write_png
from doob_jax.errors import UserError
from tests.piod_files import TEST, TRAIN, write_example, write_piod
from tfds_builders import base, open_split, prepare
from tfds_builders.folder import Folder
from tfds_builders.piod import Piod

LINE = np.eye(6, 8, dtype=bool)


@pytest.fixture
def piod(tmp_path):
    write_piod(tmp_path / "PIOD")
    return tmp_path / "PIOD"


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "données tfds"


def write_pairs(images, labels, names):
    for name in names:
        write_png(images / f"{name}.png", np.zeros((6, 8, 3), np.uint8))
        write_annotations(labels / f"{name}.h5", [Annotation(LINE, LINE * np.float32(1))])


def split_ids(source):
    return {
        split: [item.id for item in items] for split, items in Folder.list_source(source).items()
    }


def test_piod_comes_back_exactly(piod, data_dir, monkeypatch):
    monkeypatch.setattr(base, "_SHARD_BYTES", 50_000)
    builder = prepare("piod", piod, data_dir)
    assert builder.info.splits["train"].num_shards > 1
    for name, shapes in ("train", TRAIN), ("test", TEST):
        split = pickle.loads(pickle.dumps(open_split(builder, name)))  # as Grain's workers get it
        assert split.ids == [example.id for example in split] == list(shapes)
        assert split.annotation_counts == [min(shape[2], 1) for shape in shapes.values()]
        assert split[-1].id == split[1:][-1].id == split.ids[-1]
        for name, image, annotations in split:
            np.testing.assert_array_equal(image, read_image(piod / f"JPEGImages/{name}.jpg"))
            np.testing.assert_equal(annotations, read_annotations(piod / f"Data/{name}.mat"))


def test_ownership_keeps_both_annotations_in_an_unpacked_folder(tmp_path, data_dir):
    pair = np.dstack([LINE, LINE * 0.123456])
    cells = np.fromiter([pair, pair[::-1]], object)
    root = tmp_path / "download/BSDSownership"
    for split, name in ("train", "1"), ("test", "2"):
        write_png(root / f"BSDS300/images/train/{name}.png", np.zeros((6, 8), np.uint8))
        (root / f"{split}fg").mkdir()
        scipy.io.savemat(root / f"{split}fg/{name}.mat", {"gtStruct": {"gt_theta": cells}})
        (root / f"{split}fg/._{name}.mat").write_text("resource fork")
    (example,) = open_split(prepare("bsds_ownership", root.parent, data_dir), "test")
    np.testing.assert_equal(example.annotations, read_annotations(root / "testfg/2.mat"))
    assert len(example.annotations) == 2


@pytest.mark.parametrize("absent", ["", "Data", "JPEGImages", "val_doc_2010.txt"])
def test_a_missing_download_says_what_to_get(piod, data_dir, absent):
    (piod / absent).rename(piod.parent / "elsewhere")
    with pytest.raises(UserError, match=rf"(?s){absent}.*http://host.robots.*Data/<id>.mat"):
        prepare("piod", piod, data_dir)


@pytest.mark.parametrize("absent", ["Data/2009_000001.mat", "JPEGImages/2008_000001.jpg"])
def test_a_missing_file_is_never_skipped(piod, data_dir, absent):
    (piod / absent).unlink()
    with pytest.raises(UserError, match=absent.split("/")[1][:-4]):
        prepare("piod", piod, data_dir)


def test_the_fingerprint_follows_the_content_and_not_the_place(piod, data_dir):
    first = prepare("piod", piod, data_dir)
    moved = piod.rename(piod.with_name("moved"))
    (moved / "val_doc_2010.txt").write_bytes(
        "\ufeff{}.jpg\r\n\r\n{}.jpg\r\n{}.jpg".format(*TEST).encode()
    )
    assert prepare("piod", moved, data_dir).data_dir == first.data_dir

    label = moved / "Data/2008_000001.mat"
    before = label.stat()
    changed = write_example(moved, label.stem, *TRAIN[label.stem], seed=99)
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    for source in None, moved:  # with no source named, the last one is checked
        second = prepare("piod", source, data_dir)
        assert second.fingerprint != first.fingerprint
        np.testing.assert_equal(open_split(second, "train")[0].annotations, [changed])
    assert (open_split(first, "train")[0].annotations[0].boundary != changed.boundary).any()


def test_a_build_outlives_its_source(piod, data_dir):
    with pytest.raises(UserError, match="(?s)not built.*--source.*val_doc_2010"):
        prepare("piod", None, data_dir)
    fingerprint = prepare("piod", piod, data_dir).fingerprint
    shutil.rmtree(piod)
    builder = prepare("piod", None, data_dir)
    assert (builder.fingerprint, open_split(builder, "test")[0].id) == (fingerprint, "2009_000001")


def test_no_source_never_guesses_between_builds(tmp_path, data_dir):
    for name in "cats", "dogs":
        write_pairs(tmp_path / name, tmp_path / name, [f"{name}1", f"{name}2"])
        prepare("folder", tmp_path / name, data_dir)
    with pytest.raises(UserError, match="several sources.*cats.*dogs"):
        prepare("folder", None, data_dir)


@pytest.mark.parametrize("part", ["*train.array_record*", "metadata.json"])
def test_a_damaged_build_is_made_again(piod, data_dir, part):
    path = next(prepare("piod", piod, data_dir).data_path.glob(part))
    path.write_bytes(path.read_bytes()[:100])
    assert len(list(open_split(prepare("piod", piod, data_dir), "train"))) == len(TRAIN)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("Piod.summarise = lambda *_: os.kill(os.getpid(), 9)", ""),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (70_000, 70_000))", "cannot be written"),
    ],
    ids=["killed", "full disk"],
)
def test_a_broken_off_build_never_passes_as_complete(piod, data_dir, mishap, message):
    program = (
        "import os, resource, sys; from tfds_builders.piod import Piod; import doob_jax.cli; "
        f"{mishap}; doob_jax.cli.main(sys.argv[1:])"
    )
    arguments = ["prepare", "piod", "--source", piod, "--data-dir", data_dir]
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert result.returncode and message in result.stderr and "Traceback" not in result.stderr
    with pytest.raises(UserError, match="not built"):
        prepare("piod", None, data_dir)
    assert len(list(open_split(prepare("piod", piod, data_dir), "train"))) == len(TRAIN)
    assert not list(data_dir.rglob("incomplete*"))


def test_the_command_names_a_corrupt_file_then_builds(piod, data_dir, capsys):
    command = ["prepare", "piod", "--source", str(piod), "--data-dir", str(data_dir)]
    (piod / "JPEGImages/2009_000003.jpg").write_bytes(b"\xff\xd8 cut off")
    with pytest.raises(SystemExit, match="2009_000003.jpg"):
        cli.main(command)
    write_piod(piod)
    cli.main(command)
    assert "4 train, 3 test" in capsys.readouterr().out


def test_tfds_own_interface(piod, data_dir):
    config = tfds.download.DownloadConfig(manual_dir=piod)
    Piod(data_dir=data_dir, file_format="array_record").download_and_prepare(download_config=config)
    record = tfds.data_source("piod", split="test", data_dir=data_dir)[0]
    assert record["image"].shape == (96, 128, 3)
    assert record["boundary_pixels"].shape == (len(record["theta"]), 3)
    write_example(piod, "2010_000001", 20, 20, 1)
    with pytest.raises(UserError, match="built from other files"):
        Piod(data_dir=data_dir).download_and_prepare(download_config=config)


def test_own_labels_keep_absent_and_unknown_orientations(tmp_path, data_dir):
    source = tmp_path / "own"
    write_pairs(source / "images", source / "labels", ["é 1", "plain", "test"])
    unknown = Annotation(LINE, np.where(LINE, np.float32(np.nan), 0))
    write_annotations(source / "labels/é 1.h5", [unknown])
    (source / "labels/plain.h5").unlink()
    write_png(source / "labels/plain.png", LINE * np.uint8(255))
    (source / "test.txt").write_text("test.png")
    split = open_split(prepare("folder", source, data_dir), "train")
    found = {example.id: example.annotations for example in split}
    np.testing.assert_equal(found, {"é 1": [unknown], "plain": [Annotation(LINE, None)]})


def test_labels_of_another_size_are_refused(tmp_path, data_dir):
    write_pairs(tmp_path / "own", tmp_path / "own", "ab")
    write_png(tmp_path / "own/a.png", np.zeros((8, 6), np.uint8))
    with pytest.raises(UserError, match="a.h5: is 8×6, but .*a.png is 6×8"):
        prepare("folder", tmp_path / "own", data_dir)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("{}/images", "{}/labels"),
        ("images/{}", "groundTruth/{}"),
        ("{}", "{}"),
        ("unpacked/{}/images", "unpacked/{}/labels"),
    ],
)
@pytest.mark.parametrize("held_out", ["test", "val"])
def test_split_by_folders(tmp_path, images, labels, held_out):
    for split, names in ("train", "ab"), (held_out, "c"):
        write_pairs(tmp_path / images.format(split), tmp_path / labels.format(split), names)
    assert split_ids(tmp_path) == {"train": ["a", "b"], "test": ["c"]}


@pytest.mark.parametrize(
    ("lists", "train", "test"),
    [
        ({"test": "c"}, "abd", "c"),
        ({"train": "ab"}, "ab", "cd"),
        ({"train": "a", "test": "b"}, "a", "b"),
        ({"train": "a", "val": "b", "test": "c"}, "ab", "c"),
    ],
)
def test_split_by_lists(tmp_path, lists, train, test):
    write_pairs(tmp_path / "images", tmp_path / "labels", "abcd")
    for split, names in lists.items():
        (tmp_path / f"{split}.txt").write_text("\n".join(names))
    assert split_ids(tmp_path) == {"train": list(train), "test": list(test)}


@pytest.mark.parametrize(("test", "cause"), [("a", "in train.txt too"), ("z", "no label file")])
def test_a_list_that_leaks_or_misses_is_refused(tmp_path, test, cause):
    write_pairs(tmp_path, tmp_path, "ab")
    (tmp_path / "train.txt").write_text("a")
    (tmp_path / "test.txt").write_text(test)
    with pytest.raises(UserError, match=cause):
        split_ids(tmp_path)


def test_the_default_split_is_fixed_by_id(tmp_path):
    write_pairs(tmp_path, tmp_path, range(2))
    assert [len(ids) for ids in split_ids(tmp_path).values()] == [1, 1]
    write_pairs(tmp_path, tmp_path, range(50))
    before = split_ids(tmp_path)
    write_pairs(tmp_path, tmp_path, range(50, 100))
    after = split_ids(tmp_path)
    assert all(set(before[split]) < set(after[split]) for split in before)
    assert 10 <= len(after["test"]) <= 30
