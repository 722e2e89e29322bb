"""Every routine of BLAS through hc-submit, and --verify against right and wrong results."""

import json

import numpy as np
import pytest
from calls import ROUTINES, Call
from harness.arrays import converted, named_type, to_inline
from mock_daemon import run_on_mock
from references import KEPT, OPERATIONS


def command_line(folder, args):
    """Saves the arrays. They are positional, in the order in which BLAS takes them."""
    words = []
    for name, value in args.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"{name}.npy", value)
        else:
            words.append(f"{name}={value}".replace("(", "").replace(")", ""))
    return words + [f"{name}.npy" for name, value in args.items() if isinstance(value, np.ndarray)]


def widest_type(op):
    return next(each for each in ("complex64", "float32") if each in OPERATIONS[op].types)


@pytest.mark.parametrize("op", ROUTINES)
def test_every_routine_runs_and_is_verified(submit, tmp_path, op, rng):
    for factors in {}, {}, {"alpha": 0, "beta": 1}, {"alpha": 0, "beta": 0}:
        call = Call(rng, widest_type(op), op, (5, 7, 2), **factors)
        words = command_line(tmp_path, call.arguments(call.args))
        assert "verified: every element" in submit(op, *words, "--verify").stderr


def right_outputs(op, args, dtype):
    outputs = {}
    for name, (exact, bound) in OPERATIONS[op].reference(**args).items():
        if name == "value":
            outputs[name] = exact.astype(complex if exact.dtype.kind == "c" else float)
            outputs[name] = exact.copy() if op == "iamax" else outputs[name]
        else:
            outputs[name] = np.where(bound == KEPT, args[name], exact.astype(dtype))
    if op[0] == "h" and OPERATIONS[op].family in ("ger", "syrk"):
        (output,) = outputs.values()
        output.imag[abs(output.imag) < 1e-12] = 0
    return outputs


def verify(sandbox, op, words, outputs):
    """hc-submit's exit status and message, when a mock daemon answers with those outputs."""

    def encoded(array):
        if array.ndim > 0:
            return to_inline(array)
        return [array.real.item(), array.imag.item()] if array.dtype.kind == "c" else array.item()

    result = {"id": 1, "outputs": {name: encoded(each) for name, each in outputs.items()}}
    return run_on_mock(sandbox, lambda *_: (result, []), "hc-submit", op, *words, "--verify")


@pytest.mark.parametrize("op", ROUTINES)
def test_verify_finds_any_wrong_element(sandbox, op, rng):
    call = Call(rng, widest_type(op), op, (3, 4, 2), plain=True)
    args = call.arguments(call.args)
    words, outputs = command_line(sandbox.folder, args), right_outputs(op, args, call.dtype)
    status, message = verify(sandbox, op, words, outputs)
    assert status == 0, message
    for output in outputs.values():
        for place in {0, output.size - 1, *rng.integers(output.size, size=2)}:
            right = output.flat[place]
            output.flat[place] = 7 if op == "iamax" or np.isnan(right) else right + 0.01
            status, message = verify(sandbox, op, words, outputs)
            assert status == 1 and "verification failed" in message, message
            output.flat[place] = right


@pytest.mark.parametrize("op", ["syr2k", "symm", "trsm"])
def test_large_results_are_verified_by_projection(submit, tmp_path, op, rng):
    call = Call(rng, "float32", op, (450, 430, 200), plain=True)
    words = command_line(tmp_path, call.arguments(call.args))
    assert "projection" in submit(op, *words, "--verify").stderr


def test_vectors_from_text_and_scalar_results(submit, daemon, tmp_path):
    (tmp_path / "x.csv").write_text("1,-7,2\n")
    (tmp_path / "y.csv").write_text("4\n5\n6.5\n")
    for op in "dot", "dsdot":
        assert submit(op, "x.csv", "y.csv").stdout.splitlines()[1:] == ["value: -18"]
    assert json.loads(submit("iamax", "x.csv", "--json").stdout)["outputs"] == {"value": 1}
    assert submit("asum", "y.csv", "-o", "-").stdout == "15.5\n"
    job = submit("iamax", "y.csv", "--detach").stdout.strip()
    daemon.hcd("wait", job, "-o", "index.npy", cwd=tmp_path)
    assert np.load("index.npy").dtype == np.int64 and np.load("index.npy")[()] == 2

    submit("swap", "x.csv", "y.csv", "--verify", "-o", "x=new-x.csv", "-o", "y=new-y.csv")
    assert (tmp_path / "new-x.csv").read_text() == "4,5,6.5\n"
    assert (tmp_path / "new-y.csv").read_text() == "1\n-7\n2\n"
    for words, message in [
        ("swap x.csv y.csv -o z.csv", "-o NAME=FILE"),
        ("dot x.csv y.csv x.csv", "one too many"),
        ("rotm x.csv y.csv param=1,2,3", "5 real numbers"),
        ("rot x.csv y.csv c=1 s=2j", '"2j"'),
        ("gbmv x.csv y.csv kl=0 ku=-1", '"-1"'),
    ]:
        assert message in submit(*words.split(), status=2).stderr


def test_several_named_outputs_change_only_in_place(submit, client):
    x, y = client.put(np.zeros(2), name="X"), client.put(np.ones(2), name="Y")
    submit("swap", "@X", "@Y", "--verify")
    assert not client.get(x).any()
    submit("swap", "@X", "@Y", "--verify", "--in-place")
    assert client.get(x).all() and not client.get(y).any()
    client.remove(x, y)


@pytest.mark.parametrize(("dtype", "saved"), [("float16", "float16"), ("bfloat16", "float32")])
def test_half_types(submit, client, tmp_path, dtype, saved):
    ref = client.put(converted([[3, 0.5]], named_type(dtype)), name="A")
    (tmp_path / "b.csv").write_text("1\n0.00048828125\n")
    np.save("single.npy", np.zeros((1, 1), np.float32))
    submit("gemm", "@A", "b.csv", "--verify", "-o", "c.npy")
    assert np.load("c.npy").dtype == saved and np.load("c.npy").tolist() == [[3]]
    submit("gemm", "@A", "b.csv", "single.npy", "--verify", "-o", "c.npy")
    assert np.load("c.npy").tolist() == [[3 + 2**-12]]
    assert submit("transpose", "@A", "-o", "-").stdout == "3\n0.5\n"
    client.remove(ref)


def test_ops_tells_of_required_parameters_and_values(daemon):
    assert "value" in daemon.hcd("ops", "nrm2").stdout.splitlines()[-1]
    lines = daemon.hcd("ops", "trsv").stdout.splitlines()
    assert next(line for line in lines if line.startswith("uplo")).split()[1] == "yes"
