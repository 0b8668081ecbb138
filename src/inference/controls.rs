//! Chooses the columns to hold fixed while a term is tested, when there are too many to hold all.
//!
//! They are those that predict the response, and those that predict the term itself. A column that
//! is missed has little to do with either, so its bias is the product of two small errors. This is
//! the double selection of Belloni, Chernozhukov and Kato (2019), here by forward steps.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, s};

use super::sample::Sample;
use super::score_test::ScoreTest;
use crate::linalg::{multiply, product};
use crate::objective::basis::Basis;
use crate::objective::loss::Loss;
use crate::runtime::error::Result;

/// A search lets in a column whose p-value, times the number of columns, is below this. Higher
/// misses fewer that matter, and spends more rows on those that do not.
const FALSE_ENTRIES: f64 = 0.5;
/// The columns most correlated with a term are the only candidates to predict it. Each costs a
/// share of every step.
const SHORTLIST: usize = 60;
/// A column with less than this share of its mean square left is in the span of the chosen.
const SPANNED: f64 = 1e-10;
/// A design has at most one unknown for this many rows.
pub const ROWS_PER_UNKNOWN: usize = 5;

pub struct Selector<'a> {
    /// Without its groups, since a control too many does less harm than one too few.
    sample: Sample<'a>,
    /// The constant and the covariates.
    free: &'a Basis,
    /// As rows, less their part in `free`, and of unit length or else zero.
    columns: Array2<f64>,
}

impl<'a> Selector<'a> {
    pub fn new(sample: &Sample<'a>, free: &'a Basis, columns: &Array2<f64>) -> Self {
        let mut columns = columns.clone();
        for mut column in columns.outer_iter_mut() {
            let rest = free.remove(column.to_owned(), &sample.weights);
            let (before, after) = (sample.norm(column.view()), sample.norm(rest.view()));
            column.assign(&(rest * if after > SPANNED * before { after.recip() } else { 0.0 }));
        }
        Self { sample: Sample { groups: None, ..sample.clone() }, free, columns }
    }

    /// The columns that predict `y` under `loss`.
    pub fn for_response(&self, y: &Array1<f64>, loss: Loss) -> Result<Vec<usize>> {
        let scores = |basis: &Basis| Ok(self.sample.fit(basis, y.clone(), loss)?.scores);
        // Half of the room is left for the columns that predict a term.
        self.forward(self.free.clone(), self.columns.view(), self.room() / 2, loss, scores)
    }

    /// A row for each of the `chosen` columns, with its partial correlation with every column.
    pub fn correlations(&self, chosen: Range<usize>) -> Array2<f64> {
        multiply(&(&self.columns.slice(s![chosen, ..]) * &self.sample.weights), &self.columns.t())
    }

    /// All the controls of the `term`, given its [`Self::correlations`] and those for the response.
    pub fn for_term(
        &self,
        term: Range<usize>,
        correlations: ArrayView2<f64>,
        for_response: &[usize],
    ) -> Result<Vec<usize>> {
        let weights = &self.sample.weights;
        let mut controls =
            Vec::from_iter(for_response.iter().copied().filter(|j| !term.contains(j)));
        for (j, correlations) in term.clone().zip(correlations.outer_iter()) {
            let shortlist =
                shortlist(correlations, |k| !term.contains(&k) && !controls.contains(&k));
            let basis = self.free.extended(self.columns.select(Axis(0), &controls), weights)?;
            let residuals =
                |basis: &Basis| Ok(basis.remove(self.columns.row(j).to_owned(), weights));
            let (candidates, room) = (
                self.columns.select(Axis(0), &shortlist),
                self.room().saturating_sub(controls.len()),
            );
            let found = self.forward(basis, candidates.view(), room, Loss::Squared, residuals)?;
            controls.extend(found.into_iter().map(|k| shortlist[k]));
        }
        Ok(controls)
    }

    fn room(&self) -> usize {
        self.sample.len() / ROWS_PER_UNKNOWN
    }

    /// Adds to `basis` the candidate that is most correlated with its `scores`, for as long as that
    /// is more than chance. Returns the positions of at most `room` candidates.
    fn forward(
        &self,
        mut basis: Basis,
        candidates: ArrayView2<f64>,
        room: usize,
        loss: Loss,
        scores: impl Fn(&Basis) -> Result<Array1<f64>>,
    ) -> Result<Vec<usize>> {
        let Self { sample, columns, .. } = self;
        let (mut chosen, mut removed) = (Vec::new(), self.free.len());
        let mut left = candidates.map_axis(Axis(1), |column| sample.norm(column).powi(2));
        while chosen.len() < room {
            sample.control.check()?;
            let added = &basis.vectors.slice(s![removed.., ..]) * &sample.weights;
            left -= &multiply(&candidates, &added.t()).pow2().sum_axis(Axis(1));
            removed = basis.len();

            let scores = scores(&basis)?;
            let gains = product(candidates, &(&scores * &sample.weights)).pow2() / &left;
            let best = (0..left.len())
                .filter(|&k| left[k] > SPANNED)
                .max_by(|&a, &b| gains[a].total_cmp(&gains[b]));
            let Some(best) = best else { break };
            let column = basis.remove(candidates.row(best).to_owned(), &sample.weights);
            let test = ScoreTest { sample, unknowns: basis.len() + 1 };
            if test.single(column.view(), &scores, loss).p * columns.nrows() as f64 > FALSE_ENTRIES
            {
                break;
            }
            basis = basis.extended(column.insert_axis(Axis(0)), &sample.weights)?;
            chosen.push(best);
        }
        Ok(chosen)
    }
}

/// The eligible columns whose correlations are largest in size.
fn shortlist(correlations: ArrayView1<f64>, eligible: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut columns = Vec::from_iter((0..correlations.len()).filter(|&k| eligible(k)));
    if columns.len() > SHORTLIST {
        columns.select_nth_unstable_by(SHORTLIST, |&a, &b| {
            correlations[b].abs().total_cmp(&correlations[a].abs())
        });
        columns.truncate(SHORTLIST);
    }
    columns
}
