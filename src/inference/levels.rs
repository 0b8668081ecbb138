//! Tests of whether slopes are the same at several quantile levels.

use std::str::FromStr;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::density;
use super::hypothesis::{Hypothesis, affords_refits};
use super::linear::Linear;
use super::regression::Regression;
use super::score_test::{Scored, quantile_covariance, sandwiched, stack};
use super::tails;
use crate::linalg::{self, multiply, product};
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::runtime::error::{Error, Result, ensure};

/// What [`Linear::compare_levels`] measures the differences with.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Comparison {
    /// The rank scores at a common slope. This holds its size with ties and in the tails.
    #[default]
    Rank,
    /// The estimates themselves, with the sandwich, as in R's `anova.rq(se = "ker")`.
    Wald,
}

impl FromStr for Comparison {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        match word {
            "rank" => Ok(Self::Rank),
            "wald" => Ok(Self::Wald),
            _ => Err(Error::Invalid(format!("method must be \"rank\" or \"wald\", got {word:?}"))),
        }
    }
}

/// The p-values that slopes do not differ between the levels.
#[derive(Debug, Clone, PartialEq)]
pub struct LevelTests {
    /// For each [reported](Linear::reported) coefficient after the intercept.
    pub each: Vec<f64>,
    /// For all of them together.
    pub joint: f64,
}

impl Linear<'_> {
    /// Tests whether the slopes of `models`, one fitted at each of `losses`, are equal.
    pub fn compare_levels(
        &self,
        models: &[Model],
        losses: &[Loss],
        method: Comparison,
    ) -> Result<LevelTests> {
        let mut levels: Vec<f64> = losses.iter().filter_map(|loss| loss.quantile()).collect();
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        ensure!(
            levels.len() >= 2 && levels.len() == losses.len() && models.len() == losses.len(),
            "comparing levels needs a model that was fitted at two or more different quantiles"
        );
        let count = self.reported.len();
        ensure!(self.fit_intercept && count > 1, "comparing levels needs an intercept and a slope");

        let (sample, basis) = (&self.sample, &self.design.basis);
        let prepared =
            sample.control.map(models.iter().zip(losses).collect(), |(model, &loss)| {
                let (estimates, fit) = self.verified(model, loss)?;
                let densities = match method {
                    Comparison::Rank => density::by_spacing(sample, basis, &fit.residuals, loss)?,
                    Comparison::Wald => density::by_kernel(sample, &fit.residuals, loss)?,
                };
                Ok((estimates, fit, densities))
            })?;
        let regressions: Vec<Regression> = (prepared.iter().zip(losses))
            .map(|((_, fit, densities), &loss)| self.regression(loss, fit, densities))
            .collect::<Result<_>>()?;
        let estimates =
            Array2::from_shape_fn((losses.len(), count), |(level, j)| prepared[level].0[j]);
        let refit = affords_refits(count, sample.len(), count);
        let test = |functionals: ArrayView2<f64>, estimates: ArrayView2<f64>, refit: bool| {
            let compared = Compared::new(&regressions, functionals, estimates);
            match method {
                Comparison::Rank => compared.by_ranks(refit),
                Comparison::Wald => compared.by_estimates(),
            }
        };

        let each = |j: usize| test(self.functional(j), estimates.slice(s![.., j..=j]), refit);
        // The slopes are equal when their coordinates in the basis are, which are better conditioned.
        let slopes =
            Array2::from_shape_fn([count - 1; 2], |(j, k)| self.functionals[[j + 1, k + 1]]);
        let coordinates = linalg::inverse(slopes)
            .map(|inverse| multiply(&estimates.slice(s![.., 1..]), &inverse.t()))
            .ok_or(Error::Numerical("a singular basis".into()))?;
        Ok(LevelTests {
            each: sample.control.map((1..count).collect(), each)?,
            joint: test(Array2::eye(count).slice(s![1.., ..]), coordinates.view(), true)?,
        })
    }
}

/// Some functionals at every level. Vectors hold them level after level.
struct Compared<'a> {
    regressions: &'a [Regression<'a>],
    functionals: Array2<f64>,
    /// A row for each level.
    estimates: Array2<f64>,
    /// The influences on the estimates, with the scores of the fits themselves.
    levels: Vec<Scored>,
    /// The differences between neighbouring levels.
    contrasts: Array2<f64>,
}

impl<'a> Compared<'a> {
    fn new(
        regressions: &'a [Regression<'a>],
        functionals: ArrayView2<f64>,
        estimates: ArrayView2<f64>,
    ) -> Self {
        let scored = |at: &Regression| Scored {
            columns: at.influences(functionals),
            scores: at.fit.scores.clone(),
            loss: at.loss,
        };
        let (identity, width) = (Array2::<f64>::eye(estimates.len()), functionals.nrows());
        Self {
            regressions,
            functionals: functionals.to_owned(),
            estimates: estimates.to_owned(),
            levels: regressions.iter().map(scored).collect(),
            contrasts: &identity.slice(s![width.., ..])
                - &identity.slice(s![..estimates.len() - width, ..]),
        }
    }

    /// The covariance of the estimates, and the number of independent units behind it.
    fn covariance(&self, by_group: bool) -> (Array2<f64>, usize) {
        let sample = self.regressions[0].sample;
        let Some(groups) = sample.groups.as_ref().filter(|_| by_group) else {
            let covariance =
                quantile_covariance(sample, &self.levels).expect("checked to be quantiles");
            return (covariance, sample.len() * self.levels.len());
        };
        let sums = |at: &Scored| groups.sums(at.columns.view(), &(&sample.weights * &at.scores));
        let sums = stack(&Vec::from_iter(self.levels.iter().map(sums)));
        (multiply(&sums, &sums.t()), groups.count)
    }

    fn by_estimates(&self) -> Result<f64> {
        let (covariance, units) = self.covariance(true);
        let differences = product(self.contrasts.view(), &self.estimates.flatten());
        let (value, freedom) =
            tails::quadratic_form(&differences, sandwiched(&self.contrasts, &covariance))?;
        Ok(tails::fisher(value / freedom, freedom, units as f64 - freedom))
    }

    /// Neyman's C(α) test. The influences times the scores at a common value estimate each level's
    /// distance from it. Their variance is known, however poor the densities are.
    fn by_ranks(mut self, refit: bool) -> Result<f64> {
        let hypothesis = |regression| {
            let hypothesis = Hypothesis::new(regression, self.functionals.view())?;
            if refit { hypothesis.refitting() } else { Ok(hypothesis) }
        };
        let hypotheses: Vec<Hypothesis> =
            self.regressions.iter().map(hypothesis).collect::<Result<_>>()?;
        // With ties the slopes lie on a lattice, and their mean is not a value that they could share.
        let mut candidates = vec![self.pooled()?];
        if self.regressions.iter().any(|at| at.fit.interpolated().len() > at.basis.len()) {
            candidates.extend(self.estimates.outer_iter().map(|own| own.to_owned()));
            candidates.push(Array1::zeros(self.functionals.nrows()));
        }
        let mut largest = 0.0_f64;
        for common in candidates {
            for ((at, hypothesis), own) in
                self.levels.iter_mut().zip(&hypotheses).zip(self.estimates.outer_iter())
            {
                at.scores = hypothesis.scores(&(&common - &own))?;
            }
            largest = largest.max(hypotheses[0].test().joint(&self.levels, &self.contrasts)?);
        }
        Ok(largest)
    }

    /// The generalised least-squares estimate of the common value.
    fn pooled(&self) -> Result<Array1<f64>> {
        let covariance = self.covariance(false).0;
        let white =
            multiply(&tails::whitener(sandwiched(&self.contrasts, &covariance))?, &self.contrasts);
        let estimates = self.estimates.flatten();
        let pull = product(white.t(), &product(white.view(), &estimates));
        let all = (&estimates - &product(covariance.view(), &pull))
            .into_shape_with_order(self.estimates.dim());
        Ok(all.expect("one for each estimate").index_axis_move(Axis(0), 0))
    }
}
