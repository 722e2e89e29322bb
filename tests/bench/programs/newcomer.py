"""A new program: it prints a line once it has one product, and stays until its input ends.

Takes N, hcd or torch, and a device.
"""

import sys

import numpy as np

n, library, device = int(sys.argv[1]), sys.argv[2], sys.argv[3]
a, b = np.random.default_rng(1).random((2, n, n), np.float32)

if library == "hcd":
    import hcd

    connection = hcd.connect()
    held = [connection.array(a), connection.array(b)]
    held.append(connection.gemm(held[0], held[1], device=device))
    c = np.asarray(held[2])
else:
    import torch

    held = [torch.from_numpy(each).to(device) for each in (a, b)]
    held.append(held[0] @ held[1])
    c = held[2].cpu().numpy()

print("done", flush=True)
sys.stdin.read()
assert np.allclose(c.sum(1), a @ b.sum(1), rtol=1e-4)
