"""cuBLAS's routines of levels 1 and 2, through CuPy, which calls them and nothing else."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness.arrays import Array

from .rig import Contender, Skipped
from .routines import AXPY_ALPHA, Routines


def import_cupy() -> Any:
    try:
        import cupy
        import cupy.cublas
    except ImportError as error:
        raise Skipped("CuPy is not installed") from error
    return cupy


class CuBlas:
    """The same operands on the first CUDA device, where scalar results stay too."""

    def __init__(self, routines: Routines) -> None:
        cupy = import_cupy()
        cublas = cupy.cublas
        self.name = f"cuBLAS (CuPy {cupy.__version__})"
        self.synchronize = cupy.cuda.Device().synchronize
        a, self.b = cupy.asarray(routines.a.array), cupy.asarray(routines.b.array)
        b, self.c = self.b, self.b.copy()
        flat_a, flat_b, flat_c = (each.reshape(-1) for each in (a, b, self.c))
        self.calls: dict[str, Callable[[], object]] = {
            "copy": partial(flat_c.data.copy_from_device_async, flat_b.data, flat_b.nbytes),
            "axpy": partial(cublas.axpy, AXPY_ALPHA, flat_a, flat_c),
            "dot": partial(cublas.dot, flat_a, flat_b, out=flat_c[0]),
            "nrm2": partial(cublas.nrm2, flat_a, out=flat_c[0]),
            "gemv N": partial(cublas.gemv, "N", 1, a, b[0], 0, self.c[0]),
            "gemv T": partial(cublas.gemv, "T", 1, a, b[0], 0, self.c[0]),
        }

    def contender(self, name: str) -> Contender:
        def repeat(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                self.calls[name]()
            self.synchronize()
            return (time.perf_counter() - start) / count

        return repeat

    def result(self, name: str) -> Array:
        """The rows of c that one call writes."""
        self.calls["copy"]()
        self.calls[name]()
        return np.asarray((self.c if name == "axpy" else self.c[:1]).get())
