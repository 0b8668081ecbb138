"""A convex model that chooses a penalty holds its levels, however the data are stored."""

import numpy as np
import pytest
import quantensor as qt
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.model_selection import KFold, LeaveOneGroupOut

OUTER = [0.1, 0.9]
ON_MATRICES = [qt.SparseLowRankRegressor, qt.SparseLowRankRegressorCV]
ON_PRODUCTS = [qt.QuadraticRegressor, qt.QuadraticRegressorCV]


def images(rng, n, side=10):
    X = rng.standard_normal((n, side, side))
    return X, X[:, 1:4, 2:4].sum(axis=(1, 2))


def true_levels(model, X, signal, **arguments):
    """The exact share of new rows below each level's predictions, for standard normal errors."""
    return norm.cdf(model.predict(X, **arguments) - signal[:, None]).mean(axis=0)


@pytest.mark.parametrize(
    "model",
    [
        qt.SparseLowRankRegressor(),
        qt.SparseLowRankRegressor(adaptive=True),
        qt.SparseLowRankRegressorCV(),
        qt.LinearQuantileRegressor(alpha_l1="auto"),
        qt.LinearQuantileRegressorCV(),
    ],
    ids=str,
)
def test_levels_hold_with_as_many_entries_as_rows(rng, model):
    shares = []
    for _ in range(5):
        X, signal = images(rng, 1120)
        X = X.reshape(len(X), -1) if "Linear" in str(model) else X
        model.set_params(quantile=OUTER).fit(X[:120], signal[:120] + rng.standard_normal(120))
        shares.append(true_levels(model, X[120:], signal[120:]))
    assert_allclose(np.mean(shares, axis=0), OUTER, atol=0.04)


def test_close_levels_in_any_order_cover_as_each_does_alone(rng):
    levels, differences = rng.permutation(np.arange(1, 20) / 20), []
    for _ in range(10):
        X, signal = images(rng, 4200)
        y = signal + rng.lognormal(size=4200)
        together, *alone = (
            qt.SparseLowRankRegressor(quantile=q).fit(X[:200], y[:200]).predict(X[200:])
            for q in (levels, *levels)
        )
        differences.append(np.mean(y[200:] < together.T, 1) - np.mean(y[200:] < alone, 1))
    assert_allclose(np.mean(differences, axis=0), 0, atol=0.025)


def test_calibration_only_moves_the_intercept_of_the_certified_fit(rng):
    X, signal = images(rng, 120)
    y = signal + rng.standard_normal(120)
    auto = qt.SparseLowRankRegressor(quantile=0.9, tol=1e-8).fit(X, y)
    alphas = {"alpha_nuclear": auto.alpha_nuclear_, "alpha_l1": auto.alpha_l1_}
    given = qt.SparseLowRankRegressor(quantile=0.9, tol=1e-8, **alphas).fit(X, y)
    assert given.shift_ == 0 < auto.shift_
    assert auto.objective_ == pytest.approx(given.objective_, rel=1e-7)
    assert_allclose(auto.predict(X), given.predict(X) + auto.shift_, atol=1e-4)
    assert qt.SparseLowRankRegressorCV(quantile=0.9, refine=False).fit(X, y).shift_ == 0


@pytest.mark.parametrize("kind", ON_MATRICES)
def test_groups_of_repeated_rows_do_not_leak_into_the_calibration(rng, kind):
    X, signal = images(rng, 1100)
    y, rows = signal + rng.standard_normal(1100), np.tile(np.arange(100), 3)
    model = kind(quantile=OUTER).fit(X[rows], y[rows], groups=rows)
    assert np.diff(true_levels(model, X[100:], signal[100:])) > 0.7


@pytest.mark.parametrize("cv", [5, KFold(4), LeaveOneGroupOut()], ids=str)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_sites_that_a_fold_never_saw(rng, cv):
    (X, signal), site = images(rng, 1400, 5), np.r_[np.arange(400) // 100, np.arange(1000) % 4]
    dummies, signal = np.eye(4)[site, 1:], signal + np.array([-20, 5, 0, 9])[site]
    y, groups = signal + rng.standard_normal(1400), None if cv == 5 else site[:400]
    model = qt.SparseLowRankRegressorCV(quantile=OUTER, cv=cv)
    model.fit(X[:400], y[:400], covariates=dummies[:400], groups=groups)
    found = true_levels(model, X[400:], signal[400:], covariates=dummies[400:])
    assert_allclose(found, OUTER, atol=0.05)


def test_rows_in_the_order_of_the_response(rng):
    X, signal = images(rng, 1600, 5)
    y = signal + rng.standard_normal(1600)
    rows = np.argsort(y[:600])
    model = qt.SparseLowRankRegressorCV(quantile=OUTER).fit(X[rows], y[rows])
    assert_allclose(true_levels(model, X[600:], signal[600:]), OUTER, atol=0.035)


@pytest.mark.parametrize("kind", ON_MATRICES)
def test_a_missing_value_code_in_an_entry_that_matters(rng, kind):
    X, signal = images(rng, 300, 6)
    spoilt = X.copy()
    spoilt[7, 2, 2] = -9999
    model = kind().fit(spoilt, signal + rng.standard_normal(300))
    assert model.coef_[2, 2] == pytest.approx(1, abs=0.25)


def test_wild_values_do_not_set_the_scale_at_given_penalties_and_long_tails_keep_theirs(rng):
    x = np.column_stack([rng.standard_normal(2000), rng.lognormal(0, 1, 2000)])
    x[:12, 0] = 9999
    model = qt.QuadraticRegressor(alpha_nuclear=0, alpha_l1=0.1).fit(x, x[:, 1])
    assert_allclose(model.scale_, [x[12:, 0].std(), x[:, 1].std()])


@pytest.mark.parametrize("kind", ON_PRODUCTS)
def test_an_amount_in_three_rows_is_left_out_and_a_small_category_is_not(rng, kind):
    x = np.column_stack([rng.standard_normal(300), np.zeros((300, 2))])
    x[:3, 1], x[-4:, 2] = [0.5, 3, 20], 1
    terms = kind().fit(x, x[:, 0] + 30 * x[:, 2] + rng.standard_normal(300)).terms_
    assert not [term for term in terms if "x2" in term]
    assert terms["x3"] == pytest.approx(30, abs=3)


@pytest.mark.parametrize("kind", ON_PRODUCTS)
def test_levels_of_a_factor_have_neither_squares_nor_products(rng, kind):
    x = np.column_stack([np.eye(3)[rng.integers(3, size=300), 1:], rng.standard_normal(300)])
    model = kind().fit(x, 4 * x[:, 0] - 2 * x[:, 1] * x[:, 2] + 0.1 * rng.standard_normal(300))
    assert not {"x1^2", "x2^2", "x1*x2"} & set(model.terms_)
    assert (model.terms_["x1"], model.terms_["x2*x3"]) == pytest.approx((4, -2), abs=0.1)


def test_a_search_reaches_no_penalty_on_nearly_collinear_columns(rng):
    t = rng.uniform(-1, 1, 400)
    X, signal = (1000 + 10 * t[:, None]) ** [1, 2, 3], 3 * t**3 - t
    model = qt.LinearQuantileRegressorCV().fit(X, signal + 0.1 * rng.standard_normal(400))
    assert np.std(model.predict(X) - signal) < 0.03


def test_a_tail_finds_what_the_median_cannot(rng):
    x = rng.uniform(0, 1, (1500, 8))
    model = qt.LinearQuantileRegressorCV(quantile=0.9).fit(x, 4 * x[:, 0] * rng.normal(size=1500))
    assert model.coef_[0] == pytest.approx(4 * norm.ppf(0.9), rel=0.15)


def test_a_level_does_not_depend_on_the_others_that_are_asked_for(rng):
    X, signal = images(rng, 150, 5)
    y = signal + rng.standard_normal(150)
    both, one = (qt.SparseLowRankRegressorCV(quantile=q).fit(X, y) for q in (OUTER, 0.9))
    assert_allclose(both.coef_[1], one.coef_, atol=1e-12)


@pytest.mark.parametrize("columns", [500, 2000])
def test_a_concave_stage_nearly_matches_a_fit_told_the_true_columns(rng, columns):
    X = rng.standard_normal((200, columns))
    y = 1.5 * X[:, :8].sum(axis=1) + rng.standard_t(3, 200)
    model, told = qt.LinearQuantileRegressorCV().fit(X, y), qt.LinearQuantileRegressor()
    error = np.linalg.norm(model.coef_ - 1.5 * (np.arange(columns) < 8))
    assert "concave" in {member["stage"] for member in model.members_}
    assert error < 1.5 * np.linalg.norm(told.fit(X[:, :8], y).coef_ - 1.5)
