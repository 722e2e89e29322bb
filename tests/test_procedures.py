"""What the daemon does for any procedure: sparse arrays, many operands, logs, and storing."""

import numpy as np
import pytest
import scipy.sparse
from harness import Ref, Shared, integers, job, refused
from harness.arrays import csr, to_inline

PARTS = ("indptr", "indices", "values")


@pytest.fixture
def matrix(rng):
    dense = integers(rng, 300, 200) * (rng.random((300, 200)) < 0.4)
    return scipy.sparse.csr_matrix(dense)


@pytest.fixture
def x(rng):
    return integers(rng, 200)


def test_parts_take_their_descriptors_in_the_order_of_the_document(client, matrix, x):
    inline = csr(matrix)
    a = {key: Shared.of(inline[key]) if key in PARTS else inline[key] for key in reversed(inline)}
    y = Shared([300], np.float32)
    client.run("spmv", y=y, a=a, x=Shared.of(x))
    assert np.array_equal(y.array, matrix @ x)


def test_parts_may_be_lists_and_views(client):
    indices = client.put(np.array([9, 0, 1, 0, 1], np.int32)).view(1, [4], [1])
    a = {"format": "csr", "shape": [3, 2], "indptr": [0, 2, 2, 4], "indices": indices}
    result = client.run("spmv", a=a | {"values": [1, 2, 3, 4]}, x=[1, 1])
    assert result["outputs"]["y"].tolist() == [3, 0, 7]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"format": "coo"}, "bad_argument", "csr"),
        ({"shape": [300]}, "bad_shape", "2 dimensions"),
        ({"shape": [300, -1]}, "bad_shape", "-1 columns"),
        ({"shape": [301, 200]}, "bad_shape", "301 rows need 302"),
        ({"indptr": np.zeros(301, np.float32)}, "bad_type", "indptr must be int32 or int64"),
        ({"indices": np.zeros((2, 2), np.int32)}, "bad_shape", "indices must be a vector"),
        ({"values": np.zeros(3, np.float32)}, "bad_shape", "values has 3"),
        ({"values": None}, "bad_argument", "values"),
        ({"indptr": [0.5] * 301}, "bad_type", "indptr: element 0"),
        ({"data": 1}, "bad_argument", "data"),
    ],
)
def test_a_malformed_matrix_is_named(client, matrix, x, change, code, words):
    with refused(code, words):
        client.run("spmv", a=csr(matrix) | change, x=x)
    with refused(code, words):
        client.call("array.create", csr(matrix) | change)


def test_sparse_and_dense_are_not_mistaken_for_each_other(client, matrix, x):
    ref = Ref(client.call("array.create", csr(matrix))["id"])
    for a in (ref, csr(matrix)):
        with refused("bad_type", "gemv takes no sparse"):
            client.run("gemv", a=a, x=x)
    with refused("bad_shape", "no views"):
        client.run("spmv", a=ref.view(0, [300, 200], [200, 1]), x=x)
    with refused("bad_type", "cannot be a part"):
        client.run("spmv", a=csr(matrix, values=ref), x=x)


def test_a_sparse_array_is_filled_by_bytes_and_outlasts_a_crash(start_daemon, matrix, x):
    daemon = start_daemon()
    client = daemon.connect()
    parts = {name: to_inline(csr(matrix)[name]) for name in PARTS}
    contents = {name: part.pop("data") for name, part in parts.items()}
    info = client.call("array.create", csr(matrix, **parts))
    assert (info["format"], info["shape"], info["dtype"]) == ("csr", [300, 200], "float32")
    for name, data in contents.items():
        client.call("array.write", info["id"], info[name]["byte_offset"], data)
    client.call("array.name", info["id"], {"name": "first", "persist": True})
    client.call("array.name", "first", {"name": "a"})
    daemon.kill()
    client = daemon.start().connect()
    [listed] = client.call("array.list")
    assert all(listed[key] == info[key] for key in ("format", "shape", "bytes", *PARTS))
    assert np.array_equal(client.run("spmv", a=Ref("a"), x=x)["outputs"]["y"], matrix @ x)


def test_refs_at_any_depth_are_fetched_from_the_store(start_daemon, matrix, x):
    daemon = start_daemon()
    client = daemon.connect(inline_bytes=0)
    parts = {name: client.put(csr(matrix)[name], name=name, persist=True) for name in PARTS}
    copied = client.call("wait", client.submit("copy", x=x))["outputs"]["y"]["ref"]
    daemon.restart()
    result = daemon.connect().run("spmv", a=csr(matrix, **parts), x=Ref(copied))
    assert np.array_equal(result["outputs"]["y"], matrix @ x)


@pytest.mark.parametrize("queue", [0, 300])
def test_stored_products_outlast_a_crash(start_daemon, matrix, x, queue):
    daemon = start_daemon()
    client = daemon.connect()
    client.call("drain", "cpu0")
    for msgid in [client.send("submit", job("copy", x=x)) for _ in range(queue)]:
        client.result(msgid)
    forms = [
        csr(matrix),
        csr(matrix, values=Shared.of(matrix.data), indptr=client.put(matrix.indptr)),
        Ref(client.call("array.create", csr(matrix))["id"]),
        Ref(client.call("array.create", csr(matrix) | {"name": "a", "persist": True})["id"]),
    ]
    ids = [client.submit("spmv", a=a, x=x, alpha=2) for a in forms]
    total = client.put(np.ones(300, np.float32), name="total", persist=True)
    client.submit("spmv", a=Ref("a"), x=x, y=total, beta=1)
    daemon.kill()
    client = daemon.start().connect()
    client.call("resume", "cpu0")
    for job_id in ids:
        assert np.array_equal(client.call("wait", job_id)["outputs"]["y"], 2 * (matrix @ x))
    assert np.array_equal(client.get(total), matrix @ x + 1)
    assert client.call("job", ids[0])["op"] == "spmv"


def test_a_key_goes_by_contents_in_any_order(client, matrix, x):
    first = client.submit("spmv", a=csr(matrix), x=x, alpha=2, key="product")
    backwards = dict(reversed(csr(matrix, values=Shared.of(matrix.data)).items()))
    assert client.submit("spmv", alpha=2, x=client.put(x), a=backwards, key="product") == first
    for change in [{"alpha": 3}, {"x": x + 1}, {"a": csr(matrix, values=-matrix.data)}]:
        with refused("key_conflict"):
            client.submit("spmv", **{"a": csr(matrix), "x": x, "alpha": 2} | change, key="product")
