"""What a data frame costs beside the array that it stands for: `python -m benches.frames`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from quantensor import LinearQuantileRegressor
from threadpoolctl import threadpool_limits

from benches.timing import print_header, print_row, timed

LIBRARIES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}


def table(rows: int, texts: int) -> tuple[dict[str, object], np.ndarray, np.ndarray]:
    """Ten columns, of which `texts` hold four words each; their matrix; and a response."""
    rng = np.random.default_rng(0)
    numbers, codes = rng.standard_normal((10 - texts, rows)), rng.integers(0, 4, (texts, rows))
    words = np.array(["east", "north", "south", "west"])[codes].tolist()
    columns = {f"c{j}": values for j, values in enumerate([*numbers, *words])}
    matrix = np.column_stack([*numbers, *(np.eye(4)[own][:, 1:] for own in codes)])
    return columns, matrix, matrix.sum(axis=1) + rng.standard_t(3, rows)


def compare(rows: int, texts: int) -> None:
    columns, matrix, y = table(rows, texts)
    model = LinearQuantileRegressor()
    for name, library in LIBRARIES.items():
        frame = library(columns)
        # In turn, so that both sides meet the same load.
        pairs = [
            [timed(lambda X=X: model.fit(X, y), repeats=1)[1] for X in (matrix, frame)]
            for _ in range(15)
        ]
        plain, framed = np.median(pairs, axis=0)
        ratio = np.median([second / first for first, second in pairs])
        row = frame[:1]
        one = timed(lambda row=row: model.predict(row), repeats=200)[1]
        print_row(rows, texts, name, 1e3 * plain, 1e3 * framed, ratio, 1e3 * one)


if __name__ == "__main__":
    titles = "Fit to the array, ms", "Fit to the frame, ms", "Ratio", "Predict one row, ms"
    print_header("Rows", "Text columns", "Library", *titles)
    with threadpool_limits(1):
        for rows in 10_000, 100_000:
            for texts in 0, 3:
                compare(rows, texts)
