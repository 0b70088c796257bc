"""The cost of one call, in time and in instructions."""

import contextlib
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from measure import Effort, Figures, Report, Results, Sample, in_rounds, interleave, percent_over
from setups import (ALLOCATORS, BARE, EVERY_STACK, HEAPTRACK, LIGHT, NO_STACKS, ONE_CORE, PEERS,
                    PROGRAMS, SHIM, Argv, Setup, started, under, usable)

PAIR_LIMITS = {"glibc": 1.15, "jemalloc": 1.2}


@dataclass(frozen=True)
class Pattern:
    title: str
    name: str
    live: int
    operations: int  # about a tenth of a second's worth
    threads: int = 1

    def argv(self, operations: int) -> Argv:
        return [PROGRAMS / "calls", self.name, self.live, operations]


PAIR = Pattern("Pair, 1,024 live", "pair", 1 << 10, 4_000_000)
MILLION = Pattern("Pair, a million live", "pair", 1 << 20, 1_000_000)
CALLOC = Pattern("`free` + `calloc`", "calloc", 1 << 10, 1_500_000)
REALLOC = Pattern("`realloc` growth", "realloc", 1 << 10, 1_500_000)
MEDIUM = Pattern("Pair of 8-32 KiB", "medium", 256, 400_000)
LARGE = Pattern("Pair of 64 KiB", "large", 64, 400_000)
THREADS = Pattern("Pair, two threads", "threads", 1 << 10, 2_000_000, threads=2)
HANDOFF = Pattern("Producer and consumer", "handoff", 1 << 14, 1_000_000, threads=2)


def _side_by_side(effort: Effort, allocator: str, pattern: Pattern, setups: list[Setup],
                  tool: Argv = ONE_CORE) -> list[Figures]:
    """Each setup fills its heap, and then all run their loops at the same moment."""
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(under(
            setup, allocator, pattern.argv(effort.amount(pattern.operations) // setup.slowdown),
            tool)) for setup in setups]
        for child in children:
            child.expect("ready")
        for child in children:
            child.resume()
        results = [child.figures() for child in children]
    return results


def _time_round(effort: Effort, allocator: str,
                cases: list[tuple[Pattern, Setup]]) -> list[Figures]:
    """Where two threads need both cores, or the work is unequal, the setups take turns."""
    found = {}
    for pattern in dict.fromkeys(pattern for pattern, _ in cases):
        setups = [setup for each, setup in cases if each == pattern]
        if pattern.threads > 1 or any(setup.slowdown > 1 for setup in setups):
            results = [_side_by_side(effort, allocator, pattern, [setup], ())[0]
                       for setup in setups]
        else:
            results = _side_by_side(effort, allocator, pattern, setups)
        found.update({(pattern, setup): figures for setup, figures in zip(setups, results)})
    return [found[case] for case in cases]


def compare(effort: Effort, report: Report, title: str, patterns: Sequence[Pattern],
            setups: Sequence[Setup], rounds: int) -> dict[str, Results[tuple[Pattern, Setup]]]:
    """Prints each setup's time over the first's, and returns the times by allocator."""
    times = {}
    for allocator in ALLOCATORS:
        cases = [(pattern, setup) for pattern in patterns for setup in usable(setups, allocator)]
        times[allocator] = in_rounds(cases, functools.partial(_time_round, effort, allocator),
                                     effort.rounds(rounds))
    rows = []
    for pattern in patterns:
        for allocator, results in times.items():
            bare = results[pattern, BARE]["ns"]
            rows.append([pattern.title, allocator, bare.show(" ns")] + [
                (results[pattern, setup]["ns"] / bare).times() if (pattern, setup) in results
                else "" for setup in setups[1:]])
    report.table(title, ["Pattern", "Allocator", *(setup.name for setup in setups)], rows)
    return times


def _against_limits(effort: Effort, report: Report, pattern: Pattern, rounds: int) -> None:
    times = compare(effort, report, pattern.title, [pattern], PEERS, rounds)
    for allocator, limit in PAIR_LIMITS.items():
        ratio = times[allocator][pattern, LIGHT]["ns"] / times[allocator][pattern, BARE]["ns"]
        report.at_most(f"{pattern.title}, light mode, {allocator}", limit, ratio, "x", 2)


def pair(effort: Effort, report: Report) -> None:
    """free + malloc of 8-512 B, with 1,024 blocks live"""
    _against_limits(effort, report, PAIR, 21)


def million(effort: Effort, report: Report) -> None:
    """the same with a million blocks live"""
    _against_limits(effort, report, MILLION, 9)


def patterns(effort: Effort, report: Report) -> None:
    """calloc, realloc growth, larger blocks, and producer and consumer"""
    compare(effort, report, "Other patterns", [CALLOC, REALLOC, MEDIUM, LARGE, HANDOFF], PEERS, 9)


def threads(effort: Effort, report: Report) -> None:
    """the pair on two threads, against one"""
    times = compare(effort, report, "One thread and two", [PAIR, THREADS], [BARE, LIGHT, SHIM], 21)
    for allocator, results in times.items():
        def cost(pattern: Pattern) -> Sample:
            return results[pattern, SHIM]["ns"] / results[pattern, BARE]["ns"]

        # glibc itself slows down once there is a second thread, so ratios are compared.
        report.at_most(f"Two threads over one, {allocator}", 10,
                       percent_over(cost(THREADS), cost(PAIR)), "%")


def stacks(effort: Effort, report: Report) -> None:
    """a stack for every allocation, against heaptrack"""
    times = compare(effort, report, "A stack for every allocation", [PAIR],
                    [BARE, EVERY_STACK, HEAPTRACK], 15)
    for allocator, results in times.items():
        ratio = results[PAIR, EVERY_STACK]["ns"] / results[PAIR, HEAPTRACK]["ns"]
        report.at_most(f"`--sample 1` over heaptrack, pair, {allocator}", 1, ratio, "x", 2)


def _track_once(rounds: int, setup: Setup) -> Figures:
    """The program holds the shim itself, and checks its balance."""
    with started([PROGRAMS / "tracker", rounds // setup.slowdown], dict(setup.variables)) as child:
        return child.figures()


def tracker(effort: Effort, report: Report) -> None:
    """the bookkeeping of live blocks alone, with 2,048 tracked"""
    results = interleave([SHIM, NO_STACKS, EVERY_STACK],
                         functools.partial(_track_once, effort.amount(1000)), effort.rounds(9))
    report.table("The live-block tracker alone", ["Setup", *results[SHIM]],
                 [[setup.name, *(sample.show(" ns") for sample in figures.values())]
                  for setup, figures in results.items()])


def _count_instructions(pattern: Pattern, setup: Setup, allocator: str, operations: int) -> float:
    callgrind = ["valgrind", "--tool=callgrind", "--toggle-collect=timed_*",
                 "--callgrind-out-file=profile"]
    with under(setup, allocator, pattern.argv(operations), callgrind) as child:
        child.finish()
        total = re.search(r"^summary: ([1-9]\d*)", (child.folder / "profile").read_text(), re.M)
        child.require(total, "callgrind counted nothing")
    assert total
    return int(total[1]) / operations


def instructions(effort: Effort, report: Report) -> None:
    """instructions for each operation, counted by callgrind"""
    setups = PEERS
    rows = []
    for pattern in [PAIR] if effort.quick else [PAIR, CALLOC, REALLOC, MEDIUM, LARGE]:
        for allocator in ALLOCATORS:
            counts = {setup: _count_instructions(pattern, setup, allocator,
                                                 pattern.operations // 20)
                      for setup in usable(setups, allocator)}
            rows.append([pattern.title, allocator, f"{counts[BARE]:.1f}"] + [
                f"{counts[setup] - counts[BARE]:+.1f}" if setup in counts else ""
                for setup in setups[1:]])
    report.table("Instructions for each operation",
                 ["Pattern", "Allocator", *(setup.name for setup in setups)], rows)
