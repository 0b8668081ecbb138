"""The smooth model on simulations, on real tables and on a million rows, on one thread.

    python benches/smooth.py skew | additive | million
    python benches/smooth.py tables DATA [--seed N] [--only NAME ...]

DATA holds the CSV files that `TABLES` names. LightGBM is needed for `million` and `tables`.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from quantensor import SmoothInteractionRegressor
from scipy import stats
from threadpoolctl import threadpool_limits
from timing import geometric_mean, isolated, print_header, print_row

Array = np.typing.NDArray[np.float64]
# The quantile of the errors for each row of X, at each row's level.
Errors = Callable[[Array, Array], Array]

LEVELS = np.array([0.1, 0.5, 0.9])
MOST_ROWS = 6000
# The file, the response, and the columns to leave out. The first ten set the method's constants.
TABLES = {
    "yacht": ("tables/yacht", "resistance"),
    "energy": ("tables/energy_efficiency", "heating_load"),
    "concrete": ("tables/concrete", "strength"),
    "insurance": ("tables/insurance", "charges"),
    "airfoil": ("tables/airfoil", "sound_level"),
    "abalone": ("tables/abalone", "rings"),
    "power plant": ("tables/power_plant", "output"),
    "california": ("tables/california_housing", "median_house_value"),
    "bikes": ("tables/bike_hourly", "cnt", "dteday"),
    "crime": ("tables/communities_crime", "violent_crime"),
    "wages": ("tables/wage_panel", "lwage", "nr"),
    "real estate": ("uci/real_estate", "price_per_unit_area"),
    "buildings": ("uci/residential_building", "sales_price", "construction_cost"),
    "fires": ("uci/forest_fires", "area"),
    "music": ("uci/music_origin", "latitude", "longitude"),
    "wine": ("uci/wine_quality_red", "quality"),
    "cancer": ("uci/wpbc", "time", "recurred"),
    "air, daily": ("uci/beijing_aotizhongxin_daily", "PM2.5"),
    "air, hourly": ("uci/beijing_aotizhongxin_hourly", "PM2.5"),
}


def losses(y: Array, predictions: Array, levels: Array) -> Array:
    residuals = y[:, None] - predictions
    return np.mean(residuals * (levels - (residuals < 0)), axis=0)


def curves(X: Array) -> Array:
    return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + X[:, 2] + abs(X[:, 3])


def correlated(rng: np.random.Generator, rows: int, columns: int, correlation: float) -> Array:
    own, common = rng.standard_normal((rows, columns)), rng.standard_normal((rows, 1))
    return np.sqrt(1 - correlation) * own + np.sqrt(correlation) * common


def turning(X: Array, level: Array) -> Array:
    """Log-normal errors whose skew turns from left to right."""
    skew = 0.8 * np.tanh(1.5 * X[:, 4])
    return 0.7 * np.expm1(skew * stats.norm.ppf(level)) / skew


def two_sided(X: Array, level: Array) -> Array:
    """The upper half widens with one variable, and the lower half with another."""
    normal = stats.norm.ppf(level)
    return 0.5 * normal * np.exp(0.8 * np.tanh(np.where(normal > 0, X[:, 4], X[:, 5])))


def fading(X: Array, level: Array) -> Array:
    """Gamma errors of variance one, from very skewed to nearly normal."""
    shape = 0.5 + 20 * stats.norm.cdf(X[:, 4]) ** 3
    return (stats.gamma.ppf(level, shape) - shape) / np.sqrt(shape)


def only_scale(X: Array, level: Array) -> Array:
    return 0.5 * np.exp(0.5 * np.tanh(X[:, 4])) * stats.norm.ppf(level)


def skew(runs: int = 10) -> None:
    levels = np.array([0.05, 0.95])
    caption = [f"Loss over that of location and scale alone, and of the truth; {runs} runs"]
    print_header("errors", "rows", "0.05", "0.95", "runs won", "over the truth", caption=caption)
    for errors in turning, two_sided, fading, only_scale:
        for rows in 1000, 5000:
            found = []
            for seed in range(runs):
                rng = np.random.default_rng(seed)
                X = rng.standard_normal((rows + 10_000, 6))
                y, new = curves(X) + errors(X, rng.uniform(size=len(X))), X[rows:]
                truth = np.transpose([curves(new) + errors(new, level) for level in levels])
                models = (
                    SmoothInteractionRegressor(quantile=levels, varying_shape=varies)
                    for varies in (True, False)
                )
                fits = [model.fit(X[:rows], y[:rows]).predict(new) for model in models]
                found.append([losses(y[rows:], fit, levels) for fit in [*fits, truth]])
            free, rigid, best = np.moveaxis(found, 1, 0)
            won = int((free.sum(axis=1) < rigid.sum(axis=1)).sum())
            ratios = free.mean(axis=0) / rigid.mean(axis=0)
            print_row(errors.__name__, rows, *ratios, won, free.mean() / best.mean())


def additive(runs: int = 20) -> None:
    designs: dict[str, tuple[int, int, float, Errors]] = {
        "normal": (1000, 8, 0, lambda X, level: stats.norm.ppf(level) / 2),
        "few rows": (200, 8, 0, lambda X, level: stats.norm.ppf(level) / 2),
        "little noise": (2000, 6, 0, lambda X, level: stats.norm.ppf(level) / 20),
        "correlated, t(3)": (1000, 8, 0.6, lambda X, level: stats.t.ppf(level, 3) / 3),
        "changing spread": (1000, 8, 0.3, only_scale),
        "changing skew": (2000, 6, 0, turning),
        "many columns": (500, 50, 0.3, lambda X, level: stats.norm.ppf(level)),
    }
    caption = [f"An additive truth; {runs} runs"]
    print_header("design", "rows", "columns", "runs with a surface", caption=caption)
    for name, (rows, columns, correlation, errors) in designs.items():
        count = 0
        for seed in range(100, 100 + runs):
            rng = np.random.default_rng(seed)
            X = correlated(rng, rows, columns, correlation)
            y = curves(X) + errors(X, rng.uniform(size=rows))
            model = SmoothInteractionRegressor(quantile=LEVELS).fit(X, y)
            count += int(model.summary()["surfaces"].any())
        print_row(name, rows, columns, count)


def ours(X: Array, y: Array, new: Array) -> Array:
    return SmoothInteractionRegressor(quantile=LEVELS, n_jobs=1).fit(X, y).predict(new)


def boosted(X: Array, y: Array, new: Array, tuned: bool) -> Array:
    """LightGBM's defaults, or small trees whose number the last fifth of the rows chooses."""
    import lightgbm

    whole, cut, columns = lightgbm.Dataset(X, y), 4 * len(y) // 5, []
    for level in LEVELS:
        settings = {"objective": "quantile", "alpha": level, "num_threads": 1, "verbose": -1}
        trees = 100
        if tuned:
            settings |= {"learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 10}
            settings["feature_fraction"] = min(1, 30 / X.shape[1])
            first, last = lightgbm.Dataset(X[:cut], y[:cut]), lightgbm.Dataset(X[cut:], y[cut:])
            stop = lightgbm.early_stopping(50, verbose=False)
            trees = lightgbm.train(settings, first, 2000, [last], callbacks=[stop]).best_iteration
        columns.append(lightgbm.train(settings, whole, trees).predict(new))
    return np.sort(np.transpose(columns))


def score(method: Callable[..., Array], X: Array, y: Array, cut: int) -> tuple[float, float, float]:
    """On the rows from `cut` on, the loss and the outer levels' coverage; and the CPU seconds."""
    start, first = time.process_time(), max(cut - MOST_ROWS, 0) if len(y) < 10**6 else 0
    predictions = method(X[first:cut], y[first:cut], X[cut:])
    seconds = time.process_time() - start
    inside = (predictions[:, 0] <= y[cut:]) & (y[cut:] <= predictions[:, -1])
    return float(losses(y[cut:], predictions, LEVELS).mean()), float(inside.mean()), seconds


def million() -> None:
    rng = np.random.default_rng(0)
    X = correlated(rng, 1_050_000, 20, 0.3)
    y = curves(X) + X[:, 6] * X[:, 7] + np.tanh(X[:, 8]) * np.cos(X[:, 9]) + X[:, 10:15].sum(1) / 3
    y += turning(X, rng.uniform(size=len(X)))
    print_header("a million rows", "loss", "80% band", "seconds")
    print_row("smooth", *score(ours, X, y, 10**6))
    print_row("LightGBM, defaults", *score(partial(boosted, tuned=False), X, y, 10**6))
    peak = isolated(partial(ours, X[: 10**6], y[: 10**6], X[10**6 :]))[1]
    print(f"\nThe smooth fit's peak is {peak:.0f} MiB beyond its input.")


def tables(folder: Path, seed: int, names: list[str]) -> None:
    print_header("table", "rows", "columns", "loss/LightGBM", "80% band", "seconds", "speed-up")
    found = []
    for name in names:
        file, response, *left_out = TABLES[name]
        frame = pd.read_csv(folder / f"{file}.csv").drop(columns=left_out).dropna()
        frame = frame.iloc[np.random.default_rng(seed).permutation(len(frame))]
        y = frame.pop(response).to_numpy(float)
        X, cut = pd.get_dummies(frame, drop_first=True).to_numpy(float), 3 * len(y) // 4
        loss, covered, seconds = score(ours, X, y, cut)
        rival_loss, _, rival_seconds = score(partial(boosted, tuned=True), X, y, cut)
        found.append([loss / rival_loss, covered, seconds, rival_seconds / seconds])
        print_row(name, min(cut, MOST_ROWS), X.shape[1], *found[-1])
    print_row("geometric mean", "", "", *map(geometric_mean, np.transpose(found)))


if __name__ == "__main__":
    simulations = {"skew": skew, "additive": additive, "million": million}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=[*simulations, "tables"])
    parser.add_argument("data", nargs="?", type=Path, default=Path("data"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    given = parser.parse_args()
    with threadpool_limits(1):
        simulations.get(given.study, partial(tables, given.data, given.seed, given.only))()
