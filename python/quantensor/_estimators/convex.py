"""The convex models at given or automatic penalties.

They are dataclasses because scikit-learn wants an `__init__` that only stores its arguments.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from quantensor import _core
from quantensor._estimators.base import Regressor, Self
from quantensor._estimators.polynomial import Polynomial
from quantensor._summary import Table, table
from quantensor._validate import Array, as_array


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
    start: ArrayLike | None = None

    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Self:
        """Fits the model. The covariates' coefficients, like the intercept, are not penalised."""
        return self._fit([self], X, y, sample_weight, covariates)[0]

    def path(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        **penalties: ArrayLike,
    ) -> list[Self]:
        """A fitted copy for each value of the penalties, as in `path(X, y, alpha_l1=[0.1, 0.05])`.

        Each is as exact as `fit`, and starts from the one before, so the values should descend.
        Several penalties move together.
        """
        known = [name for name in vars(self) if name.startswith("alpha") and name[-1] != "_"]
        if not penalties or not set(penalties) <= set(known):
            raise ValueError(f"path takes values for any of {known}, got {list(penalties)}")
        points = np.broadcast(*(as_array(values, name) for name, values in penalties.items()))
        steps = [copy(self) for _ in range(points.size)]
        for step, point in zip(steps, points, strict=True):
            for name, value in zip(penalties, point, strict=True):
                setattr(step, name, float(value))
        return self._fit(steps, X, y, sample_weight, covariates)

    def _settled(self, level: int) -> Regressor:
        model = super()._settled(level)
        names = [name for name in ("alpha_nuclear", "alpha_l1") if name in vars(self)]
        model.set_params(**{name: self._at(f"{name}_", level) for name in names})
        if getattr(self, "solver", "auto") == "auto":
            model.set_params(start=self._at("coef_", level))
        return model


@dataclass(kw_only=True, repr=False, eq=False)
class TwoPenalties(SingleFit):
    """The parameters of the sparse and low-rank models."""

    alpha_nuclear: float | Literal["auto"] = "auto"
    alpha_l1: float | Literal["auto"] = "auto"
    alpha_l2: float = 0.0
    solver: Literal["auto", "incremental"] = "auto"
    step_size: float | Literal["adaptive"] = 0.1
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
    start : a `coef_` to start from, such as that of a similar fit.
    solver : "auto", or "incremental" for the published loop, which takes the next three.
    step_size : a positive number, or "adaptive".
    random_state : the seed of the standard normal entries that it starts from, if `start` is None.
    min_decrease : stop when the objective falls by less. With None, stop on the gap.
    n_jobs, verbose : as in scikit-learn.

    Attributes
    ----------
    coef_, intercept_, covariate_coef_ : in the units of the data.
    objective_, dual_gap_ : `objective_ - dual_gap_` is never above the optimum.
    alpha_nuclear_, alpha_l1_, alpha_l2_, n_iter_, rank_ : what was used and found.
    l1_weights_ : with `adaptive`, the weights of the second fit.
    """

    _name = "SparseLowRankRegressor"

    shape: Sequence[int] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class QuadraticRegressor(TwoPenalties, Polynomial):
    """Quantile regression on all main effects, squares and pairwise interactions.

    `X` has shape (n, p). This is `SparseLowRankRegressor` on the matrices `(1, x)(1, x)'`, which
    are never stored, and it has the same parameters and attributes but `shape`. `standardize`
    centres and scales `x`. `coef_` is symmetric, of shape (p + 1, p + 1), and `terms_` reads it as
    a polynomial. Predictions use `centred_coef_`, its form in `x - centre_`, which loses no digits.

    Parameters
    ----------
    hierarchical : let an interaction or a square enter only with its main effects.
    """

    _name = "QuadraticRegressor"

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

    _name = "LinearQuantileRegressor"

    alpha_l1: float | Literal["auto"] = 0.0

    def standard_errors(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Array:
        """Sandwich standard errors of an unpenalised fit, given the data that it was fitted to.

        They are for the intercept if there is one, then `coef_`, then `covariate_coef_`.
        """
        models, arrays = self._models(), self._arrays(X, y, sample_weight, covariates)
        self._check_names(X, arrays[0], covariates)
        if np.any(self.alpha_l1_):
            raise ValueError("sandwich standard errors need alpha_l1=0; use quantensor.bootstrap")
        errors = _core.sandwich_errors(self._objective(), models, arrays, self.fit_intercept)
        return np.array(errors) if self.quantile_.ndim else errors[0]

    def coefficient_table(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Table:
        """Each coefficient with its sandwich standard error, 95% interval and p-value."""
        all_errors = np.atleast_2d(self.standard_errors(X, y, sample_weight, covariates))
        columns = getattr(
            self, "feature_names_in_", [f"x{j + 1}" for j in range(self.coef_.shape[-1])]
        )
        others = self.covariate_names_ or [
            f"z{j + 1}" for j in range(self.covariate_coef_.shape[-1])
        ]
        terms, half_width = ["intercept", *columns, *others][not self.fit_intercept :], ndtri(0.975)
        rows: list[list[object]] = []
        for k, (level, errors) in enumerate(zip(self.quantile_.ravel(), all_errors, strict=True)):
            parts = [self._at(name, k) for name in ("intercept_", "coef_", "covariate_coef_")]
            estimates = np.hstack(parts)[not self.fit_intercept :]
            rows += [
                [level, term, b, s, b - half_width * s, b + half_width * s, 2 * ndtr(-abs(b) / s)]
                for term, b, s in zip(terms, estimates, errors, strict=True)
            ]
        return table(["level", "term", "estimate", "error", "2.5%", "97.5%", "p"], rows)
