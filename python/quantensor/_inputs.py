"""What a fit remembers of its input, and how later input is checked against that and read."""

import math
import warnings
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

from quantensor._columns import Column, describe, encode, encoded_names, partition, sources
from quantensor._frames import Frame, as_covariate_frame, as_frame, is_xarray
from quantensor._validate import as_covariate_matrix, as_matrix_or_array, check_axes, dense

ModeLabels = dict[str, list[str] | None]


def mode_labels(X: Any) -> ModeLabels | None:
    """Each mode's name in an `xarray.DataArray`, with its coordinates if it has any."""
    if not is_xarray(X):
        return None
    return {
        str(mode): [str(label) for label in X[mode].values] if mode in X.coords else None
        for mode in X.dims[1:]
    }


def _feature_names(frame: Frame | None) -> list[str] | None:
    """As in scikit-learn, the numbers that pandas gives to unnamed columns are not names."""
    if frame is None or all(isinstance(label, Number) for label in frame.labels or ()):
        return None
    return frame.names("x")


def with_frames(X: Any, covariates: Any) -> tuple[Any, Any]:
    """Each as a `Frame` if it is one, so that it is opened only once."""
    return as_frame(X) or X, as_covariate_frame(covariates) or covariates


def _set_aside(columns: list[Column], most_categories: float) -> None:
    """Marks the factors of `X` that are too large for interactions, unless that is all of it."""
    counts = [len(column.get("categories", ())) for column in columns]
    for position, (column, count) in enumerate(zip(columns, counts, strict=True)):
        if count > most_categories >= min(counts):
            column["place_in_x"] = position
            warnings.warn(
                f"column {column['name']!r} has {count} categories, too many for interactions, so "
                "it is fitted as a covariate; convert it if it holds dates or numbers",
                stacklevel=6,
            )


def learn(
    X: Any, covariates: Any, has_constant: bool, shape: Any, most_categories: float
) -> dict[str, Any]:
    """The fitted attributes that describe the input, which has been through `with_frames`."""
    attributes: dict[str, Any] = {"mode_labels_": mode_labels(X), "covariate_names_": None}
    own: list[Column] | None = None
    if isinstance(X, Frame):
        names = _feature_names(X)
        if names is not None:
            attributes["feature_names_in_"] = np.array(names, dtype=object)
        own = describe(X, names or [f"x{j + 1}" for j in range(X.shape[1])], "X", has_constant)
        has_constant = has_constant or any(column["kind"] == "category" for column in own)
        _set_aside(own, most_categories)
    others: list[Column] | None = None
    if isinstance(covariates, Frame):
        others = describe(covariates, covariates.names("z"), "covariates", has_constant)
        attributes["covariate_names_"] = encoded_names(others)
    if own is not None and shape is not None and len(own) > (entries := _entries(shape)):
        if any(column["kind"] == "category" for column in own[:entries]):
            raise ValueError(f"the first {entries} columns of X are the tensor, so must be numbers")
        moved = own[entries:]
    else:
        moved = partition(own)[1]
    if moved and (others is not None or covariates is None):
        attributes["covariate_names_"] = encoded_names(moved + (others or []))
    return attributes | {"columns_": {"X": own, "covariates": others, "time_unit": "day"}}


def _check_same(what: str, given: Any, fitted: Any) -> None:
    """Names are compared, in order, only if both the fit and the prediction have them."""
    if given is None or fitted is None:
        return
    if list(given) != list(fitted):
        fitted_set, given_set = set(fitted), set(given)
        new = [name for name in given if name not in fitted_set]
        absent = [name for name in fitted if name not in given_set]
        hint = (
            f"new: {new}, missing: {absent}" if new or absent else "they must be in the same order"
        )
        raise ValueError(f"{what} differ from those that the model was fitted with; {hint}")
    for mode, labels in given.items() if isinstance(given, dict) else ():
        _check_same(f"the labels of {mode!r}", labels, fitted[mode])


def check_names(model: Any, X: Any) -> None:
    given = _feature_names(X if isinstance(X, Frame) else None)
    fitted, owner = getattr(model, "feature_names_in_", None), type(model).__name__
    # The warnings are scikit-learn's, word for word, so that users' filters catch them.
    if given is None and fitted is not None:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=6)
    elif given is not None and fitted is None:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=6)
    _check_same("the columns of X", given, fitted)
    _check_same("the modes of X", mode_labels(X), model.mode_labels_)


def _check_width(model: Any, shape: Sequence[int]) -> None:
    expected = getattr(model, "n_features_in_", None)
    if len(shape) != 2 or expected in (None, shape[1]):
        return
    tensor = getattr(model, "shape", None)
    # The core explains a single matrix that is given to a model of matrices.
    if not model._takes_tensors or (tensor is not None and tuple(tensor) != tuple(shape)):
        owner = type(model).__name__
        raise ValueError(
            f"X has {shape[1]} features, but {owner} is expecting {expected} features as input"
        )


def _encoded(model: Any, values: Any, what: str) -> Any:
    """Frames in the fit's encoding. An array stands for a frame if that held only numbers."""
    columns, ticks = model.columns_[what], model.columns_["time_unit"] is None
    if not isinstance(values, Frame):
        special = [column["name"] for column in columns or () if column["kind"] != "number"]
        if not special:
            is_ticks = ticks and getattr(getattr(values, "dtype", None), "kind", "f") in "mM"
            return np.asarray(values).astype(np.float64) if is_ticks else values
        array = np.asarray(values)
        if array.ndim == 0:
            raise ValueError(f"the model was fitted with {what} that include {special[0]!r}")
        values = Frame(array.reshape(len(array), -1), None)
    if columns is None:
        # The fit had an array, so nothing was a category.
        named = zip(values.names("x" if what == "X" else "z"), values.kinds(), strict=True)
        columns = [
            {"name": name, "kind": "number" if ticks or kind == "category" else kind}
            for name, kind in named
        ]
    if len(columns) != values.shape[1]:
        raise ValueError(
            f"got {values.shape[1]} columns in {what}, but the model was fitted with {len(columns)}"
        )
    shape = getattr(model, "shape", None) if what == "X" else None
    return encode(values, columns, what, ticks, 0 if shape is None else _entries(shape))


def read_x(model: Any, X: Any) -> Any:
    """`X` as an array or a CSR array, in the encoding of the fit."""
    if isinstance(X, Frame):
        _check_width(model, X.shape)
        return as_matrix_or_array(_encoded(model, X, "X"))
    x = as_matrix_or_array(_encoded(model, X, "X"))
    if all(column["kind"] == "number" for column in model.columns_["X"] or ()):
        _check_width(model, x.shape)
    return x


def read_covariates(model: Any, covariates: Any) -> Any:
    """The covariates as None, a matrix or a CSR array, in the encoding of the fit."""
    columns = model.columns_["covariates"]
    if isinstance(covariates, Frame) and covariates.labels is not None and columns is not None:
        _check_same("the covariates", covariates.names("z"), [column["name"] for column in columns])
    if covariates is None:
        return None
    return as_covariate_matrix(_encoded(model, covariates, "covariates"))


def flat_width(shape: Sequence[int], tensor: Sequence[int] | None) -> int:
    """scikit-learn's `n_features_in_`. Flat and shaped rows of one `tensor` count the same."""
    return shape[1] if tensor is None else math.prod(shape[1:])


def _entries(shape: Sequence[int]) -> int:
    lengths = np.asarray(shape)
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or len(shape) < 2 or min(shape) < 1:
        raise ValueError(f"shape must hold two or more positive whole numbers, got {shape!r}")
    check_axes("X in that shape", 1 + len(shape))
    return math.prod(shape)


def unflatten(x: Any, shape: Sequence[int] | None, z: Any) -> tuple[Any, Any]:
    """Splits flat rows into a tensor of `shape` and, from any further columns, covariates."""
    if shape is None:
        return x, z
    entries, rows = _entries(shape), x.shape[0]
    if x.shape[1:] == tuple(shape):
        return x, z
    if x.ndim != 2 or x.shape[1] < entries:
        raise ValueError(f"shape={shape} needs X of shape (n, {entries}) or wider, got {x.shape}")
    return dense(x[:, :entries]).reshape(rows, *shape), _joined(x[:, entries:], z)


def move_covariates(x: Any, columns: list[Column] | None, z: Any) -> tuple[Any, Any]:
    """Takes the encoded columns that are fitted as covariates out of `x`."""
    places = [column["place_in_x"] for column in partition(columns)[1]]
    if columns is None or not places:
        return x, z
    is_moved = np.isin(sources(columns), places)
    return x[:, ~is_moved], _joined(x[:, is_moved], z)


def _joined(taken: Any, z: Any) -> Any:
    """The covariates that were taken from `X`, followed by any that were given as such."""
    if z is not None and z.shape[0] != taken.shape[0]:
        raise ValueError(f"covariates has {z.shape[0]} rows but X has {taken.shape[0]}")
    parts = [taken.astype(np.float64), *([] if z is None else [z])]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack(parts)
