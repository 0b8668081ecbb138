"""What the figures share."""

from collections.abc import Sequence
from typing import Any

from quantensor._estimators.base import Regressor
from quantensor._levels import pick_level
from quantensor._pipelines import final_step

_MOST_TICK_LABELS = 40
# The user's names are drawn as written, and never read as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False}


def new_axes(count: int = 1, width: float = 4.2) -> Any:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width * count + 1, 4), layout="constrained")
    return figure.subplots(1, count, squeeze=False)[0]


def name_ticks(axis: Any, names: Sequence[str] | None, positions: Any = None) -> None:
    if names is not None and len(names) <= _MOST_TICK_LABELS:
        positions = range(len(names)) if positions is None else positions
        rotation = 90 if axis.axis_name == "x" else 0
        axis.set_ticks(positions, [str(name) for name in names], rotation=rotation, **LITERAL)


def level_title(model: Regressor, level: int) -> str:
    return f"quantile {model.quantile_.ravel()[level]:g}" if model.loss_ == "quantile" else "mean"


def at_level(model: Any, level: int | None, quantile: float | None) -> tuple[Any, int]:
    """The fitted model at the end of any pipeline, and the position of the level to draw."""
    model = final_step(model)
    model._check_fitted()
    return model, pick_level(model.quantile_, level, quantile)
