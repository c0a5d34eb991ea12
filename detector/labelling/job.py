"""The whole of `python -m detector.label`."""

from __future__ import annotations

import contextlib
import logging
import threading
import webbrowser
from dataclasses import dataclass
from pathlib import Path

from detector.labelling import server
from detector.labelling.blur_job import BlurJob
from detector.labelling.session import opened

log = logging.getLogger(__name__)

_PORTS = range(65536)


@dataclass(frozen=True)
class LabelRequest:
    """What the command was asked for, under the names of its options."""

    source: str
    effort: float
    port: int
    model: str | None = None
    label: list[str] | None = None
    blur: str | None = None
    no_browser: bool = False
    threads: int | None = None


def serve(request: LabelRequest) -> None:
    if request.port not in _PORTS:
        raise ValueError(f"--port must lie from 0 to {_PORTS[-1]}")
    if request.label and not request.model:
        raise ValueError("--label picks among the classes of --model: give that too")
    if request.blur and request.model:
        raise ValueError("--model is for labelling, and --blur for correcting: give one of them")
    with contextlib.ExitStack() as stack:
        if request.blur:
            routes = server.hiding_routes(BlurJob(request.source, request.blur))
        else:
            session = opened(
                Path(request.source), request.model, request.label, request.effort, request.threads
            )
            routes = server.labelling_routes(stack.enter_context(session))
        listener, address = stack.enter_context(server.listening(routes, request.port))
        print(address, flush=True)
        log.info("Open this address in a browser. Every change is saved at once; Ctrl-C ends it")
        if not request.no_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        listener.run()
