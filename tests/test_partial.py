"""PQTR, envelope PLS and PCA regression against their formulas."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import (
    CPRegressor,
    EnvelopePLSRegressor,
    PartialQuantileRegressor,
    PCARegressor,
    TuckerRegressor,
)
from quantensor.datasets import make_three_squares
from quantensor.tensor import tucker_expand
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

from tests.reference import partial as reference
from tests.reference.convex import check_loss

LEVEL = 0.3
METHODS = ["deflation", "eigen", "envelope"]


def sample(rng, shape, covariates=2, n=123):
    X = rng.standard_normal((n, *shape))
    for axis, size in enumerate(shape, 1):
        X = reference.times(
            X, np.eye(size) + 0.5 * rng.standard_normal((size, size)) / size**0.5, axis
        )
    Z = rng.standard_normal((n, covariates))
    signal = X[:, :2, :2].reshape(n, -1).sum(axis=1)
    return X + 10, signal + Z.sum(axis=1) + rng.standard_t(3, n), Z


def estimator(method, **parameters):
    if method == "envelope":
        return EnvelopePLSRegressor(**parameters)
    return PartialQuantileRegressor(quantile=LEVEL, method=method, refine=False, **parameters)


def expected(X, y, Z, ranks, method, **options):
    return reference.fit(X, y, Z, None if method == "envelope" else LEVEL, ranks, method, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("covariates", [0, 2])
@pytest.mark.parametrize(
    ("shape", "ranks"),
    [((9, 7), (3, 2)), ((80, 75), (2, 2)), ((5, 6, 4), (2, 3, 2)), ((3, 4, 2, 3), (2, 2, 1, 2))],
)
def test_fixed_ranks_match_the_formulas(rng, shape, ranks, covariates, method):
    X, y, Z = sample(rng, shape, covariates)
    model = estimator(method, ranks=ranks).fit(X, y, covariates=Z)
    coef, unpenalised = expected(X, y, Z, ranks, method)
    assert_allclose(model.coef_, coef, atol=1e-7)
    assert_allclose(np.r_[model.intercept_, model.covariate_coef_], unpenalised, atol=1e-5)
    assert_allclose(tucker_expand(model.core_, model.factors_), coef, atol=1e-7)
    for factor, rank in zip(model.factors_, model.ranks_, strict=True):
        assert_allclose(factor.T @ factor, np.eye(rank), atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_symmetric_matrices_share_one_factor(rng, method):
    X, y, Z = sample(rng, (8, 8))
    X = X + X.swapaxes(1, 2)
    model = estimator(method, ranks=3).fit(X, y, covariates=Z)
    assert_allclose(model.coef_, expected(X, y, Z, (3, 3), method, symmetric=True)[0], atol=1e-7)
    assert_array_equal(model.coef_, model.coef_.T)
    assert_array_equal(*model.factors_)


def test_eigenvalue_ratio_takes_the_steepest_fall(rng):
    X, y, Z = sample(rng, (9, 7, 5), n=400)
    spectra = [
        np.linalg.eigvalsh(m)[::-1][:6] for m in reference.signals(X, y, Z, LEVEL, "deflation")[0]
    ]
    ranks = tuple(1 + np.argmax(values[:-1] / values[1:]) for values in spectra)
    assert estimator("deflation", ranks="er").fit(X, y, covariates=Z).ranks_ == ranks


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "cv", [KFold(4), TimeSeriesSplit(2), RepeatedKFold(n_splits=3, n_repeats=5, random_state=0)]
)
def test_shared_passes_give_each_fold_its_own_fit(rng, method, cv):
    X, y, Z = sample(rng, (6, 5))
    model = estimator(method, cv=cv).fit(X, y, covariates=Z)

    def losses(ranks):
        for train, test in cv.split(X):
            fit = estimator(method, ranks=ranks).fit(X[train], y[train], covariates=Z[train])
            r = y[test] - fit.predict(X[test], Z[test])
            yield np.mean(r**2 / 2 if method == "envelope" else check_loss(r, LEVEL))

    assert_allclose(model.cv_loss_, list(losses(model.ranks_)), rtol=1e-7)
    assert all(model.cv_loss_.mean() < 1.01 * np.mean(list(losses(rank))) for rank in (1, 2, 3))


def test_levels_in_one_call_match_separate_fits(rng):
    X, y, Z = sample(rng, (6, 5))
    model = PartialQuantileRegressor(quantile=[0.7, 0.2], refine=False).fit(X, y, covariates=Z)
    for k, level in enumerate([0.7, 0.2]):
        single = PartialQuantileRegressor(quantile=level, refine=False).fit(X, y, covariates=Z)
        assert_allclose(model.coef_[k], single.coef_, atol=1e-9)
        assert model.ranks_[k] == single.ranks_


def test_a_binary_response_still_has_a_signal(rng):
    X = rng.standard_normal((600, 5, 5))
    model = PartialQuantileRegressor(quantile=0.25, ranks=1).fit(X, X[:, 1, 2] > 0)
    assert [abs(factor).argmax() for factor in model.factors_] == [1, 2]


def test_a_long_mode_in_the_span_of_its_fibres_matches_the_formulas(rng):
    X, y, Z = sample(rng, (130, 2), n=53)
    model = estimator("deflation", ranks=(3, 2)).fit(X, y, covariates=Z)
    assert_allclose(model.coef_, expected(X, y, Z, (3, 2), "deflation")[0], atol=1e-7)


SEARCHES = [PartialQuantileRegressor, CPRegressor, TuckerRegressor, PCARegressor]


def blocks(rng, n):
    X = rng.standard_normal((n, 12, 12))
    return X, 0.6 * X[:, 2:5, 3:6].sum(axis=(1, 2)) + rng.standard_normal(n)


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_band_holds_on_new_rows(rng, kind):
    new_X, new_y = blocks(rng, 2000)
    bands = [kind(quantile=[0.05, 0.95]).fit(*blocks(rng, 150)).predict(new_X).T for _ in range(6)]
    assert 0.87 < np.mean([(low <= new_y) & (new_y <= high) for low, high in bands]) < 0.94


@pytest.mark.parametrize("kind", [*SEARCHES, EnvelopePLSRegressor])
def test_a_bad_value_and_a_bad_image_count_as_missing(rng, kind):
    X, y = blocks(rng, 200)
    X[0, 3, 8], X[1] = 9999, 1000 * X[1]
    assert_allclose(kind().fit(X, y).coef_, kind().fit(X[2:], y[2:]).coef_, atol=1e-9)


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_searched_level_does_not_depend_on_the_others(rng, kind):
    X, y = blocks(rng, 150)
    together, alone = (kind(quantile=levels).fit(X, y) for levels in ([0.2, 0.5, 0.9], 0.9))
    assert_allclose(together.coef_[2], alone.coef_, atol=1e-9)
    assert together.intercept_[2] == pytest.approx(alone.intercept_)


@pytest.mark.parametrize("kind", SEARCHES[:3])
def test_a_level_has_its_own_slopes_where_the_spread_varies(rng, kind):
    X = rng.uniform(size=(2000, 4, 3))
    model = kind(quantile=0.9).fit(X, 3 * X[:, 1, 2] * rng.standard_normal(2000))
    assert model.slope_quantile_ == 0.9
    assert model.coef_[1, 2] == pytest.approx(3 * 1.2816, rel=0.2)


def test_a_far_level_of_few_rows_mostly_takes_the_slopes_of_the_median(rng):
    fits = [PartialQuantileRegressor(quantile=[0.5, 0.98]).fit(*blocks(rng, 150)) for _ in range(9)]
    borrowed = [model for model in fits if model.slope_quantile_[1] == 0.5]
    assert len(borrowed) > len(fits) / 2
    for model in borrowed:
        assert_array_equal(*model.coef_)
    assert np.mean([np.diff(model.intercept_) for model in borrowed]) == pytest.approx(2.3, abs=0.4)


def test_the_refit_is_kept_where_it_helps():
    data = make_three_squares(200)
    plain, refined = (
        PartialQuantileRegressor(**options).fit(data.X, data.y, covariates=data.covariates)
        for options in ({"ranks": 3}, {})
    )
    assert refined.n_iter_ > 0
    assert np.linalg.norm(refined.coef_ - data.coef) < np.linalg.norm(plain.coef_ - data.coef) / 2


@pytest.mark.parametrize("shape", [(4, 5), (14, 15)])
@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
def test_pca_regression_matches_the_svd(rng, shape, loss):
    X, y, Z = sample(rng, shape)
    flat = X.reshape(len(y), -1)
    components = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)[2][:6].T
    level = LEVEL if loss == "quantile" else None
    found = reference.regress(np.column_stack([Z, flat @ components]), y, level)
    model = PCARegressor(n_components=6, quantile=LEVEL, loss=loss).fit(X, y, covariates=Z)
    assert_allclose(model.coef_.ravel(), components @ found[3:], atol=1e-7)
    assert model.intercept_ == pytest.approx(found[0], abs=1e-5)


def test_pca_regression_with_fewer_rows_than_their_weights_count(rng):
    X = rng.standard_normal((10, 8, 8))
    assert PCARegressor().fit(X, X[:, 0, 0], np.full(10, 9)).n_components_ <= 8


def test_pca_regression_finds_its_number_of_components(rng):
    scores = rng.standard_normal((200, 3)) * [9, 6, 3]
    basis = np.linalg.qr(rng.standard_normal((144, 3)))[0]
    X = (scores @ basis.T).reshape(200, 12, 12) + 0.1 * rng.standard_normal((200, 12, 12))
    assert 3 <= PCARegressor().fit(X, scores[:, 2] + rng.standard_normal(200)).ranks_[0] <= 8


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PartialQuantileRegressor(ranks=(2, 9)), "between 1 and"),
        (PartialQuantileRegressor(ranks=(2, 2, 2)), "each mode"),
        (PartialQuantileRegressor(ranks=0), "between 1 and"),
        (PartialQuantileRegressor(ranks=(6, 5)), "observations"),
        (PartialQuantileRegressor(ranks="best"), "ranks"),
        (PartialQuantileRegressor(method="svd"), "method"),
        (PartialQuantileRegressor(ranks="er", max_rank=0), "max_rank"),
        (PCARegressor(n_components=29), "n_components"),
    ],
)
def test_bad_parameters_are_named(rng, model, message):
    X, y, _ = sample(rng, (6, 5), n=25)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the data segment, as Linux counts it")
def test_a_memory_map_is_never_copied(tmp_path):
    script = f"""
import resource, numpy as np, quantensor
X = np.lib.format.open_memmap("{tmp_path}/X.npy", "w+", np.float32, (30_000, 40, 40))
rng = np.random.default_rng(0)
for start in range(0, len(X), 1000):
    X[start : start + 1000] = rng.standard_normal((1000, 40, 40), np.float32)
y, X = X[:, 3, 4] + 0.0, np.load("{tmp_path}/X.npy", mmap_mode="r")
quantensor.EnvelopePLSRegressor(ranks=1).fit(X[:300], y[:300])  # BLAS takes its buffers
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 2,) * 2)
for kind in quantensor.PartialQuantileRegressor, quantensor.EnvelopePLSRegressor:
    assert kind(ranks=1).fit(X, y).coef_[3, 4] > 0.9
"""
    subprocess.run([sys.executable, "-c", script], check=True)
