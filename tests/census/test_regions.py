"""A ledger's regions, files and kinds of free memory, against the kernel and against remedies."""

import shutil

import pytest

from census.mapping import Mapper, named
from census.shapes import NO_DECAY
from harness import JEMALLOC, KIB, MIB, needs_root, program, wait_for

TCMALLOC, MIMALLOC = "libtcmalloc_minimal.so.4", "libmimalloc.so"
KEEPS_PAGES = {"TCMALLOC_RELEASE_RATE": "0", "MIMALLOC_DECOMMIT_DELAY": "1000000",
               "MIMALLOC_PURGE_DELAY": "1000000"}
RETURNS_PAGES = {"TCMALLOC_AGGRESSIVE_DECOMMIT": "true", "MIMALLOC_DECOMMIT_DELAY": "0",
                 "MIMALLOC_PURGE_DELAY": "0"}

pytestmark = needs_root


@pytest.fixture(params=[True, False], ids=["shim", "outside"])
def mapper(request, spawn, tmp_path):
    shutil.copy(program("shim/libtls.so"), tmp_path / "original.so")
    return lambda steps, library=None, **variables: Mapper(spawn, tmp_path, request.param, library,
                                                           steps, variables)


def near(expected, within=MIB):
    return pytest.approx(expected, abs=within)


def as_predicted(saving):
    return near(saving, 0.15 * saving + 3 * MIB)


@pytest.mark.parametrize("library", [None, JEMALLOC, TCMALLOC])
@pytest.mark.parametrize("step", ["unjoined=40", "unjoined=40,1", "marked=40"],
                         ids=["guarded", "unguarded", "marked"])
def test_stacks_are_counted_with_or_without_a_mapping_for_the_guard(mapper, library, step):
    child = mapper("map=4096", library)
    taken = -child.returned_by(step)
    child.take("map=4096")
    ledger = child.ledger()
    stacks = named(ledger["regions"], "thread-stacks")

    assert (stacks["count"], ledger["threads"]) == (41, 1)
    assert stacks["bytes"] == ledger["stack_bytes"] == pytest.approx(taken, rel=0.25)
    assert named(ledger["regions"], "anonymous")["bytes"] >= 8 * MIB


def test_files_and_libraries_are_named_and_counted(mapper, tmp_path):
    child = mapper("map_file=512 " * 12 + "load " * 30 + "share=1024 " * 3 + "map=256,1 " * 9)
    ledger = child.ledger()
    files = {entry["name"]: (entry["count"], entry["bytes"]) for entry in ledger["files"]}

    assert files[f"{tmp_path}/segment-*.log"] == (12, child.smaps("Rss", "segment-"))
    assert files[f"{tmp_path}/libcopy*.so"] == (30, near(child.smaps("Rss", "libcopy"), 128 * KIB))
    assert files["anonymous shared memory"] == (3, 3 * MIB)
    assert named(ledger["regions"], "anonymous 256 KiB")["count"] in (8, 9)
    assert not [name for name in files if "memfd:accountd" in name]


def test_what_grows_is_told_from_what_is_large(mapper, tmp_path):
    child = mapper("map=8192,1 " * 4 + "share=8192 forever map=128 load unjoined=1 enlarge=128")

    def all_grow(ledger):
        grown = {entry["name"] for entry in ledger["regions"] + ledger["files"]
                 if entry["growth_bytes_per_s"] or entry["count_growth"]}
        return {"thread-stacks", f"{tmp_path}/libcopy*.so"} <= grown and any(
            name.startswith("anonymous") for name in grown) and ledger["largest_block_growths"]

    ledger = child.watch_until(all_grow, "every leak to be seen")
    assert named(ledger["files"], "anonymous shared memory")["growth_bytes_per_s"] == 0
    assert named(ledger["regions"], "anonymous 8.00 MiB")["growth_bytes_per_s"] == 0
    assert named(ledger["regions"], "thread-stacks")["count_growth"] >= 4


@pytest.mark.parametrize("block_bytes", [8 * MIB, 4000, 100], ids=["large", "small", "fastbins"])
def test_the_tops_of_arenas_are_told_from_what_a_trim_returns(mapper, block_bytes):
    child = mapper(f"spike=12 bursts=4,{block_bytes}")
    ledger = child.ledger()

    assert ledger["arena_top_bytes"] >= 30 * MIB
    assert child.returned_by("trim") == as_predicted(ledger["trimmable_bytes"])
    assert ledger["trimmable_bytes"] < 3 * MIB
    assert ledger["arenas"] == 5


def test_fixed_thresholds_return_the_tops_and_one_arena_the_spread(mapper):
    steps = "spike=12 bursts=4,4000"
    child = mapper(steps)
    ledger = child.ledger()

    for field, setting in (("arena_top_bytes", {"MALLOC_MMAP_THRESHOLD_": "131072"}),
                           ("arena_spread_bytes", {"MALLOC_ARENA_MAX": "1"})):
        saved = child.smaps("Anonymous") - mapper(steps, **setting).smaps("Anonymous")
        assert saved == as_predicted(ledger[field])


@pytest.mark.parametrize("library, steps, setting, on, off", [
    (JEMALLOC, "caches=8,32768 allocated", "MALLOC_CONF", "dirty_decay_ms:0",
     "dirty_decay_ms:0,tcache:false"),
    (None, "caches=4,1024 in_use", "GLIBC_TUNABLES", "glibc.malloc.tcache_count=200",
     "glibc.malloc.tcache_count=0"),
], ids=["jemalloc", "glibc"])
def test_thread_caches_hold_what_turning_them_off_returns(mapper, library, steps, setting, on, off):
    cached, plain = (mapper(steps, library, **{setting: value}) for value in (on, off))
    cache_bytes = cached.ledger()["thread_cache_bytes"]

    assert cache_bytes == pytest.approx(cached.answer - plain.answer, rel=0.03)
    assert cached.smaps("Anonymous") - plain.smaps("Anonymous") == as_predicted(cache_bytes)
    assert cache_bytes > 16 * MIB and not plain.ledger()["thread_cache_bytes"]


def test_lazily_freed_pages_are_placed(mapper):
    child = mapper("churn=32 map=8192,1 lazy=16", JEMALLOC,
                   MALLOC_CONF="dirty_decay_ms:1,muzzy_decay_ms:-1")
    wait_for(lambda: child.take("decay") or child.smaps("LazyFree") > 47 * MIB, "pages to decay")
    ledger = child.ledger()

    assert ledger["lazy_free_bytes"] == near(child.smaps("LazyFree"), 128 * KIB)
    assert sum(region["lazy_free_bytes"] for region in ledger["regions"]) == near(16 * MIB, 2 * MIB)
    assert ledger["lazy_retained_bytes"] == near(32 * MIB, 2 * MIB)


@pytest.mark.parametrize("step, in_heap", [("huge=48,4", True), ("huge=48,1024", True),
                                           ("huge=48,2048", True), ("collapse=48,64", False)])
def test_waste_in_huge_pages_is_what_turning_them_off_returns(mapper, allocator, step, in_heap):
    child, plain = (mapper(steps, allocator, **NO_DECAY) for steps in (step, f"no_huge {step}"))
    if not child.smaps("AnonHugePages"):
        pytest.skip("the kernel lacks free transparent huge pages")
    ledger, saved = child.ledger(), child.smaps("Anonymous") - plain.smaps("Anonymous")

    assert ledger["huge_waste_bytes"] == near(saved, 3 * MIB)
    assert ledger["huge_waste_live_bytes"] == near(saved if in_heap else 0, 3 * MIB)


@pytest.mark.parametrize("library, name", [(TCMALLOC, "tcmalloc"), (MIMALLOC, "mimalloc")])
def test_an_unreadable_allocator_is_named_and_its_heap_inferred(mapper, library, name):
    steps = "leak=2048,4 churn=48 map=16384"
    child = mapper(steps, library, **KEEPS_PAGES)
    ledger = child.ledger()

    assert ledger["allocator"] == name
    assert ledger["rss_bytes"] == near(child.smaps("Rss"))
    assert ledger["retained_bytes"] is ledger["trimmable_bytes"] is None
    if not child.shimmed and child.smaps("Size", "libmimalloc.so.3"):
        return  # Its heap lies among all the other mappings.
    assert named(ledger["regions"], "anonymous")["bytes"] == near(17 * MIB, 2 * MIB)
    if child.shimmed:
        assert ledger["unexamined_bytes"] == near(17 * MIB, 2 * MIB)
        eager = mapper(steps, library, **RETURNS_PAGES)
        saved = child.smaps("Anonymous") - eager.smaps("Anonymous")
        assert saved == as_predicted(ledger["inferred_retained_bytes"])
        assert ledger["inferred_retained_bytes"] > 40 * MIB
    else:
        assert (ledger["source"], ledger["inferred_retained_bytes"]) == ("maps", None)
        assert named(ledger["regions"], "allocator-heap")["bytes"] == near(58 * MIB, 6 * MIB)
        assert ledger["unexamined_bytes"] == near(child.smaps("Anonymous"))


def test_the_ledger_of_an_unreadable_heap_stays_current(mapper):
    child = mapper("forever leak=64,4", MIMALLOC)
    start = child.smaps("Rss")
    child.watch_until(lambda ledger: ledger["rss_bytes"] > start + 6 * MIB, "the ledger to follow")
