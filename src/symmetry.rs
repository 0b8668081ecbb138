//! Recognises observations that are all symmetric matrices, up to rounding.

use serde::{Deserialize, Serialize};

/// Mirror entries may differ by this share of their variation, which single precision stays within.
const TOLERANCE: f64 = 1e-6;

/// What the matrices seen so far show, for each entry of the upper triangle.
#[derive(Clone, Serialize, Deserialize)]
pub struct Symmetry {
    size: usize,
    first: Vec<f64>,
    /// The largest distance from the first matrix.
    variation: Vec<f64>,
    /// The largest distance from the mirror entry.
    asymmetry: Vec<f64>,
}

impl Symmetry {
    /// `None` if the first observation already rules symmetry out.
    pub fn start(shape: &[usize], first: &[f64]) -> Option<Self> {
        let &[size, width] = shape else { return None };
        let zeros = vec![0.0; first.len()];
        let mut seen = (size == width).then(|| Self {
            size,
            first: first.to_vec(),
            variation: zeros.clone(),
            asymmetry: zeros,
        })?;
        seen.add(first);
        let largest = |values: &[f64]| {
            values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()))
        };
        (largest(&seen.asymmetry) <= 1e-3 * largest(first)).then_some(seen)
    }

    pub fn add(&mut self, matrix: &[f64]) {
        track(matrix, &self.first, self.size, &mut self.variation, &mut self.asymmetry);
    }

    pub fn merge(&mut self, other: &Self) {
        let pairs = self
            .variation
            .iter_mut()
            .zip(&other.variation)
            .chain(self.asymmetry.iter_mut().zip(&other.asymmetry));
        pairs.for_each(|(most, other)| *most = most.max(*other));
    }

    pub fn holds(&self) -> bool {
        (0..self.first.len()).all(|k| {
            self.asymmetry[k]
                <= TOLERANCE * self.variation[k] + 4.0 * f64::EPSILON * self.first[k].abs()
        })
    }
}

#[multiversion::multiversion(targets = "simd")]
fn track(matrix: &[f64], first: &[f64], size: usize, variation: &mut [f64], asymmetry: &mut [f64]) {
    let raise = |most: &mut f64, distance: f64| {
        *most = if distance.abs() > *most { distance.abs() } else { *most }
    };
    for i in 0..size {
        let row = i * size + i..(i + 1) * size;
        let (upper, lower) = (&matrix[row.clone()], matrix[row.start..].iter().step_by(size));
        variation[row.clone()]
            .iter_mut()
            .zip(upper)
            .zip(&first[row.clone()])
            .for_each(|((most, x), first)| raise(most, x - first));
        asymmetry[row]
            .iter_mut()
            .zip(upper)
            .zip(lower)
            .for_each(|((most, x), mirror)| raise(most, x - mirror));
    }
}
