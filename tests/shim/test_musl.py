"""A musl program inherits LD_PRELOAD from the tree. It runs, and is measured."""

import pytest

from harness import ROOT, SHIM, accountd, preloading, processes, run

LEAK = """#include <stdlib.h>
__attribute__((noinline)) void *leak(void) { return calloc(1, 3000000); }
int main(void) { return !leak() || !aligned_alloc(64, 640) || !realloc(malloc(1), 7); }"""


def build(folder, *argv, **options):
    run("musl-gcc", "-g", "-O1", "-fno-builtin", "-D_GNU_SOURCE", "-D_LARGEFILE64_SOURCE",
        f"-I{ROOT}/shim", *argv, "-o", folder / "musl", **options)
    return folder / "musl"


@pytest.mark.parametrize("flags", [[], ["-fno-pie", "-no-pie"]])
def test_it_is_measured_anywhere_in_the_tree(tmp_path, flags):
    leaking = build(tmp_path, *flags, "-xc", "-", input=LEAK)
    accountd("run", "--summary", tmp_path / "summary", "--", "sh", "-c", f"{leaking} && true")
    _, process = processes(tmp_path / "summary")
    assert (process["comm"], process["balance_bytes"]) == ("musl", 3000647)
    assert "leak (" in accountd("gate", "--max-live", "1M", "--", leaking, status=1).stderr
    accountd("gate", "--max-live", "4M", "--", leaking)


def test_it_may_fork_and_start_a_glibc_program(tmp_path):
    family = build(tmp_path, ROOT / "tests/collector/programs/family.c")
    script = f"{family} fork 2 && exec {family} spawn /bin/true"
    accountd("run", "--summary", tmp_path / "summary", "--", "sh", "-c", script)
    balances = sorted(process["balance_bytes"] for process in processes(tmp_path / "summary"))
    assert balances == [0, 1000, 1000, 1001, 1002]


@pytest.mark.parametrize("sample", ["524288", "1"])
def test_its_threads_are_counted_exactly(tmp_path, sample):
    env = preloading(SHIM, ACCOUNTD_SAMPLE=sample)
    threads = build(tmp_path, ROOT / "tests/shim/programs/threads.c")
    for scenario in "short-threads", "more-than-slots", "destructors":
        assert run(threads, scenario, env=env).stdout == "ok\n"


def test_what_musl_lacks_stays_absent(tmp_path):
    binding = build(tmp_path, ROOT / "tests/shim/programs/binding.c")
    argv = binding, "names", "pvalloc", "malloc_trim", "execveat", "malloc", "__gmon_start__"
    assert run(*argv, env=preloading(SHIM)).stdout == run(*argv, env=preloading()).stdout
