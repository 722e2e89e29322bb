"""A GPU's float32 transpose against its libraries, a plain CUDA kernel, and loops on the host."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from harness import Shared, job

from .cublas import import_cupy
from .kernels import on_device
from .report import Row
from .rig import Contender, Rig, Suite, race

# Each has at least 1 GiB.
SHAPES = [(16384, 16384), (16385, 16387), (4_194_304, 64), (39, 7_000_001)]

# The ratios that published OpenCL work reports, on other hardware.
PUBLISHED = {"A serial loop": 12.26, "OpenMP": 2.23, "A plain CUDA kernel": 1.50}

PLAIN_SIDE = 16
PLAIN_KERNEL = """
extern "C" __global__ void transpose(const float *a, float *b, long long m, long long n)
{
    long long across = (n + blockDim.x - 1) / blockDim.x;
    long long i = blockIdx.x / across * blockDim.y + threadIdx.y;
    long long j = blockIdx.x % across * blockDim.x + threadIdx.x;

    if (i < m && j < n)
        b[j * m + i] = a[i * n + j];
}
"""


class Transposition:
    """b is a transposed. Each contender's result is checked in full."""

    def __init__(self, rig: Rig, shape: tuple[int, int]) -> None:
        self.rig = rig
        self.daemon, self.device = rig.serve("gpu")
        self.cupy = import_cupy()
        self.m, self.n = (rig.size(each) for each in shape)
        self.a, self.b = Shared((self.m, self.n), "float32"), Shared((self.n, self.m), "float32")
        self.cuda_a = self.cupy.random.default_rng(1).random(self.a.array.shape, np.float32)
        self.cuda_a.get(out=self.a.array)
        self.cuda_b = self.cupy.zeros(self.b.array.shape, np.float32)
        self.client = self.daemon.connect()
        self.refs = {"a": self.client.share(self.a), "b": self.client.share(self.b)}
        self.document = job("transpose", **self.refs, device=self.device["id"], keep=True)
        self.gigabytes = 2 * self.a.array.nbytes / 1e9

    def check(self, name: str, b: Any) -> None:
        """Clears b, so that the next check needs a new result."""
        assert self.cupy.array_equal(self.cupy.asarray(b), self.cuda_a.T), f"{name} is wrong"
        b.fill(0)

    def row(self, name: str, peer: Contender, target: float = 1) -> Row:
        ours, theirs, notes = on_device(self.client, self.document, peer)
        work = f"{self.device['id']}, float32 transpose, {self.m} × {self.n}"
        peer_rate = name, self.gigabytes / theirs
        return Row(work, self.gigabytes / ours, "GB/s", "≥", target, peer_rate, notes)

    def check_own(self) -> None:
        with self.client.lease(self.refs["b"], "update"):
            self.check("hcd", self.b.array)

    def against_cuda(self, name: str, call: Callable[[], object]) -> Row:
        def repeat(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                call()
            self.cupy.cuda.Device().synchronize()
            return (time.perf_counter() - start) / count

        row = self.row(name, repeat)
        self.check(name, self.cuda_b)
        return row

    def start(self, program: str, first: object) -> Any:
        """A contender in C, which leaves its result in b. hcd's must have been checked."""
        return self.rig.program(self.daemon, program, first, self.m, self.n, self.a, self.b)

    def geam(self) -> None:
        self.cupy.cublas.geam("T", "N", 1, self.cuda_a, 0, self.cuda_b, out=self.cuda_b)


def libraries(rig: Rig, shape: tuple[int, int]) -> Iterator[Row]:
    work = Transposition(rig, shape)
    if work.m == work.n:
        arguments = work.device["name"], work.a.array.nbytes, work.a
        copy = rig.program(work.daemon, "device_copy", *arguments)
        yield work.row(copy.description, copy, 0.9)
        copy.finish()
    yield work.against_cuda("cuBLAS geam", work.geam)
    clblast = work.start("clblast_transpose", work.device["name"])
    row = work.row(clblast.description, clblast)
    work.check_own()
    clblast.finish()
    work.check(clblast.description, work.b.array)
    yield row


def plain_programs(rig: Rig) -> Iterator[Row]:
    work = Transposition(rig, SHAPES[0])
    blocks = -(-work.m // PLAIN_SIDE) * -(-work.n // PLAIN_SIDE)
    arguments = work.cuda_a, work.cuda_b, np.int64(work.m), np.int64(work.n)
    kernel = work.cupy.RawKernel(PLAIN_KERNEL, "transpose")
    launch = partial(kernel, (blocks,), (PLAIN_SIDE, PLAIN_SIDE), arguments)
    rows = [work.against_cuda("A plain CUDA kernel", launch)]
    work.check_own()
    for name, is_parallel in ("OpenMP", 1), ("A serial loop", 0):
        loop = work.start("loop_transpose", is_parallel)
        (seconds,) = race(loop, count=1, rounds=3)
        loop.finish()
        work.check(name, work.b.array)
        rows.append(replace(rows[0], peer=(name, work.gigabytes / seconds)))
    for row in rows:
        assert row.peer
        yield replace(row, relation="", notes=f"published: {PUBLISHED[row.peer[0]]:.2f} ×")


SUITES: dict[str, Suite] = {
    f"gpu-transpose-{name}": partial(libraries, shape=shape)
    for name, shape in zip(["square", "odd", "tall", "wide"], SHAPES, strict=True)
} | {"gpu-transpose-plain": plain_programs}
