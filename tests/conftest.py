"""Fixtures for the end-to-end tests, which run the programs in $HCD_BUILD (default: build/)."""

import contextlib
import functools
import importlib
import os
import signal
import zlib
from pathlib import Path

import numpy as np
import pytest
from conformance import Target
from harness import Daemon, Sandbox, oclgrind_library
from mapreduce_sites import site, site_daemons  # noqa: F401

TEST_SECONDS = 240
FULL_TEST_SECONDS = 1800


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long and the large tests")


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="needs --full"))


@pytest.fixture(autouse=True)
def time_limit(request):
    seconds = FULL_TEST_SECONDS if request.node.get_closest_marker("full") else TEST_SECONDS
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.fixture(scope="session")
def program_cache(tmp_path_factory):
    """One folder of built programs for the whole run, or $HCD_TEST_CACHE to outlast it."""
    if "HCD_TEST_CACHE" in os.environ:
        return Path(os.environ["HCD_TEST_CACHE"]).resolve()
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "programs"


@contextlib.contextmanager
def daemon_starter(cache):
    with contextlib.ExitStack() as stack:

        def start(*flags, started=True, **options):
            if options.get("oclgrind") and not oclgrind_library():
                pytest.skip("Oclgrind is not installed")
            daemon = Daemon(*flags, **{"cache": cache, **options})
            stack.callback(daemon.close)
            return daemon.start() if started else daemon

        yield start


@pytest.fixture
def start_daemon(program_cache):
    """Starts daemons for this test, with Daemon's arguments. `cache=None` gives a cold cache."""
    with daemon_starter(program_cache) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_daemon(program_cache):
    """The same, for daemons that last until the module's end."""
    with daemon_starter(program_cache) as start:
        yield start


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon()


@pytest.fixture
def daemon(module_daemon):
    """A default daemon that the module's tests share. To stop or harm one, use start_daemon."""
    yield module_daemon
    module_daemon.check()


@pytest.fixture
def client(daemon):
    with daemon.connect() as connection:
        yield connection


@pytest.fixture
def submit(daemon, tmp_path, monkeypatch):
    """Runs hc-submit in an empty folder, which is the test's too."""
    monkeypatch.chdir(tmp_path)
    return lambda *words, **options: daemon.hc_submit(*words, cwd=tmp_path, **options)


@pytest.fixture
def drained(start_daemon):
    """A daemon whose jobs stay queued until its device is resumed."""
    daemon = start_daemon()
    daemon.connect().call("drain", "cpu0")
    return daemon


@pytest.fixture
def connection(daemon):
    """Through the Python package, for modules that import `package`."""
    with importlib.import_module("package").hcd.connect(daemon.socket) as opened:
        yield opened


@pytest.fixture
def sandbox():
    """For running commands with no daemon."""
    with contextlib.closing(Sandbox()) as box:
        yield box


@pytest.fixture
def rng(request):
    """Seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def test_data():
    """The folder of public data files that $HCD_TEST_DATA names."""
    if not os.environ.get("HCD_TEST_DATA"):
        pytest.skip("HCD_TEST_DATA is not set")
    return Path(os.environ["HCD_TEST_DATA"]).resolve()


# A test that takes `target` runs on every device that is present, in each of its memory modes.


def daemon_options(device, mode="auto"):
    is_simulated = "Oclgrind" in device["platform"]
    config = f"[device {device['id']}]\nmemory = {mode}\n"
    config += "doubles = no\n" if is_simulated else ""
    if device["class"] == "cpu" and mode == "buffer":
        config += "memory_limit = 4G\n"  # its copies come out of the same memory as the arrays
    return {"all_drivers": True, "oclgrind": is_simulated, "config": config}


@functools.cache
def devices_and_modes():
    with Daemon(all_drivers=True, oclgrind=bool(oclgrind_library())) as daemon:
        devices = daemon.connect().call("devices")
    return [
        pytest.param((device, mode), id=f"{device['id']}-{mode}")
        for device in devices
        for mode in sorted(
            {device["memory_mode"], "buffer"} | ({"svm"} if device["svm"] else set())
        )
    ]


def pytest_generate_tests(metafunc):
    if "served" in metafunc.fixturenames:
        metafunc.parametrize("served", devices_and_modes(), indirect=True, scope="module")


@pytest.fixture(scope="module")
def served(request, program_cache):
    device, mode = request.param
    options = daemon_options(device, "auto" if mode == device["memory_mode"] else mode)
    with Daemon(cache=program_cache, **options) as daemon:
        described = daemon.connect().devices()[device["id"]]
        assert described["memory_mode"] == mode
        yield daemon, described | {"is_default_mode": mode == device["memory_mode"]}


@pytest.fixture
def target(served):
    daemon, device = served
    with daemon.connect() as client:
        yield Target(client, device)
    daemon.check()
