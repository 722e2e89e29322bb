"""hcd top in a real terminal, hcd metrics, and hcd doctor."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, eventually
from mock_daemon import run_on_mock

EXAMPLE = ROOT / "examples/gemm.msgpack"
NAME = "模型 $(x) %s " + "long" * 20


class Terminal:
    """A tmux server of its own, with a shell in it."""

    def __init__(self, daemon, columns, rows):
        # A socket is never used twice: its server still accepts for a moment after kill-server.
        address = Path(tempfile.mkdtemp(dir=daemon.folder)) / "tmux"
        self.command = [shutil.which("tmux"), "-u", "-f", "/dev/null", "-S", address]
        self.env = daemon.env | {"PATH": f"{BUILD / 'bin'}:{os.defpath}"}
        self.tmux("new-session", "-d", "-x", columns, "-y", rows, "PS1='ready> ' sh")
        self.shows("ready>")

    def tmux(self, *words):
        command = [*self.command, *map(str, words)]
        return subprocess.check_output(command, env=self.env, text=True, timeout=60)

    def shows(self, pattern):
        def screen():
            text = self.tmux("capture-pane", "-p")
            return re.search(pattern, text, re.M) and text

        return eventually(screen, f"the screen to show {pattern}")


@pytest.fixture
def terminal(daemon):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    opened = Terminal(daemon, 140, 30)
    yield opened
    opened.tmux("kill-server")


@contextlib.contextmanager
def busy_client(daemon):
    client, stop = daemon.connect(name=NAME), threading.Event()
    a = client.put(np.ones((300, 300), np.float32))

    def work():
        while not stop.is_set():
            client.run("gemm", a=a, b=a, c=c)

    c = client.put(np.ones((300, 300), np.float32))
    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield client
    finally:
        stop.set()
        thread.join()
        client.close()


def test_top_wide_and_narrow(daemon, terminal):
    with busy_client(daemon):
        terminal.tmux("send-keys", "hcd top --interval 0.2", "Enter")
        wide = terminal.shows(r"^ *(9\d|100)%  模型 \$\(x\) %s long")
        assert re.search(r"^DEVICE +STATE +BUSY .* NAME", wide, re.M)
        assert re.search(r"^cpu0 +ready +[1-9]\d*% .* [#.]{10} ", wide, re.M)
        terminal.tmux("resize-window", "-x", 32, "-y", 12)
        narrow = terminal.shows(r"^DEVICE +STATE +BUSY +MEMORY$")
        narrow = terminal.shows(r"^ *\d+%  模型 \$\(x\)  ")
        assert narrow.startswith("hcd ") and "long" not in narrow
    terminal.tmux("resize-window", "-x", 4, "-y", 2)
    terminal.shows(r"\Ahcd ?\nJobs$")
    terminal.tmux("resize-window", "-x", 100, "-y", 30)
    daemon.hcd("drain", "cpu0")
    job = daemon.hc_submit(EXAMPLE, "--detach", "--label", "tonight").stdout.strip()
    terminal.shows(rf"^ *{job}  gemm +queued .* tonight ")
    daemon.hcd("resume", "cpu0")
    terminal.shows(r"\(stored jobs\)")


@pytest.mark.parametrize(("key", "status"), [("q", 0), ("C-c", 130)])
def test_top_gives_the_terminal_back(terminal, key, status):
    terminal.tmux("send-keys", "hcd top", "Enter")
    terminal.shows("^DEVICE")
    terminal.tmux("send-keys", key)
    assert "DEVICE" not in terminal.shows(r"hcd top\n+ready>")
    terminal.tmux("send-keys", "echo typed $?", "Enter")
    terminal.shows(rf"echo typed \$\?\ntyped {status}$")


def test_top_can_be_left_while_the_daemon_hangs(daemon, terminal):
    terminal.tmux("send-keys", "hcd top --interval 0.05; echo left with $?", "Enter")
    terminal.shows("^DEVICE")
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        time.sleep(0.3)  # until it has asked
        terminal.tmux("send-keys", "q")
        terminal.shows("^left with 0$")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def test_top_without_a_terminal(daemon):
    with busy_client(daemon):
        text = daemon.hcd("top", "--interval", 0.1).stdout
        activity = json.loads(daemon.hcd("top", "--json", "--interval", 0.5).stdout)
    assert "\x1b" not in text and "\x01" not in text and re.search(r"^cpu0 +ready", text, re.M)
    assert 0 <= activity["devices"][0]["load"] <= 1 and activity["seconds"] >= 0.5
    assert NAME in [client["name"] for client in activity["clients"]]


def test_a_bar_shows_while_a_file_is_written(daemon, terminal):
    """The pipe is not read until the bar has had its time to appear."""
    np.save(daemon.folder / "a.npy", np.ones((600, 600)))
    writing = "hc-submit transpose a.npy -o /dev/fd/3 3>&1 >/dev/null"
    reading = "{ head -c 1; sleep 0.6; head -c 200000; read line </dev/tty; cat; } >/dev/null"
    terminal.tmux("send-keys", f"cd {daemon.folder}; {writing} | {reading}", "Enter")
    terminal.shows(r"^\[#+\.+\] +[1-9]\d?% .* /dev/fd/3$")


def test_metrics(daemon, client):
    daemon.hc_submit(EXAMPLE)
    names = re.findall(r"^# TYPE .*", daemon.hcd("metrics").stdout, re.M)
    assert names and names == re.findall(r"^# TYPE .*", client.call("metrics"), re.M)


def findings(box, status, **options):
    """What is not well, as "subject: finding; fix"."""
    found = json.loads(box.command("hcd", "doctor", "--json", status=status, **options).stdout)
    return [f"{f['subject']}: {f['finding']}; {f['fix']}" for f in found if f["health"] != "ok"]


def has(lines, pattern):
    return any(re.search(pattern, line) for line in lines)


def test_doctor_runs_a_job_on_each_device(start_daemon):
    daemon = start_daemon(cpus=2)
    text = daemon.hcd("doctor").stdout
    assert re.findall(r"^ok +(cpu\d): .* correctly", text, re.M) == ["cpu0", "cpu1"]
    assert daemon.connect().call("status")["jobs"]["done"] == 2
    daemon.hcd("drain", "cpu1")
    assert has(findings(daemon, 0), "cpu1: .* drained; hcd resume cpu1")


def test_doctor_on_drivers(daemon, tmp_path):
    def with_vendors(status, **env):
        return findings(daemon, status, env={"OCL_ICD_VENDORS": tmp_path, **env})

    assert has(with_vendors(1), rf"ICD file is missing.*echo libpocl.* {tmp_path}/pocl.icd")
    shutil.copytree(daemon.env["OCL_ICD_VENDORS"], tmp_path, dirs_exist_ok=True)
    assert has(with_vendors(1, POCL_DEVICES="none"), "pocl.* has no device")
    (tmp_path / "gone.icd").write_text("libgone.so\n")
    (tmp_path / "other.icd").write_text("libm.so.6\n")
    found = with_vendors(0)
    assert has(found, "gone.icd .* does not load") and has(found, "other.icd .* no OpenCL driver")


def test_doctor_on_sockets(sandbox):
    sandbox.use_drivers({})
    assert has(findings(sandbox, 3), f"does not exist.*; hcd serve --socket {sandbox.socket}")
    sandbox.socket.touch()
    assert has(findings(sandbox, 3), "is not a socket")
    sandbox.socket.unlink()
    socket.create_server(str(sandbox.socket), family=socket.AF_UNIX).close()
    assert has(findings(sandbox, 3), "is stale.*; hcd serve")


def test_doctor_on_permissions(sandbox):
    """Root may open anything, so it asks as another user, with a copy that they can reach."""
    sandbox.use_drivers({})
    as_other = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    program = shutil.copy(BUILD / "bin/hcd", sandbox.folder)
    with socket.create_server(str(sandbox.socket), family=socket.AF_UNIX):
        sandbox.folder.chmod(0o755)
        sandbox.socket.chmod(0o400)
        text = sandbox.command(program, "doctor", status=3, **as_other).stdout
    assert re.search(rf"permission denied: {sandbox.socket} .* mode 400\n +fix: ", text)


def test_doctor_checks_the_product(sandbox):
    sandbox.use_drivers({})
    wrong = {"dtype": "float32", "shape": [24, 24], "data": bytes(24 * 24 * 4)}
    answers = {
        "status": {},
        "devices": [{"id": "gpu0", "state": "ready", "name": "Liar\x1b[2J"}],
        "run": {"outputs": {"c": wrong}},
    }
    code, text = run_on_mock(sandbox, lambda method, _: (answers[method], []), "hcd", "doctor")
    assert code == 1 and "gpu0: Liar?[2J failed a small gemm: it gave 0 in place of" in text
