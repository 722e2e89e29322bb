"""Random matrices in shared memory, and the check of their product."""

from typing import Any

import numpy as np
from harness import Client, Shared, job
from harness.arrays import Array

PROBES = 4
TOLERANCE = 1000  # epsilons, in the norm of any row


def random_matrix(rng: np.random.Generator, n: int, dtype: str) -> Shared:
    """Uniform in [-1, 1), as both parts of a complex element are."""
    matrix = Shared((n, n), dtype)
    reals = matrix.array.view(matrix.array.real.dtype)
    rng.random(out=reals, dtype=reals.dtype)
    reals *= 2
    reals -= 1
    return matrix


def times_in_float64(matrix: Array, vectors: Array) -> Array:
    wide = np.promote_types(matrix.dtype, np.float64)
    rows = [matrix[i : i + 64].astype(wide) @ vectors for i in range(0, len(matrix), 64)]
    return np.concatenate(rows)


class Product:
    """c = a b, for square arrays that the client shares with the daemon."""

    def __init__(self, client: Client, rng: np.random.Generator, n: int, dtype: str) -> None:
        self.client = client
        self.rng = rng
        self.n = n
        self.flops = (8 if dtype.startswith("complex") else 2) * n**3
        self.a, self.b = random_matrix(rng, n, dtype), random_matrix(rng, n, dtype)
        self.c = Shared((n, n), dtype)
        self.refs = {name: client.share(getattr(self, name)) for name in "abc"}

    def job(self, **keys: Any) -> dict[str, Any]:
        return job("gemm", **{name: ref.document() for name, ref in self.refs.items()}, **keys)

    def rewrite(self) -> None:
        """Changes every input, so that no device's copy is of any use."""
        with self.client.lease(self.refs["a"], "update"):
            self.a.array *= -1
        with self.client.lease(self.refs["b"], "update"):
            self.b.array *= 1.001

    def error_of(self, c: Array) -> float:
        """The relative error in the Frobenius norm, estimated by multiplying by random vectors.

        Fails on a wrong product: one wrong element is enough to put its row out of tolerance.
        """
        vectors = self.rng.standard_normal((self.n, PROBES))
        exact = times_in_float64(self.a.array, times_in_float64(self.b.array, vectors))
        squares = np.square(abs(times_in_float64(c, vectors) - exact)).sum(1)
        errors = np.sqrt(squares / np.square(abs(exact)).sum(1).mean())
        assert errors.max() <= TOLERANCE * np.finfo(c.dtype).eps, f"row {errors.argmax()} is wrong"
        return float(np.sqrt(np.square(errors).mean()))

    def check(self) -> float:
        """Returns the error of c, and clears it, so that the next check needs a new result."""
        with self.client.lease(self.refs["c"], "update"):
            error = self.error_of(self.c.array)
            self.c.array.fill(0)
        return error
