"""What the shim adds to a process: memory, code, and time to start or fork."""

import functools
import subprocess

from measure import KIB, MIB, Effort, Figures, Report, Sample, interleave, percent_over
from setups import (ALLOCATORS, BARE, LIGHT, PROGRAMS, RUN, SHIM, SHIM_LIBRARY, Setup, proc_bytes,
                    rss_bytes, under)

# fill takes 0 for random sizes.
BLOCK_SIZES = {"16 B": 16, "24 B": 24, "32 B": 32, "48 B": 48, "128 B": 128, "8-512 B": 0,
               "4 KiB": 4 * KIB, "64 KiB": 64 * KIB}

# Where libraries land moves their resident pages by a tenth of a MiB, which matters for these.
ROUNDS = {"16 B": 5, "8-512 B": 11}


def _fill_once(heap_bytes: int, size: int, allocator: str, setup: Setup) -> Figures:
    figures: Figures = {}
    with under(setup, allocator, [PROGRAMS / "fill", heap_bytes, size]) as child:
        for stage in "full", "thinned", "trimmed":
            child.expect(stage)
            figures[stage] = rss_bytes(child.pid)
            if stage == "trimmed":
                figures["writable"] = sum(proc_bytes(child.pid, "smaps_rollup", field)
                                          for field in ("Anonymous", "Pss_Shmem"))
            child.resume()
    return figures


def _full_once(heap_bytes: int, size: int, allocator: str, setup: Setup) -> Figures:
    with under(setup, allocator, [PROGRAMS / "fill", heap_bytes, size]) as child:
        child.expect("full")
        return {"full": rss_bytes(child.pid)}


def rss_light(effort: Effort, report: Report) -> None:
    """the RSS that light mode adds, by the size of the heap and of its blocks"""
    rows = []
    for allocator in ALLOCATORS:
        beyond = []
        for heap_mib, title in (1, "8-512 B"), (256, "16 B"), (256, "8-512 B"), (256, "64 KiB"):
            fill = functools.partial(_full_once, heap_mib * MIB, BLOCK_SIZES[title], allocator)
            results = interleave([BARE, LIGHT], fill, effort.rounds(3))
            bare, light = (results[setup]["full"] * (1 / MIB) for setup in (BARE, LIGHT))
            beyond.append(light - bare * 1.005)
            rows.append([f"{heap_mib} MiB of {title}", allocator, bare.show(" MiB"),
                         (light - bare).show(" MiB", 2)])
        report.at_most(f"Added RSS beyond 0.5%, light mode, {allocator}", 1,
                       max(beyond, key=lambda sample: sample.median), " MiB", 2)
    report.table("RSS in light mode", ["Heap", "Allocator", "Bare", "Added"], rows)


def rss(effort: Effort, report: Report) -> None:
    """the RSS that exact mode adds by block size, and what is left of it after a trim"""
    heap_bytes = 256 * MIB  # never less, or the shim's fixed part would weigh more
    titles = ["16 B", "8-512 B"] if effort.quick else list(BLOCK_SIZES)
    rows = []
    for allocator in ALLOCATORS:
        kept: dict[str, Sample] = {}
        for title in titles:
            fill = functools.partial(_fill_once, heap_bytes, BLOCK_SIZES[title], allocator)
            results = interleave([BARE, SHIM], fill, effort.rounds(ROUNDS.get(title, 1)))
            bare, shim = results[BARE], results[SHIM]
            added, left = shim["full"] - bare["full"], shim["trimmed"] - bare["trimmed"]
            kept[title] = left / added * 100
            rows.append([title, allocator, *((sample * (1 / MIB)).show(" MiB")
                                             for sample in (bare["full"], added)),
                         percent_over(shim["full"], bare["full"]).show("%", 2),
                         *((sample * (1 / MIB)).show(" MiB", 2)
                           for sample in (left, shim["writable"] - bare["writable"]))])
        report.at_most(f"Own memory left after a trim, {allocator}, 8-512 B", 10, kept["8-512 B"],
                       "%")
    report.table(f"RSS of a heap of {heap_bytes // MIB} MiB, in exact mode",
                 ["Blocks", "Allocator", "Bare", "Added", "Share", "Added, once freed and trimmed",
                  "Of that, not code or constants"], rows)


def size(effort: Effort, report: Report) -> None:
    """the shim's code, as size(1) counts it"""
    table = subprocess.check_output(["size", SHIM_LIBRARY], text=True)
    text_bytes = int(table.splitlines()[1].split()[0])
    report.at_most("Shim code and constants", 96, Sample((text_bytes / KIB,)), " KiB")


def _spawn_once(how: str, count: int, allocator: str, setup: Setup) -> Figures:
    with under(setup, allocator, [PROGRAMS / "spawn", how, count]) as child:
        return child.figures()


def spawn(effort: Effort, report: Report) -> None:
    """the time that start-up and fork take"""
    setups = [BARE, LIGHT, SHIM, RUN]
    rows = []
    for title, how in ("Start-up", "exec"), ("Fork", "fork"):
        for allocator in ALLOCATORS:
            once = functools.partial(_spawn_once, how, effort.amount(100), allocator)
            results = interleave(setups, once, effort.rounds(5))
            bare = results[BARE]["us"]
            added = [results[setup]["us"] - bare for setup in setups[1:]]
            rows.append([title, allocator, *(sample.show(" µs", 0) for sample in (bare, *added))])
            report.at_most(f"{title} under `run`, added, {allocator}", 1000, added[-1], " µs", 0)
    report.table("Start-up and fork",
                 ["What", "Allocator", "Bare", *(f"{setup.name} adds" for setup in setups[1:])],
                 rows)
