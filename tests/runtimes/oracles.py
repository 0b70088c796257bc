"""Sets each runtime's regions against its own figures, for whichever release it is given."""

import json
import pathlib
import re

import pytest

from harness import KIB, accountd, preloading, program, run

SAMPLES = pathlib.Path(__file__).parent / "samples"
COLLECTORS = ["G1", "Serial", "Parallel"]


def start(spawn, *argv, **options):
    """Returns the child once it is ready, and what it printed."""
    child = spawn(*argv, **options)
    return child, json.loads(child.stdout.readline())


def read(pid):
    done = accountd("--pid", pid, "--duration", "1ms", "--audit", "off", "--summary", "-")
    return json.loads(done.stdout)["processes"][0]


def regions(entry):
    return {region["name"]: region for region in entry["ledger"]["regions"]}


def types(entry):
    return {content["type"]: content for content in entry["contents"]}


def assert_close(what, ours, theirs, tolerance=0.03):
    print(f"{what}: {ours} against {theirs} ({ours / theirs - 1:+.2%})")
    assert ours == pytest.approx(theirs, rel=tolerance), what


def assert_runtime(entry, name, version_text):
    runtime = entry["runtime"]
    assert (runtime["name"], runtime["reason"]) == (name, None)
    assert re.search(rf"(?<![\d.]){re.escape(runtime['version'])}(?![\d.])", version_text)


def java_argv(*arguments, options=(), java="java"):
    return [java, *options, "-cp", program("runtimes"), "Subject", *arguments]


def check_jvm(spawn, collector, java="java", jcmd="jcmd"):
    options = [f"-XX:+Use{collector}GC", "-Xms32m", "-Xmx400m", "-XX:NativeMemoryTracking=detail"]
    child, _ = start(spawn, *java_argv("hold", options=options, java=java))
    # The first command starts a thread and loads classes, so the figures are of the second.
    (commands := program("runtimes") / f"jcmd-{child.pid}").write_text(
        "VM.version\nVM.native_memory detail\n" * 2 + "GC.heap_info\n")
    said = run(jcmd, "-J-XX:TieredStopAtLevel=1", child.pid, "-f", commands).stdout
    commands.unlink()
    tracked = said.split("Native Memory Tracking:")[-1]
    entry = read(child.pid)
    found = regions(entry)

    def kib(pattern):
        return [int(number) * KIB for number in re.findall(pattern, tracked)]

    def committed(*kinds):
        return sum(sum(kib(rf"- +{kind} \([^-]*?\(mmap: reserved=\d+KB, committed=(\d+)KB"))
                   for kind in kinds)

    assert_runtime(entry, "jvm", said)
    heap = found["java-heap"]
    assert_close("committed", heap["mapped_bytes"], committed("Java Heap"))
    assert_close("maximum", heap["limit_bytes"], kib(r"Java Heap \(reserved=(\d+)KB")[0])
    assert_close("used", heap["used_bytes"], sum(kib(r"total .*used (\d+)K")))
    assert_close("class data", found["class-data"]["mapped_bytes"], committed("Class", "Metaspace"))
    assert_close("code cache", found["code-cache"]["mapped_bytes"], committed("Code"))
    assert_close("stacks", found["thread-stacks"]["mapped_bytes"],
                 kib(r"stack: reserved=(\d+)KB")[0])
    assert entry["runtime"]["heap_limit_bytes"] == heap["limit_bytes"]


def check_cpython(spawn, folder, python="/usr/bin/python3"):
    with open(folder / "stats", "w") as stats:
        child, _ = start(spawn, python, SAMPLES / "subject.py", "hold", stderr=stats)
    said = (folder / "stats").read_text().replace(",", "")
    entry = read(child.pid)
    heap = regions(entry)["python-heap"]

    def stat(label):
        return int(re.search(rf"{label} += +(\d+)", said)[1])

    assert_runtime(entry, "cpython", run(python, "-V").stdout)
    assert_close("arenas", heap["mapped_bytes"], stat("bytes/arena"))
    assert_close("in use", heap["used_bytes"], stat("bytes in allocated blocks"))
    assert_close("sessions", types(entry)["Session"]["blocks"], 200000, 0.1)
    assert_close("points", types(entry)["Point"]["blocks"], 400000, 0.1)
    assert "secret" not in json.dumps(entry)


def build_go(folder, go="go"):
    run(go, "build", "-ldflags=-s -w", "-o", folder / "subject", SAMPLES / "subject.go",
        env=preloading(CGO_ENABLED="0", HOME=str(pathlib.Path.home())), timeout=600)
    return folder / "subject"


def check_go(spawn, binary, go="go"):
    child, stats = start(spawn, binary)
    entry = read(child.pid)
    heap = regions(entry)["go-heap"]
    assert_runtime(entry, "go", run(go, "version").stdout)
    assert_close("arenas", heap["mapped_bytes"], stats["HeapSys"] + stats["StackSys"])
    assert_close("in use", heap["used_bytes"], stats["HeapAlloc"])


def node_argv(*arguments, node="node"):
    return [node, "--expose-gc", SAMPLES / "subject.js", *arguments]


def check_node(spawn, node="node"):
    child, usage = start(spawn, *node_argv(node=node))
    entry = read(child.pid)
    heap = regions(entry)["v8-heap"]
    assert_runtime(entry, "node", run(node, "-v").stdout)
    assert_close("committed", heap["mapped_bytes"], usage["heapTotal"])
    assert_close("in use", heap["used_bytes"], usage["heapUsed"])
