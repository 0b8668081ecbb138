"""One view of any table's columns: a pandas, Polars or Arrow frame, or an array that holds text."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

Kind = Literal["number", "category", "date", "duration"]

# pandas takes longer to hand over one column, or its type, than to box this many whole rows.
_FEW_ROWS = 16
_TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum)
_KINDS_OF_TYPES: dict[Any, Kind] = {nw.Date: "date", nw.Datetime: "date", nw.Duration: "duration"}
_KINDS_OF_VALUES: dict[type, Kind] = {str: "category", date: "date", timedelta: "duration"}


def is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def is_xarray(values: Any) -> bool:
    return type(values).__module__.startswith("xarray")


class Frame:
    """Columns as NumPy arrays of whatever they hold. `labels` is None if they have no names."""

    def __init__(self, source: Any, labels: list[Any] | None, title: Any = None) -> None:
        self._source, self.labels, self._title = source, labels, title
        self.shape: tuple[int, int] = source.shape
        self._is_array = isinstance(source, np.ndarray)

    def names(self, prefix: str) -> list[str]:
        """The labels as text. Without any, a series' own name, or `prefix` and a number."""
        if self.labels is not None:
            return [str(label) for label in self.labels]
        if self._title:
            return [str(self._title)]
        return [f"{prefix}{j + 1}" for j in range(self.shape[1])]

    def _types(self) -> list[Any]:
        return [None] * self.shape[1] if self._is_array else self._source.schema.dtypes()

    def _column(self, position: int) -> Any:
        return self._source.get_column(self._source.columns[position])

    def kinds(self) -> list[Kind]:
        return [self._kind(position, dtype) for position, dtype in enumerate(self._types())]

    def _kind(self, position: int, dtype: Any) -> Kind:
        if isinstance(dtype, _TEXT_TYPES):
            return "category"
        if dtype is not None and not isinstance(dtype, nw.Object | nw.Unknown):
            return _KINDS_OF_TYPES.get(type(dtype), "number")
        first = next((value for value in self.values(position) if not is_missing(value)), None)
        kinds = (kind for known, kind in _KINDS_OF_VALUES.items() if isinstance(first, known))
        return next(kinds, "number")

    def categories(self, position: int) -> tuple[list[Any], bool]:
        """A column's distinct values in their declared or sorted order, and whether it is text."""
        column = None if self._is_array else self._column(position)
        if column is not None and isinstance(dtype := column.dtype, _TEXT_TYPES):
            return column.unique().drop_nulls().sort().to_list(), dtype == nw.String
        return sorted({str(v) for v in self.values(position) if not is_missing(v)}), True

    def values(self, position: int) -> Any:
        return self._source[:, position] if self._is_array else self._column(position).to_numpy()

    def numbers(self) -> Any:
        """The columns as one array, often without a copy; None if any is not a number."""
        if self._is_array or self._is_short_pandas():
            cells = self._cells()
            return cells if cells.dtype.kind in "fiub" else None
        types = {dtype.base_type() for dtype in self._types()}
        if not all(dtype.is_numeric() or dtype is nw.Boolean for dtype in types):
            return None
        try:
            dtype = np.float32 if types == {nw.Float32} else np.float64
            return np.asarray(self._source.to_native(), dtype=dtype)
        except TypeError:
            # A missing value of pandas. Its column is found when they are read one by one.
            return None

    def columns(self) -> Iterable[Any]:
        if self._is_array or self._is_short_pandas():
            return list(self._cells().T)
        return (column.to_numpy() for column in self._source.iter_columns())

    def _is_short_pandas(self) -> bool:
        return self.shape[0] <= _FEW_ROWS and self._source.implementation.is_pandas()

    def _cells(self) -> Any:
        return self._source if self._is_array else self._source.to_native().to_numpy()


def _text_frame(values: Any, axes: tuple[int, ...]) -> Frame | None:
    array = np.asarray(values)
    if array.ndim not in axes or not array.size:
        return None
    is_boxed_text = array.dtype == object and any(isinstance(v, str) for v in array[:1].flat)
    is_text = array.dtype.kind in "UT" or is_boxed_text
    return Frame(array.reshape(len(array), -1), None) if is_text else None


def as_frame(values: Any) -> Frame | None:
    """None for anything that is just an array of numbers."""
    if values is None or isinstance(values, Frame):
        return values
    if isinstance(values, np.ndarray):
        return _text_frame(values, (2,))
    table = nw.from_native(values, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    return Frame(table, table.columns) if isinstance(table, nw.DataFrame) else None


def as_covariate_frame(values: Any) -> Frame | None:
    """As `as_frame`, but a series is one column, and an xarray's labels name its columns."""
    if isinstance(values, np.ndarray | list):
        return _text_frame(values, (1, 2))
    pandas = nw.dependencies.get_pandas()
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    series = nw.from_native(values, pass_through=True, series_only=True)
    if isinstance(series, nw.Series):
        return Frame(series.to_frame(), None, series.name)
    if is_xarray(values) and values.ndim == 2:
        labels = values.indexes.get(values.dims[1])
        return None if labels is None else Frame(np.asarray(values), list(labels))
    return as_frame(values)
