"""The ways to run a program, and the proof that it really ran that way."""

import contextlib
import ctypes
import json
import os
import pathlib
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from measure import Figures, require

HERE = pathlib.Path(__file__).resolve().parent
BUILD = pathlib.Path(os.environ.get("ACCOUNTD_BUILD", HERE.parent / "build"))
PROGRAMS = BUILD / "bench"
ACCOUNTD = BUILD / "accountd"
SHIM_LIBRARY = BUILD / "libaccountd.so"

# The library that defines malloc.
ALLOCATORS = {"glibc": "libc.so.6", "jemalloc": "libjemalloc.so.2"}

# Setups that share a core are interleaved every few milliseconds, faster than the machine wanders.
ONE_CORE = ("taskset", "--cpu-list", max(os.sched_getaffinity(0)))
OTHER_CORE = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))

Argv = Sequence[object]
Found = TypeVar("Found")


@dataclass(frozen=True)
class Setup:
    name: str
    preload: pathlib.Path | None = None
    launcher: tuple[object, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    entry: str | None = None  # the library that malloc resolves to, unless the allocator's
    slowdown: int = 1  # it is given this many times less work

    @property
    def counts(self) -> bool:
        return self.entry == SHIM_LIBRARY.name

    @property
    def is_light(self) -> bool:
        return ("ACCOUNTD_MODE", "light") in self.variables or "light" in self.launcher


def preloaded(name: str, slowdown: int = 1, **variables: str) -> Setup:
    return Setup(name, SHIM_LIBRARY, variables=tuple(variables.items()), entry=SHIM_LIBRARY.name,
                 slowdown=slowdown)


def launched(name: str, *options: str) -> Setup:
    return Setup(name, launcher=(ACCOUNTD, "run", *options, "--"), entry=SHIM_LIBRARY.name)


BARE = Setup("Bare")
FLOOR = Setup("Forward only", PROGRAMS / "libforward.so", entry="libforward.so")
PROF = Setup("jemalloc prof", variables=(("MALLOC_CONF", "prof:true"),))
HEAPTRACK = Setup("heaptrack", launcher=("heaptrack", "--output", "heaptrack"),
                  entry="libheaptrack_preload.so", slowdown=25)
SHIM = preloaded("Exact mode")
LIGHT = preloaded("Light mode", ACCOUNTD_MODE="light")
NO_STACKS = preloaded("Exact, `--sample 0`", ACCOUNTD_SAMPLE="0")
EVERY_STACK = preloaded("Exact, `--sample 1`", slowdown=25, ACCOUNTD_SAMPLE="1")
RUN = launched("`accountd run`")
RUN_LIGHT = launched("`run --mode light`", "--mode", "light")
PEERS = [BARE, FLOOR, LIGHT, SHIM, PROF]


def usable(setups: Sequence[Setup], allocator: str) -> list[Setup]:
    return [setup for setup in setups if setup != PROF or allocator == "jemalloc"]


def wait_for(condition: Callable[[], Found | None], what: str, timeout_s: float = 120) -> Found:
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        require(time.monotonic() < deadline, f"timed out waiting for {what}")
        time.sleep(0.01)
    return found


@contextlib.contextmanager
def scratch() -> Iterator[pathlib.Path]:
    with tempfile.TemporaryDirectory(prefix="accountd-bench-") as name:
        yield pathlib.Path(name)


class Child:
    """A program in a session and a folder of its own, spoken to by lines."""

    def __init__(self, argv: Argv, env: dict[str, str], folder: pathlib.Path) -> None:
        self.folder = folder
        self.command = [str(word) for word in argv]
        self.started_s = time.monotonic()
        with open(folder / "stderr", "w") as stderr:
            self.process = subprocess.Popen(
                self.command, env={"PATH": os.environ["PATH"], "LC_ALL": "C", **env}, cwd=folder,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, text=True,
                start_new_session=True)
        assert self.process.stdin and self.process.stdout
        self.stdin, self.stdout = self.process.stdin, self.process.stdout
        self.pid = self.process.pid
        self.output = ""
        self.usage: Figures = {}

    def require(self, condition: object, complaint: str) -> None:
        stderr = (self.folder / "stderr").read_text(errors="replace")
        require(condition, f"{' '.join(self.command)}: {complaint}\n{stderr[-2000:]}".strip())

    def expect(self, start: str) -> str:
        """Reads up to a line that starts so; a launcher may print others."""
        while (line := self.stdout.readline()) and not line.startswith(start):
            pass
        self.require(line, f"ended before it printed '{start}'")
        return line

    def figures(self) -> Figures:
        return dict(json.loads(self.expect("{")))

    def resume(self) -> None:
        print(file=self.stdin, flush=True)

    def interrupt(self) -> None:
        os.kill(self.pid, signal.SIGINT)

    def finish(self) -> None:
        """Waits for a clean exit. The CPU time includes the children that it waited for."""
        self.stdin.close()
        self.output = self.stdout.read()
        _, status, usage = os.wait4(self.pid, 0)
        self.usage = {"elapsed_s": time.monotonic() - self.started_s,
                      "cpu_s": usage.ru_utime + usage.ru_stime}
        self.process.returncode = os.waitstatus_to_exitcode(status)
        self.require(status == 0, f"exit status {self.process.returncode}")


@contextlib.contextmanager
def started(argv: Argv, env: dict[str, str] | None = None) -> Iterator[Child]:
    """Runs a program for the length of the block, which must leave it about to exit."""
    with scratch() as folder:
        child = Child(argv, env or {}, folder)
        try:
            yield child
            if child.process.returncode is None:
                child.finish()
        finally:
            if child.process.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.process.wait()


def environment(setup: Setup, allocator: str) -> dict[str, str]:
    libraries = [setup.preload, allocator != "glibc" and ALLOCATORS[allocator],
                 PROGRAMS / "libwitness.so"]
    return {"LD_PRELOAD": ":".join(str(library) for library in libraries if library),
            "BENCH_WITNESS": "witness", **dict(setup.variables)}


@contextlib.contextmanager
def under(setup: Setup, allocator: str, argv: Argv, tool: Argv = (),
          libraries: pathlib.Path | None = None) -> Iterator[Child]:
    """Like started(), and then checks what served the program's malloc and who counted it."""
    env = environment(setup, allocator)
    if libraries:
        env["LD_LIBRARY_PATH"] = str(libraries)
    with started([*tool, *setup.launcher, *argv], env) as child:
        yield child
        if child.process.returncode is None:
            child.finish()
        seen = _testimony(child, pathlib.Path(str(argv[0])).name)
        expected = {"allocator": allocator, "entry": setup.entry or ALLOCATORS[allocator],
                    "counted": setup.counts, "light": setup.is_light, "profiled": setup == PROF}
        child.require(expected.items() <= seen.items(), f"expected {expected}, but saw {seen}")
        child.usage["peak_rss_bytes"] = seen["peak_rss_bytes"]


def _testimony(child: Child, program: str) -> dict[str, Any]:
    path = child.folder / "witness"
    lines = path.read_text().splitlines() if path.exists() else []
    found = [seen for seen in map(json.loads, lines) if seen["program"] == program]
    child.require(found, "the witness library did not report")
    return dict(found[-1])


def first_process(summary: str) -> dict[str, Any]:
    return dict(json.loads(summary)["processes"][0])


def proc_bytes(pid: int | None, file: str, field: str) -> int:
    """A figure in kB from a file such as /proc/PID/status, or with no pid /proc/meminfo."""
    lines = pathlib.Path("/proc", str(pid or ""), file).read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


def rss_bytes(pid: int) -> int:
    return proc_bytes(pid, "smaps_rollup", "Rss")


def cpu_s(pid: int) -> float:
    """User and system time of all threads, ended ones too, to the nanosecond."""
    clock = ctypes.c_int()
    require(ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0,
            f"pid {pid} is gone")
    return time.clock_gettime(clock.value)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
