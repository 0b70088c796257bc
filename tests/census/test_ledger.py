"""The ledger of real allocators, against smaps_rollup and against what a trim returns."""

import json
import pathlib
import shlex

import pytest

from census.shapes import NO_DECAY, ROWS, SHAPER, census, rollup, survey
from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, MIB, SHIM, accountd, needs_root, preloading,
                     program, run)

MIXED = ["scatter=16,256", "fill=24,1000", "fill=8,300000", "cap", "empty", "fill=4,24",
         "map=8", "map=4,1", "zeros=16", "reserve=32", "reserve=8,65536"]


@pytest.fixture
def shape(spawn):
    def start(allocator, *steps, **variables):
        child = spawn(SHAPER, *steps, env=preloading(SHIM, allocator, **{**NO_DECAY, **variables}))
        assert child.stdout.readline() == "done\n"
        take(child, "fill=0,1")  # Its first read allocates, which must not race with a census.
        return child

    return start


def take(child, step):
    print(step, file=child.stdin, flush=True)
    assert child.stdout.readline() == "done\n"


def near(expected, within=MIB):
    return pytest.approx(expected, abs=within)


@pytest.mark.parametrize("under", [[], [program("census/old_kernel")]], ids=["scan", "pagemap"])
def test_the_rows_sum_to_the_kernels_rss_and_touch_no_page(shape, allocator, under):
    child = shape(allocator, *MIXED)
    before = rollup(child.pid)
    process = survey(child.pid, *under)
    ledger = process["ledger"]

    assert rollup(child.pid) == before
    assert ledger["allocator"] == ("jemalloc" if allocator else "glibc")
    assert sum(ledger[f"{row}_bytes"] for row in ROWS) == ledger["rss_bytes"] == near(before)
    assert ledger["live_bytes"] + ledger["untouched_bytes"] == process["balance_bytes"]
    assert ledger["rounding_bytes"] + ledger["pinned_bytes"] == ledger["slack_bytes"]
    assert ledger["shmem_bytes"] == near(4 * MIB)
    assert 0 < ledger["own_bytes"] < 8 * MIB
    assert sum(size["used_bytes"] for size in ledger["classes"]) == ledger["live_bytes"]


def test_a_block_that_is_never_touched_is_not_live(shape, allocator):
    ledger = census(shape(allocator, "reserve=5000").pid)
    assert ledger["untouched_bytes"] == near(4999 * MIB, 4 * MIB)
    assert ledger["live_bytes"] == near(MIB, 4 * MIB)


def test_lazily_freed_pages_stay_in_their_row(shape, allocator):
    child = shape(allocator, "lazy=16")
    ledger = census(child.pid)

    assert ledger["lazy_free_bytes"] == near(16 * MIB) == rollup(child.pid, "LazyFree")
    assert ledger["other_anon_bytes"] >= 16 * MIB
    assert ledger["rss_bytes"] == near(rollup(child.pid))


def test_a_huge_page_makes_all_of_its_block_live(shape, allocator):
    child = shape(allocator, "huge=16")
    ledger, huge = census(child.pid), rollup(child.pid, "AnonHugePages")
    if not huge:
        pytest.skip("needs transparent huge pages")

    assert ledger["huge_page_bytes"] == huge
    assert ledger["live_bytes"] == near(min(huge, 16 * MIB))
    assert ledger["rss_bytes"] == near(rollup(child.pid))


def test_rounding_is_that_of_the_size_class(shape, allocator):
    ledger = census(shape(allocator, "fill=16,130").pid)
    rounded = 160 if allocator else 144
    assert ledger["rounding_bytes"] == near(16 * MIB // 130 * (rounded - 130), MIB // 16)


@pytest.mark.parametrize("steps", [["fill=64,1000", "cap", "empty"], MIXED,
                                   ["scatter=64,3000", "empty"], ["scatter=32,256", "empty"]],
                         ids=["emptied", "mixed", "sparse", "pinned"])
def test_a_trim_returns_what_the_ledger_said(shape, allocator, steps):
    child = shape(allocator, *steps)
    bound, before = census(child.pid)["trimmable_bytes"], rollup(child.pid, "Anonymous")
    take(child, "trim")
    returned = before - rollup(child.pid, "Anonymous")

    assert returned == near(bound, 0.03 * bound + 3 * MIB)
    assert census(child.pid)["trimmable_bytes"] < 3 * MIB


def test_threads_have_stacks_and_arenas(shape, allocator):
    child = shape(allocator, "threads=2,80")
    ledger, before = census(child.pid), rollup(child.pid, "Anonymous")
    take(child, "trim")
    heap_returned = before - rollup(child.pid, "Anonymous")
    heap_returned -= ledger["own_bytes"] - census(child.pid)["own_bytes"]

    assert ledger["stack_bytes"] == near(4 * MIB, MIB // 2)
    assert ledger["other_anon_bytes"] < 16 * MIB
    assert 64 * MIB < heap_returned <= ledger["trimmable_bytes"] + MIB // 8


def test_glibc_in_mappings_of_its_own_is_still_the_heap(shape):
    """Under this tunable the main arena grows by mmap, and a thread's regions are smaller."""
    child = shape(None, "map=8", "fill=40,1000", "map=8", "cap", "threads=2,20", "empty",
                  "fill=4,1000", GLIBC_TUNABLES="glibc.malloc.hugetlb=2")
    if rollup(child.pid, "Private_Hugetlb"):
        pytest.skip("the heap is in reserved huge pages, which are not in RSS")
    ledger, before = census(child.pid), rollup(child.pid, "Anonymous")
    take(child, "trim")
    returned = before - rollup(child.pid, "Anonymous")

    assert ledger["allocator"] == "glibc"
    assert ledger["other_anon_bytes"] - ledger["stack_bytes"] == near(16 * MIB)
    assert 32 * MIB < returned <= ledger["trimmable_bytes"] + 2 * MIB


def test_an_mmap_leak_beside_freed_heap_is_not_retention(shape, allocator):
    child = shape(allocator, *["fill=8,300000", "map=4"] * 4, "empty")
    before = census(child.pid)
    take(child, "map=48")
    after = census(child.pid)

    assert before["other_anon_bytes"] >= 16 * MIB
    assert after["other_anon_bytes"] - before["other_anon_bytes"] == near(48 * MIB, MIB // 4)
    assert after["retained_bytes"] == near(before["retained_bytes"], MIB // 4)
    assert after["mappings"][0]["resident_bytes"] >= 48 * MIB


def test_an_mmap_leak_on_top_of_freed_heap_is_not_retention(shape, allocator):
    # These settings make jemalloc unmap what is freed, as glibc does with a large block.
    child = shape(allocator, "reuse=48", MALLOC_CONF="retain:false,dirty_decay_ms:0")
    ledger = census(child.pid)
    assert ledger["other_anon_bytes"] >= 48 * MIB
    assert ledger["retained_bytes"] < MIB


def test_pins_are_as_large_when_there_are_too_many_samples_to_keep(shape):
    child = shape(None, "fill=12,40", "scatter=16,256", "empty", "fill=12,40", ACCOUNTD_SAMPLE="1")
    ledger = census(child.pid)
    assert sum(size["blocks"] for size in ledger["classes"]) > 2 ** 18
    assert ledger["pins"][0]["pinned_bytes"] == pytest.approx(ledger["pinned_bytes"], rel=0.25)


def test_the_site_that_pins_pages_is_named(shape, allocator):
    child = shape(allocator, "scatter=32,256", "empty", "fill=8,5000", ACCOUNTD_SAMPLE="4096")
    process = survey(child.pid)
    ledger = process["ledger"]
    size, = (size for size in ledger["classes"] if size["block_bytes"] == 256)
    site, = (site for site in process["sites"] if site["stack_id"] == ledger["pins"][0]["stack_id"])

    assert size["used_bytes"] / size["held_bytes"] == pytest.approx(1 / 16, rel=0.1)
    assert "survivor" in [frame["function"] for frame in site["frames"]]
    assert ledger["pins"][0]["pinned_bytes"] == pytest.approx(ledger["pinned_bytes"], rel=0.25)


@pytest.mark.parametrize("library", ["libmimalloc.so", "libtcmalloc_minimal.so.4"])
def test_another_allocator_has_only_the_rows_that_hold(shape, library):
    child = shape(library, "fill=32,1000", "empty", "fill=8,1000")
    ledger = census(child.pid)

    assert ledger["allocator"] in library
    assert ledger["live_bytes"] == near(8 * MIB)
    assert ledger["rss_bytes"] == near(rollup(child.pid))
    for row in "retained", "other_anon", "trimmable", "pinned":
        assert ledger[f"{row}_bytes"] is None


def test_a_jemalloc_that_bypasses_the_shim_is_not_free_space(spawn):
    child = spawn(SHAPER, "fill=48,1000", env=preloading(JEMALLOC, SHIM))
    assert child.stdout.readline() == "done\n"
    ledger = census(child.pid)

    assert ledger["live_bytes"] >= 48 * MIB
    assert ledger["source"] == "heap" and 0 < ledger["own_bytes"] < 8 * MIB
    assert ledger["retained_bytes"] + ledger["other_anon_bytes"] < 8 * MIB


def test_a_shim_that_only_reports_a_pool_leaves_the_ledger_to_the_heap_reader(spawn):
    child = spawn(program("census/shaper_pool_only"), "fill=40,200", env=preloading())
    assert child.stdout.readline() == "done\n"
    ledger = census(child.pid)

    assert ledger["source"] == "heap"
    assert ledger["live_bytes"] >= 40 * MIB
    assert ledger["retained_bytes"] < MIB


def test_jemalloc_blocks_that_the_census_cannot_see_are_not_free_space(shape):
    ledger = census(shape(JEMALLOC, "fill=64,1000", "bypass=48,1000").pid)

    assert ledger["pinned_bytes"] < 4 * MIB
    assert "did not see" in ledger["mappings"][0]["name"]
    assert ledger["mappings"][0]["resident_bytes"] == near(48 * MIB, 4 * MIB)


def test_the_closing_summary_shows_the_ledger(shape):
    child = shape(None, "scatter=32,256", "fill=32,1000", "cap", "empty", ACCOUNTD_SAMPLE="4096")
    done = accountd("--pid", child.pid, "--duration", "300ms", "--audit", "off")
    for words in "retained", "(an upper bound)", "Blocks of up to", "survivor (shaper.c":
        assert words in done.stdout + done.stderr


@needs_root
def test_a_census_needs_no_root(public_dir, spawn):
    shaper = public_dir / "shaper"
    shaper.write_bytes(SHAPER.read_bytes())
    shaper.chmod(0o755)
    child = spawn(*AS_NOBODY, public_dir / "accountd", "run", "--quiet", "--jsonl", "-", "--",
                  shaper, "fill=8,100")
    ledgers = (json.loads(line)["ledger"] for line in child.stdout if line.startswith("{"))
    assert any(ledger and ledger["live_bytes"] >= 8 * MIB for _, ledger in zip(range(300), ledgers))


@needs_root
def test_the_cgroup_limit_stands_beside_rss(shape):
    """In a mount namespace of its own, accountd sees made-up limits over the real cgroup mounts."""
    child = shape(None, "fill=1,100")
    mounts = [line.split()[1] for line in pathlib.Path("/proc/mounts").read_text().splitlines()
              if line.split()[2] in ("cgroup", "cgroup2")]
    if not mounts:
        pytest.skip("needs a cgroup mount")
    paths = {line.split(":", 2)[2]
             for line in pathlib.Path("/proc/self/cgroup").read_text().splitlines()}
    script = "".join(f"mount -t tmpfs none {mount} && " for mount in mounts) + "".join(
        f"mkdir -p {folder} && cd {folder} && echo {64 * MIB} | tee memory.max "
        f">memory.limit_in_bytes && echo {MIB} | tee memory.current >memory.usage_in_bytes && "
        "echo oom_kill 0 | tee memory.events >memory.oom_control && "
        for folder in (shlex.quote(mount + path) for mount in mounts for path in paths))
    done = run("unshare", "--mount", "--propagation", "private", "sh", "-c", script + '"$@"', "sh",
               ACCOUNTD, "--pid", child.pid, "--duration", "300ms", "--audit", "off")
    assert "cgroup limit 64.0 MiB" in done.stdout + done.stderr
