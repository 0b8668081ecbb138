"""The coverage of conformal, bootstrap and sandwich intervals. It needs `pip install mapie`.

    python -m benches.intervals --repetitions 200

The errors are t(3), with a spread that grows with one variable.
"""

import argparse
import logging

import numpy as np
import quantensor as qt
from joblib import Parallel, delayed
from mapie.regression import ConformalizedQuantileRegressor
from sklearn.ensemble import HistGradientBoostingRegressor

from benches.timing import print_header, print_row

SLOPES = np.array([2.0, -1.0, 0.0, 0.5, 0.0])


def draw(rng: np.random.Generator, n: int, interaction: float) -> tuple[np.ndarray, np.ndarray]:
    x = rng.standard_normal((n, len(SLOPES)))
    noise = (0.5 + 0.5 * x[:, 0] ** 2) * rng.standard_t(3, n)
    return x, x @ SLOPES + interaction * x[:, 1] * x[:, 2] + noise


def prediction_intervals(seed: int) -> list[tuple[float, float]]:
    logging.disable(logging.INFO)  # MAPIE reports every crossing
    rng = np.random.default_rng(seed)
    (x, y), (new_x, new_y) = draw(rng, 600, 1.5), draw(rng, 1000, 1.5)
    bounds = [
        qt.ConformalInterval(qt.QuadraticRegressor(), cv=cv).fit(x, y).predict(new_x)
        for cv in (0.25, 5)
    ]
    peer = ConformalizedQuantileRegressor(HistGradientBoostingRegressor(loss="quantile"), 0.9)
    peer.fit(x[:450], y[:450]).conformalize(x[450:], y[450:])
    bounds.append(peer.predict_interval(new_x, symmetric_correction=True)[1][:, :, 0])
    return [
        (np.mean((b[:, 0] <= new_y) & (new_y <= b[:, 1])), np.mean(b[:, 1] - b[:, 0]))
        for b in bounds
    ]


def slope_intervals(seed: int) -> list[tuple[float, float]]:
    x, y = draw(np.random.default_rng(seed), 600, 0)
    plain, lasso = (qt.bootstrap(qt.LinearQuantileRegressor(alpha_l1=a), x, y) for a in (0, "auto"))
    errors = plain.estimator.standard_errors(x, y)[1:]
    bounds = [plain.estimate + np.outer([-1.96, 1.96], errors), plain.interval, lasso.interval]
    return [
        (np.mean((low <= SLOPES) & (high >= SLOPES)), np.mean(high - low)) for low, high in bounds
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for title, measure, names in [
        (
            "90% prediction interval",
            prediction_intervals,
            ["one split", "five folds", "MAPIE, boosting"],
        ),
        (
            "95% interval for a slope",
            slope_intervals,
            ["sandwich", "bootstrap", "bootstrap, lasso"],
        ),
    ]:
        print_header(title, "Coverage", "Mean width")
        results = Parallel(args.jobs)(delayed(measure)(seed) for seed in range(args.repetitions))
        for name, row in zip(names, np.mean(results, axis=0), strict=True):
            print_row(name, *row)


if __name__ == "__main__":
    main()
