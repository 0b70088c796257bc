"""A real server: Redis under load."""

import contextlib
import csv
import functools
import pathlib
import socket
import subprocess
from collections.abc import Iterator

from measure import (MIB, Effort, Figures, Report, Results, interleave, joined, percent_over,
                     require, rotated)
from setups import (BARE, FLOOR, HEAPTRACK, PROF, RUN, SHIM, Setup, cpu_s, free_port, rss_bytes,
                    under, wait_for)

SETUPS = [BARE, FLOOR, SHIM, RUN, PROF, HEAPTRACK]
LOAD_COLUMNS = ["Throughput", "p99", "Server CPU for each request"]
BURSTS = 12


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


def _fill(effort: Effort, server: Redis) -> Figures:
    keys = effort.amount(500_000)
    server.call("debug", "populate", keys, "key", 100)
    require(int(server.call("dbsize")) >= keys, "Redis was not filled")
    return {"rss_bytes": rss_bytes(server.pid)}


def _serve_in_turn(effort: Effort, order: list[Setup]) -> tuple[Results[Setup], ...]:
    """Loads each server as it starts, then all in short turns, and at last fills them."""
    servers: dict[Setup, Redis] = {}
    with contextlib.ExitStack() as stack:
        def start(setup: Setup) -> Figures:
            servers[setup] = stack.enter_context(serving(setup))
            return servers[setup].load(effort.amount(300_000))

        first = interleave(order, start, 1)
        steady = interleave(SETUPS, lambda setup: servers[setup].load(80_000),
                            effort.amount(BURSTS))
        filled = interleave(SETUPS, lambda setup: _fill(effort, servers[setup]), 1)
    return first, steady, filled


def _load_rows(results: Results[Setup]) -> list[list[str]]:
    bare = results[BARE]
    rows = [[BARE.name, (bare["per_s"] * 1e-3).show("k/s", 0), bare["p99_ms"].show(" ms", 2),
             bare["cpu_ns"].show(" ns", 0)]]
    return rows + [[setup.name, *((figures[name] / bare[name]).times() for name in bare)]
                   for setup, figures in results.items() if setup != BARE]


def redis(effort: Effort, report: Report) -> None:
    """Redis's throughput, p99 and RSS"""
    launches = [_serve_in_turn(effort, rotated(SETUPS, number))
                for number in range(effort.rounds(len(SETUPS)))]
    first, steady, filled = (joined(parts) for parts in zip(*launches))
    rss = {setup: figures["rss_bytes"] for setup, figures in filled.items()}
    sizes = [(rss[BARE] * (1 / MIB)).show(" MiB")]
    sizes += [(rss[setup] / rss[BARE]).times() for setup in SETUPS[1:]]
    report.table("Redis", ["Setup", *LOAD_COLUMNS, "RSS"],
                 [[*row, size] for row, size in zip(_load_rows(steady), sizes)])
    report.table("Redis, in its first second", ["Setup", *LOAD_COLUMNS], _load_rows(first))
    report.at_most("Redis, slower by", 3,
                   percent_over(steady[BARE]["per_s"], steady[SHIM]["per_s"]), "%")
    report.at_most("Redis, added RSS", 5, percent_over(rss[SHIM], rss[BARE]), "%")
