"""Picks one of the quantile levels that a model was fitted at."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike


def pick_level(fitted: ArrayLike, level: int | None, quantile: float | None) -> int:
    """The position among the `fitted` levels that the user means. By default it is the first."""
    levels = np.ravel(fitted)
    if quantile is not None:
        if level is not None:
            raise ValueError("give level or quantile, not both")
        if np.ndim(quantile):
            raise ValueError(f"quantile picks one of the fitted levels here, got {quantile}")
        nearest = int(np.abs(levels - quantile).argmin())
        # Levels that come from `arange` or `linspace` are off by rounding.
        if not np.isclose(levels[nearest], quantile, rtol=1e-6, atol=0):
            raise ValueError(f"quantile={quantile} is not among the fitted {levels.tolist()}")
        return nearest
    if level is None:
        return 0
    if not isinstance(level, Integral) or not -len(levels) <= level < len(levels):
        raise ValueError(
            f"level is a position among the fitted levels {levels.tolist()}, got {level!r}; "
            f"to pick one by its value, write quantile={levels[-1]:g}"
        )
    return int(level) % len(levels)
