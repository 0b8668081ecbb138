"""A fitted model's coefficient as named effects, for its tables and figures."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from quantensor._columns import encoded_names, partition
from quantensor._table import Table
from quantensor._validate import Array

if TYPE_CHECKING:
    from quantensor._estimators.base import Regressor

# The most columns that a warning names.
_MOST_NAMED = 8
_SUMMARISED = "ranks rank alpha_nuclear alpha_l1 alpha_l2 alpha_fused objective dual_gap n_iter"


def is_polynomial(model: "Regressor") -> bool:
    return hasattr(model, "centred_coef_")


def variable_names(model: "Regressor") -> list[str]:
    """The names of the encoded columns that a model of a table was fitted to."""
    if model.columns_["X"] is not None:
        return encoded_names(partition(model.columns_["X"])[0])
    labels = next(iter((model.mode_labels_ or {}).values()), None)
    numbered = labels or [f"x{j + 1}" for j in range(model.n_features_in_)]
    return list(getattr(model, "feature_names_in_", numbered))


def covariate_names(model: "Regressor") -> list[str]:
    return model.covariate_names_ or [f"z{j + 1}" for j in range(model.covariate_coef_.shape[-1])]


def modes(model: "Regressor") -> list[tuple[str, list[str] | None]]:
    """The name of each mode of the coefficient, with the labels of its indices if there are any."""
    if is_polynomial(model):
        return [("variable", ["1", *variable_names(model)])] * 2
    if not model._takes_tensors:
        return [("variable", variable_names(model))]
    order = model._at("coef_", 0).ndim
    labels = model.mode_labels_ or {}
    return (
        list(labels.items())
        if len(labels) == order
        else [(f"mode {k}", None) for k in range(order)]
    )


def entry_names(model: "Regressor", indices: Any) -> list[str]:
    """The names of these entries of the coefficient, given as rows of indices."""
    if is_polynomial(model):
        names = ["constant", *variable_names(model)]
        return [
            names[k] if j == 0 else f"{names[j]}^2" if j == k else f"{names[j]}*{names[k]}"
            for j, k in indices
        ]
    return index_names([own for _, own in modes(model)], indices)


def index_names(labels: list[list[str] | None], indices: Any) -> list[str]:
    """The same, given the labels of each mode's indices."""
    return [
        ", ".join(own[k] if own else str(k) for own, k in zip(labels, index, strict=True))
        for index in indices
    ]


def _is_paired(model: "Regressor") -> bool:
    """Whether the entries on either side of the diagonal are one term."""
    return is_polynomial(model) or bool(model._at("symmetric_", 0))


def _pairs_summed(values: Array) -> Array:
    return values + np.swapaxes(values, -1, -2) * (1 - np.eye(values.shape[-1]))


def effects(
    model: "Regressor", position: int, coef: Array | None = None, *, raw: bool = False
) -> Array:
    """Each entry's effect at one level. A term that two entries share shows in full at both.

    `coef`, which may have leading axes, replaces `coef_` or a polynomial's `centred_coef_`.
    """
    if coef is None:
        coef = model._at("centred_coef_" if is_polynomial(model) and not raw else "coef_", position)
    scales = model._at("entry_scale_", position)
    if is_polynomial(model):
        scales = np.outer(np.r_[1, scales], np.r_[1, scales])
    values: Array = coef * (1 if raw else scales)
    return _pairs_summed(values) if _is_paired(model) else values


def term_mask(model: "Regressor") -> Any:
    """True at one entry for each term. A constant, or a diagonal that never varies, is no term."""
    mask = np.ones(model._at("coef_", 0).shape, dtype=bool)
    if is_polynomial(model):
        mask[0, 0] = False
    elif _is_paired(model):
        np.fill_diagonal(mask, np.diag(model._at("entry_scale_", 0)) > 0)
    return np.triu(mask) if _is_paired(model) else mask


def polynomial_terms(model: "Regressor") -> dict[str, Any]:
    """The constant and the terms that are not zero at every level, in the units of the data."""
    values = np.moveaxis(_pairs_summed(model.coef_), (-2, -1), (0, 1))
    used = np.argwhere(term_mask(model) & values.reshape(*values.shape[:2], -1).any(axis=2))
    terms = {"constant": values[0, 0] + model.intercept_}
    for name, (j, k) in zip(entry_names(model, used), used, strict=True):
        if name in terms:
            raise ValueError(f"two terms are both called {name!r}; rename that column")
        terms[name] = values[j, k]
    return terms


def _identified(model: "Regressor", position: int) -> Any:
    """As `term_mask`, but without the terms that the data leave open. A warning names those."""
    mask = term_mask(model)
    if hasattr(model, "unidentified_") and (columns := list(model._at("unidentified_", position))):
        mask[columns] = False
        names = entry_names(model, [[j] for j in columns[:_MOST_NAMED]])
        rest = f" and {len(columns) - len(names)} more" * (len(columns) > len(names))
        warnings.warn(
            "these columns are collinear, so the data do not identify their effects, which are "
            f"left out: {', '.join(names)}{rest}",
            stacklevel=5,
        )
    return mask


def strongest_entries(model: "Regressor", position: int, values: Array, count: int) -> Any:
    """The indices, as rows, of the terms whose `values` are largest in size and not zero."""
    if count < 0:
        raise ValueError(f"the number of terms cannot be negative, got {count}")
    used = _identified(model, position) & (values != 0)
    return np.argwhere(used)[np.argsort(-abs(values[used]), kind="stable")[:count]]


def strongest_terms(model: "Regressor", count: int, position: int, raw: bool) -> Table:
    values = effects(model, position, raw=raw)
    indices = strongest_entries(model, position, values, count)
    return Table({"term": entry_names(model, indices), "effect": values[tuple(indices.T)]})


def level_names(model: "Regressor") -> list[Any]:
    """What a table's `level` column shows for each level."""
    levels: list[Any] = model.quantile_.ravel().tolist()
    return levels if model.loss_ == "quantile" else ["mean"] * len(levels)


def summary(model: "Regressor") -> Table:
    positions = range(model.quantile_.size)
    columns: dict[str, Any] = {
        "level": level_names(model),
        "non-zeros": [np.count_nonzero(model._at("coef_", k)) for k in positions],
    }
    names = [name for name in _SUMMARISED.split() if hasattr(model, f"{name}_")]
    return Table(columns | {name: [model._at(f"{name}_", k) for k in positions] for name in names})
