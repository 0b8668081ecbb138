"""Proximal operators: the `x` that minimises `level * f(x) + ||x - a||^2 / 2`, for each `f`."""

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._docs import documented
from quantensor._validate import Array, as_array

__all__ = [
    "check_threshold",
    "group_threshold",
    "ridge_shrink",
    "singular_value_threshold",
    "soft_threshold",
]


@documented
def soft_threshold(a: ArrayLike, level: float) -> Array:
    """The l1 norm: moves each entry towards zero by `level`, stopping there.

    Parameters
    ----------
    $a $level/threshold

    Returns
    -------
    ndarray
        The proximal point, shaped like `a`.

    Examples
    --------
    >>> from quantensor.prox import soft_threshold
    >>> soft_threshold([-3, 0.5, 2], 1)
    array([-2.,  0.,  1.])
    """
    return _core.soft_threshold(as_array(a, "a"), level)


@documented
def singular_value_threshold(a: ArrayLike, level: float) -> Array:
    """The nuclear norm: moves each singular value towards zero by `level`, stopping there.

    Parameters
    ----------
    $a/matrix $level/threshold

    Returns
    -------
    ndarray
        The proximal point, shaped like `a`.

    Examples
    --------
    >>> from quantensor.prox import singular_value_threshold
    >>> singular_value_threshold([[2, 2], [2, 2]], 2).round(12)
    array([[1., 1.],
           [1., 1.]])
    """
    return _core.singular_value_threshold(as_array(a, "a"), level)


@documented
def group_threshold(a: ArrayLike, level: float) -> Array:
    """The sum of the rows' Euclidean norms: shortens each row by `level`, stopping at zero.

    Parameters
    ----------
    $a/matrix $level/threshold

    Returns
    -------
    ndarray
        The proximal point, shaped like `a`.

    Examples
    --------
    >>> from quantensor.prox import group_threshold
    >>> group_threshold([[6, 8], [3, 0]], 5)
    array([[3., 4.],
           [0., 0.]])
    """
    return _core.group_threshold(as_array(a, "a"), level)


@documented
def check_threshold(a: ArrayLike, level: float, quantile: float = 0.5) -> Array:
    """The check loss: `a - clip(a, level * (quantile - 1), level * quantile)`.

    Parameters
    ----------
    $a $level/threshold $quantile/one

    Returns
    -------
    ndarray
        The proximal point, shaped like `a`.

    Examples
    --------
    >>> from quantensor.prox import check_threshold
    >>> check_threshold([-3, 0.5, 2], 4, quantile=0.25)
    array([0., 0., 1.])
    """
    return _core.loss_prox(as_array(a, "a"), level, float(quantile))


@documented
def ridge_shrink(a: ArrayLike, level: float) -> Array:
    """Half the sum of squares, as the ridge penalty or the squared loss: `a / (1 + level)`.

    Parameters
    ----------
    $a $level/threshold

    Returns
    -------
    ndarray
        The proximal point, shaped like `a`.

    Examples
    --------
    >>> from quantensor.prox import ridge_shrink
    >>> ridge_shrink([2, -4], 1)
    array([ 1., -2.])
    """
    return _core.loss_prox(as_array(a, "a"), level, None)
