"""Clients that compete for one device. One thread drives them all."""

import math
import select
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from harness import Client, Daemon, job

from .product import Product
from .report import Row, duration, number
from .rig import Rig, Suite, pipeline, race

LARGE = {"cpu": 2048, "gpu": 8192}
PHASE_SECONDS = {"cpu": 3.0, "gpu": 1.0}
PHASES = 12  # short and many, so that a slow spell of the machine falls on both sides
SMALL_JOBS_A_SECOND = 100
SMALL_SIZES = (8, 64)


class Endless:
    """A client that keeps `depth` of its products in flight."""

    def __init__(self, rig: Rig, daemon: Daemon, device: str, n: int, depth: int) -> None:
        self.client = daemon.connect(name=f"n={n}")
        self.product = Product(self.client, rig.rng, n, "float32")
        self.document = self.product.job(device=device, keep=True)
        self.depth = depth
        self.pending: set[int] = set()
        self.finished: list[float] = []

    def step(self) -> float:
        """Takes replies and sends jobs. Returns when it must next be called, replies aside."""
        for msgid in self.client.answered(0):
            self.client.result(msgid)
            self.pending.remove(msgid)
            self.finished.append(time.perf_counter())
        while len(self.pending) < self.depth:
            self.pending.add(self.client.send("run", self.document))
        return math.inf

    def take_rate(self) -> float:
        """Its jobs a second, from the first to the last that finished since the previous call."""
        finished, self.finished = self.finished, []
        return (len(finished) - 1) / (finished[-1] - finished[0])

    def stop(self) -> None:
        for msgid in self.pending:
            self.client.result(msgid)
        self.product.check()


class Occasional:
    """A client whose small jobs arrive at random, whether or not earlier ones are answered."""

    def __init__(self, rig: Rig, client: Client, device: str) -> None:
        self.client = client
        self.rng = rig.rng
        self.device = device
        self.due = math.inf
        self.pending: dict[int, tuple[float, Any]] = {}
        self.latencies: list[float] = []

    def send(self, n: int) -> None:
        a, b = self.rng.integers(-9, 10, (2, n, n)).astype(np.float32)
        msgid = self.client.send("run", job("gemm", a=a, b=b, device=self.device))
        self.pending[msgid] = (self.due, a @ b)

    def step(self) -> float:
        for msgid in self.client.answered(0):
            due, expected = self.pending.pop(msgid)
            self.latencies.append(time.perf_counter() - due)
            assert np.array_equal(self.client.result(msgid)["outputs"]["c"], expected)
        while self.due <= time.perf_counter():
            self.send(int(self.rng.integers(*SMALL_SIZES, endpoint=True)))
            self.due += self.rng.exponential(1 / SMALL_JOBS_A_SECOND)
        return self.due


def drive(clients: Sequence[Endless | Occasional], seconds: float) -> None:
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        due = min(end, *(each.step() for each in clients))
        sockets = [each.client.socket for each in clients]
        select.select(sockets, [], [], max(due - time.perf_counter(), 0))


def latency(rig: Rig, kind: str) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    large = Endless(rig, daemon, device["id"], rig.size(LARGE[kind]), depth=2)
    small = Occasional(rig, daemon.connect(), device["id"])
    for n in SMALL_SIZES:
        small.client.run(
            "gemm", a=np.eye(n, dtype="f"), b=np.eye(n, dtype="f"), device=device["id"]
        )
    pipeline(large.client, large.document)(3)

    seconds = PHASE_SECONDS[kind] / 3 / rig.shrink
    alone, beside = [], []
    for _ in range(PHASES):
        small.due = time.perf_counter()
        drive([large, small], seconds)
        beside.append(large.take_rate())
        small.due = math.inf
        drive([large, small], seconds)
        alone.append(large.take_rate())
    large.stop()
    assert not small.pending, "small jobs were still unanswered a whole phase later"

    median, p99 = np.percentile(small.latencies, [50, 99])
    work = f"{device['id']}, small jobs beside endless GEMMs of n = {large.product.n}"
    notes = f"{len(small.latencies)} jobs, median {duration(median)}"
    yield Row(f"{work}: their p99", float(p99) * 1e3, "ms", "<", 50, None, notes)
    peer = ("alone", statistics.median(alone))
    yield Row(f"{work}: the large jobs", statistics.median(beside), "jobs/s", ">", 0.9, peer)


def jain_index(shares: Sequence[float]) -> float:
    return sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares))


def fairness(rig: Rig, kind: str) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    sizes = [rig.size(LARGE[kind]) >> halvings for halvings in range(4)]
    depths = [2, 4, 16, 64]  # enough that none runs out of work while its replies travel
    clients = [
        Endless(rig, daemon, device["id"], *each) for each in zip(sizes, depths, strict=True)
    ]
    # Short jobs go in longer runs, or the one round trip of a run would count as their own time.
    costs = [
        race(pipeline(each.client, each.document), count=5 * each.depth, rounds=3)[0]
        for each in clients
    ]
    observer = daemon.connect()

    def billed() -> list[float]:
        by_name = {
            each["name"]: each["device_seconds"] for each in observer.call("status")["clients"]
        }
        return [by_name[f"n={n}"] for n in sizes]

    before = billed()
    drive(clients, 2 * PHASE_SECONDS[kind] / rig.shrink)
    accounted = [new - old for old, new in zip(before, billed(), strict=True)]
    shares = [each.take_rate() * cost for each, cost in zip(clients, costs, strict=True)]
    for each in clients:
        each.stop()

    work = f"{device['id']}, Jain's index of four clients, n = {sizes[-1]} to {sizes[0]}"
    notes = f"shares {', '.join(map(number, reversed(shares)))}"
    notes += f"; {jain_index(accounted):.3f} by the daemon's accounts"
    yield Row(work, jain_index(shares), "", "≥", 0.95, None, notes)


SUITES: dict[str, Suite] = {
    "cpu-latency": partial(latency, kind="cpu"),
    "cpu-fairness": partial(fairness, kind="cpu"),
    "gpu-latency": partial(latency, kind="gpu"),
    "gpu-fairness": partial(fairness, kind="gpu"),
}
