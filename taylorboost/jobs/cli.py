"""What every command shares: common options, messages, and errors without a traceback.

Commands import the heavy libraries only once their arguments are parsed, so `--help` is quick.
"""

from __future__ import annotations

import argparse
import atexit
import contextlib
import ctypes
import dataclasses
import functools
import gc
import logging
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from taylorboost.media.sources import TRUST_VARIABLE, without_passwords
from taylorboost.storage import interrupts

log = logging.getLogger(__name__)

Settings = TypeVar("Settings")

COMPILING = "Compiling for this processor, which happens only once..."
DEFAULT_LOSS = "laplace"
_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_M_ARENA_MAX = -8  # as in glibc's malloc.h
_PACKAGES = ("taylorboost", "detector", "tracker", "recognizer", "scripts", "__main__")
_FORMAT_OPTIONS = ("format", "formats")  # `chosen_format` reads them


class _StoreOnce(argparse.Action):
    """As argparse's own "store", which would keep the last of several values in silence."""

    has_value = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if self.has_value and values != getattr(namespace, self.dest):
            parser.error(f"{option_string} takes one value, but was given more than once")
        self.has_value = True
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    """For one command line."""

    def __init__(self, program: str | None, description: str | None) -> None:
        super().__init__(program, description=description)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)} (see --help)\n")


class _Messages(logging.Handler):
    """Prints above any progress bar, and remembers whether something went wrong."""

    failed = False

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        self.failed |= record.levelno >= logging.ERROR
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        tqdm.write(prefix + printable(record.getMessage()), sys.stderr)


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever a file is called, and shows no password."""
    text = without_passwords(text)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def main(
    description: str | None,
    add_arguments: Callable[[argparse.ArgumentParser], None],
    run: Callable[[argparse.Namespace], object],
    argv: Sequence[str] | None = None,
    program: str | None = None,
) -> NoReturn:
    if hasattr(sys.stdout, "reconfigure"):  # a pipe on Windows would hold only Latin letters
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    parser = _Parser(program or (spec and f"python -m {spec.name}"), description=description)
    add_arguments(parser)
    args = parser.parse_args(argv)
    for option in ("hide", "keep"):
        if getattr(args, option, None) and not args.blur:
            parser.error(f"--{option} changes the copy of --blur: give that too")
    _limit_libraries(getattr(args, "threads", None))
    messages = _Messages()
    for logger in map(logging.getLogger, _PACKAGES):
        logger.handlers, logger.propagate = [messages], False
        logger.setLevel(logging.INFO)
    if trust := vars(args).pop("trust", None):  # no command needs it among its settings
        os.environ[TRUST_VARIABLE] = trust
    interrupts.handle_signals()
    try:
        _load_libraries()
        run(args)
        sys.stdout.flush()
        if interrupts.is_stop_asked():  # a live run, which has finished its outputs
            raise KeyboardInterrupt
    except KeyboardInterrupt:
        log.info("Stopped.")
        sys.exit(1 if messages.failed else 130)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (ValueError, OSError, MemoryError) as error:
        log.error("%s", describe(error))
    except ImportError as error:
        if not any(name in str(error) for name in ("libGL", "libglib", "libgthread", "libxcb")):
            raise
        log.error(
            "OpenCV cannot load (%s): run `apt install libgl1 libglib2.0-0`, "
            "or swap opencv-python for opencv-python-headless",
            error,
        )
    sys.exit(int(messages.failed))


class Options:
    """A command's parsed options, which fill the dataclasses `kinds` by their fields' names.

    Every option must have a field, or be among the `others` that the command reads itself. So a
    misspelt name fails on any run, and no option is dropped in silence.
    """

    def __init__(self, args: argparse.Namespace, *kinds: type, others: Sequence[str] = ()) -> None:
        self._given = {name: value for name, value in vars(args).items() if value is not None}
        known = {field.name for kind in kinds for field in dataclasses.fields(kind)}
        if unused := vars(args).keys() - known - {*others, *_FORMAT_OPTIONS}:
            raise TypeError(f"no setting takes the options {', '.join(sorted(unused))}")

    def filled(self, kind: type[Settings]) -> Settings:
        """Options that were not given keep the dataclass's defaults."""
        names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
        return kind(**{name: self._given[name] for name in names & self._given.keys()})


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "not enough memory" if isinstance(error, MemoryError) else str(error) or repr(error)


def _limit_libraries(threads: int | None) -> None:
    """Call it before they load, which is when they size their pools."""
    if threads:
        os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(max(threads, 1))))
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_ARENA_MAX, 1)  # or each thread keeps the memory of its largest picture


@functools.cache
def _load_libraries() -> None:
    """Searching them for garbage, as they load and at the exit, takes longer than a photo does."""
    gc.disable()
    try:
        from taylorboost.compute import jit
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
    jit.on_compile.append(_say_compiling)


@functools.cache
def _say_compiling() -> None:
    log.info(COMPILING)


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: all cores")


def add_trust(parser: argparse.ArgumentParser) -> None:
    """For every command that can read a stream."""
    parser.add_argument(
        "--trust", metavar="FILE", help="a camera's own certificate, or its authority's, as PEM"
    )


def add_rate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rate",
        type=float,
        metavar="FPS",
        help="frames a second, for a folder of frames or a video whose own times are wrong",
    )


def add_batch(parser: argparse.ArgumentParser) -> None:
    add_threads(parser)
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="spread the files over a Dask cluster"
    )


class PlacedBox(NamedTuple):
    """A box on one frame."""

    frame: int
    box: tuple[float, ...]


def numbers(text: str) -> tuple[float, ...]:
    """As people type or paste them, with any brackets. Empty if they are not all finite numbers."""
    with contextlib.suppress(ValueError):
        found = tuple(map(float, re.findall(r"[^][(),;\s]+", text)))
        return found if all(map(math.isfinite, found)) else ()
    return ()


def box(text: str) -> tuple[float, ...]:
    if len(found := numbers(text)) != 4:
        raise argparse.ArgumentTypeError(f"expected four numbers, X,Y,W,H, not {text!r}")
    return found


def placed_box(text: str) -> PlacedBox:
    frame, _, rest = text.rpartition(":")
    if not (frame.strip() or "0").isdecimal():
        raise argparse.ArgumentTypeError(f"expected a frame from 0 before the colon in {text!r}")
    return PlacedBox(int(frame.strip() or 0), box(rest))


def add_marking(parser: argparse.ArgumentParser, blur: bool = False, batch: bool = True) -> None:
    several = ", or a folder for several inputs" if blur and batch else ""
    parser.add_argument(
        "--draw", metavar="PATH", help=f"write a copy with the boxes drawn{several}"
    )
    if blur:
        parser.add_argument(
            "--blur", metavar="PATH", help=f"write a copy with the objects hidden{several}"
        )
        parser.add_argument(
            "--hide",
            action="append",
            type=placed_box,
            metavar="[FRAME:]X,Y,W,H",
            help="with --blur: also hide what is in this box, and follow it both ways",
        )
    if blur and batch:
        parser.add_argument(
            "--keep",
            action="append",
            type=placed_box,
            metavar="[FRAME:]X,Y,W,H",
            help="with --blur: leave the person in this box visible, while it is sure who they are",
        )
    parser.add_argument("--show", action="store_true", help="show the boxes in a window; q quits")


def window(show: bool) -> Any:
    """The window that `--show` asks for, or None."""
    if not show:
        return None
    from taylorboost.media.display import Display

    return Display()


def add_loss(parser: argparse.ArgumentParser, default: str | None = DEFAULT_LOSS) -> None:
    parser.add_argument(
        "--loss",
        default=default,
        help="laplace (default), cboost, canonical-logistic, logistic, exponential or tangent; "
        "or AdaBoost, GentleBoost, GradientBoost, LogitBoost or TangentBoost",
    )
    parser.add_argument(
        "--order", choices=("quad", "grad"), help="QuadBoost (default) or GradBoost"
    )


def add_output(parser: argparse.ArgumentParser, *formats: str) -> None:
    options: dict[str, Any] = {"choices": formats, "type": str.lower}
    parser.add_argument(
        "--format", help=f"default: by the suffix of -o, or else {formats[0]}", **options
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="in place of standard output")
    add_overwrite(parser)
    parser.set_defaults(formats=formats)


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace files that this command did not write, or that were changed since",
    )


def chosen_format(args: argparse.Namespace) -> str:
    suffix = (args.output or "").lower().rpartition(".")[2].replace("jsonl", "json")
    return args.format or (suffix if suffix in args.formats else args.formats[0])
