"""Between other packages' arrays and what the extension module takes and gives."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import importing

if TYPE_CHECKING:
    from ._native import Layout, SparseLayout

READ, WRITE, UPDATE = 1, 2, 3

_BFLOAT16 = _native.DTYPES.index("bfloat16")
_DTYPES = {i: np.dtype(name) for i, name in enumerate(_native.DTYPES) if i != _BFLOAT16}
_NUMBERS = {dtype: number for number, dtype in _DTYPES.items()}
_DLPACK_CPU = 1

NUMPY_DTYPES = tuple(map(_DTYPES.get, range(len(_native.DTYPES))))  # None where NumPy has none


def number_of(dtype: np.dtype[Any]) -> int:
    number = _NUMBERS.get(dtype)
    if number is not None:
        return number
    if dtype.name == "bfloat16":
        return _BFLOAT16
    known = ", ".join(_native.DTYPES)
    raise TypeError(f"hcd has no arrays of {dtype}; it has {known}, in the machine's byte order")


def dtype_of(number: int) -> np.dtype[Any]:
    if number != _BFLOAT16:
        return _DTYPES[number]
    with importing("An array of bfloat16", "ml_dtypes"):
        import ml_dtypes
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def viewed(layout: Layout) -> NDArray[Any]:
    shape, number, memory, offset, strides = layout
    return np.ndarray(shape, dtype_of(number), memory, offset, strides)


def scipy_copy(layout: SparseLayout) -> Any:
    with importing("A sparse result", "hcd[scipy]"):
        import scipy.sparse
    shape, parts = layout
    return scipy.sparse.csr_array(tuple(viewed(part).copy() for part in parts), shape=shape)


def is_scipy(value: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def csr_of(matrix: Any) -> Any:
    if len(matrix.shape) != 2:
        raise ValueError(f"a sparse matrix has two dimensions, not the shape {matrix.shape}")
    return matrix.tocsr()


def is_as_needed(array: NDArray[Any]) -> bool:
    """Whether libhcd can describe its memory."""
    return array.dtype.isnative and (
        array.flags.forc or not any(stride % array.itemsize for stride in array.strides)
    )


def _from_dlpack(tensor: Any) -> NDArray[Any]:
    is_here = tensor.__dlpack_device__()[0] == _DLPACK_CPU
    options: dict[str, Any] = {} if is_here else {"device": "cpu"}
    try:
        return np.from_dlpack(tensor, **options)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if is_here and hasattr(tensor, "__array__"):  # DLPack in NumPy lacks some types
            return np.asarray(tensor)
        advice = "" if is_here else "; it is on a device, so move it to the CPU"
        raise TypeError(f"cannot read a {type(tensor).__name__}: {error}{advice}") from error


def dense_of(value: Any) -> NDArray[Any]:
    """The same memory, where that is possible. A list of integers becomes float64."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("hcd would ignore a masked array's mask; pass what its filled() gives")
    if is_scipy(value):
        raise TypeError("this must be a dense array; spmv and spmm multiply sparse ones")
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        array = _from_dlpack(value)
    else:
        array = np.asarray(value)
    if array.dtype.kind in "OSU" and not isinstance(value, np.ndarray):
        raise TypeError(f"a {type(value).__name__} like {value!r:.40} is no array of numbers")
    if isinstance(value, list | tuple) and array.dtype.kind in "iu":
        return array.astype(np.float64)
    return array if is_as_needed(array) else array.astype(array.dtype.newbyteorder("="))
