"""Figures 1 and 2 and Table 1 of the TaylorBoost paper: 25 rounds on grey Haar responses."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from detector.inference.stage import Window
from scripts.pages import DOCS, table
from scripts.recipes.data import pictures
from taylorboost.boosting.booster import Booster, Derivatives, Floats
from taylorboost.boosting.classifier import MARGINS
from taylorboost.boosting.linear import Line, LineLearner, Standardising
from taylorboost.boosting.losses import LOSSES, Canonical, Logistic, Loss
from taylorboost.compute.threads import run_all, thread_count
from taylorboost.media.images import read_image
from taylorboost.media.plots import figure
from taylorboost.vision import haar
from taylorboost.vision.boxes import as_boxes
from taylorboost.vision.channels import CHANNEL_SETS
from taylorboost.vision.octaves import build_octaves
from taylorboost.vision.responses import Responses

ROUNDS = 25  # of boosting
FOLDS = 5  # of cross-validation
FEATURES = 2000  # random Haar features
ORDERS = ("grad", "quad")


class Problem(NamedTuple):
    values: Floats
    labels: NDArray[np.int64]
    folds: NDArray[np.int64]


def _shrunk(image: NDArray, size: tuple[int, int]) -> NDArray:
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA)


def _groups_of_duplicates(patches: NDArray) -> NDArray[np.int64]:
    """Patches are together if they, or their mirror images, correlate at 0.95 or more."""
    centred = patches - patches.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    centred /= np.linalg.norm(centred, axis=(1, 2), keepdims=True) + 1e-6
    plain, mirrored = (each.reshape(len(patches), -1) for each in (centred, centred[..., ::-1]))
    return connected_components((plain @ plain.T >= 0.95) | (plain @ mirrored.T >= 0.95))[1]


def _problem(
    positives: list[NDArray], sources: list[Path], negatives: int, size: tuple[int, int]
) -> Problem:
    rng = np.random.default_rng(0)
    patches = [_shrunk(image, size) for image in positives]
    groups = list(_groups_of_duplicates(np.array(patches)))
    for index, (path, share) in enumerate(
        zip(sources, np.array_split(range(negatives), len(sources)))
    ):
        image = read_image(path)
        for _ in share:
            largest = min(np.divide(image.shape[1::-1], size).min(), 6)
            width, height = (np.multiply(size, rng.uniform(min(largest, 1), largest))).astype(int)
            top, left = rng.integers(np.subtract(image.shape[:2], (height, width)) + 1)
            patches.append(_shrunk(image[top : top + height, left : left + width], size))
            groups.append(-1 - index)
    labels = np.repeat([1, -1], (len(positives), negatives))
    folds = np.empty(len(patches), int)
    for fold, (_, held) in enumerate(StratifiedGroupKFold(FOLDS).split(labels, labels, groups)):
        folds[held] = fold
    sheet = build_octaves(
        np.asarray(cv2.cvtColor(np.vstack(patches), cv2.COLOR_GRAY2BGR), np.uint8), 1
    )
    tables = Window(*size, *size).tables(
        sheet, as_boxes([(0, i * size[1], *size) for i in range(len(patches))])
    )
    features = haar.random_features(rng, FEATURES, *size, CHANNEL_SETS["grey"])
    features[:, -1] = 0  # plain responses, not divided by the contrast
    values = Responses(tables, features, (0, 0, 1, 1)).values(np.arange(len(patches))).T
    return Problem(Standardising.fit(values).transform(values), labels, folds)


def _problems(data: Path) -> dict[str, Any]:
    def crops(folder: str, part: Any = np.s_[:]) -> list[NDArray]:
        return [read_image(path)[part] for path in pictures(data / folder)]

    cars = crops("cars/train/positives")
    scenery = pictures(data / "backgrounds/no-people")
    faces = (
        crops("faces/train/cuhk-web", np.s_[8:40, 8:40])[:4500]
        + crops("faces/train/caltech-web", np.s_[6:30, 6:30])[:4500]
    )
    no_cars = pictures(data / "cars/train/negatives") + pictures(data / "graz02/train/background")
    return {
        "cars": (cars + [car[:, ::-1] for car in cars], no_cars, 10_000, (50, 20)),
        "faces": (faces, pictures(data / "backgrounds/no-faces"), 9000, (24, 24)),
        "pedestrians": (crops("pedestrians/train/positives")[:1000], scenery, 10_000, (20, 40)),
    }


def _wrong(problem: Problem, loss: Loss, order: str, held: list[int]) -> NDArray[np.bool_]:
    """Which rows are misjudged after training without these folds."""
    booster = Booster(
        loss, order, problem.labels, ~np.isin(problem.folds, held), max_change=1e3, tolerance=0.01
    )
    learner = LineLearner(problem.values, 0)
    for _ in range(ROUNDS):
        booster.step(learner)
    return booster.scores * problem.labels <= 0


def _errors(problem: Problem, name: str, order: str, tunes: bool) -> str:
    """The plain and the class-balanced error. Each fold's a* is chosen on the next fold."""
    wrong = np.zeros(len(problem.labels), bool)
    for fold in range(FOLDS):
        inner = (fold + 1) % FOLDS

        def inner_errors(margin: float, held: tuple[int, int] = (fold, inner)) -> int:
            return int(
                _wrong(problem, LOSSES[name](margin), order, [*held])[
                    problem.folds == held[1]
                ].sum()
            )

        loss = LOSSES[name](min(MARGINS, key=inner_errors) if tunes else 1.0)
        wrong |= _wrong(problem, loss, order, [fold]) & (problem.folds == fold)
    balanced = (wrong[problem.labels > 0].mean() + wrong[problem.labels < 0].mean()) / 2
    return f"{100 * wrong.mean():.2f} ({100 * balanced:.1f})"


class _Unweighted(LineLearner):
    """Fits Newton's step −g/w by plain least squares, as LogitBoost would without its weights."""

    def fit(self, derivatives: Derivatives, output: Floats) -> Line:
        gradient, weight, importance = derivatives.values
        values = np.stack([gradient / np.maximum(weight, 1e-6), np.ones_like(weight), importance])
        return super().fit(derivatives._replace(values=values), output)


def _draw_figures(faces: Problem) -> None:
    with figure(DOCS / "pictures/method.png", 2) as (risks, losses):
        for label, kind in (("with weights", LineLearner), ("without", _Unweighted)):
            booster = Booster(Logistic(), "quad", faces.labels, max_change=1e3, tolerance=0.01)
            learner = kind(faces.values, 0)
            risks.plot(
                [booster.risk()] + [booster.step(learner) and booster.risk() for _ in range(100)],
                label=label,
            )
        risks.set(title="Figure 1: LogitBoost on the faces", xlabel="round", ylabel="risk")
        v = np.linspace(-3, 3, 300)
        for name, loss in LOSSES.items():
            losses.plot(v, loss().value(v), label=name, linewidth=3 if name == "laplace" else 1.2)
        losses.set(
            title="Figure 2: the losses at a = 1", xlabel="margin v", ylabel="φ(v)", ylim=(0, 4)
        )
        risks.legend()
        losses.legend()


def figures_and_table(data: Path) -> str:
    rows = [
        (name, tunes)
        for name, kind in LOSSES.items()
        for tunes in (False, True)
        if not tunes or issubclass(kind, Canonical)
    ]
    cells: list[list[str]] = [[f"{name} at a*" if tunes else name] for name, tunes in rows]
    for title, parts in _problems(data).items():
        problem = _problem(*parts)
        if title == "faces":
            _draw_figures(problem)
        jobs = [
            (problem, name, order, tunes)
            for (name, tunes), order in itertools.product(rows, ORDERS)
        ]
        errors = iter(run_all(lambda job: _errors(*job), jobs, thread_count(None)))
        for row in cells:
            row += itertools.islice(errors, len(ORDERS))
    return table(
        [
            "loss",
            *(f"{kind}, {order}" for kind in ("cars", "faces", "pedestrians") for order in ORDERS),
        ],
        cells,
    )
