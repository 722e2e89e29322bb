"""GEMM and transpose, on every device that is present, in each of its memory modes."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from conformance import INPUT_LAYOUTS, LAYOUTS, TRANSPORTS, Case, assert_within, pick
from harness import Ref, Shared, View, random_array, refused
from references import OPERATIONS

GEMM_TYPES = ["float32", "float64", "complex64", "complex128"]
ELEMENT_TYPES = ["uint8", "float16", "int32", "float64", "complex64", "complex128"]
OTHER_TYPES = ["bool", "int8", "int16", "int64", "uint16", "uint32", "uint64", "float32"]
HUGE_JOB_SECONDS = 900  # a virtual machine may be very slow to hand out gigabytes of fresh pages

# (m, n, k) by class. The last is the one for tests that need only one: on a CPU it is packed, and
# on a GPU it is deep enough for tensor cores. A simulated DSP does about 2 MFLOP/s.
SMALL = [(1, 1, 1), (3, 5, 7), (8, 8, 8), (1, 1, 63), (17, 1, 9), (1, 19, 2)]
CPU = [(64, 64, 64), (257, 1, 70), (1, 259, 70), (211, 199, 1), (19, 35, 1100), (131, 197, 67)]
GPU = [(256, 128, 128), (257, 1, 170), (1, 259, 170), (411, 399, 1), (19, 35, 2100), (385, 263, 33)]
SIZES = {
    "dsp": [*SMALL, (33, 17, 5), (7, 9, 11)],
    "cpu": [*SMALL, *CPU, (37, 67, 45)],
    "gpu": [*SMALL, *GPU, (131, 67, 161)],
}


@pytest.fixture
def sizes(target):
    return SIZES[target.device["class"]]


@pytest.fixture(params=GEMM_TYPES)
def dtype(request, target):
    dtype = np.dtype(request.param)
    if np.finfo(dtype).bits == 64 and not target.device["doubles"]:
        with refused("no_device", "double"):
            target.run("gemm", a=np.ones((1, 1), dtype), b=np.ones((1, 1), dtype))
        pytest.skip("the device has no doubles, and says so")
    return dtype


def skip_if_slow(target):
    if target.device["class"] == "dsp":
        pytest.skip("too large for a DSP")


def factors(dtype):
    """Exact in every type, so that their rounding is no part of the error."""
    if dtype.kind == "c":
        return {"alpha": 0.75 - 0.5j, "beta": -1.25 + 2j}
    return {"alpha": 0.75, "beta": -1.25}


def stored(shape, trans):
    return shape if trans == "N" else shape[::-1]


def test_every_operation_has_a_reference(client):
    assert {op["name"] for op in client.call("ops") if "arguments" not in op} == set(OPERATIONS)


# GEMM


def test_gemm_sizes(target, sizes, dtype, rng):
    transports = itertools.cycle(TRANSPORTS)
    for (m, n, k), scaled in itertools.product(sizes, [{}, factors(dtype)]):
        case = Case(rng, dtype)
        a, b = case.random((m, k)), case.random((k, n))
        c = case.random((m, n)) if scaled else case.blank((m, n))
        case.check(target, next(transports), "gemm", a=a, b=b, c=c, **scaled)


def test_gemm_transpositions(target, sizes, dtype, rng):
    transports = itertools.cycle(TRANSPORTS)
    for (m, n, k), transa, transb in itertools.product([sizes[1], sizes[-1]], "NTC", "NTC"):
        case = Case(rng, dtype)
        a, b = case.random(stored((m, k), transa)), case.random(stored((k, n), transb))
        args = {"c": case.random((m, n)), "transa": transa, "transb": transb, **factors(dtype)}
        case.check(target, next(transports), "gemm", a=a, b=b, **args)


def test_gemm_views(target, sizes, dtype, rng):
    m, n, k = sizes[-1]
    inputs, outputs = list(INPUT_LAYOUTS), list(LAYOUTS)
    for turn, transport in itertools.product(range(len(inputs)), ["fd", "kept"]):
        case = Case(rng, dtype)
        a, b = case.random((m, k), inputs[turn]), case.random((k, n), inputs[turn - 4])
        c = case.random((m, n), outputs[turn % len(outputs)])
        case.check(target, transport, "gemm", a=a, b=b, c=c, **factors(dtype))


@pytest.mark.parametrize("transport", ["fd", "ref"])
def test_gemm_aliased_operands(target, sizes, dtype, transport, rng):
    n = sizes[-1][2]
    case = Case(rng, dtype)
    whole = case.random((n, 2 * n))
    left, right, middle = (
        replace(whole, offset=whole.offset + column, shape=(n, n)) for column in (0, n, n // 2)
    )
    even, odd = (replace(left, offset=left.offset + i, strides=(2 * n, 2)) for i in (0, 1))
    for a, b, c in [
        (left, left, right),
        (even, even, odd),
        (left, right, left),
        (left, right, right),
        (left, left, left),
        (left, right, middle),
    ]:
        case.check(target, transport, "gemm", a=a, b=b, c=c, transb="C", **factors(dtype))


def test_gemm_makes_an_output_that_is_left_out(target, sizes, dtype, rng):
    m, n, k = sizes[-1]
    a, b = random_array(rng, (m, k), dtype), np.asfortranarray(random_array(rng, (k, n), dtype))
    for keep in False, True:
        result = target.run("gemm", a=a, b=b, keep=keep)
        assert isinstance(result["outputs"]["c"], dict) == keep
        assert_within(target.client.output(result, "c"), *OPERATIONS["gemm"].reference(a, b)["c"])


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_gemm_empty_sizes_and_zero_factors(target, sizes, dtype, transport, rng):
    def check(a, b, c, **args):
        case = Case(rng, dtype)
        a, b, c = case.holding(a), case.holding(b), case.holding(c)
        case.check(target, transport, "gemm", a=a, b=b, c=c, **args)

    m, n, k = sizes[-1]
    check([[2]], [[3]], [[np.nan]])
    check(np.ones((1, 0)), np.ones((0, 1)), [[3]], beta=2)
    check(np.ones((m, 0)), np.ones((0, n)), np.full((m, n), np.nan))
    check(np.ones((0, k)), np.ones((k, n)), np.ones((0, n)))
    check(np.ones((m, k)), np.ones((k, 0)), np.ones((m, 0)), beta=2)
    check(np.full((m, k), np.nan), np.full((k, n), np.inf), np.ones((m, n)), alpha=0, beta=2)


def test_gemm_of_a_size_that_no_tile_divides(target, dtype):
    m, n, k = (5, 7, 61) if target.device["class"] == "dsp" else (37, 259, 1031)
    result = target.run("gemm", a=np.ones((m, k), dtype), b=np.ones((k, n), dtype))
    assert_within(result["outputs"]["c"], np.full((m, n), k, dtype), 0 * np.ones((m, n)))


@pytest.mark.parametrize("precision", ["auto", "ieee"])
def test_gemm_special_values(target, sizes, dtype, precision, rng):
    m, n, k = sizes[-1]
    info = np.finfo(dtype)
    b = rng.uniform(1, 2, (k, n))
    b[3, 2] = 0  # Inf times this is NaN
    specials = {
        (0, 3): np.inf,
        (1, k - 1): np.nan,
        (2, ...): rng.uniform(1, 2, k) * float(info.tiny),
        (m - 1, ...): np.append(rng.uniform(-1e-6, 1e-6, k - 1), 0.4) * float(info.max),
    }
    for places in [*([place] for place in specials), specials]:
        a = rng.uniform(-1, 1, (m, k))
        for place in places:
            a[place] = specials[place]
        for left, right in (a, b), (b.T, a.T):
            case = Case(rng, dtype)
            c = case.blank((len(left), right.shape[1]))
            operands = {"a": case.holding(left), "b": case.holding(right), "c": c}
            case.check(target, "fd", "gemm", precision=precision, **operands)


@pytest.mark.parametrize("precision", ["auto", "ieee", "fast"])
def test_gemm_keeps_the_bits_that_its_precision_promises(target, sizes, dtype, precision, rng):
    """With one nonzero product in each element, a large k excuses no error."""
    m, n, _ = sizes[-1]
    k = 64 if target.device["class"] == "dsp" else 4099
    a = random_array(rng, (m, k), dtype) * (2.0 ** rng.integers(-20, 20, (m, k))).astype(dtype)
    rows, weights = rng.integers(k, size=n), rng.uniform(1, 2, n).astype(a.real.dtype)
    b = np.zeros((k, n), dtype)
    b[rows, range(n)] = weights

    result = target.run("gemm", a=Shared.of(a), b=Shared.of(b), precision=precision)

    rounding = float(np.finfo(dtype).eps) / 2
    of_an_input = {"ieee": 0, "auto": 4 * rounding, "fast": 4 * rounding}
    if np.finfo(dtype).bits == 32:
        of_an_input["fast"] = 2.0**-10
    exact = a[:, rows].astype(np.clongdouble) * weights
    bound = (2 * of_an_input[precision] + rounding) * 1.001 * abs(exact)
    assert_within(target.client.output(result, "c"), exact, bound, result["path"])
    assert precision != "ieee" or result["path"] == "ieee"


@pytest.mark.parametrize("type_name", ["float32", "float64"])
def test_gemm_reaches_tensor_cores(target, type_name, rng):
    if not any(model in target.device["name"] for model in ["H100", "H200", "GH200"]):
        pytest.skip("the device is not one that must use tensor cores")
    m, n, k = SIZES["gpu"][-1]
    case = Case(rng, type_name)
    a, b, c = case.random((m, k)), case.random((k, n)), case.blank((m, n))
    assert "ieee" not in case.check(target, "fd", "gemm", a=a, b=b, c=c)["path"]


def test_gemm_of_many_tasks(target, dtype, rng):
    """Small integers, so that the host's product is exact too. The real sizes make 2^34 flops."""
    skip_if_slow(target)
    m, n, k = (1031, 1283, 773) if dtype.kind == "c" else (2048, 2048, 2048)
    a, b, c = ((random_array(rng, shape, dtype) * 8).round() for shape in [(m, k), (n, k), (m, n)])
    out = Shared.of(c)
    target.run("gemm", a=Shared.of(a), b=Shared.of(b), c=out, transb="C", alpha=2, beta=-3)
    assert np.array_equal(out.array, 2 * (a @ b.conj().T) - 3 * c)


def test_gemm_at_random(target, sizes, dtype, rng):
    limit = max(sizes[-1]) * 3 // 2
    for _ in range(30):
        m, n, k = (int(rng.integers(pick(rng, [4, limit, limit]))) + 1 for _ in range(3))
        args = {name: pick(rng, [0, 1, value, value]) for name, value in factors(dtype).items()}
        args |= {"transa": pick(rng, "NTC"), "transb": pick(rng, "NTC")}
        args["precision"] = pick(rng, ["auto", "auto", "ieee", "fast"])
        case = Case(rng, dtype)
        args["a"] = case.random(stored((m, k), args["transa"]), pick(rng, INPUT_LAYOUTS))
        args["b"] = case.random(stored((k, n), args["transb"]), pick(rng, INPUT_LAYOUTS))
        args["c"] = (case.random if args["beta"] else case.blank)((m, n), pick(rng, LAYOUTS))
        case.check(target, pick(rng, TRANSPORTS), "gemm", **args)


# Transpose


@pytest.mark.parametrize("type_name", ELEMENT_TYPES)
def test_transpose_sizes(target, sizes, type_name, rng):
    transports = itertools.cycle(TRANSPORTS)
    for m, n, _ in [*sizes, (0, 5, 0), (5, 0, 0)]:
        for conjugate in False, True:
            case = Case(rng, type_name)
            a, b = case.random((m, n)), case.blank((n, m))
            case.check(target, next(transports), "transpose", a=a, b=b, conjugate=conjugate)


@pytest.mark.parametrize("type_name", OTHER_TYPES)
def test_transpose_takes_every_type(target, type_name, rng):
    a = random_array(rng, (13, 6), type_name)
    assert_within(target.run("transpose", a=a)["outputs"]["b"], a.T, None)


def test_transpose_keeps_the_bits_of_nans(target, rng):
    for type_name in "float16", "float32", "complex128":
        case = Case(rng, type_name)
        case.check(target, "fd", "transpose", a=case.blank((9, 35)), b=case.blank((35, 9)))


@pytest.mark.parametrize("type_name", ELEMENT_TYPES)
def test_transpose_in_place(request, target, sizes, type_name, rng):
    if type_name != "int32" and not request.config.getoption("--full"):
        skip_if_slow(target)
    m, n, _ = sizes[-2]
    transports = itertools.cycle(TRANSPORTS)
    for layout, conjugate in itertools.product(LAYOUTS, [False, True]):
        case = Case(rng, type_name)
        a = case.random((m, m) if conjugate else (n, n), layout)
        how = {"in_place": True} if conjugate else {"b": a}
        case.check(target, next(transports), "transpose", a, a=a, conjugate=conjugate, **how)
    for layout, transport in itertools.product(["rows", "columns"], ["fd", "ref"]):
        case = Case(rng, type_name)
        a = case.random((m, n), layout)
        b = View(a.base, a.offset, (n, m), LAYOUTS[layout](n, m))
        case.check(target, transport, "transpose", b, a=a, in_place=True, conjugate=True)


def test_transpose_in_place_reshapes_a_whole_array(target, sizes, rng):
    a = random_array(rng, sizes[-1][:2], "float32")
    ref = target.client.put(a)
    result = target.run("transpose", a=ref, in_place=True)
    assert Ref(result["outputs"]["b"]["ref"]) == ref
    assert_within(target.client.get(ref), a.T, None)


@pytest.mark.parametrize("transport", ["fd", "ref"])
def test_transpose_onto_part_of_its_input(target, sizes, transport, rng):
    n = sizes[-1][1]
    case = Case(rng, "int32")
    a = replace(case.random((n + 1, n + 2)), shape=(n, n))
    case.check(target, transport, "transpose", a=a, b=replace(a, offset=a.offset + n + 4))


@pytest.mark.parametrize("type_name", ELEMENT_TYPES)
def test_transpose_at_random(target, sizes, type_name, rng):
    limit = 2 * max(sizes[-1])
    for _ in range(20):
        m, n = (int(size) + 1 for size in rng.integers(limit, size=2))
        case = Case(rng, type_name)
        a, b = case.random((m, n), pick(rng, INPUT_LAYOUTS)), case.blank((n, m), pick(rng, LAYOUTS))
        conjugate = pick(rng, [False, True])
        case.check(target, pick(rng, TRANSPORTS), "transpose", a=a, b=b, conjugate=conjugate)


@pytest.mark.parametrize("shape", [(4096, 4096), (4099, 3001), (3001, 3001)], ids=str)
def test_transpose_of_many_tasks(target, shape):
    skip_if_slow(target)
    values = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape)
    a, b = Shared.of(values), Shared(shape[::-1], np.int32)
    target.run("transpose", a=a, b=b)
    assert np.array_equal(b.array, values.T)
    target.run("transpose", a=a, in_place=True)
    assert np.array_equal(a.array.ravel(), b.array.ravel())


# Several jobs, and very large ones


@pytest.mark.parametrize("keep", [False, True])
def test_interleaved_outputs_leave_each_other_and_the_gaps_alone(target, sizes, keep, rng):
    m, n, _ = sizes[-1]
    expected = random_array(rng, (m, 5 * n), "int16")
    ref = target.client.put(expected)
    pending = []
    for column in 0, 1, 3:
        a = random_array(rng, (n, m), "int16")
        expected[:, column::5] = a.T
        b = ref.view(column, (m, n), (5 * n, 5))
        pending.append(
            target.client.start("transpose", a=a, b=b, keep=keep, device=target.device["id"])
        )
    for msgid in pending:
        target.client.result(msgid)
    assert_within(target.client.get(ref), expected, None)


@pytest.mark.full
@pytest.mark.huge
def test_gemm_past_two_to_the_31_elements(target):
    skip_if_slow(target)
    target.client.timeout = HUGE_JOB_SECONDS
    m, k = 65539, 32771
    a = Shared((m, k), np.float32)
    a.array[-1] = 1
    result = target.run("gemm", a=a, b=np.ones((k, 1), np.float32))
    c = target.client.output(result, "c")
    assert c[-1] == k
    assert not c[:-1].any()


@pytest.mark.full
@pytest.mark.huge
def test_transpose_past_two_to_the_31_elements(target, rng):
    skip_if_slow(target)
    target.client.timeout = HUGE_JOB_SECONDS
    m, n = 46349, 46351
    a, b = Shared((m, n), np.uint8), Shared((n, m), np.uint8)
    rows, columns = random_array(rng, (m, 1), np.uint8), random_array(rng, (1, n), np.uint8)
    np.add(rows, columns, out=a.array)
    target.run("transpose", a=a, b=b)
    np.subtract(b.array, columns.T, out=b.array)
    np.subtract(b.array, rows.T, out=b.array)
    assert not b.array.any()
