"""Many stored jobs: labels, retries, keys, long queues, and the store's caps and format."""

import contextlib
import grp
import os
import resource
import sqlite3
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import Ref, RpcError, eventually, integers, job, refused
from harness.rpc import pack

A = np.arange(6, dtype=np.float32).reshape(2, 3)
ONE = np.ones((1, 1), np.float32)
LONG_QUEUE = 300  # jobs behind this many are dormant
STRANGER = 54321


@pytest.fixture
def drained(start_daemon):
    daemon = start_daemon()
    daemon.connect().call("drain", "cpu0")
    return daemon


def submit_all(client, documents):
    return [client.result(msgid) for msgid in [client.send("submit", each) for each in documents]]


def fill_queue(client):
    return submit_all(client, [job("transpose", a=A, label="filler")] * LONG_QUEUE)


def output(client, job_id, name="b"):
    return client.output(client.call("wait", job_id), name)


def counts(done=0, failed=0, cancelled=0):
    return {"done": done, "failed": failed, "cancelled": cancelled}


# Retries


def test_a_retried_job_keeps_its_id_key_and_inputs(drained, rng):
    client = drained.connect()
    a = integers(rng, 200, 300)
    job_id = client.submit("transpose", a=client.put(a), key="again")
    with refused("bad_argument", "is queued"):
        client.call("retry", job_id)
    client.call("cancel", job_id)
    drained.restart()
    client = drained.connect()
    retry, waiting = client.send("retry", job_id), client.send("wait", job_id)
    assert client.result(retry) == job_id and not client.is_answered(waiting)
    assert [(each["id"], each["state"]) for each in client.call("jobs")] == [(job_id, "queued")]
    drained.kill()
    client = drained.start().connect()
    client.call("resume", "cpu0")
    assert np.array_equal(output(client, job_id), a.T)
    assert client.submit("transpose", a=a, key="again") == job_id
    with refused("bad_argument", "is done"):
        client.call("retry", job_id)


def test_what_cannot_be_retried_is_refused(drained):
    client = drained.connect()
    with refused("not_found", 12345):
        client.call("retry", 12345)
    volatile = client.call("job", {"msgid": client.start("transpose", a=A)})["id"]
    client.call("cancel", volatile)
    with refused("bad_argument", "not stored"):
        client.call("retry", volatile)
    orphan = client.submit("transpose", a=client.put(A, name="a", persist=True), label="lost")
    client.call("cancel", orphan)
    client.remove(Ref("a"))
    reply = client.call("retry", {"label": "lost"})
    assert reply["retried"] == 0 and [each["id"] for each in reply["refused"]] == [orphan]
    assert "removed" in reply["refused"][0]["error"]["message"]
    assert client.call("job", orphan)["state"] == "cancelled"


@pytest.mark.parametrize("crashes", [False, True])
def test_a_retried_job_takes_its_turn_anew(drained, crashes):
    client = drained.connect()
    total = client.put(ONE, name="total", persist=True)
    doubling = client.submit("gemm", a=ONE, b=ONE, c=total, alpha=0, beta=2)
    client.call("cancel", doubling)
    adding = client.submit("gemm", a=ONE, b=ONE, c=total, beta=1)
    client.call("retry", doubling)
    assert [each["id"] for each in client.call("jobs")] == [adding, doubling]
    if crashes:
        drained.kill()
        client = drained.start().connect()
    client.call("resume", "cpu0")
    assert client.get(total).tolist() == [[4]]


def test_a_job_never_runs_before_a_prerequisite_that_was_retried_after_it(drained):
    client = drained.connect()
    first = client.submit("transpose", a=A, label="chain", priority="low")
    second = client.submit("transpose", a=A, after=[first], label="chain", priority="high")
    client.call("cancel", first)
    with refused("dependency_failed"):
        client.call("wait", second)
    client.call("retry", second)
    client.call("retry", first)
    client.call("resume", "cpu0")
    assert client.call("wait", {"label": "chain"}) == counts(done=1, failed=1)
    assert client.call("retry", {"label": "chain"}) == {"retried": 1, "refused": []}
    assert client.call("wait", {"label": "chain"}) == counts(done=2)


# Labels


@pytest.mark.parametrize("count", [600, pytest.param(5000, marks=pytest.mark.full)])
def test_a_sweep_is_cancelled_resumed_and_collected_by_its_label(drained, count):
    client = drained.connect()
    sweep = [job("transpose", a=A + i, key=str(i), label="sweep") for i in range(count)]
    ids = submit_all(client, sweep)
    bystander = client.submit("transpose", a=A, label="other")
    assert client.call("cancel", {"label": "sweep"}) == counts(cancelled=count)
    assert client.call("job", bystander)["state"] == "queued"
    drained.kill()
    client = drained.start().connect()
    assert submit_all(client, sweep) == ids
    assert client.call("retry", {"label": "sweep"}) == {"retried": count, "refused": []}
    waiting = client.send("wait", {"label": "sweep"})
    assert not client.is_answered(waiting)
    client.call("resume", "cpu0")
    assert client.result(waiting) == counts(done=count)
    for i, msgid in enumerate([client.send("wait", job_id) for job_id in ids]):
        assert np.array_equal(client.result(msgid)["outputs"]["b"], A.T + i)
    assert client.call("retry", {"label": "sweep"}) == {"retried": 0, "refused": []}


def test_a_label_covers_runs_and_jobs_that_come_while_it_is_awaited(drained):
    client = drained.connect()
    first = client.submit("transpose", a=A, label="mixed")
    waiting = client.send("wait", {"label": "mixed"})
    client.start("transpose", a=A, label="mixed")
    client.call("cancel", first)
    assert not client.is_answered(waiting)
    client.call("resume", "cpu0")
    assert client.result(waiting) == counts(done=1, cancelled=1)


@pytest.mark.parametrize("method", ["wait", "cancel", "retry"])
def test_a_label_must_exist(client, method):
    with refused("not_found", "x' OR 1"):
        client.call(method, {"label": "x' OR 1"})
    with refused("bad_argument", "state"):
        client.call(method, {"label": "x", "state": "done"})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as a second user")
def test_keys_labels_and_outputs_are_each_users_own(start_daemon, rng):
    daemon = start_daemon(config=f"[daemon]\nsocket_group = {grp.getgrgid(os.getegid()).gr_name}\n")
    daemon.folder.chmod(0o755)
    owner = daemon.connect(inline_bytes=0)
    os.seteuid(STRANGER)
    try:
        stranger = daemon.connect(inline_bytes=0)
    finally:
        os.seteuid(0)
    secret = integers(rng, 200, 200)
    result = Ref(owner.call("wait", owner.submit("transpose", a=secret))["outputs"]["b"]["ref"])
    owner.call("drain", "cpu0")
    ours = owner.submit("transpose", a=A, key="same", label="same")
    ended = owner.submit("transpose", a=A, label="same")
    owner.call("cancel", ended)
    for call in [
        *[(method, {"label": "same"}) for method in ("wait", "cancel", "retry")],
        ("retry", ended),
        *[(how, job("transpose", a=result)) for how in ("run", "submit")],
        ("submit", job("transpose", a=A, after=[ours])),
        ("array.read", result.id, 0, 4),
    ]:
        with refused("not_found"):
            stranger.call(*call)
    theirs = stranger.submit("transpose", a=A + 1, key="same", label="same")
    assert owner.call("cancel", {"label": "same"}) == counts(cancelled=2)
    assert [(each["id"], each["state"]) for each in stranger.call("jobs")] == [(theirs, "queued")]
    owner.call("resume", "cpu0")
    for method in ("wait", "retry"):
        with refused("not_found"):
            owner.call(method, theirs)
    assert np.array_equal(output(stranger, theirs), A.T + 1)


# Keys


def test_a_repeated_key_is_answered_whatever_would_stop_a_new_job(start_daemon):
    client = start_daemon(config="[users]\nqueued_jobs = 2\n").connect()
    client.call("drain", "cpu0")
    first = client.submit("transpose", a=A, key="first")
    second = client.submit("transpose", a=A, key="second", after=[first])
    assert client.submit("transpose", a=A, key="first") == first
    with refused("key_conflict", first):
        client.submit("transpose", a=A + 1, key="first")
    with refused("quota"):
        client.submit("transpose", a=A, key="third")
    client.call("cancel", first)
    assert client.submit("transpose", a=A, key="second", after=[first]) == second
    with refused("dependency_failed"):
        client.submit("transpose", a=A, key="third", after=[first])


def test_a_copied_ref_is_a_value(client):
    c = client.put(ONE)
    document = job("gemm", a=ONE, b=ONE, c={"ref": c.id, "copy": True}, beta=2, key="copied")
    job_id = client.call("submit", document)
    assert output(client, job_id, "c").tolist() == [[3]] and client.get(c).tolist() == [[1]]
    assert client.submit("gemm", a=ONE, b=ONE, c=ONE, beta=2, key="copied") == job_id
    with refused("bad_argument", "stored job"):
        client.run("transpose", a={"ref": c.id, "copy": True})


# Long queues


@pytest.mark.parametrize("crashes", [False, True])
def test_jobs_far_back_in_the_queue_keep_their_order(drained, crashes):
    client = drained.connect()
    total = client.put(ONE, name="total", persist=True)
    fill_queue(client)
    before = client.submit("transpose", a=total, priority="low")
    client.submit("gemm", a=ONE, b=ONE, c=total, beta=1, priority="high")
    behind = client.submit("transpose", a=total, priority="high")
    slow = client.submit("transpose", a=A, priority="low")
    dependant = client.submit("transpose", a=A, after=[slow], priority="high")
    if crashes:
        drained.kill()
        client = drained.start().connect()
    waits = {client.send("wait", job_id): job_id for job_id in (dependant, slow)}
    client.call("resume", "cpu0")
    assert waits[client.next_answered()] == slow
    assert [output(client, each).item() for each in (before, behind)] == [1, 2]


def test_a_job_far_back_in_the_queue_is_like_any_other(drained, rng):
    client = drained.connect()
    a = integers(rng, 200, 200)
    fill_queue(client)
    reader = client.submit("transpose", a=client.put(a, name="a", persist=True))
    client.remove(Ref("a"))
    doomed, awaited = submit_all(client, [job("transpose", a=A, priority="high")] * 2)
    described = client.call("job", doomed)
    assert (described["op"], described["priority"]) == ("transpose", "high")
    assert "drained" in described["waiting"]
    run = client.start("transpose", a=A, after=[awaited])
    assert client.call("cancel", doomed) == "cancelled"
    with refused("dependency_failed"):
        client.submit("transpose", a=A, after=[doomed])
    time.sleep(0.1)
    client.call("resume", "cpu0")
    assert client.result(run) and client.call("job", awaited)["state"] == "done"
    assert client.call("wait", reader)["seconds"]["queued"] >= 0.1
    assert np.array_equal(output(client, reader), a.T)
    client.call("wait", {"label": "filler"})
    eventually(lambda: client.call("status")["store"]["spool_bytes"] == a.nbytes)


@pytest.mark.parametrize("count", [1000, pytest.param(100_000, marks=pytest.mark.full)])
def test_cancels_that_race_with_stored_jobs_leave_one_final_state(start_daemon, count, rng):
    daemon = start_daemon()
    client = daemon.connect()
    client.run("transpose", a=A)
    states = {}
    for _ in range(count // 500):
        ids = submit_all(client, [job("transpose", a=A, label="raced")] * 500)
        cancels = {int(each): client.send("cancel", int(each)) for each in rng.permutation(ids)}
        waits = {job_id: client.send("wait", job_id) for job_id in ids}
        for job_id in ids:
            states[job_id] = client.result(cancels[job_id])
            try:
                assert np.array_equal(client.result(waits[job_id])["outputs"]["b"], A.T)
                assert states[job_id] == "done"
            except RpcError as error:
                assert states[job_id] == error.code == "cancelled"
    daemon.kill()
    assert daemon.start().connect().call("wait", {"label": "raced"}) == counts(
        **Counter(states.values())
    )


def test_one_user_cannot_take_all_the_descriptors(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (128, hard))
    refs = [client.put(A) for _ in range(64)]
    with refused("quota", "64 arrays", "open files"):
        client.put(A)
    assert np.array_equal(daemon.connect().run("transpose", a=A)["outputs"]["b"], A.T)
    client.remove(refs[0])
    client.put(A)


# The store


def sizes(folder):
    files = {"database": "hcd.db", "log": "hcd.db-wal", "spool": "spool/*"}
    found = dict.fromkeys(files, 0)
    for kind, pattern in files.items():
        for path in folder.glob(pattern):
            with contextlib.suppress(FileNotFoundError):
                found[kind] += path.stat().st_size
    return found


@pytest.mark.parametrize("count", [10_000, pytest.param(1_000_000, marks=pytest.mark.full)])
def test_the_store_stays_under_its_caps_however_many_jobs_pass(start_daemon, count, rng):
    cap, batch = (16 if count < 100_000 else 64) << 20, 500
    daemon = start_daemon(config=f"[daemon]\nstore_size = {cap}\nkeep_results = 1s\n")
    client = daemon.connect()
    small = b"".join(pack([2, "submit", [job("transpose", a=A)]])[0] for _ in range(batch - 1))
    large = job("transpose", a=integers(rng, 512, 512))
    peaks = Counter()
    while (jobs := client.call("status")["jobs"])["done"] < count:
        if jobs["queued"] < 2 * batch:
            client.write(small)
        try:
            client.call("wait", client.call("submit", large))
        except RpcError as error:
            assert error.code == "store_failed" and "is full" in error.message
            time.sleep(0.1)
        peaks |= Counter(sizes(daemon.state_dir))
    assert jobs["failed"] == 0
    assert max(peaks["database"], peaks["spool"]) <= cap + (4 << 20)  # outputs may pass it
    assert peaks["log"] <= 16 << 20
    eventually(lambda: client.call("status")["store"]["database_bytes"] < 1 << 20)
    eventually(lambda: sizes(daemon.state_dir)["spool"] == 0)


def test_a_store_of_the_first_format_is_upgraded_with_all_that_it_holds(drained, rng):
    client = drained.connect()
    a = integers(rng, 200, 300)
    client.put(a, name="a", persist=True)
    cancelled = client.submit("transpose", a=A)
    client.call("cancel", cancelled)
    queued = client.submit("transpose", a=Ref("a"), key="old")
    drained.stop()

    path = drained.state_dir / "hcd.db"
    path.rename(drained.folder / "rows.db")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as old:
        old.executescript(Path(__file__).with_name("store-format-1.sql").read_text())
        old.execute("ATTACH ? AS rows", [str(drained.folder / "rows.db")])
        for (table,) in old.execute("SELECT name FROM sqlite_master WHERE type='table'").fetchall():
            shared = "SELECT name FROM pragma_table_info(?, 'main') INTERSECT "
            shared += "SELECT name FROM pragma_table_info(?, 'rows')"
            columns = ", ".join(name for (name,) in old.execute(shared, [table, table]))
            old.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM rows.{table}")

    client = drained.start().connect()
    client.call("retry", cancelled)
    client.call("resume", "cpu0")
    assert client.submit("transpose", a=Ref("a"), key="old") == queued
    assert np.array_equal(output(client, queued), a.T)
    assert np.array_equal(output(client, cancelled), A.T)
    drained.stop()
    schemas = []
    for each in (path, drained.folder / "rows.db"):
        with contextlib.closing(sqlite3.connect(each)) as database:
            columns = "SELECT m.name, c.name FROM sqlite_master m "
            columns += "LEFT JOIN pragma_table_info(m.name) c"
            schemas.append({*database.execute(columns), *database.execute("PRAGMA user_version")})
    assert schemas[0] == schemas[1]
