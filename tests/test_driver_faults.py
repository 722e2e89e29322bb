"""Drivers that fail, hang and dawdle, through the daemon. See tools/faulty_opencl.c."""

import itertools
import mmap
import os
import shutil
import signal
import struct

import numpy as np
import pytest
import scipy.sparse
from harness import BUILD, RpcError, eventually, integers
from harness.arrays import csr

ONCE, PROCESS, DEVICE, SLEEP, SPIN = range(5)
ALLOCATION_FAILURE, OUT_OF_RESOURCES = -4, -5
NEVER = 1 << 60
IMPATIENT = "[daemon]\nhang_timeout = 0.3\n"


class FaultyDriver:
    """A daemon whose workers obey a plan."""

    PLAN = struct.Struct("qqq64s")

    def __init__(self, daemon):
        daemon.programs = daemon.folder / "bin"
        daemon.programs.mkdir()
        shutil.copy(BUILD / "bin/hcd", daemon.programs)
        shutil.copy(BUILD / "tests/faulty-worker", daemon.programs / "hcd-worker")
        with (daemon.programs / "faults").open("w+b") as file:
            file.truncate(self.PLAN.size)
            self.plan = mmap.mmap(file.fileno(), 0)
        self.clear()
        daemon.workers_may_fail = True
        self.daemon = daemon.start()
        self.client = daemon.connect()

    def set(self, nth, fault, amount=OUT_OF_RESOURCES):
        self.plan[8:] = self.PLAN.pack(nth, fault, amount, b"")[8:]
        memoryview(self.plan).cast("q")[0] = nth  # in one write, since workers may be counting

    def clear(self):
        """Returns the name of the call that went wrong, if one did."""
        victim = self.PLAN.unpack(self.plan)[3].rstrip(b"\0").decode()
        self.set(NEVER, ONCE)
        return victim

    def device(self, name="cpu0"):
        return self.client.devices()[name]


@pytest.fixture
def start_faulty(start_daemon):
    return lambda *flags, **options: FaultyDriver(start_daemon(*flags, started=False, **options))


def gemm(client, rng, **keys):
    a, b = integers(rng, 150, 130), integers(rng, 130, 140)
    assert np.array_equal(client.run("gemm", a=a, b=b, **keys)["outputs"]["c"], a @ b)


def axpy(client, rng):
    """In place, so that a task which ran twice would show."""
    x, y = integers(rng, 50000), integers(rng, 50000)
    kept = client.put(y)
    client.run("axpy", alpha=2, x=x, y=kept)
    assert np.array_equal(client.get(kept), 2 * x + y)


def spmv(client, rng):
    a = scipy.sparse.csr_matrix(integers(rng, 60, 50) // 5)
    x = integers(rng, 50)
    assert np.array_equal(client.run("spmv", a=csr(a), x=x)["outputs"]["y"], a @ x)


def sweep(faults, work, rng, fault, status, before=lambda: None):
    """Fails each call of the work in turn. Returns those calls, and the errors that came of it."""
    victims, errors = [], []
    work(faults.client, rng)
    for nth in itertools.count(1):
        before()
        faults.set(nth, fault, status)
        try:
            work(faults.client, rng)
        except RpcError as error:
            errors.append(error)
        if not (victim := faults.clear()):
            break
        victims.append(victim)
        gemm(faults.client, rng)  # which may be the first to notice, and can run again
        work(faults.client, rng)  # nothing lingers
    assert "clEnqueueNDRangeKernel" in victims
    for error in errors:
        assert error.code in ("device_failed", "out_of_memory", "data_lost"), error
    return victims, errors


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("mode", "fault", "status"),
    [
        ("buffer", ONCE, OUT_OF_RESOURCES),
        full("buffer", PROCESS, OUT_OF_RESOURCES),
        full("svm", ONCE, ALLOCATION_FAILURE),
        full("auto", ONCE, ALLOCATION_FAILURE),
        full("auto", PROCESS, OUT_OF_RESOURCES),
    ],
)
def test_a_product_survives_the_failure_of_any_call(start_faulty, rng, mode, fault, status):
    faults = start_faulty(config=f"[daemon]\nmemory = {mode}\n")
    _, errors = sweep(faults, gemm, rng, fault, status)
    assert not errors


@pytest.mark.full
@pytest.mark.parametrize("mode", ["auto", "buffer"])
@pytest.mark.parametrize("fault", [ONCE, PROCESS])
@pytest.mark.parametrize("work", [axpy, spmv])
def test_other_work_is_right_or_says_that_it_failed(start_faulty, rng, work, fault, mode):
    sweep(start_faulty(config=f"[daemon]\nmemory = {mode}\n"), work, rng, fault, OUT_OF_RESOURCES)


@pytest.mark.full
def test_a_worker_survives_the_failure_of_any_call_while_it_starts(start_faulty, rng):
    faults = start_faulty()

    def resume_and_multiply(client, rng):
        client.call("resume", "cpu0")
        gemm(client, rng)

    victims, errors = sweep(
        faults,
        resume_and_multiply,
        rng,
        ONCE,
        OUT_OF_RESOURCES,
        before=lambda: faults.client.call("drain", "cpu0"),
    )
    assert {"clCreateContext", "clBuildProgram", "clCreateKernel"} <= set(victims)
    assert not errors


@pytest.mark.parametrize("nth", [1, *(full(nth) for nth in range(2, 12))])
@pytest.mark.parametrize("status", [OUT_OF_RESOURCES, full(ALLOCATION_FAILURE)])
def test_a_failing_device_is_taken_out_and_probed_again(start_faulty, rng, nth, status):
    faults = start_faulty()
    gemm(faults.client, rng)
    faults.set(nth, DEVICE, status)
    with pytest.raises(RpcError, match=r"CL_[A-Z_]+|no longer lists"):
        gemm(faults.client, rng)
    eventually(lambda: faults.device()["state"] == "failing")
    faults.clear()
    eventually(lambda: "is up" in faults.daemon.log.splitlines()[-1])
    gemm(faults.client, rng)
    assert faults.device()["state"] == "ready"


@pytest.mark.parametrize("work", [gemm, spmv])
@pytest.mark.parametrize("is_built", [full(False), True])
def test_a_call_that_never_returns_costs_only_time(start_faulty, rng, work, is_built):
    faults = start_faulty(config=IMPATIENT)
    if is_built:
        work(faults.client, rng)
    faults.set(2, SLEEP)
    work(faults.client, rng)
    assert faults.device()["restarts"] == 1
    assert "hung: it did nothing" in faults.device()["last_failure"]


def test_a_stopped_workers_job_runs_elsewhere(start_faulty, rng):
    faults = start_faulty(config=IMPATIENT, cpus=2)
    os.kill(faults.device("cpu0")["pid"], signal.SIGSTOP)
    gemm(faults.client, rng, device="all")
    assert "hung: it was stopped" in faults.device("cpu0")["last_failure"]
    gemm(faults.client, rng, device="cpu0")
    assert faults.device("cpu1")["restarts"] == 0


def test_a_slow_worker_is_left_alone(start_faulty, rng):
    faults = start_faulty(config=IMPATIENT)
    gemm(faults.client, rng)
    faults.set(2, SPIN, 1500)
    gemm(faults.client, rng)
    assert faults.clear()
    assert faults.device()["restarts"] == 0


@pytest.mark.full
def test_but_not_for_ever(start_faulty, rng):
    faults = start_faulty(config=IMPATIENT)
    gemm(faults.client, rng)
    faults.set(2, SPIN, 1000 * 1000)
    gemm(faults.client, rng)
    assert "hung: it was busy" in faults.device()["last_failure"]
