"""A recording that lacks a column or a table reads as if that had not been measured."""

import contextlib
import itertools
import json
import re
import shutil
import sqlite3

import pytest

from harness import ROOT, accountd

VERSION_1 = ROOT / "tests/record/samples/fuzz_recording/version-1.db"
SCHEMA = ("SELECT m.name, c.name, c.type, c.pk FROM sqlite_master AS m, "
          "pragma_table_info(m.name) AS c WHERE m.type = 'table'")


def altered(original, path, sql):
    shutil.copy(original, path)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for index, in db.execute("SELECT name FROM sqlite_master WHERE type = 'index'").fetchall():
            db.execute(f"DROP INDEX {index}")
        db.executescript(sql)
    return path


def read(path, readers=None):
    """The status and the output of the first readers, or of all, and what they said on stderr."""
    runs = [accountd(*argv, status=None, cwd=path.parent) for argv in [
        ("report", path.name, "--summary", "-", "--html", "/dev/null", "--svg", "/dev/zero"),
        *(("export", path.name, "--format", name) for name in ("csv", "trace", "folded")),
        ("report", path.name),
        ("diff", path.name, path.name)][:readers]]
    for done in runs:
        assert done.returncode == 0 or (done.returncode == 3 and "no call sites" in done.stderr), (
            done.args, done.stderr)
    return [(done.returncode, done.stdout) for done in runs], runs[0].stderr


@pytest.fixture
def small(synthesize):
    return synthesize(1, 8)


def test_each_missing_column_reads_as_null(tmp_path, small, query):
    columns = [row[:2] for row in query(small, SCHEMA) if not row[3]]
    assert len(columns) > 100
    # One column of each table at a time. A link between tables would hide the rest, so goes alone.
    links = [one for one in columns if one[1].endswith("_id") or one[1] == "stack"]
    plain = [[one for one in columns if one[0] == table and one not in links]
             for table in sorted({table for table, _ in columns})]
    batches = [list(filter(None, batch)) for batch in itertools.zip_longest(*plain)]
    for batch in batches + [[link] for link in links]:
        path = tmp_path / "r.db"
        missing, said = read(altered(small, path, ";".join(
            f"ALTER TABLE {table} DROP COLUMN {column}" for table, column in batch)))
        null, _ = read(altered(small, path, ";".join(
            f"UPDATE {table} SET {column} = NULL" for table, column in batch)), 2)
        assert missing[:2] == null, batch
        named = set(re.findall(r"lacks (\w+)\.(\w+),", said))
        assert named <= set(batch) and bool(named) == bool(said)


def test_each_missing_table_reads_as_empty(tmp_path, small, query):
    for table in {row[0] for row in query(small, SCHEMA)} - {"processes"}:
        missing, said = read(altered(small, tmp_path / "r.db", f"DROP TABLE {table}"))
        empty, _ = read(altered(small, tmp_path / "r.db", f"DELETE FROM {table}"))
        assert (missing, said) == (empty, ""), table


def test_a_missing_figure_is_null_and_a_missing_status_is_said(tmp_path, small):
    path = altered(small, tmp_path / "r.db", "ALTER TABLE readings DROP COLUMN rss_bytes; "
                   "ALTER TABLE processes DROP COLUMN end_code")
    done = accountd("report", path, "--summary", "-")
    process, = json.loads(done.stdout)["processes"]
    assert process["rss_bytes"] is None and process["balance_bytes"] > 0
    assert "lacks processes.end_code" in done.stderr and "rss_bytes" not in done.stderr


def test_what_we_write_has_every_column_that_the_first_release_reads(small, query):
    assert set(query(VERSION_1, SCHEMA)) <= set(query(small, SCHEMA))
    assert query(small, "PRAGMA user_version") == query(VERSION_1, "PRAGMA user_version")


def test_a_recording_of_the_first_release_opens_with_no_warning(tmp_path):
    assert read(altered(VERSION_1, tmp_path / "r.db", ""))[1] == ""
