"""The shim in light mode. With a sample for every block its sums must be exact."""

import pytest

from harness import JEMALLOC, program, run
from light.heaps import lightly

# Those of the shim's hazards that do not look at the side table or at the threads' slots.
SCENARIOS = {
    "calls": "zero failure over-4-gib unseen-free two-allocators other-thread descriptors",
    "threads": "short-threads destructors dynamic-tls",
    "forks": "fork _Fork clone racing-parent beside-threads handlers vfork-and-spawn failed-exec "
             "daemon pools",
    "limits": "no-descriptor killing-filter refusing-filter",
    "operators": "exhaustion",
}
OWN_OPERATORS = [JEMALLOC, "libmimalloc.so", "libtcmalloc_minimal.so.4"]


def passes(name, *argv, env):
    done = run(program(f"shim/{name}"), *argv, env=env)
    assert (done.stdout[:2], done.stderr) == ("ok", "")


@pytest.mark.parametrize("name", SCENARIOS)
def test_hazards(allocator, name):
    for scenario in SCENARIOS[name].split():
        passes(name, scenario, env=lightly(allocator, ACCOUNTD_SAMPLE="1"))


@pytest.mark.parametrize("library", OWN_OPERATORS)
def test_each_form_of_new_counts_once(library):
    """Not over glibc, where the size is the one that libstdc++ has rounded for malloc."""
    passes("operators", "forms", env=lightly(library, ACCOUNTD_SAMPLE="1"))


@pytest.mark.parametrize("sample", ["524288", "4096", "1"])
@pytest.mark.parametrize("library", [None, *OWN_OPERATORS])
def test_every_entry_point_matches_a_model(library, sample):
    passes("model", 1, 3, 10000, env=lightly(library, ACCOUNTD_SAMPLE=sample))


@pytest.mark.parametrize("sample", ["524288", "1"])
def test_no_block_is_moved_or_padded_and_errno_is_unchanged(allocator, sample):
    argv = program("shim/calls"), "contract"
    env = lightly(allocator, ACCOUNTD_SAMPLE=sample)
    assert run(*argv, env=env).stdout == run(*argv, env={"LD_PRELOAD": allocator or ""}).stdout
