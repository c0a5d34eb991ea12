"""The plan of a batch: every input with its outputs, resolved and checked before any work."""

from __future__ import annotations

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from taylorboost.jobs.companions import Hiding, plan_hiding
from taylorboost.jobs.inputs import Input, Takes, find_inputs, with_lists_read
from taylorboost.media.sources import is_stream, without_passwords
from taylorboost.storage.files import MEDIA_SUFFIXES, is_signed, resolved, suffix_of, walk
from taylorboost.storage.outputs import Command, Output, check_outputs, identity
from taylorboost.storage.receipts import name_digest, read_receipts

_KEPT_BY_PICTURES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"}
_KEPT_BY_PICTURES |= {".gif", ".apng", ".avif"}  # a JPEG would hold one frame of an animation
_KEPT_BY_CLIPS = {".mp4", ".mov", ".webm"}


@dataclass(frozen=True)
class BatchRequest:
    """What a batch command was asked for, under the names of its options."""

    inputs: Sequence[str]
    output: str | None = None
    draw: str | None = None
    blur: str | None = None
    hide: Sequence[object] = ()
    keep: Sequence[object] = ()
    overwrite: bool = False
    show: bool = False
    threads: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.show and self.scheduler:
            raise ValueError("--show cannot be used with --scheduler")


class Task(NamedTuple):
    """One input and its copies. Paths are absolute text, which a worker on any system can take."""

    name: str
    """What results and messages call it."""
    path: str
    is_clip: bool
    size: int
    """In bytes."""
    modified: int
    drawn: Output | None = None
    hiding: Hiding | None = None

    @property
    def copies(self) -> list[Output]:
        """The pictures and videos that it writes."""
        hidden = (self.hiding.copy, self.hiding.sheet) if self.hiding else ()
        return [copy for copy in (self.drawn, *hidden) if copy]


@dataclass(frozen=True)
class Plan:
    request: BatchRequest
    table: Output | None
    tasks: list[Task]
    models: list[Path]
    copy_folders: list[Path]
    hidden_folder: Path | None
    """The folder that `blur` names, if it names one."""
    published: Path | None
    """The same folder if it holds no original, and so may be meant for publishing."""
    journal: Path | None
    """Where finished tasks are noted, if the results go to a file."""
    passed_over: Counter[str]
    """What else the folders hold, counted by suffix or by reason."""
    is_single: bool
    """Whether one picture or clip was named, and not a folder that holds some."""


def make_plan(name: str, request: BatchRequest, takes: Takes, models: Iterable[Path] = ()) -> Plan:
    """Find the inputs and name their copies. Nothing is written.

    Args:
        name: Of the command.
        request: The command's paths. `draw` and `blur` name a file for a single input, and
            otherwise a folder, which mirrors the inputs.
        takes: What the command works on.
        models: The model files, which are inputs too.

    Raises:
        ValueError: If an output would replace an input, another output, or someone's work.
    """
    models, passed_over = list(models), Counter[str]()
    given, request = request.inputs, replace(request, inputs=with_lists_read(request.inputs))
    inputs = [each for name in request.inputs for each in find_inputs(name, takes, passed_over)]
    is_single = [each.name for each in inputs] == [*request.inputs[:1]]
    if (request.hide or request.keep) and not is_single:
        raise ValueError("--hide and --keep are for one picture or clip at a time")
    targets = request.draw, request.blur
    folders = [_copy_folder(target, is_single) for target in targets]
    for target, folder in zip(targets, folders):
        if target and folder:
            inputs = _without_copies(inputs, target, request.inputs, passed_over)
    published = hidden_folder = folders[1]
    if published and any(resolved(name).is_relative_to(published) for name in request.inputs):
        published = None
    names = copy_names(inputs, request.inputs) if any(folders) else [None] * len(inputs)

    def copy(target: str | None, folder: Path | None, name: Path | None) -> Path | None:
        if folder:
            return folder / name if name else None
        return Path(target).absolute() if target else None

    command = Command(name, request.overwrite)
    hider = Command("detect or multi", request.overwrite)  # both write the same hidden copy
    tasks = []
    for each, place in zip(inputs, names):
        drawn = command.output(copy(request.draw, folders[0], place), "--draw")
        hiding = None
        if blurred := copy(request.blur, hidden_folder, place):
            hiding = plan_hiding(each.name, each.is_clip, hider.hidden_copy(blurred), published)
        tasks.append(_task(each, drawn, hiding))
    output = command.output(request.output)
    is_device = output and Path(output).exists() and not Path(output).is_file()
    journal = Path(f"{resolved(output)}.partial") if output and not is_device else None
    read = (path for each in inputs for path in (each.name, *each.frames))
    copies = [copy for task in tasks for copy in task.copies]
    sources = itertools.chain(given, map(str, models), read)
    places = [table for task in tasks if task.hiding for table in task.hiding.tables]
    check_outputs([output, journal, *places], sources, copies, published=published)
    if published and published.is_dir():
        _require_no_drawn_copy(published, copies)
    return Plan(
        request=request,
        table=output,
        tasks=tasks,
        models=models,
        copy_folders=list(filter(None, folders)),
        hidden_folder=hidden_folder,
        published=published,
        journal=journal,
        passed_over=passed_over,
        is_single=is_single,
    )


def _require_no_drawn_copy(folder: Path, replaced: Iterable[Output]) -> None:
    """One that an earlier run left in the folder would be published along with the hidden ones."""
    receipts_in = functools.cache(read_receipts)
    for file in sorted({Path(path) for path, _ in walk(folder)} - set(map(resolved, replaced))):
        receipts = receipts_in(file.parent).get(name_digest(file.name))
        if receipts and receipts[-1].writer.endswith("--draw"):
            raise ValueError(f"{file}: this unblurred copy lies among the blurred ones; move it")


def _copy_folder(target: str | None, is_single: bool) -> Path | None:
    """The folder that `target` names, or None if it names a file."""
    if not target:
        return None
    if Path(target).suffix and not resolved(target).is_dir() and not target.endswith(("/", os.sep)):
        if is_single:
            return None
        if suffix_of(target) in MEDIA_SUFFIXES:
            raise ValueError(f"{target}: for several inputs, name a folder")
    return resolved(target)


def _without_copies(
    inputs: list[Input], target: str, given: Sequence[str], passed_over: Counter[str]
) -> list[Input]:
    """A folder of copies may lie within a folder of inputs, but must hold nothing else to read."""
    folder, roots = resolved(target), [resolved(name) for name in given if Path(name).is_dir()]
    if not any(folder.is_relative_to(root) for root in roots):
        return inputs
    within = {each.name for each in inputs if resolved(each.name).is_relative_to(folder)}
    if folder in roots or not all(map(is_signed, within)):
        raise ValueError(f"{target}: it holds inputs, which will not be overwritten")
    passed_over.update(["marked by us"] * len(within))
    return [each for each in inputs if each.name not in within]


def mirrored(names: Iterable[str], given: Sequence[str]) -> Iterator[Path]:
    """Each name's path below the folder that all that was `given` shares."""

    def parts(name: str) -> tuple[str, ...]:
        path = Path(os.path.abspath("stream" if is_stream(name) else name))  # noqa: PTH100 (keeps links)
        drive = "".join(filter(str.isalnum, path.drive))  # inputs on two drives share no folder
        return (drive, *path.parts[1:])

    folders = [parts(name) if Path(name).is_dir() else parts(name)[:-1] for name in given]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of whole parts)
    return (Path(*parts(name)[shared:] or parts(name)[-1:]) for name in names)


def copy_names(inputs: Sequence[Input], given: Sequence[str]) -> list[Path | None]:
    """Where each input's copy lies in a folder of copies; None for one that is given again."""
    places = list(mirrored((each.name for each in inputs), given))
    taken = {str(place).casefold() for place in places}
    seen: set[object] = set()
    names: list[Path | None] = []
    for each, place in zip(inputs, places):
        name = place
        if suffix_of(place) not in (_KEPT_BY_CLIPS if each.is_clip else _KEPT_BY_PICTURES):
            suffix = ".mp4" if each.is_clip else ".jpg"
            numbered = (f"{place}.{number}{suffix}" for number in itertools.count(2))
            free = itertools.chain([f"{place}{suffix}"], numbered)
            name = Path(next(text for text in free if text.casefold() not in taken))
            taken.add(str(name).casefold())
        names.append(None if (key := (place, identity(each.name))) in seen else name)
        seen.add(key)
    return names


def _task(source: Input, drawn: Output | None, hiding: Hiding | None) -> Task:
    name = source.name
    statuses = [os.stat(path) for path in (name, *source.frames) if os.path.exists(path)]  # noqa: PTH110, PTH116
    return Task(
        without_passwords(name),
        name if is_stream(name) else str(Path(name).absolute()),
        source.is_clip,
        sum(status.st_size for status in statuses),
        max((status.st_mtime_ns for status in statuses), default=0),
        drawn,
        hiding,
    )
