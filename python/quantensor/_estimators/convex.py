"""The convex models at given or automatic penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._estimators.base import Regressor, Self
from quantensor._estimators.polynomial import Polynomial

# scikit-learn wants an `__init__` that only stores its arguments, which is what this writes.
parameters = dataclass(kw_only=True, repr=False, eq=False)


@dataclass(kw_only=True, repr=False, eq=False)
class Convex(Regressor):
    """The parameters of every convex model."""

    _structure: ClassVar[str]

    quantile: float | Sequence[float] = 0.5
    loss: Literal["quantile", "squared_error"] = "quantile"
    l1_weights: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True
    tol: float = 1e-4
    max_iter: int = 100_000
    n_jobs: int | None = None
    verbose: int = 0


class SingleFit(Convex):
    """A convex model that is fitted once for each level."""

    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Self:
        """Fits the model. The covariates' coefficients, like the intercept, are not penalised."""
        return self._fit(
            _core.fit_convex, X, y, sample_weight, covariates, structure=self._structure
        )


@dataclass(kw_only=True, repr=False, eq=False)
class TwoPenalties(SingleFit):
    """The parameters of the sparse and low-rank models."""

    alpha_nuclear: float | Literal["auto"] = "auto"
    alpha_l1: float | Literal["auto"] = "auto"
    alpha_l2: float = 0.0
    solver: Literal["auto", "incremental"] = "auto"
    step_size: float | Literal["adaptive"] = 0.1
    start: ArrayLike | None = None
    min_decrease: float | None = 1e-5
    random_state: int | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class SparseLowRankRegressor(TwoPenalties):
    _structure = "tensor"

    shape: Sequence[int] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class QuadraticRegressor(TwoPenalties, Polynomial):
    _structure = "quadratic"

    hierarchical: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class LinearQuantileRegressor(SingleFit):
    _structure = "linear"

    alpha_l1: float | Literal["auto"] = 0.0
