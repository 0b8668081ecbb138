//! Times a default fit through Rust, for `python -m benches.speed`. The arguments are an estimator's
//! name, a file with the doubles of `X` and then of `y`, and the shape of `X`.
//!
//! It prints the best seconds. With the feature `ledger`, a line for each kernel follows.

use std::error::Error;
use std::time::Instant;

use ndarray::{ArrayView, ArrayView1};
use quantensor::named::{Estimator, Parameters};
use quantensor::{Control, Data, Split};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().filter(|word| word != "--bench").collect();
    let [_, name, file, shape @ ..] = &arguments[..] else { return Ok(()) };
    let shape = shape.iter().map(|length| length.parse()).collect::<Result<Vec<usize>, _>>()?;
    let values: Vec<f64> =
        std::fs::read(file)?.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
    let (x, y) = values.split_at(shape.iter().product());
    let (x, y) = (ArrayView::from_shape(shape, x)?, ArrayView1::from(y));
    let (estimator, splits) =
        (Estimator::new(name, &mut Parameters::default())?, Split::k_fold(y.len(), 5)?);

    let (mut fastest, mut report, all) = (f64::INFINITY, Vec::<String>::new(), Instant::now());
    while all.elapsed().as_secs() < 1 {
        let start = Instant::now();
        estimator.fit(&Data::new(x.view(), y, None, None)?, &splits, &Control::default())?;
        let (seconds, kernels) = (start.elapsed().as_secs_f64(), kernels());
        if seconds < fastest {
            (fastest, report) = (seconds, kernels);
        }
    }
    println!("{fastest}\n{}", report.join("\n"));
    Ok(())
}

fn kernels() -> Vec<String> {
    #[cfg(feature = "ledger")]
    return (quantensor::take_ledger().into_iter())
        .map(|((kernel, bytes), (seconds, work))| format!("{kernel},{bytes},{seconds},{work}"))
        .collect();
    #[cfg(not(feature = "ledger"))]
    Vec::new()
}
