"""What the collector itself costs: reading a heap, writing a report, and watching a host."""

import functools
import os
import pathlib
import re
import sys
from collections.abc import Callable
from typing import Any

from measure import GIB, MIB, Effort, Figures, Report, Sample, Unavailable, interleave, require
from setups import (ACCOUNTD, ALLOCATORS, BARE, BUILD, HERE, PROGRAMS, SHIM, Setup, proc_bytes,
                    rss_bytes, scratch, started, under)

BLOCK_BYTES = 64
DAY_S = 24 * 60 * 60

# The CPU seconds of one pass, from a line of --jsonl; None until there has been one.
Cost = Callable[[dict[str, Any]], float | None]


def _census_s(process: dict[str, Any]) -> float | None:
    ledger = process["ledger"]
    return ledger["cpu_s"] if ledger and ledger["source"] == "census" else None


def _heap_reader_s(process: dict[str, Any]) -> float | None:
    if process["allocator_bytes"] is None:
        return None
    return float(sum(heap["took_s"] for heap in process["heaps"]))


def _first_pass(pid: int, cost: Cost) -> Figures:
    with started([ACCOUNTD, "--pid", pid, "--quiet", "--audit", "off", "--duration", "120s",
                  "--jsonl", "-"]) as child:
        while (seconds := cost(child.figures())) is None:
            pass
        figures = {"s": seconds, "s_per_gib": seconds * GIB / rss_bytes(pid),
                   "peak_mib": proc_bytes(child.pid, "status", "VmHWM") / MIB}
        child.interrupt()
    return figures


def _read_heaps(effort: Effort, report: Report, title: str, setup: Setup, stage: str,
                cost: Cost) -> None:
    sizes = [effort.amount(GIB)] + [10 * GIB] * effort.huge
    rows = []
    for heap_bytes in sizes:
        for allocator in ALLOCATORS:
            if proc_bytes(None, "meminfo", "MemAvailable") < heap_bytes * 1.5:
                raise Unavailable(f"a heap of {heap_bytes / GIB:g} GiB needs more free memory")
            with under(setup, allocator, [PROGRAMS / "fill", heap_bytes, BLOCK_BYTES]) as child:
                while child.expect("") != f"{stage}\n":
                    child.resume()
                once = functools.partial(_first_pass, child.pid)
                figures = interleave([cost], once, effort.rounds(3))[cost]
            heap = f"{heap_bytes / GIB:g} GiB"
            rows.append([heap, allocator, figures["s"].show(" s", 3),
                         figures["s_per_gib"].show(" s", 3), figures["peak_mib"].show(" MiB")])
            report.at_most(f"{title} for each GiB, {heap} on {allocator}", 1, figures["s_per_gib"],
                           " s", 3)
    report.table(title, ["Heap", "Allocator", "CPU time of a pass", "For each GiB of RSS",
                         "Collector's peak RSS"], rows)


def census(effort: Effort, report: Report) -> None:
    """a census of 64-byte blocks, all live"""
    _read_heaps(effort, report, "Census", SHIM, "full", _census_s)


def heap(effort: Effort, report: Report) -> None:
    """the heap reader on 64-byte blocks, every other one free"""
    _read_heaps(effort, report, "Heap reader", BARE, "thinned", _heap_reader_s)


def _report_once(recording: pathlib.Path) -> Figures:
    with started([ACCOUNTD, "report", recording, "--html", "day.html"]) as child:
        child.finish()
        page = child.folder / "day.html"
        child.require(page.read_text().rstrip().endswith("</html>"), "wrote no whole page")
        return {**child.usage, "page_mb": page.stat().st_size / 1e6}


def html(effort: Effort, report: Report) -> None:
    """the HTML report of a day's recording of 20 processes"""
    with scratch() as folder:
        recording = folder / "day.db"
        with started([BUILD / "tests/record/synthesize", recording, 20, DAY_S]):
            pass
        figures = interleave([recording], _report_once, effort.rounds(3))[recording]
        recording_mb = recording.stat().st_size / 1e6
    elapsed, page = figures["elapsed_s"], figures["page_mb"]
    report.table("A day at one reading a second, for 20 processes",
                 ["Recording", "`report --html` takes", "Page"],
                 [[f"{recording_mb:.0f} MB", elapsed.show(" s", 2), page.show(" MB", 2)]])
    report.at_most("HTML report of a day: time", 5, elapsed, " s", 2)
    report.at_most("HTML report of a day: size", 5, page, " MB", 2)


def serve(effort: Effort, report: Report) -> None:
    """`serve` over 100 and 1,000 preloaded processes, in a pid namespace (root)"""
    if os.geteuid() != 0:
        raise Unavailable("a pid namespace needs root")
    with started([sys.executable, "-B", "-m", "fleet.scale", "--seconds", 15, 100, 1000],
                 {"PYTHONPATH": str(HERE.parent / "tests"), "ACCOUNTD_BUILD": str(BUILD)}) as child:
        child.finish()
    columns, _, *rows = (line.strip("| ").split(" | ") for line in child.output.splitlines())
    report.table("`serve`, at one reading a second", columns, rows)
    largest = dict(zip(columns, rows[-1]))
    for column, limit, unit in ("Share of a core", 3, "%"), ("RSS", 50, " MiB"):
        require(re.fullmatch(rf"[\d.]+{unit}", largest.get(column, "")), f"no figure for {column}")
        report.at_most(f"`serve` over 1,000 processes: {column}", limit,
                       Sample((float(largest[column].removesuffix(unit)),)), unit)
