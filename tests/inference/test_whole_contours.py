import cv2
import numpy as np
import pytest

from doob_jax import orientation
from doob_jax.data.labels.masks import from_masks
from doob_jax.inference.contours import find_contours, find_junctions
from doob_jax.inference.pieces import near_pairs
from doob_jax.inference.suppression import suppress
from tests.inference.test_contours import DISC, INWARD, RING, X, Y, signed_area


def contours_of(ids, order=()):
    boundary, theta = from_masks(ids, order)
    return find_contours(boundary * np.float32(0.9), theta, 0.5)


def cards():
    ids = np.zeros((200, 260), int)
    for card, (top, left) in (3, (20, 20)), (2, (55, 80)), (1, (90, 140)):
        ids[top : top + 80, left : left + 90] = card
    return ids


def test_a_ring_gives_two_loops_that_run_opposite_ways():
    outer, inner = contours_of((DISC & (np.hypot(X, Y) > 15)).astype(int))
    assert outer.closed and inner.closed
    assert signed_area(outer.points) < 0 < signed_area(inner.points)


def test_gaps_and_weak_stretches_do_not_open_a_loop():
    broken = RING * np.where(Y > 25, 0.25, 0.9) * ((abs(Y) > 2) | (X < 0))
    (loop,) = find_contours(broken, INWARD, 0.5)
    assert loop.closed and np.hypot(*np.diff(loop.points, axis=0).T).max() < 2


def test_specks_and_lines_that_never_reach_the_threshold_are_dropped():
    assert not find_contours((Y == 0) * (abs(X) < 3) * 0.9, 0 * X, 0.5)
    assert not find_contours((Y == 0) * 0.49, 0 * X, 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_arrows_do_not_reverse_on_a_straight_edge(seed):
    theta, start = np.zeros(X.shape), np.random.default_rng(seed).integers(80)
    theta[:, start : start + 40] = np.pi
    (line,) = find_contours((Y == 0) * (abs(X - 10) > 1) * 0.9, theta, 0.5)
    assert (np.diff(line.points[:, 0]) > 0).all()


def test_the_side_can_change_at_a_corner():
    corner = ((Y == 0) & (X <= 0)) | ((X == 0) & (Y >= 0))
    both = find_contours(corner * 0.9, np.where(Y == 0, 0, -np.pi / 2), 0.5)
    assert [np.allclose(each.points[-1], (60, 50), atol=2) for each in both] == [True, True]


def test_points_lie_between_pixels_on_the_crest():
    distance = np.hypot(X - 0.3, Y + 0.4)
    boundary = np.exp(-0.5 * (distance - 30.2) ** 2, dtype=np.float32)
    (loop,) = find_contours(suppress(boundary), INWARD, 0.5, boundary=boundary)
    assert abs(np.hypot(*(loop.points - (60.3, 49.6)).T) - 30.2).max() < 0.25


def test_overlapping_cards_give_their_junctions():
    found = contours_of(ids := cards(), [1, 2, 3])
    owners = [np.bincount(ids[tuple(np.int32(c.points + 0.5).T[::-1])]).argmax() for c in found]
    assert sorted(zip(owners, (each.closed for each in found), strict=True)) == [
        *((1, True), (2, False), (3, False))
    ]
    junctions = sorted((owners[j.front], owners[j.behind], *j.point) for j in find_junctions(found))
    expected = [(1, 2, 140, 134), (1, 2, 169, 90), (2, 3, 80, 99), (2, 3, 109, 55)]
    np.testing.assert_allclose(junctions, expected, atol=1.5)


def test_a_horizon_is_not_bridged_across_a_pole():
    ids = np.where(abs(X) <= 2, 1, np.where(Y > 0, 2, 0))
    found = contours_of(ids, [1, 2])
    assert len(found) == 4 and len(find_junctions(found)) == 2


@pytest.mark.parametrize("seed", range(12))
def test_contours_of_noise_are_unbroken_and_inside_the_image(seed):
    rng = np.random.default_rng(seed)
    noise = cv2.GaussianBlur(rng.normal(size=rng.integers(1, 90, 2)), (0, 0), rng.uniform(1, 4))
    boundary = np.exp(-abs(noise / (noise.std() + 1e-9)) * 3).astype(np.float32)
    theta = orientation.wrap(rng.normal(0, 1, noise.shape))
    found = find_contours(suppress(boundary), theta, 0.4, boundary=boundary)
    for points, strength, _ in found:
        assert 0 < strength <= 1 and np.hypot(*np.diff(points, axis=0).T).max() < 2.01
        assert (points > -1).all() and (points < noise.shape[::-1]).all()
    assert all(max(each.front, each.behind) < len(found) for each in find_junctions(found))


@pytest.mark.parametrize("seed", range(5))
def test_near_pairs_are_all_those_within_reach(seed):
    first, second = np.random.default_rng(seed).uniform(-2, 40, (2, 60, 2))
    i, j, distances = near_pairs(first, second, 5.5)
    truth = np.linalg.norm(first[:, None] - second, axis=-1)
    assert sorted(np.c_[i, j].tolist()) == np.argwhere(truth <= 5.5).tolist()
    assert (np.diff(distances) >= 0).all()
