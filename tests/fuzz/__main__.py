"""Fuzzes the targets of $HCD_BUILD with libFuzzer. tests/fuzz/run builds them and starts this."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD

from . import TARGETS, write_seeds

HANG_SECONDS = 300  # by the wall clock, so generous enough for a busy machine


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: int) -> bool:
    """Goes on from the corpus of earlier runs, until the target has had that much CPU time."""
    folder = BUILD / "corpus" / target
    log = folder.with_suffix(".log")
    write_seeds(target, folder)
    flags = [f"-timeout={HANG_SECONDS}", f"-artifact_prefix={folder}-", "-print_final_stats=1"]
    command = [BUILD / "tests" / f"fuzz_{target}", *flags, folder]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as fuzzer:
        spent = 0.0
        while fuzzer.poll() is None and (spent := cpu_seconds(fuzzer.pid)) < seconds:
            time.sleep(1)
        fuzzer.send_signal(signal.SIGUSR1)  # libFuzzer then exits with 0
    runs = re.search(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    if fuzzer.returncode or not runs:
        print(f"{target}: FAILED after {spent:.0f} CPU seconds; see {log}", flush=True)
        return False
    print(f"{target}: no finding in {runs[1]} runs and {spent:.0f} CPU seconds", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/fuzz/run")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU each (default: 600)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at a time")
    parser.add_argument("targets", nargs="*", help=f"some of {', '.join(TARGETS)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}")
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(
            pool.map(lambda name: fuzz(name, options.seconds), options.targets or TARGETS)
        )
    return 0 if all(passed) else 1


sys.exit(main())
