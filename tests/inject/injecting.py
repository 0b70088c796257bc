"""What the tests of --inject share."""

import pathlib
import re
import select
import signal
import subprocess

from harness import ACCOUNTD, MIB, children, processes, program, readings, wait_for

LEAKED_BYTES = 32 * MIB  # by each planted leak
LEAKY = program("inject/libleaky.so")


def line_from(child, timeout=60):
    assert select.select([child.stdout], [], [], timeout)[0], "the program hangs"
    return child.stdout.readline().strip()


def ask(child, line=""):
    child.stdin.write(line + "\n")
    child.stdin.flush()
    return line_from(child)


def start(spawn, *argv, **options):
    child = spawn(*argv, **options)
    assert line_from(child) == "ready"
    return child


def proc(pid, name):
    return pathlib.Path(f"/proc/{pid}/{name}").read_text()


def has_shim(pid):
    return "libaccountd" in proc(pid, "maps")


def injectors_of(pid):
    """The injector is the one child of the collector with this name."""
    return [child for child in children(pid)
            if proc(child, "cmdline").startswith("accountd-injector")]


def live_bytes(process, function):
    return sum(site["live_bytes"] for site in process["sites"]
               if function in (frame["function"] for frame in site["frames"]))


def assert_names_leak(process, function):
    """With a sample in every 16 KiB, the standard error of 32 MiB is 2.2%."""
    assert process["source"] == "injected" and process["sites_since_attach"]
    assert abs(live_bytes(process, function) - LEAKED_BYTES) < 0.12 * LEAKED_BYTES


class Collector:
    """`accountd --pid PID --inject`, from when its hooks are in until leave()."""

    count = 0

    def __init__(self, spawn, folder, pid, *options, command=(ACCOUNTD,), inject=True):
        Collector.count += 1
        self.summary = folder / f"summary{Collector.count}"
        self.lines = folder / f"lines{Collector.count}"
        injecting = ["--inject", "--sample", "16K"] if inject else []
        self.child = spawn(*command, "--pid", pid, *injecting, "--verbose", "--summary",
                           self.summary, "--jsonl", self.lines, *options, stderr=subprocess.PIPE)
        self.wait(lambda line: True, "a reading")

    def wait(self, condition, what):
        """Waits for a reading from now on that meets the condition."""
        def found():
            assert self.child.poll() is None, self.child.stderr.read()
            return next(filter(condition, readings(self.lines)[seen:]), None)
        seen = len(readings(self.lines))
        return wait_for(found, what, timeout=60)

    def leave(self):
        """Returns the summary's first process."""
        self.child.send_signal(signal.SIGINT)
        self.stdout, self.stderr = self.child.communicate(timeout=60)
        assert self.child.returncode == 0 and "hooks stay" not in self.stderr, self.stderr
        self.pauses_ms = [float(ms) for ms in re.findall(r"longest of (\S+) ms", self.stderr)]
        self.processes = processes(self.summary)
        return self.processes[0]
