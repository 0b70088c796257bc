"""Drives the program `mapper`, and reads its ledger."""

import json
import pathlib
import re

from harness import ACCOUNTD, KIB, SHIM, accountd, preloading, program, readings, wait_for

MAPPER = program("census/mapper")


def named(entries, name):
    return next((entry for entry in entries if entry["name"] == name), None)


class Mapper:
    def __init__(self, spawn, folder, shimmed, library, steps, variables):
        self.spawn, self.folder, self.shimmed = spawn, folder, shimmed
        self.child = spawn(MAPPER, *steps.split(), cwd=folder,
                           env=preloading(shimmed and SHIM, library, **variables))
        self.pid, self.answer = self.child.pid, int(self.child.stdout.readline())

    def take(self, step):
        print(step, file=self.child.stdin, flush=True)
        return int(self.child.stdout.readline())

    def smaps(self, field, path=""):
        """The kernel's sum of one field, over the mappings whose path matches."""
        text = pathlib.Path(f"/proc/{self.pid}/smaps").read_text()
        found = re.findall(rf"(?ms)^[0-9a-f]+-[^\n]*{path}[^\n]*\n.*?^{field}: *(\d+)", text)
        return sum(map(int, found)) * KIB

    def returned_by(self, step):
        before = self.smaps("Anonymous")
        self.take(step)
        return before - self.smaps("Anonymous")

    def ledger(self):
        def attach():
            done = accountd("--pid", self.pid, "--duration", "50ms", "--interval", "20ms",
                            "--audit", "off", "--quiet", "--summary", "-")
            process = json.loads(done.stdout)["processes"][0]
            return (process["source"] == "shim") == self.shimmed and process["ledger"]

        return wait_for(attach, "a ledger")

    def watch_until(self, condition, what):
        """The first ledger of a long attachment that meets the condition."""
        path = self.folder / "readings.jsonl"
        self.spawn(ACCOUNTD, "--pid", self.pid, "--interval", "100ms", "--audit", "off", "--quiet",
                   "--jsonl", path)

        def found():
            ledgers = (reading.get("ledger") for reading in readings(path)[-5:])
            return next((ledger for ledger in ledgers if ledger and condition(ledger)), None)

        return wait_for(found, what, timeout=60)
