"""Heat maps of coefficients."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantensor import _terms
from quantensor._estimators.base import Regressor
from quantensor._pipelines import final_step
from quantensor._terms import modes
from quantensor._validate import Array, as_array
from quantensor.plot._axes import at_level, level_title, name_ticks, new_axes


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
        name_ticks(axis, *((own,) if networks is None else (names, (edges[1:] + edges[:-1]) / 2)))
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
    for model in map(final_step, models):
        if isinstance(model, Regressor):
            model._check_fitted()
            own = [names for _, names in modes(model)]
            maps += [
                (level_title(model, k), model._at("coef_", k), own)
                for k in range(model.quantile_.size)
            ]
        else:
            maps.append(("", model, [None, None]))
    hidden = networks is not None if hide_diagonal is None else hide_diagonal
    matrices = [_prepared(values, standardize, cutoff, hidden) for _, values, _ in maps]
    axes = new_axes(len(maps), 3.6) if axes is None else np.ravel(axes)
    limit = _limit(*matrices)
    for ax, matrix, (title, _, own) in zip(axes, matrices, maps, strict=True):
        image = _heat_map(ax, matrix, limit, own if labels is None else labels, networks)
        ax.set_title(title)
    label = "standard deviations" if standardize else "coefficient"
    axes[0].figure.colorbar(image, ax=list(axes), shrink=0.7, label=label)
    return axes


def coefficients(
    model: Regressor | ArrayLike,
    ax: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    **options: Any,
) -> Any:
    """One heat map, of a model at one level or of any matrix. The options are those of `panels`."""
    title = ""
    if isinstance(final_step(model), Regressor):
        model, level = at_level(model, level, quantile)
        options.setdefault("labels", [names for _, names in modes(model)])
        title, model = level_title(model, level), model._at("coef_", level)
    ax = panels(model, axes=None if ax is None else [ax], **options)[0]
    ax.set_title(title)
    return ax


def interactions(
    model: Any, ax: Any = None, *, level: int | None = None, quantile: float | None = None
) -> Any:
    """A quadratic model's terms, per standard deviation of its variables if it was standardised.

    The first column holds the main effects at the variables' means, and the diagonal the squares.
    """
    model, level = at_level(model, level, quantile)
    effects = _terms.effects(model, level)
    shown = np.where(np.tri(len(effects), dtype=bool) & (effects != 0), effects, np.nan)[1:]
    names = _terms.variable_names(model)
    ax = new_axes()[0] if ax is None else ax
    image = _heat_map(ax, shown, _limit(shown), [names, ["main effect", *names]], None)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="effect")
    ax.set_title(level_title(model, level))
    return ax
