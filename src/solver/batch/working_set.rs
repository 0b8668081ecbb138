//! Lassos with far more columns than rows, on the few columns that any of the sets may use.
//!
//! The working set grows until no other column is worth its penalty to any set. Each fit is then
//! that set's own, though the columns were chosen with the others' rows too.

use ndarray::{Array1, Array2};

use super::iterate::{Iterate, Terms};
use super::{Batch, Estimate};
use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// Together the folds use up to three columns for each row, and each working set needs its own
/// factorisations. From this many on, the shorter products repay them.
const COLUMNS_PER_ROW: usize = 5;
/// Room for new columns in each round, or half of those in use if that is more.
const ROOM: usize = 150;
/// A column joins once a slope along it reaches this share of its penalty.
const NEAR: f32 = 0.9;
/// A slope may exceed its penalty by this factor, which is within a rough fit's error.
const SLACK: f32 = 1.03;

pub fn pays(batch: &Batch, penalties: &[Penalty]) -> bool {
    let (rows, columns) = batch.design.dim();
    columns >= COLUMNS_PER_ROW * rows.max(ROOM)
        && !matches!(batch.design, Design::Sparse(_))
        && penalties.iter().all(|own| own.is_polyhedral() && own.free_coordinates().is_empty())
}

/// As [`Batch::solve`].
pub fn solve(
    batch: &Batch,
    loss: Loss,
    penalties: &[Penalty],
    iterates: &mut [Iterate],
    tolerance: f32,
    control: &Control,
) -> Result<Vec<Estimate>> {
    let Batch { design, basis, response, sets, projection, .. } = batch;
    let terms = batch.terms(loss, penalties, iterates, tolerance);
    let coordinates = projection.coordinates();
    let is_in_use = |j: usize| {
        let mut each = iterates.iter().zip(terms.iter().cycle());
        each.any(|(own, terms)| own.unknowns[j] != 0.0 && worth(own, terms, j) > 1.0)
    };
    let mut used: Vec<bool> = (0..coordinates).map(is_in_use).collect();
    let mut worths = largest_worths(iterates, &terms);
    loop {
        let working = grown(&mut used, &worths);
        let lasso =
            |own: &Penalty| Penalty::lasso(working.iter().map(|&j| own.entrywise.l1[j]).collect());
        let (design, lassos) =
            (design.select(&working), Vec::from_iter(penalties.iter().map(lasso)));
        let narrow = Batch::new(&design, basis, response, &sets[..iterates.len()], control)?;

        let unit = (narrow.projection.scale / projection.scale) as f32;
        let (there, mut back) =
            (Vec::from_iter(working.iter().copied().map(Some)), vec![None; coordinates]);
        working.iter().enumerate().for_each(|(k, &j)| back[j] = Some(k));
        iterates.iter_mut().for_each(|own| *own = own.in_coordinates(&there, unit));
        let estimates = narrow.run(loss, &lassos, iterates, tolerance, control)?;
        iterates.iter_mut().for_each(|own| *own = own.in_coordinates(&back, unit.recip()));
        balance(batch, iterates, control)?;

        worths = largest_worths(iterates, &terms);
        if used.iter().zip(&worths).all(|(&used, &worth)| used || worth <= SLACK) {
            let widened = |estimate: Estimate| {
                let coef =
                    Array1::from_iter(back.iter().map(|k| k.map_or(0.0, |k| estimate.coef[k])));
                Estimate { coef, ..estimate }
            };
            return Ok(estimates.into_iter().map(widened).collect());
        }
    }
}

/// What the lasso's proximal step sees of a coordinate, over its threshold. Where the coefficient is
/// zero, that is the loss's slope over the penalty.
fn worth(iterate: &Iterate, terms: &Terms, j: usize) -> f32 {
    let entries = &iterate.entries;
    entries.rho * (iterate.unknowns[j] + entries.offset[j]).abs() / terms.l1[j]
}

/// For each coordinate, over the sets.
fn largest_worths(iterates: &[Iterate], terms: &[Terms]) -> Vec<f32> {
    let mut worths = vec![0.0_f32; terms[0].l1.len()];
    for (own, terms) in iterates.iter().zip(terms.iter().cycle()) {
        worths.iter_mut().enumerate().for_each(|(j, most)| *most = most.max(worth(own, terms, j)));
    }
    worths
}

/// Adds the worthiest other columns to those that are `used`, and lists them all.
fn grown(used: &mut [bool], worths: &[f32]) -> Vec<usize> {
    let mut others = Vec::from_iter((0..used.len()).filter(|&j| !used[j]));
    let in_use = used.len() - others.len();
    // A fit from nothing knows no slopes yet.
    others.retain(|&j| in_use == 0 || worths[j] > NEAR);
    let room = ROOM.max(in_use / 2);
    if room < others.len() {
        others
            .select_nth_unstable_by(room, |&a, &b| worths[b].total_cmp(&worths[a]).then(a.cmp(&b)));
    }
    others.iter().take(room).for_each(|&j| used[j] = true);
    (0..used.len()).filter(|&j| used[j]).collect()
}

/// Gives every coordinate the multiplier that balances the rows': the loss's slope along it.
fn balance(batch: &Batch, iterates: &mut [Iterate], control: &Control) -> Result<()> {
    let projection = &batch.projection;
    let duals = Array2::from_shape_fn((iterates.len(), batch.y.len()), |(k, i)| {
        let Iterate { rows, entries, .. } = &iterates[k];
        -rows.rho / entries.rho * projection.sets[k].weights[i] * rows.offset[i]
    });
    let mut offsets = Array2::zeros((iterates.len(), projection.unknowns));
    projection.add_adjoint(&duals, &mut offsets, control)?;
    for (iterate, found) in iterates.iter_mut().zip(offsets.outer_iter()) {
        iterate.entries.offset.iter_mut().zip(found).for_each(|(offset, &found)| *offset = found);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::{Example, assert_close};

    #[test]
    fn each_set_gets_the_fit_that_all_the_columns_give_it() -> Result<()> {
        let (example, control, loss) =
            (Example::new(45, &[900]), Control::default(), Loss::Check(0.4));
        let set = |out| Array1::from_shape_fn(45, |i| f64::from(i % 3 != out) / 30.0);
        let batch = Batch::new(
            &example.design,
            &example.basis,
            &example.response,
            &[0, 1, 2].map(set),
            &control,
        )?;
        let (mut narrow, mut wide) = (vec![batch.origin(); 3], vec![batch.origin(); 3]);
        for l1 in [0.16, 0.1, 0.13] {
            let penalties = [example.penalty(0.0, l1, 0.0)];
            assert!(pays(&batch, &penalties));
            // One run stops at the limit on iterations, short of these digits.
            let mut fits = Vec::new();
            for _ in 0..12 {
                let found = solve(&batch, loss, &penalties, &mut narrow, 1e-9, &control)?;
                fits = vec![found, batch.run(loss, &penalties, &mut wide, 1e-9, &control)?];
            }
            for ((found, expected), weights) in fits[0].iter().zip(&fits[1]).zip(&batch.sets) {
                let objective = |fit: &Estimate| {
                    loss.mean(&(&example.response.y - &fit.fitted), weights)
                        + l1 * fit.coef.abs().sum()
                };
                assert!(found.coef.iter().any(|&coef| coef != 0.0));
                assert!((objective(found) / objective(expected) - 1.0).abs() < 2e-3);
                let fitted = example.x.dot(&found.coef) + example.basis.combine(&found.unpenalised);
                assert_close(&found.fitted, &fitted, 1e-4);
            }
        }
        Ok(())
    }
}
