"""PyTorch's product, which on a GPU is cuBLAS's."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness.arrays import Array

from .product import Product
from .rig import Skipped


def import_torch(device: dict[str, Any]) -> Any:
    """Set to do without TF32."""
    try:
        import torch
    except ImportError as error:
        raise Skipped("PyTorch is not installed") from error
    if device["class"] == "gpu" and not torch.cuda.is_available():
        raise Skipped("PyTorch sees no CUDA device")
    torch.set_float32_matmul_precision("highest")
    return torch


class TorchProduct:
    """The same operands on the same device, without TF32. Its methods are contenders."""

    def __init__(self, product: Product, device: dict[str, Any]) -> None:
        self.torch = torch = import_torch(device)
        self.is_cuda = device["class"] == "gpu"
        self.name = f"PyTorch {torch.__version__}"
        self.host = [torch.from_numpy(each.array) for each in (product.a, product.b, product.c)]
        self.a, self.b, self.c = (
            each.to("cuda" if self.is_cuda else "cpu", copy=True) for each in self.host
        )

    def _time(self, step: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        if self.is_cuda:
            self.torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    def _multiply(self) -> None:
        self.torch.matmul(self.a, self.b, out=self.c)

    def pin(self) -> None:
        """Gives it host arrays of its own, which from_host needs."""
        self.host = [each.pin_memory() if self.is_cuda else each.clone() for each in self.host]

    def from_host(self, count: int) -> float:
        def there_and_back() -> None:
            self.a.copy_(self.host[0], non_blocking=True)
            self.b.copy_(self.host[1], non_blocking=True)
            self._multiply()
            self.host[2].copy_(self.c, non_blocking=True)

        return self._time(there_and_back, count)

    def result(self) -> Array:
        return np.asarray(self.c.cpu().numpy())
