"""Plain-text tables."""

from collections.abc import Sequence


class Table(str):
    """Text that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    cells = [
        [f"{c:.4g}" if isinstance(c, float) else str(c) for c in row] for row in [titles, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return Table("\n".join("  ".join(map(str.rjust, row, widths)) for row in cells))
