"""Symmetric matrices however they are stored, and entries that never vary."""

import dask.array as da
import numpy as np
import pytest
import quantensor as qt
from numpy.testing import assert_allclose, assert_array_equal

SIZE = 6
DIAGONAL = np.eye(SIZE, dtype=bool)
ESTIMATORS = {
    "convex": qt.SparseLowRankRegressor,
    "given penalties": lambda: qt.SparseLowRankRegressor(alpha_nuclear=0.02, alpha_l1=0.01),
    "search": lambda: qt.SparseLowRankRegressorCV(cv=3, refine=False),
    "partial": qt.PartialQuantileRegressor,
    "envelope": qt.EnvelopePLSRegressor,
    "cp": lambda: qt.CPRegressor(rank=1, alpha_l1=0, alpha_fused=0),
    "tucker": lambda: qt.TuckerRegressor(ranks=1, alpha_l1=0, alpha_fused=0),
    "pca": lambda: qt.PCARegressor(n_components=3),
}
every_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)


@pytest.fixture
def connectomes(rng):
    """Fisher's z with a diagonal of zeros, and a response that three regions drive."""
    coupling, series = rng.uniform(0, 1, 120), rng.standard_normal((120, SIZE, 80))
    series[:, :3] += coupling[:, None, None] * rng.standard_normal((120, 1, 80))
    X = np.arctanh(np.array([np.corrcoef(each) for each in series]) * ~DIAGONAL)
    return (X + X.transpose(0, 2, 1)) / 2, 10 * coupling**2 + rng.standard_normal(120)


@every_estimator
@pytest.mark.parametrize("keep", [np.triu, np.tril])
def test_one_triangle_is_the_whole_matrix(make, keep, connectomes):
    X, y = connectomes
    whole, half = make().fit(X, y), make().fit(keep(X), y)
    assert half.symmetric_
    assert whole.symmetric_
    assert_allclose(half.predict(keep(X)), whole.predict(X), atol=1e-9)
    for model in whole, half:
        mixed = np.concatenate([X[:40], np.triu(X[40:80]), np.tril(X[80:])])
        assert_allclose(model.predict(mixed), whole.predict(X), atol=1e-9)
    assert_array_equal(half.coef_, keep(half.coef_))
    assert_allclose(half.entry_scale_, X.std(axis=0))


@every_estimator
@pytest.mark.parametrize("value", [np.inf, np.nan, np.finfo(float).max])
def test_a_diagonal_that_is_not_a_number_is_left_out(make, value, connectomes):
    X, y = connectomes
    stored = np.where(DIAGONAL, value, X)
    stored[::2, 0, 0] = 18.7
    model = make().fit(stored, y)
    assert_allclose(model.predict(stored), make().fit(X, y).predict(X), atol=1e-9)
    assert not model.coef_.diagonal().any()
    assert not model.entry_scale_.diagonal().any()


def test_other_bad_values_are_still_refused(connectomes, rng):
    X, y = connectomes
    stored = np.where(DIAGONAL, np.inf, X)
    model = qt.PartialQuantileRegressor().fit(stored, y)
    stored[7, 1, 2] = stored[7, 2, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN at \[7, 1, 2\]"):
        model.predict(stored)
    with pytest.raises(ValueError, match=r"NaN at \[7, 1, 2\]"):
        model.fit(stored, y)
    with pytest.raises(ValueError, match=r"infinity at \[\d+, 0, 0\]"):
        model.fit(np.where(DIAGONAL, np.inf, rng.standard_normal(X.shape)), y)


@pytest.mark.parametrize("name", ["convex", "partial", "envelope", "pca"])
def test_a_wild_diagonal_does_not_spoil_the_rest(name, connectomes, rng):
    X, y = connectomes
    wild = np.where(DIAGONAL, rng.choice([0, 18.4, 18.7], X.shape), X)
    clean, dirty = (ESTIMATORS[name]().fit(A[:80], y[:80]).score(A[80:], y[80:]) for A in (X, wild))
    assert dirty > clean - 0.1


@pytest.mark.parametrize("name", ["convex", "partial"])
def test_variances_are_kept(name, rng):
    series = rng.lognormal(0, 0.5, (200, SIZE, 1)) * rng.standard_normal((200, SIZE, 200))
    X = np.array([np.cov(each) for each in series])
    y = X[:, 0, 0] + 0.1 * rng.standard_normal(200)
    assert ESTIMATORS[name]().fit(X, y).coef_[0, 0] == pytest.approx(1, abs=0.1)


def test_given_penalties_in_raw_units_keep_a_wide_diagonal(rng):
    X = rng.normal(size=(60, 3, 3)) * (1 + 100 * np.eye(3))
    X, y = X + X.swapaxes(1, 2), X[:, 0, 0] + X[:, 0, 1] + rng.normal(size=60)
    model = qt.SparseLowRankRegressor(alpha_nuclear=0, alpha_l1=0.1, standardize=False).fit(X, y)
    objective = abs(y - model.predict(X)).mean() / 2 + 0.1 * abs(model.coef_).sum()
    assert model.objective_ == pytest.approx(objective)


def test_chunks_are_read_as_the_whole_is(connectomes):
    """The first chunk alone would seem to have a usable diagonal."""
    X, y = connectomes
    stored = np.triu(X)
    stored[100:, DIAGONAL] = np.inf
    chunked = da.from_array(stored, chunks=(50, SIZE, SIZE))
    here, there = (qt.PartialQuantileRegressor(ranks=2).fit(A, y) for A in (stored, chunked))
    assert_allclose(there.coef_, here.coef_, atol=1e-9)
    assert_allclose(there.entry_scale_, here.entry_scale_)
    assert_allclose(there.predict(chunked), here.predict(stored), atol=1e-9)


@pytest.mark.parametrize("name", sorted(set(ESTIMATORS) - {"given penalties"}))
def test_an_entry_that_never_varies_has_no_coefficient(name, rng):
    X = rng.standard_normal((100, 4, 3))
    X[:, 0, 0] = 0
    y = X[:, :2, :2].sum(axis=(1, 2)) + 0.1 * rng.standard_normal(100)
    moved = X.copy()
    moved[:, 0, 0] = 7.1
    model = ESTIMATORS[name]().fit(moved, y)
    assert model.coef_[0, 0] == 0
    assert model.entry_scale_[0, 0] == 0
    assert not model.symmetric_
    assert abs(np.median(y - model.predict(moved))) < 0.3


def test_one_matrix_that_is_not_symmetric_is_noticed(connectomes):
    X, y = connectomes
    for row in 0, 57:
        mixed = X.copy()
        mixed[row] = np.triu(X[row])
        assert not qt.EnvelopePLSRegressor(ranks=1).fit(mixed, y).symmetric_


def test_entry_scale_is_the_deviation_without_wild_values(rng):
    X, weights = 1e6 + rng.standard_normal((300, 4)) * [1, 10, 100, 0], rng.uniform(1, 2, 300)
    X[5, 3] += 1
    expected = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    y, X[0, 1] = X[:, 0].copy(), 1e30
    expected[1] = np.sqrt(np.cov(X[1:, 1], aweights=weights[1:], ddof=0))
    assert_allclose(qt.LinearQuantileRegressor().fit(X, y, weights).entry_scale_, expected, 1e-8)


@pytest.mark.parametrize("kind", [qt.LinearQuantileRegressor, qt.QuadraticRegressor])
def test_column_major_tables_predict_alike(kind, rng):
    X = rng.standard_normal((9000, 4))
    model = kind(quantile=[0.2, 0.8]).fit(X[:100], X[:100, 0] * X[:100, 1])
    columns = np.asfortranarray(X)
    assert_allclose(model.predict(columns), model.predict(X), atol=1e-12)
    columns[8500, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN at \[8500, 2\]"):
        model.predict(columns)
