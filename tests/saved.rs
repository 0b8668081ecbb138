//! Model files from Rust. Nothing here fits a model, so no LAPACK is ever opened.

use ndarray::{Array2, ArrayD};
use quantensor::named::SavedModel;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

fn samples() -> [Vec<u8>; 4] {
    ["linear", "quadratic", "smooth", "tensor"]
        .map(|kind| std::fs::read(format!("tests/stored/version_1_{kind}.json")).unwrap())
}

/// Predicts one row of ones.
fn predict(model: &SavedModel) -> Array2<f64> {
    let shape = [vec![1], model.document().field("shape").counts().unwrap()].concat();
    let count = model.fits()[0].field("covariate_coef_").numbers().unwrap().len();
    model.predict(ArrayD::<f64>::ones(shape).view(), Some(Array2::ones((1, count)).view())).unwrap()
}

#[test]
fn a_file_is_written_as_it_was_read() {
    for text in samples() {
        let model = SavedModel::from_json(&text).unwrap();
        let [before, after] = [text, model.to_json().unwrap()]
            .map(|text| serde_json::from_slice::<Value>(&text).unwrap());
        assert_eq!(before, after);
    }
    let linear = SavedModel::from_json(&samples()[0]).unwrap();
    assert_eq!(linear.column_names("X").unwrap(), ["dose", "site[c]", "site[é]"]);
}

/// Replaces or removes a random part of the document.
fn damage(value: &mut Value, random: &mut Pcg64) {
    let index = random.random::<u32>() as usize;
    let deeper = random.random_bool(0.85);
    match value {
        Value::Array(items) if !items.is_empty() => {
            let index = index % items.len();
            if deeper { damage(&mut items[index], random) } else { drop(items.remove(index)) }
        }
        Value::Object(fields) if !fields.is_empty() && deeper => {
            // Most of a document lies in its fits.
            let any = fields.keys().nth(index % fields.len()).unwrap().clone();
            let name = if fields.contains_key("fits") && random.random() { "fits" } else { &any };
            damage(&mut fields[name], random);
        }
        _ => {
            let odd = json!([null, true, 0, 1, 2, -1, 1e308, u64::MAX, 1 << 20, "", "NaN", [], {}, [0], [[]], [0, 0],
                {"shape": [], "row_major": ["NaN"]}, {"shape": [0, 3], "row_major": []}, {"shape": [1], "row_major": [1]}]);
            *value = odd.as_array().unwrap().choose(random).unwrap().clone();
        }
    }
}

/// `FUZZ_ROUNDS` sets the number of files.
#[test]
fn a_damaged_file_is_refused_or_predicts_without_a_panic() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let (samples, mut random, mut accepted) = (samples(), Pcg64::seed_from_u64(0), 0);
    for round in 0..rounds {
        let mut text = samples.choose(&mut random).unwrap().clone();
        let place = random.random_range(0..text.len());
        match round % 4 {
            0 => text[place] = random.random(),
            1 => drop(text.drain(place..random.random_range(place..=text.len()))),
            _ => {
                let mut document = serde_json::from_slice(&text).unwrap();
                (0..round % 3 + 1).for_each(|_| damage(&mut document, &mut random));
                text = serde_json::to_vec(&document).unwrap();
            }
        }
        if let Ok(model) = SavedModel::from_json(&text) {
            assert_eq!(predict(&model).ncols(), model.losses().len());
            accepted += 1;
        }
    }
    assert!(accepted > rounds / 20 && accepted < rounds / 2, "{accepted} were accepted");
}
