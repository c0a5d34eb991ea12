from .counting.counter import Counter, Event
from .multiple.offline import follow_clip
from .multiple.tracker import MultiTracker
from .multiple.tracks import Track, Tracks
from .single.tracker import Tracker

__all__ = ["Counter", "Event", "MultiTracker", "Track", "Tracker", "Tracks", "follow_clip"]
