//! The design of the quadratic model, `X_i = x_i x_iᵀ`, which is never stored.

use std::f64::consts::SQRT_2;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use crate::linalg::vector::{flat, flat_mut};
use crate::linalg::{self, Real};

/// Observations in a block, few enough that a block and its products stay in cache.
const BLOCK: usize = 256;

/// The vectors `x_i`, as the columns of consecutive blocks.
pub struct Quadratic<T> {
    blocks: Vec<Array2<T>>,
}

/// The pairs `j ≤ k` in the order of the symmetric layout, each with its factor.
fn pairs(size: usize) -> impl Iterator<Item = (usize, usize, f64)> {
    (0..size).flat_map(move |j| (j..size).map(move |k| (j, k, if j == k { 1.0 } else { SQRT_2 })))
}

impl<T: Real> Quadratic<T> {
    pub fn size(&self) -> usize {
        self.blocks[0].nrows()
    }

    pub fn observations(&self) -> usize {
        self.blocks.iter().map(Array2::ncols).sum()
    }

    /// `x_iᵀ B x_i` for each observation.
    pub fn forward(&self, coef: &Array1<T>) -> Array1<T> {
        let size = self.size();
        let (mut upper, mut rest) = (Array2::zeros((size, size)), flat(coef));
        for (j, row) in flat_mut(&mut upper).chunks_mut(size).enumerate() {
            row[j..].iter_mut().zip(rest).for_each(|(entry, &c)| *entry = c * T::of(SQRT_2));
            (row[j], rest) = (rest[0], &rest[size - j..]);
        }
        let mut fitted = vec![T::zero(); self.observations()];
        let mut product = Array2::zeros((size, self.blocks[0].ncols()));
        for (block, fitted) in self.blocks.iter().zip(fitted.chunks_mut(BLOCK)) {
            linalg::set_upper_product(
                &mut product.slice_mut(s![.., ..block.ncols()]),
                &upper,
                block,
            );
            add_products(fitted, flat(block), flat(&product), product.ncols());
        }
        fitted.into()
    }

    /// The coordinates of `Σ u_i x_i x_iᵀ`.
    pub fn adjoint(&self, u: &Array1<T>) -> Array1<T> {
        let size = self.size();
        let mut upper = Array2::zeros((size, size));
        let mut scaled = Array2::zeros((size, self.blocks[0].ncols()));
        for (block, u) in self.blocks.iter().zip(flat(u).chunks(BLOCK)) {
            let stride = scaled.ncols();
            scale_columns(flat_mut(&mut scaled), stride, flat(block), u);
            linalg::add_upper(&mut upper, scaled.slice(s![.., ..u.len()]), block.view());
        }
        let mut coef = Vec::with_capacity(size * (size + 1) / 2);
        for (j, row) in flat(&upper).chunks(size).enumerate() {
            coef.push(row[j]);
            coef.extend(row[j + 1..].iter().map(|&entry| entry * T::of(SQRT_2)));
        }
        coef.into()
    }
}

/// Adds the column sums of `block ∘ product` to `sums`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn add_products<T: Real>(sums: &mut [T], block: &[T], product: &[T], stride: usize) {
    for (x, p) in block.chunks(sums.len()).zip(product.chunks(stride)) {
        sums.iter_mut().zip(x).zip(p).for_each(|((sum, &x), &p)| *sum += x * p);
    }
}

/// Writes `block · diag(u)` to `scaled`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn scale_columns<T: Real>(scaled: &mut [T], stride: usize, block: &[T], u: &[T]) {
    for (target, x) in scaled.chunks_mut(stride).zip(block.chunks(u.len())) {
        target.iter_mut().zip(x).zip(u).for_each(|((target, &x), &u)| *target = x * u);
    }
}

impl Quadratic<f64> {
    /// Takes the variables, one row for each observation, and puts a one before them.
    pub fn new(variables: ArrayView2<f64>) -> Self {
        let block = |rows: ArrayView2<f64>| {
            let mut block = Array2::ones((rows.ncols() + 1, rows.nrows()));
            block.slice_mut(s![1.., ..]).assign(&rows.t());
            block
        };
        Self { blocks: variables.axis_chunks_iter(Axis(0), BLOCK).map(block).collect() }
    }

    /// The design of the vectors `factorᵀ x_i`.
    pub fn transformed(&self, factor: &Array2<f64>) -> Self {
        Self {
            blocks: self.blocks.iter().map(|block| linalg::multiply(&factor.t(), block)).collect(),
        }
    }

    /// The design times `factor`, in single precision.
    pub fn single(&self, factor: f64) -> Quadratic<f32> {
        let root = factor.sqrt();
        Quadratic {
            blocks: self.blocks.iter().map(|block| block.mapv(|x| (x * root) as f32)).collect(),
        }
    }

    /// The vectors `x_i` as columns.
    fn vectors(&self) -> Array2<f64> {
        let views: Vec<_> = self.blocks.iter().map(|block| block.view()).collect();
        ndarray::concatenate(Axis(1), &views).expect("blocks of one height")
    }

    /// `⟨X_i, X_k⟩ = (x_iᵀ x_k)²`.
    pub fn row_gram(&self) -> Array2<f64> {
        linalg::gram(self.vectors().t()).mapv_into(|product| product * product)
    }

    /// `‖X_i‖`, which is `‖x_i‖²`.
    pub fn row_norms(&self) -> Array1<f64> {
        self.blocks.iter().flat_map(|block| block.pow2().sum_axis(Axis(0))).collect()
    }

    /// `Σ w_i X_ij²` for each coordinate.
    pub fn column_squares(&self, weights: &Array1<f64>) -> Array1<f64> {
        let squares = Self { blocks: self.blocks.iter().map(|block| block.pow2()).collect() };
        squares.adjoint(weights) * pairs(self.size()).map(|pair| pair.2).collect::<Array1<f64>>()
    }

    /// Writes `factors[t] · X_i` to row `t` of `target`, for the `t`-th observation `i` of `rows`.
    pub fn fill_rows(&self, rows: &[usize], factors: &[f64], mut target: ArrayViewMut2<f64>) {
        let mut x = vec![0.0; self.size()];
        for ((&i, &factor), mut row) in rows.iter().zip(factors).zip(target.rows_mut()) {
            x.iter_mut()
                .zip(self.blocks[i / BLOCK].column(i % BLOCK))
                .for_each(|(x, &value)| *x = value);
            outer_coordinates(&x, factor, flat_mut(&mut row));
        }
    }

    /// The chosen columns of the design, as rows.
    pub fn columns(&self, coordinates: &[usize]) -> Array2<f64> {
        let pairs: Vec<_> = pairs(self.size()).collect();
        let mut columns = Vec::with_capacity(coordinates.len() * self.observations());
        for &(j, k, factor) in coordinates.iter().map(|&coordinate| &pairs[coordinate]) {
            for block in &self.blocks {
                let (first, second) = (block.row(j), block.row(k));
                columns.extend(flat(&first).iter().zip(flat(&second)).map(|(a, b)| factor * a * b));
            }
        }
        Array2::from_shape_vec((coordinates.len(), self.observations()), columns)
            .expect("whole columns")
    }
}

/// Writes the coordinates of `factor · x xᵀ`.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2+fma"))]
fn outer_coordinates(x: &[f64], factor: f64, mut target: &mut [f64]) {
    for j in 0..x.len() {
        let row;
        (row, target) = std::mem::take(&mut target).split_at_mut(x.len() - j);
        row.iter_mut()
            .zip(&x[j..])
            .for_each(|(entry, other)| *entry = SQRT_2 * factor * x[j] * other);
        row[0] = factor * x[j] * x[j];
    }
}
