"""Every job on an emulated arm64, with signed return addresses, SVE and pages of 16 KiB."""

import errno
import os

import pytest

from harness import ROOT, run
from long import arm64, jobs

PROGRAMS = [*jobs.PROGRAMS, "probes/test_placement", "inject/waiter", "inject/chaos",
            "inject/libfatal.so", "inject/libleaky.so", "shim/stacks", "shim/calls", "shim/threads",
            "shim/forks", "shim/operators", "shim/model"]
# Of the injector's 31 steps: in the call, about to run the stub, in it, and on the way back.
FATAL_STEPS = os.environ.get("ACCOUNTD_FATAL_STEPS", "8 12 21 23 27 30").split()


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    files = arm64.build(*(f"tests/{name}" for name in PROGRAMS))
    run(*arm64.compiler(), "-g", f"-I{ROOT}/shim", jobs.CLIENT, "-o", folder / "client")
    script = (f"FATAL_STEPS='{' '.join(FATAL_STEPS)}'\n" + jobs.SCRIPT +
              (ROOT / "tests/long/arm64.sh").read_text())
    return arm64.boot_with(folder, script, [*files, folder / "client"], kernel="6.12-16k")


@pytest.mark.parametrize("check", jobs.WITHOUT_PROBES + jobs.WITH_PROBES)
def test_job(out, check):
    check(out)


def test_probes_are_placed_where_they_should_be(out):
    assert jobs.text(out, "placement.status") == "0\n", jobs.text(out, "placement.txt")


def test_the_shims_hazards(out):
    lines = jobs.text(out, "hazards.txt").splitlines()
    assert len(lines) > 10 and all(line.endswith(": ok") for line in lines), lines


def ending(out, name):
    """The result, errno, seconds and handled signals of the call that was disturbed."""
    return [float(word) for word in jobs.text(out, f"{name}.said").splitlines()[1].split()]


@pytest.mark.parametrize("call", ["nanosleep", "select", "condition", "epoll"])
def test_a_timed_wait_ends_as_and_when_it_would_have(out, call):
    """The guest's clock counts instructions, so the host's load does not matter."""
    assert "hooks removed" in jobs.text(out, f"timed-{call}.txt")
    result, error, took_s, _ = ending(out, f"timed-{call}")
    assert (result, error) == (0, errno.EDOM) and 6 <= took_s < 6.5


@pytest.mark.parametrize("name", ["signalled-pause", "signalled-epoll", "signalled-read",
                                  *(f"killed-{step}" for step in FATAL_STEPS)])
def test_a_signal_interrupts_the_call_and_nothing_else_does(out, name):
    result, error, _, handled = ending(out, name)
    assert (result, error, handled) == (-1, errno.EINTR, 1)


def test_a_running_thread_goes_on_unharmed(out):
    assert "hooks removed" in jobs.text(out, "chaos.txt")
    assert jobs.text(out, "chaos.said") == "ready\nok\n"
