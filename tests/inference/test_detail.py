"""Large and wide images: tiles with no seams, and contours on the photo's own edges."""

import cv2
import numpy as np
import pytest
import skimage.data

import doob_jax
from doob_jax.data.images import write_png
from doob_jax.datasets.scale import tiled_area
from doob_jax.errors import UserError
from doob_jax.inference.chains import Chains
from doob_jax.inference.snapping import snap
from doob_jax.inference.tiles import in_tiles
from tests.helpers import doob

AREA = 320 * 480


def test_the_working_size_grows_up_to_the_budget():
    assert not tiled_area(321, 481, AREA, 10**6) and not tiled_area(2160, 3840, AREA, 0)
    assert tiled_area(600, 800, AREA, 10**6) == 600 * 800
    assert tiled_area(4000, 6000, AREA, 10**6) == 10**6
    assert 0.8 < tiled_area(321, 4810, AREA, 0) / (321 * 4810) <= 1
    assert 0 < tiled_area(500, 100_000, AREA, 0) < 20 * AREA
    assert not tiled_area(3, 26_000_000, AREA, 10**6)


@pytest.mark.parametrize("seed", range(8))
def test_tiles_of_one_shape_give_what_the_whole_image_would(seed):
    rng, shapes = np.random.default_rng(seed), set()
    image = rng.integers(0, 256, (*rng.integers(1, 400, 2), 3), np.uint8)

    def run(tile):
        shapes.add(tile.shape)
        return tile[..., 0] / 255, tile[..., 1:] / 255

    np.testing.assert_allclose(np.dstack(in_tiles(run, image, 64 * 96)), image / 255, atol=1e-5)
    assert len(shapes) == 1


def test_tiles_that_disagree_fade_into_each_other():
    levels = iter(np.resize([0.0, 1.0], 99))

    def run(tile):
        return np.full(tile.shape[:2], next(levels)), np.zeros((*tile.shape[:2], 2))

    joined, _ = in_tiles(run, np.zeros((320, 3000, 3), np.uint8), AREA)
    assert np.ptp(joined) == 1 and abs(np.diff(joined)).max() < 0.05


def test_photos_side_by_side_get_the_boundaries_that_they_get_alone():
    names = "coffee", "chelsea", "rocket", "astronaut"
    photos = [cv2.resize(getattr(skimage.data, name)(), (480, 320)) for name in names]
    predictor = doob_jax.load("fast")
    alone = np.hstack([each.boundary for each in predictor(photos)])
    inner = abs(np.arange(4 * 480) % 480 - 240) < 220  # the joins are boundaries of their own
    joined = predictor(np.hstack(photos)).boundary
    assert np.corrcoef(alone[:, inner].ravel(), joined[:, inner].ravel())[0, 1] > 0.9


def test_a_contour_moves_onto_the_edge_and_into_its_corner():
    photo = np.zeros((200, 200, 3), np.uint8)
    photo[100:, 100:] = (40, 90, 200)
    side = np.array([(102.5, y) for y in np.arange(186.5, 102, -6)])
    chain = np.r_[side, side[-2::-1, ::-1]]
    x, y = snap(Chains(chain, np.array([0, len(chain)])), photo, 6.0).points.T
    assert np.percentile(abs(np.minimum(x, y) - 99.5), 95) < 1
    assert np.hypot(x - 99.5, y - 99.5).min() < 2


def test_a_contour_stays_where_the_photo_has_no_edge():
    chains = Chains(np.float64([(20, 30), (80, 30), (5, 6)]), np.array([0, 2, 3]))
    found = snap(chains, np.zeros((99, 99, 3), np.uint8), 5.0)
    line, dot = (found.points[span] for span in found.spans())
    np.testing.assert_allclose(line, np.linspace((20, 30), (80, 30), len(line)))
    np.testing.assert_allclose(dot, [(5, 6), (5, 6)])


def test_detail_is_one_option_in_python_and_in_the_command(tmp_path):
    write_png(tmp_path / "cup.png", photo := cv2.resize(skimage.data.coffee(), (900, 600)))
    doob("predict", tmp_path / "cup.png", "--model=fast", "--detail=0.4", "--out", tmp_path / "out")
    fine, coarse = (doob_jax.load("fast", detail=each)(photo).boundary for each in (0.4, 0.1))
    np.testing.assert_array_equal(np.load(tmp_path / "out/cup.npz")["boundary"], fine)
    assert abs(fine - coarse).max() > 0.2
    with pytest.raises(UserError, match="megapixels"):
        doob_jax.load("fast", detail=1024)
