"""`hcd check`: where it finds faults, what it advises, its limits, and what it fuses."""

import json
import re

import pytest
from harness import ROOT
from language import EXAMPLES, example

HEADER = """input A : sparse[m, n]
input B : sparse[m, n]
input b : vector[m]
input c : vector[n]
param alpha = 2
output y : vector[m]
"""

# The fault is at the §.
FAULTS = [
    ("y[i] = §alpah * b[i]", "unknown name 'alpah'", "did you mean 'alpha'"),
    ("y[i] = sum(A[i, j] * §zeta)", "unknown name 'zeta'", "declare it"),
    ("y[i] = §sqr(b[i])", "unknown function", "'sqrt'"),
    ("y[i] = b[i] + c[§i]", "'i' runs over m, but 'c' has n elements", "another index"),
    ("y[i] = sum(A[i, j] * b[§j])", "mismatched sizes"),
    ("y[i] = A[i, §i]", "has n columns"),
    ("t[i] = 0\ny[i] = t[i]\ns = sum(c[i] * t[§i])", "mismatched sizes"),
    ("y[i] = A[i, §j] * c[j]", "unbound index 'j'", "reduce over it"),
    ("t[§i] = i\ny[i] = 0", "unbound index 'i'", "size"),
    ("y[i] = §y[i] + 1", "'y' is used before it is assigned", "before this line"),
    ("y[i] = §t\nt = 1", "'t' is used before it is assigned"),
    ("repeat 3 { s = §s + 1 }", "'s' is used before it is assigned"),
    ("if alpha { t = 1 }\ny[i] = §t", "'t' may be used before", "before the if"),
    ("y[i] = b[i] / §sum(b[i])", "no index of its own", "'i' is already an index"),
    ("s = §sum(sum(A[i, j]))", "no index of its own"),
    ("k = 0\ns = §max(b[k])", "no index of its own", "'k' is already a variable"),
    ("y[i] = sum(A[i, j] * §B[i, j])", "two different sparse accesses", "A[i, j] and B[i, j]"),
    ("y[i] = sum(A[i, j] where §A[0, j])", "two different sparse accesses"),
    ("C[i, j] = A[i, j] + §B[i, j]", "one pattern"),
    ("output C : sparse[m, n]\n§C[i, j] = b[i]", "no sparse operand"),
    ("C[i, j] = A[i, j]\nrepeat 2 { §C[i, j] = B[i, j] }", "cannot change its pattern"),
    ("§b[i] = 0", "'b' is an input", "copy it"),
    ("§n = 0", "'n' is a size"),
    ("y[§0] = 1", "subscript on the left", "i == k ?"),
    ("D[i, §i] = 1", "subscript on the left"),
    ("y[i] = §b", "takes one subscript", "write b[i]"),
    ("y[i] = §alpha[i]", "takes no subscript"),
    ("y[i] = A[i]§[0]", "one pair of brackets"),
    ("y[i] = §pow(b[i])", "two arguments"),
    ("y[i] = b[i] §^ 2", "pow(a, b)"),
    ("y[i] §+= 1", "x = x + y"),
    ("y[i] = §2b[i]", "2b is not a number"),
    ("y[i] = §1e999", "too large"),
    ("y[i] = (b[i] + 1§\ns = 1", "expected ')'"),
    ("y[i] = b[i] +§\ns = 1", "expected a value"),
    ("y[i] = 1 §s = 1", "the end of the line"),
    ("\ty[i] = 1 # é\ny[i] = §é", "unexpected byte"),
    ("while alpha > 0 §{ }", "expected 'limit'", "limit 1000"),
    ("if alpha §= 1 { }", "=="),
    ("repeat §2.5 { }", "whole number"),
    ("repeat 2 §{\ny[i] = 0", "has no '}'"),
    ("§break", "outside any loop"),
    ("§whlie alpha limit 3 { }", "did you mean 'while'"),
    ('fail §"oops', "closing"),
    ("input §b : scalar", "already declared as an input, in line 3"),
    ("input d : §vectr[n]", "did you mean 'vector'"),
    ("output z : vector[§k]", "no input binds it"),
    ("output §z : scalar\ny[i] = 0", "'z' is never assigned"),
    ("output §z : scalar\ny[i] = 0\nif alpha { z = 1 }", "not always assigned"),
    ("param beta = §n", "default"),
    ("schedule A: format §bsr", "unknown format"),
    ("schedule A: devices §0", "from 1 to 16"),
    ("y[i] = 0\nschedule §b: format csr", "not a sparse matrix"),
]


def check(sandbox, source, *flags, status=0):
    path = sandbox.folder / "p.hsp"
    path.write_text(source)
    return sandbox.command("hcd", "check", path, *flags, status=status)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_a_fault_is_shown_in_place(sandbox, fault):
    marked, *words = fault
    before = (HEADER + marked).split("§")[0].split("\n")
    source = HEADER + marked.replace("§", "") + "\n"
    report = check(sandbox, source, status=2).stderr
    headline, line, caret, *_ = report.splitlines()
    assert f"p.hsp:{len(before)}:{len(before[-1]) + 1}: error: " in headline
    assert line == source.split("\n")[len(before) - 1]
    assert caret.index("^") == len(before[-1])
    assert all(word in report for word in words), report


def many(template, count, joint="\n"):
    return joint.join(template.format(number) for number in range(count))


TOO_LARGE = {
    "65536 bytes": "#" * 70000,
    "64 levels": "s = " + "(" * 20000 + "1" + ")" * 20000,
    "limit is 64": "s = " + "-" * 20000 + "1",
    "32 levels": "if 1 {" * 5000,
    "nested too deeply": "if 1 { } else " * 40 + "{ }",
    "512 operations": "s = 1" + " + 1" * 600,
    "8192 terms": many("s = 1" + " + 1" * 99, 50),
    "1024 statements": "s = 1\n" * 1100,
    "512 different names": many("s{} = 1", 600),
    "63 characters": "s" * 64 + " = 1",
    "limit is 12": f"s = sum({many('b[i{}]', 13, ' * ')})",
    "512 passes": "y[i] = 0\n" + "y[i] = sum(b[j] * y[j])\n" * 600,
    "too many arrays": many("v{}[i] = b[i]", 99) + "\ny[i] = " + many("v{}[0]", 99, " + "),
    "65536 operations": f"y[i] = {many('sum(A[0, b[k{}] + ', 11, '')}{'1 + ' * 99}1{'])' * 11}",
}


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_limits(sandbox, limit):
    assert limit in check(sandbox, HEADER + TOO_LARGE[limit], status=2).stderr


def test_statements_fuse_and_locals_need_no_memory(sandbox):
    text = check(sandbox, example("cg"), "--emit").stdout
    assert re.findall(r"kernel void (\w+)", text) == ["pass0", "pass1", "pass2", "pass3", "steer"]
    chain = "t[i] = 2 * b[i]\nk = alpha + 1\ny[i] = t[i] + k\ns = max(y[i] * t[i])"
    text = check(sandbox, HEADER + chain, "--emit").stdout
    assert text.count("kernel void pass") == 1 and "restrict t_" not in text


def test_json_and_usage(sandbox):
    good = json.loads(check(sandbox, example("sddmm"), "--json", "--emit").stdout)
    assert good["ok"] and good["passes"] == 1 and "kernel void" in good["opencl"]
    bad = json.loads(check(sandbox, HEADER + "y[i] = z", "--json", status=2).stdout)
    assert not bad["ok"] and (bad["error"]["line"], bad["error"]["column"]) == (7, 8)
    assert "cannot read" in sandbox.command("hcd", "check", sandbox.folder, status=2).stderr
    assert "usage" in sandbox.command("hcd", "check", status=2).stderr
    assert "does nothing" in sandbox.command("hcd", "check", "-", input="", status=2).stderr


def test_the_examples_and_the_manual_are_sound(sandbox):
    pages = "".join(path.read_text() for path in ROOT.glob("docs/sparse-*.md"))
    listed = re.findall(r"```hsp\n(.*?)```", pages, re.DOTALL)
    assert listed
    for source in listed + [path.read_text() for path in EXAMPLES.glob("*.hsp")]:
        assert ": ok" in check(sandbox, source).stdout
