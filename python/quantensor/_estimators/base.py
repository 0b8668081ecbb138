"""What every estimator shares: reading the input, storing the fit, predicting and scoring."""

import math
import warnings
from copy import copy
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning

from quantensor import _core, _inputs, _saved, _terms
from quantensor._dispatch import Chunked, interruptibly, progress_bar, run
from quantensor._docs import documented
from quantensor._estimators.migration import from_format_1
from quantensor._estimators.stored import Stored, default_parameters
from quantensor._hints import hinting, refuse_scoring_without_covariates
from quantensor._levels import pick_level
from quantensor._splits import DEFAULT_FOLDS, core_splits
from quantensor._table import Table
from quantensor._validate import (
    Array,
    Arrays,
    as_vector,
    as_weights,
    dense,
    is_dask_array,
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
    # What `X` may be: tensors or else a table; left sparse; left in Dask's chunks.
    _takes_tensors: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = False
    _takes_chunks: ClassVar[bool] = False
    # A factor of `X` with more categories is fitted as a covariate.
    _most_categories: ClassVar[float] = math.inf

    # Under scikit-learn's metadata routing these need no `set_fit_request`.
    __metadata_request__fit: ClassVar = {"covariates": True, "groups": True}
    __metadata_request__predict: ClassVar = {"covariates": True}
    __metadata_request__score: ClassVar = {"covariates": True}

    n_jobs: int | None
    verbose: int

    coef_: Array
    intercept_: float | Array
    covariate_coef_: Array
    quantile_: Array
    loss_: str
    covariate_names_: list[str] | None
    mode_labels_: _inputs.ModeLabels | None
    columns_: dict[str, Any]
    n_features_in_: int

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

    def _observations(self, X: Any, covariates: Any) -> tuple[Any, Any]:
        """`X` and the covariates, checked against the input of the fit and encoded as it was."""
        X, covariates = _inputs.with_frames(X, covariates)
        _inputs.check_names(self, X)
        z = _inputs.read_covariates(self, covariates)
        if self._takes_chunks and is_dask_array(X) and X.ndim > 2:
            return Chunked(X), z
        return self._arrange(X, z)

    def _arrange(self, X: Any, z: Any) -> tuple[Any, Any]:
        x, z = _inputs.move_covariates(_inputs.read_x(self, X), self.columns_["X"], z)
        x, z = _inputs.unflatten(x, getattr(self, "shape", None), z)
        return x if self._takes_sparse else dense(x), z

    def _parameters(self) -> Attributes:
        """Those of the class that the core knows, and none that a user's subclass adds."""
        known = next(kind for kind in type(self).__mro__ if "_name" in vars(kind))
        names = (name for name in default_parameters(known) if name not in _OWN_PARAMETERS)
        parameters = {name: getattr(self, name) for name in names}
        if isinstance(parameters.get("random_state"), np.random.RandomState):
            parameters["random_state"] = parameters["random_state"].randint(2**31)
        return parameters

    def _knowing(self: Self, inputs: Attributes) -> Self:
        """A copy whose only fitted attributes are those that describe the input."""
        draft = copy(self)
        draft._replace_fit(inputs)
        return draft

    def _read(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None, covariates: Any
    ) -> tuple[Arrays, Attributes]:
        """The data of a new fit, and the attributes that describe them. This is not changed."""
        X, covariates = _inputs.with_frames(X, covariates)
        shape, has_constant = getattr(self, "shape", None), getattr(self, "fit_intercept", True)
        inputs = _inputs.learn(X, covariates, has_constant, shape, self._most_categories)
        arrays = self._knowing(inputs)._arrays(X, y, sample_weight, covariates)
        given = X.shape if hasattr(X, "shape") else np.asarray(X).shape
        return arrays, inputs | {"n_features_in_": _inputs.flat_width(given, shape)}

    def _solve(
        self, parameters: list[Attributes], arrays: Arrays, split: Any
    ) -> tuple[list[Attributes], list[tuple[bool, str]]]:
        """The core's attributes for each level and set of parameters, and its notes."""
        rows, unknowns = arrays[0].shape[0], self._unknowns(arrays[0].shape[1:])
        large = unknowns >= _MANY_UNKNOWNS or rows * unknowns >= _MANY_UNKNOWNS**2
        call = partial(_core.fit, self._name, parameters, arrays, split)
        with progress_bar(self.verbose, self._name) as progress:
            return run(call, arrays, self.n_jobs, progress, large)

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
        if covariates is not None:
            refuse_scoring_without_covariates()
        arrays, inputs = self._read(X, y, sample_weight, covariates)
        split = partial(core_splits, getattr(self, "cv", DEFAULT_FOLDS), X, arrays[1], groups)
        with hinting(arrays[0].shape, self._takes_tensors):
            parameters = [step._knowing(inputs)._parameters() for step in steps]
            fits, notes = self._solve(parameters, arrays, split)
        for about_convergence, message in dict.fromkeys(notes):
            category = ConvergenceWarning if about_convergence else UserWarning
            warnings.warn(message, category, stacklevel=3)

        levels = np.array(getattr(self, "quantile", 0.5), dtype=float)
        shared = inputs | {"quantile_": levels, "loss_": getattr(self, "loss", "squared_error")}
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

    def _settled(self, position: int) -> "Regressor":
        """An estimator for one level that makes this one's choices, and searches for nothing."""
        model: Regressor = clone(self).set_params(n_jobs=1, verbose=0)
        if "quantile" in vars(self):
            model.set_params(quantile=self.quantile_.ravel()[position])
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

    def _predict_arrays(self, x: Any, z: Any) -> Array:
        """A column for each level, from the output of `_observations`."""
        levels, symmetric = self.quantile_.ravel().tolist(), bool(self._at("symmetric_", 0))
        call = partial(_core.predict, self._models(), levels, x, z, symmetric)
        with hinting(x.shape, self._takes_tensors, self._at("coef_", 0).shape):
            return interruptibly(call, x.size >= _LONG_PREDICTION)

    def _predict_chunk(self, chunk: Any, z: Any) -> Array:
        return self._predict_arrays(*self._arrange(chunk, z))

    def _predict_levels(self, X: Any, covariates: ArrayLike | None) -> Array:
        self._check_fitted()
        if not is_dask_array(X):
            return self._predict_arrays(*self._observations(X, covariates))
        _inputs.check_names(self, X)
        z = _inputs.read_covariates(self, _inputs.with_frames(None, covariates)[1])
        return np.asarray(Chunked(X).map(self._predict_chunk, z))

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
        self,
        count: int = 10,
        level: int | None = None,
        *,
        quantile: float | None = None,
        raw: bool = False,
    ) -> Table:
        """The terms that move the prediction most, by name.

        An effect is the change in the prediction for one standard deviation of the entry, so it
        does not depend on the units. An edge of symmetric matrices is one term. A quadratic model's
        terms are those of its variables in standard deviations from `centre_`. Columns in
        `unidentified_` are left out, and a warning names them.

        Parameters
        ----------
        count : int, default=10
            The most terms to list.
        $level $quantile/pick $raw

        Returns
        -------
        Table
            The columns are `term` and `effect`, with the largest effect first.
        """
        self._check_fitted()
        return _terms.strongest_terms(self, count, pick_level(self.quantile_, level, quantile), raw)

    def save(self, path: _saved.Path) -> None:
        """Writes a model file, which `quantensor.load` reads, as do R, Rust and C.

        Parameters
        ----------
        path : str or path
            The JSON file to write. If that fails, any file that was there is left whole.
        """
        _saved.save(self, path)

    def _migrate(self, version: int) -> None:
        if version == 1 and self.__sklearn_is_fitted__():
            self.__dict__ = from_format_1(vars(self)) | vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
