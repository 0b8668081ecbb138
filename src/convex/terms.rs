//! Terms of a table's model that its data cannot support: those that rest on a handful of rows, and
//! those that only repeat others.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, Zip, s};

use crate::linalg::{self, sparse::Sparse, vector::weighted_quantile};

/// A term that rests on fewer rows can fit their noise and then predict wildly, as amounts that are
/// mostly zero do. A higher bar would drop the squares of ordinary, skewed columns.
const HANDFUL: f64 = 5.0;
/// In a small sample every term rests on few rows, so the bar is at most this share of them.
const MOST_SHARE: f64 = 0.1;
/// Rows that are multiplied at a time.
const CHUNK: usize = 1024;

/// The lower and the higher value of a column that has just two.
fn two_values(column: ArrayView1<f64>) -> Option<(f64, f64)> {
    let first = column[0];
    let other = *column.iter().find(|&&value| value != first)?;
    let is_dummy = column.iter().all(|&value| value == first || value == other);
    is_dummy.then(|| (first.min(other), first.max(other)))
}

/// The columns that rest on a handful of rows. A dummy is bounded, so it may.
pub fn thin_columns(x: ArrayView2<f64>, weights: &Array1<f64>) -> Vec<usize> {
    let bar = bar(weights);
    // About the mean, a thin column has at most four times as many rows. Only those need a median.
    let (mut sums, mut squares) =
        (Array1::<f64>::zeros(x.ncols()), Array1::<f64>::zeros(x.ncols()));
    for (row, weight) in x.outer_iter().zip(weights) {
        Zip::from(&mut sums).and(&mut squares).and(row).for_each(|sum, square, value| {
            *sum += weight * value.abs();
            *square += (weight * value).powi(2);
        });
    }
    let is_thin = |&j: &usize| {
        let (column, sum) = (x.column(j), sums[j]);
        squares[j] > 0.0 && sum * sum <= 4.0 * bar * squares[j] && two_values(column).is_none() && {
            let sizes = (&column - weighted_quantile(&column, weights, 0.5)).abs() * weights;
            sizes.sum().powi(2) <= bar * sizes.dot(&sizes)
        }
    };
    (0..x.ncols()).filter(is_thin).collect()
}

/// The same among the chosen columns of a sparse matrix, whose medians are zero.
pub fn thin_sparse_columns(x: &Sparse, chosen: &[usize], weights: &Array1<f64>) -> Vec<usize> {
    let sums = x.map(|_, value| value.abs()).transposed_product(weights);
    let (squares, is_dummy, bar) =
        (x.column_squares(&weights.pow2()), x.has_equal_non_zeros(), bar(weights));
    chosen
        .iter()
        .copied()
        .filter(|&j| !is_dummy[j] && sums[j].powi(2) <= bar * squares[j])
        .collect()
}

/// The fewest rows that a term `t` must rest on. Their number is taken as `(Σ w |t|)² / Σ w² t²`,
/// which it is if the values that are not zero are alike.
fn bar(weights: &Array1<f64>) -> f64 {
    HANDFUL.min(MOST_SHARE / weights.dot(weights))
}

/// What the values of a table's columns say about their products.
#[derive(Clone)]
pub struct Products {
    /// For each column that is a dummy, its two values.
    dummies: Vec<Option<(f64, f64)>>,
    /// Whether two columns ever leave their usual values together.
    meet: Array2<bool>,
    /// Whether each entry of `(1, x)(1, x)ᵀ` rests on a handful of rows.
    pub thin: Array2<bool>,
}

impl Products {
    pub fn new(x: ArrayView2<f64>, weights: &Array1<f64>) -> Self {
        let dummies: Vec<_> = x.columns().into_iter().map(two_values).collect();
        let usual = |(column, dummy): (ArrayView1<f64>, &Option<(f64, f64)>)| {
            dummy.map_or_else(|| weighted_quantile(&column, weights, 0.5), |(low, _)| low)
        };
        let usual: Array1<f64> = x.columns().into_iter().zip(&dummies).map(usual).collect();
        let [mut sums, mut squares] = [(); 2].map(|()| Array2::zeros([x.ncols() + 1; 2]));
        let chunks =
            x.axis_chunks_iter(Axis(0), CHUNK).zip(weights.axis_chunks_iter(Axis(0), CHUNK));
        for (rows, weights) in chunks {
            let mut sizes = Array2::ones((x.ncols() + 1, rows.nrows()));
            sizes.slice_mut(s![1.., ..]).assign(&(&rows - &usual).abs().t());
            sizes *= &weights.sqrt();
            linalg::add_gram(&mut sums, sizes.view());
            linalg::add_gram(&mut squares, sizes.pow2().view());
        }
        [&mut sums, &mut squares].into_iter().for_each(linalg::mirror);
        let (bar, varies) = (bar(weights), |j: usize| sums[[j, j]] > 0.0);
        let bounded = |j: usize| j == 0 || dummies[j - 1].is_some();
        let thin = Array2::from_shape_fn(sums.dim(), |(j, k)| {
            let few = f64::powi(sums[[j, k]], 2) <= bar * squares[[j, k]];
            few && varies(j) && varies(k) && !(bounded(j) && bounded(k))
        });
        Self { meet: sums.slice(s![1.., 1..]).mapv(|sum| sum > 0.0), thin, dummies }
    }

    /// Moves a dummy's square, and the product of two levels of one factor, into the main effects
    /// and the constant. On the data these are the same function.
    pub fn simplify(&self, coef: &mut ndarray::ArrayRef2<f64>) {
        let dummies =
            || self.dummies.iter().enumerate().filter_map(|(j, own)| Some((j + 1, (*own)?)));
        for (j, (low, high)) in dummies() {
            for (k, (other, _)) in dummies().filter(|&(k, _)| k == j || !self.meet[[j - 1, k - 1]])
            {
                // (x_j − a)(x_k − b) is always zero, so x_j x_k = b x_j + a x_k − a b.
                let (a, b) = (low, if k == j { high } else { other });
                let entry = std::mem::take(&mut coef[[j, k]]);
                coef[[0, 0]] -= entry * a * b;
                for (main, slope) in [(j, b), (k, a)] {
                    coef[[0, main]] += entry * slope / 2.0;
                    coef[[main, 0]] += entry * slope / 2.0;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, normal};

    /// A normal column, two levels of a factor, a dummy of two rows, and an amount in three rows.
    fn table() -> (Array2<f64>, Array1<f64>) {
        let mut x = normal((90, 5), 0);
        for (i, mut row) in x.outer_iter_mut().enumerate() {
            (row[1], row[2]) = (f64::from(i % 3 == 0) - 0.3, 2.0 * f64::from(i % 3 == 1));
            (row[3], row[4]) = (f64::from(i < 2), row[4] * f64::from(i >= 87));
        }
        (x, Array1::from_elem(90, 1.0 / 90.0))
    }

    #[test]
    fn a_rare_amount_is_thin_and_a_rare_dummy_is_not() {
        let (x, weights) = table();
        assert_eq!(thin_columns(x.view(), &weights), [4]);
        assert_eq!(thin_sparse_columns(&Sparse::from_dense(x.view()), &[3, 4], &weights), [4]);
        let thin = Products::new(x.view(), &weights).thin;
        assert_eq!(thin.row(0).to_vec(), [false, false, false, false, false, true]);
        assert_eq!(thin.row(1).to_vec(), [false, false, false, false, true, true]);
    }

    #[test]
    fn simplifying_keeps_the_fitted_values() {
        let (x, weights) = table();
        let rows = ndarray::concatenate![Axis(1), Array2::ones((90, 1)), x];
        let mut coef: Array2<f64> = normal((6, 6), 1);
        coef = &coef + &coef.t();
        let fitted = |coef: &Array2<f64>| (rows.dot(coef) * &rows).sum_axis(Axis(1));
        let before = fitted(&coef);
        Products::new(x.view(), &weights).simplify(&mut coef);
        assert_close(&fitted(&coef), &before, 1e-12);
        assert_eq!([coef[[2, 2]], coef[[3, 3]], coef[[2, 3]], coef[[3, 2]]], [0.0; 4]);
        assert!(coef[[1, 1]] != 0.0 && coef[[2, 4]] != 0.0);
    }
}
