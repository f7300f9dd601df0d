"""Reading a video file or a folder of frames."""

import contextlib
import itertools
import math
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from doob_jax.data import hdr
from doob_jax.data.decoding import turned
from doob_jax.data.files import list_files, reading
from doob_jax.data.images import IMAGE_SUFFIXES, read_image
from doob_jax.errors import UserError

MAX_PIXELS = 4096 * 2304  # a frame; the pipeline holds about 40 of them
DEFAULT_RATE = Fraction(25)
SOUND_RATE = 48_000
_LOCAL_ONLY = {"protocol_whitelist": "file"}  # a playlist must not send FFmpeg to the network
# Tags need not be UTF-8. PyAV 19 allows that unasked.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__[:2]) < 19 else {}
_END_SLACK = 1.5  # frames by which a whole file may end before its stated duration
_LONGEST_GAP = 10  # seconds between a transport stream's frames, past which players skip ahead
# FFmpeg's numbers for colour matrices, which are those of ITU-T H.273.
_BT709, _UNSPECIFIED, _RESERVED, _YCGCO, _BT2020 = 1, 2, 3, 8, 9
_MATRICES = {_YCGCO: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp", 15: "IPT-C2"}


class VideoReader:
    """The upright uint8 RGB frames of a video file, or of a folder of images in natural order.

    Iterating raises `UserError` at damage, after yielding the frames before it.

    Attributes:
        rate: Frames a second, such that the frames last as long as the file plays.
        length: The number of frames.
        pixel_aspect: The width of a pixel, in heights; known once a frame has been read.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.rate, self.pixel_aspect = DEFAULT_RATE, Fraction(1)
        self._files = list_files(self.path, IMAGE_SUFFIXES) if self.path.is_dir() else None
        if self._files == []:
            raise UserError(f"{self.path}: holds no images")
        if self._files:
            self.length = len(self._files)
            return
        with self._open() as (container, stream):
            _check_size(self.path, stream.codec_context.height, stream.codec_context.width)
            self.length, self.rate = _timing(container, stream)

    @property
    def files(self) -> list[Path]:
        """The video file, or the frames' files."""
        return self._files or [self.path]

    def __iter__(self) -> Iterator[np.ndarray]:
        return self._read_folder(self._files) if self._files else self._decode()

    def sound(self) -> Generator[np.ndarray]:
        """Yields float32 stereo [2, N] at `SOUND_RATE`, from the first frame up to any damage."""
        if self._files:
            return
        with self._open() as (container, video), contextlib.suppress(av.FFmpegError, ValueError):
            stream = container.streams.best("audio")
            if not isinstance(stream, av.AudioStream) or stream.codec_context is None:
                return
            resampler, early = av.AudioResampler("fltp", "stereo", SOUND_RATE), None
            start = float((video.start_time or 0) * (video.time_base or 0))
            for frame in itertools.chain(container.decode(stream), [None]):
                if frame and early is None:
                    early = round((start - (frame.time or 0)) * SOUND_RATE)
                    for left in range(-early, 0, -SOUND_RATE):
                        yield np.zeros((2, min(left, SOUND_RATE)), np.float32)
                for part in resampler.resample(frame):
                    if part.samples > (skipped := max(early or 0, 0)):
                        yield part.to_ndarray()[:, skipped:]
                    early = skipped - part.samples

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
                container = av.open(f"file:{self.path}", container_options=_LOCAL_ONLY, **_ANY_TAGS)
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
                        size, turn = (frame.width, frame.height), _display_turn(frame)
                        aspect = _fraction(stream.sample_aspect_ratio or 1)
                        self.pixel_aspect = 1 / aspect if turn[0] else aspect
                    yield turned(self._as_rgb(frame, size), *turn)
                    count += 1
            except (av.FFmpegError, EOFError) as error:
                raise UserError(f"{self.path}: cut off or damaged after {count} frames") from error
        if not count:
            raise UserError(f"{self.path}: holds no frames")

    def _as_rgb(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        matrix = int(frame.colorspace)
        if matrix == _RESERVED:  # encoders write it for "not specified", which players assume
            frame.colorspace = matrix = _UNSPECIFIED
        if matrix > _BT2020 or matrix == _YCGCO:
            raise UserError(
                f"{self.path}: its colour space, {_MATRICES.get(matrix, f'number {matrix}')}, "
                "cannot be read; convert it to BT.709"
            )
        if (transfer := int(frame.color_trc)) not in (hdr.PQ, hdr.HLG):
            return frame.reformat(*size, "rgb24").to_ndarray()
        signal = frame.reformat(*size, "rgb48le").to_ndarray()
        return hdr.tone_map(signal, transfer, int(frame.color_primaries) != _BT709)


def _display_turn(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Returns the arguments of `turned` that rotate and mirror a frame as players do."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, 1, 1
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    swap = abs(b) > abs(a)
    down, across = (b, c) if swap else (d, a)
    return swap, -1 if down < 0 else 1, -1 if across < 0 else 1


def _timing(container: av.container.InputContainer, stream: av.VideoStream) -> tuple[int, Fraction]:
    """Counts the frames and finds their mean rate, since headers often state neither truly."""
    stated = _fraction(stream.average_rate or stream.guessed_rate or DEFAULT_RATE)
    tick, count, held = float(stream.time_base or 0), 0, 0.0
    parts: list[list[float]] = [[]]  # the clock starts again where recordings were joined
    decoded = -math.inf
    with contextlib.suppress(av.FFmpegError):  # decoding reports the damage
        for packet in container.demux(stream):
            if not packet.size or packet.is_discard:
                continue
            count += 1
            if packet.dts is not None:
                gap = (packet.dts - decoded) * tick
                if gap < 0 or (container.format.name == "mpegts" and gap > _LONGEST_GAP):
                    parts.append([])
                decoded = packet.dts
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                parts[-1].append(time * tick)
                held = (packet.duration or 0) * tick
    gaps = np.concatenate([np.diff(sorted(times)) for times in parts])
    if not gaps.sum():
        return count, stated if stated < 1000 else DEFAULT_RATE  # 1000 is only its clock's tick
    usual = float(np.median(gaps))
    seconds = gaps.sum() + usual * (count - len(gaps) - 1) + max(held, usual)
    is_as_stated = abs(count / stated - seconds) < 0.5 / stated
    return count, stated if is_as_stated else Fraction(count / seconds).limit_denominator(1001)


def _fraction(ratio: Any) -> Fraction:
    """Takes any of PyAV's ratios, which are of its own type in some versions."""
    return Fraction(ratio.numerator, ratio.denominator)


def _whole_frames(
    container: av.container.InputContainer, stream: av.VideoStream, rate: Fraction
) -> Iterator[av.VideoFrame]:
    """Yields the decoded frames, and raises EOFError where the file falls short of its header."""
    packets, start, end = 0, 0.0, None  # in seconds, over all streams; sound may start before 0
    suspect: list[av.Packet] = []
    for packet in container.demux():
        time = packet.pts if packet.pts is not None else packet.dts
        if packet.size and time is not None and packet.time_base:
            start = min(start, float(time * packet.time_base))
            end = max(end or 0.0, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        if not packet.size and suspect:  # the file ends within a frame
            yield from stream.decode(None)
            raise EOFError
        packets += bool(packet.size)
        # A whole frame is marked too where recordings were joined, and more then follow it.
        due, suspect = (suspect, [packet]) if packet.is_corrupt else ([*suspect, packet], [])
        for frame in (frame for each in due for frame in stream.decode(each)):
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
