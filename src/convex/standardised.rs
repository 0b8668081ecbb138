//! `X` centred and scaled into a design.

use ndarray::{Array1, Array2, Axis, concatenate};

use super::settings::{Settings, Structure};
use super::terms::{Products, thin_columns, thin_sparse_columns};
use crate::data::Data;
use crate::data::layout::Layout;
use crate::data::scaling::{Sizes, centre, separable_scales, sizes};
use crate::linalg::row_major;
use crate::linalg::sparse::{Sparse, partition};
use crate::objective::design::{Design, Quadratic};
use crate::runtime::error::Result;

pub struct Standardised {
    pub design: Design,
    /// What was subtracted from each coordinate, or from each variable of the quadratic model.
    pub centres: Array1<f64>,
    /// What each coordinate was divided by.
    pub scales: Array1<f64>,
    /// The rows with a mistaken value.
    pub spoilt_rows: Vec<usize>,
    /// If `guarded`, the coordinates that rest on a handful of rows.
    pub thin: Vec<usize>,
    pub products: Option<Products>,
}

impl Standardised {
    pub fn new(
        data: &Data,
        layout: &Layout,
        weights: &Array1<f64>,
        settings: &Settings,
        guarded: bool,
    ) -> Result<Self> {
        match settings.structure {
            Structure::Quadratic => Self::quadratic(data, layout, weights, settings, guarded),
            Structure::Linear | Structure::Tensor => Ok(match data.sparse_rows()? {
                Some(x) => Self::sparse(&x, weights, settings, guarded),
                None => Self::dense(data.packed_rows(layout)?, layout, weights, settings, guarded),
            }),
        }
    }

    /// With an intercept, centring changes nothing but the conditioning, so it is always done.
    fn dense(
        mut rows: Array2<f64>,
        layout: &Layout,
        weights: &Array1<f64>,
        settings: &Settings,
        guarded: bool,
    ) -> Self {
        let mut centres = settings.fit_intercept.then(|| centre(&mut rows, weights));
        let (mut scales, mut spoilt_rows) = (Array1::ones(layout.len()), Vec::new());
        if settings.standardize {
            let mean_squares;
            Sizes { mean_squares, spoilt_rows } = sizes(&mut rows, weights, centres.as_mut());
            let entry_squares = layout.unpack(&mean_squares.sqrt()).pow2();
            scales = layout.at_coordinates(&separable_scales(&entry_squares));
            rows *= &scales.recip();
        }
        let is_table = settings.structure == Structure::Linear;
        let thin =
            if guarded && is_table { thin_columns(rows.view(), weights) } else { Vec::new() };
        let centres = centres.unwrap_or_else(|| Array1::zeros(layout.len()));
        Self { design: Design::Dense(rows), centres, scales, spoilt_rows, thin, products: None }
    }

    /// The dense columns are treated as in a table of their own. Centring would fill the others in,
    /// so they are only scaled as if they had been centred.
    fn sparse(x: &Sparse, weights: &Array1<f64>, settings: &Settings, guarded: bool) -> Self {
        let (mut centres, mut scales) = (Array1::zeros(x.ncols()), Array1::ones(x.ncols()));
        if settings.standardize {
            let means = x.transposed_product(weights) * f64::from(settings.fit_intercept);
            let squares = x.column_squares(weights) - means.pow2();
            scales = squares.mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
        }
        let (sparse, dense) = partition(&x.column_counts(), x.nrows());
        let mut thin = if guarded { thin_sparse_columns(x, &sparse, weights) } else { Vec::new() };
        let (mut rows, mut spoilt_rows) = (x.map(|j, value| value / scales[j]), Vec::new());
        if !dense.is_empty() {
            let table = row_major(x.dense_columns(&dense).reversed_axes());
            let own =
                Self::dense(table, &Layout::Full(vec![dense.len()]), weights, settings, guarded);
            for (k, &j) in dense.iter().enumerate() {
                (centres[j], scales[j]) = (own.centres[k], own.scales[k]);
            }
            thin.extend(own.thin.iter().map(|&k| dense[k]));
            thin.sort_unstable();
            rows = rows.with_columns_replaced(
                &dense,
                &own.design.columns(&Vec::from_iter(0..dense.len())),
            );
            spoilt_rows = own.spoilt_rows;
        }
        Self { design: Design::Sparse(rows), centres, scales, spoilt_rows, thin, products: None }
    }

    /// The model holds its own constant, so centring `x` keeps it whole even without an intercept.
    fn quadratic(
        data: &Data,
        layout: &Layout,
        weights: &Array1<f64>,
        settings: &Settings,
        guarded: bool,
    ) -> Result<Self> {
        let mut x: Array2<f64> = data.packed_rows(&Layout::Full(data.shape().to_vec()))?;
        let (mut centres, mut scales) = (Array1::zeros(x.ncols()), Array1::ones(x.ncols()));
        let mut spoilt_rows = Vec::new();
        if settings.standardize {
            centres = centre(&mut x, weights);
            let mean_squares;
            Sizes { mean_squares, spoilt_rows } = sizes(&mut x, weights, Some(&mut centres));
            scales = mean_squares.mapv(|square| if square > 0.0 { square.sqrt() } else { 1.0 });
        }
        let products = guarded.then(|| Products::new(x.view(), weights));
        let marks =
            |products: &Products| layout.at_coordinates(&products.thin.mapv(f64::from).into_dyn());
        let marks = products.as_ref().map(marks).unwrap_or_default();
        x /= &scales;
        let scales = concatenate![Axis(0), [1.0], scales];
        let entry_scales = (&scales * &scales.view().insert_axis(Axis(1))).into_dyn();
        Ok(Self {
            design: Design::Quadratic(Quadratic::new(x.view())),
            centres,
            scales: layout.at_coordinates(&entry_scales),
            spoilt_rows,
            thin: (0..marks.len()).filter(|&j| marks[j] > 0.0).collect(),
            products,
        })
    }
}
