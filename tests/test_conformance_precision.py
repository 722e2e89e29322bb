"""What `precision=auto` promises, on inputs that are hard for tensor cores, on every device."""

import itertools

import numpy as np
import pytest
from conformance import Case, Target, assert_within
from conftest import daemon_options
from harness import Shared, random_array
from harness.arrays import converted, named_type
from references import HALF, OPERATIONS

# (m, n, k). On a GPU: large enough to pack, too skinny for that, and two whose sums are cut.
SIZES = {
    "dsp": [(5, 7, 24)],
    "cpu": [(37, 67, 145)],
    "gpu": [(300, 271, 401), (500, 36, 204), (170, 180, 2500), (40, 28, 3000)],
}
TRIANGLES = {"dsp": (9, 3), "cpu": (150, 20), "gpu": (600, 150)}


def powers(rng, span, *shape):
    return 2.0 ** rng.integers(-span, span + 1, shape)


# Each changes a and b, whose elements lie between -1 and 1.


def graded_rows_and_columns(rng, a, b):
    a *= powers(rng, 40, len(a), 1)
    b *= powers(rng, 40, 1, b.shape[1])


def graded_along_the_sum(_rng, a, b):
    """Every product counts alike, however small one of its factors."""
    grades = 2.0 ** np.linspace(-90, 90, len(b)).round()
    a *= grades
    b /= grades[:, None]


def spread_within_rows(rng, a, b):
    a *= powers(rng, 25, *a.shape)
    b *= powers(rng, 25, *b.shape)


def large_values_meet_zeros(_rng, a, b):
    a[:, 3::70] *= 2.0**26
    b[3::70] = 0


def cancellation(_rng, a, b):
    half = len(b) // 2
    a[:, half : 2 * half], b[half : 2 * half] = a[:, :half], -b[:half] * (1 + 2.0**-20)


def all_positive(_rng, a, b):
    """Truncation then errs always the same way."""
    a[...], b[...] = abs(a), abs(b)


def all_tiny(_rng, a, b):
    a *= 2.0**-52
    b *= 2.0**-52


def subnormals(_rng, a, b):
    a[::3] *= 2.0**-130
    b *= 2.0**60


def nearly_overflowing(_rng, a, b):
    a[1] *= 3.4e38
    b *= 2.0**-13


def infinities_and_nans(_rng, a, b):
    a[0, 3], a[2, -1], b[5, 1] = np.inf, np.nan, -np.inf
    b[3, 2], b[3, 4], a[4, 5] = 0, 1e-30, 1e-12


HARDSHIPS = [
    graded_rows_and_columns,
    graded_along_the_sum,
    spread_within_rows,
    large_values_meet_zeros,
    cancellation,
    all_positive,
    all_tiny,
    subnormals,
    nearly_overflowing,
    infinities_and_nans,
]


@pytest.fixture
def sizes(target):
    return SIZES[target.device["class"]]


def multiply(target, a, b, **args):
    result = target.run("gemm", a=Shared.of(a), b=Shared.of(b), **args)
    return target.client.output(result, "c"), result["path"]


def check_product(target, a, b):
    with np.errstate(invalid="ignore", over="ignore"):
        exact, bound = OPERATIONS["gemm"].reference(a, b)["c"]
    c, path = multiply(target, a, b)
    assert_within(c, exact, bound, f"{a.shape} by {b.shape} on {path}")
    return path


def check_hardship(target, rng, dtype, size, hardship):
    m, n, k = size
    a, b = random_array(rng, (m, k), dtype), random_array(rng, (k, n), dtype)
    hardship(rng, a, b)
    return {check_product(target, a, b), check_product(target, b.T, a.T)}


@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_hard_inputs_meet_the_bound(target, sizes, hardship, rng):
    for size in sizes:
        check_hardship(target, rng, "float32", size, hardship)
    if hardship is not nearly_overflowing:  # a complex magnitude would
        check_hardship(target, rng, "complex64", sizes[0], hardship)


def test_a_huge_product_and_then_the_worst_roundings(target):
    """Each later term is just under half a unit of the first, whose factors' last bits are set."""
    n, k = 256 if target.device["class"] == "gpu" else 8, 64
    a = np.full((n, k), 2.0**48, np.float32)
    b = np.full((k, n), 2.0**48 * (1 - 2.0**-11), np.float32)
    a[:, 0] = b[0] = 2.0**60 * (1 + 2049 * 2.0**-23)
    check_product(target, a, b)


def awkward_floats(rng, span, *shape):
    """Just above a power of two and near a tie at 11 bits, where a split loses the most."""
    units = 2**23 + 2**12 + rng.integers(-3, 4, shape) + 2**13 * rng.integers(2, size=shape)
    signs = rng.choice([-1, 1], shape)
    return (signs * units * 2.0 ** -rng.integers(23, 24 + span, shape)).astype(np.float32)


@pytest.mark.parametrize("span", [0, 13, 27, 28, 31, 50])
def test_every_input_keeps_22_bits(target, sizes, span, rng):
    """With one nonzero product in each element, a large k excuses no error."""
    for m, n, k in sizes:
        a, weights = awkward_floats(rng, span, m, k), awkward_floats(rng, span, n)
        rows, b = rng.integers(k, size=n), np.zeros((k, n), np.float32)
        b[rows, range(n)] = weights
        exact = a[:, rows].astype(np.float64) * weights
        for left, right, expected in (a, b, exact), (b.T, a.T, exact.T):
            c, path = multiply(target, left, right)
            assert_within(c, expected, 9.01 * 2.0**-24 * abs(expected), path)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("op", ["trmm", "trsm"])
def test_an_infinity_reaches_only_what_depends_on_it(target, op, dtype, rng):
    if dtype == "float64" and not target.device["doubles"]:
        pytest.skip("the device has no doubles")
    n, columns = TRIANGLES[target.device["class"]]
    a = random_array(rng, (n, n), dtype) / n + np.eye(n, dtype=dtype)
    b = random_array(rng, (n, columns), dtype) * powers(rng, 20, 1, columns).astype(dtype)
    for uplo, diag in ("L", "N"), ("U", "U"):
        clean, spoilt, row = Shared.of(b), Shared.of(b), n // 2
        spoilt.array[row, 1] = np.inf
        for each in clean, spoilt:
            target.run(op, a=Shared.of(a), b=each, uplo=uplo, diag=diag)
        exact, bound = OPERATIONS[op].reference(a=a, b=b, uplo=uplo, diag=diag)["b"]
        assert_within(clean.array, exact, bound, uplo)
        reached = np.s_[row:, 1] if uplo == "L" else np.s_[: row + 1, 1]
        assert not np.isfinite(spoilt.array[reached]).any()
        spoilt.array[reached] = clean.array[reached]
        assert_within(spoilt.array, exact, bound, uplo)


@pytest.mark.parametrize("dtype", HALF)
def test_halves_in_aligned_arrays(target, dtype, rng):
    """Sizes in multiples of 8, which a GPU reads and writes where they lie."""
    sizes = {"dsp": [(8, 8, 16)], "cpu": [(40, 72, 136)], "gpu": [(392, 520, 328), (72, 40, 5000)]}
    for (m, n, k), orders in itertools.product(
        sizes[target.device["class"]], itertools.product("CF", repeat=3)
    ):
        a, b, c = (
            np.asarray(random_array(rng, shape, named_type(dtype)), order=order)
            for shape, order in zip([(m, k), (k, n), (m, n)], orders, strict=True)
        )
        out = Shared.of(c)
        path = target.run("gemm", a=Shared.of(a), b=Shared.of(b), c=out, alpha=0.5)["path"]
        assert_within(out.array, *OPERATIONS["gemm"].reference(a, b, c, alpha=0.5)["c"], path)


@pytest.mark.parametrize("dtype", HALF)
def test_hard_halves(target, sizes, dtype, rng):
    m, n, k = sizes[0]
    for hardship in all_positive, cancellation, infinities_and_nans:
        a, b = rng.uniform(-1, 1, (m, k)), rng.uniform(-1, 1, (k, n))
        hardship(rng, a, b)
        a[1] *= 2.0**-17  # subnormal in float16
        case = Case(rng, dtype)
        a, b = (case.holding(converted(each, case.dtype)) for each in (a, b))
        case.check(target, "fd", "gemm", a=a, b=b, c=case.blank((m, n), dtype="float32"))


def test_a_subnormal_half_counts_as_the_smallest_normal_one(target):
    n, k = 256 if target.device["class"] == "gpu" else 8, 64
    a, b = np.full((n, k), 2.0**-24), np.zeros((k, n))
    b[0], b[1:16] = 1, 2.0**-15 * (1 - 2.0**-9)
    c = Shared((n, n), "float32")
    halves = {"a": Shared.of(a.astype(np.float16)), "b": Shared.of(b.astype(np.float16))}
    path = target.run("gemm", **halves, c=c)["path"]
    weights = np.maximum(a, 2.0**-14) @ (np.maximum(b, 2.0**-14) * (b != 0))
    assert_within(c.array, a @ b, (k + 2) * 2.0**-24 * weights, path)


@pytest.mark.parametrize("dtype", ["float32", *HALF])
def test_a_batch_deep_enough_for_tensor_cores(target, dtype, rng):
    if target.device["class"] != "gpu":
        pytest.skip("only a GPU has them")
    case = Case(rng, dtype)
    a, b, c = case.random((9, 44, 72)), case.random((9, 72, 68)), case.random((9, 44, 68))
    case.values(a)[4, 40, 70] = converted([np.inf], case.dtype)[0]
    for transport in "fd", "inline":
        case.check(target, transport, "gemm_batched", a=a, b=b, c=c, beta=2)


def test_the_kernels_for_cards_without_wgmma(target, start_daemon, rng):
    if not any(model in target.device["name"] for model in ["A100", "H100", "H200"]):
        pytest.skip("the device is not one that must use mma.sync")
    daemon = start_daemon(**daemon_options(target.device), env={"HCD_NVIDIA_CAPABILITY": "80"})
    older = Target(daemon.connect(), target.device)
    paths = [check_hardship(older, rng, "float32", (300, 272, 404), each) for each in HARDSHIPS]
    assert set().union(*paths) == {"tf32x3", "tf32x3+ieee"}
