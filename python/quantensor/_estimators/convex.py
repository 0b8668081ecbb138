"""The convex models at given or automatic penalties.

They are dataclasses because scikit-learn wants an `__init__` that only stores its arguments.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._estimators.base import Regressor, Self
from quantensor._estimators.polynomial import Polynomial


@dataclass(kw_only=True, repr=False, eq=False)
class Convex(Regressor):
    """The parameters of every convex model."""

    quantile: float | Sequence[float] = 0.5
    loss: Literal["quantile", "squared_error"] = "quantile"
    l1_weights: ArrayLike | None = None
    fit_intercept: bool = True
    standardize: bool = True
    tol: float = 1e-4
    max_iter: int = 100_000
    n_jobs: int | None = None
    verbose: int = 0


@dataclass(kw_only=True, repr=False, eq=False)
class SingleFit(Convex):
    """A convex model without cross-validation."""

    adaptive: bool = False

    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Self:
        """Fits the model. The covariates' coefficients, like the intercept, are not penalised."""
        return self._fit(_core.fit_convex, X, y, sample_weight, covariates)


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
    """Quantile regression on matrices or tensors, with a sparse and low-rank coefficient `B`.

    For `X` of shape (n, d1, d2, ...) it minimises, to a proven duality gap,

        weighted mean loss + alpha_nuclear * ||B||_* + alpha_l1 * ||B||_1 + alpha_l2 * ||B||^2 / 2.

    Above order two, `||B||_*` is the mean of the unfoldings' nuclear norms. Symmetric matrices get
    a symmetric `B`.

    Parameters
    ----------
    quantile : a level in (0, 1), or a sequence of them, which gives every attribute a leading axis.
    loss : "quantile", or "squared_error" for half the squared residual.
    alpha_nuclear, alpha_l1 : at least 0, or "auto" to set them from the noise in the score.
    alpha_l2 : the ridge.
    l1_weights : a weight for each entry of `B` in the l1 term.
    adaptive : fit twice, the second time with l1 weights that are inverse to the first fit.
    fit_intercept : whether to fit a constant, which is never penalised.
    standardize : penalise after dividing each entry by a row factor times a column factor.
    shape : if set, `X` is flat: the tensor in C order, and then any covariates.
    tol, max_iter : the relative duality gap to reach, and the most iterations to spend on it.
    solver : "auto", or "incremental" for the published loop, which takes the next four.
    step_size : a positive number, or "adaptive".
    start, random_state : the first `B`, or else the seed of its standard normal entries.
    min_decrease : stop when the objective falls by less. With None, stop on the gap.
    n_jobs, verbose : as in scikit-learn.

    Attributes
    ----------
    coef_, intercept_, covariate_coef_ : in the units of the data.
    objective_, dual_gap_ : `objective_ - dual_gap_` is never above the optimum.
    alpha_nuclear_, alpha_l1_, alpha_l2_, n_iter_, rank_ : what was used and found.
    l1_weights_ : with `adaptive`, the weights of the second fit.
    """

    shape: Sequence[int] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class QuadraticRegressor(TwoPenalties, Polynomial):
    """Quantile regression on all main effects, squares and pairwise interactions.

    `X` has shape (n, p). This is `SparseLowRankRegressor` on the matrices `(1, x)(1, x)'`, which are
    never stored, and it has the same parameters and attributes but `shape`. `coef_` is symmetric, of
    shape (p + 1, p + 1), and `terms_` reads it as a polynomial. `standardize` centres and scales `x`.

    Parameters
    ----------
    hierarchical : let an interaction or a square enter only with its main effects.
    """

    _structure = "quadratic"

    hierarchical: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class LinearQuantileRegressor(SingleFit):
    """Exact linear quantile regression, with an optional lasso.

    `X` has shape (n, p). The fit is a vertex of the linear programme, also with ties and collinear
    columns. The other parameters and the attributes are those of `SparseLowRankRegressor`.

    Parameters
    ----------
    alpha_l1 : at least 0, or "auto". With `standardize` it acts on columns of unit variance.
    """

    _structure = "linear"

    alpha_l1: float | Literal["auto"] = 0.0
