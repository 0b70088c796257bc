"""Each verdict, of real programs on both allocators. They run side by side, as each takes time."""

import json
import os
import signal
import subprocess

import pytest

from census.shapes import NO_DECAY, SHAPER
from harness import ACCOUNTD, JEMALLOC, accountd, preloading, program, wait_for

STORIES = {
    "steady": ["fill=24,1000"],
    "heap-growth": ["forever", "fill=1,20000"],
    "non-heap-growth": ["fill=8,20000", "forever", "map=1"],
    "retention": ["fill=48,20000", "cap", "empty"],
    "fragmentation": ["scatter=40,256", "empty"],
}
CASES = [(verdict, library, mode) for verdict in STORIES for library in ("glibc", "jemalloc")
         for mode in ("shim", "light", "outside")]

# A shim that does not cover the heap must leave the answer as it is with no shim.
CASES += [(verdict, *setup) for verdict in STORIES
          for setup in (("jemalloc", "bundled"), ("glibc", "pool_only"))]

# These must be named for their growth, before they are large.
GROWING = {
    ("retention", "glibc", "growing"): ["forever", "burst=256"],
    ("retention", "jemalloc", "growing"): ["forever", "burst=256"],
    ("fragmentation", "glibc", "growing"): ["forever", "shrink=200"],
    ("fragmentation", "jemalloc", "growing"): ["forever", "splinter=1"],
}
CASES += GROWING
CASES += [("retention", "glibc-hugetlb", mode) for mode in ("shim", "outside")]

# No decay, and a burst uses the pages of the last one again however large their extent is.
JEMALLOC_SETTINGS = {"MALLOC_CONF": NO_DECAY["MALLOC_CONF"] + ",lg_extent_max_active_fit:64"}


def latest(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return json.loads(lines[-1]) if lines else {}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """The first reading of each case with its verdict, or else the last one."""
    folder = tmp_path_factory.mktemp("verdicts")
    groups, found = {case: [] for case in CASES}, {}

    def start(case, *argv, **options):
        groups[case].append(subprocess.Popen(
            [str(arg) for arg in argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            start_new_session=True, **options))
        return groups[case][-1]

    def stop(case):
        for child in groups.pop(case):
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()

    def all_found():
        for case in list(groups):
            found[case] = latest(folder / "-".join(case))
            if found[case].get("verdict") == case[0] and (case not in GROWING or
                                                          "grew by" in found[case]["finding"]):
                stop(case)
        return not groups

    try:
        for case in CASES:
            verdict, library, mode = case
            env = preloading(JEMALLOC if library == "jemalloc" else None, **JEMALLOC_SETTINGS)
            if library == "glibc-hugetlb":
                env["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=2"
            options = ["--quiet", "--audit", "off", "--jsonl", folder / "-".join(case)]
            story = GROWING.get(case, STORIES[verdict])
            if mode == "bundled":
                env = preloading(**JEMALLOC_SETTINGS)
                start(case, ACCOUNTD, "run", *options, "--", program("census/shaper_bundled"),
                      *story, env=env)
            elif mode in ("shim", "light", "growing"):
                options += ["--mode", "light"] if mode == "light" else []
                start(case, ACCOUNTD, "run", *options, "--", SHAPER, *story, env=env)
            else:
                shaper = SHAPER if mode == "outside" else program("census/shaper_pool_only")
                child = start(case, shaper, *story, env=env)
                child.stdout.readline()
                start(case, ACCOUNTD, "--pid", child.pid, *options)
        wait_for(all_found, "every verdict", timeout=40)
    except AssertionError:
        pass  # Each case that is left fails by itself, with its last reading.
    finally:
        for case in list(groups):
            stop(case)
    return found


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_each_verdict_comes_with_evidence_and_a_remedy(outcomes, case):
    verdict, library, _ = case
    reading = outcomes[case]

    assert reading["verdict"] == verdict, reading["finding"]
    assert "iB" in reading["finding"]
    assert case not in GROWING or "grew by" in reading["finding"]
    assert (reading["remedy"] is None) == (verdict == "steady")
    if verdict in ("retention", "fragmentation"):
        assert ("purge" if library == "jemalloc" else "malloc_trim") in reading["remedy"].lower()


def test_a_moment_is_too_little_evidence():
    done = accountd("run", "--quiet", "--summary", "-", "--", "true")
    assert json.loads(done.stdout)["processes"][0]["verdict"] == "unknown"
