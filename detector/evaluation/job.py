"""The whole of `python -m detector.evaluate`."""

from __future__ import annotations

import dataclasses
import json

from detector.annotations import read_dataset
from detector.batch.options import DetectionOptions
from detector.evaluation.mistakes import mistakes_of, picture_of_mistakes
from detector.evaluation.report import Report
from detector.evaluation.trying import try_on
from taylorboost.compute.threads import thread_count
from taylorboost.media.images import write_image
from taylorboost.storage.outputs import Command, check_outputs
from taylorboost.storage.records import write_lines


@dataclasses.dataclass(frozen=True)
class EvaluationRequest:
    """What the command was asked for, under the names of its options."""

    data: str
    split: str
    iou: float
    false_rate: float
    output: str | None = None
    plot: str | None = None
    mistakes: str | None = None
    overwrite: bool = False
    threads: int | None = None


def evaluate(request: EvaluationRequest, options: DetectionOptions, chosen_format: str) -> None:
    if not (0 < request.iou <= 1 and request.false_rate >= 0):
        raise ValueError(
            "--iou must lie above 0 and up to 1, and --false-rate must not be negative"
        )
    # Here --label picks the data's classes, which a model of one class may call otherwise.
    labels = options.label
    options = dataclasses.replace(options, model=options.models, label=())
    detector, threads = options.load(threads=1), thread_count(request.threads)
    dataset = read_dataset(request.data, labels, request.split, threads)
    inputs = [*options.model_files, *dataset.files]
    command = Command("evaluate", request.overwrite)
    table, plot = command.output(request.output), command.output(request.plot, "--plot")
    mistakes = command.output(request.mistakes, "--mistakes")
    check_outputs([table], inputs, [plot, mistakes])

    outcomes = try_on(detector, dataset, (options.min_size, options.max_size), request.iou, threads)
    thresholds = [
        own if options.threshold is None else options.threshold for own in detector.thresholds
    ]
    report = Report(outcomes, detector.names, thresholds, request.iou, request.false_rate)
    write_lines([json.dumps(report.record())] if chosen_format == "json" else report.lines(), table)
    if plot:
        report.plot(plot)
    if mistakes:
        sheet = picture_of_mistakes(mistakes_of(outcomes, thresholds, detector.names))
        write_image(mistakes, sheet, signed=True)
