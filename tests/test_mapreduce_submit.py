"""hc-submit mapreduce: each form of input and of output."""

import csv
import io
import json
import os
import threading
from collections import Counter

import msgpack
import numpy as np
import pytest
from harness import ROOT
from harness.arrays import from_inline
from harness.pairs import pairs_of, random_text

EXAMPLES = ROOT / "examples/mapreduce"

SCALED = """#pragma hcd input {form}
#pragma hcd key int32
#pragma hcd value float64[2]
#pragma hcd order none
#pragma hcd param scales float64[2]
#pragma hcd param shift int32 = 0

void map(hcd_emitter *out, hcd_record record) {{
    global const double *x = (global const double *)record.data;
    global const double *scales = hcd_param(out, scales);
    hcd_value scaled = {{{{x[0] * scales[0], x[1] * scales[1]}}}};
    hcd_emit(out, hcd_record_number(out) + hcd_param(out, shift), scaled);
}}
"""


@pytest.fixture
def submit(daemon, tmp_path):
    def run(*words, **options):
        return daemon.hc_submit("mapreduce", *words, cwd=tmp_path, text=False, **options)

    return run


def as_tsv(*texts):
    counts = Counter(word for text in texts for word in text.removeprefix(b"\xef\xbb\xbf").split())
    return b"".join(b"%s\t%d\n" % pair for pair in sorted(counts.items()))


def test_a_book(submit, tmp_path, test_data):
    book = test_data / "text/alice_utf8.txt"
    submit("wordcount", book, "-o", "counts.tsv")
    assert (tmp_path / "counts.tsv").read_bytes() == as_tsv(book.read_bytes())
    assert b"6018 keys" in submit("wordcount", book).stdout


def test_files_standard_input_a_pipe_and_a_named_array(daemon, submit, tmp_path, rng):
    texts = [b"\xef\xbb\xbf" + random_text(rng, 90000) + b'end\\"' for _ in range(5)]
    for name, text in ("a.log", texts[0]), ("b.csv", texts[1]), ("c", texts[2]), ("empty", b""):
        (tmp_path / name).write_bytes(text)
    daemon.hcd("put", tmp_path / "c", "--bytes", "--name", "book")
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[texts[3]], daemon=True)
    writer.start()
    inputs = "a.log", "b.csv", "empty", "@book", "pipe", "-"
    submit("wordcount", *inputs, "-o", "counts.tsv", input=texts[4])
    assert (tmp_path / "counts.tsv").read_bytes() == as_tsv(*texts)


def test_more_files_than_a_job_has_arrays(submit, tmp_path):
    texts = [b"\xef\xbb\xbfword%d all" % n if n % 7 else b"" for n in range(1000)]
    names = [f"{number}.txt" for number in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        (tmp_path / name).write_bytes(text)
    assert submit("wordcount", *names, "-o", "-").stdout == as_tsv(*texts)
    assert submit("grep", *names, "pattern=d999", "-o", "-").stdout == b"999\t1\tword999 all\n"
    assert b"cannot read lost.txt" in submit("wordcount", *names, "lost.txt", status=2).stderr


def test_every_format_holds_the_same_pairs(submit, tmp_path):
    names = [f"counts.{kind}" for kind in ("tsv", "csv", "npy", "msgpack", "json")]
    text = "b a,x b ü\n".encode()
    submit("wordcount", "-", *(w for n in [*names, "values=v.npy"] for w in ("-o", n)), input=text)
    pairs = [(b"a,x", 1), (b"b", 2), ("ü".encode(), 1)]
    tsv, table, npy, packed, spelled = (tmp_path / name for name in names)
    assert tsv.read_bytes() == as_tsv(text)
    assert table.read_text("utf-8-sig") == '"a,x",1\nb,2\nü,1\n'
    assert np.load(npy).tolist() == pairs
    outputs = msgpack.unpackb(packed.read_bytes())["outputs"]
    assert pairs_of({name: from_inline(array) for name, array in outputs.items()}) == pairs
    assert json.loads(spelled.read_text())["outputs"]["values"]["data"] == [1, 2, 1]
    assert np.load(tmp_path / "v.npy").tolist() == [1, 2, 1]
    assert submit("wordcount", "-", "-o", "-", input=text).stdout == as_tsv(text)


def test_no_words_make_empty_files(submit, tmp_path):
    submit("wordcount", "-", "-o", "none.tsv", "-o", "none.csv", "-o", "none.npy", input=b"")
    assert (tmp_path / "none.tsv").read_bytes() == (tmp_path / "none.csv").read_bytes() == b""
    assert np.load(tmp_path / "none.npy").shape == (0,)


def test_csv_keys_stay_text_in_a_spreadsheet(submit, tmp_path):
    run = ["=1+1", "+A1", "-2", "@SUM(A1)", '=HYPERLINK("x","y")', "'quoted", "#N/A"]
    changed = ["007", "1e5", "3/4", "1.50", "1,000", "12:30", "5%", "$5", "(801)", "1" * 16]
    changed += ["SEPT2", "1-Mar", "3pm", "2026-03-03T09:14", "true", "FALSE"]
    plain = ["word", "a=b", "42", "0", "x86", "March", "a;=1", 'say"so"', "MARK2"]
    submit("wordcount", "-", "-o", "keys.csv", input=" ".join(run + changed + plain).encode())
    text = (tmp_path / "keys.csv").read_text()
    cells = [key if key in plain else "'" + key for key in sorted(run + changed + plain)]
    assert list(csv.reader(io.StringIO(text))) == [[cell, "1"] for cell in cells]
    assert '"a;=1"' in text


def test_text_values_cannot_break_a_table(submit, tmp_path):
    submit("grep", "-", "pattern= ", "-o", "x.tsv", "-o", "x.csv", input=b"no\n =1\na\tb \rc\n")
    assert (tmp_path / "x.tsv").read_bytes() == b"0\t2\t =1\n0\t3\ta\\tb \\rc\n"
    assert (tmp_path / "x.csv").read_bytes() == b'0,2,\' =1\n0,3,"a\tb \rc"\n'


def test_a_group_is_a_line(submit, tmp_path):
    (tmp_path / "a").write_text("x y x")
    (tmp_path / "b").write_text("y z")
    done = submit("inverted-index", "a", "b", "-o", "-", "-o", "index.npy")
    assert done.stdout == b"x\t0\ny\t0\t1\nz\t1\n"
    assert np.load(tmp_path / "index.npy").tolist() == [(b"x", 0), (b"y", 0), (b"y", 1), (b"z", 1)]


@pytest.mark.parametrize("form", ["rows", pytest.param("records 16", marks=pytest.mark.full)])
def test_rows_records_and_side_arrays(submit, tmp_path, form):
    x = np.array([[1, 2.5], [3, 4]])
    (tmp_path / "scaled.cl").write_text(SCALED.format(form=form))
    (tmp_path / "scales.csv").write_text("2,-1\n")
    (tmp_path / "x.csv").write_text("first,second\n1,2.5\n3,4\n")
    np.save(tmp_path / "x.npy", x)
    x.tofile(tmp_path / "x.bin")
    for name in "x.npy", "x.csv" if form == "rows" else "x.bin":
        words = "scaled.cl", name, "scales=scales.csv", "shift=-1"
        assert submit(*words, "-o", "-", "-o", "y.npy").stdout == b"-1\t2\t-2.5\n0\t6\t-4\n"
        assert np.array_equal(np.load(tmp_path / "y.npy"), x * [2, -1])


def test_a_state_is_an_output(submit, tmp_path):
    (tmp_path / "points.csv").write_text("0,0,0\n0,2,0\n10,0,4\n")
    np.save(tmp_path / "start.npy", np.array([[1, 1, 1], [9, 1, 1]]))
    submit("kmeans", "points.csv", "centers=start.npy", "-o", "c.npy", "-o", "sizes=sizes.csv")
    assert np.load(tmp_path / "c.npy").tolist() == [[0, 1, 0], [10, 0, 4]]
    assert (tmp_path / "sizes.csv").read_text().split() == ["2", "1"]
    assert b"converged: 1" in submit("kmeans", "points.csv", "centers=start.npy").stdout


def test_the_web_log_example(submit):
    done = submit(EXAMPLES / "weblog.cl", EXAMPLES / "access.log", "-o", "-")
    assert done.stdout == b"/\t10240\n/logo.png\t20480\n/search\t4000\n"


def test_a_detached_job_outlasts_its_daemon_and_its_file(start_daemon, rng):
    daemon, text = start_daemon(), random_text(rng, 1 << 20)
    (daemon.folder / "book").write_bytes(text)
    daemon.hcd("drain", "cpu0")
    job = daemon.hc_submit("mapreduce", "wordcount", "book", "--detach").stdout.strip()
    (daemon.folder / "book").unlink()
    daemon.kill()
    daemon.start().hcd("resume", "cpu0")
    daemon.hcd("wait", job, "-o", "counts.tsv")
    assert (daemon.folder / "counts.tsv").read_bytes() == as_tsv(text)


def test_over_the_network(start_daemon, rng):
    daemon, text = start_daemon(scheme="tcp"), random_text(rng, 1 << 20)
    done = daemon.hc_submit("mapreduce", "wordcount", "-", "-o", "-", input=text, text=False)
    assert done.stdout == as_tsv(text)


def test_a_document_and_a_saved_job(daemon, submit, tmp_path):
    (tmp_path / "book.txt").write_text("b a b")
    document = {"op": "mapreduce", "args": {"app": "wordcount", "inputs": [{"file": "book.txt"}]}}
    (tmp_path / "job.json").write_text(json.dumps(document))
    submit("wordcount", "book.txt", "--save-job", "job.msgpack")
    for name in "job.json", "job.msgpack":
        assert daemon.hc_submit(tmp_path / name, "-o", "-").stdout == "a\t1\nb\t2\n"


def test_a_build_error_names_the_file_and_line(submit, tmp_path):
    source = (EXAMPLES / "weblog.cl").read_text()
    line = source[: source.index("a + b")].count("\n") + 1
    (tmp_path / "mine.cl").write_text(source.replace("a + b", "a + c"))
    done = submit("mine.cl", EXAMPLES / "access.log", "-o", "out.tsv", status=1)
    assert f"mine.cl:{line}:" in done.stderr.decode() and not (tmp_path / "out.tsv").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "source or app"),
        (["wordcount"], "one array or more"),
        (["count", "-"], "there are wordcount"),
        (["missing.cl", "-"], "missing.cl"),
        (["wordcount", "missing.txt"], "missing.txt"),
        (["wordcount", "."], "directory"),
        (["wordcount", "-", "case=lower"], 'no param "case"'),
        (["wordcount", "-", "-o", "counts.mtx"], "use .tsv"),
        (["wordcount", "-", "-o", "counts=x.npy"], 'no output "counts"'),
    ],
)
def test_bad_usage(submit, words, message):
    assert message in submit(*words, input=b"a", status=2).stderr.decode()
