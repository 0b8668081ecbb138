"""Unfoldings and mode products. Modes count from 0, and unfoldings are in C order."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._validate import Array, as_array

__all__ = ["fold", "mode_product", "tucker_expand", "tucker_project", "unfold"]


def unfold(tensor: ArrayLike, mode: int) -> Array:
    """Moves `mode` to the front and flattens the other modes."""
    return _core.unfold(as_array(tensor, "tensor"), mode)


def fold(matrix: ArrayLike, mode: int, shape: Sequence[int]) -> Array:
    """The tensor of this shape whose unfolding along `mode` is `matrix`."""
    return _core.fold(as_array(matrix, "matrix"), mode, shape)


def mode_product(tensor: ArrayLike, matrix: ArrayLike, mode: int) -> Array:
    """The tensor whose unfolding along `mode` is `matrix @ unfold(tensor, mode)`."""
    return _core.mode_product(as_array(tensor, "tensor"), as_array(matrix, "matrix"), mode)


def tucker_expand(core: ArrayLike, factors: Sequence[ArrayLike]) -> Array:
    """Multiplies the last `len(factors)` modes by the factors: `W1 @ core @ W2.T` for a matrix."""
    return _core.tucker(as_array(core, "core"), [as_array(w, "factors") for w in factors], False)


def tucker_project(tensor: ArrayLike, factors: Sequence[ArrayLike]) -> Array:
    """Multiplies the last modes by the factors' transposes: `W1.T @ tensor @ W2` for a matrix.

    A leading axis of observations is kept.
    """
    return _core.tucker(as_array(tensor, "tensor"), [as_array(w, "factors") for w in factors], True)
