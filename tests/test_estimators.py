"""The convex estimators as users call them."""

import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import LinearQuantileRegressor, QuadraticRegressor, SparseLowRankRegressor
from sklearn.metrics import d2_pinball_score, r2_score

from tests.reference.convex import check_loss


@pytest.fixture
def matrices(rng):
    X = rng.standard_normal((150, 6, 5))
    return X, 3 + 2 * X[:, 0, 1] - X[:, 2, 1] + rng.standard_t(3, 150)


@pytest.fixture
def table(rng):
    x = rng.standard_normal((300, 4))
    return x, 1 + 2 * x[:, 0] - 3 * x[:, 1] * x[:, 2] + x[:, 3] ** 2 + 0.1 * rng.standard_t(3, 300)


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
def test_automatic_penalties_beat_no_penalty_and_no_model(rng, loss):
    X = rng.standard_normal((2200, 12, 12))
    y = X[:, :3, :3].sum(axis=(1, 2)) + rng.standard_t(3, 2200)
    scores = [
        SparseLowRankRegressor(loss=loss, **alphas).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for alphas in ({}, {"alpha_nuclear": 0, "alpha_l1": 0})
    ]
    assert scores[0] > max(scores[1], 0) + 0.2


def test_standardising_is_the_plain_fit_on_standardised_variables(table):
    x, y = table
    raw = x * [1e-6, 1, 1e4, 3] + [0, 1e3, 5e4, -2]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    alphas = {"alpha_nuclear": 0.02, "alpha_l1": 0.01, "tol": 1e-8}
    model = QuadraticRegressor(**alphas).fit(raw, y)
    plain = QuadraticRegressor(standardize=False, **alphas).fit(z, y)
    assert model.objective_ == pytest.approx(plain.objective_, rel=1e-7)
    assert_allclose(model.predict(raw), plain.predict(z), atol=1e-5)
    augmented = np.column_stack([np.ones(len(raw)), raw])
    by_hand = np.einsum("ij,jk,ik->i", augmented, model.coef_, augmented) + model.intercept_
    assert_allclose(by_hand, plain.predict(z), atol=1e-5)


def test_units_of_rows_and_columns_change_neither_predictions_nor_rank(rng, matrices):
    X, y = matrices
    rescaled = (X + 50) * np.outer(10 ** rng.uniform(-4, 4, 6), 10 ** rng.uniform(-4, 4, 5))
    first, second = (
        SparseLowRankRegressor(alpha_nuclear=0.15, alpha_l1=0).fit(x, y) for x in (X, rescaled)
    )
    assert_allclose(first.predict(X), second.predict(rescaled), atol=1e-6)
    assert first.rank_ == second.rank_ == np.linalg.matrix_rank(first.coef_) < 5


def test_terms_are_the_polynomial(table):
    x, y = table
    terms = QuadraticRegressor().fit(pd.DataFrame(x, columns=list("abcd")), y).terms_
    large = {name: value for name, value in terms.items() if abs(value) > 0.1}
    assert large == pytest.approx({"constant": 1, "a": 2, "b*c": -3, "d^2": 1}, abs=0.05)
    assert "x2*x3" in QuadraticRegressor().fit(x, y).terms_


def test_flat_rows_with_a_shape_equal_the_tensor_and_its_covariates(rng, matrices):
    X, y = matrices
    z = rng.standard_normal((150, 2))
    flat = np.hstack([X.reshape(150, -1), z])
    model = SparseLowRankRegressor().fit(X, y + 4 * z[:, 1], covariates=z)
    twin = SparseLowRankRegressor(shape=(6, 5)).fit(flat, y + 4 * z[:, 1])
    assert_allclose(model.covariate_coef_, [0, 4], atol=0.4)
    assert_array_equal(twin.coef_, model.coef_)
    by_hand = model.intercept_ + np.tensordot(X, model.coef_) + z @ model.covariate_coef_
    assert_allclose(twin.predict(flat), by_hand)


def test_many_levels_match_single_fits_and_never_cross(table):
    x, y = (part[:40] for part in table)
    levels = [0.9, 0.1, 0.5, 0.45, 0.55]
    model = LinearQuantileRegressor(quantile=levels).fit(x, y)
    singles = [LinearQuantileRegressor(quantile=level).fit(x, y) for level in levels]
    assert_allclose(model.objective_, [single.objective_ for single in singles])
    separate = 3 * x @ model.coef_.T + model.intercept_
    assert np.any(np.diff(separate[:, np.argsort(levels)]) < 0)
    assert_allclose(model.predict(3 * x)[:, np.argsort(levels)], np.sort(separate))


def test_score_is_scikit_learns(rng, matrices):
    X, y = matrices
    w = rng.uniform(size=150)
    model = SparseLowRankRegressor(loss="squared_error").fit(X, y)
    assert model.score(X, y, w) == pytest.approx(r2_score(y, model.predict(X), sample_weight=w))
    model = SparseLowRankRegressor(quantile=0.3).fit(X, y)
    best_constant = min(check_loss(y - c, 0.3) @ w for c in y)
    expected = 1 - check_loss(y - model.predict(X), 0.3) @ w / best_constant
    assert model.score(X, y, w) == pytest.approx(expected)
    assert model.score(X, y) == pytest.approx(
        d2_pinball_score(y, model.predict(X), alpha=0.3), 1e-3
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"quantile": 0}, "between 0 and 1"),
        ({"quantile": 50}, "use 0.5"),
        ({"quantile": []}, "at least one level"),
        ({"quantile": "median"}, "quantile"),
        ({"loss": "huber"}, "loss"),
        ({"alpha_l1": -1}, "alpha_l1"),
        ({"alpha_l1": "large"}, "alpha_l1"),
        ({"alpha_nuclear": np.nan}, "alpha_nuclear"),
        ({"alpha_l2": np.inf}, "alpha_l2"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"max_iter": -1}, "max_iter"),
        ({"solver": "newton"}, "solver"),
        ({"solver": "incremental", "step_size": 0}, "step_size"),
        ({"start": np.ones(3)}, "start"),
        ({"l1_weights": np.ones((5, 6))}, "l1_weights"),
        ({"l1_weights": -np.ones((6, 5))}, "l1_weights"),
        ({"shape": (5, 6)}, "shape"),
        ({"shape": (30,)}, "shape"),
    ],
)
def test_bad_parameters_are_named(matrices, parameters, message):
    with pytest.raises(ValueError, match=message):
        SparseLowRankRegressor(**parameters).fit(*matrices)


def test_bad_shapes_are_named(matrices):
    X, y = matrices
    for estimator, arguments, message in [
        (SparseLowRankRegressor(), (X[:, 0], y), "set shape"),
        (QuadraticRegressor(), (X, y), r"\(n, p\)"),
        (SparseLowRankRegressor(), (X, y[1:]), "y has shape"),
        (SparseLowRankRegressor(), (X, y, np.ones(3)), "sample_weight"),
        (SparseLowRankRegressor(), (X, y, None, np.ones((3, 1))), "covariates"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.fit(*arguments)
    with pytest.raises(ValueError, match="fitted with 1"):
        SparseLowRankRegressor().fit(X, y, covariates=X[:, 0, 0] ** 2).predict(X)


def test_other_threads_run_during_a_fit(rng):
    x, y = rng.standard_normal((400, 60)), rng.standard_normal(400)
    worker = threading.Thread(target=QuadraticRegressor(tol=1e-6).fit, args=(x, y))
    worker.start()
    turns = 0
    while worker.is_alive():
        time.sleep(1e-4)
        turns += 1
    assert turns > 50


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("n", "p"), [(200_000, 20), (2000, 300)])
def test_the_quadratic_design_is_never_stored(n, p):
    script = f"""
import numpy as np, quantensor
x = np.random.default_rng(0).standard_normal(({n}, {p} + 1))
quantensor.QuadraticRegressor(tol=1e-2).fit(x[:, 1:], x[:, 0] + x[:, 1] * x[:, 2])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    peak_kib = int(subprocess.check_output([sys.executable, "-W", "error", "-c", script]))
    assert peak_kib < 500 * 1024
