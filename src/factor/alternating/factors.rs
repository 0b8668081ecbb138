//! A coefficient in CP or Tucker form, and the block that each of its parts gives.

use ndarray::{Array1, Array2, ArrayD, ArrayView1, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::workspace::{Precision, Workspace};
use crate::factor::block::{Block, Features};
use crate::linalg::tensor::{mode_product, tucker_expand, unfold, views};
use crate::linalg::vector::{flat, scale_rows};
use crate::linalg::{self};
use crate::runtime::error::Result;

/// The form of a low-rank coefficient.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Decomposition {
    /// A sum of outer products. The penalties act on each product, so rescaling cannot evade them.
    Cp,
    /// A core with orthonormal factors. The lasso acts on the core, and the fused penalty on the
    /// factors.
    Tucker,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Penalties {
    pub l1: f64,
    pub fused: f64,
}

/// `core ×₁ W₁ … ×ₘ Wₘ`. A CP core has ones on its diagonal and never changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Factors {
    pub form: Decomposition,
    pub core: ArrayD<f64>,
    pub factors: Vec<Array2<f64>>,
}

fn l1_norm(column: ArrayView1<f64>) -> f64 {
    column.fold(0.0, |sum, entry| sum + entry.abs())
}

fn total_variation(column: ArrayView1<f64>) -> f64 {
    column.windows(2).into_iter().map(|pair| (pair[1] - pair[0]).abs()).sum()
}

impl Factors {
    pub fn cp(factors: Vec<Array2<f64>>) -> Self {
        let (rank, order) = (factors[0].ncols(), factors.len());
        let mut core = ArrayD::zeros(vec![rank; order]);
        (0..rank).for_each(|r| core[vec![r; order].as_slice()] = 1.0);
        Self { form: Decomposition::Cp, core, factors }
    }

    pub fn coef(&self) -> Result<ArrayD<f64>> {
        tucker_expand(self.core.view(), &views(&self.factors))
    }

    /// One for each factor, and then one for a Tucker core.
    pub fn blocks(&self) -> usize {
        self.factors.len() + usize::from(self.form == Decomposition::Tucker)
    }

    pub fn penalty(&self, Penalties { l1, fused }: Penalties) -> f64 {
        if self.form == Decomposition::Tucker {
            return l1 * self.core.abs().sum()
                + fused
                    * self
                        .factors
                        .iter()
                        .flat_map(|factor| factor.columns())
                        .map(total_variation)
                        .sum::<f64>();
        }
        // The product rule gives ‖B_r‖₁ and its total variation from those of its vectors.
        let component = |r: usize| {
            let (size, variation) = self.factors.iter().map(|factor| factor.column(r)).fold(
                (1.0, 0.0),
                |(size, variation), column| {
                    (
                        size * l1_norm(column),
                        variation * l1_norm(column) + size * total_variation(column),
                    )
                },
            );
            l1 * size + fused * variation
        };
        (0..self.factors[0].ncols()).map(component).sum()
    }

    pub fn block(
        &mut self,
        index: usize,
        penalties: Penalties,
        workspace: &Workspace,
        precision: Precision,
    ) -> Result<Block> {
        self.block_with(index, penalties, |own| own.features(index, workspace, precision))
    }

    /// A block's features, from a pass of their own.
    pub fn features(
        &self,
        index: usize,
        workspace: &Workspace,
        precision: Precision,
    ) -> Result<Features> {
        match index == self.factors.len() {
            true => workspace.core_features(&self.factors, precision),
            false => workspace.factor_features(index, self.rest(index)?.view(), precision),
        }
    }

    /// The `features` are asked for once the factors have been rescaled.
    pub fn block_with(
        &mut self,
        index: usize,
        penalties: Penalties,
        features: impl FnOnce(&Self) -> Result<Features>,
    ) -> Result<Block> {
        if index == self.factors.len() {
            let block = Block::unpenalised(features(self)?, self.core.flatten().into_owned());
            return Ok(Block { lasso: Array1::from_elem(self.core.len(), penalties.l1), ..block });
        }
        let (size, rank) = self.factors[index].dim();
        let mut lasso = Array2::zeros((rank, size));
        if self.form == Decomposition::Cp {
            lasso.assign(
                &(self.gather_scale(index) * penalties.fused + penalties.l1).insert_axis(Axis(1)),
            );
        }
        let mut fused = Array2::from_elem((rank, size), penalties.fused);
        fused.slice_mut(s![.., size - 1]).fill(0.0);
        let vector = |matrix: ArrayView2<f64>| matrix.flatten().into_owned();
        Ok(Block {
            features: features(self)?,
            values: vector(self.factors[index].t()),
            lasso: vector(lasso.view()),
            fused: vector(fused.view()),
            orthonormal: (self.form == Decomposition::Tucker).then_some(size),
        })
    }

    /// Scales the other CP factors' columns to unit l1 norm, and returns each component's total variation
    /// in them.
    fn gather_scale(&mut self, mode: usize) -> Array1<f64> {
        let mut variations = Array1::zeros(self.factors[mode].ncols());
        for (other, r) in (0..self.factors.len())
            .filter(|&other| other != mode)
            .flat_map(|other| (0..self.core.shape()[0]).map(move |r| (other, r)))
            .collect::<Vec<_>>()
        {
            let size = l1_norm(self.factors[other].column(r));
            self.factors[other]
                .column_mut(r)
                .mapv_inplace(|entry| if size > 0.0 { entry / size } else { 0.0 });
            self.factors[mode].column_mut(r).mapv_inplace(|entry| entry * size);
            variations[r] += total_variation(self.factors[other].column(r));
        }
        variations
    }

    /// The coefficient without one mode's factor, unfolded along that mode.
    pub fn rest(&self, mode: usize) -> Result<Array2<f64>> {
        let mut others = self.factors.iter().enumerate().filter(|&(other, _)| other != mode);
        let rest = others.try_fold(self.core.clone(), |tensor, (other, factor)| {
            mode_product(tensor.view(), factor.view(), other)
        })?;
        unfold(rest.view(), mode)
    }

    /// Takes the new values of a block.
    pub fn accept(&mut self, index: usize, values: &Array1<f64>) -> Result<()> {
        let Some(factor) = self.factors.get_mut(index) else {
            self.core =
                ArrayD::from_shape_vec(self.core.shape(), values.to_vec()).expect("a whole core");
            return Ok(());
        };
        let dim = factor.t().dim();
        factor.assign(&ArrayView2::from_shape(dim, flat(values)).expect("a whole factor").t());
        if self.form == Decomposition::Tucker { self.orthonormalise(index) } else { Ok(()) }
    }

    /// Moves into the core whatever keeps a factor from being orthonormal. No column changes its
    /// sign, so the other blocks' preconditioners stay good.
    pub fn orthonormalise(&mut self, mode: usize) -> Result<()> {
        let (orthonormal, triangle) = linalg::qr(self.factors[mode].clone())?;
        let signs = triangle.diag().signum();
        self.core = mode_product(self.core.view(), scale_rows(&triangle, &signs).view(), mode)?;
        self.factors[mode] = orthonormal * signs;
        Ok(())
    }
}
