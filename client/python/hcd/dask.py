"""Products and MapReduce over `dask.distributed`. Each worker uses its own node's daemon."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar, Unpack

import numpy as np

from ._attachment import Attachment
from .blas import Precision
from .connection import Connection
from .errors import Disconnected, NoDaemon, importing
from .jobs import Options, check_options
from .operations import Source, program_arguments, records_of

with importing("hcd.dask", "hcd[dask]"):
    import dask
    import dask.array
    import dask.bag
    import distributed

__all__ = ["Plugin", "mapreduce", "matmul", "run"]

T = TypeVar("T")
Address: TypeAlias = str | os.PathLike[str] | None
Combine: TypeAlias = Callable[[Any, Any], Any]

_MERGED_AT_ONCE = 8
_ROLL_CALL_SECONDS = 2


class Plugin(distributed.WorkerPlugin):
    """Attaches every worker, present or future, to a daemon: `client.register_plugin(Plugin())`.

    By default that is the one which `hcd.connect()` finds there. `address` may instead be one for
    all, or a function from a worker to its own.
    """

    name = "hcd"

    def __init__(self, address: Address | Callable[[Any], Address] = None) -> None:
        self.address = address

    def setup(self, worker: Any) -> None:
        address = self.address(worker) if callable(self.address) else self.address
        self.attachment = Attachment(address, f"dask {worker.name}")
        self.attachment.run(Connection.devices)

    def teardown(self, worker: Any) -> None:
        self.attachment.close()


_local = Attachment(None, "dask")  # without a worker, or on one without the plugin


def run(work: Callable[[Connection], T], tried: frozenset[str] = frozenset()) -> T:
    """In a task: calls `work` with the worker's connection.

    If that daemon is gone, another worker is asked to. So `work` must be safe to repeat, and its
    result must not be a shared array. `tried` has the workers that have failed at it.
    """
    try:
        worker = distributed.get_worker()
    except ValueError:
        return _local.run(work)
    try:
        return getattr(worker.plugins.get(Plugin.name), "attachment", _local).run(work)
    except (Disconnected, NoDaemon) as error:
        return _run_elsewhere(work, tried | {worker.address}, error)


def _run_elsewhere(work: Callable[[Connection], T], tried: frozenset[str], error: Exception) -> T:
    with distributed.worker_client() as client:
        while others := client.nthreads().keys() - tried:
            future = client.submit(run, work, tried, workers=list(others), pure=False)

            # Dask would wait for ever for workers that have all gone.
            while future.done() or others & client.nthreads().keys():
                try:
                    return future.result(_ROLL_CALL_SECONDS)
                except TimeoutError:
                    if future.status == "error":
                        raise
    raise error


# Products


def _block_product(a: Any, b: Any, arguments: dict[str, Any]) -> Any:
    """With a middle dimension for the blocks along k, which are then summed."""
    return run(operator.methodcaller("gemm", a, b, **arguments))[:, np.newaxis, :]


def matmul(a: Any, b: Any, *, precision: Precision = "auto", **options: Unpack[Options]) -> Any:
    """a @ b as a Dask array, with a GEMM for each pair of blocks. Integers become float64."""
    check_options("matmul", options)
    a, b = dask.array.asarray(a), dask.array.asarray(b)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:
        raise ValueError(f"matmul takes an m×k and a k×n matrix, not {a.shape} and {b.shape}")
    dtype = np.result_type(a.dtype, b.dtype)
    dtype = np.dtype(float) if dtype.kind in "biu" else dtype
    products = dask.array.blockwise(
        _block_product,
        "ikj",
        *(a.astype(dtype), "ik", b.astype(dtype), "kj"),
        arguments={**options, "precision": precision, "keep": False},
        adjust_chunks={"k": 1},
        meta=np.empty((0, 0, 0), dtype),
        token="hcd-gemm",
    )
    return products.sum(axis=1, dtype=dtype)


# MapReduce


def _text_of(lines: Any) -> bytes:
    encoded = (line.encode() if isinstance(line, str) else bytes(line) for line in lines)
    return b"".join(line if line.endswith(b"\n") else line + b"\n" for line in encoded)


def _partitions(data: Any) -> list[Any]:
    if isinstance(data, dask.bag.Bag):
        return list(map(dask.delayed(_text_of), data.to_delayed()))
    if isinstance(data, dask.array.Array):
        return list(data.rechunk(dict.fromkeys(range(1, data.ndim), -1)).to_delayed().flat)
    if isinstance(data, list | tuple):
        return list(data)
    raise TypeError(f"mapreduce takes a bag, a Dask array or a list, not a {type(data).__name__}")


def _pairs_of(connection: Connection, arguments: dict[str, Any]) -> dict[Any, Any]:
    return connection.run("mapreduce", **arguments).pairs()


def _map(partition: Any, arguments: dict[str, Any]) -> dict[Any, Any]:
    inputs = {"inputs": [np.ascontiguousarray(records_of(partition))]}
    return run(functools.partial(_pairs_of, arguments=arguments | inputs))


def _merge(*parts: dict[Any, Any], combine: Combine) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for part in parts:
        for key, value in part.items():
            merged[key] = combine(merged[key], value) if key in merged else value
    return dict(sorted(merged.items(), key=operator.itemgetter(0)))


def _combine_of(app: str | None, params: Mapping[str, Any]) -> Combine:
    if app == "histogram" and not {"low", "high"} <= params.keys():
        raise ValueError("a histogram needs the params low and high, for all parts to share bins")
    if app not in ("wordcount", "histogram"):
        raise ValueError("mapreduce needs combine, a function that merges two values of one key")
    return operator.add


def mapreduce(
    program: Source,
    data: Any,
    *,
    combine: Combine | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Any:
    """A delayed dictionary, sorted by key: a job for each partition, merged by `combine`.

    `data` is a bag of lines, a Dask array of rows, or a list of texts, arrays or Paths, which may
    be delayed or futures. Only "wordcount" and "histogram" need no `combine`.
    """
    check_options("mapreduce", options)
    arguments = {**program_arguments(program), "params": params, **options, "keep": False}
    combine = combine or _combine_of(arguments.get("app"), params or {})
    mapped = dask.delayed(functools.partial(_map, arguments=arguments))
    merged = dask.delayed(functools.partial(_merge, combine=combine))
    parts = [mapped(partition) for partition in _partitions(data)]
    while len(parts) > _MERGED_AT_ONCE:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [merged(*parts[start : start + _MERGED_AT_ONCE]) for start in starts]
    return merged(*parts)
