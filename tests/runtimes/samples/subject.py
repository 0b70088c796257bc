"""Does what its argument says, prints a line, and ends with its input."""

import sys
import time


class Session:
    def __init__(self, number):
        self.user = "a secret %d" % number


class Point:
    __slots__ = ("x", "y")


if sys.argv[1] == "grow":
    kept = []
    print("{}", flush=True)
    while True:
        kept.extend(Session(number) for number in range(500))
        time.sleep(0.02)


def build(count):
    return [(Session(number), Point(), Point()) for number in range(count)]


kept = [build(2000)[::50] for _ in range(100)] if sys.argv[1] == "batches" else build(200000)
if sys.argv[1] == "pin":
    kept = kept[::50]
sys._debugmallocstats()
print("{}", flush=True)
sys.stdin.read()
