"""A contender: 8×8 float32 GEMMs through the Python package, as small_gemm.c. Takes DEVICE."""

import sys
import time

import hcd
import numpy as np

device = sys.argv[1]
a, b = np.random.default_rng(1).integers(1, 100, (2, 8, 8)).astype(np.float32)
connection = hcd.connect()

print(f"Python {sys.version.split()[0]}", flush=True)
for count in map(int, sys.stdin):
    start = time.perf_counter()
    products = [connection.gemm(a, b, device=device) for _ in range(count)]
    seconds = time.perf_counter() - start
    assert (np.array(products) == a @ b).all()
    print(seconds / count, flush=True)
