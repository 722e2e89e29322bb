"""A balanced search tree, linked by pointers in shared memory, for examples/kernels/tree.cl."""

from typing import Any

import numpy as np

from .arrays import Array, Shared
from .machine import ROOT

SOURCE = (ROOT / "examples/kernels/tree.cl").read_text()
LEFT, RIGHT, KEY, VALUE = range(4)
NODE_BYTES = 32


class Tree:
    """Maps each even number below 2^(levels + 1) to thrice itself. The nodes lie at random."""

    def __init__(self, rng: np.random.Generator, levels: int) -> None:
        ranks = np.arange(1, 1 << levels)
        steps = (ranks & -ranks) >> 1
        places = rng.permutation(len(ranks))
        self.shared = Shared([len(ranks), 4], np.int64)
        self.nodes = self.shared.array
        self.address = self.nodes.ctypes.data

        addresses = self.address + NODE_BYTES * places
        self.nodes[places, LEFT] = np.where(steps, addresses[ranks - steps - 1], 0)
        self.nodes[places, RIGHT] = np.where(steps, addresses[ranks + steps - 1], 0)
        self.nodes[places, KEY] = 2 * ranks
        self.nodes[places, VALUE] = 6 * ranks
        self.root = int(addresses[len(ranks) // 2])
        self.limit = 2 << levels

    def values_of(self, keys: Array) -> Array:
        return np.where((keys % 2 == 0) & (keys > 0) & (keys < self.limit), 3 * keys, -1)

    def search(self, nodes: Any, keys: Any, values: Any, count: int) -> dict[str, Any]:
        """The arguments of the job, over those arrays."""
        return {
            "source": SOURCE,
            "entry": "search",
            "global": [count],
            "params": [
                {"array": nodes, "address": self.address},
                {"dtype": "uint64", "value": self.root},
                {"array": keys},
                {"name": "values", "mode": "out", "array": values},
            ],
        }
