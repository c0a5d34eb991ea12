"""The whole of `python -m tracker.count`, as one call."""

from __future__ import annotations

import contextlib
import itertools
import logging
import shlex

from taylorboost.jobs import cli
from taylorboost.media.display import Display, has_display
from taylorboost.media.images import Image
from taylorboost.media.video import Clip, Watch
from taylorboost.storage.interrupts import uninterrupted
from tracker.counting.bookmark import Bookmark
from tracker.counting.editor import Editor
from tracker.counting.layout import Layout
from tracker.counting.report import summary
from tracker.counting.request import Request
from tracker.counting.tally import Tally
from tracker.multiple.hindsight import follow_frames
from tracker.multiple.options import TrackingOptions

log = logging.getLogger(__name__)


def count(request: Request, options: TrackingOptions, layout: Layout, style: str) -> None:
    """Count in a clip, stream or camera. An empty layout is drawn with the mouse."""
    detector = options.load(request.threads)
    rows = request.output or request.occupancy
    bookmark = Bookmark(rows, request.source) if rows else None
    watch = Watch(request.give_up, bookmark.read() if bookmark else None)
    clip = Clip(request.source, detector.threads, watch)
    window = cli.window(request.show)
    if not any(layout[:2]) and not has_display():
        raise ValueError("give a --line, a --zone or a --layout: there is no display to draw on")
    spans = clip.spans()
    first = next(first_span := next(spans))  # which tells whether the source is live
    request = request.with_outputs(clip, options)
    if not any(layout[:2]):
        layout = _drawn(first.image)
    layout = layout.fitted(first.image.shape[1::-1])
    if request.save_layout:
        layout.save(request.save_layout)
    ending: BaseException | None = None
    with contextlib.ExitStack() as closing:
        with contextlib.ExitStack() as outputs:
            tally = Tally(request, clip, layout, first, bookmark)
            tally.open(outputs, style, window)
            ids = itertools.count(1)
            try:
                for span in itertools.chain([itertools.chain([first], first_span)], spans):
                    # After an outage nobody is known again, so each span has a tracker of its own.
                    frames = tally.expected(span)
                    for moment in follow_frames(options.tracker(detector), frames, clip, ids):
                        tally.add(moment)
                    tally.finish()
            except KeyboardInterrupt as error:
                if not clip.is_live:
                    raise
                ending = error
            closing.enter_context(uninterrupted())
            tally.finish()
        if request.plot:
            tally.history.plot(request.plot, tally.counter)
        say = print if style == "text" and not request.output else log.info
        for line in summary(tally.counter):
            say(cli.printable(line))
    if ending := ending or tally.failure:
        raise ending
    clip.require_whole()


def _drawn(image: Image) -> Layout:
    with contextlib.closing(Display("TaylorBoost: lines and zones")) as window:
        layout = Editor(window, image).run()
    for option, shapes in (("--line", layout.lines), ("--zone", layout.zones)):
        for name, points in shapes.items():
            numbers = ",".join(f"{value:g}" for point in points for value in point)
            log.info("Drawn: %s %s", option, shlex.quote(f"{name}={numbers}"))
    return layout
