"""Telling which stretches are of one object, across the gaps in which it was hidden."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from statistics import median

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from taylorboost.boosting.losses import Loss
from tracker.multiple import parameters as tuned
from tracker.multiple.linking.looks import Discriminator, Portraits, spread
from tracker.multiple.linking.pairing import Indices, best_pairs, near_pairs
from tracker.multiple.linking.trajectory import Sighting, Stretch

_RIVALS, _REACH = 9, 3.5


@dataclass(eq=False)
class Identity:
    stretch: Stretch
    """Its latest."""
    earlier_portraits: list[Portraits] = field(default_factory=list)
    earlier_evidence: float = 0.0
    number: int = 0
    """0 until it is first reported."""
    discriminator: tuple[int, Discriminator] | None = None
    """With the last frame that it has learned from."""

    @property
    def portraits(self) -> list[Portraits]:
        return self.earlier_portraits + self.stretch.portraits

    @property
    def evidence(self) -> float:
        return self.earlier_evidence + self.stretch.evidence

    def go_on_as(self, stretch: Stretch) -> None:
        self.earlier_portraits, self.earlier_evidence = spread(self.portraits), self.evidence
        self.stretch = stretch


def _end(sightings: Sequence[Sighting]) -> list[float]:
    """At the first of these: the frame, place, speed, its variance, size, height and border."""
    rows = np.array(sightings, float)
    times, size = rows[:, 0] - rows[0, 0], math.sqrt(median(s.width * s.height for s in sightings))
    offsets = times - times.mean()
    sureness = offsets @ offsets + (1.5 * tuned.PLACE_NOISE / tuned.FIRST_SPEED) ** 2
    speed = offsets @ rows[:, 1:3] / sureness
    place = rows[:, 1:3].mean(axis=0) - speed * times.mean()
    variance = (1.5 * tuned.PLACE_NOISE * size) ** 2 / sureness
    return [
        rows[0, 0],
        *place,
        *speed,
        variance,
        size,
        median(s.height for s in sightings),
        rows[0, 7],
    ]


def _plausibility(ends: NDArray, starts: NDArray) -> NDArray[np.float64]:
    """The log-odds, by motion and size, that each start continues its end. Both are as `_end`."""
    lag = starts[:, 0] - ends[:, 0]
    gap, size = np.maximum(lag, 1), np.sqrt(ends[:, 6] * starts[:, 6])
    speeds = np.hypot(*ends[:, 3:5].T), np.hypot(*starts[:, 3:5].T)
    # Each speed counts by how well it is known, and by how little it may have changed since.
    change = (tuned.DRIFT * size) ** 2 + (tuned.DRIFT_BY_SPEED * np.maximum(*speeds)) ** 2
    doubts = ends[:, 5] + change, starts[:, 5] + change
    share = (doubts[1] / (doubts[0] + doubts[1]))[:, None]
    speed = share * ends[:, 3:5] + (1 - share) * starts[:, 3:5]
    variance = (tuned.JOIN_NOISE * size) ** 2 + gap**2 * doubts[0] * share[:, 0]
    miss = ((starts[:, 1:3] - ends[:, 1:3] - gap[:, None] * speed) ** 2).sum(axis=1) / variance
    turn = ((starts[:, 3:5] - ends[:, 3:5]) ** 2).sum(axis=1) / (doubts[0] + doubts[1])
    growth = np.log(starts[:, 7] / ends[:, 7]) ** 2 / (tuned.SIZE_NOISE**2 + (0.004 * gap) ** 2)
    costs = tuned.TAIL * np.log1p(miss / (2 * tuned.TAIL)) + growth / 2
    costs += np.log(variance / (tuned.JOIN_NOISE * size) ** 2)
    costs += tuned.TURN_COST * np.log1p(turn / 2)
    costs += tuned.BORDER_COST * (ends[:, 8] + starts[:, 8]) * np.minimum(gap / 10, 1)
    return np.where(
        (lag >= -tuned.MOST_OVERLAP) & (gap <= tuned.MOST_HIDDEN), tuned.JOIN - costs, -np.inf
    )


class Roster:
    """The objects that are in sight, or were lately.

    `credit` is the evidence that a new stretch is expected to gain after it is admitted.
    """

    def __init__(self, method: tuple[Loss, str], credit: float = 0.0) -> None:
        self.method, self._credit = method, credit
        self.identities: dict[Stretch, Identity] = {}
        """By their latest stretches."""
        self.numbers = itertools.count(1)

    def number(self, identity: Identity) -> int:
        identity.number = identity.number or next(self.numbers)
        return identity.number

    def forget(self, before: int) -> None:
        """Those that can no longer go on in a stretch that starts from this frame on."""
        oldest = before - tuned.MOST_HIDDEN
        for each in [t for t in self.identities if t.ended is not None and t.ended < oldest]:
            del self.identities[each]

    def pass_on(self, old: Stretch, new: Stretch) -> None:
        if identity := self.identities.pop(old, None):
            identity.go_on_as(new)
            self.identities[new] = identity

    def admit(
        self, due: list[Stretch], later: Sequence[Stretch] = (), busy: Container[Stretch] = ()
    ) -> list[Stretch]:
        """Give each stretch that is `due` a lost object's identity, or else a new one.

        Those that come `later` compete for the lost objects, but are not decided yet. The `busy`
        ones keep their identities. Returns the stretches that have been replaced.
        """
        replaced, new = [], [*due, *later]
        lost = [each for s, each in self.identities.items() if s.is_lost and s not in busy]
        for row, column in self._pairs(lost, new) if lost and due else ():
            if column < len(due):
                replaced.append(lost[row].stretch)
                self.pass_on(replaced[-1], new[column])
        self.identities |= {each: Identity(each) for each in due if each not in self.identities}
        return replaced

    def _pairs(self, lost: list[Identity], new: list[Stretch]) -> list[tuple[int, int]]:
        ends = np.array([_end(list(each.stretch.last)[::-1]) for each in lost])
        starts = np.array([_end(each.first) for each in new])
        rows, columns, is_kin = _candidates(lost, new, ends, starts)
        if not len(rows):
            return []
        gains = _plausibility(ends[rows], starts[columns])
        # A few detections are poor grounds for believing in an object through a long gap.
        evidence = [each.evidence for each in lost], [each.prospects + self._credit for each in new]
        doubts = [1 / np.maximum(side, 0.5) for side in evidence]
        gaps = (starts[columns, 0] - ends[rows, 0]).clip(0)
        gains -= tuned.GAP_COST * gaps * (doubts[0][rows] + doubts[1][columns]) * ~is_kin
        gains[is_kin] = np.maximum(gains[is_kin], 0) + tuned.KINSHIP
        is_open = gains > -tuned.LIKENESS_GAIN
        rivals = np.bincount(rows, is_open)[rows] + np.bincount(columns, is_open)[columns] - 2
        asked = np.flatnonzero(is_open & ~(is_kin & (rivals == 0)))
        self._train([lost[row] for row in np.unique(rows[asked])])
        for pair in asked:
            _, discriminator = lost[rows[pair]].discriminator  # type: ignore[misc]
            likeness = discriminator.likeness(new[columns[pair]].portraits)
            gains[pair] += tuned.LIKENESS_GAIN * min(max(likeness, -1.5), 1)
        gains[is_kin] = np.maximum(gains[is_kin], 0.1)  # unless something better turns up
        return best_pairs(rows, columns, gains)

    def _train(self, lost: list[Identity]) -> None:
        """Boost each against its neighbours, unless it has not been seen since the last time."""
        everyone = list(self.identities.values())
        places = KDTree([each.stretch.last[-1][1:3] for each in everyone]) if lost else None
        for own in lost:
            last = own.stretch.last[-1]
            if places and not (own.discriminator and own.discriminator[0] == last.frame):
                _, nearest = places.query(last[1:3], range(1, min(_RIVALS, len(everyone)) + 1))
                others = [everyone[index] for index in nearest if everyone[index] is not own]
                rivals = [portrait for each in others for portrait in spread(each.portraits, 4)]
                # Its own negative, upside down, stands in for strangers who have not been seen.
                rivals += [255 - portrait[::-1] for portrait in spread(own.portraits, 2)]
                own.discriminator = last.frame, Discriminator(own.portraits, rivals, self.method)


def _candidates(
    lost: list[Identity], new: list[Stretch], ends: NDArray, starts: NDArray
) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """The pairs of one class that are near enough, and those that are of one trajectory."""
    gaps = (starts[:, 0].max() - ends[:, 0]).clip(0, tuned.MOST_HIDDEN)
    speeds = np.hypot(*ends[:, 3:5].T) + np.sqrt(ends[:, 5]) + tuned.DRIFT * ends[:, 6]
    reaches = _REACH * tuned.JOIN_NOISE * ends[:, 6] + 2 * gaps * speeds
    rows, columns = near_pairs(ends[:, 1:3], reaches, starts[:, 1:3])
    near = zip(rows.tolist(), columns.tolist())
    row_of = {each.stretch.serial: row for row, each in enumerate(lost)}
    kin = {(row_of[s.follows], column) for column, s in enumerate(new) if s.follows in row_of}
    pairs = sorted(kin | {(i, j) for i, j in near if lost[i].stretch.label == new[j].label})
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    return rows, columns, np.array([pair in kin for pair in pairs], bool)
