"""Prints how far this process's resident memory rises during a GEMM. Takes N and shared or plain.

Shared pages count once they are touched, so a copy would show wherever it went.
"""

import re
import sys
from pathlib import Path

import hcd
import numpy as np


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


n = int(sys.argv[1])
rng = np.random.default_rng(1)
a, b = rng.random((2, n, n), np.float32)
connection = hcd.connect()
made = [connection.array(a), connection.array(b)]
untouched = [connection.open(each.id) for each in made]
left, right = untouched if sys.argv[2] == "shared" else (a, b)

Path("/proc/self/clear_refs").write_text("5")
before = peak_bytes()
c = np.asarray(connection.matmul(left, right.T))
print(peak_bytes() - before)

x = rng.random(n)
assert np.allclose(c @ x, a @ (b.T @ x), rtol=1e-4)
