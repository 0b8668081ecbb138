"""Proximal operators: the `x` that minimises `level * f(x) + ||x - a||^2 / 2`, for each `f`."""

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._validate import Array, as_array

__all__ = [
    "check_threshold",
    "group_threshold",
    "ridge_shrink",
    "singular_value_threshold",
    "soft_threshold",
]


def soft_threshold(a: ArrayLike, level: float) -> Array:
    """The l1 norm: moves each entry towards zero by `level`, stopping there."""
    return _core.soft_threshold(as_array(a, "a"), level)


def singular_value_threshold(a: ArrayLike, level: float) -> Array:
    """The nuclear norm: moves each singular value towards zero by `level`, stopping there."""
    return _core.singular_value_threshold(as_array(a, "a"), level)


def group_threshold(a: ArrayLike, level: float) -> Array:
    """The sum of the rows' Euclidean norms: shortens each row by `level`, stopping at zero."""
    return _core.group_threshold(as_array(a, "a"), level)


def check_threshold(a: ArrayLike, level: float, quantile: float = 0.5) -> Array:
    """The check loss: `a - clip(a, level * (quantile - 1), level * quantile)`."""
    return _core.loss_prox(as_array(a, "a"), level, float(quantile))


def ridge_shrink(a: ArrayLike, level: float) -> Array:
    """Half the sum of squares, as the ridge penalty or the squared loss: `a / (1 + level)`."""
    return _core.loss_prox(as_array(a, "a"), level, None)
