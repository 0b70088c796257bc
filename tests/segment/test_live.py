"""The readers of the segment and of the side table, on running programs."""

import errno
import json
import os
import re
import shutil

import pytest

from harness import AS_NOBODY, GIB, KIB, SHIM, needs_root, preloading, program, run

DUMP = program("segment/dump")
SAMPLED, INHERITED, GIANT, FAILED = range(4)


def dump(pid, *mode):
    return json.loads(run(DUMP, pid, *mode).stdout)


class Subject:
    """A running subject, stopped at one of the places where it waits."""

    def __init__(self, child):
        self.child = child
        self.pid = int(child.stdout.readline())

    def go_on(self, wait=True):
        self.child.stdin.write("\n")
        self.child.stdin.flush()
        if wait:
            assert int(self.child.stdout.readline()) == self.pid

    def read(self, *mode):
        return dump(self.pid, *mode)


@pytest.fixture
def subject(spawn):
    def start(*argv, over=None, **settings):
        variables = {f"ACCOUNTD_{name.upper()}": str(settings[name]) for name in settings}
        env = preloading(SHIM, over, **variables)
        return Subject(spawn(program("segment/subject"), *argv, env=env))
    return start


def stacks(segment, kind):
    return [stack for stack in segment["stacks"] if stack["kind"] == kind]


def own_resident_bytes(pid, segment):
    """The kernel's count of the pages that are the shim's alone."""
    total = 0
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for start, end in segment["own"]:
            entries = os.pread(pagemap.fileno(), (end - start) // 512, start // 512)
            total += sum(4096 for flags in entries[7::8] if flags & 0x81 == 0x81)
    return total


@pytest.mark.parametrize("over", [None, "libjemalloc.so.2", "libmimalloc.so"])
@pytest.mark.parametrize("sample", ["20000", "1"])
def test_the_table_lists_each_live_block(spawn, over, sample):
    child = spawn(program("shim/model"), 7, 2, 15000, "hold",
                  env=preloading(SHIM, over, ACCOUNTD_SAMPLE=sample))
    wanted = {tuple(map(int, line.split())) for line in iter(child.stdout.readline, "holding\n")}
    segment = dump(child.pid, "blocks")
    found = {tuple(block) for block in segment["blocks"]}
    assert len(wanted) > 1000 and wanted <= found and len(found - wanted) < 10
    assert segment["block_bytes"] == segment["balance"]
    assert segment["block_count"] == segment["allocs"] - segment["frees"]


def test_sample_1_holds_millions_of_blocks(subject):
    segment = subject("fill", 2_000_000, 16, sample=1).read()
    assert segment["sample_count"] == 2_000_000
    assert segment["sampled_bytes"] == segment["balance"] == 32_000_000
    assert segment["lost_samples"] == 0


def test_the_table_lists_more_sampled_blocks_than_the_reader_holds(subject):
    segment = subject("fill", 600_000, 16, sample=1).read("blocks")
    assert (segment["block_count"], segment["block_bytes"]) == (600_000, 9_600_000)


def test_samples_that_do_not_fit_are_counted(spawn):
    argv = "prlimit", "--fsize=500000", program("segment/subject"), "fill", 50000, 16
    segment = Subject(spawn(*argv, env=preloading(SHIM, ACCOUNTD_SAMPLE="1"))).read()
    assert segment["balance"] == 50000 * 16
    assert segment["lost_samples"] == 50000 - segment["sample_count"] > 0


def test_the_table_is_small_and_shrinks_with_the_heap(subject, allocator):
    running = subject("fill", 4_000_000, 16, over=allocator)
    full = own_resident_bytes(running.pid, running.read("blocks"))
    heap = 4_000_000 * (16 if allocator else 32)
    assert 0.06 * heap < full < 0.065 * heap + 320 * KIB
    running.go_on()
    assert own_resident_bytes(running.pid, running.read("blocks")) < full / 10


def test_the_samples_shrink_with_the_heap(subject, allocator):
    running = subject("fill", 300_000, 64, over=allocator, sample=1)
    full = own_resident_bytes(running.pid, running.read("blocks"))
    assert full > 300_000 * 48
    running.go_on()
    segment = running.read("blocks")
    assert own_resident_bytes(running.pid, segment) < full / 10
    assert segment["sampled_bytes"] == segment["balance"]


@pytest.mark.parametrize("numbered, error", [(0, errno.EPROTO), (1, errno.E2BIG)])
def test_a_forged_table_is_refused(subject, numbered, error):
    assert subject("forged", 100, numbered).read("blocks") == {"failed": "own", "errno": error}


def test_weights_are_unbiased_also_across_reallocs(subject, allocator):
    segment = subject("mixed", over=allocator, sample=8192).read()
    by_size = {size: sum(sample["weight"] * size for sample in segment["samples"]
                         if sample["bytes"] == size) for size in (100, 50000, 1000)}
    # Each has a standard error of at most 1.6%.
    assert by_size == pytest.approx(dict.fromkeys(by_size, 32e6), rel=0.1)
    assert sum(stack["live_bytes"] for stack in segment["stacks"]) == pytest.approx(
        segment["sampled_bytes"], rel=1e-4)


@pytest.mark.parametrize("sample", [8192, 1])
def test_min_size_leaves_blocks_out_of_stacks_only(subject, sample):
    segment = subject("mixed", sample=sample, min_size=5000).read()
    assert {sample["bytes"] for sample in segment["samples"]} == {50000}
    assert segment["balance"] == 96_000_000


def test_a_block_keeps_its_site_and_age_across_realloc(subject, allocator):
    running = subject("resized", over=allocator, sample=1)
    before, = [sample for sample in running.read()["samples"] if sample["bytes"] == 111]
    running.go_on()
    assert {**before, "bytes": 222222} in running.read()["samples"]


@pytest.mark.parametrize("sample", [0, 524288])
def test_giant_and_failed_allocations_always_have_a_stack(subject, allocator, sample):
    segment = subject("extremes", over=allocator, sample=sample).read()
    (giant,), (failed,) = stacks(segment, GIANT), stacks(segment, FAILED)
    _, _, start, end = segment["modules"][0]
    assert (giant["live_bytes"], giant["live_blocks"], failed["allocs"]) == (GIB, 1, 1)
    assert start < giant["caller"] < end and start < failed["caller"] < end


def test_inherited_blocks_are_one_site(subject):
    segment = subject("forked", sample=1).read()
    (inherited,), (own,) = stacks(segment, INHERITED), stacks(segment, SAMPLED)
    assert (inherited["live_bytes"], inherited["live_blocks"]) == (99900, 999)
    assert own["live_bytes"] == segment["sampled_bytes"] == 77
    assert segment["balance"] == 99977


def test_a_child_is_never_given_its_parents_page(subject):
    child = subject("forked-quietly")
    assert child.read() == {"failed": "find", "errno": errno.ENOENT}
    child.go_on()
    assert (child.read()["pid"], child.read()["balance"]) == (child.pid, 77)


def test_modules_have_their_build_ids(subject):
    path, build_id, *_ = subject("noted", sample=0).read()["modules"][0]
    assert path == str(program("segment/subject").resolve())
    assert build_id == re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def test_pools(subject):
    segment = subject("pools").read()
    shared, abused, many = segment["pools"]
    assert shared[:2] == ["shared", 40000] and 40002 <= shared[2] <= 40004 and shared[3] is None
    assert abused == ["bad??[1m", 5, 150, 100, 1, 1]
    assert many == ["many", 254, 254, 2540, 0, 0]
    assert segment["lost_pools"] == 46


def test_the_newest_marks_are_kept_with_exact_balances(subject):
    marks = subject("marks", 70000).read()["marks"]
    assert [mark[:2] for mark in marks] == [[n, n] for n in range(70000 - 65535, 70001)]
    assert [mark[2] for mark in marks[-2:]] == ["", "a label that is longer than the page ha"]


@pytest.mark.parametrize("name", ["subject", "subject_linked"])
def test_a_noted_block_that_malloc_gave_counts_once(spawn, name):
    child = spawn(program(f"segment/{name}"), "noted", env=preloading(SHIM))
    segment = Subject(child).read("blocks")
    assert segment["shares"] == [["malloc", 1000], ["noted", 5], ["arena", 598]]
    assert segment["balance"] == segment["block_bytes"] == 1603
    assert segment["unknown_frees"] == 0


def test_linked_alone(spawn):
    child = spawn(program("segment/subject_linked"), "noted", env=preloading())
    segment = Subject(child).read("blocks")
    assert segment["shares"] == [["noted", 5], ["arena", 598]]
    assert segment["balance"] == segment["block_bytes"] == 603


def test_the_header_needs_no_shim(spawn):
    running = Subject(spawn(program("segment/subject"), "everything", 3, env=preloading()))
    assert running.read() == {"failed": "find", "errno": errno.ENOENT}


def test_a_busy_reading_is_within_its_error(subject):
    running = subject("churn", sample=0)
    running.go_on(wait=False)
    for segment in (running.read() for _ in range(10)):
        misses = [abs(segment["balance"] - 1_000_000 - held) for held in (0, 100, 200)]
        assert min(misses) <= segment["error"]


@needs_root
def test_the_figures_survive_a_kill(subject, spawn):
    running = subject("fill", 1000, 100, sample=1)
    reader = spawn(DUMP, running.pid, "hold")
    assert reader.stdout.readline() == "open\n"
    running.child.kill()
    running.child.wait()
    segment = json.loads(reader.communicate("\n")[0])
    assert segment["balance"] == segment["sampled_bytes"] == 100000


@needs_root
def test_reads_through_memory_without_privilege(spawn, public_dir):
    for built in DUMP, program("segment/subject"):
        shutil.copy(built, public_dir)
    env = preloading(public_dir / SHIM.name, ACCOUNTD_SAMPLE="1")
    running = Subject(spawn(*AS_NOBODY, public_dir / "subject", "fill", 50000, 16, env=env))
    segment = json.loads(run(*AS_NOBODY, public_dir / "dump", running.pid, "blocks").stdout)
    assert segment["balance"] == segment["sampled_bytes"] == segment["block_bytes"] == 800000
