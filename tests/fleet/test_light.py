"""What `top` and `serve` say of a process in light mode."""

import re

import pytest

from harness import ACCOUNTD, MIB

LIGHTLY = ["env", "ACCOUNTD_MODE=light"]


def test_serve_gives_the_mode_and_the_bound(island):
    holder = island.holder(holding=100 * MIB, prefix=LIGHTLY)
    metrics = island.serve("--match", "^holder").having("ledger_live_bytes", pid=holder.pid)
    assert metrics.value("mode", pid=holder.pid, mode="light") == 1
    assert metrics.value("balance_bytes", pid=holder.pid) == pytest.approx(100 * MIB, rel=0.03)
    assert metrics.value("balance_error_bytes", pid=holder.pid) > 0
    assert metrics.value("allocs_total", pid=holder.pid) is None


def test_top_marks_an_estimate(island):
    holder = island.holder(holding=20 * MIB, prefix=LIGHTLY)
    done = island.run(ACCOUNTD, "top", "--once")
    assert re.search(rf"^ *{holder.pid} .*\?\d", done.stdout, re.M)
    assert "? estimate, +/- " in done.stderr
