"""Turns the user's containers into floating-point arrays. The core checks shapes and values."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_array, column_or_1d

from quantensor import _core

DEFAULT_FOLDS = 5

Array = NDArray[np.float64]
Observations = NDArray[np.floating[Any]]
# X, y, the weights and the covariates.
Arrays = tuple[Any, Array, Array | None, Array | None]


def _name_bad_column(table: Any, name: str) -> None:
    """Raises for the first column of a data frame that is not all finite numbers."""
    for column in getattr(table, "columns", ()):
        try:
            check_array(table[[column]], dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"column {column!r} of {name}: {error}") from error


def _convert(values: Any, name: str, dtypes: list[type], min_axes: int = 1, **options: Any) -> Any:
    # scikit-learn's conversion would be most of the time of a small fit or prediction.
    plain = type(values) is np.ndarray and values.dtype in dtypes and values.flags.aligned
    if plain and values.size and values.ndim >= min_axes:
        return values
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop those rows or fill them in")
    try:
        array = check_array(
            values.toarray() if sparse.issparse(values) else values,
            dtype=dtypes,
            ensure_all_finite=hasattr(values, "columns"),
            ensure_2d=min_axes > 1,
            allow_nd=True,
            **options,
        )
    except (TypeError, ValueError) as error:
        _name_bad_column(values, name)
        error.args = (f"{name}: {error}",)
        raise
    return np.require(array, requirements="A")


def as_array(values: ArrayLike, name: str) -> Array:
    """Any number of axes, in double precision."""
    if type(values) is np.ndarray and values.dtype == float and values.flags.aligned:
        return values
    array: Array = _convert(
        np.atleast_1d(values) if np.ndim(values) == 0 else values,
        name,
        [np.float64],
        ensure_min_samples=0,
        ensure_min_features=0,
    )
    return array.reshape(np.shape(values))


def as_observations(X: ArrayLike) -> Observations:
    """Single precision is left as it is, since the core widens it while reading."""
    array: Observations = _convert(X, "X", [np.float64, np.float32], min_axes=2)
    return array


def as_vector(values: ArrayLike | None, name: str) -> Array:
    if values is None:
        raise ValueError(f"this estimator requires {name} to be passed, but the target y is None")
    array = _convert(values, name, [np.float64])
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} should be a 1d array, got shape {array.shape}")
    vector: Array = array if array.ndim == 1 else column_or_1d(array, warn=name == "y")
    return vector


def as_weights(sample_weight: ArrayLike | None) -> Array | None:
    return None if sample_weight is None else as_vector(sample_weight, "sample_weight")


def as_whole_counts(weights: Array | None, rows: int) -> Array:
    """How many rows each counts for. Whole weights are repeats, and any others only relative."""
    if weights is None:
        return np.ones(rows)
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise ValueError("sample_weight must be finite and not negative")
    if np.array_equal(weights, weights.round()):
        return weights
    relative = weights / weights.max()
    return np.asarray(relative * relative.sum() / (relative @ relative))


def as_covariates(covariates: ArrayLike | None) -> Array | None:
    if covariates is None:
        return None
    array: Array = _convert(covariates, "covariates", [np.float64], ensure_min_features=0)
    if array.ndim > 2:
        raise ValueError(f"covariates must have shape (n,) or (n, q), got {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def unflatten(
    X: Observations, shape: Sequence[int] | None, covariates: Array | None
) -> tuple[Observations, Array | None]:
    """Splits flat rows into a tensor of `shape` and, from any further columns, covariates."""
    if shape is None:
        return X, covariates
    lengths = np.asarray(shape)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or len(shape) < 2 or min(shape) < 1:
        raise ValueError(f"shape must hold two or more positive whole numbers, got {shape!r}")
    if X.shape[1:] == tuple(shape):
        return X, covariates
    entries = math.prod(shape)
    if X.ndim != 2 or X.shape[1] < entries:
        raise ValueError(f"shape={shape} needs X of shape (n, {entries}) or wider, got {X.shape}")
    if covariates is not None and len(covariates) != len(X):
        raise ValueError(f"covariates has {len(covariates)} rows but X has {len(X)}")
    extra = X[:, entries:].astype(np.float64)
    covariates = extra if covariates is None else np.hstack([extra, covariates])
    return X[:, :entries].reshape(len(X), *shape), covariates


def split_rows(
    cv: Any, y: Array, groups: ArrayLike | None, X: Any = None
) -> list[tuple[list[int], list[int]]]:
    """The training and held-out rows of each split. `cv` is anything that scikit-learn takes."""
    if isinstance(cv, Integral):
        if groups is not None and np.shape(groups) != y.shape:
            raise ValueError(f"groups has shape {np.shape(groups)} but y has shape {y.shape}")
        codes = None if groups is None else np.unique(groups, return_inverse=True)[1].tolist()
        return _core.folds(len(y), max(int(cv), 0), codes)
    rows = np.arange(len(y))
    splits = check_cv(cv).split(rows[:, None] if X is None else X, y, groups)
    try:
        return [(rows[train].tolist(), rows[test].tolist()) for train, test in splits]
    except IndexError as error:
        raise ValueError(f"cv gave a split that does not fit {len(y)} rows: {error}") from error


def core_splits(cv: Any, X: Any, y: Array, groups: ArrayLike | None) -> list[Any]:
    """As `split_rows`, but empty for the default folds, which the core makes faster itself."""
    is_default = isinstance(cv, Integral) and cv == DEFAULT_FOLDS and groups is None
    if is_default:
        return []
    splits = split_rows(cv, y, groups, X)
    if not splits:
        raise ValueError("cv gave no split; a generator can be used only once, so make it a list")
    return splits
