"""The command line that the two papers' benchmarks share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

Part = Callable[[argparse.Namespace], None]


def run(description: str | None, simulated: Sequence[Part], real: Sequence[Part]) -> None:
    """Runs the parts that are asked for. The `real` ones need the folder of data."""
    parts = {part.__name__: part for part in (*simulated, *real)}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repetitions", type=int, default=20)
    parser.add_argument("--data", type=Path, help="the folder of real data")
    parser.add_argument("--splits", type=int, default=5, help="how many of five outer folds to use")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for name in args.only:
        if args.data or parts[name] not in real:
            parts[name](args)
