"""Over each allocator, a real program's balance at exit and its calls are exactly valgrind's."""

import os
import re
import shutil

import pytest

from harness import JEMALLOC, accountd, processes, run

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
    "apt-config": (["apt-config", "dump"], ""),
}
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
FIGURES = {"balance_bytes": r"in use at exit: ([\d,]+) bytes", "allocs": r"([\d,]+) allocs",
           "frees": r"([\d,]+) frees", "allocated_bytes": r"([\d,]+) bytes allocated"}
ALLOCATORS = {"glibc": "", "jemalloc": JEMALLOC, "mimalloc": "libmimalloc.so",
              "tcmalloc": "libtcmalloc_minimal.so.4"}


@pytest.fixture(scope="module", params=PROGRAMS)
def oracle(request):
    """A program, with its output and figures under valgrind."""
    argv, text = PROGRAMS[request.param]
    done = run("valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no",
               "--undef-value-errors=no", "--child-silent-after-fork=yes", *argv, input=text,
               env=ENVIRONMENT)
    figures = {field: int(re.search(pattern, done.stderr)[1].replace(",", ""))
               for field, pattern in FIGURES.items()}
    assert figures["allocs"] > 100
    return argv, text, done.stdout, figures


def measure(folder, preload, *argv, text=""):
    summary = folder / "summary.json"
    done = accountd("run", "--summary", summary, "--", *argv, input=text,
                    env={**ENVIRONMENT, "LD_PRELOAD": preload})
    return done.stdout, processes(summary)[0]


def cost_of_loading(folder, library, program):
    """What the library allocates as it starts. libstdc++ does too, unless the program has it."""
    loaded = "libstdc++.so.6" if "libstdc++" in run("ldd", shutil.which(program)).stdout else ""
    _, without = measure(folder, loaded, "true")
    _, with_it = measure(folder, f"{library} {loaded}", "true")
    return {field: with_it[field] - without[field] for field in FIGURES}


@pytest.mark.parametrize("name", ALLOCATORS)
def test_figures_equal_valgrinds(oracle, name, tmp_path):
    argv, text, expected_output, expected = oracle
    library = ALLOCATORS[name]
    output, process = measure(tmp_path, library, *argv, text=text)
    assert output == expected_output
    assert [each["name"] for each in process["allocators"] if each["covered"]] == [name]

    extra = cost_of_loading(tmp_path, library, argv[0]) if library else dict.fromkeys(FIGURES, 0)
    assert {field: process[field] - extra[field] for field in FIGURES} == expected
