"""A contender: NumPy's float32 a @ b, on private copies. Takes N A_FD B_FD C_FD."""

import mmap
import sys
import time

import numpy as np
from numpy.typing import NDArray

n, *descriptors = map(int, sys.argv[1:])
shared: list[NDArray[np.float32]] = [
    np.ndarray((n, n), np.float32, mmap.mmap(fd, 4 * n * n)) for fd in descriptors
]
a, b, c = shared[0].copy(), shared[1].copy(), shared[2]

print(f"NumPy {np.__version__}", flush=True)
for count in map(int, sys.stdin):
    start = time.perf_counter()
    for _ in range(count):
        c = a @ b
    print((time.perf_counter() - start) / count, flush=True)
shared[2][...] = c
