"""What suites measure with: daemons, contenders, and races between them."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import BUILD, Client, Daemon, Shared
from harness.rpc import TIMEOUT_SECONDS

from .report import Row

CACHE = Path(os.environ.get("HCD_TEST_CACHE", BUILD / "test-cache")).resolve()
PIPELINED = 20
ROUNDS = 5

# Does its work that many times, queued at once, and returns the seconds that one took.
Contender = Callable[[int], float]


class Skipped(Exception):
    """Something that the suite needs is not on this machine."""


def race(*contenders: Contender, count: int = PIPELINED, rounds: int = ROUNDS) -> list[float]:
    """Each one's median over rounds in which they take turns, after a shorter turn to warm up."""
    for contender in contenders:
        contender(max(count // 4, 1))
    times = [[contender(count) for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def pipeline(client: Client, document: dict[str, Any]) -> Contender:
    """hcd running that job, by the client's clock."""

    def repeat(count: int) -> float:
        start = time.perf_counter()
        for msgid in [client.send("run", document) for _ in range(count)]:
            client.result(msgid)
        return (time.perf_counter() - start) / count

    return repeat


class Program:
    """A contender from programs/. It is stopped between its turns, so that no thread can spin."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.description = self._answer()

    def _answer(self) -> str:
        assert self.process.stdout
        is_ready = select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0]
        line = self.process.stdout.readline() if is_ready else ""
        assert line, f"{self.process.args!r} did not answer"
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def __call__(self, count: int) -> float:
        self.process.send_signal(signal.SIGCONT)
        print(count, file=self.process.stdin, flush=True)
        return float(self._answer())

    def finish(self) -> None:
        """Ends it, upon which it writes its result, if it has one."""
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate(timeout=TIMEOUT_SECONDS)
        assert self.process.returncode == 0, f"{self.process.args!r} failed"


class Rig:
    """Whatever a suite starts here ends with that suite."""

    def __init__(self, gpu: str, shrink: int) -> None:
        self.ids = {"cpu": "cpu0", "gpu": gpu}
        self.shrink = shrink
        self.rng = np.random.default_rng(1)
        self.devices: dict[str, Any] = {}  # those that suites have used
        self._stack = contextlib.ExitStack()

    def measure(self, suite: Callable[[Rig], Iterator[Row]]) -> Iterator[Row]:
        with self._stack:
            yield from suite(self)

    def size(self, n: int) -> int:
        return max(n // self.shrink, 16)

    def daemon(self, *flags: object, **options: Any) -> Daemon:
        return self._stack.enter_context(Daemon(*flags, cache=CACHE, **options))

    def serve(self, kind: str) -> tuple[Daemon, dict[str, Any]]:
        """A daemon, and its description of the "cpu" or the "gpu" to measure."""
        daemon = self.daemon(all_drivers=kind == "gpu")
        device = daemon.connect().devices().get(self.ids[kind])
        if not device:
            raise Skipped(f"there is no {self.ids[kind]}")
        self.devices[device["id"]] = device
        return daemon, device

    def program(self, daemon: Daemon, name: str, *arguments: object, **options: Any) -> Program:
        """Starts a compiled contender from programs/."""
        path = BUILD / "tests" / f"bench_{name}"
        if not path.exists():
            raise Skipped(f"{path} is not built")
        return self.start(daemon, str(path), *arguments, **options)

    def start(self, daemon: Daemon, program: str, *arguments: object, **options: Any) -> Program:
        """Starts a contender in the daemon's environment. It inherits Shared arguments."""
        process = daemon.popen(
            program,
            *(each.fd if isinstance(each, Shared) else each for each in arguments),
            pass_fds=[each.fd for each in arguments if isinstance(each, Shared)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **options,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return Program(process)


Suite = Callable[[Rig], Iterator[Row]]
