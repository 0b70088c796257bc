"""Call sites from recordings: diff, and the exports, read back by pprof itself."""

import json
import re

import pytest

from harness import ACCOUNTD, KIB, accountd, program, run, wait_for


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for name, sample, *command in [("before", 1, "callers", "mix", 1000),
                                   ("after", 1, "callers_clang", "mix", 3000),
                                   ("request", 1, "callers", "request"),
                                   ("unsampled", 0, "callers", "request")]:
        accountd("run", "-q", "--audit", "off", "--sample", sample, "--record", folder / name, "--",
                 program(f"sites/{command[0]}"), *command[1:])
    return folder


def test_diff_matches_sites_across_a_rebuild(recordings):
    changes = json.loads(accountd("diff", "--json", "before", "after", cwd=recordings).stdout)
    (site,) = changes["sites"]
    assert site["title"].startswith("small_blocks")
    assert (site["before_bytes"], site["after_bytes"]) == (100_000, 300_000)
    assert changes["total"]["growth_bytes"] == site["growth_bytes"] == 200_000


def test_diff_as_text(recordings):
    grew = accountd("diff", "before", "after", cwd=recordings).stdout
    assert "Grew\n  +195 KiB, from 97.7 KiB to 293 KiB\n      small_blocks (callers.c:" in grew
    shrank = accountd("diff", "after", "before", cwd=recordings).stdout
    assert "No call site grew" in shrank and "Shrank\n  -195 KiB" in shrank


@pytest.mark.parametrize("argv, status, reason", [
    (["before"], 2, "two recordings"),
    (["before", "missing"], 2, "missing"),
    (["before", "after", "--comm", "nobody"], 2, "no process named"),
    (["unsampled", "after"], 3, "no call sites"),
])
def test_diff_refuses_what_it_cannot_compare(recordings, argv, status, reason):
    assert reason in accountd("diff", *argv, status=status, cwd=recordings).stderr


def test_pprof_reads_the_export(recordings, tmp_path):
    accountd("export", recordings / "request", "--format", "pprof", "-o", tmp_path / "heap.pb.gz")
    traces = run("go", "tool", "pprof", "-traces", "-unit=B", "-lines", tmp_path / "heap.pb.gz")
    assert traces.stderr == "" and "Type: inuse_space" in traces.stdout
    assert re.search(r"3000B +xmalloc \S+callers.c:\d+\n +make_header \S+ \(inline\)\n"
                     r" +parse_request \S+\n +main ", traces.stdout)


def test_pprof_has_counts_of_allocations_and_a_time(recordings, tmp_path):
    accountd("export", recordings / "before", "--format", "pprof", "-o", tmp_path / "heap.pb.gz")
    top = run("go", "tool", "pprof", "-top", "-alloc_objects", tmp_path / "heap.pb.gz").stdout
    assert re.search(r"^ +1000 .* small_blocks", top, flags=re.M)
    assert re.search(r"^Time: .*20[2-9]\d", top, flags=re.M)


def test_the_recording_follows_the_balance(spawn, tmp_path):
    collector = spawn(ACCOUNTD, "run", "-q", "--audit", "off", "--sample", 1, "--record",
                      tmp_path / "r", "--", program("sites/callers"), "steps", 2)

    def folded():
        return accountd("export", tmp_path / "r", "--format", "folded", "-o", "-",
                        status=None).stdout

    for step in 1, 2:
        assert collector.stdout.readline() == "ready\n"
        wait_for(lambda: f"large_blocks {step * 640 * KIB}" in folded(), "a new survey")
        print(file=collector.stdin, flush=True)
    assert collector.wait() == 0


def test_folded_stacks(recordings):
    lines = accountd("export", recordings / "request", "--format", "folded", "-o", "-").stdout
    assert lines.splitlines()[0].endswith(";main;parse_request;make_header;xmalloc 3000")
    assert sum(int(line.rsplit(" ", 1)[1]) for line in lines.splitlines()) == 3016
