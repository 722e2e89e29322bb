"""Fuzzes the targets of $HCD_BUILD with libFuzzer. tests/fuzz/run builds them and starts this."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import BUILD

from . import TARGETS, write_seeds


def fuzz(target: str, seconds: int) -> bool:
    folder = BUILD / "corpus" / target
    log = folder.with_suffix(".log")
    write_seeds(target, folder)
    flags = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={folder}-"]
    with log.open("w") as output:
        program = BUILD / "tests" / f"fuzz_{target}"
        status = subprocess.call([program, *flags, folder], stdout=output, stderr=output)
    summary = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {f'FAILED; see {log}' if status else summary}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/fuzz/run")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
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
