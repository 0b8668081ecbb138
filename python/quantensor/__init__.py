"""Certified quantile regression for matrices, tensors and pairwise interactions."""

from quantensor import datasets, losses, plot, prox, tensor
from quantensor._association import Association, association_test
from quantensor._bootstrap import Bootstrap, bootstrap
from quantensor._core import __version__
from quantensor._estimators.conformal import ConformalInterval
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
from quantensor._estimators.smooth import SmoothInteractionRegressor
from quantensor._saved import load
from quantensor._table import Table
from quantensor._term_tests import term_tests

__all__ = [
    "Association",
    "Bootstrap",
    "CPRegressor",
    "ConformalInterval",
    "EnvelopePLSRegressor",
    "LinearQuantileRegressor",
    "LinearQuantileRegressorCV",
    "PCARegressor",
    "PartialQuantileRegressor",
    "QuadraticRegressor",
    "QuadraticRegressorCV",
    "SmoothInteractionRegressor",
    "SparseLowRankRegressor",
    "SparseLowRankRegressorCV",
    "Table",
    "TuckerRegressor",
    "__version__",
    "association_test",
    "bootstrap",
    "datasets",
    "load",
    "losses",
    "plot",
    "prox",
    "tensor",
    "term_tests",
]

# Pickles record these public names, so the private modules are free to move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
