"""Measuring calls and whole processes."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from scripts.pages import ROOT


def best_time(call: Callable[[], object], budget: float = 1.0) -> float:
    """The shortest of at least two calls, and of as many more as fit the budget, in seconds."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def call_on_each(function: Callable[[Any], object], items: Iterable[Any]) -> None:
    for item in items:
        function(item)


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: int


def python(*arguments: Any, **environment: str) -> Usage:
    """Run a process, and take its peak memory while it runs: after a fork, the system's own
    count starts from the parent's."""
    start, peak = time.perf_counter(), 0
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], cwd=ROOT, env=os.environ | environment, **quiet
    )
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0])
        time.sleep(0.005)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise ValueError(f"this failed: python {' '.join(map(str, arguments))}")
    return Usage(time.perf_counter() - start, ended[2].ru_utime + ended[2].ru_stime, peak >> 10)
