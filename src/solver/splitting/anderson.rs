//! Anderson's acceleration: the mix of the last few states whose steps most
//! nearly cancel. It cuts short the slow, straight drift that ends a long run.

use std::collections::VecDeque;

use ndarray::{Array1, Array2};

use crate::linalg::Cholesky;
use crate::linalg::vector::norm;

/// The most earlier steps in a mix.
const MEMORY: usize = 8;
/// The ridge on their shares, over the squared length of the latest step. It limits the leap where
/// the steps barely differ.
const RIDGE: f64 = 1e-3;

/// A state, and the step that led to it in the metric. Or the difference between two such.
#[derive(Clone)]
struct Move {
    end: Array1<f64>,
    step: Array1<f64>,
}

pub struct Anderson {
    /// What each entry of a step is multiplied by, before its length is taken.
    metric: Array1<f64>,
    /// Where the step now under way began.
    start: Array1<f64>,
    last: Option<Move>,
    changes: VecDeque<Move>,
}

impl Anderson {
    pub fn new(start: Array1<f64>, metric: Array1<f64>) -> Self {
        Self { metric, start, last: None, changes: VecDeque::new() }
    }

    /// Given where a step has ended, the state from which to take the next.
    pub fn next(&mut self, end: Array1<f64>) -> &Array1<f64> {
        let now = Move { step: (&end - &self.start) * &self.metric, end };
        self.start = match self.last.replace(now.clone()) {
            None => now.end,
            // Plain steps never lengthen, so the last mix was a mistake.
            Some(last) if !self.changes.is_empty() && norm(&now.step) > norm(&last.step) => {
                (self.last, self.changes) = (None, VecDeque::new());
                last.end
            }
            Some(last) => {
                let change = Move { end: &now.end - last.end, step: &now.step - last.step };
                self.changes.push_front(change);
                self.changes.truncate(MEMORY);
                self.mix(now)
            }
        };
        &self.start
    }

    /// The shares minimise `‖step − Σ share_k change_k‖²`, with the ridge.
    fn mix(&self, Move { mut end, step }: Move) -> Array1<f64> {
        let changes = &self.changes;
        let product = |(i, j): (usize, usize)| {
            if i <= j { changes[i].step.dot(&changes[j].step) } else { 0.0 }
        };
        let mut gram = Array2::from_shape_fn((changes.len(), changes.len()), product);
        let ridge = RIDGE * step.dot(&step) + 1e-10 * gram.diag().sum();
        gram.diag_mut().mapv_inplace(|square| square + ridge);
        let products = changes.iter().map(|change| change.step.dot(&step)).collect();
        let shares = Cholesky::new(gram).map(|factor| factor.solve(products)).unwrap_or_default();
        changes.iter().zip(shares).for_each(|(change, share)| end.scaled_add(-share, &change.end));
        end
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;
    use crate::objective::testing::assert_close;

    #[test]
    fn a_slow_contraction_soon_reaches_its_fixed_point() {
        crate::linalg::ready().unwrap();
        let (rates, fixed) = (array![0.95, 0.9, -0.5], array![1.0, -2.0, 3.0]);
        let mut state = Array1::zeros(3);
        let mut anderson = Anderson::new(state.clone(), array![1.0, 2.0, 0.5]);
        // Plain steps would leave a third of the first error.
        for _ in 0..20 {
            state = anderson.next((state - &fixed) * &rates + &fixed).clone();
        }
        assert_close(&state, &fixed, 1e-6);
    }
}
