"""Running a plan: one job for each task, in a stable order, past broken files, and resumably."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator

from taylorboost.compute.threads import stream
from taylorboost.jobs.cli import describe
from taylorboost.jobs.plan import Plan, Task
from taylorboost.storage.files import fingerprint
from taylorboost.storage.outputs import mark_copies
from taylorboost.storage.records import Format, Record, write_records

log = logging.getLogger(__name__)

Job = Callable[[Task], Iterable[Record]]
"""Writes a task's copies and gives its records; for a clip as a generator, so they stream out."""
Answer = Iterable[Record | str]
"""A task's records, and last what went wrong, if anything did."""


def run_batch(plan: Plan, job: Job, render: Format, settings: object, threads: int = 1) -> None:
    """Do every task, and write the records to the plan's output.

    Args:
        plan: From `make_plan`.
        job: For a cluster it is pickled, so it holds no `Path`.
        render: Turns the records into lines.
        settings: Whatever else changes the records, beside the inputs and the model files. A
            killed run goes on only if its `repr` is the same.
        threads: How many pictures are worked on side by side.
    """
    for folder in plan.copy_folders:
        mark_copies(folder, is_published=folder == plan.published)
    output = plan.table
    if plan.journal and output:
        from taylorboost.jobs.journal import open_journal

        key = fingerprint(settings, *plan.models)
        with open_journal(plan.journal, output, key, plan.tasks) as journal:
            if journal.starts:
                log.info("Going on after the %d files that are done", len(journal.starts))
            waiting = [task for task in plan.tasks if task not in journal.starts]
            with contextlib.closing(_events(plan, waiting, job, threads)) as events:
                for event in events:
                    journal.add(event) if isinstance(event, dict) else journal.close_task(*event)
            write_records(journal.records(plan.tasks), render, output)
    else:
        with contextlib.closing(_events(plan, plan.tasks, job, threads)) as events:
            write_records((each for each in events if isinstance(each, dict)), render, output)
    if plan.passed_over:
        counts = ", ".join(f"{count} {kind}" for kind, count in plan.passed_over.most_common())
        log.info("Passed over in the folders: %s", counts)


def _attempt(job: Job, task: Task) -> Iterator[Record | str]:
    try:
        yield from job(task)
    except Exception as error:  # decoders fail in many ways, and no file may stop the others
        text = describe(error).replace(task.path, task.name)
        yield text if task.name in text else f"{task.name}: {text}"


def _answer(job: Job, streams_clips: bool, task: Task) -> Answer:
    answer = _attempt(job, task)
    return answer if task.is_clip and streams_clips else list(answer)


def _events(
    plan: Plan, tasks: list[Task], job: Job, threads: int
) -> Generator[Record | tuple[Task, bool]]:
    """Each task's records, and then the task and whether it failed."""
    if scheduler := plan.request.scheduler:
        from taylorboost.jobs.cluster import on_cluster

        answers = on_cluster(functools.partial(_answer, job, False), tasks, scheduler)
    else:
        threads = threads if len(tasks) > 1 else 1
        answers = stream(functools.partial(_answer, job, True), tasks, threads)
    with contextlib.closing(answers):
        counted: Iterable[Answer] = answers
        if (total := len(plan.tasks)) > 1:
            from taylorboost.jobs.progress import progress

            counted = progress(answers, total=total, initial=total - len(tasks), unit="file")
        for answer, task in zip(counted, tasks):
            last = None
            for last in answer:
                if isinstance(last, str):
                    log.error("%s", last)
                else:
                    yield last
            yield task, isinstance(last, str)
