"""Reading and writing still pictures and animations. What is read is upright 8-bit BGR."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import PIL.Image

from taylorboost.compute.threads import wait_for_room
from taylorboost.media.orientation import turn_of_picture
from taylorboost.media.pixels import Image, from_pillow, to_bgr, to_pillow
from taylorboost.storage.files import (
    SIGNATURE,
    PathLike,
    atomically,
    is_signed,
    require_file,
    suffix_of,
)

MAX_PIXELS = 170_000_000  # just under the size at which Pillow itself refuses
_WITH_PAGES = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")  # others' extra pictures are previews or maps
_JPEG_END = b"\xff\xd9"
_TIFF_PAGE_KIND = 254  # a tag whose lowest bit marks a thumbnail

warnings.filterwarnings("ignore", category=PIL.Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # bad tags


class Page(NamedTuple):
    """A still picture, a frame of an animation, or a page of a TIFF."""

    image: Image
    reduction: float = 1.0
    """By how much the decoder has shrunk it."""
    size: tuple[int, int] = (0, 0)
    """The full upright width and height."""
    is_alone: bool = True
    seconds: float = 0.0
    """For how long an animation shows it."""
    loops: int | None = None
    profile: bytes | None = None


@functools.cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener(decode_threads=1)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}×{height} pixels is over the limit of {MAX_PIXELS:,}")


@contextlib.contextmanager
def _opened(source: PathLike | bytes) -> Iterator[Any]:
    """From a file's name, or from its bytes."""
    path = "the image's data" if isinstance(source, bytes) else source
    # Given a name, Pillow would map an uncompressed file, and scramble it if it is also turned.
    with io.BytesIO(source) if isinstance(source, bytes) else require_file(path).open("rb") as file:
        if file.read(8)[4:] == b"ftyp":
            _register_heif()
        file.seek(0)
        try:
            with PIL.Image.open(file) as picture:
                check_size(*picture.size)
                yield picture
        except PIL.UnidentifiedImageError:
            raise ValueError(f"{path}: not a picture in a known format") from None
        except Exception as error:  # each decoder has errors of its own
            raise ValueError(f"{path}: cannot be read: {error}") from None


def image_size(path: PathLike) -> tuple[int, int]:
    """The upright width and height, without decoding."""
    with _opened(path) as picture:
        return picture.size[::-1] if turn_of_picture(picture).swaps_axes else picture.size


def read_pages(path: PathLike | bytes, reduction: float = 1.0) -> Iterator[Page]:
    """Every picture in a file. A JPEG decoder may shrink it by up to `reduction`."""
    with _opened(path) as picture:
        is_alone = not (picture.format in _WITH_PAGES and picture.is_animated)
        yield _decode(picture, reduction, is_alone)
        for number in range(1, 1 if is_alone else picture.n_frames):
            picture.seek(number)
            check_size(*picture.size)
            if not (picture.format == "TIFF" and picture.tag_v2.get(_TIFF_PAGE_KIND, 0) & 1):
                yield _decode(picture, reduction, is_alone)


def _decode(picture: Any, reduction: float, is_alone: bool) -> Page:
    turn, (width, height) = turn_of_picture(picture), picture.size
    factor = 1 << int(np.log2(max(min(reduction, 8, width, height), 1)))
    drafted = factor > 1 and picture.draft(None, (width // factor, height // factor))
    wait_for_room(picture.width * picture.height)
    is_deep = picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile)
    if is_deep and is_alone and picture.format in ("PNG", "TIFF"):
        # Pillow would keep only the high bytes, which a narrow range leaves nearly flat.
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        if picture.format == "PNG":
            flags |= cv2.IMREAD_IGNORE_ORIENTATION
        image = as_image(cv2.imdecode(np.frombuffer(_bytes_of(picture), np.uint8), flags))
    else:
        loaded = _loaded(picture)
        image, drafted = from_pillow(loaded), loaded is picture and drafted
    info = picture.info
    return Page(
        turn.apply(image),
        width / drafted[1][2] if drafted else 1.0,
        (height, width) if turn.swaps_axes else (width, height),
        is_alone,
        (info.get("duration") or 0) / 1000,
        info.get("loop"),
        info.get("icc_profile"),
    )


def _bytes_of(picture: Any) -> bytes:
    picture.fp.seek(0)
    return picture.fp.read()


def _loaded(picture: Any) -> PIL.Image.Image:
    """A JPEG without its end marker is whole if what might follow changes no pixel."""
    try:
        picture.load()
    except OSError:
        if picture.format != "JPEG":
            raise
        endings = (filler * 99 + _JPEG_END for filler in (b"\0", b"U"))
        first, second = (PIL.Image.open(io.BytesIO(_bytes_of(picture) + end)) for end in endings)
        if first.tobytes() != second.tobytes():
            raise
        return first
    return picture


def read_reduced(path: PathLike, reduction: float) -> tuple[Image, float, tuple[int, int]]:
    """The first page's `image`, `reduction` and `size`."""
    return next(read_pages(path, reduction))[:3]


def read_image(path: PathLike | bytes) -> Image:
    return next(read_pages(path)).image


def as_array(image: Any) -> np.ndarray:
    """An array is checked, but neither converted nor copied. Anything else is decoded."""
    if hasattr(image, "read"):
        if isinstance(image, io.TextIOBase):
            raise ValueError('a picture\'s file must be opened for bytes, with the mode "rb"')
        image = image.read()
    if isinstance(image, bytes | bytearray | memoryview):
        return read_image(bytes(image))
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, PIL.Image.Image):
        check_size(*image.size)
        image = turn_of_picture(image).apply(from_pillow(image))
    if not isinstance(image, np.ndarray):
        raise ValueError(
            "an image is a path, a file's bytes, an open file, an array or a PIL image, "
            f"not {type(image).__name__}"
        )
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise ValueError(f"an image is grey, BGR or BGRA and not empty; this one is {image.shape}")
    if image.dtype.kind not in "buif":
        raise ValueError(f"an image holds numbers, not {image.dtype}")
    check_size(image.shape[1], image.shape[0])
    return image


def as_image(image: Any) -> Image:
    return to_bgr(as_array(image))


def write_image(path: PathLike, image: Image, signed: bool = False) -> None:
    """In the format of the suffix. Later runs do not take a `signed` picture for an input."""
    write_pages(path, [Page(image)], signed)


def write_pages(path: PathLike, pages: Sequence[Page], signed: bool = True) -> None:
    """Write the pixels in sRGB, and their timing. No location or other metadata goes along."""
    if suffix_of(path) in (".heic", ".heif", ".hif"):
        _register_heif()
    if (kind := PIL.Image.registered_extensions().get(suffix_of(path))) not in PIL.Image.SAVE:
        raise ValueError(f"{path}: give the picture a suffix such as .jpg or .png")
    first, *others = (to_pillow(page.image, page.profile) for page in pages)
    options: dict[str, Any] = {} if kind == "TIFF" else {"quality": 92}
    if others:
        if kind not in _WITH_PAGES:
            raise ValueError(f"{path}: it would hold one of {len(pages)} frames; name it .webp")
        options |= {"save_all": True, "append_images": others}
        options["duration"] = [round(1000 * page.seconds) for page in pages]
        if pages[0].loops is not None or kind != "GIF":  # a GIF without the number plays once
            options["loop"] = 1 if pages[0].loops is None else pages[0].loops
    with atomically(path) as draft:
        first.save(draft, kind, **options, **_signature(kind) if signed else {})
        if signed and not is_signed(draft):  # BMP and PNM have no place for it, but allow a tail
            with draft.open("ab") as file:
                file.write(f"\n#{SIGNATURE}\n".encode())


def _signature(kind: str) -> dict[str, Any]:
    """The option for Pillow that puts our comment in a file of this format."""
    if kind == "PNG":
        from PIL.PngImagePlugin import PngInfo

        (text := PngInfo()).add_text("Comment", SIGNATURE)
        return {"pnginfo": text}
    if kind in ("WEBP", "AVIF", "HEIF"):
        return {"xmp": f'<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{SIGNATURE}"/>'.encode()}
    return {"description" if kind == "TIFF" else "comment": SIGNATURE}
