//! Tests of the values of some coefficients, and the intervals of the values that pass.

use ndarray::{Array1, Array2, ArrayView2, Zip, s};

use super::regression::Regression;
use super::sample::ZERO;
use super::score_test::{ScoreTest, Scored};
use super::tails::normal_deviate;
use crate::linalg::{
    self, multiply, product,
    vector::{max_abs, norm, weighted_quantile},
};
use crate::objective::basis::Basis;
use crate::runtime::error::Result;

/// One minus the coverage of every interval.
pub const ALPHA: f64 = 0.05;
/// How far a tested value is moved towards the estimate, in spreads of the residuals. With ties the
/// scores are not unique at the value itself, and this picks those least against it.
const NUDGE: f64 = 1e-6;
/// An end that lies at no kink is found to this share of its distance from the estimate.
const PRECISION: f64 = 1e-3;
/// An end is infinite once the fitted values have moved by this many times the largest residual.
const ENDLESS: f64 = 1e3;
/// Refits for every coefficient take about ten seconds when `Σ rows · unknowns²` is this large.
const AFFORDABLE: f64 = 5e8;

/// Whether it is affordable to refit a design of this size for each of `terms`.
pub fn affords_refits(terms: usize, rows: usize, unknowns: usize) -> bool {
    terms as f64 * rows as f64 * (unknowns as f64).powi(2) <= AFFORDABLE
}

/// An estimate with its 95% interval, and the p-value that it is zero.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Effect {
    /// The unpenalised estimate.
    pub estimate: f64,
    /// An end is infinite if the data rule out no value on that side.
    pub interval: [f64; 2],
    /// Two-sided.
    pub p: f64,
}

/// Linear functions of a regression's coefficients, whose values are in question.
pub struct Hypothesis<'a> {
    regression: &'a Regression<'a>,
    functionals: Array2<f64>,
    /// From [`Regression::directions`].
    directions: Array2<f64>,
    /// What is refitted at each tested value. Without it the other coefficients follow `directions`,
    /// which is right to first order and needs no solver.
    nuisance: Option<Basis>,
    /// The least change in the fitted values that is told apart from none.
    nudge: f64,
}

/// A tested value on one side of the estimate.
struct Trial {
    distance: f64,
    scores: Array1<f64>,
    /// The slope there of the least loss, as a function of `distance`.
    slope: f64,
    /// The normal deviate of its p-value.
    deviate: f64,
}

impl<'a> Hypothesis<'a> {
    /// The first-order version, unless ties leave the loss no curvature to rest it on.
    pub fn new(regression: &'a Regression<'a>, functionals: ArrayView2<f64>) -> Result<Self> {
        let directions = regression.directions(functionals)?;
        let Regression { sample, fit, .. } = regression;
        let weights = fit.residuals.mapv(|residual| f64::from(residual != 0.0)) * &sample.weights;
        let spread = weighted_quantile(&fit.residuals.abs(), &weights, 0.5);
        let nudge = (NUDGE * spread).max(ZERO * sample.spread);
        let new = Self {
            regression,
            functionals: functionals.to_owned(),
            directions,
            nuisance: None,
            nudge,
        };
        if regression.is_tied() { new.refitting() } else { Ok(new) }
    }

    /// The exact version. A quadratic loss is exact already.
    pub fn refitting(self) -> Result<Self> {
        let Regression { sample, basis, loss, .. } = self.regression;
        if self.nuisance.is_some() || loss.is_quadratic() {
            return Ok(self);
        }
        let tested = linalg::svd(self.functionals.view())?.right;
        let (_, axes) = linalg::eigh(multiply(&tested.t(), &tested))?;
        let others = axes.slice(s![..basis.len() - tested.nrows(), ..]);
        Ok(Self { nuisance: Some(sample.basis(false, multiply(&others, &basis.vectors))?), ..self })
    }

    pub fn test(&self) -> ScoreTest<'a> {
        ScoreTest { sample: self.regression.sample, unknowns: self.regression.basis.len() }
    }

    /// The scores of the best fit whose functionals lie `steps` from their estimates.
    pub fn scores(&self, steps: &Array1<f64>) -> Result<Array1<f64>> {
        let &Regression { sample, loss, fit, .. } = self.regression;
        let residuals = &fit.residuals - product(self.directions.t(), steps);
        if let Some(nuisance) = &self.nuisance {
            return Ok(sample.fit(nuisance, residuals, loss)?.scores);
        }
        sample.control.check()?;
        // A refit would interpolate as many rows as this fit does, so those keep their scores.
        Ok(Zip::from(&residuals).and(&fit.residuals).and(&fit.scores).map_collect(
            |&after, &before, &score| if before == 0.0 { score } else { loss.subgradient(after) },
        ))
    }

    /// The p-value that every functional is zero, given their `estimates`.
    pub fn p_value(&self, estimates: &Array1<f64>) -> Result<f64> {
        let &Regression { sample, loss, .. } = self.regression;
        let effect = sample.norm(product(self.directions.t(), estimates).view());
        if effect <= self.nudge {
            return Ok(1.0);
        }
        let scores = self.scores(&(estimates * (self.nudge / effect - 1.0)))?;
        if estimates.len() == 1 {
            return Ok(self.test().single(self.directions.row(0), &scores, loss).p);
        }
        let scored = Scored { columns: self.directions.clone(), scores, loss };
        self.test().joint(&[scored], &Array2::eye(estimates.len()))
    }

    /// The values of a single functional that the test does not reject, given its [`Self::p_value`].
    pub fn effect(&self, estimate: f64, p: f64) -> Result<Effect> {
        let side = estimate.signum();
        let (inwards, outwards) = (self.reach(-side)?, self.reach(side)?);
        // An end is found only so precisely, and must not fall on the wrong side of zero.
        let inwards =
            if p < ALPHA { inwards.min(estimate.abs()) } else { inwards.max(estimate.abs()) };
        let ends = [estimate - side * inwards, estimate + side * outwards];
        Ok(Effect { estimate, interval: [ends[0].min(ends[1]), ends[0].max(ends[1])], p })
    }

    fn trial(&self, side: f64, distance: f64) -> Result<Trial> {
        let scores = self.scores(&Array1::from_elem(1, side * distance))?;
        let score = self.test().single(self.directions.row(0), &scores, self.regression.loss);
        Ok(Trial { distance, scores, slope: -side * score.value, deviate: normal_deviate(score.p) })
    }

    /// How far from the estimate the interval ends on one side.
    fn reach(&self, side: f64) -> Result<f64> {
        let &Regression { sample, loss, fit, .. } = self.regression;
        let (critical, length) = (normal_deviate(ALPHA), sample.norm(self.directions.row(0)));
        let shortest = self.nudge / length;
        let influence = self.regression.influences(self.functionals.view()) * &sample.weights;
        let error = norm(&influence) * sample.norm(fit.scores.view());

        let mut inside =
            Trial { distance: 0.0, scores: fit.scores.clone(), slope: 0.0, deviate: 0.0 };
        let mut outside = self.trial(side, shortest.max(critical * error))?;
        while outside.deviate <= critical {
            if outside.distance * length > ENDLESS * max_abs(&fit.residuals).max(sample.spread) {
                return Ok(f64::INFINITY);
            }
            // The steps grow if the deviate stalls, so that an infinite end is soon recognised.
            let stalled = inside.distance > 0.0 && outside.deviate < 1.01 * inside.deviate;
            let growth = if stalled { 8.0 } else { (1.1 * critical / outside.deviate).min(4.0) };
            let next = self.trial(side, outside.distance * growth)?;
            inside = std::mem::replace(&mut outside, next);
        }
        let mut round = 0;
        loop {
            round += 1;
            let (near, far) = (inside.distance, outside.distance);
            let kink = match loss.quantile() {
                Some(_) => self.kink(&inside, &outside),
                None => near.midpoint(far),
            };
            let tolerance = shortest.max(PRECISION * near);
            if kink - near <= tolerance || far - kink <= tolerance {
                return Ok(kink);
            }
            // The deviate is nearly linear across many kinks, and a step function among few.
            let share = (critical - inside.deviate) / (outside.deviate - inside.deviate);
            let distance =
                if round % 3 == 0 { kink } else { near + (far - near) * share.clamp(0.05, 0.95) };
            let trial = self.trial(side, distance)?;
            let end = if trial.deviate > critical { &mut outside } else { &mut inside };
            *end = trial;
        }
    }

    /// Where the tangents of the least loss at two trials meet. It is convex and piecewise linear,
    /// so if they meet at one of the trials, the scores change there and nowhere between.
    fn kink(&self, inside: &Trial, outside: &Trial) -> f64 {
        let Regression { sample, fit, .. } = self.regression;
        let rise = ((&inside.scores - &outside.scores) * &sample.weights).dot(&fit.residuals);
        let kink = rise / (outside.slope - inside.slope);
        if kink.is_finite() {
            kink.clamp(inside.distance, outside.distance)
        } else {
            inside.distance.midpoint(outside.distance)
        }
    }
}
