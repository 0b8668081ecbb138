"""The linear programmes, against packages that also solve them exactly."""

from functools import partial

import highspy
import numpy as np
import quantensor as qt
from pyqreg import QuantReg
from scipy import sparse

from benches.speed.problems import as_float32, as_fortran, linear, quadratic
from benches.speed.race import Race, Races, fastest, size


def pyqreg(X: np.ndarray, y: np.ndarray) -> QuantReg:
    """With an intercept, and in the memory order that it wants."""
    return QuantReg(y, np.asfortranarray(np.column_stack([np.ones(len(y)), X])))


def unpenalised(rng: np.random.Generator) -> Races:
    shapes = (2000, 10), (30_000, 25), (200_000, 10), (1_000_000, 20), (4000, 150)
    samples = [linear(rng, *shape) for shape in shapes]
    for X, y in *samples, as_float32(linear(rng, 9000, 6)), as_fortran(linear(rng, 80_000, 40)):
        peer = pyqreg(X, y)
        rival = fastest("pyqreg2", partial(peer.fit, 0.7), partial(peer.fit_ipm, 0.7, 1e-6))
        yield Race(size(X), partial(qt.LinearQuantileRegressor(quantile=0.7).fit, X, y), rival)


def _highs_path(design: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> list[float]:
    """The optima at the median. In the dual programme only bounds move, so each basis stays dual
    feasible for the next penalty. The first column is the intercept's.
    """
    (n, m), rows = design.shape, sparse.csr_array(design.T)
    highs, optima = highspy.Highs(), []
    for option, value in {"output_flag": False, "solver": "simplex", "threads": 1}.items():
        highs.setOptionValue(option, value)
    highs.addVars(n, np.full(n, -0.5), np.full(n, 0.5))
    highs.changeColsCost(n, np.arange(n, dtype=np.int32), -y)
    highs.addRows(m, np.zeros(m), np.zeros(m), rows.nnz, rows.indptr, rows.indices, rows.data)
    for alpha in alphas:
        for j in range(1, m):
            highs.changeRowBounds(j, -n * alpha, n * alpha)
        highs.run()
        optima.append(-highs.getObjectiveValue() / n)
    return optima


def lasso_paths(rng: np.random.Generator) -> Races:
    for n, p in (500, 30), (500, 70):
        X, y = quadratic(rng, n, p)
        x, (j, k) = np.column_stack([np.ones(n), X]), np.triu_indices(p + 1)
        design = x[:, j] * x[:, k]
        largest = abs(design.T @ np.sign(y - np.median(y))).max() / (2 * n)
        alphas = np.geomspace(largest, largest / 30, 20)
        model = qt.QuadraticRegressor(alpha_nuclear=0, standardize=False)
        ours = partial(model.path, X, y, alpha_l1=alphas)
        theirs = partial(_highs_path, design, y, alphas)
        np.testing.assert_allclose([fit.objective_ for fit in ours()], theirs(), rtol=1e-7)
        yield Race(f"20 values, quadratic, {size(X)}", ours, fastest("HiGHS, warm", theirs))
