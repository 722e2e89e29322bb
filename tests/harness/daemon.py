"""A private daemon, whose crashes and sanitizer reports fail whoever closes it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .machine import SANITIZER_REPORT, Sandbox, installed_drivers, oclgrind_library
from .rpc import TIMEOUT_SECONDS, Client

T = TypeVar("T")


def eventually(condition: Callable[[], T], what: str = "the condition") -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT_SECONDS / 2
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def make_certificate(
    stem: Path, names: str = "IP:127.0.0.1,DNS:localhost", *options: object
) -> tuple[Path, Path]:
    """A certificate for those names, and its key. It signs itself unless the options say else."""
    certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    words = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={stem.name}"
    files = ["-addext", f"subjectAltName={names}", "-out", certificate, "-keyout", key, *options]
    subprocess.run(["openssl", *words.split(), *map(str, files)], check=True, capture_output=True)
    return certificate, key


class Daemon(Sandbox):
    """`hcd serve` with these flags. It sees only PoCL's CPU device, unless told otherwise.

    config: the text of its configuration file
    cpus: that many PoCL devices, of one thread each
    oclgrind: Oclgrind too, as dsp0
    all_drivers: every installed driver, and so the GPUs
    env: more variables, for it and for commands
    scheme: "tcp" or "tls", to have it listen at `url` too, and commands reach it there
    """

    def __init__(
        self,
        *flags: object,
        cache: Path | None = None,
        config: str = "",
        cpus: int | None = None,
        oclgrind: bool = False,
        all_drivers: bool = False,
        env: dict[str, str] | None = None,
        scheme: str | None = None,
    ) -> None:
        super().__init__(cache)
        self.flags = flags
        self.scheme = scheme
        self.url = self.token = ""
        self.certificate: Path | None = None
        if scheme:
            self.flags += ("--listen", "127.0.0.1:0")
        if scheme == "tls":
            self.certificate, key = make_certificate(self.folder / "daemon")
            self.flags += ("--tls-cert", self.certificate, "--tls-key", key)
            self.env["HCD_CA_FILE"] = str(self.certificate)
        self.state_dir = self.folder / "state"
        self.config_file = self.folder / "hcd.conf"
        self.config_file.write_text(config)
        self.log_file = self.folder / "log"
        self.log_file.touch()
        self.process: subprocess.Popen[Any] | None = None
        self.workers_may_fail = False
        self._clients: list[Client] = []

        drivers = {
            name: library
            for name, library in installed_drivers().items()
            if "pocl" in library or (all_drivers and "oclgrind" not in library)
        }
        if oclgrind:
            drivers["oclgrind.icd"] = str(oclgrind_library())
        self.use_drivers(drivers)
        if cpus:
            self.env["POCL_DEVICES"] = " ".join(["pthread"] * cpus)
            self.env["POCL_MAX_PTHREAD_COUNT"] = self.env["POCL_CPU_MAX_CU_COUNT"] = "1"
        self.env |= env or {}

    def __enter__(self) -> Daemon:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        assert self.process, "the daemon is not running"
        return self.process.pid

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def serve_arguments(self) -> list[object]:
        places = ["--socket", self.socket, "--state-dir", self.state_dir]
        return ["serve", *places, "--config", self.config_file, *self.flags]

    def start(self, **options: Any) -> Daemon:
        """Starts it, or starts it again, and waits for its devices. The options are Popen's."""
        with self.log_file.open("a") as log:
            process = self.popen("hcd", *self.serve_arguments(), stdout=log, stderr=log, **options)
        self.process = process

        def is_ready() -> bool:
            if process.poll() is not None:
                self.process = None
                raise AssertionError(f"hcd serve exited with {process.returncode}:\n{self.log}")
            with contextlib.suppress(ConnectionError, FileNotFoundError), Client(self.socket) as c:
                return all(device["state"] != "starting" for device in c.call("devices"))
            return False

        eventually(is_ready, "the daemon to start")
        if self.scheme:
            self._point_commands_at_port()
        return self

    def _point_commands_at_port(self) -> None:
        token_file = self.folder / "token"
        with Client(self.socket) as client:
            addresses = client.call("status")["addresses"]
            self.url = next(url for url in addresses if url.startswith(f"{self.scheme}://"))
            self.token = self.token or client.call("token.create", os.getuid())["token"]
        token_file.write_text(self.token + "\n")
        self.env |= {"HCD_SOCKET": self.url, "HCD_TOKEN_FILE": str(token_file)}

    def dial(self, greet: bool = True, **hello: Any) -> Client:
        """A client at `url` that is closed with the daemon. It shows `token` if it greets."""
        client = Client(self.url, trusted=self.certificate)
        self._clients.append(client)
        if greet:
            client.call("hello", {"token": self.token} | hello)
        return client

    def connect(self, **hello: Any) -> Client:
        """A client that is closed with the daemon. It says hello if there is anything to say."""
        client = Client(self.socket)
        self._clients.append(client)
        if hello:
            client.call("hello", hello)
        return client

    def hcd(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[Any]:
        return self.command("hcd", *arguments, **options)

    def hc_submit(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[Any]:
        return self.command("hc-submit", *arguments, **options)

    def kill_worker(self, device: str) -> None:
        self.workers_may_fail = True
        with Client(self.socket) as client:
            pid = client.devices()[device]["pid"]
        assert pid, f"{device} has no worker"
        os.kill(pid, signal.SIGKILL)

    def check(self) -> None:
        """Fails if it or a worker has died unasked, or a sanitizer has reported."""
        assert not SANITIZER_REPORT.search(self.log), f"a sanitizer reported:\n{self.log}"
        if not self.process:
            return
        assert self.process.poll() is None, f"died with {self.process.returncode}:\n{self.log}"
        if not self.workers_may_fail:
            with Client(self.socket) as client:
                for name, device in client.devices().items():
                    failure = device["last_failure"]
                    assert not failure, f"{name} failed: {failure}\n{self.log}"

    def wait(self, status: int = 0) -> None:
        """Waits for it to exit with that status, after `stop` or a signal."""
        process, self.process = self.process, None
        assert process, "the daemon is not running"
        try:
            process.wait(TIMEOUT_SECONDS / 2)
        finally:
            process.kill()
            process.wait()
        assert process.returncode == status, f"exited with {process.returncode}:\n{self.log}"

    def stop(self) -> None:
        try:
            self.check()
        finally:
            if self.process:
                self.process.send_signal(signal.SIGINT)
                self.wait()

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        self.wait(-signal.SIGKILL)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        try:
            for client in self._clients:
                client.close()
            self.stop()
            self.check()
        finally:
            super().close()
