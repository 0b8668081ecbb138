"""Models whose coefficient is built from one small factor for each mode of the tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from quantensor._dispatch import Chunked, is_dask_array
from quantensor._estimators.base import Regressor, Searching
from quantensor._validate import Array, as_covariates

Ranks = int | Sequence[int] | Literal["cv", "er"]


@dataclass(kw_only=True, repr=False, eq=False)
class Factored(Searching):
    """The parameters of every factor model."""

    _ragged = ("ranks_", "factors_", "core_", "cv_loss_")

    cv: Any = 5
    fit_intercept: bool = True
    shape: Sequence[int] | None = None
    n_jobs: int | None = None
    verbose: int = 0

    def _settled(self, level: int) -> Regressor:
        ranks = self._at("ranks_", level)
        choices = {"ranks": ranks, "rank": ranks[0], "n_components": ranks[0]}
        choices |= {name: self._at(f"{name}_", level) for name in ("alpha_l1", "alpha_fused")}
        choices["start"] = self._at("coef_", level)
        model = super()._settled(level)
        model.set_params(**{name: value for name, value in choices.items() if name in vars(self)})
        return model


@dataclass(kw_only=True, repr=False, eq=False)
class AnyLoss(Factored):
    """A factor model of a quantile or of the mean."""

    quantile: float | Sequence[float] = 0.5
    loss: Literal["quantile", "squared_error"] = "quantile"


@dataclass(kw_only=True, repr=False, eq=False)
class Partial(Factored):
    """A factor model that needs only a few passes over `X`."""

    ranks: Ranks = "cv"
    max_rank: int = 5

    def _observations(self, X: Any, covariates: ArrayLike | None) -> tuple[Any, Array | None]:
        if is_dask_array(X) and X.ndim > 2:
            return Chunked(X), as_covariates(covariates)
        return super()._observations(X, covariates)


@dataclass(kw_only=True, repr=False, eq=False)
class PartialQuantileRegressor(Partial, AnyLoss):
    """Partial quantile tensor regression (Sun, Peng, Qiu, Guo and Manatunga).

    It finds the directions of each mode along which `X` varies with the quantile score, and fits an
    exact quantile regression to the core of `X` in them. `X` is read in chunks and never copied, so
    it may be a `numpy.memmap` or a Dask array. Symmetric matrices share one factor.

    Parameters
    ----------
    ranks : one number for all modes or for each; "cv"; or "er" for the eigenvalue ratio.
    max_rank : the largest rank that "er" may choose.
    method : "deflation", as in the authors' code, or "eigen", which ignores the covariance of `X`.
    refine : with `ranks="cv"`, also try Tucker fits from this start, with and without a fused
        penalty, and keep one if it validates better. Skipped for a Dask array, and above 2**25
        entries of `X`.
    cv : a number of consecutive folds, a scikit-learn splitter, or pairs of row indices.
    quantile, loss, fit_intercept, shape, n_jobs, verbose : as in `SparseLowRankRegressor`.

    Attributes
    ----------
    coef_, intercept_, covariate_coef_ : in the units of the data.
    ranks_, factors_, core_ : `coef_` is `tucker_expand(core_, factors_)`, or for symmetric matrices
        its symmetric part. With several levels these are lists with an item for each.
    cv_loss_ : the held-out loss in each fold, or None if nothing was cross-validated.
    n_iter_, alpha_fused_, objective_ : those of the Tucker refit; `n_iter_` is 0 if none was kept.
    """

    _name = "PartialQuantileRegressor"

    method: Literal["deflation", "eigen"] = "deflation"
    refine: bool = True

    def _settled(self, level: int) -> Regressor:
        model = super()._settled(level)
        if not self._at("n_iter_", level):
            return model
        shared = {
            name: getattr(model, name) for name in ("quantile", "loss", "fit_intercept", "shape")
        }
        shared |= {
            "alpha_fused": self._at("alpha_fused_", level),
            "start": self._at("coef_", level),
        }
        return TuckerRegressor(ranks=self._at("ranks_", level), alpha_l1=0, **shared)


@dataclass(kw_only=True, repr=False, eq=False)
class EnvelopePLSRegressor(Partial):
    """Tensor envelope partial least squares (Zhang and Li), for the mean.

    The parameters and attributes are those of `PartialQuantileRegressor`.
    """

    _name = "EnvelopePLSRegressor"


@dataclass(kw_only=True, repr=False, eq=False)
class Decomposed(AnyLoss):
    """A model whose factors are fitted in turn."""

    alpha_l1: float | Literal["cv"] = "cv"
    alpha_fused: float | Literal["cv"] = "cv"
    tol: float = 1e-4
    max_iter: int = 200
    n_init: int = 1
    start: ArrayLike | None = None
    random_state: int | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class CPRegressor(Decomposed):
    """Regression with a coefficient that is a sum of `rank` outer products `B_r`.

    It lowers `weighted mean loss + sum_r (alpha_l1 * ||B_r||_1 + alpha_fused * TV(B_r))`, where TV
    sums the absolute differences between neighbours along every mode. That is not convex, so the
    result is a local optimum.

    Parameters
    ----------
    rank, alpha_l1, alpha_fused : a number, or "cv".
    tol, max_iter : the relative gain below which sweeps stop, and the most sweeps at each stage.
    start : a `coef_` to start from. By default the start is the partial fit.
    n_init, random_state : the number of starts, and the seed of those after the first.

    The other parameters and the attributes are those of `PartialQuantileRegressor`. The columns of
    `factors_` are the products' vectors, so `core_` has ones on its diagonal.
    """

    _name = "CPRegressor"

    rank: int | Literal["cv"] = "cv"

    @property
    def rank_(self) -> Any:
        """The number of outer products at each level."""
        return np.array(self.ranks_).T[0]


@dataclass(kw_only=True, repr=False, eq=False)
class TuckerRegressor(Decomposed):
    """Regression with a coefficient that is a core times orthonormal factors.

    `alpha_l1` penalises the core, and `alpha_fused` the differences down each factor's columns.
    `ranks` is as in `PartialQuantileRegressor`, and the rest as in `CPRegressor`.
    """

    _name = "TuckerRegressor"

    ranks: Ranks = "cv"


@dataclass(kw_only=True, repr=False, eq=False)
class PCARegressor(AnyLoss):
    """Regression on the leading principal components of the flattened tensors.

    `n_components` is a number, or "cv". `factors_` holds one matrix, whose columns are the flat
    components; `core_` holds their slopes, and `ranks_` their number.
    """

    _name = "PCARegressor"

    n_components: int | Literal["cv"] = "cv"

    @property
    def n_components_(self) -> Any:
        """The number of components at each level."""
        return np.array(self.ranks_).T[0]
