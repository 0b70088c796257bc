"""What is not known for certain, or was not written down, is no pass."""

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, corpus, first_culprit, gate
from harness import program


def crowd(block_bytes, threads=100):
    """No block is large enough for its thread to tell the shim's peak of it."""
    return ["--", program("gate/crowd"), threads, block_bytes]


def test_a_peak_spread_over_threads_is_taken_from_its_stack():
    report = gate("--max-peak", "2M", *crowd(50000), status=FAILED)
    assert "had 4.7" in report and "hold_block" in first_culprit(report)
    gate("--max-peak", "5M", *crowd(50000), status=PASSED)
    gate("--max-peak", "200K", *crowd(100), status=PASSED)


def test_a_limit_within_the_peaks_error_is_no_pass():
    """Readings are too far apart to see the peak, and there are no stacks."""
    blind = ["--sample", 0, "--interval", "1h"]
    report = gate("--max-peak", "4M", *blind, *crowd(50000), status=UNMEASURED)
    assert "lies within" in report and "--sample 1" in report
    gate("--max-peak", "5M", *blind, *crowd(50000), status=PASSED)


def test_a_small_peak_of_one_thread_is_seen():
    gate("--max-peak", "40K", *crowd(50000, threads=1), status=FAILED)
    gate("--max-peak", "60K", *crowd(50000, threads=1), status=PASSED)


@pytest.mark.parametrize("sample, status", [(1, FAILED), (0, UNMEASURED)])
def test_many_threads_hide_no_rise_from_a_baseline(tmp_path, sample, status):
    baseline = ["--baseline", tmp_path / "memory.json"]
    gate(*baseline, "--update-baseline", *crowd(100), status=PASSED)
    gate(*baseline, *crowd(100), status=PASSED)
    gate(*baseline, "--sample", sample, "--interval", "1h", *crowd(50000), status=status)


def test_many_threads_hide_no_rise_with_scale():
    gate("--scale", "100,50000", *crowd("{n}"), status=FAILED)


@pytest.mark.parametrize("option", ["--junit", "--markdown", "--summary", "--jsonl", "--html",
                                    "--svg", "--baseline"])
def test_no_report_says_passed_when_a_file_cannot_be_written(tmp_path, option):
    files = {"--junit": tmp_path / "gate.xml", "--markdown": tmp_path / "gate.md",
             option: "/dev/full"}
    argv = [word for pair in files.items() for word in pair]
    argv += ["--update-baseline"] if option == "--baseline" else []
    report = gate("-q", "--max-live", "1G", *argv, *corpus("cache"), status=UNMEASURED)
    assert "passed" not in report and "UNMEASURED" in report
    assert option == "--junit" or 'errors="1"' in files["--junit"].read_text()
    assert option == "--markdown" or "**UNMEASURED**" in files["--markdown"].read_text()
