"""What a convex search tried."""

from typing import Any

import numpy as np

from quantensor._estimators.base import Regressor
from quantensor._validate import Array
from quantensor.plot._axes import at_level, level_title, name_ticks, new_axes


def _grid(model: Regressor, level: int) -> tuple[Array, Array, int, int]:
    nuclear, l1 = model._at("alphas_nuclear_", level), model._at("alphas_l1_", level)
    row = list(nuclear).index(model._at("alpha_nuclear_", level))
    return nuclear, l1, row, list(l1).index(model._at("alpha_l1_", level))


def cv_surface(
    model: Regressor, ax: Any = None, *, level: int | None = None, quantile: float | None = None
) -> Any:
    """A convex search's held-out loss over its grid, with a star on the best point."""
    model, level = at_level(model, level, quantile)
    nuclear, l1, row, column = _grid(model, level)
    ax = new_axes()[0] if ax is None else ax
    image = ax.imshow(model._at("loss_path_", level).mean(axis=2), cmap="viridis_r", aspect="auto")
    ax.plot(column, row, "*", color="black", markersize=14)
    name_ticks(ax.yaxis, [f"{alpha:.2g}" for alpha in nuclear])
    name_ticks(ax.xaxis, [f"{alpha:.2g}" for alpha in l1])
    ax.set(xlabel="alpha_l1", ylabel="alpha_nuclear", title=level_title(model, level))
    ax.figure.colorbar(image, ax=ax, label="held-out loss")
    return ax


def coefficient_path(
    model: Regressor,
    ax: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    most: int = 30,
) -> Any:
    """The `most` largest entries along one penalty of a convex search, the other at its best.

    For a quadratic model they are the squares and interactions, as `interactions` shows them.
    """
    model, level = at_level(model, level, quantile)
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
    ax = new_axes()[0] if ax is None else ax
    ax.plot(alphas, coefs[:, np.argsort(-abs(coefs).max(axis=0))[:most]], linewidth=1)
    ax.axvline(alphas[best], color="grey", linestyle="--")
    ax.set(xscale="log" if alphas.min() > 0 else "linear", title=level_title(model, level))
    ax.minorticks_off()
    name_ticks(ax.xaxis, [f"{alpha:.2g}" for alpha in alphas], alphas)
    ax.set(xlabel="alpha_l1" if along_l1 else "alpha_nuclear", ylabel="coefficient")
    return ax
