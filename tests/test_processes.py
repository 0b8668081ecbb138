"""Forks, threads, interrupts and memory limits."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import quantensor as qt
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from tests.cases import EVERY, cases

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and rlimits")

PRELUDE = """
import os, resource, signal, sys, threading, time
import numpy as np, quantensor as qt
rng = np.random.default_rng(0)
"""


def run(script):
    return subprocess.check_output([sys.executable, "-c", PRELUDE + script], text=True, timeout=120)


@linux
def test_fit_fork_and_fit_again():
    assert (
        run("""
X, y = rng.standard_normal((99, 4, 4)), rng.standard_normal(99)
fit = lambda: qt.SparseLowRankRegressorCV(n_jobs=2).fit(X, y + X[:, 0, 0]).coef_
before = fit()
if (child := os.fork()) == 0:
    os._exit(int(not np.array_equal(fit(), before)))
print(os.waitpid(child, 0)[1])
""")
        == "0\n"
    )


@cases([qt.SparseLowRankRegressorCV])
def test_threads_agree_and_the_blas_limit_is_restored(case):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        fits = list(pool.map(lambda _: case.fit().coef_, range(4)))
        assert blas_threads() == before
    assert_array_equal(fits, [case.fit().coef_] * 4)


def test_blas_is_held_at_one_thread_and_then_left_for_any_thread_to_set():
    """The calls overlap, so one thread sets the limit and another must lift it."""
    seen = run("""
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from quantensor._blas import single_threaded_blas
count = lambda: {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
def limited():
    with threadpool_limits(3):
        return count()
with ThreadPoolExecutor(1) as other:
    threadpool_limits(2)
    with threadpool_limits(None):  # gives up the right to set it
        first, second = single_threaded_blas(), single_threaded_blas()
    first.__enter__()
    other.submit(second.__enter__).result()
    first.__exit__(None, None, None)
    during = other.submit(count).result()
    other.submit(second.__exit__, None, None, None).result()
    print(during, count(), limited(), other.submit(limited).result())
""")
    assert seen == "{1} {2} {3} {3}\n"


@cases([qt.PartialQuantileRegressor])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_every_joblib_backend(case, backend):
    case.model.set_params(n_jobs=2)
    fits = Parallel(2, backend)(delayed(case.model.fit)(case.X, case.y) for _ in range(2))
    assert_array_equal(fits[0].coef_, case.fit().coef_)


@linux
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("kind", ["SparseLowRankRegressorCV", "TuckerRegressor"])
def test_an_interrupt_stops_the_fit_and_keeps_the_previous_one(kind, jobs):
    assert (
        run(f"""
X, y = rng.standard_normal((900, 60, 60)), rng.standard_normal(900)
model = qt.{kind}(n_jobs={jobs}).fit(X[:40, :2, :2], y[:40])
model.set_params(quantile=np.linspace(0.01, 0.99, 99))  # far longer than the timeout
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print(model.predict(X[:3, :2, :2]).shape)
""")
        == "(3,)\n"
    )


@linux
def test_an_interrupt_also_stops_the_fits_on_other_threads():
    left = run("""
X, y = rng.standard_normal((900, 60, 60)), rng.standard_normal(900)
endless = qt.SparseLowRankRegressorCV(cv=300)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    qt.ConformalInterval(endless, cv=2, n_jobs=2).fit(X, y)
except KeyboardInterrupt:
    [thread.join(20) for thread in threading.enumerate()[1:]]
    print(threading.active_count() - 1)
""")
    assert left == "0\n"


@cases(EVERY)
def test_a_failed_fit_changes_nothing(case):
    with pytest.raises(ValueError, match="NaN"):
        case.model.fit(case.X, case.y * np.nan)
    assert not [name for name in vars(case.model) if name.endswith("_")]


@linux
def test_a_memory_limit_gives_memory_error_and_no_abort():
    lines = run("""
X, x, y = (rng.standard_normal(shape) for shape in [(2000, 100, 100), (9000, 200), 9000])
qt.QuadraticRegressor().fit(x[:300, :30], y[:300])  # BLAS takes its buffers
used = int(open("/proc/self/status").read().split("VmSize:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
for model, data in [
    (qt.SparseLowRankRegressor(), X), (qt.SparseLowRankRegressorCV(n_jobs=2), X),
    (qt.PCARegressor(), X),
    (qt.QuadraticRegressor(), x), (qt.QuadraticRegressor(alpha_l1=0, alpha_nuclear=0), x),
]:
    try:
        model.fit(data, y[: len(data)])
    except MemoryError as error:
        print(error)
""").splitlines()
    assert len(lines) == 5
    assert all("GiB, more than is available; " in line for line in lines)
