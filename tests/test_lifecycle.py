"""Starting, stopping, users, cancels and timeouts, and what a long life must not leak."""

import contextlib
import grp
import os
import resource
import signal
import stat
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import Client, Ref, RpcError, Shared, eventually, integers, job, refused

A = np.arange(6, dtype=np.float32).reshape(2, 3)
STRANGER = 54321


def endless_gemm(client, **keys):
    """Starts a job of many tasks over little memory, and returns its msgid once it runs."""
    ones = client.put(np.ones(2048, np.float32))
    a, b = ones.view(0, (2048, 1 << 22), (1, 0)), ones.view(0, (1 << 22, 2048), (0, 1))
    msgid = client.start("gemm", a=a, b=b, **keys)
    eventually(lambda: client.call("status")["jobs"]["running"] or client.is_answered(msgid))
    return msgid


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


def loop_status(daemon, field):
    lines = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field))


# Starting


def test_it_starts_with_no_flags_on_a_private_socket(start_daemon):
    daemon = start_daemon(started=False)
    path = daemon.folder / "hcd" / "hcd.sock"
    with daemon.popen(
        "hcd", "serve", env={"HCD_SOCKET": None}, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert any(line == f"hcd: ready on {path}\n" for line in process.stderr)
            assert [stat.S_IMODE(p.stat().st_mode) for p in (path.parent, path)] == [0o700, 0o600]
            with Client(path) as client:
                assert client.devices()["cpu0"]["state"] == "ready"
        finally:
            process.terminate()
    assert process.returncode == 0 and not path.exists()


def test_a_default_folder_that_others_can_write_to_is_refused(sandbox):
    (sandbox.folder / "hcd").mkdir()
    (sandbox.folder / "hcd").chmod(0o777)
    refusal = sandbox.command("hcd", "serve", env={"HCD_SOCKET": None}, status=1)
    assert "only you can write" in refusal.stderr


def test_a_file_in_the_sockets_place_is_left_alone(sandbox):
    sandbox.socket.write_text("precious")
    refusal = sandbox.command("hcd", "serve", "--socket", sandbox.socket, status=1)
    assert "not a socket" in refusal.stderr and sandbox.socket.read_text() == "precious"


def test_a_stale_socket_is_replaced_and_a_second_daemon_is_refused(start_daemon):
    daemon = start_daemon()
    daemon.kill()
    assert daemon.socket.exists()
    daemon.start()
    places = {"--socket": daemon.socket, "--state-dir": daemon.state_dir}
    for flag, taken in places.items():
        other = {each: daemon.folder / each for each in places} | {flag: taken}
        refusal = daemon.hcd("serve", *[word for pair in other.items() for word in pair], status=1)
        assert "another" in refusal.stderr and str(taken) in refusal.stderr
    assert daemon.connect().call("status")["pid"] == daemon.pid


def test_without_a_device_it_says_what_to_install(start_daemon):
    daemon = start_daemon(started=False)
    daemon.use_drivers({})
    assert "pocl" in daemon.hcd(*daemon.serve_arguments(), status=1).stderr.lower()


# Stopping


@pytest.mark.parametrize("how", ["stop", signal.SIGTERM, signal.SIGINT])
def test_stopping_answers_everything_that_is_pending(start_daemon, how):
    daemon = start_daemon(config="[daemon]\nstop_timeout = 0.1\n")
    client = daemon.connect()
    worker = client.devices()["cpu0"]["pid"]
    ref = client.put(A, name="held")
    client.call("array.acquire", ref.id, {"access": "write"})
    pending = [
        client.start("transpose", a=ref, b=Shared.of(A.T)),
        client.send("array.read", ref.id, 0, 4),
        endless_gemm(client),
    ]
    if how == "stop":
        assert daemon.connect().call("stop") is None
    else:
        os.kill(daemon.pid, how)
    for msgid in pending:
        with refused("stopping"):
            client.result(msgid)
    daemon.wait()
    assert not daemon.socket.exists() and not Path(f"/proc/{worker}").exists()


def test_a_hung_worker_and_a_deaf_client_do_not_keep_it_alive(start_daemon):
    daemon = start_daemon()
    client, deaf = daemon.connect(), daemon.connect()
    deaf.send("array.read", deaf.put(np.zeros(8 << 20, np.uint8)).id, 0, 8 << 20)
    running = endless_gemm(client)
    os.kill(client.devices()["cpu0"]["pid"], signal.SIGSTOP)
    daemon.stop()
    with pytest.raises((RpcError, ConnectionError)):
        client.result(running)


# Jobs


def test_a_timeout_counts_from_the_first_task(client):
    ref = client.put(A)
    client.run("transpose", a=ref)
    with client.lease(ref, "update"):
        patient = client.start("transpose", a=ref, timeout=0.2)
        with refused("timeout", "0.3 s"):
            client.result(endless_gemm(client, timeout=0.3))
        assert client.call("job", {"msgid": patient})["state"] == "queued"


def test_another_connection_can_watch_and_cancel_a_job(daemon, client):
    running = endless_gemm(client, label="watched")
    with daemon.connect() as other:
        [entry] = other.call("jobs", {"label": "watched"})
        assert (entry["state"], entry["durable"], entry["error"]) == ("running", False, None)
        waiting = other.send("wait", entry["id"])
        assert other.call("cancel", entry["id"]) == "cancelled"
        for connection, msgid in [(client, running), (other, waiting)]:
            with refused("cancelled", entry["id"]):
                connection.result(msgid)
        assert other.call("job", entry["id"])["error"]["code"] == "cancelled"


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.full)])
def test_cancels_that_race_with_completion_leave_one_final_state(start_daemon, count, rng):
    client = start_daemon().connect()
    client.run("transpose", a=A)
    seen = Counter(done=1)
    for _ in range(count // 20):
        runs = [client.start("transpose", a=A) for _ in range(20)]
        cancels = {run: client.send("cancel", {"msgid": int(run)}) for run in rng.permutation(runs)}
        for run, cancel in cancels.items():
            try:
                assert np.array_equal(client.result(run)["outputs"]["b"], A.T)
                state = "done"
            except RpcError as error:
                state = error.code
            try:
                assert client.result(cancel) == state
            except RpcError as error:
                assert (error.code, state) == ("not_found", "done")
            seen[state] += 1
    assert +Counter(client.call("status")["jobs"]) == seen


def test_stored_jobs_finish_correctly_while_workers_die(start_daemon, rng):
    daemon = start_daemon()
    client = daemon.connect()
    a = integers(rng, 400, 400)
    for deaths in range(1, 3):
        ids = [client.submit("gemm", a=a, b=a, alpha=alpha) for alpha in range(8)]
        daemon.kill_worker("cpu0")
        for alpha, job_id in enumerate(ids):
            assert np.array_equal(client.call("wait", job_id)["outputs"]["c"], alpha * a @ a)
        eventually(lambda n=deaths: client.devices()["cpu0"]["restarts"] == n)
        client.run("transpose", a=A)


def test_jobs_survive_drains_and_resumes_in_quick_succession(start_daemon, rng):
    daemon = start_daemon("--memory", "buffer")
    client, owner = daemon.connect(), daemon.connect()
    total = client.put(np.zeros((3, 3), np.float32))
    pending = []
    for turn in range(40):
        client.start("gemm", a=A, b=A, transa="T", c=total, beta=1, keep=True)
        pending.append(owner.send("resume" if turn % 2 else "drain", "cpu0"))
        owner.answered(rng.choice([0, 0.002, 0.05]))
    assert all(owner.result(msgid) for msgid in pending)
    assert np.array_equal(client.get(total), 40 * A.T @ A)


# Users


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as a second user")
def test_users_see_only_their_own(start_daemon):
    daemon = start_daemon(config=f"[daemon]\nsocket_group = {grp.getgrgid(os.getegid()).gr_name}\n")
    daemon.folder.chmod(0o755)
    owner = daemon.connect(inline_bytes=0)
    os.seteuid(STRANGER)
    try:
        stranger = daemon.connect()
    finally:
        os.seteuid(0)
    ours = owner.put(A, name="A", persist=True)
    stranger.put(A + 1, name="A", persist=True)
    stranger.remove(Ref("A"))
    assert np.array_equal(owner.get(Ref("A")), A)

    our_job = owner.submit("transpose", a=ours)
    our_output = owner.call("wait", our_job)["outputs"]["b"]["ref"]
    for call in [
        *[(method, our_job) for method in ("job", "wait", "cancel")],
        *[("array.info", array) for array in (ours.id, our_output)],
        ("run", job("transpose", a=A, after=[our_job])),
    ]:
        with refused("not_found"):
            stranger.call(*call)
    for call in [("stop",), ("drain", "cpu0"), ("resume", "cpu0")]:
        with refused("denied", STRANGER):
            stranger.call(*call)
    assert stranger.call("jobs") == [] and len(stranger.call("status")["clients"]) == 1

    running = endless_gemm(stranger)
    assert owner.call("cancel", owner.call("jobs")[0]["id"]) == "cancelled"
    with refused("cancelled"):
        stranger.result(running)


# Resources


def test_running_out_of_descriptors_neither_spins_nor_lasts(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (descriptors(daemon) + 4, hard))
    crowd = [daemon.connect() for _ in range(30)]
    last = crowd.pop()
    waiting = last.send("ops")
    assert last.answered(0.3) == []
    with refused("out_of_memory", "Too many open files"):
        client.put(A)
    eventually(lambda: all(time.sleep(0.01) or loop_status(daemon, "State") == "S" for _ in A.flat))
    for member in crowd:
        member.close()
    assert last.result(waiting)


def churn(daemon, rng):
    """One client that starts something of every kind, and vanishes at some point."""
    large = integers(rng, 200, 400)
    with daemon.connect() as client:
        ref = client.put(large)
        requests = [
            ("run", job("gemm", a=large, b=large, transb="T")),
            ("run", job("transpose", a=Shared.of(large), b=Shared.of(large.T.copy()))),
            ("run", job("transpose", a=ref, in_place=True, timeout=60)),
            ("run", job("transpose", a=A, keep=True)),
            ("submit", job("transpose", a=Shared.of(large), key=str(rng.integers(1 << 60)))),
            ("array.info", ref.id, {"map": True}),
            ("array.acquire", ref.id, {"access": "read"}),
            ("array.read", ref.id, 0, large.nbytes),
            ("array.write", ref.id, 0, large.tobytes()),
            ("array.name", ref.id, {"name": "churned", "persist": True, "replace": True}),
            ("jobs",),
        ]
        for index in rng.permutation(len(requests))[: rng.integers(1, len(requests))]:
            client.send(*requests[index])
            client.answered(rng.choice([0, 0, 0.002]))


@pytest.mark.parametrize("count", [150, pytest.param(2000, marks=pytest.mark.full)])
def test_vanishing_clients_leak_nothing(start_daemon, count, rng):
    daemon = start_daemon()
    client = daemon.connect()
    client.run("transpose", a=A)
    client.run("gemm", a=A, b=A, transb="T")
    before = descriptors(daemon)
    for _ in range(count):
        churn(daemon, rng)
    eventually(lambda: client.call("status")["connections"] == 1)

    def is_empty():
        with contextlib.suppress(RpcError):
            client.remove(Ref("churned"))
        status = client.call("status")
        return not (status["arrays"] or status["memory"]["host_bytes"] or status["jobs"]["queued"])

    eventually(is_empty, "the arrays to go")
    eventually(lambda: descriptors(daemon) <= before, "the descriptors to close")
