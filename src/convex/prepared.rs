//! The data as the solvers see it, and the way back to the user's units.

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::settings::{Settings, Structure};
use crate::basis::Basis;
use crate::data::Data;
use crate::design::{Design, Quadratic};
use crate::error::Result;
use crate::layout::Layout;
use crate::linalg::vector::{flat_mut, weighted_quantile};
use crate::loss::Loss;
use crate::model::Model;
use crate::penalty::Penalty;
use crate::problem::{Primal, Problem, Response};
use crate::scaling::{centre, mean_squares, separable_scales};

pub struct Prepared {
    pub layout: Layout,
    pub design: Design,
    pub basis: Basis,
    pub response: Response,
    pub effective_size: f64,
    /// What was subtracted from each coordinate, or from each variable of the quadratic model.
    centres: Array1<f64>,
    /// What each coordinate was divided by.
    scales: Array1<f64>,
    /// What was subtracted from `y`, if there is an intercept.
    level: Option<f64>,
}

impl Prepared {
    pub fn new(data: &Data, layout: &Layout, settings: &Settings) -> Result<Self> {
        let weights = data.weights();
        let (design, centres, scales) = match settings.structure {
            Structure::Quadratic => quadratic_design(data, layout, &weights, settings.standardize)?,
            _ => dense_design(data, layout, &weights, settings)?,
        };
        let covariates = data.covariates.t().as_standard_layout().into_owned();
        let basis = Basis::new(data.len(), settings.fit_intercept).extended(covariates, &weights)?;
        let level = settings.fit_intercept.then(|| weighted_quantile(&data.y, &weights, 0.5)).flatten();
        let response = Response::new(&data.y - level.unwrap_or(0.0), weights);
        Ok(Self { layout: layout.clone(), design, basis, response, effective_size: data.effective_size(), centres, scales, level })
    }

    pub fn problem<'a>(&'a self, loss: Loss, penalty: &'a Penalty) -> Problem<'a> {
        Problem { design: &self.design, basis: &self.basis, response: &self.response, loss, penalty }
    }

    pub fn model(&self, primal: &Primal) -> Model {
        let (coef, unpenalised) = (&primal.coef / &self.scales, self.basis.coefficients(&primal.unpenalised));
        let quadratic = matches!(self.design, Design::Quadratic(_));
        let shift = if quadratic { 0.0 } else { coef.dot(&self.centres) };
        Model {
            coef: self.layout.unpack(&coef),
            intercept: self.level.map_or(0.0, |level| level + (unpenalised[0] - shift)),
            covariate_coef: unpenalised.slice(s![usize::from(self.level.is_some())..]).to_owned(),
            centre: quadratic.then(|| self.centres.clone()),
        }
    }
}

fn read_rows(data: &Data, layout: &Layout) -> Result<Array2<f64>> {
    let (mut rows, mut entries) = (Array2::zeros((data.len(), layout.len())), vec![0.0; data.entries()]);
    for (position, row) in flat_mut(&mut rows).chunks_mut(layout.len()).enumerate() {
        data.read(position, &mut entries)?;
        layout.pack_into(&entries, row);
    }
    Ok(rows)
}

/// With an intercept, centring changes nothing but the conditioning, so it is always done.
fn dense_design(data: &Data, layout: &Layout, weights: &Array1<f64>, settings: &Settings) -> Result<(Design, Array1<f64>, Array1<f64>)> {
    let mut rows = read_rows(data, layout)?;
    let centres = if settings.fit_intercept { centre(&mut rows, weights) } else { Array1::zeros(layout.len()) };
    let mut scales = Array1::ones(layout.len());
    if settings.standardize {
        let entry_squares = layout.unpack(&mean_squares(&rows, weights).sqrt()).pow2();
        scales = layout.at_coordinates(&separable_scales(&entry_squares));
        rows *= &scales.recip();
    }
    Ok((Design::Dense(rows), centres, scales))
}

/// The model holds its own constant, so centring `x` keeps it whole even without an intercept.
fn quadratic_design(data: &Data, layout: &Layout, weights: &Array1<f64>, standardize: bool) -> Result<(Design, Array1<f64>, Array1<f64>)> {
    let mut x = read_rows(data, &Layout::Full(data.shape().to_vec()))?;
    let (mut centres, mut scales) = (Array1::zeros(x.ncols()), Array1::ones(x.ncols()));
    if standardize {
        centres = centre(&mut x, weights);
        scales = mean_squares(&x, weights).mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
        x /= &scales;
    }
    let scales = concatenate![Axis(0), [1.0], scales];
    let entry_scales = (&scales * &scales.view().insert_axis(Axis(1))).into_dyn();
    Ok((Design::Quadratic(Quadratic::new(x.view())), centres, layout.at_coordinates(&entry_scales)))
}
