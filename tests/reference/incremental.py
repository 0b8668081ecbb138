"""The loop of Lu, Zhu and Lian, transcribed from its description."""

import numpy as np


def iterates(problem, start, step):
    """Yields the coefficient after each iteration. The paper has no separate intercept."""
    o, tensors, coef = problem.objective, problem.tensors, start
    while True:
        left, values, right = np.linalg.svd(coef, full_matrices=False)
        coef = left * np.maximum(values - step * o.alpha_nuclear, 0) @ right
        coef = np.sign(coef) * np.maximum(abs(coef) - step * o.alpha_l1, 0)
        residuals = problem.y - np.tensordot(tensors, coef)
        slopes = o.quantile - (residuals < 0) if o.loss == "quantile" else residuals
        coef = coef + step * np.tensordot(slopes, tensors, 1) / len(slopes)
        if problem.structure == "quadratic":
            coef = (coef + coef.T) / 2
        yield coef
