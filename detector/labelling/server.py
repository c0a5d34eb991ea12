"""The web server of the page. It is for one user on this computer, and no other site may use it.

It listens on 127.0.0.1 alone. Every address begins with a secret token, and the Host header must
name this computer. Photos are asked for by number, so no request can name a file.
"""

from __future__ import annotations

import contextlib
import logging
import math
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import flask
import waitress

from taylorboost.jobs.cli import describe
from taylorboost.media.images import Image

if TYPE_CHECKING:
    from detector.labelling.blur_job import BlurJob
    from detector.labelling.session import Session

HOST = "127.0.0.1"
_TOKEN_BYTES = 16
_LARGEST_REQUEST = 10_000_000  # bytes
_SERVER_THREADS = 6  # as many as a browser has requests under way
_MOST_NEXT = 10  # photos that can be asked for at once
_JPEG_QUALITY = 90
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def new_app(routes: flask.Blueprint) -> tuple[flask.Flask, str]:
    """With the path under which it serves the page and these routes."""
    path = f"/{secrets.token_urlsafe(_TOKEN_BYTES)}"
    app = flask.Flask(__name__, static_url_path=path, root_path=str(Path(__file__).parent))
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=_LARGEST_REQUEST)
    app.register_blueprint(routes, url_prefix=f"{path}/api")
    app.add_url_rule(f"{path}/", "page", lambda: app.send_static_file("index.html"))
    app.register_error_handler(IndexError, lambda _: ({"error": "there is no such picture"}, 404))
    for kind in (ValueError, OSError):
        app.register_error_handler(kind, lambda error: ({"error": describe(error)}, 400))
    for wrong in (KeyError, TypeError, AttributeError):
        app.register_error_handler(wrong, lambda _: ({"error": "the request is malformed"}, 400))

    @app.after_request
    def with_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return app, f"{path}/"


@contextlib.contextmanager
def listening(routes: flask.Blueprint, port: int) -> Iterator[tuple[Any, str]]:
    """The server, which serves once it is `run`, and the page's address. Port 0 is any free one."""
    app, path = new_app(routes)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a busy moment is no news
    try:
        server: Any = waitress.create_server(app, host=HOST, port=port, threads=_SERVER_THREADS)
    except OSError as error:
        raise ValueError(f"port {port}: {error.strerror}; choose another with --port") from None
    with contextlib.closing(server):
        yield server, f"http://{HOST}:{server.effective_port}{path}"


def _jpeg(image: Image) -> flask.Response:
    data = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    return flask.Response(data.tobytes(), mimetype="image/jpeg")


def _body() -> Any:
    """Only JSON is taken, which a form on another site cannot send."""
    return flask.request.get_json()


def labelling_routes(session: Session) -> flask.Blueprint:
    routes = flask.Blueprint("labelling", __name__)
    routes.get("/state")(session.state)
    routes.get("/photos/<int:index>")(session.photo)
    routes.get("/photos/<int:index>/proposals")(session.proposals)
    routes.get("/disagreements")(session.disagreements)
    routes.get("/coco.json")(session.as_coco)

    @routes.get("/photos/<int:index>/picture")
    def picture(index: int) -> flask.Response:
        return _jpeg(
            session.picture(index, max(flask.request.args.get("side", math.inf, float), 1))
        )

    @routes.post("/next")
    def next_photos() -> list[int]:
        return session.next_photos(_body()["waiting"], min(int(_body()["count"]), _MOST_NEXT))

    @routes.post("/photos/<int:index>")
    def change_photo(index: int) -> dict[str, Any]:
        body = _body()
        return session.change_photo(index, body["removed"], body["added"], body.get("is_finished"))

    @routes.post("/photos/<int:index>/skip")
    def skip(index: int) -> dict[str, Any]:
        session.skip(index)
        return session.state()

    @routes.post("/classes")
    def name_class() -> dict[str, Any]:
        session.name_class(_body()["name"], _body().get("old"))
        return session.state()

    @routes.post("/check")
    def check() -> dict[str, Any]:
        session.start_check()
        return session.state()

    @routes.post("/final")
    def train_final() -> dict[str, Any]:
        session.train_final()
        return session.state()

    return routes


def hiding_routes(job: BlurJob) -> flask.Blueprint:
    routes, frame_path = flask.Blueprint("hiding", __name__), "/frames/<int:task>/<int:frame>"
    routes.get("/state")(job.state)
    routes.get(frame_path)(job.frame)

    @routes.get(f"{frame_path}/<any(copy, original):which>")
    def picture(task: int, frame: int, which: str) -> flask.Response:
        return _jpeg(job.picture(task, frame, is_original=which == "original"))

    @routes.post(frame_path)
    def change(task: int, frame: int) -> dict[str, Any]:
        return job.change(task, frame, _body()["removed"], _body()["added"])

    @routes.post(f"{frame_path}/face")
    def face_at(task: int, frame: int) -> dict[str, Any]:
        return job.face_at(task, frame, float(_body()["x"]), float(_body()["y"]))

    return routes
