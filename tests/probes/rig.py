"""What the tests of probes share: a program that obeys, and a collector that watches it."""

import ctypes
import json
import pathlib
import signal

from harness import ACCOUNTD, processes, program, wait_for

MIMALLOC, TCMALLOC = "libmimalloc.so", "libtcmalloc_minimal.so.4"
UNLIMITED = ("--max-overhead", "none")
FIGURES = ("balance_bytes", "allocs", "frees")


class Puppet:
    """A running programs/puppet.c, or another program that answers as it does."""

    def __init__(self, spawn, name="puppet", *arguments, under=(), **options):
        path = name if isinstance(name, pathlib.Path) else program(f"probes/{name}")
        self.child = spawn(*under, path, *arguments, **options)
        self.pid = self.child.pid
        self.listen()

    def listen(self):
        *figures, self.peak = map(int, self.child.stdout.readline().split())
        self.figures = dict(zip(FIGURES, figures))

    def tell(self, *commands):
        """Returns the program's own account of its heap after the commands."""
        for command in commands:
            self.child.stdin.write(command + "\n")
            self.child.stdin.flush()
            self.listen()
        return self.figures


class Watch:
    """A running `accountd --pid`."""

    def __init__(self, spawn, directory, pid, *arguments, command=(ACCOUNTD,), **options):
        self.lines = directory / f"{pid}.jsonl"
        self.summary = directory / f"{pid}.json"
        self.child = spawn(*command, "--pid", pid, "--interval", "20ms", "--quiet", "--jsonl",
                           self.lines, "--summary", self.summary, *arguments, **options)

    def latest(self):
        assert self.child.poll() is None, "the collector ended"
        lines = self.lines.read_text().split("\n")[:-1] if self.lines.exists() else []
        return json.loads(lines[-1]) if lines else None

    def until(self, condition, timeout=30):
        """The first reading from now on that meets the condition."""
        def met():
            reading = self.latest()
            return reading if reading and condition(reading) else None
        try:
            return wait_for(met, "a reading", timeout)
        except AssertionError as error:
            raise AssertionError(f"{error}; the last was {self.latest()}") from None

    def attached(self):
        self.until(lambda reading: reading["source"] == "probes")
        return self

    def warned(self, words):
        return self.until(lambda reading: words in warnings(reading))

    def audited(self, windows):
        return self.until(lambda reading: reading["audit"]["windows"] >= windows,
                          timeout=30 + windows)

    def stop(self):
        self.child.send_signal(signal.SIGINT)
        return self.result()

    def result(self):
        assert self.child.wait(30) == 0
        return processes(self.summary)[0]


def figures(process):
    return {name: process[name] for name in FIGURES}


def warnings(process):
    return "\n".join(process["warnings"])


def allocators(process):
    """(use, covered) by name, with any prefix."""
    return {f"{found['name']} {found['prefix']}".strip(): (found["use"], found["covered"])
            for found in process["allocators"]}


def offset_in_libc(function):
    """The loader puts Debian's C library at its file offsets."""
    address = ctypes.cast(ctypes.CDLL("libc.so.6")[function], ctypes.c_void_p).value
    maps = pathlib.Path("/proc/self/maps").read_text().splitlines()
    return address - int(next(line for line in maps if "/libc.so" in line).split("-")[0], 16)


def breakpoints(pid, function=None):
    """How many bytes of the process's C library, or of a function's start, are breakpoints."""
    task = sorted(pathlib.Path(f"/proc/{pid}/task").iterdir())[-1]
    line = next(line.split() for line in (task / "maps").read_text().splitlines()
                if "r-xp" in line and "/libc.so" in line)
    start, end = (int(address, 16) for address in line[0].split("-"))
    with open(task / "mem", "rb", buffering=0) as memory, open(line[5], "rb") as file:
        memory.seek(start)
        file.seek(int(line[2], 16))
        running, stored = memory.read(end - start), file.read(end - start)
    if function:
        at = offset_in_libc(function) - int(line[2], 16)
        running, stored = running[at:at + 32], stored[at:at + 32]
    return 0 if running == stored else running.count(0xcc) - stored.count(0xcc)
