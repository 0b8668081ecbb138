"""What the intervals and the tests share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from quantensor import _terms
from quantensor._dispatch import Engine, run
from quantensor._estimators.base import Regressor
from quantensor._splits import group_codes
from quantensor._validate import Array

T = TypeVar("T")


def run_here(call: Callable[[Engine], T], n_jobs: int | None = 1, large: bool = True) -> T:
    """Calls the core for work that stays on this machine, so a cluster is sent no data."""
    return run(call, (None, np.empty(0), None, None), n_jobs, lambda done: None, large)


def optional_codes(groups: ArrayLike | None, y: Array) -> list[int] | None:
    return None if groups is None else group_codes(groups, len(y))


def unit_effects(model: Regressor, position: int) -> Array:
    """The effect that each entry of the coefficient would have if it were one."""
    return _terms.effects(model, position, np.ones_like(model._at("coef_", position)))
