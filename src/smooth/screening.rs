//! Score tests that tell which of the absent terms are worth a trial.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::expansion::Term;
use super::grid::Grid;
use super::prior::Prior;
use crate::linalg::{self, vector::flat};
use crate::model::smooth::Pair;
use crate::runtime::control::Control;
use crate::runtime::error::Result;

/// The frequencies of each variable that the test of a surface looks at.
const FREQUENCIES: usize = 8;
/// The decays that each test tries: of a smooth term, and of a rough one.
const DECAYS: [f64; 2] = [3.0, 1.0];
/// The least ratio of signal to noise that a term's first coefficient is given for its trial.
const TRIAL_SIGNAL: f64 = 4.0;
/// The score that a term needs for a trial if very many categories or rows make that slow. Others
/// get one anyway, since the test understates a term that is correlated with those in the fit.
const COSTLY_TRIAL: f64 = 2.0;
const MANY_ROWS: usize = 50_000;

/// The `count` most promising of `pairs`, each with a prior to start from.
///
/// `slopes` holds each row's derivative of the log likelihood by its fitted value.
pub fn screen(
    grid: &Grid,
    pairs: Vec<Pair>,
    slopes: &Array1<f64>,
    count: usize,
    control: &Control,
) -> Result<Vec<Term>> {
    let moments = Vec::from_iter(slopes.iter().map(|&slope| [slope, slope * slope]));
    let squares = Vec::from_iter(grid.axes.iter().map(|axis| axis.basis.functions.pow2()));
    let one = Array2::ones((1, 1));
    let test = |pair: Pair| {
        control.check()?;
        let [first, second] = grid.bases(pair);
        let seen = [[first, second], [second, first]].map(|[own, other]| {
            let most = FREQUENCIES.max(FREQUENCIES.pow(2) / other.len());
            own.roughness.partition_point(|&roughness| roughness < (most as f64 + 0.5).ln())
        });
        let mut sums = vec![[0.0; 2]; grid.shape(pair).iter().product()];
        grid.for_each_cell(pair, &moments, |cell, [slope, square]| {
            sums[cell] = [sums[cell][0] + slope, sums[cell][1] + square];
        });
        let project = |down: &Array2<f64>, across: &Array2<f64>, moment: usize| {
            let sums = ArrayView2::from_shape((sums.len(), 2), sums.as_flattened()).expect("pairs");
            let table = sums
                .index_axis(Axis(1), moment)
                .to_owned()
                .into_shape_with_order(grid.shape(pair))
                .expect("one for each cell");
            linalg::multiply(
                &linalg::multiply(&down.slice(s![..seen[0], ..]), &table),
                &across.slice(s![..seen[1], ..]).t(),
            )
        };
        let scores = project(&first.functions, &second.functions, 0);
        let variances =
            project(&squares[pair.0], pair.1.map_or(&one, |second| &squares[second]), 1);
        let [smooth, rough] = DECAYS.map(|decay| {
            let damp = |roughness: &[f64]| {
                Vec::from_iter(roughness.iter().map(|own| (-decay * own).exp()))
            };
            let (down, across) =
                (damp(&first.roughness[..seen[0]]), damp(&second.roughness[..seen[1]]));
            let shape = down.iter().flat_map(|down| across.iter().map(move |across| down * across));
            let (mut excess, mut information, mut largest) =
                (0.0, f64::MIN_POSITIVE, f64::MIN_POSITIVE);
            for ((shape, score), variance) in shape.zip(flat(&scores)).zip(flat(&variances)) {
                excess += shape * (score * score - variance);
                information += (shape * variance).powi(2);
                largest = largest.max(shape * variance);
            }
            // The moment estimate of the amplitude, but enough for the trial to see the term.
            let amplitude = (excess / information).max(TRIAL_SIGNAL / largest);
            (excess / (2.0 * information).sqrt(), amplitude, largest)
        });
        let prior = if rough.0 > smooth.0 + 3.0 {
            Prior { amplitude: rough.1, decay: [1.5; 2] }
        } else {
            Prior::usual(smooth.1)
        };
        // A product that is zero on every row, as of two dummies of one factor, has nothing to fit.
        let score = smooth.0.max(rough.0 - 1.0);
        let cheap = seen[0].max(seen[1]) <= FREQUENCIES.pow(2) && grid.rows <= MANY_ROWS;
        Ok((smooth.2 > 1e-100 && (cheap || score > COSTLY_TRIAL))
            .then(|| (score, Term::new(pair, prior))))
    };
    let mut tested: Vec<(f64, Term)> = control.map(pairs, test)?.into_iter().flatten().collect();
    tested.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(tested.into_iter().take(count).map(|(_, term)| term).collect())
}
