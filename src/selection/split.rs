//! Which rows each fold holds out.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use crate::runtime::error::{Result, ensure};

/// The folds of a search that is given none.
pub(crate) const DEFAULT_FOLDS: usize = 5;
/// The fewest and the most runs of consecutive rows in each fold. Fewer, longer runs keep a series'
/// neighbours together, and more of them spread sorted rows more evenly. Set on the series of
/// `benches/defaults.py`, and on simulated ones.
const RUNS_PER_FOLD: (usize, usize) = (4, 10);
/// Within those limits a run has this many rows, so that most of them lie away from its ends.
const RUN: usize = 10;

/// The rows to fit on and the rows to score on, as indices into the user's arrays.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The rows to fit on.
    pub train: Vec<usize>,
    /// The rows to score on.
    pub test: Vec<usize>,
}

impl Split {
    /// The default: short runs of consecutive rows, dealt out to the folds.
    ///
    /// Every fold then spans rows that are sorted by site, date or response, and most neighbours in
    /// a series stay on one side. Each round is dealt in another order, so no period is in step.
    pub fn interleaved(observations: usize, folds: usize) -> Result<Vec<Self>> {
        check_count(folds, observations, "observations")?;
        let rows = observations / folds;
        let runs = folds * (rows / RUN).clamp(RUNS_PER_FOLD.0, RUNS_PER_FOLD.1).min(rows);
        let (mut owners, mut random) =
            (Vec::from_iter((0..runs).map(|run| run % folds)), Pcg64::seed_from_u64(0));
        owners.chunks_mut(folds).for_each(|round| round.shuffle(&mut random));
        Ok(Self::by_owner(observations, folds, |row| owners[row * runs / observations]))
    }

    /// Folds of about equal size that keep whole the rows that share a label in `groups`.
    pub fn grouped(groups: &[usize], folds: usize) -> Result<Vec<Self>> {
        let mut rows = Vec::from_iter(0..groups.len());
        rows.sort_by_key(|&row| groups[row]);
        let mut members: Vec<&[usize]> = rows.chunk_by(|&a, &b| groups[a] == groups[b]).collect();
        check_count(folds, members.len(), "groups")?;
        // The largest groups go first, each to the fold that is smallest so far.
        members.sort_by_key(|rows| (std::cmp::Reverse(rows.len()), rows[0]));
        let (mut sizes, mut owners) = (vec![0; folds], vec![0; groups.len()]);
        for rows in members {
            let smallest = (0..folds).min_by_key(|&fold| sizes[fold]).unwrap_or(0);
            sizes[smallest] += rows.len();
            rows.iter().for_each(|&row| owners[row] = smallest);
        }
        Ok(Self::by_owner(groups.len(), folds, |row| owners[row]))
    }

    /// `folds` consecutive blocks, each held out in turn, as scikit-learn's `KFold` makes them.
    pub fn k_fold(observations: usize, folds: usize) -> Result<Vec<Self>> {
        check_count(folds, observations, "observations")?;
        let start = |fold: usize| fold * (observations / folds) + fold.min(observations % folds);
        let ends = Vec::from_iter((1..=folds).map(start));
        Ok(Self::by_owner(observations, folds, |row| ends.partition_point(|&end| end <= row)))
    }

    fn by_owner(observations: usize, folds: usize, owner: impl Fn(usize) -> usize) -> Vec<Self> {
        let split = |fold| {
            let (test, train) = (0..observations).partition(|&row| owner(row) == fold);
            Self { train, test }
        };
        (0..folds).map(split).collect()
    }
}

fn check_count(folds: usize, units: usize, name: &str) -> Result<()> {
    let hint = if units < 2 { format!(" (n_samples = {units})") } else { String::new() };
    ensure!(
        (2..=units).contains(&folds),
        "cv must lie between 2 and the {units} {name}, got {folds}{hint}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_partition(splits: &[Split], observations: usize) {
        let mut held_out: Vec<usize> = splits.iter().flat_map(|split| split.test.clone()).collect();
        held_out.sort_unstable();
        assert_eq!(held_out, Vec::from_iter(0..observations));
        for Split { train, test } in splits {
            assert!(!test.is_empty() && train.len() + test.len() == observations);
            assert!(test.iter().all(|row| !train.contains(row)));
        }
    }

    #[test]
    fn every_row_is_held_out_once() -> Result<()> {
        for (observations, folds) in [(2, 2), (7, 5), (53, 5), (400, 3), (30, 30)] {
            assert_partition(&Split::interleaved(observations, folds)?, observations);
            assert_partition(&Split::k_fold(observations, folds)?, observations);
        }
        Ok(())
    }

    #[test]
    fn interleaved_folds_span_sorted_rows_and_keep_neighbours_together() -> Result<()> {
        for (rows, runs) in [(1000, 10), (300, 6), (100, 4)] {
            for Split { test, .. } in Split::interleaved(rows, 5)? {
                for part in 0..runs {
                    let held_out = test.iter().filter(|&&row| row * runs / rows == part);
                    assert_eq!(held_out.count(), rows / runs / 5);
                }
                assert!(test.windows(2).filter(|pair| pair[1] != pair[0] + 1).count() < runs);
            }
        }
        Ok(())
    }

    #[test]
    fn groups_stay_whole_in_folds_of_like_size() -> Result<()> {
        let groups = Vec::from_iter((0..300_usize).map(|row| (row * row) % 41));
        let splits = Split::grouped(&groups, 4)?;
        assert_partition(&splits, 300);
        for Split { train, test } in splits {
            assert!(test.iter().all(|&a| train.iter().all(|&b| groups[a] != groups[b])));
            assert!((65..=85).contains(&test.len()));
        }
        assert!(Split::grouped(&[1, 1, 2, 2], 3).is_err());
        Ok(())
    }
}
