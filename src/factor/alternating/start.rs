//! Starting points for the sweeps.

use ndarray::{Array2, ArrayD, Axis, Dimension};
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64;

use super::factors::{Decomposition, Factors};
use crate::factor::fit::Fit;
use crate::linalg::tensor::{tucker_expand, tucker_project, unfold, views};
use crate::linalg::{self, vector::norm};
use crate::runtime::error::Result;

/// A partial fit, rotated so that its core is as nearly diagonal as it can be.
pub fn from_partial(fit: &Fit, form: Decomposition, rank: usize) -> Result<Factors> {
    let mut start = from_tensor(&fit.core, form, fit.core.shape(), rank)?;
    start.factors =
        fit.factors.iter().zip(&start.factors).map(|(outer, inner)| outer.dot(inner)).collect();
    Ok(start)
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
        let gram = linalg::gram(unfold(tensor.view(), mode)?.view());
        Ok(linalg::leading_eigenvectors(gram, count)?.reversed_axes())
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
