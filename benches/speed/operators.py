"""Predictions, and the small public functions. The NumPy baselines do not check their input."""

from functools import partial

import numpy as np
import quantensor as qt
import tensorly
from quantensor import losses, prox, tensor
from sklearn.linear_model import LinearRegression

from benches.speed import problems
from benches.speed.race import Race, Races, fastest, size


def predictions(rng: np.random.Generator) -> Races:
    """Every model but the quadratic one predicts through the same code."""
    table, matrices = problems.linear(rng, 200_000, 20), problems.tensor(rng, 2000, 60, 50)
    for model, (X, y) in [
        (qt.LinearQuantileRegressor(), (table[0][:1], table[1])),
        (qt.LinearQuantileRegressor(), table),
        (qt.LinearQuantileRegressor(), problems.as_fortran(table)),
        (qt.PartialQuantileRegressor(ranks=1), matrices),
        (qt.PartialQuantileRegressor(ranks=1), problems.as_float32(matrices)),
    ]:
        train = rng.standard_normal((100, *X.shape[1:]))
        peer = LinearRegression().fit(train.reshape(100, -1), y[:100])
        rival = fastest("scikit-learn", partial(peer.predict, X.reshape(len(X), -1)))
        yield Race(size(X), partial(model.fit(train, y[:100]).predict, X), rival)
    X, y = table
    model, x = qt.QuadraticRegressor().fit(X[:100], y[:100]), np.column_stack([np.ones(len(X)), X])
    rival = fastest("NumPy", lambda: np.einsum("ij,ij->i", x @ model.coef_, x))
    yield Race(f"quadratic, {size(X)}", partial(model.predict, X), rival)


def _threshold_singular_values(a: np.ndarray, level: float) -> np.ndarray:
    left, values, right = np.linalg.svd(a, full_matrices=False)
    return left * np.maximum(values - level, 0) @ right


def _threshold_rows(a: np.ndarray, level: float) -> np.ndarray:
    return a * np.maximum(1 - level / np.linalg.norm(a, axis=1, keepdims=True), 0)


def _on_matrix(a: np.ndarray) -> Races:
    for ours, argument, baseline in [
        (prox.soft_threshold, 0.5, lambda: a - a.clip(-0.5, 0.5)),
        (prox.check_threshold, 1.0, lambda: a - a.clip(-0.5, 0.5)),
        (prox.ridge_shrink, 0.5, lambda: a / 1.5),
        (prox.group_threshold, 0.5, partial(_threshold_rows, a, 0.5)),
        (prox.singular_value_threshold, 8.0, partial(_threshold_singular_values, a, 8.0)),
        (losses.check_loss, 0.3, lambda: a * (0.3 - (a < 0))),
        (losses.check_subgradient, 0.3, lambda: 0.3 - (a < 0)),
    ]:
        work = f"{ours.__name__}, {size(a)}"
        yield Race(work, partial(ours, a, argument), fastest("NumPy", baseline))


def _on_tensor(a: np.ndarray, factors: list[np.ndarray]) -> Races:
    core, algebra = tensor.tucker_project(a, factors), tensorly.tenalg
    for ours, peer, arguments in [
        (tensor.unfold, tensorly.unfold, (a, 1)),
        (tensor.mode_product, algebra.mode_dot, (a, factors[1].T, 1)),
        (tensor.tucker_project, partial(algebra.multi_mode_dot, transpose=True), (a, factors)),
        (tensor.tucker_expand, algebra.multi_mode_dot, (core, factors)),
    ]:
        rival = fastest("TensorLy", partial(peer, *arguments))
        yield Race(f"{ours.__name__}, {size(a)}", partial(ours, *arguments), rival)


def operators(rng: np.random.Generator) -> Races:
    for shape in (30, 40), (600, 900):
        yield from _on_matrix(rng.standard_normal(shape))
    for shape in (12, 10, 8), (120, 100, 80):
        factors = [rng.standard_normal((length, 4)) for length in shape]
        yield from _on_tensor(rng.standard_normal(shape), factors)
