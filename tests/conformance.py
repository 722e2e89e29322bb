"""What each operation must give, and a way to hold a device to it.

A case places operands in flat buffers, between guard elements. After the job, its output must be
within the operation's bound of the reference, and every other byte must be as it was.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from harness import Client, Shared, View, random_array

GUARD = 67  # elements; odd, so that no operand is aligned to a vector
TRANSPORTS = ["inline", "fd", "ref", "kept"]

# The strides for a number of rows and columns.
LAYOUTS = {
    "rows": lambda rows, columns: (columns, 1),
    "columns": lambda rows, columns: (1, rows),
    "padded": lambda rows, columns: (columns + 5, 1),
    "gapped": lambda rows, columns: (3, 3 * rows + 1),
    "upside down": lambda rows, columns: (-columns - 1, 1),
    "reversed": lambda rows, columns: (-2 * columns, -2),
}
INPUT_LAYOUTS = LAYOUTS | {
    "one row": lambda rows, columns: (0, 1),
    "one column": lambda rows, columns: (2, 0),
    "sliding": lambda rows, columns: (1, 1),
}


def operated(matrix, trans):
    return {"N": matrix, "T": matrix.T, "C": matrix.conj().T}[trans]


def gemm_reference(a, b, c=None, alpha=1, beta=0, transa="N", transb="N", precision="auto"):
    info = np.finfo(a.dtype)
    # A host BLAS may skip zeros, and so lose a NaN. Long doubles never go through one.
    is_plain = info.bits == 32 and np.isfinite(a).all() and np.isfinite(b).all()
    wide = np.result_type(a, np.float64 if is_plain else np.longdouble)
    a, b = operated(a, transa).astype(wide), operated(b, transb).astype(wide)
    exact = np.zeros((a.shape[0], b.shape[1]), wide)
    size = np.zeros_like(exact.real)
    if alpha != 0:
        exact += a @ b if alpha == 1 else alpha * (a @ b)
        size += abs(alpha) * (abs(a) @ abs(b))
    if beta != 0:
        exact += beta * c.astype(wide)
        size += abs(beta) * abs(c.astype(wide))
    factor = (a.shape[1] + 2) * float(info.eps) / 2
    if precision == "fast" and info.bits == 32:
        factor += 2.0**-9  # TF32 keeps 11 bits of both inputs
    return exact, factor * size


def transpose_reference(a, b=None, conjugate=False, in_place=False):
    return (a.conj() if conjugate and a.dtype.kind == "c" else a).T.copy(), None


@dataclass(frozen=True)
class Operation:
    output: str
    reference: Callable  # gives the values and each one's bound, or None for the very same bits


OPERATIONS = {
    "gemm": Operation("c", gemm_reference),
    "transpose": Operation("b", transpose_reference),
}


def assert_within(actual, exact, bound, what=""):
    assert actual.shape == exact.shape, what
    if bound is None:
        assert actual.dtype == exact.dtype, what
        bits = f"V{exact.itemsize}"
        right = actual.view(bits) == exact.view(bits)
    else:
        with np.errstate(invalid="ignore"):
            near = abs(actual - exact) <= bound
        if exact.dtype.kind == "c":  # which part of a complex product is Inf depends on the formula
            alike = ~np.isfinite(actual)
        else:
            alike = (actual == exact) | (np.isnan(actual) & np.isnan(exact))
        right = np.where(np.isfinite(exact), near, alike)
    if not right.all():
        first = tuple(np.argwhere(~right)[0])
        raise AssertionError(
            f"{what}: {np.count_nonzero(~right)} of {right.size} elements are wrong; {first} is "
            f"{actual[first]}, not {exact[first]} ± {0 if bound is None else bound[first]}"
        )


@dataclass(frozen=True)
class Target:
    client: Client
    device: dict

    def run(self, op, **keys):
        result = self.client.run(op, device=self.device["id"], **keys)
        assert set(result["devices"]) <= {self.device["id"]}
        return result


class Case:
    """Operands are Views whose base is the index of one of this case's buffers."""

    def __init__(self, rng, dtype):
        self.rng = rng
        self.dtype = np.dtype(dtype)
        self.buffers = []

    def blank(self, shape, layout="rows"):
        """A matrix of guard values in a new buffer. Floating guards are NaNs that all differ."""
        strides = INPUT_LAYOUTS[layout](*shape)
        reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
        offset = GUARD - sum(reach for reach in reaches if reach < 0)
        buffer = random_array(self.rng, [2 * GUARD + 1 + sum(map(abs, reaches))], self.dtype)
        if self.dtype.kind in "fc":
            bits = buffer.view(f"u{buffer.real.itemsize}")
            bits |= np.array(np.nan, buffer.real.dtype).view(bits.dtype)
        self.buffers.append(buffer)
        return View(len(self.buffers) - 1, offset, tuple(shape), strides)

    def holding(self, values, layout="rows"):
        view = self.blank(np.shape(values), layout)
        view.within(self.buffers[view.base])[...] = values
        return view

    def random(self, shape, layout="rows"):
        return self.holding(random_array(self.rng, shape, self.dtype), layout)

    def check(self, target, transport, op, written=None, **args):
        """`written` is where the output goes, if no argument says so. Returns the job's result."""
        operation = OPERATIONS[op]
        written = written or args[operation.output]
        what = f"{op} of {self.dtype} by {transport}, {args}"
        values = self._bind(args, lambda view: view.within(self.buffers[view.base]).copy("K"))
        with np.errstate(invalid="ignore", over="ignore"):
            exact, bound = operation.reference(**values)

        if transport == "inline":
            result = target.run(op, **values)
            actual = target.client.output(result, operation.output)
        else:
            result, after = self._run_on_buffers(target, transport, op, args)
            actual = written.within(after[written.base]).copy()
            written.within(after[written.base])[...] = written.within(self.buffers[written.base])
            for old, new in zip(self.buffers, after, strict=True):
                assert_within(new, old, None, f"outside the output of {what}")
        assert actual.dtype == self.dtype, what
        assert_within(actual, exact, bound, what)
        return result

    @staticmethod
    def _bind(args, convert):
        return {name: convert(arg) if isinstance(arg, View) else arg for name, arg in args.items()}

    def _run_on_buffers(self, target, transport, op, args):
        client = target.client
        bases = [(Shared.of if transport == "fd" else client.put)(each) for each in self.buffers]
        views = self._bind(args, lambda v: bases[v.base].view(v.offset, v.shape, v.strides))
        result = target.run(op, keep=transport == "kept", **views)
        if transport == "fd":
            return result, [base.array for base in bases]
        after = [client.get(base).copy() for base in bases]
        client.remove(*bases)
        return result, after
