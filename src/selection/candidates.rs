//! The one way to choose among candidates: by their held-out predictions.

use ndarray::Array1;

use super::folds::Fold;
use super::scoring::Scorer;
use crate::objective::loss::Loss;

/// The share of the held-out loss that a partner must remove to join the average. Each member costs
/// a certified fit. Set on `benches/defaults.py`.
const WORTH_ADDING: f64 = 1e-3;

pub(crate) struct Entry<T> {
    pub candidate: T,
    /// For the held-out rows of all folds, end to end, and after the shift.
    predictions: Array1<f64>,
    shift: f64,
    /// Lower is better.
    pub score: f64,
}

/// A weighted average of candidates, plus a constant.
pub(crate) struct Choice<T> {
    /// Each member with its weight.
    pub members: Vec<(T, f64)>,
    /// What calibration adds to the intercept.
    pub shift: f64,
    /// The held-out loss in each fold.
    pub fold_losses: Array1<f64>,
    /// For the held-out rows, before the shift.
    pub predictions: Array1<f64>,
}

/// The candidates that have been tried at one level.
pub(crate) struct Candidates<T> {
    loss: Loss,
    /// Whether the chosen fit's intercept is calibrated. Candidates are then scored after their own
    /// shift, since an error in the level costs nothing in the end.
    calibrated: bool,
    /// Made from the first entry.
    scorer: Option<Scorer>,
    entries: Vec<Entry<T>>,
    leader: usize,
}

impl<T: Clone + PartialEq> Candidates<T> {
    pub fn new(loss: Loss, calibrated: bool) -> Self {
        Self { loss, calibrated, scorer: None, entries: Vec::new(), leader: 0 }
    }

    /// Records a candidate, and returns whether it takes the lead. It must win by `margin` standard
    /// errors, and of equals the earlier stays.
    pub fn enter(
        &mut self,
        candidate: T,
        predictions: Array1<f64>,
        margin: f64,
        folds: &[Fold],
    ) -> bool {
        let scorer = self.scorer.get_or_insert_with(|| Scorer::new(self.loss, folds, &predictions));
        let shift = if self.calibrated { scorer.shift(&predictions) } else { 0.0 };
        let predictions = predictions + shift;
        let score = scorer.score(&predictions);
        let leads = self.entries.get(self.leader).is_none_or(|leader| {
            let error = || scorer.standard_error(&leader.predictions, &predictions);
            score < leader.score && best([leader.score, score + margin * error()]) == 1
        });
        if leads {
            self.leader = self.entries.len();
        }
        self.entries.push(Entry { candidate, predictions, shift, score });
        leads
    }

    /// In the order of entry.
    pub fn entries(&self) -> &[Entry<T>] {
        &self.entries
    }

    pub fn find(&self, candidate: &T) -> Option<&Entry<T>> {
        self.entries.iter().find(|entry| entry.candidate == *candidate)
    }

    pub fn leader(&self) -> Option<&Entry<T>> {
        self.entries.get(self.leader)
    }

    fn scorer(&self) -> &Scorer {
        self.scorer.as_ref().expect("the first entry has made it")
    }

    /// The entry alone.
    pub fn choose(&self, entry: &Entry<T>) -> Choice<T> {
        Choice {
            members: vec![(entry.candidate.clone(), 1.0)],
            shift: entry.shift,
            fold_losses: self.scorer().fold_losses(&entry.predictions),
            predictions: &entry.predictions - entry.shift,
        }
    }

    /// Picks the best candidate and its best partner once without each fold, and averages the picks,
    /// which steadies the choice (Caruana and others, 2004). Only the `most` commonest picks count.
    /// `plain` stands alone unless the average beats it.
    pub fn blend(&self, plain: &Entry<T>, most: usize) -> Choice<T> {
        let (entries, scorer) = (&self.entries, self.scorer());
        let pair = |scorer: Scorer| {
            let first = best(entries.iter().map(|entry| scorer.score(&entry.predictions)));
            let with = |other: &Entry<T>| {
                scorer.score(&((&entries[first].predictions + &other.predictions) / 2.0))
            };
            let scores: Vec<f64> = entries.iter().map(with).collect();
            let partner = best(scores.iter().copied());
            let pays = scores[partner] < scores[first] * (1.0 - WORTH_ADDING);
            [first, if pays { partner } else { first }]
        };
        let mut picks: Vec<usize> = scorer.leaving_out_folds().flat_map(pair).collect();
        picks.sort_unstable();
        let mut runs: Vec<&[usize]> = picks.chunk_by(|a, b| a == b).collect();
        runs.sort_by(|a, b| {
            b.len().cmp(&a.len()).then(entries[a[0]].score.total_cmp(&entries[b[0]].score))
        });
        runs.truncate(most);
        let total = runs.iter().map(|run| run.len()).sum::<usize>() as f64;
        let (mut members, mut blended) = (Vec::new(), &plain.predictions * 0.0);
        for run in runs {
            let (entry, weight) = (&entries[run[0]], run.len() as f64 / total);
            blended.scaled_add(weight, &(&entry.predictions - entry.shift));
            members.push((entry.candidate.clone(), weight));
        }
        let shift = if self.calibrated { scorer.shift(&blended) } else { 0.0 };
        blended += shift;
        if scorer.score(&blended) >= plain.score * (1.0 - WORTH_ADDING) {
            return self.choose(plain);
        }
        Choice {
            members,
            shift,
            fold_losses: scorer.fold_losses(&blended),
            predictions: blended - shift,
        }
    }
}

/// The position of the lowest score. Scores that differ only by rounding go to the earliest.
pub(crate) fn best(scores: impl IntoIterator<Item = f64>) -> usize {
    let lower = |best: (usize, f64), next: (usize, f64)| {
        if next.1 < best.1 * (1.0 - 1e-9) { next } else { best }
    };
    scores.into_iter().enumerate().fold((0, f64::INFINITY), lower).0
}
