"""BLAS beside GEMM, on one device, with the operands already there."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from harness import Daemon, Shared, job

from .cublas import CuBlas
from .kernels import fastest_core, on_device, start_openblas
from .report import Row
from .rig import PIPELINED, Contender, Rig, Suite, pipeline, race
from .routines import FLOPS, TRAFFIC, Routines

# Two rates within this ratio are level.
LEVEL = 0.97


def compare(
    routines: Routines,
    device: dict[str, Any],
    name: str,
    peer: tuple[str, Contender],
    target: float,
    peer_amount: float | None = None,
) -> Row:
    """`peer_amount` is the peer's work, if that is another."""
    is_gpu, amount = device["class"] == "gpu", routines.amount(name)
    document = routines.routine_job(name, device=device["id"], keep=True)
    ours, theirs, notes = on_device(routines.client, document, peer[1])
    if name in TRAFFIC:
        unit, scale, size = "GB/s", 1e9, f"{routines.n}² elements"
    else:
        unit, scale = ("TFLOP/s", 1e12) if is_gpu else ("GFLOP/s", 1e9)
        size = f"n = {routines.n}"
    work = f"{device['id']}, {routines.c.array.dtype} {name}, {size}"
    peer_rate = (peer_amount or amount) / theirs / scale
    return Row(work, amount / ours / scale, unit, "≥", target, (peer[0], peer_rate), notes)


def against_openblas(
    rig: Rig, daemon: Daemon, device: dict[str, Any], routines: Routines, name: str
) -> Row:
    c = Shared(routines.c.array.shape, routines.c.array.dtype)
    routines.check_job(name, device["id"])
    core = fastest_core(rig, daemon, name, routines, c)
    openblas = start_openblas(rig, daemon, name, routines, c, core)
    row = compare(routines, device, name, (openblas.description, openblas), 0.8)
    openblas.finish()
    routines.check_result(name, c.array)
    return row


def cpu_vectors(rig: Rig, dtype: str) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    routines = Routines(daemon.connect(), rig.rng, rig.size(6144), dtype)
    for name in TRAFFIC:
        yield against_openblas(rig, daemon, device, routines, name)


def cpu_matrices(rig: Rig, dtype: str) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    routines = Routines(daemon.connect(), rig.rng, rig.size(2048), dtype)
    routines.make_triangle_mild()
    for name in FLOPS:
        yield against_openblas(rig, daemon, device, routines, name)


def gpu_vectors(rig: Rig, dtype: str) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    routines = Routines(daemon.connect(), rig.rng, rig.size(16384), dtype)
    cublas = CuBlas(routines)
    for name in TRAFFIC:
        routines.check_job(name, device["id"])
        yield compare(routines, device, name, (cublas.name, cublas.contender(name)), 0.95)
        routines.check_result(name, cublas.result(name))
    if dtype != "float32":
        return

    (copy_seconds,) = race(cublas.contender("copy"))
    copy_rate = 2 * routines.a.array.nbytes / copy_seconds
    c = Shared(routines.c.array.shape, dtype)
    for name in TRAFFIC:
        arguments = name, device["name"], routines.n, routines.a, routines.b, c
        clblast = rig.program(daemon, "clblast", *arguments)
        clblast(1)
        is_at_copy_rate = routines.amount(name) / clblast(PIPELINED) >= LEVEL * copy_rate
        target = LEVEL if is_at_copy_rate else 1
        yield compare(routines, device, name, (clblast.description, clblast), target)
        clblast.finish()
        routines.check_result(name, c.array)


def gpu_matrices(rig: Rig, dtype: str) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    routines = Routines(daemon.connect(), rig.rng, rig.size(8192), dtype)
    b, product = routines.refs["b"], routines.client.share(Shared(routines.c.array.shape, dtype))
    document = job("gemm", a=b, b=b, c=product, device=device["id"], keep=True)
    gemm = "hcd's GEMM", pipeline(routines.client, document)
    for name in FLOPS:
        if name == "trmm":  # no sooner, since GEMM is slower on rows so uneven
            routines.make_triangle_mild()
        routines.check_job(name, device["id"])
        yield compare(routines, device, name, gemm, 0.7, peer_amount=routines.flops)


SUITES: dict[str, Suite] = {
    f"{suite.__name__.replace('_', '-')}-{dtype}": partial(suite, dtype=dtype)
    for suite in (cpu_vectors, cpu_matrices, gpu_vectors, gpu_matrices)
    for dtype in ("float32", "float64")
}
