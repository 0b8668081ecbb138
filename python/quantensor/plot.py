"""Figures of fitted models, with Matplotlib (`pip install "quantensor[plot]"`).

Each function draws on the axes that it is given, or on new ones, and returns them. `level` is the
position of a quantile level among those that the model was fitted at.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantensor._estimators.base import Regressor
from quantensor._validate import Array, as_array, as_vector

__all__ = [
    "calibration",
    "coefficient_path",
    "coefficients",
    "cv_surface",
    "factors",
    "interactions",
    "panels",
]

_MOST_TICK_LABELS = 40
# The user's names are drawn as written, and never read as mathematics.
_LITERAL: dict[str, Any] = {"parse_math": False}


def _new_axes(count: int = 1, width: float = 4.2) -> Any:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width * count + 1, 4), layout="constrained")
    return figure.subplots(1, count, squeeze=False)[0]


def _name_ticks(axis: Any, names: Sequence[str] | None, positions: Any = None) -> None:
    if names is not None and len(names) <= _MOST_TICK_LABELS:
        positions = range(len(names)) if positions is None else positions
        rotation = 90 if axis.axis_name == "x" else 0
        axis.set_ticks(positions, [str(name) for name in names], rotation=rotation, **_LITERAL)


def _modes(model: Regressor) -> list[tuple[str, list[str] | None]]:
    order = model._at("coef_", 0).ndim
    return list((model.mode_labels_ or {f"mode {k}": None for k in range(order)}).items())


def _title(model: Regressor, level: int) -> str:
    return f"quantile {model.quantile_.ravel()[level]:g}" if model.loss_ == "quantile" else "mean"


def _prepared(values: ArrayLike, standardize: bool, cutoff: float, hide_diagonal: bool) -> Array:
    matrix = as_array(values, "the coefficient").copy()
    if matrix.ndim != 2:
        raise ValueError(f"a heat map needs a matrix, got shape {matrix.shape}; pass a slice of it")
    if hide_diagonal:
        np.fill_diagonal(matrix, np.nan)
    if standardize:
        matrix = (matrix - np.nanmean(matrix)) / (np.nanstd(matrix) or 1)
    return np.where(abs(matrix) >= cutoff, matrix, np.nan)


def _limit(*matrices: Array) -> float:
    return max(float(np.abs(np.nan_to_num(matrix)).max()) for matrix in matrices) or 1.0


def _heat_map(ax: Any, matrix: Array, limit: float, labels: Any, networks: Any) -> Any:
    for given in networks, *labels:
        if given is not None and len(given) not in matrix.shape:
            raise ValueError(f"got {len(given)} names for a coefficient of shape {matrix.shape}")
    if networks is not None:
        order = np.argsort(networks, kind="stable")
        matrix = matrix[np.ix_(order, order)]
        names, sizes = zip(
            *((k, len(list(run))) for k, run in groupby(sorted(networks))), strict=True
        )
        edges = np.cumsum([0, *sizes]) - 0.5
        for edge in edges[1:-1]:
            ax.axhline(edge, color="grey", linewidth=0.5)
            ax.axvline(edge, color="grey", linewidth=0.5)
    aspect = "equal" if max(matrix.shape) <= 3 * min(matrix.shape) else "auto"
    image = ax.imshow(
        matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect=aspect, interpolation="none"
    )
    for axis, own in zip((ax.yaxis, ax.xaxis), labels, strict=True):
        _name_ticks(axis, *((own,) if networks is None else (names, (edges[1:] + edges[:-1]) / 2)))
    return image


def panels(
    *models: Regressor | ArrayLike,
    axes: Any = None,
    standardize: bool = False,
    cutoff: float = 0.0,
    networks: Sequence[str] | None = None,
    labels: Sequence[Sequence[str] | None] | None = None,
    hide_diagonal: bool | None = None,
) -> Any:
    """A heat map for every level of every model or matrix, on one diverging scale about zero.

    `standardize` shows each map in standard deviations of its own entries, and entries smaller than
    `cutoff` are then left blank. `networks` names each region's network; regions are sorted by it.
    `labels` holds the rows' and the columns' names, which by default are those of the fit. The
    diagonal is hidden by default if there are `networks`.
    """
    maps: list[tuple[str, Any, Any]] = []
    for model in models:
        if isinstance(model, Regressor):
            model._check_fitted()
            own = [names for _, names in _modes(model)]
            maps += [
                (_title(model, k), model._at("coef_", k), own) for k in range(model.quantile_.size)
            ]
        else:
            maps.append(("", model, [None, None]))
    hidden = networks is not None if hide_diagonal is None else hide_diagonal
    matrices = [_prepared(values, standardize, cutoff, hidden) for _, values, _ in maps]
    axes = _new_axes(len(maps), 3.6) if axes is None else np.ravel(axes)
    limit = _limit(*matrices)
    for ax, matrix, (title, _, own) in zip(axes, matrices, maps, strict=True):
        image = _heat_map(ax, matrix, limit, own if labels is None else labels, networks)
        ax.set_title(title)
    label = "standard deviations" if standardize else "coefficient"
    axes[0].figure.colorbar(image, ax=list(axes), shrink=0.7, label=label)
    return axes


def coefficients(
    model: Regressor | ArrayLike, ax: Any = None, *, level: int = 0, **options: Any
) -> Any:
    """One heat map, of a model at one level or of any matrix. The options are those of `panels`."""
    title = ""
    if isinstance(model, Regressor):
        model._check_fitted()
        options.setdefault("labels", [names for _, names in _modes(model)])
        title, model = _title(model, level), model._at("coef_", level)
    ax = panels(model, axes=None if ax is None else [ax], **options)[0]
    ax.set_title(title)
    return ax


def interactions(model: Any, ax: Any = None, *, level: int = 0) -> Any:
    """A quadratic model's terms, per standard deviation of its variables if it was standardised.

    The first column holds the main effects at the variables' means, and the diagonal the squares.
    """
    effects = model._effects(level)
    shown = np.where(np.tri(len(effects), dtype=bool) & (effects != 0), effects, np.nan)[1:]
    names = model._variable_names()
    ax = _new_axes()[0] if ax is None else ax
    image = _heat_map(ax, shown, _limit(shown), [names, ["main effect", *names]], None)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="effect")
    ax.set_title(_title(model, level))
    return ax


def factors(model: Regressor, axes: Any = None, *, level: int = 0) -> Any:
    """The columns of each factor, with one set of axes for each mode."""
    model._check_fitted()
    matrices = model._at("factors_", level)
    modes = _modes(model) if len(matrices) > 1 else [("entry", None)]
    axes = _new_axes(len(matrices)) if axes is None else np.ravel(axes)
    for ax, matrix, (name, labels) in zip(axes, matrices, modes, strict=True):
        ax.axhline(0, color="grey", linewidth=0.5)
        for column, values in enumerate(matrix.T, 1):
            ax.plot(values, label=str(column))
        ax.set_xlabel(name, **_LITERAL)
        _name_ticks(ax.xaxis, labels)
        ax.legend(title="column", frameon=False)
    return axes


def _grid(model: Regressor, level: int) -> tuple[Array, Array, int, int]:
    model._check_fitted()
    nuclear, l1 = model._at("alphas_nuclear_", level), model._at("alphas_l1_", level)
    row = list(nuclear).index(model._at("alpha_nuclear_", level))
    return nuclear, l1, row, list(l1).index(model._at("alpha_l1_", level))


def cv_surface(model: Regressor, ax: Any = None, *, level: int = 0) -> Any:
    """A convex search's held-out loss over its grid, with a star on the best point."""
    nuclear, l1, row, column = _grid(model, level)
    ax = _new_axes()[0] if ax is None else ax
    image = ax.imshow(model._at("loss_path_", level).mean(axis=2), cmap="viridis_r", aspect="auto")
    ax.plot(column, row, "*", color="black", markersize=14)
    _name_ticks(ax.yaxis, [f"{alpha:.2g}" for alpha in nuclear])
    _name_ticks(ax.xaxis, [f"{alpha:.2g}" for alpha in l1])
    ax.set(xlabel="alpha_l1", ylabel="alpha_nuclear", title=_title(model, level))
    ax.figure.colorbar(image, ax=ax, label="held-out loss")
    return ax


def coefficient_path(model: Regressor, ax: Any = None, *, level: int = 0, most: int = 30) -> Any:
    """The `most` largest entries along one penalty of a convex search, the other at its best.

    For a quadratic model they are the squares and interactions, as `interactions` shows them.
    """
    nuclear, l1, row, column = _grid(model, level)
    path, along_l1 = model._at("coef_path_", level), len(l1) > 1
    alphas, coefs, best = (l1, path[row], column) if along_l1 else (nuclear, path[:, column], row)
    if hasattr(model, "scale_"):
        scales = model._at("scale_", level)
        rows, columns = np.triu_indices(len(scales))
        coefs = (
            coefs[:, rows + 1, columns + 1]
            * scales[rows]
            * scales[columns]
            * (1 + (rows < columns))
        )
    coefs = coefs.reshape(len(alphas), -1)
    ax = _new_axes()[0] if ax is None else ax
    ax.plot(alphas, coefs[:, np.argsort(-abs(coefs).max(axis=0))[:most]], linewidth=1)
    ax.axvline(alphas[best], color="grey", linestyle="--")
    ax.set(xscale="log" if alphas.min() > 0 else "linear", title=_title(model, level))
    ax.minorticks_off()
    _name_ticks(ax.xaxis, [f"{alpha:.2g}" for alpha in alphas], alphas)
    ax.set(xlabel="alpha_l1" if along_l1 else "alpha_nuclear", ylabel="coefficient")
    return ax


def calibration(
    model: Regressor,
    X: ArrayLike,
    y: ArrayLike,
    covariates: ArrayLike | None = None,
    ax: Any = None,
) -> Any:
    """The share of `y` at or below each level's predictions. Give it held-out rows."""
    below = (as_vector(y, "y")[:, None] <= model._predict_levels(X, covariates)).mean(axis=0)
    order = np.argsort(model.quantile_.ravel())
    ax = _new_axes()[0] if ax is None else ax
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    ax.plot(model.quantile_.ravel()[order], below[order], "o-")
    ax.set(xlabel="quantile level", ylabel="share at or below", aspect="equal")
    return ax
