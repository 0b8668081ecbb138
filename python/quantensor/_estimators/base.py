"""What every estimator shares: reading the input, storing the fit, predicting and scoring."""

import math
import warnings
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from quantensor import _core, _terms
from quantensor._dispatch import Chunked, interruptibly, is_dask_array, progress_bar, run
from quantensor._docs import documented
from quantensor._estimators.stored import Stored
from quantensor._labels import ModeLabels, check_same, column_names, mode_labels
from quantensor._levels import pick_level
from quantensor._table import Table
from quantensor._validate import (
    DEFAULT_FOLDS,
    Array,
    Arrays,
    as_covariates,
    as_observations,
    as_vector,
    as_weights,
    core_splits,
    unflatten,
)

Attributes = dict[str, Any]
Loss = Literal["quantile", "squared_error"]
Self = TypeVar("Self", bound="Regressor")

# Python itself acts on these. The core reads the others.
_OWN_PARAMETERS = ("cv", "shape", "n_jobs", "verbose")
# From these sizes on, the core may spend long without looking for Ctrl-C.
_MANY_UNKNOWNS, _LONG_PREDICTION = 1000, 10**7


class Regressor(RegressorMixin, Stored):
    """Predicts `intercept_ + <coef_, X_i> + covariates_i . covariate_coef_` at each level."""

    # The estimator's name in the core.
    _name: ClassVar[str]
    # Attributes whose size differs between levels, and which become lists.
    _ragged: ClassVar[tuple[str, ...]] = ()

    n_jobs: int | None
    verbose: int

    coef_: Array
    intercept_: float | Array
    covariate_coef_: Array
    quantile_: Array
    loss_: str
    covariate_names_: list[str] | None
    mode_labels_: ModeLabels | None

    @documented
    def fit(
        self: Self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Chooses the penalties and ranks that were left open, and fits all the rows.

        Parameters
        ----------
        $X $y $sample_weight $covariates $groups

        Returns
        -------
        self
            The fitted estimator. If the fit fails or is interrupted, it stays as it was.
        """
        return self._fit([self], X, y, sample_weight, covariates, groups)[0]

    def _arrays(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, covariates: ArrayLike | None
    ) -> Arrays:
        x, z = self._observations(X, covariates)
        return x, as_vector(y, "y"), as_weights(sample_weight), z

    def _observations(self, X: Any, covariates: ArrayLike | None) -> tuple[Any, Array | None]:
        return unflatten(
            as_observations(X), getattr(self, "shape", None), as_covariates(covariates)
        )

    def _parameters(self) -> Attributes:
        names = (name for name in vars(self) if not name.endswith("_") and not name.startswith("_"))
        parameters = {name: getattr(self, name) for name in names if name not in _OWN_PARAMETERS}
        if isinstance(parameters.get("random_state"), np.random.RandomState):
            parameters["random_state"] = parameters["random_state"].randint(2**31)
        return parameters

    def _fit(
        self: Self,
        steps: list[Self],
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        covariates: ArrayLike | None,
        groups: ArrayLike | None = None,
    ) -> list[Self]:
        """Fits this estimator, or its copies along a path. Nothing is stored unless all succeed."""
        arrays = self._arrays(X, y, sample_weight, covariates)
        rows, unknowns = arrays[0].shape[0], self._unknowns(arrays[0].shape[1:])
        large = unknowns >= _MANY_UNKNOWNS or rows * unknowns >= _MANY_UNKNOWNS**2
        split = partial(core_splits, getattr(self, "cv", DEFAULT_FOLDS), X, arrays[1], groups)
        with progress_bar(self.verbose, self._name) as progress:
            parameters = [step._parameters() for step in steps]
            call = partial(_core.fit, self._name, parameters, arrays, split)
            fits, notes = run(call, arrays, self.n_jobs, progress, large)
        for about_convergence, message in dict.fromkeys(notes):
            category = ConvergenceWarning if about_convergence else UserWarning
            warnings.warn(message, category, stacklevel=3)

        levels, inputs = np.array(getattr(self, "quantile", 0.5), dtype=float), self._blank()
        validate_data(inputs, X, skip_check_array=True)
        shared = vars(inputs) | {
            "quantile_": levels,
            "loss_": getattr(self, "loss", "squared_error"),
            "covariate_names_": column_names(covariates),
            "mode_labels_": mode_labels(X),
        }
        for k, step in enumerate(steps):
            own = self._stack(fits[k :: len(steps)]) if levels.ndim else fits[k]
            step._replace_fit(own | shared)
        return steps

    def _unknowns(self, shape: tuple[int, ...]) -> int:
        """Roughly, for observations of this shape."""
        return math.prod(shape)

    def _stack(self, fits: list[Attributes]) -> Attributes:
        """Gives each attribute a leading axis of levels."""
        lists = {name: [fit[name] for fit in fits] for name in fits[0]}
        return {name: v if name in self._ragged else np.array(v) for name, v in lists.items()}

    def _at(self, name: str, position: int) -> Any:
        """An attribute at one level, whether or not the model has several."""
        return getattr(self, name)[position] if self.quantile_.ndim else getattr(self, name)

    def _settled(self, level: int) -> "Regressor":
        """An estimator for one level that makes this one's choices, and searches for nothing."""
        model: Regressor = clone(self).set_params(n_jobs=1, verbose=0)
        if "quantile" in vars(self):
            model.set_params(quantile=self.quantile_.ravel()[level])
        return model

    def _coefficient(self) -> tuple[Array, Array | None]:
        """The coefficient to predict with and, for the quadratic model, its centre."""
        return self.coef_, None

    def _models(self) -> tuple[Array | None, ...]:
        """The arrays that the core predicts with, each with a leading axis of levels."""
        self._check_fitted()
        coef, centre = self._coefficient()
        parts = coef, self.intercept_, self.covariate_coef_, centre
        lead = () if self.quantile_.ndim else None
        return tuple(None if part is None else np.asarray(part)[lead] for part in parts)

    def _objective(self) -> Attributes:
        return {"loss": self.loss_, "quantile": self.quantile_}

    def _check_names(self, X: Any, x: Any, covariates: ArrayLike | None) -> None:
        """`X` is as the user gave it, and `x` an array of its shape."""
        plain = X is x and not hasattr(self, "feature_names_in_")
        if x.ndim == 2 and not (plain and x.shape[1] == getattr(self, "n_features_in_", None)):
            validate_data(self, X, skip_check_array=True, reset=False)
        check_same("the covariates", column_names(covariates), self.covariate_names_)
        check_same("the modes of X", mode_labels(X), self.mode_labels_)

    def _predict_levels(self, X: Any, covariates: ArrayLike | None) -> Array:
        models, chunked = self._models(), is_dask_array(X)
        x = X if chunked else as_observations(X)
        self._check_names(X, x, covariates)
        if chunked:
            return np.asarray(Chunked(X).map(self._predict_levels, as_covariates(covariates)))
        arguments = models, self.quantile_.ravel().tolist(), *self._observations(x, covariates)
        return interruptibly(lambda: _core.predict(*arguments), x.size >= _LONG_PREDICTION)

    @documented
    def predict(self, X: ArrayLike, covariates: ArrayLike | None = None) -> Array:
        """Predicts the response at each level.

        Parameters
        ----------
        $X $covariates

        Returns
        -------
        ndarray of shape (n,), or (n, levels) for a sequence of levels
            Each row is sorted into the order of the levels, so they never cross.
        """
        predictions = self._predict_levels(X, covariates)
        return predictions if self.quantile_.ndim else predictions[:, 0]

    @documented
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> float:
        """D²: the share of the best constant's loss that is removed, averaged over levels.

        Parameters
        ----------
        $X $y $sample_weight $covariates

        Returns
        -------
        float
            One for perfect predictions, and zero or less for useless ones.
        """
        predictions, y = self._predict_levels(X, covariates), as_vector(y, "y")
        return _core.score(self._objective(), predictions, y, as_weights(sample_weight))

    def summary(self) -> Table:
        """The size, the penalties and the gap of the fit.

        Returns
        -------
        Table
            A row for each level.
        """
        self._check_fitted()
        return _terms.summary(self)

    @documented
    def strongest_terms(
        self, count: int = 10, level: int | None = None, *, quantile: float | None = None
    ) -> Table:
        """The terms that move the prediction most, by name.

        Parameters
        ----------
        count : int, default=10
            The most terms to list.
        $level $quantile/pick

        Returns
        -------
        Table
            The columns are `term` and `effect`, with the largest effect first.
        """
        self._check_fitted()
        return _terms.strongest_terms(self, count, pick_level(self.quantile_, level, quantile))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
