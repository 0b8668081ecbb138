//! The step sizes, which all the sets share.

use super::iterate::{Iterate, Replica, Terms};
use super::projection::{Projection, RUNG_RATIO, RUNGS};

/// In spreads of `y`. Smaller residuals would shorten the loss's steps until it could not travel.
const SMALLEST_RESIDUAL: f64 = 0.03;
/// In spreads of `y`, the size at which a residual stops lengthening those steps.
const LARGEST_RESIDUAL: f32 = 5.0;
/// Before there are multipliers, the ridge is this share of the Gram matrix's mean eigenvalue.
const FIRST_RIDGE: f64 = 0.3;
/// No penalty's copy weighs less than this share of the heaviest.
const LIGHTEST: f64 = 0.01;

pub struct Steps {
    /// The copies' weights: the loss's, the entrywise term's, then each matrix norm's.
    pub rhos: Vec<f32>,
    /// The penalties' weights over the loss's are the projection's ridge on this rung.
    pub rung: i32,
}

fn squares(values: &[f32]) -> f64 {
    values.iter().map(|&value| f64::from(value).powi(2)).sum()
}

impl Steps {
    /// Each weight is the size of its copy's multiplier over that of its values, which does not
    /// depend on the units of either. Halving or doubling any of them costs iterations.
    pub fn balanced(
        y: &[f32],
        projection: &Projection,
        terms: &Terms,
        iterates: &[Iterate],
    ) -> Self {
        let deviation = terms.loss.slope_deviation();
        let rows = deviation.map_or(1.0, |slope| slope / residual_size(y, projection, iterates));
        let coordinates = projection.coordinates();
        let size: f64 = iterates.iter().map(|own| squares(&own.unknowns[..coordinates])).sum();
        let ratio = |copy: &dyn Fn(&Iterate) -> &Replica| {
            let multiplier = |own| f64::from(copy(own).rho).powi(2) * squares(&copy(own).offset);
            let ratio = (iterates.iter().map(multiplier).sum::<f64>() / size).sqrt();
            if ratio.is_normal() {
                ratio
            } else {
                FIRST_RIDGE * rows / projection.varying.clamp(1, y.len()) as f64
            }
        };
        let entrywise = if terms.has_entrywise || iterates[0].norms.is_empty() {
            ratio(&|own| &own.entries)
        } else {
            0.0
        };
        let norms = (0..iterates[0].norms.len()).map(|k| ratio(&|own| &own.norms[k].0));
        let mut penalties: Vec<f64> = std::iter::once(entrywise).chain(norms).collect();
        let least = LIGHTEST * penalties.iter().copied().fold(0.0, f64::max);
        penalties.iter_mut().for_each(|rho| *rho = rho.max(least));

        let wanted = penalties.iter().sum::<f64>() / rows;
        let rung = (wanted.log(RUNG_RATIO).round() as i32).clamp(RUNGS.0, RUNGS.1);
        // The two sides share the step to the nearest rung, and the penalties take any beyond it.
        let correction = RUNG_RATIO.powi(rung) / wanted;
        let shared = correction.clamp(0.5, 2.0).sqrt();
        let rhos = std::iter::once(rows).chain(penalties.iter().map(|rho| rho * correction));
        Self { rhos: rhos.map(|rho| (rho / shared) as f32).collect(), rung }
    }
}

/// The mean size of the residuals outside the sets, since those inside may all be zero.
fn residual_size(y: &[f32], projection: &Projection, iterates: &[Iterate]) -> f64 {
    // One spread stands in where no row is outside.
    let (mut total, mut count) = (1.0, 1.0);
    for (own, set) in iterates.iter().zip(&projection.sets) {
        for ((y, fitted), &weight) in y.iter().zip(&own.fitted).zip(&set.weights) {
            let outside = f64::from(weight == 0.0);
            total += outside * f64::from((y - fitted).abs().min(LARGEST_RESIDUAL));
            count += outside;
        }
    }
    (total / count).max(SMALLEST_RESIDUAL)
}
