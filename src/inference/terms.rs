//! Tests of whether each term of a model matters, given the others.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis, s};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::controls::{ROWS_PER_UNKNOWN, Selector};
use super::density;
use super::hypothesis::{ALPHA, Effect, Hypothesis, affords_refits};
use super::regression::{Columns, Regression};
use super::sample::{Sample, covariate_columns, entry_columns, stacked};
use super::tails::q_values;
use crate::data::Data;
use crate::data::observations::check_finite;
use crate::linalg::{self, product, vector::norm};
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure, reserve};

/// Up to this many columns are all held fixed even on few rows, and never more than the second.
const FEW_COLUMNS: usize = 20;
const MOST_COLUMNS: usize = 1000;
/// One fit needs this many rows beyond the quantile for each column. With fewer it interpolates most
/// of them, and has less power than a choice of controls. From `benches/error_rates.py`.
const ROWS_BEYOND: f64 = 2.0;
/// A term whose first-order p-value is below this is tested again, by refits. About this share of
/// the null terms then pays for them.
const PROMISING: f64 = 0.1;
/// Terms whose correlations with all the columns are found in one product.
const BATCH: usize = 32;

/// The columns of a model, and how they make up its terms.
#[derive(Debug, Clone)]
pub struct Terms {
    /// A row for each column, and in it a value for each observation of positive weight.
    pub columns: Array2<f64>,
    /// The columns of each term, in order and without gaps.
    pub ranges: Vec<Range<usize>>,
    /// For each term, how many variables it multiplies: one for a main effect.
    pub degrees: Vec<usize>,
}

impl Terms {
    /// The products of the `pairs` of the variables `(1, (x − centres) / scales)`, each as one term.
    /// So `[0, j]` is the `j`-th main effect, counting from one.
    ///
    /// A product that its own main effects span, such as a dummy's square, is no term. The second
    /// result holds the positions of the pairs that are kept.
    pub fn products(
        data: &Data,
        centres: ArrayView1<f64>,
        scales: ArrayView1<f64>,
        pairs: &[[usize; 2]],
        control: &Control,
    ) -> Result<(Self, Vec<usize>)> {
        let count = centres.len();
        ensure!(
            data.shape() == [count]
                && scales.len() == count
                && pairs.iter().all(|&[j, k]| j.max(k) <= count),
            "X has observations of shape {:?}, but the model has {count} variables",
            data.shape()
        );
        reserve(
            3.0 * pairs.len() as f64 * data.len() as f64,
            "testing every term",
            "use fewer columns",
        )?;
        let mut variables = stacked(&Array2::ones((1, data.len())), &entry_columns(data)?);
        for ((mut variable, centre), &scale) in
            variables.outer_iter_mut().skip(1).zip(centres).zip(scales)
        {
            variable.mapv_inplace(|value| if scale > 0.0 { (value - centre) / scale } else { 0.0 });
        }
        let sample = Sample::new(data, None, control)?;
        let (mut columns, mut kept) = (Array2::zeros((0, data.len())), Vec::new());
        for (position, &[j, k]) in pairs.iter().enumerate() {
            control.check()?;
            let column = &variables.row(j) * &variables.row(k);
            let is_new = j == 0 || {
                let parents = sample
                    .basis(true, variables.select(Axis(0), &[j, k][usize::from(j == k)..]))?;
                sample.norm(parents.remove(column.clone(), &sample.weights).view())
                    > 1e-10 * sample.norm(column.view())
            };
            if is_new {
                columns.push_row(column.view()).expect("a value for each observation");
                kept.push(position);
            }
        }
        let ranges = (0..kept.len()).map(|j| j..j + 1).collect();
        let degrees =
            kept.iter().map(|&position| 1 + usize::from(pairs[position][0] > 0)).collect();
        Ok((Self { columns, ranges, degrees }, kept))
    }

    /// The larger of each term's q-values among all terms and among those of its degree. Otherwise
    /// strong main effects would lower the bar for interactions, which are often reported alone.
    fn q_values(&self, p: &[f64]) -> Vec<f64> {
        let (mut q, mut order) = (q_values(p), Vec::from_iter(0..p.len()));
        order.sort_by_key(|&term| self.degrees[term]);
        for family in order.chunk_by(|&a, &b| self.degrees[a] == self.degrees[b]) {
            let own = q_values(&Vec::from_iter(family.iter().map(|&term| p[term])));
            family.iter().zip(own).for_each(|(&term, own)| q[term] = q[term].max(own));
        }
        q
    }

    /// The same terms, with the columns of each wider one centred and orthonormal. The length of
    /// its coefficients is then the standard deviation of its curve.
    fn normalised(&self, sample: &Sample) -> Result<Self> {
        ensure!(self.degrees.len() == self.ranges.len(), "every term needs a degree");
        let (columns, degrees) = (Array2::zeros((0, sample.len())), self.degrees.clone());
        let mut new = Self { columns, ranges: Vec::new(), degrees };
        let mut end = 0;
        for range in &self.ranges {
            ensure!(
                range.start == end && range.end <= self.columns.nrows(),
                "the terms do not match their columns"
            );
            end = range.end;
            let mut own =
                self.columns.slice(s![range.clone(), ..]).as_standard_layout().into_owned();
            if range.len() > 1 {
                own = sample.basis(true, own)?.vectors.slice_move(s![1.., ..]);
            }
            new.ranges.push(new.columns.nrows()..new.columns.nrows() + own.nrows());
            new.columns.append(Axis(0), own.view()).expect("a value for each observation");
        }
        Ok(new)
    }
}

/// The result for one term at one level.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TermTest {
    /// For one column, its coefficient. For several, the standard deviation of their fitted sum.
    /// A term that the others span has an estimate of zero, an infinite interval and `p` of one.
    pub effect: Effect,
    /// The least false discovery rate, within the level and the degree, at which the term is found.
    pub q: f64,
}

/// Tests each of `terms` given the others and the covariates, with a result by loss and term.
///
/// The tests are rank-score tests of unpenalised fits, on all the rows. If the columns are too many
/// for one fit, each term is tested given those that predict the response or the term itself. Only
/// the response, the weights and the covariates of `data` are read.
pub fn term_tests(
    data: &Data,
    terms: &Terms,
    losses: &[Loss],
    fit_intercept: bool,
    groups: Option<&[usize]>,
    control: &Control,
) -> Result<Vec<Vec<TermTest>>> {
    let sample = Sample::new(data, groups, control)?;
    ensure!(terms.columns.ncols() == sample.len(), "the terms do not match the observations");
    check_finite("the terms", terms.columns.view())?;
    let task = Task {
        terms: terms.normalised(&sample)?,
        is_curve: terms.ranges.iter().map(|range| range.len() > 1).collect(),
        covariates: covariate_columns(data)?,
        y: sample.centred(&data.y, fit_intercept),
        sample: &sample,
        fit_intercept,
    };
    let widest = task.terms.ranges.iter().map(Range::len).max().unwrap_or(0);
    let needed = task.free() + widest + sample.len() / ROWS_PER_UNKNOWN;
    ensure!(
        sample.len() > needed,
        "{} rows are too few to test a term beside the covariates",
        sample.len()
    );
    let at_level = |&loss: &Loss| {
        let effects = if task.holds_all(loss.checked()?) {
            task.given_all(loss)
        } else {
            task.given_controls(loss)
        }?;
        let q = terms.q_values(&Vec::from_iter(effects.iter().map(|effect| effect.p)));
        Ok(effects.into_iter().zip(q).map(|(effect, q)| TermTest { effect, q }).collect())
    };
    losses.iter().map(at_level).collect()
}

struct Task<'a> {
    sample: &'a Sample<'a>,
    terms: Terms,
    is_curve: Vec<bool>,
    covariates: Array2<f64>,
    y: Array1<f64>,
    fit_intercept: bool,
}

impl Task<'_> {
    /// The number of coefficients before those of the terms.
    fn free(&self) -> usize {
        usize::from(self.fit_intercept) + self.covariates.nrows()
    }

    /// Whether there are rows enough, also beyond the quantile, to fit all the columns at once.
    fn holds_all(&self, loss: Loss) -> bool {
        let (columns, size) = (self.terms.columns.nrows(), self.sample.size - self.free() as f64);
        let share = (loss.level().min(1.0 - loss.level()) / ROWS_BEYOND)
            .min((ROWS_PER_UNKNOWN as f64).recip());
        let room = (share * size).max((size / 2.0).min(FEW_COLUMNS as f64));
        columns as f64 <= room && columns <= MOST_COLUMNS
    }

    fn design(&self, columns: &[usize]) -> Result<Columns> {
        let columns = stacked(&self.covariates, &self.terms.columns.select(Axis(0), columns));
        Columns::new(self.sample, self.fit_intercept, &columns)
    }

    fn given_all(&self, loss: Loss) -> Result<Vec<Effect>> {
        let design = self.design(&Vec::from_iter(0..self.terms.columns.nrows()))?;
        let fit = self.sample.fit(&design.basis, self.y.clone(), loss)?;
        let densities = density::by_spacing(self.sample, &design.basis, &fit.residuals, loss)?;
        let regression = Regression::new(self.sample, &design.basis, loss, &fit, &densities)?;
        let terms = self.terms.ranges.iter().enumerate().collect();
        self.sample
            .control
            .map(terms, |(term, range)| self.effect(term, &design, range.start, &regression))
    }

    fn given_controls(&self, loss: Loss) -> Result<Vec<Effect>> {
        let (Self { sample, terms, .. }, free) = (self, self.design(&[])?.basis);
        let selector = Selector::new(sample, &free, &terms.columns);
        let for_response = selector.for_response(&self.y, loss)?;
        let basis = self.design(&for_response)?.basis;
        let residuals = sample.fit(&basis, self.y.clone(), loss)?.residuals;
        let densities = density::by_spacing(sample, &basis, &residuals, loss)?;

        let numbered = Vec::from_iter(terms.ranges.iter().cloned().enumerate());
        let batches = sample.control.map(numbered.chunks(BATCH).collect(), |batch| {
            let first = batch[0].1.start;
            let correlations = selector.correlations(first..batch[batch.len() - 1].1.end);
            let effect = |(term, range): &(usize, Range<usize>)| {
                let own = correlations.slice(s![range.start - first..range.end - first, ..]);
                let mut columns = selector.for_term(range.clone(), own, &for_response)?;
                let start = columns.len();
                columns.extend(range.clone());
                let design = self.design(&columns)?;
                let fit = sample.fit(&design.basis, self.y.clone(), loss)?;
                self.effect(
                    *term,
                    &design,
                    start,
                    &Regression::new(sample, &design.basis, loss, &fit, &densities)?,
                )
            };
            batch.iter().map(effect).collect::<Result<Vec<_>>>()
        })?;
        Ok(batches.concat())
    }

    /// The effect of the `term` whose columns begin at `start` among those of the terms in `design`.
    fn effect(
        &self,
        term: usize,
        design: &Columns,
        start: usize,
        regression: &Regression,
    ) -> Result<Effect> {
        let (start, is_curve) = (self.free() + start, self.is_curve[term]);
        let functionals = design.functionals(start..start + self.terms.ranges[term].len())?;
        if functionals.is_empty() {
            let lowest = if is_curve { 0.0 } else { f64::NEG_INFINITY };
            return Ok(Effect { estimate: 0.0, interval: [lowest, f64::INFINITY], p: 1.0 });
        }
        let estimates = product(functionals.view(), &regression.fit.coordinates);
        let mut hypothesis = Hypothesis::new(regression, functionals.view())?;
        let mut p = hypothesis.p_value(&estimates)?;
        let expected = (PROMISING * self.terms.ranges.len() as f64).ceil() as usize;
        if p < PROMISING && affords_refits(expected, self.sample.len(), regression.basis.len()) {
            hypothesis = hypothesis.refitting()?;
            p = hypothesis.p_value(&estimates)?;
        }
        if !is_curve {
            return hypothesis.effect(estimates[0], p);
        }
        // The coefficients' confidence ellipsoid lies within this distance of them.
        let variances = linalg::eigenvalues(regression.covariance(functionals.view()))?;
        let critical =
            ChiSquared::new(estimates.len() as f64).map_or(0.0, |law| law.inverse_cdf(1.0 - ALPHA));
        let (estimate, radius) =
            (norm(&estimates), (critical * variances[variances.len() - 1]).sqrt());
        Ok(Effect { estimate, interval: [(estimate - radius).max(0.0), estimate + radius], p })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_pcg::Pcg64;

    use super::*;

    /// Cubic curves in each of `count` variables, of which the first alone bends the response.
    fn test_curves(rows: usize, count: usize) -> Result<Vec<TermTest>> {
        let mut random = Pcg64::seed_from_u64(0);
        let x = Array2::from_shape_simple_fn((rows, count), || random.random_range(-1.0..1.0_f64));
        let noise = Array1::<f64>::from_shape_simple_fn(rows, || random.sample(StandardNormal));
        let y = x.column(0).pow2() * 3.0 + noise * 0.5;
        let columns =
            Array2::from_shape_fn((3 * count, rows), |(j, i)| x[[i, j / 3]].powi(j as i32 % 3 + 1));
        let terms = Terms {
            columns,
            ranges: (0..count).map(|j| 3 * j..3 * j + 3).collect(),
            degrees: vec![1; count],
        };
        let data = Data::new(x.view(), y.view(), None, None)?;
        Ok(term_tests(&data, &terms, &[Loss::Check(0.7)], true, None, &Control::default())?
            .remove(0))
    }

    #[test]
    fn a_curve_is_found_with_its_size_among_few_or_many() -> Result<()> {
        // The standard deviation of 3x², for x uniform on (−1, 1).
        let size = 0.8_f64.sqrt();
        for (rows, count) in [(400, 4), (150, 30)] {
            let tests = test_curves(rows, count)?;
            let [low, high] = tests[0].effect.interval;
            assert!(tests[0].q < 1e-6 && low < size && size < high && high - low < 0.6);
            let rejected = tests[1..].iter().filter(|test| test.effect.p < 0.05).count();
            assert!(rejected <= 1 + count / 10);
        }
        Ok(())
    }
}
