"""The fitted attributes of models that older releases pickled."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def from_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that release 0.1.0 lacked, set so that its models predict and print alike."""
    coef, levels = old["coef_"], old["quantile_"].shape
    shape, names = coef.shape[len(levels) :], old["covariate_names_"]
    is_table = "scale_" in old or len(shape) == 1
    # It kept no facts about `X`. It took a symmetric coefficient to mean symmetric matrices,
    # whose diagonal it did not list, and it listed effects in the units of the data.
    symmetric = not is_table and len(shape) == 2 and np.array_equal(coef, coef.swapaxes(-1, -2))
    scales = np.ones(coef.shape) - (np.eye(shape[0]) if symmetric else 0)
    covariates = names and [{"name": name, "kind": "number"} for name in names]
    own: dict[str, Any] = {}
    if len(shape) == 1 and "loss_path_" not in old:
        own["unidentified_"] = [()] * levels[0] if levels else ()
    if "core_" in old:
        own_levels = old["quantile_"].copy() if levels else float(old["quantile_"])
        own["slope_quantile_"] = own_levels if old["loss_"] == "quantile" else None
    return own | {
        "shift_": np.zeros(levels) if levels else 0.0,
        "symmetric_": np.full(levels, symmetric) if levels else symmetric,
        "entry_scale_": old.get("scale_", scales),
        "columns_": {"X": None, "covariates": covariates, "time_unit": None},
    }
