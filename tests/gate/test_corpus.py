"""The gate's verdicts on programs that leak and on programs that do not.

ACCOUNTD_GATE_RUNS=20 repeats each that often, with other random sizes and beside a busy core, and
also judges each by time.
"""

import os

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, corpus, first_culprit, gate
from harness import preloading

LONG = "ACCOUNTD_GATE_RUNS" in os.environ
RUNS = int(os.environ.get("ACCOUNTD_GATE_RUNS", 1))

# The program, what it does, and the function to blame.
CORPUS = [
    ("corpus", "leak_list", "leak_list"),
    ("corpus", "churn leak_lost", "leak_lost"),
    ("corpus", "spike leak_until_exit", "leak_until_exit"),
    ("corpus", "leak_rarely", "leak_rarely"),
    ("corpus", "leak_late", "leak_late"),
    ("corpus", "leak_doubling", "leak_doubling"),
    ("corpus", "big_heap cache leak_list", "leak_list"),
    ("corpus", "sawtooth leak_list", "leak_list"),
    ("corpus", "leak_on_thread", "leak_list"),
    ("corpus", "big_heap leak_in_worker", "leak_list"),
    ("corpus_cxx", "leak_session", "shop::Sessions::leak_session"),
    ("corpus_cxx", "leak_cycle", "shop::leak_cycle"),
    ("corpus_rust", "leak_history", "corpus_rust::leak_history"),
    ("corpus", "churn", None),
    ("corpus", "cache", None),
    ("corpus", "varied_cache", None),
    ("corpus", "warm_up", None),
    ("corpus", "sawtooth", None),
    ("corpus", "step", None),
    ("corpus", "spike warm_up sawtooth step cache", None),
    ("corpus", "thread_pool", None),
    ("corpus", "big_heap worker", None),
    ("corpus", "big_heap forking", None),
    ("corpus_cxx", "bounded", None),
    ("corpus_rust", "bounded", None),
]
each_program = pytest.mark.parametrize("build, behaviours, culprit", CORPUS,
                                       ids=[f"{row[0]} {row[1]}" for row in CORPUS])


@pytest.fixture(autouse=True)
def busy_core(spawn):
    if LONG:
        spawn("sh", "-c", "while :; do :; done")


def judge(check, command, culprit, **options):
    for _ in range(RUNS):
        report = gate(*check, *command, status=FAILED if culprit else PASSED, **options)
        if culprit:
            assert culprit in first_culprit(report).splitlines()[1], report


@each_program
def test_by_iteration(build, behaviours, culprit, allocator):
    judge(["--max-growth", "2/iter"], corpus(behaviours, 2000, build=build), culprit,
          env=preloading(allocator))


@pytest.mark.parametrize("iterations", [260, 300, 350])
def test_under_too_few_teeth_for_a_trend_the_stacks_decide(iterations):
    for leak in "leak_list", "leak_nearly_all":
        judge(["--max-growth", "2/iter"], corpus(f"sawtooth {leak}", iterations), leak)
    judge(["--max-growth", "2/iter"], corpus("sawtooth replacing", iterations), None)


@pytest.mark.parametrize("iterations", [1300, 1800])
def test_a_buffer_that_doubles_fails_though_readings_see_it_copied(iterations):
    judge(["--max-growth", "4K/min", "--warmup", "300iter", "--interval", "10ms"],
          corpus("leak_copying", iterations, 1000), "leak_copying")


def test_a_large_leak_that_one_tooth_may_hide_is_no_pass():
    report = gate("--max-growth", "2/iter", *corpus("slow_sawtooth leak_large", 100),
                  status=UNMEASURED)
    assert "may leak. Stacks that free nothing gained" in " ".join(report.split())


def test_a_pass_tells_of_the_step_that_it_left_out():
    def said(*program):
        return " ".join(gate("--max-growth", "2/iter", *corpus(*program), status=PASSED).split())
    assert "leaves out a rise of 4.00 MiB" in said("step")
    assert said("cache").endswith("the limit is 2 B/iter accountd gate passed")
    assert "free nothing gained 100 B/iter" in said("sawtooth replacing", 300)
    assert "free nothing" not in said("sawtooth replacing")


@each_program
def test_by_scale(build, behaviours, culprit):
    judge(["--scale", "1000,2000"], corpus(behaviours, "{n}", build=build), culprit)


# Readings fall anywhere on a tooth, so by time one hides a leak that is far smaller than it.
BY_TIME = [row for row in CORPUS if row[1] != "sawtooth leak_list"] if LONG else [
    CORPUS[2], CORPUS[14]]


@pytest.mark.parametrize("build, behaviours, culprit", BY_TIME,
                         ids=[f"{row[0]} {row[1]}" for row in BY_TIME])
def test_by_time(build, behaviours, culprit):
    # On a busy machine, start-up can take more than the default quarter of so short a run. The
    # gate needs half a second of readings, and one run leaves it room to be held up for longer.
    judge(["--max-growth", "4K/min", "--warmup", "250iter"],
          corpus(behaviours, 1400, 500 if LONG else 2000, build), culprit)
