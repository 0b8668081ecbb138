//! Fits an upper quantile to 8×6 matrices, and shows what a mistake looks like.
//! It prints the coefficients, a prediction, the message, and the seconds of one fit.

use std::time::Instant;

use ndarray::{Array1, Array3};
use quantensor::convex::{self, Method, Settings, Strengths, Structure};
use quantensor::{Control, Data, Loss};

/// Scattered numbers that every language computes alike.
fn scatter(k: usize) -> f64 {
    ((k * k * 31 + k * 17) % 1009) as f64 / 1009.0 - 0.5
}

fn main() -> quantensor::Result<()> {
    let x = Array3::from_shape_fn((300, 8, 6), |(i, j, k)| scatter(48 * i + 6 * j + k));
    let y = Array1::from_shape_fn(300, |i| 3.0 * x[[i, 0, 1]] + scatter(7 * i + 3));
    let (settings, method) = (Settings::new(Structure::Tensor), Method::default());
    let fit = |quantile| {
        let (data, losses) = (Data::new(x.view(), y.view(), None, None)?, [Loss::Check(quantile)]);
        convex::fit(&data, &losses, Strengths::default(), &settings, &method, &Control::default())
    };

    let model = fit(0.75)?.remove(0).model;
    model.coef.iter().for_each(|entry| print!("{entry:e} "));
    println!("{:e}", model.predict(x.view(), None)?[0]);

    let mut fastest = f64::INFINITY;
    for _ in 0..20 {
        let start = Instant::now();
        fit(0.75)?;
        fastest = fastest.min(start.elapsed().as_secs_f64());
    }
    println!("{}\n{fastest}", fit(75.0).unwrap_err());
    Ok(())
}
