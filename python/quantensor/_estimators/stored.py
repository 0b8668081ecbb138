"""Fitted state: how it is replaced, and how it is pickled."""

import inspect
from functools import cache
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

# Raise this when the meaning of a stored attribute changes, and migrate older states on loading.
FORMAT = 2


@cache
def default_parameters(kind: Any) -> dict[str, Any]:
    return {name: given.default for name, given in inspect.signature(kind).parameters.items()}


class Stored(BaseEstimator):
    """An estimator whose state is its parameters and plain arrays, with a format version."""

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keeps the `locals()` of `__init__` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _replace_fit(self, fitted: dict[str, Any]) -> None:
        """One assignment, so that an interrupt cannot leave half of each fit."""
        self.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")} | fitted

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in reversed(vars(self)))

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "attributes": dict(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(
                f"this model was stored in format {state['format']}, and this version of "
                f"quantensor reads up to {FORMAT}; upgrade quantensor"
            )
        self.__dict__ = dict(state["attributes"])
        if state["format"] < FORMAT:
            kind: type = type(self)
            self.__dict__ = default_parameters(kind) | vars(self)
            self._migrate(state["format"])

    def _migrate(self, version: int) -> None:
        """Brings the fitted attributes of an older format up to date."""
