"""Searching a tree through a client's own pointers, against flattening it first."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Shared, job
from harness.tree import Tree

from .report import Row, duration
from .rig import Rig, Suite, pipeline, race

FLAT_SOURCE = (Path(__file__).parent / "programs/flat_tree.cl").read_text()
NODES = 1 << 22
QUERIES = (1 << 16, 1 << 22)


def tree_search(rig: Rig, kind: str) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    client = daemon.connect()
    tree = Tree(rig.rng, rig.size(NODES).bit_length() - 1)
    count = len(tree.nodes)
    flat = Shared([count, 3], np.int64)
    flatten = rig.program(daemon, "flatten", count, tree.shared, flat, tree.address, tree.root)

    for queries in map(rig.size, QUERIES):
        keys = Shared.of(rig.rng.integers(0, tree.limit, queries))
        values = [Shared([queries], np.int64) for _ in range(2)]
        arguments = tree.search(tree.shared, keys, values[0], queries)
        output = {"name": "values", "mode": "out", "array": values[1]}
        params = [{"array": flat}, {"dtype": "int32", "value": 0}, {"array": keys}, output]
        jobs = [
            job("kernel", device=device["id"], **each)
            for each in (arguments, arguments | {"source": FLAT_SOURCE, "params": params})
        ]
        copying, shared, searching = race(
            flatten, *(pipeline(client, each) for each in jobs), count=1
        )
        assert all(np.array_equal(each.array, tree.values_of(keys.array)) for each in values)
        yield Row(
            f"{device['id']}, {queries:,} searches of a tree of {count:,} nodes, by its pointers",
            shared * 1e3,
            "ms",
            peer=(flatten.description, (copying + searching) * 1e3),
            notes=f"flattening {duration(copying)}, and the job on the copy {duration(searching)}",
        )


SUITES: dict[str, Suite] = {
    "cpu-tree": partial(tree_search, kind="cpu"),
    "gpu-tree": partial(tree_search, kind="gpu"),
}
