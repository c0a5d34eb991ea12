"""The shapes of the shipped networks, with the weights that they start from.

The backbone is MobileNetV4-Conv-Small (Qin et al., ECCV 2024) as Ross Wightman trained it on
ImageNet. The neck passes its maps down and up again, as in PANet (Liu et al., CVPR 2018).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from detector.inference.learned.maps import EDGES
from taylorboost.network.description import COLOURS, PIXEL_STEP, PIXEL_ZERO, Layer, Network

BACKBONE = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
BACKBONE_REVISION = "331fb803779522b685cf942e15f914fb6741c1eb"
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])  # red, green and blue, from 0 to 1
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225])
CROP_SIDE = 112  # pixels
SMALL_CROP_SIDE = 64
_BLOCKS = 2, 2, 6, 6  # in each stage of the backbone
_NORM_EPSILON = 1e-5
_HEAD_CHANNELS = 96
_FIRST_EDGE = 1.0  # the logarithm of one more than the distance in cells
_CROP_CELLS = 4  # across the backbone's last map of a crop


class Builder:
    """Collects layers. Each method returns the number of the map that it adds."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self._rng = np.random.default_rng(0)

    def channels(self, index: int) -> int:
        return len(self.layers[index - 1].bias) if index else COLOURS

    def add(self, layer: Layer) -> int:
        self.layers.append(layer)
        return len(self.layers)

    def random(
        self, source: int, outputs: int, size: int = 1, *, stride: int = 1, relu: bool = True,
        skip: int = 0, gain: float = 1.0,
    ) -> int:  # fmt: skip
        """A dense layer whose outputs are about `gain` times as large as its inputs."""
        shape = size, size, self.channels(source), outputs
        weights = self._rng.normal(0, gain / np.sqrt(np.prod(shape[:3])), shape).astype(np.float32)
        return self.add(Layer(weights, np.zeros(outputs, np.float32), source, stride, relu, skip))

    def cell_outputs(self, source: int, outputs: int) -> int:
        """At first they are the same in every cell, with a box of a usual size."""
        number = self.random(source, outputs, relu=False, gain=0.0)
        self.layers[-1].bias[:EDGES] = _FIRST_EDGE
        return number

    def residual(self, source: int) -> int:
        channels = self.channels(source)
        return self.random(self.random(source, channels, 3), channels, 3, skip=source, gain=0.3)


def _pretrained(
    builder: Builder, weights: dict[str, np.ndarray], convolution: str, norm: str, *,
    stride: int = 1, relu: bool = True, skip: int = 0,
) -> int:  # fmt: skip
    """Add one of the backbone's convolutions, with its batch norm folded in."""
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _NORM_EPSILON)
    kernel = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0) * gain
    bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
    if not builder.layers:  # it read standardised red, green and blue
        offset = (PIXEL_ZERO / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
        bias = bias + offset @ kernel.sum(axis=(0, 1))
        kernel = (kernel / (255 * PIXEL_STEP * IMAGENET_DEVIATION)[:, None])[:, :, ::-1]
    source = len(builder.layers)
    kernel, bias = (np.ascontiguousarray(each, np.float32) for each in (kernel, bias))
    return builder.add(Layer(kernel, bias, source, stride, relu, skip))


def _imagenet_weights() -> dict[str, np.ndarray]:
    return load_file(hf_hub_download(BACKBONE, "model.safetensors", revision=BACKBONE_REVISION))


def _backbone(
    builder: Builder, weights: dict[str, np.ndarray], depths: Sequence[int] = _BLOCKS
) -> list[int]:
    """With so many of each stage's blocks. Returns the last maps at the strides 4, 8, 16 and 32."""
    _pretrained(builder, weights, "conv_stem", "bn1", stride=2)
    ends = []
    for stage, blocks in enumerate(depths):
        for block in range(blocks):
            name, start = f"blocks.{stage}.{block}", len(builder.layers)
            stride = 1 if block else 2
            if f"{name}.conv.weight" in weights:
                _pretrained(builder, weights, f"{name}.conv", f"{name}.bn1", stride=stride)
            parts: dict[str, dict] = {
                "dw_start": {"relu": False},
                "pw_exp": {},
                "dw_mid": {"stride": stride},
                "pw_proj": {"relu": False, "skip": start if block else 0},
            }
            for part, options in parts.items():
                if f"{name}.{part}.conv.weight" in weights:
                    prefix = f"{name}.{part}"
                    _pretrained(builder, weights, f"{prefix}.conv", f"{prefix}.bn", **options)
        ends.append(len(builder.layers))
    return ends


def scanning_network(outputs: int) -> tuple[Network, int]:
    """So many outputs at the strides 8, 16 and 32. Also returns how many layers are pretrained."""
    builder = Builder()
    _, fine, middle, coarse = _backbone(builder, _imagenet_weights())
    pretrained, coarse = coarse, builder.random(coarse, 128)
    from_above = builder.random(coarse, 96, relu=False)
    middle = builder.residual(builder.random(middle, 96, skip=from_above))
    from_above = builder.random(middle, 64, relu=False)
    fine = builder.residual(builder.random(fine, 64, skip=from_above))
    middle = builder.residual(builder.random(fine, 96, 3, stride=2, skip=middle))
    coarse = builder.residual(builder.random(middle, 128, 3, stride=2, skip=coarse))
    named = {}
    for stride, source in ((8, fine), (16, middle), (32, coarse)):
        head = builder.random(source, _HEAD_CHANNELS, 3)
        named[f"cells_{stride}"] = builder.cell_outputs(head, outputs)
    return Network(tuple(builder.layers), named), pretrained


def _with_verdict(builder: Builder, wide: int, outputs: int) -> Network:
    """A learned filter stands in for the mean over the cells of the map `wide`."""
    channels = builder.channels(wide)
    mean = np.full((_CROP_CELLS, _CROP_CELLS, 1, channels), _CROP_CELLS**-2, np.float32)
    pooling = Layer(mean, np.zeros(channels, np.float32), wide, _CROP_CELLS, padded=False)
    verdict = builder.random(builder.add(pooling), outputs, relu=False, gain=0.1)
    return Network(tuple(builder.layers), {"crop": verdict})


def crop_network(outputs: int) -> Network:
    """So many outputs for a whole crop of `CROP_SIDE` pixels."""
    builder, weights = Builder(), _imagenet_weights()
    _backbone(builder, weights)
    wide = _pretrained(builder, weights, "blocks.4.0.conv", "blocks.4.0.bn1")
    return _with_verdict(builder, wide, outputs)


def _shortened(network: Network, blocks: int) -> tuple[Builder, list[int]]:
    """A base network's layers up to so many blocks at the stride 16, and the stages' last maps."""
    builder = Builder()
    ends = _backbone(builder, _imagenet_weights(), depths=(*_BLOCKS[:2], blocks))
    builder.layers = list(network.layers[: ends[-1]])
    return builder, ends


def small_scanning_network(base: Network, outputs: int) -> tuple[Network, int]:
    """With the strides 8 and 16, for small objects. Also returns how many layers are `base`'s."""
    builder, (_, fine, middle) = _shortened(base, blocks=4)
    pretrained = len(builder.layers)
    middle = builder.random(builder.random(middle, 96), 64, 3)
    from_above = builder.random(middle, 64, relu=False)
    fine = builder.residual(builder.random(fine, 64, skip=from_above))
    middle = builder.random(middle, 64, 3)
    named = {
        f"cells_{stride}": builder.cell_outputs(source, outputs)
        for stride, source in ((8, fine), (16, middle))
    }
    return Network(tuple(builder.layers), named), pretrained


def small_crop_network(base: Network, outputs: int) -> tuple[Network, int]:
    """For crops of `SMALL_CROP_SIDE` pixels. Also returns how many layers are `base`'s."""
    builder, (*_, last) = _shortened(base, blocks=6)
    return _with_verdict(builder, builder.random(last, 384), outputs), last
