"""One row of the benchmark: a call of ours, and a rival that does the same work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from benches.timing import geometric_mean, isolated, print_header, print_row, timed

Call = Callable[[], object]
Rival = Callable[[], tuple[float, str]]
Races = Iterator["Race"]


@dataclass(frozen=True)
class Race:
    work: str
    ours: Call
    rival: Rival


def fastest(name: str, *calls: Call) -> Rival:
    return lambda: (min(timed(call)[1] for call in calls), name)


def print_table(title: str, races: Races) -> None:
    print_header(title, "ms", "MiB", "Against", "ms", "Ratio")
    ratios = []
    for race in races:
        seconds = timed(race.ours)[1]
        rival_seconds, rival = race.rival()
        ratios.append(rival_seconds / seconds)
        memory = round(isolated(race.ours)[1])
        print_row(race.work, 1000 * seconds, memory, rival, 1000 * rival_seconds, ratios[-1])
    print_row(
        "**Mean (worst)**", *[""] * 4, f"**{geometric_mean(ratios):.1f}** ({min(ratios):.2f})"
    )


def size(X: np.ndarray) -> str:
    notes = [", float32"] * (X.dtype == np.float32) + [", Fortran"] * np.isfortran(X)
    return "×".join(map(str, X.shape)) + "".join(notes)
