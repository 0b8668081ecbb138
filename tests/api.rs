//! The crate as Rust programs call it.

use ndarray::{Array1, Array2, Array3, array};
use quantensor::convex::{self, Method, Settings, Strengths, Structure};
use quantensor::{Control, Data, Error, Loss, prox};

fn unpenalised(data: &Data, quantile: f64, control: &Control) -> quantensor::Result<convex::Fit> {
    let (settings, method) = (Settings::new(Structure::Linear), Method::default());
    Ok(convex::fit(data, &[Loss::Check(quantile)], Strengths::NONE, &settings, &method, control)?
        .remove(0))
}

#[test]
fn a_line_is_the_best_of_those_through_two_points() {
    let x = Array2::from_shape_fn((25, 1), |(i, _)| (1.7 * i as f64).sin());
    let y = Array1::from_shape_fn(25, |i| x[[i, 0]] + (i as f64).powi(2).cos());
    let loss_through = |a: usize, b: usize| {
        let slope = (y[b] - y[a]) / (x[[b, 0]] - x[[a, 0]]);
        let residuals = &y - y[a] - (&x.column(0) - x[[a, 0]]) * slope;
        residuals.mapv(|r| (0.3 * r).max(-0.7 * r)).sum() / 25.0
    };
    let pairs = (0..25).flat_map(|a| (0..a).map(move |b| (a, b)));
    let optimum = pairs.map(|(a, b)| loss_through(a, b)).fold(f64::INFINITY, f64::min);

    let data = Data::new(x.view(), y.view(), None, None).unwrap();
    assert!(
        (unpenalised(&data, 0.3, &Control::default()).unwrap().objective - optimum).abs() < 1e-14
    );
}

#[test]
fn singular_values_are_thresholded() {
    // The rows are orthogonal, with lengths 5 and 1.
    let shrunk =
        prox::singular_value_threshold(array![[3.0, 4.0, 0.0], [0.0, 0.0, 1.0]].view(), 2.5);
    assert!((shrunk.unwrap() - array![[1.5, 2.0, 0.0], [0.0, 0.0, 0.0]]).abs().sum() < 1e-14);
}

#[test]
fn bad_input_is_an_error() {
    let (x, y) = (array![[1.0_f32], [f32::NAN]], array![1.0, 2.0]);
    let outcome =
        unpenalised(&Data::new(x.view(), y.view(), None, None).unwrap(), 0.5, &Control::default());
    assert_eq!(outcome.unwrap_err(), Error::Invalid("X contains NaN at [1, 0]".into()));
}

#[test]
fn a_call_can_be_cancelled() {
    let x = Array3::from_shape_fn((200, 20, 20), |(i, j, k)| {
        ((i * i + 20 * j + k) as f64).powi(2).sin()
    });
    let y = Array1::from_shape_fn(200, |i| (i as f64).cos());
    let data = Data::new(x.view(), y.view(), None, None).unwrap();
    let losses: Vec<Loss> = (1..1000).map(|k| Loss::Check(f64::from(k) / 1000.0)).collect();
    let (settings, control) =
        (Settings::new(Structure::Tensor), Control::new(2).interruptible(&|_| true));
    let outcome =
        convex::fit(&data, &losses, Strengths::default(), &settings, &Method::default(), &control);
    assert_eq!(outcome.unwrap_err(), Error::Cancelled);
}
