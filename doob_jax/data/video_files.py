"""Reading a video file or a folder of frames, and writing H.264 that browsers play."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace

from doob_jax.data.files import list_files, reading
from doob_jax.data.images import IMAGE_SUFFIXES, read_image
from doob_jax.errors import UserError
from doob_jax.outputs import atomic_path

MAX_PIXELS = 4096 * 2304  # a frame; the pipeline holds about 40 of them
DEFAULT_RATE = Fraction(25)
_LOCAL_ONLY = {"protocol_whitelist": "file"}  # a playlist must not send FFmpeg to the network
_END_SLACK = 1.5  # frames by which a whole file may end before its stated duration
_BT709 = 1  # FFmpeg's number for the standard's matrix


class VideoReader:
    """The upright uint8 RGB frames of a video file, or of a folder of images in natural order.

    Iterating raises `UserError` at damage, after yielding the frames before it.

    Attributes:
        rate: Frames a second; the mean, if the file's rate varies.
        length: The number of frames, where that is known in advance.
        pixel_aspect: The width of a pixel, in heights; known once a frame has been read.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.rate, self.pixel_aspect = DEFAULT_RATE, Fraction(1)
        self.length: int | None
        self._files = list_files(self.path, IMAGE_SUFFIXES) if self.path.is_dir() else None
        if self._files == []:
            raise UserError(f"{self.path}: holds no images")
        if self._files:
            self.length = len(self._files)
            return
        with self._open() as (_, stream):
            _check_size(self.path, stream.codec_context.height, stream.codec_context.width)
            self.rate = _fraction(stream.average_rate or stream.guessed_rate or DEFAULT_RATE)
            self.length = stream.frames or None

    @property
    def files(self) -> list[Path]:
        """The video file, or the frames' files."""
        return self._files or [self.path]

    def __iter__(self) -> Iterator[np.ndarray]:
        return self._read_folder(self._files) if self._files else self._decode()

    def _read_folder(self, files: list[Path]) -> Iterator[np.ndarray]:
        first = None
        for path in files:
            image = read_image(path)
            height, width, _ = image.shape
            _check_size(path, height, width)
            size = f"{width}×{height}"
            if size != (first := first or size):
                raise UserError(f"{path}: is {size}, but {files[0].name} is {first}")
            yield image

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        with reading(self.path):
            try:
                container = av.open(f"file:{self.path}", container_options=_LOCAL_ONLY)
            except (av.InvalidDataError, av.EOFError) as error:
                raise UserError("not a video, or cut off before its index was written") from error
        with container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise UserError(f"{self.path}: holds no video that can be decoded")
            yield container, stream

    def _decode(self) -> Iterator[np.ndarray]:
        count, size = 0, None
        with self._open() as (container, stream):
            try:
                for frame in _whole_frames(container, stream, self.rate):
                    if size is None:  # a stream that changes size is scaled, as players do
                        _check_size(self.path, frame.height, frame.width)
                        size, turns = (frame.width, frame.height), round(frame.rotation / 90)
                        aspect = _fraction(stream.sample_aspect_ratio or 1)
                        self.pixel_aspect = 1 / aspect if turns % 2 else aspect
                    image = frame.reformat(*size, "rgb24").to_ndarray()
                    yield np.ascontiguousarray(np.rot90(image, turns))
                    count += 1
            except (av.FFmpegError, EOFError) as error:
                raise UserError(f"{self.path}: cut off or damaged after {count} frames") from error
        if not count:
            raise UserError(f"{self.path}: holds no frames")


def _fraction(ratio: Any) -> Fraction:
    """Takes any of PyAV's ratios, which are of its own type in some versions."""
    return Fraction(ratio.numerator, ratio.denominator)


def _whole_frames(
    container: av.container.InputContainer, stream: av.VideoStream, rate: Fraction
) -> Iterator[av.VideoFrame]:
    """Yields the decoded frames, and raises EOFError where the file falls short of its header."""
    packets, start, end = 0, 0.0, None  # in seconds, over all streams; sound may start before 0
    for packet in container.demux():
        time = packet.pts if packet.pts is not None else packet.dts
        if packet.size and time is not None and packet.time_base:
            start = min(start, float(time * packet.time_base))
            end = max(end or 0.0, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        if packet.is_corrupt:
            yield from stream.decode(None)
            raise EOFError
        packets += bool(packet.size)
        for frame in stream.decode(packet):
            if frame.is_corrupt:
                raise EOFError
            yield frame
    if stream.frames and packets >= stream.frames:
        return
    # Some formats count dropped frames, or none, so the duration decides. AVI's is only a guess.
    stated = (container.duration or 0) / av.time_base
    if container.format.name == "avi":
        stated = float(stream.frames * (stream.time_base or 0))
    if end is not None and end - start + _END_SLACK / rate < stated:
        raise EOFError


def _check_size(path: Path, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise UserError(f"{path}: {width}×{height} is past the limit of {MAX_PIXELS:,} pixels")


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
