"""What is said of a runtime's leaks and idle heaps, and that healthy ones are left alone."""

import contextlib
import json
import re
import sqlite3

import pytest

from fleet.island import Island
from harness import ACCOUNTD, MIB, accountd, needs_root, program, readings, wait_for
from runtimes.oracles import SAMPLES, build_go, java_argv, node_argv, start

pytestmark = needs_root


class Watch:
    """Attaches to a program, and waits for its findings."""

    def __init__(self, spawn, folder):
        self.spawn, self.folder = spawn, folder

    def __call__(self, *argv):
        child, _ = start(self.spawn, *argv)
        self.collector = self.spawn(ACCOUNTD, "--pid", child.pid, "--audit", "off", "--interval",
                                    "200ms", "--jsonl", self.folder / "jsonl")
        return self

    def findings(self):
        return [reading["findings"] for reading in readings(self.folder / "jsonl")
                if reading.get("findings")]

    def until(self, *patterns):
        """The first findings whose messages begin with matches of these, in this order."""
        def fit(findings):
            return len(findings) >= len(patterns) and all(
                re.search(pattern, finding["message"])
                for pattern, finding in zip(patterns, findings))

        return wait_for(lambda: next(filter(fit, self.findings()), None), patterns, timeout=90)


@pytest.fixture
def watch(spawn, tmp_path):
    return Watch(spawn, tmp_path)


def test_a_native_leak_leads_although_the_java_heap_grows_faster(watch):
    native, java, *_ = watch(*java_argv("native-leak", 20000, options=["-Xms32m", "-Xmx600m"])
                             ).until("^Native memory .* blocks of about 32", "^The Java heap")
    assert (native["cause"], native["bounded"]) == ("heap-growth", False)
    assert "-Xmx does not limit it" in native["remedy"]
    assert (java["cause"], java["bounded"]) == ("runtime-heap", True)
    assert "-Xmx, at 600 MiB" in java["message"]


def test_a_cache_in_the_java_heap_is_no_native_leak(watch):
    watch(*java_argv("cache", 20000, options=["-Xms32m", "-Xmx600m"])).until("^The Java heap grew")
    assert not [finding for findings in watch.findings() for finding in findings
                if finding["bounded"] is False]


def test_a_java_heap_that_is_nearly_empty(watch):
    options = ["-Xms500m", "-Xmx500m", "-XX:+AlwaysPreTouch"]
    idle = watch(*java_argv("idle", options=options)).until("^The Java heap holds (49.|500) MiB")[0]
    assert idle["cause"] == "runtime-heap" and idle["bytes"] > 480 * MIB
    assert "-Xms" in idle["remedy"]


def test_pymalloc_arenas_that_a_few_objects_pin(watch):
    pinned = watch("/usr/bin/python3", SAMPLES / "subject.py", "pin").until("pinned: pymalloc")[0]
    assert pinned["cause"] == "runtime-heap" and pinned["bytes"] > 50 * MIB


def test_a_python_leak_is_named_by_its_class(watch):
    watch("/usr/bin/python3", SAMPLES / "subject.py", "grow").until(
        r"^The Python heap grew.* (is|was) [\d,]+ Session objects\.")
    watch.collector.terminate()
    assert re.search(r"Runtime: cpython 3.*Session in python-heap", watch.collector.stdout.read(),
                     re.DOTALL)


def test_a_cxx_leak_is_named_by_its_class(watch):
    watch(program("runtimes/orders"), "leak").until(
        r"^The heap grew.* (is|was) [\d,]+ shop::Order objects\.")


def test_a_go_leak_is_sent_to_pprof(watch, tmp_path):
    assert "pprof" in watch(build_go(tmp_path), "grow").until("^The Go heap grew")[0]["remedy"]


def test_a_javascript_leak_is_sent_to_heap_snapshots(watch):
    leak = watch(*node_argv("grow")).until("^The JavaScript heap .* and grows")[0]
    assert leak["bounded"] and "snapshot" in leak["remedy"]


def test_the_room_above_xmx_leaves_out_what_is_reserved(spawn):
    child, _ = start(spawn, *java_argv("hold", options=["-Xmx400m"]))

    def room(*options):
        done = accountd("--pid", child.pid, "--duration", "1s", "--audit", "off", "--summary", "-",
                        *options)
        entry = json.loads(done.stdout)["processes"][0]
        return entry["runtime"]["room_bytes"], entry["ledger"]

    plain, ledger = room()
    heap, = (region for region in ledger["regions"] if region["name"] == "java-heap")
    assert plain == pytest.approx(ledger["rss_bytes"] - heap["bytes"], abs=MIB)
    # A reservation that is not in use yet is not in RSS, so it cannot be taken off.
    assert room("--pool", "engine=echo 1000000000")[0] == pytest.approx(
        plain - ledger["live_bytes"], abs=MIB)


def test_the_guides_rust_engine(spawn, tmp_path):
    """As docs/jvm.md runs it."""
    spawn(ACCOUNTD, "run", "--interval", "200ms", "--jsonl", tmp_path / "jsonl", "--", "java",
          "-Xmx256m", "-Djava.library.path=.", "Queries", 200, cwd=program("runtimes"))
    Watch(spawn, tmp_path).until("^Native memory .*engine::cache_plan")
    last = readings(tmp_path / "jsonl")[-1]
    assert last["runtime"]["heap_limit_bytes"] == 256 * MIB and last["reserved_bytes"] == 64 * MIB


@pytest.mark.parametrize("argv, said", [
    ([program("runtimes/orders")],
     r"is heap in use\. [\d.]+ MiB (\(\+/- .*\) )?is (19|20).,000 shop::Order objects\."),
    (["/usr/bin/python3", SAMPLES / "subject.py", "hold"],
     r"The Python heap holds .* is [\d,]+ (Point|Session) objects\."),
], ids=["cxx", "python"])
def test_a_heap_that_stands_still_is_told_by_its_contents(watch, tmp_path, argv, said):
    watch(*argv)
    wait_for(lambda: any(reading["verdict"] == "steady" and re.search(said, reading["finding"])
                         for reading in readings(tmp_path / "jsonl")), said)


def test_zgcs_heap_is_not_taken_for_leaked_shared_memory(watch):
    options = ["-XX:+UseZGC", "-Xms32m", "-Xmx600m"]
    first = watch(*java_argv("cache", 20000, options=options)).until("^The Java heap grew")[0]
    assert (first["cause"], first["bounded"]) == ("runtime-heap", True)
    assert not {finding["cause"] for findings in watch.findings() for finding in findings} & {
        "shared-memory", "open-files"}


def test_a_recording_has_the_runtime_and_the_contents(spawn, tmp_path):
    child, _ = start(spawn, "/usr/bin/python3", SAMPLES / "subject.py", "hold")
    accountd("--pid", child.pid, "--duration", "1s", "--audit", "off", "--record", tmp_path / "db")
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as recording:
        assert recording.execute("SELECT runtime, blocks FROM processes JOIN contents ON process_id"
                                 " = processes.id WHERE type = 'Point'").fetchall() == [
            ("cpython", pytest.approx(400000, rel=0.1))]


def test_metrics_have_the_runtime_and_the_contents():
    with Island() as island:
        island.start("/usr/bin/python3", SAMPLES / "subject.py", "hold").stdout.readline()
        metrics = island.serve("--match", "^python3").having("contents_blocks", type="Point")
    assert metrics.value("contents_blocks", type="Point") == pytest.approx(400000, rel=0.1)
    assert metrics.select("runtime", name="cpython")
    assert metrics.value("ledger_regions_used_bytes", name="python-heap") > 50 * MIB
