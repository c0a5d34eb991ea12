"""What the user may choose about the page's learning."""

from __future__ import annotations

from typing import NamedTuple


class LearningOptions(NamedTuple):
    threads: int
    start: str | None = None
    """The name or file of a model to begin from."""
    effort: float = 1.0
    """Multiplies the work of every training."""
