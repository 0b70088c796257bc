"""What the tests of groups share: the kernel's own totals, and a watch that ends on a condition."""

import contextlib
import json
import pathlib
import signal
import sqlite3
import subprocess

from harness import ACCOUNTD, KIB, wait_for


def rollup_bytes(pid, *names):
    lines = pathlib.Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()[1:]
    return sum(int(line.split()[1]) * KIB for line in lines if line.split(":")[0] in names)


def children(pid):
    return list(map(int, pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


class Watch:
    """accountd with a recording, from which a test learns how the group stands."""

    def __init__(self, spawn, folder, *argv, command=()):
        self.summary, self.recording = folder / "summary.json", folder / "run.db"
        self.log = folder / "log"
        with self.log.open("w") as log:
            self.process = spawn(ACCOUNTD, *argv, "--summary", self.summary, "--record",
                                 self.recording, *command, stdout=log, stderr=subprocess.STDOUT)

    def ask(self, query):
        try:
            address = f"file:{self.recording}?mode=ro"
            with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
                return database.execute(query).fetchall()
        except sqlite3.Error:
            return []

    def wait(self, query, timeout=60):
        return wait_for(lambda: self.ask(query), query, timeout)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.result()

    def result(self):
        """The group in the summary."""
        assert self.process.wait(60) == 0, self.log.read_text()
        group, = json.loads(self.summary.read_text())["groups"]
        return group

    def closing_text(self):
        text = self.log.read_text()
        return text[text.index("The tree of"):]
