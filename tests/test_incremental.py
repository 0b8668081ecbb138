"""The published loop against its NumPy transcription."""

from itertools import islice, pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from tests.reference.convex import Objective, Problem
from tests.reference.incremental import iterates
from tests.support import fit

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NO_INTERCEPT = np.empty(0)


@pytest.fixture(params=["tensor", "quadratic"])
def case(request, rng):
    """A problem as the paper states it, and a start."""
    X = rng.standard_normal((80, 5, 4) if request.param == "tensor" else (80, 4))
    objective = Objective(quantile=0.3, alpha_nuclear=0.05, alpha_l1=0.02, fit_intercept=False)
    problem = Problem(request.param, X, None, objective)
    problem.y = 2 * problem.tensors[:, 1, 2] + rng.standard_normal(80)
    start = rng.standard_normal(problem.tensors.shape[1:])
    return problem, start if request.param == "tensor" else (start + start.T) / 2


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
@pytest.mark.parametrize("step", [0.1, 0.03])
def test_every_iterate_matches(case, step, loss):
    problem, start = case
    problem.objective.loss = loss
    options = {"solver": "incremental", "start": start, "step_size": step, "min_decrease": -np.inf}
    for count, expected in enumerate(islice(iterates(problem, start, step), 25), 1):
        assert_allclose(fit(problem, max_iter=count, **options).coef_, expected, atol=1e-11)


def test_it_stops_by_the_published_rule_and_reports_its_real_gap(case):
    problem, start = case
    path = [start, *islice(iterates(problem, start, 0.1), 2000)]
    values = [problem.value(coef, NO_INTERCEPT) for coef in path]
    last = next(k for k, (old, new) in enumerate(pairwise(values), 1) if old - new < 1e-5)
    with pytest.warns(ConvergenceWarning):
        model = fit(problem, solver="incremental", start=start)
    assert model.n_iter_ == last
    assert model.objective_ == pytest.approx(values[last])
    excess = model.objective_ - problem.solve()[0]
    assert excess <= model.dual_gap_ <= excess + 1e-4 * model.objective_


@pytest.mark.parametrize("units", [1, 1e4])
def test_the_adaptive_step_gets_close_in_any_units(case, units):
    problem, _ = case
    problem.y, problem.objective.fit_intercept = problem.y * units, True
    model = fit(problem, solver="incremental", step_size="adaptive", max_iter=5000)
    assert problem.value_of(model) <= 1.01 * problem.solve()[0]


def test_the_random_start_is_standard_normal_and_follows_its_seed(rng):
    problem = Problem("tensor", rng.standard_normal((5, 40, 50)), np.ones(5), Objective(alpha_l1=1))
    options = {"solver": "incremental", "step_size": 1e-12, "max_iter": 1}
    first, again, other = (fit(problem, random_state=seed, **options).coef_ for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.1
    assert_allclose([first.mean(), first.std()], [0, 1], atol=0.1)


def test_divergence_is_an_error(case):
    problem, _ = case
    problem.objective.loss = "squared_error"
    with pytest.raises(ValueError, match="step_size"):
        fit(problem, solver="incremental", step_size=50, min_decrease=None)
