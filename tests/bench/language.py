"""The sparse language: an iteration of conjugate gradients, and the lines that programs save."""

import inspect
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse.linalg
from harness import BUILD, ROOT, Client, Daemon, Shared
from harness.arrays import Array, from_inline
from harness.matrices import Matrix, share, stencil, with_lengths

from .report import Row, duration
from .rig import Rig, Skipped, Suite, race

EXAMPLES = ROOT / "examples/sparse"
BY_HAND = ROOT / "tests/bench/programs/by_hand"


def laplacian(rig: Rig, side: int) -> Matrix:
    a = stencil(rig.rng, side)
    a.data[:] = -1
    a.data[a.indices == np.repeat(np.arange(a.shape[0]), np.diff(a.indptr))] = 6
    return a


class Solver:
    """A contender whose turn is whole solves. It keeps the last solution, to be checked."""

    def __init__(self, solve: Callable[[], Any], fetch: Callable[[Any], Array] = np.asarray):
        self.solve = solve
        self.fetch = fetch
        self.last: Any = None

    def __call__(self, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            self.last = self.solve()
        return (time.perf_counter() - start) / count

    def solution(self) -> Array:
        return self.fetch(self.last)


def hcd_solver(client: Client, device: str, a: Matrix, b: Array, iterations: int) -> Solver:
    """The example, with its condition still evaluated, stopped after that many iterations."""
    source = (EXAMPLES / "cg.hsp").read_text()
    source = source.replace("while rr", "done = 0\nwhile done < iterations and rr")
    source = source.replace("rr = next", "rr = next; done = done + 1") + "param iterations\n"
    inputs = {"A": share(client, a), "b": client.share(Shared.of(b))}
    params = {"tol": 0, "iterations": iterations}
    solve = partial(
        client.run, "sparse", source=source, inputs=inputs, params=params, device=device, keep=True
    )
    return Solver(solve, lambda result: client.output(result, "x"))


def stopping(cg: Callable[..., Any], iterations: int) -> dict[str, Any]:
    """Newer versions call the tolerance rtol."""
    name = "rtol" if "rtol" in inspect.signature(cg).parameters else "tol"
    return {name: 0, "atol": 0, "maxiter": iterations}


def scipy_solver(a: Matrix, b: Array, iterations: int) -> tuple[str, Solver]:
    options = stopping(scipy.sparse.linalg.cg, iterations)
    return f"SciPy {scipy.__version__}", Solver(lambda: scipy.sparse.linalg.cg(a, b, **options)[0])


def cupy_solver(a: Matrix, b: Array, iterations: int) -> tuple[str, Solver]:
    try:
        import cupy
        import cupyx.scipy.sparse.linalg
    except ImportError as error:
        raise Skipped("CuPy is not installed") from error
    cg = cupyx.scipy.sparse.linalg.cg
    arguments = cupyx.scipy.sparse.csr_matrix(a), cupy.asarray(b)

    def solve() -> Any:
        x, _ = cg(*arguments, **stopping(cg, iterations))
        cupy.cuda.Device().synchronize()
        return x

    return f"CuPy {cupy.__version__}", Solver(solve, cupy.asnumpy)


class Problem:
    """Poisson's equation on a cube, which no contender solves within the iterations."""

    def __init__(self, rig: Rig, kind: str, side: int, iterations: int) -> None:
        self.daemon, self.device = rig.serve(kind)
        self.side = rig.size(side)
        self.iterations = min(iterations, 2 * self.side)
        self.a = laplacian(rig, self.side)
        self.b = rig.rng.uniform(-1, 1, self.a.shape[0])
        self.hcd = hcd_solver(
            self.daemon.connect(), self.device["id"], self.a, self.b, self.iterations
        )

    def row(self, ours: float, peer: tuple[str, float], x: Array, target: float) -> Row:
        difference = np.linalg.norm(self.hcd.solution() - x) / np.linalg.norm(x)
        assert difference < 1e-8, f"the solutions differ by {difference}"
        name, theirs = peer
        work = f"{self.device['id']}, float64 CG, Laplacian on {self.side}³"
        notes = (
            f"{duration(ours / self.iterations)} an iteration against "
            f"{duration(theirs / self.iterations)}, over whole jobs of {self.iterations}"
        )
        rates = self.iterations / ours, self.iterations / theirs
        return Row(work, rates[0], "iterations/s", "≥", target, (name, rates[1]), notes)


def against_python(rig: Rig, kind: str, side: int, iterations: int) -> Iterator[Row]:
    problem = Problem(rig, kind, side, iterations)
    make_peer = scipy_solver if kind == "cpu" else cupy_solver
    name, peer = make_peer(problem.a, problem.b, problem.iterations)
    ours, theirs = race(problem.hcd, peer, count=1)
    yield problem.row(ours, (name, theirs), peer.solution(), 1.5)


def against_viennacl(rig: Rig) -> Iterator[Row]:
    problem = Problem(rig, "cpu", 100, 100)
    a, x = problem.a, Shared(problem.b.shape, "float64")
    arrays = [Shared.of(each) for each in (a.indptr, a.indices, a.data, problem.b)]
    sizes = a.shape[0], a.nnz, problem.iterations
    for backend in "opencl", "openmp":
        peer = rig.program(problem.daemon, "viennacl_cg", backend, *sizes, *arrays, x)
        ours, theirs = race(problem.hcd, peer, count=1)
        peer.finish()
        yield problem.row(ours, (peer.description, theirs), x.array, 1)


def count_lines(text: str) -> int:
    """Without comments, blank lines and lone braces."""
    code = re.sub(r"/\*.*?\*/|#(?!\w)[^\n]*", "", text, flags=re.S)
    return sum(bool(line.strip(" {};")) for line in code.splitlines())


def lines_by_hand(example: str) -> dict[str, int]:
    """Of the example's function and the definitions that it needs, for each kind of file."""
    definitions = {
        match[1]: (kind, match[0])
        for kind in (".c", ".cl")
        for match in re.finditer(
            r"^(?:#define|static|kernel)[^(\n]*?(\w+)(?:\(.*?(?:\n}|\n(?=[#\n]))|;)",
            BY_HAND.with_suffix(kind).read_text(),
            re.M | re.S,
        )
    }
    needed, counts = [example, "open_device"], {".c": 0, ".cl": 0}
    for name in needed:
        kind, text = definitions[name]
        counts[kind] += count_lines(text)
        needed += sorted(set(re.findall(r"\w+", text)) & definitions.keys() - set(needed))
    return counts


def check_by_hand(daemon: Daemon, example: str, a: Matrix, b: Array) -> None:
    """The plain OpenCL program must give what the example gives."""
    client, source = daemon.connect(), (EXAMPLES / f"{example}.hsp").read_text()
    offered = {"A": share(client, a), "b": b[:, 0].copy(), "U": b, "V": b}
    inputs = {name: offered[name] for name in re.findall(r"^input +(\w+)", source, re.M)}
    outputs = client.run("sparse", source=source, inputs=inputs)["outputs"]
    (output,) = outputs.values()
    expected = from_inline(output["values"]) if isinstance(output, dict) else output

    parts = [part for each in (a, a.T.tocsr()) for part in (each.indptr, each.indices, each.data)]
    result = Shared((max(a.shape[0], a.nnz),), "float64")
    arrays = [*map(Shared.of, [*parts, b[:, 0], b]), result]
    fds = [array.fd for array in arrays]
    words = BY_HAND.with_suffix(".cl").read_text(), example, *b.shape, a.nnz, *fds
    daemon.command(str(BUILD / "tests/bench_by_hand"), *words, pass_fds=fds)
    np.testing.assert_allclose(result.array[: len(expected)], expected, atol=1e-8, err_msg=example)


def lines(rig: Rig) -> Iterator[Row]:
    daemon, _ = rig.serve("cpu")
    graph = abs(with_lengths(rig.rng, rig.rng.integers(0, 4, 500), 500))
    graph.sum_duplicates()
    system = (graph + graph.T + 20 * scipy.sparse.identity(500)).tocsr()
    for path in sorted(EXAMPLES.glob("*.hsp")):
        a = system if "cg" in path.stem else graph
        check_by_hand(daemon, path.stem, a, rig.rng.random((500, 8)))
        counts = lines_by_hand(path.stem)
        emitted = count_lines(daemon.hcd("check", path, "--emit").stdout)
        notes = f"{counts['.cl']} of kernels and {counts['.c']} of host code; hcd emits {emitted}"
        peer = "plain OpenCL", sum(counts.values())
        yield Row(path.name, count_lines(path.read_text()), "lines", peer=peer, notes=notes)


SUITES: dict[str, Suite] = {
    "cpu-lines": lines,
    "cpu-cg": partial(against_python, kind="cpu", side=100, iterations=100),
    "cpu-cg-viennacl": against_viennacl,
    "gpu-cg": partial(against_python, kind="gpu", side=200, iterations=400),
}
