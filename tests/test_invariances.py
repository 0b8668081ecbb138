"""What must not change a fit with default settings, on drawn data and with the folds held fixed."""

import numpy as np
import pytest
import quantensor as qt
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cases import EVERY, OF_QUANTILES, ON_TABLES, ON_VECTORS, SMOOTH, assert_same_fit

ROWS = 83
# Partial quantile regression scores an interpolated row as if it lay above the fit, and CP and
# Tucker start from it.
MIRRORED = [*ON_VECTORS, qt.SparseLowRankRegressor, qt.SparseLowRankRegressorCV, qt.PCARegressor]

few = settings(max_examples=4)
seeds = st.integers(0, 2**32 - 1)
powers = st.integers(-30, 30).map(lambda power: 3.0**power)


def kinds(chosen):
    return pytest.mark.parametrize("kind", chosen, ids=lambda kind: kind.__name__)


def draw(kind, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((ROWS, 3) if kind in ON_TABLES else (ROWS, 4, 3))
    return X, 2 * X.reshape(ROWS, -1)[:, :2].sum(axis=1) + rng.standard_t(3, ROWS), rng


def fitted(kind, X, y, rows=slice(None), quantile=0.3):
    """Predictions for all of `X`, from a fit to `rows`, each of which keeps its fold."""
    model, folds = kind(), (np.arange(ROWS) % 4)[rows]
    options = {"quantile": quantile, "cv": [(folds != k, folds == k) for k in range(4)]}
    model.set_params(**{name: options[name] for name in options if name in model.get_params()})
    groups = None if "cv" in model.get_params() else folds
    return model.fit(X[rows], y[rows], groups=groups).predict(X)


@kinds([*EVERY, SMOOTH])
@few
@given(seed=seeds, x_unit=powers, y_unit=powers, offset=st.floats(-1e5, 1e5))
def test_units_and_offsets(kind, seed, x_unit, y_unit, offset):
    X, y, _ = draw(kind, seed)
    moved = fitted(kind, (X - offset) * x_unit, (y + offset) * y_unit)
    assert_same_fit(moved / y_unit - offset, fitted(kind, X, y), kind)


@kinds([*EVERY, SMOOTH])
@few
@given(seed=seeds)
def test_the_order_of_the_rows(kind, seed):
    X, y, rng = draw(kind, seed)
    assert_same_fit(fitted(kind, X, y, rng.permutation(ROWS)), fitted(kind, X, y), kind)


@kinds([kind for kind in EVERY if not kind.__name__.endswith("CV")])
@few
@given(seed=seeds)
def test_whole_weights_are_repeated_rows_at_given_penalties_and_ranks(kind, seed):
    X, y, rng = draw(kind, seed)
    weights, model = rng.integers(0, 4, ROWS), kind()
    # No sum of weights meets this level exactly, so the optimum is unique.
    given = {"quantile": 0.3137, "alpha_l1": 0.01, "alpha_nuclear": 0.03, "alpha_fused": 0}
    given |= {"ranks": 2, "rank": 2, "n_components": 5}
    if kind in (qt.SparseLowRankRegressor, qt.QuadraticRegressor):
        # The two routes to the optimum differ, and the default gap leaves too much room.
        given["tol"] = 1e-7
    model.set_params(**{name: given[name] for name in given if name in model.get_params()})
    rows = np.repeat(np.arange(ROWS), weights)
    assert_same_fit(
        model.fit(X, y, weights).predict(X), model.fit(X[rows], y[rows]).predict(X), kind
    )


@kinds([*MIRRORED, SMOOTH])
@few
@given(seed=seeds)
def test_negating_y_mirrors_the_level(kind, seed):
    X, y, _ = draw(kind, seed)
    assert_same_fit(-fitted(kind, X, -y, quantile=0.7), fitted(kind, X, y), kind)


@kinds([*OF_QUANTILES, SMOOTH])
@few
@given(seed=seeds, size=st.sampled_from([-1e15, -1e6, 1e6, 1e15]))
def test_an_outlier_moving_further_out(kind, seed, size):
    X, y, _ = draw(kind, seed)
    near, far = (fitted(kind, X, np.r_[value, y[1:]]) for value in (1e4 * np.sign(size), size))
    assert_same_fit(far, near, kind)
