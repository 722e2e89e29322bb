"""GEMM on a GPU against cuBLAS: squares in every type, and the shapes that programs bring."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
from harness import Shared, job
from harness.arrays import named_type

from .kernels import on_device
from .product import PROBES, TOLERANCE
from .pytorch import import_torch
from .report import Row
from .rig import Rig, Suite

# Epsilons, in the norm of any row, for a 16-bit result, which is rounded only once.
NARROW_TOLERANCE = 10


class Shape(NamedTuple):
    m: int
    n: int
    k: int
    trans: str = "NN"
    batch: tuple[int, ...] = ()

    def stored(self) -> list[tuple[int, ...]]:
        """The shapes of a, b and c as they lie."""
        m, n, k, trans, batch = self
        a, b = (m, k) if trans[0] == "N" else (k, m), (k, n) if trans[1] == "N" else (n, k)
        return [(*batch, *each) for each in (a, b, (m, n))]

    def shrunk(self, rig: Rig) -> "Shape":
        m, n, k, *batch = (rig.size(each) for each in (*self[:3], *self.batch))
        return Shape(m, n, k, self.trans, tuple(batch))

    def __str__(self) -> str:
        if self == Shape(self.n, self.n, self.n):
            return f"n = {self.n}"
        counts = "".join(f"{count} of " for count in self.batch)
        return f"{counts}{self.m} × {self.n} × {self.k}, {self.trans}"


# Each has at least 10 GFLOP.
MIXED = [
    Shape(2048, 2048, 2048),
    Shape(4097, 4095, 4099),
    Shape(3001, 1999, 5003, "NT"),
    Shape(4096, 11008, 4096, "NT"),
    Shape(4096, 4096, 16384, "TN"),
    Shape(2048, 50257, 768, "NT"),
    # A short sum
    Shape(16384, 16384, 256, "NT"),
    Shape(16384, 8192, 64),
    # Skinny
    Shape(16384, 32, 16384),
    Shape(64, 16384, 8192),
    Shape(1_000_000, 128, 128),
    Shape(500_000, 64, 256),
    Shape(100_003, 101, 1001),
    # Small m and n
    Shape(64, 64, 2_000_000, "TN"),
    Shape(256, 256, 500_000, "NT"),
    Shape(1000, 1000, 100_000),
    # Batches
    Shape(32, 32, 32, batch=(160_000,)),
    Shape(64, 64, 64, batch=(32768,)),
    Shape(128, 128, 128, batch=(4096,)),
    Shape(512, 512, 128, "NT", (256,)),
]


class Arena:
    """Room for the operands of any of those shapes, in shared memory and again for PyTorch."""

    def __init__(self, rig: Rig, dtype: str, shapes: list[Shape]) -> None:
        self.daemon, self.device = rig.serve("gpu")
        self.torch = import_torch(self.device)
        self.dtype = dtype
        self.shared = [
            Shared([max(map(math.prod, operand))], named_type(dtype))
            for operand in zip(*(shape.stored() for shape in shapes), strict=True)
        ]
        self.hosted = [
            self.torch.from_numpy(each.array.view(np.uint8)).view(getattr(self.torch, dtype))
            for each in self.shared
        ]
        self.tensors = [self.torch.empty_like(each, device="cuda") for each in self.hosted]

    def fill(self, data: str) -> None:
        self.torch.manual_seed(1)
        for hosted, tensor in zip(self.hosted[:2], self.tensors, strict=False):
            hosted.copy_(tensor.normal_() if data == "normal" else tensor.uniform_(-1, 1))

    def operands(self, shape: Shape) -> list[Any]:
        parts = zip(self.tensors, shape.stored(), shape.trans + "N", strict=True)
        views = [(tensor[: math.prod(each)].view(each), trans) for tensor, each, trans in parts]
        return [view.mT if trans == "T" else view for view, trans in views]

    def error(self, shape: Shape) -> float:
        """Of PyTorch's c, as Product.error_of has it."""
        wide = self.torch.promote_types(self.tensors[0].dtype, self.torch.float64)
        a, b, c = self.operands(shape)
        vectors = self.torch.randn((shape.n, PROBES), dtype=wide, device="cuda")
        exact = a.to(wide) @ (b.to(wide) @ vectors)
        squares = (c.to(wide) @ vectors - exact).abs().square().sum(-1)
        errors = (squares / exact.abs().square().sum(-1).mean()).sqrt()
        tolerance = NARROW_TOLERANCE if c.element_size() == 2 else TOLERANCE
        assert errors.max() <= tolerance * self.torch.finfo(c.dtype).eps, f"{shape} is wrong"
        return float(errors.square().mean().sqrt())

    def measure(self, shape: Shape, target: float) -> tuple[Row, Row]:
        """The rates, and the errors."""
        a, b, c = self.operands(shape)

        def cublas(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                self.torch.matmul(a, b, out=c)
            self.torch.cuda.synchronize()
            return (time.perf_counter() - start) / count

        with self.daemon.connect() as client:
            refs = [client.share(each) for each in self.shared]
            views = {
                name: ref.view(0, each, [math.prod(each[i + 1 :]) for i in range(len(each))])
                for name, ref, each in zip("abc", refs, shape.stored(), strict=True)
            }
            keys = {"transa": shape.trans[0], "transb": shape.trans[1], "device": self.device["id"]}
            document = job("gemm_batched" if shape.batch else "gemm", **views, **keys, keep=True)
            ours, theirs, notes = on_device(client, document, cublas)
            peer_error = self.error(shape)
            with client.lease(refs[2], "read"):
                c.copy_(self.hosted[2][: c.numel()].view(c.shape))
        flops = (8 if c.is_complex() else 2) * math.prod((*shape[:3], *shape.batch)) / 1e12
        work = f"{self.device['id']}, {self.dtype} GEMM, {shape}"
        peer = f"cuBLAS (PyTorch {self.torch.__version__})", flops / theirs
        return (
            Row(work, flops / ours, "TFLOP/s", "≥" if target else "", target, peer, notes),
            Row(f"{work}: relative error", self.error(shape), "", "≤", 1, ("cuBLAS", peer_error)),
        )


def square(rig: Rig, dtype: str, n: int, target: float) -> Iterator[Row]:
    shape = Shape(n, n, n).shrunk(rig)
    arena = Arena(rig, dtype, [shape])
    arena.fill("uniform")
    yield arena.measure(shape, target)[0]


def single_precision(rig: Rig) -> Iterator[Row]:
    shape = Shape(8192, 8192, 8192).shrunk(rig)
    arena = Arena(rig, "float32", [shape])
    for data in "uniform", "normal":
        arena.fill(data)
        for row in arena.measure(shape, 3.5):
            yield replace(row, work=row.work.replace("GEMM", f"GEMM, {data}"))


def mixed(rig: Rig) -> Iterator[Row]:
    shapes = [shape.shrunk(rig) for shape in MIXED]
    arena = Arena(rig, "float32", shapes)
    arena.fill("uniform")
    ratios = []
    for shape in shapes:
        row, _ = arena.measure(shape, 0.8)
        ratios.append(row.ratio or 0)
        yield row
    work = f"{arena.device['id']}, float32 GEMM: the geometric mean of those ratios"
    yield Row(work, geometric_mean(ratios), "×", "≥", 1.5)


SUITES: dict[str, Suite] = {
    "gpu-sgemm": single_precision,
    "gpu-dgemm": partial(square, dtype="float64", n=8192, target=1),
    "gpu-large-dgemm": partial(square, dtype="float64", n=16384, target=1.2),
    "gpu-cgemm": partial(square, dtype="complex64", n=4096, target=0),
    "gpu-zgemm": partial(square, dtype="complex128", n=4096, target=0),
    "gpu-half-float16": partial(square, dtype="float16", n=8192, target=0.9),
    "gpu-half-bfloat16": partial(square, dtype="bfloat16", n=8192, target=0.9),
    "gpu-shapes": mixed,
}
