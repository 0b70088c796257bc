"""A leak in a heap that the shim does not see is never a pass."""

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, gate
from harness import JEMALLOC, MIB, SHIM, accountd, preloading, processes, program, run, wait_for

LIMIT = ["--audit", "off", "--max-live", "1M"]
PLUG_IN = program("shim/libdeep.so")


def opening(how, library, function, ending="exit"):
    return ["--", program("gate/opener"), how, library, function, ending]


@pytest.mark.parametrize("ending", ["exit", "_exit"])
def test_a_namespace_has_a_libc_of_its_own(ending):
    command = opening("dlmopen", PLUG_IN, "keep", ending)
    assert "dlmopen" in gate(*LIMIT, *command, status=UNMEASURED)
    assert "Left out" in gate(*LIMIT, "--allow-uncovered", *command, status=PASSED)
    gate(*LIMIT, *opening("dlopen", PLUG_IN, "keep", ending), status=FAILED)


def test_a_second_libcs_blocks_are_not_taken_for_free_memory(tmp_path, spawn):
    child = spawn("env", f"LD_PRELOAD={SHIM}", *opening("dlmopen", PLUG_IN, "keep", "wait")[1:])
    assert child.stdout.readline()

    def ledger():
        accountd("--pid", child.pid, "--duration", "1s", "--audit", "off", "--summary",
                 tmp_path / "s")
        return processes(tmp_path / "s")[0]["ledger"]
    rows = wait_for(ledger, "a ledger")
    assert rows["live_bytes"] > 19 * MIB and rows["retained_bytes"] < MIB


def test_malloc_from_libcs_handle_is_counted():
    report = gate(*LIMIT, *opening("dlopen", "libc.so.6", "malloc"), status=FAILED)
    assert "20,000 blocks live" in report


@pytest.mark.parametrize("allocator", [None, JEMALLOC])
def test_a_program_that_links_to_glibcs_private_names(tmp_path, allocator):
    run("cc", "-xc", "-", "-o", tmp_path / "private",
        input="void *__libc_malloc(long); int main() { return !__libc_malloc(20000000); }")
    report = gate(*LIMIT, "--", tmp_path / "private", env=preloading(allocator), status=UNMEASURED)
    assert "call plain malloc and free" in " ".join(report.split())
    assert allocator or "such as __libc_malloc" in report


def test_a_wrapper_that_forwards_by_those_names_is_covered():
    command, env = opening("dlopen", PLUG_IN, "keep"), preloading("libc_malloc_debug.so.0")
    gate("--audit", "off", "--max-live", "100M", *command, env=env, status=PASSED)
    gate(*LIMIT, *command, env=env, status=FAILED)


@pytest.mark.parametrize("library, function", [("libmimalloc.so", "mi_malloc"),
                                               ("libmimalloc.so", "malloc")])
def test_an_allocator_that_was_opened_may_be_in_use(library, function):
    assert "mimalloc" in gate(*LIMIT, *opening("dlopen", library, function), status=UNMEASURED)


def test_an_allocator_that_only_came_with_a_plug_in_is_idle(tmp_path):
    run("cc", "-xc", "-", "-shared", "-fPIC", "-Wl,--no-as-needed", "-lmimalloc", "-o",
        tmp_path / "plug-in.so", input="void idle(void) {}")
    gate(*LIMIT, *opening("dlopen", tmp_path / "plug-in.so", "idle"), status=PASSED)
