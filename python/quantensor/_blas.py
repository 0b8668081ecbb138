"""Holds BLAS at one thread while the core runs.

The core's products are small, so BLAS's threads only slow them down and would fight with those of
`n_jobs`. One thread also makes every result repeatable to the last bit.

threadpoolctl limits MKL, and OpenBLAS on OpenMP, for the calling thread alone. Any other BLAS has
one limit for the process. The thread that sets OpenBLAS's then owns it, and other threads'
requests are ignored, until it leaves a `with` block of threadpoolctl.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController


def _is_per_thread(library: dict[str, Any]) -> bool:
    kind, threads = library["internal_api"], library.get("threading_layer")
    return bool(kind == "mkl" or (kind == "openblas" and threads == "openmp"))


def _libraries(per_thread: bool) -> Any:
    controller = ThreadpoolController().select(user_api="blas")
    chosen = [library for library in controller.info() if _is_per_thread(library) == per_thread]
    return controller.select(filepath=[library["filepath"] for library in chosen])


class _ProcessLimit:
    """The first call sets the limit and the last one lifts it, on whichever threads they run."""

    def __init__(self, libraries: Any) -> None:
        self._libraries = libraries
        self._limit: Any = None
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """A forked child has none of the threads that held the lock or the limit."""
        self._lock = threading.Lock()
        self._calls = 0
        self._lift()

    def _set(self) -> None:
        if any(library.num_threads != 1 for library in self._libraries.lib_controllers):
            self._limit = self._libraries.limit(limits=1)
            # This block changes nothing, but leaving it gives up the ownership.
            with self._libraries.limit(limits=None):
                pass

    def _lift(self) -> None:
        if self._limit is not None:
            with self._limit:
                self._limit = None

    def __enter__(self) -> None:
        with self._lock:
            if self._calls == 0:
                self._set()
            self._calls += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._calls -= 1
            if self._calls == 0:
                self._lift()


_PER_THREAD = _libraries(per_thread=True)
_process_limit = _ProcessLimit(_libraries(per_thread=False))


def limit_new_thread() -> None:
    """For the core's own threads. They end with the call, so there is nothing to restore."""
    _PER_THREAD.limit(limits=1)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    with _process_limit, _PER_THREAD.limit(limits=1):
        yield
