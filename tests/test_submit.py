"""hc-submit against NumPy: documents, arguments, outputs, options and refusals."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import time

import msgpack
import numpy as np
import pytest
from harness import ROOT, eventually, integers, random_array
from harness.arrays import from_inline, sealed_memfd, to_inline
from mock_daemon import run_on_mock

SIZES = [5, 150]  # inline, and in shared memory


@pytest.fixture
def put(client):
    refs = []
    yield (
        lambda name, values, **more: refs.append(client.put(values, name=name, **more)) or refs[-1]
    )
    client.remove(*refs)


def save(name, values):
    np.save(name, values)
    return values


def assert_file(name, expected, dtype=None):
    found = np.load(name)
    assert found.dtype == (dtype or expected.dtype)
    np.testing.assert_array_equal(found, expected)


def test_example(submit):
    lines = submit(ROOT / "examples/gemm.msgpack").stdout.splitlines()
    assert "done" in lines[0] and "cpu0" in lines[0]
    assert lines[1:] == ["c: float32 2x2", "   58   64", "  139  154"]


def test_example_is_made_from_its_json(sandbox):
    sandbox.command("hc-submit", ROOT / "examples/gemm.json", "--save-job", "job.msgpack")
    made = (sandbox.folder / "job.msgpack").read_bytes()
    assert made == (ROOT / "examples/gemm.msgpack").read_bytes()


@pytest.mark.parametrize("n", [0, *SIZES])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_gemm(submit, rng, n, dtype):
    a = save("a.npy", np.asfortranarray(random_array(rng, (n + 2, n), dtype)))
    b = save("b.npy", random_array(rng, (n + 2, n + 1), dtype))
    c = save("c.npy", random_array(rng, (n, n + 1), dtype))
    words = ["b.npy", "a=a.npy", "c.npy", "transa=C", "alpha=0.1", "beta=-2"]
    done = submit("gemm", *words, "--verify", "-o", "out.npy")
    assert not done.stdout and "verified: every element" in done.stderr
    np.testing.assert_allclose(np.load("out.npy"), 0.1 * a.conj().T @ b - 2 * c, atol=1e-4)
    assert_file("c.npy", c)


@pytest.mark.parametrize(
    ("text", "value"),
    [("1+2j", 1 + 2j), ("[1, -2]", 1 - 2j), ("-3j", -3j), ("1e1-2e0J", 10 - 2j), ("-.5", -0.5)],
)
def test_scalars(submit, rng, text, value):
    a = save("a.npy", integers(rng, 3, 3).astype("float32"))
    submit("gemm", "a.npy", "a.npy", f"alpha={text}", "-o", "c.npy")
    assert_file("c.npy", value * a @ a)


@pytest.mark.parametrize(
    ("left", "right", "common"),
    [
        ("float32", "float64", "float64"),
        ("float32", "int16", "float32"),
        ("float32", "int32", "float64"),
        ("int8", "uint8", "float64"),
        ("bool", "int64", "float64"),
        ("float16", "float16", "float16"),
        ("float16", "float32", "float32"),
        ("complex64", "float32", "complex64"),
        ("complex64", "float64", "complex128"),
    ],
)
def test_files_are_widened(submit, rng, left, right, common):
    a = save("a.npy", rng.integers(0, 9, (3, 30000)).astype(left))
    b = save("b.npy", rng.integers(0, 9, (30000, 2)).astype(right))
    submit("gemm", "a.npy", "b.npy", "-o", "c.npy")
    assert_file("c.npy", a.astype(common) @ b.astype(common))


def test_text_beside_other_types(submit, put, tmp_path):
    put("A", save("a.npy", np.eye(2, dtype="float32")))
    (tmp_path / "b.csv").write_text("0.1,2\n3,4\n")
    b = save("b.npy", np.array([[0.1, 2], [3, 4]]))
    submit("gemm", "a.npy", "b.csv", "-o", "c.npy")
    assert_file("c.npy", b)
    submit("gemm", "@A", "b.csv", "-o", "c.npy")
    assert_file("c.npy", b.astype("float32"))
    assert "float32 but b is float64" in submit("gemm", "@A", "b.npy", status=2).stderr
    (tmp_path / "b.csv").write_text("1e300,2\n3,4\n")
    assert "b.csv" in submit("gemm", "@A", "b.csv", status=2).stderr


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", ["uint8", "int64", "complex64"])
@pytest.mark.parametrize("in_place", ["false", "true"])
def test_transpose(submit, rng, n, dtype, in_place):
    a = save("a.npy", random_array(rng, (n, 4 * n), dtype))
    submit("transpose", "a.npy", "conjugate=true", f"in_place={in_place}", "--verify", "-ob.npy")
    assert_file("b.npy", a.conj().T)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("beta", [0, 2])
def test_named_output_changes_only_in_place(submit, put, client, rng, n, beta):
    a, c = integers(rng, n, n), integers(rng, n, n)
    put("A", a)
    ref = put("C", c)
    submit("gemm", "@A", "@A", "@C", f"beta={beta}", "--verify", "-o", "c.npy")
    assert_file("c.npy", a @ a + beta * c)
    np.testing.assert_array_equal(client.get(ref), c)
    submit("gemm", "@A", "@A", "@C", f"beta={beta}", "--verify", "--in-place")
    np.testing.assert_array_equal(client.get(ref), a @ a + beta * c)


@pytest.mark.parametrize("n", SIZES)
def test_named_transpose(submit, put, client, rng, n):
    a = integers(rng, n, n + 3)
    ref = put("A", a)
    submit("transpose", "@A", "in_place=true", "-o", "b.npy")
    assert_file("b.npy", a.T)
    np.testing.assert_array_equal(client.get(ref), a)
    submit("transpose", "@A", "--in-place", "--verify", "-o", "again.npy")
    assert_file("again.npy", a.T)
    np.testing.assert_array_equal(client.get(ref), a.T)


def test_a_persistent_array_changes_in_place(submit, put, client, rng):
    a = integers(rng, 3, 5)
    ref = put("A", a, persist=True)
    submit("transpose", "@A", "--in-place", "--verify", "-o", "b.npy")
    assert_file("b.npy", a.T)
    np.testing.assert_array_equal(client.get(ref), a.T)


@pytest.mark.parametrize("n", SIZES)
def test_stored_jobs(submit, daemon, rng, n):
    a = save("a.npy", integers(rng, n, n))
    words = ["gemm", "a.npy", "a.npy", "a.npy", "beta=1", "--key", f"stored-{n}"]
    job = int(submit(*words, "--detach").stdout)
    assert json.loads(submit(*words, "--json", "--verify", "-o", "{key}.npy").stdout)["id"] == job
    assert_file(f"stored-{n}.npy", a @ a + a)
    assert "key" in submit(*words, "alpha=2", status=2).stderr
    submit("transpose", "a.npy", "--after", f"{job},{job}", "--after", job)


def test_documents(submit, put, rng, tmp_path):
    (tmp_path / "jobs").mkdir()
    a, b = save("jobs/a.npy", integers(rng, 2, 2)), integers(rng, 3, 4)
    put("B", b)
    view = {"ref": "B", "offset": 5, "shape": [2, 3], "strides": [4, 1]}
    job = {"op": "gemm", "args": {"a": {"file": "a.npy"}, "b": view, "alpha": 2}, "keep": True}
    (tmp_path / "jobs/job.json").write_text(json.dumps(job))
    submit("jobs/job.json", "--verify", "-o", "c.npy")
    assert_file("c.npy", 2 * a @ b[1:, 1:])
    submit("jobs/job.json", "alpha=3", "-o", "c.npy")
    assert_file("c.npy", 3 * a @ b[1:, 1:])

    job = {"op": "transpose", "args": {"a": [[1, 2, "inf"]]}}
    for given in (json.dumps(job).encode(), msgpack.packb(job)):
        assert submit("-", "-o", "-", input=given, text=False).stdout.split()[2] == b"inf"


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("name", ["job.msgpack", "job.json"])
def test_saved_job_is_self_contained(submit, client, rng, n, name):
    a = save("a.npy", integers(rng, n, n) * (1 + 1j))
    ref = client.put(a, name="B")
    submit("gemm", "a.npy", "@B", "alpha=2j", "--priority", "low", "--save-job", name)
    client.remove(ref)
    os.remove("a.npy")
    submit(name, "-o", "c.npy")
    assert_file("c.npy", 2j * a @ a)


@pytest.mark.parametrize("n", SIZES)
def test_every_form_of_output(submit, client, rng, tmp_path, n):
    expected = save("a.npy", rng.standard_normal((n, n + 1))).T
    names = ["b=b.npy", "b.csv", "b.tsv", "b.mtx", "b.json", "b.msgpack", "b-{id}.npy"]
    result = json.loads(submit("transpose", "a.npy", "--json", *(f"-o{n}" for n in names)).stdout)
    assert result["outputs"] == {"b": {"dtype": "float64", "shape": [n + 1, n]}}
    assert_file("b.npy", expected)
    assert_file(f"b-{result['id']}.npy", expected)
    np.testing.assert_array_equal(np.loadtxt("b.csv", delimiter=","), expected)
    np.testing.assert_array_equal(np.loadtxt("b.tsv", delimiter="\t"), expected)
    assert (tmp_path / "b.mtx").read_text().startswith("%%MatrixMarket")
    packed = msgpack.unpackb((tmp_path / "b.msgpack").read_bytes())
    np.testing.assert_array_equal(from_inline(packed["outputs"]["b"]), expected)
    for text in ((tmp_path / "b.json").read_text(), submit("transpose", "a.npy", "--json").stdout):
        b = json.loads(text)["outputs"]["b"]
        np.testing.assert_array_equal(np.reshape(b["data"], b["shape"], b["order"]), expected)
    eventually(lambda: not client.call("array.list"), "the temporary arrays to go")


def test_a_split_job_has_tracks_for_each_device(start_daemon, rng):
    daemon = start_daemon("--memory", "buffer", cpus=2)
    save(daemon.folder / "a.npy", random_array(rng, (600, 600), "float32"))
    daemon.hc_submit("gemm", "a.npy", "a.npy", "--device=all", "--verify", "--trace=trace.json")
    events = json.loads((daemon.folder / "trace.json").read_text())["traceEvents"]
    assert len({(event["pid"], event["tid"]) for event in events if event["ph"] == "X"}) == 6


def test_summary_shows_the_corners(submit):
    save("a.npy", np.arange(400).reshape(20, 20))
    lines = submit("transpose", "a.npy").stdout.splitlines()
    assert len(lines) == 9
    assert lines[-1].split() == ["19", "39", "59", "...", "359", "379", "399"]


def test_explain_and_trace(submit, rng, tmp_path):
    save("a.npy", integers(rng, 200, 200))
    words = ["gemm", "a.npy", "a.npy", "--device", "cpu,cpu0", "--timeout", "100", "--explain"]
    text = submit(*words, "--trace", "trace.json", "-o", "c.npy").stdout
    assert all(word in text for word in ("ran on", "cpu0", "predicted", "took"))
    assert json.loads(submit(*words, "--json").stdout)["explain"]["tasks"] >= 1
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [event for event in events if event["ph"] == "X"]
    assert [e["args"]["name"] for e in events if e["name"] == "process_name"] == ["cpu0"]
    assert spans and all(tracks[s["pid"], s["tid"]] == s["name"] and s["dur"] >= 0 for s in spans)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--help"),
        ("gem a.npy", 'unknown operation "gem"'),
        ("gemm a.npy", '"b" is missing'),
        ("gemm a.npy wide.npy wide.npy a.npy", "one too many"),
        ("gemm wide.npy a.npy", "inner sizes 3 and 2"),
        ("gemm a.npy none.npy", "none.npy"),
        ("gemm a=a.npy a=a.npy", "twice"),
        ("gemm a.npy a.npy gamma=1", '"gamma"'),
        ("gemm a.npy a.npy alpha=2x", '"2x"'),
        ("gemm a.npy a.npy alpha=[1,2", '"[1,2"'),
        ("gemm a.npy a.npy alpha=1e999", "1e999"),
        ("gemm a.npy a.npy transa=X", "N, T, C"),
        ("gemm a.npy a.npy --in-place", "@NAME"),
        ("gemm a.npy a.npy --timeout 0", "--timeout"),
        ("gemm a.npy a.npy --after x", "--after"),
        ("gemm a.npy a.npy --detach -o c.npy", "--detach"),
        ("gemm a.npy a.npy --persist", "--persist"),
        ("gemm a.npy a.npy --verify=1", "takes no value"),
        ("gemm a.npy a.npy --nonesuch", "--nonesuch"),
        ("gemm a.npy a.npy -o", "needs a value"),
        ("gemm a.npy a.npy -o c.dat", "c.dat"),
        ("gemm a.npy a.npy -o d=c.npy", 'no output "d"'),
        ("gemm a.npy a.npy -o none/c.npy", "none/c.npy"),
        ("gemm a.npy a.npy -o {key}.npy", "no key"),
        ("gemm a.npy a.npy --trace none/t.json", "none/t.json"),
        ("gemm a.npy a.npy --save-job job.txt", "job.txt"),
        ("none.json", "none.json"),
    ],
)
def test_bad_usage_is_refused_before_any_daemon_is_needed(sandbox, words, message):
    save(sandbox.folder / "a.npy", np.ones((2, 2)))
    save(sandbox.folder / "wide.npy", np.ones((2, 3)))
    assert message in sandbox.command("hc-submit", *words.split(), status=2).stderr


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (b"", "empty"),
        (b'{"op": "gemm",\n"args": }', ":2:"),
        (b"[1]", "must be a map"),
        (b'{"op": "gemm", "args": {}, "devise": "cpu"}', '"devise"'),
        (b'{"op": "transpose", "args": {"a": [[1], [2, 3]]}}', "a: "),
        (
            b'{"op": "transpose", "args": {"a": {"fd": true, "dtype": "int8", "shape": [1]}}}',
            "desc",
        ),
        (b"\x81\xa2op\xdd\xff\xff\xff\xff", "values"),
        (msgpack.packb({"op": "transpose", "args": {"a": to_inline(np.eye(3))}})[:-9], "cut short"),
    ],
)
def test_bad_documents(sandbox, document, message):
    done = sandbox.command("hc-submit", "-", input=document, text=False, status=2)
    assert message in done.stderr.decode()


def test_no_daemon(sandbox):
    assert "hcd serve" in sandbox.command("hc-submit", ROOT / "examples/gemm.json", status=3).stderr


def test_a_failed_job_writes_nothing(submit):
    done = submit(ROOT / "examples/gemm.json", "--device", "dsp", "-o", "c.npy", status=1)
    assert "dsp" in done.stderr and not os.listdir()


def test_a_file_past_the_limit_is_not_read(start_daemon):
    daemon = start_daemon("--host-memory", "64M")
    np.lib.format.open_memmap(daemon.folder / "a.npy", "w+", "float64", (1 << 15, 1 << 15))
    message = daemon.hc_submit("transpose", "a.npy", status=1).stderr
    assert "8.0 GiB" in message and "64.0 MiB" in message


@contextlib.contextmanager
def on_terminal(daemon, *words, **options):
    """Yields hc-submit and a function that reads its terminal up to some text, or to its end."""
    ours, theirs = pty.openpty()
    process = daemon.popen("hc-submit", *words, stderr=theirs, env={"TERM": "xterm"}, **options)
    os.close(theirs)

    def read(until=None):
        seen = b""
        with contextlib.suppress(OSError):
            while not until or until not in seen:
                seen += os.read(ours, 4096)
        return seen

    try:
        yield process, read
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_progress_appears_on_a_terminal_and_is_erased(daemon, client, put, tmp_path):
    lease = client.call("array.acquire", put("A", np.eye(3)).id, {"access": "update"})
    piped = daemon.popen("hc-submit", "transpose", "@A", "--explain", stderr=subprocess.PIPE)
    with piped, on_terminal(daemon, "transpose", "@A", "-ob.npy", cwd=tmp_path) as (process, read):
        shown, told = read(b"waits: "), piped.stderr.readline()
        client.call("array.release", lease)
        assert b"[....." in shown and b" 0%" in shown
        assert read().endswith(b"\r\x1b[K") and process.wait() == 0
        assert b"waits: " in told and b"\x1b" not in told + piped.stderr.read()


def test_a_slow_file_shows_progress(daemon, tmp_path):
    os.mkfifo(tmp_path / "slow.npy")
    with (
        on_terminal(daemon, "transpose", "slow.npy", cwd=tmp_path) as (process, read),
        open(tmp_path / "slow.npy", "wb") as fifo,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (8, 1 << 20)}
        np.lib.format.write_array_header_1_0(fifo, header)
        for _ in range(8):
            fifo.write(bytes(1 << 20))
            time.sleep(0.1)
        fifo.close()
        assert b"slow.npy" in read() and process.wait() == 0


def test_interrupt_ends_the_job_and_leaves_no_file(daemon, client, put, tmp_path):
    with (
        client.lease(put("A", np.eye(3)), "update"),
        on_terminal(daemon, "transpose", "@A", "-ob.npy", cwd=tmp_path) as (process, read),
    ):
        read(b"waits: ")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        eventually(lambda: not client.call("jobs", {"state": "queued"}), "the job to end")
    assert not os.listdir(tmp_path)


def verify_against(sandbox, words, name, output):
    """Runs hc-submit --verify on a mock daemon, which answers the job with that output."""
    homes = []

    def answer(method, params):
        if method != "array.create":
            return {"id": 1, "outputs": {name: to_inline(output)}}, []
        layout = {key: params[0][key] for key in ("dtype", "shape", "order")}
        homes.append(sealed_memfd(np.empty(layout["shape"], layout["dtype"]).nbytes))
        return layout | {"id": len(homes), "persistent": False, "fd": True}, homes[-1:]

    status, printed = run_on_mock(sandbox, answer, "hc-submit", *words, "--verify", "-oout.npy")
    for fd in homes:
        os.close(fd)
    assert (sandbox.folder / "out.npy").exists() == (status == 0), printed
    (sandbox.folder / "out.npy").unlink(missing_ok=True)
    return status, printed


@pytest.mark.parametrize(("n", "k"), [(7, 9), (600, 200)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("fault", [0, 1.01, np.nan])
@pytest.mark.parametrize("inputs", ["plain", "scaled", "special"])
def test_verify_finds_one_wrong_element(sandbox, rng, n, k, dtype, fault, inputs):
    a, b = (rng.uniform(0.5, 1, shape).astype(dtype) for shape in ((n, k), (k, n)))
    i, j = rng.integers(1, n, 2)
    if inputs == "scaled":
        a[i] *= 1e-9
        b[:, j] *= 1e-9
    if inputs == "special":
        a[0, 1], b[2, 0] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        c = save(sandbox.folder / "a.npy", a) @ save(sandbox.folder / "b.npy", b)
    status, message = verify_against(sandbox, ["gemm", "a.npy", "b.npy"], "c", c)
    assert status == 0 and ("projection" in message) == (n > 7), message
    c[i, j] *= fault
    status, message = verify_against(sandbox, ["gemm", "a.npy", "b.npy"], "c", c)
    assert status == 1 and f"c[{i}, {j}]" in message, message


def test_verify_finds_a_wrong_transpose(sandbox):
    a = save(sandbox.folder / "a.npy", np.arange(6).reshape(2, 3))
    for wrong, words in ((a.reshape(3, 2), "b[0, 1] is 1, but should be 3"), (a, "2x3")):
        status, message = verify_against(sandbox, ["transpose", "a.npy"], "b", wrong)
        assert status == 1 and words in message
