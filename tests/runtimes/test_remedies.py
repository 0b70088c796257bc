"""What a runtime's owner is told to set or call is applied, and the finding must go."""

import pytest

from diagnosis.corpus import Watch, side_by_side
from harness import needs_root, preloading
from runtimes.oracles import SAMPLES, build_go, java_argv

pytestmark = needs_root

PYTHON = ["/usr/bin/python3", SAMPLES / "subject.py"]
SMALL = ["-Xms32m", "-Xmx32m", "-XX:TieredStopAtLevel=1"]
ROOMY = ["-Xms32m", "-Xmx1g", "-XX:TieredStopAtLevel=1"]

# The words of the remedy, the way to watch, and the command before and after.
CASES = {
    "idle-java-heap": ("Lower -Xms", "outside",
                       java_argv("idle", options=["-Xms500m", "-XX:+AlwaysPreTouch"]),
                       java_argv("idle", options=SMALL)),
    "direct-buffers": ("-XX:MaxDirectMemorySize", "shim", java_argv("buffers", options=ROOMY),
                       java_argv("buffers", options=[*ROOMY, "-XX:MaxDirectMemorySize=8m"])),
    "inflaters": ("Call end()", "shim", java_argv("native-leak", 10, options=SMALL),
                  java_argv("cache", 10, options=SMALL)),
    "pinned-arenas": ("smaller batches", "outside", [*PYTHON, "pin"], [*PYTHON, "batches"]),
    "idle-go-heap": ("debug.FreeOSMemory()", "outside", ["./subject", "burst"],
                     ["./subject", "burst-and-free"]),
}


def apply(folder, name):
    words, way, before, after = CASES[name]

    def advised(reading):
        return [finding["cause"] for finding in reading["findings"]
                if words in (finding["remedy"] or "")]

    def is_mended(reading):
        return reading["ledger"] and "four readings" not in reading["finding"] and not [
            finding for finding in reading["findings"] if finding["cause"] in advised(found)]

    for argv in before, after:
        place = folder / str(argv is before)
        place.mkdir(parents=True)
        if argv[0] == "./subject":
            build_go(place)
        with Watch(place, argv, preloading(), way) as watch:
            if argv is before:
                found = watch.until(advised, times=1)
                found = next(filter(advised, watch.readings), found)
                assert advised(found), found["findings"]
            else:
                watch.until(is_mended, times=25)
                assert all(map(is_mended, watch.readings[-25:])), watch.readings[-1]["findings"]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return side_by_side(apply, tmp_path_factory.mktemp("remedies"), [(name,) for name in CASES])


@pytest.mark.parametrize("name", CASES)
def test_the_remedy_ends_the_finding(outcomes, name):
    outcomes[name,].result()
