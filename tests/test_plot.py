"""Each figure holds what it claims to, and renders."""

import io

import numpy as np
import pandas as pd
import pytest
import quantensor as qt
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import plot

# Mathtext would fail on this.
AWKWARD = "cost_$_per_$"


@pytest.fixture
def new_axes():
    figures = []

    def make(count=1):
        figures.append(Figure())
        return figures[-1].subplots(1, count)

    yield make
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
    limit = max(abs(model.coef_).max(), abs(mean.coef_).max())
    assert {ax.images[0].get_clim() for ax in axes} == {(-limit, limit)}
    assert [ax.get_title() for ax in axes] == ["quantile 0.2", "quantile 0.8", "mean"]
    assert_array_equal(shown(axes[1]), model.coef_[1])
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
    path = plot.coefficient_path(search, new_axes(), level=1)
    assert_array_equal(path.lines[0].get_ydata(), search.coef_path_[1][row, :, 0, 1])
    points = plot.calibration(search, *labelled, ax=new_axes()).lines[1].get_xydata()
    assert_allclose(points, [[0.3, 0.3], [0.7, 0.7]], atol=0.05)


def test_interactions_are_in_standard_deviations(new_axes, rng):
    frame = pd.DataFrame(rng.standard_normal((400, 3)) * [1, 100, 1], columns=[AWKWARD, "b", "c"])
    model = qt.QuadraticRegressor().fit(frame, frame[AWKWARD] * frame.b / 50 + frame.c)
    ax = plot.interactions(model, new_axes())
    assert_allclose([shown(ax)[1, 1], shown(ax)[2, 0]], [2, 1], atol=0.15)
    assert texts(ax.get_xticklabels()) == ["main effect", AWKWARD, "b", "c"]
    assert model.strongest_terms(1)["term"][0] == f"{AWKWARD}*b"
