import json
from xml.etree import ElementTree

import numpy as np
import pytest

from doob_jax import orientation
from doob_jax.data.annotations import Annotation
from doob_jax.data.labels.masks import from_masks
from doob_jax.inference.chains import trace
from doob_jax.inference.contours import find_contours, snap_tangents
from doob_jax.viz import overlay, polylines, preview

Y, X = np.mgrid[-50:50, -60:60]
DISC = np.hypot(X, Y) < 30
RING = from_masks(DISC.astype(int)).boundary.astype(np.float32)
INWARD = orientation.from_normal(-X * 1.0, -Y * 1.0).astype(np.float32)
PHOTO = np.full((*DISC.shape, 3), 100, np.uint8)


def link_chains(mask):
    chains = trace(mask != 0)
    return [chains.points[span] for span in chains.spans()]


def signed_area(points):
    """Negative for a loop that runs anticlockwise on screen."""
    x, y = np.transpose(points)
    return (x * np.roll(y, -1) - y * np.roll(x, -1)).sum() / 2


@pytest.mark.parametrize("seed", range(20))
def test_chains_hold_each_pixel_once_and_step_to_neighbours(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 30, 2)) < rng.random()
    chains = link_chains(mask)
    assert (
        sorted(p for chain in chains for p in chain[:, ::-1].tolist()) == np.argwhere(mask).tolist()
    )
    assert all((abs(np.diff(chain, axis=0)).max(axis=1) == 1).all() for chain in chains)


def test_a_staircase_a_ring_and_a_crossing_stay_whole():
    assert len(link_chains(np.eye(20) + np.eye(20, k=1))) == 1
    assert len(link_chains(RING)) == 1
    assert sorted(map(len, link_chains((X == 0) | (Y == 0)))) == [59, 60, 100]


@pytest.mark.parametrize("turn", [0, np.pi])
def test_snapping_corrects_the_angle_and_keeps_the_side(turn):
    truth = orientation.wrap(INWARD + turn)
    noise = np.random.default_rng(0).uniform(-1.2, 1.2, truth.shape)
    snapped = snap_tangents(RING, truth + noise)
    assert abs(orientation.wrap(snapped - truth))[RING > 0].max() < 0.15
    assert snapped.dtype == np.float32 and not snapped[RING == 0].any()


def test_faint_clutter_does_not_bend_a_strong_contour():
    clutter = (np.random.default_rng(0).random(RING.shape) < 0.3) * np.float32(0.02)
    snapped = snap_tangents(np.maximum(RING, clutter), INWARD)
    assert abs(orientation.wrap(snapped - INWARD))[RING > 0].max() < 0.15


def test_a_lone_pixel_keeps_its_prediction():
    assert snap_tangents(np.ones((1, 1)), np.full((1, 1), 0.5)).tolist() == [[0.5]]


def test_contours_run_anticlockwise_round_an_object_and_clockwise_round_a_hole():
    for theta, sign in (INWARD, -1), (INWARD + np.pi, 1):
        (contour,) = find_contours(RING * 0.8, theta, 0.5)
        assert contour.closed and contour.strength == pytest.approx(0.8)
        assert signed_area(contour.points) == pytest.approx(sign * DISC.sum(), rel=0.05)
    assert find_contours(RING * 0.8, INWARD, 0.9) == []


def test_a_preview_of_labels_shows_each_side_as_it_is_labelled():
    lines = preview._as_labelled((Y == 0) * 1.0, np.where(X < 0, 0, np.pi), 1)
    assert sorted((c.points[0, 0], c.points[-1, 0]) for c in lines) == [(0, 59), (119, 60)]


def test_a_line_two_pixels_thick_is_one_contour():
    assert len(find_contours(((Y == 0) | (Y == 1)) * 1.0, 0 * X, 0.5)) == 1


def test_exports_keep_the_direction():
    contours = find_contours(RING, INWARD, 0.5)
    document = json.loads(polylines.to_json(contours, RING.shape, 0.5))
    (line,) = document["contours"]
    assert (document["width"], document["height"], line["closed"]) == (120, 100, True)
    assert signed_area(line["points"]) == pytest.approx(-DISC.sum(), rel=0.07)
    lines, arrows, junctions = ElementTree.fromstring(polylines.to_svg(contours, RING.shape))
    assert [json.loads(f"[{pair}]") for pair in lines[0].get("points").split()] == line["points"]
    assert len(arrows) > 4 and not len(junctions) and not document["junctions"]


def test_arrow_heads_point_along_their_path():
    heads = overlay.arrow_heads([np.array([[0, 100], [0, 0]])], 1)
    assert len(heads) == 4
    assert all(head[:, 1].argmin() == 0 for head in heads)  # the tip is uppermost


@pytest.mark.parametrize("size", [(100, 120), (1700, 2100)])
def test_pictures_show_the_contour_where_it_is(size):
    y, x = np.indices(size, sparse=True)
    distance = np.hypot(x - size[1] / 3, y - size[0] / 2) / (size[0] / 4)
    boundary, theta = from_masks((distance < 1).astype(int))
    photo = np.full((*size, 3), 100, np.uint8)
    arrows = overlay.draw_arrows(photo, boundary * np.float32(1), theta, 0.5)
    assert (arrows[boundary][:, 0] > 150).mean() > 0.8
    assert (arrows[abs(distance - 1) > 0.3] == 80).all() and (photo == 100).all()
    relief = overlay.draw_relief(photo, boundary * np.float32(1), theta, 0.5)
    inside, outside = (relief[abs(distance - at) < 0.02].mean() for at in (0.9, 1.1))
    assert inside > outside + 30


def test_an_unknown_side_gets_a_line_and_no_arrow():
    picture = preview.draw_preview(PHOTO, Annotation(RING > 0, None))[:, :120]
    assert picture[..., 0].max() <= 80 and picture[RING > 0][:, 2].mean() > 200


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2)])
def test_pictures_of_tiny_images(shape):
    for draw in overlay.draw_arrows, overlay.draw_relief:
        picture = draw(np.zeros((*shape, 3), np.uint8), np.ones(shape), np.zeros(shape), 0.5)
        assert (picture.shape, picture.dtype) == ((*shape, 3), np.uint8)
    assert overlay.draw_boundary(np.array([[0.0, 1.0]])).tolist() == [[255, 0]]
