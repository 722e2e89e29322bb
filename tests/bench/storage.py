"""Stored jobs: their rate, a long life, and a restart behind a long queue."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Client, Daemon, eventually, integers

from .overhead import MIB, resident_bytes
from .report import Row, duration, number
from .rig import Rig, Suite, race

DEPTH = 256


def check_all_done(client: Client) -> None:
    def has_ended() -> bool:
        jobs = client.call("status")["jobs"]
        assert not jobs["failed"] and not jobs["cancelled"]
        return not (jobs["queued"] or jobs["running"])

    eventually(has_ended, "the jobs to end")


def stored_rate(rig: Rig) -> Iterator[Row]:
    return (stored_row(rig, depth) for depth in (DEPTH, 4096))


def stored_row(rig: Rig, depth: int) -> Row:
    daemon, _ = rig.serve("cpu")
    client, jobs = daemon.connect(), rig.program(daemon, "small_stored", depth)
    rows = rig.program(daemon, "sqlite_rows", daemon.folder / "peer.db")
    until_done = []

    def submit(count: int) -> float:
        start = time.perf_counter()
        seconds = jobs(count)
        check_all_done(client)
        until_done.append((time.perf_counter() - start) / count)
        return seconds

    acknowledged, row = race(submit, lambda count: rows(max(count // 8, 1)), count=rig.size(8000))
    done = float(np.median(until_done[1:]))
    a = np.arange(64, dtype=np.float32).reshape(8, 8)
    product = client.call("wait", client.call("jobs")[0]["id"])["outputs"]["c"]
    assert np.array_equal(product, a @ (a % 7))
    peer = ("SQLite, one row a commit", 1 / row)
    notes = (
        f"as acknowledged; as done, with results stored: {number(1 / done)}/s ({row / done:.2f} ×)"
    )
    work = f"Stored 8×8 GEMMs, {depth:,} in flight"
    return Row(work, 1 / acknowledged, "jobs/s", "≥", 3, peer, notes)


def descriptor_count(daemon: Daemon) -> int:
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def million(rig: Rig) -> Iterator[Row]:
    total = rig.size(1_000_000)
    for kind, name, arguments in [
        ("run", "small_gemm", ["cpu0", "64"]),
        ("stored", "small_stored", [str(DEPTH)]),
    ]:
        daemon = rig.daemon(config="[daemon]\nkeep_results = 2s\n")
        client, jobs = daemon.connect(), rig.program(daemon, name, *arguments)
        worker = client.devices()["cpu0"]["pid"]
        samples, start = [], time.perf_counter()
        for _ in range(10):
            for _ in range(20):
                jobs(max(total // 200, 1))
                check_all_done(client)
            samples.append(
                (resident_bytes(daemon.pid) + resident_bytes(worker), descriptor_count(daemon))
            )
        rate = total / (time.perf_counter() - start)
        (early, early_fds), (late, late_fds) = samples[0], samples[-1]
        assert late_fds <= early_fds, f"descriptors grew from {early_fds} to {late_fds}"
        yield Row(
            f"Memory of the daemon and its worker after {total:,} {kind} jobs",
            late / MIB,
            "MiB",
            "≤",
            1.1,
            ("after a tenth of them", early / MIB),
            f"{late_fds} descriptors, from {early_fds}; {number(rate)} jobs/s",
        )


def bytes_read(daemon: Daemon) -> int:
    """By its threads; the count for the process would include its children."""
    tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
    return sum(int((task / "io").read_text().split()[1]) for task in tasks)


def restart(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    client = daemon.connect()
    client.call("drain", device["id"])
    large = integers(rig.rng, 1024, 1024)
    for turn in range(rig.size(64)):
        client.submit("transpose", a=large + turn)
    spooled = client.call("status")["store"]["spool_bytes"]

    def seconds_to_start() -> float:
        times = []
        for _ in range(3):
            daemon.kill()
            start = time.perf_counter()
            daemon.start()
            times.append(time.perf_counter() - start)
        return float(np.median(times))

    def queue(count: int) -> None:
        jobs = rig.program(daemon, "small_stored", DEPTH)
        jobs(count)
        jobs.finish()

    count = rig.size(100_000)
    bare, bare_memory = seconds_to_start(), resident_bytes(daemon.pid)
    queue(count // 4)
    quarter = seconds_to_start()
    queue(count - count // 4)
    whole = seconds_to_start()
    client, start = daemon.connect(), time.perf_counter()
    assert client.call("status")["jobs"]["queued"] >= count
    status = time.perf_counter() - start
    notes = (
        f"{duration(bare)} with none; it reads {number(bytes_read(daemon) / MIB)} MiB and none of "
        f"the {number(spooled / MIB)} MiB spooled; status takes {duration(status)}; "
        f"{number((resident_bytes(daemon.pid) - bare_memory) / count)} bytes of memory a job"
    )
    assert bytes_read(daemon) < spooled, "the start has read the inputs"
    peer = ("four times that with a quarter of them", 4 * quarter)
    yield Row(f"Restart with {count:,} jobs queued", whole, "s", "≤", 1.1, peer, notes)


SUITES: dict[str, Suite] = {
    "cpu-stored": stored_rate,
    "cpu-million": million,
    "cpu-restart": restart,
}
