"""Each figure holds what it claims to, and renders."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
import quantensor as qt
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import plot
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Mathtext would fail on this.
AWKWARD = "cost_$_per_$"


@pytest.fixture
def new_axes():
    figures = []

    def make(count=1):
        figures.append(Figure())
        return figures[-1].subplots(1, count)

    pyplot.switch_backend("agg")
    yield make
    pyplot.close("all")
    for figure in figures:
        figure.savefig(io.BytesIO(), format="png", dpi=30)


@pytest.fixture
def labelled(rng):
    X = rng.standard_normal((150, 4, 4))
    coords = {AWKWARD: [AWKWARD, "b", "c", "d"], "sensor": list("wxyz")}
    return xr.DataArray(X, dims=["day", *coords], coords=coords), X[:, 0, 1] + rng.normal(size=150)


def shown(ax):
    return ax.images[0].get_array().filled(np.nan)


def texts(labels):
    return [label.get_text() for label in labels]


def test_panels_share_a_scale_about_zero_and_carry_the_labels(new_axes, labelled):
    model, mean = qt.SparseLowRankRegressor(quantile=[0.2, 0.8]), qt.EnvelopePLSRegressor(ranks=1)
    axes = plot.panels(model.fit(*labelled), mean.fit(*labelled), axes=new_axes(3))
    deviations = labelled[0].values.std(axis=0)
    limit = max(abs(model.coef_ * deviations).max(), abs(mean.coef_ * deviations).max())
    assert_allclose([ax.images[0].get_clim() for ax in axes], [(-limit, limit)] * 3)
    assert [ax.get_title() for ax in axes] == ["quantile 0.2", "quantile 0.8", "mean"]
    assert_allclose(shown(axes[1]), model.coef_[1] * deviations)
    raw = plot.coefficients(model, new_axes(), quantile=0.8, raw=True)
    assert_array_equal(shown(raw), model.coef_[1])
    assert texts(axes[0].get_yticklabels())[0] == AWKWARD


def test_standardising_a_cutoff_and_network_order(new_axes):
    matrix = np.arange(16.0).reshape(4, 4)
    ax = plot.coefficients(
        matrix, new_axes(), standardize=True, cutoff=1, networks=["b", AWKWARD, "b", "a"]
    )
    off = matrix[~np.eye(4, dtype=bool)]
    expected = ((matrix - off.mean()) / off.std())[np.ix_([3, 0, 2, 1], [3, 0, 2, 1])]
    assert_allclose(
        shown(ax), np.where((abs(expected) >= 1) & ~np.eye(4, dtype=bool), expected, np.nan)
    )
    assert texts(ax.get_xticklabels()) == ["a", "b", AWKWARD]
    assert len(ax.lines) == 4


def test_factors_the_search_and_calibration(new_axes, labelled):
    partial = qt.PartialQuantileRegressor(ranks=2).fit(*labelled)
    axes = plot.factors(partial, new_axes(2))
    assert_array_equal(axes[1].lines[-1].get_ydata(), partial.factors_[1][:, 1])
    assert axes[0].get_xlabel() == AWKWARD

    search = qt.SparseLowRankRegressorCV(quantile=[0.7, 0.3], refine=False).fit(*labelled)
    surface = plot.cv_surface(search, new_axes(), level=1)
    column, row = surface.lines[0].get_xydata()[0].astype(int)
    assert shown(surface)[row, column] == search.loss_path_[1].mean(axis=2).min()
    path = plot.coefficient_path(search, new_axes(), quantile=0.3, raw=True)
    assert_array_equal(path.lines[1].get_ydata(), search.coef_path_[1][row, :, 0, 1])
    assert texts(path.get_legend().get_texts())[0] == f"{AWKWARD}, x"
    points = plot.calibration(search, *labelled, ax=new_axes()).lines[1].get_xydata()
    assert_allclose(points, [[0.3, 0.3], [0.7, 0.7]], atol=0.05)


def test_interactions_are_in_standard_deviations(new_axes, rng):
    frame = pd.DataFrame(rng.standard_normal((400, 3)) * [1, 100, 1], columns=[AWKWARD, "b", "c"])
    model = qt.QuadraticRegressor().fit(frame, frame[AWKWARD] * frame.b / 50 + frame.c)
    ax = plot.interactions(model, new_axes())
    assert_allclose([shown(ax)[1, 1], shown(ax)[2, 0]], [2, 1], atol=0.15)
    assert texts(ax.get_xticklabels()) == ["main effect", AWKWARD, "b", "c"]
    assert model.strongest_terms(1)["term"][0] == f"{AWKWARD}*b"


@pytest.mark.parametrize(
    "networks",
    [
        pd.Series(pd.Categorical(list("vdvdd"), ["v", "unused", "d"]), index=[9, 7, 5, 3, 1]),
        pl.Series(list("vdvdd"), dtype=pl.Enum(["v", "d"])),
        [2, 10, 2, 10, 10],
    ],
    ids=["pandas", "polars", "numbers"],
)
def test_networks_are_drawn_and_named_in_their_own_order(new_axes, networks):
    first = np.array([1.0, 0, 1, 0, 0])
    ax = plot.coefficients(np.outer(first, first), new_axes(), networks=networks)
    assert shown(ax)[0, 1] == 1
    assert texts(ax.get_yticklabels()) == [str(name) for name in list(networks)[:2]]
    assert_array_equal(ax.get_yticks(), [0.5, 3])


def test_names_that_are_swapped_between_the_modes_are_refused(new_axes):
    with pytest.raises(ValueError, match="got 3 names"):
        plot.coefficients(np.ones((2, 3)), new_axes(), labels=["abc", "ab"])


def test_a_large_map_keeps_every_name_and_none_overlap(new_axes):
    names = [f"left superior frontal {k}" for k in range(100)]
    ax = plot.coefficients(np.eye(100), labels=[names, names])
    ax.figure.draw_without_rendering()
    for labels in ax.get_xticklabels(), ax.get_yticklabels():
        assert texts(labels) == names
        boxes = [label.get_window_extent() for label in labels]
        assert not any(a.overlaps(b) for a, b in pairwise(boxes))


def test_many_panels_wrap_into_a_grid(new_axes):
    axes = plot.panels(*[np.eye(2)] * 19)
    assert (len(axes), axes[0].get_gridspec().get_geometry()) == (19, (4, 5))


def test_a_pipeline_lends_its_names_to_the_bars_and_the_path(new_axes, rng):
    frame = pd.DataFrame(rng.standard_normal((200, 2)), columns=["_a", AWKWARD])
    scale = make_column_transformer(
        (StandardScaler(), list(frame)), verbose_feature_names_out=False
    )
    pipeline = make_pipeline(scale, qt.LinearQuantileRegressorCV())
    pipeline.fit(frame, frame @ [1, -3] + 0.1 * rng.standard_normal(200))
    bars = plot.coefficients(pipeline, new_axes())
    assert texts(bars.get_yticklabels()) == [AWKWARD, "_a"]
    assert_allclose(
        [bar.get_width() for bar in bars.patches], [-3, 1] * frame.std()[::-1], atol=0.1
    )
    path = plot.coefficient_path(pipeline, new_axes())
    assert texts(path.get_legend().get_texts()) == [AWKWARD, "_a"]
    curve = plot.cv_surface(pipeline, new_axes()).lines[1]
    assert_allclose(curve.get_ydata(), pipeline[-1].loss_path_[0].mean(axis=1))
    assert not hasattr(pipeline[-1], "feature_names_in_")


def test_the_sampling_band_is_binomial_in_the_rows_that_count(new_axes, rng):
    X, y, weights = rng.standard_normal((800, 1)), rng.standard_normal(800), np.arange(800) % 2
    model = qt.LinearQuantileRegressor().fit(X, y)
    ax = plot.calibration(model, X, y, ax=new_axes(), sample_weight=weights)
    outline = ax.collections[0].get_paths()[0].vertices
    # 400 rows count, so the standard error at the median is 0.025.
    assert_allclose(sorted(outline[outline[:, 0] == 0.5, 1]), [0.451, 0.549], atol=0.002)
    assert ax.lines[1].get_ydata()[0] == np.mean((y <= model.predict(X))[1::2])
