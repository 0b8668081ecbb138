"""scikit-learn, data frames, xarray and progress bars."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
import sklearn
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from quantensor import _core
from quantensor._dispatch import Engine
from quantensor._validate import dense
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.cases import EVERY, ON_TENSORS, ON_VECTORS, SMOOTH, cases


class Folding:
    """scikit-learn's checks pass flat rows of any width. Each becomes its squarest matrix."""

    def _arrange(self, X, z):
        first, others = super()._arrange(X, z)
        x = np.column_stack([first[:, 0], dense(others)])
        rows = max(k for k in range(1, math.isqrt(x.shape[1]) + 1) if x.shape[1] % k == 0)
        return x.reshape(len(x), rows, -1), None


# At module level, since one check pickles them.
FOLDING = {f"Folding{kind.__name__}": kind for kind in ON_TENSORS}
globals().update(
    {name: type(name, (Folding, kind), {"__module__": __name__}) for name, kind in FOLDING.items()}
)
CHECKED = [kind() for kind in [*ON_VECTORS, SMOOTH]] + [
    globals()[name](shape=(1, 1)) for name in FOLDING
]


def inapplicable(estimator):
    """`test_invariances.py` tests repeated rows at given penalties, where they do apply."""
    reason = "weights are relative, so repeating a row gives an automatic choice more rows"
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return {} if type(estimator) is qt.LinearQuantileRegressor else dict.fromkeys(checks, reason)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(CHECKED, expected_failed_checks=inapplicable)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@cases([*EVERY, SMOOTH])
def test_the_defaults_in_python_are_the_cores(case):
    model = type(case.model)().fit(case.X, case.y)
    arrays, engine = (case.X, case.y, None, None), Engine(1, None, None)
    [bare], _ = _core.fit(model._name, [{}], arrays, list, engine)
    assert_equal({name: getattr(model, name) for name in bare}, bare)


def test_a_parameter_that_the_core_does_not_know_is_refused(rng):
    arrays = rng.standard_normal((20, 2)), rng.standard_normal(20), None, None
    with pytest.raises(ValueError, match="alpha_11"):
        _core.fit("LinearQuantileRegressor", [{"alpha_11": 1}], arrays, list, Engine(1, None, None))


def test_a_subclass_may_have_parameters_of_its_own(rng):
    class Noted(qt.LinearQuantileRegressor):
        def __init__(self, note="", quantile=0.5):
            super().__init__(quantile=quantile)
            self.note = note

    X = rng.standard_normal((50, 2))
    assert_allclose(clone(Noted("pilot", 0.3)).fit(X, X @ [1, 2]).coef_, [1, 2])


@cases(ON_TENSORS)
def test_flat_rows_pass_through_a_pipeline_and_a_grid_search(case):
    pipeline = make_pipeline(StandardScaler(), clone(case.model).set_params(shape=(6, 5)))
    grid = {f"{pipeline.steps[1][0]}__fit_intercept": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(case.X.reshape(203, -1), case.y + 20)
    assert list(search.best_params_.values()) == [True]


@pytest.fixture
def adjusted(rng):
    X, z = rng.standard_normal((120, 3, 3)), rng.standard_normal((120, 1))
    return X, X[:, 0, 0] + 9 * z[:, 0], z


def test_metadata_is_routed_without_being_requested(adjusted):
    X, y, z = adjusted
    extras = {"covariates": z, "groups": np.arange(120) % 6}
    model = qt.PartialQuantileRegressor(cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(model, X, y, cv=GroupKFold(3), params=extras).min() > 0.9
        pipeline = make_pipeline(FunctionTransformer(), model).fit(X, y, **extras)
        assert_allclose(pipeline.predict(X, covariates=z), y, atol=0.2)
        search = GridSearchCV(model, {"ranks": [1, 2]}, cv=2)
        assert search.fit(X, y, **extras).cv_results_["mean_test_score"].min() > 0.9


@pytest.mark.parametrize(
    ("routing", "scoring"), [(False, None), (False, "r2"), (True, "neg_mean_absolute_error")]
)
def test_a_search_that_would_score_without_covariates_fails_clearly(adjusted, routing, scoring):
    X, y, z = adjusted
    search = GridSearchCV(qt.PartialQuantileRegressor(), {"ranks": [1, 2]}, scoring=scoring)
    with (
        sklearn.config_context(enable_metadata_routing=routing),
        pytest.raises(ValueError, match="enable_metadata_routing=True"),
    ):
        search.fit(X, y, covariates=z)


def test_a_splitter_sees_x_as_it_was_given(rng):
    class ByYear:
        def split(self, X, y, groups):
            yield np.flatnonzero(X["year"] < 2), np.flatnonzero(X["year"] >= 2)

    frame = pd.DataFrame({"year": np.arange(90) % 3, "dose": rng.standard_normal(90)})
    model = qt.LinearQuantileRegressorCV(cv=ByYear()).fit(frame, frame.dose + rng.normal(size=90))
    assert model.cv_loss_.shape == (1,)


def test_the_default_folds_suit_a_few_groups(adjusted):
    X, y, _ = adjusted
    assert qt.PCARegressor().fit(X, y, groups=np.arange(120) % 3).cv_loss_.shape == (3,)


def test_groups_with_missing_labels_and_spent_splits_are_refused(adjusted):
    X, y, _ = adjusted
    with pytest.raises(ValueError, match="groups has missing"):
        qt.PartialQuantileRegressor().fit(X, y, groups=["a", "b", None] * 40)
    with pytest.raises(ValueError, match="no split"):
        qt.PartialQuantileRegressor(cv=iter([])).fit(X, y)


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
    model = case.model.set_params(quantile=[0.25, 0.5], alpha_l1=0.02, alpha_nuclear=0.05)
    model.set_params(verbose=1).fit(case.X, case.y)
    assert "2 fits" in capsys.readouterr().err
    titles, _, median = (line.split() for line in str(model.summary()).splitlines())
    row = dict(zip(titles, median, strict=True))
    assert (row["rank"], row["non-zeros"]) == (
        str(model.rank_[1]),
        str(np.count_nonzero(model.coef_[1])),
    )
    assert float(row["dual_gap"]) == pytest.approx(model.dual_gap_[1], rel=1e-3)


def test_importing_loads_no_optional_package():
    optional = {"matplotlib", "dask", "xarray", "polars"}
    script = f"import sys, quantensor; print({optional} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
