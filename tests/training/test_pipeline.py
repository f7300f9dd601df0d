"""Crops keep the left rule, and batches depend only on the seed and the position."""

import types

import cv2
import numpy as np
import pytest

from doob_jax import orientation
from doob_jax.data.annotations import Annotation
from doob_jax.datasets.augment import Augmentation, SoftLabels, random_crop
from doob_jax.datasets.drawings import make_drawing
from doob_jax.datasets.examples import Example
from doob_jax.datasets.pipeline import Layout, TrainingSet, annotated_items, batches
from doob_jax.datasets.scenes import Scenes
from doob_jax.training.splits import open_splits
from doob_jax.training.teacher import unlabelled_photos


def bright_disc(height=90, width=120):
    y, x = np.mgrid[:height, :width] - np.array([height, width])[:, None, None] / 2
    inside = np.uint8(np.hypot(x, y) < 25)
    outline = inside > cv2.erode(inside, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    theta = np.float32(orientation.from_normal(-x, -y))
    return np.dstack([255 * inside] * 3), Annotation(outline, theta)


@pytest.mark.parametrize("seed", range(24))
def test_the_occluder_stays_on_the_left_of_an_unbroken_thin_line(seed):
    image, annotation = bright_disc()
    options = Augmentation(320, True, True, zoom=(0.5, 2.0), stretch=1.5, tilt=30.0)
    crop = random_crop(image, annotation, 1.0, options, np.random.default_rng(seed))
    y, x = np.nonzero(crop.boundary)
    across, down = orientation.normal(crop.theta[y, x])
    for side, brightness in ((5, 255), (-5, 0)):
        seen = crop.image[np.intp(y + side * down + 0.5), np.intp(x + side * across + 0.5), 0]
        assert (seen == brightness).all()
    regions, _ = cv2.connectedComponents(np.uint8(~crop.boundary), connectivity=4)
    assert regions >= 3  # the line, and what lies on each side of it
    assert not cv2.erode(np.uint8(crop.boundary), np.ones((3, 3))).any()


@pytest.mark.parametrize("seed", range(8))
def test_a_teacher_s_labels_move_as_an_annotation_does(seed):
    image, annotation = bright_disc()
    arrows = 0.5 * orientation.as_arrows(annotation.theta[..., None])
    soft = SoftLabels(cv2.blur(np.float32(annotation.boundary), (3, 3)), arrows)
    options = Augmentation(200, True, True, zoom=(0.8, 1.5), stretch=1.5, tilt=30.0)
    lines, taught = (
        random_crop(image, labels, 1.0, options, np.random.default_rng(seed))
        for labels in (annotation, soft)
    )
    assert taught.boundary[lines.boundary].min() > 0.15
    assert abs(orientation.wrap(taught.theta - lines.theta)[lines.boundary]).max() < 0.15
    np.testing.assert_allclose(taught.length[lines.boundary], 0.5, atol=0.01)


def test_plain_crops_are_exact():
    image, annotation = bright_disc(64, 64)
    crop = random_crop(image, annotation, 1.0, Augmentation(64), np.random.default_rng(0))
    np.testing.assert_array_equal(crop.image, image)
    np.testing.assert_array_equal(crop.boundary, annotation.boundary)
    np.testing.assert_array_equal(crop.theta[crop.boundary], annotation.theta[crop.boundary])


def test_a_small_image_is_enlarged_to_fill_the_crop():
    image, annotation = bright_disc()
    small = TrainingSet(
        annotated_items([Example("a", image, [annotation])], [(0, 0)]), Augmentation(160)
    )
    assert all(small.crops()[index].valid.all() for index in range(5))


def read(layout, position, count, workers=0, **options):
    labelled = [(index, 0) for index in range(6)]
    scenes = TrainingSet(
        annotated_items(Scenes(range(6)), labelled), Augmentation(32, True), **options
    )
    return np.array([batch["image"] for batch in batches(scenes, layout, position, count, workers)])


def test_batches_depend_on_the_seed_and_position_alone():
    layout = Layout(2, 3, range(3))
    whole = read(layout, 0, 4)
    np.testing.assert_array_equal(read(layout, 12, 2), whole[2:])
    np.testing.assert_array_equal(read(layout, 0, 4, workers=2), whole)
    assert not np.array_equal(read(layout, 0, 4, seed=1), whole)


def test_hosts_read_their_own_rows_and_pad_the_rest():
    whole, second = read(Layout(2, 3, range(3)), 0, 2), read(Layout(2, 3, range(2, 4)), 0, 2)
    np.testing.assert_array_equal(second[:, :, 0], whole[:, :, 2])
    assert not second[:, :, 1].any()


def test_views_bound_the_distinct_crops():
    crops = read(Layout(1, 6, range(6)), 0, 12, views=2).reshape(72, -1)
    assert len(np.unique(crops, axis=0)) == 12


def test_validation_images_never_train(tmp_path):
    splits = open_splits("scenes", "", "", 0.01)
    held = {example.id for example in splits.validation.examples}
    assert len(held) == 10
    assert not held & {splits.train.ids[index] for index, _ in splits.labelled}
    for name in (min(held), splits.test.ids[0], f"{max(held)}_flip", "other"):
        (tmp_path / f"{name}.png").touch()
    assert unlabelled_photos(str(tmp_path), splits)[0] == [tmp_path / "other.png"]


def test_threads_stand_in_for_workers_whose_batches_would_not_fit_shared_memory(monkeypatch):
    scenes = TrainingSet(annotated_items(Scenes(range(4)), [(0, 0), (1, 0)]), Augmentation(320))
    layout = Layout(3, 5, range(5))
    expected = list(batches(scenes, layout, 0, 2))
    monkeypatch.setattr("shutil.disk_usage", lambda path: types.SimpleNamespace(free=64 << 20))
    monkeypatch.delattr("grain.IterDataset.mp_prefetch")
    np.testing.assert_equal(list(batches(scenes, layout, 0, 2, workers=4)), expected)


def test_consensus_is_the_annotators_mean_and_its_arrows_shorten_where_they_disagree():
    lines = np.zeros((2, 16, 16), bool)
    lines[:, 4], lines[0, 8], lines[:, 12] = True, True, True
    thetas = np.zeros((2, 16, 16), np.float32)
    thetas[1, 12] = np.pi
    example = Example("a", np.zeros((16, 16, 3), np.uint8), [*map(Annotation, lines, thetas)])
    items = annotated_items([example], [(0, 0), (0, 1)], consensus=True)
    crop = TrainingSet(items, Augmentation(16)).crops()[0]
    assert len(items) == 1 and crop.boundary[[4, 8, 12, 13], 5].tolist() == [1, 0.5, 1, 0]
    assert crop.length[[4, 8, 12], 5] == pytest.approx([1, 1, 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_drawings_boundaries_are_where_its_colour_changes(seed):
    _, image, ((boundary, theta),) = make_drawing(seed)
    steps = cv2.morphologyEx(cv2.medianBlur(image, 3), cv2.MORPH_GRADIENT, np.ones((3, 3))).max(2)
    assert np.median(steps[boundary]) > 3 * np.median(steps) + 10
    assert np.isfinite(theta).all() and np.array_equal(image, make_drawing(seed).image)
