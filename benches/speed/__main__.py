"""Times every public feature beside its fastest peer, or a baseline, on one thread unless stated.

pip install highspy mapie pyqreg2 tensorly
python -m benches.speed [--seed 1] [table ...]
"""

import argparse
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benches.speed import convex, exact, factor, native, operators, workflows
from benches.speed.race import print_table

TABLES = {
    table.__name__: table
    for table in (
        convex.general_solvers,
        exact.unpenalised,
        exact.lasso_paths,
        factor.partial_methods,
        factor.least_squares,
        factor.other_factor_models,
        workflows.many_levels,
        workflows.searches,
        workflows.uncertainty,
        workflows.published_loop,
        workflows.two_cores,
        operators.predictions,
        operators.operators,
        native.languages,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", nargs="*", metavar="table", help=", ".join([*TABLES, "kernels"]))
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
# The published loop does not converge, and CP and Tucker interpolate when they have too few rows.
warnings.filterwarnings("ignore", module="functools|benches|tests|sklearn")
with threadpool_limits(1):
    for name in args.tables or [*TABLES, "kernels"]:
        rng = np.random.default_rng(args.seed)
        if name == "kernels":
            native.print_kernels(rng)
        else:
            print_table(name.replace("_", " ").capitalize(), TABLES[name](rng))
