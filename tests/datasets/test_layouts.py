"""Training and scoring agree on a folder's splits, and near copies stay on one side."""

import numpy as np
import pytest
import skimage.data

from doob_jax.data.annotations import Annotation, write_annotations
from doob_jax.data.images import write_png
from doob_jax.datasets import relatives
from doob_jax.datasets.scenes import make_scene
from doob_jax.errors import UserError
from doob_jax.evaluation.pairing import pair_files
from doob_jax.training.splits import open_splits
from tfds_builders.folder import Folder

LINE = Annotation(np.eye(32, dtype=bool), np.eye(32, dtype=np.float32))


def write_set(root, pictures, images="images", labels="labels"):
    for name, picture in pictures.items():
        write_png(root / images / f"{name}.png", picture)
        write_annotations(root / labels / f"{name}.h5", [LINE])
        np.save(root.parent / f"{name}.npy", LINE.boundary)  # a prediction
    return root


def scenes(names):
    return {name: make_scene(seed, 32).image for seed, name in enumerate(names)}


def pans(names, length):
    """Returns a slow pan over another part of a photo for each name."""
    return {
        name.format(time): skimage.data.astronaut()[60 * index :, 40 * index + 3 * time :][
            :96:3, :96:3
        ]
        for index, name in enumerate(names)
        for time in range(length)
    }


def sides(root, related=True):
    splits = open_splits("folder", str(root), str(root.parent / "built"), 0.2, related)
    trained = {splits.train.ids[index] for index, _ in splits.labelled}
    return trained, set(splits.validation.ids), set(splits.test.ids)


@pytest.mark.parametrize("folders", [("images", "labels"), ("", ""), ("JPEGImages", "groundTruth")])
@pytest.mark.parametrize(
    ("lists", "tested"),
    [
        ({"train": "ab"}, "cd"),
        ({"test": "b"}, "b"),
        ({"train": "a", "val": "c"}, "c"),
        ({"train": "a", "val": "b", "test": "d"}, "d"),
    ],
)
def test_evaluate_scores_the_images_that_training_tests_on(tmp_path, folders, lists, tested):
    root = write_set(tmp_path / "set", scenes("abcd"), *folders)
    for split, names in lists.items():
        (root / f"{split}.txt").write_text("\n".join(names))
    assert [item.id for item in Folder.list_source(root)["test"]] == list(tested)
    assert [case.name for case in pair_files(tmp_path, root).cases] == list(tested)


def test_a_training_list_of_every_image_leaves_none_to_score(tmp_path, caplog):
    root = write_set(tmp_path / "set", scenes("ab"))
    (root / "train.txt").write_text("a\nb")
    with pytest.raises(UserError, match="train.txt: leaves no image to test on"):
        pair_files(tmp_path, root)
    assert Folder.list_source(root)["test"] and "about a fifth are held out" in caplog.text


@pytest.mark.parametrize(
    "endings",
    [("", "_flip"), [f"_idx{i}_rot{r}_flip{f}" for i, r, f in ("000", "101", (0, 90, 1))]],
)
def test_flipped_copies_stay_on_one_side(tmp_path, endings):
    originals = scenes(f"2008_{number:06}" for number in range(16))
    pictures = {name + end: picture for name, picture in originals.items() for end in endings}
    root = write_set(tmp_path / "set", pictures, "Aug_JPEGImages", "Aug_HDF5EdgeOriLabel")
    parts = [{name[:11] for name in side} for side in sides(root)]
    assert all(parts) and sum(map(len, parts)) == 16
    parted = [{name[:11] for name in side} for side in sides(root, related=False)]
    assert sum(map(len, parted)) > 16


def test_a_listed_test_images_copy_is_not_trained_on(tmp_path, caplog):
    root = write_set(tmp_path / "set", scenes(["a", "a_flip", "b", "b-mirrored", "c"]))
    (root / "test.txt").write_text("a")
    assert [item.id for item in Folder.list_source(root)["train"]] == ["b-mirrored", "b", "c"]
    assert "copies of test images" in caplog.text


def test_the_frames_of_a_video_stay_on_one_side(tmp_path):
    root = write_set(
        tmp_path / "set", pans(["bear_{:05}", "bus_{:05}", "cows{}", "dog-{}_left"], 6)
    )
    parts = [{name[:3] for name in side} for side in sides(root)]
    assert all(parts) and sum(map(len, parts)) == 4


def test_a_single_video_is_cut_into_blocks_of_time(tmp_path, caplog):
    *_, tested = sides(write_set(tmp_path / "set", pans(["{}"], 20)))
    assert tested and all(
        {str(int(name) // 4 * 4 + step) for step in range(4)} <= tested for name in tested
    )
    assert "frames of one video" in caplog.text


def test_numbered_photos_are_not_taken_for_a_video(tmp_path):
    root = write_set(tmp_path / "set", scenes(f"IMG_{number:04}" for number in range(30)))
    assert sides(root) == sides(root, related=False)


def test_real_frames_are_related_and_real_photos_are_not(real_data):
    from doob_jax.data.images import read_image

    def families(paths):
        ids = [f"{path.parent.name}_{number}" for number, path in enumerate(paths)]
        return relatives.find_families(ids, lambda index: read_image(paths[index]))

    assert len(families(sorted(real_data.glob("davis/JPEGImages/480p/*/*.jpg")))) == 15
    assert len(families(sorted(real_data.glob("unlabelled_photos/*.jpg")))) == 300


def test_validation_shares_nest_and_leave_something_to_train_on():
    def held_out(count, share):
        return relatives.choose_validation(
            [*map(str, range(count))], relatives.unrelated(count), share
        )

    assert set(held_out(100, 0.1)) < set(held_out(100, 0.2))
    assert [len(held_out(count, 0.1)) for count in (1, 2, 100)] == [0, 1, 10]
    assert held_out(100, 0) == []


def test_a_family_with_most_of_the_images_is_trained_on():
    for seed in range(30):
        ids, families = [f"{seed} {index}" for index in range(12)], [[*range(10)], [10], [11]]
        assert 0 not in relatives.choose_test(ids, families)
        assert 0 not in relatives.choose_validation(ids, families, 0.5)
