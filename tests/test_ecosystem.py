"""scikit-learn, data frames, xarray and progress bars."""

import subprocess
import sys

import numpy as np
import pytest
import quantensor as qt
import sklearn
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import _core
from quantensor._dispatch import Engine
from quantensor._estimators.factor import Factored
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.cases import EVERY, ON_TENSORS, ON_VECTORS, cases

# scikit-learn's checks pass flat rows of any width. The first column becomes a 1×1 tensor.
CHECKED = [kind() for kind in ON_VECTORS] + [kind(shape=(1, 1)) for kind in ON_TENSORS]


def inapplicable(estimator):
    """The checks that cannot apply. `test_invariances.py` tests weights on data that suit."""
    if isinstance(estimator, qt.QuadraticRegressor | qt.QuadraticRegressorCV):
        reason = "asks for seven equal digits of two iterative fits with a gap of 1e-4"
    elif isinstance(estimator, Factored):
        reason = "makes 29 unpenalised covariates of 15 distinct rows, which is refused"
    else:
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(CHECKED, expected_failed_checks=inapplicable)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@cases(EVERY)
def test_the_defaults_in_python_are_the_cores(case):
    model = type(case.model)().fit(case.X, case.y)
    splits = [(train.tolist(), test.tolist()) for train, test in KFold().split(case.y)]
    engine = Engine(1, None, None)
    [bare], _ = _core.fit(model._name, [{}], (case.X, case.y, None, None), lambda: splits, engine)
    assert_allclose(bare["coef_"], model.coef_, rtol=0, atol=1e-12)


@cases(ON_TENSORS)
def test_flat_rows_pass_through_a_pipeline_and_a_grid_search(case):
    pipeline = make_pipeline(StandardScaler(), clone(case.model).set_params(shape=(6, 5)))
    grid = {f"{pipeline.steps[1][0]}__fit_intercept": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(case.X.reshape(203, -1), case.y + 20)
    assert list(search.best_params_.values()) == [True]


def test_metadata_is_routed(rng):
    X, z, groups = (
        rng.standard_normal((120, 3, 3)),
        rng.standard_normal((120, 1)),
        np.arange(120) % 6,
    )
    y, extras = X[:, 0, 0] + 9 * z[:, 0], {"covariates": z, "groups": groups}
    with sklearn.config_context(enable_metadata_routing=True):
        model = qt.PartialQuantileRegressor(cv=GroupKFold(2)).set_fit_request(
            covariates=True, groups=True
        )
        model.set_score_request(covariates=True).set_predict_request(covariates=True)
        assert cross_val_score(model, X, y, cv=GroupKFold(3), params=extras).min() > 0.9
        pipeline = make_pipeline(FunctionTransformer(), model).fit(X, y, **extras)
        assert_allclose(pipeline.predict(X, covariates=z), y, atol=0.2)


def test_xarray_labels_are_kept_and_compared(rng):
    coords = {"hour": [1, 2, 3], "sensor": list("abc")}
    X = xr.DataArray(rng.standard_normal((50, 3, 3)), dims=["day", *coords], coords=coords)
    model = qt.SparseLowRankRegressor().fit(X, X[:, 0, 1])
    assert model.mode_labels_ == {"hour": ["1", "2", "3"], "sensor": ["a", "b", "c"]}
    assert_array_equal(model.predict(X), model.predict(X.values))
    assert model.strongest_terms(1)["term"] == ["1, b"]
    for wrong in X.transpose("day", "sensor", "hour"), X[:, :, ::-1]:
        with pytest.raises(ValueError, match="fitted with"):
            model.predict(wrong)


@cases([qt.SparseLowRankRegressor])
def test_the_summary_and_the_progress_bar(case, capsys):
    model = case.model.set_params(quantile=[0.25, 0.5], verbose=1).fit(case.X, case.y)
    assert "2 fits" in capsys.readouterr().err
    titles, _, median = (line.split() for line in str(model.summary()).splitlines())
    row = dict(zip(titles, median, strict=True))
    assert (row["rank"], row["non-zeros"]) == (
        str(model.rank_[1]),
        str(np.count_nonzero(model.coef_[1])),
    )
    assert float(row["dual_gap"]) == pytest.approx(model.dual_gap_[1], rel=1e-3)


def test_importing_loads_no_optional_package():
    script = "import sys, quantensor; print({'matplotlib', 'dask', 'xarray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
