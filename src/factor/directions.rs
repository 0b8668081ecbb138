//! From moments to factors: the directions of each mode along which `X` varies with the scores.

use ndarray::{Array2, ArrayViewD, Axis, CowArray};

use super::gram::{Gram, NEGLIGIBLE, whitener};
use super::moments::Covariance;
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

/// The mode covariances of one set of training rows, for all levels.
pub struct Modes {
    variant: Variant,
    symmetric: bool,
    /// One for each mode, or none.
    covariances: Vec<Gram>,
    /// Modes, each with its whitener. A mode that has fewer fibres than entries has none: whitened,
    /// its fibres would be orthonormal, and leave the other modes no signal.
    whiteners: Vec<(usize, Array2<f64>)>,
}

impl Modes {
    pub fn new(covariances: Vec<Gram>, variant: Variant, symmetric: bool) -> Result<Self> {
        let mut whiteners = Vec::new();
        for (mode, covariance) in covariances.iter().enumerate() {
            if let Gram::Full(covariance) = covariance
                && (mode == 0 || !symmetric)
            {
                whiteners.push((mode, whitener(covariance)?));
            }
        }
        Ok(Self { variant, symmetric, covariances, whiteners })
    }
}

/// The directions of one set of training rows at one level.
pub struct Directions<'a> {
    modes: &'a Modes,
    /// Symmetric matrices have only one, the last mode's.
    signals: Vec<Signal>,
}

struct Signal {
    mode: usize,
    /// `M_k = C_(k) C_(k)ᵀ`, with the other modes of `C` whitened.
    matrix: Gram,
    /// The directions so far, as rows.
    found: Array2<f64>,
}

impl<'a> Directions<'a> {
    /// `cross` is `C`, the covariance of `X` with the scores.
    pub fn new(cross: ArrayViewD<f64>, modes: &'a Modes) -> Result<Self> {
        let signal = |mode: usize| {
            let mut whitened = CowArray::from(cross.view());
            for (other, whitener) in modes.whiteners.iter().filter(|(other, _)| *other != mode) {
                whitened = mode_product(whitened.view(), whitener.view(), *other)?.into();
            }
            let found = Array2::zeros((0, cross.shape()[mode]));
            Ok(Signal { mode, matrix: Gram::of(unfold(whitened.view(), mode)?), found })
        };
        let signals =
            (usize::from(modes.symmetric)..cross.ndim()).map(signal).collect::<Result<_>>()?;
        Ok(Self { modes, signals })
    }

    fn for_every_mode<T: Clone>(&self, distinct: Vec<T>) -> Vec<T> {
        if self.modes.symmetric { vec![distinct[0].clone(); 2] } else { distinct }
    }

    /// For each mode, the rank at which the eigenvalues fall most steeply, among its `counts`
    /// largest.
    pub fn eigenvalue_ratio_ranks(&self, counts: &[usize]) -> Result<Vec<usize>> {
        let rank = |signal: &Signal| {
            let values = signal.matrix.eigenvalues()?;
            let floor = (NEGLIGIBLE * max_abs(&values)).max(f64::MIN_POSITIVE);
            let leading: Vec<f64> =
                values.iter().take(counts[signal.mode]).map(|value| value.max(floor)).collect();
            Ok(1 + best(leading.windows(2).map(|pair| pair[1] / pair[0])))
        };
        Ok(self.for_every_mode(self.signals.iter().map(rank).collect::<Result<_>>()?))
    }

    /// Orthonormal factors with at least these ranks. Their first columns do not depend on the
    /// ranks.
    pub fn factors(&mut self, ranks: &[usize]) -> Result<Vec<Array2<f64>>> {
        let Modes { variant, symmetric, covariances, .. } = self.modes;
        let factor = |signal: &mut Signal| {
            let rank = if *symmetric { ranks[0].max(ranks[1]) } else { ranks[signal.mode] };
            match covariances.get(signal.mode) {
                Some(covariance) => {
                    signal.deflate(covariance, rank, *variant == Variant::Deflation)?
                }
                None => signal.found = signal.matrix.leading_eigenvectors(rank)?,
            }
            Ok(linalg::qr(signal.found.t().to_owned())?.0)
        };
        let distinct = self.signals.iter_mut().map(factor).collect::<Result<_>>()?;
        Ok(self.for_every_mode(distinct))
    }
}

impl Signal {
    /// Adds the leading eigenvector of `Q M Qᵀ` again and again, where `Q` removes `S W` along `W`
    /// if `oblique`, and otherwise orthogonally.
    fn deflate(&mut self, covariance: &Gram, rank: usize, oblique: bool) -> Result<()> {
        let Self { matrix, found, .. } = self;
        if found.is_empty() {
            *found = matrix.leading_eigenvectors(1)?;
        }
        while found.nrows() < rank {
            let removed = covariance.after(found);
            let along = if oblique { &*found } else { &removed };
            let dual = linalg::inverse(along.dot(&removed.t())).map(|inverse| inverse.dot(along));
            let deflated = match dual.filter(|dual| max_abs(dual) < 1e100) {
                Some(dual) => matrix.deflated(&removed, &dual),
                // Where `X` has no variance left, the directions themselves are removed.
                None => matrix.deflated(found, found),
            };
            found.append(Axis(0), deflated.leading_eigenvectors(1)?.view()).expect("equal lengths");
        }
        Ok(())
    }
}
