//! A grid of penalties that grows while its best point lies on an edge.

use crate::objective::penalty::Alphas;

/// The most values that an axis grows to.
const LONGEST_AXIS: usize = 14;

/// The values of one penalty, from the largest down.
#[derive(Debug, Clone)]
pub struct Axis {
    pub values: Vec<f64>,
    /// The ratio of neighbouring values, if more may be added.
    ratio: Option<f64>,
}

impl Axis {
    pub fn given(values: &[f64]) -> Self {
        let mut values = values.to_vec();
        values.sort_by(|a, b| b.total_cmp(a));
        values.dedup();
        Self { values, ratio: None }
    }

    /// `count` values, each `ratio` times the next, with `centre` in their middle.
    pub fn around(centre: f64, (ratio, count): (f64, usize)) -> Self {
        let value = |k: usize| centre * ratio.powf((count - 1) as f64 / 2.0 - k as f64);
        Self { values: (0..count).map(value).collect(), ratio: Some(ratio) }
    }

    /// Adds a value beyond `best` if that is an end and `score` still falls towards it.
    fn extend(&mut self, best: f64, gain: f64, score: impl Fn(f64) -> f64) {
        let (Some(ratio), last) =
            (self.ratio.filter(|_| self.values.len() < LONGEST_AXIS), self.values.len() - 1)
        else {
            return;
        };
        let falls_from = |inner: usize| score(best) < score(self.values[inner]) * (1.0 - gain);
        if best == self.values[0] && falls_from(1) {
            self.values.insert(0, best * ratio);
        } else if best == self.values[last] && falls_from(last - 1) {
            self.values.push(best / ratio);
        }
    }
}

#[derive(Debug, Clone)]
pub struct Grid {
    pub nuclear: Axis,
    pub l1: Axis,
    pub l2: Axis,
}

impl Grid {
    /// One point.
    pub fn at(Alphas { nuclear, l1, l2 }: Alphas) -> Self {
        Self { nuclear: Axis::given(&[nuclear]), l1: Axis::given(&[l1]), l2: Axis::given(&[l2]) }
    }

    /// Every point, from the heaviest penalties on, winding so that each is next to the one before.
    pub fn points(&self) -> Vec<Alphas> {
        let mut points = Vec::new();
        for &l2 in &self.l2.values {
            for (row, &l1) in self.l1.values.iter().enumerate() {
                let start = points.len();
                points.extend(self.nuclear.values.iter().map(|&nuclear| Alphas {
                    nuclear,
                    l1,
                    l2,
                }));
                if row % 2 == 1 {
                    points[start..].reverse();
                }
            }
        }
        points
    }

    /// The point with the lowest score; of equals, the earliest.
    pub fn best(&self, score: impl Fn(Alphas) -> f64) -> Alphas {
        let points = self.points();
        points[crate::selection::candidates::best(points.iter().map(|&point| score(point)))]
    }

    /// The grid grown past each edge that holds the best point, and beats its neighbour by the share `gain`.
    pub fn extended(&self, gain: f64, score: impl Fn(Alphas) -> f64) -> Self {
        let (best, mut grid) = (self.best(&score), self.clone());
        grid.nuclear.extend(best.nuclear, gain, |nuclear| score(Alphas { nuclear, ..best }));
        grid.l1.extend(best.l1, gain, |l1| score(Alphas { l1, ..best }));
        grid.l2.extend(best.l2, gain, |l2| score(Alphas { l2, ..best }));
        grid
    }
}
