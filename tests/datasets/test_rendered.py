"""Rendered scenes: their truth agrees with their pictures, and a seed fixes them."""

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile

import tfds_builders
from doob_jax import orientation
from doob_jax.data.images import decode_image, write_png
from doob_jax.datasets.rendered import meshes, places
from doob_jax.datasets.rendered.materials import Palette
from doob_jax.datasets.rendered.world import Camera, Path, Thing, World
from doob_jax.datasets.video_sets import CLASSES, find_clips
from tests.helpers import doob, optional

SIZE = (96, 128)


def render(*args, **keywords):
    optional("mitsuba")
    from doob_jax.datasets.rendered.frames import render

    return list(render(*args, size=SIZE, **keywords))


def command(out, *options):
    optional("mitsuba")
    doob("render", "--out", out, "--size", 48, 64, *options)


@pytest.mark.parametrize("seed", range(24))
def test_every_place_is_made_of_sound_meshes(seed):
    rng = np.random.default_rng(seed)
    world = places.compose(rng, Palette(rng, []), seed % len(places.PLACES), SIZE)
    for thing in world.things:
        assert thing.kind in CLASSES
        for mesh, material in thing.parts:
            assert np.isfinite(mesh.vertices).all() and mesh.faces.max() < len(mesh.vertices)
            assert mesh.uv.min() >= 0 and mesh.uv.max() <= 1  # or a thing's number would be wrong
            assert 0 < material.albedo.min() <= material.albedo.max() < 1


def test_a_card_has_its_exact_depth_place_and_flow(monkeypatch):
    def compose(rng, palette, place, size):
        card = Path(np.array([0.5, -0.5, 4]), np.zeros(3), np.array([-0.08, 0, 0]))
        camera = Camera(Path(np.zeros(3), np.zeros(3)), size, focal=128)
        things = [Thing([(meshes.panel(), palette.plain())], card, "movable")]
        return World(things, camera, np.array([0, 1, 0]), np.ones((8, 8, 3), np.float32))

    monkeypatch.setattr(places, "compose", compose)
    first, _ = render(1, 0, frames=2)
    card = np.zeros(SIZE, bool)
    card[32:64, 32:64] = True
    np.testing.assert_array_equal(first.objects, card)
    np.testing.assert_array_equal(first.classes, card * CLASSES.index("movable"))
    np.testing.assert_allclose(first.depth[card], 4, rtol=1e-5)
    np.testing.assert_allclose(first.flow, card[..., None] * [2.56, 0], atol=1e-3)
    boundary, theta = first.annotation
    assert boundary.sum() > 115 and card[boundary].all()
    x, _ = orientation.tangent(theta)
    assert x[63, 48] > 0.9 and x[32, 48] < -0.9  # anticlockwise


@pytest.mark.parametrize("index", [0, 2])
def test_flow_carries_each_frame_onto_the_next(index):
    first, second = render(5, index, frames=2)
    targets = np.indices(SIZE, np.float32)[::-1] + first.flow.transpose(2, 0, 1)
    now, later = decode_image(first.jpeg), decode_image(second.jpeg)
    back = cv2.remap(later, *targets, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    assert cv2.absdiff(now, back).mean() < cv2.absdiff(now, later).mean()


def test_stills_resume_repeat_and_train(tmp_path):
    write_png(tmp_path / "photos/deep/cat.png", skimage.data.chelsea())
    textures = "--textures", tmp_path / "photos"
    command(tmp_path / "a", "--scenes", 2, *textures)
    kept, lost = sorted(tmp_path.glob("a/images/*"))
    written = kept.stat().st_mtime_ns, lost.read_bytes()
    lost.unlink()
    command(tmp_path / "a", "--scenes", 8, *textures)
    assert (kept.stat().st_mtime_ns, lost.read_bytes()) == written
    with pytest.raises(SystemExit, match="was not made from this input"):
        command(tmp_path / "a", "--scenes", 1)
    builder = tfds_builders.prepare("folder", tmp_path / "a", tmp_path / "built")
    assert sum(len(builder.ids(split)) for split in ("train", "test")) == 8


def test_clips_are_a_video_data_set(tmp_path):
    command(tmp_path, "--scenes", 2, "--frames", 3)
    assert [(len(c.frames), len(c.frames[0])) for c in find_clips(tmp_path)] == [(3, 3)] * 2
    assert tifffile.imread(next(tmp_path.glob("*/flow/*"))).shape == (2, 48, 64)


def test_mistakes_are_named(tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match="--size takes sides from 16"):
        command(tmp_path, "--size", 9000, 9000)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match=r'pip install ".\[render\]"'):
        doob("render", "--out", tmp_path)
