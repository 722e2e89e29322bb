"""The scheduler alone, on the simulator's large workload."""

import json
import math
import statistics
import subprocess
from collections.abc import Iterator

from harness import BUILD

from .report import Row
from .rig import Rig, Suite


def simulated(rig: Rig) -> Iterator[Row]:
    facts = json.loads(subprocess.check_output([BUILD / "tests" / "simulate"]))
    bound = ("the lower bound", facts["lower_bound"])
    yield Row("Simulated: makespan", facts["makespan"], "s", "≤", 1.15, bound)
    yield Row("Simulated: round-robin's makespan", facts["round_robin"], "s", ">", 1.15, bound)

    short, long = facts["queued"]
    cheap, dear = map(statistics.median, zip(*facts["decision_seconds"], strict=True))
    work = f"Simulated: a decision with {long:,} jobs queued"
    growth = round(math.log(long) / math.log(short), 2)
    yield Row(work, dear * 1e6, "µs", "≤", growth, (f"with {short:,}", cheap * 1e6))


SUITES: dict[str, Suite] = {
    "simulated": simulated,
}
