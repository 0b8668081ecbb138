//! Passes over `X` that several blocks of a sweep share.
//!
//! The last factor stays fixed while all the others have their turn, and the first while the last and
//! the core have theirs. So `X` is contracted with each once, and those blocks read what is left. A
//! sweep then reads `X` twice, whatever its order.

use ndarray::Array2;

use super::factors::Factors;
use super::tiles::Tiles;
use super::workspace::{Precision, Workspace};
use crate::factor::block::Features;
use crate::runtime::error::Result;

/// For one sweep: a mode, and the copy of `X` contracted along it.
#[derive(Default)]
pub struct Shared(Option<(usize, Tiles)>);

impl Shared {
    /// Those of the block with this `index`. The blocks must come in order.
    pub fn features(
        &mut self,
        factors: &Factors,
        index: usize,
        workspace: &Workspace,
    ) -> Result<Features> {
        let last = factors.factors.len() - 1;
        let (mode, readers) =
            if index < last { (last, last) } else { (0, factors.blocks() - last) };
        let (factor, tiles) = (&factors.factors[mode], workspace.tiles(Precision::Single));
        let pays = readers > 1 && 2 * factor.ncols() <= factor.nrows();
        let Some(tiles) = tiles.filter(|_| pays) else {
            return factors.features(index, workspace, Precision::Single);
        };
        workspace.control.check()?;
        self.0.take_if(|(own, _)| *own != mode);
        let (_, left) = self.0.get_or_insert_with(|| (mode, tiles.contracted(mode, factor)));

        // The contracted mode has moved to the front, and its factor is now the identity.
        let turns = usize::from(mode == last);
        let (mut turned, mut axes) = (factors.clone(), Vec::from_iter(0..=last));
        axes.rotate_right(turns);
        turned.core = turned.core.permuted_axes(axes);
        turned.factors.rotate_right(turns);
        turned.factors[0] = Array2::eye(factor.ncols());
        Ok(match index > last {
            true => left.core_features(&turned.factors),
            false => left.factor_features(index + turns, turned.rest(index + turns)?.view()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Data;
    use crate::factor::alternating::Decomposition;
    use crate::linalg::vector::max_abs;
    use crate::objective::testing::{assert_close, normal};
    use crate::runtime::control::Control;

    #[test]
    fn each_block_gets_the_features_of_x_in_the_latest_factors() -> Result<()> {
        for (shape, ranks) in [(vec![7, 9], vec![2, 3]), (vec![6, 5, 9], vec![3, 4, 2])] {
            let (x, y) = (normal([&[21], &shape[..]].concat(), 0), normal(21, 1));
            let (data, control) = (Data::new(x.view(), y.view(), None, None)?, Control::default());
            let workspace = Workspace::new(&data, true, &control)?;
            let factors = shape.iter().zip(&ranks).map(|(&size, &rank)| normal((size, rank), 2));
            let (form, core) = (Decomposition::Tucker, normal(&ranks[..], 3));
            let (mut factors, mut shared) =
                (Factors { form, core, factors: factors.collect() }, Shared::default());
            for index in 0..factors.blocks() {
                let expected =
                    factors.features(index, &workspace, Precision::Double)?.by_observation();
                let found = shared.features(&factors, index, &workspace)?.by_observation();
                assert_close(&found, &expected, 1e-5 * max_abs(&expected));
                factors.accept(index, &normal(found.ncols(), 4))?;
            }
        }
        Ok(())
    }
}
