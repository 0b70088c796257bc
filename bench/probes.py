"""What uprobes cost, accountd's and bpftrace's. Only the benchmark's own children are probed."""

import contextlib
import functools
import os
import pathlib
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, ContextManager

from measure import Effort, Figures, Report, Unavailable, interleave, require
from server import LOAD_COLUMNS, Redis, serving
from setups import (ACCOUNTD, ALLOCATORS, BARE, PROGRAMS, SHIM, Setup, first_process, scratch,
                    started, under, wait_for)

# Given a pid and its allocator's file, it watches for the length of the block.
Watcher = Callable[[int, pathlib.Path], ContextManager[None]]


@contextlib.contextmanager
def private_copy(allocator: str) -> Iterator[pathlib.Path]:
    """A uprobe belongs to a file, so one on this copy cannot trap any other process."""
    if os.geteuid() != 0:
        raise Unavailable("probes need root")
    loaded = subprocess.check_output(["ldd", PROGRAMS / "trapped"], text=True,
                                     env={**os.environ, "LD_PRELOAD": ALLOCATORS[allocator]})
    original = next(word for word in loaded.split() if word.endswith(f"/{ALLOCATORS[allocator]}"))
    with scratch() as folder:
        yield pathlib.Path(shutil.copy(original, folder))


@contextlib.contextmanager
def bpftrace(pid: int, library: pathlib.Path) -> Iterator[None]:
    script = f"uprobe:{library}:malloc, uprobe:{library}:free {{ @calls = count(); }}"
    with started(["bpftrace", "-p", pid, "-e", script]) as tracer:
        yield
        tracer.interrupt()
        tracer.finish()
        tracer.require(re.search(r"@calls: [1-9]", tracer.output), "counted no call")


def collector(holds: Callable[[dict[str, Any]], bool], *options: str) -> Watcher:
    """`accountd --pid`, whose summary must then show that it did the job being timed."""
    @contextlib.contextmanager
    def watch(pid: int, library: pathlib.Path) -> Iterator[None]:
        with started([ACCOUNTD, "--pid", pid, "--quiet", "--summary", "-", *options]) as child:
            yield
            child.interrupt()
            child.finish()
            process = first_process(child.output)
            child.require(holds(process), f"source {process['source']}, audit {process['audit']}")

    return watch


def _matched(process: dict[str, Any]) -> bool:
    return bool(process["audit"]["status"] == "match")


def _attached(process: dict[str, Any]) -> bool:
    return bool(process["source"] == "probes")


BPFTRACE, COUNTING = "bpftrace, counting", "Audit, counting"
ATTACHED: dict[str, tuple[Setup, Watcher]] = {
    BPFTRACE: (BARE, bpftrace),
    COUNTING: (SHIM, collector(_matched, "--audit", "always", "--max-overhead", "none")),
    "No shim, keeping a balance": (BARE, collector(_attached, "--max-overhead", "none")),
}
DEFAULT_AUDIT = collector(_matched)


def _loop(allocator: str, seconds: int, batches: int, case: tuple[Setup, Watcher]) -> Figures:
    setup, watcher = case
    with (private_copy(allocator) as library,
          under(setup, allocator, [PROGRAMS / "trapped", seconds, batches],
                libraries=library.parent) as child):
        child.expect("ready")
        with watcher(child.pid, library):
            child.resume()
            figures = child.figures()
    require(figures["probed_calls"], "the loop was never slowed, so no probe was in place")
    return figures


def probes(effort: Effort, report: Report) -> None:
    """the cost of one probed call, against bpftrace (root)"""
    rows = []
    for allocator in ALLOCATORS:
        results = interleave(list(ATTACHED.values()), functools.partial(_loop, allocator, 30, 2000),
                             effort.rounds(3))
        costs = {name: results[case]["call_ns"] for name, case in ATTACHED.items()}
        rows.append([allocator, *(cost.show(" ns", 0) for cost in costs.values())])
        report.at_most(f"A probed call over bpftrace's, {allocator}", 0.333,
                       costs[COUNTING] / costs[BPFTRACE], "x", 2)
    report.table("One call, while probed", ["Allocator", *ATTACHED], rows)


def audit(effort: Effort, report: Report) -> None:
    """the default audit's overhead and longest stall, in a tight loop (root)"""
    seconds = effort.amount(8)
    rows = []
    for allocator in ALLOCATORS:
        case = SHIM, DEFAULT_AUDIT
        figures = interleave([case], functools.partial(_loop, allocator, seconds, 0),
                             effort.rounds(1))[case]
        rows.append([allocator, figures["stretches"].show("", 0),
                     figures["probed_percent"].show("%", 2), figures["longest_ms"].show(" ms"),
                     figures["longest_cpu_ms"].show(" ms")])
        report.at_most(f"Audit overhead, {allocator}", 1, figures["probed_percent"], "%", 2)
        report.at_most(f"Audit's longest stall, {allocator}", 10, figures["longest_ms"], " ms")
    report.table(f"The default audit, over {seconds} s of a tight loop",
                 ["Allocator", "Probed stretches", "Share of the time", "Longest",
                  "Longest, in CPU time"], rows)


def _ramp(seconds: int, calls: str) -> Figures:
    watcher = collector(lambda process: calls == "mappings" or "too often" in str(process))
    with (private_copy("glibc") as library,
          under(BARE, "glibc", [PROGRAMS / "ramp", calls, seconds],
                libraries=library.parent) as child):
        child.expect("ready")
        with watcher(child.pid, library):
            child.resume()
            return child.figures()


def budget(effort: Effort, report: Report) -> None:
    """the most that probes with stacks cost, as calls grow past their budget (root)"""
    # Each one's share of the default 5%, with its burst spread over the 4 s.
    limits = {"heap": 4.25, "mappings": 1.25}
    results = interleave(list(limits), functools.partial(_ramp, 20), effort.rounds(1))
    for calls, percent in limits.items():
        report.at_most(f"Probes with stacks, {calls}", percent, results[calls]["percent"], "%", 2)
    report.table("The costliest 4 s under probes with stacks", ["Calls", "Share of a core"],
                 [[calls, results[calls]["percent"].show("%", 2)] for calls in limits])


def _was_trapped(server: Redis) -> bool:
    """The kernel maps a page into a process the first time that it steps over a probe."""
    server.call("ping")
    return "[uprobes]" in pathlib.Path(f"/proc/{server.pid}/maps").read_text()


def _redis_once(requests: int, traced: bool) -> Figures:
    with private_copy("jemalloc") as library, serving(BARE, library.parent) as server:
        if not traced:
            return server.load(requests)
        with bpftrace(server.pid, library):
            wait_for(lambda: _was_trapped(server), "bpftrace to attach")
            return server.load(requests // 10)


def traced(effort: Effort, report: Report) -> None:
    """Redis under bpftrace (root)"""
    results = interleave([False, True], functools.partial(_redis_once, effort.amount(200_000)),
                         effort.rounds(3))
    bare, slowed = results[False], results[True]
    report.table("Redis under bpftrace", ["Setup", *LOAD_COLUMNS],
                 [[BPFTRACE, *((slowed[name] / bare[name]).times() for name in bare)]])
