"""The Rust adapter, beside the plain thread-batched counter that it is modelled on."""

import contextlib
import functools

from measure import KIB, Effort, Figures, Report, in_rounds
from setups import BARE, LIGHT, ONE_CORE, PROF, PROGRAMS, SHIM, Setup, started

COUNTER = Setup("Plain counter")
BUILDS = {BARE: "bare", COUNTER: "counter", LIGHT: "adapter", SHIM: "adapter", PROF: "bare"}


def _side_by_side(operations: int, setups: list[Setup]) -> list[Figures]:
    with contextlib.ExitStack() as stack:
        children = [stack.enter_context(started(
            [*ONE_CORE, PROGRAMS / f"pair-{BUILDS[setup]}", operations], dict(setup.variables)))
            for setup in setups]
        for child in children:
            child.expect("ready")
        for child in children:
            child.resume()
        results = [child.figures() for child in children]
        for setup, child, figures in zip(setups, children, results):
            counted = abs(figures["balance_bytes"] - figures["live_bytes"]) < 96 * KIB
            expected = BUILDS[setup] != "bare", setup == PROF
            child.require((counted, figures["profiled"]) == expected,
                          f"it did not run as '{setup.name}': {figures}")
    return results


def rust(effort: Effort, report: Report) -> None:
    """the pair in Rust on a static jemalloc, linked, beside a plain batched counter"""
    results = in_rounds(list(BUILDS), functools.partial(_side_by_side, effort.amount(6_000_000)),
                        effort.rounds(21))
    bare = results[BARE]["ns"]
    ratios = {setup: figures["ns"] / bare for setup, figures in results.items() if setup != BARE}
    report.table("Rust pair on jemalloc", [setup.name for setup in BUILDS],
                 [[bare.show(" ns"), *(ratio.times() for ratio in ratios.values())]])
    report.at_most("Rust pair, light mode, beyond the counter", 0.15,
                   ratios[LIGHT] - ratios[COUNTER], "x", 2)
