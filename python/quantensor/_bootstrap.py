"""The variability of a fit, from refits to resampled rows."""

import warnings
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from quantensor import _core, _terms
from quantensor._dispatch import progress_bar, spread
from quantensor._docs import documented
from quantensor._estimators.base import Attributes, Regressor
from quantensor._estimators.smooth import SmoothInteractionRegressor as Smooth
from quantensor._inference import optional_codes, unit_effects
from quantensor._levels import pick_level
from quantensor._pipelines import final_step, fit_through, named_final_step, unwrap
from quantensor._table import Table
from quantensor._validate import Array, dense

# The attributes of a refit that are kept.
_KEPT = "coef_", "intercept_", "covariate_coef_", "shift_", "centred_coef_", "centre_"
_KEPT_IF_SMOOTH = "variables_", "term_variables_", "term_values_", "term_sizes_"


@dataclass(frozen=True)
class Spread:
    """An estimate, and its value in each resample along the first axis of `replicates`."""

    estimate: Array
    replicates: Array
    coverage: float

    @cached_property
    def _summaries(self) -> dict[str, Array]:
        flat = self.replicates.reshape(len(self.replicates), self.estimate.size)
        summaries = _core.spread(self.estimate.ravel(), flat, self.coverage)
        return {
            name: values.reshape(values.shape[:-1] + self.estimate.shape)
            for name, values in summaries.items()
        }

    @property
    def standard_error(self) -> Array:
        """The standard deviation of the replicates."""
        return self._summaries["standard_error"]

    @property
    def interval(self) -> Array:
        """The lower and the upper percentile bounds, along the first axis."""
        return self._summaries["interval"]

    @property
    def selection_frequency(self) -> Array:
        """The share of the resamples in which each entry is not zero.

        It is no evidence that an entry matters: a penalty that predicts well keeps many false ones
        in every resample. For that, use `term_tests` or `association_test`.
        """
        return self._summaries["selection_frequency"]

    @property
    def standardized(self) -> Array:
        """The estimate over its standard error, and zero where it never varies."""
        return self._summaries["standardized"]


@dataclass(frozen=True)
class Bootstrap(Spread):
    """How much `coef_` varies over resamples, as `bootstrap` returns it.

    Its properties `standard_error`, `interval` and `standardized` summarise the replicates.

    Parameters
    ----------
    estimate : ndarray
        `coef_` of the fit to all the rows. For a smooth model it is the values of `terms_` end to
        end, which the property `terms` takes apart.
    replicates : ndarray
        `coef_` of each resample, along the first axis.
    coverage : float
        That of the percentile intervals.
    intercept : Spread
        The same fields and properties for `intercept_`.
    covariate_coef : Spread
        The same for `covariate_coef_`.
    estimator : estimator or Pipeline
        The fit to all the rows.
    effects : Spread
        The same for the terms on the scale of `strongest_terms`, always with an axis of levels.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import LinearQuantileRegressor, bootstrap
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> result = bootstrap(LinearQuantileRegressor(), X, 3 * X[:, 1] + noise[:, 0], n_resamples=20)
    >>> result.interval.shape, result.intercept.replicates.shape
    ((2, 2), (20,))
    """

    intercept: Spread
    covariate_coef: Spread
    estimator: Any
    effects: Spread

    @property
    def terms(self) -> dict[str, Spread]:
        """For a smooth model, how each of `terms_` varies at its knots."""
        model, terms, start = named_final_step(self.estimator), {}, 0
        if not isinstance(model, Smooth):
            raise AttributeError("only the bootstrap of a smooth model has terms")
        for (name, values), mass in zip(model.terms_.items(), model.term_masses_, strict=True):
            replicates = self.replicates[..., start : (start := start + mass.size)]
            terms[name] = Spread(values, replicates.reshape(-1, *values.shape), self.coverage)
        return terms

    @documented
    def strongest_terms(
        self, count: int = 10, level: int | None = None, *, quantile: float | None = None
    ) -> Table:
        """The estimator's `strongest_terms`, with how much each varies.

        Parameters
        ----------
        count : int, default=10
            The most terms to list.
        $level $quantile/pick

        Returns
        -------
        Table
            The columns are `term`, `effect`, its standard `error`, and the percentile bounds.
        """
        model = named_final_step(self.estimator)
        position = pick_level(model.quantile_, level, quantile)
        if isinstance(model, Smooth):
            names = model.strongest_terms(count, position)["term"].tolist()
            indices = np.array([*map([*model.terms_].index, names)], dtype=int)[:, None]
        else:
            estimates = self.effects.estimate[position]
            indices = _terms.strongest_entries(model, position, estimates, count)
            names = _terms.entry_names(model, indices)
        at = position, *indices.T
        columns = {"effect": self.effects.estimate[at], "error": self.effects.standard_error[at]}
        for tail, bound in zip(
            _core.enclosing_levels(self.coverage), self.effects.interval, strict=True
        ):
            columns[f"{100 * tail:g}%"] = bound[at]
        return Table({"term": names} | columns)


def _replicate(index: int, shared: tuple[Any, ...]) -> tuple[list[Attributes], list[str]]:
    """The coefficients at each level, and any notes that a fit did not converge.

    Other notes describe the resample, which has fewer distinct rows than the data.
    """
    models, (x, y, weights, z), groups, seed = shared
    arrays = x, y, _core.resampled_weights(weights, groups, seed, index), z
    fits, unconverged = [], []
    for model in models:
        own, notes = model._solve([model._parameters()], arrays, list)
        kept = *_KEPT, *_KEPT_IF_SMOOTH
        fits += [{name: fit[name] for name in kept if name in fit} for fit in own]
        unconverged += [message for about_convergence, message in notes if about_convergence]
    return fits, unconverged


def _coefficients(model: Regressor, position: int, fit: Attributes) -> dict[str, Any]:
    """A fit at one level, made comparable with the `model` whose choices it follows."""
    if isinstance(model, Smooth):
        values, sizes = model._aligned(position, fit)
        linear = {"intercept": fit["intercept_"], "covariate_coef": fit["covariate_coef_"]}
        return {"coef": values, "effects": sizes} | linear
    shift = model._at("shift_", position) if hasattr(model, "shift_") else 0.0
    coef = fit["coef_"]
    if "centre_" in fit:
        coef = _core.recentred(fit["centred_coef_"], fit["centre_"], model._at("centre_", position))
    return {
        "coef": fit["coef_"],
        "intercept": fit["intercept_"] + (shift - fit.get("shift_", 0.0)),
        "covariate_coef": fit["covariate_coef_"],
        "effects": _terms.effects(model, position, coef),
    }


def _plan(model: Regressor) -> tuple[list[Regressor], list[Attributes], ArrayLike]:
    """The estimators to refit, the first fit at each level, and a unit coefficient's effect."""
    positions = range(model.quantile_.size)
    if isinstance(model, Smooth):
        alone = copy(model).set_params(n_jobs=1, verbose=0)
        return [alone], [model._attributes_at(k) for k in positions], 1
    kept = [name for name in _KEPT if hasattr(model, name)]
    return (
        [model._settled(k) for k in positions],
        [{name: model._at(name, k) for name in kept} for k in positions],
        [unit_effects(model, k) for k in positions],
    )


@documented
def bootstrap(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    covariates: Any = None,
    groups: ArrayLike | None = None,
    *,
    n_resamples: int = 200,
    coverage: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Bootstrap:
    """Fits a copy of `estimator`, and refits it to rows that are drawn with replacement.

    Penalties, ranks, second stages, the calibration of the intercept and the earlier steps of a
    pipeline stay as the first fit made them. A row keeps its weight whenever it is drawn. A smooth
    model chooses its terms afresh each time, and one that it drops counts as zero.

    It measures how much the estimate varies, and not how far it is from the truth. A penalty or a
    low rank pulls every resample the same way, so intervals then miss large coefficients towards
    zero. To test terms, use `term_tests` or `association_test`.

    Parameters
    ----------
    estimator : estimator or Pipeline
        The model to fit. It is not changed.
    $X $y $sample_weight $covariates $groups/dependent
    n_resamples : int, default=200
        The number of refits.
    coverage : float, default=0.95
        That of the percentile intervals.
    random_state : int, default=0
        The seed of the resamples.
    $n_jobs $verbose

    Returns
    -------
    Bootstrap
        The replicates and their summaries.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import LinearQuantileRegressor, bootstrap
    >>> X, noise = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> result = bootstrap(LinearQuantileRegressor(), X, 3 * X[:, 1] + noise[:, 0], n_resamples=20)
    >>> list(result.strongest_terms())
    ['term', 'effect', 'error', '2.5%', '97.5%']
    """
    _core.check_bootstrap(n_resamples, coverage)
    if not isinstance(final_step(estimator), Regressor):
        raise TypeError(f"bootstrap needs one of this package's regressors, got {estimator!r}")
    metadata = {"sample_weight": sample_weight, "covariates": covariates, "groups": groups}
    whole = fit_through(clone(estimator), X, y, **metadata)
    model, X = unwrap(whole, X)
    x, y, weights, z = model._arrays(X, y, sample_weight, covariates)
    positions = range(model.quantile_.size)
    refitted, first, coef_scales = _plan(model)
    shared = (
        refitted,
        (x, y, np.ones(len(y)) if weights is None else weights, z),
        optional_codes(groups, y),
        int(np.random.default_rng(random_state).integers(2**63)),
    )
    found, unconverged = [[_coefficients(model, k, first[k]) for k in positions]], []
    with progress_bar(verbose, "bootstrap", n_resamples) as progress:
        for fits, notes in spread(_replicate, list(range(n_resamples)), shared, n_jobs):
            found.append([_coefficients(model, k, fits[k]) for k in positions])
            unconverged += notes
            progress(len(found) - 1)
    if unconverged:
        message = f"{len(unconverged)} refits did not converge; the first: {unconverged[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def part(
        name: str, scales: ArrayLike, keeps_levels: bool = False
    ) -> tuple[Array, Array, float]:
        values = np.array([[level[name] for level in fit] for fit in found])
        flat_scales = np.broadcast_to(np.asarray(scales, dtype=float), values.shape[1:]).ravel()
        flat = _core.without_rounding(values.reshape(len(found), flat_scales.size), flat_scales, y)
        values = flat.reshape(values.shape)
        values = values if keeps_levels or model.quantile_.ndim else values[:, 0]
        return np.asarray(values[0]), values[1:], coverage

    return Bootstrap(
        *part("coef", coef_scales),
        intercept=Spread(*part("intercept", 1)),
        covariate_coef=Spread(
            *part("covariate_coef", 1 if z is None else np.ptp(dense(z), axis=0))
        ),
        estimator=whole,
        effects=Spread(*part("effects", 1, keeps_levels=True)),
    )
