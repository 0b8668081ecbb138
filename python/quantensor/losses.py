"""The losses and their subgradients, entry by entry, as functions of `residuals = y - fitted`."""

from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._docs import documented
from quantensor._validate import Array, as_array

__all__ = ["check_loss", "check_subgradient", "squared_gradient", "squared_loss"]


@documented
def check_loss(residuals: ArrayLike, quantile: float = 0.5) -> Array:
    """`r * (quantile - (r < 0))` for each residual `r`.

    Parameters
    ----------
    $residuals $quantile/one

    Returns
    -------
    ndarray
        One value for each residual.

    Examples
    --------
    >>> from quantensor.losses import check_loss
    >>> check_loss([-2, 2], quantile=0.25)
    array([1.5, 0.5])
    """
    return _core.loss_value(as_array(residuals, "residuals"), float(quantile))


@documented
def check_subgradient(residuals: ArrayLike, quantile: float = 0.5) -> Array:
    """`quantile - (r < 0)`. At the kink it is the right-hand slope, `quantile`.

    Parameters
    ----------
    $residuals $quantile/one

    Returns
    -------
    ndarray
        One value for each residual.

    Examples
    --------
    >>> from quantensor.losses import check_subgradient
    >>> check_subgradient([-2, 2], quantile=0.25)
    array([-0.75,  0.25])
    """
    return _core.loss_subgradient(as_array(residuals, "residuals"), float(quantile))


@documented
def squared_loss(residuals: ArrayLike) -> Array:
    """`r**2 / 2` for each residual `r`.

    Parameters
    ----------
    $residuals

    Returns
    -------
    ndarray
        One value for each residual.

    Examples
    --------
    >>> from quantensor.losses import squared_loss
    >>> squared_loss([-2, 1])
    array([2. , 0.5])
    """
    return _core.loss_value(as_array(residuals, "residuals"), None)


@documented
def squared_gradient(residuals: ArrayLike) -> Array:
    """The slope of `squared_loss`, which is the residual.

    Parameters
    ----------
    $residuals

    Returns
    -------
    ndarray
        One value for each residual.

    Examples
    --------
    >>> from quantensor.losses import squared_gradient
    >>> squared_gradient([-2, 1])
    array([-2.,  1.])
    """
    return _core.loss_subgradient(as_array(residuals, "residuals"), None)
