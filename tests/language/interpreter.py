"""A plain interpreter, written from the language's reference. It shares nothing with the compiler.

It takes sound programs only, and computes element by element. A name that is not a variable is an
index. It insists that every finite value is a small multiple of 1/16, so that its results are exact
in both precisions and in any order of summation.
"""

import itertools
import math
import operator
import re

import numpy as np
import scipy.sparse

TOKEN = re.compile(r'#.*|"[^"]*"|[\w.]+|[<>=!]=|\S')
LEVELS = [["or"], ["and"], ["==", "!="], ["<", "<=", ">", ">="], ["+", "-"], ["*", "/"]]
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "negate": operator.neg,
    "abs": abs,
    "min": lambda a, b: float(np.minimum(a, b)),
    "max": lambda a, b: float(np.maximum(a, b)),
}
REDUCTIONS = {"sum": ("+", 0.0), "min": ("min", math.inf), "max": ("max", -math.inf)}


class Failure(Exception):
    """The job must fail with this code."""


class Inexact(Exception):
    """A value could be rounded, so the program is of no use for an exact comparison."""


class Break(Exception):
    pass


class Parser:
    """Nodes are tuples of a kind, a name or number, and children."""

    def __init__(self, source):
        lines = [line for line in source.splitlines() if not line.startswith("schedule")]
        self.tokens = [each for each in TOKEN.findall("\n".join(lines)) if each[0] != "#"][::-1]

    def sees(self, *tokens):
        return bool(self.tokens) and self.tokens[-1] in tokens

    def take(self, *expected):
        assert not expected or self.sees(*expected), self.tokens[:-5:-1]
        return self.tokens.pop()

    def accept(self, token):
        return self.sees(token) and self.take()

    def listed(self, closing):
        items = [self.expression()]
        while self.accept(","):
            items.append(self.expression())
        if self.accept("where"):
            items.append(("where", None, self.expression()))
        self.take(closing)
        return items

    def primary(self):
        token = self.take()
        if token in ("-", "not"):
            return ("call", "negate" if token == "-" else "not", self.primary())
        if token == "(":
            return self.listed(")")[0]
        if token == "inf" or token[0].isdigit():
            return ("number", float(token))
        if self.accept("["):
            return ("access", token, *self.listed("]"))
        if not self.accept("("):
            return ("name", token)
        items = self.listed(")")
        reduces = token in REDUCTIONS and (len(items) == 1 or items[1][0] == "where")
        return ("reduce" if reduces else "call", token, *items)

    def binary(self, level):
        if level == len(LEVELS):
            return self.primary()
        node = self.binary(level + 1)
        while self.sees(*LEVELS[level]):
            node = ("call", self.take(), node, self.binary(level + 1))
        return node

    def expression(self):
        node = self.binary(0)
        if self.accept("?"):
            return ("call", "?", node, self.listed(":")[0], self.expression())
        return node

    def block(self):
        self.take("{")
        statements = self.statements()
        self.take("}")
        return statements

    def statement(self):
        if self.sees("input", "output"):
            role, name, _, (_, kind, *sizes) = self.take(), self.take(), self.take(), self.primary()
            return ("declare", role, name, kind, [size[1] for size in sizes])
        if self.accept("param"):
            return ("assign", self.primary(), self.take("=") and self.expression())
        if self.accept("if"):
            condition, body = self.expression(), self.block()
            return ("if", condition, body, self.block() if self.accept("else") else [])
        if self.accept("repeat"):
            return ("loop", None, self.expression(), self.block())
        if self.accept("while"):
            return (
                "loop",
                self.expression(),
                self.take("limit") and self.expression(),
                self.block(),
            )
        if self.accept("break"):
            return ("break",)
        if self.accept("fail"):
            return ("fail", self.take())
        return ("assign", self.primary(), self.take("=") and self.expression())

    def statements(self):
        statements = []
        while self.tokens and not self.sees("}"):
            statements.append(self.statement())
        return statements


def descendants(node, through_reductions=True):
    for child in node[2:]:
        if through_reductions or child[0] != "reduce":
            yield child
            yield from descendants(child, through_reductions)


def exact(value):
    if math.isfinite(value) and (abs(value) > 1 << 12 or value * 16 % 1):
        raise Inexact
    return value


class Interpreter:
    """An array is a dict from subscripts to values, which for a sparse one lacks some."""

    def __init__(self, inputs):
        self.inputs = inputs
        self.values = {}
        self.shapes = {}
        self.sparse = set()
        self.outputs = []
        self.is_condition = False

    def declare(self, role, name, kind, sizes):
        if kind == "sparse":
            self.sparse.add(name)
        if role == "output":
            self.outputs.append(name)
            self.values[name] = None
            self.shapes[name] = tuple(int(self.values.get(size, size)) for size in sizes)
            return
        given = self.inputs[name]
        self.shapes[name] = np.shape(given)
        self.values |= dict(zip(sizes, map(float, np.shape(given)), strict=True))
        if kind != "sparse":
            self.values[name] = (
                {at: float(x) for at, x in np.ndenumerate(given)} if sizes else given
            )
            return
        entries, self.values[name] = given.tocoo(), {}
        for i, j, value in zip(entries.row, entries.col, entries.data, strict=True):
            self.values[name][i, j] = self.values[name].get((i, j), 0) + float(value)

    def extent(self, index, node):
        for each in descendants(node):
            if each[0] == "access" and ("name", index) in each[2:] and each[1] in self.shapes:
                return self.shapes[each[1]][each[2:].index(("name", index))]
        raise AssertionError(f"{index} has no size")

    def subscripts(self, access, bound):
        values = [self.evaluate(each, bound) for each in access[2:]]
        for value, size in zip(values, self.shapes[access[1]], strict=True):
            if not 0 <= value < size or value % 1:
                raise Failure("bad_index")
        return tuple(map(int, values))

    def is_sparse_access(self, node):
        return node[0] == "access" and node[1] in self.sparse

    def is_stored(self, access, bound):
        return self.subscripts(access, bound) in self.values[access[1]]

    def compared(self, node, bound):
        value = self.evaluate(node, bound)
        if self.is_condition and math.isnan(value):
            raise Failure("program_failed")
        return value

    def admits(self, node, bound):
        if node[:2] == ("call", "and"):
            return self.admits(node[2], bound) and self.admits(node[3], bound)
        if self.is_sparse_access(node):
            return self.is_stored(node, bound)
        return self.compared(node, bound) != 0

    def reduce(self, node, bound):
        near = list(descendants(node, through_reductions=False))
        names = {each[1] for each in near if each[0] == "name"}
        own = sorted(names - bound.keys() - self.values.keys())
        restrictions = [each for each in near if self.is_sparse_access(each) and each[2] != each[3]]
        function, result = REDUCTIONS[node[1]]
        for point in itertools.product(*(range(self.extent(index, node)) for index in own)):
            inside = bound | dict(zip(own, point, strict=True))
            if all(self.is_stored(each, inside) for each in restrictions[:1]) and all(
                self.admits(where[2], inside) for where in node[3:]
            ):
                result = exact(FUNCTIONS[function](result, self.evaluate(node[2], inside)))
        return result

    def call(self, name, operands, bound):
        def truth(operand):
            return self.compared(operand, bound) != 0

        if name == "?":
            return self.evaluate(operands[1 if truth(operands[0]) else 2], bound)
        if name in ("and", "or"):
            return float((all if name == "and" else any)(map(truth, operands)))
        if name == "not":
            return float(not truth(operands[0]))
        if name in COMPARISONS:
            return float(COMPARISONS[name](*(self.compared(each, bound) for each in operands)))
        return exact(FUNCTIONS[name](*(self.evaluate(each, bound) for each in operands)))

    def evaluate(self, node, bound):
        kind, name, *operands = node
        if kind == "number":
            return name
        if kind == "name":
            return float(bound[name] if name in bound else self.values[name])
        if kind == "access":
            return self.values[name].get(self.subscripts(node, bound), 0.0)
        return self.reduce(node, bound) if kind == "reduce" else self.call(name, operands, bound)

    def assign(self, target, value):
        name, left = target[1], [each[1] for each in target[2:]]
        whole = ("call", "=", target, value)
        if not left:
            self.values[name] = self.evaluate(value, {})
            return
        patterns = [
            each
            for each in descendants(("call", "=", value))
            if self.is_sparse_access(each) and sorted(each[2:]) == sorted(target[2:])
        ]
        if name not in self.shapes:
            self.shapes[name] = tuple(self.extent(index, whole) for index in left)
            self.sparse |= {name} if patterns else set()
        points = {at: dict(zip(left, at, strict=True)) for at in np.ndindex(self.shapes[name])}
        self.values[name] = {
            at: self.evaluate(value, bound)
            for at, bound in points.items()
            if name not in self.sparse or self.is_stored(patterns[0], bound)
        }

    def holds(self, condition):
        self.is_condition = True
        verdict = self.compared(condition, {}) != 0
        self.is_condition = False
        return verdict

    def loop(self, condition, count, body):
        try:
            for _ in range(int(self.evaluate(count, {}))):
                if condition and not self.holds(condition):
                    return
                self.execute(body)
        except Break:
            return
        if condition and self.holds(condition):
            raise Failure("not_converged")

    def execute(self, statements):
        for kind, *parts in statements:
            if kind == "if":
                self.execute(parts[1 if self.holds(parts[0]) else 2])
            elif kind == "break":
                raise Break
            elif kind == "fail":
                raise Failure("program_failed")
            else:
                getattr(self, kind)(*parts)

    def result(self, name):
        value, shape = self.values[name], self.shapes[name]
        if name in self.sparse:
            points = sorted(value)
            indptr = np.searchsorted([i for i, _ in points], range(shape[0] + 1))
            parts = [value[at] for at in points], [j for _, j in points], indptr
            return scipy.sparse.csr_matrix(parts, shape)
        return np.reshape(list(value.values()), shape) if shape else value


def interpret(source, **inputs):
    interpreter = Interpreter(inputs)
    interpreter.execute(Parser(source).statements())
    return {name: interpreter.result(name) for name in interpreter.outputs}
