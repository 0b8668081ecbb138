"""Optima and certificates of the default solver, against Clarabel and HiGHS."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from tests.reference.convex import Objective, Problem, outer_products
from tests.reference.random_problems import random_problem
from tests.support import fit

pytestmark = pytest.mark.filterwarnings("ignore:.*(interpolates|too few).*:UserWarning")


def simulated(structure, n, shape, seed=0, **objective):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, *shape))
    flat = X.reshape(n, -1)
    y = 1 + flat[:, 0] - 2 * flat[:, -1] + flat[:, 0] * flat[:, -1] + rng.standard_t(3, n)
    return Problem(structure, X, y, Objective(**objective))


def assert_certified(problem, model, optimum, tol=1e-4):
    noise = 1e-11 * abs(problem.y).max() ** (1 if problem.objective.loss == "quantile" else 2)
    # Storing the coefficients rounds each of the terms, which may be far larger than their sum.
    terms = np.tensordot(abs(problem.tensors), abs(model.coef_), model.coef_.ndim)
    noise += np.finfo(float).eps * terms.max()
    assert model.objective_ == pytest.approx(problem.value_of(model), rel=1e-8, abs=noise)
    assert model.objective_ - model.dual_gap_ <= optimum * (1 + 1e-9) + noise
    assert model.dual_gap_ <= tol * model.objective_ + noise


PENALTIES = {
    "both": {"alpha_nuclear": 0.1, "alpha_l1": 0.02},
    "nuclear": {"alpha_nuclear": 0.1},
    "lasso": {"alpha_l1": 0.03},
    "ridge": {"alpha_l2": 0.1},
    "all three": {"alpha_nuclear": 0.1, "alpha_l1": 0.02, "alpha_l2": 0.1},
    "neither": {},
    "overwhelming": {"alpha_nuclear": 50, "alpha_l1": 10},
}
# Between them these reach splitting in both its forms, the interior-point method and pooling.
SIZES = {
    "wide matrix": ("tensor", 30, (7, 9)),
    "tall matrix": ("tensor", 900, (4, 3)),
    "order three": ("tensor", 40, (3, 4, 2)),
    "wide quadratic": ("quadratic", 40, (19,)),
    "square quadratic": ("quadratic", 260, (19,)),
    "tall quadratic": ("quadratic", 900, (3,)),
}


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
@pytest.mark.parametrize("penalties", PENALTIES)
@pytest.mark.parametrize("size", SIZES)
def test_every_regime_is_certified(size, penalties, loss):
    problem = simulated(*SIZES[size], quantile=0.3, loss=loss, **PENALTIES[penalties])
    assert_certified(problem, fit(problem), problem.solve()[0])


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
@pytest.mark.parametrize("size", [*SIZES, "linear"])
def test_the_default_scaling_solves_the_problem_in_standard_units(rng, size, loss):
    penalties = PENALTIES["lasso" if size == "linear" else "both"]
    problem = simulated(*SIZES.get(size, ("linear", 80, (12,))), loss=loss, **penalties)
    problem.X = (problem.X - problem.X.mean(axis=0)) / problem.X.std(axis=0)
    shape = problem.X.shape[1:]
    units = reduce(np.multiply.outer, [10 ** rng.uniform(-3, 3, length) for length in shape])
    raw = replace(problem, X=(problem.X + rng.uniform(-5, 5, shape)) * units)
    model, optimum = fit(raw, standardize=True), problem.solve()[0]
    assert model.objective_ - model.dual_gap_ <= optimum * (1 + 1e-8)
    assert model.objective_ == pytest.approx(optimum, rel=1e-4)

    # The objective is also that of the model as it is returned, in the units of the data.
    if problem.structure == "quadratic":
        design = problem.tensors.reshape(len(problem.y), -1)
        change = (
            np.linalg.pinv(np.c_[np.ones(len(raw.y)), problem.X])
            @ np.c_[np.ones(len(raw.y)), raw.X]
        )
        coef = change @ model.coef_ @ change.T
    else:
        design, coef = problem.X.reshape(len(problem.y), -1), model.coef_ * units
    intercept = np.mean(model.predict(raw.X) - design @ coef.ravel())
    assert problem.value(coef, [intercept]) == pytest.approx(model.objective_, rel=1e-6)


@pytest.mark.parametrize("seed", [*range(60), 226, 248, 332, 505, 1057, 1677, 3817])
def test_random_problems_are_certified(seed):
    problem = random_problem(seed)
    assert_certified(problem, fit(problem), problem.solve()[0])


@pytest.mark.parametrize("size", ["wide matrix", "tall matrix", "wide quadratic"])
def test_a_tight_tolerance_is_reached(size):
    problem = simulated(*SIZES[size], **PENALTIES["both"])
    assert_certified(problem, fit(problem, tol=1e-8), problem.solve()[0], tol=1e-8)


@pytest.mark.parametrize("penalty", ["alpha_l1", "alpha_nuclear"])
def test_a_penalty_as_small_as_rounding_is_certified(penalty):
    problem = simulated(*SIZES["tall matrix"], **{penalty: 1e-18})
    optimum = simulated(*SIZES["tall matrix"]).solve_linear_programme()
    assert_certified(problem, fit(problem), optimum)


@pytest.mark.parametrize("max_iter", [1, 3])
@pytest.mark.parametrize("penalties", ["both", "lasso"])
@pytest.mark.parametrize("size", ["wide quadratic", "tall matrix"])
def test_an_early_stop_warns_and_its_bound_still_holds(size, penalties, max_iter):
    problem = simulated(*SIZES[size], **PENALTIES[penalties])
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = fit(problem, max_iter=max_iter)
    assert model.n_iter_ <= max_iter
    assert_certified(problem, model, problem.solve()[0], tol=1)


@pytest.mark.parametrize("alpha_l1", [0, 0.02])
@pytest.mark.parametrize("flaw", ["none", "ties", "collinear"])
@pytest.mark.parametrize(("n", "p"), [(60, 8), (3000, 6), (40, 300)])
def test_linear_programmes_are_exact(n, p, flaw, alpha_l1):
    problem = simulated("linear", n, (p,), quantile=0.7, alpha_l1=alpha_l1)
    if flaw == "ties":
        problem.X, problem.y = problem.X.round(), problem.y.round()
    elif flaw == "collinear":
        problem.X[:, 1], problem.X[:, 2] = problem.X[:, 0], problem.X[:, 0] - problem.X[:, -1]
    model = fit(problem)
    assert_certified(problem, model, problem.solve_linear_programme(), tol=1e-9)

    # A vertex interpolates as many rows as its columns have rank.
    used = np.column_stack([np.ones(n), problem.X[:, model.coef_ != 0]])
    interpolated = abs(problem.y - model.predict(problem.X)) < 1e-10
    assert np.linalg.matrix_rank(used[interpolated]) == np.linalg.matrix_rank(used)


@pytest.mark.parametrize("penalties", ["both", "lasso", "all three"])
@pytest.mark.parametrize(("n", "p"), [(50, 20), (700, 4), (300, 40)])
def test_the_implicit_design_matches_its_dense_twin(rng, n, p, penalties):
    implicit = simulated("quadratic", n, (p,), **PENALTIES[penalties])
    implicit.sample_weight, implicit.covariates = rng.uniform(0, 1, n), rng.normal(size=(n, 2))
    matrices = outer_products(implicit.X)
    dense = Problem(**vars(implicit) | {"structure": "tensor", "X": matrices})
    first, second = fit(implicit, tol=1e-6), fit(dense, tol=1e-6)
    assert first.objective_ == pytest.approx(second.objective_, rel=1e-6)
    assert_allclose(first.coef_, second.coef_, atol=5e-3)
    assert_allclose(
        first.predict(implicit.X, implicit.covariates),
        np.tensordot(matrices, first.coef_)
        + implicit.free_columns @ np.r_[first.intercept_, first.covariate_coef_],
    )


@pytest.mark.parametrize("size", ["tall matrix", "wide quadratic"])
def test_zeros_and_rank_are_exact(size):
    assert (fit(simulated(*SIZES[size], alpha_nuclear=0.02, alpha_l1=0.1)).coef_ == 0).mean() > 0.5
    model = fit(simulated(*SIZES[size], alpha_nuclear=0.2))
    assert 0 < model.rank_ < min(model.coef_.shape)
    assert model.rank_ == np.linalg.matrix_rank(model.coef_)
    empty = fit(simulated(*SIZES[size], **PENALTIES["overwhelming"]))
    assert empty.rank_ == 0
    assert not empty.coef_.any()


@pytest.mark.parametrize("penalties", ["both", "lasso", "neither"])
@pytest.mark.parametrize("size", ["square quadratic", "tall matrix"])
def test_an_outlier_does_not_loosen_the_fit(size, penalties):
    near, far = (simulated(*SIZES[size], **PENALTIES[penalties]) for _ in range(2))
    near.y[0], far.y[0] = 1e3, 1e12
    if penalties == "neither" and size == "square quadratic":
        near.X = far.X = near.X[:, :5]  # or the fit would pass through the outlier
    model, reference = fit(far), fit(near, tol=1e-7)
    typical = reference.objective_ - 1e3 / 2 / len(near.y)
    assert near.value_of(model) - reference.objective_ <= 3e-4 * typical


@pytest.mark.parametrize(("structure", "p"), [("linear", 30), ("quadratic", 7)])
def test_a_warm_start_from_the_optimum_saves_steps(structure, p):
    problem = simulated(structure, 150, (p,), alpha_l1=0.02)
    cold = fit(problem, standardize=True)
    warm = fit(problem, standardize=True, start=cold.coef_)
    assert warm.objective_ == pytest.approx(cold.objective_, rel=1e-12)
    assert warm.n_iter_ < cold.n_iter_


@pytest.mark.parametrize("penalties", ["neither", "lasso", "both"])
def test_very_tall_data_with_a_rare_column(penalties):
    problem = simulated("tensor", 6000, (2, 2), quantile=0.9, **PENALTIES[penalties])
    problem.X[3:, 1, 0] = 0  # a sample is likely to miss these rows
    optimum = problem.solve()[0] if penalties == "both" else problem.solve_linear_programme()
    assert_certified(problem, fit(problem), optimum)


@pytest.mark.parametrize("structure", ["linear", "quadratic"])
def test_a_lasso_path_is_exact_at_every_value(structure):
    problem, alphas = simulated(structure, 150, (7,), quantile=0.8), np.geomspace(0.3, 0.002, 8)
    fits = fit(problem).path(problem.X, problem.y, alpha_l1=alphas)
    for alpha, model in zip(alphas, fits, strict=True):
        problem.objective.alpha_l1 = alpha
        assert model.alpha_l1 == model.alpha_l1_ == alpha
        assert problem.value_of(model) == pytest.approx(problem.solve_linear_programme(), rel=1e-8)


def test_a_path_moves_two_penalties_at_several_levels():
    problem, levels = simulated("tensor", 80, (4, 5)), [0.7, 0.2]
    model = fit(problem, quantile=levels)
    for step in model.path(problem.X, problem.y, alpha_nuclear=[0.2, 0.05], alpha_l1=0.01):
        for level, objective in zip(levels, step.objective_, strict=True):
            problem.objective = Objective(level, alpha_nuclear=step.alpha_nuclear, alpha_l1=0.01)
            assert objective == pytest.approx(problem.solve()[0], rel=1e-4)
    for mistake in {}, {"tol": [1]}, {"alpha_l1": []}, {"alpha_l1": [0.1, -1]}:
        with pytest.raises(ValueError, match=r"path|alpha_l1"):
            model.path(problem.X, problem.y, **mistake)


TALL_DESIGNS = {
    "powers": lambda x: x[:, :1] ** np.arange(1, 7),
    "rare groups": lambda x: np.column_stack([x, x[:, :2] > 3, x[:, 2] < -3.3]),
    "heavy tails": lambda x: x / x[::-1],
    "collinear": lambda x: np.column_stack([x, x[:, 0] - x[:, 1], np.ones(len(x))]),
}


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("quantile", [0.004, 0.5, 0.9])
@pytest.mark.parametrize("design", TALL_DESIGNS)
def test_tall_unpenalised_fits_are_exact(design, quantile, rounded):
    problem = simulated("linear", 4000, (3,), quantile=quantile)
    problem.X, problem.y = TALL_DESIGNS[design](problem.X), problem.y.round(0 if rounded else 15)
    assert problem.value_of(fit(problem)) == pytest.approx(
        problem.solve_linear_programme(), rel=1e-8
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("alpha_l1", [0.0, 1e-3])
def test_tall_fits_are_exact_when_pooled_rows_lie_far_out(alpha_l1, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((3000, 4))
    y = X @ (100 * rng.standard_normal(4)) + rng.standard_cauchy(3000)
    y[:3] = 1e9
    problem = Problem("linear", X, y, Objective([0.05, 0.99][seed % 2], alpha_l1=alpha_l1))
    assert problem.value_of(fit(problem)) == pytest.approx(
        problem.solve_linear_programme(), abs=1e-5
    )
