"""Flow, super-voxels, edgelets, features and truth, on scenes whose answers are known."""

import itertools

import numpy as np
import pytest
from clips import SHAPE, colourful_is_nearer, frames_of, moving_disc, pattern
from scipy import ndimage

from doob_jax.datasets.video_sets import NO_CLASS, NO_OBJECT
from doob_jax.video.experiment.truth import (
    borders,
    dilate,
    edgelet_targets,
    make_truth,
    region_targets,
)
from doob_jax.video.stages import flow
from doob_jax.video.stages.analysis import measure
from doob_jax.video.stages.classifier import all_features
from doob_jax.video.stages.edgelets import find_edgelets, supervoxel_ids
from doob_jax.video.stages.flow import Link, with_flow
from doob_jax.video.stages.flow_cues import CUES, flow_cues, independent_motion
from doob_jax.video.stages.keyframes import KeyFrames
from doob_jax.video.stages.painting import enlarge, paint, paint_normals
from doob_jax.video.stages.steadying import Stabiliser
from doob_jax.video.stages.supervoxels import CHUNK, with_supervoxels

GREY = pattern(0)[..., 0].copy()
INSIDE = np.s_[8:-8, 8:-8]


def uniform(x, y):
    return np.tile(np.float32([x, y]), (*SHAPE, 1))


def cue(name, there, back, neighbour=GREY, grey=GREY):
    return flow_cues(grey, Link(neighbour, there, back))[..., CUES.index(name)]


def random_labels(seed, shape=(9, 11)):
    return np.random.default_rng(seed).integers(0, 12, shape, np.int32) * 1000


@pytest.mark.parametrize("method", flow.METHODS)
def test_flow_finds_a_shift_both_ways(method):
    image = pattern(0)
    first, second = with_flow([image, np.roll(image, (-1, 2), (0, 1))], method)
    assert np.median(first.next.there, axis=(0, 1)) == pytest.approx([2, -1], abs=0.15)
    assert np.median(second.previous.there, axis=(0, 1)) == pytest.approx([-2, 1], abs=0.15)
    assert np.median(second.velocity, axis=(0, 1)) == pytest.approx([2, -1], abs=0.15)


def test_a_cut_breaks_the_links_but_a_change_of_exposure_does_not():
    frames = [pattern(0), (pattern(0) * 0.8).astype(np.uint8), pattern(1), pattern(1)]
    assert [f.next is not None for f in with_flow(frames, "dis")] == [True, False, True, False]


def test_photo_consistency_is_the_residual_after_following_the_flow():
    moved = np.roll(GREY, (1, 2), (0, 1))
    assert cue("photo_consistency", uniform(2, 1), uniform(-2, -1), moved)[INSIDE].max() == 0
    darker = cue("photo_consistency", uniform(2, 1), uniform(-2, -1), moved - 7)
    assert darker[INSIDE] == pytest.approx(7)
    ramp = np.tile(np.arange(SHAPE[1], dtype=np.uint8) * 2, (SHAPE[0], 1))
    between = cue("photo_consistency", uniform(0.25, 0), uniform(0, 0), ramp, ramp)
    assert between[INSIDE] == pytest.approx(0.5)


def test_flow_gradients_are_each_components_slope():
    y, x = np.indices(SHAPE, np.float32)
    there = np.dstack([0.03 * x + 0.04 * y, -0.2 * y])
    assert cue("u_gradient", there, -there) == pytest.approx(0.05, abs=1e-5)
    assert cue("v_gradient", there, -there) == pytest.approx(0.2, abs=1e-5)


def test_variance_is_that_of_the_speed_in_three_by_three():
    there = uniform(0, 0)
    there[:, 40:] = 3, 4
    expected = np.zeros(SHAPE)
    expected[:, 39:41] = np.var([0, 0, 5])
    assert cue("variance", there, -there) == pytest.approx(expected, abs=1e-4)


def test_the_round_trip_fails_only_where_a_moving_square_covers_the_background():
    there, back = uniform(0, 0), uniform(0, 0)
    there[20:40, 20:40], back[20:40, 23:43] = (3, 0), (-3, 0)
    expected = np.zeros(SHAPE)
    expected[20:40, 40:43] = 3
    assert cue("round_trip", there, back) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("back", "angle"), [((-2, 0), 0), ((0, 5), np.pi / 2), ((1, 0), np.pi), ((0, 0), 0)]
)
def test_the_reverse_angle_is_the_deviation_from_opposite(back, angle):
    assert cue("reverse_angle", uniform(2, 0), uniform(*back)) == pytest.approx(angle, abs=1e-3)


def test_independent_motion_removes_a_zoom_and_keeps_an_object():
    y, x = np.indices(SHAPE, np.float32)
    own = uniform(0, 0)
    own[10:30, 10:40] = 4, -2
    assert independent_motion(np.dstack([x, y]) * 0.05 + 3 + own) == pytest.approx(own, abs=0.1)


def test_supervoxels_follow_an_object_and_keep_their_ids_across_chunks():
    images, masks, _ = zip(*moving_disc(0, 3 * CHUNK + 1), strict=True)
    labels = [ids for _, ids in with_supervoxels(with_flow(images, "dis"))]
    for ids, mask in zip(labels, masks, strict=True):
        assert dilate(borders(ids))[borders(mask)].mean() > 0.95
    at_first = np.unique(labels[0][masks[0] > 0])
    assert np.isin(labels[-1][masks[-1] > 0], at_first).mean() > 0.8
    assert np.isin(labels[-1][masks[-1] == 0], at_first).mean() < 0.05


def test_no_supervoxel_crosses_a_cut():
    frames = frames_of(0, 3) + [pattern(7)] * 2
    labels = [ids for _, ids in with_supervoxels(with_flow(frames, "dis"))]
    assert np.min(labels[3:]) > np.max(labels[:3])


@pytest.mark.parametrize("seed", range(10))
def test_edgelets_and_junctions_match_a_direct_count(seed):
    labels = random_labels(seed)
    lengths, corners = {}, {}
    for y, x in np.ndindex(labels.shape):
        for dy, dx in ((0, 1), (1, 0)):
            if y + dy < len(labels) and x + dx < labels.shape[1]:
                pair = tuple(sorted((labels[y, x], labels[y + dy, x + dx])))
                if pair[0] != pair[1]:
                    lengths[pair] = lengths.get(pair, 0) + 1
                    for corner in ((y + dy, x + dx), (y + 1, x + 1)):
                        corners.setdefault(corner, set()).add(pair)
    edgelets = find_edgelets(labels)
    names = [tuple(ids) for ids in supervoxel_ids(edgelets.keys)]
    assert dict(zip(names, edgelets.lengths, strict=True)) == lengths
    junctions = {
        pair for met in corners.values() for pair in itertools.combinations(sorted(met), 2)
    }
    assert sorted(tuple(sorted((names[a], names[b]))) for a, b in edgelets.pairs) == sorted(
        junctions
    )
    assert edgelets.beside(labels)[..., 0] == pytest.approx(np.array(names))
    assert np.array_equal(paint(edgelets, np.ones(len(names))) > 0, borders(labels))


def test_features_of_a_straight_and_a_closed_edgelet():
    labels = np.zeros(SHAPE, np.int32)
    labels[:, 70:], labels[20:40, 20:40] = 1, 2
    image = np.uint8([[0, 0, 0], [255, 255, 255], [0, 0, 0]])[labels]
    frame = next(with_flow([image], "dis"))
    analysis = measure(frame, find_edgelets(labels), KeyFrames(colourful_is_nearer, 1)(frame))
    features = all_features(analysis, np.eye(5, dtype=np.float32)[[1, 0, 1]])
    assert features["appearance/length"].tolist() == [64, 80]
    assert features["appearance/smoothness"].tolist() == [1, 0]
    assert features["appearance/colour_difference"] == pytest.approx([255, 0], abs=0.5)
    assert features["geometry/difference_sum"].tolist() == [2, 0]
    assert features["geometry/sky_difference"].tolist() == [1, 0]
    assert features["image/strength"][0] > 0.9 > 0.01 > features["image/strength"][1]
    assert analysis.votes[0] < -0.9  # white, the second side, is in front
    assert paint_normals(analysis.edgelets, analysis.votes)[30, 69, 0] > 0


def test_features_do_not_depend_on_which_side_has_the_lower_id():
    frame, labels = next(with_supervoxels(with_flow(frames_of(1, 2), "dis")))
    maps = KeyFrames(colourful_is_nearer, 1)(frame)
    first, second = (
        measure(frame, find_edgelets(i), maps) for i in (labels, labels.max() - labels)
    )
    for name, values in first.features.items():
        assert np.sort(values) == pytest.approx(np.sort(second.features[name]), abs=1e-3), name


def test_the_image_model_runs_on_key_frames_and_after_cuts_and_is_carried_between():
    frames = [np.roll(pattern(0), 2 * time, axis=1) for time in range(4)] + [pattern(1)]
    calls = []
    key_frames = KeyFrames(lambda rgb: calls.append(rgb) or colourful_is_nearer(rgb), 3)
    maps = [key_frames(frame) for frame in with_flow(frames, "dis")]
    assert np.array_equal(calls, [frames[0], frames[3], frames[4]])
    assert np.abs(maps[2] - np.roll(maps[0], 4, axis=1))[INSIDE].mean() < 0.01


def test_the_stabiliser_averages_along_the_flow_and_forgets_at_a_cut():
    frames = [np.roll(pattern(0), 2 * time, axis=1) for time in range(2)] + [pattern(1)]
    maps = np.zeros((3, *SHAPE, 1), np.float32)
    maps[0, :, 30:36] = 1
    stabilise = Stabiliser(memory=1)
    steady = [stabilise(*pair) for pair in zip(with_flow(frames, "dis"), maps, strict=True)]
    assert steady[1][30, 30:40, 0] == pytest.approx([0] * 2 + [0.5] * 6 + [0] * 2, abs=0.06)
    assert not steady[2].any()


def test_a_wary_stabiliser_carries_nothing_where_the_flows_disagree():
    back = uniform(0, 0)
    back[:, 40:] = 3
    frame = flow.MovingFrame(pattern(0), GREY, Link(GREY, uniform(0, 0), back), None)
    for is_wary, expected in (False, [0.5, 0.5]), (True, [0.5, 0]):
        stabilise = Stabiliser(1, is_wary)
        stabilise(frame, np.ones((*SHAPE, 1), np.float32))
        steady = stabilise(frame, np.zeros((*SHAPE, 1), np.float32))
        assert steady[30, [20, 60], 0] == pytest.approx(expected, abs=1e-3)


def test_enlarged_lines_stay_on_their_border():
    labels = np.zeros((10, 12), np.int32)
    labels[:, 5:] = 1
    large = enlarge(borders(labels).astype(np.float32), (40, 48))
    assert np.array_equal(large == 1, borders(np.kron(labels, np.ones((4, 4)))))


def test_thin_void_is_filled_and_large_void_is_ignored():
    objects = np.ones((40, 60), np.uint16)
    objects[:, 20:], objects[:, 18:22], objects[10:30, 35:55] = 2, NO_OBJECT, NO_OBJECT
    truth = make_truth(objects, np.where(objects == NO_OBJECT, NO_CLASS, 2).astype(np.uint8))
    assert np.array_equal(np.nonzero(truth.boundary)[1], [19] * 40)
    assert truth.known[:, :30].all()
    assert not truth.known[10:30, 35:55].any()
    assert not truth.foreground.any()


def test_a_border_between_classes_is_a_boundary_too():
    classes = np.zeros((8, 8), np.uint8)
    classes[4:] = 1
    assert np.array_equal(
        make_truth(np.zeros((8, 8), np.uint16), classes).boundary, borders(classes)
    )


def test_targets_are_shares_of_edgelets_and_regions():
    classes = np.zeros((20, 30), np.uint8)
    classes[:, 11:] = 4
    labels = np.digitize(np.indices((20, 30))[1], [10, 20]).astype(np.int32)
    truth, edgelets = make_truth(classes.astype(np.uint16), classes), find_edgelets(labels)
    assert np.array_equal(edgelet_targets(edgelets, truth), [[1, 0], [20, 20]])
    assert region_targets(edgelets, truth)[0][:, 4] == pytest.approx([0, 0.9, 1])
    expected = ndimage.mean(GREY[:20, :30], labels, range(3))
    assert edgelets.within(GREY[:20, :30])[:, 0] == pytest.approx(expected)
