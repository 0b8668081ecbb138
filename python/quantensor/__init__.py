"""Certified quantile regression for matrices, tensors and pairwise interactions."""

from quantensor import losses, prox, tensor
from quantensor._core import __version__
from quantensor._estimators.convex import (
    LinearQuantileRegressor,
    QuadraticRegressor,
    SparseLowRankRegressor,
)

__all__ = [
    "LinearQuantileRegressor",
    "QuadraticRegressor",
    "SparseLowRankRegressor",
    "__version__",
    "losses",
    "prox",
    "tensor",
]
