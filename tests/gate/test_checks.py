"""Each check of the gate, its statuses, and its reports."""

import json
import re
import shutil
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from gate.gating import (COMMAND_FAILED, FAILED, PASSED, UNMEASURED, USAGE, corpus, first_culprit,
                         gate)
from harness import ACCOUNTD, AS_NOBODY, needs_root, preloading, processes, program, run

CORPUS = program("gate/corpus")


def test_max_live_is_exact_to_the_byte():
    gate("--max-live", 40000, *corpus("leak_list"), status=PASSED)
    report = gate("--max-live", 39999, *corpus("leak_list"), status=FAILED)
    assert "FAIL --max-live" in report and "1 B over" in report
    assert re.match(r"holds 39.1 KiB \(1,000 blocks live\):\n +leak_list \(corpus.c:\d+\)",
                    first_culprit(report))


def test_max_peak_sees_between_readings():
    gate("--max-peak", "33M", *corpus("spike"), status=PASSED)
    assert "spike" in first_culprit(gate("--max-peak", "31M", *corpus("spike"), status=FAILED))


def test_max_rss_counts_touched_pages_only():
    gate("--max-rss", "24M", *corpus("big_heap forking"), status=PASSED)
    gate("--max-rss", "24M", *corpus("spike"), status=FAILED)


def test_max_unreserved():
    command = corpus("pool big_heap", 20, 5000)
    gate("--max-unreserved", "5M", *command, status=PASSED)
    gate("--max-unreserved", "3M", *command, status=FAILED)
    gate("--max-unreserved", "5M", *corpus("pool big_heap spike"), status=FAILED)
    assert "--pool" in gate("--max-unreserved", "3M", *corpus("big_heap"), status=UNMEASURED)


@pytest.mark.parametrize("failing, status", [("retention,non-heap-growth", FAILED),
                                             ("heap-growth", PASSED)])
def test_fail_on_a_verdict(tmp_path, failing, status):
    report = gate("--fail-on", failing, "--jsonl", "log", "--rounds", 1, "--timeout", "60s",
                  "--load", "until grep -q non-heap-growth log; do sleep 0.1; done",
                  *corpus("leak_mappings", 100000, 5000), status=status, cwd=tmp_path)
    assert "is non-heap-growth" in report


def test_a_leak_of_small_python_objects_is_no_pass():
    script = "import os\nchain = None\nfor i in range(%d): chain = (chain, str(i))\nos._exit(0)"
    check = ["--max-live", "4M", "--sample", "64K", "--", sys.executable, "-S", "-c"]
    gate(*check, script % 100, status=PASSED)
    gate(*check, script % 100000, status=FAILED)


def test_memory_outside_the_balance_is_noted(tmp_path):
    seen = """until grep -qE '"(other_anon|unexamined)_bytes": ?[0-9]{8}' log; do sleep .1; done"""
    report = gate("--max-live", "1M", "--jsonl", "log", "--rounds", 1, "--interval", "100ms",
                  "--load", seen, *corpus("big_mapping", 1000, 900000), status=PASSED, cwd=tmp_path)
    assert "not in the balance" in report
    assert "not in the balance" not in gate("--max-live", "1G", *corpus("big_heap"), status=PASSED)


def test_no_verdict_is_no_pass():
    gate("--fail-on", "heap-growth", *corpus("cache"), status=UNMEASURED)


@pytest.mark.parametrize("check", [["--max-growth", "39/iter"], ["--scale", "1000,3000"]])
def test_the_rate_is_reported(check):
    size = "{n}" if "--scale" in check else 1000
    report = gate(*check, *corpus("leak_list", size), status=FAILED)
    assert re.search(r"40 B/iter|40.0 bytes per iteration", report)


def test_a_rate_at_the_limit_passes():
    gate("--max-growth", "40/iter", *corpus("leak_list"), status=PASSED)
    gate("--max-growth", "40/iter", "--scale", "100,200", *corpus("leak_list", "{n}"),
         status=PASSED)


def test_warmup_is_left_out():
    gate("--max-growth", "1/iter", "--warmup", "0iter", *corpus("warm_up", 300), status=FAILED)
    gate("--max-growth", "1/iter", "--warmup", "200iter", *corpus("warm_up", 300), status=PASSED)


@pytest.mark.parametrize("argv", [
    ["--max-growth", "1K/s", *corpus("leak_list")],
    ["--max-growth", "1/iter", *corpus("leak_list", 3)],
    ["--max-growth", "1/iter", "--warmup", "2000iter", *corpus("leak_list")],
    ["--max-growth", "1/iter", "--", "sleep", "0.1"],
])
def test_too_little_data_is_no_pass(argv):
    assert "too little data" in gate(*argv, status=UNMEASURED)


def test_a_verdict_that_is_in_doubt_gives_its_reason():
    report = gate("--fail-on", "heap-growth", "--", "sleep", "0.5", status=UNMEASURED)
    assert "too little data for a verdict. It ended too soon" in " ".join(report.split())


def test_scale_judges_the_last_step():
    gate("--scale", "10,50", *corpus("cache", "{n}"), status=FAILED)
    gate("--scale", "400,10,200", *corpus("cache", "{n}"), status=PASSED)


def test_a_leak_in_a_child_of_a_script_is_found():
    script = f"{CORPUS} 10 0 churn; {CORPUS} {{n}} 0 leak_list; true"
    assert "leak_list" in gate("--scale", "100,200", "--", "sh", "-c", script, status=FAILED)


def test_a_large_process_hides_no_leak_in_another_of_its_name():
    script = f"{CORPUS} 10 0 big_heap; {CORPUS} {{n}} 0 %s; true"
    check = ["--scale", "200,400", "--", "sh", "-c"]
    assert "leak_list" in gate(*check, script % "leak_list", status=FAILED)
    gate(*check, script % "cache", status=PASSED)


@pytest.mark.parametrize("check, script", [
    (["--max-growth", "1K/s"], "until [ $(wc -l <log) -gt 150 ]; do sleep 0.3; done"),
    (["--fail-on", "heap-growth"],
     """until grep -q '"pid":'$$,'.*"stead[y]"' log; do sleep 0.3; done"""),
], ids=["growth", "verdict"])
def test_a_flat_script_is_no_pass_for_a_program_too_short_to_judge(tmp_path, check, script):
    """However slow the machine, a stopped collector gets too few readings of the program."""
    unseen = f"kill -STOP $PPID; {CORPUS} 150 0 leak_large; kill -CONT $PPID"
    report = gate(*check, "--jsonl", "log", "--", "sh", "-c", f"{unseen}; {script}",
                  status=UNMEASURED, cwd=tmp_path)
    assert "too little data on corpus" in report


@pytest.mark.parametrize("output", ["--junit", "--summary"])
def test_a_report_never_replaces_an_input(tmp_path, output):
    rules = tmp_path / "rules"
    rules.write_text("leak:cache\n")
    report = gate("--max-live", "1M", "--suppressions", "rules", output, rules, *corpus("cache"),
                  status=USAGE, cwd=tmp_path)
    assert f"--suppressions and {output}" in report
    assert rules.read_text() == "leak:cache\n"


def test_a_worker_is_judged_by_its_parents_marks():
    report = gate("--max-growth", "8/iter", *corpus("leak_in_silent_worker", 1500, 2000),
                  status=FAILED)
    assert "leak_list" in first_culprit(report)


def test_what_is_live_at_an_exec_is_no_leak():
    gate("--max-live", "4K", *corpus("big_heap leak_list exec_true"), status=PASSED)


def test_a_peak_just_before_an_exec_counts():
    gate("--max-peak", "1M", "--interval", "1h", *corpus("big_heap exec_true"), status=FAILED)


def test_what_is_inherited_is_no_leak_and_hides_none(tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("leak:big_heap\n")
    check = ["--max-live", "8K", "--suppressions", rules]
    gate(*check, *corpus("big_heap forking"), status=PASSED)
    assert "39.1 KiB" in gate(*check, *corpus("big_heap leak_in_worker"), status=FAILED)


def test_a_sampled_child_that_frees_what_it_inherited_hides_no_leak(tmp_path):
    report = gate("--max-live", "65M", "--baseline", tmp_path / "b.json", "--update-baseline",
                  "--sample", "400", *corpus("big_heap leak_in_worker"), status=PASSED)
    assert "estimated from samples" in report
    fork = json.loads((tmp_path / "b.json").read_text())["programs"]["(command) forked"]
    assert 15000 < fork["live_bytes"] < 65000


def test_marks_from_outside():
    script = f"for i in 1 2 3 4 5 6 7 8; do x=$x$(printf %4000s); {ACCOUNTD} mark $$; done"
    gate("--max-growth", "100/iter", "--", "bash", "-c", script, status=FAILED)


@pytest.mark.parametrize("command", [
    corpus("cache", build="corpus_static"),
    corpus("cache", build="corpus_bundled"),
    ["--", "env", "-i", CORPUS, 10, 0],
    ["--", "sh", "-c", f"{program('gate/corpus_static')} 10 0; true"],
], ids=["static", "own malloc", "no environment", "static child"])
def test_what_the_shim_misses_is_no_pass(command):
    assert "libaccountd.a" in gate("--max-live", "1G", *command, status=UNMEASURED)


def test_an_allocator_that_is_not_covered_is_no_pass():
    report = gate("--max-live", "1G", *corpus("leak_list", build="corpus_prefixed"),
                  status=UNMEASURED)
    assert "jemalloc" in report


def test_the_covered_part_can_fail_and_may_be_let_pass():
    command = corpus("leak_list", build="corpus_prefixed")
    report = gate("-q", "--max-live", "1G", "--allow-uncovered", *command, status=PASSED)
    assert "Left out" in report and "jemalloc" in report
    both = f"{program('gate/corpus_prefixed')} 10 0; {CORPUS} 1000 0 leak_list; true"
    gate("--max-live", "30K", "--", "sh", "-c", both, status=FAILED)
    gate("--max-live", "1G", "--allow-uncovered", *corpus("cache", build="corpus_static"),
         status=UNMEASURED)


def test_calls_by_an_allocators_own_names_are_no_pass_and_are_told_once():
    command = corpus("leak_list", iterations="{n}", build="corpus_direct")
    assert gate("--scale", "100,200", *command, status=UNMEASURED).count("mi_malloc") == 1


def test_arrows_allocator_has_a_setting_that_switches_it_off(tmp_path):
    """It is known by its file's name."""
    arrow = shutil.copy(program("gate/corpus_prefixed"), tmp_path / "libarrow.so.1700")
    check = ["--max-live", "1G", "--", arrow, 0, 0]
    assert "set ARROW_DEFAULT_MEMORY_POOL=system" in gate(*check, status=UNMEASURED)
    assert "taken to be idle" in gate(*check, status=PASSED,
                                      env=preloading(ARROW_DEFAULT_MEMORY_POOL="system"))


@pytest.mark.parametrize("build", ["corpus_prefixed", "corpus_bundled", "corpus_static"])
def test_rss_needs_no_balance(tmp_path, build):
    gate("--max-rss", "200M", *corpus("spike", build=build), status=PASSED)
    seen = """until grep -qE '"peak_rss_bytes":3[0-9]{7}' log; do sleep 0.1; done"""
    gate("--max-rss", "24M", "--jsonl", "log", "--rounds", 1, "--timeout", "60s", "--load", seen,
         *corpus("spike", 100000, 2000, build), status=FAILED, cwd=tmp_path)


def test_lost_samples_are_no_pass(tmp_path):
    command = ["--", "prlimit", "--fsize=2000000", CORPUS, 100000, 0, "leak_list"]
    report = gate("--max-live", "1G", "--summary", tmp_path / "s.json", *command, status=UNMEASURED)
    assert "Raise --sample" in report
    assert any("no room" in warning for warning in processes(tmp_path / "s.json")[0]["warnings"])
    gate("--max-live", "1G", "--sample", "64K", *command, status=PASSED)


def test_ignore_leaves_a_program_out():
    script = f"{program('gate/corpus_static')} 10 0; true"
    gate("--max-live", "1G", "--ignore", "corpus_static", "--", "sh", "-c", script, status=PASSED)
    gate("--max-live", "1G", "--ignore", "corpus", *corpus("cache"), status=UNMEASURED)


@needs_root
def test_without_root_and_with_setuid(public_dir):
    copy = shutil.copy(CORPUS, public_dir)
    argv = [*AS_NOBODY, public_dir / "accountd", "gate", "--max-live", "1K", "--", copy, 100, 0]
    assert "leak_list (corpus.c" in run(*argv, "leak_list", status=FAILED).stderr
    (public_dir / "corpus").chmod(0o4755)
    assert "setuid" in run(*argv, "churn", status=UNMEASURED).stderr


@pytest.mark.parametrize("argv, reason", [
    (["--", "false"], "exited with status 1"),
    (["--", "sh", "-c", "kill -SEGV $$"], "signal 11"),
    (["--", "/no/such/program"], "could not be started"),
    (["--timeout", "100ms", "--", "sleep", "100"], "was killed"),
    (["--timeout", "100ms", "--", "sh", "-c", "sleep 100 &"], "was killed"),
])
def test_a_failed_command_has_its_own_status(argv, reason):
    assert reason in gate("--max-live", "0", *argv, status=COMMAND_FAILED)


@pytest.mark.parametrize("argv, reason", [
    ("", "for example: accountd gate --max"),
    ("--max-growth 1K", "64K/s"),
    ("--max-growth 1K/s --warmup 100", "100iter"),
    ("--max-live 1 --warmup 1s", "needs --max-growth"),
    ("--scale 5", "2 to 32"),
    ("--scale 5,5", "different"),
    ("--scale 1,000,2,500", "such as 1000,2000"),
    ("--scale 5,6", "{n}"),
    ("--update-baseline", "needs --baseline"),
    ("--max-live 1 --tolerance 1%", "needs --baseline"),
    ("--max-live 1 --rounds 3", "needs --load"),
    ("--max-live 1 --stop-signal NOPE", "TERM"),
    ("--fail-on steady", "heap-growth"),
    ("--max-live 1 --suppressions /dev/null --sample 4K", "every block"),
    ("--max-live 1 --junit /no/such/folder/out.xml", "/no/such/folder"),
    ("--max-live 1 --junit out --markdown ./out", "both name"),
])
def test_bad_usage_runs_nothing(argv, reason, tmp_path):
    assert reason in gate(*argv.split(), "--", "touch", "ran", status=USAGE, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_commands_streams_are_left_alone():
    done = run(ACCOUNTD, "gate", "--max-live", "1M", "--quiet", "--", "cat", input="hello")
    assert (done.stdout, done.stderr) == ("hello", "")


def test_reports_keep_text_as_text(tmp_path):
    odd = shutil.copy(CORPUS, tmp_path / "<b>|*&\x1b\uffff")
    junit, markdown, summary = tmp_path / "j.xml", tmp_path / "m.md", tmp_path / "s.json"
    report = gate("--max-live", "1K", "--max-peak", "1G", "--junit", junit, "--markdown", markdown,
                  "--summary", summary, "--", odd, 100, 0, "leak_list", status=FAILED)
    assert "\x1b" not in report

    suite = ElementTree.parse(junit).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "0"]
    failure = suite.find("testcase[@name='--max-live']/failure")
    assert failure.get("message").startswith("<b>|*&?") and "leak_list" in failure.text

    text = markdown.read_text()
    assert "| `--max-live` | **FAIL** | &lt;b&gt;\\|\\*&amp;?" in text
    assert "\n        leak_list (corpus.c" in text
    assert processes(summary)[0]["sites"][0]["live_bytes"] == 4000


def test_junit_is_written_when_the_command_fails(tmp_path):
    gate("--max-live", "1M", "--junit", tmp_path / "j.xml", "--", "false", status=COMMAND_FAILED)
    assert ElementTree.parse(tmp_path / "j.xml").find("testsuite/testcase/error") is not None


def test_scale_writes_the_last_run(tmp_path):
    gate("--scale", "10,20", "--tolerance", "1K", "--summary", tmp_path / "s.json",
         *corpus("leak_list", "{n}"), status=PASSED)
    assert processes(tmp_path / "s.json")[0]["balance_bytes"] == 800
