from .counting.counter import Counter, Event
from .hiding.functions import blur_file, blur_picture
from .keyframes.advice import frames_to_check
from .keyframes.paths import Point, follow_keyframes
from .multiple.offline import follow_clip
from .multiple.tracker import MultiTracker
from .multiple.tracks import Track, Tracks
from .single.tracker import Tracker

__all__ = [
    "Counter",
    "Event",
    "MultiTracker",
    "Point",
    "Track",
    "Tracker",
    "Tracks",
    "blur_file",
    "blur_picture",
    "follow_clip",
    "follow_keyframes",
    "frames_to_check",
]
