"""Stored jobs and persistent arrays, across restarts and crashes."""

import os
import resource

import msgpack
import numpy as np
import pytest
from harness import Ref, RpcError, Shared, eventually, integers, job, refused
from stored import ONE, A, counts, output


def crash_and_resume(daemon):
    daemon.kill()
    client = daemon.start().connect()
    client.call("resume", "cpu0")
    return client


def increment(array, **keys):
    """A job that doubles a 1x1 array and adds 1, so that a repeat or a loss shows."""
    return job("gemm", a=ONE, b=ONE, c=array, beta=2, **keys)


def spool_bytes(client):
    return client.call("status")["store"]["spool_bytes"]


# Jobs


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_queued_jobs_and_results_outlast_the_daemon(drained, end, rng):
    client = drained.connect()
    small, large = integers(rng, 5, 5), integers(rng, 300, 300)
    forms = [small, large, Shared.of(large), client.put(large)]
    ids = [client.submit("gemm", a=a, b=a, transb="T", alpha=2, label="kept") for a in forms]
    assert client.call("status")["jobs"]["queued"] == 4
    for _ in range(2):
        getattr(drained, end)()
        client = drained.start().connect()
        client.call("resume", "cpu0")
        for job_id, a in zip(ids, [small, large, large, large], strict=True):
            assert np.array_equal(output(client, job_id, "c"), 2 * a @ a.T)
    described = client.call("job", ids[0])
    assert (described["op"], described["state"], described["label"]) == ("gemm", "done", "kept")
    assert described["devices"] == ["cpu0"] and described["explain"]["tasks"] == 1
    assert client.submit("transpose", a=A) > ids[-1]


def test_a_waiter_is_told_that_its_job_stays_queued(drained):
    client = drained.connect()
    job_id = client.submit("transpose", a=A)
    waiting = client.send("wait", job_id)
    assert "drained" in client.call("job", job_id)["waiting"]
    drained.stop()
    with refused("stopping", "stays queued"):
        client.result(waiting)


def test_a_snapshot_is_taken_at_submission_and_once_for_each_version(drained, rng):
    client = drained.connect()
    a = integers(rng, 512, 512)
    ref = client.put(a)
    before = [client.submit("transpose", a=ref) for _ in range(3)]
    assert a.nbytes <= spool_bytes(client) < 2 * a.nbytes
    client.send("array.write", ref.id, 0, (a + 1).tobytes())
    after = client.submit("transpose", a=ref.view(512, (2, 512), (512, 1)))
    client.remove(ref)
    assert client.call("status")["memory"]["host_bytes"] == 0
    client.call("resume", "cpu0")
    assert all(np.array_equal(output(client, job_id, "b"), a.T) for job_id in before)
    assert np.array_equal(output(client, after, "b"), a[1:3].T + 1)


def test_an_fd_output_is_taken_as_a_value(client):
    c = Shared.of(ONE)
    job_id = client.call("submit", increment(c))
    assert output(client, job_id, "c").tolist() == [[3]] and c.array.tolist() == [[1]]


def test_a_memfd_may_be_an_input_and_then_an_output(client):
    shared = Shared.of(A)
    assert np.array_equal(output(client, client.submit("transpose", a=shared), "b"), A.T)
    assert np.array_equal(
        output(client, client.submit("transpose", a=2 * A.T, b=shared), "b"), 2 * A
    )


def test_empty_arrays_are_stored_too(client):
    empty = np.empty((0, 3), np.float32)
    for a in (empty, client.put(empty), client.put(empty, name="empty", persist=True)):
        assert output(client, client.submit("transpose", a=a), "b").shape == (3, 0)


def test_what_cannot_be_stored_is_refused(client):
    ref = client.put(A)
    with refused("bad_argument", "persistent"):
        client.submit("transpose", a=ref, in_place=True)
    with client.lease(ref, "update"):
        with refused("bad_argument", "still to be written"):
            client.submit("transpose", a=ref)
        with refused("bad_argument", "release"):
            client.call("array.name", ref.id, {"name": "busy", "persist": True})
        volatile = client.call("job", {"msgid": client.start("transpose", a=ref)})["id"]
        with refused("bad_argument", "not stored"):
            client.submit("transpose", a=A, after=[volatile])


def test_storing_never_waits_for_the_connections_own_lease(client):
    ref = client.put(A)
    with client.lease(ref, "read"):
        write = client.send("array.write", ref.id, 0, b"x")
        with refused("bad_argument", "still to be written"):
            client.submit("transpose", a=ref)
        with refused("bad_argument", "release"):
            client.call("array.name", ref.id, {"name": "busy", "persist": True})
    client.result(write)


def test_a_key_names_one_job_by_its_contents(start_daemon, rng):
    daemon = start_daemon()
    client = daemon.connect()
    a = integers(rng, 400, 400)
    first = client.submit("transpose", a=client.put(a), key="once")
    assert client.submit("transpose", a=client.put(a), key="once") == first
    client.call("wait", first)
    assert client.call("status")["jobs"] == dict.fromkeys(
        ["queued", "running", "failed", "cancelled"], 0
    ) | {"done": 1}
    daemon.restart()
    client = daemon.connect()
    assert client.submit("transpose", a=a, key="once") == first
    with refused("key_conflict", "once"):
        client.submit("transpose", a=a + 1, key="once")


def test_a_repeated_key_does_not_disturb_the_jobs_after_it(client):
    total = client.put(ONE, name="keyed", persist=True)
    msgids = [client.send("submit", increment(total, key=key)) for key in "aabab"]
    last = client.call("submit", increment(total))
    assert len({client.result(msgid) for msgid in msgids}) == 2
    client.call("wait", last)
    assert client.get(total).tolist() == [[15]]


def test_a_cancel_is_stored_and_fails_the_dependants(drained):
    client = drained.connect()
    first = client.submit("transpose", a=A)
    second = client.submit("transpose", a=A, after=[first])
    assert client.call("cancel", first) == "cancelled"
    client = crash_and_resume(drained)
    assert client.call("cancel", first) == "cancelled"
    with refused("cancelled"):
        client.call("wait", first)
    with refused("dependency_failed", first):
        client.call("wait", second)
    with refused("dependency_failed", first):
        client.run("transpose", a=A, after=[first])


def test_a_large_output_is_a_ref_for_as_long_as_its_job_is_kept(start_daemon, rng):
    daemon = start_daemon()
    a = integers(rng, 200, 300)
    job_id = daemon.connect().submit("transpose", a=a)
    ref = Ref(daemon.connect(inline_bytes=0).call("wait", job_id)["outputs"]["b"]["ref"])
    daemon.restart()
    client = daemon.connect()
    assert np.array_equal(output(client, client.submit("transpose", a=ref), "b"), a)
    assert np.array_equal(client.run("transpose", a=ref, after=[job_id])["outputs"]["b"], a)
    with refused("denied", "output"):
        client.call("array.write", ref.id, 0, b"x")
    client.remove(ref)
    assert np.array_equal(client.get(ref), a.T)
    client.call("array.name", ref.id, {"name": "result", "persist": True})
    daemon.restart()
    assert np.array_equal(daemon.connect().get(Ref("result")), a.T)


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.full)])
def test_a_long_queue_holds_no_descriptors_or_memory(start_daemon, count):
    daemon = start_daemon(started=False)
    daemon.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    client = daemon.connect()
    client.call("drain", "cpu0")
    msgids = [client.send("submit", job("transpose", a=A + i)) for i in range(count)]
    ids = [client.result(msgid) for msgid in msgids]
    status = client.call("status")
    assert (status["jobs"]["queued"], status["memory"]["host_bytes"]) == (count, 0)
    client.call("resume", "cpu0")
    assert np.array_equal(output(client, ids[-1], "b"), A.T + count - 1)
    eventually(lambda: client.call("status")["jobs"]["done"] == count)


def test_a_job_waits_for_memory_and_says_so(start_daemon):
    client = start_daemon("--host-memory", "8M").connect()
    hog = client.put(np.zeros(6 << 20, np.uint8))
    job_id = client.submit("gemm", a=np.ones((1000, 1), "f4"), b=np.ones((1, 1000), "f4"))
    eventually(lambda: "memory" in client.call("job", job_id)["waiting"])
    client.remove(hog)
    assert output(client, job_id, "c").sum() == 1000**2


@pytest.mark.parametrize("fate", ["kept", "removed", "once mapped"])
def test_a_large_job_gets_the_memory_that_a_later_small_one_holds(start_daemon, fate):
    daemon = start_daemon("--host-memory", "8M")
    client = daemon.connect()
    column, row = np.ones((1100, 1), np.float32), np.ones((1, 1100), np.float32)
    hog = client.put(column @ row, name="hog", persist=True)
    client.call("drain", "cpu0")
    large = client.submit("gemm", a=column, b=row, alpha=2)
    small = client.submit("transpose", a=hog.view(0, (2, 3), (3, 1)), after=[large])
    if fate == "removed":
        client.remove(hog)
    if fate == "once mapped":
        daemon.hcd("get", "hog", "-o", "hog.npy")
    client.call("resume", "cpu0")
    assert (output(client, small, "b") == 1).all() and (output(client, large, "c") == 2).all()


def test_a_large_job_lets_a_small_one_pass_whose_reader_holds_the_memory(start_daemon):
    client = start_daemon("--host-memory", "8M").connect()
    column, row = np.ones((1100, 1), np.float32), np.ones((1, 1100), np.float32)
    hog = client.put(column @ row, name="hog", persist=True)
    client.call("drain", "cpu0")
    large = client.submit("gemm", a=column, b=row)
    client.call("submit", increment(hog.view(0, (1, 1), (1, 1))))
    reading = client.send("array.read", hog.id, 0, 4)
    client.call("resume", "cpu0")
    assert client.result(reading) == (3 * ONE).tobytes()
    assert (output(client, large, "c") == 1).all()


@pytest.mark.parametrize("mode", ["auto", "buffer"])
def test_a_queue_takes_turns_with_more_persistent_arrays_than_fit(start_daemon, mode, rng):
    client = start_daemon("--host-memory", "8M", "--memory", mode).connect()
    expected = [integers(rng, 800, 800) for _ in range(5)]
    refs = [client.put(a, name=f"array {i}", persist=True) for i, a in enumerate(expected)]
    client.call("drain", "cpu0")
    for source, target in (rng.choice(5, 2, replace=False) for _ in range(20)):
        client.submit(
            "transpose",
            a=refs[source].view(0, (9, 800), (800, 1)),
            b=refs[target].view(0, (800, 9), (800, 1)),
            label="turns",
        )
        expected[target][:, :9] = expected[source][:9].T
    client.call("resume", "cpu0")
    assert client.call("wait", {"label": "turns"}) == counts(done=20)
    assert all(np.array_equal(client.get(ref), a) for ref, a in zip(refs, expected, strict=True))


# Persistent arrays


def test_a_persistent_array_loads_on_first_use(start_daemon, rng):
    daemon = start_daemon()
    a = np.asfortranarray(integers(rng, 300, 200))
    daemon.connect().put(a, name="weights", persist=True)
    daemon.connect().put(a, name="passing")
    daemon.kill()
    client = daemon.start().connect()
    assert [(i["name"], i["order"]) for i in client.call("array.list")] == [("weights", "F")]
    assert client.call("status")["memory"]["host_bytes"] == 0
    assert np.array_equal(client.run("transpose", a=Ref("weights"))["outputs"]["b"], a.T)


def test_only_a_stored_job_writes_to_a_persistent_array(client):
    shared = Shared.of(ONE)
    ref = client.share(shared, name="guarded", persist=True)
    shared.array[...] = 9
    for call in [
        ("run", increment(ref)),
        ("array.write", ref.id, 0, b"x"),
        ("array.acquire", ref.id, {"access": "update"}),
    ]:
        with refused("denied", "persistent"):
            client.call(*call)
    fd = client.call("array.info", ref.id, {"map": True})["fd"]
    with pytest.raises(OSError):
        os.write(fd, b"x")
    client.call("wait", client.call("submit", increment(ref)))
    assert np.frombuffer(os.pread(fd, 4, 0), np.float32).tolist() == [3]
    job_id = client.call("submit", job("transpose", a=shared.document()), fds=[fd])
    assert output(client, job_id, "b").tolist() == [[3]]
    os.close(fd)


def test_updates_happen_exactly_once_through_crashes(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    totals = client.put(np.zeros((2, 1), np.float32), name="totals", persist=True)
    rows = [totals.view(row, (1, 1), (1, 1)) for row in (0, 1)]
    ids = []
    for _ in range(3):
        jobs = [job("gemm", a=ONE, b=ONE, c=row, beta=1) for row in rows * 50]
        ids += [client.result(m) for m in [client.send("submit", each) for each in jobs]]
        client.call("wait", ids[-90])
        daemon.kill()
        client = daemon.start().connect()
    assert client.get(Ref("totals")).tolist() == [[150], [150]]


def test_a_stored_transpose_changes_the_stored_shape(drained):
    client = drained.connect()
    ref = client.put(A, name="turned", persist=True)
    ids = [client.submit("transpose", a=Ref("turned"), in_place=True) for _ in range(3)]
    client = crash_and_resume(drained)
    assert client.call("wait", ids[-1])["outputs"]["b"]["ref"] == "turned"
    drained.restart()
    assert np.array_equal(drained.connect().get(ref), A.T)


def test_an_array_is_put_back_after_its_writer_is_cut_off(start_daemon):
    client = start_daemon().connect()
    c = client.put(np.ones((2048, 2048), np.float32), name="c", persist=True)
    repeated = client.put(np.ones(2048, np.float32))
    a, b = repeated.view(0, (2048, 1 << 17), (1, 0)), repeated.view(0, (1 << 17, 2048), (0, 1))
    job_id = client.submit("gemm", a=a, b=b, c=c, beta=1)
    eventually(lambda: client.call("job", job_id)["progress"] > 0)
    assert client.call("cancel", job_id) == "cancelled"
    assert (client.get(c) == 1).all()


@pytest.mark.parametrize("fate", ["removed", "replaced", "hidden by a volatile array"])
def test_a_queued_job_keeps_the_array_that_it_named(drained, fate, rng):
    client = drained.connect()
    a = integers(rng, 512, 512)
    client.put(a, name="a", persist=True)
    job_id = client.submit("gemm", a=Ref("a").view(0, (1, 512), (512, 1)), b=Ref("a"))
    if fate == "removed":
        client.remove(Ref("a"))
    else:
        client.put(A, name="a", replace=True, persist=fate == "replaced")
    client = crash_and_resume(drained)
    assert [i["shape"] for i in client.call("array.list")] == [[2, 3]] * (fate == "replaced")
    assert np.array_equal(output(client, job_id, "c"), a[:1] @ a)
    eventually(lambda: spool_bytes(client) == 0)


# Faults of the disk


def test_a_full_store_refuses_and_keeps_what_it_has(start_daemon, rng):
    daemon = start_daemon(config="[daemon]\nstore_size = 16M\n")
    client = daemon.connect()
    client.put(A, name="kept", persist=True)
    large = integers(rng, 2500, 2000)
    with refused("store_failed"):
        client.submit("transpose", a=large)
    with refused("store_failed"):
        client.put(large, name="kept", persist=True, replace=True)
    assert [info["name"] for info in client.call("array.list") if info["name"]] == ["kept"]
    assert client.call("jobs") == []
    daemon.restart()
    assert np.array_equal(daemon.connect().get(Ref("kept")), A)


def test_an_output_that_the_disk_refuses_fails_its_job_and_changes_nothing(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    c = client.put(np.ones((2048, 1024), np.float32), name="c", persist=True)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (4 << 20, resource.RLIM_INFINITY))
    a, b = np.ones((2048, 1), np.float32), np.ones((1, 1024), np.float32)
    job_id = client.submit("gemm", a=a, b=b, c=c, beta=1)
    with refused("store_failed", "outputs"):
        client.call("wait", job_id)
    assert (client.get(c) == 1).all()
    daemon.restart()
    assert daemon.connect().call("job", job_id)["state"] == "failed"


def test_a_damaged_spool_is_named_and_never_used(drained, rng):
    client = drained.connect()
    a = integers(rng, 512, 512)
    client.put(a, name="spoiled", persist=True)
    job_id = client.submit("transpose", a=a + 1)
    drained.stop()
    for path in drained.state_dir.rglob("*"):
        if path.is_file() and path.stat().st_size == a.nbytes:
            path.write_bytes(bytes(a.nbytes))
    client = drained.start().connect()
    client.call("resume", "cpu0")
    with refused("data_lost"):
        client.call("wait", job_id)
    with refused("data_lost", "spoiled"):
        client.get(Ref("spoiled"))
    client.remove(Ref("spoiled"))


@pytest.mark.parametrize("harm", ["zeroed log", "no log", "no database"])
def test_lost_commits_are_named_and_their_files_kept(drained, rng, harm):
    client, state = drained.connect(), drained.state_dir
    inputs = [integers(rng, 200, 200) for _ in range(6)]
    ids = [client.submit("transpose", a=a) for a in inputs]
    drained.kill()
    intact = {path: path.read_bytes() for path in state.glob("hcd.db*")}
    spooled, log = sorted((state / "spool").iterdir()), state / "hcd.db-wal"
    if harm == "zeroed log":
        log.write_bytes(intact[log][:-50000] + bytes(4096) + intact[log][-50000 + 4096 :])
    else:
        for path in [log] if harm == "no log" else intact:
            path.unlink()
    refusal = drained.command("hcd", *drained.serve_arguments(), status=1).stderr
    assert "hcd.db is damaged: it lacks the last" in refusal
    assert sorted((state / "spool").iterdir()) == spooled != []

    for path, content in intact.items():
        path.write_bytes(content)
    client = drained.start().connect()
    client.call("resume", "cpu0")
    assert all(
        np.array_equal(output(client, i, "b"), a.T) for i, a in zip(ids, inputs, strict=True)
    )


def test_cancels_that_race_with_storing_and_loading_agree_with_the_store(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    states = {}
    for _ in range(10):
        ids = [client.result(m) for m in [client.send("submit", increment(ONE)) for _ in range(40)]]
        cancels = {job_id: client.send("cancel", job_id) for job_id in ids}
        states |= {job_id: client.result(msgid) for job_id, msgid in cancels.items()}
    daemon.kill()
    client = daemon.start().connect()
    for job_id, state in states.items():
        try:
            assert output(client, job_id, "c").tolist() == [[3]] and state == "done"
        except RpcError as error:
            assert error.code == state == "cancelled"


@pytest.mark.parametrize("method", ["jobs", "wait"])
def test_unread_replies_from_the_store_stop_further_requests(start_daemon, method):
    daemon = start_daemon()
    client, other = daemon.connect(), daemon.connect()
    for msgid in [client.send("submit", increment(ONE)) for _ in range(200)]:
        client.result(msgid)
    last = client.submit("transpose", a=np.ones((100, 100)))
    client.call("wait", last)

    parameter = {"jobs": {"limit": 200}, "wait": last}[method]
    requests = [[0, 1000 + i, method, [parameter]] for i in range(400)]
    requests.append([0, 2000, "array.create", [{"dtype": "int8", "shape": [1], "name": "late"}]])
    client.write(b"".join(map(msgpack.packb, requests)))
    for _ in range(20):
        other.call("wait", other.submit("transpose", a=ONE))
    assert "late" not in [each["name"] for each in other.call("array.list")]
    assert client.result(2000)["name"] == "late"
