"""Each incident and its healthy twin in one setup. tests/long/test_diagnosis.py has the others."""

import json

import pytest

from diagnosis.corpus import QUICK_CASES, Watch, causes, incident, label, side_by_side, try_case
from harness import MIB, accountd, processes, program


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return side_by_side(try_case, tmp_path_factory.mktemp("corpus"), QUICK_CASES, width=50)


@pytest.mark.parametrize("case", QUICK_CASES, ids=label)
def test_the_diagnosis_is_right(outcomes, case):
    assert not outcomes[case].result(), outcomes[case].result()


def test_freeing_everything_at_exit_hides_neither_the_growth_nor_its_site(tmp_path):
    with incident(tmp_path, "leak", "glibc", "shim") as watch:
        watch.until(lambda reading: "record_request" in reading["finding"])
        watch.tell("exit")
        assert watch.program.wait(60) == 0
    process = processes(tmp_path / "summary")[0]
    assert process["balance_bytes"] < 100000
    assert causes(process)[0] == "heap-growth" and "record_request" in process["finding"]


@pytest.mark.parametrize("way", ["shim", "outside", "light"])
def test_a_slow_leak_beside_a_large_table_is_not_steady_and_not_the_tables_doing(tmp_path, way):
    with incident(tmp_path, "leak-beside-table", "glibc", way) as watch:
        watch.until(lambda reading: reading["rss_bytes"] > 200 * MIB)
        said = watch.until(lambda reading: "KiB/s" in reading["finding"] and
                           reading["verdict"] != "steady")
    assert said["verdict"] in ("unknown", "heap-growth") and "KiB/s" in said["finding"]
    assert "gained" not in said["finding"] or "record_request" in said["finding"]


# What the finding and its remedy say of a program that never calls malloc.
WITHOUT_MALLOC = {("fibers", "outside"): ("mapped outside the heap grew", "munmap the rest"),
                  ("static", "outside"): ("filling 'static data of own_memory'", "global array"),
                  ("break", "outside"): ("cannot explain", "manages this memory itself"),
                  ("break", "shim"): ("moves its break itself", "sbrk")}


def watch_without_malloc(folder, how, way):
    def is_right(reading):
        finding, remedy = WITHOUT_MALLOC[how, way]
        return finding in reading["finding"] and remedy in (reading["remedy"] or "")

    with Watch(folder, [program("diagnosis/own_memory"), how], None, way) as watch:
        last = watch.until(is_right)
    return None if is_right(last) else last["findings"]


def test_growth_in_a_program_that_never_calls_malloc(tmp_path):
    done = side_by_side(watch_without_malloc, tmp_path, WITHOUT_MALLOC)
    assert not [wrong.result() for wrong in done.values() if wrong.result()]


def test_a_process_that_ends_at_once_has_a_verdict_that_says_so():
    done = accountd("run", "--quiet", "--summary", "-", "--interval", "1h", "--",
                    program("diagnosis/incident"), "burst", input="exit\n")
    process = json.loads(done.stdout.removeprefix("ready\n"))["processes"][0]
    assert (process["verdict"], process["findings"]) == ("unknown", [])
    assert "ended too soon" in process["finding"] and "heap peaked at" in process["finding"]


# The incident, the cause to wait for, and the words of --fail-on, with the gate's status.
GATES = {("memfds", "open-files", "open-files"): 1,
         ("memfds", "open-files", "thread-stacks,spike"): 0,
         ("leak-beside-warm-up", "mmap-growth", "non-heap-growth"): 1,
         ("spike", "spike", "spike"): 1,
         ("own-pool", "unexplained", "heap-growth"): 0,
         ("own-pool", "unexplained", "page-cache"): 3}


def run_gate(folder, name, awaited, failing):
    folder.mkdir()
    found = f"""tail -n 3 log | grep -q '"cause": *"{awaited}"'"""
    return accountd("gate", "--fail-on", failing, "--jsonl", "log", "--audit", "off", "--rounds", 1,
                    "--load", f"until {found}; do sleep 0.3; done", "--timeout", "90s", "--",
                    program("diagnosis/incident"), name, cwd=folder, status=None).returncode


def test_the_gate_fails_on_any_finding_that_it_is_told_to(tmp_path):
    done = side_by_side(run_gate, tmp_path, GATES)
    assert {case: status.result() for case, status in done.items()} == GATES


def test_the_gate_passes_a_flat_heap_beside_a_creep_that_it_was_not_asked_about(tmp_path):
    accountd("gate", "--fail-on", "heap-growth", "--jsonl", "log", "--audit", "off", "--rounds", 1,
             "--load", "until tail -n 3 log | grep -q 'a day if\\|mmap-growth'; do sleep 0.3; done",
             "--timeout", "90s", "--", program("diagnosis/incident"), "slow-pool", cwd=tmp_path)
