"""The model of curves and surfaces."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantensor import _core, _terms
from quantensor._columns import Column, sources
from quantensor._dispatch import interruptibly
from quantensor._docs import documented
from quantensor._estimators.base import Attributes, Loss, Regressor
from quantensor._hints import hinting
from quantensor._inference import run_here
from quantensor._levels import pick_level
from quantensor._splits import DEFAULT_FOLDS
from quantensor._table import Table
from quantensor._validate import Array, Arrays

# The core gives these at each level, and they are the same at all.
_SHARED = "variables_", "term_variables_", "term_masses_"
# From this many entries of `X` on, a prediction may spend long without looking for Ctrl-C.
_LONG_PREDICTION = 10**6


@documented
class SmoothInteractionRegressor(Regressor):
    """A smooth curve for each variable, and a smooth surface for each pair that earns one.

    Each level is the intercept, plus its curves and surfaces, plus a linear part in the covariates.
    Terms are linear between up to 48 knots, and constant beyond the range of the data. The data
    choose which terms there are, and how smooth each is. The levels share a centre and a spread,
    and each departs from those where held-out rows bear it out.

    Parameters
    ----------
    $quantile $loss
    interactions : bool, default=True
        Whether pairs of variables may have surfaces. Without them the model is additive.
    varying_shape : bool, default=True
        Whether the skew and the tails of the errors may change with `X`, beside their spread.
    monotone : dict or sequence of {-1, 0, 1}, optional
        1 for a column with which predictions must never fall, whatever the other columns hold, and
        -1 for one with which they must never rise. A dictionary takes names or positions.
    $cv $n_jobs $verbose

    Attributes
    ----------
    terms_ : dict
        Each curve (`"age"`) and surface (`"age*dose"`) by name, as its values at `knots_`. With
        several levels there is a leading axis for them. Each has mean zero over the training rows.
    knots_ : dict
        Each variable's knots by name, or for a categorical one its categories.
    term_sizes_ : ndarray of shape (terms,)
        Each term's standard deviation over the training rows.
    term_values_ : list of ndarray
        The values of `terms_`.
    term_masses_ : list of ndarray
        For each term, the share of the training rows at each of its knots.
    term_variables_ : list of tuple
        For each term, the positions of its one or two variables in `variables_`.
    variables_ : list of dict
        For each variable that varied, its encoded `columns`, and its `knots` unless it is a factor.
    $intercept_ $covariate_coef_ $shift_
    cv_loss_ : ndarray
        The held-out loss in each fold. It is a little low, since all rows chose the terms.
    $quantile_ $loss_ $n_features_in_ $feature_names_in_ $covariate_names_ $columns_ $mode_labels_

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import SmoothInteractionRegressor
    >>> X, noise = np.random.default_rng(0).uniform(-2, 2, size=(2, 500, 4))
    >>> y = 2 * np.sin(2 * X[:, 0]) + X[:, 1] * np.cos(X[:, 2]) + noise[:, 0] / 4
    >>> model = SmoothInteractionRegressor(quantile=[0.1, 0.5, 0.9]).fit(X, y)
    >>> model.strongest_terms(3, quantile=0.5)["term"].tolist()
    ['x1', 'x2*x3', 'x2']
    """

    _name = "SmoothInteractionRegressor"

    monotone: Mapping[Any, int] | Sequence[int] | None
    variables_: list[dict[str, Any]]
    term_variables_: list[tuple[int, ...]]
    term_values_: list[Array]
    term_masses_: list[Array]
    term_sizes_: Array

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        loss: Loss = "quantile",
        interactions: bool = True,
        varying_shape: bool = True,
        monotone: Mapping[Any, int] | Sequence[int] | None = None,
        cv: Any = DEFAULT_FOLDS,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _columns(self) -> list[Column]:
        """The columns of `X` as the user gave them."""
        given: list[Column] | None = self.columns_["X"]
        return given or [{"name": name, "kind": "number"} for name in _terms.variable_names(self)]

    def _column_parameters(self) -> Attributes:
        """The core's parameters that have a value for each encoded column."""
        columns, directions = self._columns(), self.monotone
        names, owners = [column["name"] for column in columns], sources(columns)
        if isinstance(directions, Mapping):
            given, directions = directions, [0] * len(names)
            for key, direction in given.items():
                if key not in names and key not in range(len(names)):
                    raise ValueError(f"monotone names {key!r}, which is no column of X")
                directions[names.index(key) if key in names else key] = direction
        if directions is not None and np.shape(directions) != (len(names),):
            raise ValueError(
                f"monotone must be a dictionary, or have a value for each of the {len(names)} "
                f"columns of X, got {directions!r}"
            )
        monotone = None if directions is None else np.asarray(directions)[owners]
        return {"factors": owners, "monotone": monotone}

    def _parameters(self) -> Attributes:
        return super()._parameters() | self._column_parameters()

    def _stack(self, fits: list[Attributes]) -> Attributes:
        values = [np.array(own) for own in zip(*(fit["term_values_"] for fit in fits), strict=True)]
        ready = {name: fits[0][name] for name in _SHARED} | {"term_values_": values}
        rest = [{name: fit[name] for name in fit if name not in ready} for fit in fits]
        return super()._stack(rest) | ready

    def _attributes_at(self, position: int) -> Attributes:
        """Those that make the model at one level, as the core gave them."""
        at = position if self.quantile_.ndim else ...
        own = "intercept_", "covariate_coef_", "term_sizes_"
        return (
            {name: getattr(self, name) for name in _SHARED}
            | {name: self._at(name, position) for name in own}
            | {"term_values_": [values[at] for values in self.term_values_]}
        )

    def _tables(self, fit: Attributes) -> tuple[Any, ...]:
        """One level's attributes, as the core takes them."""
        variables = [(variable["columns"], variable["knots"]) for variable in fit["variables_"]]
        tables = (values.reshape(len(values), -1) for values in fit["term_values_"])
        effects = list(zip(fit["term_variables_"], tables, strict=True))
        return self._width(), variables, effects, fit["intercept_"], fit["covariate_coef_"]

    def _width(self) -> int:
        return len(sources(self.columns_["X"])) if self.columns_["X"] else self.n_features_in_

    def _evaluate(self, routine: Callable[..., Array], x: Any, z: Any) -> Array:
        levels = self.quantile_.ravel().tolist()
        tables = [self._tables(self._attributes_at(k)) for k in range(len(levels))]
        with hinting(x.shape, self._takes_tensors, (self._width(),)):
            return interruptibly(partial(routine, tables, levels, x, z), x.size >= _LONG_PREDICTION)

    def _predict_arrays(self, x: Any, z: Any) -> Array:
        return self._evaluate(_core.predict_smooth, x, z)

    def _variable_columns(self) -> list[Column]:
        """For each of `variables_`, the user's column that it stands for."""
        columns = self._columns()
        owners = sources(columns)
        return [columns[owners[variable["columns"][0]]] for variable in self.variables_]

    def _names(self, terms: Iterable[Sequence[int]], columns: list[Column]) -> list[str]:
        names = ["*".join(columns[k]["name"] for k in term) for term in terms]
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"two terms are both called {repeated!r}; rename that column")
        return names

    def _term_names(self) -> list[str]:
        self._check_fitted()
        return self._names(self.term_variables_, self._variable_columns())

    @property
    def terms_(self) -> dict[str, Array]:
        """Each curve and surface by name, as its values at the knots."""
        return dict(zip(self._term_names(), self.term_values_, strict=True))

    @property
    def knots_(self) -> dict[str, Any]:
        """Each variable's knots by name, or its categories."""
        self._check_fitted()
        pairs = zip(self._variable_columns(), self.variables_, strict=True)
        return {column["name"]: column.get("categories", own["knots"]) for column, own in pairs}

    @documented
    def predict_terms(self, X: ArrayLike, covariates: ArrayLike | None = None) -> dict[str, Array]:
        """Splits each prediction into its terms.

        Parameters
        ----------
        $X $covariates

        Returns
        -------
        dict
            `"(intercept)"`, `"(covariates)"` if there are any, and each of `terms_`. The values are
            shaped like the result of `predict`, and add up to it.
        """
        names = ["(intercept)", "(covariates)", *self._term_names()]
        parts = self._evaluate(_core.split_smooth, *self._observations(X, covariates))
        parts = parts if self.quantile_.ndim else parts[:, 0]
        terms = dict(zip(names, np.moveaxis(parts, -1, 0), strict=True))
        if not self.covariate_coef_.size:
            del terms["(covariates)"]
        return terms

    def summary(self) -> Table:
        """How many terms each level has, and its held-out loss.

        Returns
        -------
        Table
            A row for each level.
        """
        self._check_fitted()
        used = np.atleast_2d(self.term_sizes_) > 0
        orders = np.array([len(term) for term in self.term_variables_], dtype=int)
        return Table(
            {
                "level": _terms.level_names(self),
                "curves": used[:, orders == 1].sum(axis=1),
                "surfaces": used[:, orders == 2].sum(axis=1),
                "cv_loss": np.atleast_2d(self.cv_loss_).mean(axis=1),
            }
        )

    @documented
    def strongest_terms(
        self,
        count: int = 10,
        level: int | None = None,
        *,
        quantile: float | None = None,
        raw: bool = False,
    ) -> Table:
        """The curves and surfaces that move the prediction most, by name.

        Parameters
        ----------
        count : int, default=10
            The most terms to list.
        $level $quantile/pick
        raw : bool, default=False
            Rank the terms by their range, and not by their standard deviation.

        Returns
        -------
        Table
            The columns are `term` and `effect`, the term's standard deviation over the training
            rows, with the largest first.
        """
        names = self._term_names()
        fit = self._attributes_at(pick_level(self.quantile_, level, quantile))
        sizes = np.array([*map(np.ptp, fit["term_values_"])]) if raw else fit["term_sizes_"]
        strongest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)][:count]
        return Table({"term": [names[k] for k in strongest], "effect": sizes[strongest]})

    def _aligned(self, position: int, refit: Attributes) -> list[Array]:
        """Another fit's values at this one's knots, end to end, and its sizes of these terms."""
        own = self._tables(self._attributes_at(position))
        return _core.align_smooth(own, self._tables(refit), refit["term_sizes_"])

    def _test_terms(self, arrays: Arrays, groups: list[int] | None) -> tuple[list[str], Any]:
        parameters = self._parameters() | self._objective()
        firsts, rows = run_here(partial(_core.test_smooth, parameters, arrays, groups), self.n_jobs)
        columns = self._columns()
        return self._names(firsts, [columns[owner] for owner in sources(columns)]), rows
