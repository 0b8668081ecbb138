//! One quantile level: the centre, a multiple of the spread, and what the check loss adds to those.

use ndarray::{Array1, Axis};

use super::monotone::Monotone;
use super::smoother::{Context, Smoother, Working};
use super::spread::menu;
use super::sum::Part;
use crate::linalg::vector::weighted_quantile;
use crate::model::smooth::Pair;
use crate::objective::loss::Loss;
use crate::runtime::error::Result;
use crate::selection::candidates::{Candidates, Choice};
use crate::selection::folds::Fold;

/// Steps of Fisher scoring that may add terms to a level's own part.
const ROUNDS: usize = 2;
/// The kink of the check loss is smoothed over `BANDWIDTH · n^(−1/5)` of the nearer tail's rows, on
/// each side. Wider is steadier, and more biased.
const BANDWIDTH: f64 = 2.0;
/// The standard errors by which a level's own part must lower the held-out loss.
const MARGIN: f64 = 1.0;

/// What the levels share.
pub struct Levels<'a, 'data> {
    pub context: Context<'a>,
    pub folds: &'a [Fold<'data>],
    /// The response in the units of the fit, which are the user's less `median` and over `unit`.
    pub y: &'a Array1<f64>,
    pub median: f64,
    pub unit: f64,
    pub centre: &'a Part,
    pub surfaces: &'a [Pair],
    /// With the least value that may be divided by. A mean needs none.
    pub spread: Option<(Part, f64)>,
    pub varying_shape: bool,
    pub monotone: Option<Monotone<'a>>,
}

impl Levels<'_, '_> {
    /// The level's function, and its calibration in the user's units.
    pub fn fit(&self, loss: Loss) -> Result<(Part, Choice<usize>)> {
        let mut parts = vec![(self.centre.clone(), 0.0)];
        if let (Some(level), Some((spread, floor))) = (loss.quantile(), &self.spread) {
            let scales = spread.held_out.mapv(|size| size.max(*floor));
            let standard = (self.y - &self.centre.held_out) / &scales;
            let scaled =
                self.centre.plus(weighted_quantile(&standard, self.context.weights, level), spread);
            parts.push((scaled.clone(), 0.0));
            if self.varying_shape {
                let own =
                    self.own_part(loss, self.y - &scaled.held_out, spread, scales + *floor)?;
                parts.extend([0.5, 1.0].map(|share| (scaled.plus(share, &own), MARGIN)));
            }
        }
        if loss.quantile().is_some() {
            // A level within a tie, such as the zeros of an amount, is the same everywhere.
            parts.push((self.centre.constant(), 0.0));
        }
        let (best, choice) = self.choose(loss, parts);
        match &self.monotone {
            Some(monotone) => {
                Ok(self.choose(loss, vec![(monotone.project(best, self.context.control)?, 0.0)]))
            }
            None => Ok((best, choice)),
        }
    }

    /// The best of `parts` on held-out rows. Each comes with the margin that it must win by.
    fn choose(&self, loss: Loss, mut parts: Vec<(Part, f64)>) -> (Part, Choice<usize>) {
        let held_out = Vec::from_iter(
            self.context.folds.iter().flat_map(|fold| fold.test.iter().cloned()).flatten(),
        );
        let mut candidates = Candidates::new(loss, true);
        for (index, (part, margin)) in parts.iter().enumerate() {
            let predictions = part.held_out.select(Axis(0), &held_out) * self.unit + self.median;
            candidates.enter(index, predictions, *margin, self.folds);
        }
        let leader = candidates.leader().expect("the centre was entered");
        (parts.swap_remove(leader.candidate).0, candidates.choose(leader))
    }

    /// The quantile of `errors` as a smooth function, by Fisher scoring on the smoothed check loss.
    /// It is what a change of shape adds to location and scale.
    fn own_part(
        &self,
        loss: Loss,
        errors: Array1<f64>,
        spread: &Part,
        scales: Array1<f64>,
    ) -> Result<Part> {
        let (weights, level) = (self.context.weights, loss.level());
        let rows = weights.sum();
        let reach = level.min(1.0 - level) * (BANDWIDTH * rows.powf(-0.2)).min(0.9);
        let mut own = Smoother::new(self.context, &[self.centre, spread]);
        for round in 0..=ROUNDS {
            let last = round == ROUNDS || (round > 0 && own.expansion.terms.is_empty());
            let standard = (&errors - &own.fitted) / &scales;
            let [low, high] =
                [-reach, reach].map(|side| weighted_quantile(&standard, weights, level + side));
            let width = high - low;
            if width <= 0.0 {
                // The level lies within a tie, where the loss has no curvature to go by.
                break;
            }
            let inside =
                standard.mapv(|error| f64::from(error.abs() < width / 2.0)).dot(weights) / rows;
            // The loss's slope, ramped over `width` about its kink, over the errors' density there.
            let step = |error: f64| {
                loss.prox_move(error + (level - 0.5) * width, width) / inside.max(reach)
            };
            let working = Working {
                residuals: standard.mapv_into(step) * &scales,
                precisions: scales.pow2().recip(),
            };
            let step = if last { Smoother::settle } else { Smoother::grow };
            step(&mut own, working, menu(self.context, self.surfaces))?;
            if last {
                break;
            }
        }
        own.part()
    }
}
