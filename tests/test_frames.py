"""Frames of pandas, Polars and Arrow give the fit of the matrix that a statistician would build."""

import json
from datetime import date
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
import quantensor as qt
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

ROWS = 240
LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "boxed": lambda frame: frame.astype(object),
    "categorical": lambda frame: frame.astype(dict.fromkeys({"ward"} & {*frame}, "category")),
    "polars": pl.from_pandas,
    "polars categorical": lambda frame: pl.from_pandas(LIBRARIES["categorical"](frame)),
    "arrow dictionary": lambda frame: LIBRARIES["arrow"](LIBRARIES["categorical"](frame)),
    "arrow batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
libraries = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture
def patients(rng):
    """A frame, the matrix that it stands for, and a response."""
    hours, waits = rng.integers(0, 9000, ROWS), rng.integers(0, 3000, ROWS)
    ward = rng.choice(["west", "east", "north"], ROWS)
    frame = pd.DataFrame(
        {
            "dose": rng.normal(size=ROWS),
            "ward": ward,
            "smokes": rng.random(ROWS) < 0.4,
            "seen": pd.Timestamp("1970-01-11") + pd.to_timedelta(hours, unit="h"),
            "wait": pd.to_timedelta(waits, unit="min"),
        }
    )
    wards = [ward == "north", ward == "west"]
    matrix = np.column_stack([frame.dose, *wards, frame.smokes, 10 + hours / 24, waits / 1440])
    return frame, matrix, matrix @ [1, 2, -3, 1, 0.01, 1] + rng.normal(size=ROWS)


@libraries
def test_a_frame_is_its_matrix(patients, convert):
    frame, matrix, y = patients
    model, plain = (qt.LinearQuantileRegressor(quantile=0.31) for _ in range(2))
    assert_allclose(model.fit(convert(frame), y).coef_, plain.fit(matrix, y).coef_, rtol=1e-8)
    for rows in slice(None), slice(5, 6), slice(0, 3):
        assert_allclose(model.predict(convert(frame[rows])), plain.predict(matrix[rows]))
    names = {"dose", "ward[north]", "ward[west]", "smokes", "seen", "wait"}
    assert set(model.strongest_terms()["term"]) == names
    assert json.loads(json.dumps(model.columns_)) == model.columns_
    assert (model.n_features_in_, list(model.feature_names_in_)) == (5, list(frame))


@libraries
def test_covariates_are_encoded_alike(patients, convert, rng):
    (frame, matrix, y), X = patients, rng.normal(size=(ROWS, 3, 2))
    model, plain = (qt.PartialQuantileRegressor(ranks=1, quantile=0.31) for _ in range(2))
    model.fit(X, y, covariates=convert(frame))
    expected = plain.fit(X, y, covariates=matrix).predict(X, matrix)
    assert_allclose(model.predict(X, convert(frame)), expected, atol=1e-6)
    assert model.covariate_names_[:3] == ["dose", "ward[north]", "ward[west]"]


@pytest.mark.parametrize(
    "convert", [pd.Series, pl.Series, pa.array, xr.DataArray, np.array, list, pd.Categorical]
)
def test_one_column_of_text_as_covariates(patients, convert):
    frame, matrix, y = patients
    X, ward = matrix[:, :1], convert(frame.ward.tolist())
    model = qt.LinearQuantileRegressor(quantile=0.31).fit(X, y, covariates=ward)
    plain = qt.LinearQuantileRegressor(quantile=0.31).fit(X, y, covariates=matrix[:, 1:3])
    assert_allclose(model.predict(X, ward), plain.predict(X, matrix[:, 1:3]))


def test_flat_rows_may_end_in_categories(patients, rng):
    (frame, _, y), X = patients, rng.normal(size=(ROWS, 2, 2))
    flat = pd.DataFrame(X.reshape(ROWS, 4), columns=list("abcd")).join(frame)
    model = qt.SparseLowRankRegressor(shape=(2, 2)).fit(flat, y)
    shaped = qt.SparseLowRankRegressor().fit(X, y, covariates=frame)
    assert_allclose(model.predict(flat), shaped.predict(X, frame))
    assert model.covariate_names_ == shaped.covariate_names_


def test_many_categories_equal_their_dummies(rng):
    firm, x = rng.permutation(np.arange(600) % 40), rng.normal(size=600)
    frame, y = pd.DataFrame({"firm": pd.Categorical(firm), "x": x}), firm + x + rng.normal(size=600)
    matrix = np.column_stack([np.eye(40)[firm][:, 1:], x])
    model = qt.LinearQuantileRegressor(quantile=0.31).fit(frame, y)
    for same in matrix, sparse.coo_array(matrix):
        plain = qt.LinearQuantileRegressor(quantile=0.31).fit(same, y)
        assert_allclose(model.predict(frame), plain.predict(same), atol=1e-8)
    # The labels match whatever type they come in.
    assert_allclose(model.predict(frame.astype({"firm": float})), model.predict(frame))


def test_a_declared_order_sets_the_baseline_and_unused_categories_are_dropped(patients):
    frame, _, y = patients
    ward = pd.Categorical(frame.ward, ["west", "south", "north", "east"])
    model = qt.LinearQuantileRegressor().fit(pd.DataFrame({"ward": ward}), y)
    medians = pd.Series(y).groupby(frame.ward).median()
    assert model.columns_["X"][0]["categories"] == ["west", "north", "east"]
    assert_allclose(model.coef_, medians[["north", "east"]] - medians["west"], atol=0.2)


def test_without_an_intercept_the_first_factor_keeps_every_category(patients):
    frame, _, y = patients
    fits = (qt.LinearQuantileRegressor(fit_intercept=flag).fit(frame, y) for flag in (False, True))
    without, usual = fits
    assert len(without.coef_) == len(usual.coef_) + 1
    assert without.objective_ == pytest.approx(usual.objective_)


@pytest.mark.parametrize("rows", [2, ROWS])
def test_times_mean_the_same_in_any_unit_or_zone(patients, rows):
    frame, _, y = patients
    model, frame = qt.LinearQuantileRegressor().fit(frame, y), frame[:rows]
    units = frame.astype({"seen": "datetime64[s]", "wait": "timedelta64[ns]"})
    zoned = frame.assign(seen=frame.seen.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for same in units, zoned, pl.from_pandas(zoned):
        assert_allclose(model.predict(same), model.predict(frame))
    days = frame.assign(seen=frame.seen.dt.normalize())
    assert_allclose(model.predict(frame.assign(seen=frame.seen.dt.date)), model.predict(days))


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, np.asarray])
def test_a_response_of_durations_is_in_days(patients, convert):
    frame, matrix, _ = patients
    model = qt.LinearQuantileRegressor().fit(matrix[:, 5:], convert(frame.wait))
    assert_allclose(model.coef_, 1)


def test_a_flat_connectome_may_have_an_infinite_diagonal(rng):
    X = rng.normal(size=(60, 3, 3))
    X, y = np.where(np.eye(3), np.inf, X + X.swapaxes(1, 2)), X[:, 0, 1]
    flat = qt.EnvelopePLSRegressor(shape=(3, 3)).fit(pd.DataFrame(X.reshape(60, 9)), y)
    assert_allclose(flat.coef_, qt.EnvelopePLSRegressor().fit(X, y).coef_)


def test_numpy_dates_are_days(patients):
    frame, matrix, y = patients
    model = qt.LinearQuantileRegressor().fit(matrix[:, :1], y, covariates=frame.seen.to_numpy())
    for same in frame.seen.to_numpy("datetime64[s]"), frame.seen, matrix[:, 4]:
        expected = model.intercept_ + matrix[:, [0, 4]] @ [*model.coef_, *model.covariate_coef_]
        assert_allclose(model.predict(matrix[:, :1], same), expected)


@libraries
@pytest.mark.parametrize("column", ["dose", "ward", "seen", "wait"])
def test_a_missing_value_is_refused_by_name(patients, convert, column):
    frame, _, y = patients
    model = qt.LinearQuantileRegressor().fit(frame, y)
    holed = frame.assign(**{column: frame[column].mask(frame.index == 1)})
    for call in (
        lambda: model.fit(convert(holed), y),
        lambda: model.predict(convert(holed[:2])),
    ):
        with pytest.raises(ValueError, match=f"'{column}' of X.*missing"):
            call()


@pytest.mark.parametrize("rows", [1, ROWS])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ward": "abroad"}, "'ward'.*never saw.*'abroad'"),
        ({"dose": "high"}, "'dose'.*high"),
        ({"dose": pd.Timestamp("2020")}, "'dose'"),
        ({"dose": 1j}, "'dose'"),
        ({"seen": 5}, "'seen'.*dates"),
        ({"wait": date(2020, 1, 1)}, "'wait'.*durations"),
        ({"extra": 1}, r"new: \['extra'\]"),
    ],
)
def test_a_column_that_changed_its_meaning_is_named(patients, change, message, rows):
    frame, _, y = patients
    with pytest.raises(ValueError, match=message):
        qt.LinearQuantileRegressor().fit(frame, y).predict(frame[:rows].assign(**change))


def test_numbers_read_as_text_are_not_taken_for_categories(patients):
    frame, _, y = patients
    with pytest.raises(ValueError, match=r"'dose' of X is text with 240 different values"):
        qt.LinearQuantileRegressor().fit(frame.astype({"dose": str}), y)


def test_decimals_are_numbers(patients):
    frame, _, y = patients
    boxed = frame[["dose"]].map(lambda dose: Decimal(dose))
    fits = [qt.LinearQuantileRegressor().fit(X, y).coef_ for X in (boxed, frame[["dose"]])]
    assert_array_equal(*fits)


@libraries
def test_reordered_columns_are_refused(patients, convert):
    frame, _, y = patients
    numbers = frame[["dose"]].assign(age=y)
    model = qt.LinearQuantileRegressor().fit(convert(numbers), y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert(numbers[["age", "dose"]]))


def test_reordered_labels_of_covariates_are_refused(patients):
    _, matrix, y = patients
    z = xr.DataArray(matrix[:, 1:3], dims=["row", "ward"], coords={"ward": ["north", "west"]})
    model = qt.LinearQuantileRegressor().fit(matrix[:, :1], y, covariates=z)
    assert model.covariate_names_ == ["north", "west"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(matrix[:, :1], z[:, ::-1])


def test_a_formula_matrix_is_the_same_model(patients):
    frame, _, y = patients
    X, frame = formulaic.model_matrix("dose + ward", frame), frame[["dose", "ward"]]
    expected = qt.LinearQuantileRegressor(quantile=0.31).fit(frame, y).predict(frame)
    for flag in True, False:
        model = qt.LinearQuantileRegressor(quantile=0.31, fit_intercept=flag).fit(X, y)
        assert_allclose(model.predict(X), expected)


def test_a_matrix_of_patsy_keeps_its_names(patients):
    frame, _, y = patients
    model = qt.LinearQuantileRegressor().fit(patsy.dmatrix("dose + ward", frame), y)
    assert set(model.strongest_terms()["term"]) == {"dose", "ward[T.north]", "ward[T.west]"}


def test_the_users_sparse_matrix_is_not_changed(rng):
    repeated = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    model = qt.LinearQuantileRegressor().fit(rng.normal(size=(30, 2)), rng.normal(size=30))
    assert_allclose(model.predict(repeated), model.predict([[2, 4], [4, 0]]))
    assert repeated.indices.tolist() == [1, 0, 1, 0]


@libraries
def test_a_few_rows_of_text_and_numbers_are_read_as_many_are(rng, convert):
    frame = pd.DataFrame({"dose": rng.normal(size=40), "ward": ["west", "north"] * 20})
    model = qt.LinearQuantileRegressor().fit(convert(frame), rng.normal(size=40))
    assert_allclose(model.predict(convert(frame[:3])), model.predict(convert(frame))[:3])
    for column in frame:
        with pytest.raises(ValueError, match=f"'{column}' of X.*missing"):
            model.predict(convert(frame[:3].assign(**{column: frame[column][:2]})))


@libraries
def test_a_category_that_first_appears_late_is_found(rng, convert):
    frame = pd.DataFrame({"ward": ["west", "north"] * 200 + ["east"] * 3})
    y = frame.ward.map({"east": 1.0, "north": 3.0, "west": 7.0})
    assert_allclose(qt.LinearQuantileRegressor().fit(convert(frame), y).coef_, [2, 6])


@pytest.mark.parametrize("given", [None, "array", "frame"])
def test_a_quadratic_model_fits_a_large_factor_as_a_covariate(rng, given, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["dose", "age", "weight"])
    frame.insert(1, "day", (np.arange(600) // 5).astype(str))
    y = frame.dose * frame.age + np.repeat(rng.normal(size=120), 5) + rng.normal(0, 0.1, 600)
    X, weight = frame.drop(columns="weight"), frame[["weight"]]
    z = {None: None, "array": weight.to_numpy(), "frame": weight}[given]
    model = qt.QuadraticRegressor(alpha_l1=0.01, alpha_nuclear=0)
    by_hand = frame[["dose", "age"]], frame[["day", "weight"] if given else ["day"]]
    expected = model.fit(by_hand[0], y, covariates=by_hand[1]).predict(*by_hand)

    with pytest.warns(UserWarning, match="'day' has 120 categories.*covariate"):
        model.fit(X, y, covariates=z)
    model.save(tmp_path / "model.json")
    for each in model, qt.load(tmp_path / "model.json"):
        assert_allclose(each.predict(X, z), expected)
        assert each.strongest_terms(1)["term"].tolist() == ["dose*age"]
