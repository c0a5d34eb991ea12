"""Video as cameras and other programs write it."""

import socket
from fractions import Fraction

import cv2
import numpy as np
import PIL.Image
import pytest
from helpers import CLIP, FACES, best_overlaps, difference, refused, run, texture, write_clip

from taylorboost.media.images import write_image
from taylorboost.media.recording import recording
from taylorboost.media.sources import without_passwords
from taylorboost.media.video import Clip

PICTURE = texture(64, 96, grain=24)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_every_display_matrix_comes_out_upright(tmp_path, turns, is_mirrored):
    stored = np.rot90(PICTURE[:, ::-1] if is_mirrored else PICTURE, -turns)
    path = write_clip(
        tmp_path / "a.mov",
        [stored] * 2,
        prepare=lambda video: video.set_display_rotation(90 * turns, hflip=is_mirrored),
        sample_aspect_ratio=Fraction(2),
    )
    clip = Clip(path)
    assert [difference(frame.image, PICTURE) < 8 for frame in clip] == [True, True]
    assert clip.pixel_aspect == (0.5 if turns % 2 else 2)


def test_clear_pixels_are_white_in_video_too(tmp_path):
    PIL.Image.new("RGBA", (8, 8), (10, 200, 30, 0)).save(tmp_path / "a.png")
    assert (next(iter(Clip(tmp_path / "a.png"))).image == 255).all()


def test_sixteen_bits_in_a_narrow_range(tmp_path):
    grey = cv2.normalize(PICTURE[..., 0], None, 0, 255, cv2.NORM_MINMAX)
    deep = grey.astype(np.uint16) * 2 + 30_000
    [frame] = Clip(write_clip(tmp_path / "a.mkv", [deep], codec="ffv1", pix_fmt="gray16le"))
    assert difference(frame.image[..., 1], grey) < 0.6


@pytest.mark.parametrize("command", ["detect", "multi"])
def test_narrow_pixels_are_searched_as_they_play(photo, tmp_path, command):
    narrow = cv2.resize(photo, None, fx=0.4, fy=1, interpolation=cv2.INTER_AREA)
    path = write_clip(tmp_path / "a.mp4", [narrow] * 3, sample_aspect_ratio=Fraction(5, 2))
    record = run(command, path, "--format", "json").records[-1]
    boxes = [each["box"] for each in record.get("tracks") or record["detections"]]
    assert best_overlaps(FACES * (0.4, 1, 0.4, 1), boxes).min() > 0.7


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_an_avi_with_dropped_frames(tmp_path, codec):
    ticks = [0, 1, 2, 3, 11, 12, 13, 20, 21, 22, 23, 24]
    clip = Clip(write_clip(tmp_path / "a.avi", [PICTURE] * 12, ticks, codec))
    assert [frame.time for frame in clip] == pytest.approx(np.divide(ticks, 10))
    clip.require_whole()


def test_a_pause_in_an_mp4_is_kept(tmp_path):
    clip = Clip(write_clip(tmp_path / "a.mp4", [PICTURE] * 3, [0, 1, 600], max_b_frames=0))
    assert [frame.time for frame in clip] == pytest.approx([0, 0.1, 60])


def test_a_sequences_rate_is_read_as_typed_or_refused(tmp_path):
    write_image(tmp_path / "img1/1.png", PICTURE)
    (tmp_path / "seqinfo.ini").write_text('[sequence]\nFrameRate = "12,5"\n', "utf-16")
    assert Clip(tmp_path).rate == 12.5
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=fast\n")
    with pytest.raises(ValueError, match="frameRate: 'fast' is not a number"):
        Clip(tmp_path)


def test_a_mot_sequence_keeps_its_rate_and_its_numbers_past_a_broken_frame(photo, tmp_path):
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
    for number in range(1, 5):
        write_image(tmp_path / f"img1/{number:06}.jpg", photo)
    (tmp_path / "img1/000003.jpg").write_bytes(b"broken")
    assert refused(ran := run("multi", tmp_path, "--format", "json"), "000003.jpg")
    assert [(r["frame"], r["time"]) for r in ran.records] == [(0, 0), (1, 0.1), (3, 0.3)]
    assert len(ran.records[-1]["tracks"]) == 5


def test_no_message_shows_a_password():
    with socket.socket() as closed:  # ours, and it accepts no connection
        closed.bind(("127.0.0.1", 0))
        url = f"rtsp://me:se@cret@127.0.0.1:{closed.getsockname()[1]}/a?password=secret&b=1"
        for command in ("track", "multi", "live"):
            assert refused(ran := run(command, url), "rtsp://me:***@127.0.0.1")
            assert "cret" not in ran.err
    assert without_passwords("http://camera:80/a.mjpg") == "http://camera:80/a.mjpg"


def test_frames_in_a_folder_play_in_numeric_order(tmp_path):
    for number in range(1, 12):
        write_image(tmp_path / f"{number}.PNG", np.full((4, 4, 3), number, np.uint8))
    assert [frame.image[0, 0, 0] for frame in Clip(tmp_path)] == list(range(1, 12))


@pytest.mark.parametrize("suffix", ["avi", "mp4", "mkv"])
def test_a_clip_that_is_cut_short_gives_its_frames_and_says_so(tmp_path, suffix):
    with recording(path := tmp_path / f"a.{suffix}") as write:
        for frame in Clip(CLIP):
            write(frame.image, frame.time)
    assert [frame.time for frame in Clip(path)] == pytest.approx(np.arange(120) / 30, abs=2e-3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    clip = Clip(path)
    assert 30 < len(list(clip)) < 80
    with pytest.raises(ValueError, match="cut short"):
        clip.require_whole()


def test_a_tag_in_another_encoding_does_not_stop_a_clip(tmp_path):
    (tmp_path / "a.avi").write_bytes(CLIP.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert len(list(Clip(tmp_path / "a.avi"))) == 120
