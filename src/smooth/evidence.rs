//! Weighted least squares in which the evidence, or marginal likelihood, sets each term's prior and
//! decides which terms stay. It works on the Gram matrix, and never reads the rows.

use ndarray::{Array1, Array2, Axis, s};

use super::expansion::{Expansion, Term};
use super::prior::Estimate;
use super::pruning::{Prices, unpaid};
use crate::linalg::vector::{dot, flat};
use crate::linalg::{self, Cholesky};
use crate::runtime::control::Control;
use crate::runtime::error::{Error, Result};

/// A ridge, relative to the diagonal, that lets collinear columns be factorised.
const RIDGE: f64 = 1e-10;
/// Updates of the priors for each Gram matrix. Each costs a factorisation.
const UPDATES: usize = 5;
/// The least share of itself that the noise falls to in those updates, since a sketched Gram matrix
/// cannot tell a smaller one.
const NOISE_FALL: f64 = 0.05;
/// What the log evidence is charged for each prior, whose parameters were tuned to raise it.
const PRICE_OF_TUNING: f64 = 3.0;

/// The sufficient statistics of a response `z`, a design `Φ` and weights `W`.
pub struct Normal {
    /// `ΦᵀWΦ`.
    pub gram: Array2<f64>,
    /// `ΦᵀWz`.
    pub moments: Array1<f64>,
    /// `zᵀWz`.
    pub squares: f64,
    /// The effective number of rows.
    pub rows: f64,
    /// The variance of an error of weight one.
    pub noise: f64,
    /// The degrees of freedom of the latest fit, with those spent on choosing its terms.
    pub freedom: f64,
}

/// What the priors add to the diagonal of `gram`.
pub fn penalties(expansion: &Expansion, gram: &Array2<f64>, noise: f64) -> Array1<f64> {
    noise / expansion.variances()
        + gram.diag().mapv(|own| RIDGE * if own > 0.0 { own } else { 1.0 })
}

pub fn factorise(mut gram: Array2<f64>, penalties: &Array1<f64>) -> Result<Cholesky> {
    gram.diag_mut().scaled_add(1.0, penalties);
    Cholesky::new(gram)
        .ok_or_else(|| Error::Numerical("a smooth fit's Gram matrix is not positive".into()))
}

impl Normal {
    pub fn factorise(&self, expansion: &Expansion) -> Result<Cholesky> {
        factorise(self.gram.clone(), &penalties(expansion, &self.gram, self.noise))
    }

    /// The degrees of freedom that the errors keep, or a tenth of the rows if that is more.
    pub fn residual_freedom(&self) -> f64 {
        (self.rows - self.freedom).max(0.1 * self.rows)
    }

    /// Updates the priors and the noise, drops terms that do not pay, and leaves the posterior mean
    /// in `expansion`. With `settle`, it goes on until every term pays.
    pub fn maximise(
        &mut self,
        expansion: &mut Expansion,
        prices: Prices,
        settle: bool,
        control: &Control,
    ) -> Result<()> {
        let least_noise = self.noise * NOISE_FALL;
        for update in 0.. {
            control.check()?;
            let factor = self.factorise(expansion)?;
            let coef = factor.solve(self.moments.clone());
            expansion.set_coef(&coef);
            if update >= UPDATES && !settle {
                break;
            }
            let posterior = Posterior::new(factor, self.noise, coef, expansion.variances());
            // A new term's prior is only a guess, so the prices rise as it is updated.
            let share = ((update as f64 - 1.0) / (UPDATES - 2) as f64).min(1.0);
            let unpaid =
                if update > 0 { unpaid(&posterior, expansion, prices, share) } else { Vec::new() };
            if update >= UPDATES && unpaid.is_empty() {
                break;
            }
            self.freedom = posterior.update_priors(expansion)
                + prices.freedom_of_choice(expansion)
                + expansion.absorbed_len() as f64;
            let explained = posterior
                .mean
                .dot(&(&self.moments * 2.0 - linalg::product(self.gram.view(), &posterior.mean)));
            self.noise = ((self.squares - explained) / self.residual_freedom()).max(least_noise);
            self.remove(expansion, &unpaid);
        }
        Ok(())
    }

    /// With the noise at its best value, and up to a constant.
    pub fn log_evidence(&self, expansion: &Expansion) -> Result<f64> {
        let factor = self.factorise(expansion)?;
        let left = self.squares - factor.solve(self.moments.clone()).dot(&self.moments);
        let ratios = factor.into_upper().diag().pow2() * expansion.variances() / self.noise;
        let complexity = ratios.slice(s![expansion.free.nrows()..]).ln().sum();
        let misfit = self.rows * left.max(RIDGE * self.squares).ln();
        Ok(-(misfit + complexity) / 2.0 - PRICE_OF_TUNING * expansion.groups().count() as f64)
    }

    /// Drops the groups of terms at these positions.
    fn remove(&mut self, expansion: &mut Expansion, groups: &[usize]) {
        if groups.is_empty() {
            return;
        }
        let (mut kept, mut terms) = (Vec::from_iter(0..expansion.free.nrows()), Vec::new());
        for (_, (group, block)) in
            expansion.groups().enumerate().filter(|own| !groups.contains(&own.0))
        {
            kept.extend(block);
            terms.extend_from_slice(group);
        }
        self.gram = Array2::from_shape_fn([kept.len(); 2], |(i, j)| self.gram[[kept[i], kept[j]]]);
        self.moments = self.moments.select(Axis(0), &kept);
        expansion.terms = terms;
    }
}

pub struct Posterior {
    pub mean: Array1<f64>,
    /// Upper triangular. The covariance is `root rootᵀ`.
    pub root: Array2<f64>,
    pub prior_variances: Array1<f64>,
}

impl Posterior {
    fn new(factor: Cholesky, noise: f64, mean: Array1<f64>, prior_variances: Array1<f64>) -> Self {
        let mut root = factor.into_upper();
        linalg::invert_upper(root.view_mut());
        Self { mean, root: root * noise.sqrt(), prior_variances }
    }

    /// Returns the degrees of freedom of the fit.
    fn update_priors(&self, expansion: &mut Expansion) -> f64 {
        let variances = self.root.outer_iter().map(|row| dot(flat(&row), flat(&row)));
        let freedoms = Vec::from_iter(
            variances
                .zip(&self.prior_variances)
                .map(|(after, before)| (1.0 - after / before).max(0.0)),
        );
        let (grid, mut start) = (expansion.grid, expansion.free.nrows());
        for group in expansion.terms.chunk_by_mut(Term::shares_prior) {
            let coefficients = group.iter().flat_map(|term| term.roughness(grid).zip(&term.coef));
            let estimate = |((roughness, &mean), &freedom)| Estimate { roughness, mean, freedom };
            let estimates = Vec::from_iter(coefficients.zip(&freedoms[start..]).map(estimate));
            let mut prior = group[0].prior;
            prior.update(&estimates);
            group.iter_mut().for_each(|term| term.prior = prior);
            start += estimates.len();
        }
        freedoms.iter().sum()
    }
}
