"""TaylorBoost: the boosting and vision code that the detector, tracker and recognizer share."""

from typing import TYPE_CHECKING

from taylorboost.lazy import exports

if TYPE_CHECKING:
    from taylorboost.boosting.classifier import TaylorBoostClassifier
    from taylorboost.boosting.softboost_classifier import SoftBoostClassifier

__all__ = ["SoftBoostClassifier", "TaylorBoostClassifier"]
__getattr__ = exports(
    __name__,
    {
        "SoftBoostClassifier": "boosting.softboost_classifier",
        "TaylorBoostClassifier": "boosting.classifier",
    },
)
