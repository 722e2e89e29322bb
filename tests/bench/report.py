"""A row of the table, and the line about the hardware."""

import operator
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

HEADER = "| Work | hcd | Peer | Ratio | Target | Verdict | Notes |\n|---|---|---|---|---|---|---|"
RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, ">": operator.gt}


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    return f"{number(seconds * 1e6)} µs" if seconds < 1e-3 else f"{number(seconds * 1e3)} ms"


@dataclass(frozen=True)
class Row:
    """The target is for the ratio to the peer's figure or, with no peer, for the figure itself."""

    work: str
    figure: float
    unit: str
    relation: Literal["≥", "≤", "<", ">", ""] = ""  # none for a row that only informs
    target: float = 0
    peer: tuple[str, float] | None = None
    notes: str = ""

    @property
    def ratio(self) -> float | None:
        return self.figure / self.peer[1] if self.peer else None

    @property
    def is_met(self) -> bool:
        judged = self.figure if self.ratio is None else self.ratio
        return not self.relation or bool(RELATIONS[self.relation](judged, self.target))

    def facts(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio, "met": self.is_met}

    def markdown(self) -> str:
        cells = [
            self.work,
            f"{number(self.figure)} {self.unit}",
            f"{self.peer[0]}: {number(self.peer[1])}" if self.peer else "",
            "" if self.ratio is None else f"{self.ratio:.3f}",
            self.relation and f"{self.relation} {self.target:g} {'' if self.peer else self.unit}",
            self.relation and ("met" if self.is_met else "**missed**"),
            self.notes,
        ]
        return "| " + " | ".join(cell.strip() for cell in cells) + " |"


def processor_fact(name: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def hardware(devices: dict[str, Any]) -> str:
    host = f"{processor_fact('model name')}, {len(os.sched_getaffinity(0))} cores"
    described = [f"{key}: {each['name']}, driver {each['driver']}" for key, each in devices.items()]
    return "; ".join([host, *described])
