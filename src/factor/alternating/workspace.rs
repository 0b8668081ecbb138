//! What all the sweeps over one data set share: the baseline, and `X` in the form that they read.

use ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewMut2, Axis, s};

use super::tiles::Tiles;
use crate::data::Data;
use crate::factor::block::{Baseline, Features};
use crate::factor::pass::Pass;
use crate::linalg::vector::{add_scaled, dot, flat, flat_mut};
use crate::linalg::{self};
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// A larger `X` is read where it lies, at about a third of the speed. Its copy would take 512 MB.
const MOST_ENTRIES_TO_COPY: usize = 1 << 27;

/// Whether features may come from the copy in single precision.
#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Single,
    Double,
}

pub struct Workspace<'a, 'x> {
    pub data: &'a Data<'x>,
    pub baseline: Baseline,
    pub control: &'a Control<'a>,
    /// Features are those of `X − centre`. It is flat, and zero if there is no intercept.
    pub centre: Array1<f64>,
    /// The root of the mean variance of the entries of `X`.
    pub deviation: f64,
    tiles: Option<Tiles>,
}

impl<'a, 'x> Workspace<'a, 'x> {
    pub fn new(data: &'a Data<'x>, fit_intercept: bool, control: &'a Control<'a>) -> Result<Self> {
        let (mean, deviation) = mean_and_deviation(data, control)?;
        let centre = &mean * f64::from(fit_intercept);
        let unit = deviation + linalg::vector::max_abs(&(mean - &centre));
        let tiles = (data.len() * data.entries() <= MOST_ENTRIES_TO_COPY)
            .then(|| Tiles::new(data, flat(&centre), unit, control))
            .transpose()?;
        let baseline = Baseline::new(data, fit_intercept)?;
        Ok(Self { data, baseline, control, centre, deviation, tiles })
    }

    pub fn tiles(&self, precision: Precision) -> Option<&Tiles> {
        self.tiles.as_ref().filter(|_| precision == Precision::Single)
    }

    /// `Σ factors_i (X_i − centre)`.
    pub fn combination(&self, factors: &Array1<f64>) -> Result<ArrayD<f64>> {
        let total = match &self.tiles {
            Some(tiles) => tiles.combination(factors),
            None => {
                let pass = Pass::combining(factors.clone().insert_axis(Axis(0)));
                pass.run(self.data, self.control)?.combinations.remove_axis(Axis(0))
                    - &self.centre * factors.sum()
            }
        };
        Ok(total.into_shape_with_order(self.data.shape()).expect("one observation"))
    }

    /// Each observation's core in these factors.
    pub fn core_features(&self, factors: &[Array2<f64>], precision: Precision) -> Result<Features> {
        self.control.check()?;
        if let Some(tiles) = self.tiles(precision) {
            return Ok(tiles.core_features(factors));
        }
        let pass = Pass { projections: vec![factors.to_vec()], ..Pass::default() };
        let (cores, count) = (pass.run(self.data, self.control)?.cores.remove(0), self.data.len());
        let cores = ArrayView2::from_shape((count, cores.len() / count), &cores);
        Ok(Features::centred(cores.expect("one core for each observation"), &self.baseline))
    }

    /// For each entry of one mode's factor, column after column, every observation's contraction
    /// with the `rest` of the coefficient. That has a row for each column of the factor.
    pub fn factor_features(
        &self,
        mode: usize,
        rest: ArrayView2<f64>,
        precision: Precision,
    ) -> Result<Features> {
        self.control.check()?;
        if let Some(tiles) = self.tiles(precision) {
            return Ok(tiles.factor_features(mode, rest));
        }
        let (data, rank) = (self.data, rest.nrows());
        let (size, after) =
            (data.shape()[mode], data.shape()[mode + 1..].iter().product::<usize>());
        let (mut features, mut buffer) = (Array2::zeros((data.len(), rank * size)), Vec::new());
        for positions in data.stretches(0..data.len()) {
            self.control.check()?;
            let rows =
                flat_mut(&mut features)[positions.start * rank * size..].chunks_mut(rank * size);
            for (entries, row) in data.peek(positions, &mut buffer).chunks(data.entries()).zip(rows)
            {
                let mut target = ArrayViewMut2::from_shape((rank, size), row).expect("one row");
                if after == 1 {
                    let slab = ArrayView2::from_shape((rest.ncols(), size), entries);
                    linalg::set_product(&mut target, &rest, &slab.expect("one observation"));
                    continue;
                }
                for (slab, weights) in
                    entries.chunks(size * after).zip(rest.axis_chunks_iter(Axis(1), after))
                {
                    let slab = ArrayView2::from_shape((size, after), slab).expect("one slab");
                    linalg::add_product(&mut target, 1.0, &weights, &slab.t());
                }
            }
        }
        Ok(Features::centred(features.view(), &self.baseline))
    }
}

/// The flat mean of `X`, and the root of the mean variance of its entries. This checks its values.
fn mean_and_deviation(data: &Data, control: &Control) -> Result<(Array1<f64>, f64)> {
    // Starting from one observation keeps the digits that a large offset would cost the sums.
    let (first, weights) = (data.peek(0..1, &mut Vec::new()).to_vec(), data.weights());
    let (mut mean, mut offset, mut squares) = (vec![0.0; first.len()], first.clone(), 0.0);
    data.for_each_chunk(|start, chunk| {
        for (row, &weight) in flat(&chunk).chunks(first.len()).zip(weights.slice(s![start..])) {
            offset.iter_mut().zip(row).zip(&first).for_each(|((to, x), first)| *to = x - first);
            add_scaled(&mut mean, weight, &offset);
            squares += weight * dot(&offset, &offset);
        }
        control.check()
    })?;
    let variance = (squares - dot(&mean, &mean)).max(0.0) / first.len() as f64;
    Ok((Array1::from(mean) + Array1::from(first), variance.sqrt()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::vector::max_abs;
    use crate::objective::testing::normal;

    /// The sizes leave a part of a tile, of a group of results and of a group of terms.
    #[test]
    fn the_copy_gives_the_features_of_x() -> Result<()> {
        let x = normal((21, 3, 37, 6), 0) * 1e30 + 5e30;
        let (y, control) = (normal(21, 1), Control::default());
        let data = Data::new(x.view(), y.view(), None, None)?;
        let copied = Workspace::new(&data, true, &control)?;
        let assert_close = |single: &ndarray::ArrayRefD<f64>, double: &ndarray::ArrayRefD<f64>| {
            assert!(max_abs(&(single - double)) < 1e-5 * max_abs(double));
        };
        let assert_same = |features: &dyn Fn(Precision) -> Result<Features>| {
            let [single, double] = [Precision::Single, Precision::Double]
                .map(|precision| features(precision).unwrap().by_observation().into_dyn());
            assert_close(&single, &double);
        };
        for (mode, rank) in [(0, 1), (1, 6), (2, 3)] {
            let rest = normal((rank, data.entries() / data.shape()[mode]), 2);
            assert_same(&|precision| copied.factor_features(mode, rest.view(), precision));
        }
        let factors = [normal((3, 2), 3), normal((37, 5), 4), normal((6, 3), 5)];
        assert_same(&|precision| copied.core_features(&factors, precision));
        let single = copied.combination(&y)?;
        assert_close(&single, &Workspace { tiles: None, ..copied }.combination(&y)?);
        Ok(())
    }
}
