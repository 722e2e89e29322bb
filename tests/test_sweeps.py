"""Many jobs submitted, resumed, retried and collected with one command each."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import Ref, integers, job, refused
from stored import ONE, A, counts, output, submit_all
from test_submit import assert_file

# Commands


@pytest.fixture
def hcd(daemon, tmp_path):
    return lambda *words, **options: daemon.hcd(*words, cwd=tmp_path, **options)


def product(factor, **more):
    return {"op": "gemm", "args": {"a": [[factor]], "b": [[1, 2]]}, **more}


def write(name, value):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(value))


@pytest.mark.parametrize("count", [300, pytest.param(5000, marks=pytest.mark.full)])
def test_submit_resume_and_collect(submit, hcd, count):
    label = f"night{count}"
    jobs = [product(i, key=f"{label}-{i}") for i in range(count)]
    write("some.json", jobs[: count // 3])
    write("all.json", jobs)
    first = submit("some.json", "--detach", "--label", label).stdout.split()
    ids = submit("all.json", "--detach", "--label", label).stdout.split()
    assert ids[: len(first)] == first and len(set(ids)) == count
    lines = hcd("wait", "--label", label, "-o", "out/{key}.npy").stdout.splitlines()
    assert len(lines) == count == len(list(Path("out").iterdir()))
    for i in range(count):
        assert_file(f"out/{label}-{i}.npy", np.array([[i, 2.0 * i]]))


def test_a_bad_job_does_not_stop_the_others(submit):
    write("jobs/a.json", {"op": "gemm", "args": {"a": {"file": "a.csv"}, "b": [[1, 2]]}})
    write("jobs/b.json", [product(2), product(3, colour="red"), product(4)])
    Path("jobs/a.csv").write_text("5\n")
    Path("jobs/c.json").write_text("{")
    words = ["jobs/a.json", "jobs/c.json", "alpha=10", "jobs/b.json", "--key", "k-{name}"]
    done = submit(*words, "-o", "{key}.csv", status=2)
    assert "jobs/b.json, job 2: " in done.stderr and '"colour"' in done.stderr
    assert "jobs/c.json:1:" in done.stderr and "2 of 5 jobs" in done.stderr
    found = {path.name: path.read_text() for path in Path().glob("*.csv")}
    assert found == {"k-a.csv": "50,100\n", "k-b-1.csv": "20,40\n", "k-b-3.csv": "40,80\n"}
    listed = json.loads(submit(*words, "--detach", "--json", status=2).stdout)
    assert [job["state"] for job in listed] == ["stored", "failed", "stored", "failed", "stored"]


def test_attached_sweeps_with_large_arrays(submit, client, rng):
    a = rng.random((100, 100))
    np.save("a.npy", a)
    write("jobs.json", [{"op": "transpose", "args": {"a": {"file": "a.npy"}}}] * 50)
    before = client.call("status")["arrays"]
    submit("jobs.json", "--verify", "-o", "{id}/b.npy")
    files = list(Path().glob("*/b.npy"))
    assert len(files) == 50
    for file in files:
        assert_file(file, a.T)
    assert client.call("status")["arrays"] == before


@pytest.mark.parametrize(
    ("words", "message"),
    [("--key same", "{name}"), ("-o one.npy", "{key}"), ("--save-job j.json", "--save-job")],
)
def test_what_many_jobs_cannot_share(submit, words, message):
    write("jobs.json", [product(1), product(2)])
    assert message in submit("jobs.json", *words.split(), status=2).stderr


def test_keys_cannot_steer_files(submit, hcd):
    names = {"../up": "%2E.%2Fup", "/root": "%2Froot", "a/b": "a%2Fb", "a%2Fb": "a%252Fb"}
    names |= {"..": "%2E.", ".rc": "%2Erc", "v1.5 at 50%": "v1.5 at 50%", "{id}": "{id}"}
    jobs = [product(i, key=key) for i, key in enumerate(names)]
    write("jobs.json", [*jobs, product(9, key="x" * 255), product(9)])
    submit("jobs.json", "--detach", "--label", "odd")
    done = hcd("wait", "--label", "odd", "-o", "out/{key}.csv", status=2)
    assert "too long" in done.stderr and "has no key" in done.stderr
    assert {path.name for path in Path().iterdir()} == {"jobs.json", "out"}
    found = {path.name: path.read_text() for path in Path("out").iterdir()}
    assert found == {f"{name}.csv": f"{i},{2 * i}\n" for i, name in enumerate(names.values())}


def test_retry(submit, hcd):
    write("jobs.json", [product(i) for i in range(3)])
    hcd("drain", "cpu0")
    ids = submit("jobs.json", "--detach", "--label", "again", "--key", "r{number}").stdout.split()
    hcd("cancel", "--label", "again")
    hcd("resume", "cpu0")
    assert "3 of 3 jobs" in hcd("wait", "--label", "again", status=1).stderr
    assert hcd("retry", ids[0]).stdout == f"job {ids[0]} (r1) queued\n"
    assert hcd("retry", "--label", "again").stdout == "2 jobs queued again\n"
    hcd("wait", "--label", "again", "-o", "{key}.csv")
    assert Path("r3.csv").read_text() == "2,4\n"
    assert "done" in hcd("retry", ids[0], status=2).stderr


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
