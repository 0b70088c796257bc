"""A tree as one thing: --tree, a list of pids and run, against the kernel's smaps_rollup."""

import json
import re

import pytest

from groups.trees import Watch, children, rollup_bytes
from harness import MIB, accountd, needs_root, processes, program, wait_for

FAMILY = program("groups/family")


def start(spawn, mode, workers, shared_mib):
    parent = spawn(FAMILY, mode, workers, shared_mib)
    assert parent.stdout.readline() == "ready\n"
    return parent


def test_twenty_processes_count_shared_pages_once_and_fit_one_screen(spawn, tmp_path):
    parent = start(spawn, "idle", 19, 64)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait("SELECT 1 FROM groups WHERE verdict = 'steady' AND processes = 20")
    group = watch.stop()
    pids = [parent.pid, *children(parent.pid)]

    assert (group["kind"], sorted(group["pids"]), group["findings"]) == ("tree", sorted(pids), [])
    assert group["pss_bytes"] == pytest.approx(sum(rollup_bytes(pid, "Pss") for pid in pids),
                                               rel=0.03)
    assert group["private_bytes"] == pytest.approx(
        sum(rollup_bytes(pid, "Private_Clean", "Private_Dirty") for pid in pids), rel=0.03)
    assert group["rss_bytes"] > 10 * group["pss_bytes"]
    assert group["charged_bytes"] is None
    assert len(watch.closing_text().splitlines()) <= 24

    accountd("report", watch.recording, "--summary", tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["groups"] == [group]
    assert accountd("report", watch.recording).stdout.startswith("The tree of family")


def test_the_worker_that_leaks_is_named_by_its_title(spawn, tmp_path):
    parent = start(spawn, "leak", 8, 16)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait("SELECT 1 FROM groups WHERE verdict = 'heap-growth'")
    group = watch.stop()
    leaker = children(parent.pid)[2]

    assert f"{leaker} (worker 3" in group["findings"][0]["message"]
    assert [member["pid"] for member in group["members"] if member["differs"]] == [leaker]


def test_a_remedy_names_no_process_that_has_ended(spawn, tmp_path):
    parent = start(spawn, "leak", 3, 4)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait("SELECT 1 FROM groups WHERE remedy LIKE '%--inject%'")
    parent.stdin.close()
    group = watch.result()

    assert "--pid PID --inject" in group["remedy"]
    assert not re.search(r"--pid \d", watch.closing_text().partition("warning:")[0])


def test_a_worker_far_larger_than_its_siblings_is_named_though_nothing_grows(spawn, tmp_path):
    parent = start(spawn, "hoard", 6, 16)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait("SELECT 1 FROM groups WHERE finding LIKE '%stands out%'")
    group = watch.stop()

    assert f"{children(parent.pid)[2]} (worker 3" in group["finding"]


def test_later_children_join(spawn, tmp_path):
    parent = spawn(FAMILY, "late", 3, 4)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait("SELECT 1 FROM groups WHERE processes = 1")
    print(file=parent.stdin, flush=True)
    watch.wait("SELECT 1 FROM groups WHERE processes = 4")

    assert sorted(watch.stop()["pids"]) == sorted([parent.pid, *children(parent.pid)])


def test_a_fork_ends_the_long_rest_between_readings_of_pss(spawn, tmp_path):
    parent = spawn(FAMILY, "late", 1, 1000)
    wait_for(lambda: rollup_bytes(parent.pid, "Rss") > 1000 * MIB, "the parent to fill", 120)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait(f"SELECT 1 FROM groups WHERE private_bytes > {900 * MIB}")
    print(file=parent.stdin, flush=True)
    watch.wait(f"SELECT 1 FROM groups WHERE private_bytes < {100 * MIB}")
    watch.stop()


@pytest.mark.parametrize("launched", [False, True], ids=["attached", "run"])
def test_copy_on_write_is_a_cause(spawn, tmp_path, launched):
    if launched:
        watch = Watch(spawn, tmp_path, "run", command=["--", FAMILY, "copy", 1, 400])
    else:
        watch = Watch(spawn, tmp_path, "--pid", start(spawn, "copy", 1, 400).pid, "--tree")
    watch.wait("SELECT 1 FROM group_findings "
               "WHERE cause = 'copy-on-write' AND growth_bytes_per_s > 0")
    if launched:
        watch.process.stdin.close()
    group = watch.result() if launched else watch.stop()

    assert group["verdict"] == "non-heap-growth"
    assert group["findings"][0]["cause"] == "copy-on-write"
    assert 4 * MIB < group["findings"][0]["bytes"] <= group["pss_bytes"] - 400 * MIB
    assert "Copy-on-write" in watch.closing_text().splitlines()[1]


def test_a_long_list_of_pids_is_one_group(spawn, tmp_path):
    parent = start(spawn, "idle", 5, 8)
    pids = [*children(parent.pid), parent.pid]
    watch = Watch(spawn, tmp_path, "--pid", " ".join(map(str, pids)))
    watch.wait("SELECT 1 FROM groups WHERE pss_bytes > 0")
    group = watch.stop()

    assert sorted(group["pids"]) == sorted(pids) and f"pid {parent.pid}" in group["name"]
    assert len(processes(watch.summary)) == len(pids)


def test_a_lone_pid_mentions_its_children(spawn, tmp_path):
    parent = start(spawn, "idle", 3, 4)
    accountd("--pid", parent.pid, "--duration", "0.5s", "--summary", tmp_path / "s.json")
    process, = processes(tmp_path / "s.json")

    assert any("3 child processes" in text and "--tree" in text for text in process["warnings"])
    assert process["cmdline"] == f"{FAMILY} idle 3 4"
    assert process["pss_bytes"] == pytest.approx(rollup_bytes(parent.pid, "Pss"), rel=0.1)


def test_no_cmdline_keeps_titles_out_of_every_file(spawn, tmp_path):
    parent = start(spawn, "idle", 3, 4)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree", "--no-cmdline",
                  "--html", tmp_path / "r.html", "--jsonl", tmp_path / "r.jsonl")
    watch.wait("SELECT 1 FROM groups WHERE pss_bytes > 0")
    watch.stop()

    for path in tmp_path.iterdir():
        assert b"idle 3 4" not in path.read_bytes() and b"worker 1" not in path.read_bytes(), path


@needs_root
def test_a_large_process_is_estimated_within_its_error(spawn, tmp_path):
    parent = start(spawn, "idle", 2, 600)
    watch = Watch(spawn, tmp_path, "--pid", parent.pid, "--tree")
    watch.wait("SELECT 1 FROM groups WHERE pss_bytes > 0 AND processes = 3")
    group = watch.stop()
    true_bytes = sum(rollup_bytes(pid, "Pss") for pid in [parent.pid, *children(parent.pid)])

    assert abs(group["pss_bytes"] - true_bytes) <= group["pss_error_bytes"] <= 0.05 * true_bytes
