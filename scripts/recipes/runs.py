"""What every recipe is given."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from detector.training.checkpoint import Checkpoint


class Run(NamedTuple):
    data: Path
    work: Path
    """A folder for what is slow to make again."""
    output: Path
    effort: float
    """The share of the full training."""
    checkpoint: Checkpoint
    threads: int
    advance: Callable[[float], object]
    """Is told of each share of the work that is done."""
