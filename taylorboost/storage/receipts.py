"""The receipts by which a command knows the files that it wrote, and that nobody has changed.

Each folder of outputs has one hidden file of them, so they hold when the folder is moved or seen
from another machine. It holds no name and no path, since such a folder may be published.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from taylorboost.storage.files import RECEIPTS_FILE, fingerprint, locked

log = logging.getLogger(__name__)

LIVE = "a live run"
"""The writer of rows that cannot be made again."""
_DIGITS = 24  # hexadecimal digits kept of a digest
_PATIENCE = 30.0  # seconds to wait while other runs add their receipts
_TIDY_FROM = 1 << 16  # bytes of receipts, below which outdated ones are left in the file


class Receipt(NamedTuple):
    name_digest: str
    content_digest: str
    writer: str
    """The kind of run, as messages call it."""


Receipts = dict[str, list[Receipt]]
"""A folder's receipts for each `name_digest`, oldest first."""


def name_digest(name: str) -> str:
    return fingerprint(name)[:_DIGITS]


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def read_receipts(folder: Path) -> Receipts:
    receipts = defaultdict(list)
    with contextlib.suppress(OSError):
        for line in (folder / RECEIPTS_FILE).read_text("utf-8", "replace").splitlines():
            if len(fields := line.split(" ", 2)) == len(Receipt._fields):
                receipts[fields[0]].append(Receipt(*fields))
    return dict(receipts)


@contextlib.contextmanager
def receipted(target: Path, digest: str, writer: str) -> Iterator[None]:
    """Add a receipt for the content that `target` gets in this block.

    The receipt comes first, so a run that is killed in between can still be repeated.
    """
    path = target.with_name(RECEIPTS_FILE)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(path, path, _PATIENCE))
            _append(path, Receipt(name_digest(target.name), digest, writer))
        except (OSError, ValueError) as error:  # the result matters more than its receipt
            log.warning("%s has no receipt, so a rerun will need --overwrite: %s", target, error)
        yield


def _line(receipt: Receipt) -> bytes:
    """The line break comes first, which sets it apart from half a line that a full disk left."""
    return ("\n" + " ".join(receipt)).encode()


def _append(path: Path, receipt: Receipt) -> None:
    line = _line(receipt)
    size = path.stat().st_size if path.exists() else 0
    # Tidying only when the size doubles keeps the work in proportion to the number of outputs.
    if size >= _TIDY_FROM and (size + len(line)).bit_length() > size.bit_length():
        _drop_outdated(path)
    with path.open("ab") as file:
        file.write(line)


def _drop_outdated(path: Path) -> None:
    """Keep the last receipt of each file that still exists, if that halves them."""
    receipts = read_receipts(path.parent)
    present = {name_digest(file.name) for file in path.parent.iterdir()}
    kept = b"".join(_line(own[-1]) for name, own in receipts.items() if name in present)
    if 2 * len(kept) < path.stat().st_size:
        draft = path.with_name(path.name + ".draft")
        draft.write_bytes(kept)
        draft.replace(path)
