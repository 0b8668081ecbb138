"""Where work runs: on this machine's threads, or on the workers of joblib's Dask backend."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from uuid import UUID, uuid4

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from quantensor import _core
from quantensor._blas import single_threaded_blas
from quantensor._validate import Arrays, as_observations

T = TypeVar("T")
# The call of `spread` that this thread works for, and those calls that have failed or been stopped.
_employer: ContextVar[UUID | None] = ContextVar("employer", default=None)
_abandoned: set[UUID | None] = set()


@dataclass
class Engine:
    """How the core runs one call."""

    jobs: int
    progress: Callable[[int], None] | None
    remote: Callable[[list[bytes]], list[bytes]] | None


def _cluster() -> Any:
    """The Dask client, if joblib's Dask backend is active."""
    return getattr(get_active_backend()[0], "client", None)


def _opened(box: Callable[[], Any]) -> Any:
    return box()


def _send_once(client: Any, shared: Any) -> Any:
    """As a task, and not scattered, so that the scheduler can restore it when a worker is lost."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Boxed, or Dask would look for tasks inside it.
        return client.submit(_opened, partial(lambda value: value, shared), pure=False)


def _answer(message: bytes, arrays: Arrays) -> bytes:
    with single_threaded_blas():
        return _core.answer_job(message, arrays)


def _run_on(client: Any, function: Callable[..., Any], shared: Any, items: Iterable[Any]) -> Any:
    return client.gather([client.submit(function, item, shared, pure=False) for item in items])


@contextmanager
def progress_bar(verbose: int, title: str, total: int | None = None) -> Iterator[Any]:
    """Yields a function that takes the number of fits that are done."""
    if not verbose:
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=title, total=total, unit=" fits") as bar:
        yield lambda done: bar.update(done - bar.n)


def interruptibly(call: Callable[[], T], large: bool) -> T:
    """On large data one call to BLAS can take seconds, and the core cannot look for Ctrl-C there.

    So the call runs on a thread that Ctrl-C leaves behind to wind down.
    """
    if not large or threading.current_thread() is not threading.main_thread():
        return call()
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(call).result()
    finally:
        pool.shutdown(wait=False)


def run(
    call: Callable[[Engine], T], arrays: Arrays, n_jobs: int | None, progress: Any, large: bool
) -> T:
    """Calls the core with an engine for these data, and cancels it if the wait is interrupted."""
    client, remote, abandoned = _cluster(), None, threading.Event()
    if client is not None and isinstance(arrays[0], np.ndarray):
        remote = partial(_run_on, client, _answer, _send_once(client, arrays))
    jobs = 1 if n_jobs == 1 or client is not None else effective_n_jobs(n_jobs)

    def report(done: int) -> None:
        if abandoned.is_set() or _employer.get() in _abandoned:
            raise CancelledError
        progress(done)

    def limited() -> T:
        with single_threaded_blas():
            return call(Engine(jobs, report, remote))

    try:
        return interruptibly(limited, large)
    finally:
        abandoned.set()


def _work_for(employer: UUID, function: Callable[..., T], *arguments: Any) -> T:
    token = _employer.set(employer)
    try:
        return function(*arguments)
    finally:
        _employer.reset(token)


def spread(
    function: Callable[[Any, Any], Any], items: list[Any], shared: Any, n_jobs: int | None
) -> Iterator[Any]:
    """Yields `function(item, shared)` for each item, in order."""
    client = _cluster()
    if client is not None:
        yield from _run_on(client, function, _send_once(client, shared), items)
        return
    parallel, employer = Parallel(n_jobs, prefer="threads", return_as="generator"), uuid4()
    try:
        yield from parallel(delayed(_work_for)(employer, function, item, shared) for item in items)
    except BaseException:
        # joblib cannot stop a thread, so the fits that are under way look here.
        _abandoned.add(employer)
        raise


def is_dask_array(X: Any) -> bool:
    return type(X).__module__.startswith("dask.array")


def _answer_on_chunk(message: bytes, chunk: Any, start: int) -> bytes:
    try:
        return _answer(message, (as_observations(chunk), np.zeros(len(chunk)), None, None))
    except ValueError as error:
        raise ValueError(f"in the chunk that starts at row {start}: {error}") from error


class Chunked:
    """A Dask array, which the core reaches by sending jobs to its chunks."""

    def __init__(self, X: Any) -> None:
        if np.isnan(X.shape).any():
            raise ValueError("X has unknown chunk sizes; call X.compute_chunk_sizes() first")
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        self.shape, self.lengths = X.shape, X.chunks[0]
        self._starts, self._chunks = np.cumsum([0, *self.lengths]).tolist(), X.to_delayed().ravel()

    def _compute(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        import dask

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(dask.compute(*(dask.delayed(function)(*call) for call in calls)))

    def run(self, jobs: list[tuple[int, bytes]]) -> list[bytes]:
        calls = ((message, self._chunks[k], self._starts[k]) for k, message in jobs)
        return self._compute(_answer_on_chunk, calls)

    def map(self, function: Callable[[Any, Any], Any], rows: Any) -> Any:
        """Joins `function(chunk, its rows)` over the chunks. `rows` may be None."""
        parts = [None] * len(self.lengths) if rows is None else np.split(rows, self._starts[1:-1])
        return np.concatenate(self._compute(function, zip(self._chunks, parts, strict=True)))
