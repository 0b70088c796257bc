"""The collector stays small when every block has a stack of its own."""

import contextlib
import json
import pathlib
import re
import sqlite3
import subprocess

from harness import ACCOUNTD, KIB, MIB, program, wait_for

STACKS, BLOCK_BYTES, LIMIT_BYTES = 500_000, 32, 150 * MIB
FOREST = ["--audit", "off", "--sample", 1, "--", program("sites/forest"), STACKS]


def step(collector, line=""):
    print(line, file=collector.stdin, flush=True)
    assert collector.stdout.readline() == "ready\n"


def peak_rss_bytes_at_exit(collector):
    """The kernel's own mark. wait4() would give the far larger one of the collector's child."""
    marks = []

    def has_ended():
        status = pathlib.Path(f"/proc/{collector.pid}/status").read_text()
        marks.extend(re.findall(r"VmHWM:\s+(\d+)", status))
        return "VmHWM" not in status

    collector.stdin.close()
    wait_for(has_ended, "the collector to end", timeout=300)
    return int(marks[-1]) * KIB


def recorded_live_bytes(recording):
    sql = ("SELECT sum(live_bytes) FROM sites "
           "WHERE snapshot_id = (SELECT last_snapshot_id FROM processes)")
    with contextlib.suppress(sqlite3.OperationalError), contextlib.closing(
            sqlite3.connect(f"{recording.as_uri()}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchone()[0] or 0
    return 0


def test_run_with_every_output(spawn, tmp_path):
    recording, summary = tmp_path / "r.db", tmp_path / "s.json"
    collector = spawn(ACCOUNTD, "run", "--record", recording, "--summary", summary, "--html",
                      tmp_path / "r.html", *FOREST, stderr=subprocess.DEVNULL)
    assert collector.stdout.readline() == "ready\n"
    for rounds, line in (1, ""), (2, ""), (3, "free"):
        held_bytes = rounds * STACKS * BLOCK_BYTES
        wait_for(lambda least=held_bytes: recorded_live_bytes(recording) >= least,
                 "a profile of every stack", timeout=300)
        step(collector, line)
    assert peak_rss_bytes_at_exit(collector) < LIMIT_BYTES
    assert collector.wait() == 0
    peak = json.loads(summary.read_text())["processes"][0]["peak_sites"]
    assert len(peak) > 2000
    assert sum(site["live_blocks"] for site in peak) >= 0.95 * 3 * STACKS


def test_gate(spawn):
    collector = spawn(ACCOUNTD, "gate", "--max-live", "1M", "--max-growth", "1G/s", *FOREST,
                      stderr=subprocess.PIPE)
    assert collector.stdout.readline() == "ready\n"
    step(collector)
    step(collector)
    assert peak_rss_bytes_at_exit(collector) < LIMIT_BYTES
    assert "(forest.c:" in collector.stderr.read()
