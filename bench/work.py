"""Real programs: sqlite3, jq, perl and Redis."""

import contextlib
import csv
import functools
import pathlib
import socket
import subprocess
from collections.abc import Collection, Iterator

from measure import MIB, Effort, Figures, Report, Results, interleave, percent_over, require
from setups import (ALLOCATORS, BARE, EVERY_STACK, FLOOR, HEAPTRACK, HERE, PROF, RUN, SHIM, Argv,
                    Setup, cpu_s, free_port, rss_bytes, under, usable, wait_for)

WORKLOADS: dict[str, Argv] = {
    "sqlite3": ["sqlite3", "-init", "/dev/null", ":memory:", f".read '{HERE}/workloads/table.sql'"],
    "jq": ["jq", "--null-input", "--from-file", HERE / "workloads/group.jq"],
    "perl": ["perl", HERE / "workloads/hash.pl"],
}
PEERS = [BARE, FLOOR, SHIM, RUN, PROF]
LOAD_COLUMNS = ["Throughput", "p99", "Server CPU for each request"]


def _run_once(argv: Argv, allocator: str, answer: str, setup: Setup) -> Figures:
    with under(setup, allocator, argv) as child:
        child.finish()
        child.require(answer in child.output, f"did not print {answer!r}")
    return child.usage


def _run_all(setups: list[Setup], allocators: Collection[str],
             rounds: int) -> dict[tuple[str, str], Results[Setup]]:
    runs = {}
    for name, argv in WORKLOADS.items():
        answer = subprocess.check_output(list(map(str, argv)), stdin=subprocess.DEVNULL, text=True)
        for allocator in allocators:
            once = functools.partial(_run_once, argv, allocator, answer)
            runs[name, allocator] = interleave(usable(setups, allocator), once, rounds)
    return runs


def _print_ratios(report: Report, title: str, runs: dict[tuple[str, str], Results[Setup]],
                  setups: list[Setup], figure: str) -> None:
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
    runs = _run_all(PEERS, ALLOCATORS, effort.rounds(7))
    _print_ratios(report, "Real work: elapsed time", runs, PEERS, "elapsed_s")
    _print_ratios(report, "Real work: CPU time, the collector's included", runs, PEERS, "cpu_s")
    _print_ratios(report, "Real work: peak RSS", runs, [BARE, SHIM, PROF], "peak_rss_bytes")
    for (name, allocator), results in runs.items():
        report.at_most(f"{name} on {allocator}, slower by", 5,
                       percent_over(results[SHIM]["elapsed_s"], results[BARE]["elapsed_s"]), "%")


def tracing(effort: Effort, report: Report) -> None:
    """the same programs with a stack for every allocation, against heaptrack"""
    setups = [BARE, EVERY_STACK, HEAPTRACK]
    runs = _run_all(setups, ["glibc"], effort.rounds(3))
    _print_ratios(report, "Real work with every stack: elapsed time", runs, setups, "elapsed_s")
    ratios = {key: results[EVERY_STACK]["elapsed_s"] / results[HEAPTRACK]["elapsed_s"]
              for key, results in runs.items()}
    worst = max(ratios, key=lambda key: ratios[key].median)
    report.at_most(f"`--sample 1` over heaptrack, worst program ({' on '.join(worst)})", 1,
                   ratios[worst], "x", 2)


class Redis:
    """A client of Debian's Redis, which is linked with jemalloc, on a loopback port."""

    def __init__(self) -> None:
        self.port = free_port()
        self.argv = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "",
                     "--loglevel", "warning", "--enable-debug-command", "local"]

    def call(self, *words: object) -> str:
        return subprocess.check_output(["redis-cli", "-p", str(self.port), *map(str, words)],
                                       text=True)

    def listening(self) -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    @functools.cached_property
    def pid(self) -> int:
        return int(self.call("info", "server").split("process_id:")[1].split()[0])

    def load(self, requests: int) -> Figures:
        """Pipelined SETs, each of which allocates and frees: Redis at its hardest on malloc."""
        before_s = cpu_s(self.pid)
        table = subprocess.check_output(
            ["redis-benchmark", "-p", str(self.port), "--csv", "-t", "set", "-n", str(requests),
             "-r", "100000", "-d", "100", "-c", "16", "-P", "16"], text=True)
        row = next(csv.DictReader(table.splitlines()))
        return {"per_s": float(row["rps"]), "p99_ms": float(row["p99_latency_ms"]),
                "cpu_ns": (cpu_s(self.pid) - before_s) * 1e9 / requests}


@contextlib.contextmanager
def serving(setup: Setup, libraries: pathlib.Path | None = None) -> Iterator[Redis]:
    server = Redis()
    with under(setup, "jemalloc", server.argv, libraries=libraries):
        wait_for(server.listening, "Redis to listen")
        yield server
        server.call("shutdown", "nosave")


def _redis_once(effort: Effort, setup: Setup) -> Figures:
    with serving(setup) as server:
        figures = server.load(effort.amount(300_000))
        keys = effort.amount(500_000)
        server.call("debug", "populate", keys, "key", 100)
        require(int(server.call("dbsize")) >= keys, "Redis was not filled")
        return {**figures, "rss_bytes": rss_bytes(server.pid)}


def redis(effort: Effort, report: Report) -> None:
    """Redis's throughput, p99 and RSS"""
    results = interleave([*PEERS, HEAPTRACK], functools.partial(_redis_once, effort),
                         effort.rounds(5))
    bare = results[BARE]
    rows = [[BARE.name, (bare["per_s"] * 1e-3).show("k/s", 0), bare["p99_ms"].show(" ms", 2),
             bare["cpu_ns"].show(" ns", 0), (bare["rss_bytes"] * (1 / MIB)).show(" MiB")]]
    rows += [[setup.name, *((figures[name] / bare[name]).times() for name in bare)]
             for setup, figures in results.items() if setup != BARE]
    report.table("Redis", ["Setup", *LOAD_COLUMNS, "RSS"], rows)
    report.at_most("Redis, slower by", 3, percent_over(bare["per_s"], results[SHIM]["per_s"]), "%")
    report.at_most("Redis, added RSS", 5,
                   percent_over(results[SHIM]["rss_bytes"], bare["rss_bytes"]), "%")
