"""Every routine of BLAS, on every device that is present, in each of its memory modes.

Without --full, a device sees every type only in its default mode, and a DSP only float32.
"""

import itertools

import numpy as np
import pytest
from calls import ROUTINES, Call, variants
from conformance import TRANSPORTS, Case
from harness import Shared, View, random_array
from references import FLOATING, HALF, OPERATIONS

HUGE_JOB_SECONDS = 900

# (m, n, k), on both sides of the sizes at which kernels change their ways.
SMALL = [(1, 1, 0), (3, 5, 2), (8, 8, 9), (17, 1, 1), (2, 19, 4)]
SIZES = {
    1: [(0, n, 0) for n in (1, 2, 7, 64, 255, 1031, 4099, 70001)],
    2: [*SMALL, (64, 64, 16), (131, 67, 33), (45, 301, 140), (523, 270, 7)],
    3: [(1, 1, 1), *SMALL[1:], (64, 64, 64), (131, 67, 45), (37, 150, 70), (270, 9, 130)],
}
DSP_SIZES = {1: SIZES[1][:5], 2: [*SMALL, (33, 17, 5)], 3: [(1, 1, 1), *SMALL[1:]]}
GPU_SIZES = {  # also enough for tensor cores, and for several work-groups on one sum
    1: [*SIZES[1], (0, 1_000_003, 0)],
    2: [*SIZES[2], (1100, 900, 300)],
    3: [*SIZES[3], (651, 323, 411)],
}
LEVELS = {"map": 1, "reduce": 1, "gemv": 2, "trmv": 2, "ger": 2}
LEVELS |= dict.fromkeys(["gemm", "symm", "syrk", "trmm"], 3)


def routines(family, dtype):
    return [
        op for op in ROUTINES if OPERATIONS[op].family == family and dtype in OPERATIONS[op].types
    ]


def for_each_family(test):
    pairs = [(each, dtype) for dtype in FLOATING + HALF for each in LEVELS if routines(each, dtype)]
    return pytest.mark.parametrize(("family", "dtype"), pairs)(test)


def require(request, target, dtype):
    device = target.device
    if dtype in ("float64", "complex128") and not device["doubles"]:
        pytest.skip("the device has no doubles")
    is_quick = dtype == "float32" or (device["is_default_mode"] and device["class"] != "dsp")
    if not is_quick and not request.config.getoption("--full"):
        pytest.skip("needs --full")


def runnable(target, family, dtype):
    sums_doubles = () if target.device["doubles"] else ("dsdot", "sdsdot")
    return [op for op in routines(family, dtype) if op not in sums_doubles]


def sizes_for(target, family):
    by_class = {"cpu": SIZES, "gpu": GPU_SIZES, "dsp": DSP_SIZES}
    return by_class[target.device["class"]][LEVELS[family]]


@for_each_family
def test_each_variant_and_each_size(request, target, family, dtype, rng):
    require(request, target, dtype)
    transports = itertools.cycle(TRANSPORTS)
    for op in runnable(target, family, dtype):
        letters, sizes = rng.permutation(variants(op, dtype)), sizes_for(target, family)
        for turn in range(max(len(letters), len(sizes))):
            call = Call(rng, dtype, op, sizes[turn % len(sizes)], letters[turn % len(letters)])
            call.run(target, next(transports))


@pytest.mark.full
@for_each_family
def test_each_variant_at_each_size(request, target, family, dtype, rng):
    require(request, target, dtype)
    transports = itertools.cycle(TRANSPORTS)
    for op in runnable(target, family, dtype):
        for letters, sizes in itertools.product(variants(op, dtype), sizes_for(target, family)):
            Call(rng, dtype, op, sizes, letters).run(target, next(transports))


@for_each_family
def test_empty_sizes_and_zero_factors(request, target, family, dtype, rng):
    """With alpha = 0 the inputs are NaN, and with beta = 0 the outputs."""
    require(request, target, dtype)
    transports = itertools.cycle(TRANSPORTS)
    for op in runnable(target, family, dtype):
        for sizes in (0, 3, 2), (3, 0, 2), (3, 4, 0):
            Call(rng, dtype, op, sizes).run(target, next(transports))
        for alpha, beta in (0, 0), (0, 1), (0, 2), (2, 0):
            Call(rng, dtype, op, (5, 7, 3), alpha=alpha, beta=beta).run(target, next(transports))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_square_that_is_left_out_is_its_own_mirror(request, target, dtype, rng):
    require(request, target, dtype)
    n = 11 if target.device["class"] == "dsp" else 150
    a, b = random_array(rng, (2, n, 9), dtype)
    for op, uplo in itertools.product(["syrk", "herk", "syr2k", "her2k"], "UL"):
        factors = {"a": a, "b": b} if "2" in op else {"a": a}
        c = target.output(target.run(op, uplo=uplo, alpha=0.3, **factors), "c")
        assert np.array_equal(c, c.conj().T if op[0] == "h" else c.T), op


@pytest.mark.parametrize("dtype", HALF)
def test_halves_are_summed_in_float32(request, target, dtype):
    """A sum of ones in 16 bits would stop growing at 2048 or 256."""
    require(request, target, dtype)
    m, n, k = (2, 3, 4096) if target.device["class"] == "dsp" else (131, 67, 8192)
    for c_type in dtype, "float32":
        case = Case(np.random.default_rng(0), dtype)
        a, b = case.holding(np.ones((m, k))), case.holding(np.ones((k, n)))
        case.check(target, "fd", "gemm", a=a, b=b, c=case.blank((m, n), dtype=c_type))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_triangle_with_enough_columns_to_fill_a_gpu(target, dtype, rng):
    if target.device["class"] != "gpu":
        pytest.skip("too large for anything but a GPU")
    n, columns = 1700, target.device["compute_units"] // 4 * 128 - 5
    a = random_array(rng, (n, n), dtype) / n + np.eye(n, dtype=dtype)
    b, probe = random_array(rng, (n, columns), dtype), rng.standard_normal(columns)
    for op, (uplo, triangle) in itertools.product(
        ["trmm", "trsm"], [("L", np.tril), ("U", np.triu)]
    ):
        result = Shared.of(b)
        target.run(op, a=Shared.of(a), b=result, uplo=uplo)
        factor, product = (b, result.array) if op == "trmm" else (result.array, b)
        error = triangle(a) @ (factor @ probe) - product @ probe
        assert abs(error).max() <= 20 * np.sqrt(columns) * np.finfo(dtype).eps, (op, uplo)


def test_a_long_batch_of_small_matrices(target, rng):
    count = 9 if target.device["class"] == "dsp" else 3001
    case = Case(rng, "float32")
    a, b, c = case.random((count, 5, 8)), case.random((count, 8, 3)), case.blank((count, 5, 3))
    case.check(target, "fd", "gemm_batched", a=a, b=b, c=c)


def test_operands_that_share_an_array(target, rng):
    n = 9 if target.device["class"] == "dsp" else 70
    for transport in "fd", "ref":
        case = Case(rng, "float32")
        a = case.random((n, n))
        row, column, even, odd, shifted = (
            View(a.base, a.offset + start, (n,), (stride,))
            for start, stride in [(0, 1), (1, n), (0, 2), (1, 2), (3, 1)]
        )
        case.check(target, transport, "swap", x=even, y=odd)
        case.check(target, transport, "axpy", x=row, y=row, alpha=2)
        case.check(target, transport, "copy", x=row, y=shifted)
        case.check(target, transport, "dot", x=row, y=column)
        case.check(target, transport, "gemv", a=a, x=row, y=column, beta=2)
        case.check(target, transport, "ger", x=column, y=row, a=a)
        case.check(target, transport, "syrk", a=a, c=a, uplo="L", beta=2)
        case.check(target, transport, "trmm", a=a, b=a, uplo="U")


# Faults that other libraries have had


def floats(*values):
    return np.array(values, np.float32)


def test_gemv_does_not_read_y_for_a_zero_beta(target):
    result = target.run("gemv", a=floats([2]), x=floats(3), y=floats(np.nan))
    assert result["outputs"]["y"].tolist() == [6]


@pytest.mark.parametrize(("uplo", "a"), [("U", [[6, 10], [0, 16]]), ("L", [[6, 0], [10, 16]])])
def test_syr2_keeps_its_increments_apart(target, uplo, a):
    y = Shared.of(floats(3, np.nan, 4)).view(0, [2], [2])
    result = target.run("syr2", x=floats(1, 2), y=y, a=floats([0, 0], [0, 0]), uplo=uplo)
    assert result["outputs"]["a"].tolist() == a


def test_iamax_counts_within_its_view(target):
    x = Shared.of(floats(9, 1, -5, 2)).view(1, [3], [1])
    assert target.run("iamax", x=x)["outputs"] == {"value": 1}


def test_iamax_takes_the_first_of_equals_and_passes_over_nan(target):
    n = 300 if target.device["class"] == "dsp" else 300_007
    x = np.ones(n, np.float32)
    x[[n // 3, n // 3 + 1, n - 1]] = -2, 2, 2
    x[[1, n // 2]] = np.nan
    assert target.run("iamax", x=Shared.of(x))["outputs"] == {"value": n // 3}


@pytest.mark.parametrize("dtype", FLOATING)
def test_nrm2_neither_overflows_nor_underflows(request, target, dtype):
    require(request, target, dtype)
    info = np.finfo(dtype)
    for scale in 1e30, 1e-30, float(info.max) / 8, float(info.tiny) * 2:
        norm = target.run("nrm2", x=np.array([3 * scale, 4 * scale], dtype))["outputs"]["value"]
        assert norm == pytest.approx(5 * scale, rel=3 * info.eps, abs=0)
    assert target.run("nrm2", x=np.array([1, np.inf], dtype))["outputs"]["value"] == np.inf
    assert np.isnan(target.run("nrm2", x=np.array([1e30, np.nan], dtype))["outputs"]["value"])


def test_reductions_give_the_same_bits_alone_and_under_load(target, rng):
    client, device = target.client, target.device["id"]
    n = 24 if target.device["class"] == "dsp" else 1500
    a = client.put(random_array(rng, (n, n), "float32"))
    x, y = a.view(0, [n * n - 1], [1]), a.view(1, [n * n - 1], [1])
    jobs = [("dot", {"x": x, "y": y}), ("nrm2", {"x": x}), ("asum", {"x": x})]
    jobs += [("gemv", {"a": a, "x": a.view(0, [n], [1]), "trans": trans}) for trans in "NT"]

    def bits():
        results = [target.run(op, **args)["outputs"] for op, args in jobs]
        return [np.asarray(each).tobytes() for result in results for each in result.values()]

    first = bits()
    assert bits() == bits() == first
    load = [client.start("gemm", a=a, b=a, device=device, keep=True) for _ in range(3)]
    assert bits() == bits() == first
    for msgid in load:
        client.result(msgid)
    assert bits() == first


@pytest.mark.full
@pytest.mark.huge
@pytest.mark.parametrize("trans", "NT")
def test_gemv_past_two_to_the_31_elements(target, trans):
    if target.device["class"] == "dsp":
        pytest.skip("too large for a DSP")
    target.client.timeout = HUGE_JOB_SECONDS
    m, n = 65539, 32771
    a = Shared((m, n), np.float32)
    a.array[-1] = 1
    x = np.ones(n if trans == "N" else m, np.float32)
    y = target.output(target.run("gemv", a=a, x=x, trans=trans), "y")
    assert np.array_equal(y, np.append(np.zeros(m - 1), n) if trans == "N" else np.ones(n))
