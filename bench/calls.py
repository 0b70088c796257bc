"""The cost of one call, in time and in instructions."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from measure import Effort, Figures, Report, Results, Sample, interleave, percent_over
from setups import (ALLOCATORS, BARE, EVERY_STACK, FLOOR, HEAPTRACK, NO_STACKS, PROF, PROGRAMS,
                    SHIM, Argv, Setup, started, under, usable)

PEERS = [BARE, FLOOR, SHIM, NO_STACKS, PROF]


@dataclass(frozen=True)
class Pattern:
    title: str
    name: str
    live: int
    operations: int  # about a tenth of a second's worth
    limits: tuple[tuple[str, float], ...] = ()

    def argv(self, operations: int) -> Argv:
        return [PROGRAMS / "calls", self.name, self.live, operations]


PAIR = Pattern("Pair, 1,024 live", "pair", 1 << 10, 2_000_000, (("glibc", 1.25), ("jemalloc", 1.5)))
MILLION = Pattern("Pair, a million live", "pair", 1 << 20, 1_000_000,
                  (("glibc", 1.3), ("jemalloc", 1.6)))
CALLOC = Pattern("`free` + `calloc`", "calloc", 1 << 10, 1_500_000)
REALLOC = Pattern("`realloc` growth", "realloc", 1 << 10, 1_500_000)
LARGE = Pattern("Pair of 64 KiB", "large", 64, 400_000)
THREADS = Pattern("Pair, two threads", "threads", 1 << 10, 2_000_000)
HANDOFF = Pattern("Producer and consumer", "handoff", 1 << 14, 1_000_000)


def time_once(effort: Effort, allocator: str, case: tuple[Pattern, Setup]) -> Figures:
    pattern, setup = case
    argv = pattern.argv(effort.amount(pattern.operations) // setup.slowdown)
    with under(setup, allocator, argv) as child:
        child.resume()
        return child.figures()


def compare(effort: Effort, report: Report, title: str, patterns: Sequence[Pattern],
            setups: Sequence[Setup], rounds: int) -> dict[str, Results[tuple[Pattern, Setup]]]:
    """Prints each setup's time over the first's, and returns the times by allocator."""
    times = {}
    for allocator in ALLOCATORS:
        cases = [(pattern, setup) for pattern in patterns for setup in usable(setups, allocator)]
        times[allocator] = interleave(cases, functools.partial(time_once, effort, allocator),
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
    for allocator, limit in pattern.limits:
        ratio = times[allocator][pattern, SHIM]["ns"] / times[allocator][pattern, BARE]["ns"]
        report.at_most(f"{pattern.title}, {allocator}", limit, ratio, "x", 2)


def pair(effort: Effort, report: Report) -> None:
    """free + malloc of 8-512 B, with 1,024 blocks live"""
    _against_limits(effort, report, PAIR, 41)


def million(effort: Effort, report: Report) -> None:
    """the same with a million blocks live"""
    _against_limits(effort, report, MILLION, 15)


def patterns(effort: Effort, report: Report) -> None:
    """calloc, realloc growth, 64 KiB blocks, and producer and consumer"""
    compare(effort, report, "Other patterns", [CALLOC, REALLOC, LARGE, HANDOFF], PEERS, 9)


def threads(effort: Effort, report: Report) -> None:
    """the pair on two threads, against one"""
    times = compare(effort, report, "One thread and two", [PAIR, THREADS], [BARE, SHIM], 21)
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
    setups = [BARE, FLOOR, SHIM, PROF]
    rows = []
    for pattern in [PAIR] if effort.quick else [PAIR, CALLOC, REALLOC, LARGE]:
        for allocator in ALLOCATORS:
            counts = {setup: _count_instructions(pattern, setup, allocator,
                                                 pattern.operations // 20)
                      for setup in usable(setups, allocator)}
            rows.append([pattern.title, allocator, f"{counts[BARE]:.1f}"] + [
                f"{counts[setup] - counts[BARE]:+.1f}" if setup in counts else ""
                for setup in setups[1:]])
    report.table("Instructions for each operation",
                 ["Pattern", "Allocator", *(setup.name for setup in setups)], rows)
