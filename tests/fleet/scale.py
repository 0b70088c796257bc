"""What `accountd serve` costs at its defaults. Needs root; prints Markdown.

usage: PYTHONPATH=tests python3 -m fleet.scale [--seconds N] [--churn] [COUNT]...
"""

import argparse
import os
import pathlib
import time

from fleet.island import Island, Server, fetch
from harness import MIB, SHIM

SCRAPE_S = 15
CHURN = 'while :; do for _ in {1..10}; do LD_PRELOAD=$0 sleep 2 & done; sleep 0.2; done'


def cpu_s(pid):
    stat = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def measure(count, seconds, churn):
    with Island() as island:
        island.start("bash", "-c", f"for _ in $(seq {count}); do LD_PRELOAD=$0 sleep 1d & done;"
                     "echo; wait", SHIM).stdout.readline()
        if churn:
            island.start("bash", "-c", CHURN, SHIM)
        server = Server(island)
        server.until(lambda metrics: len(metrics.select("balance_bytes")) >= count, "every page",
                     timeout=120)
        time.sleep(5)
        before_s, start_s = cpu_s(server.outer_pid), time.monotonic()
        for _ in range(max(1, seconds // SCRAPE_S)):
            time.sleep(SCRAPE_S)
            text = fetch(server.url + "/metrics")
        share = (cpu_s(server.outer_pid) - before_s) / (time.monotonic() - start_s)
        metrics = server.scrape()
        print(f"| {count:,}{', and 50 new a second' if churn else ''} | {share:.2%} "
              f"| {metrics.value('process_resident_memory_bytes') / MIB:.1f} MiB "
              f"| {metrics.value('process_open_fds'):,.0f} | {len(text) / MIB:.2f} MiB |",
              flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 1000])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--churn", action="store_true")
    options = parser.parse_args()
    print("| Preloaded processes | Share of a core | RSS | Descriptors | One scrape |")
    print("|---|---|---|---|---|")
    for count in options.counts:
        measure(count, options.seconds, options.churn)


if __name__ == "__main__":
    main()
