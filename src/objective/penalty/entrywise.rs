//! The weighted lasso and the ridge, which act on each coordinate alone.

use ndarray::{Array1, Zip};

/// Moves `value` towards zero by `threshold`, stopping there.
#[inline]
pub fn soft_threshold(value: f64, threshold: f64) -> f64 {
    value - value.max(-threshold).min(threshold)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objective::testing::normal;
    use ndarray::array;

    #[test]
    fn the_proximal_point_moves_by_a_subgradient() {
        let (penalty, v) = (Entrywise { l1: normal(40, 0).abs(), ridge: 0.7 }, normal(40, 1));
        let point = penalty.prox(&v, 0.8);
        assert!(point.iter().any(|&c| c == 0.0) && point.iter().any(|&c| c != 0.0));
        let slopes = (&v - &point) / 0.8 - &point * 0.7;
        Zip::from(&point).and(&slopes).and(&penalty.l1).for_each(|&c, slope, &l1| {
            assert!(if c == 0.0 {
                slope.abs() <= l1
            } else {
                (slope - l1 * c.signum()).abs() < 1e-14
            });
        });
    }

    #[test]
    fn a_free_coordinate_allows_no_gradient() {
        let penalty = Entrywise { l1: array![2.0, 0.0, 0.5], ridge: 0.0 };
        assert_eq!(penalty.dual_norm(&array![-6.0, 0.0, 1.0]), 3.0);
        assert_eq!(penalty.dual_norm(&array![-6.0, 1e-9, 1.0]), f64::INFINITY);
    }
}
