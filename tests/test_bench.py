"""The benchmark still runs. Its figures are not judged here."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from bench.chart import AHEAD, BEHIND
from bench.product import Product
from harness import ROOT

SUITES = ["cpu-sgemm", "cpu-transpose", "cpu-round-trip", "cpu-split", "cpu-fairness"]


def test_suites_report_their_rows(tmp_path):
    report, chart = tmp_path / "rows.json", tmp_path / "chart.svg"
    table = subprocess.check_output(
        [
            sys.executable,
            "-m",
            "bench",
            "--shrink",
            "8",
            "--json",
            report,
            "--chart",
            chart,
            *SUITES,
        ],
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        text=True,
    )
    facts = json.loads(report.read_text())
    assert facts["unmeasured"] == {}
    assert len(facts["rows"]) >= len(SUITES)
    assert all(row["figure"] > 0 and row["work"] in table for row in facts["rows"])

    drawn = ElementTree.parse(chart).getroot()
    bars = [each for each in drawn if each.get("fill") in (AHEAD, BEHIND)]
    ratios = [row["ratio"] for row in facts["rows"] if row["unit"].endswith("/s")]
    assert [bar.get("fill") == AHEAD for bar in bars] == [ratio >= 1 for ratio in ratios]


def test_one_wrong_element_fails_the_check(client, rng):
    product = Product(client, rng, 512, "float32")
    c = product.a.array @ product.b.array
    assert product.error_of(c) < 10 * np.finfo(c.dtype).eps
    c[100, 200] += 1
    with pytest.raises(AssertionError, match="row 100"):
        product.error_of(c)
