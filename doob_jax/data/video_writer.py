"""Writing H.264 that browsers play."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace

from doob_jax.data.video_files import SOUND_RATE
from doob_jax.outputs import atomic_path

_BT709 = 1  # FFmpeg's number for the standard's matrix
# As faithful as `veryfast` at CRF 20, in a third of the time and with a third more bytes.
_X264 = {"preset": "ultrafast", "crf": "22", "x264-params": "cabac=1:deblock=1:8x8dct=1"}


@contextlib.contextmanager
def video_writer(
    path: Path,
    shape: tuple[int, ...],
    rate: Fraction,
    pixel_aspect: Fraction = Fraction(1),
    sound: Iterable[np.ndarray] = (),
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends an RGB frame of `shape` to an MP4 file, written atomically.

    Browsers need 4:2:0 chroma, so an odd width or height gains a pixel. `sound` is as
    `VideoReader.sound` gives it, and is cut off with the last frame.
    """
    padding = ((0, shape[0] % 2), (0, shape[1] % 2), (0, 0))
    with (
        atomic_path(path) as partial,
        av.open(f"file:{partial}", "w", "mp4", options={"movflags": "+faststart"}) as container,
    ):
        stream = container.add_stream("libx264", rate.limit_denominator(1001), dict(_X264))
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = shape[0] + shape[0] % 2, shape[1] + shape[1] % 2
        codec.pix_fmt, codec.colorspace, codec.sample_aspect_ratio = "yuv420p", _BT709, pixel_aspect
        track, counts = _Track(container, iter(sound)), itertools.count(1)

        def append(image: np.ndarray) -> None:
            frame = av.VideoFrame.from_ndarray(np.pad(image, padding, mode="edge"), "rgb24")
            frame = frame.reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range="MPEG"
            )
            container.mux(stream.encode(frame))
            track.write_until(next(counts) / rate)

        yield append
        container.mux(stream.encode(None))
        track.finish()


class _Track:
    """A file's AAC stream, if there is any sound."""

    def __init__(
        self, container: av.container.OutputContainer, sound: Iterator[np.ndarray]
    ) -> None:
        self._container, self._sound, self._written = container, sound, 0
        self._held = next(sound, None)
        self._stream: Any = None
        if self._held is not None:
            self._stream = container.add_stream("aac", SOUND_RATE, layout="stereo")

    def write_until(self, seconds: Fraction) -> None:
        while self._held is not None and (due := int(seconds * SOUND_RATE) - self._written):
            samples, rest = np.split(self._held, [due], axis=1)
            frame = av.AudioFrame.from_ndarray(np.nan_to_num(samples.copy()), "fltp", "stereo")
            frame.sample_rate, frame.pts = SOUND_RATE, self._written
            self._container.mux(self._stream.encode(frame))
            self._written += frame.samples
            self._held = rest if rest.size else next(self._sound, None)

    def finish(self) -> None:
        if self._stream:
            self._container.mux(self._stream.encode(None))
