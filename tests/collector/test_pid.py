"""`accountd --pid` on processes that are already running."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from collector.holding import HOLDER, kernel_bytes, reading_where, ready, tell
from harness import (ACCOUNTD, AS_NOBODY, MIB, SHIM, accountd, needs_root, preloading, processes,
                     readings, run, wait_for)


@pytest.fixture
def holder(spawn):
    return ready(spawn(HOLDER, env=preloading(SHIM)))


@pytest.fixture
def watch(spawn, tmp_path):
    def start(pid, *options):
        collector = spawn(ACCOUNTD, "--pid", pid, "--interval", "20ms", "--audit", "off", "--jsonl",
                          tmp_path / "jsonl", "--summary", tmp_path / "summary", *options,
                          stdout=(tmp_path / "stdout").open("w"))
        reading_where(tmp_path / "jsonl", pid=pid)
        return collector
    return start


def test_the_first_reading_has_the_balance(holder, watch, tmp_path):
    tell(holder, "hold 4242")
    watch(holder.pid)
    first = readings(tmp_path / "jsonl")[0]
    assert (first["source"], first["balance_bytes"], first["comm"]) == ("shim", 4242, "holder")


def test_a_peak_that_may_have_been_missed_carries_its_error(holder):
    tell(holder, "hold 40000")
    tell(holder, "hold 0")
    said = accountd("--pid", holder.pid, "--duration", "1ms", "--audit", "off").stdout
    assert len(re.findall(r"balance .*peak [\d.]+ \w+ \+/- 64.0 KiB", said)) == 2


def test_ctrl_c_gives_plain_lines_and_then_the_summary(holder, watch, tmp_path):
    tell(holder, f"hold {3 * MIB}")
    collector = watch(holder.pid)
    collector.send_signal(signal.SIGINT)
    assert collector.wait() == 0
    lines, closing = (tmp_path / "stdout").read_text().split("\n\n", 1)
    for figure in "balance 3.00 MiB", "peak 3.00 MiB", "rss", "anon", "file", "shared", "gap":
        assert figure in lines
    assert "audit" not in lines and " - " not in lines
    assert closing.startswith(f"holder (pid {holder.pid}), watched for")
    assert processes(tmp_path / "summary")[0]["state"] == "left"
    tell(holder, "hold 0")


@needs_root
def test_a_target_that_is_killed(holder, watch, tmp_path):
    collector = watch(holder.pid, "--interval", "1h")
    tell(holder, "hold 31")
    holder.kill()
    assert collector.wait() == 0
    assert processes(tmp_path / "summary")[0]["balance_bytes"] == 31
    assert "was killed by SIGKILL" in (tmp_path / "stdout").read_text()


def test_several_in_the_order_named(holder, spawn, tmp_path):
    bare = ready(spawn(HOLDER))
    accountd("--duration", "50ms", "--pid", f"{bare.pid}\n{holder.pid}", "--pid", bare.pid,
             "--audit", "off", "--summary", tmp_path / "summary")
    entries = processes(tmp_path / "summary")
    assert [entry["pid"] for entry in entries] == [bare.pid, holder.pid]
    assert [entry["source"] == "shim" for entry in entries] == [False, True]
    assert entries[0]["rss_bytes"] == pytest.approx(kernel_bytes(bare.pid, "Rss"), abs=MIB)


def test_an_exec_is_followed(holder, watch, tmp_path):
    tell(holder, "hold 1000")
    watch(holder.pid)
    tell(holder, f"exec {HOLDER}")
    tell(holder, "hold 7")
    assert reading_where(tmp_path / "jsonl", balance_bytes=7)["peak_balance_bytes"] == 7


def test_the_first_thread_may_end_ahead_of_the_others(holder, watch, tmp_path):
    tell(holder, "leave")
    tell(holder, "name worker")
    collector = watch(holder.pid)
    tell(holder, f"hold {20 * MIB}")
    reading_where(tmp_path / "jsonl", source="shim", comm="holder",
                  rss_bytes=lambda rss: rss > 20 * MIB,
                  balance_bytes=lambda balance: balance >= 20 * MIB)
    holder.communicate("")
    assert collector.wait() == 0


def test_mark_reaches_the_collector_before_it_returns(holder, watch, tmp_path):
    assert "no collector" in accountd("mark", holder.pid, status=3).stderr
    watch(holder.pid, "--interval", "1h")
    tell(holder, "hold 64")
    accountd("mark", holder.pid, "warm")
    [mark] = readings(tmp_path / "jsonl")[-1]["marks"]
    assert (mark["label"], mark["balance_bytes"], mark["iteration"]) == ("warm", 64, 1)


def test_stops_when_nobody_reads(holder):
    done = run("sh", "-c", f"{ACCOUNTD} --pid {holder.pid} --jsonl - --quiet | head -n 1")
    assert done.stdout.count("\n") == 1


def test_no_such_process(spawn):
    ended = spawn("true")
    os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
    assert "no running process" in accountd("--pid", ended.pid, status=3).stderr
    ended.wait()
    assert "no running process" in accountd("--pid", ended.pid, status=3).stderr


def test_a_thread_is_no_process(holder):
    tell(holder, "leave")
    [thread] = set(os.listdir(f"/proc/{holder.pid}/task")) - {str(holder.pid)}
    assert "is a thread" in accountd("--pid", thread, status=3).stderr


@needs_root
def test_no_permission(holder, public_dir):
    done = run(*AS_NOBODY, public_dir / "accountd", "--pid", holder.pid, status=3)
    assert "no permission" in done.stderr and "sudo" in done.stderr


@needs_root
def test_ones_own_process_needs_no_privilege(spawn, public_dir):
    shutil.copy(HOLDER, public_dir)
    child = ready(spawn(*AS_NOBODY, "env", f"LD_PRELOAD={public_dir}/libaccountd.so",
                        public_dir / "holder"))
    tell(child, "hold 555")
    run(*AS_NOBODY, public_dir / "accountd", "--pid", child.pid, "--duration", "200ms",
        "--summary", public_dir / "summary")
    [entry] = processes(public_dir / "summary")
    assert (entry["balance_bytes"], entry["audit"]["status"]) == (555, "unavailable")


def test_a_pool_command(holder, watch, tmp_path):
    tell(holder, "hold 10000")
    (tmp_path / "used").write_bytes(b"\r\nused_memory: 4K \r\n\r\n")
    watch(holder.pid, "--pool", f"used=cat {tmp_path}/used", "--pool", "pid=echo $ACCOUNTD_PID")
    line = reading_where(tmp_path / "jsonl", reserved_bytes=4096 + holder.pid)
    assert line["unreserved_bytes"] == 10000 - 4096 - holder.pid
    assert [pool["name"] for pool in line["pools"]] == ["used", "pid"]


@pytest.mark.parametrize("command, cause", [
    ("echo broken >&2; exit 9", "failed with status 9: broken"),
    ("echo 1; echo 2", "not one size"),
])
def test_a_failing_pool_command_gives_null_and_the_reason(holder, watch, tmp_path, command, cause):
    watch(holder.pid, "--pool", f"bad={command}")
    line = reading_where(tmp_path / "jsonl", warnings=lambda warnings: cause in str(warnings))
    assert line["pools"][0]["reserved_bytes"] is line["reserved_bytes"] is None


def test_a_hung_pool_command_stalls_nothing_and_is_ended(holder, watch, tmp_path):
    collector = watch(holder.pid, "--pool", f"hung=echo $$ >{tmp_path}/pid; exec sleep 600")
    wait_for(lambda: len(readings(tmp_path / "jsonl")) > 10, "readings while it hangs")
    helper = wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text(), "it")
    collector.terminate()
    assert collector.wait() == 0
    assert "not answered" in str(processes(tmp_path / "summary")[0]["warnings"])
    wait_for(lambda: run("ps", "-o", "stat=", helper.strip(), status=None).stdout[:1] in ("", "Z"),
             "the helper to be killed")


@needs_root
def test_a_loaded_redis(redis, spawn, watch, tmp_path):
    server = spawn(*redis.argv, env=preloading(SHIM), stdout=subprocess.DEVNULL)
    redis.wait()
    redis.call("debug", "populate", 200000, "key", 200)
    spawn("redis-benchmark", "-p", redis.port, "-t", "set", "-r", 1000, "-n", 2000000, "-c", 4,
          stdout=subprocess.DEVNULL)
    watch(server.pid, "--audit", "auto", "--pool",
          f"used=redis-cli -p {redis.port} info memory | grep ^used_memory:")
    line = reading_where(tmp_path / "jsonl", reserved_bytes=bool,
                         audit=lambda audit: audit["probe_calls"] and audit["status"] == "match")
    assert 0.8 <= line["balance_bytes"] / redis.memory("used_memory") <= 1
    assert line["reserved_bytes"] == pytest.approx(redis.memory("used_memory"), rel=0.02)
    assert line["rss_bytes"] == pytest.approx(kernel_bytes(server.pid, "Rss"), rel=0.02)
