//! The data as the solvers see it, and the way back to the user's units.

use ndarray::{Array1, Array2, ArrayD, Axis, concatenate, s};

use super::settings::{Settings, Structure, reserve_working_copy};
use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::observations::check_start;
use crate::data::scaling::{centre, mean_squares, separable_scales};
use crate::linalg::tensor::{tucker_expand, tucker_project, views};
use crate::linalg::vector::{flat, flat_mut};
use crate::model::Model;
use crate::objective::basis::Basis;
use crate::objective::design::{Design, Quadratic};
use crate::objective::loss::Loss;
use crate::objective::penalty::Penalty;
use crate::objective::problem::{Primal, Problem, Response};
use crate::objective::unpenalised::{self, Origin};
use crate::runtime::error::{Result, reserve};

pub struct Prepared {
    pub layout: Layout,
    pub design: Design,
    pub basis: Basis,
    pub response: Response,
    pub effective_size: f64,
    units: Units,
    /// In a second stage, the factors that turn its coefficient into the first stage's.
    factors: Vec<Array2<f64>>,
}

/// How the first stage's coordinates relate to the user's units.
#[derive(Clone)]
struct Units {
    layout: Layout,
    /// What was subtracted from each coordinate, or from each variable of the quadratic model.
    centres: Array1<f64>,
    /// What each coordinate was divided by.
    scales: Array1<f64>,
    origin: Origin,
}

impl Prepared {
    pub fn new(data: &Data, layout: &Layout, settings: &Settings) -> Result<Self> {
        reserve_working_copy(data, layout, 1.0)?;
        let (response, basis, origin) = unpenalised::set_up(data, settings.fit_intercept)?;
        let weights = &response.weights;
        let (design, centres, scales) = match settings.structure {
            Structure::Quadratic => quadratic_design(data, layout, weights, settings.standardize)?,
            _ => dense_design(data, layout, weights, settings)?,
        };
        let units = Units { layout: layout.clone(), centres, scales, origin };
        Ok(Self {
            layout: layout.clone(),
            design,
            basis,
            response,
            effective_size: data.effective_size(),
            units,
            factors: Vec::new(),
        })
    }

    /// The same data for the coefficient `C` in `B = C ×₁ L₁ … ×ₘ Lₘ`, given the factors `L`.
    pub fn reframed(&self, mut factors: Vec<Array2<f64>>) -> Result<Self> {
        let mut layout = Layout::Full(factors.iter().map(|factor| factor.ncols()).collect());
        if let Layout::Symmetric(_) = self.layout {
            (layout, factors[1]) = (Layout::Symmetric(factors[0].ncols()), factors[0].clone());
        }
        if let Design::Dense(rows) = &self.design {
            reserve(
                1.5 * rows.nrows() as f64 * layout.len() as f64,
                "a second stage",
                "set refine to false",
            )?;
        }
        let design = match &self.design {
            Design::Quadratic(x) => Design::Quadratic(x.transformed(&factors[0])),
            Design::Dense(rows) => {
                let (entries, views) = (self.layout.entries(), views(&factors));
                let mut projected = Array2::zeros((rows.nrows(), layout.len()));
                for (row, target) in
                    rows.outer_iter().zip(flat_mut(&mut projected).chunks_mut(layout.len()))
                {
                    let observation = entries.mapv(|(coordinate, factor)| factor * row[coordinate]);
                    layout.pack_into(flat(&tucker_project(observation.view(), &views)?), target);
                }
                Design::Dense(projected)
            }
        };
        Ok(Self {
            layout,
            design,
            basis: self.basis.clone(),
            response: self.response.clone(),
            units: self.units.clone(),
            factors,
            ..*self
        })
    }

    pub fn problem<'a>(&'a self, loss: Loss, penalty: &'a Penalty) -> Problem<'a> {
        Problem {
            design: &self.design,
            basis: &self.basis,
            response: &self.response,
            loss,
            penalty,
        }
    }

    /// The quadratic model's first row of coordinates holds its variables.
    pub fn variable_scales(&self) -> Option<Array1<f64>> {
        let Units { centres, scales, .. } = &self.units;
        matches!(self.design, Design::Quadratic(_))
            .then(|| scales.slice(s![1..=centres.len()]).to_owned())
    }

    /// The first stage's coordinates of a coefficient in the user's units.
    pub fn coordinates(&self, coef: &ArrayD<f64>) -> Result<Array1<f64>> {
        let Units { layout, centres, scales, .. } = &self.units;
        check_start(coef.view(), &layout.shape())?;
        let coef = layout.unpack(&layout.pack(coef.view()));
        let centre = matches!(self.design, Design::Quadratic(_)).then(|| -centres);
        let centred = Model { coef, intercept: 0.0, covariate_coef: Array1::zeros(0), centre }
            .uncentred_coef();
        Ok(layout.pack(centred.view()) * scales)
    }

    pub fn model(&self, primal: &Primal) -> Result<Model> {
        let Units { layout, centres, scales, origin } = &self.units;
        let coef = match self.factors.is_empty() {
            true => &primal.coef / scales,
            false => {
                layout.pack(
                    tucker_expand(self.layout.unpack(&primal.coef).view(), &views(&self.factors))?
                        .view(),
                ) / scales
            }
        };
        let quadratic = matches!(self.design, Design::Quadratic(_));
        let centring = if quadratic { 0.0 } else { coef.dot(centres) };
        let (intercept, covariate_coef) =
            origin.coefficients(&self.basis, &primal.unpenalised, centring);
        Ok(Model {
            coef: layout.unpack(&coef),
            intercept,
            covariate_coef,
            centre: quadratic.then(|| centres.clone()),
        })
    }
}

/// With an intercept, centring changes nothing but the conditioning, so it is always done.
fn dense_design(
    data: &Data,
    layout: &Layout,
    weights: &Array1<f64>,
    settings: &Settings,
) -> Result<(Design, Array1<f64>, Array1<f64>)> {
    let mut rows = data.packed_rows(layout)?;
    let centres = if settings.fit_intercept {
        centre(&mut rows, weights)
    } else {
        Array1::zeros(layout.len())
    };
    let mut scales = Array1::ones(layout.len());
    if settings.standardize {
        let entry_squares = layout.unpack(&mean_squares(&rows, weights).sqrt()).pow2();
        scales = layout.at_coordinates(&separable_scales(&entry_squares));
        rows *= &scales.recip();
    }
    Ok((Design::Dense(rows), centres, scales))
}

/// The model holds its own constant, so centring `x` keeps it whole even without an intercept.
fn quadratic_design(
    data: &Data,
    layout: &Layout,
    weights: &Array1<f64>,
    standardize: bool,
) -> Result<(Design, Array1<f64>, Array1<f64>)> {
    let mut x = data.packed_rows(&Layout::Full(data.shape().to_vec()))?;
    let (mut centres, mut scales) = (Array1::zeros(x.ncols()), Array1::ones(x.ncols()));
    if standardize {
        centres = centre(&mut x, weights);
        scales =
            mean_squares(&x, weights).mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
        x /= &scales;
    }
    let scales = concatenate![Axis(0), [1.0], scales];
    let entry_scales = (&scales * &scales.view().insert_axis(Axis(1))).into_dyn();
    Ok((Design::Quadratic(Quadratic::new(x.view())), centres, layout.at_coordinates(&entry_scales)))
}
