"""Whether the levels hold."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantensor._estimators.base import Regressor
from quantensor._pipelines import unwrap
from quantensor._validate import as_vector
from quantensor.plot._axes import new_axes


def calibration(
    model: Regressor,
    X: ArrayLike,
    y: ArrayLike,
    covariates: ArrayLike | None = None,
    ax: Any = None,
) -> Any:
    """The share of `y` at or below each level's predictions. Give it held-out rows."""
    model, X = unwrap(model, X)
    below = (as_vector(y, "y")[:, None] <= model._predict_levels(X, covariates)).mean(axis=0)
    order = np.argsort(model.quantile_.ravel())
    ax = new_axes()[0] if ax is None else ax
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    ax.plot(model.quantile_.ravel()[order], below[order], "o-")
    ax.set(xlabel="quantile level", ylabel="share at or below", aspect="equal")
    return ax
