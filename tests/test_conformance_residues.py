"""float64 products that are large enough for Hopper's integer tensor cores."""

import numpy as np
import pytest
from conformance import assert_within
from harness import Shared

M, N, K = 3201, 3333, 3101
RESIDUES, BOTH = "int8x16", "int8x16+fp64-mma"
U = 2.0**-53


@pytest.fixture(autouse=True)
def _hopper(target):
    if not any(model in target.device["name"] for model in ["H100", "H200"]):
        pytest.skip("the device is not one that must use residues")


def multiply(target, a, b, **args):
    result = target.run("gemm", a=Shared.of(a), b=Shared.of(b), **args)
    return args["c"].array if "c" in args else target.client.output(result, "c"), result["path"]


def check(target, rng, a, b):
    """All of c against NumPy, and some of it against wider sums. Returns the path."""
    c, path = multiply(target, a, b)
    with np.errstate(invalid="ignore"):
        magnitudes = abs(a) @ abs(b)
        assert_within(c, a @ b, 2 * (K + 2) * U * magnitudes, path)
    if path == RESIDUES:
        rows, columns = rng.integers(M, size=40), rng.integers(N, size=40)
        exact = a[rows].astype(np.longdouble) @ b[:, columns].astype(np.longdouble)
        sample = np.ix_(rows, columns)
        assert_within(c[sample], exact, 10 * U * magnitudes[sample], path)
    return path


def test_graded_rows_and_columns(target, rng):
    a = rng.standard_normal((M, K)) * 2.0 ** rng.integers(-400, 400, (M, 1))
    b = rng.uniform(-1, 1, (K, N)) * 2.0 ** rng.integers(-400, 400, (1, N))
    a[7] = b[:, -1] = 0
    assert check(target, rng, a, b) == RESIDUES


def test_sums_as_large_as_the_norms_allow(target, rng):
    a = np.ones((M, K)) * rng.uniform(-2, 2, (M, 1))
    b = np.ones((K, N), order="F") * rng.uniform(-2, 2, (1, N))
    assert check(target, rng, a, b) == RESIDUES


def test_integers_stay_exact(target, rng):
    a, b, c = (rng.integers(-9, 10, shape).astype(float) for shape in [(K, M), (N, K), (N, M)])
    keys = {"transa": "T", "transb": "T", "alpha": 3, "beta": -2}
    result, path = multiply(target, a, b, c=Shared.of(c.T), **keys)
    assert path == RESIDUES
    assert np.array_equal(result, 3 * a.T @ b.T - 2 * c.T)


def test_uneven_rows_and_columns_fall_back(target, rng):
    a, b = rng.uniform(-1, 1, (M, K)), rng.uniform(-1, 1, (K, N))
    a[5, 9], b[9] = 2.0**70, 0
    a[300] *= 2.0 ** rng.integers(-60, 60, K)
    a[700, 1], a[-1, -1], b[3, 130] = np.inf, np.nan, -np.inf
    a[1000] *= 2.0**-1040
    b[:, 2000] *= 2.0**600
    assert check(target, rng, a, b) == BOTH


def test_every_input_keeps_51_bits(target, rng):
    """With one nonzero product in each element, a large k excuses no error."""
    a, weights = rng.standard_normal((M, K)), rng.standard_normal(N)
    rows, b = rng.integers(K, size=N), np.zeros((K, N))
    b[rows, range(N)] = weights
    c, path = multiply(target, a, b)
    assert_within(c, a[:, rows] * weights, 10 * U * abs(a[:, rows] * weights), path)


@pytest.mark.parametrize("uplo", "LU")
def test_a_large_triangle_is_halved(target, uplo, rng):
    order = 6555
    t = rng.uniform(-1, 1, (order, order)) / order + np.eye(order)
    x = rng.uniform(-1, 1, (order, K))
    a, b, columns = Shared.of(t), Shared.of(x), rng.integers(K, size=50)
    t = np.tril(t) if uplo == "L" else np.triu(t)
    bound = (order + 2) * U * abs(t) @ abs(x[:, columns])

    assert target.run("trmm", a=a, b=b, uplo=uplo, alpha=2)["path"] == RESIDUES
    assert_within(b.array[:, columns], 2 * t @ x[:, columns], 4 * bound)
    assert target.run("trsm", a=a, b=b, uplo=uplo, alpha=0.5)["path"] == RESIDUES
    assert_within(b.array, x, np.full(x.shape, 4 * bound.max()))
