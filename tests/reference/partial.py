"""PQTR and envelope PLS from their formulas, with every array written out."""

import numpy as np
from scipy.optimize import linprog

from tests.reference.convex import unfold


def times(tensor, matrix, axis):
    return np.moveaxis(np.tensordot(matrix, tensor, (1, axis)), 0, axis)


def inverse_root(covariance):
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * values.max()
    return vectors[:, kept] / np.sqrt(values[kept]) @ vectors[:, kept].T


def whitened_gram(tensors, covariances, mode):
    """The sum over axis 0 of each unfolding times its transpose, with the other modes whitened."""
    for other, covariance in enumerate(covariances):
        if other != mode:
            tensors = times(tensors, inverse_root(covariance), other + 1)
    unfolded = unfold(tensors, mode + 1)
    return unfolded @ unfolded.T


def regress(columns, y, quantile):
    """The intercept and the slopes, by the primal linear programme or by least squares."""
    design, n = np.column_stack([np.ones(len(y)), columns]), len(y)
    if quantile is None:
        return np.linalg.lstsq(design, y, rcond=1e-10)[0]
    cost = np.r_[np.zeros(design.shape[1]), np.full(n, quantile), np.full(n, 1 - quantile)]
    bounds = [(None, None)] * design.shape[1] + [(0, None)] * (2 * n)
    equalities = np.hstack([design, np.eye(n), -np.eye(n)])
    found = linprog(cost, A_eq=equalities, b_eq=y, bounds=bounds).x[: design.shape[1]]
    return np.linalg.lstsq(design, design @ found, rcond=1e-10)[0]  # duplicates share their slope


def covariances_of(centred, method):
    modes = range(centred.ndim - 1)
    if method != "envelope":
        return [whitened_gram(centred, [], mode) for mode in modes]
    covariances = [np.eye(size) for size in centred.shape[1:]]
    for mode in [*modes] * 10:
        updated = whitened_gram(centred, covariances, mode)
        updated /= np.linalg.norm(updated)
        change, covariances[mode] = np.linalg.norm(updated - covariances[mode]), updated
        if change < 1e-6:
            break
    return covariances


def directions(signal, covariance, rank, method):
    if method == "eigen":
        return np.linalg.eigh(signal)[1][:, ::-1][:, :rank]
    factor, projector = np.empty((len(signal), 0)), np.eye(len(signal))
    for _ in range(rank):
        leading = np.linalg.eigh(projector @ signal @ projector.T)[1][:, -1]
        factor = np.column_stack([factor, leading])
        removed = covariance @ factor
        along = factor if method == "deflation" else removed
        projector = np.eye(len(signal)) - removed @ np.linalg.inv(along.T @ removed) @ along.T
    return np.linalg.qr(factor)[0]


def signals(X, y, Z, quantile, method):
    first = regress(Z, y, quantile)
    residuals = y - first[0] - Z @ first[1:]
    scores = residuals if quantile is None else quantile - (residuals < -1e-9)
    centred = X - X.mean(axis=0)
    cross, covariances = np.tensordot(scores, centred, 1), covariances_of(centred, method)
    whitening = [] if method == "eigen" else covariances
    return [whitened_gram(cross[None], whitening, k) for k in range(cross.ndim)], covariances


def fit(X, y, Z, quantile, ranks, method, symmetric=False):
    """The coefficient, and the intercept followed by the covariates' coefficients."""
    parts = zip(*signals(X, y, Z, quantile, method), ranks, strict=True)
    factors = [directions(*part, method) for part in parts]
    factors = factors[1:] * 2 if symmetric else factors
    cores = X
    for mode, factor in enumerate(factors):
        cores = times(cores, factor.T, mode + 1)
    found = regress(np.column_stack([Z, cores.reshape(len(y), -1)]), y, quantile)
    coef = found[1 + Z.shape[1] :].reshape(ranks)
    for mode, factor in enumerate(factors):
        coef = times(coef, factor, mode)
    return coef, found[: 1 + Z.shape[1]]
