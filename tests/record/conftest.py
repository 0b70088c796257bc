import contextlib
import sqlite3
import subprocess

import pytest

from harness import ACCOUNTD, MIB, program, run, wait_for
from record.browser import Page, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "page.html")
    if browser.name != "firefox":  # whose driver keeps no log
        # Debian 13's dygraphs remarks on the points that a zoom leaves out.
        assert [line for line in browser.get_log("browser")
                if " points out of " not in line["message"]] == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.fixture(scope="session")
def synthesize(tmp_path_factory):
    """Makes a recording with synthesize.c, and the live summary of it with the suffix .json."""
    def make(processes, seconds):
        path = tmp_path_factory.getbasetemp() / f"synthetic-{processes}-{seconds}.db"
        if not path.exists():
            run(program("record/synthesize"), path, processes, seconds, path.with_suffix(".json"))
        return path
    return make


@pytest.fixture
def synthetic(synthesize):
    return synthesize(3, 60)


@pytest.fixture(scope="session")
def query():
    """Asks a recording through Python's own SQLite."""
    def ask(path, sql, *values):
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(sql, values).fetchall()
    return ask


@pytest.fixture(scope="session")
def phases(tmp_path_factory, query):
    """A real run that keeps memory in three functions in turn, and frees it all. Gives its
    recording, and the time of a profile after each phase."""
    path, times = tmp_path_factory.mktemp("phases") / "phases.db", []

    def profile_of(mib):
        with contextlib.suppress(sqlite3.Error):
            return query(path, "SELECT time_s FROM snapshots JOIN sites ON snapshot_id = "
                         "snapshots.id WHERE time_s > ? GROUP BY snapshots.id "
                         "HAVING SUM(live_bytes) / ? = ?", max(times, default=-1), MIB, mib)

    with subprocess.Popen([ACCOUNTD, "run", "--quiet", "--sample", "1", "--record", path, "--",
                           program("record/phases")], stdin=subprocess.PIPE, text=True) as running:
        for words, mib in ("orders\norders", 12), ("users", 18), ("deep", 24), ("free", 0):
            print(words, file=running.stdin, flush=True)
            times.append(wait_for(lambda: profile_of(mib), f"a profile of {mib} MiB", 60)[0][0])
    return path, times
