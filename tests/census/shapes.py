"""What the census's tests share: the program that they watch, and the kernel's own figures."""

import json
import pathlib

from harness import ACCOUNTD, KIB, program, run, wait_for

SHAPER = program("census/shaper")
ROWS = ["live", "slack", "retained", "other_anon", "file", "shmem", "own"]

# Without decay, jemalloc's free pages stay until a test purges them.
NO_DECAY = {"MALLOC_CONF": "dirty_decay_ms:-1"}


def rollup(pid, field="Rss"):
    lines = pathlib.Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) * KIB for line in lines if line.startswith(field + ":"))


def survey(pid, *under):
    """The summary of a short attachment."""
    def attach():
        done = run(*under, ACCOUNTD, "--pid", pid, "--duration", "50ms", "--interval", "20ms",
                   "--audit", "off", "--quiet", "--summary", "-")
        process = json.loads(done.stdout)["processes"][0]
        return process["source"] == "shim" and process

    return wait_for(attach, "the shim's segment to be found")


def census(pid, *under):
    return survey(pid, *under)["ledger"]
