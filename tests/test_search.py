"""Cross-validation and refinement of the convex models, and the further penalties."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import (
    LinearQuantileRegressorCV,
    QuadraticRegressor,
    QuadraticRegressorCV,
    SparseLowRankRegressor,
    SparseLowRankRegressorCV,
)
from quantensor.datasets import make_quadratic, make_three_squares
from scipy.stats import norm
from sklearn.model_selection import GroupKFold, KFold

from tests.reference.convex import Objective, Problem, check_loss


def blocks(rng, shape, n=200, noise=1.0):
    coef = np.zeros(shape)
    coef[(slice(3),) * len(shape)] = 1
    X = rng.standard_normal((n, *shape))
    return X, np.tensordot(X, coef, len(shape)) + noise * rng.standard_t(3, n), coef


def test_the_paths_match_separate_fits_to_the_standardised_data(rng):
    X, y, _ = blocks(rng, (6, 5))
    weights, groups = rng.uniform(0.5, 2, 200), np.arange(200) // 50
    nuclear, l1 = [0.3, 0.1], [0.1, 0.03, 0.01]
    search = SparseLowRankRegressorCV(
        alpha_nuclear=nuclear[::-1], alpha_l1=l1, refine=False, cv=GroupKFold(4)
    )
    centred = X - np.average(X, axis=0, weights=weights)
    X = centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))
    search.fit(X, y, weights, groups=groups)
    assert_array_equal(search.alphas_nuclear_, nuclear)
    losses = np.empty((2, 3, 4))
    for i, j in np.ndindex(2, 3):
        model = SparseLowRankRegressor(alpha_nuclear=nuclear[i], alpha_l1=l1[j], standardize=False)
        assert_allclose(search.coef_path_[i, j], model.fit(X, y, weights).coef_, atol=0.04)
        for k, (train, test) in enumerate(GroupKFold(4).split(X, y, groups)):
            residuals = y[test] - model.fit(X[train], y[train], weights[train]).predict(X[test])
            losses[i, j, k] = np.average(check_loss(residuals, 0.5), weights=weights[test])
    # Where the objective is nearly flat, one rough fit can lie well away from the optimum.
    for axes in 2, (0, 1):
        assert_allclose(search.loss_path_.mean(axis=axes), losses.mean(axis=axes), rtol=0.02)


@pytest.mark.parametrize("loss", ["quantile", "squared_error"])
def test_without_refinement_it_is_the_certified_fit_at_the_best_point(rng, loss):
    X, y, _ = blocks(rng, (6, 5))
    search = SparseLowRankRegressorCV(loss=loss, refine=False, standardize=False).fit(X, y)
    i, j = np.unravel_index(search.loss_path_.mean(axis=2).argmin(), search.loss_path_.shape[:2])
    alphas = {"alpha_nuclear": search.alphas_nuclear_[i], "alpha_l1": search.alphas_l1_[j]}
    assert (search.alpha_nuclear_, search.alpha_l1_) == tuple(alphas.values())
    problem = Problem("tensor", X, y, Objective(loss=loss, **alphas))
    assert search.objective_ == pytest.approx(problem.value_of(search))
    assert search.objective_ - search.dual_gap_ <= problem.solve()[0]
    assert search.dual_gap_ <= 1e-4 * search.objective_


def test_the_grid_grows_until_its_best_point_is_inside(rng):
    X, y, _ = blocks(rng, (6, 5))
    weights = np.full((6, 5), 1.0)
    usual, strained = (
        SparseLowRankRegressorCV(refine=False, l1_weights=scale * weights).fit(X, y)
        for scale in (1, 16)
    )
    assert strained.alphas_l1_[-1] < strained.alpha_l1_ < usual.alphas_l1_[-1]
    assert strained.cv_loss_.mean() == pytest.approx(usual.cv_loss_.mean(), rel=0.02)


@pytest.mark.parametrize("shape", [(12, 20), (5, 6, 7)])
def test_refinement_lowers_the_error_and_every_member_is_certified(rng, shape):
    X, y, coef = blocks(rng, shape)
    plain, refined = (SparseLowRankRegressorCV(refine=refine).fit(X, y) for refine in (False, True))
    assert np.linalg.norm(refined.coef_ - coef) < 0.75 * np.linalg.norm(plain.coef_ - coef)
    assert refined.cv_loss_.mean() < plain.cv_loss_.mean()
    assert sum(member["weight"] for member in refined.members_) == pytest.approx(1)
    assert all(member["dual_gap"] <= 1e-4 * member["objective"] for member in refined.members_)


def test_refinement_beats_the_published_error():
    data = make_quadratic(p=30)
    model = QuadraticRegressorCV().fit(data.X, data.y)
    difference = model.coef_ - data.coef
    difference[0, 0] += model.intercept_
    assert np.linalg.norm(difference) < 0.43


def test_a_penalty_that_is_switched_off_stays_off(rng):
    X, y, _ = blocks(rng, (6, 5))
    members = SparseLowRankRegressorCV(alpha_nuclear=0).fit(X, y).members_
    assert all(member["alpha_nuclear"] == member["alpha_l2"] == 0 for member in members)


def test_threads_and_other_levels_do_not_change_the_result(rng):
    X, y, _ = blocks(rng, (6, 5))
    one, two = (SparseLowRankRegressorCV(quantile=[0.8, 0.2], n_jobs=k).fit(X, y) for k in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    assert_array_equal(one.loss_path_[1], two.loss_path_[1])
    assert_allclose((y[:, None] <= one.predict(X)).mean(axis=0), [0.8, 0.2], atol=0.1)


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (SparseLowRankRegressor, (20, 30)),
        (SparseLowRankRegressorCV, (20, 30)),
        (LinearQuantileRegressorCV, (1000,)),
    ],
)
def test_threads_that_share_an_iteration_do_not_change_the_result(rng, kind, shape):
    X, y, _ = blocks(rng, shape, n=150)
    one, three = (kind(quantile=[0.2, 0.5], n_jobs=jobs).fit(X, y) for jobs in (1, 3))
    assert_array_equal(one.predict(X), three.predict(X))


def test_cv_takes_a_count_a_splitter_or_indices(rng):
    X, y, _ = blocks(rng, (8,))
    first, second = (
        LinearQuantileRegressorCV(cv=cv).fit(X, y) for cv in (KFold(3), list(KFold(3).split(X)))
    )
    assert_array_equal(second.coef_, first.coef_)
    assert LinearQuantileRegressorCV(cv=3).fit(X, y).cv_loss_.shape == (3,)
    with pytest.raises(ValueError, match="split"):
        LinearQuantileRegressorCV(cv=[([0, 1], [999])]).fit(X, y)
    with pytest.raises(ValueError, match="alpha_l1"):
        LinearQuantileRegressorCV(alpha_l1=[0.1, -1]).fit(X, y)


def test_the_adaptive_lasso_is_certified_for_its_weights_and_sparser(rng):
    X, y, _ = blocks(rng, (8, 8))
    options = {"alpha_nuclear": 0.02, "alpha_l1": 0.02, "standardize": False}
    first, second = (
        SparseLowRankRegressor(adaptive=flag, **options).fit(X, y) for flag in (False, True)
    )
    large = abs(first.coef_) > 0.05
    products = (second.l1_weights_ * abs(first.coef_))[large]
    assert_allclose(products, products[0])
    objective = Objective(alpha_nuclear=0.02, alpha_l1=0.02, l1_weights=second.l1_weights_)
    assert second.objective_ == pytest.approx(
        Problem("tensor", X, y, objective).solve()[0], rel=1e-4
    )
    assert np.count_nonzero(second.coef_) < np.count_nonzero(first.coef_) / 2


@pytest.mark.parametrize("alpha_nuclear", [0, 0.02])
@pytest.mark.parametrize("p", [8, 40])
def test_the_hierarchy_admits_an_interaction_only_with_its_main_effects(rng, p, alpha_nuclear):
    x = rng.standard_normal((200, p))
    y = 3 * x[:, 0] * x[:, 1] + x[:, 2] + rng.standard_normal(200)
    options = {"alpha_nuclear": alpha_nuclear, "alpha_l1": 0.06, "standardize": False}

    def orphans(hierarchical):
        used = QuadraticRegressor(hierarchical=hierarchical, **options).fit(x, y).coef_ != 0
        assert used[1, 2]
        assert not used[0, 1:].all()
        return np.sum(used[1:, 1:] & ~np.outer(used[0, 1:], used[0, 1:]))

    assert orphans(True) == 0 < orphans(False)


@pytest.mark.parametrize("level", [0.2, 0.5, 0.8])
def test_the_simulations_have_the_quantiles_they_claim(level):
    data = make_quadratic(20_000, 12, quantile=level, noise="t3")
    x = np.column_stack([np.ones(20_000), data.X])
    assert np.mean(data.y <= np.einsum("ij,jk,ik->i", x, data.coef, x)) == pytest.approx(
        level, abs=0.01
    )
    assert np.linalg.matrix_rank(data.coef) == 3
    data = make_three_squares(1500, heterogeneous=True, quantile=level)
    fitted = np.tensordot(data.X, data.coef) + data.covariates @ [-1, 1] + norm.ppf(level)
    assert np.mean(data.y <= fitted) == pytest.approx(level, abs=0.04)


@pytest.mark.parametrize("seed", range(12))
def test_every_point_of_the_path_is_near_its_optimum(seed):
    """While no entry is zero, nothing holds the lasso's step size in place."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((60, 4, 3))
    y = 2 * X[:, 0, :2].sum(axis=1) + rng.standard_t(3, 60)
    grids = {"alpha_nuclear": np.geomspace(0.1, 0.003, 6), "alpha_l1": np.geomspace(0.03, 0.001, 6)}
    options = {"quantile": 0.31, "standardize": False}
    search = SparseLowRankRegressorCV(refine=False, **options, **grids).fit(X, y)
    for coefs, nuclear in zip(search.coef_path_, search.alphas_nuclear_, strict=True):
        model = SparseLowRankRegressor(alpha_nuclear=nuclear, tol=1e-7, **options)
        for coef, exact in zip(coefs, model.path(X, y, alpha_l1=search.alphas_l1_), strict=True):
            residuals = y - np.tensordot(X, coef)
            loss = check_loss(residuals[:, None] - residuals, 0.31).mean(axis=0).min()
            penalty = nuclear * np.linalg.norm(coef, "nuc") + exact.alpha_l1_ * abs(coef).sum()
            assert loss + penalty == pytest.approx(exact.objective_, rel=0.01)
