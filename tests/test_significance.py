"""Tests of coefficients, levels, terms and entries. `benches/error_rates.py` has larger runs."""

import io

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
import xarray as xr
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.stats import false_discovery_control
from scipy.stats import t as student
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

Linear = qt.LinearQuantileRegressor
ENDS = "2.5%", "97.5%"


@pytest.fixture
def fanning():
    """The data behind the values from R's quantreg 5.94. This generator never changes."""
    legacy = np.random.RandomState(0)
    X = legacy.uniform(size=(301, 2))
    return X, X[:, 0] + (1 + X[:, 0]) * legacy.standard_t(5, 301)


def table_of(X, y, level=0.5, weights=None, **options):
    return Linear(quantile=level).fit(X, y, weights).coefficient_table(X, y, weights, **options)


def rank_scores(design, y, level):
    """The dual of the quantile regression, by HiGHS."""
    zeros = np.zeros(design.shape[1])
    return linprog(-y, A_eq=design.T, b_eq=zeros, bounds=(level - 1, level)).x


@pytest.mark.parametrize(
    ("iid", "slope"), [(True, [0.44158697, 2.44295329]), (False, [0.36670768, 2.46898849])]
)
def test_intervals_are_those_of_quantreg(fanning, iid, slope):
    """The outer bounds of `rq.fit.br(alpha = 0.05, ci = TRUE, interp = FALSE)`."""
    table = table_of(*fanning, iid=iid)
    expected = [[-0.96487809, 0.45539486], slope, [-0.72233747, 1.10327704]]
    assert_allclose(np.transpose([table[end] for end in ENDS]), expected, atol=1e-7)


def test_p_values_and_errors_are_those_of_quantreg(fanning):
    assert table_of(*fanning, iid=True)["p"][2] == pytest.approx(0.7970206891)
    errors = Linear(quantile=0.25).fit(*fanning).standard_errors(*fanning)
    assert_allclose(errors, [0.3317433204, 0.5163361877, 0.4495131035])
    model = Linear(quantile=[0.25, 0.5, 0.75]).fit(*fanning)
    expected = [0.005129720417, 0.164841395728, 0.00670947132]
    assert_allclose(model.compare_levels(*fanning, method="wald")["p"], expected)


@pytest.mark.parametrize("level", [0.2, 0.5, 0.9])
def test_an_interval_ends_where_its_test_begins_to_reject(fanning, level):
    X, y = fanning
    table = table_of(X, y, level)
    for end, outwards in zip(ENDS, (-0.01, 0.01), strict=True):
        inside, outside = (
            table_of(X, y - (table[end][1] + step) * X[:, 0], level)["p"][1]
            for step in (-outwards, outwards)
        )
        assert outside < 0.05 < inside


def test_a_table_ignores_order_units_and_the_scale_of_the_weights(rng):
    X, y = rng.integers(0, 3, (200, 2)).astype(float), rng.poisson(4, 200).astype(float)
    weights, order = rng.uniform(0.5, 2, 200), rng.permutation(200)
    table = table_of(X, y + X[:, 0], 0.7, weights)
    moved = table_of(X[order] * 1e3 + 1e6, (y + X[:, 0])[order] + 1e5, 0.7, 1e4 * weights[order])
    assert_allclose(moved["p"][1:], table["p"][1:], rtol=1e-4)
    for end in ENDS:
        assert_allclose(1e3 * moved[end][1:], table[end][1:], atol=1e-4)


def test_a_huge_effect_does_not_blur_the_test_of_a_small_one(fanning):
    X, y = fanning
    plain, steep = table_of(X, y), table_of(X, y + 1e7 * X[:, 1])
    for title in "p", *ENDS:
        assert steep[title][1] == pytest.approx(plain[title][1], rel=1e-5)


@pytest.mark.parametrize("case", ["counts", "rare", "groups"])
def test_true_nulls_are_seldom_rejected_where_the_sandwich_fails(rng, case):
    """The sandwich rejects about a third of these."""
    rejected, groups = [], np.arange(200) // 10 if case == "groups" else None
    for _ in range(60):
        x, y, level = np.arange(200) < 3, rng.normal(size=200), 0.9
        if case == "counts":
            x, y, level = rng.random(200) < 0.5, rng.poisson(2.67, 200), 0.5
        elif case == "groups":
            x, y, level = rng.normal(size=20)[groups], y + 2 * rng.normal(size=20)[groups], 0.5
        rejected.append(table_of(x[:, None], y, level, groups=groups)["p"][1] < 0.05)
    assert np.mean(rejected) <= 0.12


def test_too_few_rows_beyond_the_quantile_leave_an_end_open(rng):
    table = table_of((np.arange(200) < 3)[:, None], rng.normal(size=200), 0.9)
    assert np.isfinite(table["2.5%"][1])
    assert table["97.5%"][1] == np.inf


def test_a_wide_table_agrees_with_the_asymptotic_intervals(rng):
    """This one is too costly to refit for every coefficient."""
    X, y = rng.normal(size=(3000, 60)), rng.normal(size=3000)
    table = table_of(X, y)
    widths = table["97.5%"] - table["2.5%"]
    assert widths.mean() == pytest.approx(2 * 1.96 * np.sqrt(np.pi / 2 / 3000), rel=0.1)
    assert_array_equal(table["p"] < 0.05, table["2.5%"] * table["97.5%"] > 0)


def test_the_covariance_of_groups_is_liang_and_zegers(rng):
    X, y, groups = rng.normal(size=(60, 2)), rng.normal(size=60), np.arange(60) % 12
    weights, design = rng.uniform(1, 9, 60), np.c_[np.ones(60), X]
    model = Linear(loss="squared_error").fit(X, y, weights)
    sums = np.eye(12)[groups].T @ (design * (weights * (y - model.predict(X)))[:, None])
    influences = np.linalg.solve(design.T * weights @ design, sums.T)
    expected = influences @ influences.T * 12 / 11
    assert_allclose(model.covariance(X, y, weights, groups=groups), expected)


def test_the_sandwich_squares_the_weights(rng):
    X, y = rng.normal(size=(20_000, 1)), rng.normal(size=20_000)
    weights = 0.2 + X[:, 0] ** 2
    error = Linear().fit(X, y, weights).standard_errors(X, y, weights)[1]
    expected = np.sqrt(np.pi / 2 * np.sum((weights * X[:, 0]) ** 2)) / (weights @ X[:, 0] ** 2)
    assert error == pytest.approx(expected, rel=0.1)


def test_other_data_and_collinear_columns_are_refused(fanning, rng):
    X, y = fanning
    model = Linear().fit(X, y)
    for given in (X[:200], y[:200]), (X, y + 0.1), (X, y, rng.uniform(0.1, 2, 301)):
        with pytest.raises(ValueError, match="not the unpenalised fit to these data"):
            model.coefficient_table(*given)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 0] ** 2, "sum": X.sum(axis=1)})
    with pytest.raises(ValueError, match="coefficients: a, b, sum;"):
        table_of(frame, y)
    with_constant = table_of(frame[["a", "b"]].assign(Intercept=1.0), y)
    assert list(with_constant["term"]) == ["intercept", "a", "b"]
    assert_allclose(with_constant["p"], model.coefficient_table(X, y)["p"])


def test_levels_differ_only_for_the_column_that_spreads_the_response(rng):
    X = rng.uniform(size=(1500, 2))
    y = 3 * X[:, 1] + (1 + 2 * X[:, 0]) * rng.normal(size=1500)
    p = Linear(quantile=[0.8, 0.2, 0.5]).fit(X, y).compare_levels(X, y)["p"]
    assert max(p[0], p[2]) < 1e-6
    assert p[1] > 0.01
    with pytest.raises(ValueError, match="two or more different quantiles"):
        Linear().fit(X, y).compare_levels(X, y)


def test_levels_of_counts_are_seldom_told_apart(rng):
    """The Wald test tells them apart more often than not."""
    p_values = []
    for _ in range(30):
        X, y = rng.integers(0, 2, (300, 1)), rng.poisson(2.67, 300)
        p_values.append(Linear(quantile=[0.25, 0.5, 0.75]).fit(X, y).compare_levels(X, y)["p"][0])
    assert np.mean(np.array(p_values) < 0.05) <= 0.1


def test_terms_have_the_names_and_the_scale_of_the_unpenalised_model(rng):
    frame = pd.DataFrame({"dose": rng.normal(50, 9, 400), "age": rng.uniform(size=400)})
    frame["site"] = rng.choice(list("abc"), 400)
    y = (frame.dose - 50) * (frame.site == "b") / 4 + rng.normal(size=400)
    table = qt.term_tests(qt.QuadraticRegressor(), frame, y)
    assert not {"site[b]^2", "site[b]*site[c]"} & set(table["term"])
    p, degrees = pd.Series(table["p"]), ["*" in term or "^" in term for term in table["term"]]
    within = p.groupby(degrees).transform(false_discovery_control)
    assert_allclose(table["q"], np.maximum(false_discovery_control(p), within))
    assert "dose*site[b]" in table["term"][table["q"] < 0.001]

    numbers = frame[["dose", "age"]]
    for model in qt.QuadraticRegressor(alpha_l1=0, alpha_nuclear=0), Linear():
        table = pd.DataFrame(qt.term_tests(model, numbers, y)).set_index("term")
        strongest = model.fit(numbers, y).strongest_terms()
        assert_allclose(table.estimate[strongest["term"]], strongest["effect"], atol=1e-6)


def test_a_proxy_is_not_found_when_terms_outnumber_rows(rng):
    X = rng.normal(size=(150, 200))
    X[:, 1] = X[:, 0] + 0.5 * X[:, 1]
    y, order = 2 * X[:, 0] - X[:, 5] + 0.5 * rng.normal(size=150), rng.permutation(150)
    table = qt.term_tests(Linear(alpha_l1="auto"), X, y)
    assert list(table["term"][table["q"] < 0.02]) == ["x1", "x6"]
    again = qt.term_tests(Linear(alpha_l1=0.1, n_jobs=2), X[order], y[order])
    assert_allclose(again["p"], table["p"], rtol=1e-6)


def test_terms_that_span_each_other_are_not_findings(rng):
    X = rng.normal(size=(200, 3))
    y = X.sum(axis=1) + rng.normal(size=200)
    table = qt.term_tests(Linear(), np.c_[X, X[:, 0] - X[:, 1]], y)
    assert_array_equal(table["p"] == 1, [True, True, False, True])
    assert_array_equal(np.isinf(table["2.5%"]), table["p"] == 1)


def test_a_pipeline_names_its_terms(rng):
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["u", "v", "unused"])
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["u", "v"])), Linear())
    table = qt.term_tests(pipeline, frame, frame.v + rng.normal(size=120))
    assert list(table["term"][table["q"] < 0.001]) == ["passthrough__v"]


def test_z_is_the_rank_score_statistic(rng):
    X, y = rng.normal(size=(151, 3, 2)), rng.normal(size=151)
    centred, scores = X - X.mean(axis=0), rank_scores(np.ones((151, 1)), y, 0.5)
    z = np.tensordot(scores, centred, 1) / np.sqrt(
        (centred**2).sum(axis=0) * (scores @ scores) / 150
    )
    result = qt.association_test(X, y)
    assert_allclose(result.z, z)
    assert_allclose(result.p_values, 2 * student.sf(abs(z), 149))
    assert_allclose(result.q_values.ravel(), false_discovery_control(result.p_values.ravel()))


def connectomes(rng, n=120, size=12):
    X = rng.normal(size=(n, size, size))
    return (X + X.transpose(0, 2, 1)) * (1 - np.eye(size))


@pytest.mark.parametrize("grouped", [False, True])
def test_a_confounder_is_no_association(rng, grouped):
    found, groups = [], np.arange(120) // 4 if grouped else None
    for _ in range(60):
        age = rng.uniform(size=120)
        X, y = (
            connectomes(rng) + 3 * age[:, None, None],
            5 * age + (0.3 + age) * rng.normal(size=120),
        )
        if grouped:
            X, y = X + X[groups * 4], y + y[groups * 4]
            age = age + age[groups * 4]
        result = qt.association_test(X, y, [0.25, 0.75], age, groups, np.arange(12) // 6, 99)
        pairs = result.network_table()["familywise p"]
        found.append([result.p_value, result.familywise_p_values.min(), min(pairs)])
    assert np.mean(np.array(found) <= 0.05, axis=0).max() <= 0.12
    assert 0.35 < np.mean(found) < 0.7


def test_a_pattern_of_low_rank_is_found_though_no_entry_is(rng):
    X, pattern = rng.normal(size=(400, 30, 30)), np.outer(*rng.choice([-1, 1], (2, 30)))
    result = qt.association_test(X, np.tensordot(X, pattern) / 30 + 0.3 * rng.normal(size=400))
    assert result.p_value <= 0.003
    assert result.familywise_p_values.min() > 0.01


def test_networks_and_names_lead_to_the_edges(rng):
    X, shared, regions = connectomes(rng, 200), rng.normal(size=200), list("abcdefghijkl")
    X[:, 4:8, 4:8] += (1 - np.eye(4)) * shared[:, None, None]
    named = xr.DataArray(X, dims=["subject", "from", "to"], coords={"from": regions, "to": regions})
    networks = np.repeat(["visual", "motor", "default"], 4)
    result = qt.association_test(named, shared + rng.normal(size=200), networks=networks)
    table = pd.DataFrame(result.network_table())
    found = table[table["familywise p"] < 0.01]
    assert found[["network", "other", "entries"]].to_numpy().tolist() == [["motor", "motor", 6]]
    assert set(result.strongest_terms(6)["term"]) == {
        "e, f",
        "e, g",
        "e, h",
        "f, g",
        "f, h",
        "g, h",
    }
    assert table["entries"].sum() == len(result.tested) == 66


def test_storage_and_threads_do_not_change_an_association(rng, tmp_path):
    X = connectomes(rng)
    y = X[:, 2, 5] + rng.normal(size=120)
    expected, infinite = qt.association_test(X, y, n_resamples=299), X.copy()
    infinite[:, range(12), range(12)] = np.inf
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for stored in np.tril(X), infinite, np.asfortranarray(X), mapped, 1e-30 * X + 1e-27:
        result = qt.association_test(stored, y, n_resamples=299, n_jobs=2)
        assert result.p_value == expected.p_value
        assert_allclose(result.z, expected.z, atol=1e-9)
        assert_allclose(result.familywise_p_values, expected.familywise_p_values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"networks": ["a", "b"]}, "a label for each of their rows"),
        ({"n_resamples": 5}, "at least 19"),
        ({"quantile": 50}, "use 0.5"),
        ({"groups": np.zeros(120)}, "at least two groups"),
        ({"covariates": np.eye(120)}, "too few"),
    ],
)
def test_an_association_refuses_what_it_cannot_test(rng, options, message):
    with pytest.raises(ValueError, match=message):
        qt.association_test(connectomes(rng), rng.normal(size=120), **options)


def test_figures_show_what_passes(rng, fanning):
    X = connectomes(rng)
    result = qt.association_test(X, X[:, 2, 5] + 0.5 * rng.normal(size=120))
    [heat] = qt.plot.associations(result, 0.01, familywise=True)
    assert np.argwhere(~heat.images[0].get_array().mask).tolist() == [[2, 5], [5, 2]]

    frame, y = pd.DataFrame(fanning[0], columns=["cost_$_per_$", "b"]), fanning[1]
    model = Linear(quantile=[0.99, 0.5, 0.25]).fit(frame, y)
    process = qt.plot.quantile_process(model, frame, y)
    assert_allclose(
        process[0].lines[0].get_xydata(), np.c_[model.quantile_, model.coef_[:, 0]][::-1]
    )
    intervals = qt.plot.term_intervals(qt.term_tests(model, frame, y), quantile=0.5)
    assert intervals.get_title() == "quantile 0.5: 1 of 2 pass"
    for ax in heat, process[0], intervals:
        ax.figure.savefig(io.BytesIO(), dpi=20)
    pyplot.close("all")
