"""The balance of a process with no shim, against the program's own account."""

import os
import pathlib
import shutil
import signal

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, children, needs_root, preloading, program,
                     wait_for)
from probes.rig import (MIMALLOC, TCMALLOC, UNLIMITED, Puppet, Watch, allocators, breakpoints,
                        figures, warnings)

pytestmark = needs_root


def assert_no_balance(process, reason):
    assert reason in warnings(process)
    assert process["source"] in ("proc", "heap")
    assert set(figures(process).values()) == {None}
    assert process["peak_balance_bytes"] is None
    assert process["rss_bytes"] > 0


@pytest.mark.parametrize("name, library, server", [
    ("puppet", None, "glibc"),
    ("puppet", JEMALLOC, "jemalloc"),
    ("puppet", MIMALLOC, "mimalloc mi_"),
    ("puppet", TCMALLOC, "tcmalloc tc_"),
    ("puppet_je", None, "jemalloc je_"),
    ("puppet_debuglink", None, "jemalloc je_"),
    ("puppet_static", None, "glibc"),
])
def test_a_random_sequence_on_four_threads_is_exact(spawn, watch, name, library, server):
    puppet = Puppet(spawn, name, env=preloading(library))
    watching = watch(puppet.pid, *UNLIMITED).attached()
    expected = puppet.tell("keep 3 1000", "random 1500", "fail")
    process = watching.stop()
    assert figures(process) == expected
    assert process["source"] == "probes"
    assert allocators(process)[server] == ("serving", True)
    assert "failed 4 calls" in warnings(process)
    assert "unknown" not in warnings(process)


def test_rust_over_a_static_jemalloc_is_exact(spawn, watch):
    puppet = Puppet(spawn, "puppet_rust")
    before = puppet.figures
    watching = watch(puppet.pid, *UNLIMITED).attached()
    after = puppet.tell("keep 200 777", "drop", "keep 30 5000")
    process = watching.stop()
    assert figures(process) == {name: after[name] - before[name] for name in after}
    assert allocators(process)["jemalloc _rjem_"] == ("serving", True)


@pytest.mark.parametrize("library", [JEMALLOC, MIMALLOC, TCMALLOC])
def test_operators_that_never_call_malloc_are_exact(spawn, watch, library):
    puppet = Puppet(spawn, "thrower", env=preloading(library))
    watching = watch(puppet.pid).attached()
    expected = puppet.tell("", "", "")
    assert figures(watching.stop()) == expected


def test_an_exception_passes_through_a_probed_new(spawn, watch):
    puppet = Puppet(spawn, "thrower", "throw", env=preloading(JEMALLOC))
    before = puppet.tell("")
    watching = watch(puppet.pid).attached()
    after = puppet.tell("", "", "")
    assert watching.stop()["balance_bytes"] == after["balance_bytes"] - before["balance_bytes"]


def test_the_default_budget_keeps_the_peak_and_the_end(spawn, watch):
    puppet = Puppet(spawn)
    puppet.tell("confine")
    watching = watch(puppet.pid).attached()
    expected = puppet.tell("keep 50 100000", "drop", "keep 7 11")
    puppet.child.kill()
    process = watching.result()
    assert figures(process) == expected
    assert process["peak_balance_bytes"] == puppet.peak == 5_000_000


def test_older_blocks_are_counted_and_never_guessed(spawn, watch):
    puppet = Puppet(spawn)
    puppet.tell("keep 150 1000")
    watching = watch(puppet.pid).attached()
    puppet.tell("drop")
    assert_no_balance(watching.warned("150 frees and no allocation"), "inlined")
    puppet.tell("keep 2 21")
    process = watching.stop()
    assert figures(process) == {"balance_bytes": 42, "allocs": 2, "frees": 150}
    assert "150 frees of unknown" in warnings(process)
    assert "no balance" not in warnings(process)


@pytest.mark.parametrize("command, reason", [("cycle 200", "allocation is inlined"),
                                             ("xcycle 200", "frees are inlined")])
def test_implausible_counts_give_no_balance(spawn, watch, command, reason):
    puppet = Puppet(spawn, "puppet_blind")
    watching = watch(puppet.pid, *UNLIMITED).attached()
    puppet.tell("xcycle 1", command)
    assert_no_balance(watching.stop(), reason)


def test_a_full_map_gives_no_balance(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid, env=preloading(ACCOUNTD_PROBE_BLOCKS="64")).attached()
    puppet.tell("keep 64 10")
    watching.until(lambda reading: reading["balance_bytes"] == 640)
    puppet.tell("keep 1 10")
    assert_no_balance(watching.stop(), "map of 64 live blocks is full")


def test_probes_leave_a_target_that_turns_hot(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid).attached()
    assert breakpoints(puppet.pid, "malloc") > 0
    puppet.tell("spin")
    first = watching.warned("too often")
    wait_for(lambda: breakpoints(puppet.pid, "malloc") == 0, "the probes to go")
    watching.until(lambda reading: reading["time_s"] > first["time_s"])
    process = watching.stop()
    assert_no_balance(process, "--max-overhead none")
    assert allocators(process) == {"glibc": ("serving", False)}


def test_no_budget_stays_on_a_hot_target(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid, *UNLIMITED).attached()
    expected = puppet.tell("cycle 20000")
    assert figures(watching.stop()) == expected


def test_perf_links_decline_by_default_and_work_when_asked(spawn, watch):
    env = preloading(ACCOUNTD_PROBE_LINKS="perf")
    declined = Puppet(spawn)
    assert_no_balance(watch(declined.pid, env=env).warned("uprobe_multi"), "--max-overhead")
    assert breakpoints(declined.pid) == 0

    puppet = Puppet(spawn)
    watching = watch(puppet.pid, *UNLIMITED, env=env).attached()
    expected = puppet.tell("random 300")
    watching.until(lambda reading: figures(reading) == expected)


def test_killing_the_collector_removes_every_probe(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid).attached()
    assert breakpoints(puppet.pid) > 0
    watching.child.kill()
    watching.child.wait()
    wait_for(lambda: breakpoints(puppet.pid) == 0, "the probes to go")
    assert puppet.tell("cycle 10")["allocs"] == 10


def test_other_processes_are_neither_counted_nor_trapped(spawn, watch):
    puppet, other = Puppet(spawn), Puppet(spawn)
    watching = watch(puppet.pid).attached()
    other.tell("keep 10 10")
    assert breakpoints(other.pid) == 0
    expected = puppet.tell("keep 1 5", "fork")
    wait_for(lambda: breakpoints(children(puppet.pid)[0]) == 0, "the child to be swept")
    assert breakpoints(puppet.pid) > 0
    assert figures(watching.stop()) == expected


def test_an_exec_starts_the_balance_again(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid).attached()
    puppet.tell("keep 5 1000")
    watching.until(lambda reading: reading["balance_bytes"] == 5000)
    puppet.tell("exec")
    watching.until(lambda reading: reading["balance_bytes"] == 0)
    expected = puppet.tell("keep 2 8")
    assert figures(watching.stop()) == expected


def test_the_first_thread_may_end_while_probes_are_in(spawn, watch, tmp_path):
    """The kernel drops them if anyone detaches from the same file, so the files are private."""
    shutil.copy(next(pathlib.Path("/usr/lib").glob("*/libc.so.6")), tmp_path)
    shutil.copy(program("probes/puppet"), tmp_path)
    puppet = Puppet(spawn, tmp_path / "puppet", env=preloading(LD_LIBRARY_PATH=str(tmp_path)))
    watching = watch(puppet.pid).attached()
    puppet.tell("keep 1 100", "leave")
    watch(Puppet(spawn).pid).attached().stop()
    seen = watching.until(lambda reading: reading["allocs"])
    watching.until(lambda reading: reading["time_s"] > seen["time_s"] + 0.3)
    expected = puppet.tell("keep 1 23")
    assert watching.stop()["balance_bytes"] == expected["balance_bytes"]


def test_probes_that_the_kernel_drops_with_the_first_thread_are_missed(spawn, watch):
    puppet, other = Puppet(spawn), Puppet(spawn)
    watching = watch(puppet.pid).attached()
    puppet.tell("leave")
    watch(other.pid).attached().stop()
    assert_no_balance(watching.warned("kernel dropped them"), "attach again")


def test_the_first_thread_may_have_ended_before(spawn, watch):
    puppet = Puppet(spawn)
    puppet.tell("leave")
    watching = watch(puppet.pid, *UNLIMITED).attached()
    expected = puppet.tell("random 200")
    watching.until(lambda reading: figures(reading) == expected)


def test_a_deleted_library_in_other_namespaces(spawn, watch, tmp_path):
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    script = (f'mount -t tmpfs none "$1" && cp /usr/lib/*/{JEMALLOC} "$1" && '
              f'LD_PRELOAD="$1/{JEMALLOC}" exec "$0"')
    puppet = Puppet(spawn, "puppet", hidden,
                    under=["unshare", "--pid", "--mount", "--fork", "sh", "-c", script])
    [pid] = children(puppet.pid)
    os.unlink(f"/proc/{pid}/root{hidden}/{JEMALLOC}")
    watching = watch(pid, *UNLIMITED).attached()
    expected = puppet.tell("random 300")
    process = watching.stop()
    assert figures(process) == expected
    assert allocators(process) == {"jemalloc": ("serving", True), "glibc": ("idle", True)}


def test_a_collector_in_a_container_is_not_misled_by_a_reused_pid(spawn, watch):
    def start(pid_before):
        return Puppet(spawn, under=[*inside, "sh", "-c", f'echo {pid_before} >{last}; "$0"; :'])

    container = spawn("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", "echo; read _")
    container.stdout.readline()
    inside = ["nsenter", "--pid", "--mount", "--target", children(container.pid)[0]]
    last = "/proc/sys/kernel/ns_last_pid"
    first = start(499)
    watching = watch(500, command=[*inside, ACCOUNTD]).attached()
    expected = first.tell("keep 3 100")
    [collector] = children(watching.child.pid)
    os.kill(collector, signal.SIGSTOP)
    first.child.stdin.close()
    first.child.wait()
    second = start(499)
    [pid] = children(children(second.pid)[0])
    assert f"NSpid:\t{pid}\t500\n" in pathlib.Path(f"/proc/{pid}/status").read_text()
    second.tell("keep 9 1000")
    os.killpg(watching.child.pid, signal.SIGCONT)
    assert figures(watching.result()) == expected


@pytest.mark.parametrize("capabilities", ["", "+bpf,+perfmon"])
def test_the_least_capabilities(spawn, public_dir, capabilities):
    shutil.copy(program("probes/puppet_je"), public_dir)
    puppet = Puppet(spawn, public_dir / "puppet_je", under=AS_NOBODY)
    grant = [f"--{kind}-caps={capabilities or '-all'}" for kind in ("inh", "ambient")]
    watching = Watch(spawn, public_dir, puppet.pid,
                     command=[*AS_NOBODY, *grant, public_dir / "accountd"])
    if capabilities:
        watching.attached()
        expected = puppet.tell("keep 4 50")
        assert figures(watching.stop()) == expected
    else:
        process = watching.warned("jemalloc (je_)")
        assert_no_balance(process, "CAP_BPF and CAP_PERFMON")
