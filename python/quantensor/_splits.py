"""Folds, from anything that scikit-learn takes as `cv`."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from quantensor import _core
from quantensor._frames import is_missing
from quantensor._validate import Array

DEFAULT_FOLDS = 5

# The training rows and the held-out rows.
Split = tuple[list[int], list[int]]


def group_codes(groups: ArrayLike, rows: int) -> list[int]:
    """Each row's label as a number, counted from zero in the labels' sorted order."""
    labels = np.asarray(groups)
    if labels.shape != (rows,):
        raise ValueError(f"groups has shape {labels.shape} but y has shape {(rows,)}")
    if labels.dtype.kind in "fOmM" and any(map(is_missing, set(labels.tolist()))):
        raise ValueError("groups has missing labels; drop those rows, or give them a label")
    sortable = labels.astype(str) if labels.dtype == object else labels
    codes: list[int] = np.unique(sortable, return_inverse=True)[1].tolist()
    return codes


def split_rows(cv: Any, y: Array, groups: ArrayLike | None, X: Any = None) -> list[Split]:
    """The rows of each split. A splitter sees `X` as the user gave it."""
    if isinstance(cv, Integral):
        codes = None if groups is None else group_codes(groups, len(y))
        return _core.folds(len(y), max(int(cv), 0), codes)
    rows = np.arange(len(y))
    splits = check_cv(cv).split(rows[:, None] if X is None else X, y, groups)
    try:
        found = [(rows[train].tolist(), rows[test].tolist()) for train, test in splits]
    except IndexError as error:
        raise ValueError(f"cv gave a split that does not fit {len(y)} rows: {error}") from error
    if not found:
        raise ValueError("cv gave no split; a generator can be used only once, so make it a list")
    return found


def core_splits(cv: Any, X: Any, y: Array, groups: ArrayLike | None) -> list[Split]:
    """As `split_rows`, but empty for the default folds, which the core makes faster itself."""
    if not isinstance(cv, Integral) or cv != DEFAULT_FOLDS:
        return split_rows(cv, y, groups, X)
    if groups is None:
        return []
    codes = group_codes(groups, len(y))
    if max(codes) == 0:
        raise ValueError("groups has only one label, so no group can be held out; leave it out")
    # A study with three sites has three folds.
    return _core.folds(len(y), min(DEFAULT_FOLDS, max(codes) + 1), codes)
