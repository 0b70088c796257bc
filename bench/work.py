"""Real programs: sqlite3, jq and perl."""

import contextlib
import functools
import subprocess
from collections.abc import Callable, Collection

from measure import MIB, Effort, Figures, Report, Results, in_rounds, percent_over
from setups import (ALLOCATORS, BARE, EVERY_STACK, HEAPTRACK, HERE, LIGHT, ONE_CORE, PEERS, PROF,
                    RUN, RUN_LIGHT, SHIM, Argv, Setup, under, usable)

WORKLOADS: dict[str, Argv] = {
    "sqlite3": ["sqlite3", "-init", "/dev/null", ":memory:", f".read '{HERE}/workloads/table.sql'"],
    "jq": ["jq", "--null-input", "--from-file", HERE / "workloads/group.jq"],
    "perl": ["perl", HERE / "workloads/hash.pl"],
}

Runs = dict[tuple[str, str], Results[Setup]]


def _at_once(argv: Argv, allocator: str, answer: str, setups: list[Setup],
             tool: Argv = ()) -> list[Figures]:
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(under(setup, allocator, argv, tool)) for setup in setups]
        for child in children:
            child.finish()
            child.require(answer in child.output, f"did not print {answer!r}")
    return [child.usage for child in children]


def _in_turn(argv: Argv, allocator: str, answer: str, setups: list[Setup]) -> list[Figures]:
    return [_at_once(argv, allocator, answer, [setup])[0] for setup in setups]


def _on_one_core(argv: Argv, allocator: str, answer: str, setups: list[Setup]) -> list[Figures]:
    return _at_once(argv, allocator, answer, setups, ONE_CORE)


def _run_all(how: Callable[[Argv, str, str, list[Setup]], list[Figures]], setups: list[Setup],
             allocators: Collection[str], rounds: int) -> Runs:
    runs = {}
    for name, argv in WORKLOADS.items():
        answer = subprocess.check_output(list(map(str, argv)), stdin=subprocess.DEVNULL, text=True)
        for allocator in allocators:
            runs[name, allocator] = in_rounds(usable(setups, allocator),
                                              functools.partial(how, argv, allocator, answer),
                                              rounds)
    return runs


def _print_ratios(report: Report, title: str, runs: Runs, setups: list[Setup], figure: str) -> None:
    scale, unit = (1 / MIB, " MiB") if figure.endswith("_bytes") else (1000, " ms")
    rows = []
    for key, results in runs.items():
        bare = results[BARE][figure]
        rows.append([*key, (bare * scale).show(unit, 0)] + [
            (results[setup][figure] / bare).times() if setup in results else ""
            for setup in setups[1:]])
    report.table(title, ["Program", "Allocator", *(setup.name for setup in setups)], rows)


def work(effort: Effort, report: Report) -> None:
    """sqlite3, jq and a perl hash build"""
    runs = _run_all(_on_one_core, PEERS, ALLOCATORS, effort.rounds(7))
    _print_ratios(report, "Real work: CPU time", runs, PEERS, "cpu_s")
    _print_ratios(report, "Real work: peak RSS", runs, [BARE, LIGHT, SHIM, PROF], "peak_rss_bytes")
    for (name, allocator), results in runs.items():
        report.at_most(f"{name} on {allocator}, light mode, slower by", 2,
                       percent_over(results[LIGHT]["cpu_s"], results[BARE]["cpu_s"]), "%")


def run(effort: Effort, report: Report) -> None:
    """the same programs from start to exit, also under `accountd run`"""
    setups = [BARE, SHIM, RUN, RUN_LIGHT]
    runs = _run_all(_in_turn, setups, ALLOCATORS, effort.rounds(9))
    _print_ratios(report, "Real work with the collector: elapsed time", runs, setups, "elapsed_s")
    _print_ratios(report, "Real work with the collector: CPU time of both", runs, setups, "cpu_s")


def tracing(effort: Effort, report: Report) -> None:
    """the same programs with a stack for every allocation, against heaptrack"""
    setups = [BARE, EVERY_STACK, HEAPTRACK]
    runs = _run_all(_in_turn, setups, ["glibc"], effort.rounds(3))
    _print_ratios(report, "Real work with every stack: elapsed time", runs, setups, "elapsed_s")
    ratios = {key: results[EVERY_STACK]["elapsed_s"] / results[HEAPTRACK]["elapsed_s"]
              for key, results in runs.items()}
    worst = max(ratios, key=lambda key: ratios[key].median)
    report.at_most(f"`--sample 1` over heaptrack, worst program ({' on '.join(worst)})", 1,
                   ratios[worst], "x", 2)
