//! Tests of whether columns are correlated with the scores of a fit that leaves them out
//! (Gutenbrunner, Jurečková, Koenker and Portnoy, 1993).
//!
//! Under the null, rank scores are nearly `τ − 1{U < τ}` for uniform `U`, whatever the errors are.
//! So their law is known, and no density enters. With groups the variance comes from the groups' own
//! sums. Few groups estimate it badly, so a p-value is never below that for independent rows.

use ndarray::{Array1, Array2, ArrayView1, Axis, concatenate};

use super::groups::Groups;
use super::sample::Sample;
use super::tails;
use crate::linalg::{multiply, row_major, vector::norm};
use crate::objective::loss::Loss;
use crate::runtime::error::Result;

/// A larger p-value is no finding, and not worth the cost of a saddlepoint.
const UNREMARKABLE: f64 = 0.1;

/// This near the median the sum is about symmetric, and its tails are no heavier than normal.
const CENTRAL: f64 = 0.02;

/// The sum of one column's weighted products with the scores.
pub struct Score {
    pub value: f64,
    /// Its standard deviation under the null.
    pub deviation: f64,
    /// Two-sided.
    pub p: f64,
}

/// Some columns (as rows), with the scores of the fit at one level.
pub struct Scored {
    pub columns: Array2<f64>,
    pub scores: Array1<f64>,
    pub loss: Loss,
}

/// The tests for fits that have `unknowns` coefficients with the tested ones.
#[derive(Clone, Copy)]
pub struct ScoreTest<'a> {
    pub sample: &'a Sample<'a>,
    pub unknowns: usize,
}

impl ScoreTest<'_> {
    fn freedom(self) -> f64 {
        self.sample.len().saturating_sub(self.unknowns).max(1) as f64
    }

    /// What restores the variance that residuals lose to their fit.
    fn inflation(self) -> f64 {
        self.sample.len() as f64 / (self.freedom() + 1.0)
    }

    /// Tests one column, from which the fit's own have been partialled out.
    pub fn single(self, column: ArrayView1<f64>, scores: &Array1<f64>, loss: Loss) -> Score {
        let factors = &column * &self.sample.weights;
        let value = factors.dot(scores);
        let mut deviation = match loss.slope_deviation() {
            Some(deviation) => deviation * norm(&factors),
            None => norm(&(&factors * scores)) * self.inflation().sqrt(),
        };
        if deviation == 0.0 {
            return Score { value: 0.0, deviation, p: 1.0 };
        }
        let mut p = tails::student(value / deviation, self.freedom());
        if let Some(level) =
            loss.quantile().filter(|level| (level - 0.5).abs() > CENTRAL && p < UNREMARKABLE)
        {
            let factors = &factors * (value.signum() / deviation);
            p = p.max(2.0 * tails::bernoulli_sum(factors.view(), level, value.abs() / deviation));
        }
        if let Some(groups) = &self.sample.groups {
            let own = norm(&groups.sums(factors.view().insert_axis(Axis(0)), scores));
            p = p.max(if own > 0.0 {
                tails::student(value / own, (groups.count - 1) as f64)
            } else {
                1.0
            });
            deviation = deviation.max(own);
        }
        Score { value, deviation, p: p.min(1.0) }
    }

    /// The p-value that the `contrasts` of the sums at all these levels have mean zero.
    pub fn joint(self, levels: &[Scored], contrasts: &Array2<f64>) -> Result<f64> {
        let weights = &self.sample.weights;
        let sums_by = |groups: &Groups| {
            let each =
                levels.iter().map(|at| groups.sums(at.columns.view(), &(weights * &at.scores)));
            multiply(contrasts, &stack(&each.collect::<Vec<_>>()))
        };
        let by_row = sums_by(&Groups::single(weights.len()));
        let sums = by_row.sum_axis(Axis(1));
        let (covariance, excess) = match quantile_covariance(self.sample, levels) {
            Some(covariance) => (sandwiched(contrasts, &covariance), self.excess_variance(levels)?),
            None => (multiply(&by_row, &by_row.t()) * self.inflation(), 0.0),
        };
        let p_value = |covariance, excess: f64| {
            let (value, freedom) = tails::quadratic_form(&sums, covariance)?;
            let plain = tails::chi_squared(value, freedom, 2.0 * freedom);
            Ok(plain.max(tails::chi_squared(value, freedom, 2.0 * freedom + excess.max(0.0))))
        };
        let independent: Result<f64> = p_value(covariance, excess);
        let Some(by_group) = self.sample.groups.as_ref().map(sums_by) else { return independent };
        Ok(independent?.max(p_value(multiply(&by_group, &by_group.t()), 0.0)?))
    }

    /// How far the statistic's variance exceeds a χ²'s, when rows of high leverage meet rare scores.
    /// A row falls in one of the cells between the levels, and adds what it would to Pearson's test.
    fn excess_variance(self, levels: &[Scored]) -> Result<f64> {
        let mut edges = Vec::from_iter(levels.iter().map(|at| at.loss.level()).chain([0.0, 1.0]));
        edges.sort_by(f64::total_cmp);
        let cells = (edges.len() - 1) as f64;
        let reciprocals: f64 = edges.windows(2).map(|pair| (pair[1] - pair[0]).recip()).sum();
        let factors = &levels[0].columns * &self.sample.weights;
        let white = multiply(&tails::whitener(multiply(&factors, &factors.t()))?, &factors);
        let leverages = white.pow2().sum_axis(Axis(0));
        Ok((reciprocals - cells * cells - 2.0 * (cells - 1.0)) * leverages.dot(&leverages))
    }
}

/// The covariance of the sums for independent rows, if every loss is that of a quantile. Scores at
/// the levels `s ≤ t` have covariance `s (1 − t)`.
pub fn quantile_covariance(sample: &Sample, levels: &[Scored]) -> Option<Array2<f64>> {
    let quantiles: Vec<f64> = levels.iter().map(|at| at.loss.quantile()).collect::<Option<_>>()?;
    let factors = stack(&Vec::from_iter(levels.iter().map(|at| &at.columns * &sample.weights)));
    let (mut covariance, width) = (multiply(&factors, &factors.t()), levels[0].columns.nrows());
    for ((a, b), entry) in covariance.indexed_iter_mut() {
        let (s, t) = (quantiles[a / width], quantiles[b / width]);
        *entry *= s.min(t) - s * t;
    }
    Some(covariance)
}

/// `outer · inner · outerᵀ`.
pub fn sandwiched(outer: &Array2<f64>, inner: &Array2<f64>) -> Array2<f64> {
    multiply(&multiply(outer, inner), &outer.t())
}

pub fn stack(blocks: &[Array2<f64>]) -> Array2<f64> {
    let views = Vec::from_iter(blocks.iter().map(|block| block.view()));
    row_major(concatenate(Axis(0), &views).expect("equal widths"))
}
