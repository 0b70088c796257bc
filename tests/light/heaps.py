"""What light mode's tests share: heaps of a known size, and how the estimate fares on them."""

import json

from harness import SHIM, accountd, preloading, program

MIXES = ["tiny", "small", "awkward", "large", "wide", "two-kinds"]


def lightly(*libraries, **variables):
    return preloading(SHIM, *libraries, ACCOUNTD_MODE="light", **variables)


def read(pid, *options):
    done = accountd("--pid", pid, "--duration", "1ms", "--audit", "off", "--quiet",
                    "--summary", "-", *options)
    return json.loads(done.stdout)["processes"][0]


def build(child, seed):
    """Has `mixes` build a new heap, and returns its true balance."""
    print(seed, file=child.stdin, flush=True)
    return int(child.stdout.readline())


def trials(spawn, library, mix, runs, mib=100):
    """For each seed, the estimate's error and its bound, as shares of the true balance."""
    child = spawn(program("light/mixes"), mix, mib, env=lightly(library))
    found = []
    for seed in range(runs):
        true_bytes = build(child, seed)
        process = read(child.pid)
        assert process["mode"] == "light"
        found.append((abs(process["balance_bytes"] - true_bytes) / true_bytes,
                      process["balance_error_bytes"] / true_bytes))
    return found
