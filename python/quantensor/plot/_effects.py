"""The curves and surfaces of a smooth model."""

import math
from typing import Any

import numpy as np

from quantensor._columns import Column
from quantensor._docs import documented
from quantensor._estimators.smooth import SmoothInteractionRegressor
from quantensor._levels import pick_level
from quantensor._pipelines import named_final_step
from quantensor._validate import Array
from quantensor.plot._axes import LITERAL, given_axes, level_title, name_ticks, shortened

_PANELS_PER_ROW = 3
_SECONDS_IN_A_DAY = 86_400
# The share of a curve's panel that the density's peak reaches.
_DENSITY_HEIGHT = 0.2
# The area of the dot for the fullest cell of a surface, in square points.
_LARGEST_DOT = 14
# Beyond this many levels, the legend names only the outer ones.
_MOST_NAMED_LEVELS = 5


@documented
def effects(
    model: Any,
    count: int = 6,
    *,
    terms: list[str] | None = None,
    level: int | None = None,
    quantile: float | None = None,
    axes: Any = None,
) -> Any:
    """The strongest curves and surfaces of a `SmoothInteractionRegressor`, with the data's density.

    A curve has a line for each level, over the density in grey. A surface has a panel for each
    level, on one colour scale, with dots where the training rows lie. Each term has mean zero, so
    lines that part show where the spread or the skew changes.

    Parameters
    ----------
    $model
    count : int, default=6
        The most terms to draw.
    terms : list of str, optional
        Names from `terms_`, to draw in place of the strongest.
    level : int, optional
        The position of the only level to draw. By default all are drawn, though surfaces only at
        the lowest, the middle and the highest.
    $quantile/pick $axes

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The panels: those of the curves, then those of the surfaces.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import SmoothInteractionRegressor, plot
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> model = SmoothInteractionRegressor().fit(X, abs(X[:, 1]) + noise[:, 0] / 5)
    >>> plot.effects(model)[0].get_xlabel()
    'x2'
    """
    model = named_final_step(model)
    if not isinstance(model, SmoothInteractionRegressor):
        raise TypeError(f"effects needs a SmoothInteractionRegressor, got {type(model).__name__}")
    model._check_fitted()
    levels = np.argsort(model.quantile_.ravel()).tolist()
    if level is not None or quantile is not None:
        levels = [pick_level(model.quantile_, level, quantile)]
    chosen = _chosen(model, levels, count, terms)
    curves = [term for term in chosen if len(model.term_variables_[term]) == 1]
    surfaces = [term for term in chosen if term not in curves]
    shown = list(dict.fromkeys([levels[0], levels[len(levels) // 2], levels[-1]]))
    panels = _panels(axes, len(curves), len(surfaces), len(shown))

    for term, ax in zip(curves, panels, strict=False):
        _draw_curve(ax, model, term, levels)
    if curves and len(levels) > 1:
        handles, labels = panels[0].get_legend_handles_labels()
        if axes is None:
            place = {"loc": "outside upper center", "ncols": len(labels)}
            panels[0].figure.legend(handles, labels, frameon=False, **place)
        else:
            panels[0].legend(handles, labels, fontsize="small")
    for term, row in zip(surfaces, panels[len(curves) :].reshape(-1, len(shown)), strict=False):
        _draw_surface(row, model, term, shown)
    if not chosen:
        panels[0].text(0.5, 0.5, "no term was kept", ha="center", transform=panels[0].transAxes)
    return panels


def _chosen(
    model: SmoothInteractionRegressor, levels: list[int], count: int, terms: list[str] | None
) -> list[int]:
    """The positions of the terms to draw."""
    names = model._term_names()
    if terms is None:
        sizes = np.atleast_2d(model.term_sizes_)[levels].max(axis=0)
        return [int(k) for k in np.argsort(-sizes, kind="stable")[:count] if sizes[k] > 0]
    terms = [terms] if isinstance(terms, str) else terms
    if unknown := [name for name in terms if name not in names]:
        raise ValueError(f"the model has no term {unknown[0]!r}; it has {names}")
    return [names.index(name) for name in terms]


def _panels(axes: Any, curves: int, surfaces: int, levels: int) -> Any:
    """One for each curve, then `levels` for each surface. With several, each surface has a row."""
    count = max(curves + surfaces * levels, 1)
    if axes is not None:
        return given_axes(axes, count)
    from matplotlib import pyplot

    width = min(count, _PANELS_PER_ROW)
    if levels == 1 or not surfaces:
        cells = list(range(count))
    else:
        start = math.ceil(curves / width) * width
        cells = [*range(curves)]
        cells += [start + width * row + k for row in range(surfaces) for k in range(levels)]
    height = cells[-1] // width + 1
    figure = pyplot.figure(figsize=(3.8 * width, 2.9 * height), layout="constrained")
    return np.array([figure.add_subplot(height, width, cell + 1) for cell in cells])


def _place(axis: Any, column: Column, knots: Array | None) -> Array:
    """Labels a variable's axis, and gives the positions of its knots there."""
    axis.set_label_text(shortened(column["name"]), **LITERAL)
    if column["kind"] == "category":
        name_ticks(axis, column["categories"])
        return np.arange(len(column["categories"]), dtype=float)
    if column["kind"] == "date":
        seconds = np.round(np.asarray(knots) * _SECONDS_IN_A_DAY).astype("datetime64[s]")
        axis.update_units(seconds)
        axis.set_tick_params(labelrotation=30)
        return np.asarray(axis.convert_units(seconds))
    return np.asarray(knots)


def _places(ax: Any, model: SmoothInteractionRegressor, term: int) -> list[tuple[Array, bool]]:
    """For each of the term's variables, where its knots are drawn and whether it is discrete."""
    columns, places = model._variable_columns(), []
    for axis, k in zip([ax.xaxis, ax.yaxis], model.term_variables_[term], strict=False):
        at = _place(axis, columns[k], model.variables_[k]["knots"])
        places.append((at, columns[k]["kind"] == "category" or len(at) == 2))
        if len(at) == 2 and columns[k]["kind"] == "number":
            axis.set_ticks(at)
    return places


def _values(model: SmoothInteractionRegressor, term: int, level: int) -> Array:
    return model.term_values_[term][level if model.quantile_.ndim else ...]


def _edges(at: Array) -> Array:
    """The bounds of the cells around the knots."""
    middles = (at[1:] + at[:-1]) / 2
    return np.concatenate([2 * at[:1] - middles[0], middles, 2 * at[-1:] - middles[-1]])


def _draw_curve(ax: Any, model: SmoothInteractionRegressor, term: int, levels: list[int]) -> None:
    from matplotlib import colormaps

    [(at, discrete)], mass = _places(ax, model, term), model.term_masses_[term]
    edges = _edges(at)
    density = mass / np.diff(edges)
    floor = {"transform": ax.get_xaxis_transform(), "color": "0.88", "linewidth": 0, "zorder": 0}
    heights = np.r_[density, 0] * (_DENSITY_HEIGHT / density.max())
    ax.fill_between(edges, heights, step="post", **floor)
    ax.axhline(0, color="0.6", linewidth=0.6)
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(levels)))
    for level, colour in zip(levels, colours, strict=True):
        named = len(levels) <= _MOST_NAMED_LEVELS or level in (levels[0], levels[-1])
        label = level_title(model, level) if named else None
        ax.plot(at, _values(model, term, level), "o" if discrete else "-", c=colour, label=label)
    ax.set_ylabel("effect")


def _draw_surface(
    row: Any, model: SmoothInteractionRegressor, term: int, levels: list[int]
) -> None:
    tables, mass = [_values(model, term, level).T for level in levels], model.term_masses_[term].T
    # Corners without data do not set the colour scale.
    limit = max(abs(table[mass > 0]).max() for table in tables) or 1.0
    for ax, level, table in zip(row, levels, tables, strict=True):
        (x, x_discrete), (y, y_discrete) = _places(ax, model, term)
        colours = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "rasterized": True}
        if x_discrete or y_discrete:
            mesh = ax.pcolormesh(_edges(x), _edges(y), table, **colours)
        else:
            mesh = ax.pcolormesh(x, y, table, shading="gouraud", **colours)
        ax.scatter(*np.meshgrid(x, y), s=_LARGEST_DOT * mass / mass.max(), c="0.15", linewidths=0)
        ax.set_title(level_title(model, level), fontsize="medium")
    ax.figure.colorbar(mesh, ax=ax, label="effect")
