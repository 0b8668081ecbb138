"""The quadratic model's coefficient, read as a polynomial."""

from quantensor._estimators.base import Regressor
from quantensor._terms import polynomial_terms
from quantensor._validate import Array


class Polynomial(Regressor):
    """A model whose matrix is `(1, x)(1, x)'`."""

    # Each category meets every other column. With hundreds a fit takes hours, on a few rows a term.
    _most_categories = 100

    centre_: Array
    centred_coef_: Array

    def _coefficient(self) -> tuple[Array, Array | None]:
        return self.centred_coef_, self.centre_

    def _unknowns(self, shape: tuple[int, ...]) -> int:
        return super()._unknowns(shape) ** 2 // 2

    @property
    def terms_(self) -> dict[str, float | Array]:
        """The fitted polynomial's constant and its non-zero terms: `x1`, `x1^2`, `x1*x2`, ...

        Variables take the names of a data frame's columns, and otherwise count from 1 as the rows
        of `coef_` do. With several levels, each value has one entry for each.
        """
        self._check_fitted()
        return polynomial_terms(self)
