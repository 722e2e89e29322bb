"""A private folder and environment, from which no command reaches the user's own hcd."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .rpc import TIMEOUT_SECONDS

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HCD_BUILD", ROOT / "build")).resolve()

SANITIZER_REPORT = re.compile(r"(ERROR|FATAL|WARNING): \w+Sanitizer|: runtime error: ")
SANITIZER_OPTIONS = {
    # NVIDIA's driver maps memory into the gap, and PoCL's LLVM sets a signal stack of its own.
    "ASAN_OPTIONS": "allocator_may_return_null=1:protect_shadow_gap=0:use_sigaltstack=0",
    "LSAN_OPTIONS": f"suppressions={Path(__file__).with_name('leaks.supp')}:print_suppressions=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


@functools.cache
def sanitizer_variables() -> dict[str, str]:
    """What other people's programs need to load a sanitized library: ASan first, and to leak."""
    needed = subprocess.check_output(["ldd", BUILD / "lib/libhcd.so"], text=True)
    found = re.search(r"\S*/libasan\S*", needed)
    return {"LD_PRELOAD": found[0], "ASAN_OPTIONS": "detect_leaks=0"} if found else {}


def oclgrind_library() -> Path | None:
    return next(Path("/usr/lib").glob("oclgrind/liboclgrind-rt-icd.so"), None)


def installed_drivers() -> dict[str, str]:
    """The libraries that the ICD loader would open, by the name of their ICD file."""
    folder = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
    drivers = {path.name: path.read_text().strip() for path in folder.glob("*.icd")}
    if not any("nvidia" in library for library in drivers.values()):
        # Containers often have this library without its file. The loader skips one that is absent.
        drivers["nvidia.icd"] = "libnvidia-opencl.so.1"
    return drivers


class Sandbox:
    """`folder` is short enough for sockets. Sandboxes that are given one `cache` share programs."""

    def __init__(self, cache: Path | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hcd-", dir="/tmp"))
        self.programs = BUILD / "bin"
        self.socket = self.folder / "socket"
        self.cache = cache or self.folder / "cache"
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HCD_", "XDG_", "POCL_", "OCLGRIND_", "NOTIFY_", "LISTEN_"))
        }
        self.env |= SANITIZER_OPTIONS | {
            "HOME": str(self.folder),
            "HCD_SOCKET": str(self.socket),
            "XDG_RUNTIME_DIR": str(self.folder),
            "XDG_CACHE_HOME": str(self.cache),
            "POCL_CACHE_DIR": str(self.cache / "pocl"),
            "CUDA_CACHE_PATH": str(self.cache / "cuda"),
        }

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def use_drivers(self, drivers: dict[str, str]) -> None:
        vendors = self.folder / "vendors"
        shutil.rmtree(vendors, ignore_errors=True)
        vendors.mkdir()
        for name, library in drivers.items():
            (vendors / name).write_text(library + "\n")
        self.env["OCL_ICD_VENDORS"] = str(vendors)

    def popen(self, program: str, *arguments: object, **options: Any) -> subprocess.Popen[Any]:
        """Starts one of `programs`, or one named by its full path, with Popen's options.

        `env` adds to the sandbox's environment, and None there removes a variable.
        """
        env = self.env | options.pop("env", {})
        return subprocess.Popen(
            [self.programs / program, *map(str, arguments)],
            env={name: str(value) for name, value in env.items() if value is not None},
            **{"cwd": self.folder, "stdin": subprocess.DEVNULL, **options},
        )

    def command(
        self, program: str, *arguments: object, status: int | None = 0, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Runs a program to its end, which must come with that exit status (None: any).

        Its output is captured as text unless `text=False`. `input` is its standard input.
        """
        given = options.pop("input", None)
        streams = ["stdout", "stderr"] + ([] if given is None else ["stdin"])
        options = {"text": True, **dict.fromkeys(streams, subprocess.PIPE), **options}
        with self.popen(program, *arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(given, TIMEOUT_SECONDS)
            finally:
                process.kill()
        code = process.returncode
        report = f"{program} {' '.join(map(str, arguments))} exited with {code}:\n{stderr}"
        assert code >= 0 and not SANITIZER_REPORT.search(str(stderr)), report
        assert status in (None, code), report
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)
