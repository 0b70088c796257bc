"""The budget holds while the collector is stopped, because another process holds the probes."""

import os
import pathlib
import signal

import pytest

from harness import ACCOUNTD, SHIM, children, needs_root, preloading, processes, program, wait_for
from probes.rig import Puppet, breakpoints, figures

pytestmark = needs_root


def state(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def suspend(collector):
    """As a terminal does, it stops the whole process group."""
    os.killpg(collector.pid, signal.SIGSTOP)
    wait_for(lambda: state(collector.pid) == "T", "the collector to stop")


def resume(collector):
    os.killpg(collector.pid, signal.SIGCONT)


def keepers(collector):
    return [pid for pid in children(collector.pid)
            if pathlib.Path(f"/proc/{pid}/comm").read_text() == "accountd-keeper\n"]


@pytest.mark.parametrize("links", ["multi", "perf"])
def test_probes_leave_a_target_that_turns_hot_meanwhile(spawn, watch, links):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid, "--max-overhead", "5%",
                     env=preloading(ACCOUNTD_PROBE_LINKS=links)).attached()
    suspend(watching.child)
    assert breakpoints(puppet.pid, "malloc") > 0
    puppet.tell("spin")
    wait_for(lambda: breakpoints(puppet.pid, "malloc") == 0, "the probes to go", 60)
    resume(watching.child)
    assert watching.warned("too often")["balance_bytes"] is None


def test_a_quiet_target_keeps_its_exact_balance(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid).attached()
    suspend(watching.child)
    expected = puppet.tell("keep 5 1000")
    resume(watching.child)
    assert figures(watching.stop()) == expected


def test_a_child_forked_meanwhile_is_not_left_with_breakpoints(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid).attached()
    suspend(watching.child)
    puppet.tell("fork")
    wait_for(lambda: breakpoints(children(puppet.pid)[0]) == 0, "the child's breakpoints to go")
    resume(watching.child)
    assert watching.warned("accountd was stopped")["balance_bytes"] is None


def test_an_open_audit_window_is_closed(spawn, watch):
    def stopped_with_probes_in():
        resume(watching.child)
        wait_for(lambda: breakpoints(puppet.pid), "a window")
        suspend(watching.child)
        return breakpoints(puppet.pid)

    puppet = Puppet(spawn, env=preloading(SHIM))
    watching = watch(puppet.pid, "--audit", "always")
    for _ in range(3):
        wait_for(stopped_with_probes_in, "a stop within a window")
        wait_for(lambda: breakpoints(puppet.pid) == 0, "the probes to go")
    resume(watching.child)
    puppet.tell("spin")
    assert watching.audited(1)["audit"]["status"] == "match"


def test_a_killed_keeper_gives_no_balance(spawn, watch):
    puppet = Puppet(spawn)
    watching = watch(puppet.pid).attached()
    [keeper] = keepers(watching.child)
    os.kill(keeper, signal.SIGKILL)
    assert watching.warned("accountd-keeper")["balance_bytes"] is None
    wait_for(lambda: breakpoints(puppet.pid) == 0, "the probes to go")


def test_run_neither_waits_for_the_keeper_nor_counts_it(spawn, tmp_path):
    collector = spawn(ACCOUNTD, "run", "--audit", "always", "--quiet", "--summary", tmp_path / "s",
                      "--", program("probes/puppet"))
    collector.stdout.readline()
    [keeper] = wait_for(lambda: keepers(collector), "the keeper")
    [command] = set(children(collector.pid)) - {keeper}
    wait_for(lambda: breakpoints(command), "a window")
    os.kill(keeper, signal.SIGSTOP)
    try:
        collector.communicate(timeout=30)
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert [process["comm"] for process in processes(tmp_path / "s")] == ["puppet"]
