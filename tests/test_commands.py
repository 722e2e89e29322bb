"""The subcommands of hcd that talk to a daemon."""

import json
import os
import re
import shutil
import socket
import subprocess

import msgpack
import numpy as np
import pytest
from harness import BUILD, ROOT, eventually, integers, random_array
from mock_daemon import run_on_mock

COMMANDS = "devices status jobs job wait cancel put get arrays rm ops drain resume stop"
EXAMPLE = ROOT / "examples/gemm.msgpack"


def report(daemon, *words, **options):
    return json.loads(daemon.hcd(*words, "--json", **options).stdout)


def detach(daemon, *words):
    return int(daemon.hc_submit(*words, "--detach").stdout)


def test_help_and_version(sandbox):
    overview = sandbox.command("hcd", "--help").stdout
    assert re.search(r"^  serve ", overview, re.M)
    for name in COMMANDS.split():
        assert re.search(rf"^  {name} ", overview, re.M)
        assert f"Usage: hcd {name} " in sandbox.command("hcd", name, "--help").stdout
    assert "transpose" in sandbox.command("hc-submit", "gemm", "-h").stdout
    for program in ("hcd", "hc-submit"):
        assert re.fullmatch(rf"{program} [\d.]+\n", sandbox.command(program, "--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "--help"),
        ("nonesuch", '"nonesuch"'),
        ("status extra", '"extra"'),
        ("status --persist", "--persist"),
        ("drain", "DEVICE"),
        ("job", "--label"),
        ("job 1 --label x", "--label"),
        ("wait 1x", '"1x"'),
        ("jobs --limit 0", "--limit"),
        ("put a.npy", "--name"),
        ("put none.npy --name A", "none.npy"),
        ("get A -o a.dat", "a.dat"),
    ],
)
def test_bad_usage(sandbox, words, message):
    assert message in sandbox.command("hcd", *words.split(), status=2).stderr


@pytest.mark.parametrize("words", ["status", "wait 1", "rm A", "stop"])
def test_no_daemon(sandbox, words):
    message = sandbox.command("hcd", *words.split(), status=3).stderr
    assert str(sandbox.socket) in message and "hcd serve" in message


def test_finding_the_daemon(daemon):
    nowhere = {"HCD_SOCKET": daemon.folder / "nowhere"}
    daemon.hcd("--socket", daemon.socket, "status", env=nowhere)
    daemon.hcd("status", f"--socket={daemon.socket}", env=nowhere)
    (daemon.folder / "hcd").mkdir(exist_ok=True)
    (daemon.folder / "hcd/hcd.sock").symlink_to(daemon.socket)
    assert report(daemon, "status", env={"HCD_SOCKET": None})["pid"] == daemon.pid
    assert "107" in daemon.hcd("status", "--socket", daemon.folder / ("x" * 200), status=2).stderr


def test_a_strangers_default_socket_is_refused(sandbox):
    # An empty /run of its own keeps the command from going on to the system's daemon.
    alone = [shutil.which("unshare"), "-m", "sh", "-c", 'mount -t tmpfs none /run && "$@"', "-"]
    if os.geteuid() != 0 or not alone[0] or sandbox.command(*alone, status=None).returncode != 0:
        pytest.skip("needs root and mount namespaces")
    command, unset = [*alone, BUILD / "bin/hcd", "status"], {"HCD_SOCKET": None}
    assert "hcd serve" in sandbox.command(*command, env=unset, status=3).stderr
    (sandbox.folder / "hcd").mkdir()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.folder / "hcd/hcd.sock"))
        os.seteuid(65534)
        try:
            listener.listen()
        finally:
            os.seteuid(0)
        assert "user 65534" in sandbox.command(*command, env=unset, status=3).stderr


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"\xc1", "lost the daemon"),
        (msgpack.packb([1, 2]), "other than a reply"),
        (msgpack.packb([1, 77, None, None]), "77"),
        (msgpack.packb([1, 0, {"code": "too_large", "message": "far\x1b too"}, None]), "far? too"),
    ],
)
def test_a_senseless_reply_ends_the_connection(sandbox, reply, words):
    status, printed = run_on_mock(sandbox, lambda *_: (reply, []), "hcd", "status")
    assert status == 3 and words in printed


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_devices_name_cannot_drive_the_terminal(sandbox, flags):
    devices = [{"id": "gpu0", "name": "a\x1b[2J\x9b\nb", "memory_bytes": "much"}, 7]
    status, printed = run_on_mock(sandbox, lambda *_: (devices, []), "hcd", "devices", *flags)
    assert status == 0 and "gpu0" in printed
    assert "\x1b" not in printed and "\nb" not in printed


def test_reports(daemon, client):
    titles, row = daemon.hcd("devices").stdout.splitlines()
    assert row.startswith("cpu0") and titles.index("STATE") == row.index("ready")
    assert report(daemon, "devices")[0]["name"] in row
    assert re.search(rf"^pid +{daemon.pid}$", daemon.hcd("status").stdout, re.M)
    assert report(daemon, "ops") == client.call("ops")
    assert "transpose" in daemon.hcd("ops").stdout
    assert re.search(r"^transa +no +N +N,T,C", daemon.hcd("ops", "gemm").stdout, re.M)
    assert report(daemon, "ops", "transpose")["name"] == "transpose"
    assert "nonesuch" in daemon.hcd("ops", "nonesuch", status=2).stderr


def test_a_full_standard_output_is_a_failure(daemon):
    with open("/dev/full", "w") as full:
        assert "standard output" in daemon.hcd("status", stdout=full, status=1).stderr


@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (300, 200), (2, 3, 4)])
def test_put_and_get(daemon, rng, shape):
    values = random_array(rng, shape, "float32").copy(order="F")
    np.save(daemon.folder / "in.npy", values)
    assert report(daemon, "put", "in.npy", "--name", "A")["shape"] == list(shape)
    daemon.hcd("get", "A", "-o", "out.npy")
    np.testing.assert_array_equal(np.load(daemon.folder / "out.npy"), values, strict=True)
    assert daemon.hcd("get", "@A").stdout.startswith("@A: float32")
    assert len(report(daemon, "get", "A")["data"]) == values.size
    daemon.hcd("rm", "A")
    assert daemon.hcd("arrays").stdout == "no arrays\n"


def test_put_is_whole_or_nothing(daemon):
    daemon.hcd("put", "-", "--name", "A", input="1,2\n3,4\n")
    assert '"A"' in daemon.hcd("put", "-", "--name", "A", input="5\n", status=2).stderr
    daemon.hcd("put", "-", "--name", "A", "--replace", input="5,6\n7,x\n", status=2)
    assert report(daemon, "get", "A")["data"] == [1, 2, 3, 4]
    daemon.hcd("put", "-", "--name", "A", "--replace", input="5\n")
    assert report(daemon, "get", "A")["data"] == [5]
    message = daemon.hcd("rm", "first", "A", "last", status=2).stderr
    assert "first" in message and "last" in message and not report(daemon, "arrays")


def test_tables_align_wide_characters_and_print_text_as_it_is(daemon, client):
    refs = [client.put(np.eye(2), name=name) for name in ("行列行列", "%s%n é")]
    lines = daemon.hcd("arrays").stdout.splitlines()
    client.remove(*refs)
    assert any(line.startswith("%s%n é ") for line in lines)
    lines = [line.replace("行列", "wide") for line in lines]
    assert {line.index("float64") for line in lines[1:]} == {lines[0].index("TYPE")}
    assert "\x1b" not in daemon.hcd("get", "\x1b[2J", status=2).stderr


def test_one_job(daemon, rng):
    a = integers(rng, 150, 150)
    np.save(daemon.folder / "a.npy", a)
    job = detach(daemon, "gemm", "a.npy", "a.npy", "--label", "one", "--priority", "high")
    assert "c: float32 150x150" in daemon.hcd("wait", job).stdout
    assert not daemon.hcd("wait", job, "-o", "c.npy").stdout
    np.testing.assert_array_equal(np.load(daemon.folder / "c.npy"), a @ a)
    text = daemon.hcd("job", job).stdout
    for line in ("state +done", "priority +high", "ran on +cpu0"):
        assert re.search(f"^{line}$", text, re.M)
    assert report(daemon, "job", job)["label"] == "one"
    assert report(daemon, "cancel", job)["state"] == "done"
    assert re.search(rf"^ *{job} +gemm +done", daemon.hcd("jobs", "--state", "done").stdout, re.M)
    for command in ("job", "wait", "cancel"):
        assert "999999" in daemon.hcd(command, 999999, status=2).stderr


def test_groups(start_daemon):
    daemon = start_daemon()
    (daemon.folder / "out").mkdir()
    assert daemon.hcd("drain", "cpu0").stdout == "cpu0 is drained\n"
    ids = [detach(daemon, EXAMPLE, f"alpha={i}", "--label", "L", f"--key=k{i}") for i in range(3)]
    assert re.search("^waiting +[a-z]", daemon.hcd("job", ids[0]).stdout, re.M)
    assert daemon.hcd("cancel", ids[1]).stdout == f"job {ids[1]} (k1) cancelled\n"
    assert report(daemon, "resume", "cpu0")["id"] == "cpu0"

    assert "{key}" in daemon.hcd("wait", "--label", "L", "-o", "c.npy", status=2).stderr
    done = daemon.hcd("wait", "--label", "L", "-o", "out/{key}.npy", status=1)
    assert "(k1) cancelled" in done.stderr and "1 of 3" in done.stderr
    assert sorted(path.name for path in (daemon.folder / "out").iterdir()) == ["k0.npy", "k2.npy"]
    assert np.load(daemon.folder / "out/k2.npy")[0, 0] == 116
    states = ["done", "cancelled", "done"]
    assert [job["state"] for job in report(daemon, "wait", *ids, status=1)] == states
    assert [job["state"] for job in report(daemon, "job", "--label", "L")] == states
    assert "cancelled" in daemon.hcd("wait", ids[1], status=1).stderr
    assert "nonesuch" in daemon.hcd("wait", "--label", "nonesuch", status=2).stderr


def test_a_group_larger_than_a_page(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    client.call("drain", "cpu0")
    job = {"op": "transpose", "args": {"a": [[1]]}, "label": "many"}
    ids = [client.result(msgid) for msgid in [client.send("submit", job) for _ in range(1100)]]
    assert [job["id"] for job in report(daemon, "jobs")] == ids[::-1][:100]
    assert len(report(daemon, "jobs", "--limit", 600)) == 600
    cancelled = report(daemon, "cancel", "--label", "many")
    assert sorted(job["id"] for job in cancelled if job["state"] == "cancelled") == ids


def test_get_sees_the_job_that_it_waited_for(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    daemon.hcd("put", "-", "--name", "A", "--persist", input="1,2,3\n4,5,6\n")
    daemon.hcd("drain", "cpu0")
    detach(daemon, "transpose", "@A", "--in-place")
    with daemon.popen("hcd", "get", "A", "-o", "-", stdout=subprocess.PIPE, text=True) as getter:
        eventually(lambda: client.call("status")["connections"] == 2, "hcd get to connect")
        daemon.hcd("resume", "cpu0")
        rows = np.loadtxt(getter.stdout, delimiter=",")
    assert rows.tolist() == [[1, 4], [2, 5], [3, 6]]


def test_a_job_that_is_not_placed_shows_no_prediction(start_daemon):
    daemon = start_daemon()
    daemon.hcd("drain", "cpu0")
    job = daemon.connect().call("submit", {"op": "transpose", "args": {"a": [[1]]}})
    shown = daemon.hcd("job", job).stdout
    assert "drained" in shown and "predicted" not in shown


def test_stop_returns_once_the_daemon_is_gone(start_daemon):
    daemon = start_daemon()
    daemon.hcd("put", "-", "--name", "kept", "--persist", input="1,2\n")
    daemon.hcd("put", "-", "--name", "lost", input="3\n")
    daemon.hcd("drain", "cpu0")
    job = detach(daemon, "transpose", "@kept")
    with daemon.popen("hcd", "wait", job, stderr=subprocess.DEVNULL) as waiter:
        daemon.hcd("stop")
        assert daemon.process.poll() == 0
        assert waiter.wait() == 3
    daemon.wait()
    daemon.start()
    daemon.hcd("resume", "cpu0")
    assert [array["name"] for array in report(daemon, "arrays")] == ["kept"]
    assert report(daemon, "wait", job)["outputs"]["b"]["data"] == [1, 2]
