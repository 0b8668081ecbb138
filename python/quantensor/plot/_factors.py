"""The factors of a factor model."""

from typing import Any

import numpy as np

from quantensor._estimators.base import Regressor
from quantensor._terms import modes
from quantensor.plot._axes import LITERAL, at_level, name_ticks, new_axes


def factors(
    model: Regressor, axes: Any = None, *, level: int | None = None, quantile: float | None = None
) -> Any:
    """The columns of each factor, with one set of axes for each mode."""
    model, level = at_level(model, level, quantile)
    matrices = model._at("factors_", level)
    named = modes(model) if len(matrices) > 1 else [("entry", None)]
    axes = new_axes(len(matrices)) if axes is None else np.ravel(axes)
    for ax, matrix, (name, labels) in zip(axes, matrices, named, strict=True):
        ax.axhline(0, color="grey", linewidth=0.5)
        for column, values in enumerate(matrix.T, 1):
            ax.plot(values, label=str(column))
        ax.set_xlabel(name, **LITERAL)
        name_ticks(ax.xaxis, labels)
        ax.legend(title="column", frameon=False)
    return axes
