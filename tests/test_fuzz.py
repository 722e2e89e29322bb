"""A quick, seeded run of each fuzz target. tests/fuzz/run does the long, guided one."""

import pytest
from fuzz import TARGETS, write_seeds
from harness import BUILD

RUNS = 10000


@pytest.mark.parametrize("target", TARGETS)
def test_mutated_seeds_harm_nothing(sandbox, target):
    seeds = sandbox.folder / "seeds"
    write_seeds(target, seeds)
    done = sandbox.command(BUILD / f"tests/fuzz_{target}", f"-runs={RUNS}", "-seed=1", seeds)
    assert f"Done {RUNS} runs" in done.stderr
