import contextlib
import sqlite3

import pytest

from harness import program, run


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
