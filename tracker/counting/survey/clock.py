"""The time of day of a recording, and its intervals."""

from __future__ import annotations

import argparse
import contextlib
import re
from datetime import date, datetime, time, tzinfo
from typing import NamedTuple

MINUTE = 60  # seconds
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
}
_LONGEST_INTERVAL = 366 * DAY


class Clock(NamedTuple):
    origin: float
    """The POSIX time of the first frame."""
    source: str
    """Where that comes from, such as "the file's name"."""
    is_guess: bool = False
    zone: tzinfo | None = None
    """None is this computer's."""

    def at(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(round(self.origin + seconds, 3), self.zone)

    def first_boundary(self, every: int) -> float:
        """When the first interval begins, in seconds from the first frame.

        Intervals that divide a day begin on the clock's round times, and others with the recording.
        """
        if DAY % every:
            return 0.0
        first = self.at(0)
        return -(
            (first - first.replace(hour=0, minute=0, second=0, microsecond=0)).total_seconds()
            % every
        )


def interval(text: str) -> int:
    """The seconds in "15min", "1 h" or "1h30m"."""
    parts = re.findall(r"(\d+(?:\.\d+)?) *([a-z]+) *", text.lower())
    is_all_read = "".join(map("".join, parts)) == text.lower().replace(" ", "")
    if not (parts and is_all_read and all(unit in _UNITS for _, unit in parts)):
        raise argparse.ArgumentTypeError(f"expected a time such as 30s, 15min or 1h, not {text!r}")
    seconds = round(sum(float(number) * _UNITS[unit] for number, unit in parts), 6)
    if not (1 <= seconds <= _LONGEST_INTERVAL and seconds == int(seconds)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of seconds, up to a year")
    return int(seconds)


def in_words(seconds: float) -> str:
    """Such as "15 min" or "1 h 30 min"."""
    hours, rest = divmod(round(seconds), HOUR)
    amounts = zip((hours, *divmod(rest, MINUTE)), ("h", "min", "s"))
    return " ".join(f"{amount} {unit}" for amount, unit in amounts if amount) or "0 s"


def time_of_day(text: str) -> datetime | time:
    """From "2027-03-01 07:00", perhaps with seconds and an offset from UTC; or from "7:00"."""
    padded = re.sub(r"(?<![\d:+-])(\d:)", r"0\1", " ".join(text.upper().split()))
    if ":" in padded:
        for kind in (datetime, time):
            with contextlib.suppress(ValueError):
                return kind.fromisoformat(padded)
    raise argparse.ArgumentTypeError(f'expected a time such as "2027-03-01 07:00", not {text!r}')


def given_clock(start: datetime | time, day: date) -> Clock:
    """`day` serves if the user has given none."""
    moment = start if isinstance(start, datetime) else datetime.combine(day, start)
    return Clock(moment.timestamp(), "--start", zone=moment.tzinfo)
