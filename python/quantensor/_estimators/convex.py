"""The convex models at given or automatic penalties."""

from collections.abc import Sequence
from copy import copy
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from quantensor._docs import documented
from quantensor._estimators.base import Loss, Regressor, Self
from quantensor._estimators.coefficients import CoefficientInference
from quantensor._estimators.polynomial import Polynomial
from quantensor._validate import as_array

Strength = float | Literal["auto"]


class SingleFit(Regressor):
    """A convex model that does not search for its penalties."""

    @documented
    def path(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **penalties: ArrayLike,
    ) -> list[Self]:
        """A fitted copy for each value of the penalties, as in `path(X, y, alpha_l1=[0.1, 0.05])`.

        Each is as exact as `fit`, and starts from the one before, so the values should descend.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups
        **penalties : sequence of float
            Values of `alpha_nuclear`, `alpha_l1` or `alpha_l2`. Several penalties move together.

        Returns
        -------
        list of estimators
            One for each value. This estimator itself is not fitted.
        """
        known = [name for name in vars(self) if name.startswith("alpha") and name[-1] != "_"]
        if not penalties or not set(penalties) <= set(known):
            raise ValueError(f"path takes values for any of {known}, got {list(penalties)}")
        points = np.broadcast(*(as_array(values, name) for name, values in penalties.items()))
        steps = [copy(self) for _ in range(points.size)]
        for step, point in zip(steps, points, strict=True):
            for name, value in zip(penalties, point, strict=True):
                setattr(step, name, float(value))
        return self._fit(steps, X, y, sample_weight, covariates, groups)

    def _settled(self, position: int) -> Regressor:
        model = super()._settled(position)
        names = [name for name in ("alpha_nuclear", "alpha_l1") if name in vars(self)]
        model.set_params(**{name: self._at(f"{name}_", position) for name in names})
        if getattr(self, "solver", "auto") == "auto":
            model.set_params(start=self._at("coef_", position))
        return model


@documented
class SparseLowRankRegressor(SingleFit):
    """Quantile regression on matrices or tensors, with a sparse and low-rank coefficient `B`.

    For `X` of shape (n, d1, d2, ...) it minimises, to a proven duality gap,

        weighted mean loss + alpha_nuclear * ||B||_* + alpha_l1 * ||B||_1 + alpha_l2 * ||B||^2 / 2.

    Above order two, `||B||_*` is the mean of the unfoldings' nuclear norms. Symmetric matrices get
    a symmetric `B`. If a penalty is "auto", the intercept is then calibrated on held-out rows.

    Parameters
    ----------
    $quantile $loss $alpha_nuclear $alpha_l1 $alpha_l2 $l1_weights $adaptive $fit_intercept
    $standardize/tensor $shape $tol $max_iter $start $solver $step_size $min_decrease
    $random_state/loop $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_ $alpha_nuclear_ $alpha_l1_ $alpha_l2_ $objective_
    $dual_gap_ $n_iter_ $rank_ $l1_weights_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import SparseLowRankRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = SparseLowRankRegressor().fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "SparseLowRankRegressor"
    _takes_tensors = True

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        alpha_nuclear: Strength = "auto",
        alpha_l1: Strength = "auto",
        alpha_l2: float = 0.0,
        l1_weights: ArrayLike | None = None,
        adaptive: bool = False,
        fit_intercept: bool = True,
        standardize: bool = True,
        shape: Sequence[int] | None = None,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        start: ArrayLike | None = None,
        solver: Literal["auto", "incremental"] = "auto",
        step_size: float | Literal["adaptive"] = 0.1,
        min_decrease: float | None = 1e-5,
        random_state: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class QuadraticRegressor(SingleFit, Polynomial):
    """Quantile regression on all main effects, squares and pairwise interactions of a table.

    For `X` of shape (n, p) it fits `(1, x)' B (1, x)`, by minimising to a proven duality gap

        weighted mean loss + alpha_nuclear * ||B||_* + alpha_l1 * ||B||_1 + alpha_l2 * ||B||^2 / 2.

    The products of the columns are never stored. If a penalty is "auto", the intercept is then
    calibrated on held-out rows.

    Parameters
    ----------
    $quantile $loss $alpha_nuclear $alpha_l1 $alpha_l2 $l1_weights $adaptive $hierarchical
    $fit_intercept $standardize/table $tol $max_iter $start $solver $step_size $min_decrease
    $random_state/loop $n_jobs $verbose

    Attributes
    ----------
    $coef_/quadratic $terms_ $centre_ $centred_coef_ $scale_ $intercept_ $covariate_coef_ $shift_
    $alpha_nuclear_ $alpha_l1_ $alpha_l2_ $objective_ $dual_gap_ $n_iter_ $rank_ $l1_weights_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import QuadraticRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3))
    >>> y = 3 * X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(100)
    >>> model = QuadraticRegressor(quantile=[0.1, 0.9]).fit(X, y)
    >>> model.strongest_terms(2, quantile=0.9)["term"].tolist()
    ['x1*x2', 'x3']
    """

    _name = "QuadraticRegressor"

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        alpha_nuclear: Strength = "auto",
        alpha_l1: Strength = "auto",
        alpha_l2: float = 0.0,
        l1_weights: ArrayLike | None = None,
        adaptive: bool = False,
        hierarchical: bool = False,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        start: ArrayLike | None = None,
        solver: Literal["auto", "incremental"] = "auto",
        step_size: float | Literal["adaptive"] = 0.1,
        min_decrease: float | None = 1e-5,
        random_state: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class LinearQuantileRegressor(SingleFit, CoefficientInference):
    """Exact linear quantile regression on a table, with an optional lasso.

    The fit is a vertex of the linear programme, also with ties and collinear columns.

    Parameters
    ----------
    $quantile $loss $alpha_l1 $l1_weights $adaptive $fit_intercept $standardize/table $tol
    $max_iter $start $n_jobs $verbose

    Attributes
    ----------
    $coef_/linear $intercept_ $covariate_coef_ $shift_ $alpha_nuclear_ $alpha_l1_ $alpha_l2_
    $objective_ $dual_gap_ $n_iter_ $rank_ $l1_weights_
    unidentified_ : tuple of int
        The positions in `coef_` of the columns that are combinations of others, the intercept and
        the covariates, so that other coefficients would fit as well. Empty under a lasso.
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import LinearQuantileRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((2000, 2))
    >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(2000)
    >>> model = LinearQuantileRegressor(quantile=0.9).fit(X, y)
    >>> model.coef_.round().tolist()
    [2.0, -1.0]
    """

    _name = "LinearQuantileRegressor"
    _ragged = ("unidentified_",)
    _takes_sparse = True

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        alpha_l1: Strength = 0.0,
        l1_weights: ArrayLike | None = None,
        adaptive: bool = False,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        start: ArrayLike | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
