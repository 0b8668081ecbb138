"""How often the tests reject at 5%, where they should not and where they should.

    python -m benches.error_rates [slopes] [levels] [entries] [terms] --repetitions 400

Each case has 500 rows unless it says otherwise. The noise of a rate near 0.05 is 0.011 at 400
repetitions.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import quantensor as qt
from numpy.random import Generator

from benches.timing import print_header, print_row

ALPHA, ROWS = 0.05, 500
# A case's name, and a function that runs it once and says what was rejected.
Case = tuple[str, Callable[[], list[Any]]]


def table_data(rng: Generator, case: str) -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """The last column moves no quantile, or in the cases of a spread, not the median."""
    X, noise, extra = rng.standard_normal((ROWS, 3)), rng.standard_normal(ROWS), {}
    if case == "counts":
        X[:, 2] = rng.random(ROWS) < 0.5
        return X, rng.poisson(2.67, ROWS).astype(float), extra
    if case == "a category of three rows":
        X[:, 2] = np.arange(ROWS) < 3
    elif case == "a tenth of the rows with a fifth of the spread":
        X[:, 2] = np.arange(ROWS) < ROWS // 10
        noise *= 1 - 0.8 * X[:, 2]
    elif case == "survey weights":
        extra["sample_weight"] = np.round(rng.lognormal(7, 1, ROWS))
    elif case.endswith("groups"):
        count = int(case.split()[0])
        groups = extra["groups"] = np.arange(ROWS) % count
        X[:, 2] = rng.standard_normal(count)[groups]
        noise += rng.standard_normal(count)[groups]
    elif case == "real: a slope of 0.18":
        noise += 0.18 * X[:, 2]
    elif case == "real: a spread that grows by 15% per unit":
        noise *= np.maximum(1 + 0.15 * X[:, 2], 0.1)
    return X, X[:, 0] + noise, extra


SHARED = "normal errors", "counts", "a category of three rows", "survey weights"
GROUPED = "50 groups", "10 groups"


def slopes(rng: Generator) -> Iterator[Case]:
    def run(case: str, level: float) -> list[Any]:
        X, y, extra = table_data(rng, case)
        model = qt.LinearQuantileRegressor(quantile=level).fit(X, y, extra.get("sample_weight"))
        table = model.coefficient_table(X, y, **extra)
        return [table["p"][-1] < ALPHA, abs(table["estimate"][-1]) > 1.96 * table["error"][-1]]

    cases = [(case, level) for case in (*SHARED, *GROUPED) for level in (0.5, 0.9)]
    cases += [("normal errors", 0.99), ("a tenth of the rows with a fifth of the spread", 0.5)]
    for case, level in [*cases, ("real: a slope of 0.18", 0.5)]:
        yield f"{case}, level {level}", lambda case=case, level=level: run(case, level)


def levels(rng: Generator) -> Iterator[Case]:
    def run(case: str, quantiles: list[float]) -> list[Any]:
        X, y, extra = table_data(rng, case)
        model = qt.LinearQuantileRegressor(quantile=quantiles).fit(X, y, extra.get("sample_weight"))
        tables = [model.compare_levels(X, y, **extra, method=way) for way in ("rank", "wald")]
        return [p < ALPHA for table in tables for p in table["p"][-2:]]

    cases = [(case, [0.25, 0.5, 0.75]) for case in (*SHARED, *GROUPED)]
    cases += [("normal errors", [0.02, 0.5, 0.98]), ("normal errors", [0.1, 0.3, 0.5, 0.7, 0.9])]
    for case, quantiles in [*cases, ("real: a spread that grows by 15% per unit", [0.1, 0.9])]:
        yield f"{case}, levels {quantiles}", lambda case=case, at=quantiles: run(case, at)


def entries(rng: Generator) -> Iterator[Case]:
    """200 symmetric 20 × 20 matrices in four networks, which depend on a confounder."""
    rows, networks = 200, np.arange(20) // 5

    def run(case: str, quantiles: list[float]) -> list[Any]:
        X, confounder = rng.standard_normal((rows, 20, 20)), rng.uniform(-1, 1, rows)
        X *= (1 + 0.3 * confounder)[:, None, None]
        X += confounder[:, None, None]
        if case == "correlated entries":
            X += (confounder**2 + 0.5 * rng.standard_normal(rows))[:, None, None] / 2
        noise, groups = (1 + 0.6 * confounder) * rng.standard_t(5, rows), None
        if case == "mostly zero entries":
            X = (rng.random(X.shape) < 0.01) * rng.lognormal(size=X.shape)
        elif case.endswith("groups"):
            count = int(case.split()[0])
            groups = np.arange(rows) % count
            X += rng.standard_normal((count, 20, 20))[groups]
            noise += rng.standard_normal(count)[groups]
        elif case == "real: one network":
            shared = rng.standard_normal(rows)
            X[:, :5, :5] += 0.25 * shared[:, None, None]
            noise += 0.6 * shared
        y = 2 * confounder + noise
        if case == "counts":
            y = rng.poisson(np.where(confounder > 0, 2.67, 0.1))
            X, confounder = X - confounder[:, None, None], confounder > 0
        X = X + X.transpose(0, 2, 1)
        found = qt.association_test(X, y, quantiles, confounder, groups, networks, 199)
        pairs = found.network_table()["familywise p"]
        least = found.p_value, found.q_values[-1].min(), found.familywise_p_values.min(), min(pairs)
        return [p <= ALPHA for p in least]

    middle, tails = [0.25, 0.5, 0.75], [0.05, 0.95]
    cases = [(case, at) for case in ("independent rows", "50 groups") for at in (middle, tails)]
    cases += [("mostly zero entries", tails), ("counts", middle), ("15 groups", middle)]
    cases += [("correlated entries", middle)]
    for case, quantiles in [*cases, ("real: one network", middle)]:
        yield f"{case}, levels {quantiles}", lambda case=case, at=quantiles: run(case, at)


def terms(rng: Generator) -> Iterator[Case]:
    """Two main effects and one interaction, on columns whose neighbours have a correlation."""
    true = {"x1", "x2", "x3*x4"}

    def run(rows: int, columns: int, correlation: float, level: float, groups: int) -> list[Any]:
        lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
        X = rng.standard_normal((rows, columns)) @ np.linalg.cholesky(correlation**lags).T
        noise, labels = rng.standard_t(5, rows), np.arange(rows) % groups if groups else None
        if groups:
            X[:, 4:] = X[labels, 4:]
            noise += rng.standard_normal(groups)[labels]
        y = X[:, 0] + X[:, 1] + 0.7 * X[:, 2] * X[:, 3] + noise
        model = qt.QuadraticRegressor(quantile=level, alpha_nuclear=0, alpha_l1=0.05)
        table = qt.term_tests(model, X, y, groups=labels)
        found, null = set(table["term"][table["q"] < 0.1]), ~np.isin(table["term"], list(true))
        false = len(found - true) / max(len(found), 1)
        return [np.mean(table["p"][null] < ALPHA), false, "x3*x4" in found]

    for case in [
        (500, 8, 0.5, 0.5, 0),
        (500, 8, 0.5, 0.9, 0),
        (500, 8, 0.0, 0.5, 50),
        (200, 20, 0.5, 0.5, 0),
        (200, 20, 0.5, 0.9, 0),
    ]:
        rows, columns, correlation, level, groups = case
        name = f"{rows} rows, {columns * (columns + 3) // 2} terms, correlation {correlation}"
        name += f", level {level}" + f", {groups} groups" * bool(groups)
        yield name, lambda case=case: run(*case)


SECTIONS = {
    "slopes": (slopes, "Rank scores", "Sandwich"),
    "levels": (levels, "Rank, one", "Rank, all", "Wald, one", "Wald, all"),
    "entries": (entries, "Overall", "Any q", "Any familywise", "Any pair of networks"),
    "terms": (terms, "Null terms", "False share at q < 0.1", "Interaction found"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--repetitions", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for section in args.sections:
        cases, *titles = SECTIONS[section]
        print_header(section.capitalize(), *titles)
        for name, run in cases(np.random.default_rng(args.seed)):
            print_row(name, *np.mean([run() for _ in range(args.repetitions)], axis=0))


if __name__ == "__main__":
    main()
