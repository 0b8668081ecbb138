"""Checks that the examples' output, in the files named, is what Python gives for their problem."""

import sys
import timeit
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from quantensor import SparseLowRankRegressor


def scatter(k: np.ndarray) -> np.ndarray:
    return (k * k * 31 + k * 17) % 1009 / 1009 - 0.5


X = scatter(np.arange(300 * 48)).reshape(300, 8, 6)
y = 3 * X[:, 0, 1] + scatter(7 * np.arange(300) + 3)
model = SparseLowRankRegressor(quantile=0.75).fit(X, y)
with pytest.raises(ValueError, match="quantile") as mistake:
    SparseLowRankRegressor(quantile=75).fit(X, y)

print(f"python: seconds {min(timeit.repeat(lambda: model.fit(X, y), number=1, repeat=20)):.3g}")
for path in map(Path, sys.argv[1:]):
    numbers, message, *seconds = path.read_text().splitlines()
    expected = np.r_[model.coef_.ravel(), model.predict(X)[0]]
    assert_allclose(np.array(numbers.split(), dtype=float), expected, rtol=0, atol=1e-10)
    assert message == str(mistake.value), message
    print(f"{path.stem}: the same coefficients and message", *(f"; seconds {s}" for s in seconds))
