"""Interleaved rounds, and figures that carry their spread."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

Figures = dict[str, float]
Case = TypeVar("Case")


class Invalid(Exception):
    """A run did not measure what it claims to, so its figure must not be shown."""


class Unavailable(Exception):
    """This machine or user cannot run the benchmark."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Invalid(complaint)


@dataclass(frozen=True)
class Effort:
    """How long to measure for."""

    quick: bool = False
    huge: bool = False
    fixed_rounds: int | None = None

    def rounds(self, usual: int) -> int:
        return self.fixed_rounds or (min(usual, 3) if self.quick else usual)

    def amount(self, usual: int) -> int:
        return usual // 4 if self.quick else usual


@dataclass(frozen=True)
class Sample:
    """One value for each round. Arithmetic pairs the rounds, so that slow drift cancels."""

    values: tuple[float, ...]

    def __truediv__(self, other: "Sample") -> "Sample":
        return Sample(tuple(a / b for a, b in zip(self.values, other.values, strict=True)))

    def __sub__(self, other: "Sample") -> "Sample":
        return Sample(tuple(a - b for a, b in zip(self.values, other.values, strict=True)))

    def __mul__(self, factor: float) -> "Sample":
        return Sample(tuple(value * factor for value in self.values))

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def show(self, unit: str, digits: int = 1) -> str:
        """The median, and half the interquartile range unless that rounds to nothing."""
        text = f"{round(self.median, digits) + 0:,.{digits}f}{unit}"
        if len(self.values) < 2:
            return text
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        spread = round((high - low) / 2, digits)
        return f"{text} ±{spread:,.{digits}f}" if spread else text

    def times(self) -> str:
        return self.show("x", 2 if self.median < 10 else 0)


def percent_over(sample: Sample, base: Sample) -> Sample:
    return (sample - base) / base * 100


Results = dict[Case, dict[str, Sample]]


def rotated(cases: Sequence[Case], number: int) -> list[Case]:
    """The order of a round: each starts one case further on."""
    turn = number % len(cases)
    return [*cases[turn:], *cases[:turn]]


def in_rounds(cases: Sequence[Case], run_all: Callable[[list[Case]], Iterable[Figures]],
              rounds: int) -> Results[Case]:
    """Runs every case once a round."""
    runs: dict[Case, list[Figures]] = {case: [] for case in cases}
    for number in range(rounds):
        order = rotated(cases, number)
        for case, figures in zip(order, run_all(order), strict=True):
            runs[case].append(figures)
    return {case: _by_figure(figures) for case, figures in runs.items()}


def interleave(cases: Sequence[Case], run: Callable[[Case], Figures], rounds: int) -> Results[Case]:
    """Runs the cases of a round one after another."""
    return in_rounds(cases, lambda order: map(run, order), rounds)


def joined(parts: Sequence[Results[Case]]) -> Results[Case]:
    """The rounds of several series, as one."""
    return {case: {name: Sample(tuple(value for part in parts for value in part[case][name].values))
                   for name in figures} for case, figures in parts[0].items()}


def _by_figure(runs: list[Figures]) -> dict[str, Sample]:
    return {name: Sample(tuple(run[name] for run in runs)) for name in runs[0]}


class Report:
    """Prints Markdown tables as they come, and keeps the targets for a last one."""

    def __init__(self) -> None:
        self.targets: list[list[str]] = []

    def table(self, title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        print(f"\n### {title}\n")
        for cells in columns, ["---"] * len(columns), *rows:
            print("|", " | ".join(cells), "|", flush=True)

    def target(self, what: str, target: str, measured: str, met: bool) -> None:
        self.targets.append([what, target, measured, "met" if met else "**missed**"])

    def at_most(self, what: str, limit: float, sample: Sample, unit: str, digits: int = 1) -> None:
        self.target(what, f"{limit:g}{unit}", sample.show(unit, digits), sample.median <= limit)

    def close(self) -> None:
        if self.targets:
            self.table("Targets", ["What", "Target", "Measured", "Result"], self.targets)
