import signal

import pytest

from taylorboost.storage import interrupts


@pytest.fixture(autouse=True)
def handlers():
    numbers = signal.SIGINT, signal.SIGTERM
    before = {number: signal.signal(number, signal.SIG_DFL) for number in numbers}
    interrupts.handle_signals()
    yield
    interrupts.handle_signals()
    for number, handler in before.items():
        signal.signal(number, handler)


def is_interrupted_by(number):
    try:
        signal.raise_signal(number)
    except KeyboardInterrupt:
        return True
    return False


def test_a_repeated_signal_interrupts_once_and_again_only_much_later(monkeypatch):
    numbers = signal.SIGTERM, signal.SIGINT, signal.SIGTERM
    assert list(map(is_interrupted_by, numbers)) == [True, False, False]
    monkeypatch.setattr(interrupts, "_GRACE", 0)
    assert is_interrupted_by(signal.SIGINT)


def test_a_signal_waits_for_the_end_of_an_uninterrupted_block():
    done = []
    with pytest.raises(KeyboardInterrupt), interrupts.uninterrupted():
        with interrupts.uninterrupted():
            signal.raise_signal(signal.SIGINT)
        done.append("all")
    assert done == ["all"]


def test_a_signal_only_asks_a_live_source_to_end():
    with interrupts.signal_ends_source():
        assert not interrupts.is_stop_asked()
        assert not is_interrupted_by(signal.SIGINT)
    assert interrupts.is_stop_asked()
