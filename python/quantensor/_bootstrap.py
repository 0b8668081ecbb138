"""The variability of a fit, from refits to resampled rows."""

import warnings
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object

from quantensor._dispatch import progress_bar, spread
from quantensor._estimators.base import Regressor
from quantensor._validate import Array, as_vector, as_weights, as_whole_counts


@dataclass(frozen=True)
class Spread:
    """An estimate, and its value in each resample along the first axis of `replicates`."""

    estimate: Array
    replicates: Array
    coverage: float

    @property
    def standard_error(self) -> Array:
        return np.asarray(self.replicates.std(axis=0, ddof=1))

    @property
    def interval(self) -> Array:
        """The lower and the upper percentile bounds, along the first axis."""
        return np.quantile(
            self.replicates, [(1 - self.coverage) / 2, (1 + self.coverage) / 2], axis=0
        )

    @property
    def selection_frequency(self) -> Array:
        """The share of the resamples in which each entry is not zero."""
        return np.asarray((self.replicates != 0).mean(axis=0))

    @property
    def standardized(self) -> Array:
        """The estimate over its standard error, and zero where it never varies."""
        error = self.standard_error
        return np.divide(self.estimate, error, out=np.zeros_like(error), where=error > 0)


@dataclass(frozen=True)
class Bootstrap(Spread):
    """The spread of `coef_`, with those of the other coefficients and the fit to all the rows."""

    intercept: Spread
    covariate_coef: Spread
    estimator: Regressor


def _replicate(seed: np.random.SeedSequence, shared: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """Resampling is done through the weights, so `X` is never copied."""
    models, X, y, covariates, weights, units, repeats = shared
    draws = np.random.default_rng(seed).multinomial(round(repeats.sum()), repeats / repeats.sum())
    resampled = weights * (draws / repeats.clip(1))[units]
    fits = [copy(model).fit(X, y, resampled, covariates) for model in models]
    return [(fit.coef_, fit.intercept_, fit.covariate_coef_) for fit in fits]


def bootstrap(
    estimator: Regressor,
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

    Penalties, ranks and second stages stay as the first fit chose them. With `groups`, whole groups
    are drawn. The result does not depend on `n_jobs`.

    It measures how much the estimate varies, and not how far it is from the truth. A penalty or a
    low rank pulls every resample the same way, so intervals then miss large coefficients towards
    zero, and `standardized` is a ranking, not a test.
    """
    if n_resamples < 2 or not 0 < coverage < 1:
        raise ValueError(
            f"needs n_resamples >= 2 and 0 < coverage < 1, got {n_resamples}, {coverage}"
        )
    y, weights = as_vector(y, "y"), as_weights(sample_weight)
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    extra = {"groups": groups} if splitter.consumes("split", ["groups"]) else {}
    whole = clone(estimator).fit(X, y, weights, covariates, **extra)

    weights = np.ones(len(y)) if weights is None else weights
    if groups is None:
        # Whole weights stand for repeated rows, each of which is drawn by itself.
        counts = as_whole_counts(weights, len(y))
        units, repeats = (
            np.arange(len(y)),
            counts if np.array_equal(counts, weights) else np.sign(weights),
        )
    elif np.shape(groups) != y.shape:
        raise ValueError(f"groups has shape {np.shape(groups)} but y has shape {y.shape}")
    else:
        units = np.unique(groups, return_inverse=True)[1]
        repeats = np.sign(np.bincount(units, weights))
    models = [whole._settled(level) for level in range(whole.quantile_.size)]
    seeds = np.random.SeedSequence(random_state).spawn(n_resamples)
    fits = []
    with progress_bar(verbose, "bootstrap", n_resamples) as progress, warnings.catch_warnings():
        # These describe the resample, which has fewer distinct rows than the data.
        warnings.filterwarnings("ignore", ".*(interpolates|too few for)")
        for fit in spread(
            _replicate, seeds, (models, X, y, covariates, weights, units, repeats), n_jobs
        ):
            fits.append(fit)
            progress(len(fits))

    def part(index: int, estimate: Any) -> tuple[Array, Array, float]:
        replicates = np.array([[level[index] for level in fit] for fit in fits])
        return np.asarray(estimate), replicates.reshape(n_resamples, *np.shape(estimate)), coverage

    others = Spread(*part(1, whole.intercept_)), Spread(*part(2, whole.covariate_coef_))
    return Bootstrap(*part(0, whole.coef_), *others, whole)
