//! Standard errors, intervals and tests for the coefficients of an unpenalised linear model.

use ndarray::{Array1, Array2, ArrayView2, Axis, Zip, concatenate, s};

use super::density;
use super::hypothesis::{ALPHA, Effect, Hypothesis, affords_refits};
use super::regression::{Columns, Regression};
use super::sample::{Fit, Sample, ZERO, covariate_columns, entry_columns, stacked, zeroed};
use super::tails::normal_deviate;
use crate::data::Data;
use crate::linalg::product;
use crate::model::Model;
use crate::objective::loss::Loss;
use crate::runtime::control::Control;
use crate::runtime::error::{Result, ensure};

/// The most columns that a message names.
const MOST_NAMED: usize = 8;
/// The error of a fitted value, as a share of the sizes of its terms.
const ROUNDING: f64 = 1e-14;
/// A model is the fit to some data if the optimum is below it by less than this many tolerances.
const SLACK: f64 = 100.0;

/// The data of a linear model. Its coefficients are the intercept if there is one, the slopes, and
/// then those of the covariates.
pub struct Linear<'a> {
    pub(super) sample: Sample<'a>,
    pub(super) design: Columns,
    pub(super) fit_intercept: bool,
    /// The coefficients that are reported: all but those of columns that repeat the intercept.
    pub(super) reported: Vec<usize>,
    /// For each of those, the row that turns coordinates in the basis into it.
    pub(super) functionals: Array2<f64>,
    columns: Array2<f64>,
    y: Array1<f64>,
}

impl<'a> Linear<'a> {
    /// `groups` labels the rows that may depend on each other. `names` has one for each coefficient
    /// or is empty, and serves to name collinear columns, which are refused.
    pub fn new(
        data: &Data,
        fit_intercept: bool,
        groups: Option<&[usize]>,
        names: &[String],
        control: &'a Control<'a>,
    ) -> Result<Self> {
        ensure!(
            data.shape().len() == 1,
            "X must have shape (n, p), got {} axes",
            data.shape().len() + 1
        );
        let sample = Sample::new(data, groups, control)?;
        let (columns, first) =
            (stacked(&entry_columns(data)?, &covariate_columns(data)?), usize::from(fit_intercept));
        let is_constant = |j: usize| columns.row(j).iter().all(|&value| value == columns[[j, 0]]);
        let reported = Vec::from_iter(
            (0..first + columns.nrows())
                .filter(|&j| !fit_intercept || j == 0 || !is_constant(j - 1)),
        );
        ensure!(
            sample.len() > reported.len(),
            "{} rows are too few to judge {} coefficients; use term_tests",
            sample.len(),
            reported.len()
        );
        let varying = Vec::from_iter(reported[first..].iter().map(|j| j - first));
        let design = Columns::new(&sample, fit_intercept, &columns.select(Axis(0), &varying))?;
        let mut collinear = Vec::new();
        for (position, &j) in reported.iter().enumerate() {
            if design.functionals(position..position + 1)?.is_empty() {
                collinear.push(names.get(j).cloned().unwrap_or_else(|| format!("coefficient {j}")));
            }
        }
        if collinear.len() > MOST_NAMED {
            let rest = collinear.drain(MOST_NAMED..).count();
            collinear[MOST_NAMED - 1] += &format!(" and {rest} more");
        }
        ensure!(
            collinear.is_empty(),
            "these columns are collinear, so the data do not identify their coefficients: {}; drop one",
            collinear.join(", ")
        );
        let functionals = design.functionals(0..reported.len())?;
        Ok(Self {
            sample,
            design,
            fit_intercept,
            reported,
            functionals,
            columns,
            y: data.y.clone(),
        })
    }

    /// The coefficients that the results are for. A constant column beside the intercept, as in the
    /// matrix of a formula, is left out.
    pub fn reported(&self) -> &[usize] {
        &self.reported
    }

    /// The reported coefficients of `model` and its fit, if it is the optimum for these data.
    pub(super) fn verified(&self, model: &Model, loss: Loss) -> Result<(Array1<f64>, Fit)> {
        const ADVICE: &str = "pass the X, y, sample_weight and covariates that it was fitted to";
        let Self { sample, columns, y, .. } = self;
        let slopes = concatenate![Axis(0), model.coef.flatten(), model.covariate_coef];
        ensure!(
            model.coef.ndim() == 1 && slopes.len() == columns.nrows(),
            "the model has other columns than these data; {ADVICE}"
        );
        let magnitude = (product(columns.abs().t(), &slopes.abs()) + model.intercept.abs())
            .dot(&sample.weights);
        let tolerance = ZERO * sample.spread + ROUNDING * magnitude;
        let residuals = zeroed(y - product(columns.t(), &slopes) - model.intercept, tolerance);

        let intercept = Array1::from_elem(usize::from(self.fit_intercept), model.intercept);
        let estimates = concatenate![Axis(0), intercept, slopes].select(Axis(0), &self.reported);
        let (basis, loss) = (&self.design.basis, loss.checked()?);
        if let Some(scores) = sample.optimal_scores(basis, &residuals, loss)? {
            return Ok((
                estimates,
                Fit { coordinates: Array1::zeros(basis.len()), residuals, scores },
            ));
        }

        let best = sample.fit(basis, residuals.clone(), loss)?;
        let excess = Zip::from(&residuals)
            .and(&best.residuals)
            .and(&sample.weights)
            .fold(0.0, |sum, &given, &least, weight| {
                sum + weight * (loss.value(given) - loss.value(least))
            });
        let rounding =
            ROUNDING * residuals.mapv(|residual| loss.value(residual)).dot(&sample.weights);
        ensure!(
            excess <= SLACK * (tolerance * loss.slope_scale(sample.spread) + rounding),
            "the model is not the unpenalised fit to these data; {ADVICE}"
        );
        Ok((estimates, Fit { residuals, ..best }))
    }

    pub(super) fn regression<'b>(
        &'b self,
        loss: Loss,
        fit: &'b Fit,
        densities: &'b Array1<f64>,
    ) -> Result<Regression<'b>> {
        Regression::new(&self.sample, &self.design.basis, loss, fit, densities)
    }

    pub(super) fn functional(&self, position: usize) -> ArrayView2<'_, f64> {
        self.functionals.slice(s![position..=position, ..])
    }

    fn sandwich(&self, loss: Loss, fit: &Fit) -> Result<Array2<f64>> {
        let densities = density::by_kernel(&self.sample, &fit.residuals, loss)?;
        Ok(self.regression(loss, fit, &densities)?.covariance(self.functionals.view()))
    }

    /// The sandwich estimate of the covariance of all the coefficients, with zeros for those that
    /// are not [reported](Self::reported). It allows for a spread that depends on `X`.
    ///
    /// For a quantile it has Powell's kernel estimate of the density, and for the mean it is White's.
    pub fn covariance(&self, model: &Model, loss: Loss) -> Result<Array2<f64>> {
        let size = usize::from(self.fit_intercept) + self.columns.nrows();
        let mut all = Array2::zeros((size, size));
        for ((a, b), &entry) in self.sandwich(loss, &self.verified(model, loss)?.1)?.indexed_iter()
        {
            all[[self.reported[a], self.reported[b]]] = entry;
        }
        Ok(all)
    }

    /// The rank-score test and interval of each [reported](Self::reported) coefficient, with its
    /// sandwich standard error. Where ties leave no such error, it is the one the interval implies.
    ///
    /// `iid` assumes that the errors have one density in all rows, as R's `summary.rq` does.
    pub fn coefficients(&self, model: &Model, loss: Loss, iid: bool) -> Result<Vec<(Effect, f64)>> {
        let (Self { sample, design, .. }, (estimates, fit)) = (self, self.verified(model, loss)?);
        let densities = match iid {
            true => density::constant(sample, loss),
            false => density::by_spacing(sample, &design.basis, &fit.residuals, loss)?,
        };
        let regression = self.regression(loss, &fit, &densities)?;
        let (count, sandwich) = (estimates.len(), self.sandwich(loss, &fit).ok());
        sample.control.map((0..count).collect(), |j| {
            let mut hypothesis = Hypothesis::new(&regression, self.functional(j))?;
            if affords_refits(count, sample.len(), count) {
                hypothesis = hypothesis.refitting()?;
            }
            let p = hypothesis.p_value(&Array1::from_elem(1, estimates[j]))?;
            let effect = hypothesis.effect(estimates[j], p)?;
            let implied = (effect.interval[1] - effect.interval[0]) / (2.0 * normal_deviate(ALPHA));
            let error = sandwich.as_ref().map_or(implied, |covariance| covariance[[j, j]].sqrt());
            Ok((effect, error))
        })
    }
}

/// The roots of the diagonal of [`Linear::covariance`], for independent rows.
pub fn sandwich_errors(
    data: &Data,
    model: &Model,
    loss: Loss,
    fit_intercept: bool,
) -> Result<Array1<f64>> {
    let control = Control::default();
    Ok(Linear::new(data, fit_intercept, None, &[], &control)?
        .covariance(model, loss)?
        .diag()
        .sqrt())
}
