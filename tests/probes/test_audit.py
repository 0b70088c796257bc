"""The audit: the shim's counts against the probes', on real allocators."""

import os
import re
import shutil
import subprocess

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, SHIM, needs_root, preloading, processes,
                     program, run, wait_for)
from probes.rig import MIMALLOC, TCMALLOC, UNLIMITED, Puppet, allocators, warnings

pytestmark = needs_root
ALWAYS = ("--audit", "always")
WINDOWS = int(os.environ.get("ACCOUNTD_TEST_WINDOWS", 8))


@pytest.fixture
def busy(spawn):
    def start(*arguments, library=None):
        child = spawn("nice", program("probes/busy"), *arguments, env=preloading(SHIM, library))
        assert child.stdout.readline() == "ready\n"
        return child.pid
    return start


def assert_match(audit):
    assert audit["status"] == "match", audit
    assert audit["shim_calls"] == audit["probe_calls"] > 0
    assert (audit["mismatched_windows"], audit["detail"]) == (0, None)


@pytest.mark.parametrize("library, windows", [(None, WINDOWS), (JEMALLOC, WINDOWS), (MIMALLOC, 2),
                                              (TCMALLOC, 2)])
def test_four_busy_threads_never_mismatch(busy, watch, library, windows):
    process = watch(busy(4, library=library), *ALWAYS).audited(windows)
    print(process["audit"])
    assert_match(process["audit"])
    assert "audit" not in warnings(process)


@pytest.mark.parametrize("over", [None, "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_every_form_of_new_and_delete_matches(spawn, watch, over):
    child = spawn(program("shim/operators"), "spin", env=preloading(SHIM, over))
    assert_match(watch(child.pid, *ALWAYS).audited(2)["audit"])


def test_return_probes_for_another_process_cause_no_mismatch(spawn, busy, watch):
    watch(Puppet(spawn).pid).attached()
    assert_match(watch(busy(2), *ALWAYS).audited(2)["audit"])


@pytest.mark.parametrize("library", [None, SHIM])
def test_a_wrapped_static_jemalloc_is_covered_and_matches(spawn, watch, library):
    puppet = Puppet(spawn, "puppet_wrapped", env=preloading(library))
    puppet.tell("spin")
    process = watch(puppet.pid).audited(1)
    assert_match(process["audit"])
    assert allocators(process) == {"jemalloc je_": ("serving", True),
                                   "glibc": ("serving", bool(library))}


def test_a_static_jemalloc_noted_by_hand_is_covered_and_no_bypass(spawn, watch):
    puppet = Puppet(spawn, "puppet_noted", env=preloading(SHIM))
    puppet.tell("cycle 1", "spin")
    process = watch(puppet.pid).until(lambda reading: "no thread" in reading["audit"]["detail"] and
                                      allocators(reading)["jemalloc je_"][0] == "serving")
    assert allocators(process)["jemalloc je_"] == ("serving", True)
    assert process["audit"]["status"] == "unavailable"
    assert "cover" not in warnings(process) and "bypass" not in warnings(process)


def test_a_bypass_of_one_call_in_a_hundred_is_caught_and_named(busy, watch, allocator):
    watching = watch(busy(4, allocator or "libc.so.6", library=allocator), *ALWAYS)
    watching.until(lambda reading: (reading["audit"]["probe_calls"] or 0) > 3000)
    process = watching.warned("sneak_past_the_shim")
    audit = process["audit"]
    assert audit["status"] == "mismatch"
    assert 0.004 < 1 - audit["shim_calls"] / audit["probe_calls"] < 0.02
    assert re.search(r"sneak_past_the_shim \(busy\.c:\d+\) in busy", audit["detail"])


def until_audited(spawn, tmp_path, command, status, *argv):
    """Runs a program until some process's audit has this status. Returns the collector."""
    lines = tmp_path / "lines"
    collector = spawn(ACCOUNTD, *command, *ALWAYS, "--jsonl", lines, "--", *argv,
                      stderr=subprocess.STDOUT)
    wait_for(lambda: lines.exists() and f'"status":"{status}"' in lines.read_text(), status)
    return collector


def test_a_mismatch_stops_the_gate(spawn, tmp_path):
    gate = until_audited(spawn, tmp_path, ["gate", "--max-live", "1G"], "mismatch",
                         program("probes/busy"), 1, "libc.so.6")
    assert "bypassed the shim" in " ".join(gate.communicate()[0].split())
    assert gate.returncode == 3


def test_a_static_jemalloc_is_seen_serving_behind_the_shims_back(spawn, watch):
    puppet = Puppet(spawn, "puppet_je", env=preloading(SHIM))
    puppet.tell("spin")
    process = watch(puppet.pid).warned("serves calls and is not covered")
    assert allocators(process)["jemalloc je_"] == ("serving", False)
    assert (process["audit"]["status"], process["audit"]["shim_calls"]) == ("mismatch", 0)


def test_a_loaded_redis_matches(spawn, watch, redis):
    server = spawn(*redis.argv, env=preloading(SHIM))
    redis.wait()
    spawn("redis-benchmark", "-p", redis.port, "-t", "set,lpush,lpop", "-r", 10000, "-l", "-q")
    process = watch(server.pid).until(lambda reading: (reading["audit"]["shim_calls"] or 0) > 500)
    assert_match(process["audit"])
    assert allocators(process) == {"jemalloc": ("serving", True), "glibc": ("idle", False)}
    assert "cover" not in warnings(process)


def test_one_budget_paces_every_process(busy, watch, tmp_path):
    second = busy(1)
    with open(tmp_path / "log", "w") as log:
        watching = watch(busy(1), "--pid", second, "--max-overhead", "2%", "--verbose", stderr=log)
        watching.audited(2)
        elapsed_s = watching.stop()["time_s"]
    costs = re.findall(r"pid (\d+): a window .* cost it ([\d.]+) ms, and the collector ([\d.]+) ms",
                       (tmp_path / "log").read_text())
    assert len({pid for pid, _, _ in costs}) == 2
    assert sum(float(theirs) + float(ours) for _, theirs, ours in costs[:-1]) <= 20 * elapsed_s


def test_perf_links_decline_a_busy_process_unless_asked(busy, watch):
    env = preloading(ACCOUNTD_PROBE_LINKS="perf")
    declined = watch(busy(1), env=env)
    audit = declined.until(lambda reading: "uprobe_multi" in reading["audit"]["detail"])["audit"]
    assert (audit["status"], audit["windows"], audit["shim_calls"]) == ("unavailable", 0, None)
    assert_match(watch(busy(1), *UNLIMITED, env=env).audited(1)["audit"])


def test_an_exec_during_a_window_is_no_mismatch(spawn, watch):
    puppet = Puppet(spawn, env=preloading(SHIM))
    watching = watch(puppet.pid, *ALWAYS, "--interval", "300ms")
    watching.until(lambda reading: True)
    for _ in range(60):
        puppet.tell("cycle 3000", "exec")
    puppet.tell("spin")
    watching.audited(1)
    assert '"mismatch"' not in watching.lines.read_text()


def test_run_audits_a_descendant_in_another_pid_namespace(spawn, tmp_path):
    until_audited(spawn, tmp_path, ["run", "--summary", tmp_path / "s"], "match",
                  "unshare", "--pid", "--fork", program("probes/busy"), 1).communicate()
    found = {process["comm"]: process["audit"] for process in processes(tmp_path / "s")}
    assert_match(found["busy"])


@pytest.mark.parametrize("options, status, detail", [
    ((), "unavailable", "CAP_BPF and CAP_PERFMON"),
    (("--audit", "off"), "off", None),
])
def test_without_privilege_the_rest_works(public_dir, options, status, detail):
    shutil.copy(program("probes/puppet"), public_dir)
    run(*AS_NOBODY, public_dir / ACCOUNTD.name, "run", *options, "--summary", public_dir / "s",
        "--", public_dir / "puppet", input="keep 1 100000\n")
    [process] = processes(public_dir / "s")
    assert process["balance_bytes"] >= 100000
    assert process["audit"]["status"] == status
    assert detail in process["audit"]["detail"] if detail else not process["audit"]["detail"]


@pytest.mark.parametrize("habit", ["malloc", "free", "thread"])
def test_a_bypass_that_is_always_a_threads_first_call_is_caught(spawn, watch, habit):
    napper = spawn(program("probes/napper"), habit, env=preloading(SHIM))
    napper.stdout.readline()
    assert watch(napper.pid, *ALWAYS).warned("napper.c")["audit"]["status"] == "mismatch"


def test_a_first_call_through_the_shim_is_no_bypass(spawn, watch, allocator):
    napper = spawn(program("probes/napper"), "honest", env=preloading(SHIM, allocator))
    napper.stdout.readline()
    assert_match(watch(napper.pid, *ALWAYS).audited(4)["audit"])


@pytest.mark.parametrize("mode, status", [("auto", 0), ("always", 3)])
def test_the_gate_says_when_no_audit_ran(public_dir, mode, status):
    done = run(*AS_NOBODY, public_dir / ACCOUNTD.name, "gate", "--quiet", "--audit", mode,
               "--max-live", "1G", "--", "true", status=status)
    said = " ".join((done.stdout + done.stderr).split())
    assert "audit ran on true" in said and "CAP_BPF" in said


def test_the_gate_says_when_its_command_ended_before_an_audit():
    done = run(ACCOUNTD, "gate", "--audit", "auto", "--max-overhead", "0.01%", "--max-live", "1G",
               "--", "true")
    assert "no window yet" in " ".join((done.stdout + done.stderr).split())


def test_an_audited_gate_passes(spawn, tmp_path):
    gate = until_audited(spawn, tmp_path, ["gate", "--max-live", "1G"], "match",
                         program("probes/busy"), 1)
    assert "audit" not in gate.communicate()[0]
    assert gate.returncode == 0
