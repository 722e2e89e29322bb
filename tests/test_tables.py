"""CSV, TSV and JSON as people, R, pandas and spreadsheets save them."""

import itertools
import json
from pathlib import Path

import msgpack
import numpy as np
import pytest
from test_formats import convert, read, refusal

MATRIX = [[1.5, -2.25, 1234.5], [4, 0.125, 6]]
ROWS = "1.5,-2.25,1234.5\n4,0.125,6\n"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="a.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


SAME = {
    "header": "x,y,z\n" + ROWS,
    "title": "Results, March 2024\n\nx,y,z\n" + ROWS,
    "bare title": "Matrix A\n" + ROWS,
    "padded title": "Run 7,,\n,,\n" + ROWS + ",,\n,,\n",
    "details": "Exported,2024-03-01\nRows,2\n\nx,y,z\n" + ROWS,
    "units": "x,y,z\n,m,s\n" + ROWS,
    "groups": ",Group,Group\nx,y,z\n" + ROWS,
    "quoted header": '"a, b","say ""hi""","two\nlines"\n' + ROWS,
    "Latin-1 header": "é,µm,°C\n".encode("latin-1") + ROWS.encode(),
    "comments": '#made "today\n% by hand\n// really\n1.5,-2.25,1234.5\n# half\n4,0.125,6\n',
    "fence": "```csv\n" + ROWS + "```\n",
    "empty rows": "\n\n1.5,-2.25,1234.5\n,,\n  \n4,0.125,6\n\n",
    "last separator": ROWS.replace("\n", ",\n"),
    "from column B": ",x,y,z\n,1.5,-2.25,1234.5\n,4,0.125,6\n",
    "from column B, bare": ",1.5,-2.25,1234.5\n,4,0.125,6\n",
    "pandas": ",0,1,2\n0,1.5,-2.25,1234.5\n1,4.0,0.125,6.0\n",
    "pandas with names": ",x,y,z\n10,1.5,-2.25,1234.5\n7,4.0,0.125,6.0\n",
    "write.csv": '"","V1","V2","V3"\n"1",1.5,-2.25,1234.5\n"2",4,0.125,6\n',
    "write.csv, numbered": '"","1","2","3"\n"1",1.5,-2.25,1234.5\n"2",4,0.125,6\n',
    "years": ",2020,2021,2022\nA,1.5,-2.25,1234.5\nB,4,0.125,6\n",
    "header as a comment": "#X,Y,Z\n#NOTE\n#0,1,2\n########\n" + ROWS,
    "write.csv2": '"";"V1";"V2";"V3"\n"a b";1,5;-2,25;1234,5\n"c";4;0,125;6\n',
    "write.table": '"V1" "V2" "V3"\n"1" 1.5 -2.25 1234.5\n"2" 4 0.125 6\n',
    "write.table, bare": "V1\tV2\tV3\n1\t1.5\t-2.25\t1234.5\n2\t4\t0.125\t6\n",
    "named rows": "name,x,y,z\nfirst,1.5,-2.25,1234.5\nsecond,4,0.125,6\n",
    "aligned": "   1.5   -2.25  1234.5 \n     4   0.125       6\n",
    "spaces and commas": "1,5 -2,25 1234,5\n4 0,125 6\n",
    "stated": "sep=;\n1,5;-2,25;1234,5\n4;0,125;6\n",
    "quoted commas": '"1,5","-2,25","1234,5"\n4,"0,125",6\n',
    "thousands commas": '1.5,-2.25,"1,234.5"\n4,0.125,6\n',
    "thousands points": "1,5;-2,25;1.234,5\n4;0,125;6\n",
    "thousands spaces": "1,5;-2,25;1\u00a0234,5\n4;0,125;6\n",
    "thousands apostrophes": "1.5;\u22122.25;1'234.5\n4;0.125;6\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_forms_of_one_table(text):
    np.testing.assert_array_equal(read(saved(text)), MATRIX)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
        ("a.csv", "1,5\n2,5\n", [[1, 5], [2, 5]]),
        ("a.csv", "1.234,5.678\n", [[1.234, 5.678]]),
        ("a.csv", "1,234;5,678\n", [[1.234, 5.678]]),
        ("a.csv", "1.234;5.678\n", [[1.234, 5.678]]),
        ("a.csv", "1.234;0,5\n", [[1234, 0.5]]),
        ("a.csv", "sep=;\n1,5\n2\n", [[1.5], [2]]),
        ("a.TSV", "x\n1,5\n2\n", [[1.5], [2]]),
        ("a.csv", "Run 1\n\n1\n2\n", [[1], [2]]),
        ("a.csv", '"x"\n"1" 7\n"2" 8\n', [[7], [8]]),
        ("a.csv", "1,5+2,5i;3\n", [[1.5 + 2.5j, 3]]),
        ("a.txt", "1.0e+00 2.0e+00\n", [[1, 2]]),
    ],
)
def test_close_calls(name, text, expected):
    np.testing.assert_array_equal(read(saved(text, name)), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n/a,2,3\n4,5,6\n", ':1: column 1: "n/a" is not a number; write nan'),
        ("x,y\nNA,2\n", ':2: column 1: "NA"'),
        ("x,y\nabout 1,2\n3,4\n", ':2: column 1: "about 1" is not'),
        ("x,y\na,2\nb,oops\nc,3\n", ':3: column 2: "oops" is not'),
        ("$1,$2\n3,4\n", ':1: column 1: "$1"'),
        ("1.5x\n2\n", ':1: column 1: "1.5x"'),
        ("id,2019,2020\n1,5,6\n", ':1: column 1: "id" is not a number; start a line'),
        ("a,1,2\nb,3,4\n", "give a column of names a header"),
        (",2,3\n4,5,6\n", ":1: column 1: the cell is empty"),
        ("x,y\n,2\n,3\n", ":2: column 1: the cell is empty"),
        ("1,2,\n3,4,5\n", ":2: this row has 3 cells, but the first has 2"),
        ("1,2,3\n4,5,\n", ":2: column 3: the cell is empty"),
        ("x,y,z\n1,2,\n3,4,\n", ":1: the header has 3 cells, but the row below has 2"),
        ("x,y\n1,5,2,5\n", "numbers with commas need quotes"),
        ("x\n1,5\n2,5\n", "may be two cells or have a decimal comma"),
        ("1,5\n2\n", "first line sep=;"),
        ('"1,234",5\n', '"1,234" may have decimals or thousands'),
        ("1.234;5\n", '"1.234" may have decimals or thousands'),
        ("1,5;2\n3;4.5\n", ':2: column 2: "4.5" and "1,5" on line 1 have different'),
        ("0,1,2\n0.5,1.5,2.5\n", "may be a header that numbers the columns"),
        ("1,2\nTotal,2\n", ':2: column 1: "Total"'),
        ("1,2\n####,3\n", "could not show"),
        ("1;2\n#NV;3\n4;5\n", ':2: column 1: "#NV"'),
        ("1\n#N/D\n4\n", ':2: column 1: "#N/D"'),
        ("1\n#¿NOMBRE?\n4\n", "could not show"),
        ("1;2\n#YOK;3\n", "could not show"),
        ("x\nErr:502\n3\n4\n", "could not show"),
        ("x\nn.a.\n3\n4\n", ':2: column 1: "n.a."'),
        ("x,y\n<LOD,<LOD\n3,4\n", ':2: column 1: "<LOD"'),
        ('"2020","2021"\n1,2\n3,4\n', ":1: the numbers in quotes"),
        ('"1" 1.5 2\n"2" 3 4\n', ":1: the numbers in quotes"),
        ("1,2-\n", "minus sign in front"),
        ("1,\uff12\n", "only ASCII digits"),
        ("\uff11.\uff15\n2\n", ":1: column 1"),
        ('""\n2\n3\n', ":1: a blank line in a single column"),
        ('x\n""\n2\n', ":2: a blank line in a single column"),
        ('"1"2\n', "quote is not closed, or something follows"),
        ('1,"2\n3,4\n', "quote is not closed"),
        ("1e999\n", '"1e999" does not fit float64'),
        ("x,y\n", "holds no numbers"),
        ("1,2\n".encode("utf-16")[:-1], "UTF-16LE text, but is damaged"),
        ("1,2\n".encode("utf-16-le"), "UTF-16 with a byte order mark"),
        (b"PK\3\4", "workbook"),
    ],
)
def test_what_may_be_data_is_never_skipped(text, message):
    assert message in refusal(saved(text), "a.npy")


def test_random_dialects(rng):
    """Long enough that most rows lie past those that the layout is told from."""
    encodings = itertools.cycle(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
    for encoding in itertools.islice(encodings, 40):
        rows, columns = int(rng.choice([1, 3, 700])), int(rng.integers(2, 6))
        matrix = rng.integers(-(10**7), 10**7, (rows, columns)) / 16
        separator, quote = rng.choice(list(",;\t| ")), rng.choice(["", '"'])
        mark = rng.choice(list(".,")) if quote or separator != "," else "."
        lines = [[f"{value:.4f}".replace(".", mark) for value in row] for row in matrix]
        if rng.random() < 0.5:
            lines.insert(0, [f"größe{column}" for column in range(columns)])
        text = rng.choice(["\n", "\r\n", "\r"]).join(
            separator.join(quote + cell + quote for cell in line) for line in lines
        )
        data = ("\ufeff" * encoding.endswith("be") + text).encode(encoding)
        found = read("/dev/stdin", stdin=data) if rng.random() < 0.3 else read(saved(data))
        np.testing.assert_array_equal(found, matrix, repr(text[:200]))


def test_matrix_market_in_utf16():
    text = "%%MatrixMarket matrix array integer general\r\n2 1\r\n3\r\n4\r\n"
    np.testing.assert_array_equal(read(saved(text.encode("utf-16"), "a.MTX")), [[3], [4]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_json_as_people_write_it(encoding):
    text = (
        '```json\n// a job\n{"a": [1, NaN, -Infinity, /* é */ ], # "\r"b": "// \\" NaN ,]",}\n```'
    )
    found = msgpack.unpackb(convert("--pack", saved(text.encode(encoding), "a.json")))
    assert found == {"a": [1, "nan", "-inf"], "b": '// " NaN ,]'}


def test_json_faults_keep_their_place():
    text = "/* one\ntwo */ " + json.dumps({"a": 1})[:-1] + ", oops}"
    assert "a.json:2:20: " in refusal("--pack", saved(text, "a.json"))
    assert "a.json:1:2: " in refusal("--pack", saved("[,]", "a.json"))
