"""Whether the levels hold."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from quantensor import _core
from quantensor._docs import documented
from quantensor._pipelines import unwrap
from quantensor._validate import as_vector, as_weights
from quantensor.plot._axes import new_axes


@documented
def calibration(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    covariates: ArrayLike | None = None,
    ax: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """The share of `y` at or below each level's predictions. Give it held-out rows.

    If the levels are right and the rows independent, each point falls in the band 95% of the time.
    Where `y` ties with the predictions, as counts do, a line reaches down to the share below them.

    Parameters
    ----------
    $model $X $y $covariates $ax $sample_weight

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from quantensor import QuadraticRegressor, datasets, plot
    >>> data = datasets.make_quadratic(600, 10)
    >>> model = QuadraticRegressor(quantile=[0.1, 0.5, 0.9]).fit(data.X[:300], data.y[:300])
    >>> plot.calibration(model, data.X[300:], data.y[300:]).get_xlabel()
    'quantile level'
    """
    model, X = unwrap(model, X)
    predictions, y = model._predict_levels(X, covariates), as_vector(y, "y")
    if model.loss_ != "quantile":
        raise ValueError("a model of the mean has no quantile level to check")
    weights = as_weights(sample_weight)
    # The core checks that the rows match, and that `y` and the weights are valid.
    _core.score(model._objective(), predictions, y, weights)
    order = np.argsort(model.quantile_.ravel())
    levels, residuals = model.quantile_.ravel()[order], y[:, None] - predictions[:, order]
    below, at_or_below = (np.average(side, 0, weights) for side in (residuals < 0, residuals <= 0))
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    rows, grid = round(1 / (shares @ shares)), np.linspace(0, 1, 201)
    lower, upper = (stats.binom.ppf(tail, rows, grid) / rows for tail in (0.025, 0.975))

    ax = new_axes(1, 3.4)[0] if ax is None else ax
    ax.fill_between(grid, lower, upper, color="0.88", linewidth=0, label="95% sampling band")
    ax.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    [points] = ax.plot(levels, at_or_below, "o", markersize=4, label="observed")
    ax.vlines(levels, below, at_or_below, color=points.get_color())
    ax.set(xlabel="quantile level", ylabel="share at or below", aspect="equal")
    ax.legend(frameon=False, loc="upper left")
    return ax
