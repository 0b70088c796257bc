"""`accountd run` measures a command and changes nothing about it."""

import fcntl
import json
import os
import pathlib
import select
import shutil
import signal
import subprocess

import pytest

from collector.holding import HOLDER, fresh_reading, kernel_bytes, reading_where, ready, tell
from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, MIB, SHIM, accountd, needs_root, only_child,
                     preloading, processes, readings, run, wait_for)


@pytest.fixture
def held(spawn, tmp_path):
    """Starts the holder under `run`, with its readings in tmp_path."""
    def start(*options, **more):
        return ready(spawn(ACCOUNTD, "run", "--interval", "20ms", "--audit", "off", "--quiet",
                           "--jsonl", tmp_path / "jsonl", "--summary", tmp_path / "summary",
                           *options, "--", HOLDER, **more))
    return start


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137)])
def test_exits_with_the_status_of_the_command(script, status):
    assert "sh (pid" in accountd("run", "--", "sh", "-c", script, status=status).stderr


def test_a_file_that_cannot_be_run(tmp_path):
    assert "Permission denied" in accountd("run", tmp_path, status=126).stderr


def test_stdin_and_stdout_are_the_commands():
    assert accountd("run", "--", "tr", "a-z", "A-Z", input="quiet\n").stdout == "QUIET\n"


def test_the_command_inherits_what_it_would_have():
    report = "grep -E 'Sig(Blk|Ign)|THP' /proc/self/status; ulimit -n; ls /proc/self/fd; umask"
    prefix = ["sh", "-c", "trap '' HUP; ulimit -Sn 200; exec \"$@\" <&-", "-"]
    assert run(*prefix, ACCOUNTD, "run", "sh", "-c", report).stdout == \
        run(*prefix, "sh", "-c", report).stdout


def test_only_the_collector_goes_without_huge_pages(tmp_path):
    seen = tmp_path / "seen"
    pool = f"p=grep THP /proc/self/status >{seen}.new; mv {seen}.new {seen}"
    said = accountd("run", "--pool", pool, "sh", "-c",
                    f"until [ -e {seen} ]; do sleep 0.1; done; "
                    "until grep 'THP.*0' /proc/$PPID/status; do :; done").stdout
    assert said.split() == ["THP_enabled:", "0"]
    assert seen.read_text() == run("grep", "THP", "/proc/self/status").stdout


def test_the_shim_goes_ahead_of_an_earlier_preload():
    done = accountd("run", "printenv", "LD_PRELOAD", env=preloading(JEMALLOC))
    assert done.stdout == f"{SHIM.resolve()}:{JEMALLOC}\n"


def test_follows_the_balance_and_rss(held, allocator, tmp_path):
    child = held(env=preloading(allocator))
    idle = fresh_reading(tmp_path / "jsonl")
    tell(child, f"hold {40 * MIB + 1}")
    line = reading_where(tmp_path / "jsonl", balance_bytes=idle["balance_bytes"] + 40 * MIB + 1,
                         rss_anon_bytes=lambda rss: rss > 40 * MIB)
    rss = kernel_bytes(line["pid"], "Rss")
    line = reading_where(tmp_path / "jsonl", rss_bytes=lambda read: abs(read - rss) < MIB)
    assert line["rss_bytes"] == sum(line[f"rss_{kind}_bytes"] for kind in ("anon", "file", "shmem"))
    assert line["gap_bytes"] == line["rss_bytes"] - line["balance_bytes"]
    assert line["reserved_bytes"] is None
    tell(child, "hold 0")
    child.communicate("exit 3\n")
    [final] = processes(tmp_path / "summary")
    assert (child.returncode, final["state"], final["exit_status"]) == (3, "exited", 3)
    assert (final["comm"], final["balance_bytes"]) == ("holder", idle["balance_bytes"])
    assert (final["allocs"], final["frees"]) == (idle["allocs"] + 1, idle["frees"] + 1)
    assert final["peak_balance_bytes"] >= 40 * MIB and final["peak_rss_bytes"] >= 40 * MIB
    assert max(line["allocated_bytes_per_s"] or 0 for line in readings(tmp_path / "jsonl")) > MIB


def test_final_figures_survive_sigkill(held, tmp_path):
    child = held("--interval", "1h")
    tell(child, "hold 12345")
    os.kill(only_child(child.pid), signal.SIGKILL)
    assert child.wait() == 137
    [final] = processes(tmp_path / "summary")
    assert (final["balance_bytes"], final["state"], final["signal"]) == (12345, "killed", 9)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1,
                                    signal.SIGRTMIN + 3])
def test_forwards_signals(held, tmp_path, number):
    child = held(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    child.send_signal(number)
    assert child.wait() == 128 + number
    assert processes(tmp_path / "summary")[0]["signal"] == number


def test_catches_signals_before_the_command_starts():
    done = accountd("run", "-q", "--", "sh", "-c", f"kill -{signal.SIGRTMAX} $PPID; echo alive",
                    preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]))
    assert done.stdout == "alive\n"


def test_a_duration_ends_the_watching_and_not_the_command(held, tmp_path):
    child = held("--duration", "200ms")
    wait_for((tmp_path / "summary").exists, "the summary")
    assert processes(tmp_path / "summary")[0]["state"] == "left"
    tell(child, "hold 1")
    child.communicate("exit 5\n")
    assert child.returncode == 5


def test_pools_and_marks_of_the_program(held, tmp_path):
    child = held()
    for order in "pool 1000", "hold 5000", "grow 1500", "mark first":
        tell(child, order)
    reading_where(tmp_path / "jsonl", reserved_bytes=1500, unreserved_bytes=3500)
    tell(child, "shrink 2000")
    child.communicate("")
    [final] = processes(tmp_path / "summary")
    assert {"name": "buffers", "peak_bytes": 1500, "limit_bytes": 1000}.items() <= \
        final["pools"][0].items()
    assert "below zero" in str(final["warnings"]) and "exceeded its limit" in str(final["warnings"])
    [mark] = [mark for line in readings(tmp_path / "jsonl") for mark in line["marks"]]
    assert (mark["label"], mark["iteration"], mark["balance_bytes"]) == ("first", 1, 5000)


def test_mark_from_inside_the_tree():
    done = accountd("run", "-q", "--jsonl", "-", "sh", "-c", f"{ACCOUNTD} mark $$ 'a b'; true")
    marks = [mark for line in map(json.loads, done.stdout.splitlines()) if line["comm"] == "sh"
             for mark in line["marks"]]
    assert [(mark["label"], mark["external"]) for mark in marks] == [("a b", True)]


def test_a_name_stays_text(spawn, tmp_path):
    child = ready(spawn(ACCOUNTD, "run", "--interval", "20ms", "--jsonl", tmp_path / "jsonl",
                        HOLDER, stderr=subprocess.PIPE))
    tell(child, 'name \033[2J"\\ é')
    reading_where(tmp_path / "jsonl", comm='?[2J"\\ é')
    assert "\033" not in child.communicate("")[1]


@needs_root
def test_needs_no_privilege(public_dir):
    shutil.copy(HOLDER, public_dir)
    done = run(*AS_NOBODY, public_dir / "accountd", "run", "--summary", "summary", "./holder",
               input="hold 777\n", cwd=public_dir)
    [final] = processes(public_dir / "summary")
    assert (final["source"], final["balance_bytes"]) == ("shim", 777)
    assert final["audit"]["status"] == "unavailable" and "root" in done.stderr


@needs_root
def test_needs_no_writable_tmp(public_dir):
    done = run("unshare", "--mount", "sh", "-c", 'mount -o bind,ro /tmp /tmp && exec "$@"', "-",
               ACCOUNTD, "run", "--summary", "-", "sh", "-c", "/bin/true; true")
    assert [entry["source"] for entry in json.loads(done.stdout)["processes"]] == ["shim"] * 2


def test_a_signal_for_the_parent_does_not_come_back(spawn):
    script = "kill -USR1 $PPID; trap 'exit 7' USR2; echo ok; while :; do sleep 0.01; done"
    child = ready(spawn(ACCOUNTD, "run", "-q", "sh", "-c", script))
    child.send_signal(signal.SIGUSR2)
    assert child.wait() == 7


def test_signals_that_were_blocked_are_the_commands_business(held, tmp_path):
    blocked = {signal.SIGCHLD, signal.SIGTERM}
    child = held("--duration", "200ms",
                 preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, blocked))
    wait_for((tmp_path / "summary").exists, "the summary")
    status = pathlib.Path(f"/proc/{processes(tmp_path / 'summary')[0]['pid']}/status")
    mask = sum(1 << number - 1 for number in blocked)
    assert f"SigBlk:\t{mask:016x}" in status.read_text()
    child.terminate()
    wait_for(lambda: "ShdPnd:\t0000000000004000" in status.read_text(), "the forwarded signal")
    child.communicate("exit 5\n", timeout=30)
    assert child.returncode == 5


def test_the_other_end_of_a_pipe_sees_the_command_close_it(spawn):
    reader, writer = os.pipe()
    child = spawn(ACCOUNTD, "run", "-q", "bash", "-c", f"exec >&- {writer}>&-; read go",
                  pass_fds=[writer])
    os.close(writer)
    with open(reader) as extra:
        for end in child.stdout, extra:
            assert select.select([end], [], [], 30)[0] and end.read() == ""
    assert child.poll() is None


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    yield writer
    os.close(reader)
    os.close(writer)


def test_a_full_stderr_does_not_stop_the_readings(spawn, tmp_path, full_pipe):
    spawn(ACCOUNTD, "run", "--interval", "10ms", "--jsonl", tmp_path / "jsonl", HOLDER,
          stderr=full_pipe)
    wait_for(lambda: len(readings(tmp_path / "jsonl")) > 5, "more readings")


def test_an_output_that_is_stuck_does_not_hold_up_signals(spawn, full_pipe):
    child = ready(spawn(ACCOUNTD, "run", "-q", "--jsonl", "/dev/stderr", HOLDER, stderr=full_pipe))
    child.terminate()
    assert select.select([child.stdout], [], [], 30)[0] and child.stdout.read() == ""
    assert child.wait(30) == 128 + signal.SIGTERM


def test_a_repeated_signal_ends_a_summary_that_nobody_reads(spawn, full_pipe):
    child = ready(spawn(ACCOUNTD, "run", HOLDER, stderr=full_pipe))
    wait_for(lambda: child.terminate() or child.poll() is not None, "a repeated signal to end it")
    assert child.returncode == -signal.SIGTERM


@needs_root
@pytest.mark.parametrize("argv", [["run", "echo", "ran"], ["--pid", "1"], ["doctor", "--pid", "1"]])
def test_the_proc_of_another_pid_namespace_is_refused(argv):
    done = run("unshare", "--pid", "--fork", ACCOUNTD, *argv, status=3)
    assert "not that of this pid namespace" in done.stderr and "ran\n" not in done.stdout
