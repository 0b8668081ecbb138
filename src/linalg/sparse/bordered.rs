//! The factorisation of `[D B; Bᵀ C]`, where `D` is diagonal, `B` is sparse, and the Schur
//! complement `C − Bᵀ D⁻¹ B` is held in full.
//!
//! The dummies of one factor make such a `D`. Crossed factors fill the rest in under any ordering,
//! and a dense factorisation then runs about three times as fast as a supernodal one.

use std::ops::Range;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::{
    LdltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::linalg::cholesky::ldlt::solve::solve_in_place_with_conj;
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, MatMut, MatRef, Par};

use super::Sparse;

/// The longest run of unknowns that are not coupled to each other. `upper` is the pattern of the
/// upper triangle, with the diagonal last in each column.
pub fn longest_diagonal_block(upper: SymbolicSparseColMatRef<usize>) -> Range<usize> {
    let (mut longest, mut start) = (0..0, 0);
    for j in 0..upper.ncols() {
        if let [.., nearest, _] = upper.row_idx_of_col_raw(j) {
            start = start.max(nearest + 1);
        }
        if j + 1 - start > longest.len() {
            longest = start..j + 1;
        }
    }
    longest
}

pub struct Bordered {
    /// The unknowns of `D`. The others keep their order.
    block: Range<usize>,
    inverse_pivots: Vec<f64>,
    border: Sparse,
    /// The Schur complement's unit lower factor by columns, with its pivots on the diagonal.
    schur: Vec<f64>,
}

impl Bordered {
    /// Factorises the matrix with this `upper` triangle. `None` if a pivot is not finite.
    pub fn new(
        upper: SparseColMatRef<usize, f64>,
        block: Range<usize>,
        regularisation: LdltRegularization<f64>,
    ) -> Option<Self> {
        let (size, Range { start, end }) = (upper.ncols() - block.len(), block.clone());
        let column = |j| upper.row_idx_of_col(j).zip(upper.val_of_col(j).iter().copied());
        let within =
            |j| column(j).filter(|(k, _)| block.contains(k)).map(|(k, value)| (k - start, value));
        let earlier = block.clone().map(|j| column(j).take_while(|&(k, _)| k < start));
        let later = Sparse::from_rows(block.len(), (end..upper.ncols()).map(within));
        let border = Sparse::from_rows(start, earlier).beside(&later.transposed());

        let inverse = |j| {
            let mut pivot = *upper.val_of_col(j).last()?;
            if pivot <= regularisation.dynamic_regularization_epsilon {
                pivot = regularisation.dynamic_regularization_delta;
            }
            pivot.is_finite().then(|| pivot.recip())
        };
        let inverse_pivots = block.clone().map(inverse).collect::<Option<Vec<_>>>()?;

        let mut schur = vec![0.0; size * size];
        let place = |j: usize| if j < start { j } else { j - block.len() };
        for j in (0..start).chain(end..upper.ncols()) {
            for (k, value) in column(j).filter(|(k, _)| !block.contains(k)) {
                schur[place(k) * size + place(j)] = value;
            }
        }
        for (row, inverse) in border.rows().zip(&inverse_pivots) {
            for (skipped, (k, first)) in row.clone().enumerate() {
                let (below, factor) = (&mut schur[k * size..][..size], first * inverse);
                row.clone().skip(skipped).for_each(|(j, second)| below[j] -= factor * second);
            }
        }
        let mut work =
            MemBuffer::new(cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default()));
        let (lower, work) =
            (MatMut::from_column_major_slice_mut(&mut schur, size, size), MemStack::new(&mut work));
        let signs = regularisation.dynamic_regularization_signs.map(|signs| &signs[..size]);
        let regularisation =
            LdltRegularization { dynamic_regularization_signs: signs, ..regularisation };
        cholesky_in_place(lower, regularisation, Par::Seq, work, Default::default()).ok()?;
        Some(Self { block, inverse_pivots, border, schur })
    }

    /// Replaces the right-hand sides, which lie end to end, by the solutions.
    pub fn solve(&self, sides: &mut [f64]) {
        let (size, Range { start, end }) = (self.border.ncols(), self.block.clone());
        let length = (size + self.block.len()).max(1);
        let (count, mut others) = (sides.len() / length, Vec::new());
        for (k, side) in sides.chunks(length).enumerate() {
            others.extend(side[..start].iter().chain(&side[end..]));
            let (others, own) = (&mut others[k * size..], &side[start..end]);
            for ((row, inverse), own) in self.border.rows().zip(&self.inverse_pivots).zip(own) {
                row.for_each(|(j, value)| others[j] -= value * (inverse * own));
            }
        }
        let lower = MatRef::from_column_major_slice(&self.schur, size, size);
        solve_in_place_with_conj(
            lower,
            lower.diagonal(),
            Conj::No,
            MatMut::from_column_major_slice_mut(&mut others, size, count),
            Par::Seq,
            MemStack::new(&mut []),
        );
        for (k, side) in sides.chunks_mut(length).enumerate() {
            let others = &others[k * size..][..size];
            side[..start].copy_from_slice(&others[..start]);
            side[end..].copy_from_slice(&others[start..]);
            let own = &mut side[start..end];
            for ((row, inverse), own) in self.border.rows().zip(&self.inverse_pivots).zip(own) {
                *own = inverse * row.fold(*own, |rest, (j, value)| rest - value * others[j]);
            }
        }
    }
}
