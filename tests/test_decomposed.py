"""CP and Tucker regression. They are not convex, so these test recovery and optimal blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import CPRegressor, TuckerRegressor
from quantensor.tensor import tucker_expand, tucker_project

from tests.reference.convex import Objective, Problem, check_loss

UNPENALISED = {"alpha_l1": 0, "alpha_fused": 0}


def planted(rng, shape, n=300, noise=0.1):
    """A coefficient of two outer products of vectors that are constant in pieces."""
    factors = [np.repeat(rng.choice([-1.0, 0, 1, 2], (4, 2)), size // 4, axis=0) for size in shape]
    coef = np.einsum(
        *(part for k, f in enumerate(factors) for part in (f, [k, 9])), range(len(shape))
    )
    X = rng.standard_normal((n, *shape))
    return X, 5 + np.tensordot(X, coef, len(shape)) + noise * rng.standard_t(3, n), coef


def error(model, coef):
    return np.linalg.norm(model.coef_ - coef) / np.linalg.norm(coef)


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
@pytest.mark.parametrize("shape", [(8, 12), (4, 8, 4), (4, 4, 4, 4)])
@pytest.mark.parametrize("model", [CPRegressor(rank=2), TuckerRegressor(ranks=2)], ids=repr)
def test_a_planted_coefficient_is_recovered(rng, model, shape, loss):
    X, y, coef = planted(rng, shape)
    Z = rng.standard_normal((len(y), 1))
    model.set_params(loss=loss, n_init=3, **UNPENALISED).fit(X, y - 2 * Z[:, 0], covariates=Z)
    assert error(model, coef) < 0.02
    assert_allclose([model.intercept_, *model.covariate_coef_], [5, -2], atol=0.05)
    assert_allclose(tucker_expand(model.core_, model.factors_), model.coef_, atol=1e-12)


@pytest.mark.parametrize("kind", [CPRegressor, TuckerRegressor])
def test_ranks_and_penalties_choose_themselves(rng, kind):
    X, y, coef = planted(rng, (16, 20), n=150, noise=1)
    model = kind().fit(X, y)
    assert model.ranks_ == (2, 2)
    assert model.alpha_fused_ > 0
    assert error(model, coef) < 0.05


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
def test_the_fused_penalty_works_with_more_unknowns_than_rows(rng, loss):
    X, coef = rng.standard_normal((120, 160, 3)), np.outer(np.repeat([1, -1, 0, 2], 40), np.ones(3))
    y = np.tensordot(X, coef) + 0.1 * rng.standard_t(3, 120)
    model = CPRegressor(rank=1, loss=loss, alpha_l1=0, alpha_fused=0.01).fit(X, y)
    assert error(model, coef) < 0.1


def test_the_cp_objective_is_the_documented_one(rng):
    X, y, _ = planted(rng, (4, 8, 4))
    model = CPRegressor(rank=2, quantile=0.3, alpha_l1=0.004, alpha_fused=0.002).fit(X, y)
    products = np.einsum("ar,br,cr->rabc", *model.factors_)
    variation = sum(abs(np.diff(products, axis=axis)).sum() for axis in (1, 2, 3))
    loss = check_loss(y - model.predict(X), 0.3).mean()
    assert model.objective_ == pytest.approx(loss + 0.004 * abs(products).sum() + 0.002 * variation)


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
def test_the_cp_lasso_gives_exact_zeros(rng, loss):
    X = rng.standard_normal((300, 9, 8))
    y = X[:, :2, :3].sum(axis=(1, 2)) + 0.1 * rng.standard_normal(300)
    model = CPRegressor(rank=1, loss=loss, alpha_l1=0.1, alpha_fused=0).fit(X, y)
    assert_array_equal(np.argwhere(model.coef_), np.argwhere(np.ones((2, 3))))


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
@pytest.mark.parametrize("alpha_l1", [0, 0.05])
def test_the_tucker_core_is_optimal_for_its_factors(rng, alpha_l1, loss):
    X, y, _ = planted(rng, (8, 8), noise=1)
    model = TuckerRegressor(ranks=(3, 2), quantile=0.7, loss=loss, alpha_l1=alpha_l1, alpha_fused=0)
    model.fit(X, y)
    objective = Objective(quantile=0.7, loss=loss, alpha_l1=alpha_l1)
    problem = Problem("tensor", tucker_project(X, model.factors_), y, objective)
    assert model.objective_ == pytest.approx(problem.value(model.core_, [model.intercept_]))
    assert model.objective_ == pytest.approx(problem.solve()[0], rel=1e-4)


def test_full_ranks_give_the_convex_optimum(rng):
    X, y, _ = planted(rng, (4, 4), noise=1)
    model = TuckerRegressor(ranks=4, quantile=0.2, **UNPENALISED).fit(X, y)
    optimum = Problem("tensor", X, y, Objective(quantile=0.2)).solve_linear_programme()
    assert model.objective_ == pytest.approx(optimum, rel=1e-9)


def test_the_eigenvalue_ratio_ends_when_the_folds_have_no_rows_to_spare(rng):
    X, y, Z = (rng.standard_normal(shape) for shape in ((20, 6, 5), 20, (20, 15)))
    assert TuckerRegressor(ranks="er").fit(X, y, covariates=Z).ranks_ == (1, 1)


def test_many_covariates_are_fitted_beside_the_factors(rng):
    X, y, coef = planted(rng, (8, 8), n=600)
    Z, effects = rng.standard_normal((600, 80)) + X[:, 0, :1], rng.standard_normal(80)
    model = CPRegressor().fit(X, y + Z @ effects, covariates=Z)
    assert error(model, coef) < 0.02
    assert_allclose(model.covariate_coef_, effects, atol=0.05)


@pytest.mark.filterwarnings("ignore:.*still falling")
def test_each_level_takes_its_own_start(rng):
    X, y, _ = planted(rng, (8, 8), noise=1)
    starts, options = rng.standard_normal((2, 8, 8)), {"rank": 2, "max_iter": 1, **UNPENALISED}
    together = CPRegressor(quantile=[0.7, 0.3], start=starts, **options).fit(X, y)
    alone = CPRegressor(quantile=0.3, start=starts[1], **options).fit(X, y)
    assert_array_equal(together.coef_[1], alone.coef_)


def test_more_starts_never_end_higher(rng):
    X, y, _ = planted(rng, (4, 4, 4), n=60, noise=3)
    one, five = (CPRegressor(rank=2, n_init=k, **UNPENALISED).fit(X, y) for k in (1, 5))
    assert five.objective_ <= one.objective_


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": "er"}, "rank"),
        ({"alpha_fused": -1}, "alpha_fused"),
        ({"n_init": 0}, "n_init"),
    ],
)
def test_bad_parameters_are_named(rng, parameters, message):
    with pytest.raises(ValueError, match=message):
        CPRegressor(**parameters).fit(*planted(rng, (4, 4))[:2])


def test_a_search_finishes_its_fit_only_where_the_folds_gain_by_it(rng):
    def is_finished(X, y):
        default, rough = (TuckerRegressor(tol=tol).fit(X, y) for tol in (1e-4, 3e-3))
        return default.n_iter_ > rough.n_iter_

    def dense():
        causes = rng.standard_normal((80, 3))
        X = np.tensordot(causes, rng.standard_normal((3, 30, 30)), 1)
        return X + 2 * rng.standard_normal(X.shape), causes[:, 0] + 0.3 * rng.standard_normal(80)

    assert is_finished(*planted(rng, (32, 32), n=200)[:2])
    assert not all(is_finished(*dense()) for _ in range(4))
