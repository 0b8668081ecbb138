"""One small, ordinary problem for every estimator."""

from dataclasses import dataclass

import numpy as np
import pytest
import quantensor as qt
from numpy.testing import assert_allclose
from sklearn.base import clone

LEVEL = 0.3
ON_VECTORS = [
    qt.LinearQuantileRegressor,
    qt.LinearQuantileRegressorCV,
    qt.QuadraticRegressor,
    qt.QuadraticRegressorCV,
]
ON_TENSORS = [
    qt.SparseLowRankRegressor,
    qt.SparseLowRankRegressorCV,
    qt.PartialQuantileRegressor,
    qt.EnvelopePLSRegressor,
    qt.CPRegressor,
    qt.TuckerRegressor,
    qt.PCARegressor,
]
EVERY = ON_VECTORS + ON_TENSORS
OF_QUANTILES = [kind for kind in EVERY if kind is not qt.EnvelopePLSRegressor]
# The smooth model has no `coef_`, so it joins only the tests that do not read one.
SMOOTH = qt.SmoothInteractionRegressor
ON_TABLES = [*ON_VECTORS, SMOOTH]


@dataclass
class Case:
    model: object
    X: np.ndarray
    y: np.ndarray

    def fit(self, X=None, y=None, **arguments):
        X, y = self.X if X is None else X, self.y if y is None else y
        return clone(self.model).fit(X, y, **arguments)

    def fitted(self, X=None, y=None, **arguments):
        model = self.fit(X, y, **arguments)
        return model.predict(self.X if X is None else X, arguments.get("covariates"))

    def assert_same(self, first, second):
        assert_same_fit(first, second, type(self.model))


def make_case(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((203, 5) if kind in ON_TABLES else (203, 6, 5))
    signal = (X if kind in ON_TABLES else X[:, 0] + X[:, 1]) @ [1, -2, 0, 0, 0.5]
    model = kind(quantile=LEVEL) if kind in [*OF_QUANTILES, SMOOTH] else kind()
    return Case(model, X, 3 + signal + rng.standard_t(3, 203))


def cases(kinds):
    return pytest.mark.parametrize("case", kinds, indirect=True, ids=lambda kind: kind.__name__)


# These end on a vertex or solve a linear system, whatever they chose on the way.
EXACT = [qt.LinearQuantileRegressor, qt.EnvelopePLSRegressor, qt.PCARegressor]


def assert_same_fit(first, second, kind=None):
    """Iterative fits agree only to their tolerance. The noise in y has a spread of about one."""
    assert_allclose(first, second, rtol=0, atol=1e-6 if kind in EXACT else 0.03)
