"""The losses and their subgradients, entry by entry, as functions of `residuals = y - fitted`."""

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._validate import Array, as_array

__all__ = ["check_loss", "check_subgradient", "squared_gradient", "squared_loss"]


def check_loss(residuals: ArrayLike, quantile: float = 0.5) -> Array:
    """`r * (quantile - (r < 0))` for each residual `r`."""
    return _core.loss_value(as_array(residuals, "residuals"), float(quantile))


def check_subgradient(residuals: ArrayLike, quantile: float = 0.5) -> Array:
    """`quantile - (r < 0)`. At the kink it is the right-hand slope, `quantile`."""
    return _core.loss_subgradient(as_array(residuals, "residuals"), float(quantile))


def squared_loss(residuals: ArrayLike) -> Array:
    """`r**2 / 2` for each residual `r`."""
    return _core.loss_value(as_array(residuals, "residuals"), None)


def squared_gradient(residuals: ArrayLike) -> Array:
    """The slope of `squared_loss`, which is the residual."""
    return _core.loss_subgradient(as_array(residuals, "residuals"), None)
