"""A root collector, and pages that an ordinary user made up. FORGED_SEEDS=100 tries more."""

import ctypes
import os
import shutil

import pytest

from fleet.island import Holder
from harness import ACCOUNTD, AS_NOBODY, MIB, SHIM, accountd, processes, program, run

SEEDS = range(int(os.environ.get("FORGED_SEEDS", 8)))
HANDMADE = ["short", "shrinking", "newer", "vast"]
IN_OPEN = 0x20


@pytest.fixture
def forgers(island, public_dir):
    binary = shutil.copy(program("fleet/forger"), public_dir)
    preload = f"LD_PRELOAD={public_dir / SHIM.name}"
    started = {kind: Holder(island.start(*AS_NOBODY, binary, kind)) for kind in HANDMADE}
    for seed in SEEDS:
        kind = "garbage" if seed % 2 else "changing"
        started[seed] = Holder(island.start(*AS_NOBODY, "env", preload, binary, kind, seed))
    return started


@pytest.mark.parametrize("options", [[], ["--match", "forger", "--audit", "off"]],
                         ids=["host", "chosen"])
def test_serve_keeps_reading_the_others(island, forgers, options):
    server = island.serve(*options)
    honest = island.holder(holding=MIB)
    balance = server.balance_over(MIB, pid=honest.pid)
    for _ in range(10):
        honest.tell("hold", MIB)
        balance += MIB
        metrics = server.until(lambda got: got.value("balance_bytes", pid=honest.pid) == balance,
                               "a fresh reading")
    run("promtool", "check", "metrics", input=metrics.text)
    assert len(metrics.select("rss_bytes", comm="forger")) == len(forgers)
    assert all(value >= 0 for _, value in metrics.select("balance_bytes"))
    for kind in "short", "shrinking", "newer":
        assert not metrics.select("process_info", pid=forgers[kind].pid, source="shim")
        assert metrics.value("warnings", pid=forgers[kind].pid) > 0
    assert metrics.value("process_resident_memory_bytes") < 200 * MIB
    assert server.stop() == 0


def test_every_output_of_top_survives(island, forgers, tmp_path):
    done = island.run(ACCOUNTD, "top", "--match", "forger", "--audit", "off", "--interval", "50ms",
                      "--duration", "1s", "--record", tmp_path / "host.db", "--summary",
                      tmp_path / "summary.json", "--jsonl", tmp_path / "readings.jsonl")
    assert done.stdout.count("  forger  ") == len(forgers)
    names = [process["comm"] for process in processes(tmp_path / "summary.json")]
    assert names.count("forger") == len(forgers) and "accountd" in names
    accountd("report", tmp_path / "host.db", "--html", tmp_path / "host.html")


class OpenWatch:
    """Asks inotify, so that the collector's own word is not taken for it."""

    def __init__(self, path):
        libc = ctypes.CDLL(None)
        self.events = os.fdopen(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0)
        assert libc.inotify_add_watch(self.events.fileno(), bytes(path), IN_OPEN) > 0

    def saw_an_open(self):
        return self.events.read(4096) is not None


def test_a_named_path_opens_nothing_special_or_outside_the_targets_root(island, tmp_path):
    jail, outside = tmp_path / "jail", tmp_path / "outside"
    jail.mkdir()
    for copy in outside, jail / "inside":
        shutil.copy(program("fleet/forger"), copy)
    os.mkfifo(jail / "fifo")
    (jail / "absolute").symlink_to(outside)
    (jail / "relative").symlink_to("../outside")
    (jail / "loop").symlink_to("loop")
    paths = ["/inside", "/fifo", "/absolute", "/relative", "/loop", "/../outside", outside,
             f"/proc/1/root{outside}"]
    for path in paths:
        Holder(island.start("env", f"LD_PRELOAD={SHIM}", program("fleet/forger"), "path", path,
                            jail))
    watches = {path: OpenWatch(path) for path in (jail / "inside", jail / "fifo", outside)}

    island.run(ACCOUNTD, "top", "--match", "forger", "--audit", "off", "--interval", "50ms",
               "--duration", "1s", "--summary", tmp_path / "summary.json")
    entries = [entry for entry in processes(tmp_path / "summary.json") if entry["comm"] == "forger"]
    assert len(entries) == len(paths) and all(entry["sites"] for entry in entries)
    assert [path.name for path, watch in watches.items() if watch.saw_an_open()] == ["inside"]
