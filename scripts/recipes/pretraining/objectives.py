"""What the two base networks are asked to learn.

The scanning network's objective is that of `detector.training.learned.losses`, with labels that
are only more or less certain.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from detector.inference.learned.crops import EDGE_UNIT
from detector.inference.learned.maps import EDGES, FIRST_CLASS, INSIDE
from detector.training.learned.losses import (
    BOX_WEIGHT,
    CELLS_AN_OBJECT,
    CROP_BOX_WEIGHT,
    CROP_HIT,
    CROP_MISS,
    INSIDE_WEIGHT,
    LARGEST_EDGE,
    LEAST_CELLS_ACROSS,
    LEAST_OVERLAP,
    LEAST_REACH,
    MOST_CELLS_ACROSS,
    OVERLAP_POWER,
    SCORE_POWER,
)
from scripts.recipes.pretraining.library import areas, intersection, iou, picked
from scripts.recipes.pretraining.teachers import Labels


def cell_grid(side: int, strides: tuple[int, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """Each cell's centre and stride, in the order of the joined outputs."""
    centres, own = [], []
    for stride in strides:
        along = (torch.arange(side // stride, device=device) + 0.5) * stride
        centres.append(torch.cartesian_prod(along, along).flip(1))
        own.append(torch.full_like(centres[-1][:, 0], stride))
    return torch.cat(centres), torch.cat(own)


def cell_corners(cells: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    distances = cells[..., :EDGES].clamp(max=LARGEST_EDGE).expm1() * strides[:, None]
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


def _class_targets(labels: Labels, classes: int) -> Tensor:
    """`[..., class]`: each label's certainty for every class."""
    every = torch.arange(classes, device=labels.classes.device)
    first, second = (
        (labels.classes[..., rank, None] == every) * labels.certainties[..., rank, None]
        for rank in (0, 1)
    )
    return first + second


@torch.no_grad()
def assign(
    cells: Tensor, labels: Labels, is_ignored: Tensor, centres: Tensor, strides: Tensor
) -> tuple[Labels, Tensor, Tensor, Tensor]:
    """Each cell's label, how good a box it is asked for, and whether it is inside or ignored."""
    boxes, certainty = labels.corners[:, :, None], labels.certainties.sum(-1, keepdim=True)
    middles, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    away = (centres - middles).abs()
    reach = torch.maximum(sides / 2, LEAST_REACH * strides[:, None])
    is_near = (away[..., 0] < reach[..., 0]) & (away[..., 1] < reach[..., 1]) & (certainty > 0)
    across = areas(boxes).sqrt() / strides
    is_large_enough = (across > LEAST_CELLS_ACROSS) | (strides == strides[0])
    is_small_enough = (across < MOST_CELLS_ACROSS) | (strides == strides[-1])
    may_take = is_near & is_large_enough & is_small_enough & ~is_ignored[..., None]
    overlaps = iou(boxes, cell_corners(cells, centres, strides)[:, None])
    scores = cells.mT.take_along_dim(FIRST_CLASS + labels.classes[..., :1], 1).sigmoid()
    fitness = may_take * scores**SCORE_POWER * (overlaps + LEAST_OVERLAP) ** OVERLAP_POWER
    is_taken = may_take & (fitness >= fitness.topk(CELLS_AN_OBJECT).values[..., -1:])
    owner = torch.where(is_taken, overlaps * certainty.sqrt(), -1).argmax(1)
    is_taken &= owner[:, None] == torch.arange(len(boxes[0]), device=owner.device)[:, None]
    fitness, overlaps = fitness * is_taken, overlaps * is_taken
    quality = fitness / (fitness.amax(-1, keepdim=True) + 1e-30) * overlaps.amax(-1, keepdim=True)
    is_inside = (away[..., 0] < sides[..., 0] / 2) & (away[..., 1] < sides[..., 1] / 2)
    is_excused = (is_near & is_ignored[..., None]).any(1) & ~is_taken.any(1)
    return picked(labels, owner), quality.sum(1), (is_inside * certainty).amax(1), is_excused


def scanning_losses(
    cells: Tensor, assigned: tuple[Labels, Tensor, Tensor, Tensor], centres: Tensor, strides: Tensor
) -> Tensor:
    """Of the classes, the boxes and the inside, for `[picture, cell, channel]`."""
    labels, quality, inside, is_excused = assigned
    logits = cells[..., FIRST_CLASS:]
    targets = quality[..., None] * _class_targets(labels, logits.shape[-1])
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    class_loss = ((entropy * (logits.sigmoid() - targets).square()).sum(-1) * ~is_excused).sum()
    weights = quality * labels.certainties.sum(-1)
    found, wanted = cell_corners(cells, centres, strides), labels.corners
    shared = areas(intersection(found, wanted))
    union = areas(found) + areas(wanted) - shared + 1e-3
    low = torch.minimum(found[..., :2], wanted[..., :2])
    hull = areas(torch.cat([low, torch.maximum(found[..., 2:], wanted[..., 2:])], -1)) + 1e-3
    box_loss = (weights * (2 - shared / union - union / hull)).sum()
    inside_loss = functional.binary_cross_entropy_with_logits(
        cells[..., INSIDE], inside, reduction="sum"
    )
    losses = torch.stack([class_loss, BOX_WEIGHT * box_loss, INSIDE_WEIGHT * inside_loss])
    return losses / (weights.sum() + 1)


def crop_losses(outputs: Tensor, corners: Tensor, labels: Labels, is_mirrored: Tensor) -> Tensor:
    """Of the classes and the boxes, for crops around these corners in photos with these labels."""
    logits, overlaps = outputs[:, EDGES:], iou(corners[:, None], labels.corners)
    fit = ((overlaps - CROP_MISS) / (CROP_HIT - CROP_MISS)).clamp(0, 1)
    targets = (fit[..., None] * _class_targets(labels, logits.shape[-1])).amax(1)
    class_loss = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
    weights, nearest = (fit * labels.certainties.sum(-1)).max(1)
    wanted = picked(labels, nearest[:, None]).corners[:, 0]
    sides = (corners[:, 2:] - corners[:, :2]).repeat(1, 2)
    outward = torch.cat([corners[:, :2] - wanted[:, :2], wanted[:, 2:] - corners[:, 2:]], 1) / sides
    left, top, right, bottom = outward.unbind(1)
    outward = torch.where(is_mirrored[:, None], torch.stack([right, top, left, bottom], 1), outward)
    errors = (EDGE_UNIT * outputs[:, :EDGES] - outward).abs().sum(1)
    return torch.stack([class_loss, CROP_BOX_WEIGHT * (weights * errors).sum()]) / len(outputs)


def description_loss(found: Tensor, wanted: Tensor) -> Tensor:
    """One less the cosine. `wanted` has length 1, or 0 where there is nothing to match."""
    wanted = wanted.float()
    cosines = (functional.normalize(found.float(), dim=-1) * wanted).sum(-1)
    return (wanted.square().sum(-1) - cosines).mean()
