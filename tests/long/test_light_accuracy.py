"""Light mode's estimate of 100 MiB, against the program's own books. -s prints the figures."""

import os
import statistics

import pytest

from harness import JEMALLOC
from light.heaps import MIXES, trials

# Each mix on one allocator, unless every pair is asked for. mimalloc's heap cannot be read.
LIBRARIES = [None, JEMALLOC, "libmimalloc.so"]
CASES = ([(mix, library) for mix in MIXES for library in LIBRARIES]
         if os.environ.get("ACCOUNTD_ALL_MIXES") else
         [("small", None), ("awkward", JEMALLOC), ("wide", JEMALLOC), ("large", None),
          ("awkward", LIBRARIES[2])])


@pytest.mark.parametrize("mix, library", CASES)
def test_the_truth_lies_within_the_bound_in_90_of_100_runs(spawn, mix, library):
    found = trials(spawn, library, mix, 100)
    errors, bounds = zip(*found)
    covered = sum(error <= bound for error, bound in found)
    print(f"\n{mix} on {library or 'glibc'}: worst error {max(errors):.2%}, median bound "
          f"{statistics.median(bounds):.2%}, which held in {covered} runs")
    assert covered >= 90
    assert library == LIBRARIES[2] or max(errors) <= 0.03
