"""Users' own kernels: their arguments, languages, pointers and faults."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from harness import RpcError, Shared, eventually, refused
from harness.machine import BUILD, ROOT
from harness.tree import LEFT, NODE_BYTES, RIGHT, SOURCE, Tree

EXAMPLES = ROOT / "examples/kernels"
TWICE = (EXAMPLES / "twice.cl").read_text()
FIT = (EXAMPLES / "fit.clcpp").read_text()


def value(dtype, number):
    return {"dtype": dtype, "value": number}


def inout(array, name="x"):
    return {"name": name, "mode": "inout", "array": array}


def out(dtype, *shape, name="y"):
    return {"name": name, "mode": "out", "dtype": dtype, "shape": shape}


def kernel(source, entry, size, *params, **keys):
    return {"source": source, "entry": entry, "global": size, "params": params, **keys}


def twice(x, n, **keys):
    return kernel(TWICE, "twice", [n], inout(x), value("int32", n)) | keys


def is_installed(tool):
    return any(shutil.which(tool + suffix) for suffix in ["", *(f"-{n}" for n in range(14, 41))])


def translate(target, program):
    done = subprocess.run([BUILD / "tests/translate", target], input=program, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


needs_clang = pytest.mark.skipif(not is_installed("clang"), reason="needs Clang")
needs_translator = pytest.mark.skipif(
    not (is_installed("clang") and is_installed("llvm-spirv")), reason="needs llvm-spirv"
)


# Arguments


def test_arrays_of_every_kind_are_updated(target, rng):
    x = rng.random(1000, np.float32)
    assert np.array_equal(target.run("kernel", **twice(x, 1000))["outputs"]["x"], 2 * x)

    shared = Shared.of(x)
    target.run("kernel", **twice(shared, 1000))
    target.run("kernel", **twice(shared.view(3, [10], [1]), 10))
    assert np.array_equal(shared.array, x * np.repeat([2, 4, 2], [3, 10, 987]))

    ref = target.client.put(x)
    target.run("scal", x=ref, alpha=3, keep=True)
    assert target.run("kernel", **twice(ref, 1000))["outputs"]["x"]["ref"] == ref.id
    assert target.run("asum", x=ref)["outputs"]["value"] == pytest.approx(6 * x.sum(), rel=1e-5)

    empty = np.zeros(0, np.float32)
    assert target.run("kernel", **twice(empty, 0))["outputs"]["x"].shape == (0,)


def test_values_local_memory_and_a_new_output(target, rng):
    source = """
        typedef struct { int a; float b; } pair;
        kernel void k(global const int *x, constant int *c, local int *room, short s, float3 v,
                      pair p, global int *y) {
            size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
            room[get_local_id(0)] = x[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            y[i] = room[GROUP - 1 - get_local_id(0)] + c[1] * s + (int)(v.z + p.b) + p.a;
        }"""
    x = rng.integers(0, 100, (3, 16), np.int32)
    pair = np.array([(7, 2.5)], "i4,f4").tobytes()
    arguments = kernel(
        source,
        "k",
        [16, 3],
        *({"array": x}, {"array": np.int32([0, 5])}, {"local": 32}, value("int16", -2)),
        *(value("float32", [0, 0, 0.5]), {"value": pair}, out("int32", 4, 16)),
        local=[8, 1],
        options="-DGROUP=8",
    )
    y = target.run("kernel", **arguments)["outputs"]["y"]
    assert np.array_equal(y[:3], x.reshape(3, 2, 8)[:, :, ::-1].reshape(3, 16))
    assert not y[3].any()


def test_a_required_group_size_is_used(client):
    source = """__attribute__((reqd_work_group_size(4, 1, 1)))
        kernel void k(global int *y) { y[get_global_id(0)] = get_local_size(0); }"""
    result = client.run("kernel", **kernel(source, "k", 8, out("int32", 8)))
    assert result["outputs"]["y"].tolist() == [4] * 8


X = np.ones(4, np.float32)
N = value("int32", 4)


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"entry": "thrice"}, "build_failed", "no kernel named thrice"),
        ({"source": None}, "bad_argument", "source must be"),
        ({"source": "a\0b"}, "bad_argument", "zero byte at offset 1"),
        ({"source": " " * (5 << 20)}, "too_large", "4.0 MiB"),
        ({"language": "spir-v"}, "bad_argument", "magic number"),
        ({"language": "binary"}, "build_failed", ""),
        ({"options": "-no-such-option"}, "build_failed", ""),
        ({"global": [1, 1, 1, 1]}, "bad_shape", "1 to 3 sizes"),
        ({"global": [1 << 40, 1 << 40]}, "bad_shape", "2^48"),
        ({"local": [3]}, "bad_shape", "3 does not divide"),
        ({"global": 1 << 20, "local": 1 << 20}, "no_device", "work-groups of at most"),
        ({"params": {"x": inout(X)}}, "bad_argument", "must be a list"),
        ({"params": [inout(X)]}, "bad_argument", "has 2 parameters, but params has 1"),
        ({"params": [N, N]}, "bad_argument", "float* x needs an array"),
        ({"params": [inout(X), 4]}, "bad_argument", "params.1"),
        ({"params": [inout(X), {"local": 4}]}, "bad_argument", "int n needs a value"),
        ({"params": [inout(X.astype(float)), N]}, "bad_type", "4 of float64"),
        ({"params": [inout(X), value("float32", 4)]}, "bad_type", "int n is given 1 of float32"),
        ({"params": [inout(X), value("int64", 4)]}, "bad_type", "int64"),
        ({"params": [inout(X), value("int32", 1 << 40)]}, "bad_type", "int32 cannot hold"),
        ({"params": [inout(X, None), N]}, "bad_argument", "name"),
        ({"params": [inout(X), inout(X)]}, "bad_argument", "two outputs are named x"),
        ({"params": [inout(X) | {"mode": "both"}, N]}, "bad_argument", "inout"),
        ({"params": [inout(7), N]}, "bad_argument", "must be an array"),
        ({"params": [inout(Shared.of(X).view(0, [2], [2])), N]}, "bad_shape", "no gaps"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_arguments_are_named(client, change, code, words):
    with refused(code, words):
        client.run("kernel", **twice(X, 4) | change)


def test_too_much_local_memory_is_refused(target):
    arguments = kernel(
        "kernel void k(local int *room) { room[0] = 1; }", "k", 1, {"local": 1 << 40}
    )
    with refused("too_large", "local memory"):
        target.run("kernel", **arguments)


def test_a_stored_kernel_outlasts_a_restart(start_daemon):
    daemon = start_daemon()
    daemon.command("hcd", "drain", "cpu0")
    stored = daemon.connect().submit("kernel", **twice(X, 4))
    daemon.restart()
    daemon.command("hcd", "resume", "cpu0")
    client = daemon.connect()
    assert client.output(client.call("wait", stored), "x").tolist() == [2] * 4


# Faults


@pytest.mark.usefixtures("default_mode")
def test_a_build_error_has_the_users_file_and_line(target):
    source = "#include <hcd/memory.cl>\nkernel void k(global float *x)\n{\n    x[0] = nothing;\n}\n"
    ref = target.client.put(X)
    with pytest.raises(RpcError) as caught:
        target.run("kernel", **kernel(source, "k", 1, inout(ref), file="my file.cl"))
    assert caught.value.code == "build_failed"
    assert "my file.cl:4:" in caught.value.message and "nothing" in caught.value.log
    assert np.array_equal(target.client.get(ref), X)


def test_a_build_error_quotes_the_line_that_matters(client):
    source = "kernel void k(global int *x) { int e = 0; e == 1;\n\nx[0] = y; }"
    with refused("build_failed", "errors.cl:3:"):
        client.run("kernel", **kernel(source, "k", 1, out("int32", 1), file="errors.cl"))
    source = "int absent(int); kernel void k(global int *x) { x[0] = absent(1); }"
    with refused("build_failed", "absent"):
        client.run("kernel", **kernel(source, "k", 1, out("int32", 1)))


def test_a_crash_fails_only_its_job(target, served, rng):
    if target.device["class"] == "dsp":
        pytest.skip("Oclgrind reports a stray write and goes on")
    source = "kernel void k(global float *x) { x[(get_global_id(0) + 1) << 42] = 1; }"
    a = rng.integers(0, 9, (64, 64)).astype(np.float32)
    with served[0].connect() as other:
        where = {"device": target.device["id"]}
        others = [other.start("gemm", a=a, b=a, **where) for _ in range(20)]
        innocent = other.start("kernel", **twice(X, 4), **where)
        with refused("kernel_failed"):
            target.run("kernel", **kernel(source, "k", 64, inout(X)))
        assert all(np.array_equal(other.result(each)["outputs"]["c"], a @ a) for each in others)
        assert other.result(innocent)["outputs"]["x"].tolist() == [2] * 4
    assert target.run("kernel", **twice(X, 4))["outputs"]["x"].tolist() == [2] * 4


def test_an_input_cannot_be_written(client):
    shared = Shared.of(X)
    with refused("kernel_failed"):
        client.run("kernel", **twice(X, 4) | {"params": [{"array": shared}, N]})
    assert np.array_equal(shared.array, X)


ENDLESS = kernel(
    "kernel void k(volatile global int *x) { for (x[0] = 1; x[0];) ; }", "k", 1, out("int32", 1)
)


def test_an_endless_kernel_ends_at_its_timeout(start_daemon):
    client = start_daemon(config="[daemon]\nuser_code_timeout = 1\n").connect()
    with refused("timeout"):
        client.run("kernel", **ENDLESS)
    assert client.run("kernel", **twice(X, 4), timeout=60)["outputs"]["x"].tolist() == [2] * 4


def test_others_finish_beside_an_endless_kernel_until_it_is_cancelled(daemon, client):
    flag = Shared([1], np.int32)
    endless = client.start("kernel", **ENDLESS | {"params": [inout(flag)]})
    eventually(lambda: flag.array[0], "the kernel to begin")
    with daemon.connect() as other:
        assert other.run("dot", x=X, y=X)["outputs"]["value"] == 4
        assert other.run("kernel", **twice(X, 4))["outputs"]["x"].tolist() == [2] * 4
        (running,) = other.call("jobs", {"state": "running"})
        other.call("cancel", running["id"])
    with refused("cancelled"):
        client.result(endless)


# Languages


@pytest.fixture
def default_mode(target):
    if not target.device["is_default_mode"]:
        pytest.skip("the memory mode makes no difference to a build")


def check_fit(target, rng, **program):
    times = np.linspace(-1, 1, 9, dtype=np.float32)
    samples = rng.random((5, 9), np.float32)
    params = {"array": times}, {"array": samples}, value("int32", 9), out("float32", 5, 3)
    result = target.run("kernel", **kernel(None, "fit", 5, *params) | program)
    expected = np.polynomial.polynomial.polyfit(times, samples.T, 2).T
    np.testing.assert_allclose(result["outputs"]["y"], expected, atol=1e-5)


@needs_clang
@pytest.mark.usefixtures("default_mode")
def test_cxx_with_the_class_templates(target, rng):
    if target.device["class"] == "dsp":
        with refused("build_failed", "generic pointers that classes need"):
            check_fit(target, rng, source=FIT, file="fit.clcpp")
    else:
        check_fit(target, rng, source=FIT, file="fit.clcpp")


@needs_translator
@pytest.mark.usefixtures("default_mode")
def test_spirv(target, rng):
    arguments = twice(X, 4, source=translate("spir-v", TWICE.encode()))
    assert target.run("kernel", **arguments)["outputs"]["x"].tolist() == [2] * 4

    program = translate("spir-v", BUILT_INS.encode() + b"int first(int *any) { return *any; }")
    if target.device["class"] == "dsp":
        with refused("build_failed", "generic pointers"):
            check_built_ins(target, source=program)
    else:
        check_built_ins(target, source=program)
        check_fit(target, rng, source=translate("spir-v", FIT.encode()))


BUILT_INS = """
    constant float halves[2] = {0.5f, 1.5f};
    kernel void k(global const float *x, constant float *c, local float *room, global float *y) {
        float whole, own[2];
        vstore2(vload2(0, x) + vload2(0, c), 0, own);
        room[get_local_id(0)] = fract(own[0], &whole) + halves[get_local_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        vstore4((float4)(vload2(0, room), whole, sqrt(own[1])), 0, y);
    }"""


def check_built_ins(target, **program):
    params = {"array": np.float32([2, 9])}, {"array": np.float32([0.25, 7])}, {"local": 8}
    arguments = kernel(None, "k", 2, *params, out("float32", 4), local=2) | program
    assert target.run("kernel", **arguments)["outputs"]["y"].tolist() == [0.75, 1.75, 2, 4]


@needs_clang
@pytest.mark.usefixtures("default_mode")
def test_cxx_reaches_built_ins_in_every_address_space(target):
    check_built_ins(target, source=BUILT_INS, language="c++")


@needs_clang
def test_cxx_moves_and_the_rest_of_the_header(client, rng):
    source = """
        #include <hcd/matrix.cl>
        struct ticket {
            int number;
            ticket(int n) : number(n) {}
            ticket(const ticket &) = delete;
            ticket(ticket &&other) : number(other.number) { other.number = -1; }
        };
        kernel void k(global const float *x, global float *y) {
            using square = hcd::matrix<float, 3, 3>;
            auto a = square::load(x);
            auto v = hcd::vector<float, 3>::load(x + 9);
            (2.0f * a - square::identity()).store(y);
            (hcd::cross(a * v, v) / v.norm()).store(y + 9);
            ticket first(7), second(hcd::move(first));
            y[12] = first.number, y[13] = second.number;
        }"""
    x = rng.random(12, np.float32)
    a, v = x[:9].reshape(3, 3), x[9:]
    arguments = kernel(source, "k", 1, {"array": x}, out("float32", 14), language="c++")
    expected = [*(2 * a - np.eye(3)).flat, *np.cross(a @ v, v) / np.linalg.norm(v), -1, 7]
    np.testing.assert_allclose(
        client.run("kernel", **arguments)["outputs"]["y"], expected, atol=1e-5
    )


@needs_clang
def test_a_cxx_error_has_the_users_file_and_line(client):
    source = "#include <hcd/matrix.cl>\n\nkernel void k() { hcd::tensor<int> t; }\n"
    with refused("build_failed", "mine.clcpp:3:", "tensor"):
        client.run("kernel", **kernel(source, "k", 1, file="mine.clcpp"))


@needs_translator
def test_damaged_spirv_fails_its_job(client):
    with refused("build_failed"):
        client.run("kernel", **twice(X, 4, source=translate("spir-v", TWICE.encode())[:99]))


@needs_translator
@pytest.mark.parametrize("through_spirv", [False, True])
@pytest.mark.parametrize("source", [FIT, SOURCE, BUILT_INS], ids=["fit", "tree", "built-ins"])
def test_translations_for_nvidia_leave_nothing_unresolved(source, through_spirv):
    program = source.encode()
    ptx = translate("ptx", translate("spir-v", program) if through_spirv else program)
    assert ptx.count(b".entry ") == 1 and b".extern" not in ptx
    if shutil.which("ptxas"):
        command = ["ptxas", "-arch=sm_90", "-o", "/dev/null", "-"]
        subprocess.run(command, input=ptx, check=True)


@pytest.mark.parametrize(("program", "tool"), [(b"int x;", "clang"), (b"\3\2#\7", "llvm-spirv")])
def test_a_missing_tool_is_named(program, tool, sandbox):
    done = sandbox.command(
        BUILD / "tests/translate", "spir", input=program.decode(), env={"PATH": "/none"}, status=1
    )
    assert f"{tool}, which would translate it, is not installed" in done.stderr


# Pointers


def search(target, tree, keys, **changes):
    arguments = tree.search(tree.shared, keys, np.zeros_like(keys), len(keys)) | changes
    return target.run("kernel", **arguments)["outputs"]["values"]


def test_a_kernel_follows_its_clients_pointers(target, rng):
    tree = Tree(rng, 8)
    keys = np.arange(-2, tree.limit + 2)
    assert np.array_equal(search(target, tree, keys), tree.values_of(keys))


@needs_clang
@pytest.mark.usefixtures("default_mode")
def test_cxx_follows_pointers_too(target, rng):
    tree = Tree(rng, 4)
    keys = np.arange(tree.limit)
    assert np.array_equal(search(target, tree, keys, language="c++"), tree.values_of(keys))


@pytest.mark.parametrize(
    ("offset", "words"),
    [
        (-NODE_BYTES, "outside"),
        (15 * NODE_BYTES - 8, "outside"),
        (1 << 46, "outside"),
        (4, "aligned"),
    ],
)
def test_a_stray_pointer_is_named(target, rng, offset, words):
    tree = Tree(rng, 4)
    tree.nodes[:, [LEFT, RIGHT]] = tree.address + offset
    with refused("bad_index", hex(tree.address + offset), words):
        search(target, tree, np.arange(8))


def test_pointers_lead_from_one_array_into_another(target, rng):
    source = """
        #include <hcd/memory.cl>
        kernel void k(HCD_SHARED, global const hcd_pointer *pointers,
                      global void *a, global void *b) {
            hcd_memory memory = HCD_MEMORY;
            *hcd_write(&memory, int, pointers[get_global_id(0)]) += get_global_id(0);
        }"""
    a, b = Shared([8], np.int32), Shared([8], np.int32)
    places = rng.permutation([each.array.ctypes.data + 4 * i for each in (a, b) for i in range(8)])

    def run(mode):
        arrays = [inout(a, "a"), inout(b, "b") | {"mode": mode}]
        params = [each | {"address": each["array"].array.ctypes.data} for each in arrays]
        target.run("kernel", **kernel(source, "k", 16, {"array": places}, *params))

    run("inout")
    for each in a, b:
        assert np.array_equal(places[each.array], each.array.ctypes.data + 4 * np.arange(8))
    with refused("bad_index", "may only read"):
        run("in")
    with refused("bad_argument", "arrays with an address"):
        target.run("kernel", **kernel(source, "k", 1, *[{"array": places}] * 3))


# Examples


def test_the_tree_example(daemon):
    done = daemon.command(BUILD / "examples/tree", EXAMPLES / "tree.cl")
    assert done.stdout == "found 10000 of 20000 keys\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("twice", [2, 4, 6]), pytest.param("fit", [0, 0, 1, 3, 2, 0], marks=needs_clang)],
)
def test_the_job_documents(daemon, name, expected):
    daemon.command("hc-submit", EXAMPLES / f"{name}.json", "-o", "result.json")
    (output,) = json.loads((daemon.folder / "result.json").read_text())["outputs"].values()
    np.testing.assert_allclose(np.ravel(output["data"]), expected, atol=1e-5)
