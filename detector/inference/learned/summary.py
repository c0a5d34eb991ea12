"""The numbers that sum up a candidate for the verifier, beside its view of the maps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detector.inference.learned.windows import LEAST_LOGIT, LOGIT_LEVELS, MAP_CHANNELS, Doubles


class Summary(NamedTuple):
    """One of each for every candidate. Odds are of the candidate's own class."""

    scan_logit: Doubles
    """The scanning network's highest log-odds near the box's centre."""
    scan_lead: Doubles
    """Those, less the same for the box's other class."""
    log_height: Doubles
    """Of one more than the height in the network's cells."""
    log_aspect: Doubles
    class_share: Doubles
    """The class's number over the number of classes."""
    crop_agreement: Doubles
    """The IoU of the box with the crop network's correction of it; 1 without a crop."""
    has_crop: Doubles
    crop_gain: Doubles
    """How far the crop network's log-odds lie above the scanning one's; 0 without a crop."""
    joint_logit: Doubles
    """The mean of both networks' log-odds."""
    joint_lead: Doubles
    log_support: Doubles
    """How much the cells around the box's centre say for it, beyond the best of them."""
    overlap: Doubles
    """The highest IoU with a stronger candidate of its class."""
    nesting: Doubles
    """The same for the share of the smaller box that lies in the larger."""
    best_in_picture: Doubles
    """The highest joint log-odds of its class, since objects of a kind keep company."""


_LOGIT_SCALE = LEAST_LOGIT, LOGIT_LEVELS
_LEAD_SCALE = LEAST_LOGIT + 2, LOGIT_LEVELS
_SHARE_SCALE = 0.0, 255.0
_SCALES = {
    "scan_logit": _LOGIT_SCALE,
    "scan_lead": _LEAD_SCALE,
    "log_height": (0.0, 32.0),
    "log_aspect": (-2.0, 64.0),
    "class_share": _SHARE_SCALE,
    "crop_agreement": _SHARE_SCALE,
    "has_crop": _SHARE_SCALE,
    "crop_gain": (-4.0, 32.0),
    "joint_logit": _LOGIT_SCALE,
    "joint_lead": _LEAD_SCALE,
    "log_support": (-4.0, 28.0),
    "overlap": _SHARE_SCALE,
    "nesting": _SHARE_SCALE,
    "best_in_picture": _LOGIT_SCALE,
}
"""For a table's bytes: the value that becomes 0, and the levels for each unit above it."""
_LOWEST = np.array([[_SCALES[name][0]] for name in Summary._fields])
_LEVELS = np.array([[_SCALES[name][1]] for name in Summary._fields])

SUMMARY_LENGTH = len(Summary._fields)
BOX_CHANNELS = MAP_CHANNELS + SUMMARY_LENGTH


def channel_of(name: str) -> int:
    """The flat channel of the verifier's table that holds one of the summary's numbers."""
    return MAP_CHANNELS + Summary._fields.index(name)


def as_levels(summaries: Doubles) -> Doubles:
    """`[number, candidate]`, on the scale of a table's bytes."""
    return (summaries - _LOWEST) * _LEVELS
