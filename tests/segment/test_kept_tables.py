"""Side tables as the shim of each version wrote them. Version 1 is from the first release's own."""

import json
import sys

import pytest

from harness import ROOT, program, run
from segment.kept_table import load


@pytest.mark.parametrize("name", ["table1-glibc", "table1-jemalloc", "table2-glibc"])
def test_every_block_is_read(spawn, name):
    sample = ROOT / f"tests/segment/samples/{name}.json.xz"
    child = spawn(sys.executable, "-B", "-m", "segment.kept_table", "revive", sample,
                  cwd=ROOT / "tests")
    assert child.stdout.readline() == "holding\n"
    segment = json.loads(run(program("segment/dump"), child.pid, "blocks").stdout)
    wanted = set(map(tuple, load(sample)["blocks"]))
    found = set(map(tuple, segment["blocks"]))
    # The program does not list what libc allocated for itself.
    assert len(wanted) > 1000 and wanted <= found and len(found - wanted) < 10
    assert segment["block_bytes"] == segment["balance"]
    assert segment["block_count"] == segment["allocs"] - segment["frees"]
