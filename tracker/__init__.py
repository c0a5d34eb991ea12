"""Follow one object, or every detected object, through a video."""

from typing import TYPE_CHECKING

from taylorboost.lazy import exports

if TYPE_CHECKING:
    from tracker.crowd import MultiTracker, Track
    from tracker.tracker import Tracker

__all__ = ["MultiTracker", "Track", "Tracker"]
__getattr__ = exports(__name__, {"MultiTracker": "crowd", "Track": "crowd", "Tracker": "tracker"})
