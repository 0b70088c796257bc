"""Each way in which a tool like this breaks a program. The programs check their own balance."""

import os
import platform
import re

import pytest

from harness import (JEMALLOC, KIB, MIB, SHIM, accountd, needs_root, preloading, processes,
                     program, run)

SCENARIOS = {
    "calls": "zero failure over-4-gib unseen-allocation unseen-free two-allocators other-thread "
             "descriptors",
    "threads": "short-threads more-than-slots destructors dynamic-tls",
    "forks": "fork _Fork clone racing-parent beside-threads newer-thread handlers vfork-and-spawn "
             "failed-exec daemon pools",
    "limits": "address-space file-size no-descriptor killing-filter refusing-filter strict "
              "strict-by-syscall strict-thread no-cycle-counter",
}
STACKS = ("inside-libc odd-frames other-stacks interrupted wrong-tables generated-code released "
          "confined").split()
OTHER_ALLOCATORS = ["libmimalloc.so", "libtcmalloc_minimal.so.4"]
SEEDS = range(int(os.environ.get("ACCOUNTD_SEEDS", 1)))


def passes(name, *argv, env):
    done = run(program(f"shim/{name}"), *argv, env=env)
    assert done.stderr == ""
    assert done.stdout.startswith("ok")
    return done.stdout.split()[1:]


def library(name):
    return program(f"shim/lib{name}.so")


@pytest.mark.parametrize("sample", ["524288", "1"])
@pytest.mark.parametrize("name, scenario", [(name, scenario) for name in SCENARIOS
                                            for scenario in SCENARIOS[name].split()])
def test_hazard(allocator, name, scenario, sample):
    passes(name, scenario, env=preloading(SHIM, allocator, ACCOUNTD_SAMPLE=sample))


@pytest.mark.parametrize("scenario", STACKS)
def test_unwinding(allocator, scenario):
    passes("stacks", scenario, env=preloading(SHIM, allocator, ACCOUNTD_SAMPLE="1"))


def test_a_signal_may_interrupt_the_fast_path(allocator):
    passes("stacks", "interrupted", env=preloading(SHIM, allocator))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 can step itself")
@pytest.mark.parametrize("scenario", ["allocating", "trimming", "forking", "first-call", "jumping",
                                      "resuming"])
def test_a_signal_may_come_at_any_instruction(allocator, scenario):
    sample = "1" if scenario == "resuming" else "0"
    passes("stepped", scenario, env=preloading(SHIM, allocator, ACCOUNTD_SAMPLE=sample))


def test_a_filter_is_respected_when_spawning_under_the_launcher():
    assert accountd("run", "--", program("shim/limits"), "spawn").stdout == "ok\n"


@pytest.mark.parametrize("confined", [[], ["confined"]])
def test_an_exec_of_bad_pointers_fails_as_it_does_bare(confined):
    argv = program("shim/bad_exec"), *confined
    bare = run(*argv, env=preloading()).stdout
    assert bare.count("Bad address") >= 12
    assert run(*argv, env=preloading(SHIM)).stdout == bare
    assert accountd("run", "--", *argv).stdout == bare


def test_blocks_that_meet_at_a_coarse_cell_keep_their_own_sizes():
    passes("calls", "coarse-cells", env=preloading(SHIM, ACCOUNTD_SAMPLE="0"))


def test_untouched_blocks_cost_little():
    for size in 5000, 8400, 16000, 30000, 60000:
        bare, shimmed = (int(run(program("shim/limits"), "untouched", size, env=env).stdout)
                         for env in (preloading(), preloading(SHIM)))
        assert shimmed < bare * (1.05 if size > 10000 else 1.17), size


def test_a_trim_looks_at_the_table_only_after_enough_frees(tmp_path):
    """Instructions are counted, since time would depend on the machine's load."""
    run("valgrind", "--tool=callgrind", "--collect-atstart=no", "--toggle-collect=trim_often",
        f"--callgrind-out-file={tmp_path}/counts", program("shim/limits"), "trims",
        env=preloading(SHIM))
    [total] = re.findall(r"^totals: (\d+)", (tmp_path / "counts").read_text(), re.M)
    assert 0 < int(total) / 100 < 5000


def test_a_plug_in_that_links_the_shim_may_be_unloaded():
    assert run(program("shim/unloading"), library("noting")).stdout == "ok\n"


@pytest.mark.parametrize("sample", ["0", "4096", "1"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_entry_point_matches_a_model(allocator, seed, sample):
    passes("model", seed, 4, 40000, env=preloading(SHIM, allocator, ACCOUNTD_SAMPLE=sample))


@pytest.mark.parametrize("other", OTHER_ALLOCATORS)
def test_the_model_holds_over_other_allocators(other):
    passes("model", 1, 3, 20000, env=preloading(SHIM, other))
    passes("operators", "forms", env=preloading(SHIM, other))


@pytest.mark.parametrize("sample", ["524288", "1"])
def test_errno_alignment_and_usable_size_are_unchanged(allocator, sample):
    argv = program("shim/calls"), "contract"
    bare = run(*argv, env=preloading(allocator))
    assert run(*argv, env=preloading(SHIM, allocator, ACCOUNTD_SAMPLE=sample)).stdout == bare.stdout


@pytest.mark.parametrize("scenario", ["forms", "exhaustion"])
def test_operators(allocator, scenario):
    env = preloading(SHIM, allocator)
    passes("operators", scenario, env=env)
    passes("host", library("operators"), scenario, env=env)


@pytest.mark.parametrize("scenario", ["forms", "exhaustion"])
def test_some_operators_may_be_replaced(scenario):
    """Not on jemalloc, whose sized delete would be given these blocks, with or without the shim."""
    passes("operators_replacing", scenario, env=preloading(SHIM, HEADER_BYTES="16"))
    passes("operators", scenario, env=preloading(SHIM, library("replacing"), HEADER_BYTES="16"))


def test_nothrow_new_leaves_the_loader_alone(allocator):
    passes("operators", "loader", env=preloading(SHIM, allocator))


def test_the_shim_needs_only_libc():
    needed = [line.split()[-1] for line in run("objdump", "-p", SHIM).stdout.splitlines()
              if "NEEDED" in line]
    assert needed == ["libc.so.6"]


def test_an_executable_keeps_its_own_malloc(allocator):
    passes("own_malloc", env=preloading(SHIM, allocator))


def test_settings_are_read_before_libc_has_started(allocator):
    env = preloading(SHIM, allocator, ACCOUNTD_SAMPLE="777")
    assert passes("startup", env=env) == ["777", "0"]


@pytest.mark.parametrize("junk", ["", "-1", "12x", " 5", "\xff" * 5000, "0123456789abcdef:",
                                  "0123456789abcdef:/nonexistent", "0123456789abcdef:" + "x" * 200])
def test_a_junk_environment_gives_the_defaults(allocator, junk):
    env = {f"ACCOUNTD_{name}": junk for name in ("RUN", "SAMPLE", "MIN_SIZE", "GIANT")}
    env["LD_PRELOAD"] = preloading(SHIM, allocator)["LD_PRELOAD"]
    assert passes("startup", env=env) == [str(512 * KIB), "0"]


def test_the_start_may_allocate_and_later_resize_and_free(allocator):
    passes("startup", env=preloading(library("atfork"), SHIM, allocator))


def test_another_wrapper_in_either_order(allocator):
    passes("startup", env=preloading(SHIM, library("wrapper"), allocator))
    passes("startup", env=preloading(library("wrapper"), SHIM, allocator))


def test_the_clock_is_libcs_own():
    passes("startup", env=preloading(SHIM, library("wrapper"), NO_CLOCK="1"))


@pytest.mark.parametrize("sanitizer", ["address", "thread", "leak"])
def test_a_sanitized_program_runs_and_is_said_to_be_unmeasured(tmp_path, sanitizer):
    source = "#include <cstdio>\nint main() { delete[] new int[9]; puts(\"ran\"); }"
    run("g++", "-xc++", f"-fsanitize={sanitizer}", "-", "-o", tmp_path / "a", input=source)
    done = accountd("run", "--summary", tmp_path / "summary", "--", "setarch", "-R", tmp_path / "a")
    process = processes(tmp_path / "summary")[0]
    assert done.stdout == "ran\n"
    assert process["balance_bytes"] is None and process["warnings"]


@pytest.mark.parametrize("sanitizer", ["address", "leak"])
def test_a_sanitizer_finds_no_leak_that_it_would_not_have(tmp_path, sanitizer):
    """It passes over blocks that the loader asks for, as it does to load libgcc for a backtrace."""
    source = ("#include <execinfo.h>\n#include <stdlib.h>\n"
              "void known(void) { void *volatile lost = malloc(9); lost = 0; }\n"
              "int main(void) { void *frame; backtrace(&frame, 1); known(); }")
    run("cc", "-xc", f"-fsanitize={sanitizer}", "-", "-o", tmp_path / "a", input=source)
    (tmp_path / "known").write_text("leak:known\n")
    for shim in None, SHIM:
        run("setarch", "-R", tmp_path / "a",
            env=preloading(shim, LSAN_OPTIONS=f"suppressions={tmp_path / 'known'}"))


@pytest.mark.parametrize("limit", ["-f 0", "-f 2000", "-n 3", "-n 4", "-v 200000"])
def test_starts_under_a_limit(allocator, limit):
    script = f"ulimit {limit}; exec perl -e 'print length(q(x) x 5000000)'"
    bare = run("sh", "-c", script, env=preloading(allocator), status=None)
    done = run("sh", "-c", script, env=preloading(SHIM, allocator), status=bare.returncode)
    assert done.stdout == bare.stdout


def test_the_launcher_is_told_when_there_is_no_segment(tmp_path):
    accountd("run", "--summary", tmp_path / "summary", "--", "sh", "-c", "ulimit -f 0; exec true")
    process = processes(tmp_path / "summary")[0]
    assert process["balance_bytes"] is None
    assert process["warnings"]


@needs_root
def test_mlockall_does_not_make_the_table_resident(allocator):
    """At one layout of addresses in 50, jemalloc itself maps 6 MiB more, so the least counts."""
    bare, shimmed = (min(int(run(program("shim/limits"), "locked", env=env).stdout) * KIB
                         for _ in range(4))
                     for env in (preloading(allocator), preloading(SHIM, allocator)))
    assert shimmed - bare < 4 * MIB


@needs_root
def test_needs_no_writable_folder(allocator):
    script = "mount -t tmpfs -o ro none /dev/shm && mount -o bind,ro /tmp /tmp && exec \"$@\""
    done = run("unshare", "--mount", "sh", "-c", script, "sh", program("shim/forks"), "fork",
               env=preloading(SHIM, allocator))
    assert done.stdout == "ok\n"


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
@pytest.mark.parametrize("form, sample", [("flat", "0"), ("rows", "65536"), ("planes", "1"),
                                          ("planes", "0")])
def test_rules_of_the_balance(sanitizer, form, sample):
    run("setarch", "-R", program(f"shim/rules_{sanitizer}"),
        env=preloading(FORM=form, ACCOUNTD_SAMPLE=sample))


def test_jemalloc_may_profile_and_purge_in_the_background():
    options = "prof:true,lg_prof_sample:12,background_thread:true,narenas:1,dirty_decay_ms:1"
    passes("model", 2, 3, 20000, env=preloading(SHIM, JEMALLOC, MALLOC_CONF=options))
