//! Norms of a matrix that is made from the coefficient: nuclear norms, and the hierarchy's groups.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Array2, Zip, s};

use super::spectral::{self, Spectrum};
use crate::data::layout::Layout;
use crate::linalg::tensor::unfold;
use crate::linalg::vector::{flat, flat_mut, max_abs, norm};
use crate::runtime::error::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// The sum of the singular values.
    Nuclear,
    /// The same for a symmetric matrix, through its eigenvalues.
    SymmetricNuclear,
    /// The sum of the rows' Euclidean norms.
    RowGroups,
}

/// `alpha · ‖lift(θ)‖`, where `lift` is an isometry onto matrices with no more rows than columns.
#[derive(Debug, Clone)]
pub struct MatrixNorm {
    pub alpha: f64,
    pub kind: Kind,
    /// For each entry of the matrix, its coordinate and the factor that multiplies it.
    pub entries: Arc<Array2<(usize, f64)>>,
    coordinates: usize,
}

/// The outcome of a proximal step.
pub struct Shrunk {
    pub matrix: Array2<f64>,
    /// Known for a nuclear norm.
    pub rank: Option<usize>,
}

impl From<&Spectrum> for Shrunk {
    fn from(spectrum: &Spectrum) -> Self {
        Self { matrix: spectrum.thresholded(), rank: Some(spectrum.rank()) }
    }
}

impl MatrixNorm {
    /// The nuclear norm of the unfolding along `mode`.
    pub fn nuclear(layout: &Layout, mode: usize, alpha: f64) -> Result<Self> {
        let mut entries = unfold(layout.entries().view(), mode)?;
        if entries.nrows() > entries.ncols() {
            entries = entries.t().as_standard_layout().into_owned();
        }
        let symmetric = matches!(layout, Layout::Symmetric(_));
        let kind = if symmetric { Kind::SymmetricNuclear } else { Kind::Nuclear };
        Ok(Self { alpha, kind, entries: entries.into(), coordinates: layout.len() })
    }

    /// One group for each variable of a quadratic model, holding its main effect and all its
    /// interactions, and one for the constant. A main effect is zero only when its whole group is.
    pub fn hierarchy(layout: &Layout, alpha: f64) -> Result<Self> {
        let mut entries = unfold(layout.entries().view(), 0)?;
        for j in 1..entries.nrows() {
            (entries[[0, j]].1, entries[[j, 0]].1) = (0.0, 1.0);
        }
        Ok(Self {
            alpha,
            kind: Kind::RowGroups,
            entries: entries.into(),
            coordinates: layout.len(),
        })
    }

    pub fn is_symmetric(&self) -> bool {
        self.kind == Kind::SymmetricNuclear
    }

    /// The bands of rows whose nuclear norms add up to this norm.
    pub fn bands(&self) -> Vec<Range<usize>> {
        let rows = self.entries.nrows();
        let height = if self.kind == Kind::RowGroups { 1 } else { rows };
        (0..rows).step_by(height).map(|start| start..start + height).collect()
    }

    pub fn lift(&self, coef: &Array1<f64>) -> Array2<f64> {
        let coef = flat(coef);
        self.entries.mapv(|(coordinate, factor)| factor * coef[coordinate])
    }

    /// The adjoint of [`Self::lift`], which also undoes it.
    pub fn lower(&self, matrix: &Array2<f64>) -> Array1<f64> {
        let mut coef = Array1::zeros(self.coordinates);
        let sums = flat_mut(&mut coef);
        Zip::from(&*self.entries)
            .and(matrix)
            .for_each(|&(coordinate, factor), value| sums[coordinate] += factor * value);
        coef
    }

    pub fn value(&self, coef: &Array1<f64>) -> Result<f64> {
        let matrix = self.lift(coef);
        let magnitudes = match self.kind {
            Kind::RowGroups => row_norms(&matrix),
            _ => spectral::magnitudes(matrix.view(), self.is_symmetric())?,
        };
        Ok(self.alpha * magnitudes.sum())
    }

    /// At most one exactly when `multiplier` is a subgradient of this term at zero.
    pub fn dual_norm(&self, multiplier: &Array2<f64>) -> Result<f64> {
        // Only the symmetric part acts on a symmetric coefficient.
        let acting = if self.is_symmetric() {
            (multiplier + &multiplier.t()) / 2.0
        } else {
            multiplier.clone()
        };
        let multiplier = acting / self.alpha;
        match self.kind {
            Kind::RowGroups => Ok(max_abs(&row_norms(&multiplier))),
            _ => spectral::operator_norm(multiplier.view(), self.is_symmetric()),
        }
    }

    /// The decomposition behind [`Self::prox`], if it needs one.
    pub fn spectrum(&self, v: &Array2<f64>, step: f64) -> Result<Option<Spectrum>> {
        (self.kind != Kind::RowGroups)
            .then(|| Spectrum::new(v.view(), self.is_symmetric(), step * self.alpha))
            .transpose()
    }

    /// `argmin_M step · alpha ‖M‖ + ‖M − v‖² / 2`.
    pub fn prox(&self, v: &Array2<f64>, step: f64) -> Result<Shrunk> {
        Ok(match self.spectrum(v, step)? {
            Some(spectrum) => Shrunk::from(&spectrum),
            None => Shrunk { matrix: group_threshold(v.clone(), step * self.alpha), rank: None },
        })
    }

    /// Sets to zero each coordinate of a group that `shrunk` has removed.
    pub fn drop_empty_groups(&self, shrunk: &Array2<f64>, coef: &mut Array1<f64>) {
        for band in self.bands() {
            if max_abs(&shrunk.slice(s![band.clone(), ..])) == 0.0 {
                let members = self.entries.slice(s![band, ..]);
                members.iter().filter(|entry| entry.1 != 0.0).for_each(|entry| coef[entry.0] = 0.0);
            }
        }
    }
}

fn row_norms(matrix: &Array2<f64>) -> Array1<f64> {
    matrix.rows().into_iter().map(|row| norm(&row)).collect()
}

/// Shortens each row by `threshold`, stopping at zero.
pub fn group_threshold(mut matrix: Array2<f64>, threshold: f64) -> Array2<f64> {
    for mut row in matrix.rows_mut() {
        let length = norm(&row);
        row *= if length > threshold { 1.0 - threshold / length } else { 0.0 };
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{assert_close, normal};
    use ndarray::array;

    /// Every kind of matrix norm. A new one belongs here, and then has its definitions checked.
    fn terms() -> Result<Vec<MatrixNorm>> {
        Ok(vec![
            MatrixNorm::nuclear(&Layout::Full(vec![5, 3]), 0, 0.7)?,
            MatrixNorm::nuclear(&Layout::Full(vec![2, 4, 3]), 1, 0.7)?,
            MatrixNorm::nuclear(&Layout::Symmetric(4), 0, 0.7)?,
            MatrixNorm::hierarchy(&Layout::Symmetric(4), 0.7)?,
        ])
    }

    #[test]
    fn lifting_is_an_isometry_and_lowering_its_adjoint() -> Result<()> {
        for term in terms()? {
            let (coef, matrix) = (normal(term.coordinates, 0), normal(term.entries.dim(), 1));
            assert_close(&term.lower(&term.lift(&coef)), &coef, 1e-14);
            assert!(
                ((term.lift(&coef) * &matrix).sum() - term.lower(&matrix).dot(&coef)).abs() < 1e-13
            );
        }
        Ok(())
    }

    #[test]
    fn the_value_is_the_sum_of_the_bands_nuclear_norms() -> Result<()> {
        for term in terms()? {
            let (coef, mut expected) = (normal(term.coordinates, 0), 0.0);
            for band in term.bands() {
                expected += 0.7
                    * crate::linalg::singular_values(term.lift(&coef).slice(s![band, ..]))?.sum();
            }
            assert!((term.value(&coef)? - expected).abs() < 1e-12);
        }
        Ok(())
    }

    /// `G` is a subgradient of a norm at `M` when its dual norm is at most one and `⟨G, M⟩ = ‖M‖`.
    #[test]
    fn the_proximal_point_moves_by_a_subgradient() -> Result<()> {
        for term in terms()? {
            let v = term.lift(&normal(term.coordinates, 3));
            let point = term.prox(&v, 1.5)?.matrix;
            let (slope, mut size) = ((&v - &point) / 1.5, 0.0);
            for band in term.bands() {
                size += 0.7 * crate::linalg::singular_values(point.slice(s![band, ..]))?.sum();
            }
            assert!(size > 0.0 && ((&slope * &point).sum() - size).abs() < 1e-12);
            assert!((term.dual_norm(&slope)? - 1.0).abs() < 1e-12);
        }
        Ok(())
    }

    #[test]
    fn an_empty_group_takes_its_main_effect_and_interactions() -> Result<()> {
        let (term, mut coef) =
            (MatrixNorm::hierarchy(&Layout::Symmetric(3), 1.0)?, Array1::ones(6));
        term.drop_empty_groups(
            &array![[1.0, 0.0, 0.0], [0.0, 0.0, 0.0], [1.0, 1.0, 1.0]],
            &mut coef,
        );
        // The constant, x, z, x², x z and z².
        assert_eq!(coef, array![1.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
        Ok(())
    }
}
