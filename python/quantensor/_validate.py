"""Turns the user's containers into floating-point arrays. The core checks shapes and values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, column_or_1d

from quantensor._columns import describe, encode, in_days
from quantensor._frames import Frame, as_covariate_frame, as_frame

Array = NDArray[np.float64]
Observations = NDArray[np.floating[Any]]
# X, y, the weights and the covariates.
Arrays = tuple[Any, Array, Array | None, Any]

# Arrays cross to the core with at most 32 axes, and a search's path adds two to those of `X`.
_MOST_AXES = 30


def is_dask_array(values: Any) -> bool:
    return type(values).__module__.startswith("dask.array")


def check_axes(name: str, axes: int) -> None:
    if axes > _MOST_AXES:
        raise ValueError(f"{name} has {axes} axes, and at most {_MOST_AXES} are supported")


def _as_csr(matrix: Any) -> Any:
    """In canonical form. The user's matrix is never changed."""
    array = sparse.csr_array(matrix, dtype=np.float64)
    if not array.has_canonical_format:
        array = array.copy()
        array.sum_duplicates()
    return array


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values


def _check_array(values: Any, name: str, dtypes: list[type], **options: Any) -> Any:
    # Converting a Dask array in place of computing it would drop its mask.
    values = values.compute() if is_dask_array(values) else dense(values)
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop those rows or fill them in")
    if getattr(getattr(values, "dtype", None), "kind", None) in ("m", "M"):
        values = in_days(np.asarray(values))
    try:
        array = check_array(values, dtype=dtypes, ensure_all_finite=False, allow_nd=True, **options)
    except (TypeError, ValueError) as error:
        error.args = (f"{name}: {error}",)
        raise
    return np.require(array, requirements="A")


def _convert(values: Any, name: str, dtypes: list[type], min_axes: int = 1, **options: Any) -> Any:
    # scikit-learn's conversion would be most of the time of a small fit or prediction.
    plain = type(values) is np.ndarray and values.dtype in dtypes and values.flags.aligned
    if not (plain and values.size and values.ndim >= min_axes):
        values = _check_array(values, name, dtypes, ensure_2d=min_axes > 1, **options)
    check_axes(name, values.ndim)
    return values


def as_array(values: ArrayLike, name: str) -> Array:
    """Any number of axes, in double precision."""
    array: Array = _convert(
        np.atleast_1d(values) if np.ndim(values) == 0 else values,
        name,
        [np.float64],
        ensure_min_samples=0,
        ensure_min_features=0,
    )
    return array.reshape(np.shape(values))


def as_matrix_or_array(X: Any) -> Any:
    """Single precision is left as it is, since the core widens it while reading."""
    if sparse.issparse(X) and X.ndim == 2 and X.dtype.kind != "c":
        return _as_csr(X)
    return _convert(X, "X", [np.float64, np.float32], min_axes=2)


def as_covariate_matrix(covariates: Any) -> Any:
    if sparse.issparse(covariates) and covariates.ndim == 2 and covariates.dtype.kind != "c":
        return _as_csr(covariates)
    array: Array = _convert(covariates, "covariates", [np.float64], ensure_min_features=0)
    if array.ndim > 2:
        raise ValueError(f"covariates must have shape (n,) or (n, q), got {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def _encoded_alone(frame: Frame, what: str, prefix: str) -> Any:
    return encode(frame, describe(frame, frame.names(prefix), what), what)


def as_observations(X: Any) -> Observations:
    """A dense `X` that belongs to no fitted model, so a frame is encoded by its own values."""
    frame = as_frame(X)
    x: Observations = dense(as_matrix_or_array(_encoded_alone(frame, "X", "x") if frame else X))
    return x


def as_covariates(covariates: Any) -> Array | None:
    """Dense covariates that belong to no fitted model."""
    if frame := as_covariate_frame(covariates):
        covariates = _encoded_alone(frame, "covariates", "z")
    return None if covariates is None else dense(as_covariate_matrix(covariates))


def as_vector(values: ArrayLike | None, name: str) -> Array:
    if values is None:
        raise ValueError(f"this estimator requires {name} to be passed, but the target y is None")
    is_plain_series = np.dtype(float) is getattr(values, "dtype", None) and hasattr(values, "index")
    if is_plain_series:
        values = np.asarray(values)
    elif not isinstance(values, np.ndarray):
        frame = as_covariate_frame(values)
        if frame and frame.kinds() in (["date"], ["duration"]):
            values = _encoded_alone(frame, name, name)[:, 0]
    array = _convert(values, name, [np.float64])
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} should be a 1d array, got shape {array.shape}")
    return np.ascontiguousarray(array if array.ndim == 1 else column_or_1d(array, warn=name == "y"))


def as_weights(sample_weight: ArrayLike | None) -> Array | None:
    return None if sample_weight is None else as_vector(sample_weight, "sample_weight")
