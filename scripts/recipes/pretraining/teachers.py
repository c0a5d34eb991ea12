"""The two large models that the base networks learn from.

DETR (Carion et al., ECCV 2020) labels what the sets leave unlabelled. DINOv2 (Oquab et al., 2023)
describes every place in a photo, which teaches the networks more than eighty classes alone would.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from transformers import DetrForObjectDetection, Dinov2Model

from scripts.recipes.architectures import IMAGENET_DEVIATION, IMAGENET_MEAN
from scripts.recipes.classes import COCO_CLASSES

DETECTOR = "facebook/detr-resnet-50"
DETECTOR_REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
DESCRIBER = "facebook/dinov2-small"
DESCRIBER_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
PATCHES = 24  # across a photo's description
DESCRIPTION_LENGTH = 128  # principal components that are kept of a patch's description
SUMMARY_LENGTH = 384
_PATCH_SIDE = 14  # pixels
_DETECTOR_PIXELS = 340_000
_ASPECT_STEP = 0.3  # photos whose log aspects are this close share a batch
_PHOTOS_AT_ONCE = 32
_DOUBT_POWER = 10  # DETR is too sure: its confidence to this power is about how often it is right


class Labels(NamedTuple):
    """For each photo, a fixed number of boxes. Unused ones have no certainty."""

    corners: Tensor
    """Left, top, right and bottom."""
    classes: Tensor
    """The two likeliest."""
    certainties: Tensor
    """For each of those, the chance that such an object is there."""


def _fold_norms(detector: Any) -> None:
    """Fold the frozen batch norms of DETR's ResNet into its convolutions, which is much faster."""
    pairs = ("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1")
    for module, names in itertools.product(list(detector.modules()), pairs):
        convolution, norm = (getattr(module, name, None) for name in names)
        if isinstance(convolution, torch.nn.Conv2d) and norm and hasattr(norm, "running_var"):
            gain = norm.weight * (norm.running_var + 1e-5).rsqrt()
            convolution.weight.data *= gain[:, None, None, None]
            convolution.bias = torch.nn.Parameter(norm.bias - norm.running_mean * gain)
            setattr(module, names[1], torch.nn.Identity())


class Teachers:
    """Photos are bytes, `[row, column, BGR]`."""

    def __init__(self, detector: Any, describer: Any, device: torch.device) -> None:
        self.device = device
        self._dtype = torch.float16 if device.type == "cuda" else torch.float32
        _fold_norms(detector)
        self._detector = detector.eval().to(device, self._dtype, memory_format=torch.channels_last)
        self._describer = describer.eval().to(device, self._dtype)
        ids = {name: index for index, name in detector.config.id2label.items()}
        self._class_ids = torch.tensor([ids[name] for name in COCO_CLASSES], device=device)
        self._mean, self._deviation = (
            torch.tensor(255 * each, device=device, dtype=self._dtype)[:, None, None]
            for each in (IMAGENET_MEAN, IMAGENET_DEVIATION)
        )
        self._centre: Tensor | None = None
        self._components: Tensor | None = None

    @classmethod
    def download(cls) -> Teachers:
        """On the GPU, if there is one."""
        return cls(
            DetrForObjectDetection.from_pretrained(DETECTOR, revision=DETECTOR_REVISION),
            Dinov2Model.from_pretrained(DESCRIBER, revision=DESCRIBER_REVISION),
            torch.device("cuda" if torch.cuda.is_available() else "cpu"),
        )

    def _standardised(self, pictures: Tensor) -> Tensor:
        return (pictures.flip(1).to(self._dtype) - self._mean) / self._deviation

    def _resized(self, photos: Sequence[Tensor], height: int, width: int) -> Tensor:
        resized = [
            functional.interpolate(
                photo.permute(2, 0, 1)[None].to(self._dtype), (height, width), mode="bilinear"
            )
            for photo in photos
        ]
        if resized[0].is_cuda:  # each new size of a batch costs a search for the best kernels
            resized += resized[:1] * (_PHOTOS_AT_ONCE - len(resized))
        return self._standardised(torch.cat(resized))

    @torch.no_grad()
    def label(self, photos: Sequence[Tensor]) -> Labels:
        """With corners as shares of each photo's width and height."""
        shapes = torch.tensor([math.log(photo.shape[1] / len(photo)) for photo in photos])
        shapes = (shapes / _ASPECT_STEP).round().clamp(-2, 2)
        order, parts = [], []
        for shape in shapes.unique().tolist():
            stretch = math.exp(shape * _ASPECT_STEP / 2)
            size = [
                32 * round(_DETECTOR_PIXELS**0.5 * each / 32) for each in (1 / stretch, stretch)
            ]
            for chosen in (shapes == shape).nonzero()[:, 0].split(_PHOTOS_AT_ONCE):
                found = self._detector(self._resized([photos[i] for i in chosen.tolist()], *size))
                chances = found.logits[: len(chosen)].float().softmax(-1)[..., self._class_ids]
                confidence = chances.sum(-1, keepdim=True)
                best, classes = chances.topk(2)
                middles, sides = found.pred_boxes[: len(chosen)].float().split(2, -1)
                corners = torch.cat([middles - sides / 2, middles + sides / 2], -1).clamp(0, 1)
                parts.append((corners, classes, best * confidence ** (_DOUBT_POWER - 1)))
                order.append(chosen)
        back = torch.cat(order).argsort()
        return Labels(*(torch.cat(column)[back] for column in zip(*parts)))

    @torch.no_grad()
    def describe(self, photos: Sequence[Tensor]) -> Tensor:
        """`[photo, row, column, component]`. The first call's photos fix the components."""
        side, parts = PATCHES * _PATCH_SIDE, []
        for start in range(0, len(photos), _PHOTOS_AT_ONCE):
            pictures = self._resized(photos[start : start + _PHOTOS_AT_ONCE], side, side)
            parts.append(self._describer(pictures).last_hidden_state[:, 1:])
        patches = torch.cat(parts)[: len(photos)].flatten(0, 1).float()
        if self._centre is None or self._components is None:
            self._centre = patches.mean(0)
            directions = torch.linalg.eigh(patches.T.cov().cpu())[1]
            self._components = directions[:, -DESCRIPTION_LENGTH:].to(patches)
        reduced = functional.normalize((patches - self._centre) @ self._components)
        return reduced.reshape(len(photos), PATCHES, PATCHES, -1)

    @torch.no_grad()
    def summarise(self, pictures: Tensor) -> Tensor:
        """One vector for each of `[picture, BGR, row, column]`, less the mean of them all."""
        summaries = self._describer(self._standardised(pictures)).pooler_output.float()
        return functional.normalize(summaries - summaries.mean(0))
