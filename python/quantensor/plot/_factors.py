"""The factors of a factor model."""

from typing import Any

from quantensor._docs import documented
from quantensor._terms import modes
from quantensor.plot._axes import (
    LITERAL,
    at_level,
    given_axes,
    level_title,
    name_ticks,
    new_axes,
    room_for,
)

_WIDTHS = (4.2, 7.0)


@documented
def factors(
    model: Any,
    axes: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    most: int = 6,
) -> Any:
    """The columns of each factor of a factor model, with a panel for each mode.

    Parameters
    ----------
    $model $axes $level $quantile/pick
    most : int, default=6
        The most columns to draw of each factor.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each mode.

    Examples
    --------
    >>> from quantensor import PartialQuantileRegressor, datasets, plot
    >>> data = datasets.make_three_squares(100)
    >>> model = PartialQuantileRegressor(ranks=3).fit(data.X, data.y)
    >>> [ax.get_xlabel() for ax in plot.factors(model)]
    ['mode 0', 'mode 1']
    """
    model, position = at_level(model, level, quantile)
    if not hasattr(model, "factors_"):
        raise ValueError(f"a {type(model).__name__} has no factors; use plot.coefficients")
    matrices = model._at("factors_", position)
    named = modes(model) if len(matrices) > 1 else [("entry", None)]
    width = min(max(_WIDTHS[0], *(room_for(labels) for _, labels in named)), _WIDTHS[1])
    axes = new_axes(len(named), width) if axes is None else given_axes(axes, len(named))
    for ax, matrix, (name, labels) in zip(axes, matrices, named, strict=True):
        ax.axhline(0, color="grey", linewidth=0.5)
        for column, values in enumerate(matrix.T[:most], 1):
            ax.plot(values, label=str(column), marker="." if len(values) <= 30 else None)
        ax.set_xlabel(name, **LITERAL)
        ax.set_title(level_title(model, position))
        name_ticks(ax.xaxis, labels)
        ax.legend(title="column", frameon=False, fontsize="small", ncols=3)
    axes[0].set_ylabel("loading")
    return axes
