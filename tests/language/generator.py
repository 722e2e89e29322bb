"""Seeded random programs that are sound, and inputs of small whole numbers for them."""

import random

import numpy as np
import scipy.sparse

from .interpreter import LEVELS, Failure, Inexact, interpret

PRECEDENCE = {mark: level + 1 for level, marks in enumerate(LEVELS) for mark in marks}
TIGHT = len(LEVELS) + 1
HEADER = """input A : sparse[n, n]
input B : sparse[m, n]
input M : matrix[m, n]
input u : vector[n]
input v : vector[m]
input p : vector[n]
param c = 2
output s : scalar
output t : scalar
output x : vector[n]
output y : vector[m]
output D : matrix[n, m]
output S : sparse[n, m]
output T : sparse[m, n]
"""
INPUTS = {"A": "nn", "B": "mn", "M": "mn", "u": "n", "v": "m", "p": "n", "c": ""}
VARIABLES = {"s": "", "x": "n", "t": "", "y": "m", "z": "n", "W": "nn", "D": "nm"}
VARIABLES |= {"S": "nm", "T": "mn"}

# For each computed sparse matrix, the operands that have its pattern.
PATTERNS = {
    "W": ["A[i, j]", "W[i, j]"],
    "S": ["B[j, i]", "S[i, j]", "T[j, i]"],
    "T": ["B[i, j]", "T[i, j]", "S[j, i]"],
}
SPARSE = {"A", "B", *PATTERNS}


class Writer:
    """Expressions are pairs of a text and its precedence. A scope gives each index its size."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.known = dict(INPUTS)

    def chance(self, odds):
        return self.random.random() < odds

    def operand(self, least, *arguments):
        text, precedence = self.expression(*arguments)
        return text if precedence >= least else f"({text})"

    def subscript(self, size, scope):
        indices = [index for index in scope if scope[index] == size]
        if indices and self.chance(0.8):
            return self.random.choice(indices)
        computed = ["0", f"{size} - 1"] + [f"{size} - 1 - {index}" for index in indices]
        if size == "n":
            computed += [f"p[{index}]" for index in indices] * 3
        return self.random.choice(computed)

    def access(self, scope, names, forced=None):
        """With `forced`, that index is one of the subscripts."""
        names = [each for each in names if not forced or scope[forced] in self.known[each]]
        name = self.random.choice(names)
        sizes = self.known[name]
        subscripts = [self.subscript(size, scope) for size in sizes]
        if forced:
            places = [at for at, size in enumerate(sizes) if size == scope[forced]]
            subscripts[self.random.choice(places)] = forced
        return f"{name}[{', '.join(subscripts)}]" if sizes else name

    def dense(self):
        return [name for name in self.known if name not in SPARSE]

    def leaf(self, scope, sparse):
        """`sparse` lists the sparse accesses that may stand here, or is None if any may."""
        kind = self.random.randrange(12)
        squares = [index for index in scope if scope[index] == "n"]
        if kind == 0:
            return self.random.choice(["0", "1", "2", "3", "0.5", "n", "m", *scope])
        if kind == 1 and squares:
            index = self.random.choice(squares)
            return f"{'W' if 'W' in self.known and self.chance(0.5) else 'A'}[{index}, {index}]"
        if kind in (2, 3) and sparse:
            return self.random.choice(sparse)
        if kind in (2, 3) and sparse is None:
            return self.access(scope, sorted(SPARSE & self.known.keys()))
        return self.access(scope, self.dense())

    def reduction(self, scope, depth):
        own = [f"k{len(scope) + at}" for at in range(1 + (len(scope) < 2 and self.chance(0.25)))]
        scope = scope | {index: self.random.choice("nnm") for index in own}
        anchors = [self.access(scope, self.dense(), index) for index in own]
        sparse, where = [], []
        if self.chance(0.7):
            sparse = [self.access(scope, sorted(SPARSE & self.known.keys()), own[-1])]
            (where if self.chance(0.35) else anchors).extend(sparse)
        if self.chance(0.2):
            where.append(self.operand(PRECEDENCE["=="], scope, depth - 1, sparse))
        term = self.operand(PRECEDENCE["*"] + 1, scope, depth - 1, sparse)
        for anchor in anchors:
            term = f"{anchor} {self.random.choice('+-*')} {term}"
        function = self.random.choice(["sum", "sum", "sum", "min", "max"])
        text = f"{function}({term}{' where ' if where else ''}{' and '.join(where)})"
        return text if function == "sum" or self.chance(0.05) else f"max(-5, min(5, {text}))"

    def expression(self, scope, depth, sparse=None):
        kind = self.random.randrange(12) if depth > 0 else 0
        inner = scope, depth - 1, sparse
        if kind <= 1:
            return self.leaf(scope, sparse), TIGHT
        if kind <= 4 and len(scope) < 3:
            return self.reduction(scope, depth), TIGHT
        if kind == 5:
            parts = [self.operand(least, *inner) for least in (1, 0, 0)]
            return "{} ? {} : {}".format(*parts), 0
        if kind == 6:
            return self.random.choice(["- ", "not "]) + self.operand(TIGHT, *inner), TIGHT
        if kind == 7:
            name = self.random.choice(["abs", "min", "max"])
            operands = [self.operand(0, *inner) for _ in range(1 + (name != "abs"))]
            return f"{name}({', '.join(operands)})", TIGHT
        mark = self.random.choice([*PRECEDENCE, *"+-+-*" * 2])
        level = PRECEDENCE[mark]
        right = "2" if mark == "/" else self.operand(level + 1, *inner)
        return f"{self.operand(level, *inner)} {mark} {right}", level

    def assignment(self, name):
        scope = dict(zip("ij", VARIABLES[name], strict=False))
        patterns = [each for each in PATTERNS.get(name, []) if each[0] in self.known]
        value = self.operand(PRECEDENCE["*"], scope, 3, patterns or None)
        if patterns:
            value = f"{self.random.choice(patterns)} {self.random.choice('+-')} {value}"
        elif name not in self.known and scope:
            value = f"{self.access(scope, self.dense(), 'i')} + {value}"
        if self.chance(0.4):
            value = f"max(-6, min(6, {value}))"
        self.known[name] = VARIABLES[name]
        return f"{name}[{', '.join(scope)}] = {value}" if scope else f"{name} = {value}"

    def block(self, depth, is_in_loop, most=3):
        for _ in range(self.random.randint(1, most)):
            yield from ("    " + line for line in self.statement(depth + 1, is_in_loop))

    def statement(self, depth, is_in_loop):
        kind = self.random.randrange(10) if depth < 2 else 9
        if kind == 0:
            yield f"if {self.operand(0, {}, 2)} {{"
            yield from self.block(depth, is_in_loop, 2)
            yield "} else {"
            yield from ["    break"] if is_in_loop else self.block(depth, is_in_loop, 2)
            yield "}"
        elif kind == 1:
            yield f"repeat {self.random.choice(['0', '2', '3', 'c'])} {{"
            yield from self.block(depth, True)
            yield "}"
        elif kind == 2:
            yield f"turn{depth} = 0"
            condition = f"turn{depth} < 2 and {self.operand(PRECEDENCE['=='], {}, 2)}"
            yield f"while {condition} limit {self.random.choice([1, 2, 2, 2, 5])} {{"
            yield from self.block(depth, True)
            yield f"    turn{depth} = turn{depth} + 1"
            yield "}"
        else:
            yield self.assignment(self.random.choice([*VARIABLES, *"xxzzyst"]))

    def schedule(self):
        form = self.random.choice(["csr", "ell", "coo"])
        partition = self.random.choice(["rows", "nonzeros"])
        return f"schedule {self.random.choice('AB')}: format {form}, partition {partition}"

    def program(self, statements):
        lines = [self.assignment(name) for name in VARIABLES]
        for _ in range(statements):
            lines += self.statement(0, False)
        return HEADER + "\n".join(lines + [self.schedule()] * self.chance(0.3)) + "\n"


def make_inputs(seed, dtype):
    """The matrices have unsorted and empty rows, duplicates and stored zeros."""
    rng = np.random.default_rng(seed)
    n, m = rng.integers(2, 11, 2)

    def numbers(*shape):
        return rng.integers(-2, 3, shape).astype(dtype)

    def matrix(rows):
        indptr = np.concatenate([[0], np.cumsum(rng.integers(0, 5, rows))])
        parts = numbers(indptr[-1]), rng.integers(0, n, indptr[-1]), indptr
        return scipy.sparse.csr_matrix(parts, (rows, n))

    dense = {"M": numbers(m, n), "u": numbers(n), "v": numbers(m), "p": rng.integers(0, n, n)}
    return {"A": matrix(n), "B": matrix(m)} | dense


def make_case(seed, dtype, statements=6):
    """A program, its inputs, and its outputs or the code of its failure."""
    for attempt in range(1000 * seed, 1000 * seed + 1000):
        source, inputs = Writer(attempt).program(statements), make_inputs(attempt, dtype)
        try:
            return source, inputs, interpret(source, **inputs)
        except Failure as failure:
            return source, inputs, str(failure)
        except Inexact:
            continue
    raise AssertionError("no program stayed exact")
