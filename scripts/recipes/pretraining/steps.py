"""One step of pretraining, for the scanning network and for the crop network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.inference.learned.crops import CONTEXT
from detector.inference.learned.maps import EDGES, FIRST_CLASS
from scripts.recipes.pretraining import objectives, views
from scripts.recipes.pretraining.engine import Optimiser, TorchNetwork
from scripts.recipes.pretraining.library import Library
from scripts.recipes.pretraining.teachers import DESCRIPTION_LENGTH, SUMMARY_LENGTH, Teachers
from taylorboost.network.base import DESCRIBED_STRIDE, described_map
from taylorboost.network.description import PIXEL_STEP, PIXEL_ZERO, Network

MOSAIC_SIDE = 352  # pixels
_STRIDES = 8, 16, 32
_HIDDEN_CHANNELS = 384  # between a map and its guess at the teacher's description
_FIRST_LOGIT = -5.0
_FIRST_EDGE = 1.2  # the logarithm of one more than the distance in cells
_PROPOSALS_A_PHOTO = 32
_PROPOSAL_SCORES = 0.04, 0.4  # cells are drawn by their score, from the first up to the second
_PROPOSED_SHARE = 0.7  # of the crops; the others lie around labels
_PROPOSAL_JITTER = 0.03  # the standard deviation of an edge, in the box's size
_LABEL_JITTER = 0.1
_SUMMARISED_SHARE = 1 / 8  # of the crops, which the teacher describes
_SUMMARY_WEIGHT = 1.5

Compiler = Callable[[Any], Any]


def _as_input(pictures: Tensor) -> Tensor:
    return ((pictures - PIXEL_ZERO) * PIXEL_STEP).contiguous(memory_format=torch.channels_last)


def _in_bfloat16(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, torch.bfloat16)


class ScanningPretraining:
    """Finding the labels in mosaics, and matching the teacher's description of every place."""

    def __init__(
        self, start: Network, pretrained: int, library: Library, batch: int, compiled: Compiler
    ) -> None:
        self._library, self._batch, device = library, batch, library.pixels.device
        sample = self._pictures(
            *self._draw(views.mosaics(library, batch, MOSAIC_SIDE, mosaic_share=1)[0])
        )
        self.network = TorchNetwork(start, sample, pretrained)
        for bias in self.network.biases.values():
            bias.data[:EDGES], bias.data[FIRST_CLASS:] = _FIRST_EDGE, _FIRST_LOGIT
        self._outputs = [start.outputs[f"cells_{stride}"] for stride in _STRIDES]
        self._described = described_map(start)
        self._guess = nn.Sequential(
            nn.Linear(start.channels(self._described), _HIDDEN_CHANNELS),
            nn.ReLU(),
            nn.Linear(_HIDDEN_CHANNELS, DESCRIPTION_LENGTH),
        ).to(device)
        self._optimiser = Optimiser(self.network, self._guess.parameters())
        self._grid = objectives.cell_grid(MOSAIC_SIDE, _STRIDES, device)
        self._fast_pictures, self._fast_forward = compiled(self._pictures), compiled(self._forward)
        self._fast_assign, self._fast_losses = compiled(objectives.assign), compiled(self._losses)

    def _draw(self, pieces: views.Pieces) -> tuple[views.Pieces, views.Cameras]:
        return pieces, views.Cameras.random(pieces.cuts)

    def _render(self, pieces: views.Pieces) -> Tensor:
        library = self._library
        return views.render(
            pieces, library.pixels, library.starts, library.sizes, MOSAIC_SIDE, repeats_edge=False
        )

    def _pictures(self, pieces: views.Pieces, cameras: views.Cameras) -> Tensor:
        return _as_input(cameras.photograph(self._render(pieces)))

    def _forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        with _in_bfloat16(pictures):
            maps = self.network(pictures)
            guess = self._guess(maps[self._described].permute(0, 2, 3, 1))
        cells = [maps[index].permute(0, 2, 3, 1).flatten(1, 2) for index in self._outputs]
        return torch.cat(cells, 1), guess

    def _losses(self, cells: Tensor, assigned: Any, guess: Tensor, wanted: Tensor) -> Tensor:
        own = objectives.scanning_losses(cells, assigned, *self._grid)
        return torch.cat([own, objectives.description_loss(guess, wanted)[None]])

    def step(self, share: float, mosaic_share: float) -> Tensor:
        """At this share of the peak rates. Returns the losses."""
        pieces, labels, is_ignored = views.mosaics(
            self._library, self._batch, MOSAIC_SIDE, mosaic_share
        )
        wanted = views.described(pieces, self._library, MOSAIC_SIDE, DESCRIBED_STRIDE)
        cells, guess = self._fast_forward(self._fast_pictures(*self._draw(pieces)))
        assigned = self._fast_assign(cells.detach(), labels, is_ignored, *self._grid)
        losses = self._fast_losses(cells, assigned, guess, wanted)
        losses.sum().backward()
        self._optimiser.step(share)
        return losses.detach()

    @torch.no_grad()
    def propose(self, proposals: Tensor) -> None:
        """Fill `[photo, proposal, corner]` with boxes that the network finds, right or wrong."""
        self.network.eval()
        library, (least, most) = self._library, _PROPOSAL_SCORES
        for start in range(0, library.count, self._batch):
            photos = (
                torch.arange(start, start + self._batch, device=proposals.device) % library.count
            )
            sizes = library.sizes[photos]
            steps = sizes.amax(1, keepdim=True).expand(-1, 2) / MOSAIC_SIDE
            pieces = views.one_piece(photos, torch.zeros_like(steps), steps, MOSAIC_SIDE)
            cameras = views.Cameras.random(steps)
            with torch.enable_grad():  # as it was compiled
                pictures = self._fast_pictures(pieces, cameras)
            cells = self._forward(pictures)[0]
            scores = cells[..., FIRST_CLASS:].amax(-1).sigmoid()
            chances = (scores.clamp(max=most) - least).clamp(min=0).square() + 1e-9
            drawn = torch.multinomial(chances, _PROPOSALS_A_PHOTO, replacement=True)
            corners = objectives.cell_corners(cells, *self._grid).take_along_dim(
                drawn[..., None], 1
            )
            corners = (corners * steps[:, :1, None]).clamp(min=0)
            proposals[photos] = torch.minimum(corners, sizes.repeat(1, 2)[:, None])
        self.network.train()


class CropPretraining:
    """Telling what a box holds and where its edges belong, and matching the teacher's summary."""

    def __init__(
        self, start: Network, side: int, library: Library, teachers: Teachers, batch: int,
        compiled: Compiler,
    ) -> None:  # fmt: skip
        self._library, self._teachers, self._batch, self._side = library, teachers, batch, side
        # Until the scanning network has made its own, the labels stand in.
        self.proposals = library.labels.corners[:, :_PROPOSALS_A_PHOTO].clone()
        self.network = TorchNetwork(start, self._pictures(*self._draw()[:2])[0], len(start.layers))
        self._output = start.outputs["crop"]
        self.network.biases[str(self._output)].data[EDGES:] = _FIRST_LOGIT
        self._pooled = start.layers[self._output - 1].source
        self._guess = nn.Linear(start.channels(self._pooled), SUMMARY_LENGTH).to(self.proposals)
        self._optimiser = Optimiser(self.network, self._guess.parameters())
        self._fast_pictures, self._fast_forward = compiled(self._pictures), compiled(self._forward)

    def _draw(self) -> tuple[views.Pieces, views.Cameras, Tensor, Tensor]:
        """Also each crop's corners in its photo, and whether it is mirrored."""
        library, photos = self._library, self._library.draw(self._batch)
        chance = torch.rand(3, self._batch, device=photos.device)
        weights = library.label_weights[photos] + 1e-9
        label = (weights / torch.empty_like(weights).exponential_()).argmax(-1)
        proposal = (chance[0] * _PROPOSALS_A_PHOTO).long().clamp(max=_PROPOSALS_A_PHOTO - 1)
        is_proposed = (chance[1] < _PROPOSED_SHARE)[:, None]
        corners = torch.where(
            is_proposed, self.proposals[photos, proposal], library.labels.corners[photos, label]
        )
        sides = (corners[:, 2:] - corners[:, :2]).clamp(min=4)
        jitter = torch.where(is_proposed, _PROPOSAL_JITTER, _LABEL_JITTER)
        corners = corners + jitter * sides.repeat(1, 2) * torch.randn_like(corners)
        middles, sides = (
            (corners[:, :2] + corners[:, 2:]) / 2,
            (corners[:, 2:] - corners[:, :2]).clamp(min=4),
        )
        corners = torch.cat([middles - sides / 2, middles + sides / 2], 1)
        is_mirrored = chance[2] < 0.5
        # Crops are drawn at twice their size, so that large objects are shrunk without aliasing.
        steps = sides * (CONTEXT / (2 * self._side))
        steps[:, 0] *= torch.where(is_mirrored, -1, 1)
        pieces = views.one_piece(photos, middles - steps * self._side, steps, 2 * self._side)
        return pieces, views.Cameras.random(steps), corners, is_mirrored

    def _pictures(self, pieces: views.Pieces, cameras: views.Cameras) -> tuple[Tensor, Tensor]:
        """What the network sees, and the first few at full size for the teacher."""
        library = self._library
        large = views.render(
            pieces, library.pixels, library.starts, library.sizes, 2 * self._side, repeats_edge=True
        )
        small = cameras.photograph(functional.avg_pool2d(large, 2))
        return _as_input(small), large[: round(_SUMMARISED_SHARE * self._batch)].half()

    def _forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        with _in_bfloat16(pictures):
            maps = self.network(pictures)
            return maps[self._output].flatten(1), self._guess(maps[self._pooled].flatten(1))

    def step(self, share: float) -> Tensor:
        pieces, cameras, corners, is_mirrored = self._draw()
        pictures, large = self._fast_pictures(pieces, cameras)
        wanted = self._teachers.summarise(large)
        outputs, guess = self._fast_forward(pictures)
        labels = self._library.labels_of(pieces.photos[:, 0])
        summary_loss = _SUMMARY_WEIGHT * objectives.description_loss(guess[: len(wanted)], wanted)
        own = objectives.crop_losses(outputs, corners, labels, is_mirrored)
        losses = torch.cat([own, summary_loss[None]])
        losses.sum().backward()
        self._optimiser.step(share)
        return losses.detach()
