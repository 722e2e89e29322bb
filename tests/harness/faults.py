"""A daemon whose allocations and disk fail on cue, and whose power can be cut."""

from __future__ import annotations

import contextlib
import mmap
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from .daemon import Daemon
from .machine import BUILD

MEMORY, DISK = 1, 2
FOR_GOOD = 1 << 62
KIND, COUNT, FIRST, END, ERROR_NUMBER = range(5)  # struct cue, in tests/tools/faults.c


class Faults:
    """For a daemon that is not running, and is from now on started through this."""

    def __init__(self, daemon: Daemon, tracks_syncs: bool = False) -> None:
        self.daemon = daemon
        self.disk = daemon.folder / "disk"
        cue_file = daemon.folder / "cue"
        cue_file.write_bytes(bytes(40))
        with cue_file.open("r+b") as file:
            self.cue = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint64)
        self.env = {
            "LD_PRELOAD": BUILD / "tests" / "libfaults.so",
            "ASAN_OPTIONS": daemon.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
            "HCD_FAULTS_CUE": cue_file,
            "HCD_FAULTS_FOLDER": daemon.state_dir,
            "HCD_FAULTS_DISK": self.disk if tracks_syncs else None,
        }

    def start(self) -> Daemon:
        """All that is in the state folder by now counts as synced."""
        self.daemon.state_dir.mkdir(exist_ok=True)
        shutil.rmtree(self.disk, ignore_errors=True)
        self.disk.mkdir()
        return self.daemon.start(env=self.env)

    @contextlib.contextmanager
    def failing(self, kind: int, first: int, count: int, error_number: int) -> Iterator[None]:
        """Fails `count` calls of that kind, from the one numbered `first`."""
        self.cue[COUNT:] = 0, first, first + count, error_number
        self.cue[KIND] = kind
        try:
            yield
        finally:
            self.cue[KIND] = 0

    @property
    def calls(self) -> int:
        """Those of the kind that was last made to fail, whether they did or not."""
        return int(self.cue[COUNT])

    def cut_power(self, spares: Callable[[], bool] = lambda: False) -> None:
        """Leaves of a killed daemon's state what it had synced, and the files that it `spares`."""
        state, left = self.daemon.state_dir, self.daemon.folder / "left"

        def restore(inode: str, path: Path) -> None:
            if (listing := self.disk / f"{inode}.folder").exists():
                path.mkdir(0o700)
                for line in listing.read_text().splitlines():
                    child, name = line.split()
                    restore(child, path / name)
            elif (source := self.disk / f"{inode}.{'pin' if spares() else 'file'}").exists():
                shutil.copyfile(source, path)
            elif (self.disk / f"{inode}.pin").exists():
                path.touch()
            elif path.name == "spool":
                path.mkdir(0o700)

        restore(str(state.stat().st_ino), left)
        shutil.rmtree(state)
        left.rename(state)
