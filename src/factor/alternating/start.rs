//! Starting points for the sweeps.

use ndarray::{Array2, ArrayD, Axis, Dimension, concatenate};
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64;

use super::factors::{Decomposition, Factors};
use crate::factor::fit::Fit;
use crate::factor::gram::Gram;
use crate::factor::reduced::resized;
use crate::linalg::tensor::{tucker_expand, tucker_project, unfold, views};
use crate::linalg::{self, vector::norm};
use crate::runtime::error::Result;

/// A partial fit, rotated so that its core is as nearly diagonal as it can be.
pub fn from_partial(fit: &Fit, form: Decomposition, rank: usize) -> Result<Factors> {
    Ok(within(&fit.factors, from_tensor(&fit.core, form, fit.core.shape(), rank)?))
}

/// The coefficient whose core in the `outer` factors is `inner`.
fn within(outer: &[Array2<f64>], inner: Factors) -> Factors {
    let factors = outer.iter().zip(&inner.factors).map(|(outer, inner)| outer.dot(inner)).collect();
    Factors { factors, ..inner }
}

/// The higher-order SVD of `tensor`, cut to `ranks`. CP keeps its core's `rank` largest entries;
/// for a matrix those are the singular values.
pub fn from_tensor(
    tensor: &ArrayD<f64>,
    form: Decomposition,
    ranks: &[usize],
    rank: usize,
) -> Result<Factors> {
    let factor = |(mode, &count): (usize, &usize)| {
        let leading = Gram::of(unfold(tensor.view(), mode)?).leading_eigenvectors(count)?;
        Ok(linalg::qr(leading.reversed_axes())?.0)
    };
    let factors = ranks.iter().enumerate().map(factor).collect::<Result<Vec<_>>>()?;
    let core = tucker_project(tensor.view(), &views(&factors))?;
    if form == Decomposition::Tucker {
        return Ok(Factors { form, core, factors });
    }
    let mut entries: Vec<_> = core.indexed_iter().collect();
    entries.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let chosen: Vec<_> = entries.into_iter().cycle().take(rank).collect();
    let columns = |(mode, factor): (usize, &Array2<f64>)| {
        factor.select(
            Axis(1),
            &chosen.iter().map(|(index, _)| index.slice()[mode]).collect::<Vec<_>>(),
        )
    };
    let mut factors: Vec<Array2<f64>> = factors.iter().enumerate().map(columns).collect();
    for (r, (mut column, (_, value))) in
        factors[0].columns_mut().into_iter().zip(chosen).enumerate()
    {
        column *= if r < core.len() { *value } else { 0.0 };
    }
    Ok(Factors::cp(factors))
}

/// The ranks of the partial fit or the SVD from which factors of these `ranks` start. Those of CP
/// may exceed the modes' lengths.
pub fn attainable(shape: &[usize], ranks: &[usize]) -> Vec<usize> {
    ranks.iter().zip(shape).map(|(&rank, &size)| rank.min(size)).collect()
}

/// The same coefficient in Tucker form with higher `ranks`. The new columns are the directions in
/// which `descent`, the negative gradient of the loss, most leaves the old ones.
pub fn widened(old: &Factors, descent: &ArrayD<f64>, ranks: &[usize]) -> Result<Factors> {
    let mut wider = Factors { core: resized(&old.core, ranks), ..old.clone() };
    for (mode, factor) in old.factors.iter().enumerate() {
        if ranks[mode] > factor.ncols() {
            let unfolded = unfold(descent.view(), mode)?;
            let outside = &unfolded - factor.dot(&factor.t().dot(&unfolded));
            let added = Gram::of(outside).leading_eigenvectors(ranks[mode] - factor.ncols())?;
            wider.factors[mode] = concatenate![Axis(1), *factor, added.t()];
            wider.orthonormalise(mode)?;
        }
    }
    Ok(wider)
}

/// The part of `old` that matters most, at lower `ranks`.
pub fn narrowed(old: &Factors, ranks: &[usize]) -> Result<Factors> {
    if old.form == Decomposition::Tucker {
        return Ok(within(&old.factors, from_tensor(&old.core, old.form, ranks, 0)?));
    }
    let size =
        |&r: &usize| old.factors.iter().map(|factor| norm(&factor.column(r))).product::<f64>();
    let mut products = Vec::from_iter(0..old.core.shape()[0]);
    products.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let largest = |factor: &Array2<f64>| factor.select(Axis(1), &products[..ranks[0]]);
    Ok(Factors::cp(old.factors.iter().map(largest).collect()))
}

/// The sum of two coefficients in CP form.
pub fn joined(first: &Factors, second: &Factors) -> Factors {
    let pairs = first.factors.iter().zip(&second.factors);
    Factors::cp(pairs.map(|(first, second)| concatenate![Axis(1), *first, *second]).collect())
}

/// Random factors in the form of `like`, with a coefficient a tenth its size.
pub fn random(like: &Factors, random: &mut Pcg64) -> Result<Factors> {
    let mut draw = || -> f64 { StandardNormal.sample(random) };
    let mut start = like.clone();
    start.factors.iter_mut().for_each(|factor| factor.mapv_inplace(|_| draw()));
    if like.form == Decomposition::Tucker {
        start.core = ArrayD::from_shape_simple_fn(like.core.shape(), draw);
        start.factors = start
            .factors
            .into_iter()
            .map(|factor| Ok(linalg::qr(factor)?.0))
            .collect::<Result<_>>()?;
    }
    let scale = 0.1 * norm(&like.coef()?)
        / norm(&tucker_expand(start.core.view(), &views(&start.factors))?);
    match like.form {
        Decomposition::Tucker => start.core *= scale,
        Decomposition::Cp => start.factors[0] *= scale,
    }
    Ok(start)
}
