"""A MessagePack-RPC client written from docs/protocol.md, sharing no code with libhcd.

Requests may hold NumPy arrays, which go inline, and Shared, Ref and View objects. A result's inline
outputs come back as NumPy arrays. One thread uses a client at a time.
"""

from __future__ import annotations

import array
import contextlib
import functools
import os
import select
import socket
import ssl
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np

from .arrays import Array, Ref, Shared, View, from_inline, to_inline

TIMEOUT_SECONDS = 120.0
CHUNK_BYTES = 16 << 20
JOB_OPTIONS = (
    "device",
    "priority",
    "timeout",
    "key",
    "label",
    "after",
    "keep",
    "explain",
    "trace",
    "tuning",
)


class RpcError(Exception):
    def __init__(self, code: str, message: str, log: str = "") -> None:
        super().__init__(f"{code}: {message}")
        self.log = log
        self.code = code
        self.message = message


@contextlib.contextmanager
def refused(code: str, *words: object) -> Iterator[None]:
    """Expects an error with that code, whose message holds all of the words."""
    try:
        yield
    except RpcError as error:
        if error.code != code or any(str(word) not in error.message for word in words):
            raise AssertionError(f"expected {code} with {words}, got {error}") from error
    else:
        raise AssertionError(f"expected {code}, got no error")


def job(op: str, **keys: Any) -> dict[str, Any]:
    """A job document. Keys that are not a job's options are the operation's arguments."""
    options = {key: keys.pop(key) for key in JOB_OPTIONS if key in keys}
    return {"op": op, "args": keys, **options}


def pack(message: Any) -> tuple[bytes, list[int]]:
    """A message's bytes, and the descriptors of its Shared arrays in order."""
    fds = []

    def encode(value: Any) -> Any:
        if isinstance(value, (Shared, Ref, View)):
            base = value.base if isinstance(value, View) else value
            if isinstance(base, Shared):
                fds.append(base.fd)
            return value.document()
        if isinstance(value, np.ndarray):
            return to_inline(value)
        if isinstance(value, complex):
            return [value.real, value.imag]
        if isinstance(value, np.generic):
            return value.item()
        raise TypeError(f"cannot send {value!r}")

    return msgpack.packb(message, default=encode), fds


@functools.cache
def trusting(certificate: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certificate)
    return context


def open_socket(address: Path | str, trusted: Path | None = None) -> socket.socket:
    """Connects to a path, tcp://HOST:PORT or tls://HOST:PORT. `trusted` is for the last."""
    url = urlsplit(str(address))
    if url.scheme:
        plain = socket.create_connection((url.hostname, url.port or 0), TIMEOUT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if url.scheme == "tcp":
            return plain
        return trusting(trusted).wrap_socket(plain, server_hostname=url.hostname)
    local = socket.socket(socket.AF_UNIX)
    try:
        local.connect(str(address))
    except OSError:
        local.close()
        raise
    return local


class Client:
    def __init__(
        self, address: Path | str, timeout: float = TIMEOUT_SECONDS, trusted: Path | None = None
    ) -> None:
        self.timeout = timeout
        self.socket = open_socket(address, trusted)
        self.socket.setblocking(False)
        self._unpacker = msgpack.Unpacker(max_buffer_size=1 << 28)
        self._replies: dict[int, tuple[Any, Any]] = {}  # in the order of arrival
        self._fds: deque[int] = deque()
        self._last_msgid = 0

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()
        self._unpacker = msgpack.Unpacker(read_size=1)  # a daemon remembers thousands of clients
        while self._fds:
            os.close(self._fds.pop())

    # Messages

    def _poll(self, events: int) -> int:
        poller = select.poll()
        poller.register(self.socket, events)
        for _, happened in poller.poll(self.timeout * 1000):
            return happened
        raise TimeoutError(f"the daemon was silent for {self.timeout} s")

    def _receive(self) -> None:
        self._poll(select.POLLIN)
        try:
            if isinstance(self.socket, ssl.SSLSocket):
                data, fds = self.socket.recv(1 << 16), list[int]()
            else:
                data, fds, _, _ = socket.recv_fds(self.socket, 1 << 16, 253)
        except ssl.SSLWantReadError:
            return
        if not data:
            raise ConnectionResetError("the daemon closed the connection")
        self._fds.extend(fds)
        self._unpacker.feed(data)
        for kind, msgid, error, result in self._unpacker:
            assert kind == 1 and msgid not in self._replies, f"stray reply to {msgid}"
            if isinstance(result, dict) and result.get("fd") is True:
                result["fd"] = self._fds.popleft()
            self._replies[msgid] = (error, result)

    def write(self, data: bytes, fds: list[int] | None = None) -> None:
        """Sends any bytes, taking in replies whenever the daemon pushes back."""
        rest = memoryview(data)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", fds))] if fds else []
        while rest:
            try:
                if isinstance(self.socket, ssl.SSLSocket):
                    rest = rest[self.socket.send(rest) :]
                else:
                    rest = rest[self.socket.sendmsg([rest], rights, socket.MSG_NOSIGNAL) :]
                rights = []
            except (BlockingIOError, ssl.SSLWantWriteError):
                if self._poll(select.POLLIN | select.POLLOUT) & select.POLLIN:
                    self._receive()

    def send(self, method: str, *params: Any, fds: list[int] | None = None) -> int:
        """Sends a request and returns its msgid. `fds` replaces the descriptors of its arrays."""
        self._last_msgid += 1
        data, own_fds = pack([0, self._last_msgid, method, params])
        self.write(data, own_fds if fds is None else fds)
        return self._last_msgid

    def result(self, msgid: int) -> Any:
        """Waits for that reply. An error is raised as RpcError."""
        while msgid not in self._replies:
            self._receive()
        error, result = self._replies.pop(msgid)
        if error is not None:
            raise RpcError(error["code"], error["message"], error.get("log", ""))
        if isinstance(result, dict):
            for name, output in result.get("outputs", {}).items():
                if isinstance(output, dict) and "data" in output:
                    result["outputs"][name] = from_inline(output)
        return result

    def call(self, method: str, *params: Any, fds: list[int] | None = None) -> Any:
        return self.result(self.send(method, *params, fds=fds))

    def next_answered(self) -> int:
        """Waits for any reply, and returns the msgid of the oldest that has not been taken."""
        while not self._replies:
            self._receive()
        return next(iter(self._replies.keys()))

    def answered(self, seconds: float) -> list[int]:
        """The msgids of the replies that have not been taken, waiting that long for more."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        if poller.poll(seconds * 1000):
            self._receive()
        return list(self._replies)

    def is_answered(self, msgid: int) -> bool:
        """Whether that reply has come by the end of one more round trip."""
        self.call("ops")
        return msgid in self._replies

    def wait_until_closed(self) -> None:
        """Takes in replies until the daemon hangs up."""
        with contextlib.suppress(ConnectionResetError):
            while True:
                self._receive()

    # Jobs, with the keys that job() takes

    def start(self, op: str, **keys: Any) -> int:
        """Sends `run` and returns the msgid."""
        return self.send("run", job(op, **keys))

    def run(self, op: str, **keys: Any) -> Any:
        return self.result(self.start(op, **keys))

    def submit(self, op: str, **keys: Any) -> int:
        return int(self.call("submit", job(op, **keys)))

    def output(self, result: dict[str, Any], name: str) -> Array:
        """An output's values, whether it came inline or as a whole array in the daemon."""
        output = result["outputs"][name]
        return output if isinstance(output, np.ndarray) else self.get(Ref(output["ref"]))

    # Arrays and devices

    def put(self, values: Array, **options: Any) -> Ref:
        """Copies values into a new array. The options are those of array.create."""
        document = to_inline(values)
        data = document.pop("data")
        if len(data) <= CHUNK_BYTES:
            return Ref(self.call("array.create", document | options | {"data": data})["id"])
        ref = Ref(self.call("array.create", document)["id"])
        for offset in range(0, len(data), CHUNK_BYTES):
            self.call("array.write", ref.id, offset, data[offset : offset + CHUNK_BYTES])
        if options:
            self.call("array.name", ref.id, options)
        return ref

    def share(self, shared: Shared, **options: Any) -> Ref:
        """Makes a new array whose home is that memfd."""
        return Ref(self.call("array.create", shared.document() | options, fds=[shared.fd])["id"])

    def get(self, ref: Ref) -> Array:
        info = self.call("array.info", ref.id)
        chunks = [
            self.call("array.read", ref.id, offset, min(CHUNK_BYTES, info["bytes"] - offset))
            for offset in range(0, info["bytes"], CHUNK_BYTES)
        ]
        return from_inline(info | {"data": b"".join(chunks)})

    def remove(self, *refs: Ref) -> None:
        for ref in refs:
            self.call("array.remove", ref.id)

    @contextlib.contextmanager
    def lease(self, ref: Ref, access: str) -> Iterator[None]:
        lease = self.call("array.acquire", ref.id, {"access": access})
        try:
            yield
        finally:
            self.call("array.release", lease)

    def devices(self) -> dict[str, Any]:
        """The `devices` list, by id."""
        return {device["id"]: device for device in self.call("devices")}
