"""Ctrl-C and the other signals that ask a command to stop, handled so that no output is lost.

All of it takes effect only once `handle_signals` has been called, as every command does.
"""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

_GRACE = 10.0  # seconds after a signal, in which another one is taken for the same request
_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # no system has all four


@dataclass
class _State:
    asked_at: float = -math.inf  # when the last signal that counted came
    shields: int = 0  # how many `uninterrupted` blocks are open
    is_pending: bool = False  # whether a signal waits for the end of those blocks
    live_sources: int = 0  # how many `signal_ends_source` blocks are open


_state = _State()


def handle_signals() -> None:
    """From now on, a signal raises `KeyboardInterrupt` once, however often it is repeated."""
    global _state
    _state = _State()
    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under `nohup`
            signal.signal(number, _on_signal)


def _on_signal(*_: object) -> None:
    if time.monotonic() - _state.asked_at < _GRACE:
        return
    ends_live_source = _state.live_sources > 0 and not is_stop_asked()
    _state.asked_at = time.monotonic()
    if ends_live_source:
        return
    if _state.shields:
        _state.is_pending = True
    else:
        raise KeyboardInterrupt


def is_stop_asked() -> bool:
    return _state.asked_at > -math.inf


@contextlib.contextmanager
def signal_ends_source() -> Iterator[None]:
    """Let the first signal raise nothing: the caller watches `is_stop_asked` and ends its frames.

    Ctrl-C is the usual end of a live run, so the command then finishes as at the end of a file.
    """
    state = _state
    state.live_sources += 1
    try:
        yield
    finally:
        state.live_sources -= 1


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that comes in this block takes effect after it."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    _state.shields += 1
    try:
        yield
    finally:
        _state.shields -= 1
    if _state.is_pending and not _state.shields:
        _state.is_pending = False
        raise KeyboardInterrupt
