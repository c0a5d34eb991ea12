"""Pixels of any depth and layout become 8-bit BGR, for pictures and video alike."""

from __future__ import annotations

import contextlib
import io

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

Image = NDArray[np.uint8]

_PAPER = 255  # the grey level behind what is transparent
_STRAY = 1e-4  # the share of values at each end that may be hot pixels or glints
_OVERSHOOT = 0.25  # the share by which floats may pass 0..1 or 0..255
_DARKEST = 1 / 16  # the least share of that range that they may use


def to_bgr(array: np.ndarray) -> Image:
    """Three 8-bit channels. Deeper data is stretched over the range that it uses."""
    if array.dtype != np.uint8:
        array = array[..., :3] if array.ndim == 3 else array
        low, high = _range_of(array)
        stretched = (array.astype(np.float32) - low) * (255 / max(high - low, 1e-30))
        array = np.rint(stretched.clip(0, 255)).astype(np.uint8)
    if array.shape[2:] == (3,):
        return array
    code = cv2.COLOR_BGRA2BGR if array.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
    return np.asarray(cv2.cvtColor(array, code), np.uint8)


def _range_of(array: np.ndarray) -> tuple[float, float]:
    """The values of black and white."""
    low, high = float(array.min()), float(array.max())
    if not np.isfinite(high - low):
        raise ValueError("the image holds NaN or infinite values")
    if array.dtype.kind != "f" and low >= 0 and high <= 255:
        return 0, 1 if high <= 1 else 255
    step = int(np.sqrt(array.size) / 500) + 1
    least, most = np.quantile(array[::step, ::step].astype(float), (_STRAY, 1 - _STRAY)).tolist()
    if 0 < 2 * (most - least) < high - low:
        low, high = least, most
    for white in (1, 255) if array.dtype.kind == "f" else ():
        if low >= -_OVERSHOOT * white and _DARKEST <= high / white <= 1 + _OVERSHOOT:
            return 0, white
    return low, high


def from_pillow(picture: PIL.Image.Image) -> Image:
    if picture.mode[0] in "IF":
        return to_bgr(np.asarray(picture))
    if picture.has_transparency_data:  # as a viewer shows it: what lies under clear pixels is junk
        paper = PIL.Image.new("RGBA", picture.size, (_PAPER,) * 4)
        picture = PIL.Image.alpha_composite(paper, picture.convert("RGBA"))
    if picture.mode == "CMYK":
        picture = in_srgb(picture, picture.info.get("icc_profile"))
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    width, height = picture.size
    image = np.empty((height, width, 3), np.uint8)
    rows = max((1 << 20) // max(width, 1), 1)  # strips stay in cache, and spare two whole copies
    for top in range(0, height, rows):
        strip = picture.crop((0, top, width, min(top + rows, height))) if rows < height else picture
        pixels = np.frombuffer(strip.tobytes("raw", "BGR"), np.uint8)
        image[top : top + rows] = pixels.reshape(strip.height, width, 3)
    return image


def to_pillow(image: Image, profile: bytes | None = None) -> PIL.Image.Image:
    """In sRGB, given the ICC profile of the file that the pixels came from."""
    picture = PIL.Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    if profile and profile[16:20] == b"GRAY":  # marks keep their colours; only the tones change
        ramp = in_srgb(PIL.Image.frombytes("L", (256, 1), bytes(range(256))), profile)
        return picture.point(list(ramp.convert("L").tobytes()) * 3)
    return in_srgb(picture, profile)


def in_srgb(picture: PIL.Image.Image, profile: bytes | None) -> PIL.Image.Image:
    """As viewers do, this passes over a profile that is damaged or for another kind of pixel."""
    if profile:
        from PIL import ImageCms

        with contextlib.suppress(ImageCms.PyCMSError):
            source, srgb = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, source, srgb, outputMode="RGB") or picture
            picture.info.pop("icc_profile", None)
    return picture
