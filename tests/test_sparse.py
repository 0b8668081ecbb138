"""Sparse tables and covariates, against HiGHS and against the same data stored densely."""

import numpy as np
import pytest
import quantensor as qt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog


def dummies(codes):
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def panel(rng, rows=900, levels=(90, 12)):
    """Two regressors, and crossed factors with all their levels, which makes them collinear."""
    x = rng.normal(size=(rows, 2)) + np.array([0, 1000])
    codes = [rng.permutation(rows) % count for count in levels]
    z = sparse.hstack([dummies(own) for own in codes], format="csr")
    return x, z, x @ [1, -2] + z @ rng.normal(0, 3, z.shape[1]) + rng.standard_t(3, rows)


def mean_loss(residuals, quantile, weights=None):
    return np.average(residuals * (quantile - (residuals < 0)), weights=weights)


def optimum(X, y, quantile, weights, l1):
    """By HiGHS, with an intercept, and a lasso weight for each column."""
    w, identity = weights / weights.sum(), sparse.eye_array(len(y))
    columns = sparse.hstack([np.ones((len(y), 1)), X])
    costs = np.r_[0, l1, 0, l1, quantile * w, (1 - quantile) * w]
    equations = sparse.hstack([columns, -columns, identity, -identity])
    return linprog(costs * len(y), A_eq=equations, b_eq=y).fun / len(y)


@pytest.mark.parametrize("alpha", [0, 0.002])
@pytest.mark.parametrize("as_covariates", [False, True])
@pytest.mark.parametrize("counts", [False, True])
def test_fixed_effects_reach_the_optimum(rng, alpha, as_covariates, counts):
    x, z, y = panel(rng)
    y, weights = np.round(y) if counts else y, rng.integers(0, 4, len(y)).astype(float)
    whole = sparse.hstack([x, z], format="csr")
    X, covariates = (x, z) if as_covariates else (whole, None)
    model = qt.LinearQuantileRegressor(quantile=0.75, alpha_l1=alpha, standardize=False)
    model.fit(X, y, weights, covariates)

    loss = mean_loss(y - model.predict(X, covariates), 0.75, weights)
    l1 = alpha * (np.arange(whole.shape[1]) < X.shape[1])
    best = optimum(whole, y, 0.75, weights, l1)
    assert loss + alpha * np.abs(model.coef_).sum() == pytest.approx(best, rel=1e-8)
    assert model.dual_gap_ <= 1e-8 * best


@pytest.mark.parametrize("wild", [0, 1e4])
def test_three_large_factors_that_fill_in_reach_the_optimum(rng, wild):
    x, z, y = panel(rng, 1200, (150, 140, 130))
    X, y = sparse.hstack([x, z], format="csr"), y + wild * (rng.random(len(y)) < 0.02)
    found = qt.LinearQuantileRegressor(quantile=0.3).fit(X, y).predict(X)
    best = optimum(X, y, 0.3, np.ones(len(y)), np.zeros(X.shape[1]))
    assert mean_loss(y - found, 0.3) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("shape", [(100, 1500), (1100, 1300)])
def test_a_wide_lasso_is_exact_on_the_standardised_scale(rng, shape):
    X = sparse.csr_array(rng.normal(size=shape) * (rng.random(shape) < 0.02))
    y = X[:, :20] @ np.full(20, 5.0) + rng.normal(size=shape[0])
    alpha = 1 / np.sqrt(shape[0])
    model = qt.LinearQuantileRegressor(alpha_l1=alpha).fit(X, y)
    best = optimum(X, y, 0.5, np.ones(len(y)), alpha * X.toarray().std(axis=0))
    assert model.objective_ == pytest.approx(best, rel=1e-8)
    assert 0 < np.count_nonzero(model.coef_) < shape[0] / 2


def test_least_squares_is_the_projection(rng):
    x, z, y = panel(rng)
    X = sparse.hstack([x, z], format="csr")
    fitted = X @ np.linalg.lstsq(X.toarray(), y, rcond=1e-12)[0]
    model = qt.LinearQuantileRegressor(loss="squared_error").fit(X, y)
    assert_allclose(model.predict(X), fitted, atol=1e-7, rtol=0)


@pytest.mark.parametrize("kind", [qt.LinearQuantileRegressor, qt.LinearQuantileRegressorCV])
def test_storage_does_not_matter(rng, kind):
    x, z, y = panel(rng)
    X = sparse.hstack([x, z], format="coo")
    stored, written_out = kind().fit(X, y), kind().fit(X.toarray(), y)
    assert_array_equal(stored.coef_, written_out.coef_)
    assert_allclose(stored.predict(X), stored.predict(X.toarray()), atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (qt.LinearQuantileRegressorCV, (8,)),
        (qt.QuadraticRegressor, (4,)),
        (qt.SparseLowRankRegressor, (4, 3)),
        (qt.PartialQuantileRegressor, (4, 3)),
        (qt.CPRegressor, (4, 3)),
        (qt.TuckerRegressor, (4, 3)),
        (qt.SmoothInteractionRegressor, (3,)),
    ],
)
def test_models_find_the_signal_beside_fixed_effects(rng, kind, shape):
    X, z = rng.normal(size=(2800, *shape)), dummies(np.arange(2800) % 70)
    truth = 2 * X.reshape(2800, -1)[:, 0] + z @ rng.normal(0, 10, 70)
    y = truth + rng.normal(size=2800)
    model = kind().fit(X[:1400], y[:1400], covariates=z[:1400])
    # The median of each level's 20 rows alone has an error of 0.28.
    assert np.std(model.predict(X[1400:], z[1400:]) - truth[1400:]) < 0.4


def test_a_table_too_large_to_write_out(rng):
    """Densely it would take 29 GB. Each level's fit is the median of its three rows."""
    X, y = dummies(np.arange(105_000) // 3), rng.normal(size=105_000)
    medians = np.median(y.reshape(-1, 3), axis=1).repeat(3)
    found = qt.LinearQuantileRegressor().fit(X, y).predict(X)
    assert mean_loss(y - found, 0.5) == pytest.approx(mean_loss(y - medians, 0.5), rel=1e-9)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (qt.CPRegressor(rank=1, alpha_l1=0, alpha_fused=0, loss="squared_error"), (2, 2)),
        (qt.TuckerRegressor(ranks=1, alpha_l1=0, alpha_fused=0), (2, 2)),
        (qt.SmoothInteractionRegressor(monotone=[1, 0], varying_shape=False), (2,)),
    ],
)
def test_covariates_too_large_to_write_out(rng, model, shape):
    """Densely they would take 28 GB. `X` follows the effects, so ignoring them would show."""
    z = dummies(np.arange(60_000) % 20_000)
    effects = z @ rng.normal(0, 3, 20_000)
    X = (rng.normal(size=(60_000, *shape)).T + effects).T
    truth = 2 * X.reshape(len(X), -1)[:, 0] + effects
    model.fit(X, truth + rng.normal(0, 0.1, len(X)), covariates=z)
    # The median of each level's three rows alone has an error of 0.067.
    assert np.std(model.predict(X, z) - truth) < 0.1


@pytest.mark.parametrize(("rows", "levels"), [(600, 12), (900, 90), (20_000, 12)])
@pytest.mark.parametrize("as_covariates", [False, True])
def test_columns_that_others_explain_are_named_and_left_out(rng, rows, levels, as_covariates):
    codes = np.arange(rows) % levels
    x = np.c_[rng.normal(size=(rows, 3)), np.ones(rows), codes == 1, codes == 1]
    x[:, 2], x[:, 5] = 1e3 * (x[:, 0] - x[:, 5]), rng.normal(size=rows)
    z, y = dummies(codes)[:, 1:], x[:, 0] + x[:, 1] + rng.normal(size=rows)
    X, covariates = (x, z) if as_covariates else (sparse.hstack([x, z], format="csr"), None)
    model = qt.LinearQuantileRegressor(quantile=[0.3, 0.5]).fit(X, y, covariates=covariates)
    assert model.unidentified_[1] == ((0, 2, 4) if as_covariates else (0, 2, 4, 6))
    with pytest.warns(UserWarning, match="left out: x1, x3, x5"):
        terms = {*model.strongest_terms(100)["term"]}
    assert terms >= {"x2", "x6"}
    assert not terms & {"x1", "x3", "x4", "x5"}
    assert model.fit(x[:, 1:], y).unidentified_ == [(), ()]
    assert model.set_params(alpha_l1=0.01).fit(X, y, None, covariates).unidentified_ == [(), ()]


def test_a_factor_with_all_its_levels_is_collinear_with_the_intercept(rng):
    x, z, y = panel(rng, levels=(90,))
    model, X = qt.LinearQuantileRegressor(), sparse.hstack([x, z], format="csr")
    assert model.fit(X, y).unidentified_ == tuple(range(2, 92))
    assert model.set_params(fit_intercept=False).fit(X, y).unidentified_ == ()


def test_bad_values_are_named(rng):
    x, z, y = panel(rng)
    model, bad = qt.LinearQuantileRegressor().fit(z, y), z.tolil()
    bad[5, 7] = np.nan
    for call in lambda: model.predict(bad), lambda: model.fit(bad, y):
        with pytest.raises(ValueError, match=r"X contains NaN at \[5, 7\]"):
            call()
    with pytest.raises(ValueError, match=r"covariates contains NaN at \[5, 7\]"):
        model.fit(x, y, covariates=bad)
