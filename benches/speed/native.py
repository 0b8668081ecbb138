"""The main fits through Python and C beside Rust, and where the main solver's time goes."""

import ctypes
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import quantensor as qt

from benches.speed.problems import linear, quadratic, tensor
from benches.speed.race import Race, Races, size
from benches.timing import print_header, print_row, timed

TARGET = ["--quiet", "--target-dir", "target/capi"]


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def _borrow_lapack() -> None:
    os.environ["QUANTENSOR_LAPACK"] = _output(sys.executable, "scripts/find_lapack.py")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def _in_rust(name: str, X: np.ndarray, y: np.ndarray, features: str) -> tuple[float, list[str]]:
    with tempfile.NamedTemporaryFile() as file:
        np.r_[X.ravel(), y].tofile(file.name)
        cargo = ["cargo", "bench", *TARGET, "--bench", "native", "--features", features, "--"]
        seconds, *kernels = _output(*cargo, name, file.name, *map(str, X.shape)).splitlines()
    return float(seconds), kernels


class _Array(ctypes.Structure):
    _fields_ = (
        ("values", ctypes.c_void_p),
        ("ndim", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("column_major", ctypes.c_bool),
    )


def _in_c(name: str, X: np.ndarray, y: np.ndarray) -> None:
    library, handle = ctypes.CDLL("target/capi/release/libquantensor.so"), ctypes.c_void_p()
    arrays = [ctypes.byref(_Array(a.ctypes.data, a.ndim, a.ctypes.shape, False)) for a in (X, y)]
    assert library.qt_new(name.encode(), ctypes.byref(handle)) == 0
    assert library.qt_fit(handle, *arrays, None, None) == 0
    library.qt_free(handle)


def languages(rng: np.random.Generator) -> Races:
    _borrow_lapack()
    _output("cargo", "build", *TARGET, "--release", "--features", "capi")
    for kind, (X, y) in [
        (qt.QuadraticRegressor, quadratic(rng, 500, 30)),
        (qt.SparseLowRankRegressor, tensor(rng, 400, 24, 30)),
        (qt.LinearQuantileRegressor, linear(rng, 50_000, 15)),
        (qt.SparseLowRankRegressorCV, tensor(rng, 200, 12, 15)),
        (qt.PartialQuantileRegressor, tensor(rng, 200, 30, 20)),
    ]:
        name = kind.__name__
        rust = _in_rust(name, X, y, "capi")[0], "Rust"
        for language, fit in ("Python", kind().fit), ("C", partial(_in_c, name)):
            yield Race(f"{language}, {name}, {size(X)}", partial(fit, X, y), lambda rust=rust: rust)


def _blas_rates() -> dict[int | str, float]:
    """Operations a second in a large product, by the bytes in a number, and bytes a second read by
    a matrix-vector product from the last cache.
    """
    rates: dict[int | str, float] = {}
    for a in np.ones((1500, 1500), np.float32), np.ones((1500, 1500)):
        rates[a.itemsize] = 2 * len(a) ** 3 / timed(partial(np.dot, a, a.copy()))[1]
    a = np.ones((700, 700))
    return rates | {"bytes": a.nbytes / timed(partial(np.dot, a, a[0]), repeats=100)[1]}


def print_kernels(rng: np.random.Generator) -> None:
    _borrow_lapack()
    rates = _blas_rates()
    fits = [
        ("QuadraticRegressor", *quadratic(rng, 500, 50)),
        ("QuadraticRegressor", *quadratic(rng, 2000, 150)),
        ("SparseLowRankRegressor", *tensor(rng, 600, 40, 50)),
    ]
    cells: dict[str, list[str]] = {}
    for column, (name, X, y) in enumerate(fits):
        total, kernels = _in_rust(name, X, y, "capi,ledger")
        rest = total
        for kernel, width, seconds, work in (line.split(",") for line in kernels):
            rate = rates[
                "bytes" if kernel in ("matrix × vector", "triangular solve") else int(width)
            ]
            row = cells.setdefault(f"{kernel}, f{8 * int(width)}", [""] * len(fits))
            row[column] = f"{float(seconds) / total:.0%} at {int(work) / float(seconds) / rate:.2f}"
            rest -= float(seconds)
        cells.setdefault("vector work and set-up", [""] * len(fits))[column] = f"{rest / total:.0%}"
    print_header("Share of the time, at a multiple of BLAS's rate", *(size(fit[1]) for fit in fits))
    for kernel, row in sorted(cells.items()):
        print_row(kernel, *row)
