"""The programs in examples/sparse/ against SciPy, on made and on public matrices."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
from bench.language import count_lines, lines
from bench.rig import Rig
from harness import refused
from harness.matrices import power_law, stencil, with_lengths
from language import EXAMPLES, SHAPES, example, run, shapes
from scipy.sparse import csgraph

GRAPHS = ["karate", "jagmesh7", "ldbc-directed-example", "cryg2500", "1138_bus", "LFAT5", "made"]


@pytest.fixture(scope="module", params=shapes())
def module_daemon(request, start_module_daemon):
    return start_module_daemon(**SHAPES[request.param][0])


@pytest.fixture
def load(request, rng):
    """A public matrix; or a made one, which is diagonally dominant or a sparse directed graph."""

    def read(name):
        if name == "made":
            return abs(with_lengths(rng, rng.integers(0, 3, 300), 300))
        if name == "dominant":
            a = stencil(rng, 8)
            return (a + a.T + 14 * scipy.sparse.identity(512)).tocsr()
        path = request.getfixturevalue("test_data") / f"mtx/{name}.mtx"
        return scipy.sparse.csr_matrix(scipy.io.mmread(path), dtype=float)

    return read


def pattern(a):
    ones = a.copy()
    ones.sum_duplicates()
    ones.data[:] = 1
    return ones


def check_solver(client, name, a, rng, **keys):
    b = a @ rng.uniform(-1, 1, a.shape[0])
    x = run(client, example(name), {"tol": 1e-13}, A=a, b=b, **keys)["x"]
    assert np.linalg.norm(a @ x - b) <= 1e-11 * np.linalg.norm(b)
    np.testing.assert_allclose(x, scipy.sparse.linalg.spsolve(a.tocsc(), b), atol=1e-4)


@pytest.mark.parametrize("matrix", ["1138_bus", "LFAT5", "dominant"])
@pytest.mark.parametrize("name", ["cg", "pcg", "bicgstab"])
def test_symmetric_systems(client, load, rng, name, matrix):
    check_solver(client, name, load(matrix), rng)


@pytest.mark.parametrize("matrix", ["ldbc-directed-example", "cryg2500", "made"])
def test_bicgstab_on_shifted_unsymmetric_systems(client, load, rng, matrix):
    a = load(matrix)
    shift = 1.1 * abs(a).sum(axis=1).max() * scipy.sparse.identity(a.shape[0])
    check_solver(client, "bicgstab", (a + shift).tocsr(), rng)


@pytest.mark.parametrize("name", ["cg", "pcg", "bicgstab"])
def test_solvers_on_trivial_and_broken_systems(client, name):
    identity, b = scipy.sparse.identity(4, format="csr"), np.arange(4.0)
    assert list(run(client, example(name), A=identity, b=b)["x"]) == [0, 1, 2, 3]
    assert not run(client, example(name), A=identity, b=0 * b)["x"].any()
    with refused("program_failed", "NaN", "line 1"):
        run(client, example(name), A=scipy.sparse.csr_matrix((4, 4)), b=b)
    for too_large in (1e200 * b, b + np.inf):
        with refused("program_failed", "NaN", "line 1"):
            run(client, example(name), A=identity, b=too_large)


def test_a_nan_in_the_matrix_is_no_success(client, load):
    with refused("program_failed", "NaN", "line 13"):
        run(client, example("bicgstab"), A=load("comments_west0067"), b=np.ones(67))


def check_pagerank(client, a, **keys):
    links, n = pattern(a), a.shape[0]
    counts = np.diff(links.indptr)
    moves = (scipy.sparse.diags(1 / np.maximum(counts, 1)) @ links).T
    exact = np.full(n, 1 / n)
    for _ in range(200):
        exact = 0.15 / n + 0.85 * (moves @ exact + exact[counts == 0].sum() / n)
    np.testing.assert_allclose(run(client, example("pagerank"), A=a, **keys)["rank"], exact, 1e-7)


def check_bfs(client, a, **keys):
    level = run(client, example("bfs"), {"source": 2}, A=a, **keys)["level"]
    np.testing.assert_array_equal(level, csgraph.dijkstra(pattern(a), indices=2))


def check_sssp(client, a, **keys):
    a = abs(a)
    a.sum_duplicates()
    distance = run(client, example("sssp"), {"source": 2}, A=a, **keys)["distance"]
    np.testing.assert_allclose(distance, csgraph.dijkstra(a, indices=2), 1e-12)


def check_components(client, a, **keys):
    _, numbers = csgraph.connected_components(pattern(a), directed=False)
    _, lowest = np.unique(numbers, return_index=True)
    label = run(client, example("components"), A=a, **keys)["label"]
    np.testing.assert_array_equal(label, lowest[numbers])


def check_sddmm(client, a, **keys):
    u, v = (np.random.default_rng(size).uniform(-1, 1, (size, 9)) for size in a.shape)
    c = run(client, example("sddmm"), A=a, U=u, V=v, **keys)["C"]
    entries = a.tocoo()
    entries.sum_duplicates()
    entries.data *= np.einsum("ek,ek->e", u[entries.row], v[entries.col])
    exact = entries.tocsr()
    assert np.array_equal(c.indptr, exact.indptr) and np.array_equal(c.indices, exact.indices)
    np.testing.assert_allclose(c.data, exact.data, atol=1e-13 * abs(a).max())


CHECKS = [check_pagerank, check_bfs, check_sssp, check_components, check_sddmm]


@pytest.mark.parametrize("matrix", GRAPHS)
@pytest.mark.parametrize("check", CHECKS)
def test_graphs(client, load, check, matrix):
    check(client, load(matrix))


def test_sddmm_of_a_rectangle(client, load):
    check_sddmm(client, load("lp_afiro"))


@pytest.mark.parametrize("name", ["bfs", "sssp"])
@pytest.mark.parametrize("source", [3, 0.5, -1])
def test_a_source_must_be_a_vertex(client, name, source):
    with refused("program_failed", "no vertex"):
        run(client, example(name), {"source": source}, A=scipy.sparse.identity(3, format="csr"))


def test_a_negative_cycle_has_no_shortest_paths(client):
    with refused("not_converged", "limit of 3"):
        run(
            client, example("sssp"), A=scipy.sparse.csr_matrix([[0, 1, 0], [0, 0, 1], [-3.0, 0, 0]])
        )


@pytest.mark.full
@pytest.mark.parametrize("shape", shapes("as-gpu", "two-devices"))
def test_large_inputs(start_daemon, rng, shape):
    client, options = start_daemon(**SHAPES[shape][0]).connect(), SHAPES[shape][1]
    a = stencil(rng, 24)
    check_solver(
        client, "pcg", (a + a.T + 14 * scipy.sparse.identity(24**3)).tocsr(), rng, options=options
    )
    for check in CHECKS if shape in ("cpu", "gpu") else [check_pagerank]:
        check(client, power_law(rng, 40000), options=options)


@pytest.mark.full
def test_the_table_of_lines_is_current():
    """The suite also runs each example's plain OpenCL program, and compares the results."""
    assert count_lines("# a\nx = 1  # b\n\n/* c\nd */\n#define E\n}\n") == 2
    page = (EXAMPLES.parents[1] / "docs/benchmarks.md").read_text()
    rows = list(Rig("gpu0", 1).measure(lines))
    assert len(rows) == 8
    for row in rows:
        assert f"| `{row.work}` | {row.figure} | {row.peer[1]} " in page


def test_from_the_command_line(daemon, load, rng):
    a, b = load("dominant"), rng.random(512)
    scipy.io.mmwrite(daemon.folder / "A.mtx", a)
    np.save(daemon.folder / "b.npy", b)
    files = [f"A={daemon.folder}/A.mtx", f"b={daemon.folder}/b.npy"]
    daemon.hc_submit(
        "sparse", EXAMPLES / "cg.hsp", *files, "tol=1e-12", "-o", daemon.folder / "x.npy"
    )
    np.testing.assert_allclose(a @ np.load(daemon.folder / "x.npy"), b, atol=1e-10)

    a_file, b_file, x_file = (daemon.folder / name for name in ("A.mtx", "b.npy", "again.npy"))
    for words in [a_file, b_file], [b_file, files[0]]:
        daemon.hc_submit("sparse", EXAMPLES / "cg.hsp", *words, "tol=1e-12", "-o", x_file)
        assert np.array_equal(np.load(x_file), np.load(daemon.folder / "x.npy"))
    refusal = daemon.hc_submit("sparse", EXAMPLES / "cg.hsp", a_file, b_file, b_file, status=2)
    assert "no further input" in refusal.stderr
