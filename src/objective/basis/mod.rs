//! A basis for the columns that carry no penalty.

mod effects;

use std::sync::Arc;

use ndarray::linalg::general_mat_vec_mul;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, Axis, Zip, concatenate, s};

pub use self::effects::Effects;
use crate::linalg::vector::{max_abs, scale_rows};
use crate::linalg::{self, multiply, product};
use crate::objective::design::Design;
use crate::runtime::error::{Result, reserve};

/// Below this ratio of eigenvalues a Gram matrix has lost too many digits, and the SVD takes over.
const GRAM_CONDITION: f64 = 1e-5;
/// A direction this much shorter than the columns it comes from is rounding error.
const NEGLIGIBLE: f64 = 1e-14;
/// Observations handled at a time, so that the columns are transformed in place.
const CHUNK: usize = 1024;

/// Vectors `Q` (as rows) with `Q W Qᵀ = I`, where `W` holds the observations' weights.
///
/// After [`Self::extended_sparse`] there are also sparse columns, to which the vectors are
/// orthogonal. Their coordinates follow the vectors'. Every method takes both parts into account.
#[derive(Clone)]
pub struct Basis {
    pub vectors: Array2<f64>,
    /// Each vector as a combination of the parent's vectors and the added columns.
    pub mix: Array2<f64>,
    /// The sparse columns, and where each stands among the parent's and the added ones.
    effects: Option<(Arc<Effects>, Vec<usize>)>,
}

impl Basis {
    /// The constant alone, or nothing. The weights must sum to one.
    pub fn new(observations: usize, constant: bool) -> Self {
        let size = usize::from(constant);
        Self { vectors: Array2::ones((size, observations)), mix: Array2::eye(size), effects: None }
    }

    pub fn len(&self) -> usize {
        self.vectors.nrows() + self.effects.as_ref().map_or(0, |(_, places)| places.len())
    }

    /// The sparse part, if there is one.
    pub fn effects(&self) -> Option<&Effects> {
        self.effects.as_ref().map(|(effects, _)| &**effects)
    }

    /// The vectors' coordinates, and those of the sparse columns.
    fn parts<'a>(
        &self,
        coordinates: &'a Array1<f64>,
    ) -> (ArrayView1<'a, f64>, ArrayView1<'a, f64>) {
        coordinates.view().split_at(Axis(0), self.vectors.nrows())
    }

    /// A basis that starts with these vectors and also spans `columns` (given as rows).
    /// Collinear columns share their coefficient, and a column that adds nothing gets zero.
    pub fn extended(&self, mut columns: Array2<f64>, weights: &Array1<f64>) -> Result<Self> {
        let (old, dense, added) = (self.len(), self.vectors.nrows(), columns.nrows());
        let identity = |rows: usize, first: usize| {
            Array2::from_shape_fn((rows, old + added), |(k, j)| f64::from(j == first + k))
        };
        let mut mix = identity(added, old);
        let negligible = self.effects().map_or(NEGLIGIBLE, |_| effects::ROUNDING);
        // A second round repairs the orthogonality that a badly conditioned first one loses.
        for _ in 0..2 {
            let before = lengths(&columns, weights);
            for _ in 0..2 {
                let overlap = multiply(&columns, &(&self.vectors * weights).t());
                linalg::add_product(&mut columns, -1.0, &overlap, &self.vectors);
                mix.slice_mut(s![.., ..dense]).scaled_add(-1.0, &overlap);
                let Some(effects) = self.effects() else { continue };
                for (mut column, mut mix) in columns.outer_iter_mut().zip(mix.outer_iter_mut()) {
                    let overlap = effects.coordinates(&column, weights);
                    column -= &effects.columns().product(&overlap);
                    mix.slice_mut(s![dense..old]).scaled_add(-1.0, &overlap);
                }
            }
            let (whitener, accurate) = whitener(&columns, weights, &before, negligible)?;
            let rank = whitener.nrows();
            for mut chunk in columns.axis_chunks_iter_mut(Axis(1), CHUNK) {
                let whitened = multiply(&whitener, &chunk);
                chunk.slice_mut(s![..rank, ..]).assign(&whitened);
            }
            (columns, mix) = (columns.slice_move(s![..rank, ..]), whitener.dot(&mix));
            if accurate {
                break;
            }
        }
        let stack = |top: ArrayView2<f64>, bottom: ArrayView2<f64>| {
            linalg::row_major(
                concatenate(Axis(0), &[top.view(), bottom.view()]).expect("equal widths"),
            )
        };
        Ok(Self {
            vectors: stack(self.vectors.view(), columns.view()),
            mix: stack(identity(dense, 0).view(), mix.view()),
            effects: self
                .effects
                .as_ref()
                .map(|(effects, _)| (effects.clone(), (dense..old).collect())),
        })
    }

    /// The same for the `chosen` columns of a design, which stay sparse if they are.
    pub fn extended_by(
        &self,
        design: &Design,
        chosen: &[usize],
        weights: &Array1<f64>,
    ) -> Result<Self> {
        if let Design::Sparse(x) = design {
            return self.extended_sparse(&x.select_columns(chosen), weights);
        }
        let entries = 3.0 * weights.len() as f64 * chosen.len() as f64;
        reserve(entries, "an unpenalised fit", "add a penalty")?;
        self.extended(design.columns(chosen), weights)
    }

    /// Turns coordinates in this basis into coefficients of the parent's vectors, then of the added
    /// columns.
    pub fn coefficients(&self, coordinates: &Array1<f64>) -> Array1<f64> {
        let (dense, sparse) = self.parts(coordinates);
        let mut coefficients = product(self.mix.t(), &dense);
        let places = self.effects.iter().flat_map(|(_, places)| places);
        places.zip(sparse).for_each(|(&place, value)| coefficients[place] += value);
        coefficients
    }

    /// The vector with these coordinates.
    pub fn combine(&self, coordinates: &Array1<f64>) -> Array1<f64> {
        let mut v = Array1::zeros(self.vectors.ncols());
        self.add_combination(&mut v, 1.0, coordinates);
        v
    }

    /// Adds `factor` times that vector to `v`.
    pub fn add_combination(&self, v: &mut Array1<f64>, factor: f64, coordinates: &Array1<f64>) {
        let (dense, sparse) = self.parts(coordinates);
        if !dense.is_empty() {
            general_mat_vec_mul(factor, &self.vectors.t(), &dense, 1.0, v);
        }
        if let Some(effects) = self.effects() {
            v.scaled_add(factor, &effects.columns().product(&sparse));
        }
    }

    /// The adjoint of [`Self::combine`].
    pub fn adjoint(&self, u: &Array1<f64>) -> Array1<f64> {
        let dense = product(self.vectors.view(), u);
        let Some(effects) = self.effects() else { return dense };
        concatenate![Axis(0), dense, effects.columns().transposed_product(u)]
    }

    /// The coordinates of the weighted least-squares fit to `v`.
    pub fn coordinates(&self, v: &Array1<f64>, weights: &Array1<f64>) -> Array1<f64> {
        let mut coordinates = self.adjoint(&(v * weights));
        self.solve_gram(coordinates.view_mut());
        coordinates
    }

    /// Multiplies by the inverse of the basis's Gram matrix, which is the identity but for its
    /// sparse part.
    pub fn solve_gram(&self, coordinates: ArrayViewMut1<f64>) {
        if let Some(effects) = self.effects() {
            let sparse = coordinates.slice_move(s![self.vectors.nrows()..]);
            effects.factor.solve(sparse.to_owned()).move_into(sparse);
        }
    }

    /// `v` less its weighted least-squares fit.
    pub fn remove(&self, mut v: Array1<f64>, weights: &Array1<f64>) -> Array1<f64> {
        let coordinates = self.coordinates(&v, weights);
        self.add_combination(&mut v, -1.0, &coordinates);
        v
    }
}

fn lengths(columns: &Array2<f64>, weights: &Array1<f64>) -> Array1<f64> {
    let square =
        |column| Zip::from(column).and(weights).fold(0.0, |sum, x: &f64, w| sum + w * x * x);
    columns.rows().into_iter().map(square).collect::<Array1<f64>>().sqrt()
}

/// The combinations of `columns` that are orthonormal, and whether one round suffices.
/// `before` holds their lengths before the parent's vectors were removed, and a direction that is
/// `negligible` beside them is rounding error.
fn whitener(
    columns: &Array2<f64>,
    weights: &Array1<f64>,
    before: &Array1<f64>,
    negligible: f64,
) -> Result<(Array2<f64>, bool)> {
    let inverses = Zip::from(&lengths(columns, weights))
        .and(before)
        .map_collect(|&after, before| if after > negligible * before { 1.0 / after } else { 0.0 });
    let live: Vec<usize> = (0..inverses.len()).filter(|&j| inverses[j] > 0.0).collect();
    if live.is_empty() {
        return Ok((Array2::zeros((0, columns.nrows())), true));
    }
    let roots = weights.sqrt();
    let unit_columns = |start: usize, end: usize| {
        Array2::from_shape_fn((live.len(), end - start), |(k, i)| {
            columns[[live[k], start + i]] * inverses[live[k]] * roots[start + i]
        })
    };
    let embed = |directions: Array2<f64>, sizes: Array1<f64>| {
        let mut whitener = Array2::zeros((sizes.len(), columns.nrows()));
        for (&j, column) in live.iter().zip(scale_rows(&directions, &sizes.recip()).columns()) {
            whitener.column_mut(j).scaled_add(inverses[j], &column);
        }
        whitener
    };

    let observations = weights.len();
    if live.len() <= observations {
        let mut gram = Array2::zeros((live.len(), live.len()));
        for start in (0..observations).step_by(CHUNK) {
            linalg::add_gram(
                &mut gram,
                unit_columns(start, observations.min(start + CHUNK)).view(),
            );
        }
        let (squares, directions) = linalg::eigh(gram)?;
        if squares[0] > GRAM_CONDITION * max_abs(&squares) {
            return Ok((embed(directions, squares.sqrt()), true));
        }
    }
    let svd = linalg::svd(unit_columns(0, observations).view())?;
    // A column that was mostly offset has kept few digits, and raises the noise in every direction.
    let noise = negligible * svd.values[0].max(0.1 * max_abs(&(before * &inverses)));
    let rank = svd.values.iter().take_while(|&&value| value > noise).count();
    Ok((embed(svd.left.slice_move(s![..rank, ..]), svd.values.slice_move(s![..rank])), false))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, normal, weights};

    #[test]
    fn the_vectors_are_orthonormal_even_from_nearly_collinear_columns() -> Result<()> {
        let columns = normal((3, 30), 0) * 1e-7 + normal(30, 1) + 1e3;
        let Basis { vectors, .. } = Basis::new(30, true).extended(columns, &weights(30))?;
        assert_close(&(&vectors * &weights(30)).dot(&vectors.t()), &Array2::eye(4), 1e-12);
        Ok(())
    }

    #[test]
    fn a_combination_of_the_columns_is_recovered() -> Result<()> {
        let (columns, weights) = (normal((2, 30), 0) + 5.0, weights(30));
        let v = ndarray::array![2.0, -3.0].dot(&columns) + 7.0;
        let basis = Basis::new(30, true).extended(columns, &weights)?;
        let found = basis.coefficients(&basis.coordinates(&v, &weights));
        assert_close(&found, &ndarray::array![7.0, 2.0, -3.0], 1e-12);
        Ok(())
    }

    #[test]
    fn twins_share_a_coefficient_and_a_constant_column_gets_none() -> Result<()> {
        let (v, weights) = (normal(30, 0), weights(30));
        let columns = ndarray::stack![Axis(0), v, Array1::from_elem(30, 4.0), v];
        let basis = Basis::new(30, true).extended(columns, &weights)?;
        let found = basis.coefficients(&basis.coordinates(&(v + 1.0), &weights));
        assert_close(&found, &ndarray::array![1.0, 0.5, 0.0, 0.5], 1e-12);
        assert_eq!(basis.len(), 2);
        Ok(())
    }

    #[test]
    fn what_is_left_is_orthogonal_to_the_columns() -> Result<()> {
        let (columns, weights) = (normal((3, 30), 0), weights(30));
        let left = Basis::new(30, false)
            .extended(columns.clone(), &weights)?
            .remove(normal(30, 1), &weights);
        assert!(max_abs(&left) > 0.1 && max_abs(&columns.dot(&(left * weights))) < 1e-14);
        Ok(())
    }
}
