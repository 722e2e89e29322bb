"""Random arguments for every routine of BLAS, with NaN wherever it must not look."""

import itertools

import numpy as np
from conformance import INPUT_LAYOUTS, LAYOUTS, Case, pick
from harness import random_array
from references import OPERATIONS, Form

ROUTINES = [name for name in OPERATIONS if name != "transpose"]
TWO_FACTORS = ("syr2", "spr2", "her2", "hpr2", "syr2k", "her2k")
REAL_ALPHA = ("her", "hpr", "herk")
REAL_BETA = ("herk", "her2k")


def variants(op, dtype):
    """Every combination of the routine's letters."""
    family, is_complex = OPERATIONS[op].family, "complex" in str(dtype)
    triangle = {"uplo": "UL", "diag": "NU"}
    choices = {
        "map": {"flag": [-1, 0, 1, -2]} if op == "rotm" else {},
        "reduce": {},
        "gemv": {"trans": "NTC"} if op[0] == "g" else {"uplo": "UL"},
        "trmv": triangle | {"trans": "NTC"},
        "ger": {} if op[0] == "g" else {"uplo": "UL"},
        "gemm": {"transa": "NTC", "transb": "NTC"},
        "symm": {"side": "LR", "uplo": "UL"},
        "syrk": {"uplo": "UL", "trans": ("NC" if op[0] == "h" else "NT") if is_complex else "NTC"},
        "trmm": triangle | {"side": "LR", "transa": "NTC"},
    }[family]
    return [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]


class Call(Case):
    """`args` for sizes (m, n, k), of which a routine takes what it needs; k is a band's width.

    plain: dense arrays, given outputs and ordinary factors, rather than any at random
    factors: alpha and beta, where they matter
    """

    def __init__(self, rng, dtype, op, sizes, letters=None, plain=False, **factors):
        super().__init__(rng, dtype)
        self.op, self.is_plain, self.factors = op, plain, factors
        self.args = dict(pick(rng, variants(op, dtype)) if letters is None else letters)
        getattr(self, f"_fill_{OPERATIONS[op].family}")(*sizes)

    def run(self, target, transport):
        return self.check(target, transport, self.op, **self.args)

    def _sometimes(self):
        return not self.is_plain and self.rng.random() < 0.25

    def _layout(self, choices):
        return "rows" if self.is_plain else pick(self.rng, choices)

    def _factor(self, name, is_real=False):
        """Exact in every type, so that its rounding is no part of the error."""
        value = {"alpha": 0.75 - 0.5j, "beta": -1.25 + 2j}[name]
        if is_real or self.dtype.kind != "c":
            value = value.real
        if self._sometimes():
            value = 1 if name == "alpha" else pick(self.rng, [0, 0, 1])
        self.args[name] = self.factors.get(name, value)

    def _input(self, name, *shape):
        make = self.blank if self.args.get("alpha") == 0 else self.random
        self.args[name] = make(shape, self._layout(INPUT_LAYOUTS))

    def _update(self, name, *shape):
        self.args[name] = self.random(shape, self._layout(LAYOUTS))

    def _result(self, name, *shape):
        if self.args.get("beta", 0) != 0:
            halves_to_single = self.dtype.itemsize == 2 and self.rng.random() < 0.5
            dtype = "float32" if halves_to_single else None
            self.args[name] = self.random(shape, self._layout(LAYOUTS), dtype)
        elif self.is_plain or self.rng.random() < 0.5:
            self.args[name] = self.blank(shape, self._layout(LAYOUTS))

    def _stored(self, name, form, is_read=True):
        """A triangle is dominated by its diagonal, so that solving with it loses few digits."""
        self.args[name] = self.blank(form.shape, self._layout(LAYOUTS))
        (i, j), index = form.places()
        values = random_array(self.rng, i.shape, self.dtype)
        if self.op in ("trsv", "tbsv", "tpsv", "trsm"):
            values /= np.where(i == j, 2, max(min(form.below + form.above, form.rows) / 2, 1))
            values[i == j] += self.rng.choice([-1.5, 1.5], np.count_nonzero(i == j))
        if form.code[0] == "h" and self.dtype.kind == "c":
            values.imag[i == j] = np.nan
        if is_read:
            self.values(self.args[name])[index] = values

    def _square(self, n, k=None, is_read=True):
        code = self.op[:2]
        k = k if code[1] == "b" else None
        form = Form.square(code, n, self.args["uplo"], k, self.args.get("diag", "N"))
        self._stored("ap" if code[1] == "p" else "a", form, is_read)
        if k is not None and not self._sometimes():
            self.args["k"] = k

    def _fill_map(self, m, n, k):
        if self.op in ("scal", "axpy"):
            self._factor("alpha", is_real=self._sometimes())
        (self._input if self.op in ("copy", "axpy") else self._update)("x", n)
        if self.op != "scal":
            (self._result if self.op == "copy" else self._update)("y", n)
        if self.op == "rot":
            self.args |= {"c": 0.625, "s": -0.75}
        if self.op == "rotm":
            self.args["param"] = [self.args.pop("flag"), 0.5, -1.5, 0.25, 3]

    def _fill_reduce(self, m, n, k):
        for name in "xy" if "dot" in self.op else "x":
            self._input(name, n)
        if self.op == "sdsdot":
            self.args["sb"] = 0.375

    def _fill_gemv(self, m, n, k):
        self._factor("alpha")
        self._factor("beta")
        is_read = self.args["alpha"] != 0
        if self.op == "gemv":
            self._input("a", m, n)
        elif self.op == "gbmv":
            kl, ku = self.rng.permutation([k, k // 3]).tolist()
            self._stored("a", Form("gb", m, n, kl, ku), is_read)
            self.args |= {"kl": kl, "ku": ku}
        else:
            self._square(m := n, k, is_read)
        rows, columns = (m, n) if self.args.get("trans", "N") == "N" else (n, m)
        self._input("x", columns)
        self._result("y", rows)
        if self.op == "gbmv" and "y" not in self.args:
            self.args["m"] = m

    def _fill_trmv(self, m, n, k):
        self._square(n, k)
        self._update("x", n)

    def _fill_ger(self, m, n, k):
        self._factor("alpha", self.op in REAL_ALPHA)
        is_general = self.op[0] == "g"
        self._input("x", m if is_general else n)
        if is_general or self.op in TWO_FACTORS:
            self._input("y", n)
        if is_general:
            self._update("a", m, n)
        else:
            self._square(n)

    def _fill_gemm(self, m, n, k):
        self._factor("alpha")
        self._factor("beta")
        batch = [int(self.rng.integers(2, 6))] if self.op == "gemm_batched" else []
        shared = pick(self.rng, "ab") if self._sometimes() else None
        for name, shape in ("a", (m, k)), ("b", (k, n)):
            shape = shape if self.args[f"trans{name}"] == "N" else shape[::-1]
            self._input(name, *([] if name == shared else batch), *shape)
        self._result("c", *batch, m, n)

    def _fill_symm(self, m, n, k):
        self._factor("alpha")
        self._factor("beta")
        self._square(m if self.args["side"] == "L" else n, is_read=self.args["alpha"] != 0)
        self._input("b", m, n)
        self._result("c", m, n)

    def _fill_syrk(self, m, n, k):
        self._factor("alpha", self.op in REAL_ALPHA)
        self._factor("beta", self.op in REAL_BETA)
        for name in "ab" if self.op in TWO_FACTORS else "a":
            self._input(name, *((n, k) if self.args["trans"] == "N" else (k, n)))
        is_read = self.args["beta"] != 0
        if is_read or self.is_plain or self.rng.random() < 0.5:
            self._stored("c", Form.square(self.op[:2], n, self.args["uplo"]), is_read)

    def _fill_trmm(self, m, n, k):
        self._factor("alpha")
        is_read = self.args["alpha"] != 0
        self._square(m if self.args["side"] == "L" else n, is_read=is_read)
        (self._update if is_read else self._blank_update)("b", m, n)

    def _blank_update(self, name, *shape):
        self.args[name] = self.blank(shape, self._layout(LAYOUTS))
