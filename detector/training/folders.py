"""Two names of folders by which a data set steers what is held out. `teach` writes both."""

from __future__ import annotations

from pathlib import PurePath

from detector.annotations.scenes import Scene

KEPT_BACK = "kept-back"
"""Its pictures are the ones to hold out."""
MADE_UP = "made-up"
"""Its pictures are no real ones, so they do not count in the figures. It may lie in the other."""


def is_made_up(scene: Scene) -> bool:
    return PurePath(scene.name).parent.name == MADE_UP


def is_kept_back(scene: Scene) -> bool:
    folder = PurePath(scene.name).parent
    return (folder.parent if is_made_up(scene) else folder).name == KEPT_BACK
