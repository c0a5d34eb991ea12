"""Whether the tracker's box is on the object: the `ok` that it reports.

`Visibility` decides when to learn, where a needless pause costs little. This verdict is for the
user, so it is a logistic model, fitted to true boxes. A box that has slipped onto something else
soon learns it and then scores well. So weak frames also add up to a lasting doubt, which only
strong frames take away (a cumulative sum: Page, Biometrika 1954).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tracker.single.appearance.window import Candidate, Rival

_LEAST_SCORE = 0.05  # below which a box's score tells nothing more
_BEST_SCORE = 1.2  # above which a score or a cue tells nothing more
_STRONGEST_RIVAL = 1.5  # the same, for a rival's share of the box's score
_HIDDEN_LOG_ODDS = -3.0  # of a box that goes on behind another object


class Evidence(NamedTuple):
    """What one frame says of its box. While the weights are fitted, each field is an array."""

    log_score: float = 0.0
    anchor: float = 1.0
    """The anchor filter's cue."""
    rival: float = 0.0
    """The score of the best other box in the window, as a share of this box's."""
    motion: float = 0.0
    """How much more has moved in the box than around it, from about -1 to 1."""
    log_step: float = 0.0
    """log(1 + d), where the box has moved by d object sizes since the last frame."""
    log_stray: float = 0.0
    """The same, since the last frame from which the tracker learned."""
    lost: float = 0.0
    """1 if the tracker misses the object and searches for it, and else 0."""

    @classmethod
    def of(
        cls, candidate: Candidate, rival: Rival, *, step: float, stray: float, in_sight: bool
    ) -> Evidence:
        score = max(candidate.score, _LEAST_SCORE)
        return cls(
            log_score=math.log(min(score, _BEST_SCORE)),
            anchor=min(candidate.cues.anchor, _BEST_SCORE),
            rival=min(max(rival.score / score, 0.0), _STRONGEST_RIVAL),
            motion=candidate.motion,
            log_step=math.log1p(step),
            log_stray=math.log1p(stray),
            lost=0.0 if in_sight else 1.0,
        )


@dataclass(frozen=True)
class VerdictWeights:
    """Log odds for each unit of evidence. `python -m scripts.tune_tracker --only ok` fits them."""

    bias: float = 5.2  # the log odds of a box with the usual score
    score: float = 4.3  # in favour, for `log_score`
    motion: float = 2.4  # in favour, for `motion`
    stray: float = 1.8  # against, for `log_stray`
    lost: float = 0.3  # against, for `lost`
    relief: float = 0.06  # that every frame takes from the lasting doubt
    anchor_relief: float = 0.2  # that it takes for `anchor`
    rival_doubt: float = 0.22  # that it adds for `rival`
    step_doubt: float = 0.23  # that it adds for `log_step`
    most_doubt: float = 2.8  # the limit of the lasting doubt
    least_log_odds: float = 0.0  # from which a frame is `ok`


class Verdict:
    def __init__(self, weights: VerdictWeights) -> None:
        self._weights = weights
        self._doubt: Any = 0.0
        self.evidence = Evidence()
        """Of the last frame that was judged."""
        self.log_odds = weights.bias
        """That the last box is right (IoU > 0.5), against that it is wrong (IoU < 0.1)."""

    @property
    def margin(self) -> float:
        """By how much the log odds exceed those that `ok` needs."""
        return float(self.log_odds - self._weights.least_log_odds)

    @property
    def ok(self) -> bool:
        return self.margin >= 0

    def judge(self, evidence: Evidence) -> None:
        """Call it once a frame."""
        w, self.evidence = self._weights, evidence
        added = w.rival_doubt * evidence.rival + w.step_doubt * evidence.log_step
        relief = w.relief + w.anchor_relief * evidence.anchor
        self._doubt = np.minimum(np.maximum(self._doubt + (added - relief), 0.0), w.most_doubt)
        in_favour = w.bias + w.score * evidence.log_score + w.motion * evidence.motion
        against = w.stray * evidence.log_stray + w.lost * evidence.lost
        self.log_odds = in_favour - against - self._doubt

    def note_hidden(self) -> None:
        """Call it in place of `judge` while another object is known to be in front."""
        self.evidence = Evidence(lost=1.0)
        self.log_odds = _HIDDEN_LOG_ODDS
