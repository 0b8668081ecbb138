//! The linear step: for each set of rows, a ridge regression on `A = [X Qᵀ]`.
//!
//! `X` is scaled so that its Gram matrix has unit trace. The unpenalised columns `Q` then weigh as
//! much as all of it together, and the ridge that they share with it barely slows them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use ndarray::{Array1, Array2, Axis, concatenate, s};

use crate::linalg::sparse::Sparse;
use crate::linalg::vector::flat;
use crate::linalg::{self, Cholesky, Real};
use crate::objective::design::Design;
use crate::objective::normal::{Columns, Factorised, Normal};
use crate::objective::problem::Problem;
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result, reserve};

/// The ridge is a power of this, so that fits share factorisations. A wider ladder needs fewer of
/// them, and leaves the step sizes further from their balance.
pub const RUNG_RATIO: f64 = 4.0;
/// The lowest and the highest power.
pub const RUNGS: (i32, i32) = (-12, 1);
/// From this power on, even the factorisation can be in single precision.
const SAFE_RUNG: i32 = -8;
/// Beyond this many entries of kept factors, the others are dropped when one is added.
const MOST_KEPT: usize = 1 << 27;
/// Rows of at least this length are multiplied a tile at a time. `gemm` then reads them where they
/// lie, and would otherwise spend longer on repacking them than on the product.
const LONG_ROW: usize = 512;
const TILE: usize = 16;
/// A dense design is multiplied in up to so many parts, each of at least so many entries, which
/// threads may share. They do not depend on the threads, so neither does the rounding.
const PARTS: (usize, usize) = (4, 1 << 15);

pub struct Set {
    /// For every row.
    pub weights: Vec<f32>,
    /// The rows that have weight, each with its root.
    members: Vec<(usize, f32)>,
}

/// Whichever Gram matrices of `A` are smaller.
enum Gram {
    /// `A Aᵀ`, of which each set takes a part.
    Rows(Array2<f64>),
    /// `Aᵀ W A` for each set.
    Columns(Vec<Array2<f64>>),
    /// The same where some columns are sparse, and before any was scaled.
    Sparse(Vec<Normal>),
}

/// The factors on one rung.
#[derive(Clone)]
pub struct Factors(Arc<Rung>);

struct Rung {
    ridge: f64,
    /// One for each set.
    factors: Vec<OnceLock<Result<Factor>>>,
    /// How many of them threads have taken on.
    claimed: AtomicUsize,
}

enum Factor {
    Dense(Cholesky<f32>),
    Sparse(Factorised),
}

pub struct Projection {
    pub sets: Vec<Set>,
    /// The columns of `A`.
    pub unknowns: usize,
    /// The columns of `X` that are not all zero.
    pub varying: usize,
    /// What `X` was divided by.
    pub scale: f64,
    design: Design<f32>,
    basis: Array2<f32>,
    /// The basis's sparse columns, each of unit length.
    effects: Option<Sparse<f32>>,
    /// What each column of `A` was multiplied by.
    pub units: Array1<f64>,
    gram: Gram,
    factors: Mutex<BTreeMap<i32, Factors>>,
}

impl Projection {
    pub fn new(problem: &Problem, sets: &[Array1<f64>], control: &Control) -> Result<Self> {
        let (observations, unknowns) = problem.dim();
        let (dense, wide) = (problem.dense_unknowns().len(), observations <= unknowns);
        let entries = (if wide { observations } else { dense } as f64).powi(2) * sets.len() as f64;
        reserve(1.5 * entries, "the folds' Gram matrices", "use fewer observations or entries")?;
        let squares = problem.design.column_squares(&problem.response.weights);
        let trace = squares.sum();
        let scale = if trace > 0.0 { trace.sqrt() } else { 1.0 };
        let effects = problem.basis.effects().map(|effects| effects.columns());
        let lengths =
            effects.map(|z| z.column_squares(&problem.response.weights).sqrt()).unwrap_or_default();
        let effects = effects.map(|z| z.map(|j, value| value / lengths[j]));
        let design_units = Array1::from_elem(problem.design.dim().1, scale.recip());
        let units = concatenate![
            Axis(0),
            design_units,
            Array1::ones(problem.basis.vectors.nrows()),
            lengths.recip()
        ];
        let gram = if wide {
            let mut gram = linalg::row_major(problem.design.row_gram()) / scale.powi(2);
            linalg::add_gram(&mut gram, problem.basis.vectors.t());
            effects.iter().for_each(|z| gram += &Design::Sparse(z.clone()).row_gram());
            Gram::Rows(gram)
        } else if dense < unknowns {
            Gram::Sparse(sparse_grams(problem, sets, control)?)
        } else {
            Gram::Columns(column_grams(problem, sets, scale, control)?)
        };
        let set = |weights: &Array1<f64>| {
            let weights: Vec<f32> = weights.iter().map(|&weight| weight as f32).collect();
            let roots = weights.iter().map(|weight| weight.sqrt()).enumerate();
            Set { members: roots.filter(|&(_, root)| root > 0.0).collect(), weights }
        };
        Ok(Self {
            sets: sets.iter().map(set).collect(),
            unknowns,
            varying: squares.iter().filter(|&&square| square > 0.0).count(),
            scale,
            design: problem.design.single(scale.recip()),
            basis: problem.basis.vectors.mapv(f32::of),
            effects: effects.map(|z| z.map(|_, value| value as f32)),
            units,
            gram,
            factors: Mutex::default(),
        })
    }

    /// The columns of `X`.
    pub fn coordinates(&self) -> usize {
        self.design.dim().1
    }

    /// Does one step of an iteration for each item, on several threads if it is long enough.
    pub fn each<T: Send, R: Send>(
        &self,
        control: &Control,
        items: impl Iterator<Item = T>,
        step: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        match self.design.dim().0 * self.unknowns < 2 * PARTS.1 {
            true => Ok(items.map(step).collect()),
            false => control.map(items.collect(), |item| Ok(step(item))),
        }
    }

    /// The factors for the ridge on this rung. Each is made once, by the first thread that is free.
    pub fn factors(&self, rung: i32, control: &Control) -> Result<Factors> {
        let mut kept = self.factors.lock().expect("nothing panics under the lock");
        let entries = self.sets.len()
            * match &self.gram {
                Gram::Sparse(grams) => 2 * grams[0].factor_size(),
                _ => self.unknowns.min(self.basis.ncols()).pow(2),
            };
        if !kept.contains_key(&rung) && kept.len() * entries > MOST_KEPT {
            kept.retain(|other, _| other.abs_diff(rung) == 1);
        }
        let ridge = RUNG_RATIO.powi(rung);
        let empty = || {
            let factors = self.sets.iter().map(|_| OnceLock::new()).collect();
            Factors(Arc::new(Rung { ridge, factors, claimed: AtomicUsize::new(0) }))
        };
        let found = kept.entry(rung).or_insert_with(empty).clone();
        drop(kept);
        let factor = |k: usize| {
            control.check()?;
            if let Gram::Sparse(grams) = &self.gram {
                let mut gram = grams[k].clone();
                self.units
                    .indexed_iter()
                    .for_each(|(j, unit)| gram.add_to_diagonal(j, ridge / unit.powi(2)));
                return gram.factorise().map(Factor::Sparse);
            }
            let single = (rung >= SAFE_RUNG).then(|| self.factor::<f32>(k, ridge)).flatten();
            (single.or_else(|| Some(self.factor::<f64>(k, ridge)?.single())))
                .map(Factor::Dense)
                .ok_or(Error::Numerical("the Gram matrix overflowed".into()))
        };
        let Rung { factors, claimed, .. } = &*found.0;
        let make = |k: usize| factors[k].get_or_init(|| factor(k)).as_ref().map_err(Clone::clone);
        let make_next = |_| {
            let next = claimed.fetch_add(1, Relaxed);
            if next < factors.len() { make(next).map(drop) } else { Ok(()) }
        };
        control.map((claimed.load(Relaxed)..factors.len()).collect(), make_next)?;
        (0..factors.len()).try_for_each(|k| make(k).map(drop))?;
        Ok(found)
    }

    fn factor<T: Real>(&self, set: usize, ridge: f64) -> Option<Cholesky<T>> {
        let mut matrix = match &self.gram {
            Gram::Columns(grams) => grams[set].mapv(T::of),
            Gram::Sparse(_) => return None,
            Gram::Rows(gram) => {
                let members = &self.sets[set].members;
                let mut part = Array2::zeros((members.len(), members.len()));
                for (k, (mut target, &(i, root))) in part.outer_iter_mut().zip(members).enumerate()
                {
                    let row = gram.row(i);
                    for (entry, &(j, other)) in
                        target.slice_mut(s![k..]).iter_mut().zip(&members[k..])
                    {
                        *entry = T::of(row[j] * f64::from(root) * f64::from(other));
                    }
                }
                part
            }
        };
        matrix.diag_mut().mapv_inplace(|entry| entry + T::of(ridge));
        Cholesky::new(matrix)
    }

    fn solve(&self, Factors(rung): &Factors, set: usize, b: Array1<f32>) -> Array1<f32> {
        match rung.factors[set].get().and_then(|own| own.as_ref().ok()).expect("all were made") {
            Factor::Dense(factor) => factor.solve(b),
            Factor::Sparse(factor) => {
                (factor.solve(b.mapv(f64::from) / &self.units) / &self.units).mapv(f32::of)
            }
        }
    }

    /// Writes `A θ` for each row `θ` of `unknowns`.
    pub fn forward(
        &self,
        unknowns: &Array2<f32>,
        fitted: &mut Array2<f32>,
        control: &Control,
    ) -> Result<()> {
        let (coefs, unpenalised) = unknowns.view().split_at(Axis(1), self.coordinates());
        match &self.design {
            Design::Dense(rows) => {
                let height = part(rows, Axis(0));
                let tile = if rows.ncols() >= LONG_ROW { TILE } else { height };
                let parts = fitted.axis_chunks_iter_mut(Axis(1), height);
                let parts = parts.zip(rows.axis_chunks_iter(Axis(0), height));
                self.each(control, parts, |(mut fitted, rows)| {
                    let tiles = fitted.axis_chunks_iter_mut(Axis(1), tile);
                    for (mut fitted, rows) in tiles.zip(rows.axis_chunks_iter(Axis(0), tile)) {
                        linalg::set_product(&mut fitted, &coefs, &rows.t());
                    }
                })?;
            }
            implicit => {
                self.each(
                    control,
                    fitted.outer_iter_mut().zip(coefs.outer_iter()),
                    |(mut fitted, coef)| fitted.assign(&implicit.forward(&coef.to_owned())),
                )?;
            }
        }
        let (dense, sparse) = unpenalised.split_at(Axis(1), self.basis.nrows());
        linalg::add_product(fitted, 1.0, &dense, &self.basis);
        if let Some(effects) = &self.effects {
            (fitted.outer_iter_mut().zip(sparse.outer_iter()))
                .for_each(|(mut fitted, coef)| fitted += &effects.product(&coef));
        }
        Ok(())
    }

    /// Adds `Aᵀ u` for each row `u` of `duals`.
    pub fn add_adjoint(
        &self,
        duals: &Array2<f32>,
        unknowns: &mut Array2<f32>,
        control: &Control,
    ) -> Result<()> {
        let (mut coefs, unpenalised) = unknowns.view_mut().split_at(Axis(1), self.coordinates());
        match &self.design {
            Design::Dense(rows) => {
                let width = part(rows, Axis(1));
                let parts = coefs.axis_chunks_iter_mut(Axis(1), width);
                self.each(
                    control,
                    parts.zip(rows.axis_chunks_iter(Axis(1), width)),
                    |(mut coefs, columns)| linalg::add_product(&mut coefs, 1.0, duals, &columns),
                )?;
            }
            implicit => {
                self.each(
                    control,
                    coefs.outer_iter_mut().zip(duals.outer_iter()),
                    |(mut coef, dual)| coef += &implicit.adjoint(&dual.to_owned()),
                )?;
            }
        }
        let (mut dense, mut sparse) = unpenalised.split_at(Axis(1), self.basis.nrows());
        linalg::add_product(&mut dense, 1.0, duals, &self.basis.t());
        if let Some(effects) = &self.effects {
            (sparse.outer_iter_mut().zip(duals.outer_iter()))
                .for_each(|(mut coef, dual)| coef += &effects.transposed_product(&dual));
        }
        Ok(())
    }

    /// For each set, replaces its targets by the `A θ` and the `θ` that minimise
    /// `‖A θ − rows‖²_W + ridge ‖θ − unknowns‖²`. Only the set's own rows are kept true.
    pub fn project(
        &self,
        factors: &Factors,
        rows: &mut Array2<f32>,
        unknowns: &mut Array2<f32>,
        control: &Control,
    ) -> Result<()> {
        let ridge = factors.0.ridge as f32;
        if let Gram::Columns(_) | Gram::Sparse(_) = self.gram {
            for (mut row, set) in rows.outer_iter_mut().zip(&self.sets) {
                row *= &ndarray::aview1(&set.weights);
            }
            *unknowns *= ridge;
            self.add_adjoint(rows, unknowns, control)?;
            self.each(control, unknowns.outer_iter_mut().enumerate(), |(k, mut row)| {
                let solution = self.solve(factors, k, row.to_owned());
                row.assign(&solution);
            })?;
            return self.forward(unknowns, rows, control);
        }
        // θ moves by Aᵀ W^½ a, where (W^½ A Aᵀ W^½ + ridge) a = W^½ (rows − A θ).
        let mut duals = Array2::zeros(rows.dim());
        self.forward(unknowns, &mut duals, control)?;
        let each = rows.outer_iter_mut().zip(duals.outer_iter_mut()).enumerate();
        self.each(control, each, |(k, (mut row, mut dual))| {
            let members = &self.sets[k].members;
            let misfit = members.iter().map(|&(i, root)| root * (row[i] - dual[i]));
            let a = self.solve(factors, k, misfit.collect());
            dual.fill(0.0);
            for (&(i, root), a) in members.iter().zip(flat(&a)) {
                (row[i], dual[i]) = (row[i] - ridge * a / root, root * a);
            }
        })?;
        self.add_adjoint(&duals, unknowns, control)
    }
}

/// The length along `axis` of one of the design's [`PARTS`], in whole tiles of `gemm`.
fn part(design: &Array2<f32>, axis: Axis) -> usize {
    let parts = 1 << (design.len() / PARTS.1).clamp(1, PARTS.0).ilog2();
    design.len_of(axis).div_ceil(parts).max(1).next_multiple_of(4 * TILE)
}

fn sparse_grams(problem: &Problem, sets: &[Array1<f64>], control: &Control) -> Result<Vec<Normal>> {
    let columns = Columns::new(*problem)?;
    let entries = (3 * sets.len() * columns.zeros().factor_size()) as f64;
    reserve(entries, "the folds' factorisations", "use fewer columns or folds")?;
    let gram = |weights| {
        let mut gram = columns.zeros();
        columns.add_gram(&mut gram, weights);
        control.check().map(|()| gram)
    };
    sets.iter().map(gram).collect()
}

/// Each set's Gram matrix. Rows that the same sets hold are squared once, for all of those sets.
fn column_grams(
    problem: &Problem,
    sets: &[Array1<f64>],
    scale: f64,
    control: &Control,
) -> Result<Vec<Array2<f64>>> {
    let (weights, unknowns) = (&problem.response.weights, problem.dim().1);
    let share = |set: &Array1<f64>, i: usize| set[i] / weights[i];
    let mut blocks: BTreeMap<Vec<u32>, Vec<usize>> = BTreeMap::new();
    let mut key = Vec::new();
    for i in 0..weights.len() {
        // Shares differ by whole repeats of a row, or only by rounding.
        key.clear();
        key.extend(sets.iter().map(|set| (share(set, i) as f32).to_bits()));
        match blocks.get_mut(&key) {
            Some(rows) => rows.push(i),
            None => drop(blocks.insert(key.clone(), vec![i])),
        }
    }
    let mut grams = vec![Array2::zeros((unknowns, unknowns)); sets.len()];
    for rows in blocks.values() {
        control.check()?;
        let mut block = Array2::zeros((unknowns, unknowns));
        problem.add_gram_of(&mut block, rows, rows.iter().map(|&i| weights[i]));
        grams
            .iter_mut()
            .zip(sets)
            .for_each(|(gram, set)| gram.scaled_add(share(set, rows[0]), &block));
    }
    let coordinates = problem.design.dim().1;
    for gram in &mut grams {
        gram.slice_mut(s![..coordinates, ..]).mapv_inplace(|entry| entry / scale);
        gram.slice_mut(s![.., ..coordinates]).mapv_inplace(|entry| entry / scale);
    }
    Ok(grams)
}
