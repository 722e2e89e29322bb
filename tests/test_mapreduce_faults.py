"""MapReduce programs and jobs that are wrong: what they are told, and that nobody else suffers."""

from collections import Counter

import numpy as np
import pytest
from harness import RpcError, eventually, refused
from harness.pairs import as_array, fetch, pairs_of, random_text
from mapreduce_sites import everywhere

TYPES = "#pragma hcd key uint32\n#pragma hcd value uint32\n"
MAP = "void map(hcd_emitter *out, hcd_bytes line) { hcd_emit(out, line.size, 1); }\n"
COMBINE = "uint combine(uint a, uint b) { return a + b; }\n"
TEXT = as_array(b"one\ntwo\nthree\n")

# Each call of `tick` gives another number, since the program writes where it should only read.
TICK = """
    #pragma hcd param clock uint32[1] = 0
    #pragma hcd param fault bytes
    uint tick(hcd_emitter *out, constant char *fault) {
        bool is_due = hcd_is(hcd_param(out, fault), fault);
        return is_due ? 1 + atomic_inc((global uint *)(size_t)hcd_param(out, clock)) : 0;
    }"""
FAULTY = f"""{TYPES}{TICK}
    #pragma hcd order none

    void map(hcd_emitter *out, hcd_bytes line) {{
        volatile global uint *word = (global uint *)(size_t)hcd_param(out, clock);

        if (tick(out, "crash"))
            word[1L << 44] = 1;
        if (tick(out, "endless"))
            while (*word)
                ;
        if (line.size == 5 && tick(out, "fail"))
            hcd_fail(out, "three is too many");
        if (tick(out, "scratch"))
            hcd_new(out, 2000);
        if (tick(out, "yield"))
            hcd_yield(out, 1);
        if (tick(out, "fewer") > 3)
            return;
        for (uint i = tick(out, "more") > 3 ? 100000 : 1; i > 0; i--)
            hcd_emit(out, line.size + tick(out, "key"), tick(out, "value"));
    }}"""
SOUND = [(3, 0), (3, 0), (5, 0)]


def faulty(fault, **keys):
    return {"source": FAULTY, "inputs": [TEXT], "params": {"fault": fault}, **keys}


@everywhere("cpu")
def test_a_build_error_has_the_users_file_and_line(site):
    source = "\ufeff" + TYPES + MAP + "\r\nuint combine(uint a, uint b) { return nothing; }\n"
    with pytest.raises(RpcError) as caught:
        site.client.run(
            "mapreduce", source=source, file="my sum.cl", inputs=[TEXT], device=site.device
        )
    assert caught.value.code == "build_failed"
    assert "my sum.cl:5:" in caught.value.message and "nothing" in caught.value.message
    assert "my sum.cl:5:" in caught.value.log


@everywhere()
def test_a_function_of_the_wrong_type_is_blamed_on_its_own_line(site):
    with refused("build_failed", "source.cl:4:", "combine"):
        site.pairs(TYPES + MAP + COMBINE.replace("uint", "float"), TEXT)


@everywhere("cpu", but=["split", "mixed", "simulated"])
def test_a_map_that_emits_differently_the_second_time_fails(site):
    for fault in "fewer", "more", "key", "value":
        with refused("program_failed", "source.cl: map emitted differently the second time"):
            site.pairs(FAULTY, TEXT, fault=fault)
    assert site.pairs(FAULTY, TEXT, fault="") == SOUND


@everywhere(but=["simulated"])
def test_so_does_one_that_combines_and_so_does_a_reduce(site):
    source = f"""{TYPES}{TICK}{COMBINE}
        void map(hcd_emitter *out, hcd_bytes line) {{
            hcd_emit(out, line.size, 1 + tick(out, "map"));
        }}
        void reduce(hcd_emitter *out, uint key, hcd_values values) {{
            hcd_yield(out, hcd_value_of(values, 0) + tick(out, "reduce"));
        }}"""
    for function in "map", "reduce":
        with refused("program_failed", f"{function} emitted differently the second time"):
            site.pairs(source, TEXT, fault=function)
    assert site.pairs(source, TEXT, fault="") == [(3, 2), (5, 1)]


@everywhere(but=["simulated"])
def test_every_record_of_a_small_input_is_rehearsed(site):
    source = f"""{TYPES}{TICK}{COMBINE}
        void map(hcd_emitter *out, hcd_bytes line) {{
            hcd_emit(out, 0, line.size > 1 ? tick(out, "late") : 1);
        }}"""
    text = as_array(b"a\n" * 15000 + b"b" * 5000 + b"\n" + b"a\n" * 5000)
    with refused("program_failed", "map emitted differently the second time"):
        site.pairs(source, text, fault="late")
    assert site.pairs(source, text, fault="") == [(0, 20000)]


@everywhere()
def test_a_compare_that_is_no_order_fails(site):
    text = b"".join(b"x" * n + b"\n" for n in range(99))
    with refused("program_failed", "compare is no consistent order"):
        site.pairs(TYPES + MAP + "int compare(uint a, uint b) { return -1; }", text)


@everywhere("cpu")
def test_a_failure_says_where(site):
    with refused("program_failed", "three is too many (in map at byte 8 of input 1)"):
        site.pairs(FAULTY, b"a", TEXT, fault="fail")
    with refused("program_failed", "#pragma hcd scratch"):
        site.pairs(FAULTY, TEXT, fault="scratch")
    with refused("program_failed", "hcd_yield is for reduce"):
        site.pairs(FAULTY, TEXT, fault="yield")


@pytest.fixture
def bystander(daemon, rng):
    """Starts another client's jobs, and returns what checks their results."""
    text, a = random_text(rng, 50000), rng.random(99)

    def start():
        words = other.start("mapreduce", app="wordcount", inputs=[as_array(text)])
        sound = other.start("mapreduce", **faulty(""))
        product = other.start("dot", x=a, y=a)

        def check():
            counts = sorted(Counter(text.split()).items())
            assert pairs_of(fetch(other, other.result(words))) == counts
            assert pairs_of(other.result(sound)["outputs"]) == SOUND
            assert other.result(product)["outputs"]["value"] == pytest.approx(a @ a)

        return check

    with daemon.connect() as other:
        yield start


def test_a_crash_fails_only_its_job(client, bystander):
    check = bystander()
    with refused("kernel_failed"):
        client.run("mapreduce", **faulty("crash"))
    check()
    assert pairs_of(client.run("mapreduce", **faulty(""))["outputs"]) == SOUND


def test_an_endless_map_ends_at_its_timeout(start_daemon):
    client = start_daemon(config="[daemon]\nuser_code_timeout = 1\n").connect()
    assert pairs_of(client.run("mapreduce", **faulty("", timeout=99))["outputs"]) == SOUND
    with refused("timeout"):
        client.run("mapreduce", **faulty("endless"))
    assert pairs_of(client.run("mapreduce", **faulty("", timeout=99))["outputs"]) == SOUND


def test_others_finish_beside_an_endless_map_until_it_is_cancelled(client, bystander):
    client.run("mapreduce", **faulty(""))
    endless = client.start("mapreduce", **faulty("endless", timeout=100))
    (running,) = eventually(lambda: client.call("jobs", {"state": "running"}))
    bystander()()
    assert client.call("job", running["id"])["state"] == "running"
    client.call("cancel", running["id"])
    with refused("cancelled"):
        client.result(endless)


@pytest.mark.full
def test_endless_rounds_end_at_the_timeout(client):
    source = TYPES + MAP + COMBINE + "bool iterate(hcd_emitter *o, hcd_pairs p) { return true; }"
    with refused("timeout"):
        client.run("mapreduce", source=source, inputs=[TEXT], timeout=10)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (MAP, "the keys need a type"),
        (TYPES, "no function map"),
        (TYPES + "#if 0\n" + MAP + "#endif\n// " + MAP, "no function map"),
        (TYPES + "#pragma hcd key bytes\n", "mine.cl:3: a second #pragma hcd key"),
        ("\n#pragma hcd key string\n", "mine.cl:2: expected a type"),
        ("#pragma hcd keys bytes\n", "mine.cl:1: expected key, value"),
        ("#pragma hcd key uint8[4\n", 'expected "]"'),
        ("#pragma hcd input records 0\n", "a number from 1"),
        (TYPES + "#pragma hcd mode reduce\n" + MAP, "mine.cl:3: mode reduce needs"),
        (TYPES + "#pragma hcd mode map\n" + MAP + COMBINE, "mine.cl:3: mode map takes no"),
        (TYPES + "#pragma hcd mode group distinct\n" + MAP + COMBINE, "distinct does not go"),
        (TYPES + "#pragma hcd order none\n" + MAP + COMBINE, "order none is for"),
        (TYPES + "#pragma hcd state x int32\n" + MAP, "mine.cl:3: a state needs"),
        (TYPES + "#pragma hcd param x int32[n] = 0\n" + MAP, "mine.cl:3: [n]: n is no integer"),
        (TYPES + MAP + "\0", "NUL"),
    ],
    ids=lambda each: "" if "\n" in each else each,
)
def test_a_faulty_declaration_is_named(client, source, words):
    with refused("bad_program", "mine.cl", words):
        client.run("mapreduce", source=source, file="mine.cl", inputs=[TEXT])


POINTS = np.ones((9, 2))
RECORDS = TYPES + "#pragma hcd input records 4\n" + MAP


@pytest.mark.parametrize(
    ("program", "inputs", "params", "code", "words"),
    [
        ("wc", [TEXT], {}, "bad_argument", "there are wordcount, grep"),
        ("wordcount", [], {}, "bad_argument", "one array or more"),
        ("wordcount", [TEXT, POINTS], {}, "bad_type", "inputs.1: wordcount reads text"),
        ("wordcount", [TEXT], {"n": 1}, "bad_argument", 'no param "n"; it takes none'),
        ("grep", [TEXT], {}, "bad_argument", "needs the param pattern"),
        ("grep", [TEXT], {"pattern": 1}, "bad_argument", "params.pattern: it takes a string"),
        ("kmeans", [POINTS], {"k": -1}, "bad_argument", "params.k: -1 does not fit uint32"),
        ("kmeans", [POINTS], {"k": "two"}, "bad_argument", '"two" is not a number'),
        ("kmeans", [POINTS], {"k": 0}, "bad_shape", "must be at least 1"),
        ("kmeans", [POINTS], {"k": 2, "centers": POINTS}, "bad_shape", "params.centers"),
        ("kmeans", [POINTS, POINTS.T], {"k": 2}, "bad_shape", "it has 9 columns"),
        ("kmeans", [POINTS + 0j], {"k": 2}, "bad_type", "rows cannot be complex128"),
        ("linear-regression", [np.ones((9, 99))], {}, "too_large", "16.0 KiB is the most"),
        (RECORDS, [TEXT], {}, "bad_shape", "14 bytes are no whole number of records of 4"),
    ],
    ids=lambda each: each if isinstance(each, str) and "\n" not in each else "",
)
def test_a_faulty_job_is_named(client, program, inputs, params, code, words):
    kind = "source" if "\n" in program else "app"
    with refused(code, words):
        client.run("mapreduce", **{kind: program}, inputs=inputs, params=params)


@pytest.mark.parametrize(
    ("sizes", "code", "words"),
    [
        (14, "bad_argument", "must be a list"),
        ([4, 4], "bad_shape", "add up to 8, and the input has 14"),
        ([4, 11], "bad_shape", "sizes.1 must be from 0 to the 10 left"),
        ([-1, 15], "bad_shape", "sizes.0"),
    ],
)
def test_sizes_must_cover_the_input(client, sizes, code, words):
    with refused(code, words):
        client.run("mapreduce", app="wordcount", inputs=[TEXT], sizes=sizes)
