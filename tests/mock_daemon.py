"""A stand-in for the daemon, for answers that a real one would never give."""

import contextlib
import socket
import subprocess

import msgpack
from harness.machine import SANITIZER_REPORT


def serve(peer, answer):
    unpacker = msgpack.Unpacker()
    while data := peer.recv(1 << 20):
        unpacker.feed(data)
        for _, msgid, method, params in unpacker:
            result, fds = ({}, []) if method == "hello" else answer(method, params)
            reply = result if isinstance(result, bytes) else msgpack.packb([1, msgid, None, result])
            peer.sendall(reply[socket.send_fds(peer, [reply[:1]], fds) :])


def run_on_mock(sandbox, answer, *command):
    """Runs a command that prints little, and returns its exit status and all that it printed.

    `answer(method, params)` gives a result, or the bytes of a whole reply, and its descriptors.
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with (
        socket.create_server(str(sandbox.socket), family=socket.AF_UNIX) as listener,
        sandbox.popen(*command, **pipes) as process,
    ):
        with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
            serve(peer, answer)
        printed = process.stdout.read()
    sandbox.socket.unlink()
    assert not SANITIZER_REPORT.search(printed), printed
    return process.returncode, printed
