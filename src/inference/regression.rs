//! An unpenalised fit, and how its coefficients respond to each row.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::sample::{Fit, Sample};
use crate::linalg::{self, multiply, vector::scale_rows};
use crate::objective::basis::Basis;
use crate::objective::loss::Loss;
use crate::runtime::error::{Error, Result};

/// A combination of coefficients is identified if its squared share in the others' is below this.
const IDENTIFIED: f64 = 1e-10;

/// A design: the constant if there is one, and then some columns.
pub struct Columns {
    pub basis: Basis,
    /// If the columns are collinear: the coefficients that the fit to each column gives the others,
    /// for columns of unit length. Otherwise this would be the identity.
    shares: Option<Array2<f64>>,
}

impl Columns {
    pub fn new(sample: &Sample, constant: bool, columns: &Array2<f64>) -> Result<Self> {
        let basis = sample.basis(constant, columns.clone())?;
        let first = usize::from(constant);
        let shares = (basis.len() < first + columns.nrows()).then(|| {
            let mut coordinates = Array2::zeros((first + columns.nrows(), basis.len()));
            coordinates.slice_mut(s![..first, ..first]).fill(1.0);
            let own = multiply(&(columns * &sample.weights), &basis.vectors.t());
            coordinates.slice_mut(s![first.., ..]).assign(&own);
            let lengths =
                coordinates.map_axis(Axis(1), |row| row.dot(&row).sqrt().max(f64::MIN_POSITIVE));
            multiply(&scale_rows(&coordinates, &lengths.recip()), &(&basis.mix * &lengths))
        });
        Ok(Self { basis, shares })
    }

    /// Rows that turn coordinates in the basis into the `chosen` coefficients. If the data identify
    /// only some combinations of them, there is a row for each of those, and so perhaps none.
    pub fn functionals(&self, chosen: Range<usize>) -> Result<Array2<f64>> {
        let all =
            self.basis.mix.slice(s![.., chosen.clone()]).t().as_standard_layout().into_owned();
        let Some(shares) = self.shares.as_ref().filter(|_| !chosen.is_empty()) else {
            return Ok(all);
        };
        let mut misfit = shares.slice(s![.., chosen.clone()]).to_owned();
        misfit.slice_mut(s![chosen, ..]).diag_mut().mapv_inplace(|share| share - 1.0);
        let (squares, combinations) = linalg::eigh(multiply(&misfit.t(), &misfit))?;
        let count = squares.iter().take_while(|&&square| square < IDENTIFIED).count();
        Ok(if count == all.nrows() {
            all
        } else {
            multiply(&combinations.slice(s![..count, ..]), &all)
        })
    }
}

/// A fit with the curvature of its expected loss.
pub struct Regression<'a> {
    pub sample: &'a Sample<'a>,
    pub basis: &'a Basis,
    pub loss: Loss,
    pub fit: &'a Fit,
    densities: &'a Array1<f64>,
    /// `(Q W F Qᵀ)⁻¹`, for the basis `Q`, the weights `W` and the densities `F`.
    inverse_curvature: Array2<f64>,
}

impl<'a> Regression<'a> {
    pub fn new(
        sample: &'a Sample<'a>,
        basis: &'a Basis,
        loss: Loss,
        fit: &'a Fit,
        densities: &'a Array1<f64>,
    ) -> Result<Self> {
        let curvature =
            linalg::gram((&basis.vectors * &(densities * &sample.weights).sqrt()).view());
        let inverse_curvature = linalg::inverse(curvature).ok_or(Error::Invalid(
            "too few residuals lie near zero to estimate their density".into(),
        ))?;
        Ok(Self { sample, basis, loss, fit, densities, inverse_curvature })
    }

    /// Whether so many surplus rows lie on the fit that they rival the noise in a sum of scores.
    pub fn is_tied(&self) -> bool {
        self.fit.interpolated().len().saturating_sub(self.basis.len()).pow(2) > self.sample.len()
    }

    /// A row for each of `functionals`. To first order, its error is `Σ weight · influence · score`.
    pub fn influences(&self, functionals: ArrayView2<f64>) -> Array2<f64> {
        multiply(&multiply(&functionals, &self.inverse_curvature), &self.basis.vectors)
    }

    /// How the fitted values move for a unit step in each of `functionals`, while all else follows
    /// to stay optimal. For a coefficient that is its column, less the part that the others explain.
    pub fn directions(&self, functionals: ArrayView2<f64>) -> Result<Array2<f64>> {
        let responses =
            multiply(&multiply(&functionals, &self.inverse_curvature), &functionals.t());
        let curvature =
            linalg::inverse(responses).ok_or(Error::Numerical("a singular curvature".into()))?;
        Ok(multiply(&curvature, &self.influences(functionals)))
    }

    /// Takes from other `columns` (given as rows) the part that the basis explains. With the rows
    /// weighted by their densities, the fit's own error then drops out of the columns' scores.
    pub fn partial_out(&self, columns: &mut Array2<f64>) {
        let weighted = &self.basis.vectors * &(self.densities * &self.sample.weights);
        let coordinates = multiply(&multiply(columns, &weighted.t()), &self.inverse_curvature);
        linalg::add_product(columns, -1.0, &coordinates, &self.basis.vectors);
    }

    /// What a fit would leave of these rows of `scores`, to first order: it makes them orthogonal to
    /// the basis, and moves them most where the density is high.
    pub fn refit_scores(&self, scores: &mut Array2<f64>) {
        let sums = multiply(scores, &(&self.basis.vectors * &self.sample.weights).t());
        let steps = multiply(&sums, &self.inverse_curvature);
        linalg::add_product(scores, -1.0, &steps, &(&self.basis.vectors * self.densities));
    }

    /// The sandwich estimate of the covariance of `functionals`.
    pub fn covariance(&self, functionals: ArrayView2<f64>) -> Array2<f64> {
        let (Sample { weights, groups, .. }, scores) = (self.sample, &self.fit.scores);
        let (influences, rows) = (self.influences(functionals), self.sample.len() as f64);
        let (terms, variance) = match (groups, self.loss.slope_deviation()) {
            (Some(groups), _) => {
                let count = groups.count as f64;
                (groups.sums(influences.view(), &(weights * scores)), count / (count - 1.0))
            }
            (None, Some(deviation)) => (influences * weights, deviation * deviation),
            (None, None) => {
                (influences * (weights * scores), rows / (rows - self.basis.len() as f64))
            }
        };
        multiply(&terms, &terms.t()) * variance
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::data::Data;
    use crate::runtime::control::Control;

    #[test]
    fn a_term_is_identified_in_the_directions_that_no_other_spans() -> Result<()> {
        let t = Array1::linspace(0.0, 1.0, 20);
        let (data, control) =
            (Data::new(t.view().insert_axis(Axis(1)), t.view(), None, None)?, Control::default());
        let sample = Sample::new(&data, None, &control)?;
        let powers = [1, 2, 3, 1];
        let columns =
            Array2::from_shape_fn((4, 20), |(j, i)| t[i].powi(powers[j]) * (j + 1) as f64);
        let design = Columns::new(&sample, true, &columns)?;
        for (chosen, identified) in [(1..2, 0), (2..3, 1), (1..4, 2), (4..5, 0)] {
            assert_eq!(design.functionals(chosen)?.nrows(), identified);
        }
        let coordinates =
            design.basis.coordinates(&array![1.0, 7.0, 2.0, 0.0].dot(&columns), &sample.weights);
        assert!((design.functionals(2..3)?.dot(&coordinates)[0] - 7.0).abs() < 1e-9);
        Ok(())
    }
}
