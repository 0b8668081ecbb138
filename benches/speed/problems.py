"""Simulated data of any shape, with heavy tails."""

import numpy as np
from quantensor.datasets import make_quadratic
from quantensor.tensor import tucker_expand

Sample = tuple[np.ndarray, np.ndarray]


def linear(rng: np.random.Generator, n: int, p: int) -> Sample:
    X = rng.standard_normal((n, p))
    return X, X.sum(axis=1) + (1 + abs(X[:, 0])) * rng.standard_t(3, n)


def quadratic(rng: np.random.Generator, n: int, p: int) -> Sample:
    data = make_quadratic(n, p, random_state=int(rng.integers(2**31)))
    return data.X, data.y


def tensor(rng: np.random.Generator, n: int, *shape: int) -> Sample:
    """The coefficient has rank two, and is zero outside a corner."""
    X = rng.standard_normal((n, *shape))
    factors = [rng.standard_normal((d, 2)) * (np.arange(d) <= d / 3)[:, None] for d in shape]
    coef = tucker_expand(rng.standard_normal([2] * len(shape)), factors)
    return X, np.tensordot(X, coef / np.linalg.norm(coef), len(shape)) + 0.3 * rng.standard_t(3, n)


def as_float32(sample: Sample) -> Sample:
    return sample[0].astype(np.float32), sample[1]


def as_fortran(sample: Sample) -> Sample:
    return np.asfortranarray(sample[0]), sample[1]
