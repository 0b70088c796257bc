"""The ledger of a process that is partly in swap, and on kernels with no PAGEMAP_SCAN."""

import json
import re

import pytest

from census.mapping import MAPPER, named
from harness import ACCOUNTD, JEMALLOC, KIB, MIB, SHIM, run
from long.guest import boot

BIN = "/usr/local/bin"
STEPS = "leak=6000,4 leak=4,2048 unjoined=12 map=4096"
# How many KiB of each mapping go to swap: its allocator's roots, or everything.
SWAPPED = {"little": 16, "all": 1000000}
SETUPS = {"glibc-shim": f"{BIN}/{SHIM.name}", "glibc": "", "jemalloc": f"{BIN}/{JEMALLOC}",
          "jemalloc-shim": f"{BIN}/{SHIM.name}:{BIN}/{JEMALLOC}"}

SCRIPT = """
look() {
    mkfifo in answers
    LD_PRELOAD=$2 mapper $3 <in >answers &
    exec 3>in 4<answers
    read answer <&4
    cat /proc/$!/smaps_rollup >$1.before
    accountd --pid $! --duration 100ms --audit off --quiet --summary $1.json
    cat /proc/$!/smaps_rollup >$1.after
    exec 3>&- 4<&-
    wait $!
    rm in answers
}
echo 0 >/proc/sys/vm/page-cluster
echo madvise >/sys/kernel/mm/transparent_hugepage/enabled
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    looks = [f"look {setup}-{amount} '{preload}' '{STEPS} page_out={kib}'"
             for setup, preload in SETUPS.items() for amount, kib in SWAPPED.items()]
    jemalloc = run("cc", f"-print-file-name={JEMALLOC}").stdout.strip()
    return boot(tmp_path_factory.mktemp("swap"),
                SCRIPT + "\n".join([*looks, "look huge '' huge=32,512"]),
                programs=[ACCOUNTD, SHIM, MAPPER, jemalloc], swap_mib=256, icount=True)


def process_of(out, name):
    return json.loads((out / f"{name}.json").read_text())["processes"][0]


def kernel_bytes(path, field):
    return int(re.search(rf"(?m)^{field}: *(\d+)", path.read_text())[1]) * KIB


@pytest.mark.parametrize("amount", SWAPPED)
@pytest.mark.parametrize("setup", SETUPS)
def test_the_ledger_survives_swap_and_leaves_it_there(out, setup, amount):
    name = f"{setup}-{amount}"
    process = process_of(out, name)
    ledger, swapped = process["ledger"], kernel_bytes(out / f"{name}.after", "Swap")
    brought_back = kernel_bytes(out / f"{name}.before", "Swap") - swapped

    assert swapped > (32 * MIB if amount == "all" else 16 * KIB)
    # Reading its title brings back a page of the stack.
    assert brought_back <= ledger["own_bytes"] + 8 * KIB
    assert ledger["swapped_bytes"] == swapped
    # This kernel's VmSwap lags by up to 64 pages.
    assert process["outside_rss"]["swap_bytes"] == pytest.approx(swapped,
                                                                 abs=brought_back + 256 * KIB)
    assert ledger["rss_bytes"] == pytest.approx(kernel_bytes(out / f"{name}.after", "Rss"), abs=MIB)
    assert ledger["allocator"] == setup.split("-")[0]
    assert named(ledger["regions"], "thread-stacks")["count"] == 13
    if "shim" in setup:
        assert ledger["live_bytes"] + ledger["untouched_bytes"] == process["balance_bytes"]
    if name == "jemalloc-all":
        assert ledger["heap_swapped_bytes"] is None
    elif amount == "all":
        assert ledger["heap_swapped_bytes"] >= (31 if "shim" in setup else 23) * MIB


def test_waste_in_huge_pages_is_found_on_an_old_kernel(out):
    assert kernel_bytes(out / "huge.after", "AnonHugePages") == 32 * MIB
    assert process_of(out, "huge")["ledger"]["huge_waste_bytes"] == pytest.approx(24 * MIB, rel=0.1)
