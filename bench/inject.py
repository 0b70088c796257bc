"""What --inject costs: the stop of one thread, and each call afterwards."""

import contextlib
import functools
import os
import re

from measure import Effort, Figures, Report, Unavailable, in_rounds
from setups import (ACCOUNTD, ALLOCATORS, ONE_CORE, PROGRAMS, Argv, first_process, started,
                    wait_for)


def _side_by_side(allocator: str, argv: Argv, order: list[bool]) -> list[Figures]:
    """Two copies share a core. One is watched with --inject and no other option that costs."""
    with contextlib.ExitStack() as stack:
        children = {injected: stack.enter_context(started(
            [*ONE_CORE, *argv], {"LD_PRELOAD": ALLOCATORS[allocator]})) for injected in order}
        for child in children.values():
            child.expect("ready")
        with started([ACCOUNTD, "--pid", children[True].pid, "--inject", "--verbose",
                      "--summary", "summary"]) as collector:
            log = collector.folder / "stderr"
            stop = wait_for(lambda: re.search(r"injected by.* (\S+) ms", log.read_text()),
                            "the injection")
            for child in children.values():
                child.resume()
            figures = {injected: child.figures() for injected, child in children.items()}
            collector.interrupt()
            collector.finish()
            process = first_process((collector.folder / "summary").read_text())
            collector.require(process["source"] == "injected" and process["sites"], "had no sites")
    figures[True]["stop_ms"] = float(stop[1])
    return [figures[injected] for injected in order]


def inject(effort: Effort, report: Report) -> None:
    """the stop for --inject, and the cost of the shim that it loads (root)"""
    if os.geteuid() != 0:
        raise Unavailable("tracing may need root")
    service = "A busy service"
    programs: dict[str, Argv] = {
        service: [PROGRAMS / "requests", effort.amount(6_000_000)],
        "Nothing but `free` and `malloc`": [PROGRAMS / "calls", "pair", 1024,
                                            effort.amount(30_000_000)]}
    rows = []
    for title, argv in programs.items():
        for allocator in ALLOCATORS:
            results = in_rounds([False, True], functools.partial(_side_by_side, allocator, argv),
                                effort.rounds(5))
            ratio, stop_ms = results[True]["ns"] / results[False]["ns"], results[True]["stop_ms"]
            rows.append([title, allocator, results[False]["ns"].show(" ns"), ratio.times(),
                         stop_ms.show(" ms", 2)])
            if title == service:
                report.at_most(f"{service} with --inject, {allocator}", 1.2, ratio, "x", 2)
                report.at_most(f"The stop for --inject, {allocator}", 5, stop_ms, " ms", 2)
    report.table("With `--inject`", ["Program", "Allocator", "Bare", "Injected", "Stop"], rows)
