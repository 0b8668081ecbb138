"""Seeded convex problems of every kind, from the ordinary to the nasty."""

import numpy as np

from tests.reference.convex import Objective, Problem, unfold


def _shape(rng, structure):
    order = 1 if structure != "tensor" else rng.choice([2, 2, 2, 3])
    longest = {"linear": 40, "quadratic": 9, "tensor": 9 if order == 2 else 4}[structure]
    return tuple(int(length) for length in rng.integers(1, longest + 1, order))


def _design(rng, n, shape):
    entries = int(np.prod(shape))
    x = rng.standard_normal((n, entries))
    flavour = rng.choice(["plain", "plain", "correlated", "units", "ties", "copies", "offset"])
    condition = 10 ** rng.uniform(0, 12)  # of the Gram matrix
    sizes = np.geomspace(1, condition**-0.5, entries)
    if flavour == "correlated":
        x = (x * sizes) @ np.linalg.qr(rng.standard_normal((entries, entries)))[0]
    elif flavour == "units":
        x *= rng.permutation(sizes) * condition**0.25
    elif flavour == "ties":
        x = x.round()[rng.integers(0, n, n)]
    elif flavour == "copies":
        x = x[:, rng.integers(0, entries, entries)]
        x[:, 0] = rng.choice([0, 7])
    elif flavour == "offset":
        x += 10 ** rng.uniform(0, 2)
    x = x.reshape(n, *shape)
    symmetric = len(shape) == 2 and shape[0] == shape[1] and rng.random() < 0.5
    return x + x.swapaxes(1, 2) if symmetric else x


def _response(rng, tensors):
    flat = tensors.reshape(len(tensors), -1)
    signal = flat @ (rng.standard_normal(flat.shape[1]) * (rng.random(flat.shape[1]) < 0.3))
    y = signal / (signal.std() + 1e-9 * abs(signal).max() or 1)
    y += rng.choice([0.01, 0.3, 1, 3]) * rng.standard_t(3, len(y))
    y -= np.median(y) - rng.choice([0, 3])
    flavours = [y, y, y, y.round(), (y > 0.5) * 1.0, np.maximum(y - 1, 0)]
    return flavours[rng.integers(len(flavours))] * 10.0 ** rng.choice([0, 0, -6, 6])


def _penalise(rng, problem, faint):
    """Strengths from zero to beyond the one that removes every coefficient."""
    o, y, tensors = problem.objective, problem.y, problem.tensors
    ranks = y.argsort().argsort() + 0.5
    slopes = y if o.loss != "quantile" else o.quantile - (ranks < o.quantile * len(y))
    slopes = slopes + 0.1 * rng.standard_normal(len(y)) * abs(slopes).mean()
    score = np.tensordot((slopes - slopes.mean()) / len(y), tensors, 1)
    strength = 10 ** rng.uniform(-18, -3) if faint else 1
    nuclear, l1 = strength * 10 ** rng.uniform(-3, 0.5, 2) * (rng.random(2) < 0.7)
    o.alpha_l1 = l1 * abs(score).max()
    if problem.structure != "linear":
        o.alpha_nuclear = nuclear * np.linalg.norm(unfold(score, 0), 2)
        if rng.random() < 0.2:
            units = 1 if o.loss != "quantile" else y.std() or 1
            o.alpha_l2 = 10 ** rng.uniform(-6, 1) * tensors.var() / units
    o.hierarchical = problem.structure == "quadratic" and bool(rng.random() < 0.2)
    if rng.random() < 0.2:
        weights = rng.choice([0, 0.5, 1, 20], score.shape)
        o.l1_weights = weights + weights.T if problem.structure == "quadratic" else weights


def random_problem(seed, faint=False, tall=False):
    """`faint` penalties are positive, but as small as rounding error. `tall` problems have enough
    rows to be pooled, and half of them have rows of very different sizes.
    """
    rng = np.random.default_rng(seed)
    structure = str(rng.choice(["linear", "quadratic", "quadratic", "tensor", "tensor"]))
    n = int(rng.choice([2000, 6000, 30_000] if tall else [1, 2, 5, 20, 20, 60, 60, 200, 200, 1000]))
    levels = [0.001, 0.02, 0.1, 0.25, 0.5, 0.5, 0.75, 0.9, 0.999]
    objective = Objective(
        quantile=float(rng.choice(levels)),
        loss="quantile" if rng.random() < 0.8 else "squared_error",
        fit_intercept=bool(rng.random() < 0.8),
    )
    problem = Problem(structure, _design(rng, n, _shape(rng, structure)), None, objective)
    if tall and rng.random() < 0.5:
        problem.X = (problem.X.T * np.exp(rng.standard_normal(n))).T
    problem.y = _response(rng, problem.tensors)
    if rng.random() < 0.3:
        whole = rng.integers(0, 4, n) + (np.arange(n) == 0)
        problem.sample_weight = whole if rng.random() < 0.5 else 10 ** rng.uniform(-4, 0, n)
    if rng.random() < 0.3:
        problem.covariates = rng.standard_normal((n, 2)).round(rng.choice([0, 8])) + 5
    _penalise(rng, problem, faint)
    return problem
