"""The protocol's three kinds of array (inline, memfd and ref), seen as NumPy arrays."""

from __future__ import annotations

import ctypes
import fcntl
import math
import mmap
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Order = Literal["C", "F"]

# Pythons that are built against an old libc, such as conda's, lack these and os.memfd_create.
MFD_CLOEXEC, MFD_ALLOW_SEALING = 1, 2
F_ADD_SEALS, F_SEAL_SHRINK, F_SEAL_GROW = 1033, 2, 4

# NumPy has no bfloat16, so this holds its bits.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])


def type_name(dtype: np.dtype[Any]) -> str:
    return "bfloat16" if dtype == BFLOAT16 else dtype.name


def named_type(name: DTypeLike) -> np.dtype[Any]:
    return BFLOAT16 if str(name) == "bfloat16" else np.dtype(name)


def converted(values: Any, dtype: DTypeLike) -> Array:
    """Like astype, also from bfloat16, and to it by truncation."""
    array = np.asarray(values)
    if array.dtype == BFLOAT16 != dtype:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if array.dtype != BFLOAT16 == dtype:
        return (array.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)
    return array.astype(dtype)


def random_array(rng: np.random.Generator, shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Floating values are uniform in [-1, 1); other types take all of their values."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return (rng.uniform(-1, 1, shape) + 1j * rng.uniform(-1, 1, shape)).astype(dtype)
    if dtype.kind == "f" or dtype == BFLOAT16:
        return converted(rng.uniform(-1, 1, shape), dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    return rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype).reshape(shape)


def integers(rng: np.random.Generator, *shape: int) -> Array:
    """Small whole numbers as float32, whose products are exact in any order of summation."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def to_inline(array: Array) -> dict[str, Any]:
    order: Order = "F" if np.isfortran(array) else "C"
    return {
        "dtype": type_name(array.dtype),
        "shape": list(array.shape),
        "order": order,
        "data": array.tobytes(order),
    }


def from_inline(document: dict[str, Any]) -> Array:
    flat = np.frombuffer(document["data"], named_type(document["dtype"]))
    return flat.reshape(document["shape"], order=document["order"])


def sealed_memfd(size: int) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    fd: int = libc.memfd_create(b"hcd-test", MFD_CLOEXEC | MFD_ALLOW_SEALING)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "cannot make a memfd")
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)
    return fd


class Shared:
    """A sealed memfd, mapped as `array`. In a request it is an `fd` array.

    It starts as zeros, and takes memory only where it is touched.
    """

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike, order: Order = "C", fd: int | None = None
    ) -> None:
        """With `fd`, takes over and maps a memfd that exists."""
        size = max(math.prod(shape) * np.dtype(dtype).itemsize, 1)
        if fd is None:
            fd = sealed_memfd(size)
        weakref.finalize(self, os.close, fd)
        self.fd = fd
        self.order = order
        self.array: Array = np.ndarray(shape, dtype, mmap.mmap(fd, size), order=order)

    @classmethod
    def of(cls, values: Array) -> Shared:
        shared = cls(values.shape, values.dtype, "F" if np.isfortran(values) else "C")
        shared.array[...] = values
        return shared

    def document(self) -> dict[str, Any]:
        dtype, shape = type_name(self.array.dtype), list(self.array.shape)
        return {"fd": True, "dtype": dtype, "shape": shape, "order": self.order}

    def view(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> View:
        return View(self, offset, tuple(shape), tuple(strides))


@dataclass(frozen=True)
class Ref:
    """An array in the daemon, by id or name. In a request it is a `ref` array."""

    id: int | str

    def document(self) -> dict[str, Any]:
        return {"ref": self.id}

    def view(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> View:
        return View(self, offset, tuple(shape), tuple(strides))


def csr(matrix: Any, **parts: Any) -> dict[str, Any]:
    """A SciPy matrix as a sparse descriptor: inline, but for the parts that are given."""
    matrix = matrix.tocsr()
    own = {"indptr": matrix.indptr, "indices": matrix.indices, "values": matrix.data}
    return {"format": "csr", "shape": list(matrix.shape)} | own | parts


@dataclass(frozen=True)
class View:
    """A strided part of an array, counted in elements."""

    base: Shared | Ref
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def document(self) -> dict[str, Any]:
        document = self.base.document()
        document.pop("order", None)
        return document | {"offset": self.offset, "shape": self.shape, "strides": self.strides}

    def within(self, memory: Array) -> Array:
        """The same part of a contiguous array that stands for the base."""
        if 0 in self.shape:
            return np.empty(self.shape, memory.dtype)
        strides = [stride * memory.itemsize for stride in self.strides]
        return np.ndarray(self.shape, memory.dtype, memory, self.offset * memory.itemsize, strides)
