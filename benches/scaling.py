"""How time and memory grow with the rows and the entries, on one thread and on Linux.

    python -m benches.scaling [--large]

Memory is the fit's peak beyond what the input and the imports took.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import quantensor as qt

from benches.timing import isolated, print_header, print_row

FIXED = {"alpha_l1": 0, "alpha_fused": 0}
# Each model with its usual shape, and one with ten times the coefficient's entries.
USUAL = {
    "LinearQuantileRegressor": (qt.LinearQuantileRegressor(), (5000, 10), (5000, 100)),
    "QuadraticRegressor": (qt.QuadraticRegressor(), (500, 30), (500, 97)),
    "SparseLowRankRegressor": (qt.SparseLowRankRegressor(), (300, 20, 20), (300, 63, 63)),
    "SparseLowRankRegressorCV": (qt.SparseLowRankRegressorCV(), (300, 12, 12), (300, 38, 38)),
    "PartialQuantileRegressor, rank 2": (
        qt.PartialQuantileRegressor(ranks=2),
        (500, 30, 30),
        (500, 95, 95),
    ),
    "EnvelopePLSRegressor, rank 2": (
        qt.EnvelopePLSRegressor(ranks=2),
        (500, 30, 30),
        (500, 95, 95),
    ),
    "CPRegressor, rank 1": (qt.CPRegressor(rank=1, **FIXED), (1000, 20, 20), (1000, 63, 63)),
    "TuckerRegressor, rank 1": (
        qt.TuckerRegressor(ranks=1, **FIXED),
        (1000, 20, 20),
        (1000, 63, 63),
    ),
    "PCARegressor, 10 components": (qt.PCARegressor(n_components=10), (300, 20, 20), (300, 63, 63)),
}
LARGE = [
    (qt.QuadraticRegressor(), (200_000, 20)),
    (qt.QuadraticRegressor(), (2000, 300)),
    (qt.QuadraticRegressor(), (1_000_000, 20)),
    (qt.QuadraticRegressor(), (5000, 500)),
    (qt.SparseLowRankRegressor(), (1000, 279, 279)),
]


def measure(model: Any, shape: tuple[int, ...]) -> str:
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    y = X.reshape(len(X), -1)[:, :4].sum(axis=1) + rng.standard_t(3, len(X))
    seconds, memory = isolated(partial(certified_fit, model, X, y))
    return f"{float(f'{seconds:.2g}'):g} s, {memory:.0f} MiB"


def certified_fit(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    model.fit(X, y)
    assert not hasattr(model, "dual_gap_") or model.dual_gap_ <= model.tol * model.objective_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="the large fits instead")
    if parser.parse_args().large:
        print_header("Estimator", "Shape of X", "Time and memory")
        for model, shape in LARGE:
            print_row(type(model).__name__, "×".join(map(str, shape)), measure(model, shape))
        return
    print_header("Estimator", "Usual shape", "Usual", "Ten times the rows", "Ten times the entries")
    for name, (model, usual, wider) in USUAL.items():
        shapes = usual, (10 * usual[0], *usual[1:]), wider
        print_row(name, "×".join(map(str, usual)), *(measure(model, shape) for shape in shapes))


if __name__ == "__main__":
    main()
