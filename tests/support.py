"""Fits the package to a reference problem."""

import quantensor

ESTIMATORS = {
    "linear": quantensor.LinearQuantileRegressor,
    "quadratic": quantensor.QuadraticRegressor,
    "tensor": quantensor.SparseLowRankRegressor,
}


def fit(problem, **parameters):
    model = ESTIMATORS[problem.structure](**problem.parameters() | parameters)
    return model.fit(problem.X, problem.y, problem.sample_weight, problem.covariates)
