"""No output makes the loop wait, and what is dropped or missed is counted and said."""

import contextlib
import fcntl
import json
import os
import re
import signal
import sqlite3
import subprocess
import termios
import time

import pytest

from harness import ACCOUNTD, accountd, needs_root, processes, readings, wait_for


@pytest.fixture
def watch(spawn, tmp_path):
    """Starts a collector on an idle process, with a recording by which to follow its loop."""
    target = spawn("sleep", "600")

    def start(*argv, interval="10ms", **options):
        options.setdefault("stderr", subprocess.PIPE)
        return spawn(ACCOUNTD, "--pid", target.pid, "--interval", interval, "--audit", "off",
                     "--record", tmp_path / "r.db", *argv, **options)
    return start


@pytest.fixture
def goes_on(tmp_path, query):
    """Waits until the recording has this many more readings."""
    def count():
        with contextlib.suppress(sqlite3.Error):
            return query(tmp_path / "r.db", "SELECT count(DISTINCT time_s) FROM readings")[0][0]
        return 0

    def wait(more=50):
        goal = count() + more
        wait_for(lambda: count() >= goal, f"{more} more readings", timeout=120)
    return wait


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    with open(reader) as reader, open(writer, "w") as writer:
        yield reader, writer


@pytest.fixture
def terminal():
    master, slave = os.openpty()
    os.set_blocking(master, False)
    termios.tcsetwinsize(slave, (40, 100))
    yield master, slave
    os.close(master)
    os.close(slave)


def read_until(master, part):
    seen = b""

    def arrived():
        nonlocal seen
        with contextlib.suppress(BlockingIOError):
            seen += os.read(master, 1 << 16)
        return part in seen
    wait_for(arrived, part)


def lacking(stderr):
    return int(re.search(r"lacks ([\d,]+) lines", stderr)[1].replace(",", ""))


def test_an_unread_pipe_neither_stalls_nor_outlasts_the_run(watch, goes_on, tmp_path, query):
    collector = watch("--quiet", "--jsonl", "-")
    goes_on(150)
    collector.send_signal(signal.SIGINT)
    assert collector.wait(30) == 3
    delivered = collector.stdout.read().count("\n")
    (taken,), = query(tmp_path / "r.db", "SELECT count(*) FROM readings")
    assert 0 < delivered == taken - lacking(collector.stderr.read())


def test_a_reader_that_comes_late_loses_nothing(watch, goes_on, tmp_path, query):
    os.mkfifo(tmp_path / "fifo")
    collector = watch("--quiet", "--jsonl", tmp_path / "fifo")
    goes_on()
    with open(tmp_path / "fifo") as fifo:
        collector.send_signal(signal.SIGINT)
        times = [json.loads(line)["time_s"] for line in fifo]
    assert collector.wait() == 0
    stored = query(tmp_path / "r.db", "SELECT time_s FROM readings")
    assert times == pytest.approx([time_s for time_s, in stored])


def test_a_fifo_that_never_gets_a_reader_delays_no_command(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    done = accountd("run", "--quiet", "--jsonl", tmp_path / "fifo", "echo", "ran", status=3)
    assert done.stdout == "ran\n" and lacking(done.stderr) >= 1


def test_a_summary_waits_for_its_fifo_only_at_the_end(watch, goes_on, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    collector = watch("--quiet", "--summary", tmp_path / "fifo")
    goes_on(10)
    collector.send_signal(signal.SIGINT)
    assert processes(tmp_path / "fifo")[0]["comm"] == "sleep"
    assert collector.wait() == 0


def test_lines_past_the_backlog_are_counted_in_the_stream(spawn, tmp_path, query):
    """Many processes fill the 16 MiB quickly."""
    pids = ",".join(str(spawn("sleep", "600").pid) for _ in range(20))
    collector = spawn(ACCOUNTD, "--pid", pids, "--quiet", "--interval", "1ms", "--audit", "off",
                      "--jsonl", "-", "--record", tmp_path / "r.db", stderr=subprocess.PIPE)
    assert any("lines are dropped" in line for line in collector.stderr)
    lines = []
    while not lines or '"dropped_lines":0' in lines[-1]:
        lines.append(collector.stdout.readline())
    collector.send_signal(signal.SIGINT)
    lines += collector.stdout.readlines()
    assert collector.wait() == 3
    dropped = lacking(collector.stderr.read())
    assert 0 < json.loads(lines[-1])["dropped_lines"] <= dropped
    assert query(tmp_path / "r.db", "SELECT count(*) FROM readings") == [(len(lines) + dropped,)]


def test_a_full_stdout_and_stderr_keep_their_lines_and_the_answer(watch, goes_on, full_pipe):
    reader, writer = full_pipe
    collector = watch("--verbose", "--pool", "broken=false", stdout=writer, stderr=writer)
    writer.close()
    goes_on()
    collector.send_signal(signal.SIGINT)
    text = reader.read()
    assert collector.wait() == 0
    assert text.count("sleep[") >= 50 and "Verdict: " in text


def test_ctrl_s_stops_only_the_live_view(watch, goes_on, terminal):
    master, slave = terminal
    collector = watch(stdout=slave, stderr=slave, env={**os.environ, "TERM": "xterm"})
    read_until(master, b"sleep (pid")
    os.write(master, b"\x13")
    goes_on(100)
    os.write(master, b"\x11")
    collector.send_signal(signal.SIGINT)
    wait_for(lambda: collector.poll() is not None or read_until(master, b""), "the end")
    assert collector.returncode == 0


@needs_root
def test_ctrl_s_stops_only_the_screen_of_top(spawn, goes_on, terminal, tmp_path):
    master, slave = terminal
    top = spawn("unshare", "--pid", "--fork", "--mount-proc", "--kill-child", ACCOUNTD, "top",
                "--interval", "10ms", "--record", tmp_path / "r.db", stdin=slave, stdout=slave,
                stderr=slave, env={**os.environ, "TERM": "xterm"})
    read_until(master, b"accountd top")
    os.write(master, b"\x13?")
    goes_on(100)
    os.write(master, b"\x11")
    read_until(master, b"PgUp")
    os.write(master, b"qq")
    wait_for(lambda: top.poll() is not None or read_until(master, b""), "the end")
    assert top.returncode == 0


def test_a_stopped_collector_counts_the_readings_that_it_missed(watch, goes_on, tmp_path, query):
    collector = watch("--jsonl", tmp_path / "jsonl", "--summary", tmp_path / "summary",
                      interval="50ms")
    goes_on(3)
    collector.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    collector.send_signal(signal.SIGCONT)
    goes_on(12)
    collector.send_signal(signal.SIGINT)
    closing = collector.communicate()[0]
    assert collector.returncode == 0

    times = [reading["time_s"] for reading in readings(tmp_path / "jsonl")]
    holes_s = [b - a for a, b in zip(times, times[1:]) if b - a > 1]
    lost = processes(tmp_path / "summary")[0]["lost_readings"]
    assert lost > 20 and lost == pytest.approx(sum(holes_s) / 0.05, rel=0.2)
    assert query(tmp_path / "r.db", "SELECT lost_readings FROM recording") == [(lost,)]
    assert f"{lost} readings were missed" in closing
    assert f"{lost} readings were lost" in accountd("report", tmp_path / "r.db").stderr
