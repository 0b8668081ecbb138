"""Data as users really hold it: the right answer, or an error that names the cause."""

import time

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from tests.cases import (
    EVERY,
    LEVEL,
    OF_QUANTILES,
    ON_TENSORS,
    ON_VECTORS,
    SMOOTH,
    cases,
    make_case,
)
from tests.reference.convex import Objective, Problem, check_loss


@cases([*EVERY, SMOOTH])
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_units_and_offset_of_y(case, factor, offset):
    case.assert_same((case.fitted(y=case.y * factor + offset) - offset) / factor, case.fitted())


@cases([*EVERY, SMOOTH])
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e6)])
def test_units_and_offset_of_x(case, factor, offset):
    case.assert_same(case.fitted(case.X * factor + offset), case.fitted())


@cases([*OF_QUANTILES, SMOOTH])
def test_an_outlier_moving_further_out(case):
    case.assert_same(*(case.fitted(y=np.r_[size, case.y[1:]]) for size in (1e3, 1e12)))


@cases([*EVERY, SMOOTH])
@pytest.mark.parametrize("unit", [1, 1e9])
def test_a_timestamp_as_a_covariate(case, unit):
    hours = np.arange(203.0)
    stamped = case.fitted(y=case.y + hours / 50, covariates=(1.7e9 + 3600 * hours) * unit)
    case.assert_same(stamped, case.fitted(y=case.y + hours / 50, covariates=hours))


@cases([*ON_VECTORS, SMOOTH])
def test_mixed_units_and_a_timestamp_among_the_columns(case):
    plain = np.column_stack([case.X, np.arange(203.0)])
    raw = plain * [1e-10, 1e8, 1, 1, 1, 3600e9] + [0, 0, 0, 0, 0, 1.7e18]
    case.assert_same(case.fitted(raw), case.fitted(plain))


def test_a_raw_cubic_is_optimal():
    case, t = make_case(qt.LinearQuantileRegressor), np.linspace(0, 1, 203)[:, None]
    scaled = Problem("linear", np.hstack([case.X, t ** [1, 2, 3]]), case.y, Objective(LEVEL))
    fitted = case.fitted(np.hstack([case.X, (12_000 * t) ** [1, 2, 3]]))
    assert check_loss(case.y - fitted, LEVEL).mean() == pytest.approx(
        scaled.solve_linear_programme()
    )


@cases([*EVERY, SMOOTH])
def test_collinear_and_constant_covariates(case):
    dummies = np.eye(4)[np.arange(203) % 4]
    redundant = np.column_stack([dummies, np.full(203, 7.0), np.zeros(203)])
    model = case.fit(covariates=redundant)
    assert_array_equal(model.covariate_coef_[4:], 0)
    losses = [
        check_loss(case.y - case.fitted(covariates=z), LEVEL).mean()
        for z in (redundant, dummies[:, 1:])
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


@cases(ON_VECTORS)
@pytest.mark.parametrize("constant", [0, 7, 0.1])
def test_a_constant_column(case, constant):
    X = np.column_stack([case.X, np.full(203, constant)])
    model = case.fit(X)
    assert_allclose(model.coef_[-1], 0, atol=1e-9)
    case.assert_same(model.predict(X), case.fitted())


@cases([*EVERY, SMOOTH])
@pytest.mark.parametrize("flaw", ["duplicates", "binary", "mostly zero"])
def test_ties_fit_without_a_warning(case, flaw):
    X, y = {
        "duplicates": (np.concatenate([case.X[:40].round()] * 5), np.tile(case.y[:40].round(), 5)),
        "binary": (case.X, case.y > 3),
        "mostly zero": (case.X, np.maximum(case.y - 5, 0)),
    }[flaw]
    if "quantile" in case.model.get_params():
        # At other levels the best linear fit to such a response is close to a constant.
        case.model.set_params(quantile=0.9 if flaw == "mostly zero" else 0.5)
    assert case.fit(X, y).score(X, y) > 0.1


@cases(EVERY)
def test_constant_y(case):
    model = case.fit(y=np.full(203, 5.0))
    assert model.intercept_ == 5
    assert not model.coef_.any()


@cases(EVERY)
def test_constant_x(case):
    assert_allclose(case.fit(np.full_like(case.X, 0.3)).coef_, 0, atol=1e-12)


def test_too_few_rows_without_a_penalty(rng):
    with pytest.warns(UserWarning, match="interpolates.*add a penalty"):
        qt.LinearQuantileRegressor().fit(rng.standard_normal((20, 50)), rng.standard_normal(20))


@cases([*EVERY, SMOOTH])
def test_the_scale_of_the_weights_never_matters(case, rng):
    weights = rng.integers(0, 4, 203)
    case.assert_same(*(case.fitted(sample_weight=weights * scale) for scale in (1, 1000 / np.pi)))


@cases([*EVERY, SMOOTH])
def test_odd_weights(case):
    case.assert_same(case.fitted(sample_weight=np.full(203, 1e-12)), case.fitted())
    for weights in np.r_[-1, np.ones(202)], np.zeros(203):
        with pytest.raises(ValueError, match="sample_weight"):
            case.fit(sample_weight=weights)


@cases([*OF_QUANTILES, SMOOTH])
def test_edge_levels(case):
    case.model.set_params(quantile=0.001)
    with pytest.warns(UserWarning, match="too few"):
        assert np.mean(case.y < case.fitted() - 1e-3) < 0.02
    for level, message in (0, "between 0 and 1"), (1, "between 0 and 1"), (50, "use 0.5"):
        with pytest.raises(ValueError, match=message):
            case.model.set_params(quantile=level).fit(case.X, case.y)


@cases([*OF_QUANTILES, SMOOTH])
def test_levels_never_cross(case):
    model = case.model.set_params(quantile=np.arange(2, 19, 2) / 20).fit(case.X[:60], case.y[:60])
    assert np.all(np.diff(model.predict(3 * case.X)) >= 0)


@cases(EVERY)
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "rescale")]
)
def test_values_that_are_not_finite(case, value, word):
    X, y = case.X.copy(), case.y.copy()
    X[150].flat[1], y[7] = value, value
    with pytest.raises(ValueError, match=r"X contains.*\[150, ") as caught:
        case.fit(X)
    assert word in str(caught.value)
    with pytest.raises(ValueError, match=f"y contains.*{word}"):
        case.fit(y=y)
    with pytest.raises(ValueError, match=word):
        case.fit().predict(X)


@cases([*EVERY, SMOOTH])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, bool, ">f8", object])
def test_any_dtype(case, dtype):
    X, y = (case.X * 30 + 128).clip(0, 255), (case.y * 10 + 100).clip(0, 255)
    X, y = (X > 128, y > 130) if dtype is bool else (X.astype(dtype), y.astype(dtype))
    assert_array_equal(case.fitted(X, y), case.fitted(X.astype(float), y.astype(float)))


@cases([*EVERY, SMOOTH])
def test_any_memory_layout_is_left_unchanged(case, tmp_path):
    np.save(tmp_path / "X.npy", case.X)
    unaligned = np.frombuffer(b"\0" + case.X.tobytes(), offset=1).reshape(case.X.shape)
    strided, mapped = case.X[::-1].copy()[::-1], np.load(tmp_path / "X.npy", mmap_mode="r")
    expected, y = case.fitted(), np.repeat(case.y, 2)[::2]
    for X in np.asfortranarray(case.X), strided, mapped, unaligned, case.X.tolist():
        assert_allclose(case.fitted(X, y), expected, rtol=0, atol=1e-8)
        assert_array_equal(X, np.load(tmp_path / "X.npy"))
    assert_array_equal(y, case.y)


@cases([*EVERY, SMOOTH])
def test_negative_strides_in_every_argument(case, rng):
    given = {"X": case.X, "y": case.y, "sample_weight": rng.uniform(1, 2, 203)}
    given["covariates"] = rng.standard_normal((203, 2))
    views = {name: np.flip(np.flip(values).copy()) for name, values in given.items()}
    assert_allclose(case.fitted(**views), case.fitted(**given), rtol=0, atol=1e-8)


def test_an_array_parameter_may_be_the_field_of_a_record():
    case = make_case(qt.LinearQuantileRegressor)
    field = np.array([("abc", w) for w in (1, 50, 2, 50, 0)], dtype="U3, f8")["f1"]
    assert not field.flags.aligned
    models = (
        qt.LinearQuantileRegressor(alpha_l1=0.05, l1_weights=w) for w in (field, field.copy())
    )
    assert_array_equal(*(model.fit(case.X, case.y).coef_ for model in models))


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has at most 32 axes")
def test_too_many_axes_are_refused(rng):
    deep, y = rng.standard_normal((20, *[1] * 32)), rng.standard_normal(20)
    for call in (
        lambda: qt.SparseLowRankRegressor().fit(deep, y),
        lambda: qt.tensor.unfold(deep, 0),
        lambda: qt.tensor.fold(y[:, None], 0, deep.shape),
        lambda: qt.SparseLowRankRegressor(shape=[1] * 40).fit(y[:, None], y),
    ):
        with pytest.raises(ValueError, match="axes"):
            call()
    with pytest.raises(ValueError, match="start"):
        qt.LinearQuantileRegressor(start=deep).fit(y[:, None], y)


@cases([*EVERY, SMOOTH])
def test_masked_arrays(case):
    for arguments in {"y": np.ma.masked_less(case.y, 0)}, {"X": np.ma.masked_less(case.X, -2)}:
        with pytest.raises(ValueError, match="masked"):
            case.fit(**arguments)


@cases([*ON_VECTORS, SMOOTH])
def test_sparse_matrices(case):
    X = case.X * (abs(case.X) > 0.7)
    assert_allclose(case.fitted(sparse.csr_array(X)), case.fitted(X), rtol=0, atol=1e-12)


@cases([*ON_VECTORS, SMOOTH])
def test_data_frames(case):
    frame = (
        pd.DataFrame(case.X, columns=list("abcde")).round().astype({"a": "Int64", "b": "Float64"})
    )
    model = case.fit(frame)
    assert_allclose(model.predict(frame), case.fitted(case.X.round()), rtol=0, atol=1e-8)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    frame.loc[4, "b"] = pd.NA
    with pytest.raises(ValueError, match="'b'"):
        case.fit(frame)


@cases([*EVERY, SMOOTH])
def test_covariates_in_another_order(case, rng):
    frame = pd.DataFrame(rng.standard_normal((203, 2)), columns=["age", "dose"])
    with pytest.raises(ValueError, match="fitted with"):
        case.fit(covariates=frame).predict(case.X, frame[["dose", "age"]])


@cases([*EVERY, SMOOTH])
def test_y_as_a_column(case):
    with pytest.warns(DataConversionWarning):
        assert_array_equal(case.fitted(y=case.y[:, None]), case.fitted())


@cases([*EVERY, SMOOTH])
def test_observations_on_the_last_axis(case):
    with pytest.raises(ValueError, match=r"shape \[.*203\].*\[203\].*moveaxis"):
        case.fit(np.moveaxis(case.X, 0, -1))


@cases(ON_TENSORS)
def test_modes_swapped_at_prediction(case):
    with pytest.raises(ValueError, match=r"\[203, 5, 6\].*\[6, 5\].*moveaxis"):
        case.fit().predict(case.X.swapaxes(1, 2))


@cases(ON_TENSORS)
def test_common_mistakes_get_the_line_that_mends_them(case, rng):
    with pytest.raises(ValueError, match=r"triangle of 8×8 matrices.*squareform"):
        case.fit(rng.standard_normal((203, 28)))
    with pytest.raises(ValueError, match=r"X\[None\]"):
        case.fit().predict(case.X[0])
    X = np.where(case.X > 2.5, np.nan, case.X)
    with pytest.raises(ValueError, match="NaN") as caught:
        case.fit(X)
    scope = {"np": np, "X": X}
    exec(str(caught.value).rpartition(": ")[2], scope)
    assert case.fit(scope["X"]).score(case.X, case.y) > 0.3


@pytest.fixture
def correlations(rng):
    return np.array([np.corrcoef(rng.standard_normal((4, 12))) for _ in range(203)])


@cases(ON_TENSORS)
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_symmetric_matrices_with_a_constant_diagonal(case, correlations, rng, dtype):
    y = 10 * correlations[:, 0, 1] + rng.standard_normal(203)
    X, hollow = correlations.astype(dtype), (correlations * (1 - np.eye(4))).astype(dtype)
    model = case.fit(X, y)
    assert_array_equal(model.coef_, model.coef_.T)
    case.assert_same(model.predict(X), case.fitted(hollow, y))


@cases(EVERY)
def test_too_big_for_memory(case):
    shape = (1_000_000,) if case.X.ndim == 2 else (1000, 1000)
    X, start = np.broadcast_to(np.float32(1), (100_000, *shape)), time.monotonic()
    with pytest.raises(MemoryError, match="GiB"):
        case.fit(X, np.arange(100_000.0))
    assert time.monotonic() - start < 10  # a scan would take minutes


@cases(EVERY)
def test_the_defaults_keep_the_strong_slopes(case):
    assert case.fit().score(case.X, case.y) > 0.3


@pytest.mark.parametrize("rows", [[0], [77], [77, 78], slice(None)])
@pytest.mark.parametrize(
    "model", [qt.SparseLowRankRegressor(), qt.PartialQuantileRegressor(ranks=3)]
)
def test_one_directed_edge_is_not_taken_for_symmetry(model, rows, rng):
    X = rng.standard_normal((300, 5, 5))
    X += X.swapaxes(1, 2)
    y = X[:, 0, 1] + X[:, 1, 1] + rng.standard_normal(300)
    symmetric = model.fit(X, y).coef_
    X[rows, 0, 1] += 1
    directed = model.fit(X, y).coef_
    assert np.array_equal(symmetric, symmetric.T)
    assert not np.array_equal(directed, directed.T)
