"""TFDS's own functions find what `doob prepare` built."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

import tfds_builders
from doob_jax.errors import UserError
from tests.piod_files import TEST, write_piod


@pytest.fixture
def data_dir(tmp_path):
    write_piod(tmp_path / "PIOD")
    tfds_builders.prepare("piod", tmp_path / "PIOD", tmp_path / "built")
    return tmp_path / "built"


def test_builder_and_data_source(data_dir):
    assert tfds.builder("piod", data_dir=data_dir).info.splits["test"].num_examples == 3
    records = tfds.data_source("piod", split="test", data_dir=data_dir)
    assert [record["id"].decode() for record in records] == list(TEST)


def test_builds_of_several_sources_need_one_named(data_dir, tmp_path):
    write_piod(tmp_path / "other")
    (tmp_path / "other/val_doc_2010.txt").write_text("2009_000001")
    tfds_builders.prepare("piod", tmp_path / "other", data_dir)
    with pytest.raises(UserError, match="builds of several sources"):
        tfds.data_source("piod", data_dir=data_dir)
    named = {"source": tmp_path / "other"}
    assert len(tfds.data_source("piod", split="test", data_dir=data_dir, builder_kwargs=named)) == 1


def test_load_with_tensorflow_and_a_plain_build_beside_it(data_dir, tmp_path):
    pytest.importorskip("tensorflow")
    expected = tfds.data_source("piod", split="test[1:]", data_dir=data_dir)

    def check():
        loaded = tfds.load("piod", split="test[1:]", data_dir=data_dir)
        for found, record in zip(tfds.as_numpy(loaded), expected, strict=True):
            assert (found["id"], found["image"].shape) == (record["id"], record["image"].shape)
            np.testing.assert_array_equal(found["boundary_pixels"], record["boundary_pixels"])

    check()
    assert len(list(tfds.load("piod", data_dir=data_dir, shuffle_files=True)["train"])) == 4
    manual = tfds.download.DownloadConfig(manual_dir=tmp_path / "PIOD")
    tfds.builder("piod", data_dir=data_dir).download_and_prepare(download_config=manual)
    assert any(data_dir.glob("piod/1.0.0/*.tfrecord*"))
    check()
    ours = {"file_format": "array_record"}
    assert len(tfds.data_source("piod", split="test", data_dir=data_dir, builder_kwargs=ours)) == 3
