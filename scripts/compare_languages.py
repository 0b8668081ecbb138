"""Compares Rust, C and R with Python: their examples' output, and each one's model files.

The argument is the folder that `check-languages` fills.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quantensor
from numpy.testing import assert_allclose
from quantensor import SparseLowRankRegressor


def scatter(k: np.ndarray) -> np.ndarray:
    return (k * k * 31 + k * 17) % 1009 / 1009 - 0.5


X = scatter(np.arange(300 * 48)).reshape(300, 8, 6)
y = 3 * X[:, 0, 1] + scatter(7 * np.arange(300) + 3)
model = SparseLowRankRegressor(quantile=0.75).fit(X, y)
with pytest.raises(ValueError, match="quantile") as mistake:
    SparseLowRankRegressor(quantile=75).fit(X, y)

folder = Path(sys.argv[1])
for path in sorted(folder.glob("*.txt")):
    numbers, message, *_ = path.read_text().splitlines()
    *coef, prediction = map(float, numbers.split())
    assert_allclose(coef, model.coef_.ravel(), rtol=0, atol=1e-10)
    # R has another BLAS, and the intercept is calibrated by rough fits in single precision.
    allowed = 1e-4 if path.stem == "r" else 1e-10
    assert_allclose(prediction, model.predict(X)[0], rtol=0, atol=allowed)
    assert message == str(mistake.value), message
    print(f"{path.stem}: the same coefficients and message")

PROGRAMS = {
    "rust": [folder / "exchange-rust"],
    "c": [folder / "exchange-c"],
    "r": ["Rscript", Path(__file__).parents[1] / "tests/languages/exchange.R"],
}
TABLE = scatter(np.arange(800)).reshape(200, 4)
INPUTS = {
    "LinearQuantileRegressor": TABLE,
    "QuadraticRegressor": TABLE,
    "SmoothInteractionRegressor": TABLE,
    "SparseLowRankRegressorCV": TABLE.reshape(200, 2, 2),
    "TuckerRegressor": TABLE.reshape(200, 2, 2),
}


def predictions(language: str, action: str, name: str, path: Path) -> np.ndarray:
    """Those of the model that this language writes to `path`, or reads from it."""
    if language != "python":
        # Reading must work where there is no LAPACK.
        without = {"QUANTENSOR_LAPACK": "none"} if action == "read" else {}
        command = [*PROGRAMS[language], action, name, path]
        return np.array(subprocess.check_output(command, env=os.environ | without).split(), float)
    if action == "read":
        model = quantensor.load(path)
    else:
        y = 3 * TABLE[:, 0] + 4 * TABLE[:, 1] * TABLE[:, 2] + scatter(7 * np.arange(200) + 3)
        model = getattr(quantensor, name)(quantile=[0.3, 0.7]).fit(INPUTS[name], y)
        model.save(path)
    names = getattr(model, "feature_names_in_", None)
    return model.predict(
        INPUTS[name] if names is None else pd.DataFrame(TABLE, columns=names)
    ).ravel()


languages, largest = ["python", *PROGRAMS], 0.0
for name in INPUTS:
    for writer in languages:
        expected = predictions(writer, "write", name, folder / "model.json")
        for reader in (language for language in languages if language != writer):
            found = predictions(reader, "read", name, folder / "model.json")
            assert_allclose(
                found, expected, rtol=0, atol=1e-12, err_msg=f"{name}: {writer}, {reader}"
            )
            largest = max(largest, abs(found - expected).max())
print(f"model files: every language predicts the same from each, to {largest:.0e}")
