"""Certified quantile regression for matrices, tensors and pairwise interactions."""

from quantensor import datasets, losses, prox, tensor
from quantensor._core import __version__
from quantensor._estimators.convex import (
    LinearQuantileRegressor,
    QuadraticRegressor,
    SparseLowRankRegressor,
)
from quantensor._estimators.convex_cv import (
    LinearQuantileRegressorCV,
    QuadraticRegressorCV,
    SparseLowRankRegressorCV,
)
from quantensor._estimators.factor import (
    CPRegressor,
    EnvelopePLSRegressor,
    PartialQuantileRegressor,
    PCARegressor,
    TuckerRegressor,
)

__all__ = [
    "CPRegressor",
    "EnvelopePLSRegressor",
    "LinearQuantileRegressor",
    "LinearQuantileRegressorCV",
    "PCARegressor",
    "PartialQuantileRegressor",
    "QuadraticRegressor",
    "QuadraticRegressorCV",
    "SparseLowRankRegressor",
    "SparseLowRankRegressorCV",
    "TuckerRegressor",
    "__version__",
    "datasets",
    "losses",
    "prox",
    "tensor",
]
