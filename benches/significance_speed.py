"""The tests beside nilearn and R's quantreg, in CPU seconds on one thread.

pip install nilearn; apt install r-cran-quantreg
python -m benches.significance_speed [association] [table]
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable

import numpy as np
import quantensor as qt
from threadpoolctl import threadpool_limits

from benches.timing import print_header, print_row

RANK_INTERVALS = """
data <- read.table("{path}"); fit <- quantreg::rq(V1 ~ ., data = data)
cat(system.time(summary(fit, se = "rank", alpha = 0.05))[["user.self"]])
"""
# The work, our time, the rival and its time.
Timing = tuple[str, float, str, float]


def seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def association(rng: np.random.Generator) -> Timing:
    from nilearn.mass_univariate import permuted_ols

    X, age = rng.standard_normal((1000, 100, 100)), rng.standard_normal((1000, 1))
    X = (X + X.transpose(0, 2, 1)) * (1 - np.eye(100))
    y = age + 0.1 * X[:, 2, 3:4] + rng.standard_normal((1000, 1))
    edges = np.ascontiguousarray(X[(slice(None), *np.triu_indices(100, 1))])
    ours = seconds(lambda: qt.association_test(X, y[:, 0], [0.25, 0.5, 0.75], age))
    rival = seconds(lambda: permuted_ols(y, edges, age, n_perm=999, random_state=0))
    return "999 resamples at 3 levels, 1000×100×100", ours, "nilearn, for the mean", rival


def table(rng: np.random.Generator) -> Timing:
    X = rng.standard_normal((10_000, 20))
    y = X[:, 0] + rng.standard_normal(len(X))
    model = qt.LinearQuantileRegressor().fit(X, y)
    ours = seconds(lambda: model.coefficient_table(X, y))
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        np.savetxt(file.name, np.c_[y, X])
        script = RANK_INTERVALS.format(path=file.name)
        rival = float(subprocess.check_output(["Rscript", "-e", script]))
    return "rank intervals, 10000×20", ours, "quantreg", rival


def main() -> None:
    races = {race.__name__: race for race in (association, table)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", default=list(races))
    print_header("Test", "s", "Against", "s", "Ratio")
    with threadpool_limits(1):
        for name in parser.parse_args().races:
            work, ours, against, rival = races[name](np.random.default_rng(0))
            print_row(work, ours, against, rival, rival / ours)


if __name__ == "__main__":
    main()
