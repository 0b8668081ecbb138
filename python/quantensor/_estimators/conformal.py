"""Prediction intervals with coverage that holds in finite samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.utils import _safe_indexing

from quantensor import _core
from quantensor._dispatch import spread
from quantensor._estimators.stored import Stored
from quantensor._splits import split_rows
from quantensor._validate import Array, as_vector, as_weights, as_whole_counts


def _take(values: Any, rows: list[int]) -> Any:
    return None if values is None else _safe_indexing(values, rows)


def _band(model: Any, X: Any, covariates: Any) -> Array:
    """A model of the mean gives one prediction, which serves as both ends."""
    extra = {} if covariates is None else {"covariates": covariates}
    predictions = np.asarray(model.predict(X, **extra), dtype=float)
    return predictions if predictions.ndim == 2 else np.column_stack([predictions, predictions])


def _fit_and_score(
    split: tuple[list[int], list[int]], shared: tuple[Any, ...]
) -> tuple[Any, Array]:
    (train, held_out), (estimator, X, y, extras) = split, shared
    given = {name: _take(values, train) for name, values in extras.items() if values is not None}
    model = clone(estimator).fit(_take(X, train), y[train], **given)
    lower, upper = _band(model, _take(X, held_out), _take(extras["covariates"], held_out)).T
    return model, np.maximum(lower - y[held_out], y[held_out] - upper)


@dataclass(repr=False, eq=False)
class ConformalInterval(MetaEstimatorMixin, Stored):
    """Conformalised quantile regression around any of the estimators, or a `Pipeline` of one.

    The estimator is fitted at the two levels that enclose `coverage`, and held-out rows say how far
    the band must be widened or narrowed. If new rows are exchangeable with those, a single split
    covers them with probability at least `coverage`. Several splits use all the data (CV+); they
    usually cover as well, and are guaranteed `2 * coverage - 1`.

    Parameters
    ----------
    cv : the share of the rows to hold out, or anything that scikit-learn takes as `cv`.
    ordered : hold out the last rows, for data in time order, and not a random share.
    random_state : the seed of the random share. With `groups`, whole groups are drawn.

    Attributes
    ----------
    estimators_ : the fitted estimator of each split.
    scores_ : how far each held-out row fell outside its band; negative if inside.
    """

    estimator: Any
    coverage: float = 0.9
    cv: Any = 0.25
    ordered: bool = False
    random_state: int = 0
    n_jobs: int | None = None

    def _splits(self, y: Array, groups: ArrayLike | None) -> list[tuple[list[int], list[int]]]:
        if not isinstance(self.cv, float):
            if self.ordered:
                raise ValueError(
                    "ordered needs a share as cv; for several splits use TimeSeriesSplit"
                )
            return split_rows(self.cv, y, groups)
        if not 0 < self.cv < 1:
            raise ValueError(f"cv, as a share, must lie strictly between 0 and 1, got {self.cv}")
        if self.ordered:
            rows, first = list(range(len(y))), int(len(y) * (1 - self.cv))
            return [(rows[:first], rows[first:])]
        kind = ShuffleSplit if groups is None else GroupShuffleSplit
        [(train, held_out)] = split_rows(
            kind(1, test_size=self.cv, random_state=self.random_state), y, groups
        )
        return [(sorted(train), sorted(held_out))]

    def _at_both_ends(self) -> Any:
        if not 0 < self.coverage < 1:
            raise ValueError(f"coverage must lie strictly between 0 and 1, got {self.coverage}")
        levels = [round((1 + sign * self.coverage) / 2, 15) for sign in (-1, 1)]
        names = [name for name in self.estimator.get_params() if name.split("__")[-1] == "quantile"]
        return clone(self.estimator).set_params(**dict.fromkeys(names, levels))

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: Any = None,
        groups: ArrayLike | None = None,
    ) -> "ConformalInterval":
        """Fits the estimator on each split, and scores the rows that it held out."""
        y, weights = as_vector(y, "y"), as_weights(sample_weight)
        for name, values in ("X", X), ("sample_weight", weights), ("covariates", covariates):
            if values is not None and np.shape(values)[:1] != y.shape:
                raise ValueError(f"{name} has shape {np.shape(values)} but y has shape {y.shape}")
        shared = self._at_both_ends(), X, y, {"sample_weight": weights, "covariates": covariates}
        splits = self._splits(y, groups)
        held_out = [row for _, rows in splits for row in rows]
        # A row that is held out several times still counts once.
        counts = as_whole_counts(weights, len(y))[held_out] / np.bincount(held_out)[held_out]
        sources = np.repeat(np.arange(len(splits)), [len(rows) for _, rows in splits])
        fitted = {"scores_": np.zeros(len(counts)), "counts_": counts, "sources_": sources}
        _bounds(np.empty((len(splits), 0, 2)), fitted, self.coverage)  # refuses too few rows
        models, scores = zip(*spread(_fit_and_score, splits, shared, self.n_jobs), strict=True)
        fitted["scores_"] = np.concatenate(scores)
        self._replace_fit(fitted | {"estimators_": list(models), "coverage_": self.coverage})
        return self

    def predict(self, X: Any, covariates: Any = None) -> Array:
        """Lower and upper bounds, of shape (n, 2)."""
        self._check_fitted()
        bands = np.stack([_band(model, X, covariates) for model in self.estimators_])
        return _bounds(bands, vars(self), self.coverage_)


def _bounds(bands: Array, fitted: Any, coverage: float) -> Array:
    calibration = fitted["scores_"], fitted["counts_"], fitted["sources_"].tolist()
    return _core.conformal_bounds(bands, *calibration, coverage)
