"""What every estimator shares: reading the input, storing the fit, predicting and scoring."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import validate_data

from quantensor import _core
from quantensor._dispatch import single_threaded_blas
from quantensor._validate import (
    Array,
    Observations,
    as_covariates,
    as_observations,
    as_vector,
    column_names,
    split_rows,
    unflatten,
)

Arrays = tuple[Observations, Array, Array | None, Array | None]
Attributes = dict[str, Any]
Routine = Callable[[Attributes, Arrays, int], list[Attributes]]
Self = TypeVar("Self", bound="Regressor")


class Regressor(RegressorMixin, BaseEstimator):
    """A model `intercept_ + <coef_, X_i> + covariates_i . covariate_coef_` at one or more levels."""

    _structure: ClassVar[str] = "tensor"
    # Parameters that the user cannot set.
    _fixed: ClassVar[Attributes] = {}
    # Attributes whose size differs between levels, and which become lists.
    _ragged: ClassVar[tuple[str, ...]] = ()

    coef_: Array
    intercept_: float | Array
    covariate_coef_: Array

    def _fit(
        self: Self,
        routine: Routine,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        covariates: ArrayLike | None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Runs a routine of the core. Nothing is stored until it has succeeded."""
        x, z = self._split(as_observations(X), covariates)
        weights = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
        arrays = x, as_vector(y, "y"), weights, z
        splits = partial(split_rows, getattr(self, "cv", None), x, arrays[1], groups)
        parameters = vars(self) | self._fixed | {"structure": self._structure, "splits": splits}
        with single_threaded_blas():
            fits = routine(parameters, arrays, effective_n_jobs(self.n_jobs))
        notes = [note for fit in fits for note in fit.pop("warnings")]
        for about_convergence, message in dict.fromkeys(notes):
            category = ConvergenceWarning if about_convergence else UserWarning
            warnings.warn(message, category, stacklevel=3)

        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        validate_data(self, X, skip_check_array=True)
        quantile = getattr(self, "quantile", 0.5)
        self._objective = {"loss": parameters["loss"], "quantile": np.copy(quantile)}
        self._covariate_names = column_names(covariates)
        vars(self).update(self._stack(fits) if np.ndim(quantile) else fits[0])
        return self

    def _stack(self, fits: list[Attributes]) -> Attributes:
        """Gives each attribute a leading axis of levels."""
        lists = {name: [fit[name] for fit in fits] for name in fits[0]}
        return {name: v if name in self._ragged else np.array(v) for name, v in lists.items()}

    def _split(
        self, x: Observations, covariates: ArrayLike | None
    ) -> tuple[Observations, Array | None]:
        return unflatten(x, getattr(self, "shape", None), as_covariates(covariates))

    def _check_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _coefficient(self) -> tuple[Array, Array | None]:
        """The coefficient to predict with and, for the quadratic model, its centre."""
        return self.coef_, None

    def _predict_levels(self, X: ArrayLike, covariates: ArrayLike | None) -> Array:
        self._check_fitted()
        x = as_observations(X)
        if x.ndim == 2:
            validate_data(self, X, skip_check_array=True, reset=False)
        names, fitted_names = column_names(covariates), self._covariate_names
        if names and fitted_names and names != fitted_names:
            raise ValueError(f"covariates has columns {names}, but was fitted with {fitted_names}")
        levels = self._objective["quantile"]
        coef, centre = self._coefficient()
        parts = coef, self.intercept_, self.covariate_coef_, centre
        lead = () if levels.ndim else None
        models = tuple(None if part is None else np.asarray(part)[lead] for part in parts)
        return _core.predict(models, levels.ravel().tolist(), *self._split(x, covariates))

    def predict(self, X: ArrayLike, covariates: ArrayLike | None = None) -> Array:
        """Predictions of shape (n,), or (n, levels) for a sequence of levels; these never cross."""
        predictions = self._predict_levels(X, covariates)
        return predictions if self._objective["quantile"].ndim else predictions[:, 0]

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        covariates: ArrayLike | None = None,
    ) -> float:
        """D²: the share of the best constant's loss that the model removes, averaged over levels."""
        predictions = self._predict_levels(X, covariates)
        weights = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
        return _core.score(self._objective, predictions, as_vector(y, "y"), weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
