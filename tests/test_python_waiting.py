"""The Python package while it waits: futures, threads, Ctrl-C, forks and a daemon that goes."""

import asyncio
import concurrent.futures
import contextlib
import os
import signal
import sys
import threading

import numpy as np
import pytest
from harness import eventually
from package import blocking, hcd, script_variables

ONES = np.ones((4, 4), np.float32)


@pytest.fixture
def shared(connection):
    return connection.array(ONES)


def count_queued(client):
    return client.call("status")["jobs"]["queued"]


def test_futures_end_in_any_order(connection, client, shared):
    with blocking(client, shared):
        late = connection.futures.gemm(shared, ONES)
        early = [connection.futures.gemm(ONES, ONES, alpha=i) for i in range(200)]
        assert not concurrent.futures.wait(early, 60).not_done
        assert [future.result()[0, 0] for future in early] == list(range(0, 800, 4))
        assert late.progress().state == "queued"
        with pytest.raises(TimeoutError):
            late.result(0.01)
    assert late.result()[0, 0] == 4 and late.progress() == ("done", 1, "") and not late.cancel()
    eventually(lambda: "hcd-futures" not in [each.name for each in threading.enumerate()])


def test_a_future_copies_its_inputs_and_holds_its_outputs(connection, client, shared):
    factor = ONES.copy()
    with blocking(client, shared):
        future = connection.futures.gemm(shared, factor, np.zeros((4, 4), "f4"))
        factor[...] = 0
    assert (future.result() == 4).all()


def test_a_future_fails(connection):
    future = connection.futures.gemm(ONES, ONES[:3])
    assert isinstance(future.exception(), hcd.BadShape) and future.progress().state == "failed"


def test_cancelling(connection, client, shared):
    with blocking(client, shared):
        mine, anothers = (connection.futures.gemm(shared, ONES) for _ in range(2))
        assert mine.cancel() and mine.cancelled() and mine.cancel()
        client.call("cancel", client.call("jobs", {"state": "queued"})[0]["id"])
        assert not concurrent.futures.wait([mine, anothers], 60).not_done
        assert anothers.cancelled() and count_queued(client) == 0


def test_cancels_race_with_completion(connection):
    for _ in range(300):
        future = connection.futures.gemm(ONES, ONES)
        assert future.cancelled() if future.cancel() else future.result()[0, 0] == 4


def test_asyncio_and_callbacks(connection):
    async def product():
        return await asyncio.wrap_future(connection.futures.gemm(ONES, ONES))

    chained = concurrent.futures.Future()
    connection.futures.gemm(ONES, ONES).add_done_callback(
        lambda first: chained.set_result(connection.gemm(first.result(), ONES))
    )
    assert asyncio.run(product())[0, 0] == 4 and chained.result(60)[0, 0] == 16


def test_threads_share_a_connection(connection):
    def product(i):
        if i % 2:
            return connection.futures.gemm(ONES, ONES, alpha=i).result()[0, 0]
        return connection.gemm(connection.array(ONES), ONES, alpha=i)[0, 0]

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        assert list(pool.map(product, range(300))) == list(range(0, 1200, 4))


def test_python_runs_while_a_thread_waits_until_the_close(connection, client, shared):
    named = connection.array(ONES, "held")
    with concurrent.futures.ThreadPoolExecutor(2) as pool, blocking(client, named):
        waits = [pool.submit(np.asarray, named), pool.submit(connection.gemm, named, ONES)]
        waits.append(connection.futures.gemm(named, ONES))
        eventually(lambda: count_queued(client) == 2)
        connection.close()
        assert all(isinstance(each.exception(60), hcd.Disconnected) for each in waits)
    client.call("array.remove", "held")


def test_a_daemon_that_dies(start_daemon):
    daemon = start_daemon()
    connection = hcd.connect(daemon.socket, name="mourner")
    assert "mourner" in [each["name"] for each in connection.status()["clients"]]
    array = connection.array(ONES)
    with pytest.raises(hcd.Disconnected), array.write():
        future = connection.futures.gemm(array, ONES)
        daemon.kill()
    assert isinstance(future.exception(60), hcd.Disconnected) and not future.cancel()
    with pytest.raises(ConnectionError, match="lost the daemon"):
        connection.futures.gemm(ONES, ONES)


@contextlib.contextmanager
def interrupted():
    """What the block waits for must never come."""
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.join()
        signal.signal(signal.SIGINT, handler)


def test_ctrl_c_cancels_the_job(connection, client, shared):
    with blocking(client, shared):
        with interrupted():
            connection.gemm(ONES, ONES, shared)
        eventually(lambda: count_queued(client) == 0)
    np.testing.assert_array_equal(shared, ONES)


def test_ctrl_c_gives_back_a_lease(connection, client, shared):
    with blocking(client, shared), interrupted(), shared.write():
        pass
    assert (shared @ ONES)[0, 0] == 4


@contextlib.contextmanager
def stopped(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def test_ctrl_c_with_a_daemon_that_hangs(connection, daemon):
    futures, factor = [], np.ones((4, 4096), np.float32)
    with stopped(daemon):
        for wait in lambda: hcd.connect(daemon.socket), lambda: connection.zeros(4):
            with interrupted():
                wait()
        with interrupted():
            for _ in range(10_000):
                futures.append(connection.futures.gemm(factor, factor.T))
    assert all(future.result(60)[0, 0] == 4096 for future in futures)
    connection.status()
    assert connection.request("array.list") == []


def test_a_signal_handler_may_use_the_connection(connection, client, shared):
    with contextlib.ExitStack() as stack:
        stack.enter_context(blocking(client, shared))
        handler = signal.signal(signal.SIGUSR1, lambda *_: (connection.status(), stack.close()))
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGUSR1]).start()
        assert connection.gemm(shared, ONES)[0, 0] == 4
    signal.signal(signal.SIGUSR1, handler)


FORK_AND_LEAVE = """
import os, hcd, numpy
connection = hcd.connect()
array = connection.array(numpy.ones((4, 4), "f4"))
if os.fork() == 0:
    try:
        array @ array
    except hcd.Disconnected as error:
        print(error, hcd.connect().devices()[0]["id"])
    raise SystemExit
print(os.wait()[1], (array @ array)[0, 0])
lease = array.write()
lease.__enter__()
pending = connection.futures.gemm(array, array)
"""


def test_a_fork_and_an_untidy_exit(daemon):
    done = daemon.command(sys.executable, "-c", FORK_AND_LEAVE, env=script_variables())
    assert done.stdout.endswith("connect again after fork cpu0\n0 4.0\n") and not done.stderr
