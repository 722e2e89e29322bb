"""A job's arguments, on their way to the extension module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from ._elements import READ, UPDATE, WRITE, csr_of, dense_of, is_as_needed, is_scipy, number_of
from .arrays import Array, SparseArray

if TYPE_CHECKING:
    from . import _native


class Options(TypedDict, total=False):
    """What every operation takes beside its own arguments."""

    device: str | Sequence[str] | None
    priority: Literal["low", "normal", "high"] | None
    timeout: float | None
    keep: bool | None
    key: str | None
    label: str | None
    after: Sequence[int] | None
    explain: bool
    trace: bool


OPTIONS = frozenset(Options.__annotations__)


def check_options(function: str, options: Mapping[str, object]) -> None:
    if not OPTIONS.issuperset(options):
        unknown = min(options.keys() - OPTIONS)
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown!r}")


@dataclass(frozen=True)
class Out:
    """Marks an array that the job overwrites without reading it."""

    array: Any


@dataclass(frozen=True)
class InOut:
    """Marks an array that the job reads and writes."""

    array: Any


@dataclass(frozen=True)
class Local:
    """A kernel's parameter: that many bytes of local memory."""

    nbytes: int


def is_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__") or is_scipy(value)


def _holds_arrays(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_arrays, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_arrays, value))
    return isinstance(value, Out | InOut) or is_array(value)


class Job:
    """Arguments go by dotted names, as in libhcd."""

    __slots__ = ("operands", "operation", "options", "reads_shared", "values", "written")

    def __init__(self, operation: str, options: Any) -> None:
        check_options(operation, options)
        self.operation = operation
        self.options: dict[str, Any] = options
        self.operands: dict[str, _native.Operand] = {}
        self.values: dict[str, Any] = {}
        self.written: dict[str, Any] = {}  # the caller's arrays, by the names of their outputs
        self.reads_shared = False

    def described(self) -> _native.Job:
        return self.operation, self.operands, self.values, self.options

    def read(self, name: str, array: Any) -> None:
        """A dense array."""
        try:
            if isinstance(array, Array):
                self.operands[name] = array._operand(READ)
                self.reads_shared = True
                return
            if type(array) is not np.ndarray or not is_as_needed(array):
                array = dense_of(array)
            self.operands[name] = array, number_of(array.dtype), None, READ
        except TypeError as error:
            raise TypeError(f"{self.operation}: {name}: {error}") from error.__cause__

    def write(self, name: str, array: Any, output: str, access: int = UPDATE) -> None:
        """A dense array that changes in place. A list cannot, so a new array stands in for it."""
        if isinstance(array, list | tuple):
            array = dense_of(array)
        if isinstance(array, Array):
            self.operands[name] = array._operand(access)
        elif not isinstance(array, np.ndarray):
            raise TypeError(
                f"{self.operation} writes {name}, which must be a NumPy array or an hcd.Array, "
                f"not a {type(array).__name__}"
            )
        elif not array.flags.writeable or not is_as_needed(array):
            flaw = "byte-swapped or misaligned" if array.flags.writeable else "read-only"
            raise ValueError(f"{self.operation} writes {name}, which is {flaw}; pass a copy")
        else:
            self.operands[name] = array, number_of(array.dtype), None, access
        self.written[output] = array

    def add(self, name: str, value: Any, output: str | None = None) -> None:
        """Any argument, with the arrays that are inside it."""
        if isinstance(value, Out | InOut):
            access = WRITE if isinstance(value, Out) else UPDATE
            self.write(name, value.array, output or name, access)
        elif isinstance(value, SparseArray):
            if value._is_transposed:
                raise ValueError(f"{name}: only spmv and spmm take the .T of a SparseArray")
            self.read(name, value._bytes)
        elif is_scipy(value):
            self._add_scipy(name, csr_of(value))
        elif is_array(value):
            self.read(name, value)
        elif not _holds_arrays(value):
            self.values[name] = dict(value) if isinstance(value, Mapping) else value
        elif isinstance(value, Mapping):
            for key, entry in value.items():
                self.add(f"{name}.{key}", entry, value.get("name") if key == "array" else key)
        else:
            for index, entry in enumerate(value):
                self.add(f"{name}.{index}", entry)

    def _add_scipy(self, name: str, matrix: Any) -> None:
        self.values |= {f"{name}.format": "csr", f"{name}.shape": matrix.shape}
        self.read(f"{name}.indptr", matrix.indptr)
        self.read(f"{name}.indices", matrix.indices[: matrix.nnz])
        self.read(f"{name}.values", matrix.data[: matrix.nnz])
