"""Letters of any script in pictures, from whichever of this computer's fonts have them."""

from __future__ import annotations

import contextlib
import functools
import logging
import unicodedata
import warnings
from collections.abc import Iterator

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import RendererAgg

log = logging.getLogger(__name__)

_OWN_FAMILY = "DejaVu Sans"  # which comes with matplotlib
_reported: set[str] = set()


@functools.cache
def _letters_of(path: str) -> frozenset[int]:
    """Empty for a font that cannot be drawn at any size, such as one of coloured emoji."""
    with contextlib.suppress(RuntimeError, OSError):
        if (font := font_manager.get_font(path)).scalable and "lastresort" not in path.lower():
            return frozenset(font.get_charmap())
    return frozenset()


@functools.cache
def _system_fonts() -> list[str]:
    """Plain ones first. Matplotlib's own list would lack any that were installed of late."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path))


@functools.cache
def _family_with(letter: str) -> str | None:
    is_unseen = unicodedata.category(letter) in ("Cc", "Cf") or "VARIATION" in unicodedata.name(
        letter, ""
    )
    if is_unseen or ord(letter) in _letters_of(font_manager.findfont(_OWN_FAMILY)):
        return _OWN_FAMILY
    for path in _system_fonts():
        if ord(letter) in _letters_of(path):
            font_manager.fontManager.addfont(path)
            return font_manager.get_font(path).family_name
    return None


def families_for(text: str) -> list[str]:
    return list(dict.fromkeys([_OWN_FAMILY, *filter(None, map(_family_with, text))]))


def missing_from(text: str) -> str:
    return "".join(letter for letter in dict.fromkeys(text) if not _family_with(letter))


def report_missing(text: str) -> None:
    """One warning for the letters that no font has, unless they were reported before."""
    if missing := "".join(letter for letter in missing_from(text) if letter not in _reported):
        _reported.update(missing)
        log.warning(
            "no font on this computer has the letters %s, so pictures show boxes for them; "
            "install one, such as Noto, or write a plot as .svg",
            missing,
        )


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without matplotlib's own warning for each missing letter and each font's weight."""
    logger = logging.getLogger(font_manager.__name__)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            yield
    finally:
        logger.setLevel(level)


@functools.lru_cache(maxsize=256)
def lettering(text: str, pixels: int) -> np.ndarray:
    """One line of text in a font of this size: how much of each pixel it covers, from 0 to 255."""
    report_missing(text)
    font = font_manager.FontProperties(family=families_for(text), size=pixels)
    with quietly():
        measures = RendererAgg(1, 1, dpi=72).get_text_width_height_descent(text, font, False)
        width, height, descent = np.ceil(measures).astype(int).tolist()
        renderer = RendererAgg(width + 4, height + 4, dpi=72)
        renderer.draw_text(renderer.new_gc(), 2, height + 2 - descent, text, font, angle=0)
    return np.array(renderer.buffer_rgba())[..., 3]
