"""--scale runs again before it fails, and tells a slope from a step and from noise."""

import mmap
import os
import re
import shutil
import sys

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, first_culprit, gate, growing
from harness import program


@pytest.fixture
def scale(tmp_path):
    """Gives the report, and the size of each run."""
    def judge(behaviours, *options, status):
        report = gate("--scale", "1000,2000", *options, *growing(behaviours), status=status,
                      cwd=tmp_path)
        return report, [int(size) for size in (tmp_path / "runs").read_text().split()]
    return judge


def test_a_pass_costs_two_runs(scale):
    assert scale("", status=PASSED)[1] == [1000, 2000]


def test_a_plain_leak_costs_five_runs_and_is_told_at_the_sizes_given(scale):
    report, sizes = scale("leak", status=FAILED)
    assert sizes == [1000, 2000, 1000, 2000, 4000]
    assert "23.4 KiB more at exit with n = 2,000 than with n = 1,000: 24.0 bytes per" in report


@pytest.mark.parametrize("behaviours", ["step", "step later_step", "filling_cache", "logarithm",
                                        "noise", "noise step filling_cache", "warm_holds_more",
                                        "free_list"])
def test_what_is_no_slope_passes(scale, behaviours):
    scale(behaviours, status=PASSED)


@pytest.mark.parametrize("beside", ["", "step later_step", "filling_cache", "noise",
                                    "cold_holds_more"])
def test_one_byte_an_iteration_is_found_and_alone_blamed(scale, beside):
    report, _ = scale(f"leak_a_byte {beside}", status=FAILED)
    assert ": 1.0 bytes per iteration" in report
    assert report.count("This stack") == 1 and "leak_a_byte" in first_culprit(report)


def test_one_block_that_grows_and_is_freed_at_exit_is_found(scale):
    assert "leak_in_a_string" in first_culprit(scale("leak_in_a_string", status=FAILED)[0])


def test_a_large_fork_hides_no_leak_in_another(scale):
    assert scale("fork_workers leak", status=FAILED)[0].count("FAIL") == 1
    scale("fork_workers step noise", status=PASSED)


def test_a_pass_says_what_grew_outside_the_heap(scale):
    assert "peak RSS of growing rose by" in scale("map_the_input", status=PASSED)[0]
    assert "RSS" not in scale("step", status=PASSED)[0]


@pytest.mark.parametrize("behaviour, rate, runs", [
    ("leak_mappings", f"{mmap.PAGESIZE}.0 bytes", 3),
    ("leak_few_mappings", f"{mmap.PAGESIZE / 50:.1f} bytes", 5),
    ("leak_empty_blocks", "1.0 blocks", 3)], ids=["mappings", "few mappings", "empty blocks"])
def test_a_leak_that_adds_nothing_to_the_balance_fails(scale, behaviour, rate, runs):
    report, sizes = scale(behaviour, status=FAILED)
    assert f": {rate} per iteration" in report and "pass --scale" not in report
    assert behaviour in first_culprit(report) and len(sizes) == runs
    scale(behaviour, "--ignore-stack", behaviour, status=PASSED)


@pytest.mark.parametrize("behaviour, runs", [("reuse_mappings", 2), ("map_the_input", 2),
                                             ("cache_mappings", 4)])
def test_mappings_that_are_no_leak_pass(scale, behaviour, runs):
    assert len(scale(behaviour, status=PASSED)[1]) == runs


def test_a_rise_in_mappings_that_cannot_be_confirmed_is_no_pass(scale):
    assert "no larger size" in scale("leak_mappings refuses_more", status=UNMEASURED)[0]


@pytest.mark.parametrize("setting, noted", [("1", True), ("0", False)])
def test_a_pass_of_php_says_that_its_objects_were_not_seen(tmp_path, setting, noted):
    shutil.copy(program("gate/growing"), tmp_path / "php8.2")
    report = gate("--quiet", "--scale", "1,2", "--", "./php8.2", "{n}", status=PASSED, cwd=tmp_path,
                  env={**os.environ, "USE_ZEND_ALLOC": setting})
    assert ("USE_ZEND_ALLOC=0" in report) == noted


def test_a_pass_says_what_noise_could_hide(scale):
    assert "could go unseen" in scale("noise", status=PASSED)[0]


def test_noise_that_hides_the_answer_gives_sizes_that_tell(scale, tmp_path):
    report, _ = scale("leak_in_noise", status=UNMEASURED)
    sizes = re.search(r"--scale (\S+) would tell", report)[1]
    (tmp_path / "runs").unlink()
    gate("--scale", sizes, *growing("leak_in_noise"), status=FAILED, cwd=tmp_path)


def test_the_extra_runs_can_be_turned_off(scale):
    assert scale("step", "--no-confirm", status=FAILED)[1] == [1000, 2000]


def test_a_size_that_cannot_run_clears_no_failure(scale):
    report, _ = scale("leak refuses_more", status=FAILED)
    assert "n = 4000, could not be judged: growing exited with status 1" in report


@pytest.mark.parametrize("behaviours, status", [("leak", FAILED), ("step", PASSED)])
def test_with_sampled_stacks_the_total_decides(scale, behaviours, status):
    scale(behaviours, "--sample", "64K", status=status)


def tuples(sizes, period, use, status):
    """multiprocessing.Pool and subprocess make such tuples, which fill a free list."""
    job = (f"kept = []\nfor i in range({{n}}):\n"
           f" if i % {period} == 0: {use}(tuple(j for j in range(7)))")
    return gate("--scale", sizes, "--", sys.executable, "-S", "-c", job, status=status)


@pytest.mark.parametrize("sizes, period", [("1000,2000", 8), ("150,300", 1)])
@pytest.mark.parametrize("use, status", [("len", PASSED), ("kept.append", FAILED)])
def test_a_free_list_of_pythons_is_told_from_a_leak(sizes, period, use, status):
    tuples(sizes, period, use, status)


def test_a_free_list_is_no_failure_if_the_run_that_would_tell_fails():
    assert "free lists" in tuples("150,300", 1, "i > 2000 and 1 / 0 or len", UNMEASURED)


def test_a_free_list_that_fills_too_slowly_to_wait_for_is_not_called_a_leak():
    report = tuples("1000,2000", 20, "len", UNMEASURED)
    sizes = re.search(r"free lists.*--scale (\S+) would tell", report, flags=re.S)[1]
    tuples(sizes, 20, "len", PASSED)


@pytest.mark.parametrize("keep, status", [("", PASSED), ("kept.append(str(i))", FAILED)])
def test_python_on_a_fresh_checkout(tmp_path, keep, status):
    (tmp_path / "job.py").write_text("import argparse, json, sys\nkept = []\n"
                                     "for i in range(int(sys.argv[1])):\n"
                                     f"    json.dumps([i]); {keep}\n")
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(tmp_path / "cache")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    gate("--scale", "1000,2000", "--", sys.executable, "-S", "job.py", "{n}", status=status,
         cwd=tmp_path, env=env)
