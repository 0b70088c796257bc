"""The gate in light mode: it passes no limit that lies within the estimate's bound."""

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, corpus, first_culprit, gate
from harness import program

LIGHT = ["--mode", "light"]


def heap_of(mib):
    return ["--", "sh", "-c", f"exec {program('light/mixes')} small {mib} <<END\n1\nEND"]


@pytest.mark.parametrize("check", ["--max-live", "--max-peak"])
def test_a_limit_is_judged_only_outside_the_bound(check):
    assert "light mode's estimate" in gate(*LIGHT, check, "170M", *heap_of(100), status=PASSED)
    assert "mixes.c" in first_culprit(gate(*LIGHT, check, "50M", *heap_of(100), status=FAILED))
    # Even with no sample at all, a megabyte could be live.
    assert "lies within" in gate(*LIGHT, check, "1M", *corpus("leak_list", 1), status=UNMEASURED)


def test_a_leak_that_no_sample_hit_is_no_pass(tmp_path):
    report = gate(*LIGHT, "--max-growth", "2/iter", *corpus("leak_list", 50), status=UNMEASURED)
    assert "lies within" in report and "--mode exact" in report
    gate(*LIGHT, "--scale", "10,20", *corpus("leak_list", "{n}"), status=UNMEASURED)

    baseline = ["--baseline", tmp_path / "memory.json"]
    gate(*baseline, "--update-baseline", *corpus("leak_list", 10), status=PASSED)
    gate(*LIGHT, *baseline, *corpus("leak_list", 100), status=UNMEASURED)


def test_growth_that_stands_out_is_judged():
    report = gate(*LIGHT, "--max-growth", "1K/iter", *corpus("leak_large", 1000), status=FAILED)
    assert "give or take" in report and "leak_large" in first_culprit(report)
    gate(*LIGHT, "--max-growth", "100K/iter", *corpus("churn", 200), status=PASSED)


def test_a_fork_is_held_to_its_bound_too():
    gate(*LIGHT, "--max-live", "100K", *corpus("leak_in_worker", 10), status=UNMEASURED)


def test_an_estimate_is_never_written_as_a_baseline(tmp_path):
    baseline = tmp_path / "memory.json"
    report = gate(*LIGHT, "--baseline", baseline, "--update-baseline", *corpus("churn", 10),
                  status=UNMEASURED)
    assert "a baseline must be exact" in report and not baseline.exists()
