"""Tables as data, and the effects that they list."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import quantensor as qt
from numpy.testing import assert_allclose

from tests.cases import EVERY, cases


def listed(model, **options):
    table = model.strongest_terms(100, **options)
    return dict(zip(table["term"], table["effect"], strict=True))


@cases(EVERY)
def test_tables_convert_to_data_frames(case):
    if "quantile" in case.model.get_params():
        case.model.set_params(quantile=[0.3, 0.6])
    model = case.fit(case.X[:60, :2], case.y[:60])
    for table in model.summary(), model.strongest_terms(3), model.strongest_terms(0):
        titles, *rows = str(table).splitlines()
        for frame in pd.DataFrame(table), pl.DataFrame(table):
            assert (list(frame.columns), len(frame)) == (titles.split(), len(rows))
    assert pl.DataFrame(model.strongest_terms()).schema == {"term": pl.String, "effect": pl.Float64}


def test_names_stay_text_in_html_and_tables_pickle():
    table = qt.Table({"<i>term": ["<script>alert(1)</script>", "a&b"], "p": [0.5, 1e-9]})
    html = table._repr_html_()
    assert "<script" not in html
    assert "<i>" not in html
    assert "<tr><td>a&amp;b</td><td>1e-09</td></tr>" in html
    assert pickle.loads(pickle.dumps(table)) == table != qt.Table({"p": [0.5, 1e-9]})


def test_a_level_is_picked_by_position_or_by_value(rng):
    X = rng.uniform(size=(300, 2))
    model = qt.LinearQuantileRegressor(quantile=np.arange(0.1, 1, 0.2))
    model.fit(X, X[:, 0] * rng.normal(size=300))
    assert listed(model, quantile=0.7) == listed(model, level=3) == listed(model, level=-2)
    assert listed(model, quantile=0.7) != listed(model)
    for options, message in [
        ({"quantile": 0.75}, "not among"),
        ({"level": 0.7}, "write quantile="),
        ({"level": 5}, "position"),
        ({"level": 0, "quantile": 0.1}, "not both"),
    ]:
        with pytest.raises(ValueError, match=message):
            listed(model, **options)


@pytest.mark.parametrize("standardize", [True, False])
def test_effects_are_per_standard_deviation_unless_raw(rng, standardize):
    X = rng.standard_normal((300, 2)) * [1000, 0.01]
    model = qt.LinearQuantileRegressor(standardize=standardize).fit(X, X @ [0.003, 100])
    assert list(listed(model)) == ["x1", "x2"]
    assert_allclose([*listed(model).values()], X.std(axis=0) * [0.003, 100])
    assert listed(model, raw=True) == pytest.approx({"x2": 100, "x1": 0.003})

    model = qt.QuadraticRegressor(alpha_l1=0, alpha_nuclear=0, standardize=standardize)
    model.fit(X, 5 * X.prod(axis=1))
    assert listed(model)["x1*x2"] == pytest.approx(5 * X.std(axis=0).prod())
    assert listed(model, raw=True)["x1*x2"] == model.terms_["x1*x2"] == pytest.approx(5)


@pytest.mark.parametrize("store", [lambda X: X, np.triu, np.tril], ids=["full", "upper", "lower"])
def test_an_edge_is_one_term_however_it_is_stored(rng, store):
    X = rng.standard_normal((300, 3, 3))
    X += X.swapaxes(1, 2)
    model = qt.SparseLowRankRegressor(alpha_l1=0, alpha_nuclear=0)
    model.fit(store(X), 3 * X[:, 0, 2] - X[:, 1, 1])
    strong = {term: effect for term, effect in listed(model).items() if abs(effect) > 1e-6}
    assert strong == pytest.approx({"0, 2": 3 * X[:, 0, 2].std(), "1, 1": -X[:, 1, 1].std()})


def test_a_symmetric_coefficient_does_not_make_the_matrices_symmetric(rng):
    X = rng.standard_normal((300, 4, 4))
    model = qt.SparseLowRankRegressor(alpha_l1=0.15, alpha_nuclear=0).fit(X, 3 * X[:, 2, 2])
    assert np.array_equal(model.coef_, model.coef_.T)
    assert list(listed(model)) == ["2, 2"]
