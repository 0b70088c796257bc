"""`run` follows forks, execs and daemons, and lists what it could not measure."""

import os
import pathlib
import signal
import subprocess

import pytest

from collector.holding import FAMILY, HOLDER, STATIC, reading_where, ready, tell
from harness import ACCOUNTD, accountd, needs_root, preloading, processes, readings, wait_for


@pytest.fixture
def tree(tmp_path):
    def follow(*argv, **options):
        done = accountd("run", "--summary", tmp_path / "summary", *argv, **options)
        return processes(tmp_path / "summary"), done.stderr
    return follow


def brief(entries):
    return [(entry["comm"], entry["source"], entry["balance_bytes"]) for entry in entries]


def test_thousands_of_children_that_live_a_millisecond(tree):
    (parent, *children), text = tree(FAMILY, "fork", 2000)
    assert parent["balance_bytes"] == 1000
    assert sorted(child["balance_bytes"] for child in children) == list(range(1001, 3001))
    assert {(child["inherited_bytes"], child["ppid"]) for child in children} == \
        {(1000, parent["pid"])}
    assert "2,000 other processes" in text and len(text.splitlines()) < 60


def test_a_child_opens_at_the_inherited_balance(tree, allocator):
    (parent, child), _ = tree(FAMILY, "fork", 1, env=preloading(allocator))
    assert child["inherited_bytes"] == parent["balance_bytes"] == child["balance_bytes"] - 1


def test_an_exec_starts_again_under_one_entry(tree):
    entries, _ = tree(FAMILY, "exec", HOLDER, input="hold 5\n")
    assert brief(entries) == [("holder", "shim", 5)]


def test_a_failed_exec_changes_nothing(tree):
    assert brief(tree(FAMILY, "exec", "/nonexistent")[0]) == [("family", "shim", 1000)]
    assert brief(tree(FAMILY, "vfork", "/nonexistent")[0]) == [("family", "shim", 1000)]


@pytest.mark.parametrize("how", ["vfork", "spawn"])
def test_a_spawned_child_is_measured_once(tree, how):
    entries, _ = tree(FAMILY, how, HOLDER, input="hold 5\n")
    assert brief(entries) == [("family", "shim", 1000), ("holder", "shim", 5)]


@pytest.mark.parametrize("argv", [
    [STATIC], [FAMILY, "exec", STATIC], [FAMILY, "vfork", STATIC], [FAMILY, "spawn", STATIC],
    ["env", "-i", FAMILY], ["sh", "-c", f"{STATIC}; true"], ["sh", "-c", f"env -i {FAMILY} & wait"],
], ids=["static", "exec", "vfork", "spawn", "cleared", "shell", "background"])
def test_a_program_without_the_shim_is_listed_however_brief(tree, argv):
    entries, text = tree(*argv)
    [blind] = [entry for entry in entries if entry["source"] != "shim"]
    assert blind["comm"] in ("static", "family")
    assert (blind["balance_bytes"], blind["allocs"]) == (None, None)
    assert "without the shim" in blind["warnings"][0] and "without the shim" in text


def test_a_child_of_a_static_program_is_found(spawn, tmp_path):
    child = ready(spawn(ACCOUNTD, "run", "-q", "--jsonl", tmp_path / "jsonl",
                        STATIC, "vfork", "/usr/bin/env", "-u", "ACCOUNTD_RUN", HOLDER))
    tell(child, "hold 99")
    reading_where(tmp_path / "jsonl", comm="holder", balance_bytes=99)


def start_daemon(spawn, tmp_path):
    launcher = spawn(ACCOUNTD, "run", "--jsonl", tmp_path / "jsonl", "--summary",
                     tmp_path / "summary", FAMILY, "daemon", stderr=subprocess.PIPE)
    wait_for(lambda: any(line["exit_status"] == 0 for line in readings(tmp_path / "jsonl")),
             "the command to end")
    return launcher


def test_follows_a_daemon_past_the_end_of_the_command(spawn, tmp_path):
    launcher = start_daemon(spawn, tmp_path)
    launcher.communicate("")
    entries = processes(tmp_path / "summary")
    assert launcher.returncode == 0 and entries[0]["balance_bytes"] == 1000
    assert max(brief(entries)) == ("family", "shim", 8000)


def test_a_signal_after_the_command_leaves_the_daemon_running(spawn, tmp_path):
    launcher = start_daemon(spawn, tmp_path)
    launcher.terminate()
    assert launcher.wait(30) == 0
    launcher.stdin.write("only a living daemon still reads this pipe\n")
    launcher.stdin.close()


def test_killing_the_launcher_does_not_hurt_the_tree(spawn):
    launcher = spawn(ACCOUNTD, "run", "-q", "sh", "-c",
                     f"echo $ACCOUNTD_RUN; read go; {FAMILY} fork 50 && /bin/echo survived")
    socket = pathlib.Path(launcher.stdout.readline().strip().split(":", 1)[1])
    os.kill(launcher.pid, signal.SIGKILL)
    launcher.wait()
    assert launcher.communicate("go\n")[0] == "survived\n"
    socket.unlink()


def test_more_processes_than_descriptors_are_each_listed_once(spawn, tmp_path):
    script = f"exec 3<&0; for i in $(seq 40); do {HOLDER} <&3 & done; wait"
    launcher = spawn("prlimit", "--nofile=128", ACCOUNTD, "run", "-q", "--summary",
                     tmp_path / "summary", "sh", "-c", script)
    for _ in range(40):
        ready(launcher)
    launcher.communicate("")
    entries = processes(tmp_path / "summary")
    assert len(entries) == len({entry["pid"] for entry in entries}) == 42
    assert {(entry["source"], entry["state"] == "left", "descriptors" in str(entry["warnings"]))
            for entry in entries} == {("shim", False, False), ("proc", True, True)}


def test_the_socket_is_removed():
    address = accountd("run", "printenv", "ACCOUNTD_RUN").stdout.strip()
    assert not os.path.exists(address.split(":", 1)[1])


def test_a_helper_command_is_no_descendant(tree):
    entries, _ = tree("--pool", "x=(sleep 0.05 &); echo 1", "sleep", "0.5")
    assert [entry["comm"] for entry in entries] == ["sleep"]


@needs_root
def test_a_descendant_in_other_namespaces(tree):
    entries, _ = tree("unshare", "--pid", "--net", "--fork", HOLDER, input="hold 5\n")
    assert brief(entries)[1:] == [("holder", "shim", 5)]
    assert entries[1]["pid"] != 1
