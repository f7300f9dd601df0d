import itertools

import cv2
import numpy as np
import pytest
import skimage.measure

from doob_jax import orientation
from doob_jax.data.labels import regions
from doob_jax.data.labels.masks import from_masks
from doob_jax.errors import UserError
from doob_jax.inference.layers import find_layers, order_masks
from doob_jax.inference.prediction import Prediction
from doob_jax.inference.ranking import rank
from doob_jax.viz.layered import draw_layers
from tests.inference.test_whole_contours import cards

IDS = cards()
COLOURS = np.array([(230, 230, 230), (200, 40, 40), (40, 160, 60), (50, 60, 200)], np.uint8)


def perfect(ids, order):
    """Returns what a faultless network would find."""
    lines, theta = from_masks(ids, order)
    boundary = cv2.GaussianBlur(np.float32(lines), (0, 0), 1).clip(0, 0.4) * 2.4
    return Prediction(boundary, regions.filled(theta, ~lines), boundary * lines, theta)


def sure(pairs):
    return {(front, behind) for front, behind, confidence in pairs if confidence > 0.5}


FOUND = perfect(IDS, [1, 2, 3])


def test_cards_become_regions_numbered_from_the_front():
    layers = find_layers(COLOURS[IDS], FOUND)
    assert layers.ids.dtype == np.uint16 and layers.front_to_back == [1, 2, 3, 4]
    assert (layers.ids == np.where(IDS, IDS, 4)).mean() > 0.98
    assert sure(layers.pairs) == {(1, 2), (2, 3), (1, 4), (2, 4), (3, 4)}
    picture = draw_layers(COLOURS[IDS], layers).astype(int)
    warmth = [(picture[layers.ids == each] @ (1, 0, -1)).mean() for each in (1, 3, 4)]
    assert warmth == sorted(warmth, reverse=True)


def test_a_gap_in_an_outline_does_not_leak():
    boundary = FOUND.boundary.copy()
    boundary[165:175, 160:200] = 0
    assert find_layers(COLOURS[IDS], FOUND._replace(boundary=boundary)).ids.max() == 4


def test_a_large_photo_gets_borders_on_its_own_edges():
    ids = cv2.resize(IDS.astype(np.uint8), (2003, 1541), interpolation=cv2.INTER_NEAREST)
    small = (cv2.resize(each, ids.shape[::-1], interpolation=cv2.INTER_NEAREST) for each in FOUND)
    layers = find_layers(COLOURS[ids], Prediction(*small))
    assert (layers.ids == np.where(ids, ids, 4)).mean() > 0.98


@pytest.mark.parametrize("seed", range(10))
def test_regions_are_connected_and_no_more_than_asked(seed):
    rng = np.random.default_rng(seed)
    shape, most = rng.integers(1, 70, 2), int(rng.integers(1, 30))
    boundary, theta = rng.random((2, *shape), np.float32)
    photo = rng.integers(0, 256, (*shape, 3), np.uint8)
    layers = find_layers(photo, Prediction(boundary, 6 * theta - 3, boundary, theta), most)
    assert np.unique(layers.ids).tolist() == layers.front_to_back
    assert skimage.measure.label(layers.ids, connectivity=1).max() == layers.ids.max() <= most
    assert draw_layers(photo, layers).shape == photo.shape


@pytest.mark.parametrize("seed", range(20))
def test_cycles_are_broken_at_least_cost(seed):
    rng = np.random.default_rng(seed)
    leads = np.triu(rng.normal(size=(6, 6)) * (rng.random((6, 6)) < 0.8), 1)
    weights = (leads - leads.T).clip(0)

    def cost(order):
        return np.tril(weights[np.ix_(order, order)]).sum()

    found = rank(weights, rng.permutation(6))
    assert sorted(found) == [*range(6)]
    assert cost(found) == pytest.approx(min(map(cost, itertools.permutations(range(6)))))


def test_one_long_cycle_is_broken_at_its_weakest_link():
    weights = np.roll(np.diag(np.r_[np.ones(39), 0.1]), 1, axis=1)
    assert rank(weights, np.random.default_rng(0).permutation(40)).tolist() == [*range(40)]


def test_masks_keep_their_own_ids():
    order = order_masks(np.array([0, 7, 900, 3])[IDS], FOUND)
    assert order.front_to_back == [7, 900, 3, 0]
    assert {frozenset(pair[:2]) for pair in order.pairs}.isdisjoint([frozenset((7, 3))])


def test_slivers_between_masks_do_not_part_them():
    parted = IDS * (cv2.erode(np.uint8(IDS), None) == cv2.dilate(np.uint8(IDS), None))
    assert {(1, 2), (2, 3)} <= sure(order_masks(parted, FOUND).pairs)


def test_a_stack_may_hold_whole_shapes_parts_and_copies():
    hidden, part = IDS == 2, np.zeros(IDS.shape, bool)
    hidden[55:135, 80:170] = part[110:150, 190:220] = True
    stack = np.stack([IDS == 3, hidden, IDS == 1, part, IDS == 1, 0 * IDS > 0])
    records = [{"segmentation": each} for each in stack]
    for form in stack, stack[:, None] * 9.0 - 4, np.moveaxis(stack, 0, 2), [*stack * 255], records:
        order = order_masks(form, FOUND)
        assert sure(order.pairs) == {(2, 1), (4, 1), (1, 0)}
        assert sorted(order.front_to_back) == [*range(6)]


def test_a_border_with_no_boundary_on_it_has_no_confidence():
    ids = np.where((IDS == 0) & (np.arange(260) > 245), 9, IDS)
    (pair,) = (each for each in order_masks(ids, FOUND).pairs if 9 in each[:2])
    assert pair.confidence < 0.05


def test_reversed_arrows_reverse_the_order():
    turned = FOUND._replace(orientation=orientation.wrap(FOUND.orientation + np.pi))
    assert order_masks(IDS, turned).front_to_back == [0, 3, 2, 1]


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        (IDS[1:], "and the image"),
        ([IDS > 0, IDS[1:] > 0], "but the first is"),
        (np.stack([IDS, IDS]), "0 and one other value"),
        ([], "no mask"),
        ("masks.png", "mask"),
        (np.arange(260) // 4 + np.arange(200)[:, None] // 4 * 100, "2,000 masks"),
    ],
)
def test_unusable_masks_are_refused(masks, cause):
    with pytest.raises(UserError, match=cause):
        order_masks(masks, FOUND)
