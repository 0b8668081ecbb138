"""Conformal intervals, the bootstrap and sandwich standard errors."""

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.cases import EVERY, cases

Linear = qt.LinearQuantileRegressor


def noisy_line(rng, n):
    x = rng.standard_normal((n, 2))
    return x, 1 + 2 * x[:, 0] + (1 + abs(x[:, 1])) * rng.standard_t(3, n)


def test_one_split_is_conformalised_quantile_regression(rng):
    x, y = noisy_line(rng, 200)
    interval = qt.ConformalInterval(Linear(), coverage=0.8, ordered=True).fit(x, y)
    band = Linear(quantile=[0.1, 0.9]).fit(x[:150], y[:150]).predict(x)
    scores = np.maximum(band[150:, 0] - y[150:], y[150:] - band[150:, 1])
    margin = np.sort(scores)[int(np.ceil(0.8 * 51)) - 1]
    assert_allclose(interval.predict(x), band + np.array([-margin, margin]))


def test_several_splits_are_cv_plus(rng):
    (x, y), new = noisy_line(rng, 90), rng.standard_normal((7, 2))
    lower, upper = [], []
    for train, test in KFold(3).split(x):
        model = Linear(quantile=[0.05, 0.95]).fit(x[train], y[train])
        band = model.predict(x[test])
        scores = np.maximum(band[:, 0] - y[test], y[test] - band[:, 1])[:, None]
        lower.extend(model.predict(new)[:, 0] - scores)
        upper.extend(model.predict(new)[:, 1] + scores)
    expected = np.c_[
        np.sort(lower, 0)[int(0.1 * 91) - 1], np.sort(upper, 0)[int(np.ceil(0.9 * 91)) - 1]
    ]
    assert_allclose(qt.ConformalInterval(Linear(), cv=KFold(3)).fit(x, y).predict(new), expected)


def test_coverage_holds_over_many_data_sets(rng):
    covered = []
    for _ in range(300):
        x, y = noisy_line(rng, 300)
        lower, upper = qt.ConformalInterval(Linear()).fit(x[:156], y[:156]).predict(x[156:]).T
        covered.append(np.mean((lower <= y[156:]) & (y[156:] <= upper)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)


@cases(EVERY)
def test_any_estimator_gives_ordered_bounds_with_covariates_and_groups(case, rng):
    z, groups = rng.standard_normal(203), np.arange(203) // 7
    interval = qt.ConformalInterval(case.model, 0.8).fit(case.X, case.y + 5 * z, None, z, groups)
    lower, upper = interval.predict(case.X, z).T
    assert np.mean((lower <= case.y + 5 * z) & (case.y + 5 * z <= upper)) > 0.65
    assert np.all(np.diff(interval.predict(30 * case.X, z)) >= 0)


def test_a_pipeline_a_group_splitter_and_too_few_rows(rng):
    x, y = noisy_line(rng, 120)
    options, groups = {"cv": GroupKFold(3)}, np.arange(120) % 6
    piped = qt.ConformalInterval(make_pipeline(StandardScaler(), Linear()), **options).fit(
        x, y, groups=groups
    )
    assert_allclose(
        piped.predict(x),
        qt.ConformalInterval(Linear(), **options).fit(x, y, groups=groups).predict(x),
    )
    with pytest.raises(ValueError, match="at least 99 held-out"):
        qt.ConformalInterval(Linear(), coverage=0.99).fit(x, y)


def test_weights_are_relative_and_set_the_population_that_is_covered(rng):
    x, wide = rng.standard_normal((4000, 1)), rng.random(4000) < 0.5
    y, weights = np.where(wide, 5, 1) * rng.standard_normal(4000), np.where(wide, 9.0, 1.0)
    bounds, scaled = (
        qt.ConformalInterval(Linear(), cv=3).fit(x, y, weights * scale).predict(x)
        for scale in (1000, 1 / np.pi)
    )
    assert_allclose(bounds, scaled)
    covered = (bounds[:, 0] <= y) & (y <= bounds[:, 1])
    assert np.average(covered, weights=weights) == pytest.approx(0.9, abs=0.01)


def test_a_number_of_folds_keeps_groups_whole_and_passes_them_on(rng):
    seen, groups = [], rng.permutation(120) // 6

    class Recording(Linear):
        def fit(self, X, y, groups=None):
            seen.append(np.bincount(groups))
            return super().fit(X, y)

    qt.ConformalInterval(Recording(), cv=4).fit(*noisy_line(rng, 120), groups=groups)
    assert [set(counts) for counts in seen] == [{0, 6}] * 4


def test_each_stratum_is_covered_by_itself(rng):
    x, strata = rng.standard_normal((8000, 1)), rng.choice(["calm", "wild"], 8000)
    y = np.where(strata == "wild", 6, 1) * rng.standard_normal(8000)
    interval = qt.ConformalInterval(Linear(), cv=0.7).fit(x[:3000], y[:3000], strata=strata[:3000])
    lower, upper = interval.predict(x, strata=strata).T
    covered = pd.Series((lower <= y) & (y <= upper))[3000:]
    assert_allclose(covered.groupby(strata[3000:]).mean(), 0.9, atol=0.025)
    with pytest.raises(ValueError, match="stratum 'new'"):
        interval.predict(x[:1], strata=["new"])
    with pytest.raises(ValueError, match="both fit and predict"):
        interval.predict(x)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (QuantileRegressor(alpha=0), "quantile"),
        (HistGradientBoostingRegressor(loss="quantile", max_iter=5), "quantile"),
        (GradientBoostingRegressor(loss="quantile", n_estimators=5), "alpha"),
    ],
)
def test_another_librarys_model_is_fitted_at_each_end(rng, model, name):
    x, y = noisy_line(rng, 200)
    interval = qt.ConformalInterval(make_pipeline(StandardScaler(), model), 0.8).fit(
        x, y, y * 0 + 2
    )
    assert [getattr(end[-1], name) for end in interval.estimators_[0]] == [0.1, 0.9]
    lower, upper = interval.predict(x).T
    expected = d2_pinball_score(y, lower, alpha=0.1) + d2_pinball_score(y, upper, alpha=0.9)
    assert interval.score(x, y) == pytest.approx(expected / 2, abs=0.01)


def test_a_model_of_the_mean_keeps_its_penalty_and_gets_one_width(rng):
    x, y = noisy_line(rng, 200)
    interval = qt.ConformalInterval(Ridge(alpha=3)).fit(x, y)
    assert interval.estimators_[0].alpha == 3
    assert np.ptp(np.diff(interval.predict(x))) < 1e-12


def test_a_category_may_be_missing_from_a_split(rng):
    x, y = noisy_line(rng, 100)
    frame = pd.DataFrame({"x": x[:, 0], "site": ["a", "b"] * 49 + ["rare"] * 2})
    interval = qt.ConformalInterval(Linear(), ordered=True).fit(frame, y)
    assert_allclose(interval.predict(frame[-2:]), interval.predict(frame[-2:].assign(site="a")))


@pytest.mark.parametrize("level", [0.25, 0.5])
def test_standard_errors_match_the_asymptotic_formula(rng, level):
    n = 20_000
    x = rng.standard_normal((n, 2)) * [1, 10] + [0, 1e4]
    y = x[:, 0] + 2 * rng.standard_normal(n)
    design = np.column_stack([np.ones(n), x])
    scale = 2 * np.sqrt(level * (1 - level)) / norm.pdf(norm.ppf(level))
    expected = scale * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
    model = Linear(quantile=level).fit(x, y)
    assert_allclose(model.standard_errors(x, y), expected, rtol=0.08)
    spread = qt.bootstrap(model, x, y, n_resamples=100)
    assert_allclose(spread.standard_error, expected[1:], rtol=0.3)


def test_least_squares_standard_errors_are_whites(rng):
    x, y = noisy_line(rng, 80)
    model = Linear(loss="squared_error").fit(x[:, :1], y, covariates=x[:, 1])
    design = np.column_stack([np.ones(80), x])
    influence = np.linalg.pinv(design) * (y - model.predict(x[:, :1], x[:, 1]))
    expected = np.sqrt((influence**2).sum(axis=1) * 80 / 77)
    assert_allclose(model.standard_errors(x[:, :1], y, covariates=x[:, 1]), expected)
    last = str(model.coefficient_table(x[:, :1], y, covariates=x[:, 1])).splitlines()[-1].split()
    assert last[1:4] == ["z1", f"{model.covariate_coef_[0]:.4g}", f"{expected[2]:.4g}"]


def test_standard_errors_are_refused_where_they_mean_nothing(rng):
    x, y = noisy_line(rng, 80)
    with pytest.raises(ValueError, match="alpha_l1=0"):
        Linear(alpha_l1=0.1).fit(x, y).standard_errors(x, y)
    with pytest.raises(ValueError, match="collinear"):
        Linear().fit(x[:, [0, 0]], y).standard_errors(x[:, [0, 0]], y)


@cases(EVERY)
def test_the_bootstrap_refits_the_model_that_was_chosen(case):
    result = qt.bootstrap(case.model, case.X, case.y, n_resamples=12, n_jobs=2)
    assert_allclose(
        result.estimator._settled(0).fit(case.X, case.y).coef_, result.estimate, atol=0.05
    )
    assert result.replicates.shape == (12, *result.estimate.shape)
    strongest = np.unravel_index(abs(result.estimate).argmax(), result.estimate.shape)
    assert abs(result.standardized[strongest]) > 3
    assert result.selection_frequency[strongest] == 1
    assert result.interval[0][strongest] < result.interval[1][strongest]


def test_the_bootstrap_is_repeatable_and_resamples_groups_whole(rng):
    x, y = (np.repeat(part, 9, axis=0) for part in noisy_line(rng, 100))
    model = Linear(quantile=[0.4, 0.6])
    rows, again = (qt.bootstrap(model, x, y, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(rows.replicates, again.replicates)
    grouped = qt.bootstrap(model, x, y, groups=np.arange(900) // 9)
    searched = qt.LinearQuantileRegressorCV(cv=GroupKFold(3))
    assert (
        len(
            qt.bootstrap(
                searched, x, y, groups=np.arange(900) // 9, n_resamples=2
            ).estimator.cv_loss_
        )
        == 3
    )
    assert np.mean(grouped.standard_error / rows.standard_error) == pytest.approx(3, rel=0.35)


def test_the_bootstrap_summarises_its_replicates_whatever_the_weights_scale(rng):
    (x, y), weights = noisy_line(rng, 100), rng.integers(1, 4, 100)
    result, scaled = (
        qt.bootstrap(Linear(), x, y, w, n_resamples=30, coverage=0.8)
        for w in (weights, weights / 7)
    )
    assert_allclose(result.replicates, scaled.replicates)
    assert_allclose(result.interval, np.quantile(result.replicates, [0.1, 0.9], axis=0))
    assert_allclose(result.intercept.standard_error, result.intercept.replicates.std(ddof=1))


def test_rounding_is_no_variation(rng):
    x, y = np.eye(3)[rng.integers(0, 3, 600)][:, 1:], 0.1 * (rng.random(600) < 0.8) + 0.7
    result = qt.bootstrap(Linear(), 0.3 * x, y + 0.1 * x[:, 0], n_resamples=30)
    assert_array_equal(result.standard_error, 0)
    assert_array_equal(result.selection_frequency, [1, 0])


def test_replicates_keep_the_calibration_of_the_intercept(rng):
    x, y = rng.standard_normal((100, 40)), rng.standard_normal(100)
    result = qt.bootstrap(qt.LinearQuantileRegressorCV(quantile=0.9), x, y, n_resamples=30)
    assert result.intercept.replicates.mean() == pytest.approx(result.intercept.estimate, abs=0.2)


def test_the_bootstraps_table_is_the_models_own_with_errors(rng):
    frame = pd.DataFrame(rng.normal(1e4, [1, 100], (300, 2)), columns=["u", "v"])
    y = (frame.u - 1e4) * (frame.v - 1e4) / 100 + rng.standard_normal(300)
    model = make_pipeline("passthrough", qt.QuadraticRegressor(quantile=[0.3, 0.5]))
    result = qt.bootstrap(model, frame, y, n_resamples=20)
    table, own = (each.strongest_terms(quantile=0.5) for each in (result, result.estimator[-1]))
    assert list(table["term"]) == list(own["term"])
    assert_allclose(table["effect"], own["effect"])
    assert table["term"][0] == "u*v"
    assert table["2.5%"][0] < 1 < table["97.5%"][0] < 1.3
