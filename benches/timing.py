"""Timing and tables, for every benchmark."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def timed(call: Callable[[], T], budget: float = 1.0, repeats: int = 7) -> tuple[T, float]:
    """The result, and the best of up to `repeats` times that fit in `budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.log(list(values)).mean()))


def print_row(*cells: object) -> None:
    """One row of a Markdown table, with numbers to three figures."""
    text = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(text) + " |", flush=True)


def print_header(*titles: str, caption: Sequence[str] = ()) -> None:
    print("", *caption, sep="\n")
    print_row(*titles)
    print("|" + "---|" * len(titles))
