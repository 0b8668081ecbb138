//! Which terms add enough to the evidence to stay.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::evidence::Posterior;
use super::expansion::Expansion;
use crate::linalg::{self, Cholesky};

/// The log evidence that one kind of term must add.
#[derive(Clone, Copy)]
pub struct Price {
    pub each: f64,
    /// What the strongest pays on top.
    pub first: f64,
    /// How many were screened.
    pub screened: usize,
}

impl Price {
    /// The best of many useless terms looks good by chance, so the strongest pays for the whole
    /// search. Each that is real makes others likelier (Scott and Berger, 2010).
    fn log_odds(&self, rank: usize) -> f64 {
        (self.screened.saturating_sub(rank) as f64 / (rank + 1) as f64).max(1.0).ln()
    }

    fn at(&self, rank: usize) -> f64 {
        self.each + self.log_odds(rank) + self.first * f64::from(rank == 0)
    }
}

/// For curves, and for surfaces.
#[derive(Clone, Copy)]
pub struct Prices(pub [Price; 2]);

impl Prices {
    /// A term that is picked from many takes more of the noise than its coefficients would. One
    /// that is there by chance takes about twice its log odds and a real one nothing, so each is
    /// charged the mean. Without this, chance terms lower the noise and let in more.
    pub fn freedom_of_choice(&self, expansion: &Expansion) -> f64 {
        let mut counts = [0; 2];
        let spent = expansion.terms.iter().filter(|term| !term.pooled).map(|term| {
            let kind = usize::from(term.pair.1.is_some());
            counts[kind] += 1;
            self.0[kind].log_odds(counts[kind] - 1)
        });
        spent.sum()
    }
}

/// A group of terms that share a prior.
struct Group {
    index: usize,
    kind: usize,
    block: Range<usize>,
    gain: f64,
}

/// The log evidence that some coefficients add: the log ratio of their prior to their posterior
/// density at zero (Dickey, 1971).
fn gain(mean: ArrayView1<f64>, covariance: Array2<f64>, prior: ArrayView1<f64>) -> f64 {
    // Only coefficients that are known to many digits have a singular covariance.
    let Some(factor) = Cholesky::new(covariance) else { return f32::MAX.into() };
    let distance = factor.solve(mean.to_owned()).dot(&mean);
    (distance + (factor.into_upper().diag().pow2() / prior).ln().sum()) / 2.0
}

/// The positions of the groups that do not earn this `share` of their price.
pub fn unpaid(
    posterior: &Posterior,
    expansion: &Expansion,
    prices: Prices,
    share: f64,
) -> Vec<usize> {
    let Posterior { mean, root, prior_variances } = posterior;
    let mut groups =
        Vec::from_iter(expansion.groups().enumerate().map(|(index, (terms, block))| {
            let (own, covariance) =
                (s![block.clone()], linalg::gram(root.slice(s![block.clone(), block.start..])));
            let gain = gain(mean.slice(own), covariance, prior_variances.slice(own));
            Group { index, kind: usize::from(terms[0].pair.1.is_some()), block, gain }
        }));
    groups.sort_by(|a, b| b.gain.total_cmp(&a.gain));

    // Of each kind, the strongest groups that together have the largest surplus pay.
    let (mut doubtful, mut paying) = (Vec::new(), [0; 2]);
    for (kind, price) in prices.0.iter().enumerate() {
        let (ranked, mut surplus) = (groups.iter().filter(|group| group.kind == kind), 0.0);
        for (rank, group) in ranked.clone().enumerate() {
            surplus += group.gain - share * price.at(rank);
            if surplus > 0.0 {
                (paying[kind], surplus) = (rank + 1, 0.0);
            }
        }
        doubtful.extend(ranked.skip(paying[kind]));
    }
    doubtful.sort_by(|a, b| a.gain.total_cmp(&b.gain));
    eliminate(posterior, &doubtful, |kind, gain| {
        let pays = gain > share * prices.0[kind].at(paying[kind]);
        paying[kind] += usize::from(pays);
        pays
    })
}

/// Drops the groups in turn, unless one `pays` once those before it are gone. Of two that stand in
/// for each other neither seems needed, and this keeps the second.
fn eliminate(
    posterior: &Posterior,
    groups: &[&Group],
    mut pays: impl FnMut(usize, f64) -> bool,
) -> Vec<usize> {
    let order = Vec::from_iter(groups.iter().flat_map(|group| group.block.clone()));
    let mut mean: Array1<f64> = posterior.mean.select(Axis(0), &order);
    let mut covariance =
        linalg::gram(linalg::row_major(posterior.root.select(Axis(0), &order)).view());
    let (mut dropped, mut end) = (Vec::new(), 0);
    for group in groups {
        let own = end..end + group.block.len();
        end = own.end;
        let inner = covariance.slice(s![own.clone(), own.clone()]).to_owned();
        let prior = posterior.prior_variances.slice(s![group.block.clone()]);
        if pays(group.kind, gain(mean.slice(s![own.clone()]), inner.clone(), prior)) {
            continue;
        }
        dropped.push(group.index);
        // The later coefficients, given that these are zero.
        let Some(precision) = linalg::inverse(inner) else { break };
        let cross = covariance.slice(s![end.., own.clone()]).to_owned();
        let slopes = linalg::multiply(&cross, &precision);
        let change = linalg::product(slopes.view(), &mean.slice(s![own]));
        mean.slice_mut(s![end..]).scaled_add(-1.0, &change);
        linalg::add_product(&mut covariance.slice_mut(s![end.., end..]), -1.0, &slopes, &cross.t());
    }
    dropped
}
