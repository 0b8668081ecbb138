"""What a convex search tried."""

from typing import Any

import numpy as np

from quantensor import _terms
from quantensor._docs import documented
from quantensor._estimators.base import Regressor
from quantensor._validate import Array
from quantensor.plot._axes import at_level, effect_label, legend, level_title, name_ticks, new_axes

# Matplotlib's cycle has ten colours, and one of them is the grey of the unnamed paths.
_COLOURS = ["C0", "C1", "C2", "C3", "C4", "C5", "C6", "C8", "C9"]


def _grid(model: Regressor, position: int) -> tuple[Array, Array, int, int]:
    """Both penalties' values, and the position of the best point among each."""
    if not hasattr(model, "loss_path_"):
        raise ValueError(f"a {type(model).__name__} has no grid of penalties; use a convex search")
    nuclear, l1 = model._at("alphas_nuclear_", position), model._at("alphas_l1_", position)
    row = abs(nuclear - model._at("alpha_nuclear_", position)).argmin()
    return nuclear, l1, int(row), int(abs(l1 - model._at("alpha_l1_", position)).argmin())


def _along_one_penalty(model: Regressor, position: int, name: str, ax: Any) -> tuple[Array, Array]:
    """Sets up an axis for the lasso, or else the nuclear norm, and gives the attribute along it."""
    nuclear, l1, row, column = _grid(model, position)
    path, along_l1 = model._at(name, position), len(l1) > 1
    alphas, values, best = (l1, path[row], column) if along_l1 else (nuclear, path[:, column], row)
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.minorticks_off()
    marked = alphas[:: -(-len(alphas) // 4)]
    ax.set_xticks(marked, [f"{alpha:.2g}" for alpha in marked])
    ax.axvline(alphas[best], color="black", linestyle="--", linewidth=0.8, zorder=1)
    ax.set(xlabel="alpha_l1" if along_l1 else "alpha_nuclear", title=level_title(model, position))
    return alphas, values


@documented
def cv_surface(
    model: Any, ax: Any = None, *, level: int | None = None, quantile: float | None = None
) -> Any:
    """A convex search's held-out loss over its grid, with the best point marked.

    With one penalty it is a curve, with a standard error over the folds.

    Parameters
    ----------
    $model $ax $level $quantile/pick

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from quantensor import QuadraticRegressorCV, datasets, plot
    >>> data = datasets.make_quadratic(100, 10)
    >>> plot.cv_surface(QuadraticRegressorCV(refine=False).fit(data.X, data.y)).get_ylabel()
    'alpha_nuclear'
    """
    model, position = at_level(model, level, quantile)
    nuclear, l1, row, column = _grid(model, position)
    ax = new_axes()[0] if ax is None else ax
    if min(len(nuclear), len(l1)) == 1:
        alphas, losses = _along_one_penalty(model, position, "loss_path_", ax)
        # Folds differ in how hard they are, which moves the whole curve and not its shape.
        errors = (losses - np.nanmean(losses, axis=0)).std(axis=1) / np.sqrt(losses.shape[1])
        ax.errorbar(alphas, losses.mean(axis=1), errors, marker="o", markersize=4)
        ax.set_ylabel("held-out loss")
        return ax
    losses = model._at("loss_path_", position).mean(axis=2)
    image = ax.imshow(losses, cmap="viridis_r", aspect="auto")
    ax.plot(column, row, "*", color="black", markersize=14)
    name_ticks(ax.yaxis, [f"{alpha:.2g}" for alpha in nuclear])
    name_ticks(ax.xaxis, [f"{alpha:.2g}" for alpha in l1])
    ax.set(xlabel="alpha_l1", ylabel="alpha_nuclear", title=level_title(model, position))
    ax.figure.colorbar(image, ax=ax, label="held-out loss")
    return ax


@documented
def coefficient_path(
    model: Any,
    ax: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    raw: bool = False,
    most: int = 30,
) -> Any:
    """The strongest terms along one penalty of a convex search, with the other at its best.

    The legend names those that are strongest at the best penalty, which is dashed. For a quadratic
    model the terms are the squares and the interactions.

    Parameters
    ----------
    $model $ax $level $quantile/pick $raw
    most : int, default=30
        The most terms to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from quantensor import QuadraticRegressorCV, datasets, plot
    >>> data = datasets.make_quadratic(100, 10)
    >>> model = QuadraticRegressorCV(refine=False).fit(data.X, data.y)
    >>> len(plot.coefficient_path(model, most=5).get_legend().get_texts())
    5
    """
    model, position = at_level(model, level, quantile)
    _, _, row, column = _grid(model, position)
    ax = new_axes(1, 5.4)[0] if ax is None else ax
    alphas, coefs = _along_one_penalty(model, position, "coef_path_", ax)
    mask = _terms.term_mask(model)
    if _terms.is_polynomial(model):
        # The path is in the raw variables, where a main effect is a slope at their origin.
        mask[0] = False
    effects = _terms.effects(model, position, coefs, raw=raw)[:, mask]
    best = _terms.effects(model, position, model._at("coef_path_", position)[row, column], raw=raw)
    sizes = np.nan_to_num(abs(effects)).max(axis=0)
    order = np.lexsort((-sizes, -abs(best[mask])))[: min(most, np.count_nonzero(sizes))]
    named, others = order[: len(_COLOURS)], order[len(_COLOURS) :]
    lines = [
        ax.plot(alphas, effects[:, k], color=c)[0] for k, c in zip(named, _COLOURS, strict=False)
    ]
    ax.plot(alphas, effects[:, others], color="0.75", linewidth=0.7, zorder=0)
    if lines:
        legend(ax, lines, _terms.entry_names(model, np.argwhere(mask)[named]), fontsize="small")
    ax.set_ylabel(effect_label(raw))
    return ax
