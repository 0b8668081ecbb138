"""Models whose coefficient is built from one small factor for each mode of the tensor."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from quantensor._docs import documented
from quantensor._estimators.base import Loss, Regressor

Ranks = int | Sequence[int] | Literal["cv", "er"]


class Factored(Regressor):
    """A model with factors and a core."""

    _takes_tensors = True
    _ragged = ("ranks_", "factors_", "core_", "cv_loss_")

    def _settled(self, position: int) -> Regressor:
        ranks = self._at("ranks_", position)
        choices = {"ranks": ranks, "rank": ranks[0], "n_components": ranks[0]}
        choices |= {name: self._at(f"{name}_", position) for name in ("alpha_l1", "alpha_fused")}
        choices["start"] = self._at("coef_", position)
        if self.loss_ == "quantile":
            choices["quantile"] = self._at("slope_quantile_", position)
        model = super()._settled(position)
        model.set_params(**{name: value for name, value in choices.items() if name in vars(self)})
        return model


class Partial(Factored):
    """A factor model that needs only a few passes over `X`."""

    _takes_chunks = True


@documented
class PartialQuantileRegressor(Partial):
    """Partial quantile tensor regression (Sun, Peng, Qiu, Guo and Manatunga).

    It finds the directions of each mode along which `X` varies with the quantile score, and fits an
    exact quantile regression to the core of `X` in them. `X` is read in chunks, so it may be a
    `numpy.memmap` or a Dask array. Symmetric matrices share one factor.

    Parameters
    ----------
    $quantile $loss $ranks $max_rank
    method : {"deflation", "eigen"}, default="deflation"
        "deflation" is the authors' code. "eigen" ignores the covariance of `X`.
    refine : bool, default=True
        With `ranks="cv"`, leave out wild observations, calibrate each level, and also try the
        median's slopes and Tucker fits with a fused penalty. The Tucker fits copy `X`, and are
        skipped for a Dask array and above 2**25 entries. False is the published estimator.
    $cv $fit_intercept $shape $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_ $ranks_ $factors_ $core_ $cv_loss_ $n_iter_/sweeps
    $alpha_l1_/sweeps $alpha_fused_ $objective_/sweeps $slope_quantile_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import PartialQuantileRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = PartialQuantileRegressor().fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "PartialQuantileRegressor"

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        ranks: Ranks = "cv",
        max_rank: int = 5,
        method: Literal["deflation", "eigen"] = "deflation",
        refine: bool = True,
        cv: Any = 5,
        fit_intercept: bool = True,
        shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _settled(self, position: int) -> Regressor:
        model = super()._settled(position)
        if not self._at("n_iter_", position):
            return model
        shared = {
            name: getattr(model, name) for name in ("quantile", "loss", "fit_intercept", "shape")
        }
        shared |= {
            "alpha_fused": self._at("alpha_fused_", position),
            "start": self._at("coef_", position),
        }
        return TuckerRegressor(ranks=self._at("ranks_", position), alpha_l1=0, **shared)


@documented
class EnvelopePLSRegressor(Partial):
    """Tensor envelope partial least squares (Zhang and Li), for the mean.

    It finds the directions of each mode along which `X` varies with `y`, and fits least squares to
    the core of `X` in them. `X` is read in chunks, so it may be a `numpy.memmap` or a Dask array.

    Parameters
    ----------
    $ranks $max_rank $cv $fit_intercept $shape $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_ $ranks_ $factors_ $core_ $cv_loss_ $n_iter_/sweeps
    $alpha_l1_/sweeps $alpha_fused_ $objective_/sweeps $slope_quantile_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import EnvelopePLSRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = EnvelopePLSRegressor().fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "EnvelopePLSRegressor"

    def __init__(
        self,
        *,
        ranks: Ranks = "cv",
        max_rank: int = 5,
        cv: Any = 5,
        fit_intercept: bool = True,
        shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class CPRegressor(Factored):
    """Regression with a coefficient that is a sum of `rank` outer products `B_r`.

    It lowers `weighted mean loss + sum_r (alpha_l1 * ||B_r||_1 + alpha_fused * TV(B_r))`, where TV
    sums the absolute differences between neighbours along every mode. That is not convex, so the
    result is a local optimum. The columns of `factors_` are the products' vectors, so `core_` has
    ones on its diagonal.

    Parameters
    ----------
    $quantile $loss
    rank : int or "cv", default="cv"
        The number of outer products.
    alpha_l1 : float or "cv", default="cv"
        The strength of the lasso on each product.
    alpha_fused : float or "cv", default="cv"
        The strength of the penalty on differences between neighbours.
    $tol/sweeps $max_iter/sweeps $n_init $start $random_state/starts $cv $fit_intercept $shape
    $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_ $ranks_ $factors_ $core_ $cv_loss_ $n_iter_/sweeps
    $alpha_l1_/sweeps $alpha_fused_ $objective_/sweeps $slope_quantile_
    rank_ : int
        The number of outer products.
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import CPRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = CPRegressor(rank=1).fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "CPRegressor"

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        rank: int | Literal["cv"] = "cv",
        alpha_l1: float | Literal["cv"] = "cv",
        alpha_fused: float | Literal["cv"] = "cv",
        tol: float = 1e-4,
        max_iter: int = 200,
        n_init: int = 1,
        start: ArrayLike | None = None,
        random_state: int | None = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @property
    def rank_(self) -> Any:
        """The number of outer products at each level."""
        return np.array(self.ranks_).T[0]


@documented
class TuckerRegressor(Factored):
    """Regression with a coefficient that is a core times an orthonormal factor for each mode.

    The core and the factors are fitted in turn. That is not convex, so the result is a local
    optimum.

    Parameters
    ----------
    $quantile $loss $ranks
    alpha_l1 : float or "cv", default="cv"
        The strength of the lasso on the core.
    alpha_fused : float or "cv", default="cv"
        The strength of the penalty on differences down each factor's columns.
    $tol/sweeps $max_iter/sweeps $n_init $start $random_state/starts $cv $fit_intercept $shape
    $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_ $ranks_ $factors_ $core_ $cv_loss_ $n_iter_/sweeps
    $alpha_l1_/sweeps $alpha_fused_ $objective_/sweeps $slope_quantile_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import TuckerRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = TuckerRegressor(ranks=1).fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "TuckerRegressor"

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        ranks: Ranks = "cv",
        alpha_l1: float | Literal["cv"] = "cv",
        alpha_fused: float | Literal["cv"] = "cv",
        tol: float = 1e-4,
        max_iter: int = 200,
        n_init: int = 1,
        start: ArrayLike | None = None,
        random_state: int | None = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class PCARegressor(Factored):
    """Regression on the leading principal components of the flattened tensors.

    The components ignore `y`, so it suits a signal that is spread along the main directions of `X`.

    Parameters
    ----------
    $quantile $loss
    n_components : int or "cv", default="cv"
        The number of components.
    $cv $fit_intercept $shape $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_
    n_components_ : int
        The number of components.
    ranks_ : tuple of int
        The same number, as a shape.
    factors_ : list of ndarray
        One matrix, whose columns are the flat components.
    core_ : ndarray of shape (n_components_,)
        The components' slopes.
    $cv_loss_ $n_iter_/sweeps $alpha_l1_/sweeps $alpha_fused_ $objective_/sweeps $slope_quantile_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import PCARegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = PCARegressor(n_components=15).fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "PCARegressor"

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        n_components: int | Literal["cv"] = "cv",
        cv: Any = 5,
        fit_intercept: bool = True,
        shape: Sequence[int] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    @property
    def n_components_(self) -> Any:
        """The number of components at each level."""
        return np.array(self.ranks_).T[0]
