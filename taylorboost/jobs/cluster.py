"""Spreading a batch's tasks over a Dask cluster."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

from taylorboost.compute.threads import in_order
from taylorboost.jobs.plan import Task

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MOST_FILES = 8  # in one share; enough to hide Dask's cost for each
_MOST_BYTES = 4 << 20  # in one share
_LEAST_SHARES = 4  # for each worker, so that they finish together
_TIMEOUT = 10  # seconds


def shares(tasks: Sequence[Task], workers: int) -> Iterator[list[Task]]:
    """The tasks in order: each clip and large picture alone, and small pictures in groups."""
    total = sum(task.size for task in tasks if not task.is_clip)
    most = min(_MOST_BYTES, total / (_LEAST_SHARES * max(workers, 1)))
    share: list[Task] = []
    for task in tasks:
        is_full = len(share) == _MOST_FILES or sum(each.size for each in share) + task.size > most
        if share and (is_full or task.is_clip or share[0].is_clip):
            yield share
            share = []
        share.append(task)
    if share:
        yield share


def _hold(work: Callable[[Task], Result]) -> Callable[[Task], Result]:
    return work


def _run(work: Callable[[Task], Result], share: list[Task]) -> list[Result]:
    return [work(task) for task in share]


def on_cluster(
    work: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Generator[Result]:
    """`map(work, tasks)`, on the workers of the scheduler at `address`."""
    try:
        import distributed
    except ImportError:
        raise ValueError(
            "--scheduler needs Dask: install TaylorBoost with its extra, .[dask]"
        ) from None
    try:
        client = distributed.Client(address, timeout=_TIMEOUT, set_as_default=False)
    except OSError:
        raise ValueError(f"{address}: no Dask scheduler answers there") from None
    with client:
        workers = sum(client.nthreads().values())
        if not workers:
            log.info("Waiting for a worker to join %s", address)
        # As a task's result, unlike scattered data, the job outlives the worker that holds it.
        held = client.submit(_hold, work, pure=False)
        futures: Iterator[Any] = (
            client.submit(_run, held, share, pure=False) for share in shares(tasks, workers)
        )
        try:
            for results in in_order(futures, ahead=4 * max(workers, 8)):
                yield from results
        except (distributed.KilledWorker, distributed.CancelledError, ImportError) as error:
            raise ValueError(f"the cluster gave up: {error}") from None
