//! Terms whose dual variables lie in intervals: the check loss and the lasso.

use ndarray::Array1;

use super::barrier::{Barrier, Lengths, Target, centred_slacks};
use crate::objective::normal::Normal;
use crate::runtime::error::Result;

/// A product within this factor of `mu` counts as centred.
const CENTRED: f64 = 10.0;

/// How a term's values depend on the unknowns.
pub trait LinearMap {
    fn forward(&self, unknowns: &Array1<f64>) -> Array1<f64>;
    fn adjoint(&self, values: &Array1<f64>) -> Array1<f64>;
    /// Adds `Aᵀ diag(weights) A` to `total`.
    fn add_gram(&self, total: &mut Normal, weights: &Array1<f64>);
}

/// One value's variables, or their changes. In the end `value = positive − negative`.
#[derive(Clone, Copy, Default)]
struct Pair {
    value: f64,
    positive: f64,
    negative: f64,
    dual: f64,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    at: Pair,
    change: Pair,
    /// `high − dual` and `dual − low`, kept apart since either may be far below the dual's
    /// rounding.
    upper_slack: f64,
    lower_slack: f64,
    curvature: f64,
    /// The changes in the two parts if the dual stood still.
    drift: [f64; 2],
}

impl Entry {
    /// The dual's change when the value changes by `change`.
    fn dual_change(&self, change: f64) -> f64 {
        let Pair { value, positive, negative, .. } = self.at;
        self.curvature * (change + (value - positive + negative) - self.drift[0] + self.drift[1])
    }

    /// The two complementary products after a step of these lengths.
    fn products(&self, Lengths { primal, dual }: Lengths) -> [f64; 2] {
        let Self { at, change, upper_slack, lower_slack, .. } = self;
        [
            (at.positive + primal * change.positive) * (upper_slack - dual * change.dual),
            (at.negative + primal * change.negative) * (lower_slack + dual * change.dual),
        ]
    }
}

pub struct Intervals<M> {
    pub map: M,
    entries: Vec<Entry>,
}

impl<M: LinearMap> Intervals<M> {
    /// Starts on the central path. `terms` gives each value with the ends of its dual's interval.
    pub fn new(map: M, terms: impl Iterator<Item = (f64, f64, f64)>, mu: f64) -> Self {
        let entry = |(value, low, high): (f64, f64, f64)| {
            let (upper_slack, lower_slack) = centred_slacks(value, high - low, mu);
            let at = Pair {
                value,
                positive: mu / upper_slack,
                negative: mu / lower_slack,
                dual: high - upper_slack,
            };
            Entry { at, upper_slack, lower_slack, ..Entry::default() }
        };
        Self { map, entries: terms.map(entry).collect() }
    }

    pub fn duals(&self) -> Array1<f64> {
        self.entries.iter().map(|entry| entry.at.dual).collect()
    }

    pub fn curvatures(&self) -> Array1<f64> {
        self.entries.iter().map(|entry| entry.curvature).collect()
    }

    /// Gondzio's corrector: as [`Barrier::gradient`], for a target that also draws in the products
    /// that a `trial` step would leave far from `mu`.
    pub fn recentre(&mut self, trial: Lengths, mu: f64) -> Array1<f64> {
        let (low, high) = (mu / CENTRED, mu * CENTRED);
        let duals = self.entries.iter_mut().map(|entry| {
            let [upper, lower] =
                entry.products(trial).map(|v| (v.max(low).min(high) - v).max(-high));
            entry.drift[0] += upper / entry.upper_slack;
            entry.drift[1] += lower / entry.lower_slack;
            entry.at.dual + entry.dual_change(0.0)
        });
        self.map.adjoint(&duals.collect())
    }

    /// Computes the curvatures, without adding them to a Hessian.
    pub fn linearise(&mut self) {
        for entry in &mut self.entries {
            entry.curvature = 1.0
                / (entry.at.positive / entry.upper_slack + entry.at.negative / entry.lower_slack);
        }
    }
}

impl<M: LinearMap> Barrier for Intervals<M> {
    fn degree(&self) -> usize {
        2 * self.entries.len()
    }

    fn add_hessian(&mut self, hessian: &mut Normal) -> Result<()> {
        self.linearise();
        self.map.add_gram(hessian, &self.curvatures());
        Ok(())
    }

    fn gradient(&mut self, target: Target) -> Array1<f64> {
        let duals = self.entries.iter_mut().map(|entry| {
            let second_order = target.correction * entry.change.dual;
            entry.drift = [
                (target.mu + entry.change.positive * second_order) / entry.upper_slack
                    - entry.at.positive,
                (target.mu - entry.change.negative * second_order) / entry.lower_slack
                    - entry.at.negative,
            ];
            entry.at.dual + entry.dual_change(0.0)
        });
        self.map.adjoint(&duals.collect())
    }

    fn respond(&mut self, change: &Array1<f64>) -> Result<Lengths> {
        // The fastest relative fall of any primal part, and of any slack.
        let (mut primal, mut dual) = (0.0_f64, 0.0_f64);
        for (entry, &value) in self.entries.iter_mut().zip(&self.map.forward(change)) {
            let step = entry.dual_change(value);
            let (up, down) = (step / entry.upper_slack, -step / entry.lower_slack);
            let positive = entry.drift[0] + entry.at.positive * up;
            let negative = entry.drift[1] + entry.at.negative * down;
            entry.change = Pair { value, positive, negative, dual: step };
            primal = primal.max(-positive / entry.at.positive).max(-negative / entry.at.negative);
            dual = dual.max(up).max(down);
        }
        Ok(Lengths { primal: primal.abs().recip(), dual: dual.abs().recip() })
    }

    fn complementarity(&self, lengths: Lengths) -> f64 {
        self.entries.iter().map(|entry| entry.products(lengths)).map(|[a, b]| a + b).sum()
    }

    fn advance(&mut self, Lengths { primal, dual }: Lengths) {
        for Entry { at, change, upper_slack, lower_slack, .. } in &mut self.entries {
            at.value += primal * change.value;
            at.positive += primal * change.positive;
            at.negative += primal * change.negative;
            at.dual += dual * change.dual;
            *upper_slack -= dual * change.dual;
            *lower_slack += dual * change.dual;
        }
    }
}
