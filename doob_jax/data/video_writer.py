"""Writing H.264 that browsers play."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Colorspace

from doob_jax.outputs import atomic_path

_BT709 = 1  # FFmpeg's number for the standard's matrix


@contextlib.contextmanager
def video_writer(
    path: Path, shape: tuple[int, ...], rate: Fraction, pixel_aspect: Fraction = Fraction(1)
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends an RGB frame of `shape` to an MP4 file, written atomically.

    Browsers need 4:2:0 chroma, so an odd width or height gains a pixel.
    """
    padding = ((0, shape[0] % 2), (0, shape[1] % 2), (0, 0))
    with (
        atomic_path(path) as partial,
        av.open(f"file:{partial}", "w", "mp4", options={"movflags": "+faststart"}) as container,
    ):
        stream = container.add_stream(
            "libx264", rate.limit_denominator(1001), {"preset": "veryfast", "crf": "20"}
        )
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = shape[0] + shape[0] % 2, shape[1] + shape[1] % 2
        codec.pix_fmt, codec.colorspace, codec.sample_aspect_ratio = "yuv420p", _BT709, pixel_aspect

        def append(image: np.ndarray) -> None:
            frame = av.VideoFrame.from_ndarray(np.pad(image, padding, mode="edge"), "rgb24")
            frame = frame.reformat(
                format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range="MPEG"
            )
            container.mux(stream.encode(frame))

        yield append
        container.mux(stream.encode(None))
