"""Recognize what a photo holds, having learned it from image labels alone."""

from typing import TYPE_CHECKING

from taylorboost.lazy import exports

if TYPE_CHECKING:
    from recognizer.recognizer import Prediction, Recognizer

__all__ = ["Prediction", "Recognizer"]
__getattr__ = exports(__name__, {"Prediction": "recognizer", "Recognizer": "recognizer"})
