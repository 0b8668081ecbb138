"""Default calls on real data beside LightGBM, and the lasso search beside R's conquer.

    pip install lightgbm
    python -m benches.defaults --data FOLDER [--seed 1] [search single partial smooth lasso]

Both sides run on one thread with their best kernels, and the times are CPU seconds.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

# OpenBLAS reads it once, as it loads.
os.environ.pop("OPENBLAS_CORETYPE", None)

import lightgbm
import numpy as np
import pandas as pd
import quantensor as qt
from quantensor.losses import check_loss
from threadpoolctl import threadpool_limits

from benches.real_data import Task
from benches.timing import geometric_mean, print_header, print_row

LEVELS = [0.1, 0.5, 0.9]
MOST_ROWS = 6000
# The file and its response.
TABLES = {
    "yacht": "resistance",
    "energy_efficiency": "heating_load",
    "concrete": "strength",
    "insurance": "charges",
    "airfoil": "sound_level",
    "abalone": "rings",
    "power_plant": "output",
    "california_housing": "median_house_value",
    "bike_hourly": "cnt",
    "communities_crime": "violent_crime",
}
SERIES = "bike_day_matrix beijing_day_matrix metro_traffic_week cmapss_fd001 la_traffic_speed"
SAMPLES = "orange_juice_nir isomap_face_pose development_fmri_age"
# The estimator for tables, and the one for matrices.
CALLS = {
    "search": (qt.QuadraticRegressorCV, qt.SparseLowRankRegressorCV),
    "single": (qt.QuadraticRegressor, qt.SparseLowRankRegressor),
    "partial": (None, qt.PartialQuantileRegressor),
    "smooth": (qt.SmoothInteractionRegressor, None),
}
CONQUER = """
rows <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE)); library(conquer); set.seed(1)
seconds <- system.time(fit <- conquer.cv.reg(rows[, -1], rows[, 1], penalty = commandArgs(TRUE)[2]))
cat(seconds[["user.self"]], fit$coeff.min[-1])
"""

Predict = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def tasks(folder: Path) -> Iterator[Task]:
    for name, response in TABLES.items():
        frame = pd.read_csv(folder / "tables" / f"{name}.csv").dropna()
        y = frame.pop(response).to_numpy(float)
        columns = pd.get_dummies(frame.drop(columns="dteday", errors="ignore"), drop_first=True)
        yield Task(name, columns.to_numpy(float), y)
    for name in [*SERIES.split(), "sugar_fluorescence", *SAMPLES.split()]:
        with np.load(folder / "tensor" / f"{name}.npz") as arrays:
            yield Task(name, arrays["X"].astype(float), arrays["y"], name not in SAMPLES.split())


def boosted(X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The last fifth of the rows set the number of trees, which are then grown on all."""
    X, new, cut = X.reshape(len(X), -1), new.reshape(len(new), -1), int(0.8 * len(y))
    wide = X.shape[1] > 100
    options = {"objective": "quantile", "learning_rate": 0.05, "num_leaves": 15, "verbose": -1}
    options |= {"min_data_in_leaf": 10, "max_bin": 63 if wide else 255, "num_threads": 1}
    options["feature_fraction"] = float(np.clip(30 / X.shape[1], 0.05, 1))

    def at(level: float) -> np.ndarray:
        own, stop = options | {"alpha": level}, lightgbm.early_stopping(50, verbose=False)
        early, late = lightgbm.Dataset(X[:cut], y[:cut]), lightgbm.Dataset(X[cut:], y[cut:])
        trees = lightgbm.train(own, early, 2000, [late], callbacks=[stop]).best_iteration
        return lightgbm.train(own, lightgbm.Dataset(X, y), trees).predict(new)

    return np.sort(np.column_stack([at(level) for level in LEVELS]))


def ours(kind: type, X: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    return kind(quantile=LEVELS, n_jobs=1).fit(X, y).predict(new)


def measure(predict: Predict, task: Task, seed: int) -> tuple[float, float, float]:
    """The seconds, and on the last quarter of the rows the loss and the 80% band's coverage."""
    count = len(task.y)
    order = np.arange(count) if task.ordered else np.random.default_rng(seed).permutation(count)
    train, test = order[: 3 * count // 4][-MOST_ROWS:], order[3 * count // 4 :]
    arrays, start = (task.X[train], task.y[train], task.X[test]), time.process_time()
    residuals = (task.y[test, None] - predict(*arrays)).T
    seconds = time.process_time() - start
    loss = np.mean([check_loss(*pair) for pair in zip(residuals, LEVELS, strict=True)])
    return seconds, loss, np.mean((residuals[0] >= 0) & (residuals[-1] <= 0))


def beside_boosting(folder: Path, calls: list[str], seed: int) -> None:
    rows: dict[str, list[tuple[str, float, float, float, float]]] = {call: [] for call in calls}
    for task in tasks(folder):
        rival_seconds, rival_loss, _ = measure(boosted, task, seed)
        for call in calls:
            if kind := CALLS[call][task.X.ndim > 2]:
                seconds, loss, covered = measure(partial(ours, kind), task, seed)
                ratios = rival_seconds / seconds, loss / rival_loss
                rows[call].append((task.name, seconds, *ratios, covered))
    for call, found in rows.items():
        print_header(call, "Seconds", "× LightGBM", "Loss / LightGBM's", "80% band")
        for row in found:
            print_row(*row)
        print_row(
            "Mean", *(geometric_mean(column) for column in list(zip(*found, strict=True))[1:])
        )


def beside_conquer(seed: int) -> None:
    """Ten true columns and t(3) errors. Errors are over that of a fit told the true columns."""
    print_header("Lasso search", "Seconds", "Error", "conquer", "Seconds", "Error")
    rng = np.random.default_rng(seed)
    for shape in (150, 500), (200, 2000), (500, 1000), (5000, 50):
        X, coef = rng.standard_normal(shape), np.zeros(shape[1])
        coef[:10] = rng.choice([-1, 1], 10) * rng.uniform(1, 2, 10)
        y = X @ coef + rng.standard_t(3, len(X))
        told = np.linalg.norm(qt.LinearQuantileRegressor().fit(X[:, :10], y).coef_ - coef[:10])
        start = time.process_time()
        found = qt.LinearQuantileRegressorCV().fit(X, y).coef_
        own = time.process_time() - start, np.linalg.norm(found - coef) / told
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            np.savetxt(file.name, np.column_stack([y, X]), delimiter=",")
            for penalty in "lasso", "scad":
                command = ["Rscript", "-e", CONQUER.replace("\n", ";")[1:], file.name, penalty]
                environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
                answer = np.array(subprocess.check_output(command, env=environment).split(), float)
                error = np.linalg.norm(answer[1:] - coef) / told
                print_row("×".join(map(str, shape)), *own, penalty, answer[0], error)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", default=[*CALLS, "lasso"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with threadpool_limits(1):
        if chosen := [call for call in args.calls if call != "lasso"]:
            beside_boosting(args.data, chosen, args.seed)
        if "lasso" in args.calls:
            beside_conquer(args.seed)
