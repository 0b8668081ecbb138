"""The convex models with penalties chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from quantensor._estimators.base import Attributes, Regressor, Searching
from quantensor._estimators.convex import Convex
from quantensor._estimators.polynomial import Polynomial

Grid = float | Sequence[float] | Literal["auto"]


@dataclass(kw_only=True, repr=False, eq=False)
class CrossValidated(Searching, Convex):
    """A convex model that searches its lasso."""

    _ragged = ("alphas_nuclear_", "alphas_l1_", "loss_path_", "coef_path_", "members_", "recipes_")
    # If set, the choice of an earlier search to follow, in place of searching.
    _recipes = None

    alpha_l1: Grid = "auto"
    cv: Any = 5
    refine: bool = True

    def _parameters(self) -> Attributes:
        return super()._parameters() | {"recipes": self._recipes}

    def _settled(self, level: int) -> Regressor:
        model = super()._settled(level)
        model._recipes = self._at("recipes_", level)
        return model


@dataclass(kw_only=True, repr=False, eq=False)
class TwoGrids(CrossValidated):
    """A convex model that searches its nuclear norm too."""

    alpha_nuclear: Grid = "auto"
    alpha_l2: float = 0.0


@dataclass(kw_only=True, repr=False, eq=False)
class SparseLowRankRegressorCV(TwoGrids):
    """`SparseLowRankRegressor` with penalties chosen by cross-validation, and then refined.

    Parameters
    ----------
    alpha_nuclear, alpha_l1 : a number fixes the penalty, a sequence is its grid, and "auto" takes a
        grid from the data and extends it while the best point is on an edge.
    cv : a number of consecutive folds, a scikit-learn splitter, or pairs of row indices.
    refine : also try second stages that undo the penalties' bias, and a ridge, and average the
        fits that validate best. False gives the published estimator.
    n_jobs : threads for the folds. The result does not depend on it.

    Attributes
    ----------
    alpha_nuclear_, alpha_l1_ : the best point of the grid.
    alphas_nuclear_, alphas_l1_ : the grid, descending.
    loss_path_ : the held-out loss, by nuclear penalty, l1 penalty and fold.
    coef_path_ : a rough fit to all the data at each point of the grid.
    members_ : the certified fits that the model averages, with their weights, penalties and gaps.
    objective_, dual_gap_ : the weighted means of the members' own.
    shift_ : what refinement added to their intercept, to put held-out residuals at the right level.
    cv_loss_ : the held-out loss of the final choice in each fold.
    n_candidates_ : how many models each fold fitted.

    With several levels, the grid, the paths and `members_` are lists with an item for each.
    """

    _name = "SparseLowRankRegressorCV"

    shape: Sequence[int] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class QuadraticRegressorCV(TwoGrids, Polynomial):
    """`QuadraticRegressor` with the search of `SparseLowRankRegressorCV`."""

    _name = "QuadraticRegressorCV"

    hierarchical: bool = False


@dataclass(kw_only=True, repr=False, eq=False)
class LinearQuantileRegressorCV(CrossValidated):
    """`LinearQuantileRegressor` with its lasso chosen by cross-validation.

    The parameters and attributes are those of `SparseLowRankRegressorCV`. The second stage is the
    adaptive lasso, and the paths' first axis has length one.
    """

    _name = "LinearQuantileRegressorCV"
