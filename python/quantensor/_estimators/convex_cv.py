"""The convex models with penalties chosen by cross-validation."""

from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from quantensor._docs import documented
from quantensor._estimators.base import Attributes, Loss, Regressor
from quantensor._estimators.polynomial import Polynomial

Grid = float | Sequence[float] | Literal["auto"]


class CrossValidated(Regressor):
    """A convex model that searches for its penalties."""

    _ragged = ("alphas_nuclear_", "alphas_l1_", "loss_path_", "coef_path_", "members_", "recipes_")
    # If set, the choice of an earlier search to follow, in place of searching.
    _recipes = None

    def _parameters(self) -> Attributes:
        return super()._parameters() | {"recipes": self._recipes}

    def _settled(self, position: int) -> Regressor:
        model = super()._settled(position)
        model._recipes = self._at("recipes_", position)
        return model


@documented
class SparseLowRankRegressorCV(CrossValidated):
    """Quantile regression on matrices or tensors, with a tuned sparse and low-rank coefficient.

    For `X` of shape (n, d1, d2, ...), the coefficient `B` is penalised by its nuclear norm, which
    lowers its rank, and by the lasso, which makes entries zero.

    The penalties are chosen by cross-validation. The best fits are then refined and averaged, and
    the intercept is calibrated on the held-out rows.

    Parameters
    ----------
    $quantile $loss $alpha_nuclear/grid $alpha_l1/grid $alpha_l2 $l1_weights $cv $refine
    $fit_intercept $standardize/tensor $shape $tol $max_iter $n_jobs $verbose

    Attributes
    ----------
    $coef_ $intercept_ $covariate_coef_ $shift_ $alpha_nuclear_ $alpha_l1_ $alpha_l2_
    $alphas_nuclear_ $alphas_l1_ $loss_path_ $coef_path_ $members_ $recipes_ $cv_loss_
    $n_candidates_ $objective_/members $dual_gap_/members $n_iter_ $rank_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import SparseLowRankRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3, 5))
    >>> y = 3 * X[:, 2, 4] + rng.standard_normal(100)
    >>> model = SparseLowRankRegressorCV().fit(X, y)
    >>> model.strongest_terms(1)["term"].tolist()
    ['2, 4']
    """

    _name = "SparseLowRankRegressorCV"
    _takes_tensors = True

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        alpha_nuclear: Grid = "auto",
        alpha_l1: Grid = "auto",
        alpha_l2: float = 0.0,
        l1_weights: ArrayLike | None = None,
        cv: Any = 5,
        refine: bool = True,
        fit_intercept: bool = True,
        standardize: bool = True,
        shape: Sequence[int] | None = None,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class QuadraticRegressorCV(CrossValidated, Polynomial):
    """Tuned quantile regression on all main effects, squares and interactions of a table.

    For `X` of shape (n, p) it fits `(1, x)' B (1, x)`. `B` is penalised by its nuclear norm, which
    lowers its rank, and by the lasso, which drops terms.

    The penalties are chosen by cross-validation. The best fits are then refined and averaged, and
    the intercept is calibrated on the held-out rows.

    Parameters
    ----------
    $quantile $loss $alpha_nuclear/grid $alpha_l1/grid $alpha_l2 $l1_weights $hierarchical $cv
    $refine $fit_intercept $standardize/table $tol $max_iter $n_jobs $verbose

    Attributes
    ----------
    $coef_/quadratic $terms_ $centre_ $centred_coef_ $scale_ $intercept_ $covariate_coef_ $shift_
    $alpha_nuclear_ $alpha_l1_ $alpha_l2_ $alphas_nuclear_ $alphas_l1_ $loss_path_ $coef_path_
    $members_ $recipes_ $cv_loss_ $n_candidates_ $objective_/members $dual_gap_/members $n_iter_
    $rank_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import QuadraticRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 3))
    >>> y = 3 * X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(100)
    >>> model = QuadraticRegressorCV(quantile=[0.1, 0.9]).fit(X, y)
    >>> model.strongest_terms(2, quantile=0.9)["term"].tolist()
    ['x1*x2', 'x3']
    """

    _name = "QuadraticRegressorCV"

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        alpha_nuclear: Grid = "auto",
        alpha_l1: Grid = "auto",
        alpha_l2: float = 0.0,
        l1_weights: ArrayLike | None = None,
        hierarchical: bool = False,
        cv: Any = 5,
        refine: bool = True,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())


@documented
class LinearQuantileRegressorCV(CrossValidated):
    """Linear quantile regression on a table with many columns, with a tuned lasso.

    The penalties are chosen by cross-validation. The best fits are then refined and averaged, and
    the intercept is calibrated on the held-out rows. There is no nuclear norm, so the first axis of
    the paths has length one.

    Parameters
    ----------
    $quantile $loss $alpha_l1/grid $l1_weights $cv $refine $fit_intercept $standardize/table $tol
    $max_iter $n_jobs $verbose

    Attributes
    ----------
    $coef_/linear $intercept_ $covariate_coef_ $shift_ $alpha_nuclear_ $alpha_l1_ $alpha_l2_
    $alphas_nuclear_ $alphas_l1_ $loss_path_ $coef_path_ $members_ $recipes_ $cv_loss_
    $n_candidates_ $objective_/members $dual_gap_/members $n_iter_ $rank_
    $entry_scale_ $symmetric_
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import LinearQuantileRegressorCV
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 50))
    >>> y = 3 * X[:, 0] + rng.standard_normal(200)
    >>> model = LinearQuantileRegressorCV().fit(X, y)
    >>> int(np.abs(model.coef_).argmax())
    0
    """

    _name = "LinearQuantileRegressorCV"
    _takes_sparse = True

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        alpha_l1: Grid = "auto",
        l1_weights: ArrayLike | None = None,
        cv: Any = 5,
        refine: bool = True,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())
