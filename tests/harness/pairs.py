"""MapReduce jobs: the devices that they are tested on, and their results as lists of pairs."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array, Shared
from .rpc import Client

Pairs = list[tuple[Any, Any]]

INLINE_BYTES = 1 << 20
SMALL = ("--memory", "buffer", "--device-memory", "4M")
AS_GPU = "[device pthread]\nclass = gpu\nmemory = buffer\n"


@dataclass(frozen=True)
class Setting:
    """A daemon's options, the job's `device`, and about how much input makes a fair test there."""

    device: str
    size: int
    options: dict[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()


SETTINGS = {
    "cpu": Setting("cpu0", 1 << 20),
    "streamed": Setting("cpu0", 2 << 20, {}, SMALL),
    "split": Setting("all", 1 << 20, {"cpus": 2}),
    "shaped": Setting("gpu0", 1 << 20, {"config": AS_GPU}),
    "shaped-streamed": Setting("gpu0", 1 << 20, {"config": AS_GPU}, SMALL),
    "mixed": Setting("all", 1 << 20, {"config": AS_GPU, "env": {"POCL_DEVICES": "pthread basic"}}),
    "simulated": Setting("dsp0", 6 << 10, {"oclgrind": True}),
    "gpu": Setting("gpu0", 4 << 20, {"all_drivers": True}),
    "gpu-streamed": Setting("gpu0", 2 << 20, {"all_drivers": True}, SMALL),
}


def as_array(data: bytes | Array) -> Array | Shared:
    array = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
    return array if array.nbytes < INLINE_BYTES else Shared.of(array)


def cut(items: Any, offsets: Array) -> list[Any]:
    assert (offsets[0], offsets[-1]) == (0, len(items))
    return [items[begin:end] for begin, end in itertools.pairwise(offsets.tolist())]


def pairs_of(outputs: dict[str, Any]) -> Pairs:
    """Text is bytes, an array a list, and a group a list of those."""
    keys, values = (
        cut(outputs[f"{name}s"].tobytes(), outputs[f"{name}_offsets"])
        if f"{name}_offsets" in outputs
        else outputs[f"{name}s"].tolist()
        for name in ("key", "value")
    )
    if "group_offsets" in outputs:
        values = cut(values, outputs["group_offsets"])
    return list(zip(keys, values, strict=True))


def fetch(client: Client, result: dict[str, Any]) -> dict[str, Any]:
    return {
        name: client.output(result, name) if isinstance(output, dict) else output
        for name, output in result["outputs"].items()
    }


@dataclass
class Site:
    """A client of a daemon in one of the SETTINGS."""

    client: Client
    device: str
    size: int
    devices_used: int = 0

    def outputs(self, program: str, *inputs: Any, **params: Any) -> dict[str, Any]:
        """`program` is an application's name, or a source."""
        result = self.client.run(
            "mapreduce",
            **{"source" if "\n" in program else "app": program},
            inputs=[as_array(x) if isinstance(x, bytes | np.ndarray) else x for x in inputs],
            params=params,
            device=self.device,
            timeout=600,
        )
        self.devices_used = len(result["devices"])
        return fetch(self.client, result)

    def pairs(self, program: str, *inputs: Any, **params: Any) -> Pairs:
        return pairs_of(self.outputs(program, *inputs, **params))


def random_words(rng: np.random.Generator, count: int, longest: int = 40) -> list[bytes]:
    """Of any bytes but white space. Many share their start, or differ only in zeros at the end."""
    letters = np.array([*b"\0\0\0aaaab\x08\x0e\x1c\x1f!\x7f\x85\x89\xa0\xff"], np.uint8)
    stems = [rng.choice(letters, longest).tobytes() for _ in range(4)]
    tails = rng.choice(letters, (count, 6))
    sizes = rng.integers(0, [len(stems), longest - 6, 6], (count, 3)).tolist()
    return [
        stems[stem][: size * (i % 2)] + tails[i, : 1 + tail].tobytes()
        for i, (stem, size, tail) in enumerate(sizes)
    ]


def random_text(rng: np.random.Generator, size: int) -> bytes:
    """A few frequent words and many rare ones, between all kinds of white space."""
    words = random_words(rng, size // 40 + 1)
    gaps = [b" "] * 12 + [b"\n", b"\r\n", b"\t", b"\v", b"\f", b"\r", b" \n\n  ", b" " * 70]
    count = size // 10
    ranks = (len(words) ** rng.random(count)).astype(int) - 1
    picks = zip(ranks.tolist(), rng.integers(0, len(gaps), count).tolist(), strict=True)
    return b"".join(words[rank] + gaps[gap] for rank, gap in picks)[:size]


def lines_of(text: bytes) -> list[bytes]:
    lines = text.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    return [line.removesuffix(b"\r") for line in (lines if lines[-1] else lines[:-1])]
