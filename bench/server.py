"""A real server: Redis under load."""

import concurrent.futures
import contextlib
import csv
import functools
import pathlib
import socket
import subprocess
from collections.abc import Iterator

from measure import (MIB, Effort, Figures, Report, Results, in_rounds, interleave, joined,
                     percent_over, require, rotated)
from setups import (BARE, LIGHT, ONE_CORE, OTHER_CORE, PEERS, RUN_LIGHT, Argv, Setup, cpu_s,
                    free_port, rss_bytes, under, wait_for)

SETUPS = [*PEERS, RUN_LIGHT]
LOAD_COLUMNS = ["Throughput", "p99", "Server CPU for each request"]
BURSTS = 8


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

    def load(self, requests: int, tool: Argv = ()) -> Figures:
        """Pipelined SETs, each of which allocates and frees: Redis at its hardest on malloc."""
        before_s = cpu_s(self.pid)
        table = subprocess.check_output(
            [*map(str, tool), "redis-benchmark", "-p", str(self.port), "--csv", "-t", "set",
             "-n", str(requests), "-r", "100000", "-d", "100", "-c", "16", "-P", "16"], text=True)
        row = next(csv.DictReader(table.splitlines()))
        return {"per_s": float(row["rps"]), "p99_ms": float(row["p99_latency_ms"]),
                "cpu_ns": (cpu_s(self.pid) - before_s) * 1e9 / requests}


@contextlib.contextmanager
def serving(setup: Setup, libraries: pathlib.Path | None = None,
            tool: Argv = ()) -> Iterator[Redis]:
    server = Redis()
    with under(setup, "jemalloc", server.argv, tool, libraries):
        wait_for(server.listening, "Redis to listen")
        yield server
        server.call("shutdown", "nosave")


def _fill(effort: Effort, server: Redis) -> Figures:
    keys = effort.amount(500_000)
    server.call("debug", "populate", keys, "key", 100)
    require(int(server.call("dbsize")) >= keys, "Redis was not filled")
    return {"rss_bytes": rss_bytes(server.pid)}


def _load_all(servers: list[Redis], requests: int) -> list[Figures]:
    with concurrent.futures.ThreadPoolExecutor(len(servers)) as clients:
        loads = [clients.submit(server.load, requests, OTHER_CORE) for server in servers]
    return [load.result() for load in loads]


def _serve_side_by_side(effort: Effort, order: list[Setup]) -> tuple[Results[Setup], ...]:
    """The servers share one core, and their clients another. They are loaded, and then filled."""
    with contextlib.ExitStack() as stack:
        servers = {setup: stack.enter_context(serving(setup, tool=ONE_CORE)) for setup in order}

        def load(requests: int, setups: list[Setup]) -> list[Figures]:
            return _load_all([servers[setup] for setup in setups], requests)

        first = in_rounds(SETUPS, functools.partial(load, effort.amount(200_000)), 1)
        steady = in_rounds(SETUPS, functools.partial(load, 100_000), effort.amount(BURSTS))
        filled = interleave(SETUPS, lambda setup: _fill(effort, servers[setup]), 1)
    return first, steady, filled


def redis(effort: Effort, report: Report) -> None:
    """Redis's CPU time for each request, and its RSS"""
    launches = [_serve_side_by_side(effort, rotated(SETUPS, number))
                for number in range(effort.rounds(4))]
    first, steady, filled = (joined(parts) for parts in zip(*launches))
    columns = [(steady, "cpu_ns", 1, " ns"), (first, "cpu_ns", 1, " ns"),
               (filled, "rss_bytes", 1 / MIB, " MiB")]
    rows = [[BARE.name, *((results[BARE][name] * scale).show(unit, 0)
                          for results, name, scale, unit in columns)]]
    rows += [[setup.name, *((results[setup][name] / results[BARE][name]).show("x", 3)
                            for results, name, _, _ in columns)] for setup in SETUPS[1:]]
    report.table("Redis", ["Setup", "Server CPU for each request", "The same, as it starts", "RSS"],
                 rows)
    report.at_most("Redis, light mode, added CPU for each request", 2,
                   percent_over(steady[LIGHT]["cpu_ns"], steady[BARE]["cpu_ns"]), "%")
