"""What the Python package costs, and what a client saves beside a program with its own device."""

import contextlib
import importlib.util
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import BUILD, Daemon

from .report import Row, duration, number
from .rig import Rig, Skipped, Suite

PROGRAMS = Path(__file__).with_name("programs")
ENV = {"PYTHONPATH": BUILD / "python"}
CLIENTS = 8
MIB = 1 << 20


def small_call(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("cpu")
    c = rig.program(daemon, "small_gemm", device["id"], 1)
    python = rig.start(daemon, sys.executable, PROGRAMS / "small_gemm.py", device["id"], env=ENV)
    count = rig.size(200)
    turns = [(python(count), c(count)) for _ in range(102)][1:]
    extra = statistics.median(ours - theirs for ours, theirs in turns)
    ours, theirs = (duration(statistics.median(column)) for column in zip(*turns, strict=True))
    notes = f"{ours} from {python.description}, {theirs} from C"
    yield Row("An 8×8 GEMM from Python, beyond C's time", extra * 1e6, "µs", "≤", 30, notes=notes)


def large_call(rig: Rig) -> Iterator[Row]:
    daemon, _ = rig.serve("cpu")
    n = rig.size(4096)
    shared, plain = (
        int(daemon.command(sys.executable, PROGRAMS / "large_gemm.py", n, kind, env=ENV).stdout)
        for kind in ("shared", "plain")
    )
    yield Row(
        f"Memory that Python touches in `numpy.asarray(a @ b.T)` on shared arrays, n = {n}",
        shared / MIB,
        "MiB",
        "≤",
        0.01,
        ("one operand", 4 * n * n / MIB),
        f"{number(plain / MIB)} MiB on NumPy's own arrays",
    )


@contextlib.contextmanager
def newcomers(daemon: Daemon, count: int, *arguments: object) -> Iterator[float]:
    """That many new programs, which stay meanwhile. Gives the seconds until all had a product."""
    command = PROGRAMS / "newcomer.py", *arguments
    options: dict[str, Any] = {"env": ENV, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        start = time.perf_counter()
        processes = [
            stack.enter_context(daemon.popen(sys.executable, *command, **options))
            for _ in range(count)
        ]
        assert all(each.stdout and each.stdout.readline() for each in processes)
        yield time.perf_counter() - start
        for each in processes:
            assert each.stdin
            each.stdin.close()
    assert not any(each.returncode for each in processes), "a product is wrong"


def device_mib() -> int:
    """In use on all of NVIDIA's devices, by anyone."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


def new_clients(rig: Rig) -> Iterator[Row]:
    if not shutil.which("nvidia-smi") or not importlib.util.find_spec("torch"):
        raise Skipped("it needs PyTorch and nvidia-smi")
    unused = device_mib()
    daemon, device = rig.serve("gpu")
    n = rig.size(1024)
    ours, theirs = (n, "hcd", device["id"]), (n, "torch", "cuda")

    idle = device_mib()
    with newcomers(daemon, CLIENTS, *ours) as our_start:
        with_clients = device_mib()
    before = device_mib()
    with newcomers(daemon, CLIENTS, *theirs) as their_start:
        peer = (f"{CLIENTS} PyTorch processes", device_mib() - before)
    notes = (
        f"with the daemon, which takes {idle - unused} MiB when idle; all had their results after "
        f"{duration(our_start)}, and PyTorch's after {duration(their_start)}"
    )
    work = f"Device memory of {CLIENTS} clients that hold a float32 GEMM's arrays, n = {n}"
    yield Row(work, with_clients - unused, "MiB", peer=peer, notes=notes)

    def first_result(arguments: tuple[object, ...]) -> float:
        with newcomers(daemon, 1, *arguments) as seconds:
            return seconds * 1e3

    turns = [(first_result(ours), first_result(theirs)) for _ in range(3)]
    our_time, their_time = map(statistics.median, zip(*turns, strict=True))
    work = f"A new Python program's time to its first GEMM result, n = {n}"
    yield Row(work, our_time, "ms", peer=("PyTorch", their_time))


SUITES: dict[str, Suite] = {
    "cpu-python-call": small_call,
    "cpu-python-copies": large_call,
    "gpu-python-clients": new_clients,
}
