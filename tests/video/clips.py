"""Generated clips whose motion, outlines and classes are known."""

import av
import cv2
import numpy as np
from PIL import Image

from doob_jax import orientation

SHAPE = (64, 96)


def pattern(seed, shape=SHAPE, colour=(128, 128, 128), contrast=90):
    """Returns a smooth random RGB texture around `colour`."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 2)
    return np.clip(colour + contrast * noise[..., None] / noise.std() / 3, 0, 255).astype(np.uint8)


def moving_disc(seed, length, shape=SHAPE):
    """Yields (image, objects, classes) of a disc crossing a ground with painted stripes."""
    generator = np.random.default_rng(seed)
    ground = pattern(seed, shape, (90, 120, 80))
    for x in generator.integers(0, shape[1] - 6, 3):
        ground[:, x : x + 6] = generator.integers(0, 255, 3)
    skin = pattern(seed + 1000, shape, generator.permutation([220, 60, 150]))
    y, x = np.indices(shape)
    disc = np.hypot(y - generator.integers(24, 40), x - 24) < 14
    for time in range(length):
        mask = np.roll(disc, 2 * time, axis=1)
        image = np.where(mask[..., None], np.roll(skin, 2 * time, axis=1), ground)
        yield image, mask.astype(np.uint8), np.where(mask, 4, 1).astype(np.uint8)


def frames_of(seed, length, shape=SHAPE):
    return [image for image, _, _ in moving_disc(seed, length, shape)]


def write_png(path, values):
    """Saves a picture with Pillow alone, as the Colab test starts without our packages."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def write_set(root, videos, length, classes=True):
    """Writes labelled videos in the plain layout."""
    kinds = ("frames", "objects", "classes")[: 2 + classes]
    for video in range(videos):
        for time, maps in enumerate(moving_disc(video, length)):
            for kind, values in zip(kinds, maps, strict=False):
                write_png(root / f"clip{video}" / kind / f"frame{time}.png", values)
    return root


def write_video(
    path, frames, rate=25, codec="libx264", rotation=0, options=None, audio=None, delay=0
):
    """Encodes frames with PyAV alone; `audio` has 8,000 samples a second, `delay` seconds late."""
    with av.open(path, "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        if audio is not None:
            sound = container.add_stream("pcm_s16le" if delay else "aac", 8000, layout="mono")
            samples = av.AudioFrame.from_ndarray(np.float32([audio]), "fltp", "mono")
            samples.sample_rate, samples.pts = 8000, round(8000 * (2 * abs(delay) + delay))
            container.mux(sound.encode(samples) + sound.encode(None))
        for time, frame in enumerate(frames, round(2 * abs(delay) * rate)):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture.pts = time if delay else None
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path


def colourful_is_nearer(rgb):
    """A stand-in image model: it marks steps in red plus blue, with the higher side in front."""
    level = cv2.GaussianBlur(rgb[..., ::2].max(axis=2).astype(np.float32), (0, 0), 1)
    x, y = (cv2.Sobel(level, cv2.CV_32F, *axis) for axis in ((1, 0), (0, 1)))
    return np.tanh(np.hypot(x, y) / 300), orientation.from_normal(x, y)


def motion_config(source, *keys):
    """Returns a quick config of the default method."""
    from doob_jax.training.config import load_config  # the Colab test starts without its packages

    keys = (
        f"data.source={source}",
        "data.crop=48",
        "model.widths=(16,16)",
        "train.batch_size=4",
        *keys,
    )
    return load_config("video_default", [f"--config.{key}" for key in keys])
