"""TCP and TLS: addresses, certificates, the limits on strangers, and arrays in chunks."""

import json
import os
import resource
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import msgpack
import numpy as np
import pytest
from harness import BUILD, Client, eventually, integers, job, make_certificate, refused
from test_lifecycle import descriptors, endless_gemm

A = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module", params=["tcp", "tls"])
def module_daemon(request, start_module_daemon):
    return start_module_daemon(scheme=request.param)


def port(daemon):
    return urlsplit(daemon.url).port


def plug_in(daemon):
    """A bare socket, on which nothing has been said."""
    return socket.create_connection(("127.0.0.1", port(daemon)), 60)


def is_closed(connection):
    """Waits for the end of the stream."""
    try:
        while connection.recv(4096):
            pass
    except ConnectionResetError:
        pass
    return True


# Addresses and certificates


def test_no_port_is_open_by_default(start_daemon):
    daemon = start_daemon()
    assert daemon.connect().call("status")["addresses"] == [str(daemon.socket)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--listen 0.0.0.0:0", "plain TCP is only for a loopback address"),
        ("--listen [::]:0", "plain TCP is only for a loopback address"),
        ("--metrics-listen 0.0.0.0:0", "only on a loopback address"),
        ("--listen 7878", "HOST:PORT"),
        ("--listen 127.0.0.1:65536", "HOST:PORT"),
        ("--listen ::1:80", "HOST:PORT"),
        ("--listen 127.0.0.1:0 --tls-cert one.crt", "both"),
        ("--listen 127.0.0.1:0 --tls-cert absent --tls-key one.key", "No such file"),
        ("--listen 127.0.0.1:0 --tls-cert one.key --tls-key one.key", "PEM certificate"),
        ("--listen 127.0.0.1:0 --tls-cert one.crt --tls-key two.key", "mismatch"),
        ("--tls-cert one.crt --tls-key one.key", "--listen"),
    ],
)
def test_unsafe_or_senseless_flags_are_refused(start_daemon, flags, words):
    daemon = start_daemon(*flags.split(), started=False)
    make_certificate(daemon.folder / "one")
    make_certificate(daemon.folder / "two")
    assert words in daemon.hcd(*daemon.serve_arguments(), status=2).stderr
    assert not daemon.socket.exists()


def test_a_port_in_use_is_named(start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        daemon = start_daemon("--listen", address, started=False)
        assert (
            f"{address}: Address already" in daemon.hcd(*daemon.serve_arguments(), status=1).stderr
        )


def test_a_restart_gets_its_port_back(start_daemon):
    daemon = start_daemon(scheme="tcp")
    url = daemon.url
    daemon.dial()
    daemon.flags += ("--listen", f"localhost:{port(daemon)}")
    daemon.restart()
    assert url in daemon.dial().call("status")["addresses"]


def test_the_client_sends_nothing_in_the_clear_beyond_loopback(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tcp://0.0.0.0:{listener.getsockname()[1]}"  # which would reach the listener
        assert "tls://" in sandbox.command("hcd", "status", "--socket", address, status=2).stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_no_daemon_at_a_port(sandbox, scheme):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{unused.getsockname()[1]}"
        assert "--listen" in sandbox.command("hcd", "status", "--socket", address, status=3).stderr


def test_the_wrong_scheme_is_explained(daemon):
    other, words = {"tcp": ("tls", "--tls-cert"), "tls": ("tcp", "tls://")}[daemon.scheme]
    address = f"{other}://127.0.0.1:{port(daemon)}"
    assert words in daemon.hcd("status", "--socket", address, status=3).stderr


def test_the_client_checks_certificate_and_host(start_daemon, tmp_path):
    authority, signing_key = make_certificate(tmp_path / "authority")
    impostor, _ = make_certificate(tmp_path / "impostor")
    signing = ["-CA", authority, "-CAkey", signing_key]
    daemon = start_daemon(scheme="tls", started=False)

    def serve_as(names):
        certificate, key = make_certificate(tmp_path / "signed", names, *signing)
        daemon.flags += ("--tls-cert", certificate, "--tls-key", key)
        daemon.restart()

    def complaint(host, trusted, status):
        env = {"HCD_SOCKET": f"tls://{host}:{port(daemon)}", "HCD_CA_FILE": trusted}
        return daemon.hcd("status", env=env, status=status).stderr

    serve_as("DNS:localhost")
    assert not complaint("localhost", authority, 0)
    assert "IP address mismatch" in complaint("127.0.0.1", authority, 3)
    assert "not to be trusted" in complaint("localhost", impostor, 3)
    assert "HCD_CA_FILE" in complaint("localhost", None, 3)
    assert "absent" in complaint("localhost", "absent", 2)
    serve_as("DNS:elsewhere.invalid,IP:127.0.0.1")
    assert not complaint("127.0.0.1", authority, 0)
    assert "hostname mismatch" in complaint("localhost", authority, 3)


def test_old_versions_of_tls_are_refused(start_daemon):
    daemon = start_daemon(scheme="tls")
    context = ssl.create_default_context(cafile=daemon.certificate)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    with plug_in(daemon) as plain, pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        context.wrap_socket(plain, server_hostname="127.0.0.1")


def test_only_the_network_loads_openssl(start_daemon):
    def has_openssl(pid):
        return "libssl" in Path(f"/proc/{pid}/maps").read_text()

    for file in [
        "bin/hcd",
        "bin/hc-submit",
        "bin/hcd-worker",
        "lib/libhcd.so",
        "lib/libhcdblas.so",
    ]:
        needed = subprocess.check_output(["readelf", "--dynamic", BUILD / file], text=True)
        assert "libc.so" in needed and "libssl" not in needed and "libcrypto" not in needed
    assert not has_openssl(start_daemon().pid)
    daemon = start_daemon(scheme="tls")
    assert has_openssl(daemon.pid) and not has_openssl(daemon.connect().devices()["cpu0"]["pid"])


# Strangers


def hello(token):
    return msgpack.packb([0, 1, "hello", [{"token": token}]])


STRANGERS = {
    "no hello": (msgpack.packb([0, 1, "status", []]), 1, "denied"),
    "no token": (msgpack.packb([0, 1, "hello", []]), 1, "denied"),
    "a wrong token": (hello("hcd_" + "0" * 64), 1, "denied"),
    "an empty token": (hello(""), 1, "denied"),
    "a number for a token": (hello(0), 1, "denied"),
    "four billion values": (b"\xdd\xff\xff\xff\xff", 0, "too_large"),
    "a thousand values": (b"\xdc\x03\xe8", 0, "too_large"),
    "a promise of a MiB": (b"\x94\x00\x01\xdb\x00\x10\x00\x00", 0, "too_large"),
    "a long token": (hello("x" * 5000), 0, "too_large"),
    "text": (b"GET / HTTP/1.1\r\n\r\n", 0, "bad_message"),
}


@pytest.mark.parametrize("case", STRANGERS)
def test_a_stranger_is_told_why_and_closed(daemon, case):
    data, msgid, code = STRANGERS[case]
    with daemon.dial(greet=False) as stranger:
        stranger.write(data)
        stranger.wait_until_closed()
        with refused(code):
            stranger.result(msgid)


def test_nothing_behind_a_bad_hello_takes_effect(daemon):
    with daemon.dial(greet=False) as stranger:
        stranger.write(hello(daemon.token[:-1]) + msgpack.packb([0, 2, "stop", []]))
        stranger.wait_until_closed()
        assert stranger._replies.keys() == {1}
    assert daemon.dial().call("status")


def test_a_hello_may_come_in_pieces_and_with_requests_behind_it(daemon):
    with daemon.dial(greet=False) as client:
        for byte in hello(daemon.token)[:-1]:
            client.write(bytes([byte]))
        client.write(hello(daemon.token)[-1:] + msgpack.packb([0, 2, "status", []]))
        assert client.result(1)["limits"]["message_fds"] == 0
        assert client.result(2)["clients"][-1]["peer"].startswith("127.0.0.1:")


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_silent_stranger_runs_out_of_time(start_daemon, scheme):
    daemon = start_daemon(scheme=scheme, config="[network]\nhello_seconds = 1")
    member, mute = daemon.dial(), daemon.dial(greet=False)
    with plug_in(daemon) as silent, plug_in(daemon) as stuck:
        stuck.send(b"\x16\x03\x01" if scheme == "tls" else b"\x94")
        assert is_closed(silent) and is_closed(stuck)
    with refused("denied", "within 1 s"):
        mute.result(0)
    assert member.call("status")["connections"] == 1


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_crowd_of_strangers_locks_nobody_out(start_daemon, scheme):
    daemon = start_daemon(scheme=scheme, started=False, config="[network]\nhello_seconds = 1h")
    daemon.start(preexec_fn=limit_descriptors)
    member = daemon.dial()
    before = descriptors(daemon)
    crowd = [plug_in(daemon) for _ in range(400)]
    for stranger in crowd[::2]:
        stranger.send(b"\x16\x03\x01" if scheme == "tls" else b"\x94")
    with daemon.dial() as newcomer:
        assert np.array_equal(newcomer.run("transpose", a=A)["outputs"]["b"], A.T)
    assert is_closed(crowd[0]) and descriptors(daemon) <= before + 256 // 4 + 8
    assert daemon.log.count("refused") < 100
    for stranger in crowd:
        stranger.close()
    eventually(lambda: "hcd_unauthenticated_connections 0\n" in member.call("metrics"))


def test_it_stops_amid_handshakes(start_daemon):
    daemon = start_daemon(scheme="tls")
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(incoming, outgoing, False, "localhost").do_handshake()
    greeting, crowd = outgoing.read(), [plug_in(daemon) for _ in range(200)]
    for stranger in crowd:
        stranger.send(greeting)
    daemon.stop()
    for stranger in crowd:
        with stranger:
            assert is_closed(stranger)


# Limits on members


def test_connections_stop_short_of_the_last_descriptors(start_daemon):
    daemon = start_daemon(started=False).start(preexec_fn=limit_descriptors)
    crowd = [daemon.connect() for _ in range(200)]
    with refused("quota", "192 connections", "256 open files"):
        crowd[-1].result(0)
    assert "256 open files" in daemon.hcd("status", status=3).stderr
    assert np.array_equal(crowd[0].get(crowd[0].put(A)), A)
    for member in crowd:
        member.close()
    eventually(lambda: daemon.hcd("status", status=None).returncode == 0)


def test_the_stalest_unfinished_message_gives_way(start_daemon):
    daemon = start_daemon(scheme="tcp", config="[network]\nreceive_memory = 8M")
    message = msgpack.packb([0, 7, "array.create", [{"dtype": "uint8", "shape": [6 << 20]}]])
    message = (
        message.replace(b"\x82", b"\x83") + msgpack.packb("data") + msgpack.packb(bytes(6 << 20))
    )
    stuck, busy = daemon.connect(), daemon.dial()
    stuck.write(message[:-1])
    eventually(lambda: not stuck.answered(0.05))
    busy.write(message)
    assert busy.result(7)["bytes"] == 6 << 20
    with refused("quota", "8.0 MiB of unfinished messages"):
        stuck.result(0)


def test_a_flood_that_takes_many_turns_is_answered_in_order(daemon):
    with daemon.dial() as client:
        msgids = range(100, 3100)
        client.write(b"".join(msgpack.packb([0, msgid, "devices", []]) for msgid in msgids))
        for msgid in msgids:
            assert client.next_answered() == msgid and client.result(msgid)


def test_a_client_that_goes_takes_its_job_along(daemon, client):
    with daemon.dial() as leaver:
        endless_gemm(leaver)
    eventually(lambda: client.call("status")["jobs"]["running"] == 0)
    eventually(lambda: not client.call("array.list"))


# Arrays


def test_no_descriptor_passes(daemon):
    with daemon.dial() as client:
        with refused("bad_argument", "TCP"):
            client.call("array.info", client.put(A).id, {"map": True})
        with refused("bad_argument", "descriptor"):
            client.call("run", job("transpose", a={"fd": True, "dtype": "int8", "shape": [1, 1]}))


def test_a_lease_moves_only_its_own_elements(daemon, rng):
    a = integers(rng, 700, 900)
    with daemon.dial() as client:
        ref = client.put(a)
        view = {"offset": 899, "shape": [450, 700], "strides": [-2, 900]}
        lease = client.call("array.acquire", ref.id, view | {"access": "update"})
        waiting = client.start("transpose", a=ref)
        seen = a[:, ::-2].T
        before = client.send("lease.read", lease, 8, seen.nbytes - 8)
        client.send("lease.write", lease, 0, (seen + 1).tobytes())
        client.send("array.release", lease)
        assert client.result(before) == seen.tobytes()[8:]
        seen += 1
        assert np.array_equal(client.result(waiting)["outputs"]["b"], a.T)


def test_a_lease_bounds_what_moves(daemon):
    with daemon.dial() as client, daemon.dial() as other:
        ref = client.put(A)
        reading = client.call("array.acquire", ref.id, {"shape": [2]})
        writing = client.call("array.acquire", client.put(A).id, {"access": "write"})
        for call, code, words in [
            (["lease.write", reading, 0, b"1234"], "denied", "not for writing"),
            (["lease.read", writing, 0, 4], "denied", "not for reading"),
            (["lease.read", reading, 4, 8], "bad_argument", "has 8 bytes"),
            (["lease.read", reading, 2**64 - 4, 8], "bad_argument", "has 8 bytes"),
            (["lease.read", reading, 2, 4], "bad_argument", "whole elements"),
            (["lease.read", reading, 0, 2**40], "too_large", "32"),
            (["lease.write", writing, 0, b"123"], "bad_argument", "whole elements"),
            (["lease.write", writing, 24, b"1234"], "bad_argument", "has 24 bytes"),
            (["lease.write", writing, 0, "text"], "bad_argument", "binary"),
        ]:
            with refused(code, words):
                client.call(*call)
        with refused("not_found", "no lease"):
            other.call("lease.read", reading, 0, 4)
        assert client.call("lease.read", reading, 8, 0) == b""
        assert client.call("lease.write", writing, 24, b"") is None


def test_a_client_may_vanish_amid_its_chunks(daemon, client):
    size = 8 << 20
    for access in ["read", "update"] * 3:
        with daemon.dial() as leaver:
            ref = leaver.call("array.create", {"dtype": "uint8", "shape": [size]})["id"]
            lease = leaver.call("array.acquire", ref, {"access": access})
            leaver.send("lease.write", lease, 0, bytes(size))
            leaver.send("lease.read", lease, 0, size)
            leaver.send("array.release", lease)
            leaver.send("array.remove", ref)
    eventually(lambda: client.call("status")["memory"]["host_bytes"] < size)


@pytest.mark.full
@pytest.mark.huge
def test_an_array_past_4_gib(daemon, tmp_path):
    count = (1 << 30) + (3 << 20) + 5
    if daemon.connect().call("status")["memory"]["host_limit"] < 8 * count:
        pytest.skip("needs 17 GiB of memory")
    marks = np.append(np.arange(0, count, (1 << 18) - 1), count - 1)
    sent = np.lib.format.open_memmap(tmp_path / "sent.npy", "w+", np.float32, (count,))
    sent[marks] = np.arange(len(marks)) + 1
    sent.flush()
    daemon.hcd("put", tmp_path / "sent.npy", "--name", "huge")
    with Client(daemon.socket) as local:
        assert local.call("array.read", "huge", sent.nbytes - 8, 8) == sent[-2:].tobytes()
    daemon.hcd("get", "huge", "-o", tmp_path / "got.npy")
    daemon.hcd("rm", "huge")
    got = np.load(tmp_path / "got.npy", mmap_mode="r")
    assert np.array_equal(got[marks], sent[marks]) and np.count_nonzero(got) == len(marks)
    os.remove(tmp_path / "got.npy")
    found = daemon.hc_submit("iamax", tmp_path / "sent.npy", "--json").stdout
    assert json.loads(found)["outputs"]["value"] == count - 1
