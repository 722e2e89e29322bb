"""What jobs give."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _native
from ._elements import scipy_copy, viewed
from .arrays import Array

if TYPE_CHECKING:
    from .connection import Connection
    from .jobs import Job

# Turns a job's outcome into what its caller gets.
Collector: TypeAlias = "Callable[[Connection, Job, _native.Result], Any]"


class Result(Mapping[str, Any]):
    """A job's outputs by name, and how it ran."""

    def __init__(self, outputs: dict[str, Any], reply: dict[str, Any]) -> None:
        self._outputs = outputs
        self.id: int = reply["id"]
        self.devices: list[str] = reply["devices"]
        self.seconds: dict[str, float] = reply["seconds"]
        self.path: str | None = reply.get("path")
        self.explain: dict[str, Any] | None = reply.get("explain")
        self.trace: list[dict[str, Any]] | None = reply.get("trace")

    def __getitem__(self, name: str) -> Any:
        return self._outputs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        return f"<hcd.Result of job {self.id}: {self._outputs}>"

    def pairs(self) -> dict[Any, Any]:
        """A MapReduce job's values by key, in its order.

        Text is `bytes`, a key of several numbers is a tuple, and a group is a list.
        """
        keys = [tuple(key.tolist()) if np.ndim(key) else key for key in self._fields("key")]
        values = self._fields("value")
        if "group_offsets" in self:
            values = self._cut(values, "group_offsets")
        return dict(zip(keys, values, strict=True))

    def _fields(self, name: str) -> list[Any]:
        array = np.asarray(self[f"{name}s"])
        if f"{name}_offsets" in self:
            return self._cut(array.tobytes(), f"{name}_offsets")
        return list(array.tolist() if array.ndim == 1 else array)

    def _cut(self, whole: Any, offsets: str) -> list[Any]:
        edges = np.asarray(self[offsets]).tolist()
        return [whole[start:end] for start, end in itertools.pairwise(edges)]


def _dense(connection: Connection, result: _native.Result, name: str, is_kept: Any) -> Any:
    if is_kept:
        return Array(connection, _native.take(result, name))
    return viewed(_native.output(result, name)).copy("K")


def collect_number(connection: Connection, job: Job, result: _native.Result) -> Any:
    return viewed(_native.output(result, "value")).item()


def collect_pair(connection: Connection, job: Job, result: _native.Result) -> Any:
    return tuple(job.written.values())


def array_collector(name: str) -> Collector:
    def collect(connection: Connection, job: Job, result: _native.Result) -> Any:
        if job.written:
            return job.written[name]
        return _dense(connection, result, name, job.options.get("keep"))

    return collect


def collect_reshaped(connection: Connection, job: Job, result: _native.Result) -> Any:
    """The array that a job has transposed in place."""
    array = job.written["b"]
    if array.shape[0] != array.shape[1]:
        array._refresh()
    return array


def collect_all(connection: Connection, job: Job, result: _native.Result) -> Result:
    def output(name: str, described: Any) -> Any:
        if name in job.written:
            return job.written[name]
        if not isinstance(described, dict):
            return complex(*described) if isinstance(described, list) else described
        if "format" in described:
            return scipy_copy(_native.sparse_output(result, name))
        if "shared" in described:
            raise ValueError(f"the job wrote a copy of {name}; mark that array with hcd.InOut")
        is_made = "ref" in described and "order" in described
        return _dense(connection, result, name, is_made and job.options.get("keep"))

    reply = _native.reply(result)
    return Result({name: output(name, each) for name, each in reply["outputs"].items()}, reply)
