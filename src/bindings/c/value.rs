//! Values as trees of plain structs, which C can build on its stack and walk without a call.

use std::any::Any;
use std::ffi::c_char;
use std::ptr::null;

use ndarray::{Array1, ArrayD, IxDyn};

use super::pointers::{Array, c_string, items, required, text, view};
use crate::api::Value;
use crate::linalg::row_major;
use crate::runtime::error::{Result, ensure};

/// Deeper trees are refused, and so are cycles.
const DEEPEST: usize = 128;

/// Which member of a `qt_value` holds it.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Kind {
    Nothing = 0,
    /// `number` is 0 or 1.
    Flag = 1,
    /// `number` is whole and not negative.
    Count = 2,
    Number = 3,
    /// `text`, in UTF-8.
    Word = 4,
    /// `array` has one axis, of whole numbers that are not negative.
    Counts = 5,
    Array = 6,
    /// `items`.
    List = 7,
    /// `items`, each with its `name`.
    Object = 8,
}

/// An argument or a result. Members that its kind does not use are ignored.
#[repr(C)]
pub struct Tree {
    pub kind: Kind,
    /// Its name in the object that holds it.
    pub name: *const c_char,
    pub number: f64,
    pub text: *const c_char,
    pub array: Array,
    pub items: *const Tree,
    /// The number of items.
    pub length: usize,
}

/// A copy of the caller's tree.
pub unsafe fn read_tree(tree: *const Tree) -> Result<Value> {
    // SAFETY: the contract covers the tree, and all that it points to.
    unsafe { read(required(tree.as_ref(), "a value")?, 0) }
}

unsafe fn read(tree: &Tree, depth: usize) -> Result<Value> {
    ensure!(depth < DEEPEST, "a value is nested more than {DEEPEST} deep");
    // SAFETY: the contract covers the members that the kind says are in use.
    let value = unsafe {
        let children = || Ok::<_, crate::Error>(items(tree.items, tree.length, "a value")?.iter());
        match tree.kind {
            Kind::Nothing => Value::Nothing,
            Kind::Flag => Value::Flag(tree.number != 0.0),
            Kind::Count | Kind::Number => Value::Number(tree.number),
            Kind::Word => Value::Word(text(tree.text)?),
            Kind::Counts | Kind::Array => {
                required(view::<IxDyn>(&tree.array, "a value")?, "a value")?.to_owned().into()
            }
            Kind::List => Value::sequence(
                children()?.map(|item| read(item, depth + 1)).collect::<Result<_>>()?,
            ),
            Kind::Object => {
                let field = |item: &Tree| Ok((text(item.name)?, read(item, depth + 1)?));
                Value::Object(children()?.map(field).collect::<Result<_>>()?)
            }
        }
    };
    // Numbers that are not the counts that they claim to be are left for their reader to refuse.
    Ok(
        match (
            tree.kind,
            matches!(tree.kind, Kind::Count | Kind::Counts).then(|| value.counts()).flatten(),
        ) {
            (Kind::Count, Some(counts)) => Value::Count(counts[0]),
            (_, Some(counts)) => Value::Counts(counts),
            (_, None) => value,
        },
    )
}

/// A tree with the memory that it points into. C sees only the first member.
#[repr(C)]
struct OwnedTree {
    root: Tree,
    writer: Writer,
}

struct Writer {
    column_major: bool,
    kept: Vec<Box<dyn Any>>,
}

impl Writer {
    fn keep<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        // Moving a vector leaves its items where they are.
        let address = items.as_ptr();
        self.kept.push(Box::new(items));
        address
    }

    fn text(&mut self, text: &str) -> *const c_char {
        self.keep(c_string(text).into_bytes_with_nul()).cast()
    }

    fn array(&mut self, array: ArrayD<f64>) -> Array {
        let (shape, column_major) = (array.shape().to_vec(), self.column_major);
        let ordered = row_major(if column_major { array.reversed_axes() } else { array });
        let (values, offset) = ordered.into_raw_vec_and_offset();
        let values = self.keep(values).wrapping_add(offset.unwrap_or(0));
        Array { values, ndim: shape.len(), shape: self.keep(shape), column_major }
    }

    fn tree(&mut self, value: Value) -> Tree {
        let array = Array { values: null(), ndim: 0, shape: null(), column_major: false };
        let empty = Tree {
            kind: Kind::Nothing,
            name: null(),
            number: 0.0,
            text: null(),
            array,
            items: null(),
            length: 0,
        };
        let (kind, children): (_, Vec<Tree>) = match value {
            Value::Nothing => return empty,
            Value::Flag(flag) => return Tree { kind: Kind::Flag, number: flag.into(), ..empty },
            Value::Count(count) => {
                return Tree { kind: Kind::Count, number: count as f64, ..empty };
            }
            Value::Number(number) => return Tree { kind: Kind::Number, number, ..empty },
            Value::Word(word) => return Tree { kind: Kind::Word, text: self.text(&word), ..empty },
            Value::Array(array) => {
                return Tree { kind: Kind::Array, array: self.array(array), ..empty };
            }
            Value::Counts(counts) => {
                let numbers = Array1::from_iter(counts.into_iter().map(|count| count as f64));
                return Tree { kind: Kind::Counts, array: self.array(numbers.into_dyn()), ..empty };
            }
            Value::List(values) => {
                (Kind::List, values.into_iter().map(|item| self.tree(item)).collect())
            }
            Value::Record(_) | Value::Object(_) => {
                let named =
                    |(name, item): (String, _)| Tree { name: self.text(&name), ..self.tree(item) };
                (Kind::Object, value.into_fields().into_iter().map(named).collect())
            }
        };
        Tree { kind, length: children.len(), items: self.keep(children), ..empty }
    }
}

/// A tree for the caller to free with [`qt_free_value`].
pub fn write_tree(value: Value, column_major: bool) -> *mut Tree {
    let mut writer = Writer { column_major, kept: Vec::new() };
    Box::into_raw(Box::new(OwnedTree { root: writer.tree(value), writer })).cast()
}

/// Frees a value that the library gave, with all its items. A null pointer is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn qt_free_value(value: *mut Tree) {
    if !value.is_null() {
        // SAFETY: by the contract it came from `write_tree`, where it begins an `OwnedTree`.
        drop(unsafe { Box::from_raw(value.cast::<OwnedTree>()) });
    }
}
