"""Programs that tests/test_dropin.py runs on the drop-in BLAS: `scenarios.py NAME`.

They need only NumPy and SciPy. Values are small whole numbers, so that results are exact, and what
they are compared with is computed without BLAS.
"""

import ctypes
import mmap
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_double, c_int, c_int64, c_void_p

import numpy as np

ROW_MAJOR, COLUMN_MAJOR, NO_TRANS, UPPER = 101, 102, 111, 121
TYPES = [np.float32, np.float64, np.complex64, np.complex128]

process = ctypes.CDLL(None, use_errno=True)


def whole(*shape, dtype=np.float64, seed=None):
    real, imaginary = np.random.default_rng(seed).integers(-4, 5, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def times(a, b):
    return np.einsum("ik,k...->i...", a, b)


def same(actual, expected):
    assert np.array_equal(actual, expected), f"{actual} is not {expected}"


def at(array):
    return c_void_p(array.ctypes.data)


def product(n=150):
    a, b = whole(n, n + 1), whole(n + 1, n + 2)
    same(a @ b, times(a, b))


def accumulate(n):
    """c += a b, which is wrong if it is done twice or in part."""
    a, b, c, x = whole(n, n), whole(n, n), whole(n, n), whole(n)
    expected = times(a, times(b, x)) + times(c, x)
    one = c_double(1)
    process.cblas_dgemm(
        ROW_MAJOR, NO_TRANS, NO_TRANS, n, n, n, one, at(a), n, at(b), n, one, at(c), n
    )
    same(times(c, x), expected)


def numpy_products():
    for dtype in TYPES:
        for n in (7, 190):
            a, b, x = (whole(*shape, dtype=dtype) for shape in [(n, n + 3), (n + 3, n), (n + 3,)])
            same(a @ b, times(a, b))
            same(b.T @ a.T, times(a, b).T)
            same(a[1:, :-2] @ b[2:, 1:], times(a[1:, :-2], b[2:, 1:]))
            same(a @ a.T, times(a, a.T))
            same(a @ x, times(a, x))
            same(x @ b, times(b.T, x))
        x, y = whole(40000, dtype=dtype), whole(80000, dtype=dtype)[::2]
        same(x.dot(y), (x * y).sum())
        same(np.vdot(x, y), (x.conj() * y).sum())


def scipy_routines():
    from scipy.linalg import blas

    for letter, dtype in zip("sdcz", TYPES, strict=True):
        n = 140
        a, b, x = whole(n, n, dtype=dtype), whole(n, n, dtype=dtype), whole(n, dtype=dtype)
        gemm, trmm, syr2k, axpy = blas.get_blas_funcs(["gemm", "trmm", "syr2k", "axpy"], [a])
        same(gemm(2, a, b, 3, b, trans_a=2), 2 * times(a.T.conj(), b) + 3 * b)
        same(trmm(1, a, b, side=1, lower=1), times(b, np.tril(a)))
        same(syr2k(1, a, b), np.triu(times(a, b.T) + times(b, a.T)))
        same(axpy(x, 2 * x, a=3), 5 * x)
        same(getattr(blas, f"i{letter}amax")(x), np.argmax(abs(x.real) + abs(x.imag)))
    same(blas.zdotc(x, a[0]), (x.conj() * a[0]).sum())
    same(blas.dnrm2([3, 4]), 5)


def large_copies():
    """Large enough for several threads and tiles, by columns, by rows and along one vector."""
    a, x = whole(1100, 1300), whole(1200)
    same(a[:, 50:1250] @ x, times(a[:, 50:1250], x))
    a, b = whole(1200, 2), whole(2, 700)
    same(a @ b, times(a, b))
    x, y = whole(1_500_000), whole(3_000_000)
    expected = y.copy()
    expected[-2::-2] += 2 * x
    process.cblas_daxpy(len(x), c_double(2), at(x), 1, at(y), -2)
    same(y, expected)

    n = 1100
    for order, indices in [(ROW_MAJOR, np.triu_indices(n)), (COLUMN_MAJOR, np.tril_indices(n))]:
        x, packed = whole(n), whole(n * (n + 1) // 2)
        expected = packed + x[indices[0]] * x[indices[1]]
        process.cblas_dspr(order, UPPER, n, c_double(1), at(x), 1, at(packed))
        same(packed, expected)


def foreign_pages():
    """Each column of c is two pages and a gap of one. No page outside the triangle is mapped."""
    page = mmap.PAGESIZE // 8
    n, lead = 2 * page, 3 * page
    c = np.frombuffer(mmap.mmap(-1, 8 * n * lead)).reshape(n, lead)
    for j in range(n):
        used = page if j < page else n
        c[j, :used] = 7
        assert process.mprotect(at(c[j, used:]), 8 * (lead - used), 0) == 0
    a, one = whole(3, n), c_double(1)
    process.cblas_dsyrk(COLUMN_MAJOR, UPPER, NO_TRANS, n, 3, one, at(a), n, one, at(c), lead)
    expected = 7 + np.tril(times(a.T, a))
    same(c[:page, :page], expected[:page, :page])
    same(c[page:, :n], expected[page:])


def unread_arguments():
    a, c = whole(100, 100), np.full((100, 100), np.nan)
    head = [ROW_MAJOR, NO_TRANS, NO_TRANS, 100, 100, 100]
    process.cblas_dgemm(*head, c_double(1), at(a), 100, at(a), 100, c_double(0), at(c), 100)
    process.cblas_dgemm(*head, c_double(0), None, 100, None, 100, c_double(2), at(c), 100)
    same(c, 2 * times(a, a))


def zero_increments():
    x, y, total = np.array([3.0]), np.arange(5.0), np.zeros(1)
    process.cblas_daxpy(5, c_double(2), at(x), 0, at(y), 1)
    same(y, np.arange(5) + 6)
    process.cblas_daxpy(5, c_double(1), at(y), 1, at(total), 0)
    same(total, [40])


def wide_names():
    """With the wheels: the names that they export, but that neither NumPy nor SciPy calls."""
    x, n, step = np.array([1.0, -9, 2]), c_int64(3), c_int64(1)
    same(process.scipy_idamax_64_(byref(n), at(x), byref(step)), 2)
    same(process.scipy_cblas_idamax64_(n, at(x), step), 1)


def invalid_argument():
    """NumPy's own xerbla raises an exception, and later calls are unaffected."""
    a, one = whole(4, 4), byref(c_double(1))
    four, three = byref(c_int(4)), byref(c_int(3))
    before = a.copy()
    try:
        ctypes.PyDLL(None).dgemm_(
            b"N", b"N", four, four, four, one, at(a), three, at(a), four, one, at(a), four
        )
    except ValueError as error:
        print(error)
    same(a, before)
    product()


def surroundings():
    a, all_flags = whole(200, 200), 0x3F
    process.feclearexcept(all_flags)
    ctypes.set_errno(1234)
    process.cblas_dscal(a.size, c_double(2), at(a), 1)
    same([ctypes.get_errno(), process.fetestexcept(all_flags)], [1234, 0])


def threads():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(product, [20, 150] * 20))


def forks():
    """Children are made while other threads are in mid-call. Each makes one call."""
    with ThreadPoolExecutor(2) as pool:
        product()
        pending = [pool.submit(product) for _ in range(40)]
        for _ in range(5):
            if (child := os.fork()) == 0:
                product()
                os._exit(0)
            same(os.waitpid(child, 0)[1], 0)
        for each in pending:
            each.result()
    product()


def closed_descriptors():
    """The program's own sockets take the library's numbers, and must not be written or closed."""
    product()
    os.closerange(3, 256)
    pairs = [socket.socketpair() for _ in range(8)]
    product()
    for left, right in pairs:
        left.send(b"l")
        right.send(b"r")
        same([right.recv(99), left.recv(99)], [b"l", b"r"])


def on_request():
    """For each order that it reads, accumulates a product and answers."""
    for line in sys.stdin:
        accumulate(int(line))
        print("right", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
