"""Measures what accountd costs, and prints Markdown tables. `make bench` builds and runs it."""

import argparse
import os
import pathlib
import platform
import re
import subprocess
import sys
import time

import calls
import collector
import footprint
import inject
import probes
import rust
import server
import work
from measure import Effort, Invalid, Report, Unavailable

BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (
    calls.pair, calls.million, calls.patterns, calls.threads, calls.instructions, calls.stacks,
    calls.tracker, rust.rust, footprint.rss_light, footprint.rss, footprint.size, footprint.spawn,
    work.work, work.run, work.tracing, server.redis,
    probes.probes, probes.audit, probes.budget, probes.traced, inject.inject,
    collector.census, collector.heap, collector.html, collector.serve,
)}
# What light mode is held to, beside exact mode and jemalloc's profiler.
MODES = ["pair", "million", "rust", "work", "redis", "rss_light"]


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:14}{run.__doc__}" for name, run in BENCHMARKS.items())
    listing += f"\n  {'modes':14}short for: {' '.join(MODES)}"
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"benchmarks:{listing}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help="by default, all")
    parser.add_argument("--quick", action="store_true", help="less work and fewer rounds")
    parser.add_argument("--rounds", type=int, metavar="N", help="this many rounds of everything")
    parser.add_argument("--huge", action="store_true",
                        help="also read a heap of 10 GiB, which needs 15 GiB free")
    arguments = parser.parse_intermixed_args()
    arguments.names = [name for word in arguments.names
                       for name in (MODES if word == "modes" else [word])]
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"'{name}' is not a benchmark; --help lists them")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text(), re.M)
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
            f"Linux {platform.release().split('-')[0]}, {' '.join(platform.libc_ver())}. "
            f"Load average at the start: {os.getloadavg()[0]:.1f}.")


def main() -> int:
    arguments = parse_arguments()
    effort = Effort(arguments.quick, arguments.huge, arguments.rounds)
    report = Report()
    status = 0
    print(describe_machine(), flush=True)
    for name in arguments.names or BENCHMARKS:
        start_s = time.monotonic()
        try:
            BENCHMARKS[name](effort, report)
            print(f"bench: {name} took {time.monotonic() - start_s:.0f} s", file=sys.stderr)
        except Unavailable as reason:
            print(f"\n`{name}` was not measured: {reason}.")
        except (Invalid, OSError, subprocess.SubprocessError) as error:
            print(f"bench: {name} failed: {error}", file=sys.stderr)
            status = 1
    report.close()
    return status


if __name__ == "__main__":
    sys.exit(main())
