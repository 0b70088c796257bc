"""Memory outside a pool: its figure, and the stacks that are blamed for it."""

import subprocess

import pytest

from gate.gating import FAILED, USAGE, corpus, gate
from harness import ACCOUNTD, MIB, accountd, program, readings, wait_for


@pytest.fixture(params=["own", "used"], ids=["accountd.h", "--pool"])
def watch(request, spawn, tmp_path):
    """Runs the engine, and lets it end once some readings have seen its peak."""
    pool = [] if request.param == "own" else ["--pool", "buffers=cat used"]

    def to_its_end(*options):
        collector = spawn(ACCOUNTD, *options, *pool, "--audit", "off", "--jsonl", "log", "--",
                          program("gate/engine"), request.param, stderr=subprocess.PIPE,
                          cwd=tmp_path)
        wait_for(lambda: sum((line["unreserved_bytes"] or 0) >= 12 * MIB
                             for line in readings(tmp_path / "log")) >= 10, "the peak")
        return " ".join(collector.communicate("")[1].split())

    return to_its_end


def test_the_stacks_outside_the_pool_are_listed_as_at_the_peak(watch):
    report = watch("gate", "--max-unreserved", "8M", "--pool-covers", " fill_pool\r")
    assert "FAIL --max-unreserved" in report and "held 12.0 MiB" in report
    assert "sort_rows" in report and "fill_pool" not in report and "parse_early" not in report
    assert "had reserved 100 MiB" in report and "leaves out held 100 MiB" in report


def test_a_pool_that_fills_is_not_taken_for_unreserved_memory(watch, tmp_path, request):
    watch("run", "--interval", "50ms", "--record", "recording")
    assert 12 * MIB <= readings(tmp_path / "log")[-1]["peak_unreserved_bytes"] < 14 * MIB
    report = " ".join(accountd("report", tmp_path / "recording").stdout.split())
    assert ("would have covered" in report) == (request.node.callspec.params["watch"] == "own")


def test_a_peak_between_readings_and_a_pattern_that_matches_nothing():
    command = "--max-unreserved", "5M", "--interval", "1h", *corpus("pool big_heap spike")

    def missed_peak():
        """On a busy machine, the one reading can come late enough to catch the peak."""
        report = " ".join(gate(*command, status=FAILED).split())
        return "as they were at that peak" not in report and report

    report = wait_for(missed_peak, "a run whose peak was missed")
    assert "held up to" in report and "too brief" in report and "--pool-covers PATTERN" in report
    report = " ".join(gate("--pool-covers", "nothing", *command, status=FAILED).split())
    assert "matches none" in report


def test_pool_covers_needs_its_check_and_a_pattern():
    assert "needs --max-unreserved" in gate("--max-live", "1M", "--pool-covers", "x", "--", "true",
                                            status=USAGE)
    gate("--max-unreserved", "1M", "--pool-covers", " ", "--", "true", status=USAGE)
