"""The simulation of partial quantile tensor regression, and every estimator on real tensors.

python -m benches.tensor_paper --repetitions 10 --data FOLDER
"""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
import quantensor as qt
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from quantensor.datasets import make_three_squares

from benches import paper, real_data
from benches.real_data import LEVELS
from benches.timing import geometric_mean, print_header, print_row

FIGURE_LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]
ROUGH = {"tol": 1e-3, "alpha_l1": 0}
METHODS = {
    "PQTR, true ranks": lambda rank: qt.PartialQuantileRegressor(ranks=rank),
    "PQTR, eigenvalue ratio": lambda _: qt.PartialQuantileRegressor(ranks="er"),
    "PQTR, cross-validated": lambda _: qt.PartialQuantileRegressor(refine=False),
    "CP": lambda rank: qt.CPRegressor(rank=rank, **ROUGH),
    "Tucker": lambda rank: qt.TuckerRegressor(ranks=rank, **ROUGH),
    "PCA": lambda _: qt.PCARegressor(),
}


def estimates(model: Any, args: argparse.Namespace, level: float, **design: Any) -> np.ndarray:
    def estimate(seed: int) -> np.ndarray:
        data = make_three_squares(**design, random_state=seed)
        return (
            model.set_params(quantile=level).fit(data.X, data.y, covariates=data.covariates).coef_
        )

    return np.array(
        Parallel(args.jobs)(delayed(estimate)(1000 + k) for k in range(args.repetitions))
    )


def truth(level: float, heterogeneous: bool) -> tuple[np.ndarray, int]:
    coef = make_three_squares(1, heterogeneous=heterogeneous, quantile=level).coef
    return coef, int(np.linalg.matrix_rank(coef))


def errors(args: argparse.Namespace) -> None:
    print_header("Design", "n", "Level", "Default", "PQTR, true ranks", "Ratio")
    ratios = []
    for heterogeneous, n, level in (
        (h, n, q) for h in (False, True) for n in (200, 1000) for q in LEVELS
    ):
        coef, rank = truth(level, heterogeneous)
        default, plain = (
            np.linalg.norm(
                estimates(model, args, level, n=n, heterogeneous=heterogeneous) - coef, axis=(1, 2)
            ).mean()
            / np.linalg.norm(coef)
            for model in (qt.PartialQuantileRegressor(), qt.PartialQuantileRegressor(ranks=rank))
        )
        ratios.append(default / plain)
        print_row(
            "heterogeneous" if heterogeneous else "homogeneous",
            n,
            level,
            default,
            plain,
            ratios[-1],
        )
    print_row("geometric mean", "", "", "", "", geometric_mean(ratios))


def figure(args: argparse.Namespace) -> None:
    canvas = Figure(figsize=(11, 7.4), layout="constrained")
    grid = canvas.subplots(
        len(FIGURE_LEVELS), 1 + len(METHODS), subplot_kw={"xticks": [], "yticks": []}
    )
    for row, level in zip(grid, FIGURE_LEVELS, strict=True):
        coef, rank = truth(level, heterogeneous=True)
        means = [
            estimates(m(rank), args, level, n=500, heterogeneous=True).mean(0)
            for m in METHODS.values()
        ]
        for axes, mean in zip(row, [coef, *means], strict=True):
            image = axes.imshow(mean, cmap="RdBu_r", vmin=-1.5, vmax=1.5)
        row[0].set_ylabel(f"level {level}")
    for axes, title in zip(grid[0], ["truth", *METHODS], strict=True):
        axes.set_title(title.replace(", ", ",\n"), fontsize=9)
    canvas.colorbar(image, ax=grid, shrink=0.5)
    args.figures.mkdir(parents=True, exist_ok=True)
    canvas.savefig(args.figures / "three_squares.png", dpi=80)


class ShiftedEnvelope(qt.EnvelopePLSRegressor):
    """The mean model plus a quantile of its residuals, so that the check loss can score it."""

    def __init__(self, quantile: float) -> None:
        super().__init__()
        self.level = quantile

    def fit(self, X: np.ndarray, y: np.ndarray) -> "ShiftedEnvelope":
        super().fit(X, y)
        self.intercept_ += np.quantile(y - self.predict(X), self.level)
        return self


def real(args: argparse.Namespace) -> None:
    """Held-out check loss over ridge's, with the seconds of one fit in brackets."""
    models = {
        "ridge": real_data.RidgeQuantile,
        "SparseLowRankRegressorCV": qt.SparseLowRankRegressorCV,
        "SparseLowRankRegressor": qt.SparseLowRankRegressor,
        "PartialQuantileRegressor": qt.PartialQuantileRegressor,
        "the same, refine=False": partial(qt.PartialQuantileRegressor, refine=False),
        "EnvelopePLSRegressor": ShiftedEnvelope,
        "CPRegressor": qt.CPRegressor,
        "TuckerRegressor": qt.TuckerRegressor,
        "PCARegressor": qt.PCARegressor,
    }
    tasks, ridge = list(real_data.tensors(args.data, list(real_data.TENSOR_FILES))), {}
    print_header("Estimator", *(task.name for task in tasks))
    for name, model in models.items():
        cells = []
        for task in tasks:
            start = time.perf_counter()
            losses = real_data.held_out_losses(task, model, args.splits, jobs=1)
            seconds = (time.perf_counter() - start) / len(LEVELS) / args.splits
            ratio = geometric_mean(losses / ridge.setdefault(task.name, losses))
            cells.append(f"{ratio:.2f} ({seconds:.2g} s)")
        print_row(name, *cells)


if __name__ == "__main__":
    paper.run(__doc__, [errors, figure], [real])
