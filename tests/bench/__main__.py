"""Runs suites, reports each row as it is measured, and prints the table."""

import argparse
import importlib
import json
import sys
import time
import traceback
from pathlib import Path

from .chart import chart
from .report import HEADER, Row, hardware
from .rig import Rig, Skipped, Suite


def find_suites() -> dict[str, Suite]:
    suites: dict[str, Suite] = {}
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        suites |= getattr(importlib.import_module(f".{path.stem}", __package__), "SUITES", {})
    return dict(sorted(suites.items(), key=lambda item: item[0].split("-")[0]))


SUITES = find_suites()


def select(word: str) -> list[str]:
    names = [word] if word in SUITES else [name for name in SUITES if name.startswith(word + "-")]
    if not names:
        raise argparse.ArgumentTypeError(f"there is no suite {word!r}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description="Measures hcd beside its peers. Fails if a suite does, not on a missed target.",
        epilog="suites: " + " ".join(SUITES),
    )
    add = parser.add_argument
    add("suites", nargs="*", type=select, metavar="SUITE", help="also cpu or gpu; default: all")
    add("--json", type=Path, metavar="FILE", help="also write the rows there, as they come")
    add("--chart", type=Path, metavar="FILE", help="also draw the rates there, as SVG")
    add("--gpu", default="gpu0", metavar="DEVICE", help="the device for the gpu suites")
    add("--shrink", type=int, default=1, metavar="N", help="divide sizes and durations by N")
    return parser.parse_args()


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def main() -> int:
    arguments = parse_arguments()
    rig = Rig(arguments.gpu, arguments.shrink)
    rows: list[Row] = []
    unmeasured: dict[str, str] = {}
    status = 0

    def save() -> None:
        if arguments.json:
            facts = {"hardware": hardware(rig.devices), "unmeasured": unmeasured}
            text = json.dumps(facts | {"rows": [row.facts() for row in rows]}, indent=1)
            arguments.json.write_text(text + "\n")

    for name in [name for names in arguments.suites for name in names] or list(SUITES):
        start = time.monotonic()
        try:
            for row in rig.measure(SUITES[name]):
                rows.append(row)
                progress(row.markdown())
                save()
        except Skipped as reason:
            unmeasured[name] = f"skipped: {reason}"
        except Exception as error:
            traceback.print_exc()
            unmeasured[name] = f"FAILED: {error!r:.300}"
            status = 1
        progress(f"{name}: {unmeasured.get(name, 'done')} ({time.monotonic() - start:.1f} s)")
    save()
    if arguments.chart:
        arguments.chart.write_text(chart(rows))

    print(hardware(rig.devices), "", HEADER, *(row.markdown() for row in rows), sep="\n")
    if unmeasured:
        print("", *(f"- {name} {why}" for name, why in unmeasured.items()), sep="\n")
    return status


sys.exit(main())
