"""spmv and spmm against SciPy: on every device, in every memory mode and in every format."""

import itertools
import threading

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from conformance import INPUT_LAYOUTS, LAYOUTS, Case, Target, assert_within, pick
from harness import RpcError, Shared, View, random_array, refused
from harness.arrays import csr
from harness.matrices import power_law, share, stencil, with_lengths

FORMS = [
    {"format": name, "partition": partition}
    for name, partition in itertools.product(["ell", "csr", "coo"], ["nonzeros", "rows"])
]
TYPES = ["float32", "float64", "complex64", "complex128"]
SMALL = scipy.sparse.csr_matrix([[1.0, 2], [0, 0], [3, 4]])

# A CPU that passes for a GPU runs the traversal for GPUs.
AS_GPU = "[device cpu]\nclass = gpu\n"


def is_simulated(target):
    return "Oclgrind" in target.device.get("platform", "")


def real_type(target):
    return "float32" if is_simulated(target) else "float64"


def reference(a, x, y=None, alpha=1, beta=0, trans="N", **_):
    """The product in extended precision, and how far rounding may take each element from it."""
    wide = np.clongdouble if "c" in (a.dtype.kind, x.dtype.kind) else np.longdouble
    entries = a.tocoo()
    rows, columns = (entries.row, entries.col)[:: 1 if trans == "N" else -1]
    shape = a.shape[:: 1 if trans == "N" else -1]
    values = entries.data.astype(wide).conj() if trans == "C" else entries.data.astype(wide)
    exact = alpha * (scipy.sparse.csr_matrix((values, (rows, columns)), shape) @ x.astype(wide))
    size = abs(alpha) * (scipy.sparse.csr_matrix((abs(values), (rows, columns)), shape) @ abs(x))
    if beta != 0:
        exact, size = exact + beta * y.astype(wide), size + abs(beta * y)
    terms = np.bincount(rows, minlength=shape[0]).reshape(-1, *[1] * (x.ndim - 1))
    return exact, (terms + 8) * size


def assert_product(actual, a, x, **args):
    exact, size = reference(a, x, **args)
    what = f"{a.shape} of {a.nnz} entries times {x.dtype} {x.shape}, {args | {'y': '...'}}"
    assert_within(actual, exact, size * np.finfo(actual.dtype).eps, what)


def multiply(target, a, x, described=None, **args):
    """Runs the product, checks it, and returns it with the job's result."""
    result = target.run("spmv" if x.ndim == 1 else "spmm", a=described or csr(a), x=x, **args)
    y = target.output(result, "y")
    assert_product(y, a, x, **args)
    return y, result


def mixed_rows(rng, dtype, scale=1):
    """Rows for each way of summing: on diagonals, alike, sorted, deep, long and in pieces."""
    n = 1200 * scale
    band = scipy.sparse.diags([1, 1, 1, 1, 1], [-2, 0, 1, 7, n - 40], (70 * scale, n))
    band = band.tocsr().astype(dtype)
    band.data[:] = random_array(rng, band.data.shape, dtype)
    lengths = [5] * 70 + [*rng.integers(0, 7, 60 * scale), 33, 0, 90, 128, 129, 140, 0, 3 * n, 1]
    others = with_lengths(rng, lengths, n, dtype)
    indptr = np.concatenate([band.indptr, band.nnz + others.indptr[1:]])
    parts = np.concatenate([band.data, others.data]), np.concatenate([band.indices, others.indices])
    return scipy.sparse.csr_matrix((*parts, indptr), (len(indptr) - 1, n))


def random_matrix(rng, dtype, most):
    rows, columns = (int(rng.integers(0, most) * rng.random() ** 2) for _ in range(2))
    kind = pick(rng, ["even", "skewed", "hollow", "banded"] if rows * columns else ["none"])
    if kind == "banded":
        offsets = np.unique(rng.integers(1 - rows, columns, rng.integers(1, 12)))
        band = scipy.sparse.diags(np.ones(len(offsets)), offsets, (rows, columns), "csr", dtype)
        band.data[:] = random_array(rng, band.data.shape, dtype) * (rng.random(band.nnz) < 0.97)
        band.eliminate_zeros()
        return band
    lengths = {
        "none": lambda: np.zeros(rows),
        "even": lambda: np.full(rows, rng.integers(most // 20)),
        "skewed": lambda: np.minimum(2 * rng.pareto(0.9, rows), 3 * most),
        "hollow": lambda: rng.integers(most // 4, size=rows) * (rng.random(rows) < 0.05),
    }[kind]()
    return with_lengths(rng, lengths.astype(int), columns, dtype)


def check_in_place(target, rng, a, columns, layouts, **args):
    """Multiplies views between guards, which must stay as they are."""
    case = Case(rng, a.dtype)
    rows, inner = a.shape[:: 1 if args.get("trans", "N") == "N" else -1]
    x = case.random((inner, *columns), layouts[0])
    y = (case.random if args.get("beta") else case.blank)((rows, *columns), layouts[1])
    bases = [target.client.put(buffer) for buffer in case.buffers]
    views = [View(bases[each.base], each.offset, each.shape, each.strides) for each in (x, y)]
    target.run("spmm" if columns else "spmv", a=csr(a), x=views[0], y=views[1], **args)

    after = target.client.get(bases[y.base]).copy()
    target.client.remove(*bases)
    assert_product(y.within(after), a, case.values(x), y=case.values(y), **args)
    y.within(after)[...] = case.values(y)
    assert_within(after, case.buffers[y.base], None, "outside y")


def check_random_products(target, rng, count, types, widths, most=1500):
    for _ in range(count):
        a = random_matrix(rng, pick(rng, types), most)
        scalars = [1, -0.5, 2, 0] + ([0.5 - 2j] if a.dtype.kind == "c" else [])
        columns = pick(rng, widths)
        layouts = pick(rng, INPUT_LAYOUTS if columns else ["rows"]), pick(rng, LAYOUTS)
        args = {"alpha": pick(rng, scalars), "beta": pick(rng, scalars), "trans": pick(rng, "NTC")}
        check_in_place(target, rng, a, columns, layouts, **args, **pick(rng, FORMS))


@pytest.fixture
def cpu(client):
    return Target(client, {"id": "cpu0"})


@pytest.fixture(scope="module")
def gpu_shape(start_module_daemon):
    daemon = start_module_daemon(config=AS_GPU)
    with daemon.connect() as client:
        yield Target(client, {"id": "gpu0"})
    daemon.check()


# On every device


def test_empty_rows_and_rows_that_just_fill_a_block(target, rng):
    dtype = real_type(target)
    y, _ = multiply(target, SMALL.astype(dtype), np.ones(2, dtype))
    assert y.tolist() == [3, 0, 7]
    for n in 31, 32, 33, 256:
        x = random_array(rng, [n], dtype)
        assert np.array_equal(multiply(target, scipy.sparse.identity(n, dtype, "csr"), x)[0], x)


def test_column_sums(target):
    a = scipy.sparse.csr_matrix([[0, 1, 0], [2, 0, 5], [0, 0, 3]], dtype=real_type(target))
    assert multiply(target, a, np.ones(3, a.dtype), trans="T")[0].tolist() == [2, 1, 8]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: "-".join(form.values()))
def test_every_kind_of_row_in_every_form(target, rng, form):
    a = mixed_rows(rng, real_type(target), 1 if is_simulated(target) else 5)
    multiply(target, a, random_array(rng, a.shape[1:], a.dtype), **form)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (40, 3)], ids=str)
def test_matrices_without_entries(target, rng, shape):
    a = scipy.sparse.csr_matrix(shape, dtype=real_type(target))
    for trans, (rows, inner) in ("N", shape), ("T", shape[::-1]):
        x, y = (random_array(rng, [n], a.dtype) for n in (inner, rows))
        assert not multiply(target, a, x, trans=trans)[0].any()
        assert np.array_equal(multiply(target, a, x, y=y, beta=2, trans=trans)[0], 2 * y)


def test_only_stored_entries_meet_what_is_not_finite(target, rng):
    a = mixed_rows(rng, real_type(target))
    a.sum_duplicates()
    x = random_array(rng, a.shape[1:], a.dtype)
    x[[0, 31, -1]] = np.inf, np.nan, -np.inf
    nans = np.full(a.shape[0], np.nan, a.dtype)
    y, _ = multiply(target, a, x, y=nans)
    assert 0 < np.count_nonzero(~np.isfinite(y)) < len(y) / 4
    assert not target.output(target.run("spmv", a=csr(a), x=x, y=nans, alpha=0), "y").any()


def test_random_products(target, rng):
    count, most = (4, 80) if is_simulated(target) else (25, 1500)
    check_random_products(target, rng, count, [real_type(target)], [(), (), (8,), (19,)], most)


@pytest.mark.full
def test_many_random_products_of_every_type(target, rng):
    types = TYPES[::2] if is_simulated(target) else TYPES
    count, most = (30, 120) if is_simulated(target) else (300, 6000)
    widths = [(), (), (), (0,), (1,), (3,), (8,), (21,)]
    check_random_products(target, rng, count, types, widths, most)


def test_a_new_version_is_seen_and_checked_again(target, rng):
    client = target.client
    a = with_lengths(rng, [3] * 50, 50, real_type(target))
    x = random_array(rng, [50], a.dtype)
    values, indices = Shared.of(a.data), Shared.of(a.indices)
    described = share(client, a) | {
        "values": client.share(values),
        "indices": client.share(indices),
    }
    first, _ = multiply(target, a, x, described)

    # Until the client says that it wrote, the worker has its own copy.
    indices.array[7] = 1 << 30
    assert np.array_equal(multiply(target, a, x, described)[0], first)
    with client.lease(described["indices"], "write"):
        pass
    y = client.put(x)
    with refused("bad_index", "a.indices[7]"):
        target.run("spmv", a=described, x=x, y=y)
    assert np.array_equal(client.get(y), x)

    with client.lease(described["indices"], "write"), client.lease(described["values"], "write"):
        indices.array[7] = a.indices[7] = 49
        values.array[:] = a.data[:] = 2 * a.data
    multiply(target, a, x, described)


def test_a_chain_keeps_its_order_when_a_form_is_missing(target, rng):
    """Jobs that expect their matrix on the device leave at once, and the transpose is not there."""
    client, dtype = target.client, real_type(target)
    a = with_lengths(rng, [2] * 40, 40, dtype)
    a.data[:] = rng.integers(-1, 2, a.nnz)
    described, x = share(client, a), rng.integers(-2, 3, 40).astype(dtype)
    multiply(target, a, x, described)
    x_ref, y_ref, y = client.put(x), client.put(x), x.copy()
    keys = {"device": target.device["id"], "keep": True}
    started = []
    for trans in "NN" * 10 + "TNTT":
        started.append(
            client.start("spmv", a=described, x=x_ref, y=y_ref, beta=-1, trans=trans, **keys)
        )
        started.append(client.start("axpy", x=x_ref, y=y_ref, **keys))
        y = (a.T if trans == "T" else a) @ x - y + x
    for job in started:
        client.result(job)
    assert np.array_equal(client.get(y_ref), y)


def test_a_graph_with_hubs(target, rng):
    others = ["float32", "complex128"] if target.device["class"] == "gpu" else []
    for dtype in real_type(target), *others:
        a = power_law(rng, 500 if is_simulated(target) else 30_000, dtype)
        for trans in "NC":
            multiply(target, a, random_array(rng, a.shape[1:], a.dtype), trans=trans)


# The traversal for GPUs, at sizes that a simulator could not take


def test_the_traversal_for_gpus(gpu_shape, rng):
    for a in stencil(rng, 37), power_law(rng, 30_000), mixed_rows(rng, "float64", 9):
        x = random_array(rng, a.shape[1:], a.dtype)
        for form in FORMS:
            multiply(gpu_shape, a, x, **form)
    check_random_products(gpu_shape, rng, 25, ["float64"], [()])


@pytest.mark.full
def test_the_traversal_for_gpus_in_every_type_and_size(gpu_shape, rng):
    check_random_products(gpu_shape, rng, 200, TYPES[::3], [(), (21,)], 6000)
    a = mixed_rows(rng, "float64", 9)
    for size, form in itertools.product([1, 100, 1024], FORMS):
        multiply(gpu_shape, a, random_array(rng, a.shape[1:], a.dtype), work_group=size, **form)


# Types and views


@pytest.mark.parametrize(
    "dtype",
    [
        pytest.param("float32", marks=pytest.mark.full),
        "complex64",
        pytest.param("complex128", marks=pytest.mark.full),
    ],
)
def test_the_other_types(cpu, rng, dtype):
    a = mixed_rows(rng, dtype)
    alpha, beta = (0.5 - 1j, 2j) if a.dtype.kind == "c" else (0.5, 2)
    for trans in "NTC":
        check_in_place(cpu, rng, a, (), ("rows", "gapped"), alpha=alpha, beta=beta, trans=trans)


@pytest.mark.parametrize("layout", ["gapped", "reversed", "one row"])
def test_strided_vectors(cpu, rng, layout):
    check_in_place(cpu, rng, mixed_rows(rng, "float64"), (), (layout, "upside down"), beta=-1)


@pytest.mark.parametrize("widths", itertools.product(["int32", "int64"], repeat=2), ids=str)
def test_either_width_of_index(cpu, rng, widths):
    a = mixed_rows(rng, "float64")
    described = csr(a, indptr=a.indptr.astype(widths[0]), indices=a.indices.astype(widths[1]))
    multiply(cpu, a, random_array(rng, a.shape[1:], a.dtype), described)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32"]
)
def test_values_are_converted_before_duplicates_are_summed(cpu, rng, dtype):
    a = with_lengths(rng, [9] * 40, 6)
    values = random_array(rng, a.data.shape, dtype)
    a.data = values.astype(float)
    y, _ = multiply(cpu, a, random_array(rng, [6], "float64"), csr(a, values=values))
    assert y.dtype == "float64"


@pytest.mark.parametrize(
    ("a_type", "x_type", "y_type"),
    [
        ("int32", "float32", "float32"),
        ("float64", "complex64", "complex128"),
        pytest.param("float64", "float32", "float64", marks=pytest.mark.full),
        pytest.param("complex64", "float32", "complex64", marks=pytest.mark.full),
        pytest.param("bool", "int64", "float64", marks=pytest.mark.full),
    ],
)
def test_the_result_holds_both_types(cpu, a_type, x_type, y_type):
    assert multiply(cpu, SMALL.astype(a_type), np.array([3, -1], x_type))[0].dtype == y_type


def test_a_column_passes_for_a_vector(cpu):
    y = cpu.output(cpu.run("spmv", a=csr(SMALL), x=np.ones((2, 1))), "y")
    assert y.tolist() == [[3], [0], [7]]


@pytest.mark.full
def test_a_work_group_of_several_items(cpu, rng):
    a = power_law(rng, 20_000)
    multiply(cpu, a, random_array(rng, a.shape[1:], a.dtype), work_group=20)


# Bad input


@pytest.mark.parametrize("trans", "NT")
@pytest.mark.parametrize(
    ("indptr", "indices", "words"),
    [
        ([0, 2, 2, 4], [0, 1, 3, 1], ["a.indices[2], in row 2, is 3", "3 columns"]),
        ([0, 2, 2, 4], [0, -1, 9, 1], ["a.indices[1], in row 0, is -1"]),
        ([0, 2, 2, 4], [0, 1, 0, 1 << 32], ["a.indices[3], in row 2, is 4294967296"]),
        ([0, 3, 2, 4], [0, 1, 0, 1], ["a.indptr[2] is 2", "falls from 3", "row 1"]),
        ([1, 2, 2, 4], [0, 1, 0, 1], ["a.indptr[0] is 1"]),
        ([0, -2, 2, 4], [0, 1, 0, 1], ["a.indptr[1] is -2"]),
        ([0, 1 << 40, 2, 4], [0, 1, 0, 1], ["a.indptr[1] is 1099511627776", "4 elements"]),
        ([0, 2, 2, 3], [0, 1, 0, 1], ["a.indptr[3] is 3", "4 elements"]),
        ([0, 2, 2, 5], [0, 1, 0, 1], ["a.indptr[3] is 5", "4 elements"]),
    ],
)
def test_a_fault_is_named_and_y_is_untouched(client, indptr, indices, words, trans):
    parts = {"indptr": np.array(indptr), "indices": np.array(indices), "values": np.ones(4)}
    y = client.put(np.arange(3.0))
    with refused("bad_index", *words):
        client.run("spmv", a=csr(SMALL, shape=[3, 3], **parts), x=np.ones(3), y=y, trans=trans)
    assert client.get(y).tolist() == [0, 1, 2]


def test_a_fault_is_found_even_if_there_is_nothing_to_compute(client):
    with refused("bad_index", "a.indices[0]"):
        client.run("spmm", a=csr(SMALL, indices=SMALL.indices + 2), x=np.ones((2, 0)))
    wide = csr(SMALL, shape=[3, 4_000_000_000])
    result = client.run("spmm", a=wide, x=np.ones((3, 0)), trans="T")
    assert result["outputs"]["y"].shape == (4_000_000_000, 0)


@pytest.mark.full
def test_columns_past_31_bits(client):
    columns = np.array([5, (1 << 31) + 7, (1 << 31) + 99, 0])
    x = Shared([(1 << 31) + 100], "uint8")
    x.array[columns] = 1, 10, 100, 200
    a = csr(SMALL.astype("float32"), shape=[3, len(x.array)], indices=columns)
    if client.devices()["cpu0"]["max_allocation"] < x.array.nbytes:
        pytest.skip("the device's buffers are too small")
    assert client.run("spmv", a=a, x=x)["outputs"]["y"].tolist() == [21, 0, 1100]


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        ({"x": np.ones(3)}, "bad_shape", ["a is 3x2", "x needs 2 elements"]),
        ({"trans": "T"}, "bad_shape", ["transposed", "x needs 3"]),
        ({"y": np.ones(2)}, "bad_shape", ["y needs 3"]),
        ({"x": np.ones((2, 2))}, "bad_shape", ["x must be a vector", "spmm"]),
        ({"a": np.ones((3, 2))}, "bad_type", ["a must be a sparse matrix"]),
        ({"x": csr(SMALL)}, "bad_type", ["x must be dense"]),
        ({"x": np.ones(2, "float16")}, "bad_type", ["float16"]),
        ({"y": np.ones(3, "float32")}, "bad_type", ["y is float32", "float64"]),
        ({"y": np.ones(3, "int64")}, "bad_type", ["y is int64"]),
        ({"a": csr(1j * SMALL), "y": np.ones(3)}, "bad_type", ["complex128"]),
        ({"alpha": 1j}, "bad_type", ["alpha is complex"]),
        ({"x": None}, "bad_argument", ['"x" is required']),
        ({"x": 3}, "bad_argument", ["x must be an array"]),
        ({"beta": 1}, "bad_argument", ['"y" is required']),
        ({"trans": "H"}, "bad_argument", ["trans"]),
        ({"format": "dia"}, "bad_argument", ["format", "coo"]),
        ({"work_group": 0}, "bad_argument", ["work_group"]),
    ],
)
def test_bad_arguments(client, args, code, words):
    with refused(code, *words):
        client.run("spmv", **{"a": csr(SMALL), "x": np.ones(2)} | args)


def test_a_client_that_writes_during_its_jobs_gets_the_product_or_an_error(cpu, rng):
    a = with_lengths(rng, [8] * 5000, 5000)
    x = random_array(rng, [5000], a.dtype)
    indptr, indices = Shared.of(a.indptr), Shared.of(a.indices)
    is_over = threading.Event()

    def scribble():
        while not is_over.is_set():
            indptr.array[2500], indices.array[30_000] = 1 << 30, -(1 << 30)
            indptr.array[2500], indices.array[30_000] = a.indptr[2500], a.indices[30_000]

    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        for trans in "NT" * 10:
            try:
                multiply(cpu, a, x, csr(a, indptr=indptr, indices=indices), trans=trans)
            except RpcError as error:
                assert error.code == "bad_index"
    finally:
        is_over.set()
        writer.join()


def test_y_may_not_overlap_x(client):
    x = client.put(np.ones(3))
    with refused("bad_shape", "overlap"):
        client.run("spmv", a=csr(scipy.sparse.identity(3)), x=x, y=x)


# Bands


def test_a_matrix_in_bands_is_checked_before_any_is_multiplied(cpu, rng):
    a = with_lengths(rng, np.full(1 << 20, 6), 1 << 20)
    x = random_array(rng, a.shape[1:], a.dtype)
    described = share(cpu.client, a)
    for trans in "NTN":
        y = cpu.output(cpu.run("spmv", a=described, x=x, trans=trans), "y")
        np.testing.assert_allclose(y, (a if trans == "N" else a.T) @ x, rtol=0, atol=1e-13)

    a.indices[-1] = -7
    ref = cpu.client.put(x)
    with refused("bad_index", f"a.indices[{a.nnz - 1}], in row {len(x) - 1}, is -7"):
        cpu.run("spmv", a=share(cpu.client, a), x=x, y=ref)
    assert np.array_equal(cpu.client.get(ref), x)


@pytest.mark.parametrize("mode", ["auto", "buffer", "svm"])
def test_a_matrix_larger_than_the_device_streams_and_gives_the_same_bits(
    start_daemon, cpu, rng, mode
):
    client = start_daemon("--memory", mode, "--device-memory", "2M").connect()
    small = Target(client, {"id": "cpu0"})
    a = power_law(rng, 40_000)
    assert a.data.nbytes > 2 << 20
    x, y = (random_array(rng, [40_000], a.dtype) for _ in range(2))
    described = share(client, a)
    for args in {}, {"trans": "T", "y": y, "beta": 2}, {}:
        assert np.array_equal(
            multiply(small, a, x, described, **args)[0], multiply(cpu, a, x, **args)[0]
        )
    multiply(small, a[:3000, :9000], random_array(rng, [9000, 37], a.dtype))


def test_a_vector_larger_than_the_device_is_refused_with_the_numbers(start_daemon):
    client = start_daemon("--memory", "buffer", "--device-memory", "1M").connect()
    with refused("no_device", "1600000 bytes", "cpu0"):
        client.run("spmv", a=csr(scipy.sparse.identity(200_000)), x=np.ones(200_000))


@pytest.mark.parametrize("mode", ["auto", "buffer"])
def test_devices_share_a_product(start_daemon, cpu, rng, mode):
    client = start_daemon("--memory", mode, cpus=2).connect()
    both = Target(client, {"id": "all"})
    a = power_law(rng, 30_000)
    x = random_array(rng, a.shape[1:], a.dtype)
    described = share(client, a)
    for trans in "NTN":
        y, result = multiply(both, a, x, described, trans=trans)
        assert sorted(result["devices"]) == ["cpu0", "cpu1"]
        assert np.array_equal(y, multiply(cpu, a, x, trans=trans)[0])
    check_random_products(both, rng, 25, ["float64"], [(), (19,)])


def test_jobs_in_flight_share_a_matrix_with_long_rows(cpu, rng):
    a = mixed_rows(rng, "float64", 20)
    described = share(cpu.client, a)
    xs = random_array(rng, [24, a.shape[1]], a.dtype)
    started = [cpu.client.start("spmv", a=described, x=x) for x in xs]
    for x, msgid in zip(xs, started, strict=True):
        assert_product(cpu.output(cpu.client.result(msgid), "y"), a, x)


# Files


def test_public_matrices_from_the_command_line(daemon, test_data, tmp_path, rng):
    for name in "1138_bus", "lp_afiro", "karate", "matrix_coordinate_complex_hermitian":
        path = test_data / "mtx" / f"{name}.mtx"
        a = scipy.io.mmread(path).tocsr()
        x = random_array(rng, a.shape[1:], np.result_type(a.dtype, float))
        np.save(tmp_path / "x.npy", x)
        daemon.command("hc-submit", "spmv", path, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
        assert_product(np.load(tmp_path / "y.npy"), a, x)
