//! When to measure the gap, which costs several iterations, and when to review the step sizes.

use crate::objective::problem::Stop;

/// A review needs this many iterations of movement to judge by.
const FEWEST_BETWEEN_REVIEWS: usize = 10;
/// Step sizes that suited another fit are trusted for at most this many iterations.
const LATEST_FIRST_REVIEW: usize = 30;
/// A check costs about this many iterations, so checking more often cannot pay.
const FEWEST_BETWEEN_CHECKS: usize = 5;
/// A check comes this much later than the gap is due to close, since one just too early is wasted.
const MARGIN: f64 = 1.1;

/// Reviews grow rare, so that the step sizes settle.
pub fn review_after(iteration: usize) -> usize {
    iteration + (iteration / 2).max(FEWEST_BETWEEN_REVIEWS)
}

pub struct Schedule<'a> {
    stop: Stop<'a>,
    next_check: usize,
    next_review: usize,
    /// The iteration and the gap at the last review.
    reviewed: (usize, f64),
}

impl<'a> Schedule<'a> {
    /// After a proof of `last` iterations the step sizes are already good, and the first reviews
    /// are skipped.
    pub fn new(stop: Stop<'a>, last: usize) -> Self {
        let first = review_after(0).max((last / 2).min(LATEST_FIRST_REVIEW));
        Self { stop, next_check: first, next_review: first, reviewed: (0, 1.0) }
    }

    pub fn is_check_due(&self, iteration: usize) -> bool {
        iteration == self.next_check.min(self.stop.max_iter)
    }

    /// Plans the next check for when the gap should close at its present pace, or for the next
    /// review if that is sooner. Returns whether a review is due now.
    pub fn record(&mut self, iteration: usize, gap: f64) -> bool {
        let pace = (self.reviewed.1 / gap).ln() / (iteration - self.reviewed.0) as f64;
        let review = iteration >= self.next_review;
        if review {
            (self.next_review, self.reviewed) = (review_after(iteration), (iteration, gap));
        }
        let mut wait = ((MARGIN * (gap / self.stop.tol).ln() / pace.max(1e-9)) as usize)
            .max(FEWEST_BETWEEN_CHECKS);
        // The gap does not fall evenly, and once it is near, any check may be the last.
        if gap < 3.0 * self.stop.tol {
            wait = wait.min((iteration / 15).max(8));
        }
        self.next_check = iteration.saturating_add(wait).min(self.next_review);
        review
    }
}
