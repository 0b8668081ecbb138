//! The proximal step of a matrix norm, which skips most decompositions.
//!
//! Between decompositions the thresholding is replaced by its tangent. Each new decomposition
//! shows how wrong the tangent had become, and that sets how long the next one is used.

use ndarray::Array2;

use crate::error::Result;
use crate::linalg::vector::norm;
use crate::penalty::matrix::{MatrixNorm, Shrunk};
use crate::penalty::spectral::Derivative;

/// The tangent's error may be this share of the splitting's own.
const ALLOWED_ERROR: f64 = 0.3;
const LONGEST_LIFE: f64 = 40.0;

/// The thresholding to first order around the last input that was decomposed.
struct Tangent {
    input: Array2<f64>,
    output: Array2<f64>,
    derivative: Derivative,
    step: f64,
    uses: f64,
}

impl Tangent {
    fn at(&mut self, v: &Array2<f64>) -> Array2<f64> {
        self.uses += 1.0;
        self.derivative.apply(v - &self.input) + &self.output
    }
}

#[derive(Default)]
pub struct Shrinker {
    tangent: Option<Tangent>,
    /// The iterations from one decomposition to the next.
    life: f64,
}

impl Shrinker {
    /// The proximal point of `consensus + offset`. Unless `exact`, it may be an estimate.
    pub fn prox(&mut self, term: &MatrixNorm, consensus: &Array2<f64>, offset: &Array2<f64>, step: f64, exact: bool) -> Result<Shrunk> {
        let v = consensus + offset;
        let mut tangent = self.tangent.as_mut().filter(|tangent| tangent.step == step);
        if let Some(tangent) = tangent.as_mut().filter(|tangent| !exact && tangent.uses + 1.5 <= self.life) {
            return Ok(Shrunk { matrix: tangent.at(&v), spectrum: None });
        }
        let shrunk = term.prox(&v, step)?;
        if let Some(tangent) = tangent {
            let headroom = crate::knob("ERR", ALLOWED_ERROR) * norm(&(&shrunk.matrix - consensus)) / norm(&(tangent.at(&v) - &shrunk.matrix));
            // The tangent's error grows with the square of its age.
            self.life = (tangent.uses * headroom.sqrt()).min(3.0 * self.life.max(1.0)).min(LONGEST_LIFE);
        }
        self.tangent = (shrunk.spectrum.as_ref()).map(|spectrum| Tangent {
            input: v,
            output: shrunk.matrix.clone(),
            derivative: spectrum.derivative(),
            step,
            uses: 0.0,
        });
        Ok(shrunk)
    }
}
