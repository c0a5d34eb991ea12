"""Follow one object through a video or a folder of frames."""

from __future__ import annotations

import argparse
import functools
import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from taylorboost.jobs import cli

if TYPE_CHECKING:
    from tracker.single.run import Step

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clip", metavar="CLIP")
    parser.add_argument(
        "--box",
        type=cli.box,
        metavar="X,Y,W,H",
        help="the object in the first frame; default: from the truth, else a face, else the mouse",
    )
    parser.add_argument(
        "--truth", metavar="FILE", help="default: CLIP.txt or groundtruth.txt beside it"
    )
    cli.add_loss(parser)
    cli.add_output(parser, "text", "json", "csv")
    cli.add_marking(parser, blur=True, batch=False)
    cli.add_trust(parser)
    cli.add_threads(parser)


def _text(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    yield " frame     time       x       y   width  height  confidence"
    for record in records:
        box = " ".join(f"{value:7.1f}" for value in record["box"])
        state = f"{record['confidence']:11.2f}" + ("" if record["ok"] else "  lost")
        yield f"{record['frame']:6} {record['time']:8.3f} {box} {state}"


def _csv(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    from taylorboost.storage.records import csv_line

    yield "frame,time,x,y,w,h,confidence,ok"
    for r in records:
        yield csv_line([r["frame"], r["time"], *r["box"], r["confidence"], int(r["ok"])])


def _draw(step: Step, image: Any) -> None:
    from taylorboost.vision.drawing import GREEN, RED, draw_box

    draw_box(image, step.box, *((f"{step.confidence:.2f}", GREEN) if step.ok else ("lost", RED)))


def run(args: argparse.Namespace) -> None:
    from detector.hiding.copies import hidden_video
    from detector.hiding.suspects import Findings, Suspects
    from taylorboost.compute.threads import thread_count
    from taylorboost.jobs.companions import plan_hiding
    from taylorboost.media.playback import marked_output
    from taylorboost.media.video import Clip, Frame
    from taylorboost.storage.outputs import Command, check_outputs
    from taylorboost.storage.records import json_lines, rounded, write_records
    from taylorboost.vision.boxes import Box
    from tracker.evaluation.truth import Score, check_length, find_truth, read_truth
    from tracker.single.hiding import ObjectHider, doubt_of
    from tracker.single.run import box_from_picture, box_from_truth, follow, truth_at
    from tracker.single.tracker import Tracker

    tracker = Tracker(args.loss, args.order, threads=args.threads)
    clip = Clip(args.clip, thread_count(args.threads))
    truth_path = args.truth or find_truth(args.clip)
    command = Command("track", args.overwrite)
    table = command.output(args.output)
    drawn = command.output(args.draw, "--draw")
    tables, pictures, hiding = [table], [drawn], None
    if args.blur:
        hiding = plan_hiding(args.clip, is_clip=True, copy=command.hidden_copy(args.blur))
        tables, pictures = [table, hiding.places], [drawn, hiding.copy, hiding.sheet]
    check_outputs(tables, [args.clip, truth_path, *clip.files], pictures)
    truth, score = None, Score()
    try:
        truth = read_truth(truth_path) if truth_path else None
    except ValueError as error:
        if args.truth or not args.box:
            raise
        log.warning("%s; going on without truth", error)  # it may be a file of notes

    def records() -> Iterator[dict[str, Any]]:
        def first_box(frame: Frame) -> Box | None:
            if args.box or truth is None:
                return args.box or box_from_picture(frame.image, args.threads)
            if (box := box_from_truth(truth, frame)) is None and hidden:
                hidden.add(frame, Findings(Suspects.of([])))
            return box

        frames = clip.with_progress() if args.output else clip
        with (
            marked_output(clip, drawn, cli.window(args.show)) as emit,
            hidden_video(clip, hiding, args.hide or ()) as hidden,
        ):
            hider = None
            for step in follow(tracker, frames, first_box):
                emit(step.frame, functools.partial(_draw, step))
                if hidden:
                    hider = hider or ObjectHider(step, args.threads)
                    hidden.add(step.frame, hider.findings(step, clip.pixel_aspect), doubt_of(step))
                if truth is not None:
                    score.add(step.box, truth_at(truth, step.frame))
                yield step.frame.stamp | {
                    "box": rounded(step.box),
                    "confidence": round(step.confidence, 4),
                    "ok": step.ok,
                }
        if truth is not None:
            check_length(truth, step.frame.number + 1, truth_path or "")

    chosen = cli.chosen_format(args)
    write_records(records(), {"text": _text, "json": json_lines, "csv": _csv}[chosen], table)
    if score.frames:
        summary = "tracking error {error:.1f} %, uncovered {uncovered:.1f} %, AUC {auc:.3f}, "
        summary += "precision at 20 px {precision:.3f}"
        (print if chosen == "text" else log.info)(summary.format(**score.figures()))
    clip.require_whole()


if __name__ == "__main__":
    cli.main(__doc__, add_arguments, run)
