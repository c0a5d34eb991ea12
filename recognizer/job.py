"""What `recognizer.train` does, and `recognizer.predict` for each file."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from recognizer.recognizer import Recognizer
from taylorboost.jobs.cli import printable
from taylorboost.jobs.plan import Task
from taylorboost.media.images import read_pages, write_pages
from taylorboost.storage.files import IMAGE_SUFFIXES, files_in
from taylorboost.storage.outputs import Command, check_outputs
from taylorboost.storage.records import Format, Record, csv_line, json_lines
from taylorboost.vision.drawing import GREEN, RED, draw_ellipse, draw_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingRequest:
    """What the command was asked for, under the names of its options."""

    positives: str
    negatives: str
    output: str
    booster: str
    features: str
    seed: int
    overwrite: bool = False
    threads: int | None = None


def train(request: TrainingRequest) -> None:
    folders = request.positives, request.negatives
    photos = (name for each in folders for name in files_in(each, IMAGE_SUFFIXES))
    output = Command("train-recognizer", request.overwrite).output(request.output)
    check_outputs([], photos, models=[output])
    trained = Recognizer.train(
        *folders,
        booster=request.booster,
        features=request.features,
        seed=request.seed,
        threads=request.threads,
    )
    trained.save(output)
    print(f"Cross-validated balanced accuracy: {trained.accuracy:.3f}")
    print(f"Photos that may be in the wrong folder: {len(trained.suspects)}")
    for photo in trained.suspects:
        print(f"  {printable(str(photo))}")
    log.info("Wrote %s", request.output)


def predict_file(recognizer: Recognizer, task: Task) -> list[Record]:
    score, present, regions = recognizer.predict(task.path)
    if task.drawn:
        page, colour = next(read_pages(task.path)), GREEN if present else RED
        for region in regions:
            draw_ellipse(page.image, region[:2], region[2:].reshape(2, 2), colour)
        draw_text(page.image, f"{'present' if present else 'absent'} {score:.2f}", 0, 0, colour)
        write_pages(task.drawn, [page])
    return [{"image": task.name, "score": round(score, 6), "present": present}]


def _text(records: Iterable[Record]) -> Iterator[str]:
    yield "present  score  image"
    for r in records:
        yield f"{'yes' if r['present'] else 'no':<7} {r['score']:6.2f}  {printable(r['image'])}"


def _csv(records: Iterable[Record]) -> Iterator[str]:
    yield "image,score,present"
    yield from (csv_line([r["image"], r["score"], int(r["present"])]) for r in records)


FORMATS: dict[str, Format] = {"text": _text, "json": json_lines, "csv": _csv}
