"""The convex fits against the fastest of CVXPY's solvers at equal accuracy, on one thread.

    python -m benches.general_solvers

Each solver runs at the loosest tolerance at which its answer is within 1e-4 of the optimum, and
only its own time counts, not CVXPY's modelling. Our time is the whole of `fit`.
"""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from quantensor.datasets import make_quadratic
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from benches.timing import geometric_mean, print_header, print_row, timed
from tests.reference.convex import Objective, Problem
from tests.support import fit

TOL = 1e-4


def problems() -> Iterator[tuple[str, Problem]]:
    diabetes, digits = load_diabetes(), load_digits()
    x, both = scale(diabetes.data), Objective(alpha_nuclear=0.04, alpha_l1=0.008)
    yield "diabetes, quadratic", Problem("quadratic", x, diabetes.target, both)
    yield "digits, 8×8", Problem("tensor", digits.images, digits.target * 1.0, both)
    for n, p in (400, 25), (600, 45), (5000, 10):
        data = make_quadratic(n, p, random_state=p)
        yield f"quadratic, {n}×{p}", Problem("quadratic", data.X, data.y, both)
    data = make_quadratic(400, 25, random_state=1)
    yield "quadratic lasso, 400×25", Problem("quadratic", data.X, data.y, Objective(alpha_l1=0.02))
    squared = Objective(loss="squared_error", alpha_nuclear=0.2, alpha_l1=0.04)
    yield "squared loss, 400×25", Problem("quadratic", data.X, data.y, squared)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 20, 30))
    y = X[:, :5, :8].sum(axis=(1, 2)) + rng.standard_t(3, 300)
    yield "matrices, 300×20×30", Problem("tensor", X, y, both)


def fastest_peer(problem: Problem, optimum: float) -> tuple[float, str]:
    o, best = problem.objective, (np.inf, "none")
    ladders = {
        "SCS": [{"eps": eps} for eps in (1e-3, 1e-4, 1e-5, 1e-6)],
        "CLARABEL": [{"tol_gap_rel": tol, "tol_feas": tol} for tol in (1e-4, 1e-6, 1e-8)],
        "HIGHS": [{"threads": 1}] if o.loss == "quantile" and not o.alpha_nuclear else [],
    }
    for solver, ladder in ladders.items():
        for options in ladder:
            limit = {"time_limit_secs" if solver == "SCS" else "time_limit": min(best[0], 60.0)}
            threads = {"max_threads": 1} if solver == "CLARABEL" else {}
            try:
                value, seconds = problem.solve(solver, **options, **limit, **threads)
            except cp.SolverError:
                break
            if value <= optimum * (1 + TOL):
                best = min(best, (seconds, solver))
            if seconds >= best[0]:
                break
    return best


def main() -> None:
    print_header("Problem", "Ours, ms", "Fastest peer", "Peer, ms", "Ratio")
    ratios = []
    for name, problem in problems():
        optimum = problem.value_of(fit(problem, tol=1e-7))
        model, seconds = timed(lambda problem=problem: fit(problem, tol=TOL))
        assert problem.value_of(model) <= optimum * (1 + 1.01 * TOL)
        peer_seconds, peer = fastest_peer(problem, optimum)
        ratios.append(peer_seconds / seconds)
        print_row(name, 1000 * seconds, peer, 1000 * peer_seconds, ratios[-1])
    print_row("geometric mean", "", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
