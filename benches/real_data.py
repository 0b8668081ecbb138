"""The real data sets, read from a folder that the user names. They are not part of the project.

The folder holds `uci/*.csv` and `tensor/*.npz`; docs/accuracy.md lists the files and their sources.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from quantensor.losses import check_loss
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold

LEVELS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Task:
    name: str
    X: np.ndarray
    y: np.ndarray
    ordered: bool = False  # neighbouring rows are related, so they are split in blocks

    def splits(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        order = np.arange(len(self.y))
        if not self.ordered:
            order = np.random.default_rng(2027).permutation(order)
        return [(order[train], order[test]) for train, test in KFold(5).split(order)][:count]


def tables(folder: Path) -> Iterator[Task]:
    """The nine tasks of the paper's Table 3, in raw units."""
    for name, file, features, response in [
        ("breast cancer", "wpbc", np.r_[:32], "time"),
        ("sale price", "residential_building", np.r_[5:31], "sales_price"),
        ("construction cost", "residential_building", np.r_[5:31], "construction_cost"),
        ("real estate", "real_estate", np.r_[:6], "price_per_unit_area"),
        ("forest fires", "forest_fires", np.r_[:2, 4:12], "area"),
        ("music, latitude", "music_origin", np.r_[:68], "latitude"),
        ("music, longitude", "music_origin", np.r_[:68], "longitude"),
        ("Beijing PM2.5", "beijing_aotizhongxin_daily", np.r_[3:13], "PM2.5"),
        ("red wine", "wine_quality_red", np.r_[:11], "quality"),
    ]:
        table = pd.read_csv(folder / "uci" / f"{file}.csv")
        yield Task(name, table.iloc[:, features].to_numpy(float), table[response].to_numpy(float))


TENSOR_FILES = {
    "fMRI": ("development_fmri_age", False),
    "sugar": ("sugar_fluorescence", True),
    "Beijing days": ("beijing_day_matrix", True),
    "EEG": ("eeg_alcoholism", False),
    "Beijing stations": ("beijing_station_tensor", True),
}


def tensors(folder: Path, names: list[str]) -> Iterator[Task]:
    for name in names:
        file, ordered = TENSOR_FILES[name]
        with np.load(folder / "tensor" / f"{file}.npz") as arrays:
            yield Task(name, arrays["X"], arrays["y"], ordered)


class RidgeQuantile:
    """Cross-validated ridge on the flat tensor, plus a quantile of its leave-one-out residuals."""

    def __init__(self, quantile: float) -> None:
        self.quantile = quantile

    def fit(self, X: np.ndarray, y: np.ndarray) -> "RidgeQuantile":
        flat = X.reshape(len(X), -1).astype(float)
        alphas = np.logspace(-6, 2, 33) * flat.var(axis=0).sum()
        self.ridge = RidgeCV(alphas, scoring="neg_mean_squared_error", store_cv_results=True)
        left_out = self.ridge.fit(flat, y).cv_results_[:, list(alphas).index(self.ridge.alpha_)]
        self.shift = np.quantile(y - left_out, self.quantile)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.ridge.predict(X.reshape(len(X), -1)) + self.shift


def held_out_losses(task: Task, make: Callable[..., Any], splits: int, jobs: int) -> np.ndarray:
    """The mean held-out check loss at each of `LEVELS`, for the model `make(quantile=level)`."""

    def loss(level: float, train: np.ndarray, test: np.ndarray) -> float:
        predictions = make(quantile=level).fit(task.X[train], task.y[train]).predict(task.X[test])
        return check_loss(task.y[test] - predictions, level).mean()

    calls = (delayed(loss)(level, *split) for level in LEVELS for split in task.splits(splits))
    return np.reshape(Parallel(jobs)(calls), (len(LEVELS), -1)).mean(axis=1)
