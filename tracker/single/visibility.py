"""Judging, frame by frame, whether the object is in sight, and when to search for it elsewhere."""

from __future__ import annotations

from collections import deque

from tracker.single.appearance.cues import Cues
from tracker.single.parameters import Parameters

_FIRST_LEVEL = 0.9  # of each running score, before any frame is judged
_FLICKER_FRAMES = 4  # a shorter loss needs only a part of the return margin
_FULL_MARGIN_FRAMES = 40  # after a longer loss, the return margin shrinks again
_LONG_LOSS_FRAMES = 10  # from which a loss makes the tracker wary
_WARY_FRAMES = 40  # after a long loss or a jump, in which the box may be on a look-alike
_PROBATION_FRAMES = 6  # after a jump, in which nothing is learned
_LEAST_CLUTTER_FRAMES = 18  # of a loss, after which the scene's clutter is known
_MOST_CLUTTER_FRAMES = 50  # whose clutter is remembered
_CLUTTER_DELAY = 6  # frames, so that an object that comes out slowly is not taken for clutter


class Visibility:
    """A change of appearance lowers the short-term score slowly, but an occlusion does so at once.

    An object that comes back has often changed, and matches poorly. What gives it away is that it
    beats the clutter: the best matches that the search met while it was gone.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.in_sight = True
        self.lost_frames = 0
        self._probation_frames = self._wary_frames = 0
        self._short_term_level = self._long_term_level = self._anchor_level = _FIRST_LEVEL
        self._clutter = deque[float](maxlen=_MOST_CLUTTER_FRAMES)

    @property
    def is_wary(self) -> bool:
        """Whether the search goes on, and the box jumps for a smaller margin."""
        return self._wary_frames > 0

    @property
    def needs_search(self) -> bool:
        has_drifted = self._long_term_level < self._parameters.search_below
        return not self.in_sight or has_drifted or self.is_wary

    @property
    def may_learn(self) -> bool:
        return self.in_sight and not self._probation_frames

    def judge(self, here: Cues) -> None:
        """Call it once a frame, with the cues where the object was expected."""
        p = self._parameters
        is_back = not self.in_sight and self._is_found(here)
        # The anchor's doubt holds for a while only, or a changed object would never be learned.
        anchor_agrees = here.anchor > min(p.least_anchor, p.sudden_drop * self._anchor_level)
        self.in_sight = (here.short_term >= self._needed_score() or is_back) and anchor_agrees
        self._anchor_level += p.anchor_level_rate * (here.anchor - self._anchor_level)
        self._long_term_level += p.level_rate * (here.long_term - self._long_term_level)
        if not self.in_sight and self.lost_frames >= _LONG_LOSS_FRAMES:
            self._wary_frames = _WARY_FRAMES
        else:
            self._wary_frames = max(self._wary_frames - 1, 0)
        if not self.in_sight:
            self.lost_frames += 1
            self._short_term_level *= 1 - p.level_decay
            return
        self._short_term_level += p.level_rate * (min(here.short_term, 1) - self._short_term_level)
        self._probation_frames = max(self._probation_frames - 1, 0)
        if not self._probation_frames:
            self.lost_frames = 0
            if not self.is_wary:
                self._clutter.clear()

    def should_jump(self, elsewhere: Cues, here: Cues) -> bool:
        """Whether to move to the search's best candidate. It may be only a better guess."""
        p = self._parameters
        if self.in_sight:
            margin = p.wary_jump_margin if self.is_wary else p.jump_margin
            needed = max(self._long_term_level, here.long_term) + margin
            if elsewhere.long_term < max(needed, p.least_jump):
                return False
        elif not self._is_found(elsewhere):
            self._clutter.append(elsewhere.match)
            is_better = elsewhere.match > max(here.match + p.wary_jump_margin, p.least_match)
            return is_better and self.lost_frames > _LEAST_CLUTTER_FRAMES
        self.in_sight = True
        self._probation_frames = _PROBATION_FRAMES
        self._wary_frames = _WARY_FRAMES
        self._long_term_level = elsewhere.long_term
        self._short_term_level = min(elsewhere.short_term, 1)
        return True

    def _needed_score(self) -> float:
        """The short-term score at which the object counts as in sight."""
        p, lost = self._parameters, self.lost_frames
        needed = max(p.least_short_term, p.sudden_drop * self._short_term_level)
        if not self.in_sight:
            needed += p.return_margin * min(lost / _FLICKER_FRAMES, 1, _FULL_MARGIN_FRAMES / lost)
        return needed

    def _is_found(self, cues: Cues) -> bool:
        p = self._parameters
        if len(self._clutter) < _LEAST_CLUTTER_FRAMES:
            return cues.match > p.sure_match
        clutter = max(list(self._clutter)[:-_CLUTTER_DELAY])
        return cues.match > max(clutter * (1 + p.clutter_margin), p.least_match)
