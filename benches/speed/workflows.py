"""Work that is made of many fits: levels, searches and resampling."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import quantensor as qt
from mapie.regression import ConformalizedQuantileRegressor
from sklearn.base import clone
from sklearn.linear_model import QuantileRegressor
from sklearn.model_selection import GridSearchCV

from benches.speed.exact import pyqreg
from benches.speed.problems import linear, quadratic, tensor
from benches.speed.race import Race, Races, fastest, size
from tests.reference.convex import Objective, Problem
from tests.reference.incremental import iterates
from tests.support import fit

LEVELS = np.arange(1, 20) / 20


def _name(model: Any, X: np.ndarray) -> str:
    return f"{' '.join(str(model).split())}, {size(X)}"


def _one_by_one(model: Any, X: np.ndarray, y: np.ndarray, levels: Sequence[float]) -> None:
    for level in levels:
        clone(model).set_params(quantile=level).fit(X, y)


def many_levels(rng: np.random.Generator) -> Races:
    for model, (X, y) in [
        (qt.LinearQuantileRegressor(), linear(rng, 2000, 10)),
        (qt.LinearQuantileRegressor(), linear(rng, 100_000, 15)),
        (qt.QuadraticRegressor(), quadratic(rng, 500, 30)),
        (qt.SparseLowRankRegressor(), tensor(rng, 300, 20, 30)),
        (qt.SparseLowRankRegressor(), tensor(rng, 150, 80, 60)),
        (qt.PartialQuantileRegressor(ranks=2), tensor(rng, 200, 50, 50)),
        (qt.PCARegressor(n_components=10), tensor(rng, 500, 30, 30)),
    ]:
        together = partial(clone(model).set_params(quantile=LEVELS).fit, X, y)
        rival = fastest("19 fits", partial(_one_by_one, model, X, y, LEVELS))
        yield Race(_name(model, X), together, rival)


def searches(rng: np.random.Generator) -> Races:
    """The baseline searches the same range with our single fits, and does not refine."""
    for model, single, (X, y) in [
        (qt.LinearQuantileRegressorCV(), qt.LinearQuantileRegressor(), linear(rng, 600, 60)),
        (qt.QuadraticRegressorCV(refine=False), qt.QuadraticRegressor(), quadratic(rng, 500, 30)),
        (qt.QuadraticRegressorCV(), qt.QuadraticRegressor(), quadratic(rng, 500, 30)),
        (qt.SparseLowRankRegressorCV(), qt.SparseLowRankRegressor(), tensor(rng, 300, 20, 30)),
    ]:
        model.fit(X, y)
        grid = {"alpha_nuclear": model.alphas_nuclear_, "alpha_l1": model.alphas_l1_}
        search = GridSearchCV(single, {name: grid[name] for name in grid if name in vars(single)})
        rival = fastest("GridSearchCV", partial(search.fit, X, y))
        yield Race(_name(model, X), partial(model.fit, X, y), rival)
    X, y = tensor(rng, 400, 40, 40)
    for model, grid in [
        (qt.PartialQuantileRegressor(refine=False), {"ranks": range(1, 12)}),
        (qt.EnvelopePLSRegressor(), {"ranks": range(1, 12)}),
        (qt.PCARegressor(), {"n_components": [1, 2, 4, 8, 16, 32, 64, 120]}),
    ]:
        rival = fastest("GridSearchCV", partial(GridSearchCV(model, grid).fit, X, y))
        yield Race(_name(model, X), partial(model.fit, X, y), rival)


def _resample(fit: Any, X: np.ndarray, y: np.ndarray, count: int) -> None:
    for rows in np.random.default_rng(0).integers(len(y), size=(count, len(y))):
        fit(X[rows], y[rows])


def _mapie(X: np.ndarray, y: np.ndarray) -> None:
    model, cut = ConformalizedQuantileRegressor(QuantileRegressor(alpha=0)), 3 * len(y) // 4
    model.fit(X[:cut], y[:cut]).conformalize(X[cut:], y[cut:]).predict_interval(X)


def uncertainty(rng: np.random.Generator) -> Races:
    (X, y), model = linear(rng, 3000, 12), qt.LinearQuantileRegressor()
    yield Race(
        f"conformal, linear, {size(X)}",
        lambda: qt.ConformalInterval(model).fit(X, y).predict(X),
        fastest("MAPIE", partial(_mapie, X, y)),
    )
    yield Race(
        f"fit and sandwich errors, {size(X)}",
        lambda: model.fit(X, y).standard_errors(X, y),
        fastest("pyqreg2", partial(pyqreg(X, y).fit, 0.5)),
    )
    yield Race(
        f"100 resamples, linear, {size(X)}",
        partial(qt.bootstrap, model, X, y, n_resamples=100),
        fastest(
            "pyqreg2", partial(_resample, lambda *rows: pyqreg(*rows).fit_ipm(0.5, 1e-6), X, y, 100)
        ),
    )
    (X, y), model = tensor(rng, 300, 20, 30), qt.SparseLowRankRegressor()
    yield Race(
        f"40 resamples, matrices, {size(X)}",
        partial(qt.bootstrap, model, X, y, n_resamples=40),
        fastest("40 fits", partial(_resample, model.fit, X, y, 40)),
    )


def published_loop(rng: np.random.Generator) -> Races:
    objective = Objective(alpha_nuclear=0.04, alpha_l1=0.008, fit_intercept=False)
    problem = Problem("quadratic", *quadratic(rng, 500, 30), objective)
    options = {"start": np.zeros((31, 31)), "max_iter": 1000, "min_decrease": None}
    yield Race(
        f"1000 steps and the gap, {size(problem.X)}",
        partial(fit, problem, solver="incremental", **options),
        fastest("NumPy", lambda: list(islice(iterates(problem, options["start"], 0.1), 1000))),
    )


def two_cores(rng: np.random.Generator) -> Races:
    matrices = tensor(rng, 300, 20, 30)
    for model, (X, y) in [
        (qt.QuadraticRegressorCV(), quadratic(rng, 500, 40)),
        (qt.SparseLowRankRegressorCV(), matrices),
        (qt.PartialQuantileRegressor(), matrices),
    ]:
        two, one = (partial(clone(model).set_params(n_jobs=jobs).fit, X, y) for jobs in (2, 1))
        yield Race(_name(model, X), two, fastest("one core", one))
    for model, (X, y), count in [
        (qt.SparseLowRankRegressor(), matrices, 60),
        (qt.LinearQuantileRegressor(), linear(rng, 10_000, 20), 200),
    ]:
        resample = partial(qt.bootstrap, model, X, y, n_resamples=count)
        work = f"{count} resamples, {_name(model, X)}"
        yield Race(work, partial(resample, n_jobs=2), fastest("one core", resample))
