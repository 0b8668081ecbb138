"""Figures of the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantensor import _terms
from quantensor._docs import documented
from quantensor._estimators.base import Regressor
from quantensor._inputs import mode_labels
from quantensor._pipelines import final_step
from quantensor._validate import Array, as_array
from quantensor.plot._axes import (
    LITERAL,
    at_level,
    effect_label,
    given_axes,
    level_title,
    name_ticks,
    new_axes,
    room_for,
)
from quantensor.plot._heat_map import Names, colour_limit, heat_map

# In inches: the usual side of a panel, and the most that the panels of a row take together.
_SIDE, _WIDEST = 3.6, 13.0


@dataclass
class Map:
    """One panel. `scale` says what its values are."""

    matrix: Array
    title: str = ""
    labels: Sequence[Names] = (None, None)
    modes: Sequence[str] = ("", "")
    scale: str = effect_label(raw=True)


def _with_coefficient(model: Any, level: int | None, quantile: float | None) -> tuple[Any, int]:
    model, position = at_level(model, level, quantile)
    if not hasattr(model, "coef_"):
        raise ValueError(f"a {type(model).__name__} has no coefficient to draw; use plot.effects")
    return model, position


def _of_model(model: Regressor, position: int, raw: bool) -> Map:
    matrix = model._at("coef_", position) if raw else _terms.effects(model, position)
    if _terms.is_polynomial(model) and not raw:
        matrix[0, 0] = np.nan
    labels = [own for _, own in _terms.modes(model)]
    modes = list(model.mode_labels_ or ()) if model._takes_tensors else []
    return Map(matrix, level_title(model, position), labels, modes or ("", ""), effect_label(raw))


def _of_matrix(values: Any) -> Map:
    matrix = as_array(values, "the coefficient")
    if matrix.ndim == 2 and mode_labels(values) is not None:
        own = mode_labels(values.expand_dims("_")) or {}
        return Map(matrix, labels=list(own.values()), modes=list(own))
    return Map(matrix)


def _prepared(matrix: Array, standardize: bool, cutoff: float, hide_diagonal: bool) -> Array:
    if matrix.ndim != 2:
        raise ValueError(
            f"a heat map needs a matrix, got shape {matrix.shape}; "
            "pass a slice of model.coef_ * model.entry_scale_"
        )
    if hide_diagonal:
        matrix = np.where(np.eye(*matrix.shape), np.nan, matrix)
    if standardize:
        matrix = (matrix - np.nanmean(matrix)) / (np.nanstd(matrix) or 1)
    return np.where(abs(matrix) >= cutoff, matrix, np.nan)


def _sized_axes(count: int, labels: Sequence[Names]) -> Any:
    """Large enough for every name, if a page has the room."""
    most = _WIDEST / (count if count <= 4 else np.ceil(np.sqrt(count)))
    height, width = (min(max(_SIDE, room_for(own)), most) for own in labels)
    return new_axes(count, width, height)


def draw_maps(
    maps: list[Map],
    axes: Any,
    standardize: bool = False,
    cutoff: float = 0.0,
    networks: Any = None,
    labels: Sequence[Names] | None = None,
    hide_diagonal: bool | None = None,
) -> Any:
    hidden = networks is not None if hide_diagonal is None else hide_diagonal
    matrices = [_prepared(own.matrix, standardize, cutoff, hidden) for own in maps]
    if labels is not None and len(labels) != 2:
        raise ValueError(
            "labels holds the rows' names and the columns' names, as in [names, names]"
        )
    named = [own.labels if labels is None else labels for own in maps]
    is_new, limit = axes is None, colour_limit(*matrices)
    sizing = named[0] if networks is None else (None, None)
    axes = _sized_axes(len(maps), sizing) if is_new else given_axes(axes, len(maps))
    for ax, matrix, own, names in zip(axes, matrices, maps, named, strict=True):
        image = heat_map(ax, matrix, limit, names, networks)
        ax.set_title(own.title)
        ax.set_ylabel(own.modes[0], **LITERAL)
        ax.set_xlabel(own.modes[1], **LITERAL)
    are_alike = all(
        own.labels == maps[0].labels and own.matrix.shape == maps[0].matrix.shape for own in maps
    )
    if is_new and are_alike:
        for ax in axes:
            ax.label_outer()
    scale = maps[0].scale if len({own.scale for own in maps}) == 1 else effect_label(raw=True)
    label = "standard deviations of the map" if standardize else scale
    axes[0].figure.colorbar(image, ax=list(axes), shrink=0.7, aspect=30, label=label)
    return axes


@documented
def panels(
    *models: Regressor | ArrayLike,
    axes: Any = None,
    raw: bool = False,
    standardize: bool = False,
    cutoff: float = 0.0,
    networks: Any = None,
    labels: Sequence[Names] | None = None,
    hide_diagonal: bool | None = None,
) -> Any:
    """A heat map for every level of every model or matrix, on one diverging scale about zero.

    A model shows the effects that `strongest_terms` lists. A matrix is drawn as it is.

    Parameters
    ----------
    *models : fitted estimators, Pipelines or matrices
        What to draw.
    $axes $raw $standardize/map $cutoff $networks/map $labels $hide_diagonal

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each map.

    Examples
    --------
    >>> from quantensor import PartialQuantileRegressor, datasets, plot
    >>> data = datasets.make_three_squares(100)
    >>> model = PartialQuantileRegressor(quantile=[0.25, 0.75], ranks=3).fit(data.X, data.y)
    >>> [ax.get_title() for ax in plot.panels(model)]
    ['quantile 0.25', 'quantile 0.75']
    """
    maps: list[Map] = []
    for given in models:
        if isinstance(final_step(given), Regressor):
            model = _with_coefficient(given, None, None)[0]
            maps += [_of_model(model, k, raw) for k in range(model.quantile_.size)]
        else:
            maps.append(_of_matrix(given))
    if not maps:
        raise ValueError("panels needs at least one model or matrix")
    return draw_maps(maps, axes, standardize, cutoff, networks, labels, hide_diagonal)


def _bars(model: Regressor, position: int, ax: Any, raw: bool, most: int) -> Any:
    table = _terms.strongest_terms(model, most, position, raw)
    names, effects = table["term"], table["effect"]
    ax = new_axes(1, 4.8, 1 + 0.2 * max(len(names), 5))[0] if ax is None else ax
    ax.barh(range(len(names)), effects, color=["#b2182b" if e > 0 else "#2166ac" for e in effects])
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.set(xlabel=effect_label(raw), title=level_title(model, position), yticks=[])
    if len(names):
        ax.set_ylim(len(names) - 0.4, -0.6)
        name_ticks(ax.yaxis, names)
    return ax


@documented
def coefficients(
    model: Regressor | ArrayLike,
    ax: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    raw: bool = False,
    most: int = 20,
    **options: Any,
) -> Any:
    """The effects of a model at one level: a heat map, or bars for a linear model.

    Parameters
    ----------
    model : fitted estimator, Pipeline or matrix
        What to draw. A matrix is drawn as it is.
    $ax $level $quantile/pick $raw
    most : int, default=20
        The most bars to draw, strongest first.
    **options
        For a heat map: `standardize`, `cutoff`, `networks`, `labels` and `hide_diagonal`, which
        `panels` describes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from quantensor import PartialQuantileRegressor, datasets, plot
    >>> data = datasets.make_three_squares(100)
    >>> model = PartialQuantileRegressor(quantile=[0.25, 0.75], ranks=3).fit(data.X, data.y)
    >>> plot.coefficients(model, quantile=0.75).get_title()
    'quantile 0.75'
    """
    axes = None if ax is None else [ax]
    if not isinstance(final_step(model), Regressor):
        return draw_maps([_of_matrix(model)], axes, **options)[0]
    fitted, position = _with_coefficient(model, level, quantile)
    if fitted._at("coef_", position).ndim == 1:
        return _bars(fitted, position, ax, raw, most, **options)
    return draw_maps([_of_model(fitted, position, raw)], axes, **options)[0]


@documented
def interactions(
    model: Any,
    ax: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    raw: bool = False,
    most: int = 30,
) -> Any:
    """A quadratic model's terms, as `strongest_terms` lists them. Those that are zero are blank.

    The first column holds the main effects, and the diagonal the squares.

    Parameters
    ----------
    $model $ax $level $quantile/pick $raw
    most : int, default=30
        The most variables to show. Those with the strongest terms are kept.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from quantensor import QuadraticRegressor, datasets, plot
    >>> data = datasets.make_quadratic(200, 10)
    >>> ax = plot.interactions(QuadraticRegressor().fit(data.X, data.y))
    >>> [label.get_text() for label in ax.get_xticklabels()[:3]]
    ['main effect', 'x1', 'x2']
    """
    model, position = _with_coefficient(model, level, quantile)
    if not _terms.is_polynomial(model):
        raise ValueError("interactions draws a quadratic model; for others use plot.coefficients")
    effects, variables = _terms.effects(model, position, raw=raw), _terms.variable_names(model)
    kept = np.sort(np.argsort(-abs(effects[1:]).max(axis=1), kind="stable")[:most])
    effects, names = effects[np.ix_(kept + 1, np.r_[0, kept + 1])], [variables[k] for k in kept]
    shown = np.where(
        np.tri(len(names), len(names) + 1, 1, dtype=bool) & (effects != 0), effects, np.nan
    )
    side = 2.6 + 0.12 * len(names) + room_for(names) / 3
    ax = new_axes(1, side, side)[0] if ax is None else ax
    image = heat_map(ax, shown, colour_limit(shown), [names, ["main effect", *names]], None)
    ax.axvline(0.5, color="grey", linewidth=0.5)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, aspect=30, label=effect_label(raw))
    ax.set_title(level_title(model, position))
    return ax
