"""A connection to a daemon, and its three ways of running an operation."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal, Self, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._elements import NUMPY_DTYPES, csr_of, dense_of, is_scipy, number_of, viewed
from .arrays import Array, array_of, leases
from .blas import DEFAULTS, Dense, Input
from .futures import Calls, Future
from .jobs import OPTIONS, Job, Options
from .operations import Operations, is_sparse
from .results import Collector, Result, collect_all

_WAITING = Job("wait", {})  # stands for a stored job, which writes none of this program's arrays

_native.introduce(np.ndarray, np.empty, NUMPY_DTYPES, DEFAULTS, OPTIONS - {"keep"})


def _job_id(id: int) -> int:
    if not 0 <= operator.index(id) < 1 << 64:
        raise ValueError(f"{id} is no job's id")
    return operator.index(id)


class Connection(Operations[Dense, tuple[Dense, Dense], Any, Result]):
    """Its operations wait for their results. Any number of threads may share it."""

    def __init__(self, address: str | os.PathLike[str] | None = None) -> None:
        self._handle = _native.connect(None if address is None else os.fsencode(address))
        self._calls = Calls(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a connection and its arrays cannot be pickled; connect in each process")

    def close(self) -> None:
        """Cancels its jobs, but for stored ones. NumPy's views of its arrays stay readable."""
        _native.disconnect(self._handle)

    @property
    def futures(self) -> Futures:
        """The same operations, which return a Future at once."""
        return Futures(self)

    @property
    def stored(self) -> Stored:
        """The same operations, which return an id for `wait` once the job is on disk."""
        return Stored(self)

    def matmul(self, a: Input, b: Input, **options: Unpack[Options]) -> Any:
        """a @ b, by whichever operation suits the factors."""
        a, b = (
            each if isinstance(each, Array) or is_sparse(each) else dense_of(each)
            for each in (a, b)
        )
        ranks = len(a.shape), len(b.shape)
        if is_sparse(a):
            return (self.spmv if ranks[1] == 1 else self.spmm)(a, b, **options)
        if is_sparse(b):
            return (self.spmv if ranks[0] == 1 else self.spmm)(b, a.T, trans="T", **options).T
        if ranks == (1, 1):
            return self.dotu(a, b, **options)
        if ranks == (2, 1):
            return self.gemv(a, b, **options)
        if ranks == (1, 2):
            return self.gemv(b, a, trans="T", **options)
        return (self.gemm_batched if max(ranks) > 2 else self.gemm)(a, b, **options)

    # Shared arrays

    def zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike = float, order: Literal["C", "F"] = "C"
    ) -> Array:
        sizes = (shape,) if isinstance(shape, int | np.integer) else tuple(shape)
        return Array(self, _native.create(self._handle, number_of(np.dtype(dtype)), sizes, order))

    def array(
        self, data: Input, name: str | None = None, *, persist: bool = False, replace: bool = False
    ) -> Any:
        """A shared copy: an Array, or a SparseArray of a `scipy.sparse` matrix.

        With a name it outlasts this connection, and with `persist` also the daemon.
        """
        if name is None and (persist or replace):
            raise ValueError("persist and replace need a name")
        handle = self._share_sparse(csr_of(data)) if is_scipy(data) else self._share(dense_of(data))
        if name is not None:
            _native.name(handle, name, persist, replace)
        if persist:  # it has moved to memory that no client can write
            handle = _native.open(self._handle, str(_native.array_id(handle)))
        return array_of(self, handle)

    def open(self, name: str | int) -> Any:
        """One of this user's arrays, by its name or id: an Array or a SparseArray."""
        return array_of(self, _native.open(self._handle, str(name)))

    def remove(self, name: str | int) -> None:
        self.request("array.remove", name)

    # Stored jobs

    def wait(self, id: int) -> Result:
        """A stored job's result. It may have come from any connection of this user's."""
        return collect_all(self, _WAITING, _native.wait(self._handle, _job_id(id)))

    def cancel(self, id: int) -> str:
        """Ends a job, and gives its final state."""
        return self.request("cancel", id)

    # The daemon

    def devices(self) -> list[dict[str, Any]]:
        return self.request("devices")

    def status(self) -> dict[str, Any]:
        return self.request("status")

    def request(self, method: str, *params: Any) -> Any:
        """Calls any method of the protocol, with plain values."""
        return _native.reply(_native.request(self._handle, method, params))

    def _routine(
        self,
        name: str,
        arguments: dict[str, Any],
        reads: tuple[str, ...],
        writes: tuple[str, ...] = (),
    ) -> Any:
        output = _native.run_plain(self._handle, name, arguments, reads, writes)
        if output is None:
            return super()._routine(name, arguments, reads, writes)
        return output if writes else output.item()

    def _perform(self, job: Job, collect: Collector) -> Any:
        if leases.held:
            for operand in job.operands.values():
                leases.check(operand)
        return collect(self, job, _native.run(self._handle, job.described()))

    def _share(self, values: np.ndarray[Any, Any]) -> _native.Array:
        order = "F" if values.flags.fnc else "C"
        handle = _native.create(self._handle, number_of(values.dtype), values.shape, order)
        viewed(_native.layout(handle, True))[...] = values
        return handle

    def _share_sparse(self, matrix: Any) -> _native.Array:
        types = number_of(matrix.dtype), number_of(np.result_type(matrix.indptr, matrix.indices))
        handle = _native.create_sparse(self._handle, *types, matrix.shape, matrix.nnz)
        layout = _native.sparse_layout(handle, True)
        assert layout
        given = matrix.data[: matrix.nnz], matrix.indices[: matrix.nnz], matrix.indptr
        for part, values in zip(layout[1], given, strict=True):
            viewed(part)[...] = values
        return handle


class Futures(Operations[Future[Dense], Future[tuple[Dense, Dense]], Future[Any], Future[Result]]):
    """Jobs start in the order of the calls. NumPy inputs are copied before a call returns."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def wait(self, id: int) -> Future[Result]:
        """A stored job's result. Cancelling the future cancels the job."""
        conclude = functools.partial(collect_all, self._connection, _WAITING)
        return self._connection._calls.start(_job_id(id), conclude)

    def _perform(self, job: Job, collect: Collector) -> Any:
        conclude = functools.partial(collect, self._connection, job)
        return self._connection._calls.start(job.described(), conclude)


class Stored(Operations[int, int, int, int]):
    """Jobs that outlast this program and the daemon. They write no array but a persistent one."""

    _can_keep = False

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _perform(self, job: Job, collect: Collector) -> Any:
        return _native.submit(self._connection._handle, job.described())


def connect(
    address: str | os.PathLike[str] | None = None,
    *,
    name: str | None = None,
    weight: float | None = None,
) -> Connection:
    """Connects to a socket's path, `tcp://HOST:PORT` or `tls://HOST:PORT`.

    By default that is $HCD_SOCKET, or else the user's daemon and then the system's. `hcd status`
    shows `name`. `weight` is this connection's share of time among this user's.
    """
    connection = Connection(address)
    if name is not None or weight is not None:
        connection.request("hello", {"name": name, "weight": weight})
    return connection
