"""Tests of whether each term of a model matters, given the others."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from quantensor import _core, _terms
from quantensor._docs import documented
from quantensor._estimators.base import Regressor
from quantensor._inference import optional_codes, run_here, unit_effects
from quantensor._pipelines import final_step, fit_through, named_final_step, unwrap
from quantensor._table import Table
from quantensor._validate import Arrays

# For each level and term: the estimate, the interval's ends, the p-value and the q-value.
Rows = list[list[list[float]]]


def _test_products(
    model: Regressor, arrays: Arrays, groups: list[int] | None
) -> tuple[list[str], Rows]:
    """The terms of a linear or quadratic model, whose variables are numbered from one."""
    indices, scales = np.argwhere(_terms.term_mask(model)), unit_effects(model, 0)
    if _terms.is_polynomial(model):
        # A main effect has two entries in the matrix.
        products = model._at("centre_", 0), scales[0, 1:] / 2, indices.tolist()
    else:
        products = np.zeros(len(scales)), scales, [[0, j + 1] for j in indices[:, 0].tolist()]
    # The quadratic model's matrix holds a constant in any case.
    has_constant = bool(getattr(model, "fit_intercept", True)) or _terms.is_polynomial(model)
    call = partial(_core.term_tests, model._objective(), arrays, products, groups, has_constant)
    kept, rows = run_here(call, model.n_jobs)
    return _terms.entry_names(model, indices[kept]), rows


@documented
def term_tests(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    covariates: Any = None,
    groups: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Table:
    """Tests whether each main effect, square or interaction matters, given the others.

    The tests are rank-score tests of unpenalised fits to all the rows, so they depend on no split
    and on none of the estimator's penalties. If the terms are too many for one fit, each is tested
    given those that predict the response or the term itself. That needs few terms to matter much.

    Parameters
    ----------
    estimator : estimator or Pipeline
        A linear, quadratic or smooth model. It gives the levels and the terms. A copy is fitted if
        it is not fitted yet.
    $X $y $covariates $groups/dependent $sample_weight

    Returns
    -------
    Table
        The columns are `level`, `term`, `estimate`, `2.5%`, `97.5%`, `p` and `q`. Estimates are
        unpenalised, and on the scale of `strongest_terms`. Of the terms with `q` below 0.1 at one
        level, a tenth at most are expected to be false, also among the main effects or the products
        alone. A term that the others span has an infinite interval, and `p` of one.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import QuadraticRegressor, term_tests
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 300, 4))
    >>> table = term_tests(QuadraticRegressor(), X, X[:, 0] * X[:, 2] + noise[:, 0])
    >>> table["term"][table["q"] < 0.01].tolist()
    ['x1*x3']
    """
    last = final_step(estimator)
    if not isinstance(last, Regressor) or last._takes_tensors:
        raise TypeError(
            f"term_tests needs a linear, quadratic or smooth model, got {type(last).__name__}; "
            "for matrices and tensors, use association_test"
        )
    if not last.__sklearn_is_fitted__():
        metadata = {"sample_weight": sample_weight, "covariates": covariates, "groups": groups}
        estimator = fit_through(clone(estimator), X, y, **metadata)
    model, X = unwrap(estimator, X)
    arrays = model._arrays(X, y, sample_weight, covariates)
    codes = optional_codes(groups, arrays[1])
    model = named_final_step(estimator)
    # A model whose terms are not products of its columns tests them itself.
    test = getattr(model, "_test_terms", partial(_test_products, model))
    names, found = test(arrays, codes)
    rows = [
        [level, name, *row]
        for level, own in zip(_terms.level_names(model), found, strict=True)
        for name, row in zip(names, own, strict=True)
    ]
    return Table._from_rows(["level", "term", "estimate", "2.5%", "97.5%", "p", "q"], rows)
