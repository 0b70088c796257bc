"""The incidents, what is true of each, and how one is watched."""

import concurrent.futures
import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import time

from harness import ACCOUNTD, JEMALLOC, only_child, preloading, program, wait_for

LIBRARIES = {"glibc": None, "jemalloc": JEMALLOC, "prefixed": None,
             "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so"}
WAYS = ["shim", "outside", "light"]
# Readings are five a second. An answer counts once it has stood for so many.
RIGHT_FOR, HEALTHY_FOR = 5, 20
RATE = 192 * 1024 * 20


@dataclasses.dataclass
class Truth:
    cause: str
    verdict: str
    words: str = ""       # in the message
    remedy: str = ""      # in the remedy
    site: str = ""        # in the message, where there are call sites
    grows: bool = True
    measured: bool = True  # else the finding has no bytes and no rate
    bounded: bool = False
    beside: tuple = ()    # causes that must follow
    may_have: tuple = ()  # and those that are true as well, but may be too small to show
    allocators: tuple = ("glibc", "jemalloc")
    ways: tuple = tuple(WAYS)
    # The twin is the program's own fix, unless it is these settings.
    settings: dict = dataclasses.field(default_factory=dict)


def large(cause, verdict, words="", remedy="", **rest):
    return Truth(cause, verdict, words, remedy, grows=False, **rest)


HEAP, OTHER = "heap-growth", "non-heap-growth"
TRUTHS = {
    "leak": Truth(HEAP, HEAP, site="record_request"),
    "leak-under-batches": Truth(HEAP, HEAP, site="record_request"),
    "leak-beside-warm-up": Truth(HEAP, HEAP, site="record_request", beside=("mmap-growth",)),
    "leak-beside-vector": Truth(HEAP, HEAP, "The heap grew", site="record_request",
                                ways=("outside",)),
    "doubling": Truth(HEAP, HEAP, "keeps being enlarged", "Empty that buffer"),
    "filling": Truth(HEAP, HEAP, "allocated earlier", bounded=True),
    "burst": large("retention", "retention", "was freed"),
    "arenas": large("retention", "retention", remedy="MALLOC_ARENA_MAX", allocators=("glibc",),
                    settings={"MALLOC_ARENA_MAX": "1"}),
    "arena-tops": large("retention", "retention", remedy="MALLOC_MMAP_THRESHOLD_",
                        allocators=("glibc",), settings={"MALLOC_MMAP_THRESHOLD_": "131072"}),
    "thread-caches": large("thread-caches", "retention", "33 threads", "tcache:false",
                           allocators=("jemalloc",)),
    "scatter": large("fragmentation", "fragmentation", remedy="long-lived"),
    "mappings": Truth("mmap-growth", OTHER, remedy="munmap"),
    "shared": Truth("shared-memory", OTHER, "mappings", "munmap"),
    "own-pool": large("unexplained", "unknown", "I cannot explain", "its own"),
    "unjoined": Truth("thread-stacks", OTHER, "never joined", "pthread_join"),
    "threads": Truth("thread-stacks", OTHER, "are alive", "pool", may_have=(HEAP,)),
    "deep-stacks": large("thread-stacks", "steady", "11 stacks", "large buffers"),
    "files": Truth("mapped-files", OTHER, "incident", "munmap"),
    "libraries": Truth("mapped-files", OTHER, "plugin-*", "dlclose", may_have=(HEAP,)),
    "memfds": Truth("open-files", OTHER, "descriptors of the memfd 'frame'", "Close each"),
    "tmpfs": Truth("open-files", OTHER, "/dev/shm", "truncate"),
    "sockets": Truth("socket-buffers", OTHER, "sockets (unix)", "lose"),
    "page-tables": Truth("page-tables", OTHER, remedy="munmap"),
    "huge-pages": large("huge-pages", "retention", remedy="PR_SET_THP_DISABLE"),
    "lazy-free": large("lazy-free", "steady", "no leak", "MADV_DONTNEED"),
    "spike": large("spike", "steady", "spiked to", "smaller pieces", site="load_export"),
    "coroutines": large("unexplained", "unknown", "stacks of coroutines", "munmap the rest"),
    "jit": Truth("mmap-growth", OTHER, "JIT compiler", "Release what was compiled"),
    "pipes": Truth("kernel-memory", OTHER, "'pipe'", "Close each", measured=False),
    "copies": Truth("copy-on-write", OTHER, "since a fork", "Write less", bounded=True,
                    ways=("outside",)),
    "slow-peer": Truth(HEAP, HEAP, "peer that does not read", "for each connection"),
    "many-stacks": Truth(HEAP, HEAP, site="record_request"),
}
if os.geteuid() == 0:
    # Only root may lock so much.
    TRUTHS["locked-stacks"] = large("thread-stacks", "steady", "is locked", "MCL_ONFAULT",
                                    allocators=("glibc",))
    TRUTHS["locked-pool"] = large("unexplained", "unknown", "is locked", "MCL_ONFAULT",
                                  allocators=("glibc",))

# With these, jemalloc returns free pages at once, so that only the incident's own memory is left.
EAGER = {"MALLOC_CONF": "dirty_decay_ms:0"}
EAGER_INCIDENTS = {"thread-caches", "scatter", "doubling"}


class Watch:
    """A program and the accountd that watches it."""

    def __init__(self, folder, argv, env, way="outside", **options):
        self.children, self.readings, self.rest, self.log = [], [], "", None
        self.folder, self.argv, self.env, self.way, self.options = folder, argv, env, way, options
        folder.mkdir(parents=True, exist_ok=True)

    def start(self, *argv, **options):
        self.children.append(subprocess.Popen(
            [str(arg) for arg in argv], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            cwd=self.folder, start_new_session=True, **options))
        return self.children[-1]

    def __enter__(self):
        options = ["--quiet", "--interval", "200ms", "--jsonl", "log", "--summary", "summary",
                   "--audit", "off"]
        launcher = {"shim": [ACCOUNTD, "run", *options, "--"],
                    "light": [ACCOUNTD, "run", "--mode", "light", *options, "--"]}.get(self.way, [])
        self.program = self.start(*launcher, *self.argv, env=self.env, **self.options)
        self.pid = only_child(self.program.pid) if launcher else self.program.pid
        if self.way == "outside":
            self.start(ACCOUNTD, "--pid", self.pid, *options)
        return self

    def __exit__(self, *unused):
        for child in self.children:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.communicate()
        if self.log:
            self.log.close()

    def tell(self, line):
        print(line, file=self.program.stdin, flush=True)
        while self.program.stdout.readline() not in ("done\n", ""):
            pass

    def read(self):
        self.log = self.log or wait_for(self.open_log, "the log")
        *lines, self.rest = (self.rest + self.log.read()).split("\n")
        self.readings += [each for each in map(json.loads, lines) if "comm" in each]

    def open_log(self):
        return (self.folder / "log").exists() and (self.folder / "log").open()

    def until(self, holds, times=RIGHT_FOR, timeout=60):
        """The last of so many new readings in a row that hold, or the last one at the timeout."""
        deadline = time.monotonic() + timeout
        self.read()
        seen = len(self.readings)
        while time.monotonic() < deadline:
            time.sleep(0.2)
            self.read()
            if len(self.readings) >= seen + times and all(map(holds, self.readings[-times:])):
                break
        return self.readings[-1]


def incident(folder, name, allocator, way, *words, **variables):
    if allocator == "jemalloc" and name in EAGER_INCIDENTS:
        variables = {**EAGER, **variables}
    path = program("diagnosis/incident" + ("_prefixed" if allocator == "prefixed" else ""))
    env = preloading(LIBRARIES[allocator], PLUGIN=str(program("diagnosis/plugin.so")), **variables)
    return Watch(folder, [path, name, *words], env, way)


def causes(reading):
    return [finding["cause"] for finding in reading["findings"]]


def mistakes(truth, way, reading):
    """What is wrong with a reading of an incident."""
    found = causes(reading)
    if found[:1] != [truth.cause]:
        return [f"the causes are {found}"]
    first, rate = reading["findings"][0], reading["findings"][0]["growth_bytes_per_s"]
    # From outside, nothing says whether a block that is being filled was enlarged before.
    is_unsure = truth.bounded and truth.cause == HEAP and way == "outside"
    bounded = None if not truth.grows or is_unsure else truth.bounded
    checks = {
        "the verdict": reading["verdict"] == truth.verdict,
        "the released fields": (reading["finding"], reading["remedy"]) == (first["message"],
                                                                           first["remedy"]),
        "the message": truth.words in first["message"],
        "the site": way == "outside" or truth.site in first["message"],
        "the remedy": truth.remedy in (first["remedy"] or ""),
        "a circular remedy": way == "outside" or "accountd run" not in (first["remedy"] or ""),
        "the rate": (rate is None if not truth.measured else
                     0 < rate < 2 * RATE if truth.grows else rate == 0),
        "the bound": not truth.grows or first["bounded"] is bounded,
        "the other causes": set(truth.beside) <= set(found[1:]) <= {*truth.beside, *truth.may_have},
    }
    return [name for name, right in checks.items() if not right]


def is_healthy(reading):
    return reading["verdict"] == "steady" and not reading["findings"]


def try_case(folder, name, allocator, way, fixed):
    """Nothing if the diagnosis is right, else what is wrong with it."""
    truth = TRUTHS[name]
    words = [label([fixed])] if fixed and not truth.settings else []
    with incident(folder, name, allocator, way, *words,
                  **(truth.settings if fixed else {})) as watch:
        if fixed:
            last = watch.until(is_healthy, HEALTHY_FOR)
            wrong = [] if all(map(is_healthy, watch.readings[-HEALTHY_FOR:])) else ["not steady"]
        else:
            last = watch.until(lambda reading: not mistakes(truth, way, reading))
            wrong = mistakes(truth, way, last)
    return wrong and f"{wrong}: {last['finding']} {last['findings']}"


def side_by_side(function, folder, cases, width=24):
    """{case: a future of function(a folder of its own, *case)}, once all are done."""
    with concurrent.futures.ThreadPoolExecutor(width) as pool:
        return {case: pool.submit(function, folder / label(case), *case) for case in cases}


def label(case):
    return "-".join("fixed" if word is True else word for word in case if word)


def has_huge_pages():
    path = "/sys/kernel/mm/transparent_hugepage/enabled"
    return os.path.exists(path) and "[never]" not in open(path).read()


ALL_CASES = [(name, allocator, way, fixed) for name, truth in TRUTHS.items()
             for allocator in truth.allocators for way in truth.ways for fixed in (False, True)
             if name != "huge-pages" or has_huge_pages()]

# The incidents whose remedy offers a second way, which is applied too.
ALL_CASES += [(name, "glibc", "outside", "otherwise")
              for name in ("unjoined", "sockets", "page-tables", "huge-pages", "locked-stacks")
              if (name, "glibc", "outside", True) in ALL_CASES]


def quick_slice():
    """Each incident and its twin once, taking the allocators and the ways in turn."""
    for index, name in enumerate(TRUTHS):
        setups = [case for case in ALL_CASES if case[0] == name and case[3] != "otherwise"]
        start = 2 * index % max(len(setups), 1)
        yield from setups[start:start + 2]


QUICK_CASES = list(quick_slice())
