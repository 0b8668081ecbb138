"""A fitted estimator as the document of a model file, and back. The core checks and writes it."""

import inspect
import math
import os
from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from quantensor import _core
from quantensor._columns import encoded_names, partition
from quantensor._estimators.stored import default_parameters
from quantensor._terms import covariate_names

if TYPE_CHECKING:
    from quantensor._estimators.base import Attributes, Regressor

Path = str | os.PathLike[str]

# These describe the whole fit, and every other attribute has a value at each level.
_OF_THE_WHOLE = (
    "quantile_ loss_ columns_ mode_labels_ covariate_names_ feature_names_in_ n_features_in_"
)
# These are about a machine, and not about the model.
_NOT_KEPT = "n_jobs", "verbose"


def _kinds() -> dict[str, Any]:
    """The package's estimators, by their names in the core."""
    import quantensor

    public = (getattr(quantensor, name) for name in quantensor.__all__)
    return {kind._name: kind for kind in public if hasattr(kind, "_name")}


def _parameters(model: "Regressor") -> "Attributes":
    """Those that are plain data. A splitter or a random generator is not."""
    kept: Attributes = {}
    for name in default_parameters(_kinds()[model._name]):
        value = getattr(model, name)
        if name in _NOT_KEPT or (name == "cv" and not isinstance(value, Integral)):
            continue
        if isinstance(value, Mapping):
            if all(isinstance(key, str) for key in value):
                kept[name] = dict(value)
        elif value is None or isinstance(value, str):
            kept[name] = value
        elif (array := np.asarray(value)).dtype.kind in "biuf":
            kept[name] = array.tolist() if array.ndim < 2 else array
    return kept


def _columns(model: "Regressor") -> dict[str, Any]:
    own, names = model.columns_["X"], getattr(model, "feature_names_in_", None)
    if all(column["kind"] == "number" for column in own or ()):
        own = None if names is None else [{"name": name, "kind": "number"} for name in names]
    (kept, moved), others = partition(own), model.columns_["covariates"]
    if not moved:
        return {"X": own, "covariates": others}
    unnamed = covariate_names(model)[len(encoded_names(moved)) :]
    others = others or [{"name": name, "kind": "number"} for name in unnamed]
    return {"X": kept, "covariates": moved + others}


def save(model: "Regressor", path: Path) -> None:
    model._check_fitted()
    names = [name for name in vars(model) if name[-1] == "_" and name not in _OF_THE_WHOLE.split()]

    def fit(position: int) -> "Attributes":
        # A model that stacks some attributes in its own way takes those apart itself.
        own: Attributes = getattr(model, "_attributes_at", lambda position: {})(position)
        return {name: own[name] if name in own else model._at(name, position) for name in names}

    fits = [fit(position) for position in range(model.quantile_.size)]
    columns, modes = _columns(model), (model.mode_labels_ or {}).items()
    width = len(encoded_names(columns["X"])) if columns["X"] else model.n_features_in_
    shape = fits[0]["entry_scale_"].shape if model._takes_tensors else (width,)
    document = {
        "estimator": model._name,
        "parameters": _parameters(model),
        "loss": model.loss_,
        "quantile": model.quantile_.tolist(),
        "shape": shape,
        "columns": columns,
        "modes": [{"name": name, "labels": labels} for name, labels in modes]
        if len(modes) == len(shape)
        else None,
        "flat_width": None if getattr(model, "shape", None) is None else model.n_features_in_,
        "fits": fits,
    }
    _core.save(document, path)


def _inputs(document: dict[str, Any]) -> "Attributes":
    """The attributes that say what `X` and the covariates must be."""
    columns, modes, shape = document.get("columns") or {}, document.get("modes"), document["shape"]
    own, others = columns.get("X") or [], columns.get("covariates")
    # A flat table holds the tensor first, and may go on with covariates.
    is_flat = document["parameters"].get("shape") is not None
    named = (own[math.prod(shape) :] if is_flat else []) + (others or [])
    others, moved = partition(others)
    for column in moved:
        own.insert(column["place_in_x"], column)
    width = (document.get("flat_width") or math.prod(shape)) if is_flat else shape[0]
    attributes = {
        "columns_": {"X": own or None, "covariates": others or None, "time_unit": "day"},
        "covariate_names_": encoded_names(named) or None,
        "mode_labels_": modes and {mode["name"]: mode.get("labels") for mode in modes},
        "n_features_in_": len(own) if own else width,
    }
    if own:
        attributes["feature_names_in_"] = np.array([each["name"] for each in own], dtype=object)
    return attributes


def _estimator(document: dict[str, Any]) -> "Regressor":
    kind = _kinds().get(document["estimator"])
    if kind is None:
        raise ValueError(f"there is no estimator called {document['estimator']!r}")
    known, fits = default_parameters(kind).keys() - _NOT_KEPT, document["fits"]
    model: Regressor = kind(**{k: v for k, v in document["parameters"].items() if k in known})
    # Smooth and quadratic models declare the attribute that marks their fits.
    declared = {name for base in kind.__mro__ for name in inspect.get_annotations(base)}
    for mark in "variables_", "centre_":
        if (mark in declared) != (fits[0].get(mark) is not None):
            raise ValueError(f"its fits are not those of a {kind.__name__}")
    levels = np.array(document["quantile"], dtype=float)
    shared = _inputs(document) | {"quantile_": levels, "loss_": document["loss"]}
    model._replace_fit((model._stack(fits) if levels.ndim else fits[0]) | shared)
    return model


def load(path: Path) -> "Regressor":
    """Reads a model file that Python, R, Rust or C wrote. Unlike unpickling, it runs no code.

    Parameters
    ----------
    path : str or path
        A file from `save`, or from its like in another language.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, too large, or from a newer version.

    Examples
    --------
    >>> import os, tempfile
    >>> from quantensor import LinearQuantileRegressor, load
    >>> model = LinearQuantileRegressor().fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(os.path.join(folder, "model.json"))
    ...     print(load(os.path.join(folder, "model.json")).predict([[3]]).round(6))
    [7.]
    """
    document = _core.load(path)
    try:
        return _estimator(document)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{os.fspath(path)}: cannot read this model: {error}") from error
