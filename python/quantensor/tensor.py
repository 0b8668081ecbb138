"""Unfoldings and mode products. Modes count from 0, and unfoldings are in C order."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._docs import documented
from quantensor._validate import Array, as_array

__all__ = ["fold", "mode_product", "tucker_expand", "tucker_project", "unfold"]


@documented
def unfold(tensor: ArrayLike, mode: int) -> Array:
    """Moves `mode` to the front and flattens the other modes.

    Parameters
    ----------
    $tensor $mode

    Returns
    -------
    ndarray
        A matrix with a row for each index of `mode`.

    Examples
    --------
    >>> from quantensor.tensor import unfold
    >>> unfold([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], 1)
    array([[1., 2., 5., 6.],
           [3., 4., 7., 8.]])
    """
    return _core.unfold(as_array(tensor, "tensor"), mode)


@documented
def fold(matrix: ArrayLike, mode: int, shape: Sequence[int]) -> Array:
    """The tensor of this shape whose unfolding along `mode` is `matrix`.

    Parameters
    ----------
    matrix : array-like
        The unfolding.
    $mode
    shape : sequence of int
        The shape of the tensor.

    Returns
    -------
    ndarray
        The tensor.

    Examples
    --------
    >>> from quantensor.tensor import fold
    >>> fold([[1, 2, 5, 6], [3, 4, 7, 8]], 1, (2, 2, 2))[0]
    array([[1., 2.],
           [3., 4.]])
    """
    return _core.fold(as_array(matrix, "matrix"), mode, shape)


@documented
def mode_product(tensor: ArrayLike, matrix: ArrayLike, mode: int) -> Array:
    """The tensor whose unfolding along `mode` is `matrix @ unfold(tensor, mode)`.

    Parameters
    ----------
    $tensor
    matrix : array-like
        It has a column for each index of `mode`.
    $mode

    Returns
    -------
    ndarray
        The tensor, with one index of `mode` for each row of `matrix`.

    Examples
    --------
    >>> from quantensor.tensor import mode_product
    >>> mode_product([[1, 2], [3, 4]], [[1, 1]], 0)
    array([[4., 6.]])
    """
    return _core.mode_product(as_array(tensor, "tensor"), as_array(matrix, "matrix"), mode)


def tucker_expand(core: ArrayLike, factors: Sequence[ArrayLike]) -> Array:
    """Multiplies the last `len(factors)` modes by the factors: `W1 @ core @ W2.T` for a matrix.

    Parameters
    ----------
    core : array-like
        Its last modes have the factors' ranks.
    factors : sequence of array-like
        One matrix of shape (length, rank) for each of the last modes.

    Returns
    -------
    ndarray
        The tensor, whose last modes have the factors' lengths.

    Examples
    --------
    >>> from quantensor.tensor import tucker_expand
    >>> tucker_expand([[2]], [[[1], [2]], [[1], [3]]])
    array([[ 2.,  6.],
           [ 4., 12.]])
    """
    return _core.tucker(as_array(core, "core"), [as_array(w, "factors") for w in factors], False)


@documented
def tucker_project(tensor: ArrayLike, factors: Sequence[ArrayLike]) -> Array:
    """Multiplies the last modes by the factors' transposes: `W1.T @ tensor @ W2` for a matrix.

    A leading axis of observations is kept.

    Parameters
    ----------
    $tensor
    factors : sequence of array-like
        One matrix of shape (length, rank) for each of the last modes.

    Returns
    -------
    ndarray
        The core, whose last modes have the factors' ranks.

    Examples
    --------
    >>> from quantensor.tensor import tucker_project
    >>> tucker_project([[1, 2], [3, 4]], [[[1], [1]], [[1], [0]]])
    array([[4.]])
    """
    return _core.tucker(as_array(tensor, "tensor"), [as_array(w, "factors") for w in factors], True)
