"""The uncertainty of the linear model's coefficients."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from quantensor import _core
from quantensor._estimators.base import Regressor
from quantensor._table import Table
from quantensor._terms import covariate_names, variable_names
from quantensor._validate import Array


class CoefficientInference(Regressor):
    """The methods of `LinearQuantileRegressor` that test its coefficients."""

    def standard_errors(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Array:
        """Sandwich standard errors of an unpenalised fit, given the data that it was fitted to.

        They are for the intercept if there is one, then `coef_`, then `covariate_coef_`.
        """
        models, arrays = self._models(), self._arrays(X, y, sample_weight, covariates)
        if np.any(self.alpha_l1_):
            raise ValueError("sandwich standard errors need alpha_l1=0; use quantensor.bootstrap")
        errors = _core.sandwich_errors(self._objective(), models, arrays, self.fit_intercept)
        return np.array(errors) if self.quantile_.ndim else errors[0]

    def coefficient_table(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> Table:
        """Each coefficient with its sandwich standard error, 95% interval and p-value."""
        all_errors = np.atleast_2d(self.standard_errors(X, y, sample_weight, covariates))
        columns, others = variable_names(self), covariate_names(self)
        terms, half_width = ["intercept", *columns, *others][not self.fit_intercept :], ndtri(0.975)
        rows: list[list[object]] = []
        for k, (level, errors) in enumerate(zip(self.quantile_.ravel(), all_errors, strict=True)):
            parts = [self._at(name, k) for name in ("intercept_", "coef_", "covariate_coef_")]
            estimates = np.hstack(parts)[not self.fit_intercept :]
            rows += [
                [level, term, b, s, b - half_width * s, b + half_width * s, 2 * ndtr(-abs(b) / s)]
                for term, b, s in zip(terms, estimates, errors, strict=True)
            ]
        return Table._from_rows(["level", "term", "estimate", "error", "2.5%", "97.5%", "p"], rows)
