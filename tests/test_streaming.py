"""BLAS jobs that outgrow their devices and are split between them, and how results come back."""

import itertools

import numpy as np
import pytest
from harness import random_array, refused

N = 601  # a float32 matrix of this size is larger than a device
LONG = 300_007  # and so is such a vector


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon("--memory", "buffer", "--device-memory", "1M", cpus=2)


@pytest.fixture(params=["float32", pytest.param("complex128", marks=pytest.mark.full)])
def draw(request, rng):
    return lambda *shape: random_array(rng, shape, request.param)


def cut(client, op, **keys):
    """The outputs of a job that took several tasks."""
    result = client.run(op, device="all", explain=True, **keys)
    assert result["explain"]["tasks"] > 1
    return {
        name: output if name == "value" else client.output(result, name)
        for name, output in result["outputs"].items()
    }


def assert_close(found, expected):
    """NaN, which marks what is not referenced, must be in the same places."""
    tolerance = 300 * np.finfo(found.dtype).eps * np.nanmax(abs(expected))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def within(below, above, shape=(N, N)):
    rows, columns = np.indices(shape)
    return (columns - rows <= above) & (rows - columns <= below)


def triangle(uplo, reach=N):
    return within(0, reach) if uplo == "U" else within(reach, 0)


def band(matrix, below, above):
    stored = np.full((below + above + 1, matrix.shape[1]), np.nan, matrix.dtype)
    rows, columns = np.nonzero(within(below, above, matrix.shape))
    stored[above + rows - columns, columns] = matrix[rows, columns]
    return stored


def store(matrix, storage, uplo, reach=N):
    """The arguments that give one triangle of a matrix."""
    if storage == "p":
        return {"ap": matrix.T[triangle(uplo).T], "uplo": uplo}
    if storage == "b":
        return {"a": band(matrix, *((0, reach) if uplo == "U" else (reach, 0))), "uplo": uplo}
    return {"a": np.where(triangle(uplo), matrix, np.nan), "uplo": uplo}


def apply(trans, matrix):
    return {"N": matrix, "T": matrix.T, "C": matrix.conj().T}[trans]


def hermitian(matrix):
    return matrix + matrix.conj().T


def well_conditioned(matrix):
    return matrix / N + 2 * np.eye(N, dtype=matrix.dtype)


def test_vectors(client, draw):
    x, y = draw(LONG), draw(LONG)
    assert_close(cut(client, "axpy", x=x, y=y, alpha=2)["y"], 2 * x + y)
    swapped = cut(client, "swap", x=x, y=y)
    assert np.array_equal(swapped["x"], y)
    assert np.array_equal(swapped["y"], x)


def test_reductions_carry_on_and_repeat_their_bits(client, draw):
    x = draw(LONG)
    x[[200_000, 290_000]] = 50
    wide = x.astype(complex)
    assert cut(client, "iamax", x=x)["value"] == 200_000
    assert cut(client, "nrm2", x=x)["value"] == pytest.approx(np.linalg.norm(wide), 1e-5)
    runs = [client.run("dotc", x=x, y=x, device="cpu0")["outputs"]["value"] for _ in range(3)]
    assert runs[0] == runs[1] == runs[2]
    assert np.ravel(runs[0])[0] == pytest.approx(np.vdot(wide, wide).real, 1e-5)


@pytest.mark.parametrize("trans", "NC")
def test_general_matrix_and_vector(client, draw, trans):
    a = draw(N + 400, N) * within(250, 120, (N + 400, N))
    x, y = draw(apply(trans, a).shape[1]), draw(apply(trans, a).shape[0])
    keys = {"x": x, "y": y, "beta": 3, "trans": trans}
    expected = apply(trans, a) @ x + 3 * y
    assert_close(cut(client, "gemv", a=a, **keys)["y"], expected)
    assert_close(
        cut(client, "gbmv", a=band(a, 250, 120), kl=250, ku=120, **keys)["y"],
        expected,
    )


@pytest.mark.parametrize(("storage", "uplo"), list(itertools.product("ebp", "UL")))
def test_triangle_and_vector(client, draw, storage, uplo):
    reach = 350 if storage == "b" else N
    a, x = hermitian(draw(N, N)) * within(reach, reach), draw(N)
    assert_close(cut(client, f"h{storage}mv", x=x, **store(a, storage, uplo, reach))["y"], a @ x)

    a = well_conditioned(a) * triangle(uplo)
    name = "t" + storage.replace("e", "r")
    for trans in "NC":
        keys = {"trans": trans, **store(a, storage, uplo, reach)}
        product = apply(trans, a) @ x
        assert_close(cut(client, name + "mv", x=x, **keys)["x"], product)
        assert_close(cut(client, name + "sv", x=product, **keys)["x"], x)


@pytest.mark.parametrize(("storage", "uplo"), list(itertools.product("ep", "UL")))
def test_rank_updates_keep_the_other_triangle(client, draw, storage, uplo):
    a, x, y = hermitian(draw(N, N)), draw(N), draw(N)
    ((name, found),) = cut(client, f"h{storage}r2", x=x, y=y, **store(a, storage, uplo)).items()
    assert_close(found, store(a + hermitian(np.outer(x, y.conj())), storage, uplo)[name])


@pytest.mark.parametrize(("side", "uplo"), list(itertools.product("LR", "UL")))
def test_square_beside_a_matrix(client, draw, side, uplo):
    def beside(a, b):
        return a @ b if side == "L" else b @ a

    a, b = hermitian(draw(N, N)), draw(N, 333) if side == "L" else draw(333, N)
    assert_close(cut(client, "hemm", b=b, side=side, **store(a, "e", uplo))["c"], beside(a, b))

    a = well_conditioned(a) * triangle(uplo)
    keys = {"side": side, "transa": "C", **store(a, "e", uplo)}
    product = beside(a.conj().T, b)
    assert_close(cut(client, "trmm", b=b, alpha=2, **keys)["b"], 2 * product)
    assert_close(cut(client, "trsm", b=product, alpha=2, **keys)["b"], 2 * b)
    assert not cut(client, "trsm", b=b * np.nan, alpha=0, **keys)["b"].any()


@pytest.mark.parametrize("uplo", "UL")
def test_updates_of_a_triangle(client, draw, uplo):
    a, b, c = draw(N, 450), draw(N, 450), store(hermitian(draw(N, N)), "e", uplo)["a"]
    found = cut(client, "her2k", a=a, b=b, c=c, beta=2, uplo=uplo)["c"]
    assert_close(found, hermitian(a @ b.conj().T) + 2 * c)

    both = cut(client, "herk", a=a.T, trans="C", uplo=uplo)["c"]
    assert_close(both, a.conj() @ a.T)
    assert np.array_equal(both, both.conj().T)


def test_batches(client, draw):
    a, b = draw(37, 90, 110), draw(110, 130)
    assert_close(cut(client, "gemm_batched", a=a, b=b)["c"], a @ b)


@pytest.mark.full
def test_a_half_result_is_rounded_once(client):
    a = np.ones((40, 9001), np.float16)
    a[:, 0] = 3  # on the way the sum passes 2048, from where float16 skips odd numbers
    b = np.ones((9001, 40), np.float16)
    b[4000:] = -1
    assert (cut(client, "gemm", a=a, b=b)["c"] == -999).all()
    with refused("no_device", "pass a float32 c"):
        client.run("gemm", a=np.ones((1, LONG), np.float16), b=np.ones((LONG, 1), np.float16))


# Results


def test_a_value_is_a_number_however_the_job_runs(client):
    x = np.array([3, -4], np.float32)
    assert client.run("nrm2", x=x, keep=True)["outputs"] == {"value": 5}
    assert client.run("iamax", x=x[:0])["outputs"] == {"value": -1}
    assert client.call("wait", client.submit("iamax", x=x))["outputs"] == {"value": 1}


def test_stored_jobs_keep_every_kind_of_parameter(start_daemon):
    daemon = start_daemon()
    client = daemon.connect()
    client.call("drain", "cpu0")
    x, y = np.array([1, 2], np.float32), np.array([[3], [4]], np.float32)
    rotm = client.submit("rotm", x=x, y=y, param=[-1, 1, 2, 3, 4])
    gbmv = client.submit("gbmv", a=y.T, x=x, kl=0, ku=0)
    sdsdot = client.submit("sdsdot", x=x, y=y, sb=0.5)
    daemon.kill()
    client = daemon.start().connect()
    client.call("resume", "cpu0")

    outputs = client.call("wait", rotm)["outputs"]
    assert (outputs["x"].tolist(), outputs["y"].tolist()) == ([10, 14], [[14], [20]])
    assert client.call("wait", gbmv)["outputs"]["y"].tolist() == [3, 8]
    client.call("wait", sdsdot)
    daemon.restart()
    assert daemon.connect().call("wait", sdsdot)["outputs"] == {"value": 11.5}


def test_ops_tells_what_is_required(client):
    ops = {op["name"]: op for op in client.call("ops") if "arguments" not in op}
    assert ops["dot"]["value"]
    assert [operand["name"] for operand in ops["dot"]["operands"]] == ["x", "y"]
    assert [param["name"] for param in ops["gbmv"]["params"] if param["required"]] == ["kl", "ku"]
