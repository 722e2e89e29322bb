"""Keys, long queues, and the store's caps and format."""

import contextlib
import resource
import sqlite3
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import Ref, RpcError, eventually, integers, job, refused
from harness.rpc import pack
from stored import ONE, A, counts, output, submit_all

LONG_QUEUE = 300  # jobs behind this many are dormant


def fill_queue(client):
    return submit_all(client, [job("transpose", a=A, label="filler")] * LONG_QUEUE)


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
