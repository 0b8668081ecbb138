"""Quantile bands on two real data sets that ship with scikit-learn."""

import time

import numpy as np
from quantensor import QuadraticRegressor, SparseLowRankRegressor
from quantensor.losses import check_loss
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import train_test_split

LEVELS = [0.1, 0.5, 0.9]


def report(title: str, model: QuadraticRegressor | SparseLowRankRegressor, X, y) -> None:
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    start = time.perf_counter()
    model.fit(X_train, y_train)
    print(f"\n{title}: {len(LEVELS)} fits in {1000 * (time.perf_counter() - start):.0f} ms")
    print("level  held-out loss  with no model  share below  rank  proven gap")
    predictions = model.predict(X_test)
    for k, level in enumerate(LEVELS):
        loss = check_loss(y_test - predictions[:, k], level).mean()
        baseline = check_loss(y_test - np.quantile(y_train, level), level).mean()
        below = np.mean(y_test <= predictions[:, k])
        gap = model.dual_gap_[k] / model.objective_[k]
        print(f"{level:5}{loss:15.3f}{baseline:15.3f}{below:13.2f}{model.rank_[k]:6}{gap:12.0e}")
    coverage = np.mean((predictions[:, 0] <= y_test) & (y_test <= predictions[:, -1]))
    print(f"The {LEVELS[-1] - LEVELS[0]:.0%} band covers {coverage:.0%} of the held-out values.")


if __name__ == "__main__":
    diabetes, digits = load_diabetes(scaled=False), load_digits()
    interactions, images = (
        QuadraticRegressor(quantile=LEVELS),
        SparseLowRankRegressor(quantile=LEVELS),
    )
    report("Diabetes, all pairwise interactions", interactions, diabetes.data, diabetes.target)
    report("Digits, 8×8 images", images, digits.images, digits.target)
