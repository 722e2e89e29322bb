"""The whole daemon under failing allocations, a failing disk, kill -9 and power cuts."""

import contextlib
import errno
import os
import signal
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import Client, Ref, RpcError, Shared, eventually, integers, job, refused
from harness.faults import DISK, FOR_GOOD, MEMORY, Faults
from stored import ONE, A, output

SPOOLED = 129  # a square of float32 this wide is too large for a row of the database


def count_once(index, ledger, **keys):
    """A job that adds 1 to one element of a persistent array, so that a loss or a repeat shows."""
    return job("gemm", a=ONE, b=ONE, c=Ref(ledger).view(index, (1, 1), (1, 1)), beta=1, **keys)


def is_idle(client):
    jobs = client.call("status")["jobs"]
    return not (jobs["queued"] or jobs["running"])


def settle(client, label):
    """Retries that label's jobs until all are done, and returns the errors that they had."""
    errors = []
    for _ in range(5):
        counts = client.call("wait", {"label": label})
        if counts["failed"] + counts["cancelled"] == 0:
            return errors
        failed = client.call("jobs", {"label": label, "state": "failed", "limit": 10_000})
        errors += [each["error"] for each in failed]
        assert client.call("retry", {"label": label})["refused"] == []
    raise AssertionError(f"some jobs keep failing: {errors[-3:]}")


# The nth call fails


class Errands:
    """A little of everything. Any step may be refused, but none may give a wrong answer."""

    def __init__(self, daemon, rng, codes):
        self.daemon, self.codes = daemon, codes
        self.large = integers(rng, SPOOLED, SPOOLED)
        self.rounds = 0
        self.acknowledged = {}  # ids, by key
        self.stored_arrays = {}
        self.refusals = 0
        with Client(daemon.socket) as client:
            client.put(np.zeros(8192, np.float32), name="ledger", persist=True)

    def jobs(self, turn):
        yield count_once(turn, "ledger", key=f"count {turn}", label="all")
        yield job("transpose", a=self.large + turn, key=f"turn {turn}", label="all")

    def store(self, client):
        for document in self.jobs(self.rounds):
            job_id = self.acknowledged[document["key"]] = client.call("submit", document)
            result = client.call("wait", job_id)
        assert np.array_equal(client.output(result, "b"), self.large.T + self.rounds)

    def persist(self, client):
        name = f"kept {self.rounds % 2}"
        self.stored_arrays.setdefault(name, []).append(self.rounds)
        client.put(self.large + self.rounds, name=name, persist=True, replace=True)
        self.stored_arrays[name] = [self.rounds]

    def run(self, client):
        out = Shared(self.large.shape, np.float32)
        client.run("transpose", a=client.put(self.large), b=out, timeout=60, label="passing")
        assert np.array_equal(out.array, self.large.T)
        assert np.array_equal(client.run("transpose", a=A, explain=True)["outputs"]["b"], A.T)

    def look(self, client):
        assert len(client.call("jobs", {"limit": 2})) <= 2
        client.call("retry", {"label": "all"})

    def do(self, *steps):
        for step in steps:
            try:
                with Client(self.daemon.socket) as client:
                    step(client)
            except RpcError as error:
                assert error.code in self.codes, error
                self.refusals += 1
            except ConnectionError:
                assert "out_of_memory" in self.codes
                self.refusals += 1
        self.rounds += 1

    def check(self):
        """After a crash, sends every job again: each has then taken effect exactly once."""
        self.daemon.check()
        self.daemon.restart()
        self.daemon.kill()
        client = self.daemon.start().connect()
        for turn in range(self.rounds):
            for document in self.jobs(turn):
                job_id = client.call("submit", document)
                assert self.acknowledged.setdefault(document["key"], job_id) == job_id
        settle(client, "all")
        assert client.get(Ref("ledger")).tolist() == [1] * self.rounds + [0] * (8192 - self.rounds)
        for turn in range(self.rounds):
            result = client.call("wait", self.acknowledged[f"turn {turn}"])
            assert np.array_equal(result["outputs"]["b"], self.large.T + turn)
        for name, turns in self.stored_arrays.items():
            stored = client.get(Ref(name))
            assert any(np.array_equal(stored, self.large + turn) for turn in turns)


def fail_in_turn(faults, errands, steps, kind, count, error_number, stride):
    """Fails the first call, then a later one, and so on until the steps make no such call."""
    for _ in range(2):
        errands.do(*steps)
    assert errands.refusals == 0
    first = 0
    while first == 0 or faults.calls > first - stride:
        with faults.failing(kind, first, count, error_number):
            errands.do(*steps)
        with Client(errands.daemon.socket) as client:
            eventually(lambda: is_idle(client))
        first += stride
    assert errands.refusals > 0
    errands.check()


EVERY_CALL = pytest.param(1, marks=pytest.mark.full)


@pytest.mark.parametrize("stride", [17, EVERY_CALL])
@pytest.mark.parametrize("count", [1, pytest.param(5, marks=pytest.mark.full)])
def test_any_allocation_may_fail(start_daemon, count, stride, rng):
    faults = Faults(start_daemon(started=False))
    daemon = faults.start()
    daemon.workers_may_fail = True  # one that cannot be written to is replaced
    codes = {"out_of_memory", "store_failed", "device_failed", "dependency_failed", "data_lost"}
    errands = Errands(daemon, rng, codes)
    steps = errands.store, errands.persist, errands.run, errands.look
    fail_in_turn(faults, errands, steps, MEMORY, count, errno.ENOMEM, stride)


@pytest.mark.parametrize("stride", [13, EVERY_CALL])
@pytest.mark.parametrize(("count", "error_number"), [(1, errno.EIO), (FOR_GOOD, errno.ENOSPC)])
def test_any_write_or_sync_may_fail(start_daemon, count, error_number, stride, rng):
    faults = Faults(start_daemon(started=False))
    errands = Errands(faults.start(), rng, {"store_failed"})
    steps = errands.store, errands.persist
    fail_in_turn(faults, errands, steps, DISK, count, error_number, stride)


def test_a_full_disk_refuses_with_the_cause_and_serves_what_it_has(start_daemon, rng):
    faults = Faults(start_daemon(started=False))
    client = faults.start().connect()
    large = integers(rng, SPOOLED, SPOOLED)
    kept = client.submit("transpose", a=large, key="kept")
    client.call("wait", kept)
    with faults.failing(DISK, 0, FOR_GOOD, errno.ENOSPC):
        with refused("store_failed", "disk is full"):
            client.submit("transpose", a=A)
        with refused("store_failed", "No space left"):
            client.submit("transpose", a=large)
        with refused("store_failed", "No space left"):
            client.put(large, name="new", persist=True)
        assert client.submit("transpose", a=large, key="kept") == kept
        assert np.array_equal(client.call("wait", kept)["outputs"]["b"], large.T)
        assert np.array_equal(client.run("transpose", a=A)["outputs"]["b"], A.T)
    assert [each["id"] for each in client.call("jobs") if each["durable"]] == [kept]
    assert np.array_equal(client.call("wait", client.submit("transpose", a=A))["outputs"]["b"], A.T)


class SmallDisk:
    """A real file system of 16 MiB for a daemon's state, in the mount namespace of `holder`."""

    def __init__(self, daemon, holder):
        self.daemon, self.holder = daemon, holder
        self.junk = Path(f"/proc/{holder.pid}/root{daemon.state_dir}/junk")

    def start(self):
        daemon = self.daemon
        entering = ["/usr/bin/nsenter", "-t", self.holder.pid, "-U", "-m", "--preserve-credentials"]
        daemon.process = daemon.popen(*entering, daemon.programs / "hcd", *daemon.serve_arguments())
        eventually(lambda: daemon.hcd("status", status=None).returncode == 0)
        return daemon.connect()


@pytest.fixture
def small_disk(start_daemon):
    daemon = start_daemon(started=False)
    daemon.state_dir.mkdir()
    script = 'mount -t tmpfs -o size=16m,mode=700 tmpfs "$0" && echo && exec cat'
    words = ["unshare", "-rm", "sh", "-c", script, daemon.state_dir]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("there are no private mounts here")
        yield SmallDisk(daemon, holder)


def test_submissions_leave_the_disk_room_for_their_jobs_to_finish(small_disk, rng):
    client, a, ids = small_disk.start(), integers(rng, 60, 60), []
    client.call("drain", "cpu0")
    with refused("store_failed", "the disk is full", "8.0 MiB is kept"):
        while True:
            ids.append(client.submit("transpose", a=a + len(ids)))
    client.call("resume", "cpu0")
    assert len(ids) > 100
    assert all(np.array_equal(output(client, each), a.T + i) for i, each in enumerate(ids))


def test_a_start_on_a_full_disk_serves_results_and_recovers(small_disk):
    client = small_disk.start()
    kept = client.submit("transpose", a=A)
    client.call("wait", kept)
    small_disk.daemon.kill()
    with pytest.raises(OSError, match="No space"):
        small_disk.junk.write_bytes(bytes(16 << 20))
    client = small_disk.start()
    assert np.array_equal(output(client, kept), A.T)
    with refused("store_failed", "full"):
        client.submit("transpose", a=A)
    small_disk.junk.unlink()

    def try_to_submit():
        with contextlib.suppress(RpcError):
            return client.submit("transpose", a=A)

    assert eventually(try_to_submit) > kept


def test_a_job_whose_end_met_a_full_disk_ends_once_there_is_room(start_daemon):
    faults = Faults(start_daemon(started=False))
    client = faults.start().connect()
    client.put(np.zeros(1, np.float32), name="ledger", persist=True)
    client.call("drain", "cpu0")
    ids = [client.call("submit", count_once(0, "ledger", label="all")) for _ in range(3)]
    with faults.failing(DISK, 0, FOR_GOOD, errno.ENOSPC):
        with refused("store_failed", "until a restart"):
            client.call("resume", "cpu0")
        eventually(lambda: "disk is full" in (client.call("job", ids[0])["waiting"] or ""))
    assert client.call("wait", {"label": "all"}) == {"done": 3, "failed": 0, "cancelled": 0}
    assert client.get(Ref("ledger")).tolist() == [3]


# Damage


@pytest.mark.parametrize("stride", [11, EVERY_CALL])
def test_a_zeroed_page_is_harmless_or_named(start_daemon, stride, rng):
    daemon = start_daemon()
    client = daemon.connect()
    inputs = [integers(rng, 20, 20) for _ in range(12)]
    ids = [client.submit("transpose", a=a) for a in inputs[:6]]
    client.call("wait", ids[-1])
    client.call("drain", "cpu0")
    ids += [client.submit("transpose", a=a) for a in inputs[6:]]
    daemon.stop()
    database = daemon.state_dir / "hcd.db"
    intact, noticed = database.read_bytes(), 0
    for start in range(0, len(intact), 4096 * stride):
        for path in [*daemon.state_dir.glob("hcd.db-*"), daemon.state_dir / "commits"]:
            path.unlink(missing_ok=True)
        database.write_bytes(intact[:start] + bytes(4096) + intact[start + 4096 :])
        try:
            client = daemon.start().connect()
        except AssertionError:
            assert "hcd.db is damaged" in daemon.log.splitlines()[-1]
            noticed += 1
            continue
        with contextlib.suppress(RpcError):
            client.call("resume", "cpu0")
        for job_id, a in zip(ids, inputs, strict=True):
            try:
                assert np.array_equal(client.call("wait", job_id)["outputs"]["b"], a.T)
            except RpcError as error:
                assert error.code == "data_lost" and "damaged" in error.message, error
                noticed += 1
        daemon.stop()
    assert noticed > 0


# Crashes


class Sweep:
    """Keyed jobs of three kinds, each sent again after a crash until it is acknowledged."""

    def __init__(self, client, rng):
        self.large = integers(rng, SPOOLED, SPOOLED)
        self.ids = {}
        self.count = 0
        client.put(np.zeros(8192, np.float32), name="small", persist=True)
        client.put(np.zeros(32768, np.float32), name="large", persist=True)

    def document(self, number):
        turn, keys = number // 4, {"key": str(number), "label": "sweep"}
        if number % 4 < 2:
            return count_once(turn, ["small", "large"][number % 4], **keys)
        a = self.large if number % 4 == 2 else A.T @ A
        return job("gemm", a=a, b=a, c=a + turn, beta=1, **keys)

    def send(self, client, more):
        self.count += more
        unsure = [number for number in range(self.count) if number not in self.ids]
        return {client.send("submit", self.document(number)): number for number in unsure}

    def note(self, client, sent):
        """Takes all the acknowledgements that come before the connection ends."""
        with contextlib.suppress(ConnectionError):
            for _ in sent:
                msgid = client.next_answered()
                self.ids[sent[msgid]] = client.result(msgid)

    def check(self, client):
        self.note(client, self.send(client, 0))
        assert len(set(self.ids.values())) == self.count

        # Only a job that was under way at two of its worker's deaths fails, and those behind it.
        for error in settle(client, "sweep"):
            assert "gave up after 2" in error["message"]
        assert client.call("wait", {"label": "sweep"})["done"] == self.count
        for ledger in ("small", "large"):
            counts = client.get(Ref(ledger))
            assert (counts[: self.count // 4] == 1).all() and not counts[self.count // 4 :].any()
        for number, job_id in self.ids.items():
            result, args = client.call("wait", job_id), self.document(number)["args"]
            if number % 4 >= 2:
                assert np.array_equal(result["outputs"]["c"], args["a"] @ args["b"] + args["c"])


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.full)])
@pytest.mark.parametrize("cuts_power", [False, True])
def test_crashes_lose_and_repeat_nothing(start_daemon, cuts_power, kills, rng):
    daemon = start_daemon(started=False)
    daemon.workers_may_fail = True
    faults = Faults(daemon, tracks_syncs=True)
    start = faults.start if cuts_power else daemon.start
    client = start().connect()
    sweep = Sweep(client, rng)
    client.call("wait", client.call("submit", job("gemm", a=sweep.large, b=sweep.large)))
    for _ in range(kills):
        worker = eventually(lambda c=client: c.devices()["cpu0"]["pid"])
        sent = sweep.send(client, 16)
        victim = worker if rng.random() < 0.4 else daemon.pid
        if rng.random() < 0.7:  # else it comes among the submissions
            done = client.call("status")["jobs"]["done"]
            eventually(lambda c=client, n=done: has_moved_on(c, n))
        client.answered(rng.uniform(0, 0.004))
        os.kill(victim, signal.SIGKILL)
        sweep.note(client, sent)
        if victim == worker:
            eventually(lambda c=client, old=worker: c.devices()["cpu0"]["pid"] != old)
            continue
        daemon.wait(-signal.SIGKILL)
        if cuts_power:
            faults.cut_power(spares=lambda: rng.random() < 0.2)
        client.close()
        client = start().connect()
    sweep.check(client)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state_dir / "hcd.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        named = database.execute("SELECT id || '.blob' FROM blobs WHERE data IS NULL").fetchall()
    assert sorted(os.listdir(daemon.state_dir / "spool")) == sorted(name for (name,) in named)


def has_moved_on(client, done):
    return client.call("status")["jobs"]["done"] > done or is_idle(client)


def test_a_power_cut_takes_what_was_not_synced(start_daemon):
    """Otherwise the test above could not fail."""
    faults = Faults(start_daemon(started=False), tracks_syncs=True)
    daemon = faults.start()
    job_id = daemon.connect().submit("transpose", a=A)
    daemon.kill()
    (daemon.state_dir / "spool" / "unsynced").write_text("lost")
    size = (daemon.state_dir / "hcd.db-wal").stat().st_size
    with (daemon.state_dir / "hcd.db-wal").open("ab") as log:
        log.write(b"lost")
    faults.cut_power()
    assert not os.listdir(daemon.state_dir / "spool")
    assert 0 < (daemon.state_dir / "hcd.db-wal").stat().st_size <= size
    assert np.array_equal(daemon.start().connect().call("wait", job_id)["outputs"]["b"], A.T)


def test_a_job_under_which_two_workers_die_fails_for_good_and_alone(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    ones = client.put(np.ones(2048, np.float32))
    a, b = ones.view(0, (2048, 1 << 22), (1, 0)), ones.view(0, (1 << 22, 2048), (0, 1))
    guilty = client.submit("gemm", a=a, b=b)
    innocent = client.submit("transpose", a=A)
    for restarts in range(2):
        tasks = client.devices()["cpu0"]["tasks"]
        eventually(lambda before=tasks: client.devices()["cpu0"]["tasks"] > before + 2)
        daemon.kill_worker("cpu0")
        eventually(lambda before=restarts: client.devices()["cpu0"]["restarts"] > before)
    assert np.array_equal(client.call("wait", innocent)["outputs"]["b"], A.T)
    daemon.restart()
    with refused("device_failed", "gave up after 2"):
        daemon.connect().call("wait", guilty)


@pytest.mark.parametrize("mode", ["auto", "buffer"])
def test_a_stored_update_starts_afresh_when_its_worker_dies(start_daemon, mode):
    daemon = start_daemon("--memory", mode)
    client = daemon.connect()
    c = client.put(np.ones((1024, 1024), np.float32), name="c", persist=True)
    ones = client.put(np.ones(1024, np.float32))
    a, b = ones.view(0, (1024, 1 << 14), (1, 0)), ones.view(0, (1 << 14, 1024), (0, 1))
    job_id = client.submit("gemm", a=a, b=b, c=c, beta=2)
    follower = client.call("submit", count_once(0, "c"))
    eventually(lambda: client.call("job", job_id)["progress"] > 0)
    daemon.kill_worker("cpu0")
    client.call("wait", follower)
    assert np.array_equal(client.get(c).ravel()[:-1] - (2 + (1 << 14)), np.eye(1, (1 << 20) - 1)[0])
