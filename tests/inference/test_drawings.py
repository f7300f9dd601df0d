"""From a plain drawing to its contours and order, through the shipped models."""

import cv2
import numpy as np
import pytest

from doob_jax.inference.contours import find_contours, find_junctions
from doob_jax.inference.layers import find_layers, order_masks
from tests.helpers import shipped
from tests.inference.test_contours import signed_area
from tests.inference.test_whole_contours import cards

COLOURS = np.uint8([(225, 225, 220), (210, 40, 40), (40, 160, 70), (50, 80, 200)])
RADIUS = np.hypot(*np.mgrid[-160:160, -240:240])


@pytest.fixture(scope="module", params=["best"])
def predictor(request):
    return shipped(request.param)


def contours_in(predictor, ids):
    boundary, _, thin, tangent = predictor(COLOURS[ids.astype(int)])
    return find_contours(thin, tangent, predictor.threshold, boundary=boundary)


def test_a_disc_gives_one_anticlockwise_loop(predictor):
    (loop,) = contours_in(predictor, RADIUS < 90)
    assert loop.closed and signed_area(loop.points) == pytest.approx(-np.pi * 90**2, rel=0.03)


def test_a_ring_gives_two_loops_that_run_opposite_ways(predictor):
    outer, inner = contours_in(predictor, (RADIUS < 110) & (RADIUS > 60))
    assert outer.closed and inner.closed
    assert signed_area(outer.points) < 0 < signed_area(inner.points)


def test_three_cards_give_their_order_and_junctions(predictor):
    ids = cv2.resize(np.uint8(cards()), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    found = predictor(photo := COLOURS[ids])
    assert order_masks(ids, found).front_to_back == [1, 2, 3, 0]
    layers = find_layers(photo, found)
    assert [np.median(layers.ids[ids == card]) for card in (1, 2, 3, 0)] == [1, 2, 3, 4]
    junctions = sorted(each.point for each in find_junctions(contours_in(predictor, ids)))
    np.testing.assert_allclose(junctions, [(160, 199), (219, 110), (280, 269), (339, 180)], atol=4)
