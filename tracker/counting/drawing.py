"""Lines and zones on a frame, with their running counts; and a grid to read their points from."""

from __future__ import annotations

import numpy as np

from taylorboost.media.images import Image
from taylorboost.vision.drawing import WHITE, draw_text, draw_trail
from tracker.counting.counter import Counter, directions

LINE_COLOUR = (0, 220, 255)
ZONE_COLOUR = (255, 220, 80)
_GRID_STEPS = (10, 20, 50, 100, 200, 500, 1000, 2000)  # pixels
_MOST_GRID_LINES = 20  # along the longer side


def draw_counts(image: Image, counter: Counter) -> None:
    for name, line in counter.layout.lines.items():
        counts = dict.fromkeys(sorted(directions(line)), 0)
        for (own, way, _), count in counter.crossings.items():
            if own == name:
                counts[way] += count
        draw_trail(image, np.array(line), LINE_COLOUR)
        text = ", ".join(f"{count} {way}" for way, count in counts.items())
        x, y = np.mean(line, axis=0)
        draw_text(image, f"{name}: {text}", x, y, LINE_COLOUR)
    for name, zone in counter.layout.zones.items():
        draw_trail(image, np.array([*zone, zone[0]]), ZONE_COLOUR)
        left = sum(count for (own, _), count in counter.stays.items() if own == name)
        text = f"{name}: {counter.occupancy[name]} now, {left} before"
        draw_text(image, text, *min(zone, key=sum), ZONE_COLOUR)


def with_grid(frame: Image) -> Image:
    """A copy with numbered lines at round numbers of pixels."""
    height, width = frame.shape[:2]
    fits = (step for step in _GRID_STEPS if step * _MOST_GRID_LINES >= max(width, height))
    step, image = next(fits, _GRID_STEPS[-1]), frame.copy()
    # Each line is half light and half dark, so that it shows on any ground.
    image[:, 1::step] = image[1::step] = 0
    image[:, ::step] = image[::step] = WHITE
    for x in range(step, width - step // 2, step):
        draw_text(image, str(x), x, 0)
    for y in range(step, height, step):
        draw_text(image, str(y), 0, y)
    return image
