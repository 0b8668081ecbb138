"""The quadratic model's coefficient, read as a polynomial."""

from typing import Any

import numpy as np

from quantensor._estimators.base import Regressor
from quantensor._validate import Array


def _doubled(coef: Array) -> Array:
    """An entry off the diagonal appears twice in the polynomial."""
    return coef * (2 - np.eye(coef.shape[-1]))


class Polynomial(Regressor):
    """A model whose matrix is `(1, x)(1, x)'`."""

    centre_: Array
    centred_coef_: Array

    def _coefficient(self) -> tuple[Array, Array | None]:
        return self.centred_coef_, self.centre_

    def _unknowns(self, shape: tuple[int, ...]) -> int:
        return super()._unknowns(shape) ** 2 // 2

    def _variable_names(self) -> list[str]:
        numbered = [f"x{j}" for j in range(1, self.coef_.shape[-1])]
        return list(getattr(self, "feature_names_in_", numbered))

    def _named(self, values: Array) -> dict[str, Any]:
        """The terms but the constant that are not zero, from matrices along the last two axes."""
        names = ["", *self._variable_names()]
        values = np.moveaxis(values, (-2, -1), (0, 1))
        used = np.triu(values.reshape(len(names), len(names), -1).any(axis=2))
        used[0, 0], terms = False, {}
        for j, k in np.argwhere(used):
            name = names[k] if j == 0 else f"{names[j]}^2" if j == k else f"{names[j]}*{names[k]}"
            if name in terms or name == "constant":
                raise ValueError(f"two terms are both called {name!r}; rename that column")
            terms[name] = values[j, k]
        return terms

    @property
    def terms_(self) -> dict[str, float | Array]:
        """The fitted polynomial's constant and its non-zero terms: `x1`, `x1^2`, `x1*x2`, ...

        Variables take the names of a data frame's columns, and otherwise count from 1 as the rows
        of `coef_` do. With several levels, each value has one entry for each.
        """
        self._check_fitted()
        return {"constant": self.coef_[..., 0, 0] + self.intercept_} | self._named(
            _doubled(self.coef_)
        )

    def _effects(self, level: int) -> Array:
        self._check_fitted()
        scales = np.r_[1, self._at("scale_", level)]
        return _doubled(self._at("centred_coef_", level) * np.outer(scales, scales))

    def _terms(self, level: int) -> list[tuple[str, float]]:
        return list(self._named(self._effects(level)).items())
