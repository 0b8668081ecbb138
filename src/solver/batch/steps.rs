//! The step sizes, which all the sets share.

use super::iterate::{Iterate, Replica, Terms};
use super::projection::{Projection, RUNG_RATIO, RUNGS};
use crate::linalg::vector::size_at;

/// In spreads of `y`. Smaller residuals would shorten the loss's steps until it could not travel.
const SMALLEST_RESIDUAL: f64 = 0.03;
/// No penalty's copy weighs less than this share of the heaviest.
const LIGHTEST: f64 = 0.01;

pub struct Steps {
    /// The copies' weights: the loss's, the entrywise term's, then each matrix norm's.
    pub rhos: Vec<f32>,
    /// The penalties' weights over the loss's are the projection's ridge on this rung.
    pub rung: i32,
}

impl Steps {
    /// Each weight is in proportion to the size of its copy's multiplier over that of its values,
    /// which does not depend on the units of either.
    pub fn balanced(
        y: &[f32],
        projection: &Projection,
        terms: &Terms,
        iterates: &[Iterate],
    ) -> Self {
        let loss = terms.loss;
        let rows = loss.slope_deviation().map_or(1.0, |deviation| {
            let all = y.iter().zip(&iterates[0].fitted).zip(&projection.sets[0].weights);
            let residuals = all
                .filter(|row| *row.1 == 0.0)
                .map(|((y, fitted), _)| f64::from(y - fitted))
                .chain([1.0]);
            let size = size_at(&residuals.collect::<ndarray::Array1<f64>>(), 0.7);
            deviation / size.max(SMALLEST_RESIDUAL)
        });
        let squares =
            |values: &[f32]| values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
        let size: f64 =
            iterates.iter().map(|own| squares(&own.unknowns[..projection.coordinates()])).sum();
        let ratio = |copy: &dyn Fn(&Iterate) -> &Replica| {
            let multipliers = iterates
                .iter()
                .map(|own| f64::from(copy(own).rho).powi(2) * squares(&copy(own).offset));
            let ratio = (multipliers.sum::<f64>() / size).sqrt();
            if ratio > 0.0 && ratio.is_finite() {
                ratio
            } else {
                0.3 * rows / projection.coordinates().min(y.len()).max(1) as f64
            }
        };
        let mut rhos = vec![rows, ratio(&|own| &own.entries)];
        rhos.extend((0..iterates[0].norms.len()).map(|k| ratio(&|own| &own.norms[k].0)));
        let least = LIGHTEST * rhos[1..].iter().copied().fold(0.0, f64::max);
        rhos[1..].iter_mut().for_each(|rho| *rho = rho.max(least));
        if !terms.has_entrywise && rhos.len() > 2 {
            rhos[1] = least;
        }

        let wanted = rhos[1..].iter().sum::<f64>() / rows;
        let rung = (wanted.log(RUNG_RATIO).round() as i32).clamp(RUNGS.0, RUNGS.1);
        // The two sides share the step to the rung, and the penalties alone any beyond it.
        let correction = RUNG_RATIO.powi(rung) / wanted;
        let shared = correction.clamp(0.5, 2.0).sqrt();
        rhos[0] /= shared;
        rhos[1..].iter_mut().for_each(|rho| *rho *= correction / shared);
        Self { rhos: rhos.into_iter().map(|rho| rho as f32).collect(), rung }
    }
}
