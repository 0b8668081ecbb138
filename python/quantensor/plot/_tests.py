"""Figures that show what passes a test."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantensor._association import Association
from quantensor._docs import documented
from quantensor._estimators.coefficients import CoefficientInference
from quantensor._levels import pick_level
from quantensor._pipelines import named_final_step, unwrap
from quantensor._table import Table
from quantensor.plot._axes import LITERAL, effect_label, given_axes, name_ticks, new_axes, shortened
from quantensor.plot._maps import Map, draw_maps

_MOST_PANELS = 36
# An end beyond this many times the median one would squeeze the other intervals into dots.
_WIDEST = 6


def _clipped(ends: Any, ax: Any, axis: str, required: Any) -> Any:
    """Fixes the axis to the `required` values and the usual `ends`. Others run to its edges."""
    sizes = abs(ends[np.isfinite(ends)])
    usual = abs(ends) <= _WIDEST * (np.median(sizes) if sizes.size else 0)
    finite = np.r_[0, required, ends[usual]]
    margin = 0.08 * np.ptp(finite) or 1.0
    limits = finite.min() - margin, finite.max() + margin
    ax.set(**{f"{axis}lim": limits})
    return np.clip(ends, *limits)


@documented
def quantile_process(
    model: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    covariates: Any = None,
    groups: ArrayLike | None = None,
    *,
    terms: Sequence[str] | None = None,
    axes: Any = None,
) -> Any:
    """Each slope of a linear model against the level, with its 95% interval at each level.

    A band that reaches the edge of its panel goes on beyond it. To test whether a slope changes,
    use `compare_levels`: neighbouring levels err together, so bands that overlap do not settle it.

    Parameters
    ----------
    model : fitted LinearQuantileRegressor or Pipeline
        Fitted to these data at two or more levels, with no penalty.
    $X $y $sample_weight $covariates $groups/dependent
    terms : sequence of str, default=None
        The terms of `coefficient_table` to draw. By default they are all but the intercept.
    $axes

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each term.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import LinearQuantileRegressor, plot
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 100, 2))
    >>> model = LinearQuantileRegressor(quantile=[0.25, 0.5, 0.75]).fit(X, noise[:, 0])
    >>> [ax.get_title() for ax in plot.quantile_process(model, X, noise[:, 0])]
    ['x1', 'x2']
    """
    linear, X = unwrap(model, X)
    if not isinstance(linear, CoefficientInference):
        raise TypeError(f"quantile_process draws a LinearQuantileRegressor, got {linear!r}")
    linear._check_fitted()
    if linear.quantile_.size < 2 or linear.loss_ != "quantile":
        raise ValueError("fit the model at several levels, such as quantile=np.arange(1, 10) / 10")
    known = named_final_step(model)._coefficient_names()
    if unknown := [term for term in terms or () if term not in known]:
        raise ValueError(f"the model has no terms {unknown}; it has {known}")
    if terms is None and len(known) > _MOST_PANELS:
        raise ValueError(f"{len(known)} terms are too many to draw; choose some with terms=[...]")

    table = linear.coefficient_table(X, y, sample_weight, covariates, groups)
    renamed = dict(zip(linear._coefficient_names(), known, strict=True))
    names = np.array([renamed[term] for term in table["term"]])
    terms = list(dict.fromkeys(names.tolist()))[linear.fit_intercept :] if terms is None else terms
    axes = new_axes(len(terms), 3.0, 2.4) if axes is None else given_axes(axes, len(terms))
    for ax, term in zip(axes, terms, strict=True):
        rows = np.flatnonzero(names == term)
        rows = rows[np.argsort(table["level"][rows])]
        levels, estimates = table["level"][rows], table["estimate"][rows]
        ends = np.array([table["2.5%"][rows], table["97.5%"][rows]])
        ax.fill_between(levels, *_clipped(ends, ax, "y", estimates), alpha=0.25, linewidth=0)
        ax.plot(levels, estimates, marker=".")
        ax.axhline(0, color="grey", linewidth=0.8)
        ax.set(xlabel="quantile level", ylabel="coefficient")
        ax.set_title(shortened(term), **LITERAL)
    return axes


@documented
def associations(
    result: Association, rate: float = 0.05, *, familywise: bool = False, axes: Any = None
) -> Any:
    """A heat map at each level of the z values that pass their test. The others are blank.

    Parameters
    ----------
    result : Association
        What `association_test` returned for matrices. Regions are sorted by its networks.
    rate : float, default=0.05
        The false discovery rate within each level.
    familywise : bool, default=False
        Take `rate` as the chance that any entry at any level is falsely shown.
    $axes

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each level.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import association_test, plot
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 4))
    >>> plot.associations(association_test(X, X[:, 1, 2]), 0.001)[0].get_title()
    'quantile 0.5: 1 of 12 pass'
    """
    if len(result.labels) != 2:
        raise ValueError(
            "a heat map needs matrices; use result.strongest_terms(), or slice result.z"
        )
    maps = []
    for position, level in enumerate(result.quantile.ravel()):
        passed = result._at("familywise_p_values" if familywise else "q_values", position) <= rate
        count = f"{passed[tuple(result.tested.T)].sum()} of {len(result.tested)} pass"
        shown = np.where(passed, result._at("z", position), np.nan)
        maps.append(Map(shown, f"quantile {level:g}: {count}", result.labels, scale="z"))
    return draw_maps(maps, axes, networks=result.networks, hide_diagonal=False)


@documented
def term_intervals(
    table: Table,
    rate: float = 0.1,
    ax: Any = None,
    *,
    level: int | None = None,
    quantile: float | None = None,
    most: int = 15,
) -> Any:
    """The terms with the most evidence and their 95% intervals. Only those that pass have colour.

    Parameters
    ----------
    table : Table
        What `term_tests` returned.
    rate : float, default=0.1
        The false discovery rate.
    $ax $level $quantile/pick
    most : int, default=15
        The most terms to draw, with the least p-value first.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import QuadraticRegressor, plot, term_tests
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 300, 4))
    >>> table = term_tests(QuadraticRegressor(), X, X[:, 0] * X[:, 2] + noise[:, 0])
    >>> plot.term_intervals(table, 0.01).get_title()
    'quantile 0.5: 1 of 14 pass'
    """
    levels = list(dict.fromkeys(table["level"]))
    chosen = levels[pick_level(levels, level, quantile)]
    own = np.flatnonzero(table["level"] == chosen)
    rows = own[np.argsort(table["p"][own], kind="stable")[:most]]
    ax = new_axes(1, 4.2, 1 + 0.2 * max(len(rows), 5))[0] if ax is None else ax
    estimates, heights = table["estimate"][rows], np.arange(len(rows))
    ends, passed = np.array([table["2.5%"][rows], table["97.5%"][rows]]), table["q"][rows] <= rate
    ends = _clipped(ends, ax, "x", estimates[passed])
    colours = np.where(passed, "#b2182b", "#aaaaaa").tolist()
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.hlines(heights, *ends, colors=colours)
    ax.scatter(estimates, heights, c=colours, s=16, zorder=3)
    ax.set(xlabel=effect_label(raw=False), ylim=(len(rows) - 0.4, -0.6))
    name_ticks(ax.yaxis, table["term"][rows])
    title = chosen if isinstance(chosen, str) else f"quantile {chosen:g}"
    ax.set_title(f"{title}: {np.sum(table['q'][own] <= rate)} of {len(own)} pass")
    return ax
