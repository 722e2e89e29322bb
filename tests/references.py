"""What each operation must give, computed by NumPy in a wider type.

A reference takes a job's arguments, and gives each output's values with a bound on each one's
error. A bound of None asks for the very same bits, and one of KEPT for those that were there.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from harness.arrays import BFLOAT16, converted

KEPT = -1
REAL = ("float32", "float64")
FLOATING = (*REAL, "complex64", "complex128")
HALF = ("float16", "bfloat16")
DIVISION_ROUNDINGS = 4


def rounding(array):
    return float(np.finfo(array.dtype).eps) / 2


def wide(array):
    """A host BLAS may skip zeros, and so lose a NaN. Long doubles never go through one."""
    is_plain = np.finfo(array.dtype).bits == 32 and np.isfinite(array).all()
    return array.astype(np.result_type(array, np.float64 if is_plain else np.longdouble))


def operated(matrix, trans):
    if trans == "N":
        return matrix
    return (matrix.conj() if trans == "C" else matrix).swapaxes(-1, -2)


def product(a, b, c=None, alpha=1, beta=0, precision="auto", roundings=2):
    factor = (a.shape[-1] + roundings) * rounding(a)
    if precision == "fast" and np.finfo(a.dtype).bits == 32:
        factor += 2.0**-9  # TF32 keeps 11 bits of both inputs
    a, b = wide(a), wide(b)
    exact, size = a @ b, abs(a) @ abs(b)
    if alpha == 0:
        exact, size = np.zeros_like(exact), np.zeros_like(size)
    elif alpha != 1:
        exact, size = alpha * exact, abs(alpha) * size
    if beta != 0:
        exact, size = exact + beta * wide(c), size + abs(beta) * abs(wide(c))
    return np.asarray(exact), np.asarray(factor * size)


def solution(a, b, alpha=1):
    """Substitution, which also carries each unknown's error on to the later ones."""
    factor = (len(a) + 2 + DIVISION_ROUNDINGS) * rounding(a) * (2 if a.dtype.kind == "c" else 1)
    a, x = wide(a), alpha * wide(b)
    sizes, bound = abs(a), np.zeros_like(x.real)
    spread = np.zeros_like(bound)  # what each unknown adds to the error of a later sum
    for i in range(len(a))[:: -1 if np.triu(a, 1).any() else 1]:
        pivot, a[i, i], sizes[i, i] = a[i, i], 0, 0
        bound[i] = (factor * abs(x[i]) + sizes[i] @ spread) / abs(pivot)
        x[i] = (x[i] - a[i] @ x) / pivot
        bound[i] += factor * abs(x[i])
        spread[i] = bound[i] + factor * abs(x[i])
    return x, bound


# Storage. A routine's first two letters tell its matrix's structure and storage.


@dataclass(frozen=True)
class Form:
    code: str
    rows: int
    columns: int
    below: int
    above: int
    is_unit: bool = False

    @classmethod
    def square(cls, code, n, uplo, k=None, diag="N"):
        k = n if k is None else k
        return cls(code, n, n, *((0, k) if uplo == "U" else (k, 0)), diag == "U")

    @classmethod
    def of(cls, code, stored, uplo, k=None, diag="N"):
        if code[1] == "p":
            return cls.square(code, int(np.sqrt(2 * len(stored))), uplo, diag=diag)
        k = len(stored) - 1 if code[1] == "b" and k is None else k
        return cls.square(code, stored.shape[1], uplo, k, diag)

    @property
    def shape(self):
        if self.code[1] == "p":
            return (self.rows * (self.rows + 1) // 2,)
        return (self.below + self.above + 1 if self.code[1] == "b" else self.rows, self.columns)

    def places(self):
        """The indices of the referenced elements, in the matrix and in its array."""
        size = self.columns, self.rows
        j, i = np.nonzero(np.tri(*size, self.below, bool) & ~np.tri(*size, -self.above - 1, bool))
        index = {"b": (self.above + i - j, j), "p": (np.arange(len(i)),)}.get(self.code[1], (i, j))
        chosen = i != j if self.is_unit else slice(None)
        return (i[chosen], j[chosen]), tuple(each[chosen] for each in index)

    def expand(self, stored):
        (i, j), index = self.places()
        matrix = np.zeros((self.rows, self.columns), stored.dtype)
        if self.code[0] in "sh":
            matrix[j, i] = stored[index].conj() if self.code[0] == "h" else stored[index]
        matrix[i, j] = stored[index]
        if self.code[0] == "h" or self.is_unit:
            np.fill_diagonal(matrix, 1 if self.is_unit else matrix.diagonal().real.copy())
        return matrix

    def store(self, exact, bound, is_idle):
        """A reference for the matrix, as one for its array."""
        in_matrix, index = self.places()
        values, bounds = np.zeros(self.shape, exact.dtype), np.full(self.shape, KEPT, bound.dtype)
        if not is_idle:
            values[index], bounds[index] = exact[in_matrix], bound[in_matrix]
        return values, bounds


# Level 1


def combination(x, y, of_x, of_y):
    return product(np.stack([x, y], 1), np.array([of_x, of_y], x.dtype))


def rotation(x, y, h11, h21, h12, h22):
    return {"x": combination(x, y, h11, h12), "y": combination(x, y, h21, h22)}


def rotm(x, y, param):
    flag, h11, h21, h12, h22 = param
    if flag == -2:
        return {"x": (x, None), "y": (y, None)}
    matrices = {-1: (h11, h21, h12, h22), 0: (1, h21, h12, 1), 1: (h11, -1, 1, h22)}
    return rotation(x, y, *matrices[flag])


def scal(x, alpha=1):
    return {"x": product(x[:, None], np.array([alpha], x.dtype))}


def axpy(x, y, alpha=1):
    return {"y": (y, None) if alpha == 0 else combination(x, y, alpha, 1)}


def sdsdot(x, y, sb=0):
    exact, bound = product(np.append(x, np.float64(sb)), np.append(y, 1.0))
    return {"value": (exact, np.asarray(bound + rounding(x) * abs(exact)))}


def norm(x, power):
    parts = np.concatenate([x.real, x.imag]) if x.dtype.kind == "c" else x
    exact = np.asarray((abs(parts.astype(np.longdouble)) ** power).sum() ** (1 / power))
    return {"value": (exact, np.asarray((len(parts) + 2) * rounding(x) * exact))}


def iamax(x):
    sizes = abs(x.real) + abs(x.imag)
    if len(x) == 0 or np.isnan(sizes[0]):
        return {"value": (np.asarray(0 if len(x) else -1), None)}
    return {"value": (np.asarray(np.nanargmax(sizes)), None)}


# Level 2


def gemv(a, x, y=None, trans="N", **factors):
    return {"y": product(operated(a, trans), x, y, **factors)}


def gbmv(a, x, kl, ku, y=None, m=None, trans="N", **factors):
    along = y if trans == "N" else x
    if m is None:
        m = a.shape[1] if along is None else len(along)
    return gemv(Form("gb", m, a.shape[1], kl, ku).expand(a), x, y, trans, **factors)


def symv(code, x, uplo, a=None, ap=None, y=None, k=None, **factors):
    stored = ap if a is None else a
    return gemv(Form.of(code, stored, uplo, k).expand(stored), x, y, **factors)


def trmv(code, apply, x, uplo, a=None, ap=None, trans="N", diag="N", k=None):
    stored = ap if a is None else a
    return {"x": apply(operated(Form.of(code, stored, uplo, k, diag).expand(stored), trans), x)}


def ger(x, y, a, alpha=1, conjugates=False):
    row = y.conj() if conjugates else y
    return {"a": product(x[:, None], row[None], a, alpha, 1, roundings=4)}


def syr(code, x, uplo, y=None, a=None, ap=None, alpha=1):
    factors = [each[:, None] for each in (x, y) if each is not None]
    name, stored = ("ap", ap) if a is None else ("a", a)
    return {name: syrk(code, *factors, uplo=uplo, c=stored, alpha=alpha, beta=1)["c"]}


# Level 3


def gemm(a, b, c=None, transa="N", transb="N", **factors):
    if a.itemsize > 2:
        return {"c": product(operated(a, transa), operated(b, transb), c, **factors)}
    singles = (None if each is None else converted(each, np.float32) for each in (a, b, c))
    exact, bound = gemm(*singles, transa, transb, **factors)["c"]
    if c is None or c.itemsize == 2:
        last, smallest = (2.0**-8, 0) if a.dtype == BFLOAT16 else (2.0**-11, 2.0**-14)
        bound += last * (abs(exact) + bound + smallest)
    return {"c": (exact, bound)}


def symm(code, a, b, uplo, c=None, side="L", **factors):
    a = Form.of(code, a, uplo).expand(a)
    return gemm(*((a, b) if side == "L" else (b, a)), c, **factors)


def syrk(code, a, b=None, *, uplo, c=None, trans="N", alpha=1, beta=0, precision="auto"):
    prime = "C" if code[0] == "h" else "T"
    left, right = (operated(each, trans) for each in (a, a if b is None else b))
    form = Form.square(code, len(left), uplo)
    old = None if c is None else form.expand(c)
    roundings = 4 if b is None else left.shape[1] + 4
    exact, bound = product(left, operated(right, prime), old, alpha, beta, precision, roundings)
    if b is not None:
        other = np.conj(alpha) if prime == "C" else alpha
        second = product(right, operated(left, prime), None, other, 0, precision, roundings)
        exact, bound = exact + second[0], bound + second[1]
    is_idle = beta == 1 and (alpha == 0 or left.shape[1] == 0)
    return {"c": (exact, bound) if c is None else form.store(exact, bound, is_idle)}


def trmm(apply, a, b, uplo, side="L", transa="N", diag="N", alpha=1, precision="auto"):
    if alpha == 0:
        return {"b": (np.zeros_like(b), np.zeros(b.shape))}
    a = operated(Form.of("tr", a, uplo, diag=diag).expand(a), transa)
    if side == "L":
        return {"b": apply(a, b, alpha=alpha)}
    return {"b": tuple(each.T for each in apply(a.T, b.T, alpha=alpha))}


def transpose(a, b=None, conjugate=False, in_place=False):
    return {"b": ((a.conj() if conjugate and a.dtype.kind == "c" else a).T.copy(), None)}


@dataclass(frozen=True)
class Operation:
    family: str
    reference: Callable
    types: tuple[str, ...] = FLOATING


def dot(x, y):
    return {"value": product(x, y)}


def structured(family, reference, names, *arguments, real=False):
    """The symmetric routines of level 2 are real, which `real` says."""
    return {
        name: Operation(
            family,
            partial(reference, name[:2], *arguments),
            REAL if real and name[0] == "s" else FLOATING,
        )
        for name in names.split()
    }


OPERATIONS = {
    "transpose": Operation("transpose", transpose),
    "swap": Operation("map", lambda x, y: {"x": (y, None), "y": (x, None)}),
    "copy": Operation("map", lambda x, y=None: {"y": (x, None)}),
    "scal": Operation("map", scal),
    "axpy": Operation("map", axpy),
    "rot": Operation("map", lambda x, y, c, s: rotation(x, y, c, -s, s, c)),
    "rotm": Operation("map", rotm, REAL),
    "dot": Operation("reduce", dot, REAL),
    "dotu": Operation("reduce", dot),
    "dotc": Operation("reduce", lambda x, y: dot(x.conj(), y)),
    "dsdot": Operation("reduce", lambda x, y: dot(x.astype(np.float64), y), ("float32",)),
    "sdsdot": Operation("reduce", sdsdot, ("float32",)),
    "nrm2": Operation("reduce", partial(norm, power=2)),
    "asum": Operation("reduce", partial(norm, power=1)),
    "iamax": Operation("reduce", iamax),
    "gemv": Operation("gemv", gemv),
    "gbmv": Operation("gemv", gbmv),
    **structured("gemv", symv, "symv sbmv spmv hemv hbmv hpmv", real=True),
    **structured("trmv", trmv, "trmv tbmv tpmv", product),
    **structured("trmv", trmv, "trsv tbsv tpsv", solution),
    "ger": Operation("ger", ger, REAL),
    "geru": Operation("ger", ger),
    "gerc": Operation("ger", partial(ger, conjugates=True)),
    **structured("ger", syr, "syr spr syr2 spr2 her hpr her2 hpr2", real=True),
    "gemm": Operation("gemm", gemm, FLOATING + HALF),
    "gemm_batched": Operation("gemm", gemm, FLOATING + HALF),
    **structured("symm", symm, "symm hemm"),
    **structured("syrk", syrk, "syrk herk syr2k her2k"),
    "trmm": Operation("trmm", partial(trmm, product)),
    "trsm": Operation("trmm", partial(trmm, solution)),
}
