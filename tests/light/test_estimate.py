"""Light mode's balance against a program's own books, and what each output says of it."""

import gzip
import json
import os
import re
import signal
import sqlite3

import pytest

from harness import (ACCOUNTD, MIB, ROOT, SHIM, accountd, needs_root, only_child, preloading,
                     processes, program, readings, wait_for)
from light.heaps import build, lightly, read, trials

# No test may fail by chance, so one reading is held to a multiple of its 95% bound.
SURELY = 2.5


@pytest.mark.parametrize("mix", ["small", "wide", "large"])
def test_a_readable_heap_is_estimated_to_within_3_percent(spawn, allocator, mix):
    (error, bound), = trials(spawn, allocator, mix, 1)
    assert error <= min(0.03, SURELY * bound) and bound < 0.05


def test_a_heap_that_cannot_be_read_has_a_wider_bound(spawn):
    (error, bound), = trials(spawn, "libmimalloc.so", "small", 1)
    assert error <= SURELY * bound and 0.08 < bound < 0.2


def test_the_heap_reader_gives_the_ledger(spawn, allocator):
    child = spawn(program("light/mixes"), "small", 30, env=lightly(allocator))
    true_bytes = build(child, 1)
    ledger = read(child.pid)["ledger"]
    assert true_bytes <= ledger["live_bytes"] + ledger["untouched_bytes"] < 1.2 * true_bytes
    assert 0 < ledger["own_bytes"] < MIB


def test_exact_mode_is_the_default_and_is_no_estimate(spawn):
    child = spawn(program("light/mixes"), "small", 1, env=preloading(SHIM))
    true_bytes = build(child, 1)
    process = read(child.pid)
    assert (process["mode"], process["balance_bytes"]) == ("exact", true_bytes)
    assert (process["balance_error_bytes"], process["peak_balance_error_bytes"]) == (0, None)


def test_an_unknown_mode_is_refused():
    assert "exact or light" in accountd("run", "--mode", "lite", "--", "true", status=2).stderr


def test_figures_and_call_sites_survive_a_kill(spawn, tmp_path, allocator):
    summary = tmp_path / "summary.json"
    collector = spawn(ACCOUNTD, "run", "--mode", "light", "--quiet", "--summary", summary, "--",
                      program("light/mixes"), "small", 100, env=preloading(allocator))
    true_bytes = build(collector, 1)
    os.kill(only_child(collector.pid), signal.SIGKILL)
    collector.wait()
    process, = processes(summary)
    assert process["state"] == "killed"
    assert abs(process["balance_bytes"] - true_bytes) <= SURELY * process["balance_error_bytes"]
    assert (abs(process["peak_balance_bytes"] - true_bytes) <=
            SURELY * process["peak_balance_error_bytes"])
    assert "mixes.c" in process["sites"][0]["title"]
    assert sum(site["live_bytes"] for site in process["sites"]) == pytest.approx(true_bytes, 0.4)


@needs_root
def test_the_audit_matches(spawn, allocator):
    child = spawn(program("shim/model"), 1, 2, 10**9, env=lightly(allocator))
    wait_for(lambda: read(child.pid)["mode"], "the shim to start")
    collector = spawn(ACCOUNTD, "--pid", child.pid, "--audit", "always", "--duration", "60s",
                      "--quiet", "--jsonl", "-")
    audits = (json.loads(line)["audit"] for line in collector.stdout)
    audit = next(audit for audit in audits if (audit["probe_calls"] or 0) > 2000)
    assert (audit["status"], audit["shim_calls"]) == ("match", audit["probe_calls"])


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """One run, with the terminal's text and every file."""
    folder = tmp_path_factory.mktemp("outputs")
    options = [word for name in ("summary", "jsonl", "record", "html", "svg")
               for word in (f"--{name}", folder / name)]
    done = accountd("run", "--mode", "light", *options, "--", program("light/mixes"), "small", 20,
                    input="1\n")
    (folder / "terminal").write_text(done.stderr)
    return folder


def test_json_gives_the_mode_and_the_bounds(outputs):
    for process in processes(outputs / "summary")[0], readings(outputs / "jsonl")[-1]:
        assert process["mode"] == "light"
        assert 0 < process["balance_error_bytes"] < 15 * MIB
        assert 0 < process["peak_balance_error_bytes"] < 15 * MIB
        assert process["allocs"] is None


def test_text_and_charts_say_estimate(outputs):
    assert re.search(r"balance .* estimate, \+/- \d", (outputs / "terminal").read_text())
    assert re.search(r"estimate.*\+/- \d", accountd("report", outputs / "record").stdout)
    assert "estimate ±" in (outputs / "svg").read_text()


@pytest.mark.parametrize("form", ["csv", "trace"])
def test_exports_carry_the_bound(outputs, form):
    assert "balance_error_bytes" in accountd("export", outputs / "record", "--format", form).stdout


def test_profiles_and_their_differences_say_estimate(outputs):
    accountd("export", outputs / "record", "-f", "pprof", "--at", "peak", "-o", outputs / "pprof")
    assert re.search(rb"These are estimates .* standard error of [\d.]+ MiB",
                     gzip.decompress((outputs / "pprof").read_bytes()))
    assert "These are estimates" in accountd("diff", "--peak", *[outputs / "record"] * 2).stdout


def test_the_first_release_refuses_the_segment_and_the_recording(spawn, outputs):
    """It reads only version 1 of each."""
    assert sqlite3.connect(outputs / "record").execute("PRAGMA user_version").fetchone() == (2,)
    child = spawn(program("light/mixes"), "small", 1, env=lightly())
    build(child, 1)
    with open(f"/proc/{child.pid}/maps") as maps, open(f"/proc/{child.pid}/mem", "rb") as memory:
        head = next(line for line in maps if "memfd:accountd" in line and " 00000000 " in line)
        memory.seek(int(head.split("-")[0], 16) + 8)
        assert memory.read(4) == b"\2\0\0\0"


def test_a_recording_of_version_2_opens():
    sample = ROOT / "tests/record/samples/fuzz_recording/version-2.db"
    process, = json.loads(accountd("report", sample, "--summary", "-").stdout)["processes"]
    fields = "mode", "balance_bytes", "balance_error_bytes", "peak_balance_error_bytes"
    assert [process[field] for field in fields] == ["light", 20916298, 6329733, 7801339]
