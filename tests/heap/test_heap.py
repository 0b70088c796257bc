"""The heap reader on real processes, against what their own allocators say."""

import json
import os
import pathlib
import shutil

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, MIB, SHIM, accountd, needs_root, preloading,
                     program, run, wait_for)

SHAPE = program("heap/shape")
ROWS = ["live", "slack", "retained", "other_anon", "file", "shmem", "own"]
# HEAP_ROUNDS=20 reads each busy process that many times.
ROUNDS = int(os.environ.get("HEAP_ROUNDS", 2))
WATCH = ["--duration", "30s", "--audit", "off", "--quiet", "--jsonl", "-"]
NO_DECAY = {"MALLOC_CONF": "dirty_decay_ms:-1"}

pytestmark = needs_root


class Shaped:
    """A running program that answers each line with its glibc and jemalloc figures."""

    def __init__(self, child):
        self.child, self.pid = child, child.pid
        self.listen()

    def listen(self):
        self.glibc, self.jemalloc = map(int, self.child.stdout.readline().split())
        self.total = self.glibc + self.jemalloc

    def ask(self):
        self.child.stdin.write("\n")
        self.child.stdin.flush()
        self.listen()
        return self.total


@pytest.fixture
def shape(spawn):
    def start(steps, *libraries, binary=SHAPE, **variables):
        return Shaped(spawn(binary, *steps.split(), env=preloading(*libraries, **variables)))
    return start


def read(pid, duration="1ms"):
    done = accountd("--pid", pid, "--duration", duration, "--audit", "off", "--summary", "-")
    return json.loads(done.stdout)["processes"][0]


def figures(entry):
    return {heap["name"]: heap["allocator_bytes"] for heap in entry["heaps"]}


def assert_close(entry, truth, tolerance):
    assert entry["allocator_bytes"] == pytest.approx(truth, rel=tolerance), entry["heaps"]
    assert [heap["reason"] for heap in entry["heaps"] if heap["reason"]] == []


def ledger_of(entry):
    ledger = entry["ledger"]
    assert ledger["source"] == "heap"
    assert sum(ledger[f"{row}_bytes"] for row in ROWS) == ledger["rss_bytes"]
    assert min(ledger[f"{row}_bytes"] for row in ROWS) >= 0
    return ledger


def proc_bytes(pid, file, field):
    lines = pathlib.Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


@pytest.mark.parametrize("steps", [
    "alloc:100000:8:512",
    "alloc:100000:8:512 free:70",
    "alloc:400000:8:120 free:90",
    "alloc:300:10000:300000 free:50 alloc:3:5000000:9000000",
    "aligned:2000:300 aligned:20:300000 free:30",
    "reserve:100:100000:40000000 free:20",
    "threads:12 alloc:10000:8:2000 free:50",
    "threads:1 reserve:2000:60000:100000 free:40",
])
def test_an_idle_heap_matches_the_allocators_own_figure(shape, allocator, steps):
    target = shape(steps, allocator)
    entry = read(target.pid)
    assert_close(entry, target.total, 0.005)
    assert entry["source"] in ("heap", "probes")
    ledger = ledger_of(entry)
    assert ledger["allocator"] == ("jemalloc" if allocator else "glibc")
    assert ledger["live_bytes"] + ledger["untouched_bytes"] == pytest.approx(target.total, rel=0.01)


@pytest.mark.parametrize("steps", [
    "threads:2 alloc:100000:8:512 churn:8:512",
    "threads:2 alloc:400000:8:120 bursts:8:120",
    "threads:2 alloc:300000:8:120 free:50 churn:8:120",
    # With fewer blocks, the heap itself wanders by a percent between the reading and the answers.
    "threads:2 alloc:9000:100:30000 churn:100:30000",
])
def test_a_busy_heap_is_within_three_percent(shape, allocator, steps):
    target = shape(steps, allocator)
    for _ in range(ROUNDS):
        before = target.ask()
        entry = read(target.pid)
        assert_close(entry, (before + target.ask()) / 2, 0.03)


@pytest.mark.parametrize("steps, tunables", [
    ("alloc:3:1000000:2000000", ""),
    ("alloc:20000:8:512 sbrk:3000000 alloc:20000:8:512 free:50", ""),
    ("alloc:2000:8:512 wall alloc:40000:8:512 free:50", ""),
    ("alloc:4000:1000:60000 free:80 trim", ""),
    ("alloc:50000:8:512 free:50", "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=160"),
    ("threads:3 alloc:50000:8:512 free:50", "glibc.malloc.hugetlb=1"),
    ("threads:3 alloc:50000:8:512 free:50", "glibc.malloc.hugetlb=2"),
    ("alloc:50000:8:512 mmap:3000000 alloc:300:10000:300000 free:50", "glibc.malloc.hugetlb=2"),
    ("threads:3 alloc:50000:8:512 free:50", "glibc.malloc.arena_max=1:glibc.malloc.tcache_max=99"),
])
def test_glibc_out_of_the_ordinary(shape, steps, tunables):
    target = shape(steps, GLIBC_TUNABLES=tunables)
    entry = read(target.pid)
    assert_close(entry, target.glibc, 0.005)
    ledger = ledger_of(entry)
    assert ledger["live_bytes"] + ledger["untouched_bytes"] == pytest.approx(target.glibc, rel=0.01)
    assert ledger["rss_bytes"] == pytest.approx(proc_bytes(target.pid, "smaps_rollup", "Rss"),
                                                abs=MIB // 4)


@pytest.mark.parametrize("conf", [
    "retain:false", "tcache:false,narenas:1", "metadata_thp:always",
    "dirty_decay_ms:0,muzzy_decay_ms:-1", "slab_sizes:1-64:4", "prof:true,lg_prof_sample:20",
])
def test_jemalloc_out_of_the_ordinary(shape, conf):
    target = shape("alloc:100000:8:512 alloc:300:10000:300000 free:50", JEMALLOC, MALLOC_CONF=conf)
    assert_close(read(target.pid), target.total, 0.005)


@pytest.mark.parametrize("shim", [None, SHIM])
@pytest.mark.parametrize("conf", ["hpa:true", "san_guard_small:1", "san_guard_large:4"])
def test_pages_outside_jemallocs_extents_are_not_called_other_memory(shape, conf, shim):
    target = shape("alloc:20000:8:512 alloc:300:10000:300000 free:50", shim, JEMALLOC,
                   MALLOC_CONF=conf)
    entry = read(target.pid)
    assert entry["allocator_bytes"] == pytest.approx(target.total, rel=0.005)
    assert conf.split(":")[0] in " ".join(entry["warnings"])
    assert (entry["ledger"]["retained_bytes"], entry["ledger"]["other_anon_bytes"]) == (None, None)


def test_a_stripped_static_glibc(shape):
    target = shape("threads:2 alloc:50000:8:512 free:50", binary=program("heap/shape-static"))
    assert_close(read(target.pid), target.glibc, 0.005)


def test_a_stripped_rust_program_with_its_own_jemalloc(shape):
    binary = program("heap/bundled")
    assert "no symbols" in run("nm", binary).stderr
    target = shape("", binary=binary)
    assert figures(read(target.pid))["jemalloc"] == pytest.approx(target.jemalloc, rel=0.005)


def test_two_allocators_are_both_shown(shape):
    target = shape("alloc:50000:8:512 hidden:3000:1000", binary=program("heap/shape-bundled"))
    entry = read(target.pid)
    assert figures(entry) == pytest.approx({"glibc": target.glibc, "jemalloc": target.jemalloc},
                                           rel=0.005)
    assert entry["allocator_bytes"] == sum(figures(entry).values())


def test_memory_just_after_a_modules_data_is_no_second_jemalloc(shape):
    target = shape("alloc:20000:8:512 echo", binary=program("heap/shape-bundled"))
    assert_close(read(target.pid), target.total, 0.005)


def test_redis(spawn, redis):
    server = spawn(*redis.argv)
    redis.wait()
    redis.call("debug", "populate", 200000, "key", 200)
    wait_for(lambda: redis.memory("allocator_allocated") > 50 * MIB, "Redis to take stock")
    assert_close(read(server.pid), redis.memory("allocator_allocated"), 0.02)


def test_the_ledger_tells_retained_from_pinned_and_from_other_memory(shape, allocator):
    def ledger(steps):
        return ledger_of(read(shape(steps, allocator, **NO_DECAY).pid))

    assert ledger("alloc:65536:1000:1000 drop:90")["retained_bytes"] > 54 * MIB
    assert ledger("alloc:400000:150:150 free:90")["pinned_bytes"] > 45 * MIB
    outside = ledger(f"alloc:8192:1000:1000 mmap:{40 * MIB}")
    assert 40 * MIB <= outside["other_anon_bytes"] < 44 * MIB
    assert outside["mappings"][0]["resident_bytes"] >= 40 * MIB
    assert outside["live_bytes"] == pytest.approx(8 * MIB, rel=0.1)


def test_the_ledger_tells_stacks_from_other_memory(shape, allocator):
    ledger = ledger_of(read(shape("threads:20 alloc:100:8:512", allocator).pid))
    assert 20 * 4096 <= ledger["stack_bytes"] < ledger["other_anon_bytes"]


def test_utilisation_by_size_class(shape):
    target = shape("alloc:100000:320:320 free:75", JEMALLOC)
    classes = ledger_of(read(target.pid))["classes"]
    row, = (row for row in classes if row["block_bytes"] == 320)
    assert row["blocks"] == pytest.approx(25000, rel=0.01)
    assert row["used_bytes"] / row["held_bytes"] == pytest.approx(0.25, abs=0.01)


def test_the_target_is_neither_stopped_nor_paged_in(shape, allocator):
    def state():
        status = pathlib.Path(f"/proc/{target.pid}/status").read_text().splitlines()
        return (proc_bytes(target.pid, "smaps_rollup", "Rss"),
                [line for line in status if "ctxt" in line or line.startswith("VmPTE")])

    target = shape("reserve:200:100000:40000000 alloc:2000:1000:60000 free:50 trim", allocator)
    wait_for(lambda: "(shape) S" in pathlib.Path(f"/proc/{target.pid}/stat").read_text(), "sleep")
    before = state()
    assert_close(read(target.pid), target.total, 0.005)
    assert state() == before


def test_pages_shared_since_a_fork_stay_shared(shape, allocator):
    target = shape("alloc:200000:8:512 fork", allocator)
    before = proc_bytes(target.pid, "smaps_rollup", "Private_Dirty")
    assert_close(read(target.pid), target.total, 0.005)
    assert proc_bytes(target.pid, "smaps_rollup", "Private_Dirty") < before + MIB // 4


def test_a_damaged_heap_is_never_a_plain_figure(shape):
    entry = read(shape("alloc:50000:200:512 scribble:60").pid)
    assert entry["allocator_bytes"] is None and entry["ledger"]["live_bytes"] is None
    assert entry["source"] != "heap"
    assert any("damaged" in warning for warning in entry["warnings"])


def reading_when(collector, condition):
    """The first line of a collector's --jsonl that meets the condition."""
    readings = (json.loads(line) for line in collector.stdout if line.startswith("{"))
    return next(entry for entry in readings if condition(entry))


def watch_until(spawn, pid, condition):
    return reading_when(spawn(ACCOUNTD, "--pid", pid, *WATCH), condition)


def test_without_the_right_to_read_it_says_so(spawn, public_dir):
    shutil.copy(SHAPE, public_dir)
    launcher = spawn(*AS_NOBODY, public_dir / "accountd", "run", *WATCH, "--", public_dir / "shape",
                     "private", "alloc:1000:8:512")
    entry = reading_when(launcher, lambda entry: "from outside" in str(entry["warnings"]))
    assert entry["allocator_bytes"] is None and "CAP_SYS_PTRACE" in str(entry["warnings"])


def test_a_leak_shows_in_a_process_too_busy_for_probes(spawn, shape, allocator):
    target = shape("threads:1 leak:5000", allocator)
    entry = watch_until(spawn, target.pid, lambda entry: entry["source"] == "heap" and
                        entry["verdict"] == "heap-growth")
    assert entry["balance_bytes"] is None and entry["growth_bytes_per_s"] > 0


def test_beside_the_shim_it_agrees_with_the_balance(spawn, shape, allocator):
    target = shape("alloc:20000:1000:1000", SHIM, allocator)
    entry = watch_until(spawn, target.pid, lambda entry: entry["allocator_bytes"])
    assert entry["source"] == "shim" and (entry["ledger"] or {}).get("source") != "heap"
    assert_close(entry, target.total, 0.005)
    assert 1 < entry["allocator_bytes"] / entry["balance_bytes"] < 1.05


def test_the_figure_keeps_up_beside_the_census(spawn):
    launcher = spawn(ACCOUNTD, "run", *WATCH, "--", SHAPE, "threads:1", "leak:20000")
    entry = reading_when(launcher, lambda entry: (entry["allocator_bytes"] or 0) > 20 * MIB)
    assert entry["allocator_bytes"] < entry["balance_bytes"] * 1.1


def test_it_catches_a_balance_that_misses_blocks(spawn, shape):
    target = shape("hidden:1000:60000", SHIM)
    entry = watch_until(spawn, target.pid, lambda entry: "own structures" in str(entry["warnings"]))
    assert entry["balance_bytes"] < MIB < 57 * MIB < entry["allocator_bytes"]


def test_run_gives_a_figure_for_a_bundled_allocator(spawn):
    launcher = spawn(ACCOUNTD, "run", *WATCH, "--", program("heap/shape-bundled"),
                     "alloc:50000:320:320")
    entry = reading_when(launcher, lambda entry: (figures(entry).get("jemalloc") or 0) >= 16e6)
    assert entry["balance_bytes"] < MIB and entry["allocator_bytes"] < 16.3e6


def test_an_allocator_that_cannot_be_read_leaves_no_total(spawn, shape):
    target = shape("alloc:20000:8:512 hidden:10:1000", "libtcmalloc_minimal.so.4")
    entry = watch_until(spawn, target.pid, lambda entry: "tcmalloc" in figures(entry))
    assert entry["allocator_bytes"] is None and figures(entry)["tcmalloc"] is None
    assert "only glibc and jemalloc" in str(entry["warnings"])
