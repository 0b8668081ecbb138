//! Values as JSON.
//!
//! An array of numbers is `{"shape": [2, 3], "row_major": [...]}`. JSON has no numbers that are not
//! finite, so there they are the words of [`SPECIAL`]; a lone one is an array with no axes.

use std::cell::Cell;
use std::fmt::Formatter;

use ndarray::{ArrayD, ArrayViewD};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};

use crate::api::Value;

const ENTRIES: &str = "row_major";
const SPECIAL: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];
/// The most values outside arrays. Two bytes of text can ask for one, which takes a hundred.
const MOST_VALUES: usize = 1 << 22;
/// NumPy's limit.
const MOST_AXES: usize = 32;

pub fn write(value: &Value) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Written(value))
}

pub fn read(text: &[u8]) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_slice(text);
    let value = Reader(&Cell::new(0)).deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

/// One of an array's numbers.
struct Entry(f64);

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match SPECIAL.iter().find(|(_, own)| *own == self.0 || own.is_nan() && self.0.is_nan()) {
            Some((word, _)) => serializer.serialize_str(word),
            None => serializer.serialize_f64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryReader).map(Self)
    }
}

struct EntryReader;

impl Visitor<'_> for EntryReader {
    type Value = f64;

    fn expecting(&self, formatter: &mut Formatter) -> std::fmt::Result {
        formatter.write_str("a number")
    }

    fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
        Ok(number)
    }

    fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
        Ok(number as f64)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<f64, E> {
        let special = SPECIAL.iter().find(|(own, _)| *own == word);
        special.map(|&(_, number)| number).ok_or_else(|| E::custom("expected a number"))
    }
}

struct Written<'a>(&'a Value);

impl Serialize for Written<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Nothing => serializer.serialize_none(),
            &Value::Number(number) if number.is_finite() => serializer.serialize_f64(number),
            &Value::Number(number) => write_array(ndarray::aview0(&number).into_dyn(), serializer),
            Value::Flag(flag) => flag.serialize(serializer),
            Value::Count(count) => count.serialize(serializer),
            Value::Word(word) => word.serialize(serializer),
            Value::Array(array) => write_array(array.view(), serializer),
            Value::Counts(counts) => counts.serialize(serializer),
            Value::List(values) => serializer.collect_seq(values.iter().map(Written)),
            Value::Record(_) | Value::Object(_) => {
                serializer.collect_map(self.0.fields().map(|(name, value)| (name, Written(value))))
            }
        }
    }
}

fn write_array<S: Serializer>(array: ArrayViewD<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    let mut object = serializer.serialize_map(Some(2))?;
    object.serialize_entry("shape", array.shape())?;
    object.serialize_entry(ENTRIES, &Vec::from_iter(array.iter().copied().map(Entry)))?;
    object.end()
}

/// Reads a value, and counts those that it has read.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.0.replace(self.0.get() + 1) >= MOST_VALUES {
            return Err(de::Error::custom(format!("over {MOST_VALUES} values outside arrays")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut Formatter) -> std::fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nothing)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Flag(flag))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok((number as f64).into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(usize::try_from(number).map_or(Value::Number(number as f64), Value::Count))
    }

    fn visit_str<E>(self, word: &str) -> Result<Value, E> {
        Ok(word.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        while let Some(value) = items.next_element_seed(self)? {
            values.push(value);
        }
        Ok(Value::sequence(values))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (mut fields, mut entries) = (Vec::new(), None::<Vec<Entry>>);
        while let Some(name) = items.next_key::<String>()? {
            match name.as_str() {
                ENTRIES => entries = Some(items.next_value()?),
                _ => fields.push((name, items.next_value_seed(self)?)),
            }
        }
        let mut names = Vec::from_iter(fields.iter().map(|(name, _)| name));
        names.sort_unstable();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(de::Error::custom(format!("{:?} is given twice", pair[0])));
        }
        let object = Value::Object(fields);
        let Some(entries) = entries else { return Ok(object) };
        let shape = object.field("shape").counts().filter(|shape| shape.len() <= MOST_AXES);
        let entries = entries.into_iter().map(|Entry(number)| number).collect();
        let array = shape.and_then(|shape| ArrayD::from_shape_vec(shape, entries).ok());
        let array = array.ok_or_else(|| de::Error::custom("an array does not fill its shape"))?;
        Ok(if array.ndim() == 0 { array[[]].into() } else { array.into() })
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;

    #[test]
    fn every_kind_of_value_comes_back_exactly() {
        let values = Value::List(vec![
            Value::Nothing,
            Value::Flag(true),
            2.0.into(),
            2.into(),
            f64::NEG_INFINITY.into(),
            "größe \"a\"\n".into(),
            Value::Counts(vec![3, 1]),
            array![[0.1 + 0.2, 5e-324, f64::MAX], [-1.0 / 3.0, f64::INFINITY, 1e23]].into(),
            Array2::zeros((0, 4)).into(),
            Value::Object(vec![("shape".into(), Value::Counts(vec![2]))]),
        ]);
        assert_eq!(read(&write(&values).unwrap()).unwrap(), values);
    }

    #[test]
    fn text_that_would_exhaust_the_memory_or_the_stack_is_refused() {
        let huge = r#"{"shape": [4294967296, 4294967296], "row_major": []}"#.to_owned();
        for text in [huge, "[".repeat(100_000), format!("[{}0]", "0,".repeat(MOST_VALUES))] {
            assert!(read(text.as_bytes()).is_err());
        }
    }
}
