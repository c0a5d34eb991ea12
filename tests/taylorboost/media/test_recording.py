"""What a copy of a video keeps."""

from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import difference, run, texture, write_clip

from taylorboost.media.recording import recording
from taylorboost.media.video import Clip

PICTURE = texture(64, 96, grain=24)


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_recordings_keep_uneven_times_and_take_odd_sizes(tmp_path, suffix):
    times = [0, 0.04, 0.05, 0.3, 0.35, 1.0]
    with recording(path := tmp_path / f"a.{suffix}") as write:
        for time in times:
            write(PICTURE[:63, :95], time)
    frames = list(clip := Clip(path))
    clip.require_whole()
    assert [frame.time for frame in frames] == pytest.approx(times, abs=2e-3)
    assert difference(frames[-1].image, PICTURE) < 8
    with av.open(path) as container:
        video = container.streams.video[0].codec_context
        assert (video.name, video.pix_fmt) == ("vp9" if suffix == "webm" else "h264", "yuv420p")


def test_an_interrupted_recording_plays(tmp_path):
    with pytest.raises(KeyboardInterrupt), recording(tmp_path / "a.mp4") as write:
        for frame in range(9):
            write(PICTURE, frame / 30)
        raise KeyboardInterrupt
    assert len(list(Clip(tmp_path / "a.mp4"))) == 9
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_an_interrupted_recording_leaves_an_earlier_one_whole(tmp_path):
    whole = write_clip(tmp_path / "a.mp4", [PICTURE] * 9).read_bytes()
    with pytest.raises(KeyboardInterrupt), recording(tmp_path / "a.mp4") as write:
        write(PICTURE, 0)
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [whole]


def copy_of(source, suffix=".mp4"):
    copy = source.with_name("copy" + suffix)
    assert run("detect", source, "--blur", copy).status == 0
    return copy


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_the_shape_and_the_colours(tmp_path, suffix):
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 18, "pix_fmt": "yuv420p10le"}
    red = np.full((64, 48, 3), (30, 40, 200), np.uint8)
    source = write_clip(tmp_path / "a.mp4", [red], sample_aspect_ratio=Fraction(2), **tags)
    [original], [frame] = Clip(source), (copy := Clip(copy_of(source, suffix)))
    assert frame.image.shape[1] * copy.pixel_aspect == 96
    assert copy.colours == (9, 9, 18)
    assert frame.image[9, 9] == pytest.approx(original.image[9, 9].astype(int), abs=4)


def loudness_by_tenth(path):
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
    samples, tenth = np.hstack([f.to_ndarray()[0] for f in frames]), frames[0].sample_rate // 10
    return samples[: len(samples) // tenth * tenth].reshape(-1, tenth).std(axis=1)


def test_mp3_at_a_rate_that_mp4_refuses(tmp_path):
    sound = "libmp3lame", 11_025, "mono"
    loudness = loudness_by_tenth(
        copy_of(write_clip(tmp_path / "a.mkv", [PICTURE] * 20, sound=sound))
    )
    assert 19 <= np.count_nonzero(loudness > 0.2) <= 21


@pytest.mark.parametrize("codec", ["aac", "ac3"])
@pytest.mark.parametrize("starts", [(10, 36_000), (500, 10)])
def test_a_broadcast_whose_clock_leaps_and_whose_channels_change(tmp_path, codec, starts):
    parts = [
        write_clip(
            tmp_path / "a.ts",
            [PICTURE] * 20,
            range(start, start + 20),
            sound=(codec, 48_000, layout),
        ).read_bytes()
        for start, layout in zip(starts, ("5.1", "stereo"))
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    copy = copy_of(tmp_path / "a.ts")
    assert [frame.time for frame in Clip(copy)] == pytest.approx(np.arange(40) / 10, abs=2e-3)
    assert np.count_nonzero(loudness_by_tenth(copy) > 0.1) == pytest.approx(40, abs=1)


def test_sound_that_starts_late_stays_in_step(tmp_path):
    whole = write_clip(tmp_path / "a.mkv", [PICTURE] * 20, sound=("ac3", 48_000, "stereo"))
    with av.open(whole) as source, av.open(late := tmp_path / "late.mkv", "w") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        for packet in source.demux():
            if packet.size and (packet.stream.type == "video" or packet.pts * packet.time_base > 1):
                packet.stream = streams[packet.stream.index]
                output.mux(packet)
    is_loud = loudness_by_tenth(copy_of(late)) > 0.1
    assert not is_loud[:10].any() and is_loud[11:20].all()


def test_damaged_sound_becomes_silence_of_its_length(tmp_path):
    source = write_clip(tmp_path / "a.mkv", [PICTURE] * 20, sound=("ac3", 48_000, "stereo"))
    data = source.read_bytes()
    with av.open(source) as container:
        for packet in container.demux(audio=0):
            if packet.size and 0.8 < packet.pts * packet.time_base < 1.2:
                data = data.replace(bytes(packet), bytes(packet.size))
    source.write_bytes(data)
    is_loud = loudness_by_tenth(copy_of(source)) > 0.1
    assert is_loud[:8].all() and not is_loud[9:12].any() and is_loud[13:20].all()


def record(path, count, **options):
    with recording(path, **options) as write:
        for frame in range(count):
            write(PICTURE, frame / 60)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm", "avi"])
def test_a_live_recording_plays_before_it_is_closed(tmp_path, suffix):
    with recording(path := tmp_path / f"a.{suffix}", is_live=True) as write:
        for frame in range(180):
            write(PICTURE, frame / 60)
        [growing] = tmp_path.glob(f"a.*.{suffix}")  # which is what a kill leaves
        assert len(list(Clip(growing))) > 60
    assert list(tmp_path.iterdir()) == [path]
    assert [frame.time for frame in Clip(path)] == pytest.approx(np.arange(180) / 60, abs=2e-3)


def test_a_live_recording_replaces_nothing_and_is_never_replaced(tmp_path):
    for count, is_live in ((1, False), (2, False), (3, True), (4, True), (5, False)):
        record(tmp_path / "a.mp4", count, is_live=is_live)
    assert sorted(len(list(Clip(path))) for path in tmp_path.iterdir()) == [2, 3, 4, 5]
    assert len(list(Clip(tmp_path / "a.mp4"))) == 5
