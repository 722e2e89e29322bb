"""BLAS routines on a product's arrays, as jobs, and the checks of their results.

programs/routine.h says how each routine uses a, b and c.
"""

from functools import cached_property
from typing import Any

import numpy as np
from harness import job
from harness.arrays import Array

from .product import PROBES, TOLERANCE, Product, times_in_float64

AXPY_ALPHA = 0.5

# The squares that each reads and writes.
TRAFFIC = {"axpy": 3, "dot": 2, "nrm2": 1, "gemv N": 1, "gemv T": 1}
SUMS = ("dot", "nrm2")

# The operations of each, in units of n³.
FLOPS = {"syrk": 1, "symm": 2, "trmm": 1, "trsm": 1}

# A peer that adds up a long vector in float32, one element after another, is this far off.
PEER_SUM_TOLERANCE = 2e-2


class Routines(Product):
    def make_triangle_mild(self) -> None:
        """Brings a near the identity, so that c survives being multiplied over and over."""
        with self.client.lease(self.refs["a"], "update"):
            self.a.array /= self.n
            np.fill_diagonal(self.a.array, np.sign(self.a.array.diagonal()))

    def amount(self, name: str) -> float:
        """The bytes that it moves, or at level 3 its operations."""
        return TRAFFIC[name] * self.a.array.nbytes if name in TRAFFIC else FLOPS[name] * self.n**3

    def routine_job(self, name: str, **keys: Any) -> dict[str, Any]:
        op, _, trans = name.partition(" ")
        a, b, c = (ref.document() for ref in self.refs.values())
        flat, row = (
            {key: ref.view(0, [count], [1]).document() for key, ref in self.refs.items()}
            for count in (self.n**2, self.n)
        )
        arguments: dict[str, dict[str, Any]] = {
            "axpy": {"x": flat["a"], "y": flat["c"], "alpha": AXPY_ALPHA},
            "dot": {"x": flat["a"], "y": flat["b"]},
            "nrm2": {"x": flat["a"]},
            "gemv": {"a": a, "x": row["b"], "y": row["c"], "trans": trans},
            "syrk": {"a": a, "c": c, "uplo": "L"},
            "symm": {"a": a, "b": b, "c": c, "uplo": "L"},
            "trmm": {"a": a, "b": c, "uplo": "L"},
            "trsm": {"a": a, "b": c, "uplo": "L"},
        }
        return job(op, **arguments[op], **keys)

    def check_job(self, name: str, device: str) -> None:
        """Runs the routine once, on a c that is a copy of b."""
        if name not in SUMS:
            rows = slice(1 if name.startswith("gemv") else None)
            with self.client.lease(self.refs["c"], "update"):
                self.c.array[rows] = self.b.array[rows]
        outputs = self.client.call("run", self.routine_job(name, device=device))["outputs"]
        with self.client.lease(self.refs["c"], "read"):
            if name in SUMS:
                self._check_sum(name, outputs["value"], TOLERANCE * 2**-23)
            else:
                self.check_result(name, self.c.array)

    def _check_sum(self, name: str, value: float, tolerance: float) -> None:
        exact, scale = self._sums[name]
        assert abs(value - exact) <= tolerance * scale, f"{name} is {value}, not {exact}"

    def check_result(self, name: str, c: Array) -> None:
        if name in SUMS:
            self._check_sum(name, c[0, 0], PEER_SUM_TOLERANCE)
            return
        actual, expected = self._both_sides(name, c)
        limit = TOLERANCE * np.finfo(c.dtype).eps * np.sqrt(np.square(expected).mean())
        assert abs(actual - expected).max() <= limit, f"{name} is wrong"

    @cached_property
    def _probes(self) -> Array:
        return self.rng.standard_normal((self.n, PROBES))

    @cached_property
    def _sums(self) -> dict[str, tuple[float, float]]:
        """Each one's value, and its typical size."""
        a, b = self.a.array, self.b.array
        dot, squares = (np.einsum("ij,ij->i", a, each).sum(dtype=np.float64) for each in (b, a))
        return {"dot": (dot, self.n / 3), "nrm2": (np.sqrt(squares), np.sqrt(squares))}

    @cached_property
    def _matvecs(self) -> dict[str, Array]:
        a, x = self.a.array, self.b.array[0].astype(np.float64)
        blocks = (x[i : i + 64] @ a[i : i + 64] for i in range(0, self.n, 64))
        return {"gemv N": times_in_float64(a, x), "gemv T": sum(blocks, np.zeros(self.n))}

    def _both_sides(self, name: str, c: Array) -> tuple[Array, Array]:
        """Of an equation that the result must meet. Matrices are multiplied by random vectors."""
        a, b, probes = self.a.array, self.b.array, self._probes
        if name.startswith("gemv"):
            return c[0], self._matvecs[name]
        if name == "axpy":
            probes = probes.astype(c.dtype)
            return c @ probes, b @ probes + AXPY_ALPHA * (a @ probes)
        if name == "syrk":
            return times_symmetric(c, probes), times_in_float64(a, times_in_float64(a.T, probes))
        of_b, of_c = times_in_float64(b, probes), times_in_float64(c, probes)
        if name == "symm":
            return of_c, times_symmetric(a, of_b)
        if name == "trmm":
            return of_c, times_lower(a, of_b)
        return times_lower(a, of_c), of_b


def times_lower(matrix: Array, vectors: Array) -> Array:
    strips = (np.tril(matrix[i : i + 64], i) for i in range(0, len(matrix), 64))
    return np.concatenate([strip @ vectors for strip in strips])


def times_symmetric(matrix: Array, vectors: Array) -> Array:
    """By the matrix that its lower triangle stands for."""
    product = times_lower(matrix, vectors)
    for i in range(0, len(matrix), 64):
        product += np.tril(matrix[i : i + 64], i - 1).T @ vectors[i : i + 64]
    return product
