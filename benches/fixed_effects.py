"""Fixed effects against HiGHS on the dual programme, and the memory of a large fit.

python -m benches.fixed_effects [--large]
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from quantensor import LinearQuantileRegressor
from scipy import sparse
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

# The levels of each factor, and the quantile.
CASES = [
    ((300,), 0.5),
    ((1000,), 0.9),
    ((300, 300), 0.25),
    ((1000, 300), 0.5),
    ((1000, 1000), 0.75),
]
LARGE_CASES = [(10_000,), (9_000, 1_000)]
REGRESSORS = 5


def panel(rows: int, levels: tuple[int, ...], seed: int = 0) -> tuple[Any, Any]:
    """Regressors and the dummies of crossed factors, each without its first level."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, REGRESSORS))
    y = x @ rng.normal(size=REGRESSORS) + rng.standard_t(3, rows)
    blocks = [sparse.csr_array(x)]
    for count in levels:
        codes = rng.permutation(np.r_[np.arange(count), rng.integers(count, size=rows - count)])
        blocks.append(sparse.csr_array((np.ones(rows), (np.arange(rows), codes)))[:, 1:])
        y += 2 * rng.normal(size=count)[codes]
    return sparse.hstack(blocks, format="csr"), y


def highs(X: Any, y: Any, quantile: float, method: str) -> float:
    """The optimal mean loss: the largest `y·u` with `Xᵀu = 0` and `u` a slope of the loss."""
    columns = sparse.vstack([np.ones((1, len(y))), X.T], format="csc")
    zeros, slopes = np.zeros(columns.shape[0]), (quantile - 1, quantile)
    return float(-linprog(-y, A_eq=columns, b_eq=zeros, bounds=slopes, method=method).fun / len(y))


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return call(*arguments), time.process_time() - start


def race(cases: list[tuple[tuple[int, ...], float]]) -> None:
    print(f"{'levels':14}{'seconds':>9}{'simplex':>9}{'interior':>9}{'ratio':>7}{'error':>9}")
    ratios = []
    for levels, quantile in cases:
        X, y = panel(10_000, levels)
        model, seconds = timed(LinearQuantileRegressor(quantile=quantile).fit, X, y)
        optimum, interior = timed(highs, X, y, quantile, "highs-ipm")
        _, simplex = timed(highs, X, y, quantile, "highs-ds")
        residuals = y - model.predict(X)
        error = np.mean(residuals * (quantile - (residuals < 0))) / optimum - 1
        ratios.append(min(simplex, interior) / seconds)
        times = f"{seconds:9.3f}{simplex:9.3f}{interior:9.3f}"
        print(f"{levels!s:14}{times}{ratios[-1]:7.1f}{error:9.0e}", flush=True)
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.1f}, worst {min(ratios):.1f}")


def large() -> None:
    for levels in LARGE_CASES:
        model, seconds = timed(LinearQuantileRegressor().fit, *panel(200_000, levels))
        # Linux counts in KiB.
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        gap = model.dual_gap_ / model.objective_
        print(f"{levels!s:14}{seconds:6.1f} s, gap {gap:.0e}, process peak {peak:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="200,000 rows with 10,000 levels")
    with threadpool_limits(1):
        large() if parser.parse_args().large else race(CASES)
