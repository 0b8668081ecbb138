//! The coordinates in which solvers see a coefficient.
//!
//! They are orthonormal, so inner products and Frobenius norms carry over unchanged. A symmetric
//! matrix has one for each entry of its upper triangle, which halves the work.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use ndarray::{Array1, ArrayD, ArrayViewD};
use serde::{Deserialize, Serialize};

/// The shape of a coefficient, and whether it is symmetric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    /// Every entry, in row-major order.
    Full(Vec<usize>),
    /// The upper triangle of a square matrix of this size by rows, times √2 off the diagonal.
    Symmetric(usize),
}

impl Layout {
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Full(shape) => shape.clone(),
            &Self::Symmetric(size) => vec![size, size],
        }
    }

    /// The number of coordinates.
    pub fn len(&self) -> usize {
        match self {
            Self::Full(shape) => shape.iter().product(),
            Self::Symmetric(size) => size * (size + 1) / 2,
        }
    }

    /// For each entry of the coefficient, its coordinate and the factor that multiplies it.
    pub fn entries(&self) -> ArrayD<(usize, f64)> {
        let entries = match *self {
            Self::Full(_) => (0..self.len()).map(|coordinate| (coordinate, 1.0)).collect(),
            Self::Symmetric(size) => (0..size * size)
                .map(|entry| {
                    let (i, j) =
                        ((entry / size).min(entry % size), (entry / size).max(entry % size));
                    (i * size - i * (i + 1) / 2 + j, if i == j { 1.0 } else { FRAC_1_SQRT_2 })
                })
                .collect(),
        };
        ArrayD::from_shape_vec(self.shape(), entries).expect("one for each entry")
    }

    /// Writes the coordinates of the row-major `entries`, or of their symmetric part.
    pub fn pack_into(&self, entries: &[f64], coordinates: &mut [f64]) {
        let &Self::Symmetric(size) = self else { return coordinates.copy_from_slice(entries) };
        let mut rest = coordinates;
        for i in 0..size {
            let row;
            (row, rest) = rest.split_at_mut(size - i);
            row[0] = entries[i * size + i];
            for j in i + 1..size {
                row[j - i] = (entries[i * size + j] + entries[j * size + i]) * (SQRT_2 / 2.0);
            }
        }
    }

    pub fn pack(&self, tensor: ArrayViewD<f64>) -> Array1<f64> {
        let mut coordinates = vec![0.0; self.len()];
        self.pack_into(
            tensor.as_standard_layout().as_slice().expect("row-major"),
            &mut coordinates,
        );
        coordinates.into()
    }

    /// For each coordinate, the value at its entry. Symmetric `values` are expected where the
    /// layout is.
    pub fn at_coordinates(&self, values: &ArrayD<f64>) -> Array1<f64> {
        let mut chosen = Array1::zeros(self.len());
        self.entries()
            .iter()
            .zip(values)
            .for_each(|(&(coordinate, _), &value)| chosen[coordinate] = value);
        chosen
    }

    pub fn unpack(&self, coordinates: &Array1<f64>) -> ArrayD<f64> {
        self.entries().mapv(|(coordinate, factor)| factor * coordinates[coordinate])
    }
}
