//! The weighted lasso and the ridge, which act on each coordinate alone.

use ndarray::{Array1, Zip};

/// Moves `value` towards zero by `level`, stopping there.
#[inline]
pub fn soft_threshold(value: f64, level: f64) -> f64 {
    value - value.max(-level).min(level)
}

/// `Σ l1[j] |θ[j]| + ridge ‖θ‖² / 2`.
#[derive(Debug, Clone)]
pub struct Entrywise {
    pub l1: Array1<f64>,
    pub ridge: f64,
}

impl Entrywise {
    pub fn is_zero(&self) -> bool {
        self.ridge == 0.0 && self.l1.iter().all(|&weight| weight == 0.0)
    }

    pub fn value(&self, coef: &Array1<f64>) -> f64 {
        Zip::from(coef)
            .and(&self.l1)
            .fold(0.0, |sum, &c, &l1| sum + l1 * c.abs() + self.ridge * c * c / 2.0)
    }

    /// `argmin_θ step · penalty(θ) + ‖θ − v‖² / 2`.
    pub fn prox(&self, v: &Array1<f64>, step: f64) -> Array1<f64> {
        let shrink = 1.0 / (1.0 + step * self.ridge);
        Zip::from(v).and(&self.l1).map_collect(|&v, &l1| shrink * soft_threshold(v, step * l1))
    }

    /// The part of `gradient` that no subgradient of the lasso can account for.
    pub fn excess(&self, gradient: &Array1<f64>) -> Array1<f64> {
        Zip::from(gradient).and(&self.l1).map_collect(|&g, &l1| soft_threshold(g, l1))
    }

    /// The dual norm of the lasso: `max |gradient[j]| / l1[j]`, with 0 / 0 passed over.
    pub fn dual_norm(&self, gradient: &Array1<f64>) -> f64 {
        Zip::from(gradient).and(&self.l1).fold(0.0, |largest: f64, g, l1| largest.max(g.abs() / l1))
    }
}
