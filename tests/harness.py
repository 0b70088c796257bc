"""What the tests of every area share: paths, running accountd, and waiting."""

import contextlib
import json
import os
import pathlib
import socket
import subprocess
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parent.parent
BUILD = pathlib.Path(os.environ.get("ACCOUNTD_BUILD", ROOT / "build"))
ACCOUNTD = BUILD / "accountd"
SHIM = BUILD / "libaccountd.so"
PYTHON_READER = BUILD / "libaccountd-python.so"
JEMALLOC = "libjemalloc.so.2"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def program(name):
    """The built form of tests/AREA/programs/NAME, given as 'AREA/NAME'."""
    return BUILD / "tests" / name


def preloading(*libraries, **variables):
    """This environment with the libraries preloaded in order; None is left out."""
    env = {**os.environ, **variables}
    env.pop("LD_PRELOAD", None)
    if any(libraries):
        env["LD_PRELOAD"] = ":".join(str(library) for library in libraries if library)
    return env


def run(*argv, status=0, timeout=120, **options):
    """Runs a command to its end, and checks its status unless that is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(arg) for arg in argv], capture_output=True, text=True,
                          errors="replace", timeout=timeout, **options)
    assert status in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def accountd(*argv, **options):
    return run(ACCOUNTD, *argv, **options)


def processes(summary):
    """The entries of a --summary file."""
    return json.loads(pathlib.Path(summary).read_text())["processes"]


def wait_for(condition, what, timeout=30):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def readings(path):
    """The whole lines of a --jsonl file so far."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def children(pid):
    """Of all its threads, one of which may end while they are read."""
    found = []
    for task in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found += map(int, (task / "children").read_text().split())
    return found


def only_child(pid):
    listing = pathlib.Path(f"/proc/{pid}/task/{pid}/children")
    return int(wait_for(listing.read_text, "a child").split()[0])


def free_port():
    """It stays bound, so the kernel gives it to nobody else, yet a server can listen on it."""
    keeper = socket.socket()
    keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    keeper.bind(("127.0.0.1", 0))
    port = keeper.getsockname()[1]
    keeper.detach()
    return port


class Redis:
    """Debian's Redis on a free loopback port. The test starts `argv` in its own way."""

    def __init__(self, directory):
        self.port = free_port()
        self.argv = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "",
                     "--dir", str(directory), "--loglevel", "warning",
                     "--enable-debug-command", "local"]

    def call(self, *words):
        return run("redis-cli", "-p", self.port, *words, status=None).stdout.strip()

    def wait(self):
        wait_for(lambda: self.call("ping") == "PONG", "Redis to answer")

    def memory(self, field):
        lines = self.call("info", "memory").splitlines()
        return int(dict(line.split(":", 1) for line in lines if ":" in line)[field])
