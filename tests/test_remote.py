"""The tests of the library and of the commands once more, through TCP and through TLS."""

import inspect
import signal

import pytest
import test_commands
import test_library
import test_submit
from harness import Daemon
from test_submit import put  # noqa: F401

ONLY_LOCAL = {"test_finding_the_daemon"}

SCHEMES = [pytest.param("tcp", marks=pytest.mark.full), "tls"]


def borrow(module):
    """A class of the module's tests that use its daemon, with a daemon of their own."""
    members = {
        name: staticmethod(test)
        for name, test in vars(module).items()
        if name.startswith("test_") and name not in ONLY_LOCAL
        if {"daemon", "submit"} & set(inspect.signature(test).parameters)
    }
    return type(module.__name__, (), members)


TestCommands, TestLibrary, TestSubmit = map(borrow, [test_commands, test_library, test_submit])


@pytest.fixture(scope="class", params=SCHEMES)
def module_daemon(request, program_cache):
    with Daemon(cache=program_cache, scheme=request.param) as daemon:
        yield daemon


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_the_daemons_death_raises_no_signal(start_daemon, scheme):
    daemon = start_daemon(scheme=scheme)
    daemon.command(test_library.PROGRAM, "death", env={"HCD_DOOMED_PID": daemon.pid})
    daemon.wait(-signal.SIGKILL)
