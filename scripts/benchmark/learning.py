"""Training the estimator on tables, and the recognizer."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from recognizer.recognizer import Recognizer
from scripts.benchmark.clocks import best_time, call_on_each, python
from scripts.pages import table
from scripts.recipes.data import pictures
from taylorboost import TaylorBoostClassifier
from taylorboost.compute.threads import thread_count
from taylorboost.media.images import read_image


def _tables() -> dict[str, tuple[Any, Any]]:
    x, y = datasets.make_hastie_10_2(n_samples=125_000, random_state=0)
    return {
        "1,000 × 20": datasets.make_classification(21_000, 20, n_informative=8, random_state=0),
        "digits, 1,400 × 64, ten classes": datasets.load_digits(return_X_y=True),
        "10,000 × 100": datasets.make_classification(30_000, 100, n_informative=30, random_state=0),
        "Hastie, 100,000 × 10": (x, y > 0),
        "1,000,000 × 28": datasets.make_classification(
            1_200_000, 28, n_informative=16, random_state=0
        ),
    }


def estimator(_: Path) -> str:
    from lightgbm import LGBMClassifier

    rows = []
    for (title, (x, y)), count in zip(_tables().items(), (1000, 1400, 10_000, 100_000, 1_000_000)):
        fit_x, test_x, fit_y, test_y = train_test_split(x, y, train_size=count, random_state=0)
        for depth in (1, 2, 3):
            models = (
                TaylorBoostClassifier(max_depth=depth),
                HistGradientBoostingClassifier(max_depth=depth, early_stopping=False),
                LGBMClassifier(
                    max_depth=depth, num_leaves=2**depth, n_jobs=thread_count(None), verbose=-1
                ),
            )
            fits = [best_time(functools.partial(model.fit, fit_x, fit_y), 0.3) for model in models]
            predictions = [
                best_time(functools.partial(model.predict, test_x), 0.1) for model in models
            ]
            accuracies = [model.score(test_x, test_y) for model in models]
            rows.append(
                [
                    title,
                    depth,
                    *accuracies,
                    fits[0],
                    min(fits[1:]) / fits[0],
                    min(predictions[1:]) / predictions[0],
                ]
            )
    heading = ["table", "depth", "accuracy", "scikit-learn's", "LightGBM's", "seconds to fit"]
    return table([*heading, "fit, faster peer over ours", "predict, the same"], rows)


def recognizer(data: Path) -> str:
    photos = [read_image(path) for path in pictures(data / "graz02/test/bike")[:20]]
    sift = cv2.SIFT.create()
    with tempfile.TemporaryDirectory() as name:
        model, rows = Path(name, "model.npz"), []
        for copies in (1, 4):
            folders = [Path(name, f"{kind}{copies}") for kind in ("bike", "background")]
            for folder, kind in zip(folders, ("bike", "background")):
                folder.mkdir()
                for index, path in enumerate(pictures(data / "graz02/train" / kind) * copies):
                    (folder / f"{index}.jpg").symlink_to(path)
            usage = python("-m", "recognizer.train", *folders, "-o", model)
            loaded = Recognizer.load(model)
            ours = best_time(functools.partial(call_on_each, loaded.predict, photos))
            theirs = best_time(
                lambda: [sift.detectAndCompute(photo, np.empty(0)) for photo in photos]
            )
            rows.append(
                [
                    300 * copies,
                    usage.seconds,
                    usage.megabytes,
                    1000 * ours / len(photos),
                    ours / theirs,
                ]
            )
    return table(["photos", "seconds to train", "MB", "ms to predict", "times OpenCV's SIFT"], rows)
