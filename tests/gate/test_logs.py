"""A failure reads well in a log, and what it prints can be pasted into a suppression."""

import shutil

import pytest

from gate.gating import FAILED, PASSED, corpus, first_culprit, gate, growing
from harness import program, run


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def stripped():
    run("strip", shutil.copy(program("gate/corpus"), "stripped"))
    return ["--", "./stripped", 10, 0, "leak_list"]


def test_a_cut_stack_is_marked():
    command = growing("leak_too_deep", 1000)
    assert "… 53 more frames" in gate("--max-live", 0, *command, status=FAILED)
    assert "were not recorded" in gate("--max-live", 0, "--stacks", 1, *command, status=FAILED)


def test_missing_debug_information_gets_a_hint(stripped):
    assert "stripped has no debug information" in gate("--max-live", 0, *stripped, status=FAILED)
    assert "debug information" not in gate("--max-live", 0, *corpus("leak_list"), status=FAILED)


def test_a_failure_with_no_stack_says_why():
    report = gate("--max-live", 0, "--min-size", "1K", *corpus("leak_list"), status=FAILED)
    assert "This stack" not in report and "--min-size" in report


def test_what_follows_the_last_mark_is_not_blamed_for_growth():
    report = gate("--max-growth", "1/iter", *growing("leak_by_marks shut_down", 100), status=FAILED)
    assert report.count("This stack") == 1 and "leak_by_marks" in first_culprit(report)


@pytest.mark.parametrize("is_stripped", [False, True])
def test_a_printed_frame_is_a_suppression(tmp_path, stripped, is_stripped):
    command = stripped if is_stripped else corpus("leak_list", 10)
    frame = first_culprit(gate("--max-live", 0, *command, status=FAILED)).splitlines()[1]
    (tmp_path / "rules").write_text(f"leak:{frame}  # known\n")
    gate("--max-live", 0, "--suppressions", "rules", *command, status=PASSED)
    gate("--max-live", 0, "--suppressions", "rules", *command, "leak_lost", status=FAILED)


def test_a_pattern_on_the_command_line_adds_to_the_file(tmp_path):
    (tmp_path / "rules").write_text("leak:leak_list\n")
    check = ["--max-live", 0, "--ignore-stack", "leak_lost", "--ignore-stack", "absent"]
    command = corpus("leak_list leak_lost", 10)
    assert "leak_list" in first_culprit(gate(*check, *command, status=FAILED))
    assert "unused" not in gate(*check, "--suppressions", "rules", *command, status=PASSED)


@pytest.mark.parametrize("chain, status", [("leak_list < run < main", PASSED),
                                           ("leak_list < main", FAILED)])
def test_a_printed_chain_is_a_suppression(tmp_path, chain, status):
    (tmp_path / "rules").write_text(f"leak:{chain}\n")
    (tmp_path / "main").mkdir()  # a folder's name must not pass for a function's
    command = ["--", shutil.copy(program("gate/corpus"), "main"), 10, 0, "leak_list"]
    gate("--max-live", 0, "--suppressions", "rules", *command, status=status)
