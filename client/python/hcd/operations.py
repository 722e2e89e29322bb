"""The operations beyond BLAS."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, TypeAlias, TypeVar, Unpack

import numpy as np

from ._elements import is_scipy
from .arrays import Array, SparseArray
from .blas import A, Blas, Input, N, Output, P, Trans, Uplo
from .jobs import OPTIONS, InOut, Job, Local, Options, Out, is_array
from .results import collect_all, collect_reshaped

Source: TypeAlias = str | bytes | os.PathLike[str]  # a program, or its file
Format: TypeAlias = Literal["auto", "csr", "ell", "coo"]
Partition: TypeAlias = Literal["auto", "rows", "nonzeros"]

R = TypeVar("R")  # what stands for a Result

_FILE_NAME = re.compile(r"[^\n]*\.(cl|clcpp|cpp|spv|ptx|hsp)")
_APP_NAME = re.compile(r"[\w-]+")


def is_sparse(value: object) -> bool:
    return isinstance(value, SparseArray) or is_scipy(value)


def source_arguments(source: Source) -> dict[str, Any]:
    if isinstance(source, bytes) or (isinstance(source, str) and not _FILE_NAME.fullmatch(source)):
        return {"source": source}
    return {"source": Path(source).read_bytes(), "file": Path(source).name}


def program_arguments(program: Source) -> dict[str, Any]:
    """MapReduce has built-in programs too."""
    is_app = isinstance(program, str) and _APP_NAME.fullmatch(program)
    return {"app": program} if is_app else source_arguments(program)


def records_of(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return np.fromfile(value, np.uint8)
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return np.frombuffer(value, np.uint8)
    return value if is_array(value) else np.asarray(value)


def _kernel_param(index: int, param: Any) -> dict[str, Any]:
    if isinstance(param, Local):
        return {"local": param.nbytes}
    if isinstance(param, bytes):
        return {"value": param}
    if isinstance(param, np.generic):
        return {"dtype": param.dtype.name, "value": param}
    if isinstance(param, Out | InOut):
        mode = "out" if isinstance(param, Out) else "inout"
        array, described = param.array, {"name": f"arg{index}", "mode": mode, "array": param}
    elif is_array(param):
        array, described = param, {"array": param}
    else:
        raise TypeError(
            f"kernel: parameter {index} is a {type(param).__name__}, which has no OpenCL type; "
            "pass an array, or a scalar such as numpy.int32(3)"
        )
    return described | ({"address": array.address} if isinstance(array, Array) else {})


def _sizes(sizes: int | Sequence[int] | None) -> Any:
    return [sizes] if isinstance(sizes, int | np.integer) else sizes


class Operations(Blas[A, P, N], Generic[A, P, N, R]):
    def run(self, operation: str, /, **arguments: Any) -> R:
        """Any operation, with the protocol's arguments and any Options. Gives its whole Result.

        Mark the arrays that it writes with `Out` or `InOut`.
        """
        options = {name: arguments.pop(name) for name in OPTIONS & arguments.keys()}
        return self._run(operation, arguments, options)

    def transpose(
        self,
        a: Input,
        b: Output | None = None,
        *,
        conjugate: bool = False,
        in_place: bool = False,
        **options: Unpack[Options],
    ) -> A:
        """b = a with rows and columns exchanged. In place, only an hcd.Array can change shape."""
        if not in_place and b is not a:
            return self._routine("transpose", locals(), ("a",), ("b",))
        if b is not None and b is not a:
            raise ValueError("transpose: in_place writes over a, so there can be no other b")
        if not isinstance(a, Array):
            if np.shape(a) != np.shape(a)[::-1]:
                raise ValueError("transpose: in place, a must be square or an hcd.Array")
            b, in_place = a, False
            return self._routine("transpose", locals(), ("a",), ("b",))
        job = Job("transpose", options)
        job.values = {"conjugate": conjugate, "in_place": True}
        job.write("a", a, "b")
        return self._perform(job, collect_reshaped)

    def spmv(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        trans: Trans | None = None,
        format: Format | None = None,
        partition: Partition | None = None,
        work_group: int | None = None,
        uplo: Uplo | None = None,
        **options: Unpack[Options],
    ) -> A:
        """y = alpha a x + beta y, for a sparse a. With `uplo`, for a packed symmetric one."""
        return self._sparse_product("spmv", locals())

    def spmm(
        self,
        a: Input,
        x: Input,
        y: Output | None = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        trans: Trans | None = None,
        format: Format | None = None,
        partition: Partition | None = None,
        work_group: int | None = None,
        **options: Unpack[Options],
    ) -> A:
        """spmv with matrices for x and y."""
        return self._sparse_product("spmm", locals())

    def sparse(
        self,
        program: Source,
        inputs: Mapping[str, Any],
        params: Mapping[str, float] | None = None,
        **options: Unpack[Options],
    ) -> R:
        """Runs a program in the sparse language."""
        arguments = source_arguments(program) | {"inputs": inputs, "params": params}
        return self._run("sparse", arguments, options)

    def mapreduce(
        self,
        program: Source,
        *inputs: Any,
        params: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> R:
        """Runs a program, or a built-in one such as "wordcount", over text, arrays or Paths.

        `Result.pairs` gives its outcome as a dictionary.
        """
        arguments = {"inputs": [records_of(each) for each in inputs], "params": params}
        return self._run("mapreduce", program_arguments(program) | arguments, options)

    def kernel(
        self,
        source: Source,
        entry: str,
        global_size: int | Sequence[int],
        *params: Any,
        local_size: int | Sequence[int] | None = None,
        build_options: str | None = None,
        language: str | None = None,
        **options: Unpack[Options],
    ) -> R:
        """Launches a kernel of your own.

        Its parameters are arrays, `Out` and `InOut` arrays, NumPy scalars, `Local` memory, and
        `bytes` for a structure or a vector. Parameter 2, if written, is the output "arg2".
        """
        arguments = source_arguments(source) | {
            "entry": entry,
            "global": _sizes(global_size),
            "local": _sizes(local_size),
            "options": build_options,
            "language": language,
            "params": [_kernel_param(index, param) for index, param in enumerate(params)],
        }
        return self._run("kernel", arguments, options)

    def _run(self, operation: str, arguments: dict[str, Any], options: Any) -> R:
        job = Job(operation, options)
        for name, value in arguments.items():
            job.add(name, value)
        return self._perform(job, collect_all)

    def _sparse_product(self, name: str, arguments: dict[str, Any]) -> A:
        values = arguments.copy()
        matrix = values.pop("a")
        if values.get("uplo"):
            return self._routine(name, values | {"ap": matrix}, ("ap", "x"), ("y",))
        if not is_sparse(matrix):
            kind = type(matrix).__name__
            raise TypeError(f"{name}: a is a {kind}, not a scipy.sparse matrix or a SparseArray")
        if isinstance(matrix, SparseArray) and matrix._is_transposed:
            if values["trans"] not in (None, "N", "T"):
                raise ValueError(f"{name}: with a matrix's .T, trans must be N or T")
            matrix, values["trans"] = matrix.T, "N" if values["trans"] == "T" else "T"

        del values["self"]
        job = Job(name, values.pop("options"))
        job.add("a", matrix)
        job.read("x", values.pop("x"))
        if (y := values.pop("y")) is not None:
            job.write("y", y, "y")
        job.values |= values
        return self._produce(job, ("y",))
