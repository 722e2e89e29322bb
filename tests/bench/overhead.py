"""What going through the daemon costs, in time and in memory."""

from collections.abc import Iterator
from pathlib import Path

from .product import Product
from .report import Row, duration, number
from .rig import Rig, Suite, race

DEPTH = 64
MIB = 1 << 20


def round_trip(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    single, pipelined, hops, launch = race(
        rig.program(daemon, "small_gemm", device["id"], 1),
        rig.program(daemon, "small_gemm", device["id"], DEPTH),
        rig.program(daemon, "hops"),
        rig.program(daemon, "launch", device["name"]),
        count=rig.size(2000),
        rounds=15,
    )
    floor = ("four hops and a launch", (hops + launch) * 1e6)
    notes = f"hops {duration(hops)}, launch {duration(launch)}"
    yield Row("An 8×8 GEMM from libhcd and back", single * 1e6, "µs", "≤", 1.3, floor, notes)
    peer = ("one at a time", 1 / single)
    yield Row("Pipelined 8×8 GEMMs", 1 / pipelined, "jobs/s", "≥", 3, peer, f"{DEPTH} in flight")


def resident_bytes(pid: int) -> int:
    """Its private and its shared memory, but not its files."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    fields = [line.split() for line in lines if line.startswith(("RssAnon:", "RssShmem:"))]
    return 1024 * sum(int(field[1]) for field in fields)


def extra_bytes(rig: Rig, n: int) -> int:
    """How far a new daemon and its worker grow during a product, beyond the operands' pages."""
    daemon, device = rig.serve("cpu")
    client = daemon.connect()
    client.call("run", Product(client, rig.rng, 64, "float32").job())  # loads the programs
    product = Product(client, rig.rng, n, "float32")

    def resident() -> int:
        return resident_bytes(daemon.pid) + resident_bytes(device["pid"])

    before = peak = resident()
    msgid = client.send("run", product.job())
    while not client.answered(0.005):
        peak = max(peak, resident())
    client.result(msgid)
    peak = max(peak, resident())
    product.check()
    return peak - before - 3 * product.c.array.nbytes


def memory(rig: Rig) -> Iterator[Row]:
    n = rig.size(8192)
    yield Row(
        f"Extra memory of a float32 GEMM on shared arrays, n = {n}",
        extra_bytes(rig, n) / MIB,
        "MiB",
        "≤",
        0.5,
        ("one operand", 4 * n * n / MIB),
        f"{number(extra_bytes(rig, n // 2) / MIB)} MiB at n = {n // 2}",
    )


SUITES: dict[str, Suite] = {
    "cpu-round-trip": round_trip,
    "cpu-memory": memory,
}
