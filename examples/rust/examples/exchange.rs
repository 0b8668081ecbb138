//! Saves a model, or loads one from any language, and prints its predictions.
//! Usage: exchange write|read ESTIMATOR FILE

use ndarray::{Array1, ArrayD, array};
use quantensor::named::{Estimator, Parameters, SavedModel};
use quantensor::{Control, Data};

fn scatter(k: usize) -> f64 {
    ((k * k * 31 + k * 17) % 1009) as f64 / 1009.0 - 0.5
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [action, name, path] = &Vec::from_iter(std::env::args().skip(1))[..] else {
        return Err("usage: exchange write|read ESTIMATOR FILE".into());
    };
    let takes_tensors = name.starts_with("Sparse") || name.starts_with("Tucker");
    let shape = if takes_tensors { vec![200, 2, 2] } else { vec![200, 4] };
    let x = ArrayD::from_shape_vec(shape, (0..800).map(scatter).collect())?;
    let y = Array1::from_shape_fn(200, |i| {
        3.0 * scatter(4 * i) + 4.0 * scatter(4 * i + 1) * scatter(4 * i + 2) + scatter(7 * i + 3)
    });

    let model = if action == "write" {
        let parameters = Parameters([("quantile".into(), array![0.3, 0.7].into())].into());
        let data = Data::new(x.view(), y.view(), None, None)?;
        let estimator = Estimator::new(name, &mut parameters.clone())?;
        let fits = estimator.fit(&data, &[], &Control::default())?;
        let model = SavedModel::new(name, &parameters, fits)?;
        model.save(path)?;
        model
    } else {
        SavedModel::load(path)?
    };
    model.predict(x.view(), None)?.iter().for_each(|value| print!("{value:e} "));
    Ok(())
}
