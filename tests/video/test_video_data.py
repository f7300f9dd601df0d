"""Video files, labelled video folders and the builder."""

from fractions import Fraction

import av
import numpy as np
import pytest
import skimage.data
from clips import frames_of, moving_disc, pattern, write_set, write_video

import tfds_builders
from doob_jax.data import hdr, video_files
from doob_jax.data.images import write_png
from doob_jax.data.video_files import VideoReader
from doob_jax.data.video_writer import video_writer
from doob_jax.datasets.video_sets import NO_CLASS, NO_FOLD, NO_OBJECT, assign_folds, find_clips
from doob_jax.errors import UserError

FORMATS = [
    ("a.mp4", "libx264", {"movflags": "+faststart"}),
    ("a.mkv", "libx264", {}),
    ("a.webm", "libvpx", {}),
    ("a.avi", "mpeg4", {}),
]


def near(first, second):
    return np.abs(np.int16(first) - np.int16(second)).mean() < 8


def read_until_damage(path):
    frames = []
    with pytest.raises(UserError, match=path.name) as caught:
        frames.extend(VideoReader(path))
    return frames, str(caught.value)


@pytest.mark.parametrize(("name", "codec", "options"), FORMATS)
def test_whole_files_are_read_and_cut_ones_are_reported(tmp_path, name, codec, options):
    frames = [pattern(seed) for seed in range(30)]
    path = write_video(tmp_path / name, frames, 15, codec, options=options)
    whole = list(VideoReader(path))
    assert len(whole) == 30
    assert near(whole, frames)
    assert VideoReader(path).rate == 15
    content = path.read_bytes()
    for share in (0.5, 0.63, 0.8):
        path.write_bytes(content[: int(len(content) * share)])
        kept, message = read_until_damage(path)
        assert 3 <= len(kept) < 30
        assert f"after {len(kept)} frames" in message
        assert np.array_equal(kept, whole[: len(kept)])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov", "a.ts"])
def test_sound_that_outlasts_the_picture_is_not_damage(tmp_path, name):
    assert (
        len(
            list(
                VideoReader(write_video(tmp_path / name, frames_of(0, 9), audio=np.zeros(8000 * 2)))
            )
        )
        == 9
    )


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_rotation_is_applied(tmp_path, turns):
    frames = frames_of(0, 2)
    path = write_video(tmp_path / "phone.mp4", frames, rotation=90 * turns)
    assert near(list(VideoReader(path)), np.rot90(frames, turns, axes=(1, 2)))


@pytest.mark.parametrize("content", [b"", b"not a video" * 50])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UserError, match="a.mp4: not a video"):
        VideoReader(tmp_path / "a.mp4")


def test_missing_empty_and_oversized_inputs_are_named(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="gone.mp4: no such file"):
        VideoReader(tmp_path / "gone.mp4")
    with pytest.raises(UserError, match="holds no images"):
        VideoReader(tmp_path)
    monkeypatch.setattr(video_files, "MAX_PIXELS", 1000)
    with pytest.raises(UserError, match="96×64 is past the limit"):
        VideoReader(write_video(tmp_path / "a.mp4", frames_of(0, 1)))


def test_a_folder_is_read_in_natural_order_up_to_a_frame_of_another_size(tmp_path):
    for number in (10, 2, 1):
        write_png(tmp_path / f"frame{number}.PNG", np.full((4, 6, 3), number, np.uint8))
    (tmp_path / "._frame1.png").write_bytes(b"junk")
    assert [frame[0, 0, 0] for frame in VideoReader(tmp_path)] == [1, 2, 10]
    write_png(tmp_path / "frame11.png", np.zeros((5, 6, 3), np.uint8))
    kept, message = read_until_damage(tmp_path)
    assert len(kept) == 3
    assert "frame11.png: is 6×5, but frame1.PNG is 6×4" in message


def test_the_writer_keeps_rate_count_and_colour_in_a_form_browsers_play(tmp_path):
    path, rate = tmp_path / "clip 12:30 é%d.mp4", Fraction(30000, 1001)
    image = np.full((33, 47, 3), (200, 30, 90), np.uint8)
    with video_writer(path, image.shape, rate, Fraction(4, 3)) as append:
        for _ in range(7):
            append(image)
    reader = VideoReader(path)
    assert np.abs(np.int16(list(reader)) - image[0, 0]).max() <= 4
    assert (reader.rate, reader.length, reader.pixel_aspect) == (rate, 7, Fraction(4, 3))
    with av.open(path) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, codec.width) == ("h264", "yuv420p", 48)


def encode(
    path, frames, times=None, prepare=lambda stream: None, codec="libx264", pixels="yuv420p"
):
    """Writes frames at `times` in milliseconds. `prepare` sets the stream's tags."""
    with av.open(path, "w", options={"live": "1"} if codec == "libvpx" else {}) as container:
        stream = container.add_stream(codec, 25)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = frames[0].height, frames[0].width, pixels
        if times is not None:
            context.time_base = Fraction(1, 1000)
        prepare(stream)
        for index, frame in enumerate(frames):
            if times is not None:
                frame.pts, frame.time_base = int(times[index]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def raw(images):
    return [av.VideoFrame.from_ndarray(image, "rgb24") for image in images]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.webm", "libvpx"), ("a.mkv", "libx264"), ("a.mp4", "libx264")]
)
def test_a_varying_rate_lasts_as_long_as_the_file(tmp_path, name, codec):
    times = np.random.default_rng(0).integers(40, 160, 30).cumsum()
    reader = VideoReader(
        encode(tmp_path / name, raw(frames_of(0, 30)), times - times[0], codec=codec)
    )
    assert len(list(reader)) == reader.length == 30
    assert 30 / reader.rate == pytest.approx(np.ptp(times) / 1000 + 0.1, abs=0.06)


@pytest.mark.parametrize("turns", range(4))
def test_a_mirrored_clip_is_read_as_players_show_it(tmp_path, turns):
    frames = frames_of(0, 2)
    path = encode(
        tmp_path / "a.mp4",
        raw(frames),
        None,
        lambda stream: stream.set_display_rotation(90 * turns, hflip=True),
    )
    assert near(list(VideoReader(path)), np.rot90(frames, turns, axes=(1, 2))[:, :, ::-1])


def test_recordings_joined_end_to_end_are_read_whole(tmp_path):
    parts = [
        write_video(tmp_path / f"{n}.ts", frames_of(n, 11 + n), 20).read_bytes() for n in range(3)
    ]
    (tmp_path / "all.ts").write_bytes(b"".join(parts))
    reader = VideoReader(tmp_path / "all.ts")
    assert (len(list(reader)), reader.rate) == (36, 20)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = encode(
        tmp_path / "a.mkv",
        raw(frames_of(0, 3)),
        None,
        lambda stream: stream.metadata.update(title="cafe"),
    )
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert len(list(VideoReader(path))) == 3


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, *tag) for tag in tags.items()]


@pytest.mark.parametrize("transfer", [hdr.PQ, hdr.HLG])
def test_hdr_looks_as_the_ordinary_picture_does_and_keeps_its_highlights(tmp_path, transfer):
    photo = skimage.data.astronaut()[::4, ::4]
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = 203 * (photo / 255) ** 2.4 @ np.transpose(to_bt2020)
    nits[:16, :16], nits[:16, 16:32] = 250, 900
    if transfer == hdr.PQ:
        power = (nits / 1e4) ** 0.1593
        signal = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1e3 * (nits @ [0.2627, 0.678, 0.0593] / 1e3 + 1e-9)[..., None] ** (-1 / 6)
        bright = 0.17883 * np.log(np.maximum(12 * scene - 0.28467, 1e-9)) + 0.55991
        signal = np.where(scene < 1 / 12, np.sqrt(3 * scene), bright)
    frame = av.VideoFrame.from_ndarray(np.uint16(65535 * signal), "rgb48le")
    frame = frame.reformat(format="yuv444p10le", dst_colorspace=9, dst_color_range=1)
    tags = tagged(
        color_trc=transfer, color_primaries=9, colorspace=9, color_range=1, options={"crf": "5"}
    )
    (found,) = VideoReader(encode(tmp_path / "a.mov", [frame], None, tags, pixels="yuv444p10le"))
    assert np.abs(np.int16(found) - photo)[16:].mean() < 4.5
    assert 235 < found[8, 8, 1] < found[8, 24, 1] - 5


def test_a_colour_space_that_cannot_be_read_is_named(tmp_path):
    def clip(matrix):
        frames = [frame.reformat(format="yuv420p") for frame in raw(frames_of(0, 2))]
        return encode(tmp_path / "a.mp4", frames, None, tagged(colorspace=matrix))

    assert "its colour space, YCgCo, cannot be read" in read_until_damage(clip(8))[1]
    assert near(list(VideoReader(clip(3))), frames_of(0, 2))


def test_folds_go_by_video_or_else_by_blocks_of_time():
    by_video = assign_folds([3, 1, 2, 2, 2, 2, 2])
    assert by_video == [[0] * 3, [NO_FOLD], [1] * 2, [2] * 2, [3] * 2, [4] * 2, [0] * 2]
    assert assign_folds([1, 10]) == [[NO_FOLD], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]]


def build(source):
    return list(tfds_builders.prepare("video", source, source.parent / "builds").frames())


def test_the_plain_layout_is_built_frame_by_frame(tmp_path):
    write_set(tmp_path / "set" / "unpacked", videos=5, length=11)
    frames = build(tmp_path / "set")
    assert [(f.video, f.fold) for f in frames[::11]] == [(f"clip{n}", n) for n in range(5)]
    for frame, expected in zip(frames[11:22], moving_disc(1, 11), strict=True):
        assert all(map(np.array_equal, frame[2:], expected))


def test_camvid_is_split_into_runs_and_its_classes_are_grouped(tmp_path):
    labels = np.tile(np.arange(12, dtype=np.uint8), (4, 1))
    for split, names in {"train": ["a_f030", "a_f060"], "val": ["b_07", "b_09", "b_11"]}.items():
        for name in names:
            write_png(tmp_path / "set" / split / f"{name}.png", pattern(0, (4, 12)))
            write_png(tmp_path / "set" / f"{split}annot" / f"{name}.png", labels)
    frames = build(tmp_path / "set")
    assert [f.video for f in frames] == ["train-a_f030", "train-a_f060", *["val-b_07"] * 3]
    assert frames[0].classes[0].tolist() == [0, 2, 2, 1, 1, 3, 2, 2, 4, 4, 4, NO_CLASS]
    assert frames[0].objects[0].tolist() == [*range(11), NO_OBJECT]


def test_davis_has_objects_and_no_classes(tmp_path):
    for time, (image, mask, _) in enumerate(moving_disc(0, 2)):
        write_png(tmp_path / f"set/JPEGImages/480p/disc/{time:05}.png", image)
        write_png(tmp_path / f"set/Annotations/480p/disc/{time:05}.png", mask * 255)
    frame = build(tmp_path / "set")[-1]
    assert np.array_equal(frame.objects, mask)
    assert (frame.classes == NO_CLASS).all()


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("objects", None, "frame1.png: has no label file"),
        ("objects", np.zeros((5, 6), np.uint8), "frame1.png: is 6×5, but its frame is 96×64"),
        ("classes", np.full((64, 96), 7, np.uint8), "frame1.png: holds the value 7"),
    ],
)
def test_bad_labels_are_named(tmp_path, kind, content, message):
    path = write_set(tmp_path / "set", videos=1, length=2) / "clip0" / kind / "frame1.png"
    path.unlink()
    if content is not None:
        write_png(path, content)
    with pytest.raises(UserError, match=message):
        build(tmp_path / "set")


def test_an_unknown_layout_is_told_the_known_ones(tmp_path):
    (tmp_path / "set").mkdir()
    with pytest.raises(UserError, match="(?s)no labelled videos.*CamVid.*DAVIS"):
        build(tmp_path / "set")


def test_the_real_sets_are_found(real_data):
    assert sorted(len(clip.frames) for clip in find_clips(real_data / "camvid"))[-2:] == [1, 101]
    assert [len(clip.frames) for clip in find_clips(real_data / "davis")] == [32] * 15
