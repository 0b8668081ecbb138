"""The convex fits against the fastest of CVXPY's solvers, at equal accuracy.

Each solver runs at the loosest tolerance at which its answer is within 1e-4 of the optimum, and
only its own time counts, not CVXPY's modelling. Our time is the whole of `fit`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale

from benches.speed.problems import as_float32, as_fortran, quadratic, tensor
from benches.speed.race import Race, Races, size
from tests.reference.convex import Objective, Problem
from tests.support import fit

TOL = 1e-4
BOTH = Objective(alpha_nuclear=0.04, alpha_l1=0.008)


def _problems(rng: np.random.Generator) -> Iterator[tuple[str, Problem]]:
    diabetes, digits = load_diabetes(), load_digits()
    yield "diabetes, quadratic", Problem("quadratic", scale(diabetes.data), diabetes.target, BOTH)
    yield "digits", Problem("tensor", digits.images, digits.target * 1.0, BOTH)
    for n, p in (400, 25), (600, 45), (5000, 10):
        yield "quadratic", Problem("quadratic", *quadratic(rng, n, p), BOTH)
    for name, objective in {
        "lasso": Objective(alpha_l1=0.02),
        "hierarchical": replace(BOTH, hierarchical=True),
        "with a ridge": replace(BOTH, alpha_l2=0.05),
        "squared loss": Objective(loss="squared_error", alpha_nuclear=0.2, alpha_l1=0.04),
    }.items():
        yield f"quadratic, {name}", Problem("quadratic", *quadratic(rng, 400, 25), objective)
    yield "matrices", Problem("tensor", *as_float32(tensor(rng, 300, 20, 30)), BOTH)
    yield "matrices", Problem("tensor", *as_fortran(tensor(rng, 700, 18, 14)), BOTH)
    yield "overlapped norm", Problem("tensor", *tensor(rng, 200, 7, 6, 8), BOTH)


def _fastest_solver(problem: Problem) -> tuple[float, str]:
    enough = problem.value_of(fit(problem, tol=1e-7)) * (1 + 1.01 * TOL)
    assert problem.value_of(fit(problem, tol=TOL)) <= enough
    o, best = problem.objective, (np.inf, "none")
    ladders = {
        "SCS": [{"eps": eps} for eps in (1e-3, 1e-4, 1e-5, 1e-6)],
        "HiGHS": [{"threads": 1}] if o.loss == "quantile" and not o.alpha_nuclear else [],
        "Clarabel": [
            {"tol_gap_rel": tol, "tol_feas": tol, "max_threads": 1} for tol in (1e-4, 1e-6, 1e-8)
        ],
    }
    for solver, ladder in ladders.items():
        for options in ladder:
            limit = {"time_limit_secs" if solver == "SCS" else "time_limit": min(best[0], 60.0)}
            try:
                value, seconds = problem.solve(solver.upper(), **options, **limit)
            except cp.SolverError:
                break
            if value <= enough:
                best = min(best, (seconds, solver))
            if seconds >= best[0]:
                break
    return best


def general_solvers(rng: np.random.Generator) -> Races:
    for name, problem in _problems(rng):
        ours = partial(fit, problem, tol=TOL)
        yield Race(f"{name}, {size(problem.X)}", ours, partial(_fastest_solver, problem))
