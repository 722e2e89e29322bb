"""Sparse matrices of the kinds that matter, as SciPy's CSR, with values uniform in [-1, 1)."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, DTypeLike

from .arrays import Shared, csr, random_array
from .rpc import Client

Matrix = Any


def stencil(rng: np.random.Generator, side: int, dtype: DTypeLike = "float64") -> Matrix:
    """Seven points on a cube."""
    n = side**3
    cube = np.ones((side, side, side, 7), bool)
    cube[0, :, :, 0] = cube[:, 0, :, 1] = cube[:, :, 0, 2] = False
    cube[:, :, -1, 4] = cube[:, -1, :, 5] = cube[-1, :, :, 6] = False
    present = cube.reshape(n, 7)
    offsets = np.array([-side * side, -side, -1, 0, 1, side, side * side], np.int32)
    indices = (np.arange(n, dtype=np.int32)[:, None] + offsets)[present]
    indptr = np.concatenate([[0], np.cumsum(present.sum(axis=1))]).astype(np.int32)
    values = random_array(rng, indices.shape, dtype)
    return scipy.sparse.csr_matrix((values, indices, indptr), (n, n))


def with_lengths(
    rng: np.random.Generator, lengths: ArrayLike, columns: int, dtype: DTypeLike = "float64"
) -> Matrix:
    """Rows of those lengths in random columns, so unsorted and with duplicates."""
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    indices = rng.integers(0, max(columns, 1), indptr[-1], np.int32)
    values = random_array(rng, indices.shape, dtype)
    return scipy.sparse.csr_matrix((values, indices, indptr), (len(indptr) - 1, columns))


def power_law(rng: np.random.Generator, n: int, dtype: DTypeLike = "float64") -> Matrix:
    """A graph whose degrees, in and out, fall with exponent 2.25 and average about 16.

    Its vertices are numbered at random, so it has no locality but that of its hubs.
    """
    lengths = np.minimum(3.4 * (1 + rng.pareto(1.25, n)), n // 2).astype(np.int64)
    graph = with_lengths(rng, lengths, n, dtype)
    ranks = (n * rng.random(graph.nnz) ** 5).astype(np.int32)
    graph.indices = rng.permutation(n).astype(np.int32)[ranks]
    graph.sum_duplicates()
    return graph


def share(client: Client, matrix: Matrix) -> dict[str, Any]:
    """Makes arrays of its parts in the daemon, so that workers keep it between jobs."""
    parts = {"indptr": matrix.indptr, "indices": matrix.indices, "values": matrix.data}
    return csr(matrix, **{name: client.share(Shared.of(part)) for name, part in parts.items()})
