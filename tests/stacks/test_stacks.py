"""Call sites from probes, and of mappings, against what the program is known to hold."""

import contextlib
import json
import math
import shutil
import signal
import sqlite3

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, KIB, MIB, SHIM, accountd, needs_root,
                     only_child, preloading, processes, program, readings, run, wait_for)
from probes.rig import MIMALLOC, UNLIMITED, breakpoints, warnings

MAPPER, POOL = program("stacks/mapper"), program("stacks/libpool.so")
TASK = 256 * KIB


class Scene:
    """programs/mapper.c, and a collector that records it."""

    def __init__(self, spawn, directory, command=(ACCOUNTD,)):
        self.spawn, self.command = spawn, command
        self.recording, self.summary, self.lines = (directory / name for name in "rsl")
        self.outputs = ["--quiet", "--record", self.recording, "--summary", self.summary,
                        "--jsonl", self.lines]

    def start(self, *argv, **options):
        self.program = self.collector = self.spawn(*argv, **options)
        assert self.program.stdout.readline() == "ready\n"
        self.pid = self.program.pid
        return self

    def launch(self, *argv, **options):
        return self.start(*self.command, "run", *self.outputs, *argv, **options)

    def attach(self, *options, pings=("ping_mapping", "ping_heap")):
        self.collector = self.spawn(ACCOUNTD, "--pid", self.pid, *self.outputs, *options)
        for ping in pings:
            wait_for(lambda: self.tell(f"{ping} 1") and self.holds(ping), f"the site {ping}")
        return self

    def tell(self, *commands):
        for command in commands:
            self.program.stdin.write(command + "\n")
            self.program.stdin.flush()
            assert self.program.stdout.readline() == "ready\n"
        return self

    def holds(self, function):
        folded = run(*self.command, "export", self.recording, "--format", "folded", "-o", "-",
                     status=None)
        return sum(int(line.split()[-1]) for line in folded.stdout.splitlines()
                   if line.split()[-2].endswith(f";{function}"))

    def until(self, condition):
        return wait_for(lambda: next(filter(condition, readings(self.lines)[-1:]), None),
                        "a reading", 60)

    def finding(self, cause, words):
        return self.until(lambda reading: any(
            found["cause"] == cause and words in found["message"]
            for found in reading["findings"] or []))

    def stop(self):
        if self.collector is self.program:
            self.program.stdin.close()
        else:
            self.collector.send_signal(signal.SIGINT)
        assert self.collector.wait(30) == 0
        return processes(self.summary)[0]


@pytest.fixture
def scene(spawn, tmp_path):
    return Scene(spawn, tmp_path)


def named(process, function):
    return [site for site in process["sites"] if site["title"].startswith(f"{function} (")]


def total(process, function, field="live_bytes"):
    return sum(site[field] for site in named(process, function))


def error(process, function):
    return math.hypot(*(site["error_bytes"] for site in named(process, function)))


def stack(process, function):
    return [(frame["build_id"], frame["offset"]) for frame in named(process, function)[0]["frames"]]


def mappings(process):
    """Live bytes and what they are, by function."""
    return {site["title"].split()[0]: (site["live_bytes"], site["memory"])
            for site in process["sites"] if site["kind"] == "mmap"
            and not site["title"].startswith("ping")}


@needs_root
@pytest.mark.parametrize("name, library", [("mapper", None), ("mapper", JEMALLOC),
                                           ("mapper", MIMALLOC), ("mapper_je", None),
                                           ("mapper_static", None)])
def test_probes_name_what_the_heap_holds(scene, name, library):
    scene.start(program(f"stacks/{name}"), env=preloading(library)).tell("request 500")
    process = scene.attach(*UNLIMITED).tell("request 2000", "large_block 2").stop()
    assert (process["source"], process["sites_since_attach"]) == ("probes", True)
    for function, held in ("keep_large", 2000 * 3000), ("large_block", 16 * MIB):
        assert abs(total(process, function) - held) <= 5 * error(process, function) + held / 20
    assert total(process, "parse_body") == 0 < total(process, "parse_body", "allocated_bytes")
    [site] = named(process, "keep_large")
    assert [frame["function"] for frame in site["frames"][:3]] == ["keep_large", "request", "main"]
    assert mappings(process) == {}, "an allocator's own mappings are not blamed"
    assert "call sites" not in warnings(process)


@needs_root
def test_probes_agree_with_the_shim_within_their_errors(spawn, tmp_path):
    by_probes = Scene(spawn, tmp_path).start(MAPPER).attach(*UNLIMITED)
    for _ in range(20):
        by_probes.tell("request 200").holds("keep_small")
    (tmp_path / "shim").mkdir()
    by_shim = Scene(spawn, tmp_path / "shim").launch("--sample", "16KiB", "--", MAPPER)
    probed, shimmed = by_probes.stop(), by_shim.tell("request 4000").stop()
    # On a busy machine the collector samples less often, so the smaller site may be rough.
    assert error(probed, "keep_large") < 4000 * 3000 / 5
    for function in "keep_small", "keep_large":
        assert error(probed, function) > 0
        assert abs(total(probed, function) - total(shimmed, function)) <= 5 * math.hypot(
            error(probed, function), error(shimmed, function))
        assert stack(probed, function) == stack(shimmed, function)


def start_with_mappings(scene, route, public_dir):
    if route == "unprivileged":
        shutil.copy(MAPPER, public_dir)
        shutil.copy(POOL, public_dir)
        return Scene(scene.spawn, public_dir, (*AS_NOBODY, public_dir / "accountd")).launch(
            "--", public_dir / "mapper", public_dir / POOL.name)
    scene.start(MAPPER, POOL, env=preloading(SHIM if route == "preloaded" else None,
                                             ACCOUNTD_SAMPLE="524288"))
    return scene.attach(*UNLIMITED, *["--inject"] * (route == "injected"), pings=["ping_mapping"])


@needs_root
@pytest.mark.parametrize("route", ["probes", "unprivileged", "preloaded", "injected"])
def test_mappings_are_charged_to_their_callers(scene, public_dir, route):
    scene = start_with_mappings(scene, route, public_dir)
    scene.tell("new_task 8", "fail 1", "scratch 50", "touch_part 3", "trim 2", "begin_small 2",
               "share 5", "large_block 1", "threads 10", "use_library 16")
    wait_for(lambda: scene.holds("pool_grow") == 16 * MIB, "the last of them")
    process = scene.stop()
    found = mappings(process)
    stacks, memory = found.pop("play_tone")
    assert memory == "thread-stack" and stacks >= 10 * 16 * KIB  # what libc leaves of each
    assert named(process, "play_tone")[0]["live_blocks"] == 10
    assert found == {"new_task": (8 * TASK, "anonymous"), "touch_part": (3 * TASK, "anonymous"),
                     "trim": (MIB, "anonymous"), "enlarge": (2 * MIB, "anonymous"),
                     "share": (5 * TASK, "shared"), "pool_grow": (16 * MIB, "anonymous")}
    assert total(process, "touch_part", "allocated_bytes") == 3 * MIB
    assert total(process, "new_task", "resident_bytes") == 8 * TASK
    assert process["mmap_sites_since_attach"] == (route in ("probes", "injected"))


@needs_root
def test_a_process_that_is_too_busy_for_the_heaps_probes_has_its_mappings_named(scene):
    scene.start(MAPPER, POOL).tell("parse_body -1").attach(pings=["ping_mapping"])
    scene.tell("use_library -100001", "threads -50001")
    scene.finding("mmap-growth", "pool_grow (pool.c:")
    scene.finding("thread-stacks", "play_tone (mapper.c:")
    scene.until(lambda reading: any(region["library"] == "libpool.so"
                                    for region in reading["ledger"]["regions"]))
    process = scene.stop()
    assert "too often" in warnings(process) and "--inject" in warnings(process)
    assert {site["kind"] for site in process["sites"]} == {"mmap"}
    report = accountd("report", scene.recording).stdout
    assert "[mmap] pool_grow" in report and "[threads] play_tone" in report
    assert "mapped by libpool.so" in report and "The heap has no call sites" in report


def test_a_large_mapping_is_not_blamed_for_the_heap(scene):
    scene.launch("--audit", "off", "--", MAPPER).tell("large_block 8", "new_task 400")
    wait_for(lambda: scene.holds("new_task") == 400 * TASK, "the site")
    scene.tell("large_block -200001")
    reading = scene.finding("heap-growth", "The call site that grows")
    [message] = [found["message"] for found in reading["findings"]
                 if found["cause"] == "heap-growth"]
    assert "large_block" in message and "new_task" not in message


@needs_root
def test_a_process_that_maps_too_often_is_probed_in_spells_and_says_so(scene):
    scene.start(MAPPER).attach(pings=["ping_mapping"]).tell("scratch -50", "new_task -10001")
    wait_for(lambda: breakpoints(scene.pid, "munmap") == 0, "the probes to rest")
    wait_for(lambda: breakpoints(scene.pid, "munmap") > 0, "the probes to come back")
    scene.finding("mmap-growth", "new_task (mapper.c:")
    process = scene.stop()
    assert "the call sites of mappings are too low" in warnings(process)
    assert error(process, "new_task") > 0
    assert total(process, "scratch") <= TASK


def test_the_shim_says_when_its_log_of_mappings_overflowed(scene):
    scene.launch("--", MAPPER).tell("new_task 4")
    wait_for(lambda: scene.holds("new_task"), "the site")
    scene.collector.send_signal(signal.SIGSTOP)
    scene.tell("scratch 2000")
    scene.collector.send_signal(signal.SIGCONT)
    process = scene.stop()
    assert "the call sites of mappings lack" in warnings(process)
    assert error(process, "new_task") > 0


@needs_root
def test_the_sites_reach_every_output_as_since_attach(scene, tmp_path):
    scene.start(MAPPER).attach(*UNLIMITED).tell("request 300", "new_task 8").stop()
    report = accountd("report", scene.recording).stdout
    assert "CALL SITE (since attach)" in report
    assert "[mmap] new_task (mapper.c:" in report and "keep_large (mapper.c:" in report
    accountd("report", scene.recording, "--html", tmp_path / "html")
    assert "new_task" in (tmp_path / "html").read_text()
    accountd("export", scene.recording, "--format", "pprof", "-o", tmp_path / "pb.gz")
    raw = run("go", "tool", "pprof", "-raw", tmp_path / "pb.gz").stdout
    assert "since attach" in raw and "new_task" in raw and "keep_large" in raw

    (tmp_path / "idle").mkdir()
    idle = Scene(scene.spawn, tmp_path / "idle").start(MAPPER).attach()
    idle.stop()
    diff = accountd("diff", idle.recording, scene.recording)
    assert "since attach" in diff.stderr
    assert "new_task" in diff.stdout and "keep_large" in diff.stdout

    # No reader may take the mappings for the heap. The first release reads the table of sites.
    process = processes(scene.summary)[0]
    mapped, heap = (sum(site["live_bytes"] for site in process["sites"]
                        if (site["kind"] == "mmap") == is_mapped) for is_mapped in (True, False))
    assert mapped >= 8 * TASK and "  [mmap] +2.00 MiB" in diff.stdout
    totals = json.loads(accountd("diff", "--json", idle.recording, scene.recording).stdout)
    assert (totals["total"]["after_bytes"], totals["mapped_total"]["after_bytes"]) == (heap, mapped)
    with contextlib.closing(sqlite3.connect(scene.recording)) as database:
        assert database.execute("SELECT sum(live_bytes) FROM sites JOIN processes "
                                "ON snapshot_id = last_snapshot_id").fetchone() == (heap,)
    top = run("go", "tool", "pprof", "-top", "-unit", "B", "-nodefraction", "0", "-ignore", r"^\[",
              tmp_path / "pb.gz").stdout
    assert f"accounting for {heap}B" in top
    folded = accountd("export", scene.recording, "--format", "folded").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in folded if line.startswith("[mmap];")) == mapped


@needs_root
def test_a_program_in_a_container_is_named(scene, tmp_path):
    """Its file has a path only in its own mount namespace, and it has another pid there."""
    (tmp_path / "root").mkdir()
    inside = f"mount -t tmpfs none $0 && cp {MAPPER} $0/service && exec $0/service"
    scene.start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c", inside,
                tmp_path / "root")
    scene.pid = only_child(scene.pid)
    process = scene.attach(*UNLIMITED).tell("request 100", "new_task 4").stop()
    assert total(process, "keep_large") > 0 and total(process, "new_task") == 4 * TASK
    assert named(process, "new_task")[0]["frames"][0]["module"].endswith("/root/service")
