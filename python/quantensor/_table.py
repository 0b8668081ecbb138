"""Results that print as tables and convert to data frames."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from numbers import Real
from typing import Any

import numpy as np


def _column(values: Iterable[Any]) -> Any:
    """An array of numbers or of text, and otherwise a list."""
    cells = list(values)
    if all(isinstance(cell, Real | np.bool_) for cell in cells):
        return np.array(cells)
    if all(isinstance(cell, str) for cell in cells):
        return np.array([str(cell) for cell in cells], dtype=object)
    return cells


def _text(cell: Any) -> str:
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)


class Table(dict[str, Any]):
    """A dictionary of columns that prints as a table, in a terminal or a notebook.

    `pandas.DataFrame(table)` and `polars.DataFrame(table)` convert it, with every digit.

    Parameters
    ----------
    columns : mapping from str to sequence
        Each column's title and values. Numbers and text become NumPy arrays.

    Examples
    --------
    >>> from quantensor import Table
    >>> table = Table({"term": ["age", "dose"], "p": [0.25, 0.00123456]})
    >>> table
    term         p
     age      0.25
    dose  0.001235
    >>> table["term"][table["p"] < 0.05].tolist()
    ['dose']
    """

    def __init__(self, columns: Mapping[str, Iterable[Any]]) -> None:
        super().__init__({title: _column(values) for title, values in columns.items()})

    @classmethod
    def _from_rows(cls, titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> "Table":
        return cls({title: [row[k] for row in rows] for k, title in enumerate(titles)})

    def _cells(self) -> list[list[str]]:
        """The titles, and then each row, as text."""
        return [list(self), *([*map(_text, row)] for row in zip(*self.values(), strict=True))]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        titles, *rows = self._cells()
        head, body = line("th", titles), "".join(line("td", row) for row in rows)
        # These classes keep a notebook from reading a name with dollar signs as mathematics.
        classes = "tex2jax_ignore mathjax_ignore"
        return f'<table class="{classes}"><thead>{head}</thead><tbody>{body}</tbody></table>'

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Mapping)
            and list(self) == list(other)
            and all(list(self[title]) == list(other[title]) for title in self)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other
