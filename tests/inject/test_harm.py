"""--inject changes nothing that the program can see, or else it refuses and says why."""

import errno
import itertools
import os
import signal
import subprocess
import time

import pytest

from harness import ACCOUNTD, accountd, needs_root, preloading, program, run, wait_for
from inject.injecting import LEAKY, Collector, ask, has_shim, line_from, proc, start

WAITER, CORNERED = program("inject/waiter"), program("inject/cornered")
FOR_EVER_MS = 600_000
HIDING_THE_SHIM = ["unshare", "--mount", "sh", "-c",
                   f'mount --bind /dev/null {ACCOUNTD.parent}/libaccountd.so && exec "$@"', "sh"]

pytestmark = needs_root


def inject(pid, **options):
    return accountd("--pid", pid, "--inject", "--duration", "1ms", "--audit", "off", "--quiet",
                    "--verbose", **options)


def is_asleep(pid):
    return not proc(pid, "syscall").startswith("running") and "State:\tS" in proc(pid, "status")


def start_waiter(spawn, call, milliseconds=FOR_EVER_MS):
    waiter = start(spawn, WAITER, call, milliseconds)
    wait_for(lambda: is_asleep(waiter.pid), "the call")
    return waiter


def ending(waiter):
    """The result, errno, seconds and handled signals of its next call."""
    return [float(word) for word in line_from(waiter).split()]


def state_of(pid):
    """What an injection that is cut short could leave wrong."""
    lines = proc(pid, "status").splitlines()
    return ([line for line in lines if line.startswith(("Sig", "ShdPnd", "TracerPid"))
             and not line.startswith("SigQ")], sorted(os.listdir(f"/proc/{pid}/fd")))


def test_timed_waits_end_as_and_when_they_would_have(spawn):
    waiters = [start_waiter(spawn, call, 4000)
               for call in ("nanosleep", "poll", "select", "condition", "epoll")]
    time.sleep(1.5)  # a wait that started again would end at least this late
    done = inject(" ".join(str(waiter.pid) for waiter in waiters))
    assert done.stderr.count("hooks removed") == len(waiters)
    endings = [ending(waiter) for waiter in waiters]
    assert all(result == 0 and error == errno.EDOM and took_s >= 4
               for result, error, took_s, _ in endings), endings
    # The kernel resumes the first four itself, so they show how late the machine makes any wait.
    assert endings[-1][2] < max(took_s for _, _, took_s, _ in endings[:-1]) + 1.4


def fatal(step, **variables):
    return preloading(program("inject/libfatal.so"), FATAL_STEP=str(step),
                      **{f"FATAL_{name}": str(int(value)) for name, value in variables.items()})


# By these steps of the injector, the thread is stopped; and it is running the routine.
@pytest.mark.parametrize("step", [4, 14])
@pytest.mark.parametrize("call", ["pause", "sigsuspend", "epoll", "nanosleep", "read"])
def test_a_signal_during_the_stop_interrupts_the_call(spawn, call, step):
    waiter = start_waiter(spawn, call)
    inject(waiter.pid, env=fatal(step, SIGNAL=signal.SIGUSR1, PID=waiter.pid, SURVIVES=1))
    result, error, _, handled = ending(waiter)
    assert (result, error, handled) == (-1, errno.EINTR, 1)


def test_a_signal_with_sa_restart_restarts_the_call(spawn):
    waiter = start_waiter(spawn, "read")
    inject(waiter.pid, env=fatal(14, SIGNAL=signal.SIGUSR2, PID=waiter.pid, SURVIVES=1))
    result, error, _, handled = map(float, ask(waiter).split())
    assert (result, error, handled) == (1, errno.EDOM, 1)


@pytest.mark.parametrize("hidden", [False, True], ids=["by-path", "by-memfd"])
def test_the_injector_may_die_at_any_step(spawn, hidden):
    """Up to the step after its last. A new process each time, so that each step is a first load."""
    for step in itertools.count(1):
        waiter = start(spawn, *HIDING_THE_SHIM * hidden, WAITER, "nanosleep", FOR_EVER_MS)
        wait_for(lambda: is_asleep(waiter.pid), "the call")
        before = state_of(waiter.pid)
        done = inject(waiter.pid, env=fatal(step), status=None)
        wait_for(lambda: is_asleep(waiter.pid) and state_of(waiter.pid) == before,
                 f"the thread to restore itself after step {step}")
        waiter.send_signal(signal.SIGUSR1)
        result, error, _, handled = ending(waiter)
        assert (result, error, handled) == (-1, errno.EINTR, 1), step
        if "injected by" in done.stderr:
            break
    assert step > 15


def test_a_running_thread_restores_itself(spawn):
    chaos = start(spawn, program("inject/chaos"), LEAKY, "restless")
    for step in range(8, 80, 5):
        inject(chaos.pid, env=fatal(step), status=None)
        assert ask(chaos) == "ok"


def test_a_signal_still_interrupts_if_the_injector_dies_meanwhile(spawn):
    waiter = start_waiter(spawn, "pause")
    inject(waiter.pid, env=fatal(13, SIGNAL=signal.SIGUSR1, PID=waiter.pid), status=3)
    assert ending(waiter)[:2] == [-1, errno.EINTR] and has_shim(waiter.pid)


def test_a_stray_signal_is_not_taken_for_the_end_of_the_routine(spawn):
    """The stub stops for the injector by sending itself SIGURG."""
    waiter = start(spawn, *HIDING_THE_SHIM, WAITER, "pause", FOR_EVER_MS)
    wait_for(lambda: is_asleep(waiter.pid), "the call")
    done = inject(waiter.pid, env=fatal(14, SIGNAL=signal.SIGURG, PID=waiter.pid, SURVIVES=1))
    assert "stops: 1," in done.stderr.splitlines()[0] and "hooks removed" in done.stderr


def test_a_thread_that_changes_its_user_does_not_deadlock_the_load(spawn):
    """seteuid() signals every thread, and waits for them with a lock that dlopen() takes."""
    for _ in range(5):
        target = start(spawn, CORNERED, "setting-ids")
        done = inject(target.pid, env=fatal(4, SIGNAL=signal.SIGUSR1, PID=target.pid, SURVIVES=1))
        assert "hooks removed" in done.stderr and ask(target) == "ok"


def assert_refused(done, pid, reason):
    assert done.returncode == 3 and reason in done.stderr, done.stderr
    assert "nothing in it was changed" in done.stderr and not has_shim(pid)


def test_readings_go_on_while_a_descendant_is_tried_again(spawn, tmp_path):
    parent = start(spawn, "sh", "-c", '"$0" handler; true', CORNERED)
    child = int(proc(parent.pid, f"task/{parent.pid}/children"))
    collector = Collector(spawn, tmp_path, parent.pid, "--tree")
    assert ask(parent) == "ok"
    _, stderr = collector.child.communicate(timeout=60)
    assert collector.child.returncode == 0 and "the readings begin" in stderr
    assert f'"pid":{child}' in collector.lines.read_text().replace(" ", "")


def test_it_refuses_where_no_point_is_safe(spawn):
    places = {"handler": "in a signal handler", "callback": "in a callback from the C library",
              "exit": "starting or ending", "coroutine": "no unwind tables"}
    targets = {reason: start(spawn, CORNERED, place) for place, reason in places.items()}
    flusher = targets["fflush(NULL)"] = start(spawn, CORNERED, "flushing")
    wait_for(lambda: all(map(is_asleep, os.listdir(f"/proc/{flusher.pid}/task"))), "the flush")
    writer = targets["in a system call that cannot be interrupted"] = start_waiter(spawn, "write")
    collectors = {reason: spawn(ACCOUNTD, "--pid", target.pid, "--inject", stderr=subprocess.PIPE)
                  for reason, target in targets.items()}
    for reason, collector in collectors.items():
        _, stderr = collector.communicate(timeout=60)
        assert "no thread came to a safe point" in stderr
        assert_refused(subprocess.CompletedProcess([], collector.returncode, "", stderr),
                       targets[reason].pid, reason)
        assert targets[reason] is writer or ask(targets[reason]) == "ok"
    writer.send_signal(signal.SIGUSR1)
    assert ending(writer)[3] == 1, "only the signal cut the write short"


@pytest.mark.parametrize("place, reason", [("strict", "strict seccomp mode"),
                                           ("fatal-filter", "kill it for calling memfd_create()")])
def test_it_refuses_under_seccomp(spawn, place, reason):
    target = start(spawn, CORNERED, place)
    assert_refused(inject(target.pid, status=None), target.pid, reason)
    assert ask(target) == "ok"


@pytest.mark.parametrize("place, hint", [("no-descriptors", "its limit on descriptors"),
                                         ("no-address-space", "its limit on address space"),
                                         ("no-file-size", "file size")])
def test_a_process_at_a_limit_is_left_with_no_lock_taken(spawn, place, hint):
    target = start(spawn, CORNERED, place)
    assert hint in inject(target.pid, status=3).stderr
    assert ask(target) == "ok" and target.wait(60) == 0


def test_a_filter_that_allows_it_is_no_obstacle(spawn):
    target = start(spawn, CORNERED, "lenient-filter")
    assert "hooks removed" in inject(target.pid).stderr and ask(target) == "ok"


def test_it_refuses_a_process_that_is_traced_or_stopped(spawn):
    target = start(spawn, CORNERED, "anywhere")
    target.send_signal(signal.SIGSTOP)
    wait_for(lambda: "State:\tT" in proc(target.pid, "status"), "the stop")
    assert_refused(inject(target.pid, status=None), target.pid, "it is stopped")
    target.send_signal(signal.SIGCONT)
    tracer = spawn("strace", "-qq", "-o", "/dev/null", "-p", target.pid)
    wait_for(lambda: f"TracerPid:\t{tracer.pid}" in proc(target.pid, "status"), "the tracer")
    assert_refused(inject(target.pid, status=None), target.pid, "(strace) is tracing it")
    assert "(strace) is tracing it" in accountd("doctor", "--pid", target.pid).stdout
    assert ask(target) == "ok"


@pytest.mark.parametrize("flags, reason", [
    (["-static"], "it is static"),
    (["-l:libjemalloc_pic.a", "-lm", "-Wl,-u,malloc"], "its malloc is part of its executable")])
def test_it_refuses_a_malloc_that_cannot_be_hooked(spawn, tmp_path, flags, reason):
    source = os.path.join(os.path.dirname(__file__), "programs/cornered.c")
    run("cc", "-D_GNU_SOURCE", source, *flags, "-o", tmp_path / "target")
    target = start(spawn, tmp_path / "target", "anywhere")
    assert_refused(inject(target.pid, status=None), target.pid, reason)
