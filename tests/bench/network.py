"""The network: moving large arrays, crowds of connections, and clients that would delay others."""

import contextlib
import multiprocessing
import os
import resource
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import msgpack
import numpy as np
from harness import Daemon, eventually

from .overhead import MIB, resident_bytes
from .report import Row, duration, number
from .rig import Contender, Rig, Suite, race

GB = 1e9


def peak_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def stock_upload(daemon: Daemon, size: int) -> Contender:
    """A client in Python, with `array.write` in pipelined chunks of 4 MiB."""
    client, chunk = daemon.dial(), os.urandom(min(4 * MIB, size))

    def upload(_: int) -> float:
        start = time.perf_counter()
        ref = client.call("array.create", {"dtype": "uint8", "shape": [size]})["id"]
        offsets = range(0, size - len(chunk) + 1, len(chunk))
        for msgid in [client.send("array.write", ref, offset, chunk) for offset in offsets]:
            client.result(msgid)
        seconds = time.perf_counter() - start
        client.call("array.remove", ref)
        return seconds

    return upload


def transfer(rig: Rig) -> Iterator[Row]:
    size = rig.size(1024) * MIB
    plain, secure = rig.daemon(scheme="tcp"), rig.daemon(scheme="tls")
    before = peak_bytes(plain.pid)
    movers = [
        rig.program(daemon, "remote_array", way, size)
        for daemon in (plain, secure)
        for way in ("up", "down")
    ]
    movers[0](1)
    movers[1](1)
    growth = peak_bytes(plain.pid) - before
    times = race(
        *movers, stock_upload(plain, size), rig.program(plain, "socket_copy", size), count=1
    )
    up, down, secure_up, secure_down, stock, copy = (size / GB / seconds for seconds in times)
    peer, work = ("a plain socket copy", copy), f"{size // MIB:,} MiB over loopback TCP"
    notes = f"TLS {number(secure_up)}; array.write from Python {number(stock)}"
    yield Row(f"{work}, up", up, "GB/s", "≥", 0.5, peer, notes)
    yield Row(f"{work}, down", down, "GB/s", "≥", 0.5, peer, f"TLS {number(secure_down)}")
    array = ("the array", size / MIB)
    yield Row("The daemon's peak growth meanwhile", growth / MIB, "MiB", "≤", 1.1, array)


def descriptors(daemon: Daemon) -> int:
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def crowd_once(daemon: Daemon, count: int) -> int:
    """That many connections at once each run a job. Returns the daemon's memory at the height."""
    a = np.arange(4, dtype=np.float32).reshape(2, 2)
    with contextlib.ExitStack() as stack:
        connect = daemon.dial if daemon.scheme else daemon.connect
        clients = [stack.enter_context(connect()) for _ in range(count)]
        msgids = [client.start("gemm", a=a + i, b=a) for i, client in enumerate(clients)]
        for i, (client, msgid) in enumerate(zip(clients, msgids, strict=True)):
            assert np.array_equal(client.result(msgid)["outputs"]["c"], (a + i) @ a)
        return resident_bytes(daemon.pid)


def crowd_on(rig: Rig, scheme: str | None) -> Iterator[Row]:
    count, daemon = rig.size(1000), rig.daemon(scheme=scheme)
    watcher = daemon.connect()
    heights, left = [], []
    crowd_once(daemon, 1)
    idle = resident_bytes(daemon.pid)
    for _ in range(12):
        heights.append(crowd_once(daemon, count))
        eventually(lambda: watcher.call("status")["connections"] == 1)
        left.append(descriptors(daemon))

    # By the sixth round, the list of recent jobs is full.
    work = f"{count:,} connections at once over {scheme or 'the Unix socket'}, 12th round"
    notes = f"{number((heights[0] - idle) / count / 1024)} KiB for each; no errors"
    peer = ("6th round", heights[5] / MIB)
    yield Row(f"{work}: memory", heights[-1] / MIB, "MiB", "≤", 1.05, peer, notes)
    yield Row(f"{work}: descriptors left", left[-1], "", "≤", 1, ("6th round", left[5]))


def crowd(rig: Rig) -> Iterator[Row]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    for scheme in (None, "tls"):
        yield from crowd_on(rig, scheme)


def repeating(message: bytes) -> Callable[[Daemon], None]:
    def send(daemon: Daemon) -> None:
        client = daemon.connect()
        while True:
            client.write(message)

    return send


def shaking_hands(daemon: Daemon) -> None:
    while True:
        daemon.dial(greet=False).close()


def sitting_silent(daemon: Daemon) -> None:
    address = ("127.0.0.1", urlsplit(daemon.url).port or 0)
    with contextlib.ExitStack() as stack:
        for _ in range(900):
            stack.enter_context(socket.create_connection(address))
        time.sleep(3600)


def waits(daemon: Daemon, seconds: float) -> list[float]:
    """How long a bystander waits for each of its requests, which are a millisecond apart."""
    times, end = [], time.monotonic() + seconds
    with daemon.connect() as client:
        while time.monotonic() < end:
            start = time.perf_counter()
            client.call("hello")
            times.append(time.perf_counter() - start)
            time.sleep(0.001)
    return times


def nuisance(rig: Rig) -> Iterator[Row]:
    def creating(count: int, dtype: str, data: object) -> Callable[[Daemon], None]:
        array = {"dtype": dtype, "shape": [count], "data": data, "name": "x", "replace": True}
        return repeating(msgpack.packb([2, "array.create", [array]]))

    size, daemon = rig.size(60) * MIB, rig.daemon(scheme="tls")
    nuisances = {
        f"{size // MIB} MiB messages of bytes": creating(size, "uint8", bytes(size)),
        f"{size // MIB} MiB messages of numbers": creating(
            size // 9, "float64", [0.5] * (size // 9)
        ),
        "a flood of requests": repeating(msgpack.packb([2, "ops", []]) * 10000),
        "a flood of TLS handshakes": shaking_hands,
        "900 silent strangers": sitting_silent,
    }
    seconds = 3 / rig.shrink
    alone = duration(max(waits(daemon, seconds)))
    for name, act in nuisances.items():
        process = multiprocessing.get_context("fork").Process(target=act, args=[daemon])
        process.start()
        try:
            times = waits(daemon, seconds)
            assert process.is_alive(), f"{name} came to an end"
        finally:
            process.kill()
            process.join()
        notes = f"median {duration(statistics.median(times))}; longest alone {alone}"
        yield Row(f"The longest wait beside {name}", max(times) * 1e3, "ms", "≤", 15, None, notes)


SUITES: dict[str, Suite] = {
    "network-transfer": transfer,
    "network-crowd": crowd,
    "network-nuisance": nuisance,
}
