"""Several devices and several clients: splits, chains, shares of time, and what is reported.

Nothing here is timed. A lease holds jobs back until all are queued, and then their order tells.
"""

import contextlib
import os
import resource
import signal

import numpy as np
import pytest
from harness import Shared, eventually, integers, job, refused

DSP = "[device Oclgrind]\nclass = dsp\ndoubles = no\n"
MIXED_MODES = "[device cpu0]\nmemory = svm\n[device cpu1]\nmemory = buffer\n"


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon(cpus=2)


@pytest.fixture(
    scope="module",
    params=["", MIXED_MODES, "[device cpu1]\nmemory = buffer\nmemory_limit = 1M\n"],
    ids=["zero-copy", "svm and buffer", "zero-copy and tight"],
)
def two_devices(start_module_daemon, request):
    return start_module_daemon(cpus=2, config=request.param)


@pytest.fixture(scope="module")
def two_vendors(start_module_daemon):
    return start_module_daemon(oclgrind=True, config=DSP)


def long_job(client, **keys):
    """Starts a product that takes minutes, on little memory, and returns once it is under way."""
    ones = client.put(np.ones(1, np.float32))
    a, b = ones.view(0, (2048, 1 << 22), (0, 0)), ones.view(0, (1 << 22, 2048), (0, 0))
    msgid = client.start("gemm", a=a, b=b, **keys)
    eventually(lambda: client.call("job", {"msgid": msgid})["progress"] > 0, "the job to begin")
    return msgid


# Splitting


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("step", [150 * 300, 150], ids=["rows", "columns"])
def test_two_workers_write_the_halves_of_one_array(two_devices, step, keep, rng):
    client = two_devices.connect()
    shape = (300, 150) if step == 150 else (150, 300)
    c = client.put(np.zeros((300, 300), np.float32))
    expected = np.zeros((300, 300), np.float32)
    pending = {}
    for half, device in enumerate(["cpu0", "cpu1"]):
        a, b = integers(rng, shape[0], 40), integers(rng, 40, shape[1])
        view = c.view(half * step, shape, (300, 1))
        view.within(expected)[...] = a @ b
        pending[device] = client.start("gemm", a=a, b=b, c=view, device=device, keep=keep)
    for device, msgid in pending.items():
        assert client.result(msgid)["devices"] == [device]
    assert np.array_equal(client.get(c), expected)


def test_a_forced_split_uses_both_devices(two_devices, rng):
    client = two_devices.connect()
    a, b, c = integers(rng, 701, 333), integers(rng, 333, 515), integers(rng, 701, 515)
    out = Shared.of(c)
    result = client.run("gemm", a=a, b=b, c=out, beta=-1, device="all", explain=True)
    assert np.array_equal(out.array, a @ b - c)
    assert result["devices"] == ["cpu0", "cpu1"]
    assert sum(each["share"] for each in result["explain"]["estimates"]) == pytest.approx(1)

    result = client.run("transpose", a=a, device="all")
    assert np.array_equal(client.output(result, "b"), a.T)
    assert result["devices"] == ["cpu0", "cpu1"]


def test_a_forced_split_crosses_vendors(two_vendors, rng):
    client = two_vendors.connect()
    assert len({device["platform"] for device in client.devices().values()}) == 2
    a, b = integers(rng, 64, 16), integers(rng, 16, 64)
    result = client.run("gemm", a=a, b=b, device="all")
    assert np.array_equal(result["outputs"]["c"], a @ b)
    assert sorted(result["devices"]) == ["cpu0", "dsp0"]


def test_a_small_job_is_not_split(client, rng):
    a = integers(rng, 16, 16)
    for _ in range(20):
        assert len(client.run("gemm", a=a, b=a)["devices"]) == 1


# Capabilities


def test_a_dsp_gets_only_what_it_can_run(two_vendors, rng):
    client = two_vendors.connect()
    dsp = client.devices()["dsp0"]
    assert (dsp["class"], dsp["doubles"], dsp["svm"]) == ("dsp", False, False)
    single = integers(rng, 16, 16)
    double = single.astype(np.float64)

    assert client.run("gemm", a=single, b=single, device="dsp")["devices"] == ["dsp0"]
    assert client.run("transpose", a=double, device="dsp")["devices"] == ["dsp0"]
    with refused("no_device", "dsp0", "double"):
        client.run("gemm", a=double, b=double, device="dsp")
    choices = ["auto", "all", ["dsp0", "cpu0"]] * 20
    for msgid in [client.start("gemm", a=double, b=double, device=each) for each in choices]:
        result = client.result(msgid)
        assert result["devices"] == ["cpu0"]
        assert np.array_equal(result["outputs"]["c"], double @ double)


def test_a_list_may_offer_a_class_that_is_absent(client):
    for devices in (["gpu", "cpu0"], ["cpu0", "dsp"]):
        assert client.run("transpose", a=[[1]], device=devices)["devices"] == ["cpu0"]
    with refused("no_device", "cpu0"):
        client.run("transpose", a=[[1]], device=["gpu", "dsp"])


@pytest.mark.parametrize("device", ["gpu", "cpu2"])
def test_a_job_for_an_absent_device_is_refused(client, device):
    with refused("no_device", device):
        client.run("transpose", a=[[1]], device=device)


# Chains


def test_jobs_are_ordered_by_the_arrays_that_they_use(two_devices, rng):
    client = two_devices.connect()
    values = integers(rng, 100, 100)
    a, b, c = (client.put(values) for _ in range(3))
    with client.lease(a, "update"):
        chain = [
            client.start("transpose", a=a, b=b, device="cpu0", keep=True),
            client.start("gemm", a=b, b=values, c=c, device="cpu1", keep=True),  # reads a write
            client.start("transpose", a=2 * values, b=b, device="cpu0"),  # overwrites a read
            client.start("gemm", a=b, b=b, c=c, beta=1, device="cpu0"),  # updates a write
        ]
        client.run("transpose", a=values)
        assert not any(client.is_answered(msgid) for msgid in chain)
    for msgid in chain:
        client.result(msgid)
    assert np.array_equal(client.get(c), values.T @ values + 4 * values.T @ values.T)


def test_after_orders_jobs_that_share_nothing(client):
    gate = client.put(np.ones((2, 2)))
    with client.lease(gate, "update"):
        first = client.start("transpose", a=gate)
        first_id = client.call("job", {"msgid": first})["id"]
        second = client.start("transpose", a=[[1, 2]], after=[first_id])
        client.run("transpose", a=[[1, 2]])
        assert str(first_id) in client.call("job", {"msgid": second})["waiting"]
    assert client.next_answered() == first
    assert client.result(second)["outputs"]["b"].tolist() == [[1], [2]]


def test_a_failure_fails_its_dependants_and_names_the_cause(client):
    gate, middle, last = (client.put(np.eye(2)) for _ in range(3))
    with client.lease(gate, "update"):
        cause = client.start("transpose", a=gate, b=middle)
        cause_id = client.call("job", {"msgid": cause})["id"]
        by_after = client.start("transpose", a=[[1]], after=[cause_id])
        by_array = client.start("transpose", a=middle, b=last)
        indirect = client.start("transpose", a=last)
        unrelated = client.start("transpose", a=gate)
        assert client.call("cancel", cause_id) == "cancelled"
    with refused("cancelled"):
        client.result(cause)
    for msgid in by_after, by_array:
        with refused("dependency_failed", cause_id, "cancel"):
            client.result(msgid)
    with refused("dependency_failed", "cancel"):
        client.result(indirect)
    assert client.result(unrelated)["state"] == "done"
    assert np.array_equal(client.get(last), np.eye(2))


@pytest.mark.parametrize("seed", range(4))
def test_random_chains_agree_with_numpy(two_devices, seed):
    """Overlapping blocks of a few arrays. One factor permutes, which keeps all values exact."""
    client = two_devices.connect()
    rng = np.random.default_rng(seed)
    size = 320
    model = {client.put(values): values for values in (integers(rng, size, size) for _ in range(4))}
    pending = []

    def block(rows, columns):
        ref = list(model)[rng.integers(len(model))]
        offset = int(rng.integers(size - rows + 1) * size + rng.integers(size - columns + 1))
        view = ref.view(offset, (rows, columns), (size, 1))
        return view, view.within(model[ref])

    for step in range(80):
        m, n, k = (int(each) for each in rng.choice([7, 100, 160, size], 3))
        keys = {
            "device": str(rng.choice(["cpu0", "cpu1", "auto", "all"])),
            "keep": rng.random() < 0.6,
        }
        out, out_values = block(m, n)
        if rng.random() < 0.5:
            a, a_values = block(n, m)
            pending.append((client.start("transpose", a=a, b=out, **keys), None))
            out_values[...] = a_values.T.copy()
        else:
            a, a_values = block(m, k)
            b = np.eye(k, dtype=np.float32)[:, rng.integers(k, size=n)]
            beta = int(rng.integers(-1, 2))
            pending.append((client.start("gemm", a=a, b=b, c=out, beta=beta, **keys), None))
            out_values[...] = a_values @ b + beta * out_values
        if step % 10 == 3:
            row = model[out.base][5] = integers(rng, size)
            pending.append(
                (client.send("array.write", out.base.id, 5 * row.nbytes, row.tobytes()), None)
            )
        if step % 10 == 7:
            whole = model[out.base]
            pending.append((client.send("array.read", out.base.id, 0, whole.nbytes), whole.copy()))

    for msgid, expected in pending:
        result = client.result(msgid)
        assert expected is None or np.array_equal(np.frombuffer(result, "f"), expected.ravel())
    for ref, values in model.items():
        assert np.array_equal(client.get(ref), values)


def test_placement_counts_where_the_data_is(start_daemon, rng):
    client = start_daemon("--memory", "buffer", cpus=2).connect()
    a, b = (client.put(integers(rng, 512, 512)) for _ in range(2))
    for holder, other in ("cpu0", "cpu1"), ("cpu1", "cpu0"):
        client.run("transpose", a=a, b=b, device=holder, keep=True)
        explain = client.run("transpose", a=b, b=a, keep=True, explain=True)["explain"]
        transfer = {each["device"]: each["transfer"] for each in explain["estimates"]}
        assert transfer[holder] < transfer[other]
        client.call("array.write", a.id, 0, bytes(4))


# Shares of time


def completion_order(daemon, rng, rivals, count=120):
    """Each rival is a client and its jobs' options. Returns whose job ended first, second, ..."""
    observer = daemon.connect()
    gate = observer.put(integers(rng, 512, 512))
    for _ in range(20):
        observer.run("gemm", a=gate, b=gate, device="cpu0")
    document = job("gemm", a=gate, b=gate, device="cpu0", keep=True)
    with observer.lease(gate, "update"):
        sent = []
        for client, options in rivals:
            sent.append([client.send("run", document | options) for _ in range(count)])
            client.call("status")
    ends = []
    for rival, ((client, _), msgids) in enumerate(zip(rivals, sent, strict=True)):
        for msgid in msgids:
            result = client.result(msgid)
            submitted = client.call("job", result["id"])["submitted"]
            ends.append((submitted + result["seconds"]["total"], rival))
    return [rival for _, rival in sorted(ends)]


def test_equal_clients_take_turns(daemon, rng):
    order = completion_order(daemon, rng, [(daemon.connect(), {}), (daemon.connect(), {})])
    assert 30 <= order[:120].count(1) <= 90


def test_a_heavier_connection_gets_more(daemon, rng):
    light, heavy = daemon.connect(weight=1), daemon.connect(weight=8)
    order = completion_order(daemon, rng, [(light, {}), (heavy, {})])
    assert 90 < order[:120].count(1) < 120


def test_higher_priorities_finish_first(daemon, rng):
    client = daemon.connect()
    rivals = [(client, {"priority": priority}) for priority in ("low", "normal", "high")]
    order = np.array(completion_order(daemon, rng, rivals))
    low, normal, high = (np.flatnonzero(order == rival).mean() for rival in range(3))
    assert high + 50 < normal < low - 50


@pytest.mark.parametrize(("hogs", "mine"), [("normal", "normal"), ("high", "low")])
def test_a_long_job_yields_between_tasks_and_starves_nobody(daemon, client, hogs, mine, rng):
    a = integers(rng, 200, 200)
    with daemon.connect() as hog:
        msgid = long_job(hog, device="cpu0", priority=hogs)
        for _ in range(5):
            result = client.run("gemm", a=a, b=a, device="cpu0", priority=mine)
            assert np.array_equal(result["outputs"]["c"], a @ a)
        assert hog.call("cancel", {"msgid": msgid}) == "cancelled"


def test_a_dead_clients_work_stops_and_its_memory_is_freed(start_daemon):
    daemon = start_daemon("--memory", "buffer")
    observer = daemon.connect()
    with daemon.connect() as doomed:
        long_job(doomed)
    eventually(lambda: observer.call("status")["jobs"]["cancelled"] == 1)
    eventually(lambda: not any(observer.devices()["cpu0"]["bytes_by_mode"].values()))
    assert observer.devices()["cpu0"]["queued_jobs"] == 0


# Devices that come and go


def test_a_job_outlives_its_worker(start_daemon, rng):
    daemon = start_daemon()
    client = daemon.connect()
    a = integers(rng, 600, 600)
    client.run("gemm", a=a, b=a)
    os.kill(client.devices()["cpu0"]["pid"], signal.SIGSTOP)
    msgid = client.start("gemm", a=a, b=a)
    eventually(lambda: client.call("job", {"msgid": msgid})["state"] == "running")
    daemon.kill_worker("cpu0")
    assert np.array_equal(client.output(client.result(msgid), "c"), a @ a)


def test_jobs_avoid_a_device_that_keeps_failing(start_daemon):
    daemon = start_daemon(cpus=2)
    daemon.workers_may_fail = True
    client = daemon.connect()

    def is_failing():
        device = client.devices()["cpu0"]
        if device["state"] != "failing" and device["pid"]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(device["pid"], signal.SIGKILL)
        return device["state"] == "failing"

    eventually(is_failing, "cpu0 to be called failing")
    assert "signal" in client.devices()["cpu0"]["last_failure"]
    assert client.run("transpose", a=[[1]])["devices"] == ["cpu1"]
    assert client.run("transpose", a=[[1]], device="cpu0")["devices"] == ["cpu0"]


def test_drain_brings_kept_arrays_home_and_resume_runs_what_waited(start_daemon, rng):
    daemon = start_daemon("--memory", "buffer", cpus=2)
    client = daemon.connect()
    values, home = integers(rng, 200, 200), Shared((200, 200), np.float32)
    b = client.share(home)
    client.run("transpose", a=values, b=b, device="cpu0", keep=True)
    worker = client.devices()["cpu0"]["pid"]

    assert client.call("drain", "cpu0") == "drained"
    assert np.array_equal(home.array, values.T)
    assert not os.path.exists(f"/proc/{worker}")
    assert client.devices()["cpu0"]["used_bytes"] == 0
    waiting = client.start("transpose", a=b, device="cpu0")
    for device in "auto", "all":
        assert client.run("transpose", a=b, device=device)["devices"] == ["cpu1"]
    assert "drain" in client.call("job", {"msgid": waiting})["waiting"]

    client.call("resume", "cpu0")
    assert np.array_equal(client.output(client.result(waiting), "b"), values)


def test_a_drain_outlasts_a_restart(start_daemon):
    daemon = start_daemon(cpus=2)
    daemon.connect().call("drain", "cpu1")
    daemon.restart()
    client = daemon.connect()
    eventually(lambda: client.devices()["cpu1"]["state"] == "drained")
    assert client.devices()["cpu0"]["state"] == "ready"
    client.call("resume", "cpu1")
    assert client.run("transpose", a=[[1]], device="cpu1")["devices"] == ["cpu1"]


def test_history_outlasts_a_restart(start_daemon, rng):
    a = integers(rng, 300, 300)

    def predicted(daemon):
        explain = daemon.connect().run("gemm", a=a, b=a, explain=True)["explain"]
        return explain["estimates"][0]["compute"]

    daemon = start_daemon()
    guess = predicted(daemon)
    assert guess == predicted(start_daemon())
    assert [predicted(daemon) for _ in range(10)][-1] != guess
    daemon.restart()
    assert predicted(daemon) != guess


def test_three_hundred_clients_build_each_program_once(start_daemon, rng):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    a = integers(rng, 4, 4)

    def programs_built(daemon, count):
        clients = [daemon.connect() for _ in range(count)]
        for client, msgid in [(each, each.start("gemm", a=a, b=a)) for each in clients]:
            assert np.array_equal(client.result(msgid)["outputs"]["c"], a @ a)
        device = clients[0].devices()["cpu0"]
        return device["programs_built"], device["programs_loaded"]

    daemon = start_daemon(cache=None)
    built, loaded = programs_built(daemon, 300)
    assert (built, loaded) == (len(list((daemon.cache / "hcd").rglob("*.bin"))), 0)
    daemon.restart()
    assert programs_built(daemon, 1) == (0, built)


# Reports


def test_explain_tells_why_a_job_waits_and_where_it_ran(client, rng):
    a = client.put(integers(rng, 200, 200))
    with client.lease(a, "update"):
        msgid = client.start("gemm", a=a, b=a, explain=True)
        waiting = client.call("job", {"msgid": msgid})
        assert waiting["state"] == "queued"
        assert "lease" in waiting["waiting"]
    result = client.result(msgid)
    explain = result["explain"]
    assert explain["placement"]
    assert explain["predicted_seconds"] > 0
    assert explain["tasks"] >= 1
    shares = {each["device"]: each["share"] for each in explain["estimates"]}
    assert sorted(shares) == ["cpu0", "cpu1"]
    assert [device for device in sorted(shares) if shares[device]] == result["devices"]
    assert client.call("job", result["id"])["explain"] == explain


def test_a_trace_has_every_stage_on_every_device(start_daemon, rng):
    client = start_daemon(cpus=2, config=MIXED_MODES).connect()
    a = integers(rng, 600, 600)
    result = client.run("gemm", a=a, b=a, device="all", trace=True)
    for device in "cpu0", "cpu1":
        spans = [span for span in result["trace"] if span["device"] == device]
        assert {span["stage"] for span in spans} == {"upload", "compute", "download"}
        assert all(span["start"] >= 0 and span["seconds"] >= 0 for span in spans)
    computed = sum(span["seconds"] for span in result["trace"] if span["stage"] == "compute")
    assert computed == pytest.approx(result["seconds"]["compute"])
