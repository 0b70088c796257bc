"""A pid and mount namespace, in which host-wide commands see only what a test started."""

import os
import pathlib
import re
import subprocess
import tempfile
import urllib.request

from harness import ACCOUNTD, SHIM, only_child, program, run, wait_for

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with OPENER.open(url, timeout=20) as response:
        return response.read().decode()


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        self.series = []
        for name, labels, value in re.findall(r"^(\w+)(?:\{(.*)\})? (\S+)$", text, re.M):
            pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
            self.series.append((name.removeprefix("accountd_"),
                                {key: re.sub(r"\\(.)", r"\1", raw) for key, raw in pairs},
                                float(value)))

    def select(self, name, /, **wanted):
        return [(labels, value) for found, labels, value in self.series if found == name
                and all(labels.get(key) == str(text) for key, text in wanted.items())]

    def value(self, name, /, **wanted):
        found = self.select(name, **wanted)
        assert len(found) <= 1
        return found[0][1] if found else None


class Server:
    """`accountd serve` on a free loopback port."""

    def __init__(self, island, *options, prefix=(), binary=ACCOUNTD):
        self.log = island.folder / f"serve{len(island.children)}.log"
        with self.log.open("w") as log:
            self.child = island.start(*prefix, binary, "serve", "--listen", "127.0.0.1:0",
                                      *options, stderr=log)
        self.port = int(wait_for(lambda: re.search(r":(\d+)/metrics", self.log.read_text()),
                                 "serve to listen")[1])
        self.url = f"http://127.0.0.1:{self.port}"
        self.outer_pid = only_child(self.child.pid)

    def scrape(self):
        return Metrics(fetch(self.url + "/metrics"))

    def until(self, condition, what, **options):
        """The first scrape that meets the condition."""
        return wait_for(lambda: condition(metrics := self.scrape()) and metrics, what, **options)

    def having(self, name, **labels):
        return self.until(lambda metrics: metrics.select(name, **labels), f"{name} {labels}")

    def balance_over(self, least_bytes, **labels):
        """A scrape can be of a reading older than what the process has just been told."""
        def over():
            balance = self.scrape().value("balance_bytes", **labels)
            return balance if (balance or 0) > least_bytes else None
        return wait_for(over, f"a balance over {least_bytes}")

    def stop(self):
        os.kill(self.outer_pid, 15)
        return self.child.wait(30)


class Holder:
    """programs/holder.c, or another program that speaks as it does."""

    def __init__(self, child):
        self.child = child
        self.pid = int(child.stdout.readline())

    def tell(self, *words):
        print(*words, file=self.child.stdin, flush=True)
        assert self.child.stdout.readline()

    def end(self):
        self.child.stdin.close()
        self.child.wait()


class Island:
    def __enter__(self):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = pathlib.Path(self.scratch.name)
        self.children = []
        # The shell is pid 1: it reaps orphans, and everything ends when its stdin closes.
        self.init = subprocess.Popen(
            ["unshare", "--pid", "--fork", "--mount-proc", "bash", "-c", "echo; read -r"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.init.stdout.readline()
        self.enter = ["nsenter", "--target", only_child(self.init.pid), "--pid", "--mount"]
        return self

    def __exit__(self, *_):
        self.init.stdin.close()
        for child in self.children:
            child.wait()
        self.init.wait()
        self.scratch.cleanup()

    def start(self, *argv, **options):
        self.children.append(subprocess.Popen(
            [str(arg) for arg in (*self.enter, *argv)], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, text=True, errors="surrogateescape", **options))
        return self.children[-1]

    def run(self, *argv, **options):
        return run(*self.enter, *argv, **options)

    def serve(self, *options, **how):
        return Server(self, "--interval", "50ms", *options, **how)

    def holder(self, name=None, holding=0, shim=SHIM, prefix=(), binary=program("fleet/holder")):
        holder = Holder(self.start(*prefix, "env", f"LD_PRELOAD={shim or ''}", binary))
        holder.tell("hold", holding)
        if name:
            holder.tell("name 0", name)
        return holder

    def place(self, holder, cgroup):
        """Makes /proc name a cgroup for the process, here alone; the host's are left alone."""
        mock = self.folder / f"cgroup{holder.pid}"
        mock.write_text(f"0::{cgroup}\n")
        self.run("mount", "--bind", mock, f"/proc/{holder.pid}/cgroup")
