"""The smooth model, against known truths and a plain NumPy reading of its tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import SmoothInteractionRegressor as Smooth
from scipy.interpolate import RegularGridInterpolator

LEVELS = np.array([0.1, 0.5, 0.9])
SITES = {"east": -1.0, "north": 0.0, "west": 1.5}


def additive(X):
    return np.sin(2 * X[:, 0]) + abs(X[:, 1])


def trial(rows, seed):
    """A curve in age, a slope in dose that differs by site, and a spread that grows with age."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)), columns=["age", "dose", "idle"])
    X.insert(1, "site", rng.choice(list(SITES), rows))
    centre = np.sin(2 * X["age"]) + X["dose"] * X["site"].map(SITES)
    return X, (centre + (0.3 + 0.1 * X["age"]) * rng.standard_normal(rows)).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return Smooth(quantile=LEVELS).fit(*trial(1500, 0))


def losses(model, X, y):
    residuals = y[:, None] - model.predict(X).reshape(len(y), -1)
    return np.mean(residuals * (model.quantile_ - (residuals < 0)), axis=0)


def test_the_true_terms_are_found_and_the_idle_variable_drops_out(fitted):
    assert {"age", "site*dose"} <= set(fitted.terms_)
    assert not any("idle" in name for name in fitted.terms_)
    assert fitted.summary()["surfaces"].tolist() == [1, 1, 1]
    truth = np.sin(2 * fitted.knots_["age"])
    assert_allclose(fitted.terms_["age"][1], truth, atol=0.12)


def test_each_level_holds_among_the_young_and_among_the_old(fitted):
    X, y = trial(8000, 1)
    below = y[:, None] <= fitted.predict(X)
    for rows in X["age"] < -1, X["age"] > 1:
        assert_allclose(below[rows].mean(axis=0), LEVELS, atol=0.06)


def test_predictions_are_the_tables_interpolated_and_constant_beyond_them(fitted):
    X = trial(200, 2)[0]
    X[["age", "dose"]] *= 1.3
    X.loc[0, "dose"] = 1e30
    knots = fitted.knots_ | {"site": np.arange(3)}
    codes = X.assign(site=X["site"].map(fitted.knots_["site"].index))
    expected = np.tile(fitted.intercept_, (len(X), 1))
    for name, values in fitted.terms_.items():
        axes = [knots[variable] for variable in name.split("*")]
        at = codes[name.split("*")].to_numpy().clip([a[0] for a in axes], [a[-1] for a in axes])
        expected += RegularGridInterpolator(axes, np.moveaxis(values, 0, -1))(at)
    assert_allclose(fitted.predict(X), np.sort(expected), atol=1e-12)


def test_terms_have_mean_zero_and_are_ranked_by_their_standard_deviation():
    X, y = trial(600, 0)
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    model = Smooth().fit(X, y, weights)
    parts, table = model.predict_terms(X), model.strongest_terms()
    values = np.array([parts[name] for name in table["term"]])
    assert_allclose(np.average(values, 1, weights), 0, atol=1e-12)
    assert_allclose(np.average(values**2, 1, weights) ** 0.5, table["effect"])
    assert_array_equal(table["effect"], np.sort(table["effect"])[::-1])


def test_the_terms_add_up_even_where_levels_had_to_be_sorted(rng):
    X, z = rng.standard_normal((300, 3)), rng.standard_normal((300, 2))
    y = additive(X) + z @ [2, -1] + rng.standard_normal(300) / 4
    model = Smooth(quantile=[0.9, 0.1, 0.5]).fit(X, y, covariates=z)
    assert_allclose(model.covariate_coef_, [[2, -1]] * 3, atol=0.1)
    model.covariate_coef_[0, 0] += 1
    parts = model.predict_terms(X, z)
    assert len(np.unique(parts["(intercept)"][:, 0])) > 1
    assert_allclose(sum(parts.values()), model.predict(X, z), atol=1e-12)


def test_a_changing_skew_is_followed_better_than_by_location_and_scale(rng):
    X = rng.uniform(-2, 2, (9000, 3))
    y = additive(X) + np.tanh(2 * X[:, 2]) * (rng.exponential(size=9000) - 1)
    y += rng.standard_normal(9000) / 5
    free, rigid = (
        losses(Smooth(quantile=[0.05, 0.95], varying_shape=on).fit(X[:2000], y[:2000]), X, y)
        for on in (True, False)
    )
    assert (free < 0.93 * rigid).all()


def test_an_additive_truth_gets_no_surface(rng):
    found = 0
    for _ in range(10):
        X = rng.standard_normal((500, 6)) + rng.standard_normal((500, 1))
        y = additive(X) + np.exp(X[:, 2] / 3) * rng.standard_t(4, 500) / 3
        found += Smooth(quantile=LEVELS).fit(X, y).summary()["surfaces"].any()
    assert found <= 1


def test_a_pair_without_main_effects_is_found_among_a_hundred_columns(rng):
    X = rng.standard_normal((4600, 100))
    y = additive(X) + X[:, 50] * X[:, 70] + rng.standard_normal(4600) / 2
    model = Smooth(quantile=[0.1, 0.9]).fit(X[:600], y[:600])
    assert [name for name in model.terms_ if "*" in name] == ["x51*x71"]
    assert_allclose((y[600:, None] < model.predict(X[600:])).mean(axis=0), [0.1, 0.9], atol=0.04)


def test_many_small_effects_are_fitted_about_as_well_as_by_least_squares(rng):
    X = rng.standard_normal((3300, 40)) + rng.standard_normal((3300, 1))
    y = X.sum(axis=1) / 8 + rng.standard_normal(3300)
    plain = X[300:] @ np.linalg.lstsq(X[:300], y[:300], rcond=None)[0]
    assert losses(Smooth().fit(X[:300], y[:300]), X[300:], y[300:]) < 1.05 * (
        abs(y[300:] - plain).mean() / 2
    )


def test_a_copied_column_does_not_cancel_its_surface(rng):
    X = rng.standard_normal((500, 2))
    y = X[:, 0] * X[:, 1] + rng.standard_normal(500) / 4
    assert Smooth().fit(np.tile(X, 2), y).score(np.tile(X, 2), y) > 0.6


def test_a_rare_category_keeps_its_effect_when_the_gram_matrix_is_sampled(rng):
    X = np.c_[rng.uniform(-2, 2, (60_000, 2)), np.arange(60_000) % 6000 == 0]
    truth = additive(X) + 5 * X[:, 2]
    model = Smooth(loss="squared_error").fit(X, truth + rng.standard_normal(60_000) / 5)
    errors = model.predict(X) - truth
    assert errors.std() < 0.015
    assert abs(errors[::6000]).max() < 0.2


def test_the_squared_loss_gives_the_mean_of_a_skewed_response(rng):
    X = rng.uniform(-2, 2, (3000, 2))
    y = additive(X) + rng.exponential(size=3000)
    mean, median = (
        Smooth(loss=loss).fit(X, y).predict(X) for loss in ("squared_error", "quantile")
    )
    assert np.mean(mean - additive(X)) == pytest.approx(1, abs=0.06)
    assert np.mean(median - additive(X)) == pytest.approx(np.log(2), abs=0.06)


def test_weights_choose_which_rows_are_followed(rng):
    X, sign = rng.uniform(-2, 2, (800, 1)), rng.choice([-1, 1], 800)
    y = sign * X[:, 0] + rng.standard_normal(800) / 5
    for side in -1, 1:
        model = Smooth().fit(X, y, np.where(sign == side, 1, 0.02))
        assert_allclose(model.predict([[-1.5], [1.5]]), [-1.5 * side, 1.5 * side], atol=0.15)


@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_holds_at_every_level_and_value_of_the_other_columns(direction):
    X, y = trial(600, 0)
    model = Smooth(quantile=LEVELS, monotone={"dose": direction, 0: 1}).fit(X, y)
    assert "site*dose" in model.terms_
    rows, steps = X.iloc[:40].loc[lambda X: X.index.repeat(60)], np.tile(np.linspace(-3, 3, 60), 40)
    for name, sign in ("dose", direction), ("age", 1):
        paths = model.predict(rows.assign(**{name: steps})).reshape(40, 60, 3)
        assert (sign * np.diff(paths, axis=1)).min() > -1e-10
        assert np.ptp(paths, axis=1).max() > 0.3


def test_a_true_monotone_constraint_costs_nothing(rng):
    X = rng.uniform(-2, 2, (4500, 2))
    y = np.tanh(4 * X[:, 0]) * (2 + np.sin(X[:, 1])) + rng.standard_normal(4500) / 2
    bound, free = (
        losses(Smooth(monotone=given).fit(X[:500], y[:500]), X[500:], y[500:])
        for given in ([1, 0], None)
    )
    assert bound < 1.01 * free


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotone": {"weight": 1}}, "'weight', which is no column"),
        ({"monotone": [1, 0]}, "each of the 4 columns"),
        ({"monotone": {"age": 2}}, "-1, 0 or 1, got 2"),
        ({"monotone": {"site": 1}}, "categorical"),
        ({"interactions": "many"}, "interactions must be true or false"),
        ({"quantile": 90}, "use 0.9"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        Smooth(**parameters).fit(*trial(50, 0))


def test_nothing_to_fit_gives_a_constant(rng):
    X, y = rng.standard_normal((101, 3)), rng.standard_normal(101)
    assert_array_equal(Smooth().fit(X, np.full(101, 5.0)).predict(X), 5)
    model = Smooth().fit(np.ones_like(X), y)
    assert model.terms_ == {}
    assert_allclose(model.predict(X), np.median(y), atol=0.05)
    with pytest.raises(ValueError, match=r"table of shape \(n, p\)"):
        Smooth().fit(X[:, :, None], y)


def test_threads_other_levels_and_pickles_change_nothing(fitted):
    X, y = trial(1500, 0)
    expected = fitted.predict(X)
    assert_array_equal(Smooth(quantile=LEVELS, n_jobs=2).fit(X, y).predict(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), expected)
    assert_allclose(Smooth().fit(X, y).predict(X), expected[:, 1], atol=1e-12)


def test_a_damaged_table_is_refused(fitted):
    model = pickle.loads(pickle.dumps(fitted))
    model.term_values_[0] = model.term_values_[0][:, :-1]
    with pytest.raises(ValueError, match="one value for each knot"):
        model.predict(trial(5, 0)[0])


def test_conformal_intervals_cover():
    (X, y), (new_X, new_y) = trial(600, 0), trial(4000, 1)
    bounds = qt.ConformalInterval(Smooth(), coverage=0.9).fit(X, y).predict(new_X)
    assert 0.87 < np.mean((bounds[:, 0] <= new_y) & (new_y <= bounds[:, 1])) < 0.95


def test_the_bootstrap_gives_bands_for_each_curve():
    X, y = trial(400, 0)
    result = qt.bootstrap(Smooth(quantile=[0.5, 0.9]), X, y, n_resamples=20)
    curve, knots = result.terms["age"], result.estimator.knots_["age"]
    assert curve.replicates.shape == (20, 2, len(knots))
    truth = np.sin(2 * knots) - np.sin(2 * X["age"]).mean()
    assert np.mean(abs(curve.estimate - truth)[0] < 2.5 * curve.standard_error[0]) > 0.8
    assert curve.standard_error[0].mean() < 0.12
    table = result.strongest_terms(2)
    assert set(table["term"]) == {"age", "site*dose"}
    assert (table["error"] < table["effect"] / 5).all()


def test_term_tests_find_the_true_terms_among_all_that_there_could_be():
    table = qt.term_tests(Smooth(), *trial(500, 0))
    assert len(table["term"]) == 4 + 6
    assert {"age", "site*dose"} <= set(table["term"][table["q"] < 0.001])
    assert not any("idle" in name for name in table["term"][table["q"] < 0.01])


def test_the_figure_shows_the_tables(fitted):
    pyplot.switch_backend("agg")
    curve, *surfaces = qt.plot.effects(fitted, terms=["site*dose", "age"])
    assert curve.get_xlabel() == "age"
    assert_array_equal([line.get_ydata() for line in curve.lines[1:]], fitted.terms_["age"])
    for ax, values in zip(surfaces, fitted.terms_["site*dose"], strict=True):
        assert [label.get_text() for label in ax.get_xticklabels()] == list(SITES)
        assert_array_equal(ax.collections[0].get_array(), values.T)
    assert len(qt.plot.effects(fitted, 2, quantile=0.9)) == 2
    with pytest.raises(ValueError, match="no term 'idle'"):
        qt.plot.effects(fitted, terms=["idle"])
    pyplot.close("all")


def test_the_figure_draws_dates_and_odd_names_as_they_are(rng):
    pyplot.switch_backend("agg")
    X = pd.DataFrame({r"$\when$": pd.date_range("2020-01-01", periods=200)})
    model = Smooth().fit(X, np.sin(np.arange(200) / 30) + rng.standard_normal(200) / 9)
    [ax] = qt.plot.effects(model)
    ax.figure.canvas.draw()
    assert ax.get_xlabel() == r"$\when$"
    assert "2020" in ax.get_xticklabels()[0].get_text()
    pyplot.close("all")
