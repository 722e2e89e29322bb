"""A connection for code that lives longer than a daemon may."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TypeVar

from .connection import Connection, connect
from .errors import Disconnected

T = TypeVar("T")


class Attachment:
    """Connects at its first use, and again after a fork or the daemon's restart."""

    def __init__(self, address: str | os.PathLike[str] | None, name: str) -> None:
        self._address = address
        self._name = name
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def run(self, work: Callable[[Connection], T]) -> T:
        """`work` may be called twice."""
        connection = self._connection or self._replace(None)
        try:
            return work(connection)
        except Disconnected:
            return work(self._replace(connection))

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _replace(self, broken: Connection | None) -> Connection:
        with self._lock:
            if self._connection is broken or not self._connection:
                self._connection = connect(self._address, name=self._name)
            return self._connection
