"""Against specialised packages, on one thread. It needs `pip install pyqreg2 tensorly`.

python -m benches.specialists
"""

from functools import partial

import numpy as np
import quantensor as qt
from pyqreg import QuantReg
from quantensor.tensor import tucker_expand
from tensorly import regression
from threadpoolctl import threadpool_limits

from benches.timing import geometric_mean, print_header, print_row, timed


def linear() -> None:
    print_header("Exact linear fit", "Ours, ms", "pyqreg2, ms", "Ratio")
    rng, ratios = np.random.default_rng(7), []
    for n, p in (2000, 10), (30_000, 25), (200_000, 10), (1_000_000, 20), (4000, 150):
        X = rng.standard_normal((n, p))
        y = X.sum(axis=1) + (1 + abs(X[:, 0])) * rng.standard_t(3, n)
        ours = timed(partial(qt.LinearQuantileRegressor(quantile=0.7).fit, X, y))[1]
        peer = QuantReg(y, np.asfortranarray(np.column_stack([np.ones(n), X])))
        theirs = min(timed(partial(peer.fit, 0.7))[1], timed(partial(peer.fit_ipm, 0.7, 1e-6))[1])
        ratios.append(theirs / ours)
        print_row(f"{n}×{p}", 1000 * ours, 1000 * theirs, ratios[-1])
    print_row("geometric mean", "", "", geometric_mean(ratios))


def least_squares() -> None:
    print_header(
        "Least squares, rank 2", "Ours, ms", "TensorLy, ms", "Ratio", "Our loss / its loss"
    )
    rng, ratios = np.random.default_rng(7), []
    for n, *shape in (200, 50, 50), (98, 279, 279), (200, 32, 32, 32), (3000, 12, 9):
        X, ranks = rng.standard_normal((n, *shape)), [2] * len(shape)
        coef = tucker_expand(
            rng.standard_normal(ranks), [rng.standard_normal((d, 2)) for d in shape]
        )
        y = np.tensordot(X, coef / np.linalg.norm(coef), len(shape)) + 0.3 * rng.standard_normal(n)
        options = {"loss": "squared_error", "alpha_l1": 0, "alpha_fused": 0}
        quiet = {"random_state": 0, "verbose": 0}
        for name, ours, theirs in [
            ("CP", qt.CPRegressor(rank=2, **options), regression.CPRegressor(2, **quiet)),
            (
                "Tucker",
                qt.TuckerRegressor(ranks=2, **options),
                regression.TuckerRegressor(ranks, **quiet),
            ),
        ]:
            seconds = [timed(partial(model.fit, X, y))[1] for model in (ours, theirs)]
            losses = [np.mean((y - model.predict(X)) ** 2) for model in (ours, theirs)]
            ratios.append(seconds[1] / seconds[0])
            size = "×".join(map(str, X.shape))
            print_row(
                f"{name}, {size}", *np.multiply(seconds, 1000), ratios[-1], losses[0] / losses[1]
            )
    print_row("geometric mean", "", "", geometric_mean(ratios), "")


if __name__ == "__main__":
    with threadpool_limits(1):
        linear()
        least_squares()
