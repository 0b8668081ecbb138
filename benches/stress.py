"""Fits thousands of random problems, and tries to refute each certificate.

    python -m benches.stress --problems 5000

A certificate is false if a point that Clarabel or a tighter run finds lies below its bound, with
the objective evaluated in NumPy. The exit status is 1 on any fault.
"""

import argparse
import time
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning

from tests.reference.convex import Problem
from tests.reference.random_problems import random_problem
from tests.support import fit

TOL = 1e-4


def rounding(problem: Problem, model: object) -> float:
    """How far two evaluations of the objective can differ, given the terms that cancel."""
    terms = np.tensordot(abs(problem.tensors), abs(model.coef_), model.coef_.ndim)
    error = 1e-12 * (terms + abs(problem.y) + abs(model.intercept_)).max()
    squared = problem.objective.loss != "quantile"
    return (
        error * (error + np.sqrt(2 * model.objective_) if squared else 1) + 1e-9 * model.objective_
    )


def verdict(seed: int, peer: bool, faint: bool, tall: bool) -> tuple[str, float]:
    problem = random_problem(seed, faint, tall)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        try:
            model = fit(problem, tol=TOL)
        except BaseException as error:  # a Rust panic is no Exception
            return f"FAULT: {error!r}", 0.0
        seconds = time.perf_counter() - start
        warned = any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
        rivals = [problem.value_of(fit(problem, tol=TOL * 1e-3, max_iter=3000))]
    if peer:
        try:
            rivals.append(problem.solve()[0])
        except (cp.SolverError, ValueError):
            rivals.append(np.inf)
    slack = rounding(problem, model)
    if not abs(problem.value_of(model) - model.objective_) <= slack:
        return "FAULT: objective_ is not the objective", seconds
    if model.objective_ - model.dual_gap_ > min(rivals) + slack:
        return "FAULT: false certificate", seconds
    if model.dual_gap_ > TOL * model.objective_ + slack and not warned:
        return "FAULT: open gap without a warning", seconds
    return "warned" if warned else "certified", seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true", help="skip Clarabel, which takes longest")
    parser.add_argument("--faint", action="store_true", help="penalties down to rounding error")
    parser.add_argument("--tall", action="store_true", help="2,000 to 30,000 rows")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.problems)
    results = Parallel(n_jobs=-1)(
        delayed(verdict)(seed, not args.no_peer, args.faint, args.tall) for seed in seeds
    )
    for seed, (outcome, seconds) in zip(seeds, results, strict=True):
        if outcome != "certified" or seconds > 1:
            print(f"seed {seed}: {outcome} ({seconds:.2f} s)")
    counts = Counter(outcome for outcome, _ in results)
    print(dict(counts), f"slowest {max(seconds for _, seconds in results):.2f} s")
    raise SystemExit(any(outcome.startswith("FAULT") for outcome in counts))


if __name__ == "__main__":
    main()
