"""One view of any table's columns: a pandas, Polars or Arrow frame, or an array that holds text."""

from datetime import date, timedelta
from functools import cached_property
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

Kind = Literal["number", "category", "date", "duration"]
# Distinct values in any order, and the position of each row's among them: -1 where it is missing.
Factorized = tuple[list[Any], Any]

# A library takes longer to hand over its columns one by one than to box this many whole rows.
_FEW_ROWS = 16
_SAMPLED_ROWS = 100
_TEXT_TYPES = (nw.String, nw.Categorical, nw.Enum)
_KINDS_OF_TYPES: dict[Any, Kind] = {nw.Date: "date", nw.Datetime: "date", nw.Duration: "duration"}
_KINDS_OF_VALUES: dict[type, Kind] = {str: "category", date: "date", timedelta: "duration"}


def is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def is_xarray(values: Any) -> bool:
    return type(values).__module__.startswith("xarray.core.dataarray")


def _factorized_list(cells: list[Any]) -> Factorized:
    distinct = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
    codes = {cell: code for code, cell in enumerate(distinct)}
    return distinct, np.array([codes.get(cell, -1) for cell in cells], dtype=np.intp)


def _factorized_polars(series: Any) -> Factorized:
    polars, text = nw.dependencies.get_polars(), series.cast(str)

    def coded(distinct: list[str]) -> Any:
        return text.cast(polars.Enum(distinct), strict=False).to_physical()

    # A sample usually holds every category, which saves a pass over the column.
    distinct = list({*text[:_SAMPLED_ROWS].to_list()} - {None})
    if (codes := coded(distinct)).null_count():
        distinct = text.unique().drop_nulls().to_list()
        codes = coded(distinct).cast(int).fill_null(-1)
    return distinct, codes.to_numpy()


def _factorized_arrow(chunks: Any) -> Factorized:
    coded = chunks.dictionary_encode().combine_chunks()
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return coded.dictionary.to_pylist(), codes.to_numpy()


def _factorized_series(series: Any) -> Factorized:
    """In any order. narwhals has no such call, and a Python string for each cell is too slow."""
    if series.implementation.is_pandas_like():
        codes, distinct = series.to_native().array.factorize()
        return distinct.tolist(), codes
    if series.implementation.is_polars():
        return _factorized_polars(series.to_native())
    return _factorized_arrow(series.cast(nw.String).to_native())


class Frame:
    """Columns as NumPy arrays of whatever they hold. `labels` is None if they have no names."""

    def __init__(self, source: Any, labels: list[Any] | None, title: Any = None) -> None:
        self._source, self.labels, self._title = source, labels, title
        self.shape: tuple[int, int] = source.shape
        self._is_array = isinstance(source, np.ndarray)
        self._factorized: dict[int, Factorized] = {}

    @cached_property
    def _types(self) -> list[Any]:
        return [None] * self.shape[1] if self._is_array else self._source.schema.dtypes()

    @cached_property
    def _series(self) -> list[Any]:
        return list(self._source.iter_columns())

    @cached_property
    def _cells(self) -> Any:
        """The table as one array of any type, if that is the quickest way to its values."""
        if self._is_array:
            return self._source
        if self.shape[0] > _FEW_ROWS:
            return None
        if self._source.implementation.is_pandas():
            return self._source.to_native().to_numpy()
        # Numbers alone are read at once, and boxed dates would lose their nanoseconds.
        others = [dtype for dtype in self._types if not dtype.is_numeric()]
        if others and all(isinstance(dtype, _TEXT_TYPES) for dtype in others):
            return np.array(self._source.rows(), dtype=object).reshape(self.shape)
        return None

    def names(self, prefix: str) -> list[str]:
        """The labels as text. Without any, a series' own name, or `prefix` and a number."""
        if self.labels is not None:
            return [str(label) for label in self.labels]
        if self._title:
            return [str(self._title)]
        return [f"{prefix}{j + 1}" for j in range(self.shape[1])]

    def kinds(self) -> list[Kind]:
        return [self._kind(position, dtype) for position, dtype in enumerate(self._types)]

    def _kind(self, position: int, dtype: Any) -> Kind:
        if isinstance(dtype, _TEXT_TYPES):
            return "category"
        if dtype is not None and not isinstance(dtype, nw.Object | nw.Unknown):
            return _KINDS_OF_TYPES.get(type(dtype), "number")
        first = next((value for value in self.values(position) if not is_missing(value)), None)
        kinds = (kind for known, kind in _KINDS_OF_VALUES.items() if isinstance(first, known))
        return next(kinds, "number")

    def is_categorical(self, position: int) -> bool:
        """Whether the user declared it so. Text is taken for categories without that."""
        return isinstance(self._types[position], nw.Categorical | nw.Enum)

    def categories(self, position: int) -> list[Any]:
        """A column's distinct values, in their declared or sorted order."""
        distinct, dtype = self._factorize(position)[0], self._types[position]
        if self.is_categorical(position) and self._source.implementation.is_pandas_like():
            declared = self._series[position].to_native().cat.categories.tolist()
        elif isinstance(dtype, nw.Enum):
            declared = list(dtype.categories)
        else:
            return sorted(distinct, key=str)
        seen = set(distinct)
        return [value for value in declared if value in seen]

    def _factorize(self, position: int) -> Factorized:
        if position not in self._factorized:
            is_text = isinstance(self._types[position], _TEXT_TYPES)
            self._factorized[position] = (
                _factorized_series(self._series[position])
                if is_text
                else _factorized_list(self._list(position))
            )
        return self._factorized[position]

    def codes(self, position: int) -> Factorized:
        """A column's distinct values, and each row's code."""
        if self.shape[0] <= _FEW_ROWS:
            return _factorized_list(self._list(position))
        return self._factorize(position)

    def _list(self, position: int) -> list[Any]:
        # Arrow's dictionaries lose their nulls on the way to NumPy.
        is_series = self._cells is None
        return list(self._series[position].to_list() if is_series else self._cells[:, position])

    def typed_values(self, position: int) -> Any:
        """As `values`, but dates are never boxed."""
        return self._source[:, position] if self._is_array else self._series[position].to_numpy()

    def values(self, position: int) -> Any:
        return self.typed_values(position) if self._cells is None else self._cells[:, position]

    def numbers(self) -> Any:
        """The columns as one array, or None if any is not a number."""
        if self._cells is not None:
            return self._cells if self._cells.dtype.kind in "fiub" else None
        types = {dtype.base_type() for dtype in self._types}
        if not all(dtype.is_numeric() or dtype is nw.Boolean for dtype in types):
            return None
        try:
            dtype = np.float32 if types == {nw.Float32} else np.float64
            return np.asarray(self._source.to_native(), dtype=dtype)
        except TypeError:
            # A missing value of pandas. Its column is found when they are read one by one.
            return None


def _text_frame(values: Any, axes: tuple[int, ...]) -> Frame | None:
    array = np.asarray(values)
    if array.ndim not in axes or not array.size:
        return None
    is_boxed_text = array.dtype == object and any(isinstance(v, str) for v in array[:1].flat)
    is_text = array.dtype.kind in "UT" or is_boxed_text
    return Frame(array.reshape(len(array), -1), None) if is_text else None


def _widened(values: Any) -> Any:
    """The nearest container that narwhals reads, for the few that it does not."""
    pandas, arrow = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        return pandas.Series(values)
    if arrow and isinstance(values, arrow.RecordBatch):
        return arrow.table(values)
    return arrow.chunked_array([values]) if arrow and isinstance(values, arrow.Array) else values


def as_frame(values: Any) -> Frame | None:
    """None for anything that is just an array of numbers."""
    if values is None or isinstance(values, Frame):
        return values
    if isinstance(values, np.ndarray):
        # A matrix of patsy's is an array that knows its columns' names.
        formula = getattr(values, "design_info", None)
        return (
            Frame(np.asarray(values), formula.column_names)
            if formula
            else _text_frame(values, (2,))
        )
    table = nw.from_native(_widened(values), pass_through=True)
    if isinstance(table, nw.LazyFrame):
        table = table.collect()
    return Frame(table, table.columns) if isinstance(table, nw.DataFrame) else None


def as_covariate_frame(values: Any) -> Frame | None:
    """As `as_frame`, but a series is one column, and an xarray's labels name its columns."""
    if values is None or isinstance(values, Frame):
        return values
    if is_xarray(values) and values.ndim == 2 and values.dims[1] in values.indexes:
        return Frame(np.asarray(values), list(values.indexes[values.dims[1]]))
    if type(values) in (np.ndarray, list, tuple) or is_xarray(values):
        return _text_frame(values, (1, 2))
    values = nw.from_native(_widened(values), pass_through=True, allow_series=True)
    if isinstance(values, nw.Series):
        return Frame(values.to_frame(), None, values.name)
    return as_frame(values)
