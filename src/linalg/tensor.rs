//! Unfoldings and mode products. Modes count from zero, and unfoldings are row-major.

use ndarray::{Array2, Array3, ArrayD, ArrayView2, ArrayViewD, CowArray, IxDyn};

use crate::linalg::{self, vector::flat};
use crate::runtime::error::{Result, ensure};

/// The axes with `mode` moved to the front.
fn mode_first(mode: usize, order: usize) -> Result<Vec<usize>> {
    ensure!(mode < order, "mode must be below the tensor's order, {order}, got {mode}");
    Ok(std::iter::once(mode).chain((0..order).filter(|&axis| axis != mode)).collect())
}

/// The sizes of all the modes before `mode`, of itself, and of all those after it.
fn around(shape: &[usize], mode: usize) -> (usize, usize, usize) {
    (shape[..mode].iter().product(), shape[mode], shape[mode + 1..].iter().product())
}

/// Moves `mode` to the front and flattens the other modes.
pub fn unfold<T: Clone>(tensor: ArrayViewD<T>, mode: usize) -> Result<Array2<T>> {
    mode_first(mode, tensor.ndim())?;
    let (before, length, after) = around(tensor.shape(), mode);
    let slabs =
        tensor.to_shape((before, length, after)).expect("same size").permuted_axes([1, 0, 2]);
    if after <= 1 || slabs.strides()[2] != 1 {
        return Ok(slabs
            .to_shape((length, before * after))
            .expect("same size")
            .as_standard_layout()
            .into_owned());
    }
    let mut entries = Vec::with_capacity(slabs.len());
    slabs.rows().into_iter().for_each(|run| entries.extend_from_slice(flat(&run)));
    Ok(Array2::from_shape_vec((length, before * after), entries).expect("same size"))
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
    let (before, _, after) = around(&shape, mode);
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
    // The mode that shrinks most goes first, which leaves the least work for the others. The last
    // is put off, since its product is slow on a large tensor when the result has few columns.
    let growth = |k: usize| {
        let ratio = factors[k].nrows() as f64 / factors[k].ncols() as f64;
        if k + 1 == factors.len() && ratio < 1.0 { (4.0 * ratio).min(1.0) } else { ratio }
    };
    let mut modes: Vec<usize> = (0..factors.len()).collect();
    modes.sort_by(|&a, &b| {
        growth(a).total_cmp(&growth(b)).then(if growth(a) < 1.0 { a.cmp(&b) } else { b.cmp(&a) })
    });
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
