"""Random views of the library's photos, made on the GPU: mosaics, and crops around boxes."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from scripts.recipes.pretraining.library import Library, areas, intersection, picked
from scripts.recipes.pretraining.teachers import PATCHES, Labels

LABELS_A_MOSAIC = 48
_PIECE_LENGTHS = 170, 480  # pixels along a photo's longer side, in a mosaic
_SINGLE_LENGTHS = 290, 560  # the same where it is alone
_LARGEST_ZOOM = 1.7
_STRETCH = 0.07  # the standard deviation of its logarithm
_CENTRED_SHARE = 0.6  # of the views, which are laid over an object
_LEAST_VISIBLE = 0.3  # of an object that counts
_LEAST_SIZE = 7  # pixels; the root of the area of an object that counts
_SHARPEST_STEP = 1.4  # source pixels between samples, beyond which they are smoothed
_GREY_SHARE = 0.07
_SHADED_SHARE = 0.2
_NOISY_SHARE = 0.4
_BLURRED_SHARE = 0.15


class Pieces(NamedTuple):
    """A picture's four quarters. Each shows its photo's point `origin + step × place`."""

    photos: Tensor
    """`[picture, piece]`"""
    origins: Tensor
    steps: Tensor
    cuts: Tensor
    """`[picture, x or y]`: where the quarters meet."""


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return torch.rand(shape, device=like.device)


def _normal(like: Tensor, *shape: int) -> Tensor:
    return torch.randn(shape, device=like.device)


def one_piece(photos: Tensor, origins: Tensor, steps: Tensor, side: int) -> Pieces:
    origins, steps = (each[:, None].repeat(1, 4, 1) for each in (origins, steps))
    return Pieces(photos[:, None].repeat(1, 4), origins, steps, torch.full_like(steps[:, 0], side))


def mosaics(
    library: Library, count: int, side: int, mosaic_share: float
) -> tuple[Pieces, Labels, Tensor]:
    """The pieces, the labels that they show, and which of those are ignored.

    Pictures beyond `mosaic_share` show one photo.
    """
    photos = library.draw(count, 4)
    sizes, labels = library.sizes[photos], library.labels_of(photos)
    is_mosaic = _uniform(sizes, count, 1) < mosaic_share
    cuts = torch.where(is_mosaic, side * (0.25 + 0.5 * _uniform(sizes, count, 2)), side).round()
    is_second = torch.stack([torch.arange(4, device=sizes.device) // n % 2 for n in (1, 2)], -1) > 0
    low = torch.where(is_second, cuts[:, None], 0)
    high = torch.where(is_second, side, cuts[:, None])

    place = _uniform(sizes, count, 4)
    piece_length, single_length = (
        least * (most / least) ** place for least, most in (_PIECE_LENGTHS, _SINGLE_LENGTHS)
    )
    zoom = torch.where(is_mosaic, piece_length, single_length) / sizes.amax(-1)
    stretch = (_STRETCH * _normal(sizes, count, 4)).exp()
    steps = torch.stack([stretch, 1 / stretch], -1) / zoom.clamp(max=_LARGEST_ZOOM)[..., None]
    view = (high - low) * steps

    weights = library.label_weights[photos] + 1e-9
    chosen = (weights / torch.empty_like(weights).exponential_()).argmax(-1)
    focus = labels.corners.take_along_dim(chosen[..., None, None], 2)[:, :, 0]
    room = (view - (focus[..., 2:] - focus[..., :2])).clamp(min=0) + 0.2 * view
    on_object = (focus[..., :2] + focus[..., 2:]) / 2 + room * (_uniform(sizes, count, 4, 2) - 0.5)
    is_centred = (_uniform(sizes, count, 4) < _CENTRED_SHARE) & (areas(focus) > 0)
    slack = (sizes - view).abs() / 2
    anywhere = sizes / 2 + slack * (2 * _uniform(sizes, count, 4, 2) - 1)
    middles = torch.where(is_centred[..., None], on_object, anywhere)
    middles = middles.clamp(sizes / 2 - slack, sizes / 2 + slack)
    steps[..., 0] *= torch.where(_uniform(sizes, count, 4) < 0.5, -1, 1)
    origins = middles - steps * (low + high) / 2

    ends = (labels.corners.unflatten(-1, (2, 2)) - origins[:, :, None, None]) / steps[
        :, :, None, None
    ]
    whole = torch.cat([ends.amin(-2), ends.amax(-2)], -1)
    visible = intersection(whole, torch.cat([low, high], -1)[:, :, None])
    shown = areas(visible).flatten(1)
    is_ignored = (shown < _LEAST_VISIBLE * areas(whole).flatten(1)) | (shown < _LEAST_SIZE**2)
    certainties = labels.certainties.flatten(1, 2) * (shown > 0)[..., None]
    labels = Labels(visible.flatten(1, 2), labels.classes.flatten(1, 2), certainties)
    kept = (certainties.sum(-1) * shown.sqrt()).topk(LABELS_A_MOSAIC).indices
    return Pieces(photos, origins, steps, cuts), picked(labels, kept), is_ignored.gather(1, kept)


def _places(pieces: Pieces, sizes: Tensor, side: int, stride: int) -> tuple[Tensor, ...]:
    """For each cell of so many pixels: its photo, its x and y there, and that photo's size."""
    along = (torch.arange(side // stride, device=sizes.device) + 0.5) * stride
    is_right = along[None, None, :] >= pieces.cuts[:, 0, None, None]
    is_low = along[None, :, None] >= pieces.cuts[:, 1, None, None]
    picture = torch.arange(len(pieces.photos), device=sizes.device)[:, None, None]
    piece = is_right.long() + 2 * is_low.long()
    photos = pieces.photos[picture, piece]
    x = pieces.origins[picture, piece, 0] + pieces.steps[picture, piece, 0] * along[None, None, :]
    y = pieces.origins[picture, piece, 1] + pieces.steps[picture, piece, 1] * along[None, :, None]
    return photos, x, y, sizes[photos, 0], sizes[photos, 1], pieces.steps[picture, piece, 1]


def render(
    pieces: Pieces, pixels: Tensor, starts: Tensor, sizes: Tensor, side: int, repeats_edge: bool
) -> Tensor:
    """`[picture, BGR, row, column]`, from 0 to 255. Beyond a photo lies its edge, or else grey."""
    photos, x, y, width, height, step = _places(pieces, sizes, side, 1)
    is_inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
    x, y = (
        torch.minimum((x - 0.5).clamp(min=0), width - 1),
        torch.minimum((y - 0.5).clamp(min=0), height - 1),
    )
    column, row = torch.minimum(x.floor(), width - 2), torch.minimum(y.floor(), height - 2)
    smoothing = (step - _SHARPEST_STEP).clamp(0, 1)
    right, down = (
        ((part - 0.5) * (1 - smoothing) + 0.5)[..., None] for part in (x - column, y - row)
    )
    at = starts[photos] + row.long() * width.long() + column.long()
    shifts = 8 * torch.arange(3, device=pixels.device, dtype=torch.int32)

    def colours(offset: Tensor | int) -> Tensor:
        return ((pixels[at + offset][..., None] >> shifts) & 255).float()

    top = colours(0).lerp(colours(1), right)
    bottom = colours(width.long()).lerp(colours(width.long() + 1), right)
    result = top.lerp(bottom, down)
    if not repeats_edge:
        result = torch.where(is_inside[..., None], result, 128)
    return result.permute(0, 3, 1, 2)


def described(pieces: Pieces, library: Library, side: int, stride: int) -> Tensor:
    """The teacher's description of each cell; zero beyond its photo."""
    photos, x, y, width, height, _ = _places(pieces, library.sizes, side, stride)
    is_inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
    column, row = (
        (share * PATCHES).long().clamp(0, PATCHES - 1) for share in (x / width, y / height)
    )
    return library.descriptions[photos, row, column] * is_inside[..., None]


class Cameras(NamedTuple):
    """For each picture, how another camera would show it."""

    colours: Tensor
    lift: Tensor
    gamma: Tensor
    sharpening: Tensor
    noise: Tensor
    shade: Tensor

    @classmethod
    def random(cls, like: Tensor) -> Cameras:
        count = len(like)
        chance, normal = _uniform(like, 8, count, 1, 1, 1), _normal(like, 4, count, 1, 1, 1)
        identity = torch.eye(3, device=like.device)
        grey = torch.stack([like.new_full((3,), each) for each in (0.114, 0.587, 0.299)], 1)
        saturation = torch.where(chance[0] < _GREY_SHARE, 0, (0.3 * normal[0]).exp())[..., 0]
        hue = 0.06 * _normal(like, count, 1, 1) * (identity.roll(1, 0) - identity.roll(-1, 0))
        cast = (0.05 * _normal(like, count, 3, 1)).exp()
        contrast = (0.25 * normal[1] - 0.08).exp().clamp(max=1.3)
        colours = contrast[..., 0] * cast * (grey + saturation * (identity - grey + hue))
        shade = 1 - 0.85 * (1.6 * _uniform(like, count, 1, 3, 3) - 0.3).clamp(0, 1)
        return cls(
            colours,
            lift=(1 - contrast) * 200 * chance[1] + 6 * normal[2],
            gamma=(0.18 * normal[3]).exp(),
            sharpening=torch.where(chance[2] < _BLURRED_SHARE, -chance[3], chance[3] ** 2),
            noise=torch.where(chance[4] < _NOISY_SHARE, 6 * chance[5], 0),
            shade=torch.where(chance[6] < _SHADED_SHARE, shade, 1),
        )

    def photograph(self, pictures: Tensor) -> Tensor:
        soft = functional.avg_pool2d(pictures, 3, 1, 1, count_include_pad=False)
        pictures = (pictures + self.sharpening * (pictures - soft)).clamp(0, 255)
        pictures = 255 * (pictures / 255) ** self.gamma
        pictures = pictures * functional.interpolate(
            self.shade, pictures.shape[2:], mode="bilinear", align_corners=True
        )
        mixed = sum(self.colours[:, :, i, None, None] * pictures[:, i, None] for i in range(3))
        noise = self.noise * math.sqrt(12) * (torch.rand_like(pictures[:, :1]) - 0.5)
        return (mixed + self.lift + noise).clamp(0, 255)
