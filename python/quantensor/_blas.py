"""Holds BLAS at one thread while the core runs.

The core's products are small, so BLAS's threads only slow them down and would fight with those of
`n_jobs`. One thread also makes every result repeatable to the last bit.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import ThreadpoolController


class _BlasLimit:
    """The limit is process-wide, so the first call sets it and the last one lifts it."""

    def __init__(self) -> None:
        self._controller = ThreadpoolController().select(user_api="blas")
        self._limit: Any = None
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """A forked child has none of the threads that held the lock or the limit."""
        self._lock = threading.Lock()
        self._calls = 0
        self._lift()

    def _lift(self) -> None:
        if self._limit is not None:
            self._limit.restore_original_limits()
            self._limit = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._calls == 0:
                self._limit = self._controller.limit(limits=1)
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if self._calls == 0:
                    self._lift()


single_threaded_blas = _BlasLimit()
