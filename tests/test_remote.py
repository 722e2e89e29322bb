"""The tests of the library, the commands and the drop-in once more, through TCP and TLS."""

import inspect
import signal
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import test_commands
import test_dropin
import test_kernel
import test_language_examples
import test_library
import test_submit
import test_submit_blas
import test_submit_sparse
import test_sweeps
import test_watching
from harness import Daemon
from test_dropin import python, wheels  # noqa: F401
from test_language_examples import load  # noqa: F401
from test_submit import put  # noqa: F401
from test_sweeps import hcd  # noqa: F401
from test_watching import terminal  # noqa: F401

ONLY_LOCAL = {"test_finding_the_daemon", "test_doctor_on_drivers"}
SCHEMES = [pytest.param("tcp", marks=pytest.mark.full), "tls"]


def borrow(module, *marks):
    """A class of the module's tests that use its daemon, with a daemon of their own."""
    members = {
        name: staticmethod(test)
        for name, test in vars(module).items()
        if name.startswith("test_") and name not in ONLY_LOCAL and inspect.isfunction(test)
        if {"daemon", "submit"} & set(inspect.signature(test).parameters)
    }
    return type(module.__name__, (), members | {"pytestmark": list(marks)})


TestCommands = borrow(test_commands)
TestLibrary = borrow(test_library)
TestSweeps = borrow(test_sweeps)
TestSubmit = borrow(test_submit, pytest.mark.full)
TestSubmitBlas = borrow(test_submit_blas, pytest.mark.full)
TestSubmitSparse = borrow(test_submit_sparse, pytest.mark.full)
TestKernel = borrow(test_kernel, pytest.mark.full)
TestLanguage = borrow(test_language_examples, pytest.mark.full)
TestWatching = borrow(test_watching, pytest.mark.full)
TestDropIn = borrow(test_dropin, pytest.mark.full)


@pytest.fixture(scope="class", params=SCHEMES)
def module_daemon(request, program_cache):
    with Daemon(cache=program_cache, scheme=request.param) as daemon:
        yield daemon


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_the_daemons_death_raises_no_signal(start_daemon, scheme):
    daemon = start_daemon(scheme=scheme)
    daemon.command(test_library.PROGRAM, "death", env={"HCD_DOOMED_PID": daemon.pid})
    daemon.wait(-signal.SIGKILL)


class TestProcedures:
    @pytest.fixture(params=["attached", "stored"])
    def how(self, request):
        return ["--key", request.node.name] if request.param == "stored" else []

    def test_a_sparse_array(self, daemon, submit, how, rng):
        a, x = scipy.sparse.random(300, 300, 0.2, random_state=1), rng.random(300)
        scipy.io.mmwrite("a.mtx", a, precision=17)
        np.save("x.npy", x)
        daemon.hcd("put", Path("a.mtx").resolve(), "--name", "a", "--persist", "--replace")
        submit("spmv", "@a", "x.npy", "-o", "y.npy", *how)
        assert np.allclose(np.load("y.npy"), a @ x)

    @pytest.mark.full
    def test_outputs_whose_size_is_known_late(self, submit, how):
        words = [f"w{number}" for number in range(50_000)]
        Path("book.txt").write_text(" ".join(words * 2))
        submit("mapreduce", "wordcount", "book.txt", "-o", "n.tsv", *how)
        assert Path("n.tsv").read_text().splitlines() == [f"{word}\t2" for word in sorted(words)]
