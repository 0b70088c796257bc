"""A short seeded run of every harness; `make fuzz` is the long one."""

import re

import pytest

from harness import BUILD, ROOT, run

HARNESSES = sorted(ROOT.glob("tests/*/fuzz_*.c"))


@pytest.mark.parametrize("source", HARNESSES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_short_run(source, tmp_path):
    seeds = source.parent / "samples" / source.stem
    assert any(seeds.iterdir())
    # Traced comparisons include addresses, which would make each run a different one.
    done = run(ROOT / "tests/fuzz/run", BUILD / "fuzz" / source.parent.name / source.stem, seeds,
               tmp_path, "-seed=1", "-runs=3000", "-max_total_time=1", "-use_cmp=0",
               "-use_memmem=0")
    assert re.search(r"DONE +cov: [1-9]", done.stdout)
