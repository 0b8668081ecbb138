"""The simulations of the two papers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import linalg, stats

from quantensor._docs import documented
from quantensor._validate import Array

__all__ = ["Simulation", "make_quadratic", "make_three_squares"]


@dataclass(frozen=True)
class Simulation:
    """Data, with the true coefficient of `X` at the level that was asked for.

    Attributes
    ----------
    X : ndarray
        The observations, along axis 0.
    y : ndarray of shape (n,)
        The response.
    coef : ndarray
        The true coefficient, shaped like an estimator's `coef_`.
    covariates : ndarray of shape (n, q) or None
        Further columns that move `y`.

    Examples
    --------
    >>> from quantensor.datasets import make_quadratic
    >>> make_quadratic(50, 10).coef.shape
    (11, 11)
    """

    X: Array
    y: Array
    coef: Array
    covariates: Array | None = None


@documented
def make_quadratic(
    n: int = 500,
    p: int = 30,
    *,
    density: float = 0.3,
    rank: int = 3,
    quantile: float = 0.5,
    noise: Literal["normal", "t3"] = "normal",
    sigma: float = 1.0,
    random_state: int | np.random.Generator | None = 0,
) -> Simulation:
    """Lu, Zhu and Lian's model, `y = (1, x)' B (1, x) + sigma * (1 + 0.2 |x1|) * e`.

    `x` is standard normal, and `e` is shifted so that its `quantile` is zero. `B = U D U'` is zero
    outside a share `density` of its rows and columns. `U` holds the leading left singular vectors
    of a standard normal matrix. The paper does not state `D`; here it holds their singular values.

    Parameters
    ----------
    $n
    p : int, default=30
        The number of variables.
    density : float, default=0.3
        The share of the rows and columns of `B` that are not zero.
    rank : int, default=3
        The rank of `B`.
    quantile : float, default=0.5
        The level at which `B` gives the true quantile.
    noise : {"normal", "t3"}, default="normal"
        The law of `e`: standard normal, or Student's with three degrees of freedom.
    sigma : float, default=1.0
        The scale of the noise.
    $random_state/data

    Returns
    -------
    Simulation
        The data and the true coefficient.

    Examples
    --------
    >>> from quantensor.datasets import make_quadratic
    >>> data = make_quadratic(50, 10)
    >>> data.X.shape, data.coef.shape
    ((50, 10), (11, 11))
    """
    laws = {"normal": stats.norm(), "t3": stats.t(3)}
    if noise not in laws:
        raise ValueError(f"noise must be one of {list(laws)}, got {noise!r}")
    if not 0 < quantile < 1:
        raise ValueError(f"quantile must lie strictly between 0 and 1, got {quantile}")
    size = round(density * (p + 1))
    if not 1 <= rank <= size <= p + 1:
        raise ValueError(f"density={density} gives {size} rows; it must give {rank} to {p + 1}")
    rng = np.random.default_rng(random_state)
    vectors, values, _ = np.linalg.svd(rng.standard_normal((size, size)))
    root = np.zeros((p + 1, rank))
    root[rng.permutation(p + 1)[:size]] = vectors[:, :rank] * np.sqrt(values[:rank])
    x = rng.standard_normal((n, p))
    errors = laws[noise].rvs(n, random_state=rng) - laws[noise].ppf(quantile)
    signal = np.square(root[0] + x @ root[1:]).sum(axis=1)
    return Simulation(x, signal + sigma * (1 + 0.2 * abs(x[:, 0])) * errors, root @ root.T)


# The squares' rows and columns, and the levels from which the second and the third are present.
_SQUARES = (np.s_[32:48, 2:18], np.s_[14:30, 20:36], np.s_[1:10, 39:48])
_APPEARANCES = (0.35, 0.65)
_SIDE = 50


def _square_covariance(kind: str, mode: int) -> Array:
    signal = np.zeros((_SIDE, _SIDE))
    for square in _SQUARES:
        signal[square[mode], square[mode]] = 1 / (square[mode].stop - square[mode].start)
    identity = np.eye(_SIDE)
    kinds = {
        "envelope_swapped": 100 * signal + 20 * (identity - signal),
        "envelope": 20 * signal + 100 * (identity - signal),
        "autoregressive": linalg.toeplitz(0.5 ** np.arange(_SIDE)),
        "diagonal": np.diag(np.linspace(0.5, 2, _SIDE)),
        "identity": identity,
    }
    if kind not in kinds:
        raise ValueError(f"covariance must be one of {list(kinds)}, got {kind!r}")
    return np.asarray(kinds[kind])


@documented
def make_three_squares(
    n: int = 200,
    *,
    heterogeneous: bool = False,
    covariance: str = "envelope_swapped",
    quantile: float = 0.5,
    random_state: int | np.random.Generator | None = 0,
) -> Simulation:
    """The simulation of partial quantile tensor regression: 50×50 images and two covariates.

    The coefficient is one on three squares. If `heterogeneous`, only the first square is present
    below level 0.35 and the first two below 0.65, and `X` is uniform and not negative, so that the
    quantiles rise.

    Parameters
    ----------
    $n
    heterogeneous : bool, default=False
        Whether the coefficient changes with the level.
    covariance : str, default="envelope_swapped"
        Each mode's covariance: "envelope_swapped" (variance 100 along the signal and 20 elsewhere),
        "envelope" (the reverse), "autoregressive", "diagonal" or "identity".
    quantile : float, default=0.5
        The level whose `coef` is returned. It does not change the data.
    $random_state/data

    Returns
    -------
    Simulation
        The data and the true coefficient.

    Examples
    --------
    >>> from quantensor.datasets import make_three_squares
    >>> data = make_three_squares(20)
    >>> data.X.shape, data.covariates.shape
    ((20, 50, 50), (20, 2))
    """
    rng = np.random.default_rng(random_state)
    rows, columns = (_square_covariance(covariance, mode) for mode in (0, 1))
    noise = rng.standard_normal((n, _SIDE, _SIDE))
    if heterogeneous:
        # Normal correlations of 2 sin(pi r / 6) become uniform ones of r.
        sizes = [np.sqrt(np.diag(matrix)) for matrix in (rows, columns)]
        rows, columns = (
            2 * np.sin(np.pi / 6 * matrix / np.outer(size, size))
            for matrix, size in zip((rows, columns), sizes, strict=True)
        )
    X = np.linalg.cholesky(rows) @ noise @ np.linalg.cholesky(columns).T
    if heterogeneous:
        X = stats.norm.cdf(X) * np.sqrt(12) * np.outer(*sizes)

    levels = rng.uniform(size=n)
    covariates = np.column_stack([rng.standard_normal(n), rng.integers(0, 2, n)])
    y = covariates @ [-1, 1] + stats.norm.ppf(levels) + (0 if heterogeneous else 0.5)
    coef = np.zeros((_SIDE, _SIDE))
    for square, first in zip(
        _SQUARES, (0, *_APPEARANCES) if heterogeneous else (0, 0, 0), strict=True
    ):
        y += X[(..., *square)].sum(axis=(1, 2)) * (levels >= first)
        coef[square] = quantile >= first
    return Simulation(X, y, coef, covariates)
