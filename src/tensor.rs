//! Unfoldings and mode products. Modes count from zero, and unfoldings are row-major.

use ndarray::{Array2, Array3, ArrayD, ArrayView2, ArrayViewD, CowArray, IxDyn};

use crate::error::{Result, ensure};
use crate::linalg;

/// The axes with `mode` moved to the front.
fn mode_first(mode: usize, order: usize) -> Result<Vec<usize>> {
    ensure!(mode < order, "mode must be below the tensor's order, {order}, got {mode}");
    Ok(std::iter::once(mode).chain((0..order).filter(|&axis| axis != mode)).collect())
}

/// Moves `mode` to the front and flattens the other modes.
pub fn unfold<T: Clone>(tensor: ArrayViewD<T>, mode: usize) -> Result<Array2<T>> {
    let axes = mode_first(mode, tensor.ndim())?;
    let moved = tensor.permuted_axes(axes);
    let shape: (usize, usize) = (moved.shape()[0], moved.shape()[1..].iter().product());
    Ok(moved.as_standard_layout().into_owned().into_shape_with_order(shape).expect("same size"))
}

/// The tensor of the given shape whose unfolding along `mode` is `matrix`.
pub fn fold(matrix: ArrayView2<f64>, mode: usize, shape: &[usize]) -> Result<ArrayD<f64>> {
    let axes = mode_first(mode, shape.len())?;
    let moved: Vec<usize> = axes.iter().map(|&axis| shape[axis]).collect();
    let columns = moved[1..].iter().try_fold(1_usize, |size, &length| size.checked_mul(length));
    ensure!(
        matrix.nrows() == moved[0] && Some(matrix.ncols()) == columns,
        "a matrix of shape {:?} is not the mode-{mode} unfolding of shape {shape:?}",
        matrix.shape()
    );
    let mut tensor = ArrayD::zeros(shape);
    tensor.view_mut().permuted_axes(axes).assign(&matrix.to_shape(moved).expect("same size"));
    Ok(tensor)
}

/// The tensor whose unfolding along `mode` is `matrix` times that of `tensor`.
pub fn mode_product(
    tensor: ArrayViewD<f64>,
    matrix: ArrayView2<f64>,
    mode: usize,
) -> Result<ArrayD<f64>> {
    linalg::ready()?;
    mode_first(mode, tensor.ndim())?;
    let mut shape = tensor.shape().to_vec();
    let (rows, length) = matrix.dim();
    ensure!(
        length == shape[mode],
        "mode {mode} has length {}, but the matrix has {length} columns",
        shape[mode]
    );
    let (before, after) = (shape[..mode].iter().product(), shape[mode + 1..].iter().product());
    let (tensor, matrix) = (tensor.as_standard_layout(), matrix.as_standard_layout());
    let slabs = tensor.to_shape((before, length, after)).expect("same size");
    let mut product = Array3::zeros((before, rows, after));
    if after == 1 {
        let last = ndarray::s![.., .., 0];
        linalg::set_product(&mut product.slice_mut(last), &slabs.slice(last), &matrix.t());
    } else {
        for (slab, mut target) in slabs.outer_iter().zip(product.outer_iter_mut()) {
            linalg::set_product(&mut target, &matrix, &slab);
        }
    }
    shape[mode] = rows;
    Ok(product.into_shape_with_order(shape).expect("same size"))
}

/// `core ×₁ W₁ … ×ₘ Wₘ`. The factors act on the last modes, so a leading axis of observations is
/// kept.
pub fn tucker_expand(core: ArrayViewD<f64>, factors: &[ArrayView2<f64>]) -> Result<ArrayD<f64>> {
    let order = core.ndim();
    ensure!(factors.len() <= order, "got {} factors for a tensor of order {order}", factors.len());
    // The mode that shrinks most goes first, which leaves the least work for the others.
    let growth = |k: usize| factors[k].nrows() as f64 / factors[k].ncols() as f64;
    let mut modes: Vec<usize> = (0..factors.len()).collect();
    modes.sort_by(|&a, &b| growth(a).total_cmp(&growth(b)).then(b.cmp(&a)));
    let mut product = CowArray::<f64, IxDyn>::from(core);
    for k in modes {
        product = mode_product(product.view(), factors[k], order - factors.len() + k)?.into();
    }
    Ok(product.into_owned())
}

/// `tensor ×₁ W₁ᵀ … ×ₘ Wₘᵀ`: the core of a tensor in orthonormal factors, on its last modes.
pub fn tucker_project(tensor: ArrayViewD<f64>, factors: &[ArrayView2<f64>]) -> Result<ArrayD<f64>> {
    tucker_expand(tensor, &factors.iter().map(|factor| factor.t()).collect::<Vec<_>>())
}

pub(crate) fn views(factors: &[Array2<f64>]) -> Vec<ArrayView2<'_, f64>> {
    factors.iter().map(|factor| factor.view()).collect()
}
