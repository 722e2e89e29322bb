"""The Python package's operations, what they take, and how they fail."""

import collections
import doctest
import inspect
import pickle
import re
import sys

import numpy as np
import pytest
import scipy.sparse
from calls import ROUTINES, Call
from conformance import assert_within
from harness import ROOT, View, integers
from package import hcd, run_manual, script_variables
from references import KEPT, OPERATIONS

TWICE = ROOT / "examples/kernels/twice.cl"


def test_every_operation_has_its_method(connection):
    for op in connection.request("ops"):
        taken = inspect.signature(getattr(connection, op["name"])).parameters
        if "arguments" in op or op["name"] == "spmv":
            continue
        operands = [name for name, each in taken.items() if each.kind == each.POSITIONAL_OR_KEYWORD]
        defaults = {
            name: each.default for name, each in taken.items() if each.kind == each.KEYWORD_ONLY
        }
        assert operands == [each["name"] for each in op["operands"]], op["name"]
        assert defaults == {
            each["name"]: inspect.Parameter.empty if each["required"] else each["default"]
            for each in op["params"]
        }, op["name"]
        assert all(
            defaults[name] == hcd.blas.DEFAULTS[name]
            for name in defaults.keys() & hcd.blas.DEFAULTS
        )


def routine_cases():
    """Few are quick, since every kernel is a build."""
    for op in ROUTINES:
        for dtype in "float32", "complex128":
            if dtype in OPERATIONS[op].types:
                is_quick = op in ("gemm", "dot") and dtype == "float32"
                yield pytest.param(op, dtype, marks=[] if is_quick else [pytest.mark.full])


@pytest.mark.parametrize("way", ["plain", "shared", "future"])
@pytest.mark.parametrize(("op", "dtype"), list(routine_cases()))
def test_routines_match_their_references(connection, rng, op, dtype, way):
    call = Call(rng, dtype, op, (9, 7, 3))
    before = call.arguments(call.args)
    with np.errstate(invalid="ignore"):
        expected = OPERATIONS[op].reference(**before)

    def operand(view):
        return connection.array(call.values(view)) if way == "shared" else call.values(view)

    given = {
        "a" if (op, name) == ("spmv", "ap") else name: operand(arg)
        if isinstance(arg, View)
        else arg
        for name, arg in call.args.items()
    }
    given = {
        name: complex(*arg) if name in ("alpha", "beta") and isinstance(arg, list) else arg
        for name, arg in given.items()
    }
    returned = getattr(connection.futures if way == "future" else connection, op)(**given)
    returned = returned.result() if way == "future" else returned

    outputs = returned if len(expected) == 2 else [returned]
    for (name, (exact, bound)), output in zip(expected.items(), outputs, strict=True):
        assert output is given.get(name, output)
        assert isinstance(output, hcd.Array) == (way == "shared" and name != "value")
        actual = np.asarray(output)
        if bound is not None:
            actual, exact, bound = (np.where(bound == KEPT, 0, x) for x in (actual, exact, bound))
        assert_within(actual, exact, bound, name)


@pytest.fixture
def factors(rng):
    return integers(rng, 5, 4), integers(rng, 4, 3)


@pytest.mark.parametrize("n", [0, 1, 200])
def test_a_product_is_an_ordinary_array(connection, rng, n):
    a, b = integers(rng, n, 150), integers(rng, 150, 130)
    c = connection.gemm(a, b)
    assert type(c) is np.ndarray and c.flags.owndata and c.flags.writeable
    np.testing.assert_array_equal(c, a @ b, strict=True)
    assert connection.request("array.list") == []


class Foreign:
    """Offers its elements by DLPack alone."""

    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        if self.device != 1:
            raise BufferError("no copies")
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


def packed(array):
    """Its elements lie 5 bytes apart."""
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "form",
    [Foreign, packed, memoryview, np.asfortranarray, lambda a: a.astype(">f4")],
)
def test_forms_of_input(connection, factors, form):
    a, b = factors
    np.testing.assert_array_equal(connection.gemm(form(a), form(b)), a @ b, strict=True)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"a": "text"}, TypeError, "gemm: a: a str like 'text' is no array"),
        ({"a": None}, TypeError, "gemm: a: a NoneType"),
        ({"b": np.zeros((4, 3), object)}, TypeError, "gemm: b: hcd has no arrays of object"),
        ({"b": np.zeros((4, 3), np.longdouble)}, TypeError, "no arrays of float128"),
        ({"b": np.ma.zeros((4, 3))}, TypeError, "mask"),
        ({"b": scipy.sparse.eye(4)}, TypeError, "spmm"),
        ({"b": Foreign(None, device=2)}, TypeError, "move it to the CPU"),
        ({"b": np.zeros((4, 3))}, hcd.BadType, "float64"),
        ({"b": np.zeros((3, 3), "f4")}, hcd.BadShape, "3"),
        ({"b": np.zeros([1] * 9, "f4")}, ValueError, "up to 8 dimensions"),
        ({"c": np.broadcast_to(np.float32(0), (5, 3))}, ValueError, "read-only"),
        ({"c": np.zeros((5, 3), ">f4")}, ValueError, "byte-swapped"),
        ({"c": Foreign(np.zeros((5, 3), "f4"))}, TypeError, "writes c"),
        ({"alpha": "two"}, hcd.BadArgument, "alpha"),
        ({"alpha": object()}, TypeError, "cannot send"),
        ({"alpha": 1 << 64}, OverflowError, "64 bits"),
        ({"alpha": np.longdouble(2)}, TypeError, "as wide as"),
        ({"transa": "X"}, hcd.BadArgument, "transa"),
        ({"transa": "\ud800"}, UnicodeError, "surrogate"),
        ({"devise": "cpu"}, TypeError, "unexpected keyword argument 'devise'"),
        ({"device": "gpu7"}, hcd.Error, "gpu7"),
    ],
)
def test_refusals(connection, factors, arguments, kind, message):
    a, b = factors
    with pytest.raises(kind, match=re.escape(message)):
        connection.gemm(**{"a": a, "b": b} | arguments)
    np.testing.assert_array_equal(connection.gemm(a, b, alpha=np.float32(2)), 2 * a @ b)


def test_a_value_that_holds_itself(connection):
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="nests deeper"):
        connection.request("job", endless)


def test_errors_survive_pickling(connection, sandbox):
    for fail in lambda: connection.open("absent"), lambda: hcd.connect(sandbox.socket):
        with pytest.raises(hcd.Error) as raised:
            fail()
        error, copy = raised.value, pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), copy.code, str(copy)) == (type(error), error.code, str(error))
    assert isinstance(error, ConnectionError) and "hcd serve" in str(error)


def test_a_call_keeps_no_references(connection, factors):
    a, b = factors
    c = np.zeros((5, 3), "f4")
    counts = [sys.getrefcount(each) for each in (a, c, connection)]
    for _ in range(20):
        connection.gemm(a, b, c)
        with pytest.raises(hcd.BadShape):
            connection.gemm(a, a, c)
    assert [sys.getrefcount(each) for each in (a, c, connection)] == counts


def test_run_gives_the_whole_result(connection, factors):
    a, b = factors
    c = np.ones((5, 3), "f4")
    result = connection.run("gemm", a=a, b=b, c=hcd.InOut(c), beta=1, device="cpu", explain=True)
    assert result["c"] is c and (c == a @ b + 1).all()
    assert result.devices == ["cpu0"] and result.path == "ieee" and result.explain["tasks"] == 1
    assert connection.request("job", result.id)["seconds"] == result.seconds


@pytest.mark.full
def test_transposes(connection, rng):
    a = integers(rng, 3, 5)
    square, shared = a[:, :3].copy(), connection.array(a)
    np.testing.assert_array_equal(connection.transpose(a), a.T)
    assert connection.transpose(square, in_place=True) is square and (square == a[:, :3].T).all()
    assert connection.transpose(shared, in_place=True) is shared
    np.testing.assert_array_equal(np.asarray(shared), a.T, strict=True)
    with pytest.raises(ValueError, match="square"):
        connection.transpose(a, in_place=True)


@pytest.fixture
def matrix(rng):
    return scipy.sparse.csr_matrix(
        integers(rng, 30, 20).astype(float) * (rng.random((30, 20)) < 0.2)
    )


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "shared"])
def test_sparse_products(connection, rng, matrix, form):
    a = connection.array(matrix) if form == "shared" else matrix.asformat(form)
    x, y = integers(rng, 20).astype(float), integers(rng, 30).astype(float)
    np.testing.assert_array_equal(connection.spmv(a, x), matrix @ x)
    np.testing.assert_array_equal(connection.spmv(a.T, y), matrix.T @ y)
    expected = 2 * matrix @ x + y
    assert connection.spmv(a.T, x, y, alpha=2, beta=1, trans="T") is y and (y == expected).all()


@pytest.mark.full
def test_sparse_operators(connection, rng, matrix):
    a, x = connection.array(matrix), integers(rng, 20, 30).astype(float)
    np.testing.assert_array_equal(a @ x, matrix @ x)
    np.testing.assert_array_equal(x @ a, x @ matrix)
    np.testing.assert_array_equal(x[0] @ a, x[0] @ matrix)
    np.testing.assert_array_equal(connection.array(x) @ matrix, x @ matrix)
    np.testing.assert_array_equal(connection.array(x).T @ a.T, x.T @ matrix.T)


@pytest.mark.full
def test_a_sparse_result(connection, rng, matrix):
    u, v = integers(rng, 30, 4).astype(float), integers(rng, 20, 4).astype(float)
    for a in matrix, connection.array(matrix):
        c = connection.sparse(ROOT / "examples/sparse/sddmm.hsp", {"A": a, "U": u, "V": v})["C"]
        np.testing.assert_array_equal(c.toarray(), matrix.toarray() * (u @ v.T))


@pytest.mark.full
def test_faults_of_programs(connection):
    with pytest.raises(hcd.BadProgram, match="nowhere") as raised:
        connection.kernel(
            "kernel void f(global int *x) { *x = nowhere; }", "f", 1, np.zeros(1, "i4")
        )
    assert raised.value.code == "build_failed" and "nowhere" in raised.value.log
    with pytest.raises(hcd.NotConverged):
        connection.sparse("output s : scalar\ns = 1\nwhile s > 0 limit 3 { s = s + 1 }", {})


def test_refusals_of_programs(connection, matrix):
    with pytest.raises(TypeError, match="parameter 1 is a int, which has no OpenCL type"):
        connection.kernel(TWICE, "twice", 4, np.zeros(4, "f4"), 4)
    with pytest.raises(FileNotFoundError):
        connection.sparse("absent.hsp", {})
    with pytest.raises(hcd.BadProgram):
        connection.sparse("x = = 1", {})
    with pytest.raises(hcd.BadArgument, match="there is no app"):
        connection.mapreduce("wordcounts", "text")
    with pytest.raises(TypeError, match=r"not a scipy\.sparse matrix"):
        connection.spmv(np.eye(2), np.ones(2))
    with pytest.raises(ValueError, match="only spmv and spmm"):
        connection.sparse("", {"A": connection.array(matrix).T})


@pytest.mark.full
def test_kernel_parameters(connection):
    source = """
        #include <hcd/memory.cl>
        kernel void f(HCD_SHARED, global const long *x, hcd_pointer second, int2 pair,
                      local long *scratch, global long *y)
        {
            hcd_memory memory = HCD_MEMORY;
            scratch[0] = *hcd_read(&memory, long, second);
            y[get_global_id(0)] = scratch[0] + pair.y + OFFSET;
        }
    """
    x, y = connection.array(np.array([10, 20])), np.zeros(20_000, np.int64)
    params = x, np.uint64(x[1:].address), np.int32([1, 2]).tobytes(), hcd.Local(8), hcd.Out(y)
    result = connection.kernel(
        source, "f", y.size, *params, local_size=1, build_options="-DOFFSET=100"
    )
    assert result["arg4"] is y and (y == 122).all()


@pytest.mark.full
def test_shapes_of_pairs(connection, rng, tmp_path):
    words = [b"w%d" % i for i in rng.integers(30_000, size=50_000)]
    (tmp_path / "text").write_bytes(b" ".join(words))
    counts = connection.mapreduce("wordcount", tmp_path / "text", "w1 é").pairs()
    assert counts == collections.Counter([*words, b"w1", "é".encode()])
    index = connection.mapreduce("inverted-index", "a b", b"b c").pairs()
    assert index == {b"a": [0], b"b": [0, 1], b"c": [1]}
    lines = connection.mapreduce("grep", "one\ntwo\n", params={"pattern": "w"}).pairs()
    assert lines == {(0, 2): b"two"}
    assert connection.mapreduce("wordcount", "").pairs() == {}

    points, start = np.array([[0.0, 0], [0, 2], [9, 9]]), np.array([[0.0, 0], [8, 8]])
    result = connection.mapreduce("kmeans", points, params={"centers": start}, keep=True)
    np.testing.assert_array_equal(result["centers"], [[0, 1], [9, 9]])
    np.testing.assert_array_equal(result.pairs()[0], [0, 1])


def test_stored_jobs_outlast_the_daemon(start_daemon, factors):
    a, b = factors
    daemon = start_daemon()
    with hcd.connect(daemon.socket) as first:
        id = first.stored.gemm(first.array(a), b, key="once")
        assert first.stored.gemm(a, b, key="once") == id
        total = first.array(a @ b, "total", persist=True)
        first.wait(first.stored.gemm(a, b, total, beta=1))
        np.testing.assert_array_equal(total, 2 * a @ b)
        with pytest.raises(hcd.Error, match="persistent"):
            total[0] = 1
    daemon.restart()
    with hcd.connect(daemon.socket) as second:
        np.testing.assert_array_equal(second.wait(id)["c"], a @ b)
        np.testing.assert_array_equal(second.futures.wait(id).result()["c"], a @ b)
        np.testing.assert_array_equal(second.open("total"), 2 * a @ b)
        assert second.cancel(id) == "done"
        with pytest.raises(hcd.NotFound):
            second.wait(id + 100)


@pytest.mark.parametrize(("module", "needed"), [("tensorflow", "keras"), ("dask", "dask")])
def test_a_missing_extra_is_named(sandbox, module, needed):
    script = f"import sys; sys.modules['{needed}'] = None; import hcd.{module}"
    done = sandbox.command(sys.executable, "-c", script, env=script_variables(), status=1)
    assert f"pip install 'hcd[{module}]'" in done.stderr.splitlines()[-1]


def test_the_manual(daemon, monkeypatch):
    """But for its parts on TensorFlow and Dask, which frameworks/ runs."""
    monkeypatch.setenv("HCD_SOCKET", str(daemon.socket))
    monkeypatch.chdir(ROOT)
    run_manual(None)
    assert doctest.testmod(hcd).failed == 0
