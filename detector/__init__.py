"""Find faces, cars, pedestrians or your own objects in pictures."""

from typing import TYPE_CHECKING

from taylorboost.lazy import exports

if TYPE_CHECKING:
    from detector.detector import Detections, Detector
    from detector.training.job import train_detector

__all__ = ["Detections", "Detector", "train_detector"]
__getattr__ = exports(
    __name__, {"Detections": "detector", "Detector": "detector", "train_detector": "training.job"}
)
