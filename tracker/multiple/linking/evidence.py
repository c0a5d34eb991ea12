"""How strongly each detection says that an object is there, whatever the detector's scores."""

from __future__ import annotations

import numpy as np
from scipy.special import logit

from detector.detector import Detections
from taylorboost.vision.boxes import area
from taylorboost.vision.poses import Floats
from tracker.multiple.linking.pairing import overlapping
from tracker.multiple.parameters import Parameters

_SCORE_RANGE = (0.001, 0.999)  # keeps the log-odds finite


class EvidenceScale:
    """Learns what true objects usually score: where that is 0.99, a score of 0.8 means little."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._usual_lead, self._runs = 0.0, 0

    def evidence(self, found: Detections, thresholds: Floats) -> Floats:
        """From 0 to about 1. It is less for a detection that lies within a better one."""
        p = self._parameters
        leads = logit(found.scores.clip(*_SCORE_RANGE)) - logit(thresholds.clip(*_SCORE_RANGE))
        if len(passed := np.sort(leads[leads >= 0])):
            self._runs += 1
            median = passed[len(passed) // 2]
            self._usual_lead += (median - self._usual_lead) / min(self._runs, p.usual_lead_memory)
        shares = (leads / max(self._usual_lead, p.least_usual_lead)).clip(0, 1)
        evidence = np.where(leads >= 0, p.threshold_evidence + shares**p.evidence_power, 0)
        return np.maximum(evidence - p.overlap_penalty * _shares_within_better(found), 0)


def _shares_within_better(found: Detections) -> Floats:
    """For each box, the share that lies within a better one of its class."""
    rows, columns, shared = overlapping(found.boxes, found.boxes)
    is_worse = found.scores[rows] < found.scores[columns]
    is_worse &= found.labels[rows] == found.labels[columns]
    shares = np.zeros(len(found))
    np.maximum.at(shares, rows[is_worse], (shared / area(found.boxes)[rows])[is_worse])
    return shares
