"""Suppressions and baselines."""

import json
import pathlib

import pytest

from gate.gating import (COMMAND_FAILED, FAILED, PASSED, UNMEASURED, USAGE, corpus, first_culprit,
                         gate)

SAMPLE = pathlib.Path(__file__).parent / "samples/fuzz_baseline/format-1.json"


@pytest.fixture
def rules(tmp_path):
    def write(text):
        (tmp_path / "rules").write_bytes(text if isinstance(text, bytes) else text.encode())
        return ["--suppressions", tmp_path / "rules"]
    return write


def test_suppressions_are_exact_and_unused_ones_listed(rules):
    given = rules("# known\nleak:leak_large\nleak:churn\nleak:no_such_function\n")
    command = corpus("leak_large churn leak_lost", 100)
    report = gate("--max-live", 2400, *given, *command, status=PASSED)
    assert "Suppressed 6.25 MiB at exit: leak:leak_large" in report
    assert "rules:3: unused suppression: leak:churn" in report
    assert "rules:4: unused suppression: leak:no_such_function" in report
    report = gate("--max-live", 2399, *given, *command, status=FAILED)
    assert report.count("This stack") == 1 and "leak_lost" in first_culprit(report)


@pytest.mark.parametrize("check, size", [(["--max-growth", "1/iter"], 400),
                                         (["--scale", "200,400"], "{n}")])
@pytest.mark.parametrize("known", ["leak_large", "leak_until_exit", "leak_doubling"])
def test_a_suppressed_leak_does_not_grow(rules, check, size, known):
    gate(*check, *rules(f"leak:^{known}$"), *corpus(known, size), status=PASSED)


@pytest.mark.parametrize("check, size, pause_us", [(["--max-growth", "1/iter"], 400, 0),
                                                   (["--scale", "200,400"], "{n}", 0),
                                                   (["--max-growth", "1K/s"], 1200, 2500)])
def test_a_suppressed_leak_hides_no_other(rules, check, size, pause_us):
    command = corpus("leak_large leak_lost", size, pause_us)
    report = gate(*check, *rules("leak:leak_large"), *command, status=FAILED)
    assert "leak_lost" in first_culprit(report) and "leak_large (" not in report


def test_suppressed_blocks_that_were_never_seen_are_no_failure_and_no_pass(rules):
    gate("--max-growth", "1/iter", "--interval", "10s", *rules("leak:leak_until_exit"),
         *corpus("leak_until_exit cache", 400), status=UNMEASURED)


@pytest.mark.parametrize("text", [
    "leak:leak_list", "\ufeffleak:leak_list\r\n", "\n\n  leak: leak_list \t\n",
    "#\rleak:leak_list\r", "leak:programs/corpus.c$", "leak:tests/gate/corpus", "leak:^le*_l*t$",
    "leak:^main$",
])
def test_forms_of_a_suppression(rules, text):
    gate("--max-live", 0, *rules(text), *corpus("leak_list", 10), status=PASSED)


@pytest.mark.parametrize("text, reason", [
    ("leak:a\r\nleak_list\r\n", "rules:2: 'leak_list' does not start with 'leak:'"),
    ("leak:\n", "has no pattern"),
    ("leak:a".encode("utf-16"), "UTF-16"),
    ("#" * (5 << 20), "limit of 4 MiB"),
], ids=["no prefix", "empty", "utf-16", "huge"])
def test_bad_suppressions(rules, text, reason):
    assert reason in gate("--max-live", 0, *rules(text), "--", "true", status=USAGE)


@pytest.fixture
def baseline(tmp_path):
    path = tmp_path / "baseline.json"
    gate("--baseline", path, "--update-baseline", *corpus("big_heap cache", 100), status=PASSED)
    return path


def test_a_baseline_is_the_same_after_a_rebuild(baseline):
    before = baseline.read_text()
    rebuilt = corpus("big_heap cache", 100, build="corpus_rebuilt")
    gate("--baseline", baseline, *rebuilt, status=PASSED)
    gate("--baseline", baseline, "--update-baseline", *rebuilt, status=PASSED)
    assert baseline.read_text() == before
    assert json.loads(before)["programs"]["(command)"]["live_bytes"] == (64 << 20) + 4000


def test_a_large_heap_hides_no_small_leak(baseline):
    leaking = corpus("big_heap cache leak_list", 100, build="corpus_rebuilt")
    report = gate("--baseline", baseline, *leaking, status=FAILED)
    assert report.count("This stack") == 1 and "leak_list" in first_culprit(report)
    for tolerance, status in ("4000", PASSED), ("3999", FAILED), ("1%", PASSED):
        gate("--baseline", baseline, "--tolerance", tolerance, *leaking, status=status)


def test_a_higher_peak_fails(baseline):
    report = gate("--baseline", baseline, *corpus("big_heap spike cache", 100), status=FAILED)
    assert "at its peak" in report and "spike" in first_culprit(report)


def test_an_improvement_suggests_tightening(baseline):
    assert "--update-baseline" in gate("--baseline", baseline, *corpus("cache"), status=PASSED)


def test_a_failed_run_leaves_the_baseline(baseline):
    before = baseline.read_text()
    gate("--baseline", baseline, "--update-baseline", "--", "false", status=COMMAND_FAILED)
    gate("--baseline", baseline, "--update-baseline", *corpus("cache", build="corpus_static"),
         status=UNMEASURED)
    assert baseline.read_text() == before
    assert list(baseline.parent.iterdir()) == [baseline]


def test_format_1_is_read_as_an_editor_saves_it(tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    for path in SAMPLE, saved:
        gate("--baseline", path, *corpus("leak_list", 100), status=PASSED)
        gate("--baseline", path, *corpus("leak_list", 200), status=FAILED)


@pytest.mark.parametrize("text, reason", [
    ('{"name": "package"}', "not a baseline"),
    ("{\n<<<<<<< HEAD", ":2: not a baseline"),
    ('{"format": 3}', "upgrade accountd"),
    ('{"format": 1, "programs": {"a": {"live_bytes": "4K"}}}', '"live_bytes" of "a"'),
])
def test_another_file_is_neither_read_nor_replaced(tmp_path, text, reason):
    path = tmp_path / "other.json"
    path.write_text(text)
    assert reason in gate("--baseline", path, "--update-baseline", "--", "true", status=USAGE)
    assert path.read_text() == text


def test_a_missing_baseline_is_no_pass(tmp_path):
    assert "--update-baseline" in gate("--baseline", tmp_path / "none", "--", "true", status=USAGE)
