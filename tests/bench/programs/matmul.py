"""A contender: NumPy's float32 a @ b, on private copies. Takes N A_FD B_FD C_FD."""

import mmap
import sys
import time

import numpy as np

n, *descriptors = map(int, sys.argv[1:])
a, b, result = (np.ndarray((n, n), np.float32, mmap.mmap(fd, 4 * n * n)) for fd in descriptors)
a, b, c = a.copy(), b.copy(), result

print(f"NumPy {np.__version__}", flush=True)
for count in map(int, sys.stdin):
    start = time.perf_counter()
    for _ in range(count):
        c = a @ b
    print((time.perf_counter() - start) / count, flush=True)
result[...] = c
