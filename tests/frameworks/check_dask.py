"""hcd.dask on two nodes, each a daemon and a worker process. test_python_builds.py runs these."""

import collections
import contextlib
import sys
import time
from dataclasses import dataclass
from subprocess import Popen

import dask.array
import dask.bag
import distributed
import numpy as np
import pytest
from harness import Daemon, eventually, integers
from package import hcd, run_manual, script_variables

import hcd.dask  # isort: skip

LARGEST = """
#pragma hcd input rows
#pragma hcd key int64
#pragma hcd value int64
#pragma hcd param base int64

void map(hcd_emitter *out, hcd_row row)
{
    hcd_emit(out, row.data[0] + hcd_param(out, base), row.data[1]);
}

long combine(long a, long b) { return max(a, b); }
"""


@dataclass
class Node:
    daemon: Daemon
    worker: Popen

    def count_done(self):
        return self.daemon.connect().call("status")["jobs"]["done"]


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as local, local.get_client() as client:
        yield client


@pytest.fixture
def nodes(cluster, start_daemon):
    """Each worker finds its daemon by its environment. One joins after the plugin."""

    def join(name):
        daemon = start_daemon(cpus=1)
        flags = f"--name {name} --nthreads 2 --host 127.0.0.1 --no-nanny --no-dashboard".split()
        flags += ["--dashboard-address", "127.0.0.1:0"]
        command = "-m", "dask", "worker", cluster.scheduler.address, *flags
        worker = stack.enter_context(daemon.popen(sys.executable, *command, env=script_variables()))
        stack.callback(worker.kill)
        cluster.wait_for_workers(name + 1, 120)
        return Node(daemon, worker)

    with contextlib.ExitStack() as stack:
        first = join(0)
        cluster.register_plugin(hcd.dask.Plugin())
        yield [first, join(1)]


def test_each_worker_has_its_own_daemon(nodes):
    for name, node in enumerate(nodes):
        clients = node.daemon.connect().call("status")["clients"]
        assert [each["pid"] for each in clients if each["name"] == f"dask {name}"] == [
            node.worker.pid
        ]


def test_an_address_for_each_worker(cluster, nodes, sandbox):
    crossed = {"0": nodes[1].daemon.socket, "1": nodes[0].daemon.socket}
    cluster.register_plugin(hcd.dask.Plugin(lambda worker: crossed[str(worker.name)]))
    status = cluster.submit(hcd.dask.run, hcd.Connection.status, workers=[0]).result()
    assert status["pid"] == nodes[1].daemon.pid
    with pytest.raises(hcd.NoDaemon, match="hcd serve"):
        cluster.register_plugin(hcd.dask.Plugin(sandbox.socket))


def test_ragged_blocks_and_mixed_types(nodes, rng):
    a, b = integers(rng, 301, 203), integers(rng, 203, 157)
    for right in b, b.astype(np.int64):
        blocks = dask.array.from_array(a, (100, 64)), dask.array.from_array(right, (50, 70))
        np.testing.assert_array_equal(hcd.dask.matmul(*blocks).compute(), a @ right, strict=True)
    assert all(node.count_done() for node in nodes)
    with pytest.raises(ValueError, match="k×n"):
        hcd.dask.matmul(a, a)
    with pytest.raises(hcd.Error, match="gpu7"):
        hcd.dask.matmul(a, b, device="gpu7").compute()


def test_programs_over_rows(nodes, rng):
    rows = rng.integers(-20, 20, (3000, 2))
    blocks = dask.array.from_array(rows, (250, 1))
    largest = hcd.dask.mapreduce(LARGEST, blocks, combine=max, params={"base": 100}).compute()
    keys = np.unique(rows[:, 0])
    assert list(largest.items()) == [(k + 100, rows[rows[:, 0] == k, 1].max()) for k in keys]

    bins = {"bins": 4, "low": -20, "high": 20}
    counts, edges = np.histogram(rows, 4, (-20, 20))
    histogram = hcd.dask.mapreduce("histogram", blocks, params=bins).compute()
    assert histogram == dict(zip(edges[:-1], counts, strict=True))
    with pytest.raises(ValueError, match="low and high"):
        hcd.dask.mapreduce("histogram", blocks)
    with pytest.raises(ValueError, match="needs combine"):
        hcd.dask.mapreduce(LARGEST, blocks)


def computation(kind, rng):
    """Its inputs take their time. Gives it with its right result."""

    def slowly(part):
        time.sleep(0.05)
        return part

    if kind == "product":
        a, b = integers(rng, 2, 600, 600)
        blocks = (dask.array.from_array(each, 100).map_blocks(slowly) for each in (a, b))
        return hcd.dask.matmul(*blocks), a @ b
    lines = [" ".join(f"w{i}" for i in line) for line in rng.zipf(1.5, (3000, 20))]
    bag = dask.bag.from_sequence(lines, npartitions=100).map_partitions(slowly)
    counts = collections.Counter(" ".join(lines).encode().split())
    return hcd.dask.mapreduce("wordcount", bag), dict(counts)


@pytest.mark.parametrize("victim", ["worker", "daemon", "worker and daemon"])
@pytest.mark.parametrize("kind", ["product", "wordcount"])
def test_a_death_in_mid_run(cluster, nodes, rng, kind, victim):
    lazy, expected = computation(kind, rng)
    future = cluster.compute(lazy)
    eventually(lambda: all(node.count_done() >= 5 for node in nodes), "both nodes to work")
    if "worker" in victim:
        nodes[0].worker.kill()
    if "daemon" in victim:
        nodes[0].daemon.kill()
    at_the_death = nodes[1].count_done()
    np.testing.assert_equal(future.result(200), expected)
    assert nodes[1].count_done() > at_the_death


def test_no_daemon_is_left_and_then_one_returns(nodes):
    ones = dask.array.ones((8, 8), chunks=4)
    for node in nodes:
        node.daemon.kill()
    with pytest.raises(hcd.NoDaemon):
        hcd.dask.matmul(ones, ones).compute()
    nodes[0].daemon.start()
    assert (hcd.dask.matmul(ones, ones).compute() == 8).all()


def test_the_manual(daemon, monkeypatch):
    monkeypatch.setenv("HCD_SOCKET", str(daemon.socket))
    run_manual("Dask")
