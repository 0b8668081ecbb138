"""Proximal operators, losses and tensor algebra, against their definitions in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from quantensor import losses, prox, tensor

from tests.reference import convex as reference

entries = st.floats(-1e3, 1e3, allow_subnormal=False)
levels = st.floats(1e-3, 1e3)
quantiles = st.floats(0.01, 0.99)
seeds = st.integers(0, 2**32 - 1)


def tensors(min_dims, max_dims):
    shapes = array_shapes(min_dims=min_dims, max_dims=max_dims, max_side=9 - max_dims)
    return arrays(np.float64, shapes, elements=entries)


def assert_within(values, lowest, highest):
    assert_allclose(values, np.clip(values, lowest, highest), rtol=0, atol=1e-9)


@given(tensors(0, 3), levels)
def test_soft_threshold_moves_by_a_subgradient_of_the_l1_norm(a, level):
    p = prox.soft_threshold(a, level)
    assert p.shape == a.shape
    assert_within((a - p) / level, np.where(p > 0, 1, -1), np.where(p < 0, -1, 1))


@given(tensors(1, 2), levels, quantiles)
def test_check_threshold_moves_by_a_subgradient_of_the_check_loss(a, level, quantile):
    p = prox.check_threshold(a, level, quantile)
    assert_within((a - p) / level, quantile - (p <= 0), quantile - (p < 0))


@given(tensors(1, 2), levels)
def test_ridge_shrink_moves_by_the_gradient(a, level):
    p = prox.ridge_shrink(a, level)
    assert_allclose((a - p) / level, p, rtol=1e-9, atol=1e-12)


@given(tensors(2, 2), levels)
def test_group_threshold_shortens_each_row(a, level):
    lengths = np.linalg.norm(a, axis=1, keepdims=True)
    assert_allclose(prox.group_threshold(a, level), a - a * level / lengths.clip(level), atol=1e-9)


@given(tensors(2, 2), levels | st.just(0.0), st.booleans())
def test_singular_value_threshold_matches_the_svd(a, level, symmetric):
    if symmetric:
        a = a[: min(a.shape), : min(a.shape)]
        a = a + a.T
    left, values, right = np.linalg.svd(a, full_matrices=False)
    p = prox.singular_value_threshold(a, level)
    assert_allclose(p, left * (values - level).clip(0) @ right, rtol=0, atol=1e-11 * values[0])
    assert not symmetric or np.array_equal(p, p.T)


@pytest.mark.parametrize("shape", [(60, 90), (90, 60), (70, 70)])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e50])
def test_singular_value_threshold_of_large_matrices_in_any_units(rng, shape, scale):
    a = rng.standard_normal(shape)
    left, values, right = np.linalg.svd(a, full_matrices=False)
    p = prox.singular_value_threshold(np.asfortranarray(a) * scale, 6 * scale)
    assert_allclose(p / scale, left * (values - 6).clip(0) @ right, atol=1e-12)


@given(tensors(1, 2), entries, quantiles)
def test_check_subgradient_supports_the_loss(r, elsewhere, quantile):
    loss, slope = losses.check_loss(r, quantile), losses.check_subgradient(r, quantile)
    assert_allclose(loss, reference.check_loss(r, quantile))
    assert np.all(
        reference.check_loss(elsewhere, quantile) >= loss + slope * (elsewhere - r) - 1e-9
    )


@given(tensors(1, 2))
def test_squared_gradient_is_the_central_difference(r):
    assert_allclose(losses.squared_loss(r), r**2 / 2)
    assert_allclose(losses.squared_gradient(r), ((r + 1) ** 2 - (r - 1) ** 2) / 4, atol=1e-9)


@given(tensors(1, 4), st.data())
def test_unfold_matches_numpy_and_fold_undoes_it(a, data):
    mode = data.draw(st.integers(0, a.ndim - 1))
    unfolded = tensor.unfold(np.asfortranarray(a), mode)
    assert_array_equal(unfolded, reference.unfold(a, mode))
    assert_array_equal(tensor.fold(unfolded, mode, a.shape), a)


@given(tensors(1, 4), st.data(), st.integers(1, 9), seeds)
def test_mode_product_multiplies_the_unfolding(a, data, rows, seed):
    mode = data.draw(st.integers(0, a.ndim - 1))
    matrix = np.random.default_rng(seed).standard_normal((rows, a.shape[mode]))
    expected = np.moveaxis(np.tensordot(matrix, a, (1, mode)), 0, mode)
    assert_allclose(tensor.mode_product(a, matrix, mode), expected, atol=1e-9)


@given(tensors(4, 4), st.lists(st.integers(1, 6), min_size=3, max_size=3), seeds)
def test_tucker_products_match_einsum(a, ranks, seed):
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal(shape) for shape in zip(a.shape[1:], ranks, strict=True)]
    core = tensor.tucker_project(a, factors)
    assert_allclose(core, np.einsum("nabc,ai,bj,ck->nijk", a, *factors), atol=1e-8)
    expected = np.einsum("ijk,ai,bj,ck->abc", core[0], *factors)
    assert_allclose(tensor.tucker_expand(core[0], factors), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: prox.soft_threshold([1.0], -1), "level"),
        (lambda: prox.soft_threshold([np.nan], 1), "NaN"),
        (lambda: prox.singular_value_threshold([[np.inf]], 1), "infinity"),
        (lambda: prox.singular_value_threshold([1.0], 1), "matrix"),
        (lambda: prox.check_threshold([1.0], 1, 1.5), "quantile"),
        (lambda: losses.check_loss([1.0], 0), "quantile"),
        (lambda: losses.squared_loss(np.ma.masked_equal([1, 2], 2)), "masked"),
        (lambda: tensor.unfold(np.ones((2, 3)), 2), "mode"),
        (lambda: tensor.unfold(np.ones((2, 3)), -1), "mode"),
        (lambda: tensor.fold(np.ones((2, 3)), 0, (3, 2)), "unfolding"),
        (lambda: tensor.mode_product(np.ones((2, 3)), np.ones((2, 2)), 1), "length 3"),
        (lambda: tensor.tucker_project(np.ones(2), [np.eye(2)] * 2), "2 factors"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
