"""Timing and tables, for every benchmark."""

import ctypes
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from joblib.externals.loky import get_reusable_executor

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


def _mebibytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def _measure(call: Callable[[], object]) -> tuple[float, float]:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _mebibytes("VmRSS"), time.perf_counter()
    call()
    return time.perf_counter() - start, _mebibytes("VmHWM") - before


def isolated(call: Callable[[], object]) -> tuple[float, float]:
    """The seconds of one call in another process, and its peak MiB beyond its input (Linux)."""
    # Memory that other threads' arenas keep would be used again unseen.
    options = {"MALLOC_ARENA_MAX": "1", "PYTHONWARNINGS": "ignore"}
    return get_reusable_executor(1, timeout=600, env=options).submit(_measure, call).result()
