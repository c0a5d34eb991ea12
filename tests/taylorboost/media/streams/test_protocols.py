"""Each kind of stream gives its frames."""

import hashlib
import io
import re

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from cryptography.hazmat.primitives import ciphers, padding
from helpers import write_clip
from servers import (
    Answer,
    encoded,
    files_in,
    jpeg,
    motion_jpeg,
    numbered,
    numbers_in,
    rtsp_camera,
    serving,
    sized,
)

from taylorboost.media.streams import http, mjpeg
from taylorboost.media.video import Clip, Watch

IMAGES = numbered(0, 6)


def read(url):
    frames = list(clip := Clip(url))
    clip.require_whole()
    return frames


def test_rtsp_whose_udp_is_blocked():
    with rtsp_camera(numbered(0, 20)) as url:
        frames = list(clip := Clip(url))
    assert clip.is_live
    assert numbers_in(frames) == list(range(20))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10, abs=1e-3)


def with_thumbnail(image):
    data, thumbnail = jpeg(image), b"Exif\0\0" + jpeg(IMAGES[0])
    return data[:2] + b"\xff\xe1" + (len(thumbnail) + 2).to_bytes(2) + thumbnail + data[2:]


def progressive(image):
    PIL.Image.fromarray(image).save(data := io.BytesIO(), "JPEG", progressive=True)
    return data.getvalue()


PARTS = {
    "boundary after": lambda i: b"Content-Type: image/jpeg\r\n\r\n%s\r\n--a\r\n" % jpeg(i),
    "another boundary": lambda i: b"--other\r\n\r\n%s" % jpeg(i),
    "no dashes, bare line feeds": lambda i: b"a\ncontent-type:image/jpg\n\n%s\n" % jpeg(i),
    "a wrong length": lambda i: b"--a\r\nContent-Length: 9\r\n\r\n%s\0\0\0\r\n" % jpeg(i),
    "a part of text": lambda i: (
        b"--a\r\nContent-Type: text/plain\r\n\r\nhi\r\n--a\r\n\r\n" + jpeg(i)
    ),
    "no parts": jpeg,
    "a thumbnail": with_thumbnail,
    "progressive": progressive,
    "PNG": lambda i: b"--a\r\n\r\n" + cv2.imencode(".png", i)[1].tobytes(),
}


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_motion_jpeg_as_cheap_cameras_send_it(part):
    body = b"".join(map(part, IMAGES))
    with serving(lambda _: Answer(body, {"Content-Type": "Multipart/X-Mixed-Replace"})) as url:
        assert numbers_in(read(url)) == list(range(6))
    bytewise = (body[place : place + 1] for place in range(len(body)))
    assert list(mjpeg.pictures_in(bytewise)) == list(mjpeg.pictures_in([body]))


def test_motion_jpeg_with_no_type_no_end_markers_and_a_broken_picture():
    pictures = [jpeg(image)[:-2] for image in IMAGES[:3]] + [b"\xff\xd8\xff\xd9", jpeg(IMAGES[3])]
    with serving(lambda _: Answer(b"--a\r\n\r\n".join([b"", *pictures]))) as url:
        assert numbers_in(read(url)) == [0, 1, 2, 3]


def test_endless_bytes_without_a_picture_are_refused(monkeypatch):
    monkeypatch.setattr(mjpeg, "_MOST_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="without a whole picture"):
        list(mjpeg.pictures_in(iter(lambda: bytes(1 << 16), None)))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("mpegts", {}),
        ("flv", {"flvflags": "no_duration_filesize"}),
        ("mp4", {"movflags": "empty_moov+frag_every_frame"}),
    ],
)
def test_a_stream_without_a_length_is_live(form, options):
    body = encoded(numbered(0, 20), form=form, options=options)
    with serving(lambda _: Answer(body)) as url:
        frames = list(clip := Clip(url))
    assert clip.is_live
    assert numbers_in(frames) == list(range(20))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(20) / 10, abs=1e-3)


@pytest.mark.parametrize("takes_ranges", [False, True])
def test_a_file_on_a_server_seeks_and_goes_on_where_it_broke(tmp_path, monkeypatch, takes_ranges):
    monkeypatch.setattr(http, "_RETRY_WAIT", 0)
    images = numbered(0, 100)
    body = write_clip(tmp_path / "a.mov", images, codec="rawvideo", pix_fmt="rgb24").read_bytes()

    def answer(request):
        start = int(request.headers.get("Range", "bytes=0-")[6:-1]) if takes_ranges else 0
        part = body[start:]
        cut = part[: len(part) // 2] if request.visit % 2 else part
        return Answer(cut, {"Content-Length": len(part)}, 206 if start else 200)

    with serving(answer) as url:
        frames = list(clip := Clip(url, watch=Watch(20)))
    clip.require_whole()
    assert not clip.is_live
    assert numbers_in(frames) == [frame.number for frame in frames] == list(range(100))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(100) / 10)


@pytest.mark.parametrize(
    "options", [{}, {"hls_segment_type": "fmp4"}, {"hls_flags": "single_file"}], ids=str
)
def test_recorded_hls(tmp_path, options):
    options = options | {"hls_time": "0.4", "hls_list_size": "0"}
    with av.open(tmp_path / "a.m3u8", "w", options=options) as container:
        stream = container.add_stream("libx264", 10, {"g": "4"}, width=32, height=32)
        for image in numbered(0, 12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    (tmp_path / "all.m3u8").write_text(
        "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nworse.m3u8\n#EXT-X-STREAM-INF:BANDWIDTH=9\na.m3u8"
    )
    with serving(files_in(tmp_path)) as url:
        frames = read(f"{url}/all.m3u8")
    assert numbers_in(frames) == list(range(12))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 10)


def test_encrypted_hls(tmp_path):
    key, padder = bytes(range(16)), padding.PKCS7(128).padder()
    cipher = ciphers.Cipher(ciphers.algorithms.AES(key), ciphers.modes.CBC((7).to_bytes(16)))
    plain = padder.update(encoded(IMAGES)) + padder.finalize()
    (tmp_path / "a.ts").write_bytes(cipher.encryptor().update(plain))
    (tmp_path / "key").write_bytes(key)
    (tmp_path / "a.m3u8").write_text(
        '#EXTM3U\n#EXT-X-MEDIA-SEQUENCE:7\n#EXT-X-KEY:METHOD=AES-128,URI="key"\n'
        "#EXTINF:0.6,\na.ts\n#EXT-X-ENDLIST\n"
    )
    with serving(files_in(tmp_path)) as url:
        assert numbers_in(read(f"{url}/a.m3u8")) == list(range(6))


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_a_password_is_sent_only_as_the_camera_asks(scheme):
    logins = []

    def answer(request):
        logins.append(login := request.headers.get("Authorization", ""))
        digest = md5(md5("me", "cam", "se@cret"), "n", md5("GET", "/a"))
        if login == "Basic bWU6c2VAY3JldA==" or f'response="{digest}"' in login:
            return motion_jpeg(IMAGES)
        return Answer(b"", {"WWW-Authenticate": f'{scheme} realm="cam", nonce="n"'}, 401)

    with serving(answer) as url:
        assert len(read(url.replace("//", "//me:se@cret@") + "/a")) == 6
        with pytest.raises(ValueError, match=re.escape("me:***@") + ".* answers 401"):
            read(url.replace("//", "//me:wrong@") + "/a")
    assert {login.partition(" ")[0] for login in logins} == {"", scheme}


@pytest.mark.parametrize("share", [0.001, 0.01, 0.8])
def test_ctrl_c_in_a_download_is_not_lost_inside_ffmpeg(monkeypatch, share):
    body = encoded(numbered(0, 200))

    def chunks(_):
        yield body[: round(share * len(body))]
        raise KeyboardInterrupt

    monkeypatch.setattr("taylorboost.media.streams.connection.chunks_of", chunks)
    with serving(lambda _: sized(body)) as url, pytest.raises(KeyboardInterrupt):
        list(Clip(url))


def test_a_page_that_is_no_video():
    with (
        serving(lambda _: sized(b"<html>Please log in</html>")) as url,
        pytest.raises(ValueError, match="cannot be opened as a video"),
    ):
        read(url)
