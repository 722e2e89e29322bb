"""The sparse language, rule by rule, through the daemon. Rules share programs to save builds."""

import math

import numpy as np
import pytest
import scipy.sparse
from harness import Shared, eventually, refused
from harness.arrays import csr
from harness.matrices import power_law, with_lengths
from language import SHAPES, arguments, assert_same, example, run, shapes

INF = math.inf
SQUARE = scipy.sparse.csr_matrix([[0, 1, 0], [2, 0, 5], [0, 0, 3.0]])
PRODUCT = """input A : sparse[m, n]; input x : vector[n]; output y : vector[m]
y[i] = sum(A[i, j] * x[j])
"""


@pytest.fixture(scope="module", params=shapes())
def module_daemon(request, start_module_daemon):
    return start_module_daemon(**SHAPES[request.param][0])


def assert_values(client, header, rules, **inputs):
    """Each rule is an expression, in `i` over n if its value is a list, and that value."""
    source = header
    for number, (expression, value) in enumerate(rules.items()):
        kind, left = ("vector[n]", "[i]") if isinstance(value, list) else ("scalar", "")
        source += f"\noutput r{number} : {kind}\nr{number}{left} = {expression}"
    outputs = run(client, source, **inputs)
    for number, (expression, value) in enumerate(rules.items()):
        np.testing.assert_allclose(outputs[f"r{number}"], value, 1e-14, err_msg=expression)


def test_expressions(client):
    rules = {
        "1 + 2 * 3 - 8 / 4 / 2 - 1": 5,
        "1 / 2": 0.5,
        "not 0 + 1": 2,
        "not 2 < 1": 1,
        "3 > 2 > 1": 0,
        "2 == 1 < 2": 0,
        "1 or 1 and 0": 1,
        "2 and 3": 1,
        "1 ? 2 : 0 ? 3 : 4": 2,
        "- -2 * -.5e1": -10,
        "abs(-2) + sqrt(9) + pow(2, -1) + log(exp(1.5))": 7,
        "min(1, -inf)": -INF,
        "max(0 / 0, 1)": math.nan,
        "min(1, 0 / 0)": math.nan,
        "0 / 0 < 1 ? 1 : 2": 2,
        "max(x[i] > 4 ? 0 / 0 : x[i])": math.nan,
        "min(8 + 0 * x[i])": 8,
        "x[n - 1] + (1 +\n 2) *\n 2": 9,
        "n > 5 and x[5] > 0 ? x[7] : sum(x[i] * x[j])": 144,
        "i * n": [0, 3, 6],
        "i > 0 ? x[i - 1] : 0": [0, 4, 5],
        "i == 2 or x[i + 1] > 4": [1, 0, 1],
        "x[i] / sum(x[j])": [4 / 12, 5 / 12, 3 / 12],
        "sum(x[j] where x[j] < x[i])": [3, 7, 0],
    }
    assert_values(client, "input x : vector[n]", rules, x=np.array([4.0, 5, 3]))


def test_reductions_start_from_their_identities(client):
    rules = {"min(x[i])": 8, "max(-x[i])": -8}
    assert_values(client, "input x : vector[n]", rules, x=np.full(1000, 8.0))


def test_sparse_operands(client):
    """The rows are [_, 1, _, _], [2, 0, 5, _], [_, _, 3, _] and empty, unsorted and in parts."""
    a = scipy.sparse.csr_matrix(([1.0, 4, 0, 2, 1, 3], [1, 2, 1, 0, 2, 2], [0, 1, 5, 6, 6]), (4, 4))
    rules = {
        "sum(A[j, i])": [2, 1, 8, 0],
        "sum(A[i, j] + 1)": [2, 10, 4, 0],
        "sum(A[i, j] * A[i, j])": [1, 29, 9, 0],
        "min(A[i, j])": [1, 0, 3, INF],
        "max(-A[i, j])": [-1, 0, -3, -INF],
        "sum(1 where A[i, j])": [1, 3, 1, 0],
        "sum(j where A[i, j] and j != i)": [1, 2, 0, 0],
        "sum(1 where A[i, j] > 0)": [1, 2, 1, 0],
        "A[i, i]": [0, 0, 3, 0],
        "sum(A[i, j] * A[j, j])": [0, 15, 9, 0],
        "A[1, i]": [2, 0, 5, 0],
        "sum(A[i, j] * sum(A[j, k]))": [7, 17, 9, 0],
        "sum(A[i, j] * sum(x[k] + 0 * x[j]))": [10, 70, 30, 0],
        "sum(A[i, j])": [1, 7, 3, 0],
        "sum(x[i] * A[i, j] * x[j])": 63,
        "max(abs(sum(A[i, j] * x[j]) - x[i]))": 15,
        "max(-A[i, i] - 1)": -1,
        "sum(1 where A[i, i])": 2,
        "min(x[j] + A[3, j])": INF,
    }
    assert_values(
        client, "input A : sparse[n, n]; input x : vector[n]", rules, A=a, x=1.0 + np.arange(4)
    )


def test_assignments(client):
    source = """
        input A : sparse[n, n]; input M : matrix[n, n]
        output x : vector[n]; output N : matrix[n, n]; output D : matrix[n, n]
        output C : sparse[n, n]; output T : sparse[n, n]; output y : vector[n]
        later[i] = i
        x[i] = later[i] + 1
        x[i] = x[n - 1 - i]
        x[i] = sum(A[i, j] * x[j]) + sum(x[j])
        N[i, j] = M[i, j]
        N[i, j] = N[j, i]
        D[i, j] = A[i, j] + 1
        C[i, j] = A[j, i]
        C[i, j] = 0 * A[i, j] + C[1, 0] * j
        W[i, j] = A[i, j] + 1
        W[i, j] = W[i, j] / sum(W[i, k])
        T[j, i] = 9 * W[i, j]
        y[j] = sum(T[j, i] * i)
    """
    m = np.arange(9.0).reshape(3, 3)
    outputs = run(client, source, A=SQUARE, M=m)
    assert list(outputs) == ["x", "N", "D", "C", "T", "y"]
    assert_same(outputs["x"], [8, 17, 9])
    assert_same(outputs["N"], m.T)
    assert_same(outputs["D"], SQUARE.toarray() + 1)
    assert_same(
        outputs["C"], scipy.sparse.csr_matrix(([1, 0, 2, 2], SQUARE.indices, SQUARE.indptr))
    )
    assert_same(outputs["T"], scipy.sparse.csr_matrix([[0, 3, 0], [9, 0, 0], [0, 6, 9]]))
    assert_same(outputs["y"], [3, 0, 24])
    nothing = run(client, source.replace("C[1, 0]", "1"), A=SQUARE[:0, :0], M=m[:0, :0])
    assert nothing["x"].shape == (0,) and nothing["T"].shape == (0, 0)


FLOW = """input x : vector[n]
param turns = 3
param most = 3
param at = 0
param probe = 1
output s : scalar
s = 0
while s < 3 limit most {
    s = s + 1
}
repeat turns {
    repeat 10 { if s > 4 { break } else if s < 0 { s = inf } else { s = s + 1 } }
    s = s + x[at]; last = s
}
s = last
if probe < 0 { fail "the probe is \\"negative\\"" }
if probe == 2 and sum(x[i] / x[i] > 0) { s = -1 }
while probe > 2 and sqrt(-probe) limit 0 { }
"""


def test_statements_and_their_failures(client):
    x = np.array([10.0, 0])
    assert run(client, FLOW, x=x) == {"s": 35}
    assert run(client, FLOW, {"turns": 1, "at": 1}, x=x) == {"s": 5}
    for params, *failure in [
        ({"most": 2}, "not_converged", "line 8", "limit of 2"),
        ({"turns": 1.5}, "program_failed", "line 11", "1.5"),
        ({"turns": -1}, "program_failed", "line 11"),
        ({"turns": "inf"}, "program_failed", "line 11"),
        ({"at": 2}, "bad_index", "line 13", "subscript 2 of 'x'", "size is 2"),
        ({"at": -1}, "bad_index", "out of range"),
        ({"at": 0.5}, "bad_index", "not a whole number"),
        ({"at": "nan"}, "bad_index"),
        ({"at": 1e300}, "bad_index"),
        ({"turns": 0}, "program_failed", "'last' in line 15"),
        ({"probe": -1}, "program_failed", 'the probe is "negative"', "line 16"),
        ({"probe": "nan"}, "program_failed", "NaN", "line 16"),
        ({"probe": 2}, "program_failed", "NaN", "line 17"),
        ({"probe": 3}, "program_failed", "NaN", "line 18"),
    ]:
        with refused(*failure):
            run(client, FLOW, params, x=x)


def test_precision_and_layouts(client):
    source = """input a : vector[n]; input M : matrix[n, 2]; input w : scalar; output y : vector[n]
        y[i] = a[i] / 3 + w * M[i, 1]"""
    a, m = np.array([1, 2, 4]), np.arange(6).reshape(3, 2)
    for first, second, w, dtype in [
        ("float32", "float32", 2.0, "float32"),
        ("float32", "int64", np.array(2, "float32"), "float32"),
        ("float32", "float32", np.array(2.0), "float64"),
        ("uint8", "float64", 2, "float64"),
        ("float16", "float32", 2, "float64"),
        ("int32", "int32", 2, "float64"),
    ]:
        y = run(client, source, a=a.astype(first), M=np.asfortranarray(m, second), w=w)["y"]
        assert y.dtype == dtype
        assert_same(y, a.astype(dtype) / np.array(3, dtype) + (2 * m[:, 1]).astype(dtype))
    backwards = Shared.of(np.array([0.0, 12, 0, 6, 0, 3])).view(5, [3], [-2])
    assert_same(run(client, source, {"w": 1}, a=backwards, M=m)["y"], [2, 5, 9])


def test_float32_refuses_an_index_that_it_cannot_hold(client):
    long = Shared.of(np.ones(1, "float32")).view(0, [2**24 + 2], [0])
    header = "input x : vector[n]; output s : scalar\n"
    with refused("bad_program", ":2:16", "'i'", "float32"):
        run(client, header + "s = max(x[i] * i)", x=long)
    source = header + "param back = 0\ns = sum(x[i] * 0.1) * x[back ? n - back : 0]"
    assert run(client, source, x=long)["s"] == pytest.approx(0.1 * 2**24, 1e-5)
    with refused("bad_index", "float32"):
        run(client, source, {"back": 1}, x=long)


def test_bad_arguments(client):
    x = np.ones(3)
    for inputs, *failure in [
        ({"A": SQUARE}, "bad_argument", "x", "missing"),
        ({"A": SQUARE, "x": x, "z": x}, "bad_argument", '"z"', "A, x"),
        ({"A": SQUARE, "x": x, "params": {"tol": 1}}, "bad_argument", '"tol"'),
        ({"A": SQUARE, "x": 3}, "bad_argument", "must be an array"),
        ({"A": SQUARE, "x": np.ones(4)}, "bad_shape", "x has 4 elements", "A makes 3"),
        ({"A": SQUARE, "x": np.ones((3, 3))}, "bad_shape", "3x3"),
        ({"A": SQUARE, "x": SQUARE}, "bad_type", "x is sparse"),
        ({"A": np.ones((3, 3)), "x": x}, "bad_type", "sparse"),
        ({"A": SQUARE, "x": 1j * x}, "bad_type", "complex128"),
        ({"A": csr(SQUARE, indices=np.array([1, 0, 3, 2])), "x": x}, "bad_index", "A.indices[2]"),
        ({"A": csr(SQUARE, indptr=np.array([0, 3, 1, 4])), "x": x}, "bad_index", "A.indptr[2]"),
    ]:
        with refused(*failure):
            run(client, PRODUCT, **inputs)
    with refused("bad_index", "A.indptr[2]"):
        unread = "input A : sparse[m, n]\noutput s : scalar\ns = m\n"
        run(client, unread, A=csr(SQUARE, indptr=np.array([0, 3, 1, 4])))
    with refused("bad_argument", "source"):
        client.run("sparse", inputs={})


def test_a_fault_in_the_text_is_shown_by_hc_submit(daemon):
    (daemon.folder / "bad.hsp").write_text("output s : scalar\ns = 1 + t\n")
    shown = daemon.hc_submit("sparse", daemon.folder / "bad.hsp", status=2).stderr
    assert "bad.hsp:2:9" in shown and "s = 1 + t\n        ^" in shown


def test_empty_rows_and_rows_that_fill_blocks(client):
    a = scipy.sparse.csr_matrix([[1.0, 2], [0, 0], [3, 4]])
    for schedule in "", "schedule A: format ell":
        assert_same(run(client, PRODUCT + schedule, A=a, x=np.ones(2))["y"], [3, 0, 7])
        for n in 0, 31, 32, 33, 256:
            x = np.arange(float(n))
            identity = scipy.sparse.csr_matrix(np.eye(n))
            assert_same(run(client, PRODUCT + schedule, A=identity, x=x)["y"], x)


def test_schedules_keep_the_answer(client, rng):
    a, x = with_lengths(rng, [5, 0, 3000, 1, 140] * 20, 900), rng.random(900)
    for form in "csr", "sliced ell", "coo":
        for partition in "rows", "nonzeros":
            schedule = f"schedule A: format {form}, partition {partition}"
            np.testing.assert_allclose(run(client, PRODUCT + schedule, A=a, x=x)["y"], a @ x)


def test_heavy_statements_pause_and_go_on(client, rng):
    """Each pass here takes many launches, and the first two pause inside their loops."""
    source = """
        input A : sparse[m, n]; input X : matrix[n, r]; input u : vector[l]; input v : vector[r]
        output y : vector[r]; output Y : matrix[m, r]; output s : scalar
        y[k] = v[k] > 0 ? sum(u[i] * max(u[j] * (j < i) + v[k])) + sum(u[i] > v[k]) : -1
        Y[i, k] = sum(A[i, j] * X[j, k])
        s = sum(u[i] * u[j] * (i > j))
    """
    a = with_lengths(rng, [0, 900000, 3] + [40] * 20000, 300000)
    x, u, v = (
        rng.random((300000, 4)),
        rng.integers(0, 9, 5000).astype(float),
        np.array([1.0, 0, 2, 5]),
    )
    outputs = run(client, source, A=a, X=x, u=u, v=v)
    before = np.maximum.accumulate([0, *u[:-1]])
    assert_same(outputs["y"], [u @ (before + k) + (u > k).sum() if k else -1 for k in v])
    np.testing.assert_allclose(outputs["Y"], a @ x, atol=1e-9)
    assert outputs["s"] == (u.sum() ** 2 - u @ u) / 2


@pytest.mark.full
def test_heavy_statements_in_the_shape_for_gpus(start_daemon, rng):
    test_heavy_statements_pause_and_go_on(start_daemon(**SHAPES["as-gpu"][0]).connect(), rng)


ENDLESS = {
    "scalar loop": "s = 0\nrepeat 1e18 { s = s + 1 }",
    "one element": "s = max(x[i] * x[j] * sum(x[k] * (k > j) * sum(x[l] * (l > i + k))))",
    "short passes": "s = 0\nwhile s >= 0 limit 1e15 { s = sum(x[i] * s) }",
}


@pytest.mark.parametrize(
    "kind", [pytest.param("scalar loop", marks=pytest.mark.full), "one element", "short passes"]
)
def test_endless_work_lets_others_in_and_can_be_cancelled(daemon, client, kind):
    source = "input x : vector[n]; output s : scalar\n" + ENDLESS[kind]
    job = client.submit("sparse", **arguments(source, x=np.zeros(100000)))
    eventually(lambda: (client.call("job", job)["seconds"] or {}).get("compute", 0) > 0.1)
    with daemon.connect() as other:
        assert_same(run(other, PRODUCT, A=SQUARE, x=np.ones(3))["y"], [1, 7, 3])
    assert client.call("job", job)["state"] == "running"
    client.call("cancel", job)
    with refused("cancelled"):
        client.call("wait", job)
    with refused("timeout"):
        run(client, source, options={"timeout": 0.2}, x=np.zeros(100000))


def test_progress_rises(client):
    job = client.submit("sparse", source="output s : scalar\ns = 0\nrepeat 1e11 { s = s + 1 }")
    first = eventually(lambda: client.call("job", job)["progress"])
    assert (
        first < eventually(lambda: max(client.call("job", job)["progress"] - first, 0)) + first < 1
    )
    client.call("cancel", job)


@pytest.mark.parametrize("cpus", [2, pytest.param(3, marks=pytest.mark.full)])
def test_products_spread_over_devices(start_daemon, rng, cpus):
    client = start_daemon(cpus=cpus).connect()
    source = """
        input A : sparse[n, n]; input at : vector[n]; output x : vector[n]
        x[i] = i
        W[i, j] = A[i, j]
        repeat 3 {
            x[j] = sum(W[i, j] * x[at[i]]) + x[j]
            W[i, j] = W[i, j] / 2
        }
    """
    a, at, x = power_law(rng, 3000), rng.permutation(3000), np.arange(3000.0)
    for turn in range(3):
        x = x + a.T @ x[at] / 2**turn
    for schedule, options, count in [
        ("schedule A: devices 2", {}, 2),
        ("schedule A: devices 8", {}, cpus),
        ("", {"device": "all"}, cpus),
    ]:
        result = client.run("sparse", **arguments(source + schedule, A=a, at=at), **options)
        assert len(result["devices"]) == count
        np.testing.assert_allclose(client.output(result, "x"), x, atol=1e-6)

    # Only the last device has the column that this entry is in.
    at[7], lone = -1, scipy.sparse.csr_matrix(([1.0], ([7], [2999])), a.shape)
    with refused("bad_index", "line 6"):
        run(client, source, options={"device": "all"}, A=lone, at=at)


@pytest.mark.full
def test_work_group_sizes_and_memory_modes(start_daemon, rng):
    a = power_law(rng, 5000)
    a = (a + a.T + scipy.sparse.diags(np.ravel(abs(a + a.T).sum(axis=1)) + 1)).tocsr()
    b = rng.random(5000)
    for flags, schedule in [((), "workgroup 16"), (("--memory", "buffer"), "format coo")]:
        x = run(
            start_daemon(*flags).connect(), example("pcg") + f"schedule A: {schedule}", A=a, b=b
        )
        np.testing.assert_allclose(a @ x["x"], b, atol=1e-7)
