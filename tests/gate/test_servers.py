"""The gate on servers: a small one, a real Redis, and accountd's own collector."""

import os

import pytest

from gate.gating import COMMAND_FAILED, FAILED, PASSED, UNMEASURED, first_culprit, gate
from harness import ACCOUNTD, SHIM, preloading, program

# Or GLib keeps freed blocks in pools of its own, whose size depends on timing.
WITHOUT_SLICES = preloading(G_SLICE="always-malloc")

# A round ends only once the server has taken every request, as it would with a real client.
LOAD = "printf %100s? >fifo; cat served"


@pytest.fixture
def serve(tmp_path):
    def run_gate(mode, *options, status, load=LOAD, ready="test -p fifo"):
        return gate("--max-growth", "100/iter", "--ready", ready, "--load", load, *options, "--",
                    program("gate/server"), "fifo", mode, status=status, cwd=tmp_path)
    return run_gate


def test_each_round_is_an_iteration(serve, tmp_path):
    serve("steady", "--rounds", 6, load=f"echo >>rounds; {LOAD}", status=PASSED)
    assert (tmp_path / "rounds").read_text() == "\n" * 6


def test_cleaning_up_at_shutdown_hides_nothing(serve):
    assert "keep_request" in first_culprit(serve("leak", status=FAILED))


@pytest.mark.parametrize("mode, options, status, rounds", [
    ("cache", [], PASSED, 80), ("cache", ["--no-confirm"], FAILED, 10), ("leak", [], FAILED, 40)])
def test_more_rounds_tell_a_cache_from_a_leak(serve, tmp_path, mode, options, status, rounds):
    """Both gain 4,000 B a round, and the cache is full after twelve."""
    report = serve(mode, *options, load=f"echo >>rounds; {LOAD}", status=status)
    assert (tmp_path / "rounds").read_text() == "\n" * rounds
    assert ("The first 10 rounds showed growth of 3.91 KiB/iter" in report) == (rounds > 10)


def test_a_buffer_that_doubles_is_not_cleared_on_its_plateau(serve):
    assert "log_request" in first_culprit(serve("doubling", "--warmup", "0iter", status=FAILED))


@pytest.mark.parametrize("mode, last, options, then, status, reason", [
    ("leak", 10, [], "exit 1", FAILED, "round 11 failed"),
    ("leak", 10, ["--timeout", "10s"], "sleep 100", FAILED, "had not ended at --timeout"),
    ("cache", 79, [], "exit 1", UNMEASURED, "round 80 failed"),
    ("leak", 10, [], "exit 0", UNMEASURED, "may have run out of work")])
def test_further_rounds_that_do_no_work_clear_nothing(serve, mode, last, options, then, status,
                                                      reason):
    load = f"echo >>rounds; [ $(wc -l <rounds) -le {last} ] || {then}; {LOAD}"
    assert reason in serve(mode, *options, load=load, status=status)


def test_suppressions_hold_for_what_is_freed_at_shutdown(serve, tmp_path):
    (tmp_path / "rules").write_text("leak:keep_request")
    serve("leak", "--suppressions", "rules", status=PASSED)


def test_the_load_can_be_scaled(tmp_path):
    report = gate("--scale", "100,200", "--ready", "test -p fifo{n}", "--rounds", 1, "--load",
                  "printf %{n}s? >fifo{n}; cat served", "--", program("gate/server"), "fifo{n}",
                  "leak", status=FAILED, cwd=tmp_path)
    assert "40.0 bytes per iteration" in report


def test_dying_of_the_stop_signal_is_no_failure(serve):
    serve("steady", "--stop-signal", "kill", "--rounds", 5, status=PASSED)


@pytest.mark.parametrize("options, helpers, status, reason", [
    ([], {"load": "echo refused >&2; exit 7"}, UNMEASURED, "round 1 failed with status 7: refused"),
    ([], {"load": "printf ! >fifo; sleep 100"}, COMMAND_FAILED, "signal 6"),
    (["--timeout", "300ms"], {"ready": "false"}, COMMAND_FAILED, "not ready within"),
    (["--rounds", "2"], {}, UNMEASURED, "too little data"),
])
def test_a_run_that_goes_wrong_is_no_pass(serve, options, helpers, status, reason):
    assert reason in serve("steady", *options, status=status, **helpers)


def test_a_server_that_ends_early_has_failed():
    gate("--max-live", "1M", "--load", "sleep 100", "--", "true", status=COMMAND_FAILED)


def test_workers_are_stopped_after_their_parent(tmp_path):
    gate("--max-live", "1M", "--ready", "test -p fifo", "--load", LOAD, "--rounds", 1, "--", "sh",
         "-c", f"{program('gate/server')} fifo steady & wait", status=PASSED, cwd=tmp_path)


@pytest.mark.parametrize("keys, status", [(100, PASSED), (100_000_000, FAILED)])
def test_redis(redis, keys, status):
    load = f"redis-benchmark -q -p {redis.port} -c 2 -P 50 -n 2000 -t set -r {keys}"
    report = gate("--max-growth", "8K/iter", "--ready", f"redis-cli -p {redis.port} ping",
                  "--load", load, "--rounds", 8, "--", *redis.argv, status=status)
    if status == FAILED:
        assert "zmalloc" not in report and "readQueryFromClient" in report


def test_the_collector_keeps_nothing_of_a_process_that_has_ended(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    starter = f"while read -r line; do {program('gate/corpus')} 20 0 leak_large; done <>fifo"
    load = ("seq 10 | tee -a asked >fifo; "
            "until [ $(grep -vc running log) = $(wc -l <asked) ]; do sleep 0.02; done")
    gate("--max-growth", "1K/iter", "--load", load, "--rounds", 8, "--timeout", "60s",
         "--ignore", "corpus", "--ignore", "sh", "--", ACCOUNTD, "run", "--audit", "off", "--jsonl",
         "log", "--interval", "1h", "--", "sh", "-c", starter, status=PASSED, env=WITHOUT_SLICES,
         cwd=tmp_path)


def test_the_collector_does_not_grow(spawn):
    """The target is idle, as the collector reads debug information for each new stack."""
    watched = spawn("sleep", "100", env=preloading(SHIM))
    gate("--max-growth", "16K/s", "--warmup", "1s", "--duration", "2500ms", "--", ACCOUNTD,
         "--pid", watched.pid, "--audit", "off", "--interval", "5ms", "--quiet", "--jsonl",
         "/dev/null", status=PASSED, env=WITHOUT_SLICES)
