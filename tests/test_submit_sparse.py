"""Sparse matrices on the command line, against SciPy: spmv, spmm, and named ones."""

import io
import json
from pathlib import Path

import msgpack
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from harness import integers
from harness.arrays import from_inline, to_inline
from mock_daemon import run_on_mock
from test_submit import assert_file, save

ROWS = "%%MatrixMarket matrix coordinate real general\n3 2 5\n3 2 4\n1 1 1\n1 2 1\n3 1 3\n1 2 1\n"


def save_sparse(rng, name, rows, columns, entries):
    places = rng.integers(0, rows, entries), rng.integers(0, columns, entries)
    matrix = scipy.sparse.coo_matrix((rng.integers(1, 9, entries) / 4, places), (rows, columns))
    scipy.io.mmwrite(name, matrix, symmetry="general")
    return matrix.tocsr()


@pytest.mark.parametrize("entries", [0, 40, 30000])
def test_spmv(submit, rng, entries):
    a = save_sparse(rng, "a.mtx", 300, 200, entries)
    x, y = save("x.npy", integers(rng, 200).astype(float)), integers(rng, 300).astype(float)
    np.savetxt("y.csv", y)
    done = submit(
        "spmv", "a.mtx", "x.npy", "y.csv", "alpha=2", "beta=-1", "--verify", "-o", "o.npy"
    )
    assert "verified: every element" in done.stderr
    assert_file("o.npy", 2 * a @ x - y)
    submit("spmv", "x=y.csv", "a.mtx", "trans=T", "--verify", "-o", "o.npy")
    assert_file("o.npy", a.T @ y)


@pytest.mark.parametrize(
    ("field", "symmetry"),
    [
        ("pattern", "symmetric"),
        pytest.param("integer", "skew-symmetric", marks=pytest.mark.full),
        pytest.param("complex", "hermitian", marks=pytest.mark.full),
        pytest.param("real", "symmetric", marks=pytest.mark.full),
    ],
)
def test_header_forms(submit, rng, field, symmetry):
    lower = np.tril(integers(rng, 7, 7), -1).astype(float)
    lower = {"pattern": (lower != 0) * 1.0, "complex": lower * (1 + 2j)}.get(field, lower)
    a = lower + (-1 if "skew" in symmetry else 1) * lower.conj().T
    stored = scipy.sparse.coo_matrix(a.astype(int) if field == "integer" else a)
    scipy.io.mmwrite("a.mtx", stored, field=field, symmetry=symmetry)
    x = save("x.npy", integers(rng, 7, 3).astype(np.float32))
    submit("spmm", "a.mtx", "x.npy", "trans=C", "--verify", "-o", "y.npy")
    assert_file("y.npy", a.conj().T @ x)


def test_a_huge_matrix_is_never_dense(submit):
    n = 10**6
    Path("a.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{n} {n} 1\n{n} 2 3\n")
    save("x.npy", np.arange(n, dtype=float))
    submit("spmv", "a.mtx", "x.npy", "-o", "y.npy")
    assert np.flatnonzero(y := np.load("y.npy")).tolist() == [n - 1] and y[-1] == 3


@pytest.mark.full
def test_dense_files_and_the_packed_routine(submit, daemon):
    Path("a.csv").write_text("1,2\n0,0\n3,4\n")
    Path("x.mtx").write_text("%%MatrixMarket matrix coordinate pattern general\n2 1 2\n1 1\n2 1\n")
    assert submit("spmv", "a.csv", "x.mtx", "-o", "-").stdout == "3\n0\n7\n"
    save("ap.npy", np.array([1.0, 2, 3]))
    assert submit("spmv", "ap.npy", "x.mtx", "uplo=U", "-o", "-").stdout == "3\n5\n"
    described = daemon.hcd("ops", "spmv").stdout
    assert "sparse" in described and "With uplo" in described and "\nap " in described


def test_named_and_stored(submit, daemon, tmp_path, rng):
    def hcd(*words, **options):
        return daemon.hcd(*words, cwd=tmp_path, **options).stdout

    a = save_sparse(rng, "a.mtx", 90, 9000, 20000)
    x, y = save("x.npy", integers(rng, 9000).astype(float)), save("y.npy", np.ones(90))
    hcd("put", "a.mtx", "--name", "A", "--persist")
    hcd("put", "y.npy", "--name", "y")
    hcd("put", "a.mtx", "--name", "D", "--dense")
    listed = {array["name"]: array for array in json.loads(hcd("arrays", "--json"))}
    assert listed["A"]["format"] == "csr" and "format" not in listed["D"]
    assert "csr" in hcd("arrays") and "sparse float64 90x9000, 20000 entries" in hcd("get", "A")
    hcd("get", "A", "-o", "back.mtx")
    assert (scipy.io.mmread("back.mtx").tocsr() != a).nnz == 0
    hcd("get", "A", "-o", "back.npy")
    assert_file("back.npy", a.toarray())
    hcd("get", "A", "-o", "back.json")

    for matrix in ("@A", "a.mtx", "back.json"):
        job = submit("spmv", matrix, "x.npy", "@y", "beta=1", "--detach").stdout.strip()
        hcd("wait", job, "-o", "out.npy")
        assert_file("out.npy", a @ x + y)
    submit("spmv", "@A", "x.npy", "@y", "beta=1", "--verify")
    assert hcd("get", "y", "-o", "-") == "1\n" * 90
    submit("spmv", "@A", "x.npy", "@y", "beta=1", "--verify", "--in-place")
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(hcd("get", "y", "-o", "-"))), a @ x + y)
    submit("gemv", "@A", "x.npy", "-o", "out.npy")
    assert_file("out.npy", a @ x)
    hcd("rm", "A", "D", "y")


def test_documents(submit):
    Path("job").mkdir()
    Path("job/a.mtx").write_text(ROWS)
    Path("job/columns.csv").write_text("0,1,0,1\n")
    parts = {"indptr": [0, 2, 2, 4], "indices": {"file": "columns.csv"}, "values": [1, 2, 3, 4]}
    for a in ({"file": "a.mtx"}, {"format": "csr", "shape": [3, 2], **parts}):
        Path("job/j.json").write_text(json.dumps({"op": "spmv", "args": {"a": a, "x": [1, 1]}}))
        submit("job/j.json", "alpha=2", "--save-job", "saved.msgpack")
        saved = msgpack.unpackb(Path("saved.msgpack").read_bytes())
        assert from_inline(saved["args"]["a"]["indptr"])[1:3].tolist() in ([2, 2], [3, 3])
        assert submit("saved.msgpack", "-o", "-").stdout == "6\n0\n14\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("spmv a.mtx x.csv x.csv x.csv", 'no place for "x.csv"'),
        ("spmv a.mtx x.csv gamma=1", '"gamma"'),
        ("spmv a.mtx x.csv alpha=much", '"much"'),
        ("spmv a.mtx a.mtx", "x"),
        ("spmv a.mtx x.csv -o z=z.npy", 'no output "z"'),
        ("spmv a.mtx x.csv --in-place", "no @NAME"),
        ("spmv short.mtx x.csv", "short.mtx:6: the file ends after 4 of the 5"),
    ],
)
def test_refusals(submit, words, message):
    Path("a.mtx").write_text(ROWS)
    Path("short.mtx").write_text(ROWS[:-6].replace(" 1\n", " 1.000\n"))
    Path("x.csv").write_text("1\n1\n")
    assert message in submit(*words.split(), status=2).stderr


@pytest.mark.parametrize(("last", "status"), [(7, 0), (7 + 1e-13, 1), (np.nan, 1)])
def test_verify_finds_a_wrong_element(sandbox, last, status):
    (sandbox.folder / "a.mtx").write_text(ROWS)
    (sandbox.folder / "x.csv").write_text("1\n1\n")
    result = {"id": 1, "state": "done", "outputs": {"y": to_inline(np.array([3.0, 0, last]))}}
    words = ["hc-submit", "spmv", "a.mtx", "x.csv", "--verify", "-o", "y.npy"]
    code, printed = run_on_mock(sandbox, lambda *_: (result, []), *words)
    assert code == status and ("y[2] is" in printed) == bool(status)
    assert (sandbox.folder / "y.npy").exists() != bool(status)


def test_public_matrices_stay_the_same(daemon, test_data, tmp_path):
    """The dense reader is itself checked against SciPy."""
    paths = [p for p in sorted(test_data.rglob("*.mtx")) if b"coordinate" in p.read_bytes()[:99]]
    assert paths
    for path in paths:
        for name, flags in (("sparse", []), ("dense", ["--dense"])):
            daemon.hcd("put", path, "--name", name, "--replace", *flags)
            daemon.hcd("get", name, "-o", tmp_path / f"{name}.npy")
        assert_file(tmp_path / "sparse.npy", np.load(tmp_path / "dense.npy"))
    daemon.hcd("rm", "sparse", "dense")
