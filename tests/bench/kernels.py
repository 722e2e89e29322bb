"""GEMM and transpose on one device, with the operands already there."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness import Client, Daemon, Shared, job

from .product import Product, random_matrix
from .pytorch import TorchProduct
from .report import Row, duration, processor_fact
from .rig import Contender, Program, Rig, Suite, pipeline, race

# An OpenBLAS that is older than the processor picks slow kernels, so these are tried too.
CORE_TYPES = {"SkylakeX": "avx512vl", "Cooperlake": "avx512_bf16", "Haswell": "avx2", "Zen": "avx2"}


def on_device(
    client: Client, document: dict[str, Any], peer: Contender
) -> tuple[float, float, str]:
    """The seconds of hcd and of its peer when pipelined, and a note with one job's latency."""
    hcd = pipeline(client, document)
    ours, theirs = race(hcd, peer)
    latency, peer_latency = race(hcd, peer, count=1)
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


def fastest_openblas(
    rig: Rig, daemon: Daemon, routine: str, product: Product, c: Shared, threads: int
) -> Program:
    flags = processor_fact("flags").split()
    arguments = [routine, c.array.dtype, product.n, product.a, product.b, c]
    env = {"OPENBLAS_L2_SIZE": None, "OPENBLAS_NUM_THREADS": threads}
    candidates = [
        rig.program(daemon, "openblas", *arguments, env=env | {"OPENBLAS_CORETYPE": core})
        for core in [None, *(core for core, flag in CORE_TYPES.items() if flag in flags)]
    ]
    fastest = candidates.pop(np.argmin(race(*candidates, count=2, rounds=3)))
    for slower in candidates:
        slower.process.kill()
    return fastest


def cpu_gemm(rig: Rig, dtype: str) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    product = Product(daemon.connect(), rig.rng, rig.size(2048), dtype)
    c = Shared(product.c.array.shape, dtype)
    openblas = fastest_openblas(rig, daemon, "gemm", product, c, device["compute_units"])
    row = gemm_row(product, device, openblas.description, openblas, 0.85)
    openblas.finish()
    product.check()
    product.error_of(c.array)
    yield row


def gpu_gemm(rig: Rig, dtype: str, target: float) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    product = Product(daemon.connect(), rig.rng, rig.size(8192), dtype)
    torch = TorchProduct(product, device)
    row = gemm_row(product, device, f"cuBLAS ({torch.name})", torch.on_device, target)
    error, peer_error = product.check(), product.error_of(torch.result())
    yield row
    if dtype == "float32":
        yield Row(f"{row.work}: relative error", error, "", "≤", 1, ("cuBLAS", peer_error))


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
    n = len(a.array)
    with client.lease(refs["b"], "read"):
        for i, j in np.ndindex(-(-n // 256), -(-n // 256)):  # in tiles, for the cache's sake
            rows, columns = slice(256 * i, 256 * i + 256), slice(256 * j, 256 * j + 256)
            assert np.array_equal(a.array[rows, columns], b.array[columns, rows].T), "b is wrong"
    moved = 2 * a.array.nbytes / 1e9
    work = f"{device}, float32 transpose, {n}²"
    return Row(work, moved / ours, "GB/s", "≥", target, (peer.description, moved / theirs), notes)


def cpu_transpose(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    a = random_matrix(rig.rng, rig.size(8192), "float32")
    b = Shared(a.array.shape, "float32")
    memcpy = rig.program(daemon, "memcpy", device["compute_units"], a.array.nbytes, a, b)
    yield transpose_row(daemon.connect(), device["id"], a, b, memcpy, 0.7)


def gpu_transpose(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    a = random_matrix(rig.rng, rig.size(16384), "float32")
    b = Shared(a.array.shape, "float32")
    copy = rig.program(daemon, "device_copy", device["name"], a.array.nbytes, a)
    yield transpose_row(daemon.connect(), device["id"], a, b, copy, 0.85)


SUITES: dict[str, Suite] = {
    "cpu-sgemm": partial(cpu_gemm, dtype="float32"),
    "cpu-dgemm": partial(cpu_gemm, dtype="float64"),
    "cpu-transpose": cpu_transpose,
    "gpu-sgemm": partial(gpu_gemm, dtype="float32", target=2),
    "gpu-dgemm": partial(gpu_gemm, dtype="float64", target=0.85),
    "gpu-portable": gpu_portable,
    "gpu-transpose": gpu_transpose,
}
