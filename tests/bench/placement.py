"""How well jobs are placed, split over devices, and streamed through them."""

import time
from collections.abc import Iterator
from functools import partial

from .product import Product
from .pytorch import TorchProduct
from .report import Row, duration, number
from .rig import Contender, Rig, Suite, pipeline, race

AUTO_SECONDS = 0.3  # of measuring at each size
HOPELESS = 3  # a device this many times slower than the best is timed only while warming up


def checked(product: Product, contender: Contender) -> Contender:
    def repeat(count: int) -> float:
        seconds = contender(count)
        product.check()
        return seconds

    return repeat


def split(rig: Rig) -> Iterator[Row]:
    client = rig.daemon(cpus=2).connect()
    product = Product(client, rig.rng, rig.size(4096), "float32")
    contenders = [pipeline(client, product.job(device=device)) for device in ("cpu0", "auto")]
    client.call("run", product.job(device="cpu1"))
    other = Product(client, rig.rng, product.n, "float32")

    def side_by_side(_: int) -> float:
        start = time.perf_counter()
        jobs = product.job(device="cpu0"), other.job(device="cpu1")
        for msgid in [client.send("run", each) for each in jobs]:
            client.result(msgid)
        return (time.perf_counter() - start) / 2

    one, both, apart = race(
        *(checked(product, each) for each in contenders), side_by_side, count=1, rounds=9
    )
    work = f"A float32 GEMM on two CPU devices of one core each, n = {product.n}"
    amount = product.flops / 1e9
    notes = f"a job on each at once gives {number(one / apart)} ×"
    yield Row(work, amount / both, "GFLOP/s", "≥", 1.7, ("one of them", amount / one), notes)


def streaming(rig: Rig) -> Iterator[Row]:
    n = max(rig.size(4096), 1024)  # as the limit cannot be under 1 MiB
    limit = 3 * n * n  # a quarter of three float32 matrices
    daemons = [rig.daemon("--memory", "buffer", "--device-memory", limit), rig.serve("cpu")[0]]
    products = [Product(daemon.connect(), rig.rng, n, "float32") for daemon in daemons]
    limited, free = race(
        *(checked(each, pipeline(each.client, each.job())) for each in products), count=1
    )
    peak = products[0].client.devices()["cpu0"]["peak_bytes"]
    assert peak <= limit, f"the device held {peak} bytes, past its limit of {limit}"
    amount = products[0].flops / 1e9
    work = f"cpu0, a float32 GEMM of 4 × `--device-memory`, n = {n}"
    notes = f"peak {number(peak / 2**20)} of {number(limit / 2**20)} MiB"
    peer = ("unrestricted, zero-copy", amount / free)
    yield Row(work, amount / limited, "GFLOP/s", "≥", 0.7, peer, notes)


def from_host(rig: Rig) -> Iterator[Row]:
    daemon, device = rig.serve("gpu")
    product = Product(daemon.connect(), rig.rng, rig.size(8192), "float32")
    torch = TorchProduct(product, device)
    torch.pin()
    torch.from_host(1)
    product.error_of(torch.result())
    run = pipeline(product.client, product.job(device=device["id"]))

    def rewritten(count: int) -> float:
        product.rewrite()
        return run(count)

    ours, theirs = race(rewritten, torch.from_host, count=1, rounds=9)
    product.check()
    work = f"{device['id']}, float32 GEMM from host arrays and back, n = {product.n}"
    notes = f"{duration(ours)}, peer {duration(theirs)}"
    amount = product.flops / 1e12
    peer = (f"{torch.name}, pinned", amount / theirs)
    yield Row(work, amount / ours, "TFLOP/s", "≥", 1.5, peer, notes)


def auto_row(product: Product, devices: list[str], resident: bool) -> Row:
    client = product.client

    def contender(device: str) -> Contender:
        run = pipeline(client, product.job(device=device, keep=resident))

        def repeat(count: int) -> float:
            for name in "" if resident else "ab":
                with client.lease(product.refs[name], "update"):
                    pass  # the daemon must assume that all of it changed
            return run(count)

        return repeat

    trials = 5 if product.n <= 2048 else 1
    singles = {device: race(contender(device), count=1, rounds=trials)[0] for device in devices}
    best = min(singles.values())
    rivals = [device for device in devices if singles[device] < max(HOPELESS * best, 1e-3)]
    rounds = min(max(int(AUTO_SECONDS / best / 3), 7), 200)
    contenders = [contender(device) for device in [*rivals, "auto"]]
    race(*contenders, count=1, rounds=rounds // 2)
    *medians, automatic = race(*contenders, count=1, rounds=rounds)
    singles |= zip(rivals, medians, strict=True)

    product.check()
    checked(product, contenders[-1])(1)  # into a cleared c, so that this result is auto's own

    winner = min(singles, key=singles.__getitem__)
    work = f"`auto`, float32 GEMM {'on the device' if resident else 'from the host'}"
    notes = ", ".join(f"{device} {duration(seconds)}" for device, seconds in singles.items())
    peer = (winner, singles[winner] * 1e6)
    return Row(f"{work}, n = {product.n}", automatic * 1e6, "µs", "≤", 1.1, peer, notes)


def auto(rig: Rig, resident: bool) -> Iterator[Row]:
    daemon, _ = rig.serve("gpu")
    for n in sorted({rig.size(16 << power) for power in range(10)}):
        with daemon.connect() as client:
            product = Product(client, rig.rng, n, "float32")
            yield auto_row(product, list(client.devices()), resident)


SUITES: dict[str, Suite] = {
    "cpu-split": split,
    "cpu-streaming": streaming,
    "gpu-from-host": from_host,
    "gpu-auto": partial(auto, resident=False),
    "gpu-auto-resident": partial(auto, resident=True),
}
