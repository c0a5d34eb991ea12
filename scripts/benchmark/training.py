"""Training a detector for one's own objects: its accuracy, its time and its memory."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from detector.annotations import read_dataset
from detector.annotations.scenes import Scene
from detector.evaluation.metrics import Curve
from detector.model import Model
from detector.training.augment import Variation
from detector.training.learned import heads, trainer
from detector.training.learned.losses import ScanningObjective
from detector.training.learned.photos import keep_scenes
from detector.training.learned.sources import MosaicConfig, MosaicSource
from scripts.benchmark import peers
from scripts.benchmark.clocks import best_time, python
from scripts.benchmark.detecting import mean_ap, outcomes_of, scenes_for
from scripts.benchmark.stages import ablations
from scripts.pages import table
from taylorboost.compute.blas import single_threaded
from taylorboost.compute.threads import thread_count
from taylorboost.media.spool import spooling
from taylorboost.network.description import Network
from taylorboost.network.training.loop import Training
from taylorboost.storage.records import csv_line, write_lines

_SETS = "potholes", "hard-hats", "wildlife", "cards", "football", "signs", "fruit", "raccoons"
_LONGER_SETS = "potholes", "hard-hats", "wildlife"
_LONGER_EFFORT = 6
_MANY_PHOTOS = 50_000
_TIMED_STEPS = 30


def _as_table(scenes: Sequence[Scene], names: Sequence[str], path: Path) -> Path:
    def rows() -> Iterator[str]:
        yield "image,x,y,w,h,label"
        for scene in scenes:
            for box, class_id in zip(scene.boxes.tolist(), scene.class_id):
                yield csv_line([scene.name, *box, names[class_id]])

    write_lines(rows(), path)
    return path


def _row(data: Path, source: Path, tests: Path, *options: Any) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        usage = python("-m", "detector.train", source, "-o", f"{folder}/model.npz", *options)
        model = Model.load(f"{folder}/model.npz")
    scenes = scenes_for(tests, model.names)
    own, _, boosted = ablations(model).values()
    outcomes, ms = outcomes_of(boosted, scenes)
    tested = Curve.of(outcomes).at_threshold(model.threshold)
    return [
        mean_ap(outcomes),
        mean_ap(outcomes_of(own, scenes)[0]),
        "{precision:.2f}, {recall:.2f}".format(**model.notes),
        "{:.2f}, {:.2f}".format(*tested),
        round(usage.seconds),
        usage.megabytes,
        ms,
        outcomes_of(peers.yolox(data), scenes)[1] / ms,
    ]


_HEADING = (
    "set", "mean AP", "by the scanning network's own score", "precision and recall, as reported",
    "as tested", "seconds to train", "MB", "ms a picture", "YOLOX-Nano's time over ours",
)  # fmt: skip


def own_objects(data: Path) -> str:
    own = data / "own"
    rows = [[name, *_row(data, own / name / "train", own / name / "test")] for name in _SETS]
    rows.append(["cells", *_row(data, data / "cells", data / "cells")])
    with tempfile.TemporaryDirectory() as folder:
        raccoons = read_dataset(own / "raccoons/train")
        few = _as_table(raccoons.scenes[::5], raccoons.names, Path(folder, "few.csv"))
        rows.append(["30 raccoons", *_row(data, few, own / "raccoons/test")])
    return table(_HEADING, rows)


def longer(data: Path) -> str:
    folders = {name: data / "own" / name for name in _LONGER_SETS}
    options = "--effort", _LONGER_EFFORT
    rows = ([n, *_row(data, f / "train", f / "test", *options)] for n, f in folders.items())
    return table(_HEADING, rows)


def many_photos(data: Path) -> str:
    """Links to the same few photos, under many names."""
    potholes = read_dataset(data / "own/potholes/train")
    with tempfile.TemporaryDirectory() as folder:
        scenes = []
        for index in range(_MANY_PHOTOS):
            scene, link = (
                potholes.scenes[index % len(potholes.scenes)],
                Path(folder, f"{index}.jpg"),
            )
            link.symlink_to(scene.name)
            scenes.append(Scene(link, scene.boxes))
        labels = _as_table(scenes, potholes.names, Path(folder, "boxes.csv"))
        usage = python("-m", "detector.train", labels, "-o", f"{folder}/model.npz")
    return f"{_MANY_PHOTOS:,} photos take {usage.seconds:.0f} seconds and {usage.megabytes:,} MB."


def _pytorch_rate(network: Network, side: int, dtype_name: str, threads: int) -> float:
    """Pictures a second, on one ready batch and with a trivial loss."""
    import torch
    from torch.nn import functional

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    config, parameters = trainer.SCANNING, []
    for number, layer in enumerate(network.layers, 1):
        weights = torch.tensor(layer.weights).permute(3, 2, 0, 1)
        pair = weights.contiguous(memory_format=torch.channels_last), torch.tensor(layer.bias)
        is_trained = network.stride(number) > config.frozen_stride
        parameters.append([each.requires_grad_(is_trained) for each in pair])
    trained = [each for pair in parameters for each in pair if each.requires_grad]
    optimiser = torch.optim.AdamW(trained, 1e-6, fused=True)
    batch = torch.randn(config.passes * config.pictures, 3, side, side)
    batch = batch.contiguous(memory_format=torch.channels_last)

    def step() -> None:
        maps = [batch]
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype_name == "bfloat16"):
            for layer, (weights, bias) in zip(network.layers, parameters):
                groups = len(bias) if layer.is_depthwise else 1
                result = functional.conv2d(
                    maps[layer.source], weights, bias, layer.stride, layer.padding, groups=groups
                )
                if layer.skip:
                    added = maps[layer.skip]
                    result += (
                        added
                        if added.shape == result.shape
                        else functional.interpolate(added, scale_factor=2)
                    )
                maps.append(result.relu_() if layer.relu else result)
        torch.stack(
            [maps[index].float().square().mean() for index in network.outputs.values()]
        ).sum().backward()
        optimiser.step()
        optimiser.zero_grad()

    return len(batch) / best_time(step, budget=8)


def beside_pytorch(data: Path) -> str:
    dataset, threads = read_dataset(data / "own/potholes/train"), thread_count(None)
    network, config = (
        heads.scanning_start(heads.starting_model(None), dataset.names),
        MosaicConfig(zoom=1),
    )
    with spooling() as spool, single_threaded():
        photos = keep_scenes(dataset.scenes, np.ones(len(dataset.scenes)), spool, threads).photos
        source, objective = (
            MosaicSource(photos, config, Variation()),
            ScanningObjective(network, config.side),
        )
        training = Training(network, source, objective, trainer.SCANNING, threads)
        training.step(source)
        start = time.perf_counter()
        for _ in range(_TIMED_STEPS):
            training.steps_done = 0  # its schedule has only a few steps
            training.step(source)
    pictures = _TIMED_STEPS * trainer.SCANNING.passes * trainer.SCANNING.pictures
    rates = {"TaylorBoost": pictures / (time.perf_counter() - start)}
    for name in ("bfloat16", "float32"):
        rates[f"PyTorch in {name}"] = _pytorch_rate(network, config.side, name, threads)
    rows = ((name, round(rate), rates["TaylorBoost"] / rate) for name, rate in rates.items())
    return table(["", "pictures a second", "ours over that"], rows)
