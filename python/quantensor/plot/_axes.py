"""What the figures share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from quantensor._estimators.base import Regressor
from quantensor._levels import pick_level
from quantensor._pipelines import named_final_step

# The user's names are drawn as written, and never read as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False}
# In points. Journals print down to the first; the second is a line's height over its font size.
_SMALLEST_FONT, _LEADING = 5.0, 1.15
_LONGEST_NAME = 40


def new_axes(count: int = 1, width: float = 4.2, height: float = 3.6) -> Any:
    """A flat array of panels of this size in inches. More than four wrap into a grid."""
    from matplotlib import pyplot

    columns = count if count <= 4 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(width * columns + 1, height * rows + 0.4), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return np.array([figure.add_subplot(grid[k]) for k in range(count)])


def given_axes(axes: Any, count: int) -> Any:
    axes = np.ravel(axes)
    if len(axes) != count:
        raise ValueError(f"this figure has {count} panels, but got {len(axes)} axes")
    return axes


def shortened(name: Any) -> str:
    """Both ends of a long name are kept, since either may be what tells it from others."""
    text, half = str(name), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def room_for(names: Sequence[Any] | None) -> float:
    """The inches that a panel needs to show every name along one side."""
    if names is None:
        return 0.0
    longest = max(len(shortened(name)) for name in names)
    return (1.6 * _LEADING * len(names) + 0.6 * longest) * _SMALLEST_FONT / 72


def name_ticks(axis: Any, names: Sequence[Any] | None, positions: Any = None) -> None:
    """Shrinks the names to fit the axis, and thins them out only below the smallest font."""
    from matplotlib import font_manager, rcParams, ticker

    if names is None:
        axis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
        return
    texts, is_x = [shortened(name) for name in names], axis.axis_name == "x"
    positions = np.arange(len(texts)) if positions is None else np.asarray(positions)
    box, dots = axis.axes.get_window_extent(), axis.figure.dpi
    length = box.width if is_x else box.height
    if axis.axes.get_aspect() != "auto":
        length = min(box.width, box.height, length) if axis.axes.get_data_ratio() == 1 else length
    pitch = 72 * length / dots / len(texts) / _LEADING
    usual = font_manager.FontProperties(size=rcParams["xtick.labelsize"]).get_size_in_points()
    size, step = min(usual, max(0.9 * pitch, _SMALLEST_FONT)), math.ceil(_SMALLEST_FONT / pitch)
    if step > 1:
        # Some names must go, so the others may as well be easy to read.
        size, step = 0.8 * usual, math.ceil(usual / pitch)
    is_crowded = is_x and 0.55 * size * max(map(len, texts)) > step * pitch
    axis.set_ticks(
        positions[::step], texts[::step], rotation=90 * is_crowded, fontsize=size, **LITERAL
    )


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Beside the axes. Matplotlib would drop a name that starts with an underscore."""
    place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
    box = ax.legend(handles, ["name"] * len(names), **place | options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=shortened(name), **LITERAL)


def level_title(model: Regressor, position: int) -> str:
    level = model.quantile_.ravel()[position]
    return f"quantile {level:g}" if model.loss_ == "quantile" else "mean"


def effect_label(raw: bool) -> str:
    return "coefficient" if raw else "effect per standard deviation"


def at_level(model: Any, level: int | None, quantile: float | None) -> tuple[Any, int]:
    """The fitted model at the end of any pipeline, and the position of the level to draw."""
    model = named_final_step(model)
    model._check_fitted()
    return model, pick_level(model.quantile_, level, quantile)
