"""The factor models, against TensorLy, scikit-learn and their formulas in NumPy."""

import math
from functools import partial

import numpy as np
import quantensor as qt
from quantensor.losses import check_loss
from scipy import linalg
from sklearn.decomposition import PCA
from tensorly import regression

from benches.speed.exact import pyqreg
from benches.speed.problems import as_float32, as_fortran, tensor
from benches.speed.race import Race, Races, fastest, size

SHAPES = (200, 50, 50), (98, 279, 279), (200, 32, 32, 32), (3000, 12, 9)
UNPENALISED = {"alpha_l1": 0, "alpha_fused": 0}


def _times(tensors: np.ndarray, matrix: np.ndarray, axis: int) -> np.ndarray:
    """`matrix` times each fibre along `axis`, with no transposed copy."""
    before, length, after = tensors.shape[:axis], tensors.shape[axis], tensors.shape[axis + 1 :]
    if not after:
        return (tensors.reshape(-1, length) @ matrix.T).reshape(*before, -1)
    return (matrix @ tensors.reshape(math.prod(before), length, -1)).reshape(*before, -1, *after)


def _scatter(tensors: np.ndarray, axis: int, whiteners: dict[int, np.ndarray]) -> np.ndarray:
    """The Gram matrix of the fibres along `axis`, with the other axes whitened."""
    for other in whiteners.keys() - {axis}:
        tensors = _times(tensors, whiteners[other], other)
    slabs = tensors.reshape(math.prod(tensors.shape[:axis]), tensors.shape[axis], -1)
    if slabs.shape[2] == 1:
        slabs = slabs.reshape(1, len(slabs), -1).swapaxes(1, 2)
    return (slabs @ slabs.swapaxes(1, 2)).sum(axis=0)


def _in_numpy(X: np.ndarray, y: np.ndarray, rank: int, envelope: bool) -> None:
    """PQTR at the median, or envelope PLS: BLAS on chunks that stay in cache, Cholesky factors,
    single eigenvectors, and pyqreg2 for the last regression."""
    mean, axes = X.mean(axis=0, dtype=float), range(1, X.ndim)
    chunks = np.array_split(X, min(len(X), 1 + X.size // 2**16))
    covariances, whiteners = dict.fromkeys(axes, 0), {}
    if envelope:
        for axis in [*axes] * 10:
            total = sum(_scatter(chunk - mean, axis, whiteners) for chunk in chunks)
            total /= np.linalg.norm(total)
            if np.linalg.norm(total - covariances[axis]) < 1e-6:
                break
            covariances[axis], whiteners[axis] = total, linalg.inv(np.linalg.cholesky(total))
    else:
        for centred in (chunk - mean for chunk in chunks):
            covariances = {k: total + _scatter(centred, k, {}) for k, total in covariances.items()}
        whiteners = {k: linalg.inv(np.linalg.cholesky(total)) for k, total in covariances.items()}

    scores = y if envelope else np.sign(y - np.median(y))
    cross, cores = np.tensordot(scores - scores.mean(), X, 1)[None], X
    for axis in axes:
        signal = _scatter(cross, axis, whiteners)
        factor, last = np.empty((len(signal), 0)), [len(signal) - 1] * 2
        for _ in range(rank):
            removed = covariances[axis] @ factor
            along = removed if envelope else factor
            dual = np.linalg.solve(along.T @ removed, along.T)
            half = signal - removed @ (dual @ signal)
            leading = linalg.eigh(half - half @ dual.T @ removed.T, subset_by_index=last)[1]
            factor = np.hstack([factor, leading])
        cores = _times(cores, np.linalg.qr(factor)[0].T, axis)
    peer = pyqreg(cores.reshape(len(y), -1), y)
    if envelope:
        np.linalg.lstsq(peer.X, y, rcond=None)
    else:
        peer.fit_ipm(0.5, 1e-6)


def partial_methods(rng: np.random.Generator) -> Races:
    samples = [tensor(rng, *shape) for shape in SHAPES]
    for X, y in (
        *samples,
        as_float32(tensor(rng, 400, 70, 40)),
        as_fortran(tensor(rng, 400, 70, 40)),
    ):
        for name, model, envelope in [
            ("PQTR", qt.PartialQuantileRegressor(ranks=2), False),
            ("envelope PLS", qt.EnvelopePLSRegressor(ranks=2), True),
        ]:
            rival = fastest("NumPy, pyqreg2", partial(_in_numpy, X, y, 2, envelope))
            yield Race(f"{name}, {size(X)}", partial(model.fit, X, y), rival)


def least_squares(rng: np.random.Generator) -> Races:
    ours, quiet = {"loss": "squared_error", **UNPENALISED}, {"random_state": 0, "verbose": 0}
    for X, y in (tensor(rng, *shape) for shape in (*SHAPES, (1500, 24, 30))):
        ranks = [2] * (X.ndim - 1)
        for name, model, peer in [
            ("CP", qt.CPRegressor(rank=2, **ours), regression.CPRegressor(2, **quiet)),
            (
                "Tucker",
                qt.TuckerRegressor(ranks=2, **ours),
                regression.TuckerRegressor(ranks, **quiet),
            ),
        ]:
            fits = [partial(each.fit, X, y) for each in (model, peer)]
            losses = [np.mean((y - fit().predict(X)) ** 2) for fit in fits]
            work = f"{name}, {size(X)}, loss {losses[0] / losses[1]:.2g} of theirs"
            yield Race(work, fits[0], fastest("TensorLy", fits[1]))


def _alternate(X: np.ndarray, y: np.ndarray, rank: int) -> None:
    """Median regressions on each factor in turn, until a sweep gains less than 1e-4."""
    cross = np.tensordot(np.sign(y - np.median(y)), X, 1)
    factor, losses = np.linalg.svd(cross)[2][:rank].T, [np.inf, np.finfo(float).max]
    while losses[-1] < (1 - 1e-4) * losses[-2]:
        for matrices in X, X.transpose(0, 2, 1):
            peer = pyqreg((matrices @ factor).reshape(len(y), -1), y)
            found = peer.fit_ipm(0.5, 1e-6)
            factor = found[1:].reshape(-1, rank)
        losses.append(check_loss(y - peer.X @ found).mean())


def _principal(X: np.ndarray, y: np.ndarray, count: int) -> None:
    """The exact components, as ours are, from the faster decomposition for this shape."""
    flat = X.reshape(len(X), -1)
    solver = "covariance_eigh" if len(flat) > flat.shape[1] else "arpack"
    pyqreg(PCA(count, svd_solver=solver).fit_transform(flat), y).fit_ipm(0.5, 1e-6)


def other_factor_models(rng: np.random.Generator) -> Races:
    for X, y in tensor(rng, 500, 16, 12), tensor(rng, 1500, 40, 50):
        alternating = fastest("pyqreg2, in turn", partial(_alternate, X, y, 2))
        for model in qt.CPRegressor(rank=2), qt.TuckerRegressor(ranks=2):
            ours = partial(model.set_params(**UNPENALISED).fit, X, y)
            yield Race(f"{type(model).__name__}, {size(X)}", ours, alternating)
        rival = fastest("scikit-learn, pyqreg2", partial(_principal, X, y, 10))
        yield Race(
            f"PCARegressor, {size(X)}", partial(qt.PCARegressor(n_components=10).fit, X, y), rival
        )
