"""Frames of Java and JavaScript, from the perf maps that the real runtimes write."""

import pathlib

import pytest

from harness import ACCOUNTD, processes, readings, run, wait_for

SAMPLES = pathlib.Path(__file__).parent / "samples"
NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
LEAKED = 2000 * 20000


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    """With -Xbatch, a method is compiled as soon as it is warm, however busy the machine is."""
    classes = tmp_path_factory.mktemp("classes")
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, SAMPLES / "NativeLeak.java")
    return ["java", "-Xmx32m", "-XX:+UseSerialGC", "-Xbatch", "-cp", classes]


@pytest.fixture
def watch(tmp_path, spawn):
    """Gives the largest site of a command, and all that was said of it."""
    maps = []

    def to_its_end(*command, meanwhile=lambda pid: None):
        collector = spawn(ACCOUNTD, "run", "-q", "--audit", "off", "--sample", "16K", "--interval",
                          "100ms", "--jsonl", "jsonl", "--summary", "summary", "--", *command,
                          cwd=tmp_path)
        pid = int(collector.stdout.readline())
        maps.append(pathlib.Path(f"/tmp/perf-{pid}.map"))
        wait_for(lambda: readings(tmp_path / "jsonl"), "a reading")
        meanwhile(pid)
        collector.communicate("")
        process = processes(tmp_path / "summary")[0]
        return process["sites"][0], str(process["warnings"])

    yield to_its_end
    for path in maps:
        path.unlink(missing_ok=True)


def test_java_methods(watch, java):
    site, warnings = watch(*java, "-XX:+PreserveFramePointer", "NativeLeak",
                           meanwhile=lambda pid: run("jcmd", pid, "Compiler.perfmap"))
    names = [frame["function"] for frame in site["frames"]]
    assert site["title"] == "NativeLeak.openBuffer" and site["live_bytes"] > LEAKED / 2
    assert (names.index("Unsafe_AllocateMemory0") < names.index(site["title"])
            < names.index("JavaMain"))
    assert "perfmap" not in warnings


def test_java_with_no_flags_is_one_site_and_says_which_to_give(watch, java):
    site, warnings = watch(*java, "NativeLeak")
    assert site["title"] == "Unsafe_AllocateMemory0 (libjvm.so)" and site["live_bytes"] > LEAKED / 2
    assert "-XX:+PreserveFramePointer" in warnings and "Compiler.perfmap" in warnings


@pytest.mark.parametrize("tiers", [[], ["--no-opt", "--no-sparkplug"]], ids=["all", "interpreted"])
def test_javascript_functions(watch, tiers):
    site, warnings = watch("node", *NODE_FLAGS, *tiers, SAMPLES / "leak.js")
    assert site["title"] == "keepBuffer (leak.js)" and site["live_bytes"] > LEAKED / 2
    assert "handleRequest" in [frame["function"] for frame in site["frames"]]
    assert NODE_FLAGS[0] not in warnings


@pytest.mark.parametrize("flags", [[], [NODE_FLAGS[0], "--no-opt", "--no-sparkplug"]],
                         ids=["none", "half"])
def test_javascript_without_the_flags_says_which_to_give(watch, flags):
    _, warnings = watch("node", *flags, SAMPLES / "leak.js")
    assert " ".join(NODE_FLAGS) in warnings
