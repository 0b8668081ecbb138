//! The proximal step of a matrix norm, which skips most decompositions.
//!
//! Between decompositions the thresholding is replaced by its tangent. Each new decomposition
//! shows how wrong the tangent had become, and that sets how long the next one is used.

use ndarray::Array2;

use crate::linalg::vector::norm;
use crate::objective::penalty::matrix::{MatrixNorm, Shrunk};
use crate::objective::penalty::spectral::{Derivative, Spectrum};
use crate::runtime::error::Result;

/// The tangent's error may be this share of the splitting's own. More saves decompositions, and
/// costs iterations.
const ALLOWED_ERROR: f64 = 0.8;
/// That share halves over this many decompositions, so that a slow run ends up exact, where
/// convergence is proven.
const HALVING: f64 = 100.0;
/// The most iterations that one tangent serves.
const LONGEST_INTERVAL: f64 = 40.0;

/// The thresholding to first order around the last input that was decomposed.
struct Tangent {
    input: Array2<f64>,
    output: Array2<f64>,
    spectrum: Spectrum,
    derivative: Derivative,
    step: f64,
    uses: f64,
}

impl Tangent {
    fn at(&mut self, v: &Array2<f64>, step: f64) -> Array2<f64> {
        if step != self.step {
            // The output and its subgradient share their vectors, so a new step needs no new
            // decomposition.
            self.input = (&self.input - &self.output) * (step / self.step) + &self.output;
            self.spectrum.stretch(step / self.step);
            (self.derivative, self.step) = (self.spectrum.derivative(), step);
        }
        self.uses += 1.0;
        self.derivative.apply(&(v - &self.input)) + &self.output
    }
}

#[derive(Default)]
pub struct Shrinker {
    tangent: Option<Tangent>,
    /// The iterations from one decomposition to the next.
    interval: f64,
    decompositions: f64,
}

impl Shrinker {
    /// The proximal point of `consensus + scaled_dual`. Unless `exact`, it may be an estimate.
    pub fn prox(
        &mut self,
        term: &MatrixNorm,
        consensus: &Array2<f64>,
        scaled_dual: &Array2<f64>,
        step: f64,
        exact: bool,
    ) -> Result<Shrunk> {
        let v = consensus + scaled_dual;
        if let Some(tangent) =
            self.tangent.as_mut().filter(|tangent| !exact && tangent.uses + 1.5 <= self.interval)
        {
            return Ok(Shrunk { matrix: tangent.at(&v, step), rank: None });
        }
        let Some(spectrum) = term.spectrum(&v, step)? else { return term.prox(&v, step) };
        let shrunk = Shrunk::from(&spectrum);
        if let Some(tangent) = &mut self.tangent {
            self.decompositions += 1.0;
            let allowed = ALLOWED_ERROR / (1.0 + self.decompositions / HALVING);
            let allowed_over_actual = allowed * norm(&(&shrunk.matrix - consensus))
                / norm(&(tangent.at(&v, step) - &shrunk.matrix));
            // The tangent's error grows with the square of its age.
            self.interval = (tangent.uses * allowed_over_actual.sqrt())
                .min(3.0 * self.interval.max(1.0))
                .min(LONGEST_INTERVAL);
        }
        let (output, derivative) = (shrunk.matrix.clone(), spectrum.derivative());
        self.tangent = Some(Tangent { input: v, output, spectrum, derivative, step, uses: 0.0 });
        Ok(shrunk)
    }
}
