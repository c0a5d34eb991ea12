"""Label photos in the browser, while a detector learns from them and proposes boxes."""

from __future__ import annotations

import argparse
import contextlib
import logging
import threading
import webbrowser
from pathlib import Path

from taylorboost.jobs import cli

log = logging.getLogger(__name__)

_PORTS = range(65536)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="FOLDER|VIDEO",
        help="photos, any labelled set that train reads, or a video",
    )
    parser.add_argument("--model", help="a shipped or earlier model, which proposes boxes at once")
    parser.add_argument(
        "--label",
        action="append",
        metavar="NAME",
        help="a class that --model proposes; default: all",
    )
    parser.add_argument(
        "--blur", metavar="PATH", help="in place of labelling, correct these hidden copies of it"
    )
    parser.add_argument(
        "--effort", type=float, default=1.0, metavar="X", help="train X times as long"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    cli.add_threads(parser)


def run(args: argparse.Namespace) -> None:
    from detector.labelling import server

    if args.port not in _PORTS:
        raise ValueError(f"--port must lie from 0 to {_PORTS[-1]}")
    if args.label and not args.model:
        raise ValueError("--label picks among the classes of --model: give that too")
    if args.blur and args.model:
        raise ValueError("--model is for labelling, and --blur for correcting: give one of them")
    with contextlib.ExitStack() as stack:
        if args.blur:
            from detector.labelling.blur_job import BlurJob

            routes = server.hiding_routes(BlurJob(args.source, args.blur))
        else:
            from detector.labelling.session import opened

            session = opened(Path(args.source), args.model, args.label, args.effort, args.threads)
            routes = server.labelling_routes(stack.enter_context(session))
        listener, address = stack.enter_context(server.listening(routes, args.port))
        print(address, flush=True)
        log.info("Open this address in a browser. Every change is saved at once; Ctrl-C ends it")
        if not args.no_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        listener.run()


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
