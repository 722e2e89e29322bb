"""When copies on devices are made, kept, evicted and lost, on CPUs made to act as discrete."""

import time
from pathlib import Path

import numpy as np
import pytest
from harness import Ref, Shared, eventually, integers, refused

MIB = 1 << 20
N = 512  # a float32 matrix of this size takes 1 MiB


@pytest.fixture(scope="module", params=["svm", "buffer"])
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon, mode):
    return start_module_daemon("--memory", mode, cpus=2)


def moved(client, op, **keys):
    """Runs a job, and returns the bytes that went up and down for it."""
    explain = client.run(op, explain=True, **{"device": "cpu0", **keys})["explain"]
    return explain["uploaded_bytes"], explain["downloaded_bytes"]


def test_a_matrix_used_twice_is_sent_once(client, mode, rng):
    a, b, c = (client.put(integers(rng, N, N)) for _ in range(3))
    assert moved(client, "gemm", a=a, b=b, c=c) == (2 * MIB, MIB)
    assert moved(client, "gemm", a=b, b=a, c=c, transa="T") == (0, MIB)
    assert moved(client, "gemm", a=a, b=b, c=c, beta=1) == (0, MIB)
    assert moved(client, "gemm", a=a, b=b, c=c, device="cpu1") == (2 * MIB, MIB)
    assert client.call("array.info", a.id)["devices"] == ["cpu0", "cpu1"]
    by_mode = client.devices()["cpu0"]["bytes_by_mode"]
    assert {name for name, size in by_mode.items() if size} == {mode}


def test_a_zero_copy_device_is_sent_nothing(start_daemon, rng):
    client = start_daemon().connect()
    a, b, c = (client.put(integers(rng, N, N)) for _ in range(3))
    assert client.devices()["cpu0"]["memory_mode"] == "zero-copy"
    assert moved(client, "gemm", a=a, b=b, c=c) == (0, 0)


def test_a_descriptor_is_sent_for_each_job(client, rng):
    a, b = Shared((N, N), np.float32), Shared((N, N), np.float32)
    for _ in range(2):
        a.array[...] = integers(rng, N, N)
        assert moved(client, "transpose", a=a, b=b) == (MIB, MIB)
        assert np.array_equal(b.array, a.array.T)


@pytest.mark.parametrize("writer", ["array.write", "lease", "disconnection", "another device"])
def test_a_write_invalidates_copies_and_a_read_does_not(daemon, client, writer, rng):
    shared, new = Shared.of(integers(rng, N, N)), integers(rng, N, N)
    a, b = client.share(shared), client.put(np.zeros((N, N), np.float32))
    client.run("transpose", a=a, b=b, device="cpu0")
    with client.lease(a, "read"):
        assert moved(client, "transpose", a=a, b=b) == (0, MIB)

    if writer == "array.write":
        client.call("array.write", a.id, 0, new.tobytes())
    elif writer == "lease":
        with client.lease(a, "write"):
            shared.array[...] = new
    elif writer == "disconnection":
        with daemon.connect() as other:
            other.call("array.acquire", a.id, {"access": "update"})
            shared.array[...] = new
    else:
        client.run("transpose", a=new.T, b=a, device="cpu1", keep=True)

    assert moved(client, "transpose", a=a, b=b)[0] == MIB
    assert np.array_equal(client.get(b), new.T)


def test_a_write_leaves_copies_of_other_regions_valid(client, rng):
    a = client.put(integers(rng, 2 * N, N))
    top, bottom = (a.view(offset, (N, N), (N, 1)) for offset in (0, N * N))
    for half in top, bottom:
        assert moved(client, "transpose", a=half)[0] == MIB
    client.call("array.write", a.id, MIB, bytes(4))
    assert moved(client, "transpose", a=top)[0] == 0
    assert moved(client, "transpose", a=bottom)[0] > 0


def test_a_kept_output_comes_home_only_when_it_is_read(client, rng):
    values = integers(rng, N, N)
    shared = Shared((N, N), np.float32)
    a, b, c = client.put(values), client.share(shared), client.put(values)
    assert moved(client, "transpose", a=a, b=b, keep=True) == (MIB, 0)
    assert moved(client, "gemm", a=a, b=b, c=c) == (0, MIB)
    assert not shared.array.any()
    with client.lease(b, "read"):
        assert np.array_equal(shared.array, values.T)
    assert np.array_equal(client.get(c), values @ values.T)


def test_removing_an_array_frees_its_copies(start_daemon, mode, rng):
    client = start_daemon("--memory", mode, config="[daemon]\nidle_seconds = 1h").connect()
    a, b = (client.put(integers(rng, N, N)) for _ in range(2))
    client.run("transpose", a=a, b=b, keep=True)
    used = client.devices()["cpu0"]["used_bytes"]
    client.remove(a, b)
    eventually(lambda: client.devices()["cpu0"]["used_bytes"] == used - 2 * MIB)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1184, 1184, 1184), (2048, 2048, 9), (33, 31, 65536)], ids=str
)
def test_a_gemm_streams_through_a_quarter_of_its_size(start_daemon, mode, m, n, k, rng):
    client = start_daemon("--memory", mode, "--device-memory", "4M").connect()
    a, b, c = integers(rng, m, k), integers(rng, k, n), integers(rng, m, n)
    assert a.nbytes + b.nbytes + c.nbytes >= 16 * MIB
    for keep in False, True:
        ref = client.put(c)
        client.run("gemm", a=Shared.of(a), b=client.put(b), c=ref, beta=2, keep=keep)
        assert np.array_equal(client.get(ref), a @ b + 2 * c)
    assert 0 < client.devices()["cpu0"]["peak_bytes"] <= 4 * MIB


@pytest.mark.parametrize("shape", [(2048, 2048), (1201, 3499)], ids=str)
def test_a_transpose_streams_in_place(start_daemon, mode, shape, rng):
    client = start_daemon("--memory", mode, "--device-memory", "4M").connect()
    values = rng.random(shape, np.float32)
    a = client.put(values)
    client.run("transpose", a=a, in_place=True)
    assert np.array_equal(client.get(a), values.T)
    assert 0 < client.devices()["cpu0"]["peak_bytes"] <= 4 * MIB


def test_the_least_recently_used_copy_is_evicted(start_daemon, mode, rng):
    client = start_daemon("--memory", mode, "--device-memory", "16M").connect()
    favourite, out, *others = (client.put(integers(rng, N, N)) for _ in range(22))
    client.run("transpose", a=favourite, b=out)
    for other in others:
        assert moved(client, "transpose", a=other, b=out)[0] == MIB
        assert moved(client, "transpose", a=favourite, b=out)[0] == 0
    assert moved(client, "transpose", a=others[-1], b=out)[0] == 0
    assert moved(client, "transpose", a=others[0], b=out)[0] == MIB
    device = client.devices()["cpu0"]
    assert device["evictions"] >= 6
    assert device["peak_bytes"] <= 16 * MIB


def test_kept_outputs_make_way_for_a_large_job_and_survive(start_daemon, mode, rng):
    """The large job needs the memory that the kept arrays hold, and later small jobs need them."""
    client = start_daemon("--memory", mode, "--device-memory", "8M").connect()
    inputs = [integers(rng, N, N) for _ in range(12)]
    kept = [Ref(client.run("transpose", a=a, keep=True)["outputs"]["b"]["ref"]) for a in inputs]
    values = integers(rng, 1024, 1024)
    large = client.start("gemm", a=Shared.of(values), b=Shared.of(values))
    small = [client.start("transpose", a=ref) for ref in kept]
    for msgid, a in zip(small, inputs, strict=True):
        assert np.array_equal(client.output(client.result(msgid), "b"), a)
    assert np.array_equal(client.output(client.result(large), "c"), values @ values)
    assert client.devices()["cpu0"]["peak_bytes"] <= 8 * MIB


def test_an_only_copy_dies_with_its_worker_and_is_never_stale(start_daemon, mode, rng):
    daemon = start_daemon("--memory", mode)
    client = daemon.connect()
    values = integers(rng, N, N)
    a, b = client.put(values), client.put(values)
    client.run("transpose", a=a, b=b, keep=True)
    daemon.kill_worker("cpu0")
    eventually(lambda: client.devices()["cpu0"]["last_failure"])
    with refused("data_lost"):
        client.get(b)
    with refused("data_lost"):
        client.run("transpose", a=b)
    client.run("transpose", a=a, b=b)
    assert np.array_equal(client.get(b), values.T)


def context_switches(*pids):
    statuses = [path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/status")]
    return [line for path in statuses for line in path.read_text().splitlines() if "ctxt" in line]


def test_an_idle_daemon_gives_memory_back_and_sleeps(start_daemon, mode, rng):
    daemon = start_daemon("--memory", mode, config="[daemon]\nidle_seconds = 1")
    client = daemon.connect()
    values = integers(rng, N, N)
    a, c = client.put(values), client.put(values)
    client.run("gemm", a=a, b=a, c=c, keep=True)
    assert client.devices()["cpu0"]["peak_bytes"] >= 2 * MIB

    def holds_nothing():
        device = client.devices()["cpu0"]
        return not device["used_bytes"] and not any(device["bytes_by_mode"].values())

    eventually(holds_nothing, "the device's memory to be given back")
    assert np.array_equal(client.get(c), values @ values)
    pids = daemon.pid, client.devices()["cpu0"]["pid"]

    def sleeps():
        before = context_switches(*pids)
        time.sleep(1)
        return context_switches(*pids) == before

    eventually(sleeps, "a second in which no thread wakes")


def test_an_output_past_host_memory_is_refused_with_the_numbers(start_daemon):
    client = start_daemon("--host-memory", "64M").connect()
    column = np.ones((8192, 1), np.float32)
    with refused("out_of_memory", "256.0 MiB", "64.0 MiB"):
        client.run("gemm", a=column, b=column, transb="T")
    assert client.run("gemm", a=column, b=column, transa="T")["outputs"]["c"] == 8192


def test_svm_leaves_host_memory_for_arrays(start_daemon, rng):
    client = start_daemon("--memory", "svm", "--host-memory", "64M").connect()
    values = integers(rng, 2048, 2560)
    a, b = client.put(values), client.put(np.zeros_like(values.T))
    client.run("transpose", a=a, b=b)
    assert np.array_equal(client.get(b), values.T)
    assert client.call("status")["memory"]["host_bytes"] <= 64 * MIB
    assert client.run("transpose", a=values[:8, :8])["state"] == "done"
