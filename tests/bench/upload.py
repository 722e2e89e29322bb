"""How fast a user's code gets its input. A sandbox may only read that, and so cannot pin it."""

from collections.abc import Iterator

from harness import Shared

from .report import Row
from .rig import Rig, Suite, race


def upload(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    source = Shared((rig.size(1 << 28),), "float32")
    source.array[:] = 1
    size = source.array.nbytes
    peer = rig.program(daemon, "driver_upload", device["name"], size, source)
    for age, target in ("same", 20), ("fresh", 10):
        sandbox = rig.program(daemon, "sandbox_upload", device["id"], size, source, age)
        ours, theirs = (size / 1e9 / seconds for seconds in race(sandbox, peer, count=2, rounds=3))
        sandbox.finish()
        work = f"{device['id']}, {size >> 20} MiB into a sandbox, {age} array"
        yield Row(work, ours, "GB/s", "≥", target, notes=f"{peer.description}: {theirs:.1f}")


SUITES: dict[str, Suite] = {"gpu-upload": upload}
