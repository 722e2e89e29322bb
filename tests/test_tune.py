"""Tile parameters: in a job, stored for a device, and searched by `hcd tune`."""

import contextlib
import json
import sqlite3

import pytest
from calls import Call
from harness import random_array, refused

FEW_TILES = {"sweep_tiles": 2}  # changes the order of a sum, and needs no build

# The ends of each range.
KNOBS = {
    "gemm_vector_bytes": (16, 64),
    "gemm_unroll": (1, 4),
    "gemm_block_kib": (128, 2048),
    "gemm_side": (16, 128),
    "fetch_bytes": (256, 16384),
    "reduce_groups": (256, 32768),
    "reduce_depth": (1, 8),
    "sweep_lines": (2, 8),
    "sweep_strip_bytes": (512, 16384),
    "sweep_tiles": (2, 256),
    "triangle_rows": (4, 16),
    "triangle_step": (4, 16),
}
SIZES = dict.fromkeys(["axpy", "dot", "iamax"], (0, 70001, 0))
SIZES |= dict.fromkeys(["gemv", "symv", "trsv"], (523, 270, 7))
SIZES |= dict.fromkeys(["gemm", "symm", "trmm", "trsm"], (270, 150, 600))


def test_a_tuning_is_used_and_stored_for_its_driver(start_daemon, rng):
    daemon = start_daemon()
    a, x = random_array(rng, (20000, 256), "float32"), random_array(rng, [20000], "float32")

    def bits(**keys):
        return daemon.connect().run("gemv", a=a, x=x, trans="T", **keys)["outputs"]["y"].tobytes()

    usual, tuned = bits(), bits(tuning=FEW_TILES)
    assert bits() == usual != tuned
    daemon.connect().call("tune", "cpu0", FEW_TILES)
    assert (bits(), bits(tuning={})) == (tuned, usual)

    daemon.kill()
    daemon.start()
    assert daemon.connect().devices()["cpu0"]["tuning"] == FEW_TILES
    assert bits() == tuned

    daemon.stop()
    (path,) = daemon.state_dir.glob("*.db")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE timings SET key = 'tuning/0.1' WHERE key LIKE 'tuning/%'")
    daemon.start()
    assert daemon.connect().devices()["cpu0"]["tuning"] == {}


def test_a_bad_tuning_is_named_and_changes_nothing(client):
    for tuning, words in [
        ({"sweep_tiles": 4, "tiles": 2}, "tiles"),
        ({"sweep_tiles": 3}, "power of two from 2 to 256, not 3"),
        ({"sweep_tiles": "many"}, "sweep_tiles"),
        ([2], "tuning"),
        *(({knob: least // 2}, knob) for knob, (least, _) in KNOBS.items()),
        *(({knob: 2 * most}, knob) for knob, (_, most) in KNOBS.items()),
    ]:
        with refused("bad_argument", words):
            client.call("tune", "cpu0", tuning)
        with refused("bad_argument", words):
            client.run("nrm2", x=[3, 4], tuning=tuning)
    assert client.devices()["cpu0"]["tuning"] == {}


def test_the_command_names_a_missing_device(daemon):
    assert "gpu7" in daemon.hcd("tune", "gpu7", status=2).stderr


@pytest.mark.full
def test_the_command_checks_each_candidate_and_stores_the_best(start_daemon):
    daemon = start_daemon("--device-memory", "64M", all_drivers=True)
    outcomes = json.loads(daemon.hcd("tune", "--json").stdout)
    stored = {name: device["tuning"] for name, device in daemon.connect().devices().items()}
    assert {each["device"]: each["tuning"] for each in outcomes} == stored
    for outcome in outcomes:
        trials = outcome["trials"]
        assert {"gemm", "dot", "gemv"} <= {trial["op"] for trial in trials}
        assert all(trial["speed"] > 0 and not trial["failure"] for trial in trials)
        assert {each["knob"]: each["value"] for each in trials if each["kept"]} == outcome["tuning"]
    assert "cpu0 now uses" in daemon.hcd("tune", "cpu0").stdout


@pytest.mark.full
@pytest.mark.parametrize("end", [0, 1], ids=["least", "most"])
def test_the_ends_of_every_range_give_right_results(target, end, rng):
    if target.device["class"] == "dsp" or not target.device["is_default_mode"]:
        pytest.skip("one mode of each fast device is enough")
    target.client.call("tune", target.device["id"], {knob: KNOBS[knob][end] for knob in KNOBS})
    for op, sizes in SIZES.items():
        for _ in range(4):
            Call(rng, "float32", op, sizes).run(target, "fd")
