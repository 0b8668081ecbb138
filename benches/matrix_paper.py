"""Figures 1-3 and Tables 1-3 of Lu, Zhu and Lian, beside the published numbers.

    python -m benches.matrix_paper --repetitions 20 --data FOLDER

Without `--data`, the real-data tables are left out. Figures go to docs/figures.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from quantensor import (
    LinearQuantileRegressor,
    QuadraticRegressor,
    QuadraticRegressorCV,
    SparseLowRankRegressor,
    SparseLowRankRegressorCV,
)
from quantensor.datasets import make_quadratic
from sklearn.ensemble import HistGradientBoostingRegressor

from benches import paper, real_data
from benches.real_data import LEVELS
from benches.timing import geometric_mean, print_header, print_row, timed

SIZES = (30, 50, 70)
AS_PUBLISHED = {"refine": False, "fit_intercept": False, "standardize": False}
MODELS: dict[str, dict[str, Any]] = {
    "nuclear": AS_PUBLISHED | {"alpha_l1": 0},
    "lasso": AS_PUBLISHED | {"alpha_nuclear": 0},
    "both": AS_PUBLISHED,
    "both, `refine=False`": {"refine": False},
    "default": {},
}
# Errors at p = 30, 50, 70 for median regression, then for mean regression.
TABLE_1 = {
    ("normal", "nuclear"): ("0.60 / 1.21 / 2.72", "0.62 / 1.81 / 3.28"),
    ("normal", "lasso"): ("0.58 / 1.81 / 4.83", "0.52 / 2.37 / 4.85"),
    ("normal", "both"): ("0.43 / 0.82 / 1.64", "0.38 / 0.74 / 1.55"),
    ("t3", "nuclear"): ("0.75 / 1.49 / 3.03", "0.88 / 2.02 / 3.40"),
    ("t3", "lasso"): ("0.73 / 2.19 / 5.07", "0.88 / 2.59 / 4.98"),
    ("t3", "both"): ("0.52 / 1.00 / 1.88", "0.60 / 1.07 / 1.90"),
}
TABLE_2 = {
    "both": (MODELS["both"], "68.71 / 144.36 / 322.69"),
    "lasso": (MODELS["lasso"], "24.58 / 36.81 / 113.46"),
    "least squares": (MODELS["both"] | {"loss": "squared_error"}, "86.38 / 168.65 / 236.29"),
    "default": ({}, ""),
    "default, two threads": ({"n_jobs": 2}, ""),
}
# Test errors of the lasso and of both penalties at the three levels, in the order of `tables`.
TABLE_3 = [
    ((1.46, 2.54, 1.89), (0.93, 1.22, 0.81)),
    ((0.18, 0.21, 0.08), (0.11, 0.09, 0.07)),
    ((0.21, 0.10, 0.07), (0.14, 0.06, 0.04)),
    ((2.34, 2.85, 2.55), (2.03, 2.72, 2.37)),
    ((0.28, 0.58, 0.54), (0.28, 0.53, 0.52)),
    ((1.91, 0.68, 1.23), (0.97, 0.56, 0.44)),
    ((2.72, 1.31, 1.23), (1.47, 1.14, 0.98)),
    ((0.12, 0.12, 0.09), (0.10, 0.10, 0.08)),
    ((0.20, 0.26, 0.22), (0.19, 0.24, 0.21)),
]
FIGURES = {
    1: ("n", (300, 500, 700), {"p": 30, "density": 0.5}),
    2: ("p", SIZES, {"density": 0.3}),
    3: ("density", (0.3, 0.5, 0.7, 0.9, 1.0), {"p": 30}),
}


def error(parameters: dict[str, Any], design: dict[str, Any], seed: int) -> float:
    data = make_quadratic(**design, random_state=seed)
    model = QuadraticRegressorCV(quantile=design.get("quantile", 0.5), **parameters)
    difference = model.fit(data.X, data.y).coef_ - data.coef
    difference[0, 0] += model.intercept_
    return float(np.linalg.norm(difference))


def errors(args: argparse.Namespace, parameters: dict[str, Any], **design: Any) -> np.ndarray:
    seeds = range(1000, 1000 + args.repetitions)
    return np.array(Parallel(args.jobs)(delayed(error)(parameters, design, s) for s in seeds))


def by_size(values: Any) -> str:
    return " / ".join(f"{value:.2f}" for value in values)


def table_1(args: argparse.Namespace) -> None:
    print_header("Errors", "Model", "Median", "Published", "Mean", "Published")
    for noise in "normal", "t3":
        for name, model in MODELS.items():
            median, mean = (
                by_size(
                    errors(args, model | {"loss": loss}, p=p, noise=noise).mean() for p in SIZES
                )
                for loss in ("quantile", "squared_error")
            )
            published = TABLE_1.get((noise, name), ("", ""))
            print_row(noise, name, median, published[0], mean, published[1])


def table_2(_: argparse.Namespace) -> None:
    print_header("Five-fold search", "Seconds", "Published")
    samples = [make_quadratic(p=p) for p in SIZES]
    for name, (parameters, published) in TABLE_2.items():
        fit = QuadraticRegressorCV(**parameters).fit
        print_row(name, by_size(timed(partial(fit, d.X, d.y), 4)[1] for d in samples), published)


def ratio_table(args: argparse.Namespace, tasks: Any, models: dict[str, Any], ratios: Any) -> None:
    """Each of `ratios` names two models, whose held-out losses are divided."""
    print_header("Task", *(f"{top} / {bottom}" for top, bottom in ratios))
    rows = []
    for task in tasks:
        loss = {
            k: real_data.held_out_losses(task, m, args.splits, args.jobs) for k, m in models.items()
        }
        rows.append([geometric_mean(loss[top] / loss[bottom]) for top, bottom in ratios])
        print_row(task.name, *rows[-1])
    print_row("geometric mean", *map(geometric_mean, zip(*rows, strict=True)))


def table_3(args: argparse.Namespace) -> None:
    print(
        "\nPublished, both / lasso:", by_size(geometric_mean(np.divide(b, a)) for a, b in TABLE_3)
    )
    models = {
        "lasso": partial(QuadraticRegressorCV, refine=False, alpha_nuclear=0),
        "both": partial(QuadraticRegressorCV, refine=False),
        "default": QuadraticRegressorCV,
        "auto": QuadraticRegressor,
        "linear": LinearQuantileRegressor,
        "boosting": partial(HistGradientBoostingRegressor, loss="quantile"),
    }
    ratios = [
        ("both", "lasso"),
        ("default", "linear"),
        ("default", "boosting"),
        ("auto", "default"),
    ]
    ratio_table(args, real_data.tables(args.data), models, ratios)


def matrices(args: argparse.Namespace) -> None:
    models = {
        "default": SparseLowRankRegressorCV,
        "auto": SparseLowRankRegressor,
        "ridge": real_data.RidgeQuantile,
    }
    tasks = real_data.tensors(args.data, ["fMRI", "sugar", "Beijing days"])
    ratio_table(args, tasks, models, [("default", "ridge"), ("auto", "default")])


def figures(args: argparse.Namespace) -> None:
    for number, (varied, values, fixed) in FIGURES.items():
        figure = Figure(figsize=(9, 2.8), layout="constrained")
        for axes, level in zip(figure.subplots(1, 3, sharey=True), LEVELS, strict=True):
            for name in "lasso", "both", "default":
                designs = [fixed | {varied: value, "quantile": level} for value in values]
                found = np.array([errors(args, MODELS[name], sigma=3, **d) for d in designs])
                axes.errorbar(
                    values, found.mean(1), found.std(1), marker="o", capsize=3, label=name
                )
            axes.set(title=f"quantile {level}", xlabel=varied, xticks=values)
        figure.axes[0].set(ylabel="estimation error", ylim=0)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
        args.figures.mkdir(parents=True, exist_ok=True)
        figure.savefig(args.figures / f"matrix_paper_{number}.png", dpi=100)


if __name__ == "__main__":
    paper.run(__doc__, [table_1, table_2, figures], [table_3, matrices])
