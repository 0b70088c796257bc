"""What --inject finds, in which processes, and what it leaves behind."""

import gzip
import os
import pathlib
import re
import shutil
import signal

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, MIB, SHIM, accountd, needs_root, preloading,
                     program, run, wait_for)
from inject.injecting import (LEAKED_BYTES, LEAKY, Collector, ask, assert_names_leak, has_shim,
                              live_bytes, proc, start)
from probes.rig import Puppet
from probes.test_doctor import assert_says, verdicts

SERVICE = program("inject/service")
ALLOCATORS = {"glibc": None, "jemalloc": JEMALLOC, "tcmalloc": "libtcmalloc_minimal.so.4",
              "mimalloc": "libmimalloc.so"}

pytestmark = needs_root  # Yama may keep a user from tracing its own processes


def is_hooked(service):
    """By the program's own view of what malloc is."""
    return "/../" in ask(service, "whose")


@pytest.mark.parametrize("mode", ["light", "exact"])
@pytest.mark.parametrize("name", ALLOCATORS)
def test_each_injection_has_the_blocks_since_then_and_no_others(spawn, tmp_path, name, mode):
    service = start(spawn, SERVICE, 0, env=preloading(ALLOCATORS[name]))
    before = ask(service, "whose")
    first = Collector(spawn, tmp_path, service.pid, "--mode", mode)
    assert is_hooked(service)
    ask(service, "leak")
    process = first.leave()
    assert_names_leak(process, "leak_on_request")
    assert process["mode"] == mode and ask(service, "whose") == before
    if mode == "exact":
        assert process["balance_bytes"] == LEAKED_BYTES

    ask(service, "release")  # unseen, as the hooks are out
    second = Collector(spawn, tmp_path, service.pid)
    ask(service, f"load {LEAKY}")
    process = second.leave()
    assert_names_leak(process, "leak_in_library")
    assert live_bytes(process, "leak_on_request") == 0
    assert abs(process["balance_bytes"] - LEAKED_BYTES) < 4 * MIB
    assert ask(service, "whose") == before and "bypass" not in second.stdout


def test_a_process_that_is_flat_out_on_four_threads(spawn, tmp_path, allocator):
    service = start(spawn, SERVICE, -4, env=preloading(allocator))
    collector = Collector(spawn, tmp_path, service.pid, "--audit", "off")
    collector.wait(lambda line: line["balance_bytes"] > 16 * MIB, "the leak")
    process = collector.leave()
    assert live_bytes(process, "leak_session") > 4 * MIB
    # The cache holds 2 MiB on each thread, however much passes through it.
    assert live_bytes(process, "parse_body") < 4 * 3 * MIB
    assert service.poll() is None


def route_of(pid):
    return verdicts(accountd("doctor", "--pid", pid))["route"][1]


@pytest.mark.parametrize("name", ["glibc", "jemalloc", "tcmalloc"])
def test_a_busy_process_is_offered_it_and_then_the_verdict_names_the_leak(spawn, tmp_path, name):
    service = start(spawn, SERVICE, -1, env=preloading(ALLOCATORS[name]))
    offer = f"'sudo accountd --pid {service.pid} --inject'"
    wait_for(lambda: offer in route_of(service.pid), "doctor to find it busy")
    onlooker = Collector(spawn, tmp_path, service.pid, inject=False)
    onlooker.wait(lambda line: "add --inject" in str(line["warnings"])
                  and offer in (line["remedy"] or ""), "the offer")
    assert offer in onlooker.leave()["remedy"]
    collector = Collector(spawn, tmp_path, service.pid)
    collector.wait(lambda line: "Free what leak_session" in (line["remedy"] or ""), "the name")
    assert "cannot explain" not in str(collector.leave()["findings"])


@pytest.mark.parametrize("obstacle, remedy", [("its malloc", "link the program with libaccountd.a"),
                                              ("a tracer", "start the program with")])
def test_it_is_not_offered_where_it_would_be_refused(spawn, tmp_path, obstacle, remedy):
    if obstacle == "its malloc":
        busy = Puppet(spawn, "puppet_je")
        busy.tell("spin")
    else:
        busy = start(spawn, SERVICE, -1)
        tracer = spawn("strace", "-qq", "-o", "/dev/null", "-p", busy.pid)
        wait_for(lambda: f"TracerPid:\t{tracer.pid}" in proc(busy.pid, "status"), "the tracer")
    onlooker = Collector(spawn, tmp_path, busy.pid, inject=False)
    onlooker.wait(lambda line: f"detached: {remedy}" in str(line["warnings"]), "the advice")
    assert "--inject" not in str(onlooker.leave()) + onlooker.stdout


def test_doctor_chooses_the_least_intrusive_route(spawn):
    assert "by probes" in route_of(start(spawn, SERVICE, 0).pid)
    assert "reads its shim" in route_of(start(spawn, SERVICE, 0, env=preloading(SHIM)).pid)
    busy = Puppet(spawn, "puppet_je")
    busy.tell("spin")
    wait_for(lambda: "add --max-overhead none" in route_of(busy.pid), "doctor to find it busy")


def test_a_bundled_allocator_is_left_to_probes(spawn, tmp_path):
    busy = Puppet(spawn, "puppet_je")
    busy.tell("spin")
    assert_says(verdicts(accountd("doctor", "--pid", busy.pid)), "--inject", "limited",
                "not those to the jemalloc")
    collector = Collector(spawn, tmp_path, busy.pid)
    collector.wait(lambda line: line["audit"]["status"] == "mismatch", "the audit")
    warnings = collector.leave()["warnings"]
    assert str(warnings).count("leave out --inject") == 2 and "accountd run" not in str(warnings)


def test_a_root_with_no_proc_is_refused_untouched(spawn, tmp_path):
    for file in SERVICE, *re.findall(r"/\S+", run("ldd", SERVICE).stdout):
        run("cp", "--parents", "--dereference", file, tmp_path)
    service = start(spawn, "chroot", tmp_path, SERVICE, 0)
    assert_says(verdicts(accountd("doctor", "--pid", service.pid)), "--inject", "no", "/proc")
    refused = accountd("--pid", service.pid, "--inject", status=3)
    assert "nothing in it was changed" in refused.stderr


def test_an_executable_that_is_not_position_independent(spawn, tmp_path, allocator):
    service = start(spawn, program("inject/service_fixed"), 0, env=preloading(allocator))
    assert "service_fixed" in ask(service, "whose")
    collector = Collector(spawn, tmp_path, service.pid)
    ask(service, "leak")
    assert_names_leak(collector.leave(), "leak_on_request")


def test_children_inherit_the_hooks_and_lose_them_too(spawn, tmp_path, allocator):
    service = start(spawn, SERVICE, 0, env=preloading(allocator))
    collector = Collector(spawn, tmp_path, service.pid, "--tree")
    child = int(ask(service, "fork"))
    collector.wait(lambda line: line["pid"] == child and line["source"] == "injected", "the child")
    collector.leave()
    assert_names_leak(next(each for each in collector.processes if each["pid"] == child),
                      "leak_in_child")
    assert f"pid {child}: hooks removed" in collector.stderr
    assert Collector(spawn, tmp_path, child, inject=False).leave()["source"] != "injected"


def test_another_user_in_a_root_that_lacks_the_shim(spawn, tmp_path, public_dir):
    shutil.copy(SERVICE, public_dir)
    hide = f'mount -t tmpfs none {SHIM.parent} && exec "$@"'
    service = start(spawn, "unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c",
                    hide, "sh", *AS_NOBODY, public_dir / "service", 0)
    pid = int(proc(service.pid, f"task/{service.pid}/children"))
    descriptors = os.listdir(f"/proc/{pid}/fd")
    for _ in range(2):
        collector = Collector(spawn, tmp_path, pid)
        ask(service, "leak")
        assert_names_leak(collector.leave(), "leak_on_request")
    assert sum("r-xp" in line and "/memfd:libaccountd.so" in line
               for line in proc(pid, "maps").splitlines()) == 1
    assert os.listdir(f"/proc/{pid}/fd") == descriptors


def test_a_user_who_may_not_read_the_shim(spawn, tmp_path, public_dir):
    shutil.copy(SERVICE, public_dir)
    (public_dir / "libaccountd.so").chmod(0o600)
    service = start(spawn, *AS_NOBODY, public_dir / "service", 0)
    collector = Collector(spawn, tmp_path, service.pid, command=[public_dir / "accountd"])
    ask(service, "leak")
    assert_names_leak(collector.leave(), "leak_on_request")


def test_two_collectors_share_the_hooks_until_the_last_leaves(spawn, tmp_path):
    service = start(spawn, SERVICE, 0)
    first = Collector(spawn, tmp_path, service.pid)
    second = Collector(spawn, tmp_path, service.pid)
    onlooker = Collector(spawn, tmp_path, service.pid, inject=False)
    onlooker.wait(lambda line: line["source"] == "injected", "the shim")
    first.leave()
    assert is_hooked(service)
    ask(service, "leak")
    assert_names_leak(second.leave(), "leak_on_request")
    assert not is_hooked(service)
    onlooker.wait(lambda line: line["source"] != "injected", "the hooks to be missed")


def test_the_hooks_come_out_when_the_collector_is_killed(spawn, tmp_path):
    service = start(spawn, SERVICE, 0)
    os.killpg(Collector(spawn, tmp_path, service.pid).child.pid, signal.SIGKILL)
    wait_for(lambda: not is_hooked(service), "the hooks to come out")


@pytest.mark.parametrize("mode", ["light", "exact"])
def test_blocks_that_are_freed_past_the_hooks_are_no_leak(spawn, tmp_path, allocator, mode):
    service = start(spawn, SERVICE, 1, "copied-free", env=preloading(allocator))
    collector = Collector(spawn, tmp_path, service.pid, "--mode", mode)
    collector.wait(lambda line: line["audit"]["status"] == "mismatch"
                   and "left out" in str(line["warnings"]), "the bypass to be seen")
    process = collector.leave()
    assert "churn" in process["audit"]["detail"]
    assert live_bytes(process, "parse_body") == 0 and live_bytes(process, "leak_session") > 0
    assert any("freed past the hooks" in text and "parse_body" in text
               for text in map(str, process["warnings"]))


def test_the_audit_matches_where_nothing_bypasses(spawn, tmp_path, allocator):
    service = start(spawn, SERVICE, 1, env=preloading(allocator))
    collector = Collector(spawn, tmp_path, service.pid)
    collector.wait(lambda line: line["audit"]["windows"] > 0, "a window")
    assert collector.leave()["audit"]["status"] == "match"


def test_every_output_says_since_attach(spawn, tmp_path):
    service = start(spawn, SERVICE, 0)
    recording, page, profile = tmp_path / "recording", tmp_path / "page", tmp_path / "profile"
    collector = Collector(spawn, tmp_path, service.pid, "--record", recording)
    ask(service, "leak")
    collector.leave()
    for text in collector.stdout, accountd("report", recording).stdout:
        assert "source: injected" in text and "net since attach" in text
        assert "CALL SITE (since attach)" in text and "leak_on_request" in text
    assert "since attach" in accountd("diff", recording, recording).stderr
    accountd("export", recording, "--format", "pprof", "-o", profile)
    assert b"allocated since attach" in gzip.decompress(profile.read_bytes())
    accountd("report", recording, "--html", page)
    assert '"since_attach":true' in page.read_text()


def test_nothing_is_injected_unless_asked_or_where_there_is_a_shim(spawn):
    service = start(spawn, SERVICE, 0)
    accountd("--pid", service.pid, "--duration", "0.1")
    assert "need --inject" in accountd("--pid", service.pid, "--mode", "light", status=2).stderr
    assert any("--inject" in line and "can take the shim" in line
               for line in accountd("doctor", "--pid", service.pid).stdout.splitlines())
    assert not has_shim(service.pid)

    preloaded = start(spawn, SERVICE, 0, env=preloading(SHIM))
    done = accountd("--pid", preloaded.pid, "--inject", "--duration", "0.1")
    assert "has the shim already" in done.stderr and "source: shim" in done.stdout


def test_a_user_injects_into_its_own_process(spawn, public_dir):
    scope = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and scope.read_text() != "0\n":
        pytest.skip("the kernel lacks the classic rules for ptrace")
    shutil.copy(SERVICE, public_dir)
    service = start(spawn, *AS_NOBODY, public_dir / "service", 0)
    collector = Collector(spawn, public_dir, service.pid,
                          command=[*AS_NOBODY, public_dir / ACCOUNTD.name])
    ask(service, "leak")
    assert_names_leak(collector.leave(), "leak_on_request")
    assert not is_hooked(service)
