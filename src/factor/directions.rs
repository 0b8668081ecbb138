//! From moments to factors: the directions of each mode along which `X` varies with the scores.

use ndarray::{Array2, ArrayD, Axis};

use super::moments::{Covariance, Moments, NEGLIGIBLE, whitener};
use crate::linalg::tensor::{mode_product, unfold};
use crate::linalg::{self, vector::max_abs};
use crate::runtime::error::Result;
use crate::selection::candidates::best;

/// How the factors are found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Variant {
    /// Partial quantile tensor regression as its authors' code does it.
    Deflation,
    /// Its simpler form: the leading eigenvectors, with no covariance.
    Eigen,
    /// Tensor envelope partial least squares.
    Envelope,
}

impl Variant {
    pub(super) fn covariance(self) -> Covariance {
        match self {
            Self::Deflation => Covariance::Marginal,
            Self::Eigen => Covariance::None,
            Self::Envelope => Covariance::Separable,
        }
    }
}

/// For each mode, `M_k = C_(k) C_(k)ᵀ` with the other modes of `C` whitened, and that mode's
/// covariance. Symmetric matrices have only one of each, the last mode's.
pub struct Signals {
    variant: Variant,
    modes: Vec<(Array2<f64>, Option<Array2<f64>>)>,
    order: usize,
}

impl Signals {
    /// One for each level.
    pub fn all(moments: &Moments, variant: Variant) -> Result<Vec<Self>> {
        let symmetric = moments.symmetric;
        let unit = |matrix: &Array2<f64>| matrix / max_abs(matrix).max(f64::MIN_POSITIVE);
        let needed = if symmetric { 1 } else { usize::MAX };
        let whiteners = moments
            .covariances
            .iter()
            .take(needed)
            .map(|covariance| whitener(&unit(covariance)))
            .collect::<Result<Vec<_>>>()?;
        let at_level = |cross: &ArrayD<f64>| {
            let of_mode = |mode: usize| {
                let mut others = whiteners.iter().enumerate().filter(|&(other, _)| other != mode);
                let whitened = others.try_fold(cross.clone(), |tensor, (other, whitener)| {
                    mode_product(tensor.view(), whitener.view(), other)
                })?;
                Ok((
                    linalg::gram(unit(&unfold(whitened.view(), mode)?).view()),
                    moments.covariances.get(mode).map(unit),
                ))
            };
            let modes =
                (usize::from(symmetric)..cross.ndim()).map(of_mode).collect::<Result<_>>()?;
            Ok(Self { variant, modes, order: cross.ndim() })
        };
        moments.cross.iter().map(at_level).collect()
    }

    fn for_every_mode<T: Clone>(&self, distinct: Vec<T>) -> Vec<T> {
        distinct.into_iter().cycle().take(self.order).collect()
    }

    /// For each mode, the rank at which the eigenvalues fall most steeply, among its `counts`
    /// largest.
    pub fn eigenvalue_ratio_ranks(&self, counts: &[usize]) -> Result<Vec<usize>> {
        let rank = |((signal, _), &count): (&(Array2<f64>, _), &usize)| {
            let values = linalg::eigenvalues(signal.clone())?;
            let floor = (NEGLIGIBLE * max_abs(&values)).max(f64::MIN_POSITIVE);
            let leading: Vec<f64> =
                values.iter().rev().take(count).map(|value| value.max(floor)).collect();
            Ok(1 + best(leading.windows(2).map(|pair| pair[1] / pair[0])))
        };
        Ok(self.for_every_mode(self.modes.iter().zip(counts).map(rank).collect::<Result<_>>()?))
    }

    /// Orthonormal factors with at least these ranks. Their first columns do not depend on the
    /// ranks.
    pub fn factors(&self, ranks: &[usize]) -> Result<Vec<Array2<f64>>> {
        let shared = (self.modes.len() < self.order).then(|| ranks[0].max(ranks[1]));
        let factor =
            |((signal, covariance), &rank): (&(Array2<f64>, Option<Array2<f64>>), &usize)| {
                match covariance {
                    Some(covariance) => deflate(
                        signal,
                        covariance,
                        shared.unwrap_or(rank),
                        self.variant == Variant::Deflation,
                    ),
                    None => {
                        Ok(linalg::leading_eigenvectors(signal.clone(), shared.unwrap_or(rank))?
                            .reversed_axes())
                    }
                }
            };
        Ok(self.for_every_mode(self.modes.iter().zip(ranks).map(factor).collect::<Result<_>>()?))
    }
}

/// Takes the leading eigenvector of `Q M Qᵀ` again and again, where `Q` removes `S W` along `W` if
/// `oblique`, and otherwise orthogonally.
fn deflate(
    signal: &Array2<f64>,
    covariance: &Array2<f64>,
    rank: usize,
    oblique: bool,
) -> Result<Array2<f64>> {
    let mut found = linalg::leading_eigenvectors(signal.clone(), 1)?;
    while found.nrows() < rank {
        let mut removed = found.dot(covariance);
        let along = if oblique { &found } else { &removed };
        // Where `X` has no variance left, the directions themselves are removed.
        let dual = linalg::inverse(along.dot(&removed.t()))
            .map(|inverse| inverse.dot(along))
            .filter(|dual| max_abs(dual) < 1e100);
        let dual = dual.unwrap_or_else(|| {
            removed = found.clone();
            found.clone()
        });
        let half = signal - &removed.t().dot(&dual.dot(signal));
        let deflated = &half - &half.dot(&dual.t()).dot(&removed);
        found
            .append(Axis(0), linalg::leading_eigenvectors(deflated, 1)?.view())
            .expect("equal lengths");
    }
    Ok(linalg::qr(found.reversed_axes())?.0)
}
