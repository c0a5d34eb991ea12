import contextlib

import pytest

from taylorboost.storage.records import appending

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def room_for(size):
    """As on a full disk, a write that passes this size is cut off there."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture(autouse=True)
def no_log(monkeypatch):
    """A log file would be limited too."""
    monkeypatch.setattr("taylorboost.storage.records.log.disabled", True)


def test_a_full_disk_leaves_no_half_line_and_the_lines_wait_for_room(tmp_path):
    with appending(path := tmp_path / "rows") as write:
        with room_for(9):
            write("first")
            write("second")
        assert path.read_text() == "first\n"
        write("third")
        assert path.read_text() == "first\nsecond\nthird\n"


def test_lines_that_never_find_room_are_printed(tmp_path, capsys):
    (path := tmp_path / "rows").write_text("x" * 1000 + "\n")
    with room_for(1003), appending(path) as write:
        write("second")
    assert (path.stat().st_size, capsys.readouterr().out) == (1001, "second\n")
