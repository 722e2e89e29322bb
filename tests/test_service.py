"""Life as a service: inherited sockets, readiness, stopping, and metrics."""

import fcntl
import http.client
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from harness import Client, eventually, job, refused

A = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon("--metrics-listen", "127.0.0.1:0")


def activate(daemon, sockets, names="", **options):
    """Starts the daemon as systemd does: with the sockets from 3 up, and its pid in a variable."""
    fds = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in sockets]
    moved = " ".join(f"{3 + i}<&{fd} {fd}<&-" for i, fd in enumerate(fds))
    script = f'LISTEN_PID=$$ exec "$@" {moved}'
    words = ["-c", script, "-", daemon.programs / "hcd", *daemon.serve_arguments()]
    env = {"LISTEN_FDS": len(sockets), "LISTEN_FDNAMES": names} | options.pop("env", {})
    try:
        return daemon.popen("/bin/bash", *words, env=env, pass_fds=fds, **options)
    finally:
        for fd in fds:
            os.close(fd)


def local_listener(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    return listener


def get(url, path="/metrics", method="GET"):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def metrics_url(client):
    return next(url for url in client.call("status")["addresses"] if url.startswith("http"))


@pytest.mark.parametrize("is_abstract", [False, True])
def test_activation_and_readiness(start_daemon, is_abstract):
    daemon = start_daemon(started=False)
    notify_path = f"{'@' if is_abstract else ''}{daemon.folder}/notify"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        local_listener(daemon.socket) as local,
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server(("127.0.0.1", 0)) as metrics,
        daemon.log_file.open("a") as log,
    ):
        manager.bind(notify_path.replace("@", "\0"))
        manager.settimeout(60)
        sockets, env = [port, metrics, local], {"NOTIFY_SOCKET": notify_path}
        for _ in range(2):  # the sockets outlast a daemon, and a client may come before one
            early = daemon.connect()
            waiting = early.start("transpose", a=A)
            daemon.process = activate(daemon, sockets, "hcd:metrics:hcd", env=env, stderr=log)
            assert manager.recv(100) == b"READY=1"
            assert np.array_equal(early.result(waiting)["outputs"]["b"], A.T)
            with Client(f"tcp://127.0.0.1:{port.getsockname()[1]}") as remote:
                remote.call("hello", {"token": early.call("token.create", os.getuid())["token"]})
                assert get(metrics_url(remote))[0] == 200

            worker = Path(f"/proc/{early.devices()['cpu0']['pid']}")
            assert not re.search(b"NOTIFY_SOCKET|LISTEN_", (worker / "environ").read_bytes())
            inherited = {f"socket:[{os.fstat(each.fileno()).st_ino}]" for each in sockets}
            assert not inherited & {os.readlink(fd) for fd in (worker / "fd").iterdir()}
            daemon.stop()
            assert manager.recv(100) == b"STOPPING=1" and daemon.socket.exists()


@pytest.mark.parametrize("kind", ["not listening", "not loopback"])
def test_an_unfit_inherited_socket_is_refused(start_daemon, kind):
    daemon = start_daemon(started=False)
    with socket.socket() as unfit:
        if kind == "not loopback":
            unfit.listen()
        process = activate(daemon, [unfit], stderr=subprocess.PIPE, text=True)
        try:
            assert kind.split()[1] in process.communicate(timeout=60)[1] and process.returncode == 2
        finally:
            process.kill()


def test_sockets_meant_for_another_process_are_ignored(start_daemon):
    assert start_daemon(env={"LISTEN_PID": "1", "LISTEN_FDS": "2"}).connect().call("status")


def test_the_managers_socket_is_not_taken_for_stale(start_daemon):
    daemon = start_daemon(started=False)
    with local_listener(daemon.socket):
        assert "already serving" in daemon.hcd(*daemon.serve_arguments(), status=1).stderr


# Stopping


@pytest.mark.parametrize("how", ["stop", "SIGTERM"])
def test_a_stop_lets_jobs_finish_that_it_would_lose(start_daemon, how):
    daemon = start_daemon(config="[daemon]\nstop_timeout = 1h\n")
    client = daemon.connect()
    ref = client.put(A)
    lease = client.call("array.acquire", ref.id, {"access": "update"})
    held_up = client.start("transpose", a=ref)
    assert not client.is_answered(held_up)
    if how == "stop":
        client.call("stop")
    else:
        daemon.process.terminate()
    eventually(lambda: not daemon.socket.exists())
    for method in ("run", "submit"):
        with refused("stopping", "no more jobs"):
            client.call(method, job("transpose", a=A))
    client.call("lease.write", lease, 0, (A + 1).tobytes())
    client.call("array.release", lease)
    assert np.array_equal(client.result(held_up)["outputs"]["b"], A.T + 1)
    daemon.wait()


def test_a_stop_waits_for_a_running_stored_job_until_a_second_signal(start_daemon):
    daemon = start_daemon(config="[daemon]\nstop_timeout = 1h\n")
    client = daemon.connect()
    ones = client.put(np.ones(2048, np.float32))
    a, b = ones.view(0, (2048, 1 << 22), (1, 0)), ones.view(0, (1 << 22, 2048), (0, 1))
    endless = client.submit("gemm", a=a, b=b)
    behind = client.submit("transpose", a=A, after=[endless])
    eventually(lambda: client.call("job", endless)["state"] == "running")
    daemon.process.terminate()
    eventually(lambda: "for 1 job" in daemon.log)
    progress = client.call("job", endless)["progress"]
    eventually(lambda: client.call("job", endless)["progress"] > progress)
    daemon.process.terminate()
    daemon.wait()
    client = daemon.start().connect()
    assert {client.call("job", each)["state"] for each in (endless, behind)} <= {
        "queued",
        "running",
    }


# Metrics


def samples(text):
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(lines)) == len(lines)
    return {name: float(value) for name, value in lines}


def test_metrics_agree_with_status(daemon, client):
    with daemon.connect() as earlier:
        earlier.run("transpose", a=A)
    client.call("wait", client.submit("transpose", a=A))
    eventually(lambda: client.call("status")["connections"] == 1)
    status, shown = client.call("status"), samples(client.call("metrics"))
    (user,) = status["users"]
    assert shown['hcd_jobs_finished_total{state="done"}'] == status["jobs"]["done"] >= 2
    assert shown['hcd_device_tasks_total{device="cpu0"}'] == client.devices()["cpu0"]["tasks"]
    assert shown["hcd_host_memory_limit_bytes"] == status["memory"]["host_limit"]
    assert user["device_seconds"] > user["stored_device_seconds"] > 0
    seconds = shown[f'hcd_user_device_seconds_total{{user="{user["name"]}"}}']
    assert seconds == pytest.approx(user["device_seconds"])

    code, text = get(metrics_url(client))
    assert code == 200 and set(samples(text)) == {name for name in shown if "user" not in name}


def test_promtool_finds_no_fault(client):
    promtool = os.environ.get("HCD_PROMTOOL") or shutil.which("promtool")
    if not promtool:
        pytest.skip("promtool is not installed")
    for text in [client.call("metrics"), get(metrics_url(client))[1]]:
        subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)


def test_the_port_serves_nothing_else_and_waits_for_nobody(client):
    url = metrics_url(client)
    address = ("127.0.0.1", urlsplit(url).port)
    silent = [socket.create_connection(address, 60) for _ in range(40)]
    assert get(url, "/metrics?x=1")[0] == 200 and get(url, method="HEAD") == (200, "")
    assert get(url, "/")[0] == get(url, "/metricsx")[0] == 404 and get(url, method="PUT")[0] == 405
    assert silent[0].recv(1) == b""
    silent[-1].sendall(b"x" * 8192)
    assert silent[-1].recv(12) == b"HTTP/1.1 431"
    for connection in silent:
        connection.close()
