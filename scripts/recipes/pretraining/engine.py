"""Any network's description as a PyTorch module with batch norms, and its optimiser."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from taylorboost.network.description import Network
from taylorboost.network.training.optimiser import NEWTON_SCHULZ

_NORM_MOMENTUM = 0.02
_BRANCH_GAIN = 0.5  # at first, of a new layer that another map is added to
_NEWTON_SCHULZ_STEPS = 5
_MOMENTUM = 0.93


class TorchNetwork(nn.Module):
    """Every layer but the outputs gets a batch norm. The outputs share their weights.

    The norms of the first `pretrained` layers are set so that they change nothing on `sample`.
    Pictures and maps are `[picture, channel, row, column]`.
    """

    def __init__(self, description: Network, sample: Tensor, pretrained: int) -> None:
        super().__init__()
        self.description, self.pretrained, self.wiring = description, pretrained, []
        self.kernels: Any = nn.ParameterList()
        self.norms: Any = nn.ModuleDict()
        self.biases: Any = nn.ParameterDict()
        outputs = sorted(description.outputs.values())
        for number, layer in enumerate(description.layers, 1):
            kernel = torch.from_numpy(layer.weights).permute(3, 2, 0, 1)
            kernel = kernel.contiguous(memory_format=torch.channels_last).clone()
            own = outputs[0] if number in outputs else number
            self.kernels.append(nn.Parameter(kernel, requires_grad=own == number))
            groups = len(layer.bias) if layer.is_depthwise else 1
            options = layer.stride, layer.padding, 1, groups
            self.wiring.append((own, layer.source, options, layer.skip, layer.relu))
            if number in outputs:
                self.biases[str(number)] = nn.Parameter(torch.from_numpy(layer.bias).clone())
            else:
                self.norms[str(number)] = nn.BatchNorm2d(len(layer.bias), momentum=_NORM_MOMENTUM)
        self.to(sample.device)
        self._match_norms(sample)

    def _convolved(self, number: int, maps: list[Tensor]) -> Tensor:
        own, source, options, _, _ = self.wiring[number - 1]
        return functional.conv2d(maps[source], self.kernels[own - 1], None, *options)

    def _finished(self, number: int, sums: Tensor, maps: list[Tensor]) -> Tensor:
        _, _, _, skip, relu = self.wiring[number - 1]
        if str(number) in self.norms:
            result = self.norms[str(number)](sums)
        else:
            result = sums.float() + self.biases[str(number)][:, None, None]
        if skip:
            added = maps[skip]
            if added.shape != result.shape:
                added = functional.interpolate(added, scale_factor=2).to(result.dtype)
            result = result + added
        return functional.relu(result) if relu else result

    @torch.no_grad()
    def _match_norms(self, sample: Tensor) -> None:
        maps = [sample]
        for number, layer in enumerate(self.description.layers, 1):
            if str(number) in self.norms:
                norm, kernel = self.norms[str(number)], self.kernels[number - 1]
                deviation, mean = torch.std_mean(self._convolved(number, maps), (0, 2, 3))
                if number <= self.pretrained:
                    norm.weight.copy_(deviation)
                    norm.bias.copy_(mean + torch.from_numpy(layer.bias).to(mean))
                elif layer.skip:
                    norm.weight.fill_(_BRANCH_GAIN)
                kernel.copy_(_unit_filters(kernel))
            maps.append(self._finished(number, self._convolved(number, maps), maps))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """Every map."""
        maps = [pictures]
        for number in range(1, len(self.wiring) + 1):
            maps.append(self._finished(number, self._convolved(number, maps), maps))
        return maps

    @torch.no_grad()
    def described(self) -> Network:
        """The description with the present weights, into which the norms are folded."""
        layers = {}
        for number, layer in enumerate(self.description.layers, 1):
            weights = self.kernels[self.wiring[number - 1][0] - 1].permute(2, 3, 1, 0)
            if str(number) in self.norms:
                norm = self.norms[str(number)]
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                weights, bias = weights * gain, norm.bias - norm.running_mean * gain
            else:
                bias = self.biases[str(number)]
            weights, bias = (each.contiguous().cpu().numpy().copy() for each in (weights, bias))
            layers[number] = dataclasses.replace(layer, weights=weights, bias=bias)
        return self.description.with_layers(layers)


def _unit_filters(kernel: Tensor) -> Tensor:
    return kernel / kernel.square().sum((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-12)


class _Muon:
    """Turns the dense filters along their orthogonalised momentum, and keeps them at length 1.

    A batch norm follows each, so only a filter's direction matters, and a rate is an angle.
    """

    def __init__(self, kernels: Sequence[Tensor], rates: Sequence[float]) -> None:
        self.kernels = list(kernels)
        self._filters = [kernel.data.permute(0, 2, 3, 1).flatten(1) for kernel in kernels]
        short, long = (max(pick(each.shape) for each in self._filters) for pick in (min, max))
        # All matrices lie in one block, short side first and filled with zeros.
        self._block = kernels[0].new_zeros(len(kernels), short, long)
        self._momentum = torch.zeros_like(self._block)
        self._views = []
        for page, filters in zip(self._block, self._filters):
            is_tall = len(filters) > filters.shape[1]
            self._views.append((page.T if is_tall else page)[: len(filters), : filters.shape[1]])
        gains = [max(len(each) / each.shape[1], 1) ** 0.5 for each in self._filters]
        self._rates = (torch.tensor(rates) * torch.tensor(gains)).to(self._block)[:, None, None]

    def step(self, share: float, renormalise: bool) -> None:
        self._block.zero_()
        gradients = [kernel.grad.permute(0, 2, 3, 1).flatten(1) for kernel in self.kernels]  # type: ignore[union-attr]
        torch._foreach_copy_(self._views, gradients)
        self._momentum.lerp_(self._block, 1 - _MOMENTUM)
        update = self._block.lerp(self._momentum, _MOMENTUM)
        update = (update / update.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).bfloat16()
        first, second, third = NEWTON_SCHULZ
        for _ in range(_NEWTON_SCHULZ_STEPS):
            gram = update @ update.mT
            update = first * update + (second * gram + third * gram @ gram) @ update
        torch.mul(update, self._rates * share, out=self._block)
        torch._foreach_sub_(self._filters, self._views)
        if renormalise:
            for kernel in self.kernels:
                kernel.copy_(_unit_filters(kernel))


class Optimiser:
    """Muon for the dense layers, and Adam for all else. Pretrained layers move more slowly."""

    NEW_ANGLE = 0.005  # radians a step, at the schedule's peak
    PRETRAINED_ANGLE = 0.0017
    ADAM_RATE = 1.5e-3
    LARGEST_GRADIENT = 10.0
    STEPS_BETWEEN_RENORMALISING = 16

    def __init__(self, network: TorchNetwork, others: Iterable[Tensor]) -> None:
        layers = network.description.layers
        dense = [n for n in map(int, network.norms) if not layers[n - 1].is_depthwise]
        angles = [
            self.PRETRAINED_ANGLE if n <= network.pretrained else self.NEW_ANGLE for n in dense
        ]
        self._muon = _Muon([network.kernels[n - 1] for n in dense], angles)
        self._parameters = [p for p in (*network.parameters(), *others) if p.requires_grad]
        turned = set(map(id, self._muon.kernels))
        rest = [parameter for parameter in self._parameters if id(parameter) not in turned]
        self._adam = torch.optim.Adam(rest, self.ADAM_RATE, betas=(0.9, 0.99), foreach=True)
        self._steps = 0

    @torch.no_grad()
    def step(self, share: float) -> None:
        """Follow the gradients at this share of the peak rates, and clear them."""
        torch.nn.utils.clip_grad_norm_(self._parameters, self.LARGEST_GRADIENT)
        self._steps += 1
        self._muon.step(share, self._steps % self.STEPS_BETWEEN_RENORMALISING == 0)
        self._adam.param_groups[0]["lr"] = self.ADAM_RATE * share
        self._adam.step()
        for parameter in self._parameters:
            parameter.grad = None
