"""accountd doctor: a verdict for each thing, and a remedy for each that falls short."""

import pathlib
import re
import shutil

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, SHIM, accountd, needs_root, preloading,
                     program, run, wait_for)
from probes.rig import Puppet


def verdicts(done):
    """(verdict, text with its remedy) by topic."""
    found = re.findall(r"^  (ok|limited|no) +(\S+) +(.*(?:\n {20}.*)*)", done.stdout, re.MULTILINE)
    return {topic: (verdict, " ".join(text.split())) for verdict, topic, text in found}


def examine_until(pid, topic):
    """A window is short, and on a loaded machine the process may sit it out."""
    def faulted():
        found = verdicts(accountd("doctor", "--pid", pid))
        return found if found[topic][0] == "no" else None
    return wait_for(faulted, f"a fault in {topic}")


def assert_says(found, topic, verdict, *phrases):
    assert found[topic][0] == verdict, found
    assert all(phrase in found[topic][1] for phrase in phrases), found[topic]


@needs_root
def test_the_host_as_root():
    found = verdicts(accountd("doctor"))
    for topic in "uprobes", "btf", "bpf", "perfmon", "probes", "links":
        assert_says(found, topic, "ok")
    older = verdicts(accountd("doctor", env=preloading(ACCOUNTD_PROBE_LINKS="perf")))
    assert_says(older, "links", "limited", "remedy: unset ACCOUNTD_PROBE_LINKS")


@needs_root
def test_without_privilege(public_dir, spawn):
    doctor = [*AS_NOBODY, public_dir / "accountd", "doctor"]
    assert_says(verdicts(run(*doctor)), "probes", "no", "remedy:", "CAP_BPF and CAP_PERFMON")
    assert "as root" in run(*doctor, "--pid", Puppet(spawn).pid, status=3).stderr
    shutil.copy(program("probes/puppet"), public_dir)
    own = Puppet(spawn, public_dir / "puppet", under=AS_NOBODY)
    assert_says(verdicts(run(*doctor, "--pid", own.pid)), "route", "limited", "again with sudo")


@needs_root
def test_a_process_without_the_shim(spawn):
    puppet = Puppet(spawn, "puppet_je")
    found = verdicts(accountd("doctor", "--pid", puppet.pid))
    assert_says(found, "shim", "limited", "accountd run")
    assert_says(found, "jemalloc", "ok", "prefix je_", "probes can cover it")
    puppet.tell("spin")
    found = examine_until(puppet.pid, "cost")
    assert_says(found, "cost", "no", "--max-overhead none")
    assert_says(found, "jemalloc", "no", "serves calls", "libaccountd.a")


@needs_root
def test_a_process_that_bypasses_its_shim(spawn):
    busy = spawn(program("probes/busy"), 2, "libc.so.6", env=preloading(SHIM))
    busy.stdout.readline()
    found = examine_until(busy.pid, "audit")
    assert_says(found, "shim", "ok", "preloaded")
    assert_says(found, "audit", "no", "sneak_past_the_shim", "remedy:")


def test_a_stripped_allocator(spawn):
    puppet = Puppet(spawn, "puppet_stripped", env=preloading(SHIM))
    found = verdicts(accountd("doctor", "--pid", puppet.pid))
    assert_says(found, "jemalloc", "no", "stripped", "not covered", "debug file")
    assert_says(found, "glibc", "ok", "the shim covers it")


def test_bad_usage():
    assert "no running process" in accountd("doctor", "--pid", 2**22, status=3).stderr
    assert "--pid" in accountd("doctor", "12", status=2).stderr
    assert "process id" in accountd("doctor", "--pid", "x", status=2).stderr


@needs_root
@pytest.mark.parametrize("host, cause", [
    ("echo 'none integrity [confidentiality]' >security/lockdown", "lockdown"),
    ("echo 'none [integrity] confidentiality' >security/lockdown", "the cause is not known"),
    ("rm btf/vmlinux", "/sys/kernel/btf/vmlinux is missing"),
])
def test_the_cause_that_probes_fail_for_is_one_that_was_observed(host, cause):
    """Lockdown shows only as EINVAL. Here a filter gives that, under a /sys/kernel of our own."""
    script = ("mount -t tmpfs none /sys/kernel && cd /sys/kernel && mkdir security btf && "
              f': >btf/vmlinux && {host} && exec "$@"')
    found = verdicts(run("unshare", "--mount", "sh", "-c", script, "sh",
                         program("probes/refuse_bpf"), ACCOUNTD, "doctor"))
    assert_says(found, "probes", "no", cause)
    assert "5.15" not in found["probes"][1]


@needs_root
def test_a_user_namespace_is_named_as_the_cause():
    found = verdicts(run("unshare", "--map-root-user", ACCOUNTD, "doctor"))
    assert_says(found, "probes", "no", "user namespace")


@needs_root
def test_a_library_that_cannot_be_opened_is_named_as_the_cause(spawn, public_dir):
    shutil.copy(program("probes/puppet"), public_dir)
    shutil.copy(next(pathlib.Path("/usr/lib").glob(f"*/{JEMALLOC}")), public_dir)
    puppet = Puppet(spawn, public_dir / "puppet", under=AS_NOBODY,
                    env=preloading(public_dir / JEMALLOC))
    (public_dir / JEMALLOC).chmod(0)
    found = verdicts(run(*AS_NOBODY, public_dir / "accountd", "doctor", "--pid", puppet.pid))
    assert_says(found, "files", "limited", "cannot be opened (Permission denied)")
