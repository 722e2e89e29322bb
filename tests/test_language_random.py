"""Seeded random programs in the sparse language, against a plain interpreter."""

import pytest
from harness import refused
from language import SHAPES, assert_same, has_gpu, run
from language.generator import make_case

QUICK = {"cpu": 1, "as-gpu": 0, "two-devices": 0, "gpu": 6}
FULL = {"cpu": 30, "as-gpu": 4, "two-devices": 4, "gpu": 30 * has_gpu()}


def compare(client, seed, dtype, options, statements=6):
    source, inputs, expected = make_case(seed, dtype, statements)
    print(source)
    if isinstance(expected, str):
        with refused(expected):
            run(client, source, options=options, **inputs)
        return
    outputs = run(client, source, options=options, **inputs)
    assert outputs.keys() == expected.keys()
    assert outputs["x"].dtype == dtype
    for name, value in expected.items():
        assert_same(outputs[name], value, name)


@pytest.fixture(scope="module")
def clients(start_module_daemon):
    started = {}

    def connect(shape):
        if shape not in started:
            started[shape] = start_module_daemon(**SHAPES[shape][0]).connect()
        return started[shape]

    return connect


@pytest.mark.parametrize(
    ("shape", "seed"),
    [
        pytest.param(shape, 100 * at + seed, marks=[pytest.mark.full] * (seed >= QUICK[shape]))
        for at, shape in enumerate(SHAPES)
        for seed in range(FULL[shape])
    ],
)
def test_random_program(clients, shape, seed):
    compare(clients(shape), seed, ["float64", "float32"][seed % 2], SHAPES[shape][1])


@pytest.mark.parametrize(
    "seed", [400, *(pytest.param(n, marks=pytest.mark.full) for n in (401, 402))]
)
def test_random_program_has_no_race_or_stray_access(start_daemon, seed):
    daemon = start_daemon(oclgrind=True, env={"OCLGRIND_DATA_RACES": "1"})
    compare(daemon.connect(), seed, "float32", {"device": "dsp0"}, statements=3)
    assert "Invalid" not in daemon.log and "race" not in daemon.log, daemon.log
