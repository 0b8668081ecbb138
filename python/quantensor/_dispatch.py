"""Where work runs: on this machine's threads, or on the workers of joblib's Dask backend."""

import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar
from uuid import UUID, uuid4

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from quantensor import _core
from quantensor._blas import limit_new_thread, single_threaded_blas
from quantensor._validate import Arrays, as_observations

T = TypeVar("T")
# Before Python 3.14, Windows sees Ctrl-C only between waits, so none may be long.
_POLL_SECONDS = 0.01
# Names the call of `spread` that this thread is running an item of.
_current_batch: ContextVar[UUID | None] = ContextVar("current_batch", default=None)
_cancelled_batches: set[UUID | None] = set()


@dataclass
class Engine:
    """How the core runs one call."""

    jobs: int
    progress: Callable[[int], None] | None
    remote: Callable[[list[bytes]], list[bytes]] | None
    on_thread_start: Callable[[], None] = limit_new_thread


def _dask_backend() -> Any:
    """joblib's active backend, if it is Dask's."""
    backend = get_active_backend()[0]
    return backend if hasattr(backend, "client") else None


def _unbox(box: Callable[[], Any]) -> Any:
    return box()


def _send_once(backend: Any, shared: Any) -> Any:
    """As a task, and not scattered, so that the scheduler can restore it when a worker is lost."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Boxed, or Dask would look for tasks inside it.
        return backend.client.submit(_unbox, partial(lambda value: value, shared), pure=False)


def _answer(message: bytes, arrays: Arrays) -> bytes:
    with single_threaded_blas():
        return _core.answer_job(message, arrays)


def _run_on(
    backend: Any, task: Callable[..., Any], shared: Any, items: Iterable[Any], name: str = "_answer"
) -> Any:
    futures = [backend.client.submit(task, item, shared, key=f"{name}-{uuid4()}") for item in items]
    # If this is itself a task, it gives up its worker's slot, or all slots could end up waiting.
    # joblib takes the slot back only if the block ends well, so errors are raised after it.
    with backend.retrieval_context():
        for future in futures:
            while not future.done():
                time.sleep(_POLL_SECONDS)
            if future.exception() is not None:
                break
    return backend.client.gather(futures)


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
        future = pool.submit(call)
        while not future.done():
            wait([future], _POLL_SECONDS)
        return future.result()
    finally:
        pool.shutdown(wait=False)


def run(
    call: Callable[[Engine], T], arrays: Arrays, n_jobs: int | None, progress: Any, large: bool
) -> T:
    """Calls the core with an engine for these data, and cancels it if the wait is interrupted."""
    backend, remote, cancelled = _dask_backend(), None, threading.Event()
    if backend is not None and not isinstance(arrays[0], Chunked):
        remote = partial(_run_on, backend, _answer, _send_once(backend, arrays))
    jobs = 1 if n_jobs == 1 or backend is not None else effective_n_jobs(n_jobs)
    batch = _current_batch.get()

    def report(done: int) -> None:
        if cancelled.is_set() or batch in _cancelled_batches:
            raise CancelledError
        progress(done)

    def limited() -> T:
        with single_threaded_blas():
            return call(Engine(jobs, report, remote))

    try:
        # Here too, because only the caller may change a limit that it holds with threadpoolctl.
        with single_threaded_blas() if large else nullcontext():
            return interruptibly(limited, large)
    finally:
        cancelled.set()


def _run_item(
    batch: UUID, config: dict[str, Any], function: Callable[[Any, Any], T], item: Any, shared: Any
) -> T:
    """scikit-learn's settings belong to a thread, so the caller's are brought along."""
    token = _current_batch.set(batch)
    try:
        with config_context(**config):
            return function(item, shared)
    finally:
        _current_batch.reset(token)


def spread(
    function: Callable[[Any, Any], Any], items: list[Any], shared: Any, n_jobs: int | None
) -> Iterator[Any]:
    """Yields `function(item, shared)` for each item, in order."""
    backend, batch = _dask_backend(), uuid4()
    task = partial(_run_item, batch, get_config(), function)
    if backend is not None:
        name = getattr(function, "__name__", "item")
        yield from _run_on(backend, task, _send_once(backend, shared), items, name)
        return
    streams = get_active_backend(prefer="threads")[0].supports_return_generator
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator" if streams else "list")
    try:
        with single_threaded_blas():
            yield from parallel(delayed(task)(item, shared) for item in items)
    except BaseException:
        # joblib cannot stop a thread, so the fits that are under way look here.
        _cancelled_batches.add(batch)
        raise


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
        if not X.size:
            raise ValueError(f"X is empty: its shape is {X.shape}")
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        filled = np.flatnonzero(X.chunks[0])
        self.shape, self.ndim, self.lengths = X.shape, X.ndim, [X.chunks[0][k] for k in filled]
        self._starts = np.cumsum([0, *self.lengths]).tolist()
        self._chunks = X.to_delayed().ravel()[filled]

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
        if rows is not None and rows.shape[0] != self.shape[0]:
            raise ValueError(f"covariates has {rows.shape[0]} rows but X has {self.shape[0]}")
        parts = [None if rows is None else rows[a:b] for a, b in pairwise(self._starts)]
        return np.concatenate(self._compute(function, zip(self._chunks, parts, strict=True)))
