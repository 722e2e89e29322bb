"""Shared arrays: memory that this program, the daemon and the devices all use."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._elements import READ, UPDATE, WRITE, number_of, scipy_copy, viewed

if TYPE_CHECKING:
    from ._native import Operand, SparseLayout
    from .connection import Connection


class _Leases(threading.local):
    """Those that a thread holds. If it waited for one of them, it would wait for ever."""

    def __init__(self) -> None:
        self.held: dict[object, Operand] = {}

    def check(self, wanted: Operand) -> None:
        if wanted[2] is None:  # plain memory is copied, and waits for nothing
            return
        for elements, _, _, access in self.held.values():
            if (access | wanted[3]) & WRITE and np.shares_memory(elements, wanted[0]):
                raise RuntimeError(
                    "this would wait for ever for the read() or write() block that it stands in; "
                    "use the NumPy array that the block gave, or leave the block first"
                )


leases = _Leases()


def _address(elements: NDArray[Any]) -> int:
    return int(elements.__array_interface__["data"][0])


class Array(NDArrayOperatorsMixin):
    """A dense array in shared memory, or a view of one. Devices keep it between jobs.

    `numpy.asarray` gives its values, read-only and without a copy. `@` is a job, slices and `.T`
    are views, and any other arithmetic is NumPy's. The memory goes with the last reference to it,
    unless it has a name.
    """

    def __init__(
        self, connection: Connection, handle: _native.Array, elements: NDArray[Any] | None = None
    ) -> None:
        self.connection = connection
        self._handle = handle
        self._elements = self._whole() if elements is None else elements

    @property
    def id(self) -> int:
        return _native.array_id(self._handle)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._elements.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._elements.dtype

    @property
    def ndim(self) -> int:
        return self._elements.ndim

    @property
    def size(self) -> int:
        return self._elements.size

    @property
    def nbytes(self) -> int:
        return self._elements.nbytes

    @property
    def address(self) -> int:
        """Where the first element lies in this process, for kernels that follow pointers."""
        return _address(self._elements)

    @property
    def T(self) -> Array:
        return Array(self.connection, self._handle, self._elements.T)

    @contextlib.contextmanager
    def read(self) -> Iterator[NDArray[Any]]:
        """Its values, once earlier jobs are done. Jobs that write them wait for the block's end."""
        with self._lease(READ):
            yield self._elements.view()

    @contextlib.contextmanager
    def write(self, *, overwrite: bool = False) -> Iterator[NDArray[Any]]:
        """Its values, to be changed within the block. Jobs that use them wait for its end.

        `overwrite` promises to set every element, so that none need be fetched from a device.
        """
        with self._lease(WRITE if overwrite else UPDATE):
            whole = self._whole(is_writable=True)
            offset = self.address - _address(whole) if self.size else 0
            memory: Any = whole.base
            elements: NDArray[Any] = np.ndarray(
                self.shape, self.dtype, memory, offset, self._elements.strides
            )
            try:
                yield elements
            finally:
                elements.flags.writeable = False

    def publish(self, name: str, *, replace: bool = False) -> None:
        """Names the array, so that it outlasts this connection and other programs can open it."""
        if self._elements.__array_interface__ != self._whole().__array_interface__:
            raise ValueError("a view cannot have a name; Connection.array makes a copy that can")
        _native.name(self._handle, name, False, replace)

    def __repr__(self) -> str:
        return f"<hcd.Array {self.id}: {self.dtype}{list(self.shape)}>"

    def __len__(self) -> int:
        return len(self._elements)

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __getitem__(self, index: Any) -> Any:
        view = self._select(index)
        if view is None:
            return self.__array__()[index]
        return view if view.ndim else view.__array__()[()]

    def __setitem__(self, index: Any, value: Any) -> None:
        values = np.asarray(value, self.dtype)
        view = self._select(index)
        if view is None:
            with self.write() as elements:
                elements[index] = values
            return
        while values.ndim > view.ndim and len(values) == 1:
            values = values[0, ...]
        values = np.broadcast_to(values, view.shape)  # nothing may fail after the promise
        with view.write(overwrite=True) as elements:
            elements[...] = values

    def __matmul__(self, other: Any) -> Any:
        return self.connection.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.connection.matmul(other, self)

    def __imatmul__(self, other: Any) -> Array:
        self[...] = self @ other
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and dtype is not None and dtype != self.dtype:
            raise ValueError(f"{self.dtype} cannot become {dtype} without a copy")
        with self.read() as elements:
            return elements.astype(self.dtype if dtype is None else dtype, copy=bool(copy))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keys: Any) -> Any:
        if ufunc is np.matmul and not keys:
            return self.connection.matmul(*inputs)
        values = [each.__array__() if isinstance(each, Array) else each for each in inputs]
        if isinstance(keys.get("where"), Array):
            keys["where"] = keys["where"].__array__()
        given = keys.get("out", ())
        with contextlib.ExitStack() as stack:
            if method == "at" and isinstance(inputs[0], Array):
                values[0] = stack.enter_context(inputs[0].write())
            if given:
                keys["out"] = tuple(
                    stack.enter_context(each.write()) if isinstance(each, Array) else each
                    for each in given
                )
            result = getattr(ufunc, method)(*values, **keys)
        return given[0] if len(given) == 1 else result

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._elements.__dlpack_device__()

    def _whole(self, is_writable: bool = False) -> NDArray[Any]:
        return viewed(_native.layout(self._handle, is_writable))

    def _select(self, index: Any) -> Array | None:
        """None if NumPy would have to copy."""
        steps = index if isinstance(index, tuple) else (index,)
        if not any(step is ... for step in steps):
            steps += (...,)  # so that a single element is a view too
        elements = self._elements[steps]
        is_view = elements.base is self._elements or elements.base is self._elements.base
        return Array(self.connection, self._handle, elements) if is_view else None

    def _operand(self, access: int) -> Operand:
        return self._elements, number_of(self.dtype), self._handle, access

    def _refresh(self) -> None:
        """After a job that transposed the whole array in place."""
        _native.refresh(self._handle)
        self._elements = self._whole()

    @contextlib.contextmanager
    def _lease(self, access: int) -> Iterator[None]:
        operand = self._operand(access)
        held = leases.held
        leases.check(operand)
        lease = _native.acquire(operand)
        try:
            held[lease] = operand
            yield
        finally:
            held.pop(lease, None)
            _native.release(lease)


class SparseArray:
    """A sparse matrix in shared memory. Devices keep it, checked and laid out, between jobs."""

    __array_ufunc__ = None  # so that NumPy leaves `array @ matrix` to __rmatmul__

    def __init__(self, whole: Array, layout: SparseLayout, is_transposed: bool = False) -> None:
        self.connection = whole.connection
        self._bytes = whole
        self._layout = layout
        self._is_transposed = is_transposed

    @property
    def id(self) -> int:
        return self._bytes.id

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self._layout[0]
        return (columns, rows) if self._is_transposed else (rows, columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return viewed(self._layout[1][0]).dtype

    @property
    def nnz(self) -> int:
        return viewed(self._layout[1][0]).size

    @property
    def T(self) -> SparseArray:
        return SparseArray(self._bytes, self._layout, not self._is_transposed)

    def to_scipy(self) -> Any:
        """A copy, as a `scipy.sparse` array."""
        with self._bytes.read():
            matrix = scipy_copy(self._layout)
        return matrix.T if self._is_transposed else matrix

    def __repr__(self) -> str:
        return f"<hcd.SparseArray {self.id}: {self.dtype}{list(self.shape)}, {self.nnz} entries>"

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        raise TypeError("a SparseArray is not dense: spmv and spmm take it, and it has to_scipy()")

    def __matmul__(self, other: Any) -> Any:
        return self.connection.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self.connection.matmul(other, self)


def array_of(connection: Connection, handle: _native.Array) -> Array | SparseArray:
    array = Array(connection, handle)
    layout = _native.sparse_layout(handle, False)
    return array if layout is None else SparseArray(array, layout)
