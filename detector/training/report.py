"""The closing report: each class's held-out figures, and whether more time or labels would help."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.evaluation.metrics import Curve, Outcome
from detector.model import Model
from detector.training.settings import Trained

log = logging.getLogger(__name__)

_RESAMPLINGS = 200  # of the bootstrap, for the intervals
_RANGE = 0.025, 0.975  # quantiles
_WELL_FITTED = (
    0.93  # the AP on its own training pictures, below which a class is still being learned
)
_NOTABLE_GAP = 0.06  # between that AP and the held-out one
_FEW_HELD_OUT = 10  # objects; with fewer, a class's figures say little
_MORE_EFFORT = 4  # times the effort, which is what it takes to gain much


def held_out_figures(trained: Trained) -> dict[str, Any]:
    """Those of all classes together and, under "classes", of each.

    A figure's range holds 95 % of its values when the groups of pictures are drawn anew.
    """
    model, outcomes = trained.model, trained.held_out
    groups = np.unique(trained.groups, return_inverse=True)[1]
    draws = np.random.default_rng(0).poisson(1.0, (_RESAMPLINGS, groups.max() + 1))[:, groups]

    def of(class_id: int | None) -> dict[str, Any]:
        counts = np.array([_counts(outcome, class_id, model.threshold) for outcome in outcomes])
        # Half a chance of one more hit, false alarm and miss keeps a perfect score's range open.
        extra = np.random.default_rng(1).gamma(0.5, size=(3, _RESAMPLINGS))
        hits, false_alarms, misses = (draws @ counts).T + extra
        curve = Curve.of(outcomes, class_id)
        precision, recall = curve.at_threshold(model.threshold)
        figures = {
            "held_out_objects": curve.objects,
            "ap": curve.average_precision(),
            "precision": precision,
            "recall": recall,
            "precision_range": np.quantile(hits / (hits + false_alarms), _RANGE).tolist(),
            "recall_range": np.quantile(hits / (hits + misses), _RANGE).tolist(),
        }
        fit = Curve.of(trained.fit, class_id) if trained.fit else None
        return figures | ({"training_ap": fit.average_precision()} if fit and fit.objects else {})

    return of(None) | {"classes": {name: of(index) for index, name in enumerate(model.names)}}


def _counts(outcome: Outcome, class_id: int | None, threshold: float) -> tuple[int, int, int]:
    """One picture's hits, false alarms and misses."""
    curve = Curve.of([outcome], class_id)
    is_sure = curve.scores >= threshold
    hits = curve.hits[is_sure].max(initial=0)
    return hits, curve.false_alarms[is_sure].max(initial=0), curve.objects - hits


def wanting_labels(model: Model) -> list[str]:
    """The classes that it finds much better in the pictures that it learned from, or has few of."""
    return [
        name
        for name, own in model.notes["classes"].items()
        if own["held_out_objects"] < _FEW_HELD_OUT
        or own.get("training_ap", 0) - own["ap"] > _NOTABLE_GAP
    ]


def wanting_time(model: Model) -> list[str]:
    """The classes that it still gets wrong in the pictures that it learned from."""
    classes = model.notes["classes"]
    return [name for name, own in classes.items() if own.get("training_ap", 1) < _WELL_FITTED]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names)


def log_report(model: Model) -> None:
    for name, own in model.notes["classes"].items():
        if not own["held_out_objects"]:
            log.info("%s: all its objects are in pictures too alike to hold any out", name)
            continue
        precision = "{:.2f} ({:.2f} to {:.2f})".format(own["precision"], *own["precision_range"])
        recall = "{:.2f} ({:.2f} to {:.2f})".format(own["recall"], *own["recall_range"])
        log.info(
            "%s, on %d held-out objects: precision %s, recall %s, AP %.2f",
            name, own["held_out_objects"], precision, recall, own["ap"],
        )  # fmt: skip
    if model.notes.get("held_out_were_seen"):
        log.info("These figures flatter: the earlier model has learned from the held-out pictures")
        return
    labels, time = wanting_labels(model), wanting_time(model)
    if labels:
        log.info("More labelled pictures would help with: %s", _listed(labels))
    if time:
        effort = _MORE_EFFORT * model.notes["effort"]
        log.info("More time, such as --effort %g, would help with: %s", effort, _listed(time))
    if "training_ap" in model.notes and not (labels or time):
        log.info("Neither more time nor more pictures like these are likely to help much")
