"""Fine-tuning a shipped network on mosaics. A stopped run goes on from its checkpoint."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from detector.training.learned.mosaics import Photo
from detector.training.learned.targets import Targets, gradient, targets_of
from scripts.recipes.network import Network, Shape

log = logging.getLogger(__name__)

_WARM_UP, _CHECKPOINT_EVERY = 100, 250


class Course(NamedTuple):
    shape: Shape
    steps: int
    rate: float
    trunk_rate: float
    frozen: int
    """How many of the first layers stay as they are."""
    least_size: float
    head_weights: tuple[float, ...]
    keeps_statistics: bool = False
    """Whether the trunk still normalises as it did on ImageNet."""


def _backward(network: Network, batch: list[Photo], course: Course) -> list[float]:
    """Class n of the photos is the one class of head n."""
    outputs = network(torch.from_numpy(np.stack([photo.image for photo in batch])))
    by_head = outputs.detach().numpy().reshape(math.prod(outputs.shape[:3]), course.shape.heads, -1)
    slopes, losses = np.empty_like(by_head), []
    for head, weight in enumerate(course.head_weights):
        own = (photo.select(photo.class_id == head) for photo in batch)
        each = (targets_of(p._replace(class_id=0 * p.class_id), course.least_size) for p in own)
        slope, loss = gradient(by_head[:, head], Targets.joined(each))
        slopes[:, head] = weight * slope
        losses.append(loss)
    outputs.backward(torch.from_numpy(slopes).reshape(outputs.shape))
    return losses


def finetune(
    course: Course,
    batch_of: Callable[[np.random.Generator], list[Photo]],
    checkpoint: Path,
    start: Network | None = None,
) -> Network:
    """AdamW with a cosine schedule. Begins from `start`, if given; returns the averaged weights."""
    torch.manual_seed(0)
    network = Network(course.shape).to(memory_format=torch.channels_last)
    if start:
        network.load_state_dict(start.state_dict())
    network.layers[: course.frozen].requires_grad_(False).eval()
    trunk = network.layers[course.frozen : network.trunk_layers]
    trunk.train(not course.keeps_statistics)
    neck = torch.nn.ModuleList([*network.layers[network.trunk_layers :], network.heads])
    groups = [{"params": part.parameters()} for part in (trunk, neck)]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.02, fused=True)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.97), use_buffers=True)
    parts, first = {"network": network, "optimiser": optimiser, "average": average}, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    losses = []
    for step in range(first + 1, course.steps + 1):
        share = min(step / _WARM_UP, 0.51 + 0.5 * math.cos(math.pi * step / course.steps))
        for group, rate in zip(optimiser.param_groups, (course.trunk_rate, course.rate)):
            group["lr"] = rate * share
        losses.append(
            _backward(
                network, batch_of(np.random.default_rng((step, 1) if start else step)), course
            )
        )
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        optimiser.zero_grad()
        if step % 8 == 0:
            average.update_parameters(network)
        if step % _CHECKPOINT_EVERY == 0 or step == course.steps:
            draft = checkpoint.with_suffix(".draft")
            torch.save({"step": step} | {k: part.state_dict() for k, part in parts.items()}, draft)
            draft.replace(checkpoint)
            log.info("Step %d of %d: losses %s", step, course.steps, np.mean(losses, 0).round(3))
            losses = []
    return average.module.eval()
