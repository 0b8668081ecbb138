"""The simulations of the two papers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from quantensor._validate import Array

__all__ = ["Simulation", "make_quadratic"]


@dataclass(frozen=True)
class Simulation:
    """Data, with the true coefficient of `X` at the level that was asked for."""

    X: Array
    y: Array
    coef: Array
    covariates: Array | None = None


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
