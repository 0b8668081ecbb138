//! The extension module `quantensor._core`: conversions only, and no numerics.

mod arrays;
mod convex;
mod factor;
mod model;
mod operators;
mod parameters;
mod runtime;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    runtime::bind_scipy(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    convex::register(module)?;
    factor::register(module)?;
    model::register(module)?;
    operators::register(module)
}
