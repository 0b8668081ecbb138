"""Tests of whether a matrix or tensor matters at all, and of each of its entries."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quantensor import _core, _inputs, _terms
from quantensor._columns import describe, encoded_names
from quantensor._docs import documented
from quantensor._frames import as_frame
from quantensor._inference import optional_codes, run_here
from quantensor._levels import pick_level
from quantensor._table import Table
from quantensor._validate import Array, as_covariates, as_observations, as_vector, as_weights

_NETWORK_TITLES = "level", "network", "other", "entries", "mean z", "p", "q", "familywise p"


@dataclass(frozen=True, eq=False)
class Association:
    """What `association_test` found.

    Each map has the shape of one observation, with a leading axis for a sequence of levels. An
    entry that never varies has a `z` of zero, and p-values of one.

    Parameters
    ----------
    p_value : float
        For all the entries and levels together.
    quantile : ndarray
        The level or levels.
    z : ndarray
        Each entry's score over its standard deviation. Positive if the quantile rises with it.
    p_values : ndarray
        For each entry by itself.
    q_values : ndarray
        The least false discovery rate, within its level, at which each entry is found.
    familywise_p_values : ndarray
        Adjusted for all the entries and levels.
    tested : ndarray of shape (entries, m)
        The indices of the entries that vary; for symmetric matrices, in the upper triangle.
    labels : list
        For each mode, the names of its indices or None.
    networks : array-like or None
        The network of each region, as it was given.
    by_network : Table or None
        What `network_table` returns.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import association_test
    >>> X = np.random.default_rng(0).normal(size=(100, 3, 4))
    >>> association_test(X, X[:, 1, 2], quantile=[0.25, 0.75]).q_values.shape
    (2, 3, 4)
    """

    p_value: float
    quantile: Array
    z: Array = field(repr=False)
    p_values: Array = field(repr=False)
    q_values: Array = field(repr=False)
    familywise_p_values: Array = field(repr=False)
    tested: NDArray[np.intp] = field(repr=False)
    labels: list[list[str] | None] = field(repr=False)
    networks: Any = field(repr=False)
    by_network: Table | None = field(repr=False)

    def _at(self, name: str, position: int) -> Array:
        values: Array = getattr(self, name)
        return values[position] if self.quantile.ndim else values

    @documented
    def strongest_terms(
        self, count: int = 10, level: int | None = None, *, quantile: float | None = None
    ) -> Table:
        """The entries with the most evidence, by name.

        Parameters
        ----------
        count : int, default=10
            The most entries to list.
        $level $quantile/pick

        Returns
        -------
        Table
            The columns are `term`, `z`, `p`, `q` and `familywise p`, with the least `p` first.
        """
        position = pick_level(self.quantile, level, quantile)
        maps = {"z": "z", "p": "p_values", "q": "q_values", "familywise p": "familywise_p_values"}
        found = {
            title: self._at(name, position)[tuple(self.tested.T)] for title, name in maps.items()
        }
        order = np.lexsort([-abs(found["z"]), found["p"]])[:count]
        names = _terms.index_names(self.labels, self.tested[order])
        return Table({"term": names} | {title: values[order] for title, values in found.items()})

    def network_table(self) -> Table:
        """A test for each level and pair of networks, by the sum of their entries' squared `z`.

        Returns
        -------
        Table
            The columns are `level`, `network`, `other`, the number of `entries`, their `mean z`,
            `p`, its `q` within the level, and the `familywise p` over all pairs and levels.
        """
        if self.by_network is None:
            raise ValueError("pass networks to association_test, with a label for each region")
        return self.by_network


def _labels(X: Any, modes: int) -> list[list[str] | None]:
    if frame := as_frame(X):
        return [encoded_names(describe(frame, frame.names("x"), "X"))]
    named = _inputs.mode_labels(X)
    return list(named.values()) if named else [None] * modes


@documented
def association_test(
    X: Any,
    y: ArrayLike,
    quantile: float | Sequence[float] = 0.5,
    covariates: Any = None,
    groups: ArrayLike | None = None,
    networks: ArrayLike | None = None,
    n_resamples: int = 999,
    random_state: int = 0,
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Association:
    """Tests whether, given the covariates, any entry of `X` moves these quantiles of `y`.

    The overall p-value has power against a few strong entries, many faint ones, and a pattern of
    low rank. Each entry is also tested alone, given the covariates and not given the other entries.
    So an entry is found if it goes with one that matters, even if it has no effect of its own.

    `X` may be a memory map, which is read in blocks.

    Parameters
    ----------
    $X $y $quantile $covariates $groups/dependent
    networks : array-like of shape (d,), default=None
        For square matrices, the network of each region.
    n_resamples : int, default=999
        Draws from the null. The overall, familywise and network p-values are at least
        `1 / (n_resamples + 1)`.
    random_state : int, default=0
        The seed of the draws.
    $sample_weight $n_jobs

    Returns
    -------
    Association
        The overall p-value, the maps and the tables.

    Examples
    --------
    >>> import numpy as np
    >>> from quantensor import association_test
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 6, 5))
    >>> result = association_test(X, X[:, 1, 2] + rng.normal(size=200))
    >>> result.p_value < 0.01, result.strongest_terms(1)["term"].tolist()
    (True, ['1, 2'])
    """
    arrays = (
        as_observations(X),
        as_vector(y, "y"),
        as_weights(sample_weight),
        as_covariates(covariates),
    )
    codes = optional_codes(groups, arrays[1])
    names, members = [], None
    if networks is not None:
        unique, inverse = np.unique(np.asarray(networks).astype(str), return_inverse=True)
        names, members = unique.tolist(), inverse.ravel().tolist()
    given = {"quantile": quantile, "n_resamples": n_resamples, "random_state": random_state}
    call = partial(_core.association_test, given, arrays, codes, members)
    found, tested, pairs = run_here(call, n_jobs)

    levels, shape = np.array(quantile, dtype=float), arrays[0].shape[1:]
    rows = [[level, names[a], names[b], *rest] for level, a, b, *rest in pairs]
    return Association(
        found.pop("p_value"),
        levels,
        **{name: maps if levels.ndim else maps[0] for name, maps in found.items()},
        tested=np.column_stack(np.unravel_index(tested, shape)),
        labels=_labels(X, len(shape)),
        networks=networks,
        by_network=None if networks is None else Table._from_rows(_NETWORK_TITLES, rows),
    )
