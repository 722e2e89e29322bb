"""libhcd: the C tests in library/ against a real daemon, its exports, and the examples."""

import re
import signal
import subprocess

import pytest
from harness import BUILD, ROOT

PROGRAM = BUILD / "tests/library_test"


@pytest.mark.parametrize("group", ["jobs", "waiting", "threads", "leases"])
def test_group(daemon, group):
    assert "PASSED" in daemon.command(PROGRAM, group).stderr


def test_daemon_death(start_daemon):
    daemon = start_daemon()
    daemon.command(PROGRAM, "death", env={"HCD_DOOMED_PID": daemon.pid})
    daemon.wait(-signal.SIGKILL)


def test_exports_are_exactly_the_header():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "client/include/hcd.h").read_text(), flags=re.S)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "lib/libhcd.so.1"])
    exported = set(re.findall(r" [^A] (\w+)", symbols.decode()))
    assert exported == set(re.findall(r"\b(hcd_\w+)\(", header))


@pytest.mark.parametrize("memory", ["auto", "buffer"])
def test_shared_arrays_example(start_daemon, memory):
    output = start_daemon("--memory", memory).command(BUILD / "examples/shared_arrays").stdout
    assert output == "12870 walks of 16 steps end where they began\n"
