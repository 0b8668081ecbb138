//! Tests of all the edges between two networks together.

use ndarray::{Array1, Array2, Axis};

use super::null::share_at_least;
use crate::inference::tails::q_values;
use crate::runtime::error::{Result, ensure};

/// The test, by their sum of z², of the entries that join two networks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct NetworkTest {
    /// The quantile level.
    pub level: f64,
    /// Their labels, the lower first. They are equal for the entries within one network.
    pub networks: [usize; 2],
    /// How many entries were tested.
    pub entries: usize,
    /// The mean of their z values, which gives the direction.
    pub mean_z: f64,
    /// For this pair by itself.
    pub p: f64,
    /// The least false discovery rate, within the level, at which the pair is found.
    pub q: f64,
    /// Adjusted for all the pairs and levels.
    pub familywise_p: f64,
}

/// The network of each region, or nothing.
pub struct Networks<'a> {
    labels: &'a [usize],
    count: usize,
}

impl<'a> Networks<'a> {
    pub fn new(labels: Option<&'a [usize]>, shape: &[usize]) -> Result<Self> {
        let Some(labels) = labels else { return Ok(Self { labels: &[], count: 0 }) };
        ensure!(
            shape == [labels.len(); 2],
            "networks needs square matrices and a label for each of their rows, but has {} for observations of shape {shape:?}",
            labels.len()
        );
        let count = labels.iter().max().map_or(0, |largest| largest.saturating_add(1));
        ensure!(count <= labels.len(), "networks must be numbered from zero, without gaps");
        Ok(Self { labels, count })
    }

    pub fn pairs(&self) -> usize {
        self.count * (self.count + 1) / 2
    }

    /// The number of the pair that each of these flat positions joins.
    pub fn pairs_of(&self, positions: &[usize]) -> Vec<usize> {
        let size = self.labels.len();
        let pair = |flat: &usize| {
            let (a, b) = (self.labels[flat / size], self.labels[flat % size]);
            a.min(b) * (2 * self.count - a.min(b) - 1) / 2 + a.max(b)
        };
        positions.iter().filter(|_| size > 0).map(pair).collect()
    }

    /// `sums` holds for each level the sums of z² by pair and draw. `z` has a row for each level,
    /// and a column for each of the tested `positions`.
    pub fn tests(
        &self,
        levels: &[f64],
        sums: &[Array2<f64>],
        positions: &[usize],
        z: &Array2<f64>,
    ) -> Vec<NetworkTest> {
        let mut members = vec![Vec::new(); self.pairs()];
        self.pairs_of(positions)
            .into_iter()
            .enumerate()
            .for_each(|(entry, pair)| members[pair].push(entry));
        let labels = (0..self.count).flat_map(|a| (a..self.count).map(move |b| [a, b]));
        let pairs = Vec::from_iter(
            labels.zip(members).enumerate().filter(|(_, (_, members))| !members.is_empty()),
        );

        let (mut tests, mut observed) = (Vec::new(), Vec::new());
        let mut largest = Array1::from_elem(sums[0].ncols(), f64::NEG_INFINITY);
        for ((&level, sums), z) in levels.iter().zip(sums).zip(z.outer_iter()) {
            let first = tests.len();
            for (pair, (networks, members)) in &pairs {
                let sums = sums.row(*pair).to_owned();
                let deviates = comparable(&sums);
                largest
                    .zip_mut_with(&deviates, |largest, &deviate| *largest = largest.max(deviate));
                observed.push(deviates[0]);
                let (entries, p) = (members.len(), share_at_least(&sums)(sums[0]));
                let mean_z = z.select(Axis(0), members).sum() / entries as f64;
                tests.push(NetworkTest {
                    level,
                    networks: *networks,
                    entries,
                    mean_z,
                    p,
                    q: 1.0,
                    familywise_p: 1.0,
                });
            }
            let q = q_values(&Vec::from_iter(tests[first..].iter().map(|test| test.p)));
            tests[first..].iter_mut().zip(q).for_each(|(test, q)| test.q = q);
        }
        let familywise = share_at_least(&largest);
        tests
            .iter_mut()
            .zip(observed)
            .for_each(|(test, deviate)| test.familywise_p = familywise(deviate));
        tests
    }
}

/// Puts sums of any number of squares on one scale. Their cube roots are nearly normal (Wilson and
/// Hilferty), and are standardised over the draws.
fn comparable(sums: &Array1<f64>) -> Array1<f64> {
    let roots = sums.mapv(f64::cbrt);
    (&roots - roots.sum() / roots.len() as f64) / roots.std(0.0).max(f64::MIN_POSITIVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_numbered_along_the_upper_triangle_whichever_way_an_edge_points() -> Result<()> {
        let networks = Networks::new(Some(&[2, 0, 1]), &[3, 3])?;
        assert_eq!(networks.pairs_of(&Vec::from_iter(0..9)), [5, 2, 4, 2, 0, 1, 4, 1, 3]);
        Ok(())
    }
}
