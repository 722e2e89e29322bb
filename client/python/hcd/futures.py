"""Jobs in flight."""

from __future__ import annotations

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from . import _native
from .errors import Cancelled, Error

T = TypeVar("T")

_STATES = ("queued", "running", "done", "failed", "cancelled")
_IDLE_CHECK_SECONDS = 0.5


class Progress(NamedTuple):
    state: str
    fraction: float  # of the work, from 0 to 1
    waiting: str  # what the job waits for, or where it runs


class Future(concurrent.futures.Future[T]):
    """A standard future, whose job can be cancelled even while it runs."""

    _call: _native.Call

    def __init__(self, conclude: Callable[[_native.Result], T]) -> None:
        super().__init__()
        self._conclude: Callable[[_native.Result], T] | None = conclude  # until it is collected
        self._calling = threading.Lock()  # the call is not finished while it is asked about
        self._ending = "failed"

    def cancel(self) -> bool:
        """Ends the job and waits for that. False if it had finished first."""
        with self._calling:
            if self._conclude:
                with contextlib.suppress(Error):  # a lost daemon fails the job anyway
                    _native.cancel(self._call)
                    self._ending = _STATES[_native.progress(self._call)[0]]
            is_cancelled = self._ending == "cancelled"
        return is_cancelled and super().cancel()

    def progress(self) -> Progress:
        with self._calling:
            if not self._conclude:
                return Progress(self._ending, float(self._ending == "done"), "")
            state, fraction, waiting = _native.progress(self._call)
        return Progress(_STATES[state], fraction, waiting)

    def _collect(self, call: _native.Call) -> None:
        failure = None
        with self._calling:
            conclude, self._conclude = self._conclude, None
            assert conclude
            try:
                value = conclude(_native.finish(call))
            except Exception as error:
                failure = error
            if self._ending != "cancelled":
                is_cancelled = isinstance(failure, Cancelled)
                self._ending = "cancelled" if is_cancelled else "failed" if failure else "done"
        if self._ending == "cancelled":
            super().cancel()
            self.set_running_or_notify_cancel()
        elif failure:
            self.set_exception(failure)
        else:
            self.set_result(value)


class Calls:
    """A connection's futures. A thread completes them, and lasts only while there are any."""

    def __init__(self, connection: _native.Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self, work: _native.Job | int, conclude: Callable[[_native.Result], T]) -> Future[T]:
        future = Future(conclude)
        future._call = _native.start(self._connection, work, future)
        with self._lock:
            if not self._thread:
                thread = threading.Thread(target=self._collect, name="hcd-futures", daemon=True)
                thread.start()
                self._thread = thread
        return future

    def _collect(self) -> None:
        while self._has_work():
            if ready := _native.next_call(self._connection, _IDLE_CHECK_SECONDS):
                ready[1]._collect(ready[0])
            del ready  # a future must not keep its result's memory while the next is awaited

    def _has_work(self) -> bool:
        with self._lock:
            if not _native.has_calls(self._connection):
                self._thread = None
            return self._thread is not None
