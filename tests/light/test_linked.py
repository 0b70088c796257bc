"""Linked programs in light mode: Rust's balance stays exact, and C's is an estimate."""

import json
import sqlite3

import pytest

from harness import KIB, SHIM, accountd, preloading, processes, program
from light.heaps import read

RUST_WAYS = pytest.mark.parametrize("name, shim", [
    ("adapter", None), ("adapter-plain", SHIM), ("adapter", SHIM)],
    ids=["linked", "preloaded", "both"])


def play(spawn, name, *argv, shim=None, **variables):
    """What the program's own books say after its scene, and the collector's reading."""
    child = spawn(program(f"linked/{name}"), *argv,
                  env=preloading(shim, ACCOUNTD_MODE="light", **variables))
    print(file=child.stdin, flush=True)
    assert child.stdout.readline() == "before\n"
    model = json.loads(child.stdout.readline())
    process = read(child.pid)
    assert process["mode"] == "light"
    return model, process


def shares(process):
    return {share["name"]: share["balance_bytes"] for share in process["shares"]}


@RUST_WAYS
@pytest.mark.parametrize("sample", ["524288", "300"])
def test_rusts_share_is_exact(spawn, name, shim, sample):
    model, process = play(spawn, name, "collections", shim=shim, ACCOUNTD_SAMPLE=sample)
    assert shares(process)["jemalloc _rjem_"] == model["bundled_bytes"]
    assert any("(adapter.rs:" in site["title"] for site in process["sites"])
    if not shim:
        assert process["balance_bytes"] == model["bundled_bytes"]
        assert (process["balance_error_bytes"], process["peak_balance_error_bytes"]) == (0, None)
        assert [process["allocs"], process["frees"]] == [model["allocs"], model["frees"]]
        assert abs(model["balance"] - process["balance_bytes"]) <= 64 * KIB


@RUST_WAYS
def test_a_rust_block_from_malloc_counts_once(spawn, name, shim):
    idle, busy = (play(spawn, name, scene, shim=shim, ACCOUNTD_SAMPLE="1")[1]
                  for scene in ("idle", "system"))
    assert shares(busy)["system"] == 10000
    assert shares(busy).get("malloc") == shares(idle).get("malloc")


def test_pools_and_marks_are_as_in_exact_mode(tmp_path):
    accountd("run", "--mode", "light", "--summary", tmp_path / "summary", "--record",
             tmp_path / "record", "--", program("linked/adapter"), "pools")
    sort = processes(tmp_path / "summary")[0]["pools"][0]
    assert (sort["name"], sort["reserved_bytes"], sort["peak_bytes"]) == ("sort", 1500, 9000)
    marks = sqlite3.connect(tmp_path / "record").execute("SELECT label, balance_bytes FROM marks")
    (label, balance_bytes), = marks
    assert label == "pools" and balance_bytes > 0


@pytest.mark.parametrize("name", ["bundled", "bundled-static"])
def test_c_on_a_bundled_allocator_is_an_estimate(spawn, name):
    model, process = play(spawn, name, 1, 20000, ACCOUNTD_SAMPLE="4096")
    error_bytes = abs(process["balance_bytes"] - model["bundled_bytes"])
    assert error_bytes <= 2.5 * process["balance_error_bytes"] < 2 * model["bundled_bytes"]
    assert process["peak_balance_error_bytes"]
    model, process = play(spawn, name, 1, 20000, ACCOUNTD_SAMPLE="1")
    assert process["balance_bytes"] == model["bundled_bytes"]
