"""How a table's columns become numbers: learnt in `fit`, kept as plain data, and used again."""

from datetime import date, datetime, timedelta, timezone
from itertools import accumulate, count, pairwise
from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from quantensor._frames import Frame, Kind, is_missing

_DAY, _EPOCH = timedelta(days=1), datetime(1970, 1, 1, tzinfo=timezone.utc)
# Text is refused as categories if there are more than this many, and most rows have their own.
_MANY_CATEGORIES = 50
# Up to this many encoded columns for each given one, a dense array is quicker to build.
_DENSE_GROWTH = 4


class _Named(TypedDict):
    name: str
    kind: Kind


class Column(_Named, total=False):
    """A category has a 0/1 column for each of `categories`, but none for a `baseline` first.

    A column with `place_in_x` is given at that position of `X`, but is fitted as a covariate.
    """

    categories: list[str]
    baseline: bool
    place_in_x: int


def _label(value: Any) -> str:
    """2 and 2.0 are one category, since a missing value turns a column of integers into floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def describe(frame: Frame, names: list[str], what: str, has_constant: bool = True) -> list[Column]:
    """The columns of the frame. Without a constant, the first factor takes its place."""
    columns: list[Column] = []
    for position, (name, kind) in enumerate(zip(names, frame.kinds(), strict=True)):
        columns.append({"name": name, "kind": kind})
        if kind != "category":
            continue
        values, most = frame.categories(position), max(_MANY_CATEGORIES, 0.75 * frame.shape[0])
        if len(values) > most and not frame.is_categorical(position):
            raise ValueError(
                f"column {name!r} of {what} is text with {len(values)} different values in "
                f"{frame.shape[0]} rows, such as '{values[0]}' and '{values[-1]}'. Convert it if "
                "it holds numbers or dates, and drop it if it identifies the rows; if these really "
                "are categories, give it a categorical type"
            )
        columns[-1] |= {
            "categories": [*dict.fromkeys(map(_label, values))],
            "baseline": has_constant,
        }
        has_constant = True
    return columns


def _names_of(column: Column) -> list[str]:
    if column["kind"] != "category":
        return [column["name"]]
    return [f"{column['name']}[{label}]" for label in column["categories"][column["baseline"] :]]


def _width(column: Column) -> int:
    return len(column["categories"]) - column["baseline"] if column["kind"] == "category" else 1


def encoded_names(columns: list[Column]) -> list[str]:
    return [name for column in columns for name in _names_of(column)]


def partition(columns: list[Column] | None) -> tuple[list[Column], list[Column]]:
    """The columns of `X` that are fitted as such, and those that are fitted as covariates."""
    moved = [column for column in columns or () if "place_in_x" in column]
    return [column for column in columns or () if "place_in_x" not in column], moved


def sources(columns: list[Column]) -> list[int]:
    """For each encoded column, the position of the one that it came from."""
    return [position for position, column in enumerate(columns) for _ in range(_width(column))]


def in_days(times: Any) -> Any:
    """NumPy's dates since 1970, or its durations. A missing one becomes NaN."""
    spans = times - np.datetime64("1970-01-01") if times.dtype.kind == "M" else times
    return spans / np.timedelta64(1, "D")


def _boxed_in_days(value: Any, kind: Kind) -> float:
    if is_missing(value):
        return np.nan
    if not isinstance(value, date if kind == "date" else timedelta):
        raise TypeError(f"it held {kind}s in the fit, but here has {value!r}")
    if isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or timezone.utc) - _EPOCH) / _DAY
    return (value - _EPOCH.date() if isinstance(value, date) else value) / _DAY


def _numbers(values: Any, kind: Kind, ticks: bool) -> Any:
    if kind != "number":
        if values.dtype.kind == ("M" if kind == "date" else "m"):
            return in_days(values)
        return np.array([_boxed_in_days(value, kind) for value in values])
    if values.dtype.kind == "c" or (values.dtype.kind in "mM" and not ticks):
        raise TypeError(f"it must hold real numbers, but has {values.dtype}")
    try:
        return values.astype(np.float64, copy=False)
    except TypeError:
        return np.array([np.nan if is_missing(value) else float(value) for value in values])


def _offsets(frame: Frame, position: int, column: Column) -> Any:
    """Which of a category's encoded columns is set in each row; -1 for the baseline."""
    (values, codes), categories = frame.codes(position), column["categories"]
    if codes.min(initial=0) < 0:
        raise ValueError("it has missing values; drop those rows, or make them a category")
    known = dict(zip(categories, count(-column["baseline"])))
    try:
        return np.array([known[_label(value)] for value in values], np.intp).take(codes)
    except KeyError as error:
        seen = ", ".join(categories[:8]) + ", ..." * (len(categories) > 8)
        raise ValueError(f"the fit never saw the category {error}; it saw {seen}") from None


def _read(frame: Frame, position: int, column: Column, ticks: bool, checked: bool) -> Any:
    """A column's numbers, or a category's offsets."""
    if column["kind"] == "category":
        return _offsets(frame, position, column)
    values = frame.typed_values(position) if ticks else frame.values(position)
    numbers = _numbers(values, column["kind"], ticks)
    if checked and not np.isfinite(numbers).all():
        row = np.isfinite(numbers).argmin()
        problem = "a missing value (NaN)" if np.isnan(numbers[row]) else "infinity"
        raise ValueError(f"it has {problem} in row {row}; drop such rows, or fill them in")
    return numbers


def encode(
    frame: Frame, columns: list[Column], what: str, ticks: bool = False, tensor: int = 0
) -> Any:
    """The frame as an array, or as a CSR array if it has many categories.

    With `ticks`, dates among the numbers are read as their raw counts. The first `tensor` columns
    are a flat tensor, whose values are the core's to judge: it can leave out an infinite diagonal.
    """
    numbers = frame.numbers() if all(column["kind"] == "number" for column in columns) else None
    if numbers is not None and np.isfinite(numbers[:, tensor:]).all():
        return numbers

    parts = []
    for position, column in enumerate(columns):
        try:
            parts.append(_read(frame, position, column, ticks, position >= tensor))
        except (TypeError, ValueError) as error:
            raise ValueError(f"column {column['name']!r} of {what}: {error}") from None
    rows, starts = frame.shape[0], [0, *accumulate(map(_width, columns))]
    is_sparse = starts[-1] > _DENSE_GROWTH * len(columns) and rows > 1
    return (_sparse if is_sparse else _dense)(rows, columns, starts, parts)


def _dense(rows: int, columns: list[Column], starts: list[int], parts: list[Any]) -> Any:
    """In column-major order, since the core interleaves the columns faster than NumPy."""
    array = np.empty((starts[-1], rows))
    for column, (start, end), part in zip(columns, pairwise(starts), parts, strict=True):
        is_category = column["kind"] == "category"
        array[start:end] = part == np.arange(end - start)[:, None] if is_category else part
    return array.T


def _sparse(rows: int, columns: list[Column], starts: list[int], parts: list[Any]) -> Any:
    """Each given column has one entry in each row. A baseline's is zero, and is then dropped."""
    indices, data = np.zeros((rows, len(parts)), np.int32), np.empty((rows, len(parts)))
    for j, (column, part) in enumerate(zip(columns, parts, strict=True)):
        if column["kind"] == "category":
            indices[:, j], data[:, j] = np.where(part >= 0, starts[j] + part, 0), part >= 0
        else:
            indices[:, j], data[:, j] = starts[j], part
    pointers = np.arange(rows + 1) * len(parts)
    array = sparse.csr_array((data.ravel(), indices.ravel(), pointers), shape=(rows, starts[-1]))
    array.eliminate_zeros()
    return array
