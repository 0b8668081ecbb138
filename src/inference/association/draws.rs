//! Scores as they might have been under the null.
//!
//! Independent rows exchange their scores, and groups keep theirs but for a random sign. The same
//! permutation or signs serve every level and block, so the draws depend on each other as data do.
//!
//! A draw is then made orthogonal to the covariates, as real scores are, and studentised. A sum over
//! thousands of entries varies so little that a small error in the scores' size would decide it.

use ndarray::{Array1, Array2, Axis};
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::inference::bootstrap::generator;
use crate::inference::regression::Regression;
use crate::linalg::vector::scale_rows;
use crate::linalg::{multiply, row_major};

/// How much variance a group's scores give to all the entries of a block together.
enum Energy {
    /// For independent rows, each one's sum of squares over the entries.
    Rows(Array1<f64>),
    /// Each group's rows, with their entries or, if it is smaller, the Gram matrix of those.
    Groups(Vec<(Vec<usize>, Array2<f32>, Stored)>),
}

#[derive(PartialEq)]
enum Stored {
    Entries,
    Gram,
}

impl Energy {
    fn new(regression: &Regression, columns: &Array2<f32>) -> Self {
        let Some(groups) = &regression.sample.groups else {
            let mut squares = Array1::zeros(columns.ncols());
            for column in columns.outer_iter() {
                squares.zip_mut_with(&column, |sum, &x| *sum += f64::from(x * x));
            }
            return Self::Rows(squares);
        };
        let mut members = vec![Vec::new(); groups.count];
        groups.codes.iter().enumerate().for_each(|(row, &group)| members[group].push(row));
        let stored = |rows: Vec<usize>| {
            let own = Array2::from_shape_fn((columns.nrows(), rows.len()), |(j, i)| {
                columns[[j, rows[i]]]
            });
            match rows.len() < columns.nrows() {
                true => (rows, multiply(&own.t(), &own), Stored::Gram),
                false => (rows, own, Stored::Entries),
            }
        };
        Self::Groups(members.into_iter().map(stored).collect())
    }

    /// `Σ (Σ x · score)²` over the entries and the groups, for each row of `scores`.
    fn of(&self, scores: &Array2<f64>) -> Array1<f64> {
        match self {
            Self::Rows(squares) => scores.pow2().dot(squares),
            Self::Groups(groups) => groups.iter().fold(
                Array1::zeros(scores.nrows()),
                |total, (rows, matrix, stored)| {
                    let own = row_major(scores.select(Axis(1), rows).mapv(|score| score as f32));
                    let image = multiply(&own, &matrix.t());
                    let terms = &image * if *stored == Stored::Gram { &own } else { &image };
                    total + terms.sum_axis(Axis(1)).mapv(f64::from)
                },
            ),
        }
    }
}

pub struct Draws<'a> {
    regression: &'a Regression<'a>,
    observed: &'a Array1<f64>,
    seed: u64,
    energy: Energy,
    observed_energy: f64,
}

impl<'a> Draws<'a> {
    /// `columns` holds, as rows, what the scores will be multiplied by.
    pub fn new(
        regression: &'a Regression<'a>,
        observed: &'a Array1<f64>,
        columns: &Array2<f32>,
        seed: u64,
    ) -> Self {
        let energy = Energy::new(regression, columns);
        let observed_energy = energy.of(&observed.clone().insert_axis(Axis(0)))[0];
        Self { regression, observed, seed, energy, observed_energy }
    }

    /// A row for each of `count` draws from the `first`. Draw zero is the observed scores.
    pub fn batch(&self, first: usize, count: usize) -> Array2<f32> {
        let mut scores = Array2::zeros((count, self.observed.len()));
        for (draw, mut target) in (first..).zip(scores.outer_iter_mut()) {
            target.assign(self.observed);
            let mut random = generator(self.seed, draw);
            match &self.regression.sample.groups {
                _ if draw == 0 => {}
                None => target.as_slice_mut().expect("a row").shuffle(&mut random),
                Some(groups) => {
                    let signs = Vec::from_iter(
                        (0..groups.count).map(|_| if random.random() { 1.0 } else { -1.0 }),
                    );
                    target
                        .iter_mut()
                        .zip(&groups.codes)
                        .for_each(|(score, &group)| *score *= signs[group]);
                }
            }
        }
        self.regression.refit_scores(&mut scores);
        let factor =
            |energy: f64| if energy > 0.0 { (self.observed_energy / energy).sqrt() } else { 0.0 };
        scale_rows(&scores, &self.energy.of(&scores).mapv(factor)).mapv(|score| score as f32)
    }
}
