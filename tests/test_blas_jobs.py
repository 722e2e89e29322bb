"""BLAS as jobs: storage conventions, splitting, streaming, storing, and refusals."""

import numpy as np
import pytest
import scipy.linalg.blas
from calls import ROUTINES, Call, variants
from conformance import Target
from harness import Shared, integers, refused
from references import OPERATIONS

# Storage: the order of the arguments in SciPy's wrappers of the system's BLAS.
WRAPPERS = {
    "gbmv": "m n kl ku alpha a x",
    **dict.fromkeys(["sbmv", "hbmv"], "k alpha a x"),
    **dict.fromkeys(["spmv", "hpmv"], "n alpha ap x"),
    **dict.fromkeys(["tbmv", "tbsv"], "k a x"),
    **dict.fromkeys(["tpmv", "tpsv"], "n ap x"),
    **dict.fromkeys(["spr", "hpr"], "n alpha x ap"),
    **dict.fromkeys(["spr2", "hpr2"], "n alpha x y ap"),
    "rotm": "x y param",
}


@pytest.mark.parametrize("op", WRAPPERS)
def test_storage_is_that_of_the_system_blas(client, op, rng):
    dtype, prefix = ("complex64", "c") if "complex64" in OPERATIONS[op].types else ("float32", "s")
    for letters in variants(op, dtype):
        call = Call(rng, dtype, op, (9, 9, 3), letters, plain=True, beta=0)
        args = call.arguments(call.args)
        known = {"m": 9, "n": 9} | args
        options = {"lower": args["uplo"] == "L"} if "uplo" in args else {}
        options |= {"trans": "NTC".index(args["trans"])} if "trans" in args else {}
        options |= {"diag": args["diag"] == "U"} if "diag" in args else {}
        wrapper = getattr(scipy.linalg.blas, prefix + op)
        expected = wrapper(*(known[name] for name in WRAPPERS[op].split()), **options)
        found = np.squeeze(list(client.run(op, **args)["outputs"].values()))
        np.testing.assert_allclose(found, expected, atol=1e-5, equal_nan=False, err_msg=letters)


# Jobs that are cut up. Each of these sizes outgrows MEMORY_LIMIT.

MEMORY_LIMIT = 2 << 20
LARGE = {"map": (0, 700_001, 0), "gemv": (1201, 1103, 520), "gemm": (451, 523, 611)}
LARGE |= {"trmv": LARGE["gemv"], "ger": LARGE["gemv"]}
LARGE |= dict.fromkeys(["symm", "syrk", "trmm"], (651, 723, 411))
QUICK = ["axpy", "swap", "gemv", "gbmv", "symv", "spmv", "trmv", "tbsv", "tpsv", "ger", "spr2"]
QUICK += ["gemm_batched", "symm", "syrk", "syr2k", "trmm", "trsm"]
SPLIT = ["axpy", "gemv", "ger", "gemm_batched", "symm", "syrk", "syr2k", "trmm", "trsm"]


def large_cases():
    for op in ROUTINES:
        for dtype in "float32", "complex64", "bfloat16":
            if OPERATIONS[op].family in LARGE and dtype in OPERATIONS[op].types:
                is_quick = op in QUICK and dtype == "float32"
                yield pytest.param(op, dtype, marks=[] if is_quick else [pytest.mark.full])


def large_calls(request, rng, op, dtype):
    """Without --full, of one variant."""
    count = 6 if request.config.getoption("--full") else 1
    for turn, letters in enumerate(rng.permutation(variants(op, dtype))[:count]):
        letters = letters | {"flag": -1} if op == "rotm" else letters
        yield Call(rng, dtype, op, LARGE[OPERATIONS[op].family], letters, plain=turn % 2 == 0)


@pytest.fixture(scope="module")
def small_daemon(start_module_daemon):
    return start_module_daemon("--memory", "buffer", "--device-memory", MEMORY_LIMIT)


@pytest.fixture
def small(small_daemon):
    with small_daemon.connect() as client:
        yield Target(client, {"id": "cpu0"})
        assert 0 < client.devices()["cpu0"]["peak_bytes"] <= MEMORY_LIMIT
    small_daemon.check()


@pytest.fixture(scope="module")
def twin_daemon(start_module_daemon):
    return start_module_daemon("--memory", "buffer", cpus=2)


@pytest.fixture
def twins(twin_daemon):
    with twin_daemon.connect() as client:
        yield Target(client, {"id": "all"})
    twin_daemon.check()


@pytest.mark.parametrize(("op", "dtype"), large_cases())
def test_streaming(request, small, op, dtype, rng):
    for call in large_calls(request, rng, op, dtype):
        result = call.run(small, "fd")
        assert not call.is_plain or result["explain"]["tasks"] > 1


@pytest.mark.parametrize(("op", "dtype"), large_cases())
def test_splitting(request, twins, op, dtype, rng):
    for call in large_calls(request, rng, op, dtype):
        result = call.run(twins, "kept")
        assert op not in SPLIT or sorted(result["devices"]) == ["cpu0", "cpu1"]


@pytest.mark.parametrize("setting", ["small", "twins"])
def test_long_reductions_are_exact_on_integers(request, setting, rng):
    target = request.getfixturevalue(setting)
    x, y = integers(rng, 2, 1_000_003)
    x[[777_777, 888_888]] = -5, 5
    arrays = {"x": Shared.of(x), "y": Shared.of(y)}
    total = x.astype(np.float64) @ y

    def value(op, names, **args):
        return target.run(op, **{name: arrays[name] for name in names}, **args)["outputs"]["value"]

    assert value("dot", "xy") == value("dsdot", "xy") == total
    assert value("sdsdot", "xy", sb=0.5) == total + 0.5
    assert value("asum", "x") == abs(x).sum(dtype=np.float64)
    assert value("iamax", "x") == 777_777
    assert value("nrm2", "x") == pytest.approx(np.linalg.norm(x.astype(np.float64)), rel=3e-7)


# Stored jobs


def test_stored_jobs_keep_scalars_lists_and_several_outputs(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    x, y = np.array([[1, -7, 2], [4, 5, 6]], np.float32)
    jobs = [
        ("dot", {"x": x, "y": y}, {"value": -19}),
        ("dotc", {"x": x * 1j, "y": y + 0j}, {"value": [0, 19]}),
        ("iamax", {"x": x}, {"value": 1}),
        ("iamax", {"x": x[:0]}, {"value": -1}),
        ("asum", {"x": x * np.inf}, {"value": np.inf}),
        ("rotm", {"x": x, "y": y, "param": [1, 2, 0, 0, 3]}, {"x": 2 * x + y, "y": 3 * y - x}),
        ("gbmv", {"a": y[None], "x": x, "kl": 0, "ku": 0, "m": 2}, {"y": (x * y)[:2]}),
        ("symm", {"a": x[:1, None], "b": y[:, None], "side": "R", "uplo": "U"}, {"c": y[:, None]}),
    ]
    finished = [client.submit(op, **args) for op, args, _ in jobs]
    for id in finished:
        client.call("wait", id)
    client.call("drain", "cpu0")
    queued = [client.submit(op, **args) for op, args, _ in jobs]
    daemon.kill()
    client = daemon.start().connect()
    client.call("resume", "cpu0")
    for id, (op, _, outputs) in zip(finished + queued, 2 * jobs, strict=True):
        np.testing.assert_equal(client.call("wait", id)["outputs"], outputs, op)


# Refusals


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


V, M, Z = ones(3), ones(3, 3), ones(3, 3, dtype="complex64")
REFUSALS = [
    ("axpy", {"x": V, "y": ones(4)}, "bad_shape", "y has length 4"),
    ("axpy", {"x": V}, "bad_argument", '"y" is missing'),
    ("axpy", {"x": V, "y": ones(3, dtype="float64")}, "bad_type", "float64"),
    ("scal", {"x": M}, "bad_shape", "3x3"),
    ("scal", {"x": V, "alpha": 1j}, "bad_type", "alpha is complex"),
    ("scal", {"x": ones(3, dtype="float16")}, "bad_type", "float16"),
    ("rot", {"x": V, "y": V, "c": 1}, "bad_argument", '"s" is required'),
    ("rotm", {"x": V, "y": V, "param": [1, 2]}, "bad_argument", "list of 5"),
    ("rotm", {"x": V, "y": V, "param": [3, 0, 0, 0, 0]}, "bad_argument", "not 3"),
    ("dot", {"x": Z[0], "y": Z[0]}, "bad_type", "dotu or dotc"),
    ("dot", {"x": V, "y": V, "value": V}, "bad_argument", "value"),
    ("dsdot", {"x": ones(3, dtype="float64"), "y": V}, "bad_type", "float64"),
    ("nrm2", {"x": ones(3, dtype="int32")}, "bad_type", "int32"),
    ("gemv", {"a": ones(2, 4), "x": V}, "bad_shape", "calls for 4"),
    ("gemv", {"a": M, "x": V, "beta": 1}, "bad_argument", '"y" is needed'),
    ("gemv", {"a": M, "x": V, "trans": "X"}, "bad_argument", "trans"),
    ("gbmv", {"a": M, "x": V, "kl": 2, "ku": 1}, "bad_shape", "kl + ku + 1"),
    ("gbmv", {"a": M, "x": V, "kl": -1, "ku": 1}, "bad_argument", "-1"),
    ("symv", {"a": M, "x": V}, "bad_argument", '"uplo" is required'),
    ("symv", {"a": Z, "x": Z[0], "uplo": "U"}, "bad_type", "hemv"),
    ("spmv", {"ap": ones(5), "x": V, "uplo": "U"}, "bad_shape", "length 5"),
    ("trsv", {"a": ones(3, 4), "x": V, "uplo": "U"}, "bad_shape", "square"),
    ("tbsv", {"a": M, "x": V, "uplo": "U", "k": 3}, "bad_shape", "k + 1"),
    ("her", {"x": Z[0], "a": Z, "uplo": "U", "alpha": 1j}, "bad_type", "alpha must be real"),
    ("symm", {"a": M, "b": ones(3, 2), "uplo": "U", "side": "R"}, "bad_shape", "3 columns"),
    ("syrk", {"a": Z, "uplo": "U", "trans": "C"}, "bad_argument", "N or T"),
    ("herk", {"a": Z, "c": Z, "uplo": "U", "beta": 1j}, "bad_type", "beta must be real"),
    ("syr2k", {"a": M, "b": ones(3, 2), "uplo": "U"}, "bad_shape", "3x2"),
    ("trsm", {"a": M, "b": M, "uplo": "U", "diag": "L"}, "bad_argument", "diag"),
    ("gemm_batched", {"a": M, "b": M}, "bad_shape", "batch"),
    ("gemm_batched", {"a": ones(2, 3, 3), "b": ones(4, 3, 3)}, "bad_shape", "one of 4"),
    ("gemm", {"a": ones(3, 3, dtype="float16"), "b": M}, "bad_type", "float16"),
]


def test_invalid_arguments_are_named(client):
    for op, args, code, words in REFUSALS:
        with refused(code, op, words):
            client.run(op, **args)
    with refused("bad_shape", "y is written"):
        client.run("axpy", x=V, y=Shared.of(V).view(0, [3], [0]))


def test_a_type_that_a_routine_lacks_is_refused(client, rng):
    for op in ROUTINES:
        for dtype in {"float64", "complex64", "float16"} - set(OPERATIONS[op].types):
            call = Call(rng, dtype, op, (2, 2, 1), plain=True)
            with refused("bad_type", op):
                client.run(op, **call.arguments(call.args))


def test_bfloat16_from_a_list(client):
    a = {"dtype": "bfloat16", "shape": [1, 3], "data": [1.00390625, 1.01171875, -3e38]}
    b = client.run("transpose", a=a)["outputs"]["b"]
    assert b.view(np.uint16).ravel().tolist() == [0x3F80, 0x3F82, 0xFF62]
