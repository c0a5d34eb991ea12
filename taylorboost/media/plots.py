"""Figures, written without a screen."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.table import Cell
from matplotlib.text import Text

from taylorboost.media import fonts
from taylorboost.media.images import write_image
from taylorboost.storage.files import IMAGE_SUFFIXES, PathLike, atomically, suffix_of


@contextlib.contextmanager
def figure(
    path: PathLike, columns: int, rows: int = 1, size: tuple[float, float] = (5.2, 3.8)
) -> Iterator[list[Any]]:
    """Gives the panels, each of `size` inches, and saves the figure in the format of its suffix."""
    whole = Figure((size[0] * columns, size[1] * rows), dpi=100, layout="constrained")
    panels = list(whole.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.grid(alpha=0.3)
    yield panels
    save_figure(whole, path)


def save_figure(whole: Figure, path: PathLike) -> None:
    """In the format of the suffix, with each text in fonts that have its letters."""
    kind = suffix_of(path)[1:] or "png"
    texts = [*whole.findobj(Text), *(cell.get_text() for cell in whole.findobj(Cell))]
    texts = [each for each in texts if not each.get_text().isascii()]
    for each in texts:
        each.set_fontfamily(fonts.families_for(each.get_text()))
    # An SVG can leave the letters that no font here has to the fonts of whoever views it.
    leaves_letters = kind == "svg" and any(fonts.missing_from(t.get_text()) for t in texts)
    if not leaves_letters:
        fonts.report_missing("".join(each.get_text() for each in texts))
    with fonts.quietly(), rc_context({"svg.fonttype": "none" if leaves_letters else "path"}):
        if suffix_of(path) in IMAGE_SUFFIXES:
            (canvas := FigureCanvasAgg(whole)).draw()
            write_image(path, np.asarray(canvas.buffer_rgba())[..., 2::-1], signed=True)
        else:
            with atomically(path) as draft, draft.open("wb") as file:
                whole.savefig(file, format=kind)


def plain(text: str) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")
