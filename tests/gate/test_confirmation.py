"""--scale runs again before it fails, and tells a slope from a step and from noise."""

import os
import re
import sys

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, first_culprit, gate, growing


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
    assert "peak RSS of growing rose by" in scale("leak_mappings", status=PASSED)[0]
    assert "RSS" not in scale("step", status=PASSED)[0]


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


def test_a_free_list_of_pythons_is_not_called_a_leak():
    job = "for i in range({n}):\n if i % 20 == 0: tuple(j for j in range(7))"
    report = gate("--scale", "1000,2000", "--", sys.executable, "-S", "-c", job, status=UNMEASURED)
    sizes = re.search(r"free lists.*--scale (\S+) would tell", report, flags=re.S)[1]
    gate("--scale", sizes, "--", sys.executable, "-S", "-c", job, status=PASSED)


@pytest.mark.parametrize("keep, status", [("", PASSED), ("kept.append(str(i))", FAILED)])
def test_python_on_a_fresh_checkout(tmp_path, keep, status):
    (tmp_path / "job.py").write_text("import argparse, json, sys\nkept = []\n"
                                     "for i in range(int(sys.argv[1])):\n"
                                     f"    json.dumps([i]); {keep}\n")
    env = {**os.environ, "PYTHONPYCACHEPREFIX": str(tmp_path / "cache")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    gate("--scale", "1000,2000", "--", sys.executable, "-S", "job.py", "{n}", status=status,
         cwd=tmp_path, env=env)
