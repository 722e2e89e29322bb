"""The file formats against NumPy, SciPy and Python's own JSON, through tests/tools/convert.c."""

import io
import json
import os
import subprocess
from pathlib import Path

import msgpack
import numpy as np
import pytest
import scipy.io
import scipy.sparse

BUILD = Path(os.environ.get("HCD_BUILD", Path(__file__).parent.parent / "build")).resolve()
DATA = os.environ.get("HCD_TEST_DATA")
PUBLIC_FILES = sorted(p for p in Path(DATA).rglob("*") if p.is_file()) if DATA else []
DTYPES = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]
WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64, "c": np.complex128}
DELIMITERS = {".csv": ",", ".tsv": "\t"}


def run(*arguments, stdin=b""):
    command = [BUILD / "tests" / "convert", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=120, check=False)


def convert(*arguments, stdin=b""):
    result = run(*arguments, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, stdin=b""):
    result = run(*arguments, stdin=stdin)
    assert result.returncode == 2, result.stderr
    assert result.stderr.startswith(b"bad_file: ")
    return result.stderr.decode()


def read(path, *dtype, stdin=b""):
    """The array that hcd finds in a file."""
    convert(path, "read.npy", *dtype, stdin=stdin)
    return np.load("read.npy")


def read_with_scipy(source):
    matrix = scipy.io.mmread(source)
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def sample(dtype, shape):
    """Random bits, led by the type's special values. NaNs have no payload."""
    dtype = np.dtype(dtype)
    generator = np.random.default_rng(1)
    if dtype.kind == "b":
        return np.asarray(generator.integers(0, 2, shape), dtype)
    array = np.frombuffer(generator.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).copy()
    parts = array.view(array.real.dtype)
    if dtype.kind in "iu":
        special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    else:
        limits = np.finfo(dtype)
        special = [-0.0, np.inf, -np.inf, np.nan, -np.nan, -0.0, limits.max, limits.tiny]
        parts[np.isnan(parts)] = np.nan
    parts[: len(special)] = np.array(special, parts.dtype)[: parts.size]
    return array.reshape(shape)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("version", "order", "endian"), [(1, "C", ">"), (2, "F", "<"), (3, "F", ">")]
)
def test_npy_forms(dtype, version, order, endian):
    array = sample(dtype, (3, 4, 5))
    stored = array.astype(array.dtype.newbyteorder(endian), order=order)
    with open("a.npy", "wb") as stream:
        np.lib.format.write_array(stream, stored, version=(version, 0))
    assert_same_bits(read("a.npy"), array)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (3, 0), (2, 1, 2, 1, 2, 1, 2, 3)])
def test_npy_shapes(shape):
    np.save("a.npy", sample("float32", shape))
    assert_same_bits(read("a.npy"), sample("float32", shape))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(2, [("a", "i4"), ("b", "f4")]), "structured"),
        (np.array([None, 1]), "Python objects"),
        (np.array(["text"]), "strings"),
        (np.array([b"text"]), "strings"),
        (np.zeros(2, "datetime64[s]"), "dates"),
        (np.zeros(2, np.longdouble), "unsupported"),
        (np.zeros((1,) * 9), "more than 8 dimensions"),
    ],
)
def test_npy_refusals(array, cause):
    np.save("a.npy", array)
    message = refusal("a.npy", "b.npy")
    assert "a.npy: byte " in message
    assert cause in message
    assert not Path("b.npy").exists()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".mtx"])
def test_written_text_reads_back(dtype, suffix):
    array = sample(dtype, (100, 70))
    np.save("a.npy", array)
    convert("a.npy", "a" + suffix)
    assert_same_bits(read("a" + suffix, dtype), array)
    if suffix == ".mtx":
        theirs = read_with_scipy("a.mtx")
    else:
        theirs = np.loadtxt("a" + suffix, WIDEST[array.dtype.kind], delimiter=DELIMITERS[suffix])
    assert_same_bits(theirs.astype(dtype), array)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64", "complex128"])
@pytest.mark.parametrize("suffix", [".csv", ".mtx"])
def test_wide_types_need_no_hint(dtype, suffix):
    np.save("a.npy", sample(dtype, (9, 7)))
    convert("a.npy", "a" + suffix)
    assert_same_bits(read("a" + suffix), sample(dtype, (9, 7)))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("suffix", DELIMITERS)
def test_savetxt(dtype, suffix):
    array = sample(dtype, (30, 20))
    np.savetxt("a" + suffix, array, delimiter=DELIMITERS[suffix], header="made by NumPy")
    np.testing.assert_array_equal(read("a" + suffix).view(float), array.view(float))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_matrix])
@pytest.mark.parametrize("field", ["real", "integer", "complex"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_mmwrite(layout, field, symmetry):
    real, imaginary = np.random.default_rng(2).integers(-3, 4, (2, 6, 6))
    a = {"real": real / 4, "integer": real, "complex": real + 1j * imaginary}[field]
    mirror = {"general": 0, "symmetric": a.T, "skew-symmetric": -a.T, "hermitian": a.conj().T}
    matrix = a + mirror[symmetry]
    scipy.io.mmwrite("a.mtx", layout(matrix), field=field, symmetry=symmetry)
    try:
        read_with_scipy("a.mtx")
    except IndexError:
        # Some versions wrongly list the diagonal of a complex skew-symmetric array.
        assert "more than the 15 entries" in refusal("a.mtx", "a.npy")
        return
    ours = read("a.mtx")
    assert ours.dtype == (complex if field == "complex" else float)
    np.testing.assert_array_equal(ours, matrix)


@pytest.mark.parametrize("suffix", [".npy", ".mtx", ".csv"])
def test_pipes(suffix):
    array = sample("int64", (300, 40))
    np.save("a.npy", array)
    convert("a.npy", "b" + suffix)
    content = Path("b" + suffix).read_bytes()
    assert_same_bits(read("/dev/stdin", stdin=content), array)
    assert "/dev/stdin:" in refusal("/dev/stdin", "c.npy", stdin=content[:-100])
    assert "/dev/stdin:" in refusal("/dev/stdin", "c.npy", stdin=content + b"1\n")


def test_standard_output_gets_csv():
    np.save("a.npy", np.array([0.5, 2]))
    assert convert("a.npy", "/dev/stdout") == b"0.5\n2\n"


def test_a_locale_with_decimal_commas(tmp_path, monkeypatch):
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("the sources of locales are not installed")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    monkeypatch.setenv("LC_ALL", "de_DE")
    text = b"0.5,0.30000000000000004,1.5e+300\n"
    assert convert("/dev/stdin", "/dev/stdout", stdin=text) == text
    assert convert("--pack", "/dev/stdin", stdin=b"0.5") == msgpack.packb(0.5)
    assert to_json(0.5) == 0.5


@pytest.mark.skipif(not DATA, reason="HCD_TEST_DATA is not set")
@pytest.mark.parametrize("path", PUBLIC_FILES, ids=lambda path: path.name)
def test_public_file(path):
    if path.suffix == ".mtx":
        # SciPy insists on an exact banner, and on no blank lines among the comments.
        lines = [line for line in path.read_bytes().lower().splitlines() if line.strip()]
        banner = b" ".join([b"%%MatrixMarket", *lines[0].split()[1:]])
        expected = read_with_scipy(io.BytesIO(b"\n".join([banner, *lines[1:]])))
        np.testing.assert_array_equal(read(path), expected)
    elif path.suffix == ".npy" and not np.load(path).dtype.names:
        expected = np.load(path)
        assert_same_bits(read(path), expected.astype(expected.dtype.newbyteorder("<")))
    else:
        assert path.name in refusal(path, "a.npy")


def to_json(value):
    text = convert("--print", "/dev/stdin", stdin=msgpack.packb(value))
    return json.loads(text, parse_constant=pytest.fail)


def test_json_round_trip():
    floats = [x for x in sample("float64", 2000).tolist() if np.isfinite(x)]
    value = {"z": [None, True, False, -(2**63), 1.0, {}], 'q"\\': "é\n\0\x85😀", "a": floats}
    text = "\ufeff" + json.dumps(value, ensure_ascii=False)
    assert convert("--pack", "/dev/stdin", stdin=text.encode()) == msgpack.packb(value)
    assert repr(to_json(value)) == repr(value)


def test_values_that_json_lacks():
    value = {1: [np.inf, -np.inf, np.nan, 2**64 - 1], "data": b"\1\2"}
    assert to_json(value) == {"1": ["inf", "-inf", "nan", 2**64 - 1], "data": [1, 2]}
    assert convert("--print", "/dev/stdin", stdin=b"\xa3a\xff\xc3") == b'"a\\ufffd\\ufffd"\n'


@pytest.mark.parametrize("dtype", DTYPES)
def test_inline_arrays_print_as_numbers(dtype):
    array = sample(dtype, (20, 3))
    inline = {"data": array.tobytes(), "dtype": dtype, "shape": [3, 20], "order": "F"}
    printed = to_json({"outputs": {"c": inline}})["outputs"]["c"]
    assert {**printed, "data": inline["data"]} == inline
    numbers = np.array(printed["data"], object).astype(array.real.dtype)
    assert numbers.shape == ((60, 2) if array.dtype.kind == "c" else (60,))
    np.testing.assert_array_equal(numbers.ravel(), array.view(array.real.dtype).ravel())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"a": 1,\n "a": 2}', "a.json:2:4: duplicate object key"),
        (b'{"a": 1,,}', "a.json:1:"),
        (b"[1] [2]", "a.json:1:5: end of file expected"),
        (b"[" * 5000, "depth"),
        ("{}".encode("utf-16-le"), "UTF-16 with a byte order mark"),
        (b"", "empty"),
    ],
    ids=["duplicate", "comma", "two", "deep", "utf-16", "empty"],
)
def test_json_faults(text, message):
    Path("a.json").write_bytes(text)
    assert message in refusal("--pack", "a.json")
