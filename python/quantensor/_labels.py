"""The names that data frames and xarray give to columns, modes and indices."""

from typing import Any

ModeLabels = dict[str, list[str] | None]


def column_names(table: Any) -> list[str] | None:
    return [str(name) for name in table.columns] if hasattr(table, "columns") else None


def mode_labels(X: Any) -> ModeLabels | None:
    """Each mode's name in an `xarray.DataArray`, with its coordinates if it has any."""
    if not hasattr(X, "dims") or not hasattr(X, "coords"):
        return None
    return {
        str(mode): [str(label) for label in X[mode].values] if mode in X.coords else None
        for mode in X.dims[1:]
    }


def check_same(what: str, given: Any, fitted: Any) -> None:
    """Names are compared, in order, only if both the fit and the prediction have them."""
    if given is None or fitted is None:
        return
    if list(given) != list(fitted):
        raise ValueError(f"{what} are {list(given)}, but the model was fitted with {list(fitted)}")
    for mode, labels in given.items() if isinstance(given, dict) else ():
        check_same(f"the labels of {mode!r}", labels, fitted[mode])
