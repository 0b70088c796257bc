"""--record: what the file holds, what it survives, and what is refused."""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess

import pytest

from harness import (ACCOUNTD, AS_NOBODY, MIB, ROOT, accountd, needs_root, preloading, processes,
                     program, run, wait_for)

SAMPLES = ROOT / "tests/record/samples"
ENGINE = program("record/engine")


@pytest.fixture
def readings(query):
    """How many readings a file has so far; 0 before it is a recording."""
    def count(path):
        with contextlib.suppress(sqlite3.Error):
            return query(path, "SELECT count(*) FROM readings")[0][0]
        return 0
    return count


def test_a_report_repeats_the_live_summary(tmp_path, allocator):
    script = f"echo | {ENGINE} first; exec {ENGINE} second"
    accountd("run", "--record", tmp_path / "r.db", "--summary", tmp_path / "live.json",
             "--sample", 1, "--", "sh", "-c", script, input="\n\n\n", env=preloading(allocator))
    accountd("report", tmp_path / "r.db", "--summary", tmp_path / "later.json")
    assert (tmp_path / "later.json").read_text() == (tmp_path / "live.json").read_text()
    launched = processes(tmp_path / "later.json")[0]
    assert launched["reserved_bytes"] == 3 * MIB
    assert launched["sites"][0]["live_bytes"] == 12 * MIB
    assert sorted(os.listdir(tmp_path)) == ["later.json", "live.json", "r.db"]


def test_every_field_survives(synthetic):
    again = accountd("report", synthetic, "--summary", "-").stdout
    assert again == synthetic.with_suffix(".json").read_text()


def test_it_holds_every_reading_pool_and_mark(tmp_path, spawn, query, readings):
    path, jsonl = tmp_path / "r.db", tmp_path / "r.jsonl"
    child = spawn(ACCOUNTD, "run", "--quiet", "--interval", "20ms", "--record", path,
                  "--jsonl", jsonl, "--", ENGINE)
    wait_for(lambda: readings(path) > 2, "readings")
    child.communicate("\n\n")
    live = [json.loads(line) for line in jsonl.read_text().splitlines()]
    stored = query(path, "SELECT time_s, balance_bytes, rss_bytes, (SELECT reserved_bytes FROM "
                   "pool_readings WHERE reading_id = readings.id) FROM readings")
    assert [row[1:] for row in stored] == [
        (line["balance_bytes"], line["rss_bytes"], line["reserved_bytes"]) for line in live]
    assert [row[0] for row in stored] == pytest.approx([line["time_s"] for line in live])
    assert query(path, "SELECT iteration, label FROM marks") == [(1, "batch"), (2, "batch")]
    assert query(path, "SELECT state, end_code FROM processes") == [("exited", 0)]


def test_it_is_read_while_written_and_outlives_a_kill(tmp_path, spawn, query, readings):
    path = tmp_path / "r.db"
    target = spawn("sleep", "600")
    collector = spawn(ACCOUNTD, "--pid", target.pid, "--quiet", "--interval", "20ms",
                      "--record", path)
    wait_for(lambda: readings(path), "a first reading")
    assert "still being written" in accountd("report", path).stderr
    assert "another collector" in accountd("run", "--record", path, "--overwrite", "--", "true",
                                           status=2).stderr

    with contextlib.closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN")
        held = reader.execute("SELECT count(*) FROM readings").fetchone()[0]
        wait_for(lambda: readings(path) > held, "commits past a reader's open transaction")
    seen = readings(path)
    collector.kill()
    collector.wait()

    done = accountd("report", path, "--summary", "-")
    assert "cut short" in done.stderr
    assert json.loads(done.stdout)["processes"][0]["pid"] == target.pid
    assert readings(path) >= seen
    assert query(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_limit_on_file_size_is_an_error_that_keeps_the_start(tmp_path, spawn, readings):
    path = tmp_path / "r.db"
    target = spawn("sleep", "600")
    collector = spawn("prlimit", "--fsize=600000", ACCOUNTD, "--pid", target.pid, "--quiet",
                      "--interval", "1ms", "--record", path, stderr=subprocess.PIPE)
    assert any("cannot write" in line for line in collector.stderr)
    kept = readings(path)
    collector.send_signal(signal.SIGINT)
    assert "cannot complete" in collector.communicate()[1]
    assert collector.returncode == 3
    assert "cut short" in accountd("report", path).stderr
    assert readings(path) >= kept > 0


@needs_root
def test_a_full_disk_loses_nothing_once_there_is_room(tmp_path, spawn, query):
    disk = tmp_path / "disk"
    disk.mkdir()
    holder = spawn("unshare", "--mount", "sh", "-c", f"mount -t tmpfs -o size=4m none {disk} && "
                   f"head -c 3700k /dev/zero >{disk}/ballast && echo && exec cat")
    holder.stdout.readline()
    inside = ["nsenter", "--mount", "--target", holder.pid]
    collector = spawn(*inside, ACCOUNTD, "--pid", holder.pid, "--quiet", "--interval", "1ms",
                      "--record", disk / "r.db", stderr=subprocess.PIPE)
    assert any("disk is full" in line for line in collector.stderr)
    assert f"pid {holder.pid}" in run(*inside, ACCOUNTD, "report", disk / "r.db").stdout

    run(*inside, "rm", disk / "ballast")
    collector.send_signal(signal.SIGINT)
    assert collector.wait() == 0
    run(*inside, "cp", disk / "r.db", tmp_path)
    assert query(tmp_path / "r.db", "SELECT complete, lost_readings FROM recording") == [(1, 0)]
    assert query(tmp_path / "r.db", "SELECT count(*) = max(id) FROM readings") == [(1,)]


def test_it_replaces_a_file_only_when_asked(tmp_path, readings):
    path = tmp_path / "notes?mode=memory"
    path.write_text("mine")
    assert "--overwrite" in accountd("run", "--record", path, "--", "true", status=2).stderr
    failed = accountd("run", "--record", path, "--overwrite", "--", "/no/such", status=None)
    assert failed.returncode != 0 and path.read_text() == "mine"
    accountd("run", "--record", path, "--overwrite", "--", "true")
    assert readings(path) > 0


def test_nothing_is_left_of_a_run_that_never_began(tmp_path):
    accountd("run", "--record", tmp_path / "r.db", "--html", tmp_path / "r.html", "--", "/no/such",
             status=None)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name, message", [
    ("-", "regular file"), (".", "regular file"), ("no/r.db", "No such file")])
def test_a_place_that_cannot_hold_it_is_refused_at_once(tmp_path, name, message):
    done = accountd("run", "--record", name, "--", "touch", "ran", status=2, cwd=tmp_path)
    assert message in done.stderr and not os.listdir(tmp_path)


@pytest.mark.parametrize("argv", [
    ("report", "--html"), ("report", "--svg"), ("report", "--summary"),
    ("export", "--format", "csv", "-o")])
def test_no_output_replaces_its_own_input(tmp_path, synthetic, argv):
    path = shutil.copy(synthetic, tmp_path / "r.db")
    (tmp_path / "link").symlink_to(path)
    done = accountd(argv[0], path, *argv[1:], tmp_path / "link", status=2)
    assert "the recording itself" in done.stderr
    assert path.read_bytes() == synthetic.read_bytes()


@pytest.mark.parametrize("sql, message", [
    ("PRAGMA user_version = 3", "version 3.*\n.*newer accountd"),
    ("PRAGMA application_id = 0", "no recording"),
    ("DROP TABLE processes", "no process"),
    ("DELETE FROM processes", "no process"),
    ("DROP TABLE readings; CREATE VIEW readings AS WITH RECURSIVE r (rowid) AS "
     "(SELECT 1 UNION ALL SELECT rowid + 1 FROM r) SELECT * FROM r", "cannot read"),
])
def test_another_database_gets_a_clear_error(tmp_path, synthetic, sql, message):
    path = shutil.copy(synthetic, tmp_path / "r.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
    assert re.search(message, accountd("report", path, status=2).stderr)


def test_another_file_gets_a_clear_error_and_costs_no_report(tmp_path, synthetic):
    report = tmp_path / "old.html"
    report.write_text("mine")
    for content, message in [(b"", "is empty"), (b"a,b\n", "neither a recording nor"),
                             (synthetic.read_bytes()[:20000], "malformed")]:
        (tmp_path / "r.db").write_bytes(content)
        assert message in accountd("report", tmp_path / "r.db", "--html", report, status=2).stderr
    assert "No such file" in accountd("report", tmp_path / "absent", status=2).stderr
    assert "Is a directory" in accountd("report", tmp_path, status=2).stderr
    assert report.read_text() == "mine"


@needs_root
def test_a_killed_recording_is_read_in_a_folder_that_cannot_be_written(public_dir, synthetic):
    path = shutil.copy(synthetic, public_dir / "r.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    public_dir.chmod(0o755)
    assert "pid 1000" in run(*AS_NOBODY, public_dir / "accountd", "report", path).stdout


def test_version_1_still_opens():
    done = accountd("report", SAMPLES / "fuzz_recording/version-1.db", "--summary", "-")
    process = json.loads(done.stdout)["processes"][0]
    assert (process["pid"], process["signal"], process["verdict"]) == (1000, 9, "heap-growth")
    assert process["pools"][0]["limit_bytes"] == 128 * MIB
    assert process["ledger"]["pins"][0]["pinned_bytes"] == 9 * MIB
    assert process["sites"][0]["frames"][0]["function"] == "step0_0"


def test_the_manual_names_every_table_and_column(synthetic, query):
    manual = (ROOT / "docs/reference/recordings.md").read_text()
    names = query(synthetic, "SELECT m.name, c.name FROM sqlite_master AS m, "
                  "pragma_table_info(m.name) AS c WHERE m.type = 'table'")
    assert [name for row in names for name in row if f"`{name}`" not in manual] == []


def test_the_terminal_summary_has_the_verdict_and_the_headroom(synthetic, query):
    text = " ".join(accountd("report", synthetic, "--pid", 1001).stdout.split())
    (peak,), = query(synthetic, "SELECT max(unreserved_bytes) FROM readings WHERE process_id = 2")
    assert "worker-1 (pid 1001) was killed by SIGKILL" in text and "heap-growth" in text
    assert f"peaked at {peak / MIB:.0f} MiB, 20.0 s in, and is growing" in text
    assert f"headroom of {peak / MIB:.0f} MiB" in text
    assert "no process 7" in accountd("report", synthetic, "--pid", 7, status=2).stderr
