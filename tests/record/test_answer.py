"""What people read: the answer first, nothing that does not apply, and no name cut."""

import contextlib
import json
import os
import re
import shutil
import sqlite3

import pytest

from harness import ACCOUNTD, SHIM, accountd, needs_root, preloading, program, run

LONG_NAME = "shop::" + "very_long_" * 30 + "name"


@pytest.fixture
def edited(tmp_path, synthetic):
    """The synthetic recording after some SQL."""
    def edit(sql):
        path = shutil.copy(synthetic, tmp_path / "r.db")
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(sql)
        return path
    return edit


def with_columns(columns):
    return {**os.environ, "COLUMNS": str(columns)}


def test_the_verdict_and_remedy_stand_above_the_figures(synthetic):
    title, verdict, remedy, *rest = accountd("report", synthetic).stdout.splitlines()
    assert "(pid 1000) was killed" in title
    assert verdict.startswith("Verdict: heap-growth. It grows") and remedy.startswith("Remedy:")
    assert any(line.startswith("  balance") for line in rest)


def test_a_process_that_is_gone_at_once_still_has_a_verdict():
    title, verdict = accountd("run", "true").stderr.strip().splitlines()[:2]
    assert "exited with status 0" in title
    assert re.match(r"Verdict: [a-z-]+\. \w+ \w+", verdict)


def test_a_descendant_with_a_problem_comes_before_a_larger_process_with_none(edited):
    path = edited("UPDATE processes SET verdict = 'steady' WHERE pid != 1001;"
                  "UPDATE readings SET peak_balance_bytes = 5 WHERE process_id = 2")
    text = accountd("report", path).stdout
    assert text.startswith("worker-1 (pid 1001)") and "(pid 1000)" in text
    assert re.search(r"allocations\n  worker-1 .* heap-growth\n  worker-2 .*\d\n", text)


def test_what_was_not_measured_is_left_out(spawn):
    target = spawn("sleep", "600")
    text = accountd("--pid", target.pid, "--duration", "300ms", "--interval", "100ms").stdout
    assert "sleep[" in text and "Verdict: " in text
    assert not re.search(r"audit|at most 0 B| -(,|  |$)", text, re.MULTILINE), text


def test_a_trim_that_would_return_nothing_is_not_mentioned(synthetic, edited):
    assert "would return" in accountd("report", synthetic).stdout
    path = edited("UPDATE ledgers SET trimmable_bytes = 0")
    assert "would return" not in accountd("report", path).stdout


def test_no_name_is_cut_in_a_pipe_or_a_file(edited):
    path = edited(f"UPDATE frames SET function = '{LONG_NAME}' WHERE function = 'step0_0'")
    for argv in [], ["--html", "-"], ["--summary", "-"]:
        assert LONG_NAME in accountd("report", path, *argv).stdout
    narrow = accountd("report", path, env=with_columns(60)).stdout
    assert LONG_NAME in "".join(narrow.split())


@pytest.mark.parametrize("columns", [40, 72, 200])
def test_columns_is_honoured_and_loses_no_word(edited, columns):
    path = edited(f"UPDATE processes SET remedy = '{'Do this. ' * 30}'")
    text = accountd("report", path, env=with_columns(columns)).stdout
    assert columns - 12 < max(map(len, text.splitlines())) <= columns
    assert "".join(text.split()) == "".join(accountd("report", path).stdout.split())


@needs_root
def test_top_once_leaves_out_columns_to_fit():
    top = ["unshare", "--pid", "--fork", "--mount-proc", ACCOUNTD, "top", "--once"]
    assert "CGROUP" in run(*top).stdout
    assert max(map(len, run(*top, env=with_columns(60)).stdout.splitlines())) <= 60


@pytest.mark.parametrize("age_s, words", [(0.25, "250 ms"), (40, "40.0 s")])
def test_a_ledger_is_never_shown_without_its_age(edited, age_s, words):
    path = edited(f"UPDATE ledgers SET time_s = 59 - {age_s} WHERE id IN "
                  "(SELECT ledger_id FROM processes)")
    assert f"{words} before the last reading" in accountd("report", path).stdout
    assert f"{words} before the last reading" in accountd("report", path, "--svg", "-").stdout
    summary = json.loads(accountd("report", path, "--summary", "-").stdout)
    assert summary["processes"][0]["ledger"]["age_s"] == age_s


def test_every_finding_stands_with_its_remedy_above_the_figures(synthetic):
    answer = accountd("report", synthetic).stdout.split("\n\n")[0].splitlines()
    assert answer[3:6] == ["Also:    open-files. Its memfds grow. They fill a ring.",
                           "Remedy:  Close them.",
                           "Also:    lazy-free. =Some pages were given back."]
    assert sum("It grows" in line for line in answer) == 1


@pytest.mark.parametrize("cause, verdict, words", [
    ("open-files", "non-heap-growth", "non-heap-growth (open-files)"),
    ("spike", "steady", "spike, otherwise steady"),
    ("oom-kill", "heap-growth", "oom-kill, with heap-growth"),
    ("oom-kill", "unknown", "oom-kill"),
    ("unexplained", "unknown", "unknown")])
def test_the_verdict_line_names_the_cause(edited, cause, verdict, words):
    path = edited(f"UPDATE findings SET cause = '{cause}' WHERE cause = 'heap-growth';"
                  f"UPDATE processes SET verdict = '{verdict}'")
    assert f"\nVerdict: {words}. It grows" in accountd("report", path).stdout


def test_a_recording_with_no_findings_keeps_its_verdict_and_claims_no_empty_list(edited):
    path = edited("DROP TABLE findings")
    assert "\nVerdict: heap-growth. It grows" in accountd("report", path).stdout
    process = json.loads(accountd("report", path, "--summary", "-").stdout)["processes"][0]
    assert process["findings"] is None and process["verdict"] == "heap-growth"


def test_memory_outside_rss_and_named_mappings_are_shown_where_they_matter(synthetic, edited):
    text = accountd("report", synthetic).stdout
    rows = [r"swap .* not in RSS", r"page tables .* not in RSS",
            r"open files .*\n +of which +20.0 MiB +memfd frame-\*.*, in 40 descriptors",
            r"socket buffers .*\n +of which +6.00 MiB +unread, in 12 TCP sockets",
            r"960 MiB +120 +thread-stacks; \+1.00 MiB/s; the count rose by 60",
            r"50.0 MiB +100 MiB +25 +/data/part-\*"]
    assert [row for row in rows if not re.search(row, text)] == []
    small = accountd("report", edited(
        "UPDATE readings SET swap_bytes = 0, page_table_bytes = 9000, open_file_bytes = NULL,"
        " socket_bytes = 0; UPDATE ledger_files SET bytes = 9000;"
        "UPDATE ledger_regions SET bytes = 9000")).stdout
    assert not re.search(r"not in RSS:|descriptors|sockets|Mapped files", small)
    assert "thread-stacks" in small  # it is small, but it grows


def test_a_column_of_call_sites_that_was_not_measured_is_left_out(edited):
    path = edited("UPDATE sites SET growth_bytes = NULL, resident_bytes = NULL")
    assert re.search(r"LIVE +ERROR +ALLOCATED +AGE +CALL SITE", accountd("report", path).stdout)


def test_plain_lines_tell_a_finding_once_while_the_process_runs(spawn):
    leaker = spawn(program("fleet/holder"), env=preloading(SHIM))
    print("leak 100000", file=leaker.stdin, flush=True)
    leaker.stdout.readline()
    collector = spawn(ACCOUNTD, "--pid", leaker.pid, "--audit", "off", "--interval", "100ms")
    assert any(line.startswith("Found:   heap-growth. ") for line in collector.stdout)
    later = [collector.stdout.readline() for _ in range(20)]
    assert not any(line.startswith("Found:   heap-growth") for line in later)
