"""Many jobs submitted, resumed, retried and collected with one command each."""

import json
from pathlib import Path

import numpy as np
import pytest
from test_submit import assert_file, submit  # noqa: F401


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
    assert len(files := list(Path().glob("*/b.npy"))) == 50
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
