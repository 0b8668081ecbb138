//! A fitted function as tables at the knots, in which form functions can be added to each other.

use std::collections::BTreeMap;

use ndarray::{Array1, Array2};

use super::expansion::Expansion;
use crate::linalg::vector::flat;
use crate::model::smooth::Pair;

#[derive(Clone)]
pub struct Sum {
    /// Coordinates in the basis of the intercept and the covariates.
    pub unpenalised: Array1<f64>,
    pub tables: BTreeMap<Pair, Array2<f64>>,
}

impl Sum {
    /// The last of the expansion's free columns are the values of `inputs`, which stand for them.
    /// Absorbed covariates are fitted to `response`.
    pub fn new(
        expansion: &Expansion,
        coef: &Array1<f64>,
        inputs: &[&Self],
        response: &Array1<f64>,
    ) -> Self {
        let count = expansion.free.nrows() - inputs.len();
        let mut sum =
            Self { unpenalised: expansion.coordinates(coef, response), tables: BTreeMap::new() };
        for (term, block) in expansion.blocks() {
            sum.add_table(term.pair, 1.0, &term.table(expansion.grid, &flat(coef)[block]));
        }
        inputs
            .iter()
            .zip(&flat(coef)[count..])
            .fold(sum, |sum, (input, &factor)| sum.plus(factor, input))
    }

    pub fn add_table(&mut self, pair: Pair, factor: f64, table: &Array2<f64>) {
        if factor != 0.0 {
            self.tables
                .entry(pair)
                .or_insert_with(|| Array2::zeros(table.dim()))
                .scaled_add(factor, table);
        }
    }

    pub fn plus(mut self, factor: f64, other: &Self) -> Self {
        self.unpenalised.scaled_add(factor, &other.unpenalised);
        other.tables.iter().for_each(|(&pair, table)| self.add_table(pair, factor, table));
        self
    }
}

/// A fitted function, with its predictions for rows that it was not fitted to.
#[derive(Clone)]
pub struct Part {
    pub sum: Sum,
    pub held_out: Array1<f64>,
}

impl Part {
    /// The function zero, to which calibration adds a constant.
    pub fn constant(&self) -> Self {
        let unpenalised = Array1::zeros(self.sum.unpenalised.len());
        Self {
            sum: Sum { unpenalised, tables: BTreeMap::new() },
            held_out: Array1::zeros(self.held_out.len()),
        }
    }

    pub fn plus(&self, factor: f64, other: &Self) -> Self {
        Self {
            sum: self.sum.clone().plus(factor, &other.sum),
            held_out: &other.held_out * factor + &self.held_out,
        }
    }
}
