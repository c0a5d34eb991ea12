"""The whole of `python -m tracker.count`, as one call."""

from __future__ import annotations

import contextlib
import importlib.metadata
import itertools
import logging
import shlex
from collections.abc import Iterable, Iterator

from detector.detector import Detector
from taylorboost.jobs import cli
from taylorboost.jobs.progress import progress
from taylorboost.media.display import Display, has_display
from taylorboost.media.footage import Footage
from taylorboost.media.images import Image, write_image
from taylorboost.media.video import Clip, Frame
from taylorboost.storage.files import fingerprint, resolved
from taylorboost.storage.interrupts import uninterrupted
from tracker.counting.drawing import draw_counts, with_grid
from tracker.counting.editor import LayoutEditor
from tracker.counting.layout import Layout
from tracker.counting.outputs import Rows, Summaries
from tracker.counting.report import summary
from tracker.counting.request import CountRequest
from tracker.counting.survey.checkpoint import SurveyCheckpoint
from tracker.counting.survey.clock import Clock
from tracker.counting.survey.diagnosis import SizeSamples, what_was_seen
from tracker.counting.survey.totals import count_intervals
from tracker.counting.tally import Step, Tally
from tracker.multiple.options import TrackingOptions

log = logging.getLogger(__name__)

CHECKPOINT_FRAMES = 300  # between the places from which a stopped run can go on


def count(request: CountRequest, options: TrackingOptions, layout: Layout, style: str) -> None:
    """Count in a recording, stream or camera. An empty layout is drawn with the mouse."""
    detector = options.load(request.threads)
    clip = request.open_clip(detector.threads, options.rate)
    if layout.is_empty and not (request.grid or has_display()):
        raise ValueError(
            "give a --line, a --zone or a --layout: there is no display to draw on. "
            "--grid FILE.png writes the first frame with a grid, to read their points from"
        )
    spans = clip.spans()
    first = next(first_span := next(spans))  # which tells whether the source is live
    request, clock = request.with_outputs(clip, options), request.clock_of(clip)
    if layout.is_empty and not request.grid:
        layout = _drawn(first.image)
    layout = layout.fitted(first.image.shape[1::-1])
    job = _Count(request, options, detector, clip, layout)
    if request.grid:
        draw_counts(image := with_grid(first.image), job.tally.counter)
        write_image(request.grid, image, signed=True)
        log.info("Read the points of lines and zones from %s", request.grid)
        return
    if request.save_layout:
        layout.save(request.save_layout)
    _check_times(request, clip, clock)
    if job.resume():
        spans = clip.spans()
    else:
        spans = itertools.chain([itertools.chain([first], first_span)], spans)
    job.run(spans, Summaries(request, clip, clock, detector.names, first.image), clock, style)


class _Count:
    def __init__(
        self,
        request: CountRequest,
        options: TrackingOptions,
        detector: Detector,
        clip: Clip,
        layout: Layout,
    ) -> None:
        self._request, self._options, self._detector, self._clip = request, options, detector, clip
        tracker = options.tracker(detector)
        self.tally, self._samples = Tally(tracker, layout, float(clip.rate)), SizeSamples()
        self._checkpoint: SurveyCheckpoint | None = None
        self._frames_done = 0
        self._failure: BaseException | None = None
        """What has ended the frames early. The counts until then are still given."""
        # A drawn copy cannot go on in the middle.
        if isinstance(clip, Footage) and not (request.draw or request.show):
            files = [resolved(each) for each in clip.files or [clip.source]]
            states = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in files]
            program = importlib.metadata.version("taylorboost"), tracker.parameters
            key = fingerprint(states, layout, options, program, *options.model_files)
            shared = {"detector": detector, "loss": tracker.linker.method[0]}
            self._checkpoint = SurveyCheckpoint(request.checkpoint, key, shared)

    def resume(self) -> bool:
        """Take up the state of a run that was stopped, if there is one."""
        if not (self._checkpoint and (state := self._checkpoint.read())):
            return False
        assert isinstance(self._clip, Footage)
        self.tally, self._samples, self._clip.reached, self._frames_done = state
        log.info("Going on after the %d frames that are done", self._frames_done)
        return True

    def run(
        self, spans: Iterable[Iterable[Frame]], summaries: Summaries, clock: Clock, style: str
    ) -> None:
        request, clip, tally = self._request, self._clip, self.tally
        keeps_events = bool(self._checkpoint or request.totals or request.plot)

        def take(steps: Iterable[Step]) -> None:
            for step in steps:
                rows.add(step, tally)
                if keeps_events:
                    tally.events += step.events
                if self._checkpoint:
                    tally.occupancy += step.occupancy
                if step.moment:
                    summaries.renew(tally, step.moment.time)

        with contextlib.ExitStack() as closing:
            with contextlib.ExitStack() as outputs:
                rows = Rows(request, clip, clock, style, outputs)
                rows.write(tally.events, tally.occupancy)
                try:
                    for frame in self._frames(spans):
                        if frame:
                            rows.expect(frame)
                        take(tally.add(frame, clip) if frame else tally.finish(clip.is_live))
                except KeyboardInterrupt as error:
                    if not clip.is_live:
                        raise
                    self._failure = error
                closing.enter_context(uninterrupted())
                take(tally.finish(empties_zones=clip.is_live))
            summaries.write(tally)
            if self._checkpoint:
                self._checkpoint.remove()
            self._report(is_on_screen=style == "text" and not request.output)
        if self._failure:
            raise self._failure
        clip.require_whole()

    def _frames(self, spans: Iterable[Iterable[Frame]]) -> Iterator[Frame | None]:
        """With a None as soon as a live source has an outage."""
        clip, tally = self._clip, self.tally
        try:
            for frames in spans:
                if not clip.is_stream:
                    frames = progress(
                        frames, total=clip.length, initial=self._frames_done, unit="frame"
                    )
                for frame in frames:
                    if tally.is_after_outage(frame) and not clip.is_live:
                        log.warning(
                            "there are no frames from %.0f s to %.0f s",
                            tally.spans[-1].end,
                            frame.time,
                        )
                    if not (tally.counter.crossings or tally.counter.stays):
                        self._samples.offer(frame, clip.pixel_aspect, self._detector, self._options)
                    yield frame
                    self._frames_done += 1
                    if isinstance(clip, Footage) and self._frames_done % CHECKPOINT_FRAMES == 0:
                        # Every run forgets them here, so a resumed one gives the same rows.
                        tally.offline.tracker.forget_pictures()
                        if self._checkpoint:
                            state = tally, self._samples, clip.reached, self._frames_done
                            self._checkpoint.offer(state)
                yield None
        except ValueError as error:
            self._failure = error

    def _report(self, is_on_screen: bool) -> None:
        counter = self.tally.counter
        say = print if is_on_screen else log.info
        for line in summary(counter):
            say(cli.printable(line))
        if not (counter.crossings or counter.stays):
            for line in what_was_seen(self.tally.objects, self._samples, self._detector.names):
                log.info("%s", line)
        self.tally.offline.warn_if_unlinked()


def _check_times(request: CountRequest, clip: Clip, clock: Clock) -> None:
    """Say where the times come from, and refuse early what has too many intervals."""
    if clip.is_rate_assumed and not clip.is_live:
        log.warning(
            "%s states no frame rate, so %g a second are assumed; --rate sets it",
            clip.name,
            clip.rate,
        )
    if clip.is_live or not (request.totals or request.plot):
        return
    if not request.start:
        say = log.warning if clock.is_guess else log.info
        say(
            "The first frame is dated %s by %s; --start sets it",
            f"{clock.at(0):%Y-%m-%d %H:%M:%S}",
            clock.source,
        )
    if isinstance(clip, Footage) and len(clip.parts) > 1:
        if not clip.states_each_start:
            log.info("Not every file says when it began, so they are played in turn, without gaps")
        elif request.totals or request.every:
            times = [each.timestamp for each in clip.starts if each]
            count_intervals(times[-1] - times[0], request.totals_every)


def _drawn(image: Image) -> Layout:
    with contextlib.closing(Display("TaylorBoost: lines and zones")) as window:
        layout = LayoutEditor(window, image).run()
    for option, shapes in (("--line", layout.lines), ("--zone", layout.zones)):
        for name, points in shapes.items():
            numbers = ",".join(f"{value:g}" for point in points for value in point)
            log.info("Drawn: %s %s", option, shlex.quote(f"{name}={numbers}"))
    return layout
