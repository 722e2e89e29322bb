"""The built-in sparse product in float64, with the matrix and the vectors on the device."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy
from harness import Shared, job, random_array
from harness.arrays import Array
from harness.matrices import Matrix, power_law, share, stencil
from scipy.sparse import _sparsetools

from .report import Row, duration
from .rig import Contender, Rig, Skipped, Suite, pipeline, race


def timed(step: Callable[[], object], finish: Callable[[], object] = lambda: None) -> Contender:
    def repeat(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        finish()
        return (time.perf_counter() - start) / count

    return repeat


def scipy_peer(a: Matrix, x: Array) -> tuple[str, Contender]:
    """The routine behind `a @ x`. It adds to y, and is not charged for clearing it."""
    y = np.ones(a.shape[0])
    step = partial(_sparsetools.csr_matvec, *a.shape, a.indptr, a.indices, a.data, x, y)
    return f"SciPy {scipy.__version__}", timed(step)


def cusparse_peer(a: Matrix, x: Array) -> tuple[str, Contender]:
    try:
        import cupy
        import cupyx.cusparse
        import cupyx.scipy.sparse
    except ImportError as error:
        raise Skipped("CuPy is not installed") from error
    arguments = cupyx.scipy.sparse.csr_matrix(a), cupy.asarray(x), cupy.zeros(a.shape[0])
    step = partial(cupyx.cusparse.spmv, *arguments)
    return f"cuSPARSE, by CuPy {cupy.__version__}", timed(step, cupy.cuda.Device().synchronize)


def make_stencil(rig: Rig) -> tuple[str, Matrix]:
    side = rig.size(200)
    return f"7-point stencil on {side}³", stencil(rig.rng, side)


def make_graph(rig: Rig) -> tuple[str, Matrix]:
    graph = power_law(rig.rng, rig.size(1500) ** 2)
    return f"power-law graph, {graph.shape[0]:,} vertices and {graph.nnz:,} edges", graph


def product(
    rig: Rig, kind: str, make: Callable[[Rig], tuple[str, Matrix]], target: float
) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    client = daemon.connect()
    name, a = make(rig)
    x, y = random_array(rig.rng, a.shape[1:], "float64"), Shared(a.shape[:1], "float64")
    peer_name, peer = (scipy_peer if kind == "cpu" else cusparse_peer)(a, x)
    arrays: dict[str, Any] = {
        "a": share(client, a),
        "x": client.share(Shared.of(x)),
        "y": client.share(y),
    }
    hcd = pipeline(client, job("spmv", **arrays, device=device["id"], keep=True))

    first = hcd(1)
    ours, theirs = race(hcd, peer)
    latency, peer_latency = race(hcd, peer, count=1)
    with client.lease(arrays["y"], "read"):
        bound = (np.diff(a.indptr) + 2) * np.finfo(float).eps * (abs(a) @ abs(x))
        assert (abs(y.array - a @ x) <= bound).all(), "y is wrong"

    notes = (
        f"{duration(ours)} against {duration(theirs)}; one at a time, {duration(latency)} against "
        f"{duration(peer_latency)}; the first job, which lays the matrix out, {duration(first)}"
    )
    work, flops = f"{device['id']}, float64 spmv, {name}", 2 * a.nnz / 1e9
    yield Row(work, flops / ours, "GFLOP/s", "≥", target, (peer_name, flops / theirs), notes)


SUITES: dict[str, Suite] = {
    "cpu-spmv-stencil": partial(product, kind="cpu", make=make_stencil, target=1.3),
    "cpu-spmv-graph": partial(product, kind="cpu", make=make_graph, target=1.5),
    "gpu-spmv-stencil": partial(product, kind="gpu", make=make_stencil, target=1),
    "gpu-spmv-graph": partial(product, kind="gpu", make=make_graph, target=1),
}
