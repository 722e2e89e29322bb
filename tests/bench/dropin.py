"""Unmodified programs on the drop-in BLAS, which decides for itself what to offload."""

import statistics
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import BUILD, Client, Daemon, job

from .product import Product, times_in_float64
from .report import Row, duration
from .rig import Program, Rig, Skipped, Suite, pipeline, race

MATMUL = Path(__file__).with_name("programs") / "matmul.py"
ALL_CORES = {"OPENBLAS_NUM_THREADS": None}
ALWAYS = ALL_CORES | {"HCD_BLAS_OFFLOAD": "always"}

OVERHEAD_SIZES = {
    "cblas_sdot": [1, 64, 4096, 1 << 18, 1 << 22],
    "cblas_sgemv": [4, 64, 512, 2048],
    "cblas_sgemm": [1, 8, 32, 128, 256, 512, 1024, 2048],
}

# By level: the operation, the order of the matrices, and the least gain that is published for it.
EIGEN_WORK = {1: ("dot", 6144, 1), 2: ("gemv", 6144, 3), 3: ("gemm", 4096, 30)}


def jobs_done(client: Client) -> int:
    return int(client.call("status")["jobs"]["done"])


def matmul(rig: Rig, daemon: Daemon, product: Product, *prefix: str, env: Any) -> Program:
    arrays = product.a, product.b, product.c
    return rig.start(daemon, *prefix, sys.executable, MATMUL, product.n, *arrays, env=env)


def warm(rig: Rig, daemon: Daemon, device: dict[str, Any], n: int) -> Product:
    """Has the daemon build and time its GEMM, as an earlier program would have."""
    product = Product(daemon.connect(), rig.rng, n, "float32")
    pipeline(product.client, product.job(device=device["id"]))(2)
    product.check()
    earlier = matmul(rig, daemon, product, "hcd", "exec", "--", env=ALWAYS)
    earlier(2)
    earlier.finish()
    product.check()
    return product


def numpy(rig: Rig, kind: str) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    product = warm(rig, daemon, device, rig.size(8192 if kind == "gpu" else 2048))
    plain = matmul(rig, daemon, product, env=ALL_CORES)
    ours = matmul(rig, daemon, product, "hcd", "exec", "--", env=ALL_CORES)
    before = jobs_done(product.client)
    first, second = ours(1), ours(1)
    turns = [(plain(1), ours(1), ours(1)) for _ in range(3)]
    offloaded = jobs_done(product.client) - before
    ours.finish()
    product.check()

    alone = statistics.median(turn[0] for turn in turns)
    seconds = statistics.median(each for turn in turns for each in turn[1:])
    yield Row(
        f"NumPy's float32 `A @ B` under `hcd exec`, n = {product.n}",
        product.flops / seconds / 1e9,
        "GFLOP/s",
        "≥",
        5 if kind == "gpu" else 0.95,
        (f"{plain.description} on all cores", product.flops / alone / 1e9),
        f"{duration(seconds)} against {duration(alone)}; the first calls took {duration(first)} "
        f"and {duration(second)}; {offloaded} of {2 + 2 * len(turns)} offloaded",
    )


def overhead(rig: Rig, kind: str) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    warm(rig, daemon, device, rig.size(2048))
    cases = [
        (routine, n)
        for routine, sizes in OVERHEAD_SIZES.items()
        for n in sizes
        if n <= sizes[-1] // rig.shrink
    ]
    words = [word for case in cases for word in case]
    program = BUILD / "tests" / "bench_interposed"
    lines = daemon.hcd("exec", "--", program, *words, env=ALL_CORES).stdout.splitlines()
    for (routine, n), line in zip(cases, lines, strict=True):
        ours, plain = (1e9 * float(word) for word in line.split())
        yield Row(
            f"`{routine}` under `hcd exec`, n = {n}",
            ours,
            "ns",
            "≤",
            round(max(1.05, 1 + 100 / plain), 2),
            ("The system's BLAS", plain),
        )


def device_job(product: Product, level: int, device: str) -> dict[str, Any]:
    """The same work as Eigen's, which reads the arrays as their transposes."""
    n, (a, b, c) = product.n, product.refs.values()
    keys = {"device": device, "keep": True}
    if level == 1:
        return job("dot", x=a.view(0, [n * n], [1]), y=b.view(0, [n * n], [1]), device=device)
    if level == 2:
        return job("gemv", a=a, x=b.view(0, [n], [1]), y=c.view(0, [n], [1]), trans="T", **keys)
    return job("gemm", a=b, b=a, c=c, **keys)


def check_eigen(product: Product, level: int, dot: float | None = None) -> None:
    """Checks and clears c. A dot product is in its first element, unless it is given."""
    a, b, c = product.a.array, product.b.array, product.c.array
    with product.client.lease(product.refs["c"], "update"):
        if level == 1:
            actual = np.array(c[0, 0] if dot is None else dot)
            exact = np.einsum("ij,ij->", a, b, dtype=np.float64)
        elif level == 2:
            actual, exact = c[0], np.einsum("ij,i->j", a, b[0], dtype=np.float64)
        else:
            probe = product.rng.standard_normal(product.n)
            actual = times_in_float64(c, probe)
            exact = times_in_float64(b, times_in_float64(a, probe))
        assert np.linalg.norm(actual - exact) <= 1e-2 * np.linalg.norm(exact), "a wrong result"
        (c if level == 3 else c[0]).fill(0)


def eigen_level(rig: Rig, daemon: Daemon, device: str, level: int) -> Iterator[Row]:
    op, n, target = EIGEN_WORK[level]
    client = daemon.connect()
    product = Product(client, rig.rng, rig.size(n), "float32")
    flops = product.flops if level == 3 else 2 * product.n**2

    document = device_job(product, level, device)
    value = client.call("run", document)["outputs"].get("value")
    (resident,) = race(pipeline(client, document), count=20 if device.startswith("gpu") else 1)
    check_eigen(product, level, value)

    def measure(name: str, calls: int) -> tuple[str, float]:
        """The median of the later half of the calls."""
        arguments = level, product.n, product.a, product.b, product.c
        program = rig.program(daemon, name, *arguments, env=ALL_CORES)
        times = [program(1) for _ in range(calls)]
        program.finish()
        check_eigen(product, level)
        return program.description, statistics.median(times[calls // 2 :])

    before, calls = jobs_done(client), 12
    _, ours = measure("eigen_hcd", calls)
    offloaded = jobs_done(client) - before
    description, alone = measure("eigen", 1 if level == 3 else calls)
    client.close()

    work = f"Level {level}: float32 {op}, {product.n}² elements"
    peer = description, flops / alone / 1e9
    rest = "Eigen calls no BLAS for this" if level == 1 else "any others ran in the system's BLAS"
    for where, seconds, notes in [
        ("by Eigen on hcd, from host memory", ours, f"{offloaded} of {calls} offloaded; {rest}"),
        (f"as jobs on {device}", resident, "operands and output stay there"),
    ]:
        notes = f"{duration(seconds)}; {notes}"
        yield Row(f"{work}, {where}", flops / seconds / 1e9, "GFLOP/s", "≥", target, peer, notes)


def eigen(rig: Rig, kind: str) -> Iterator[Row]:
    if not (BUILD / "tests" / "bench_eigen").exists():
        raise Skipped("Eigen is not installed")
    daemon, device = rig.serve(kind)
    for level in EIGEN_WORK:
        yield from eigen_level(rig, daemon, device["id"], level)


SUITES: dict[str, Suite] = {
    "cpu-dropin-numpy": partial(numpy, kind="cpu"),
    "cpu-dropin-overhead": partial(overhead, kind="cpu"),
    "gpu-dropin-numpy": partial(numpy, kind="gpu"),
    "gpu-dropin-overhead": partial(overhead, kind="gpu"),
    "gpu-dropin-eigen": partial(eigen, kind="gpu"),
}
