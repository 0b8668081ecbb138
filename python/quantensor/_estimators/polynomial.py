"""The quadratic model's coefficient, read as a polynomial."""

import numpy as np

from quantensor._estimators.base import Regressor
from quantensor._validate import Array


class Polynomial(Regressor):
    """A model whose matrix is `(1, x)(1, x)'`."""

    centre_: Array
    centred_coef_: Array

    def _coefficient(self) -> tuple[Array, Array | None]:
        return self.centred_coef_, self.centre_

    @property
    def terms_(self) -> dict[str, float | Array]:
        """The fitted polynomial's constant and its non-zero terms: `x1`, `x1^2`, `x1*x2`, ...

        Variables take the names of a data frame's columns, and otherwise count from 1 as the rows
        of `coef_` do. With several levels, each value has one entry for each.
        """
        self._check_fitted()
        numbered = [f"x{j}" for j in range(1, self.coef_.shape[-1])]
        names = ["", *getattr(self, "feature_names_in_", numbered)]
        coef = np.moveaxis(self.coef_, (-2, -1), (0, 1))
        terms = {"constant": coef[0, 0] + self.intercept_}
        used = np.triu(coef.reshape(len(names), len(names), -1).any(axis=2))
        for j, k in np.argwhere(used):
            if k == 0:
                continue
            name = names[k] if j == 0 else f"{names[j]}^2" if j == k else f"{names[j]}*{names[k]}"
            if name in terms:
                raise ValueError(f"two terms are both called {name!r}; rename that column")
            terms[name] = coef[j, k] if j == k else 2 * coef[j, k]
        return terms
