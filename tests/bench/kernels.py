"""GEMM and transpose on one device, with the operands already there."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
from harness import Client, Daemon, Shared, job

from .product import Product
from .report import Row, duration, processor_fact
from .rig import PIPELINED, Contender, Program, Rig, Suite, pipeline, race

# An OpenBLAS that is older than the processor picks slow kernels, so these are tried too.
CORE_TYPES = {"SkylakeX": "avx512vl", "Cooperlake": "avx512_bf16", "Haswell": "avx2", "Zen": "avx2"}

CPU_GEMM_SIZES = [1024, 512, 2048, 4096]

# Long jobs gain nothing from a long pipeline, so a turn ends after about this many seconds.
TURN_SECONDS = 0.5


def on_device(
    client: Client, document: dict[str, Any], peer: Contender
) -> tuple[float, float, str]:
    """The seconds of hcd and of its peer when pipelined, and a note with one job's latency."""
    hcd = pipeline(client, document)
    latency, peer_latency = race(hcd, peer, count=1)
    count = min(PIPELINED, round(TURN_SECONDS / latency))
    ours, theirs = race(hcd, peer, count=count) if count > 1 else (latency, peer_latency)
    path = client.call("run", document).get("path")
    notes = f"one job {duration(latency)}, peer {duration(peer_latency)}"
    return ours, theirs, notes + (f"; path {path}" if path else "")


def gemm_row(
    product: Product, device: dict[str, Any], name: str, peer: Contender, target: float, **keys: str
) -> Row:
    document = product.job(device=device["id"], keep=True, **keys)
    ours, theirs, notes = on_device(product.client, document, peer)
    unit, scale = ("TFLOP/s", 1e12) if device["class"] == "gpu" else ("GFLOP/s", 1e9)
    work = f"{device['id']}, {product.c.array.dtype} GEMM, n = {product.n}"
    work += "".join(f", `{key}={value}`" for key, value in keys.items())
    amount = product.flops / scale
    return Row(work, amount / ours, unit, "≥", target, (name, amount / theirs), notes)


def start_openblas(
    rig: Rig, daemon: Daemon, routine: str, product: Product, c: Shared, core: str | None
) -> Program:
    threads = rig.devices[rig.ids["cpu"]]["compute_units"]
    arguments = [routine, c.array.dtype, product.n, product.a, product.b, c]
    env = {"OPENBLAS_L2_SIZE": None, "OPENBLAS_NUM_THREADS": threads, "OPENBLAS_CORETYPE": core}
    return rig.program(daemon, "openblas", *arguments, env=env)


def fastest_core(rig: Rig, daemon: Daemon, routine: str, product: Product, c: Shared) -> str | None:
    flags = processor_fact("flags").split()
    cores = [None, *(core for core, flag in CORE_TYPES.items() if flag in flags)]
    candidates = [start_openblas(rig, daemon, routine, product, c, core) for core in cores]
    times = race(*candidates, count=2, rounds=3)
    for candidate in candidates:
        candidate.process.kill()
    return cores[int(np.argmin(times))]


def cpu_gemm(rig: Rig, dtype: str) -> Iterator[Row]:
    """OpenBLAS's core type is chosen at the first size."""
    daemon, device = rig.serve("cpu")
    ratios: list[float] = []
    for n in CPU_GEMM_SIZES:
        with daemon.connect() as client:
            product = Product(client, rig.rng, rig.size(n), dtype)
            c = Shared(product.c.array.shape, dtype)
            if not ratios:
                core = fastest_core(rig, daemon, "gemm", product, c)
            openblas = start_openblas(rig, daemon, "gemm", product, c, core)
            row = gemm_row(product, device, openblas.description, openblas, 0.85)
            openblas.finish()
            product.check()
            product.error_of(c.array)
        ratios.append(row.ratio or 0)
        yield row if n == 2048 else replace(row, relation="")
    work = f"{device['id']}, {dtype} GEMM: the geometric mean of those ratios"
    yield Row(work, geometric_mean(ratios), "×", "≥", 0.95)


def gpu_portable(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    product = Product(daemon.connect(), rig.rng, rig.size(8192), "float32")
    c = Shared(product.c.array.shape, "float32")
    arguments = "gemm", device["name"], product.n, product.a, product.b, c
    clblast = rig.program(daemon, "clblast", *arguments)
    row = gemm_row(product, device, clblast.description, clblast, 1, precision="ieee")
    clblast.finish()
    product.check()
    product.error_of(c.array)
    yield row


def transpose_row(
    client: Client, device: str, a: Shared, b: Shared, peer: Program, target: float
) -> Row:
    refs = {"a": client.share(a), "b": client.share(b)}
    ours, theirs, notes = on_device(
        client, job("transpose", **refs, device=device, keep=True), peer
    )
    m, n = a.array.shape
    with client.lease(refs["b"], "read"):
        for i, j in np.ndindex(-(-m // 256), -(-n // 256)):  # in tiles, for the cache's sake
            rows, columns = slice(256 * i, 256 * i + 256), slice(256 * j, 256 * j + 256)
            assert np.array_equal(a.array[rows, columns], b.array[columns, rows].T), "b is wrong"
    moved = 2 * a.array.nbytes / 1e9
    work = f"{device}, float32 transpose, {m} × {n}"
    return Row(work, moved / ours, "GB/s", "≥", target, (peer.description, moved / theirs), notes)


def cpu_transpose(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    for rows, columns, target in (8192, 8192, 0.9), (8191, 8191, 0.6), (5003, 13001, 0.6):
        a = Shared.of(rig.rng.random((rig.size(rows), rig.size(columns)), np.float32))
        b = Shared(a.array.T.shape, "float32")
        memcpy = rig.program(daemon, "memcpy", device["compute_units"], a.array.nbytes, a, b)
        with daemon.connect() as client:
            yield transpose_row(client, device["id"], a, b, memcpy, target)


SUITES: dict[str, Suite] = {
    "cpu-sgemm": partial(cpu_gemm, dtype="float32"),
    "cpu-dgemm": partial(cpu_gemm, dtype="float64"),
    "cpu-cgemm": partial(cpu_gemm, dtype="complex64"),
    "cpu-zgemm": partial(cpu_gemm, dtype="complex128"),
    "cpu-transpose": cpu_transpose,
    "gpu-portable": gpu_portable,
}
