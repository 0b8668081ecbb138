"""The uncertainty of the linear model's coefficients."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from quantensor import _core
from quantensor._docs import documented
from quantensor._estimators.base import Regressor
from quantensor._inference import optional_codes, run_here
from quantensor._table import Table
from quantensor._terms import covariate_names, level_names, variable_names
from quantensor._validate import Array

# From this size on, the core may spend long without looking for Ctrl-C.
_MANY_VALUES = 10**6


class CoefficientInference(Regressor):
    """The methods of `LinearQuantileRegressor` that test its coefficients."""

    fit_intercept: bool
    alpha_l1_: float | Array

    def _coefficient_names(self) -> list[str]:
        return ["intercept"] * self.fit_intercept + variable_names(self) + covariate_names(self)

    def _infer(self, routine: Callable[..., Any], data: tuple[Any, ...], *options: Any) -> Any:
        """`data` holds `X`, `y`, the weights, the covariates and the groups."""
        models, (*given, groups) = self._models(), data
        if np.any(self.alpha_l1_):
            raise ValueError(
                "a penalised fit has no such errors; set alpha_l1=0, or use quantensor.term_tests"
            )
        arrays = self._arrays(*given)
        codes = optional_codes(groups, arrays[1])
        has_intercept, names = bool(self.fit_intercept), self._coefficient_names()
        fitted = self._objective(), models, arrays, codes, has_intercept, names
        return run_here(
            partial(routine, fitted, *options), self.n_jobs, arrays[0].size >= _MANY_VALUES
        )

    @documented
    def covariance(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Array:
        """The sandwich covariance of an unpenalised fit, given the data that it was fitted to.

        For a quantile it is that of R's `summary.rq(se="ker")`, and for the mean it is White's. It
        needs a continuous response and many rows beyond the quantile, so test with
        `coefficient_table`, which does not.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups/dependent

        Returns
        -------
        ndarray of shape (k, k), or (levels, k, k) for a sequence of levels
            For the intercept if there is one, then `coef_`, then `covariate_coef_`.
        """
        matrices = self._infer(_core.covariances, (X, y, sample_weight, covariates, groups))
        return np.array(matrices if self.quantile_.ndim else matrices[0])

    @documented
    def standard_errors(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Array:
        """The roots of the diagonal of `covariance`.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups/dependent

        Returns
        -------
        ndarray of shape (k,), or (levels, k) for a sequence of levels
            For the intercept if there is one, then `coef_`, then `covariate_coef_`.
        """
        matrices = self.covariance(X, y, sample_weight, covariates, groups)
        return np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))

    @documented
    def coefficient_table(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        iid: bool = False,
    ) -> Table:
        """Each coefficient with its rank-score test and 95% interval.

        They hold for counts, extreme levels, rare categories and a spread that depends on `X`. The
        data must be those of the fit, which must have no penalty.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups/dependent
        iid : bool, default=False
            Assume that the errors have the same spread in all rows, as R's `summary.rq` does.

        Returns
        -------
        Table
            The columns are `level`, `term`, `estimate`, `error`, `2.5%`, `97.5%` and `p`. An end of
            an interval is infinite if the data rule out no value on that side. `error` is from
            `standard_errors`, or where ties leave none, the interval's width over 3.92. A constant
            column beside the intercept is left out.

        Examples
        --------
        >>> import numpy as np
        >>> from quantensor import LinearQuantileRegressor
        >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
        >>> y = X[:, 1] + noise[:, 0]
        >>> table = LinearQuantileRegressor().fit(X, y).coefficient_table(X, y)
        >>> table["term"][table["p"] < 0.001].tolist()
        ['x2']
        """
        data = X, y, sample_weight, covariates, groups
        reported, found = self._infer(_core.coefficients, data, bool(iid))
        names = self._coefficient_names()
        rows = [
            [level, names[j], *row]
            for level, own in zip(level_names(self), found, strict=True)
            for j, row in zip(reported, own, strict=True)
        ]
        return Table._from_rows(["level", "term", "estimate", "error", "2.5%", "97.5%", "p"], rows)

    @documented
    def compare_levels(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        method: Literal["rank", "wald"] = "rank",
    ) -> Table:
        """Tests whether the slopes are equal at all the fitted levels: each, and all together.

        They are equal if the columns only shift the response, and leave its spread and shape alone.
        The data must be those of the fit, which must have no penalty.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups/dependent
        method : {"rank", "wald"}, default="rank"
            Rank scores, or the test of R's `anova.rq(se="ker")`, which errs too often with ties, at
            extreme levels and for rare categories.

        Returns
        -------
        Table
            The columns are `term` and `p`. The last row, "all slopes", is the joint test.

        Examples
        --------
        >>> import numpy as np
        >>> from quantensor import LinearQuantileRegressor
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(size=(600, 2))
        >>> y = X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=600)
        >>> table = LinearQuantileRegressor(quantile=[0.2, 0.8]).fit(X, y).compare_levels(X, y)
        >>> table["term"][table["p"] < 0.001].tolist()
        ['x2', 'all slopes']
        """
        data = X, y, sample_weight, covariates, groups
        reported, p_values = self._infer(_core.compare_levels, data, method)
        names = self._coefficient_names()
        return Table({"term": [*(names[j] for j in reported[1:]), "all slopes"], "p": p_values})
