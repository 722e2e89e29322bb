"""The MapReduce framework: its modes, types, inputs and helpers, against plain Python."""

import csv
import struct
from collections import Counter, defaultdict

import numpy as np
import pytest
from harness import Shared, refused
from harness.pairs import lines_of, pairs_of, random_text, random_words
from mapreduce_sites import everywhere


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return sorted(groups.items())


@everywhere()
def test_counting_words_by_lines(site, rng):
    source = """
        #pragma hcd key bytes
        #pragma hcd value uint64

        void map(hcd_emitter *out, hcd_bytes line) {
            hcd_bytes word;
            while (hcd_next_word(&line, &word))
                hcd_emit(out, word, 1);
        }

        ulong combine(ulong a, ulong b) { return a + b; }"""
    # Tables fill up many times within the long line.
    long_line = b" ".join(b"%x" % n for n in range(site.size // 100))
    text = random_text(rng, site.size) + b"\n" + long_line
    assert site.pairs(source, text) == sorted(Counter(text.split()).items())


WEIGHED = """
    #pragma hcd input rows int64
    #pragma hcd key int32
    #pragma hcd value int64
    #pragma hcd result int64[2]
    #pragma hcd param weights int64[]

    void map(hcd_emitter *out, hcd_row row) { hcd_emit(out, row.data[0], row.data[1]); }

    int compare(int a, int b) { return (int)(abs(a) % 10) - (int)(abs(b) % 10); }

    void reduce(hcd_emitter *out, int key, hcd_values values) {
        long sum = 0, value;
        for (uint i = 0; hcd_next_value(&values, &value); i++)
            sum += value * hcd_param(out, weights)[i % hcd_length(out, weights)];
        for (uint i = 0; i < abs(key) % 3; i++)
            hcd_yield(out, (hcd_result){{sum, values.count + i}});
    }"""


@everywhere("cpu", "streamed", "split", "gpu-streamed")
def test_reduce_gets_values_in_the_order_of_the_input_and_keys_in_the_users(site, rng):
    count = site.size // 32
    rows = rng.integers([-count // 20, -999], [count // 20, 999], (count, 2))
    rows[::9, 0] = 1
    weights = [3, -1, 4, 1, 5]
    expected = [
        (key, [sum(x * weights[at % 5] for at, x in enumerate(values)), len(values) + i])
        for key, values in sorted(grouped(rows.tolist()), key=lambda group: abs(group[0]) % 10)
        for i in range(abs(key) % 3)
    ]
    # Each form is converted: another type, the other order, and a view that goes backwards.
    first, second, third = np.array_split(rows, 3)
    backwards = Shared.of(third[::-1]).view(2 * len(third) - 2, third.shape, [-2, 1])
    inputs = first.astype(np.float32), np.asfortranarray(second), backwards
    assert site.pairs(WEIGHED, *inputs, weights=np.int8(weights)) == expected
    assert site.pairs(WEIGHED, rows[:0], weights=np.int8(weights)) == []
    with refused("bad_type", "inputs.1", "0.5 does not fit int64"):
        site.pairs(WEIGHED, rows[:9], np.array([[1, 0.5]]), weights=np.int8(weights))


@everywhere("cpu", "streamed")
def test_sizes_cut_one_input_into_many(site):
    text = np.frombuffer(b"one\ntwothree\nfour", np.uint8)
    keys = {"params": {"pattern": ""}, "device": site.device}
    result = site.client.run("mapreduce", app="grep", inputs=[text], sizes=[7, 0, 10], **keys)
    lines = [([0, 1], b"one"), ([0, 2], b"two"), ([2, 1], b"three"), ([2, 2], b"four")]
    assert pairs_of(result["outputs"]) == lines


@everywhere(but=["cpu", "split", "shaped", "mixed", "simulated", "gpu"])
def test_what_cannot_fit_the_device_is_named(site):
    with refused("out_of_memory", "one key has too many"):
        site.pairs(WEIGHED, np.ones((1 << 20, 2), np.int64), weights=np.int8([1]))
    with refused("out_of_memory", "a record is too long"):
        site.pairs("grep", b"x" * (9 << 20), pattern="y")


@everywhere()
def test_combine_needs_no_identity(site, rng):
    source = """
        #pragma hcd input records 12
        #pragma hcd key uint16[2]
        #pragma hcd value uint64
        #pragma hcd order descending

        void map(hcd_emitter *out, hcd_bytes record) {
            global const uchar *b = record.data;
            hcd_key key = {{b[0] | b[1] << 8, b[2] | b[3] << 8}};
            hcd_emit(out, key, as_ulong(vload8(0, b + 4)));
        }

        ulong combine(ulong a, ulong b) { return min(a, b); }"""
    eights = struct.pack("<HHQ", 1, 2, 8) * (site.size // 100 if site.size < 12000 else 1000)
    assert site.pairs(source, eights) == [([1, 2], 8)]

    # With the value by which a GPU's table marks an empty cell, and the ends of the range.
    records = np.zeros(site.size // 24, "2u2,u8")
    records["f0"] = rng.integers(0, [3, len(records) // 8], (len(records), 2))
    values = np.array([0, 8, 0xFFF7A5C31E9D4B62, 2**64 - 1], np.uint64)
    records["f1"] = rng.choice(values, len(records), p=[0.05, 0.05, 0.5, 0.4])
    groups = grouped(zip(map(tuple, records["f0"].tolist()), records["f1"].tolist(), strict=True))
    expected = [(list(key), min(values)) for key, values in reversed(groups)]
    assert site.pairs(source, records.tobytes()) == expected


@everywhere()
def test_floating_keys_are_ordered_and_narrow_sums_wrap(site, rng):
    source = """
        #pragma hcd input rows
        #pragma hcd key float32
        #pragma hcd value int16

        void map(hcd_emitter *out, hcd_row row) { hcd_emit(out, row.data[0], -12345); }
        short combine(short a, short b) { return a + b; }"""
    keys = np.float32([-np.inf, -1e30, -1, -1e-30, 0, 1e-30, 2, np.inf, np.nan])
    picks = rng.integers(0, len(keys), site.size // 16)
    x = keys[picks]
    x[::2] *= np.where((x[::2] == 0) | np.isnan(x[::2]), -1, 1)
    outputs = site.outputs(source, x)
    np.testing.assert_array_equal(outputs["keys"], keys)
    np.testing.assert_array_equal(outputs["values"], (np.bincount(picks) * -12345).astype(np.int16))


@everywhere()
def test_values_of_any_length_are_combined_and_reduced(site, rng):
    source = """
        #pragma hcd input lines ending ';'
        #pragma hcd key bytes
        #pragma hcd value bytes
        #pragma hcd param between bytes = "="

        void map(hcd_emitter *out, hcd_bytes line) {
            hcd_emit(out, hcd_slice(line, 0, 3), hcd_slice(line, 3, line.size));
        }

        hcd_bytes combine(hcd_bytes a, hcd_bytes b) { return hcd_compare(a, b) > 0 ? a : b; }

        void reduce(hcd_emitter *out, hcd_bytes key, hcd_values values) {
            hcd_bytes last = hcd_value_of(values, 0);
            hcd_bytes size = hcd_join(out, hcd_text(out, "size"), "", hcd_param(out, between));
            size = hcd_join(out, size, "", hcd_decimal(out, -(long)last.size));
            hcd_yield(out, hcd_join(out, last, ", ", size));
        }"""
    lines = [b"", *random_words(rng, site.size // 20)]
    lasts = [(key, max(values)) for key, values in grouped((x[:3], x[3:]) for x in lines)]
    expected = [(key, b"%s, size=%d" % (last, -len(last))) for key, last in lasts]
    assert site.pairs(source, b";".join(lines)) == expected


@pytest.mark.parametrize("mode", ["map", "group"])
@everywhere()
def test_pairs_without_a_reduce_are_sorted_stably(site, rng, mode):
    source = f"""
        #pragma hcd key bytes
        #pragma hcd value uint64[2]
        #pragma hcd mode {mode}

        void map(hcd_emitter *out, hcd_bytes line) {{
            hcd_value place = {{{{hcd_record_number(out), hcd_offset(out)}}}};
            hcd_emit(out, hcd_word(line, 1), place);
        }}"""
    text = random_text(rng, site.size)
    starts = [0, *(np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1).tolist()]
    groups = grouped(
        ((line.split() + [b""] * 2)[1], [n, starts[n]]) for n, line in enumerate(lines_of(text))
    )
    flat = [(key, value) for key, values in groups for value in values]
    assert site.pairs(source, text) == (groups if mode == "group" else flat)


# Helpers

HELPERS = """
    #pragma hcd key uint32
    #pragma hcd value bytes
    #pragma hcd order none
    #pragma hcd param helper bytes

    void emit_bits(hcd_emitter *out, bool is_number, long bits) {
        hcd_bytes text = is_number ? hcd_decimal(out, bits) : hcd_text(out, "no");
        hcd_emit(out, hcd_record_number(out), text);
    }

    void map(hcd_emitter *out, hcd_bytes line) {
        hcd_bytes helper = hcd_param(out, helper), field;
        long bits = 0;
        ulong natural = 0;
        double wide = 0;
        float narrow = 0;

        if (hcd_is(helper, "quoted"))
            while (hcd_next_quoted(&line, ',', &field))
                hcd_emit(out, hcd_record_number(out), field);
        else if (hcd_is(helper, "field"))
            hcd_emit(out, hcd_record_number(out), hcd_trim(hcd_field(line, ',', 2)));
        else if (hcd_is(helper, "find"))
            emit_bits(out, hcd_starts_with(line, "a"), hcd_find_byte(line, ','));
        else {
            bool is_number = hcd_is(helper, "long") ? hcd_parse_long(line, &bits)
                : hcd_is(helper, "ulong") ? hcd_parse_ulong(line, &natural)
                : hcd_is(helper, "double") ? hcd_parse_double(line, &wide)
                : hcd_parse_float(line, &narrow);
            emit_bits(out, is_number, bits | natural | as_long(wide) | as_uint(narrow));
        }
    }"""


def helped(site, helper, lines):
    pairs = site.pairs(HELPERS, "\n".join([*lines, ""]).encode(), helper=helper)
    return [[value.decode() for value in values] for _, values in grouped(pairs)]


@everywhere()
def test_fields(site, rng):
    cells = ["", "a", " b ", "a long cell of more than sixteen bytes", '"c,d"', '""', '"e ""f"""']
    lines = [",".join(rng.choice(cells, rng.integers(1, 6))) for _ in range(99)]
    rows = [[cell.replace('"', '""') for cell in row] or [""] for row in csv.reader(lines)]
    assert helped(site, "quoted", lines) == rows
    assert helped(site, "field", lines) == [[(x + ",,").split(",")[2].strip()] for x in lines]
    assert helped(site, "find", lines) == [
        [str(x.find(",")) if x[:1] == "a" else "no"] for x in lines
    ]


@everywhere()
def test_numbers(site, rng):
    def bits(helper, lines):
        return [None if x == "no" else int(x) % 2**64 for (x,) in helped(site, helper, lines)]

    junk = ["", " ", "-", "+", ".", "e5", "1e", "1 2", "1x", "0x10", "1.2.3", "--1", "1e+"]
    integers = [0, 7, -7, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64 - 1, 2**64, 10**30]
    for helper, least, end in ("long", -(2**63), 2**63), ("ulong", 0, 2**64):
        expected = [n % 2**64 if least <= n < end else None for n in integers]
        assert bits(helper, [f" {n:+} " for n in integers]) == expected
        assert bits(helper, [*junk, "1.0"]) == [None] * (len(junk) + 1)

    count = min(site.size // 100, 5000)
    numbers = (rng.normal(0, 1, count) * 10.0 ** rng.integers(-300, 300, count)).tolist()
    lines = [*map(repr, numbers), *(f"{x:.3f}" for x in rng.normal(0, 1e4, count)), "-0", ".5"]
    lines += ["5.", "1E3", "1e999", "1e-999", "0e999", "1" * 40, "0." + "0" * 40 + "1", "5e-324"]
    wide = np.array([float(line) for line in lines])
    assert bits("double", lines) == wide.view(np.uint64).tolist()
    assert bits("float", ["0.1", "-2.5e10"]) == np.float32([0.1, -2.5e10]).view(np.uint32).tolist()
    assert bits("double", junk) == [None] * len(junk)
