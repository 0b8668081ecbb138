"""Prints the path of the LAPACK that SciPy uses, for `QUANTENSOR_LAPACK`."""

import scipy.linalg  # noqa: F401  (loads the library)
from threadpoolctl import threadpool_info

# NumPy's own copy takes 64-bit integers, and says so in its name.
paths = [library["filepath"] for library in threadpool_info() if library["user_api"] == "blas"]
print(next((path for path in paths if "64_" not in path.rsplit("/", 1)[-1]), "libopenblas.dylib"))
