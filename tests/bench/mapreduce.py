"""MapReduce: word count against C and Python, and how its time and memory grow."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from harness import BUILD, Client, Daemon, Shared
from harness.arrays import Array

from .report import Row, duration
from .rig import Rig, Skipped, Suite, race

GIB = 1 << 30
VOCABULARY = 1_000_000
COUNTER_BYTES = 32 << 20
DEVICE_MEMORY = 256 << 20
WORD_BYTES = 9
BY_LINES = """
#pragma hcd key bytes
#pragma hcd value uint64

void map(hcd_emitter *out, hcd_bytes line) {
    hcd_bytes word;
    while (hcd_next_word(&line, &word))
        hcd_emit(out, word, 1);
}

ulong combine(ulong a, ulong b) { return a + b; }
"""


def zipf_text(size: int, vocabulary: int = VOCABULARY) -> Shared:
    path = BUILD / "tests" / "bench_zipf"
    if not path.exists():
        raise Skipped(f"{path} is not built")
    text = Shared((size,), "uint8")
    subprocess.run([path, str(vocabulary), str(size), str(text.fd)], pass_fds=[text.fd], check=True)
    return text


class WordCount:
    """A contender: one job at a time, from shared memory until the outputs are at home."""

    def __init__(self, client: Client, text: Any, device: str, **program: str) -> None:
        self.client = client
        self.keys = {"inputs": [text], "device": device} | (program or {"app": "wordcount"})
        self.result: dict[str, Any] = {"outputs": {}}

    def __call__(self, count: int) -> float:
        seconds = 0.0
        for _ in range(count):
            self.forget()
            start = time.perf_counter()
            self.result = self.client.run("mapreduce", **self.keys)
            seconds += time.perf_counter() - start
        return seconds / count

    def forget(self) -> None:
        for output in self.result["outputs"].values():
            if isinstance(output, dict):
                self.client.call("array.remove", output["ref"])
        self.result = {"outputs": {}}

    def output(self, name: str) -> Array:
        return self.client.output(self.result, name)

    def counts(self) -> list[tuple[bytes, int]]:
        keys, offsets = self.output("keys").tobytes(), self.output("key_offsets").tolist()
        words = [keys[begin:end] for begin, end in pairwise(offsets)]
        return list(zip(words, self.output("values").tolist(), strict=True))


def counter_rate(text: Array) -> float:
    """On the text's start, where the table is still small, which favours it."""
    sample = text[:COUNTER_BYTES].tobytes()
    start = time.perf_counter()
    Counter(sample.split())
    return len(sample) / (time.perf_counter() - start)


def wordcount(kind: str, rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve(kind)
    client, size = daemon.connect(), rig.size(GIB)
    text = zipf_text(size)
    threads = device["compute_units"] if kind == "cpu" else len(os.sched_getaffinity(0))
    peer = rig.program(daemon, "wordcount", threads, size, text, daemon.folder / "counts")
    app = WordCount(client, ref := client.share(text), device["id"])
    by_lines = WordCount(client, ref, device["id"], source=BY_LINES)
    app_seconds, by_lines_seconds, peer_seconds = race(app, by_lines, peer, count=1)

    peer.finish()
    fields = (daemon.folder / "counts").read_bytes().split()
    expected = sorted(zip(fields[::2], map(int, fields[1::2]), strict=True))
    assert app.counts() == by_lines.counts() == expected, "the counts differ from the peer's"

    work = f"wordcount, {size / GIB:g} GiB of Zipf text, {device['id']}"
    rate, target = size / app_seconds / 1e9, 1 if kind == "cpu" else 3
    in_c = (f"{peer.description} on {threads} threads", size / peer_seconds / 1e9)
    yield Row(work, rate, "GB/s", "≥", target, in_c, f"{len(expected):,} distinct words")
    rate_by_lines = size / by_lines_seconds / 1e9
    yield Row("The same as a user's program over lines", rate_by_lines, "GB/s", "≥", target, in_c)
    if kind == "cpu":
        yield Row(work, rate, "GB/s", "≥", 10, ("Counter", counter_rate(text.array) / 1e9))


def even_words(size: int, is_distinct: bool) -> Shared:
    """Words of eight letters, in no order: all the same, or all different."""
    text = Shared((size // WORD_BYTES * WORD_BYTES,), "uint8")
    words = text.array.reshape(-1, WORD_BYTES)
    numbers = np.arange(len(words), dtype=np.uint32) * np.uint32(2654435761 * is_distinct)
    for place in range(WORD_BYTES - 1):
        words[:, place] = (numbers >> 4 * place & 15) + ord("a")
    words[:, -1] = ord("\n")
    return text


def count_words(text: Array) -> int:
    parts = (text[at : at + COUNTER_BYTES + 1] > 32 for at in range(0, len(text), COUNTER_BYTES))
    return sum(int(np.count_nonzero(letters[:-1] > letters[1:])) for letters in parts)


def growth_of(rig: Rig, daemon: Daemon, device: str, name: str) -> Row:
    client = daemon.connect()
    texts = [
        zipf_text(size) if name == "Zipf text" else even_words(size, name == "all keys distinct")
        for size in (rig.size(GIB // 20), rig.size(GIB // 20) * 10)
    ]
    refs = [client.share(text) for text in texts]
    jobs = [WordCount(client, ref, device) for ref in refs]
    small, large = race(*jobs, count=1, rounds=3)
    for job, text in zip(jobs, texts, strict=True):
        counts, words = job.output("values"), count_words(text.array)
        distinct = {"one hot key": 1, "all keys distinct": words}.get(name, len(counts))
        assert (int(counts.sum()), len(counts)) == (words, distinct), f"wrong counts of {name}"
        job.forget()
    client.remove(*refs)
    notes = f"{duration(small)} and {duration(large)}; counts exact"
    work = f"wordcount of 10 times the input, {name}, {device} with {DEVICE_MEMORY >> 20} MiB"
    return Row(work, large / small, "times as long", "≤", 15, notes=notes)


def growth(kind: str, rig: Rig) -> Iterator[Row]:
    """The input is twice the device's memory, beyond whose grant no allocation can succeed."""
    daemon = rig.daemon("--device-memory", DEVICE_MEMORY, all_drivers=kind == "gpu")
    if rig.ids[kind] not in daemon.connect().devices():
        raise Skipped(f"there is no {rig.ids[kind]}")
    for name in "Zipf text", "one hot key", "all keys distinct":
        yield growth_of(rig, daemon, rig.ids[kind], name)


SUITES: dict[str, Suite] = {
    f"{kind}-{name}": partial(suite, kind)
    for kind in ("cpu", "gpu")
    for name, suite in (("wordcount", wordcount), ("wordcount-growth", growth))
}
