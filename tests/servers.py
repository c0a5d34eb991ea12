"""Cameras and servers on this machine, which the tests start themselves."""

import contextlib
import http.server
import io
import itertools
import re
import socketserver
import struct
import threading
import time
from typing import Any, NamedTuple

import av
import cv2
import numpy as np


class Answer(NamedTuple):
    body: Any
    """Bytes, or pieces of bytes. Their length is stated only if `headers` do so."""
    headers: Any = ()
    status: int = 200


def sized(body):
    return Answer(body, {"Content-Length": len(body)})


@contextlib.contextmanager
def _running(server, scheme, context):
    with server:
        server.daemon_threads, server.handle_error = True, lambda *_: None
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{scheme}{'s' if context else ''}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def serving(answer, context=None):
    """`answer(request)` gives an `Answer`. A request has `path`, `headers` and `visit`, from 0."""
    visits = itertools.count()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.visit = next(visits)
            body, headers, status = answer(self)
            self.send_response(status)
            for name, value in dict(headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

        def log_message(self, *_):
            pass

    return _running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler), "http", context)


def files_in(folder):
    return lambda request: sized((folder / request.path[1:]).read_bytes())


def numbered(start, stop):
    """Frames that show their numbers, as eight black or white stripes."""
    bits = np.unpackbits(np.arange(start, stop, dtype=np.uint8)[:, None], axis=1)
    return [np.tile(255 * row.repeat(4)[:, None], (32, 1, 3)) for row in bits]


def numbers_in(frames):
    return [int(np.packbits(frame.image[16, 2::4, 0] > 128)[0]) for frame in frames]


def encoded(images, first=0, form="mpegts", rate=10, options=None):
    """As H.264, whose clock starts at the frame `first`."""
    with av.open(data := io.BytesIO(), "w", form, options=options) as container:
        height, width = images[0].shape[:2]
        settings = {"tune": "zerolatency", "preset": "ultrafast"}
        stream = container.add_stream("libx264", rate, settings, width=width, height=height)
        stream.thread_count = 1
        for tick, image in enumerate(images, first):
            (frame := av.VideoFrame.from_ndarray(image, "bgr24")).pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return data.getvalue()


def jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def motion_jpeg(images, step=0.0, sent=None):
    """A picture every `step` seconds. The list `sent` gets the times at which they really left."""

    def parts():
        for image in images:
            part = b"--a\r\nContent-Type: image/jpeg\r\n\r\n%s\r\n" % jpeg(image)
            if sent is not None:
                sent.append(time.monotonic())
            yield part
            time.sleep(step)

    return Answer(parts(), {"Content-Type": "multipart/x-mixed-replace; boundary=a"})


class LivePlaylist:
    """HLS that gains one of these segments every `seconds`, and has five of them at the start."""

    def __init__(self, segment, seconds):
        self._segment, self._seconds = segment, seconds
        self.began = time.time() - 5 * seconds

    def __call__(self, request):
        if request.path.endswith(".ts"):
            return sized(self._segment(int(request.path[1:-3])))
        end = int((time.time() - self.began) / self._seconds)
        numbers = range(max(end - 20, 0), end)
        lines = ["#EXTM3U", f"#EXT-X-MEDIA-SEQUENCE:{numbers[0]}"]
        lines += [f"#EXTINF:{self._seconds},\n{number}.ts" for number in numbers]
        return sized("\n".join(lines).encode())


def rtsp_camera(images, context=None):
    """At 10 frames/s by its clock. It agrees to UDP, but as behind a firewall only TCP arrives."""
    units = re.split(b"\0?\0\0\1", encoded(images, form="h264"))[1:]
    description = "v=0\r\ns=test\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while head := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
                reply, body = (
                    ["RTSP/1.0 200 OK", re.search(r"CSeq: \d+", head)[0], "Session: 7"],
                    "",
                )
                if head.startswith("DESCRIBE"):
                    body = description
                elif head.startswith("SETUP"):
                    reply.append(transport := re.search(r"Transport: \S+", head)[0])
                reply += [f"Content-Length: {len(body)}", "", body]
                self.wfile.write("\r\n".join(reply).encode())
                if head.startswith("PLAY") and "/TCP" in transport:
                    return self.play()

        def play(self):
            frame = 0
            for number, unit in enumerate(units):
                is_picture = unit[0] & 31 in (1, 5)
                packet = struct.pack("!BBHII", 128, 96 + 128 * is_picture, number, 9000 * frame, 1)
                self.wfile.write(b"$\0" + len(packet + unit).to_bytes(2) + packet + unit)
                frame += is_picture
            self.request.shutdown(1)
            self.rfile.read()

    return _running(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler), "rtsp", context)
