//! The data as the solvers see it, and the way back to the user's units.

use std::sync::OnceLock;

use ndarray::{Array1, Array2, ArrayD, Axis, s};

use super::auto::NoiseLevels;
use super::settings::{Settings, reserve_working_copy};
use super::standardised::Standardised;
use super::terms::Products;
use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::observations::{CHUNK, check_start};
use crate::linalg::tensor::{tucker_expand, tucker_project, views};
use crate::linalg::vector::{flat, flat_mut};
use crate::model::Model;
use crate::objective::basis::Basis;
use crate::objective::design::Design;
use crate::objective::loss::Loss;
use crate::objective::penalty::{Alphas, Penalty, Sparsity};
use crate::objective::problem::{Problem, Response};
use crate::objective::unpenalised::{self, Origin};
use crate::runtime::control::Control;
use crate::runtime::error::{Result, reserve};
use crate::solver::batch::Batch;

/// The most spoilt rows that are left out: this many, or one in so many if that is more. Any more
/// are a part of the data, and no accident.
const MOST_SPOILT: (usize, usize) = (3, 100);

/// Above this many rows times coordinates a search is thrifty: it starts with fewer points, fits them
/// more roughly, and keeps one fit for each level. Four tasks of `benches/defaults.py` are
/// this large, and would otherwise take most of its time.
const LARGE: usize = 1_000_000;

pub struct Prepared {
    pub layout: Layout,
    pub design: Design,
    pub basis: Basis,
    pub response: Response,
    pub effective_size: f64,
    units: Units,
    /// In a second stage, the factors that turn its coefficient into the first stage's.
    factors: Vec<Array2<f64>>,
    noise_levels: OnceLock<NoiseLevels>,
    /// Whether the fit guards against thin terms and spoilt rows, as automatic choices do.
    pub guarded: bool,
    /// The coordinates that are held at zero, each with the weighted length of its column.
    thin: Vec<(usize, f64)>,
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
    /// For a guarded quadratic model, about the centred variables.
    products: Option<Products>,
}

impl Prepared {
    /// If `guarded`, terms that rest on a handful of rows are left out, and so are a handful of rows
    /// with a mistaken value. Both depend on `X` alone, so they bias no quantile of `y` given `X`.
    pub fn new<'x>(
        data: &Data<'x>,
        layout: &Layout,
        settings: &Settings,
        guarded: bool,
    ) -> Result<(Data<'x>, Self)> {
        let (prepared, spoilt) = Self::build(data, layout, settings, guarded)?;
        if !guarded
            || spoilt.is_empty()
            || spoilt.len() > MOST_SPOILT.0.max(data.len() / MOST_SPOILT.1)
        {
            return Ok((data.clone(), prepared));
        }
        drop(prepared);
        let kept = (0..data.len()).filter(|row| spoilt.binary_search(row).is_err());
        let data = data.pick(&Vec::from_iter(kept));
        let (prepared, _) = Self::build(&data, layout, settings, guarded)?;
        Ok((data, prepared))
    }

    /// Also gives the rows with a mistaken value.
    fn build(
        data: &Data,
        layout: &Layout,
        settings: &Settings,
        guarded: bool,
    ) -> Result<(Self, Vec<usize>)> {
        reserve_working_copy(data, layout, 1.0)?;
        let (response, basis, origin) = unpenalised::set_up(data, settings.fit_intercept)?;
        let Standardised { design, centres, scales, spoilt_rows, thin, products } =
            Standardised::new(data, layout, &response.weights, settings, guarded)?;
        let squares = if thin.is_empty() {
            Array1::zeros(0)
        } else {
            design.column_squares(&response.weights)
        };
        let prepared = Self {
            layout: layout.clone(),
            thin: thin.into_iter().map(|j| (j, squares[j].sqrt())).collect(),
            design,
            basis,
            response,
            effective_size: data.effective_size(),
            units: Units { layout: layout.clone(), centres, scales, origin, products },
            factors: Vec::new(),
            noise_levels: OnceLock::new(),
            guarded,
        };
        Ok((prepared, spoilt_rows))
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
            Design::Sparse(_) => unreachable!("only a table is sparse, and it has no factors"),
            Design::Dense(rows) => {
                let (entries, views) = (self.layout.entries(), views(&factors));
                let mut projected = Array2::zeros((rows.nrows(), layout.len()));
                let mut targets = flat_mut(&mut projected).chunks_mut(layout.len());
                for chunk in rows.axis_chunks_iter(Axis(0), CHUNK.div_ceil(entries.len())) {
                    let mut unpacked = Vec::with_capacity(chunk.nrows() * entries.len());
                    for row in flat(&chunk).chunks(chunk.ncols()) {
                        unpacked.extend(flat(&entries).iter().map(|&(j, factor)| factor * row[j]));
                    }
                    let shape = [&[chunk.nrows()], entries.shape()].concat();
                    let tensors =
                        ArrayD::from_shape_vec(shape, unpacked).expect("whole observations");
                    let cores = tucker_project(tensors.view(), &views)?;
                    for (core, target) in
                        flat(&cores).chunks(cores.len() / chunk.nrows()).zip(&mut targets)
                    {
                        layout.pack_into(core, target);
                    }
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
            thin: Vec::new(),
            noise_levels: OnceLock::new(),
            ..*self
        })
    }

    /// The same model on some of the rows.
    pub fn of_rows(&self, rows: &Data, settings: &Settings) -> Result<Self> {
        Ok(Self::build(rows, &self.layout, settings, self.guarded)?.0)
    }

    /// The coordinates whose columns are not all zero.
    pub fn varying(&self) -> usize {
        let squares = self.design.column_squares(&self.response.weights);
        squares.iter().filter(|&&square| square > 0.0).count()
    }

    pub fn is_large(&self) -> bool {
        self.response.y.len() * self.layout.len() > LARGE
    }

    pub fn leaves_out_terms(&self) -> bool {
        !self.thin.is_empty()
    }

    pub fn noise_levels(&self) -> &NoiseLevels {
        self.noise_levels.get_or_init(|| NoiseLevels::new(self))
    }

    /// A thin term gets a lasso that is steeper than the loss and the other penalties together.
    pub fn penalty(&self, loss: Loss, alphas: Alphas, sparsity: &Sparsity) -> Result<Penalty> {
        let mut penalty = Penalty::new(&self.layout, alphas, sparsity)?;
        if self.leaves_out_terms() {
            let slope = loss.slope_scale(self.response.y.pow2().dot(&self.response.weights).sqrt());
            for &(j, length) in &self.thin {
                penalty.entrywise.l1[j] += 2.0 * (length * slope + alphas.nuclear + alphas.l1);
            }
        }
        Ok(penalty)
    }

    /// For rough fits to these sets of rows.
    pub fn batch(&self, sets: &[Array1<f64>], control: &Control) -> Result<Batch<'_>> {
        Batch::new(&self.design, &self.basis, &self.response, sets, control)
    }

    /// What was subtracted from `y`.
    pub fn response_offset(&self) -> f64 {
        self.units.origin.offset()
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

    pub fn model(&self, coef: &Array1<f64>, unpenalised: &Array1<f64>) -> Result<Model> {
        let Units { layout, centres, scales, origin, products } = &self.units;
        let coef = match self.factors.is_empty() {
            true => coef / scales,
            false => {
                layout.pack(
                    tucker_expand(self.layout.unpack(coef).view(), &views(&self.factors))?.view(),
                ) / scales
            }
        };
        let quadratic = matches!(self.design, Design::Quadratic(_));
        let centring = if quadratic { 0.0 } else { coef.dot(centres) };
        let (intercept, covariate_coef) = origin.coefficients(&self.basis, unpenalised, centring);
        let mut coef = layout.unpack(&coef);
        if let Some(products) = products {
            products.simplify(&mut coef.view_mut().into_dimensionality().expect("a matrix"));
        }
        Ok(Model { coef, intercept, covariate_coef, centre: quadratic.then(|| centres.clone()) })
    }
}
