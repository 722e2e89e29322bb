"""The Python package's shared arrays, on a daemon whose device has memory of its own."""

import gc
import pickle

import numpy as np
import pytest
import scipy.sparse
from harness import integers, random_array
from package import hcd


@pytest.fixture(scope="module")
def module_daemon(start_module_daemon):
    return start_module_daemon("--memory", "buffer", scheme="tls")


@pytest.fixture(params=["socket", "tls"])
def connection(request, daemon, monkeypatch):
    for name in "HCD_TOKEN_FILE", "HCD_CA_FILE":
        monkeypatch.setenv(name, daemon.env[name])
    with hcd.connect(daemon.url if request.param == "tls" else daemon.socket) as opened:
        yield opened


@pytest.fixture
def values(rng):
    return integers(rng, 6, 6)


def test_numpy_sees_the_daemons_memory(daemon, values):
    with hcd.connect(daemon.socket) as one, hcd.connect(daemon.socket) as other:
        array = one.array(values)
        seen = np.asarray(array)
        other.open(array.id)[2, 3] = 77
        assert seen[2, 3] == 77 and seen.ctypes.data == array.address
        assert not np.shares_memory(seen, np.array(array))


def test_a_view_cannot_be_written_behind_the_daemons_back(connection, values):
    array = connection.array(values)
    with array.write() as leased:
        leased[0] = 1
    for view in np.asarray(array), leased:
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 2
    with pytest.raises(ValueError, match="WRITEABLE"):
        np.asarray(array).flags.writeable = True


def test_what_numpy_changes_in_place_reaches_the_device(connection, values):
    array, identity = connection.array(values), np.eye(6, dtype=values.dtype)
    np.testing.assert_array_equal(array @ identity, values)
    for each in array, values:
        np.add.at(each, ([0, 0], [1, 1]), 5)
        each[2] = np.ones((1, 1, 6))
    np.testing.assert_array_equal(array @ identity, values)


def test_a_chain_stays_on_the_device(connection, values):
    def moved():
        device = connection.devices()[0]
        return np.array([device["uploaded_bytes"], device["downloaded_bytes"]])

    a, before = connection.array(values), moved()
    c = (a @ a.T) @ a
    assert list(moved() - before) == [a.nbytes, 0]
    np.testing.assert_array_equal(np.asarray(c), values @ values.T @ values, strict=True)
    assert list(moved() - before) == [a.nbytes, c.nbytes]
    assert type(connection.gemm(a, a, keep=False)) is np.ndarray


INDICES = [
    np.s_[...],
    np.s_[2],
    np.s_[1, -2],
    np.s_[1:5:2, ::-1],
    np.s_[:, 3, None],
    np.s_[4:2],
    np.s_[[0, 3], 1:],
    np.eye(6, dtype=bool),
]


def test_indexing_is_numpys_and_devices_see_it(connection, values):
    identity = np.eye(6, dtype="f4")
    array = connection.array(values)
    for step, index in enumerate(INDICES):
        array = array @ identity  # only the device has it now
        array[index] = values[index] = step
        np.testing.assert_array_equal(array @ identity, values)
        values += identity
        array = connection.gemm(identity, identity, array, beta=1, keep=True)
        np.testing.assert_array_equal(np.asarray(array[index]), values[index], strict=True)


def test_a_refused_assignment_loses_nothing(connection, values):
    array = connection.array(values) @ values
    for value in np.ones(5), "text":
        with pytest.raises(ValueError):
            array[:] = value
    with pytest.raises(IndexError):
        array[6] = 0
    np.testing.assert_array_equal(array, values @ values)


def test_arithmetic(connection, values):
    array = same = connection.array(values)
    array += 1
    array[:2] *= array[2:4]
    array @= values
    expected = values + 1
    expected[:2] *= expected[2:4]
    expected = expected @ values
    assert array is same and isinstance(values @ array, hcd.Array)
    np.testing.assert_array_equal(2 * array - values, 2 * expected - values, strict=True)
    assert np.sum(array) == expected.sum() and len(list(array)) == 6


@pytest.mark.full
@pytest.mark.parametrize(
    "shapes", [[(4,), (4,)], [(3, 4), (4,)], [(4,), (4, 3)], [(2, 3, 4), (4, 5)], [(3, 0), (0, 2)]]
)
def test_matmul_of_other_ranks(connection, rng, shapes):
    a, b = (integers(rng, *shape) for shape in shapes)
    np.testing.assert_array_equal(connection.array(a) @ b, a @ b)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
def test_every_type(connection, rng, shape):
    for dtype in set(hcd._native.DTYPES) - {"bfloat16"}:
        values = np.asarray(random_array(rng, shape, dtype)).T
        np.testing.assert_array_equal(np.asarray(connection.array(values)), values, strict=True)
    assert not np.asarray(connection.zeros(shape, order="F")).any()


def test_waiting_for_ones_own_lease_is_refused(connection, values):
    array = connection.array(values)
    with array[:3].write() as top:
        for wait in lambda: array @ values, lambda: np.asarray(array):
            with pytest.raises(RuntimeError, match="wait for ever"):
                wait()
        np.testing.assert_array_equal(array[3:] @ top.T, values[3:] @ top.T)
    with array.read():
        np.testing.assert_array_equal(array @ values, values @ values)


def test_lifetimes(connection, values):
    def count():
        return len(connection.request("array.list"))

    gc.collect()
    before = count()
    seen = np.asarray((connection.array(values) @ values)[1:])
    assert count() == before + 1
    del seen
    assert count() == before

    array = connection.array(values)
    seen = np.asarray(array)
    connection.close()
    np.testing.assert_array_equal(seen, values)
    for use in lambda: np.asarray(array), lambda: array @ array, connection.status:
        with pytest.raises(hcd.Disconnected, match="closed"):
            use()


def test_names(connection, daemon, values):
    product = connection.array(values) @ values
    with pytest.raises(ValueError, match="a view cannot have a name"):
        product.T.publish("P")
    product.publish("P")
    del product
    with pytest.raises(hcd.Error) as raised:
        connection.array(values, "P")
    assert raised.value.code == "exists"
    with hcd.connect(daemon.socket) as other:
        np.testing.assert_array_equal(other.open("P"), values @ values)
        with pytest.raises(hcd.BadArgument, match="another connection"):
            other.open("P") @ connection.open("P")
    connection.remove("P")
    with pytest.raises(hcd.NotFound):
        connection.open("P")


@pytest.mark.parametrize("entries", [0, 7])
def test_a_sparse_array(connection, entries):
    matrix = scipy.sparse.random(5, 4, entries / 20, "coo", np.float32, 1)
    opened = connection.open((shared := connection.array(matrix)).id)
    assert (shared.T.shape, opened.dtype, opened.nnz) == ((4, 5), np.float32, entries)
    np.testing.assert_array_equal(opened.T.to_scipy().toarray(), matrix.toarray().T)
    with pytest.raises(TypeError, match="not dense"):
        connection.gemm(shared, np.ones((4, 4)))


def test_refusals(connection, values):
    with pytest.raises(hcd.OutOfMemory):
        connection.zeros(1 << 42)
    with pytest.raises(ValueError):
        connection.zeros((2, -1))
    with pytest.raises(TypeError):
        connection.zeros((2, 1.5))
    with pytest.raises(ValueError, match="need a name"):
        connection.array(values, persist=True)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(connection.array(values))
