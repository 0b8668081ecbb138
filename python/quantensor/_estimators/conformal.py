"""Prediction intervals with coverage that holds in finite samples."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from quantensor import _core
from quantensor._dispatch import spread
from quantensor._docs import documented
from quantensor._estimators.base import Regressor
from quantensor._estimators.stored import Stored
from quantensor._inference import run_here
from quantensor._pipelines import final_step, fit_through, unwrap
from quantensor._splits import Split, group_codes, split_rows
from quantensor._validate import Array, as_vector, as_weights

# From this many bands on, the bounds take long enough for Ctrl-C to matter.
_MANY_BANDS = 10**5


def _take(values: Any, rows: list[int]) -> Any:
    if sparse.issparse(values):
        return sparse.csr_array(values)[rows]
    return None if values is None else _safe_indexing(values, rows)


def _level_parameters(estimator: Any) -> dict[str, Any]:
    """The parameters, however nested, that hold a quantile level, each with its owner."""
    nested = {f"{path}__": value for path, value in estimator.get_params().items()}
    found = {}
    for prefix, owner in ({"": estimator} | nested).items():
        if isinstance(owner, type) or not hasattr(owner, "get_params"):
            continue
        own = owner.get_params(deep=False)
        loss = own.get("loss", own.get("objective", "quantile" if "quantile" in own else None))
        if loss == "quantile":
            # Gradient boosting calls its level `alpha`, in scikit-learn and in LightGBM.
            found[prefix + ("quantile" if "quantile" in own else "alpha")] = owner
    return found


def _at_both_ends(estimator: Any, levels: list[float]) -> list[Any]:
    """One estimator if it fits both levels at once or has none, and otherwise one for each."""
    owners = _level_parameters(estimator)
    settings = [levels] if all(isinstance(o, Regressor) for o in owners.values()) else levels
    return [clone(estimator).set_params(**dict.fromkeys(owners, each)) for each in settings]


def _predictions(model: Any, X: Any, covariates: Any) -> Array:
    if covariates is None:
        return np.asarray(model.predict(X), dtype=float)
    model, X = unwrap(model, X)
    return np.asarray(model.predict(X, covariates=covariates), dtype=float)


def _band(model: Any, X: Any, covariates: Any) -> Array:
    """A model of the mean gives one prediction, which serves as both ends."""
    models = model if isinstance(model, tuple) else (model,)
    return np.column_stack([_predictions(each, X, covariates) for each in models])[:, [0, -1]]


def _fit_and_score(split: Split, shared: tuple[Any, ...]) -> tuple[Any, Array]:
    (train, held_out), (estimators, X, y, metadata) = split, shared
    given = {name: _take(values, train) for name, values in metadata.items()}
    fits = [fit_through(clone(each), _take(X, train), y[train], **given) for each in estimators]
    model = fits[0] if len(fits) == 1 else tuple(fits)
    band = _band(model, _take(X, held_out), _take(metadata["covariates"], held_out))
    return model, _core.conformity_scores(band, y[held_out])


def _encoded(estimator: Any, X: Any, y: Array, covariates: Any) -> tuple[Any, Any, dict[str, Any]]:
    """A split can miss a rare category, so categories are encoded once, from all the rows.

    The last result holds the attributes that make a fit to the encoded columns read the frames.
    """
    if isinstance(estimator, Regressor) and not all(
        part is None or isinstance(part, np.ndarray) for part in (X, covariates)
    ):
        (x, _, _, z), inputs = estimator._read(X, y, None, covariates)
        columns = [*(inputs["columns_"]["X"] or ()), *(inputs["columns_"]["covariates"] or ())]
        if any(column["kind"] == "category" for column in columns):
            return x, z, inputs
    return X, covariates, {}


def _strata(labels: ArrayLike | None, rows: int) -> NDArray[np.str_] | None:
    if labels is None:
        return None
    if np.shape(labels) != (rows,):
        raise ValueError(f"strata has shape {np.shape(labels)} but there are {rows} rows")
    return np.asarray(labels).astype(str)


def _members(strata: NDArray[np.str_] | None, name: str | None) -> Any:
    return slice(None) if strata is None else strata == name


def _bounds(bands: Array, strata: Any, fitted: dict[str, Any]) -> Array:
    """`strata` has a label for each of the `bands`' rows, or is None."""
    bounds, held_out = np.empty(bands.shape[1:]), fitted["strata_"]
    for name in [None] if strata is None else np.unique(strata).tolist():
        new, own = _members(strata, name), _members(held_out, name)
        calibration = fitted["scores_"][own], fitted["counts_"][own]
        sources = fitted["sources_"][own].astype(np.uintp)
        call = partial(
            _core.conformal_bounds, bands[:, new], *calibration, sources, fitted["coverage_"]
        )
        try:
            bounds[new] = run_here(call, large=bands.size >= _MANY_BANDS)
        except ValueError as error:
            if name is not None:
                error.args = (f"in the stratum {name!r}: {error}",)
            raise
    return bounds


@documented
class ConformalInterval(MetaEstimatorMixin, Stored):
    """Prediction intervals that cover new rows as often as they say, whatever the model's faults.

    The estimator is fitted at the two levels that enclose `coverage`, and held-out rows say how far
    its band must be widened or narrowed. If new rows are exchangeable with those, a single split
    covers them with probability at least `coverage`. Folds use all the data (CV+) and in practice
    cover as well. If they are of equal size and hold out each of the `n` rows once, they are
    guaranteed `2 * coverage - 1 - sqrt(2 / n)`. Other splitters have no guarantee.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Any of this package's, or a quantile model of scikit-learn or LightGBM. Its level is set for
        it. A model of the mean gets a band of constant width.
    coverage : float, default=0.9
        The share of new rows to cover.
    cv : float, int, splitter or iterable of (train, test) rows, default=0.25
        The share of the rows to hold out, or folds.
    ordered : bool, default=False
        Hold out the last rows, for data in time order, and not a random share.
    random_state : int, default=0
        The seed of the random share.
    $n_jobs

    Attributes
    ----------
    estimators_ : list
        The fitted estimator of each split, or a pair if it takes only one level at a time.
    scores_ : ndarray
        How far each held-out row fell outside its band; negative if inside.
    counts_ : ndarray
        How many rows each score counts for.
    sources_ : ndarray
        The split of each score.
    strata_ : ndarray of str, or None
        The stratum of each score.
    coverage_ : float
        The coverage that was fitted for.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import ConformalInterval, LinearQuantileRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(6000, 3))
    >>> y = X[:, 0] + rng.normal(size=6000)
    >>> interval = ConformalInterval(LinearQuantileRegressor()).fit(X[:4000], y[:4000])
    >>> lower, upper = interval.predict(X[4000:]).T
    >>> print(f"{np.mean((lower <= y[4000:]) & (y[4000:] <= upper)):.1f}")
    0.9
    """

    # Under scikit-learn's metadata routing these need no `set_fit_request`.
    __metadata_request__fit: ClassVar = {"covariates": True, "groups": True, "strata": True}
    __metadata_request__predict: ClassVar = {"covariates": True, "strata": True}
    __metadata_request__score: ClassVar = {"covariates": True, "strata": True}

    estimators_: list[Any]
    strata_: NDArray[np.str_] | None
    coverage_: float

    def __init__(
        self,
        estimator: Any,
        coverage: float = 0.9,
        cv: Any = 0.25,
        ordered: bool = False,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.coverage, self.cv, self.ordered = estimator, coverage, cv, ordered
        self.random_state, self.n_jobs = random_state, n_jobs

    def _splits(self, X: Any, y: Array, groups: ArrayLike | None, strata: Any) -> list[Split]:
        if not isinstance(self.cv, float):
            if self.ordered:
                raise ValueError(
                    "ordered needs a share as cv; for several splits use TimeSeriesSplit"
                )
            return split_rows(self.cv, y, groups, X)
        if not 0 < self.cv < 1:
            raise ValueError(f"cv, as a share, must lie strictly between 0 and 1, got {self.cv}")
        if self.ordered:
            rows, first = list(range(len(y))), int(len(y) * (1 - self.cv))
            return [(rows[:first], rows[first:])]
        kind = ShuffleSplit if strata is None else StratifiedShuffleSplit
        if groups is not None:
            kind, groups = GroupShuffleSplit, group_codes(groups, len(y))
        splitter = kind(1, test_size=self.cv, random_state=self.random_state)
        [(train, held_out)] = split_rows(splitter, y if strata is None else strata, groups)
        return [(sorted(train), sorted(held_out))]

    def _calibration(self, splits: list[Split], weights: Array, strata: Any) -> dict[str, Any]:
        """All that is known before any fit, so that too few held-out rows are refused at once."""
        held_out = np.concatenate([rows for _, rows in splits]).astype(np.uintp)
        own = None if strata is None else strata[held_out]
        names, counts = None if strata is None else np.unique(strata), np.empty(len(held_out))
        for name in [None] if names is None else names:
            members = _members(own, name)
            counts[members] = _core.held_out_counts(held_out[members], weights)
        fitted = {
            "scores_": np.zeros(len(held_out)),
            "counts_": counts,
            "sources_": np.repeat(np.arange(len(splits)), [len(rows) for _, rows in splits]),
            "strata_": own,
            "coverage_": self.coverage,
        }
        _bounds(np.zeros((len(splits), 1 if names is None else len(names), 2)), names, fitted)
        return fitted

    @documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: Any = None,
        groups: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> "ConformalInterval":
        """Fits the estimator on each split, and scores the rows that it held out.

        Weights, covariates and groups are passed on to the estimator, or to the last step of a
        pipeline.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups $strata

        Returns
        -------
        self
            The fitted interval.
        """
        y, weights = as_vector(y, "y"), as_weights(sample_weight)
        for name, values in ("X", X), ("sample_weight", weights), ("covariates", covariates):
            if values is not None and np.shape(values)[:1] != y.shape:
                raise ValueError(f"{name} has shape {np.shape(values)} but y has shape {y.shape}")
        estimators = _at_both_ends(self.estimator, _core.enclosing_levels(self.coverage))
        strata = _strata(strata, len(y))
        splits = self._splits(X, y, groups, strata)
        fitted = self._calibration(splits, np.ones(len(y)) if weights is None else weights, strata)

        X, covariates, inputs = _encoded(self.estimator, X, y, covariates)
        metadata = {"sample_weight": weights, "covariates": covariates}
        last = final_step(self.estimator)
        splitter = get_routing_for_object(getattr(last, "cv", None))
        if groups is not None and (
            isinstance(last, Regressor) or splitter.consumes("split", ["groups"])
        ):
            metadata["groups"] = np.asarray(groups)
        shared = estimators, X, y, metadata
        models, scores = zip(*spread(_fit_and_score, splits, shared, self.n_jobs), strict=True)
        for model in models if inputs else ():
            vars(model).update(inputs)
        self._replace_fit(fitted | {"scores_": np.concatenate(scores), "estimators_": list(models)})
        return self

    @documented
    def predict(self, X: Any, covariates: Any = None, strata: ArrayLike | None = None) -> Array:
        """The interval of each row.

        Parameters
        ----------
        $X $covariates $strata

        Returns
        -------
        ndarray of shape (n, 2)
            The lower and the upper bounds.
        """
        self._check_fitted()
        if (strata is None) != (self.strata_ is None):
            raise ValueError("strata must be given to both fit and predict, or to neither")
        bands = np.stack([_band(model, X, covariates) for model in self.estimators_])
        return _bounds(bands, _strata(strata, bands.shape[1]), dict(vars(self)))

    @documented
    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: Any = None,
        strata: ArrayLike | None = None,
    ) -> float:
        """The mean D² of the two bounds as quantiles, which rewards both coverage and narrowness.

        Parameters
        ----------
        $X $y $sample_weight $covariates $strata

        Returns
        -------
        float
            One for intervals of no width at `y`, and zero for the best constant interval.
        """
        bounds = self.predict(X, covariates, strata)
        objective = {"quantile": _core.enclosing_levels(self.coverage_)}
        return _core.score(objective, bounds, as_vector(y, "y"), as_weights(sample_weight))

    def _migrate(self, version: int) -> None:
        if version == 1 and self.__sklearn_is_fitted__():
            self.strata_ = None
