"""The balance at exit and the call counts of real programs equal valgrind's, exactly."""

import os
import re

import pytest

from harness import accountd, processes, run

SQL = """
CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT);
WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 500)
INSERT INTO item SELECT n, printf('%x', n * 2654435761) FROM counter;
CREATE INDEX item_name ON item (name);
SELECT length(group_concat(upper(name))) FROM item GROUP BY id % 7;
"""
LINES = "".join(f"{number * 7919 % 1000} line {number}\n" for number in range(500))

# None of these copies its environment, to which valgrind and accountd each add their own.
PROGRAMS = {
    "sqlite3": (["sqlite3", "-init", os.devnull, ":memory:"], SQL),
    "jq": (["jq", "-Rn", '[inputs | split(" ")] | group_by(.[0] | length) | map(length)'], LINES),
    "sed": (["sed", "-E", r"s/([0-9]+) (l.*e) ([0-9]+)/\3 \2 \1/; H; $!d; x"], LINES),
    "apt-config": (["apt-config", "dump"], ""),  # C++
}
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}


def number(pattern, text):
    return int(re.search(pattern, text)[1].replace(",", ""))


@pytest.mark.parametrize("name", PROGRAMS)
def test_figures_equal_valgrinds(name, tmp_path):
    argv, text = PROGRAMS[name]
    summary = tmp_path / "summary.json"
    oracle = run("valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no",
                 "--undef-value-errors=no", "--child-silent-after-fork=yes", *argv, input=text,
                 env=ENVIRONMENT)
    done = accountd("run", "--summary", summary, "--", *argv, input=text, env=ENVIRONMENT)
    assert done.stdout == oracle.stdout

    expected = {"balance_bytes": number(r"in use at exit: ([\d,]+) bytes", oracle.stderr),
                "allocs": number(r"([\d,]+) allocs", oracle.stderr),
                "frees": number(r"([\d,]+) frees", oracle.stderr),
                "allocated_bytes": number(r"([\d,]+) bytes allocated", oracle.stderr)}
    process = processes(summary)[0]
    assert {field: process[field] for field in expected} == expected
    assert expected["allocs"] > 100
