"""What the collector could not see is counted or listed, with the cause that was observed."""

import os
import re
import shutil
import signal

import pytest

from collector.holding import FAMILY, HOLDER, STATIC, ready, tell
from harness import (ACCOUNTD, AS_NOBODY, SHIM, accountd, needs_root, only_child, preloading,
                     processes, program, run, wait_for)

STARTER, LOSING, DENYING = (program(f"collector/{name}")
                            for name in ("starter", "losing", "denying"))
GATE = ACCOUNTD, "gate", "--max-live", "1G", "--"
NO_EXEC_LOG = DENYING, "perf_event_open"


@pytest.fixture
def follow(tmp_path):
    def entries(*argv, under=()):
        run(*under, ACCOUNTD, "run", "--summary", tmp_path / "summary", "--", *argv)
        return processes(tmp_path / "summary")
    return entries


def balances(entries):
    return [(entry["comm"], entry["balance_bytes"]) for entry in entries]


@needs_root
@pytest.mark.parametrize("how", ["exec", "spawn"])
def test_a_brief_program_that_go_starts_is_listed(follow, how):
    script = f"{STARTER} {how} {STATIC}; true"
    assert balances(follow("sh", "-c", script))[-1] == ("static", None)
    assert "static" in run(*GATE, "sh", "-c", script, status=3).stderr


@needs_root
def test_an_exec_under_the_same_name_is_seen(follow, tmp_path):
    twin = shutil.copy(STATIC, tmp_path / "starter")
    assert balances(follow(STARTER, "exec", twin)) == [("starter", None)]


@pytest.mark.parametrize("under", [(), NO_EXEC_LOG], ids=["logged", "unlogged"])
@pytest.mark.parametrize("how", ["exec", "spawn"])
def test_what_go_starts_passes_only_if_it_is_measured(follow, how, under):
    assert balances(follow(STARTER, how, FAMILY, under=under))[-1] == ("family", 1000)
    run(*under, *GATE, STARTER, how, FAMILY)
    run(*under, *GATE, STARTER, how, STATIC, status=3)


def test_a_gate_that_cannot_see_every_exec_says_so():
    done = run(*NO_EXEC_LOG, *GATE, "sh", "-c", f"{STARTER} spawn {STATIC}; true")
    assert "raw system call" in done.stderr


def test_a_log_of_execs_that_overflows_is_reported(spawn, tmp_path):
    churn = "import threading\nfor _ in range(4000): threading.Thread().start()"
    launcher = spawn(ACCOUNTD, "run", "-q", "--summary", tmp_path / "summary", "taskset", "-c",
                     min(os.sched_getaffinity(0)), "sh", "-c",
                     f"echo ok; read go; /usr/bin/python3 -c '{churn}'; echo ok")
    os.kill(ready(launcher).pid, signal.SIGSTOP)
    tell(launcher, "go")
    os.kill(launcher.pid, signal.SIGCONT)
    launcher.communicate("")
    assert "raw system call" in str(processes(tmp_path / "summary")[0]["warnings"])


def test_an_exec_through_libcs_syscall_needs_no_log(follow):
    assert balances(follow(LOSING, "syscall", STATIC, under=NO_EXEC_LOG)) == [("static", None)]


@pytest.mark.parametrize("under", [(), NO_EXEC_LOG], ids=["logged", "unlogged"])
def test_a_segment_that_arrives_after_the_exec_is_not_the_new_images(spawn, tmp_path, under):
    launcher = spawn(*under, ACCOUNTD, "run", "-q", "--summary", tmp_path / "summary", "sh", "-c",
                     f"echo ok; read go; exec {STARTER} exec {STATIC} spawn /bin/sleep 1")
    command = only_child(ready(launcher).pid)
    os.kill(launcher.pid, signal.SIGSTOP)
    launcher.stdin.write("go\n")
    launcher.stdin.flush()
    wait_for(lambda: open(f"/proc/{command}/comm").read() == "static\n", "the exec")
    os.kill(launcher.pid, signal.SIGCONT)
    launcher.communicate("")
    name, balance = balances(processes(tmp_path / "summary"))[0]
    assert name == "starter" or balance is None


def test_valgrind_gives_no_balance_rather_than_zero(follow):
    [entry] = follow("valgrind", "-q", FAMILY)[:1]
    assert entry["balance_bytes"] is None and "valgrind" in entry["warnings"][0]
    run(*GATE, "valgrind", "-q", FAMILY, status=3)


def test_a_valgrind_tool_that_leaves_malloc_alone_is_measured(follow):
    assert follow("valgrind", "-q", "--tool=none", FAMILY)[0]["balance_bytes"] == 1000


def test_marks_past_the_ring_are_counted(tmp_path):
    done = accountd("run", "--record", tmp_path / "db", LOSING, "marks")
    lost = re.search(r"([\d,]+) of its 100,000 marks", " ".join(done.stderr.split()))[1]
    kept = run("sqlite3", tmp_path / "db", "SELECT count(*) FROM marks").stdout
    assert int(lost.replace(",", "")) + int(kept) == 100000


def test_overruns_of_closed_pools_are_counted(follow):
    [entry] = follow(LOSING, "pools")
    unlisted = re.search(r"exceeded their limits (\d+) times", str(entry["warnings"]))[1]
    assert entry["pools"][0]["overruns"] + int(unlisted) == 1000


@pytest.mark.parametrize("argv, cause", [
    ([STATIC], "linked statically"),
    ([FAMILY, "spawn", STATIC], "linked statically"),
    (["env", "LD_PRELOAD=libm.so.6", FAMILY], "LD_PRELOAD was replaced"),
    (["sh", "-c", f"LD_PRELOAD= {FAMILY}; true"], "LD_PRELOAD was replaced"),
    (["env", "-u", "ACCOUNTD_RUN", FAMILY], "ACCOUNTD_RUN was unset"),
    (["env", "-i", FAMILY], "Pass both on"),
    (["env", "LD_PRELOAD=/missing/libaccountd.so", FAMILY], "not known"),
    ([LOSING, "no-new-privs"], "It set no_new_privs"),
    ([LOSING, "no-descriptor"], "Too many open files"),
    ([LOSING, "shell"], "system() or popen()"),
])
def test_the_cause_is_the_one_observed(follow, argv, cause):
    warnings = str([entry["warnings"] for entry in follow(*argv)])
    assert cause in warnings and "setuid" not in warnings
    assert ("statically" in warnings) == ("statically" in cause)


@pytest.mark.parametrize("argv", [["run", "true"], ["--pid", os.getpid()],
                                  ["doctor", "--pid", os.getpid()]], ids=lambda argv: argv[0])
def test_a_refused_pidfd_open_is_named(argv):
    done = run(DENYING, "pidfd_open", ACCOUNTD, *argv, status=None)
    assert done.returncode and "pidfd_open failed" in done.stderr and "seccomp" in done.stderr


def with_mounts(mounts, *argv, **options):
    return run("unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh", *argv, **options)


@needs_root
@pytest.mark.parametrize("command", [[], ["doctor"]])
def test_hidepid_is_named(spawn, public_dir, command):
    holder = ready(spawn(HOLDER))
    done = with_mounts("mount -t proc -o hidepid=2 proc /proc", *AS_NOBODY,
                       public_dir / "accountd", *command, "--pid", holder.pid, status=None)
    assert done.returncode and "hidepid" in done.stderr and "thread" not in done.stderr


@needs_root
def test_yama_is_named(spawn, public_dir):
    """Yama's setting is the host's, so mounts in a namespace act out what it does."""
    shutil.copy(HOLDER, public_dir)
    holder = ready(spawn(*AS_NOBODY, public_dir / "holder",
                         env=preloading(public_dir / SHIM.name)))
    (public_dir / "denied").touch(0)
    mounts = (f"mount --bind {public_dir}/denied /proc/{holder.pid}/mem && "
              "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
              "echo 1 >/proc/sys/kernel/yama/ptrace_scope")
    with_mounts(mounts, *AS_NOBODY, public_dir / "accountd", "--pid", holder.pid, "--duration",
                "300ms", "--summary", public_dir / "summary")
    said = str(processes(public_dir / "summary"))
    assert "Yama" in said and "is no shim" not in said
