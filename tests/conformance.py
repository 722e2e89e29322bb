"""A way to hold a device to an operation's reference.

A case places operands in flat buffers, between guard elements. After the job, its outputs must be
within the operation's bound of the reference, and every other byte must be as it was.
"""

from dataclasses import dataclass

import numpy as np
from harness import Client, Shared, View, random_array
from harness.arrays import BFLOAT16, converted, named_type
from references import KEPT, OPERATIONS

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


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def strides_of(shape, layout):
    """A vector lies as a column does, and a batch as one tall matrix."""
    if len(shape) == 1:
        return INPUT_LAYOUTS[layout](shape[0], 1)[:1]
    if len(shape) == 2:
        return INPUT_LAYOUTS[layout](*shape)
    row, column = INPUT_LAYOUTS[layout](shape[0] * shape[1], shape[2])
    return shape[1] * row, row, column


def assert_within(actual, exact, bound, what=""):
    assert actual.shape == exact.shape, what
    if bound is None:
        assert actual.dtype == exact.dtype, what
        bits = f"V{exact.itemsize}"
        right = actual.view(bits) == exact.view(bits)
    else:
        actual = converted(actual, exact.dtype) if actual.dtype == BFLOAT16 else actual
        with np.errstate(invalid="ignore"):
            near = abs(actual - exact) <= bound
        if exact.dtype.kind == "c":  # which part of a complex product is Inf depends on the formula
            alike = ~np.isfinite(actual)
        else:
            alike = (actual == exact) | (np.isnan(actual) & np.isnan(exact))
        right = np.where(np.isfinite(exact), near, alike)
    if not right.all():
        first = tuple(np.argwhere(~np.asarray(right))[0])
        raise AssertionError(
            f"{what}: {np.count_nonzero(~right)} of {right.size} elements are wrong; {first} is "
            f"{actual[first]}, not {exact[first]} ± {0 if bound is None else bound[first]}"
        )


@dataclass(frozen=True)
class Target:
    """A device, or with an id of "all", every device at once."""

    client: Client
    device: dict

    def run(self, op, **keys):
        result = self.client.run(op, device=self.device["id"], explain=True, **keys)
        assert self.device["id"] == "all" or set(result["devices"]) <= {self.device["id"]}
        return result

    def output(self, result, name):
        if name != "value":
            return self.client.output(result, name)
        value = result["outputs"][name]
        return np.asarray(complex(*value) if isinstance(value, list) else value)


class Case:
    """Operands are Views whose base is the index of one of this case's buffers."""

    def __init__(self, rng, dtype):
        self.rng = rng
        self.dtype = named_type(dtype)
        self.buffers = []

    def blank(self, shape, layout="rows", dtype=None):
        """An array of guard values in a new buffer. Floating guards are NaNs that all differ."""
        dtype = named_type(dtype or self.dtype)
        strides = strides_of(shape, layout)
        reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
        offset = GUARD - sum(reach for reach in reaches if reach < 0)
        buffer = random_array(self.rng, [2 * GUARD + 1 + sum(map(abs, reaches))], dtype)
        if dtype.kind in "fcV":
            bits = buffer.view(f"u{buffer.real.itemsize}")
            bits |= converted([np.nan], buffer.real.dtype).view(bits.dtype)
        self.buffers.append(buffer)
        return View(len(self.buffers) - 1, offset, tuple(shape), strides)

    def values(self, view):
        return view.within(self.buffers[view.base])

    def holding(self, values, layout="rows", dtype=None):
        view = self.blank(np.shape(values), layout, dtype)
        self.values(view)[...] = converted(values, self.buffers[view.base].dtype)
        return view

    def random(self, shape, layout="rows", dtype=None):
        return self.holding(random_array(self.rng, shape, self.dtype), layout, dtype)

    def arguments(self, args):
        """With a copy of its values in place of each view."""
        return self._bind(args, lambda view: self.values(view).copy("K"))

    def check(self, target, transport, op, written=None, **args):
        """`written` is where the output goes, if no argument says so. Returns the job's result."""
        what = f"{op} of {self.dtype} by {transport}, {args}"
        values = self.arguments(args)
        with np.errstate(invalid="ignore", over="ignore"):
            expected = OPERATIONS[op].reference(**values)
        places = {name: written or args[name] for name in expected if written or name in args}

        if transport == "inline":
            result, outputs = target.run(op, **values), {}
        else:
            result, after = self._run_on_buffers(target, transport, op, args)
            outputs = {name: view.within(after[view.base]).copy() for name, view in places.items()}
            for view in places.values():
                view.within(after[view.base])[...] = self.values(view)
            for old, new in zip(self.buffers, after, strict=True):
                assert_within(new, old, None, f"outside the output of {what}")

        assert set(result["outputs"]) == set(expected), what
        for name, (exact, bound) in expected.items():
            actual = outputs[name] if name in outputs else target.output(result, name)
            if name != "value":
                assert actual.dtype == values.get(name, self.buffers[0]).dtype, what
            if bound is not None and (kept := bound == KEPT).any():
                assert_within(actual[kept], values[name][kept], None, f"unreferenced in {what}")
                actual, exact, bound = (np.where(kept, 0, each) for each in (actual, exact, bound))
            assert_within(actual, exact, bound, f"{name} of {what}")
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
