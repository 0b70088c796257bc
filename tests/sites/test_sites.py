"""Call sites as `run` and `--pid` report them, against the source and addr2line."""

import json
import os
import pathlib
import shutil

import pytest

from harness import (ACCOUNTD, GIB, KIB, MIB, SHIM, accountd, needs_root, preloading, processes,
                     program, run, wait_for)

CALLERS = program("sites/callers")
SOURCE = (pathlib.Path(__file__).parent / "programs/callers.c").read_text().splitlines()


def line_of(comment):
    return next(n for n, line in enumerate(SOURCE, 1) if line.endswith(f"/* {comment} */"))


@pytest.fixture
def sites_of(tmp_path):
    def watch(*command, options=("--sample", 1), **more):
        summary = tmp_path / "summary.json"
        accountd("run", "-q", "--audit", "off", "--summary", summary, *options, "--", *command,
                 **more)
        return processes(summary)[0]["sites"]
    return watch


def titled(sites, name):
    (site,) = (site for site in sites if site["title"].startswith(name))
    return site


def places(site):
    return [(frame["function"], frame["line"], frame["inlined"]) for frame in site["frames"][1:4]]


REQUEST = [("make_header", line_of("header"), True), ("parse_request", line_of("request"), False),
           ("main", line_of("main"), False)]


@pytest.mark.parametrize("build", ["callers", "callers_clang"])
def test_lines_inlined_frames_and_wrappers(sites_of, build):
    header, copy = sites_of(program(f"sites/{build}"), "request")
    assert (header["live_bytes"], header["live_blocks"], header["error_bytes"]) == (3000, 1, 0)
    assert places(header) == REQUEST
    assert header["frames"][0]["function"] == "xmalloc"
    assert header["title"] == f"make_header (callers.c:{line_of('header')})"
    assert pathlib.Path(header["frames"][0]["file"]).read_text().splitlines() == SOURCE
    assert copy["title"] == f"parse_request (callers.c:{line_of('copy')})"


def test_sites_survive_a_kill(sites_of, allocator):
    sites = sites_of(CALLERS, "killed", status=137, env=preloading(allocator))
    assert places(titled(sites, "make_header")) == REQUEST


def test_a_stripped_file_gives_what_addr2line_needs(sites_of, tmp_path):
    run("strip", "-o", tmp_path / "stripped", CALLERS)
    site = sites_of(tmp_path / "stripped", "request")[0]
    frame = site["frames"][1]
    assert (frame["function"], frame["line"]) == (None, None)
    assert frame["module"] == str(tmp_path / "stripped")
    assert f"Build ID: {frame['build_id']}" in run("readelf", "-n", CALLERS).stdout
    assert site["title"] == f"stripped+{site['frames'][0]['offset']:#x}"
    named = run("addr2line", "-e", CALLERS, hex(frame["offset"])).stdout
    assert f"callers.c:{line_of('header')}" in named


def split(folder):
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", CALLERS, folder / "it.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/it.debug", CALLERS, folder / "it")
    return folder / "it"


def test_a_separate_debug_file(sites_of, tmp_path):
    assert places(sites_of(split(tmp_path), "request")[0]) == REQUEST


@pytest.mark.parametrize("impostor", ["another build", "fifo"])
def test_the_wrong_debug_file_is_not_used(sites_of, tmp_path, impostor):
    stripped = split(tmp_path)
    (tmp_path / "it.debug").unlink()
    if impostor == "fifo":
        os.mkfifo(tmp_path / "it.debug")
    else:
        shutil.copy(program("sites/callers_clang"), tmp_path / "it.debug")
    assert sites_of(stripped, "request")[0]["frames"][0]["function"] is None


def test_debug_entries_that_dwz_has_shared(sites_of, tmp_path):
    for name in "one", "two":
        shutil.copy(CALLERS, tmp_path / name)
    run("dwz", "-m", "shared.debug", "one", "two", cwd=tmp_path)
    assert places(sites_of(tmp_path / "one", "request")[0]) == REQUEST
    (tmp_path / "shared.debug").unlink()
    os.mkfifo(tmp_path / "shared.debug")
    assert sites_of(tmp_path / "one", "request")[0]["title"] == "parse_request (one)"


def holds(process, path):
    """Through ls, which goes on past a descriptor that closes meanwhile."""
    listing = run("ls", "-l", f"/proc/{process.pid}/fd", status=None).stdout
    return f"-> {path.resolve()}\n" in listing


def test_a_library_loaded_later_and_then_deleted(spawn, tmp_path):
    plugin = pathlib.Path(shutil.copy(program("sites/plugin.so"), tmp_path))
    collector = spawn(ACCOUNTD, "run", "-q", "--audit", "off", "--sample", 1, "--summary",
                      tmp_path / "s.json", "--", CALLERS, "plugin", plugin)
    assert collector.stdout.readline() == "ready\n"
    wait_for(lambda: holds(collector, plugin), "the collector to open the library")
    plugin.unlink()
    collector.communicate("\n")
    site = processes(tmp_path / "s.json")[0]["sites"][0]
    assert site["title"].startswith("plugin_start (plugin.c:")


def test_a_replaced_library_is_never_misnamed(spawn, tmp_path):
    plugin = pathlib.Path(shutil.copy(program("sites/plugin.so"), tmp_path))
    target = spawn(CALLERS, "plugin", plugin, env=preloading(SHIM, ACCOUNTD_SAMPLE="1"))
    assert target.stdout.readline() == "ready\n"
    plugin.unlink()
    shutil.copy(CALLERS, plugin)
    done = accountd("--pid", target.pid, "-q", "--audit", "off", "--duration", "100ms",
                    "--summary", "-")
    title = json.loads(done.stdout)["processes"][0]["sites"][0]["title"]
    assert title.startswith("plugin_start" if os.geteuid() == 0 else "plugin.so+0x")


def test_sampled_figures_lie_within_their_error(sites_of):
    sites = sites_of(CALLERS, "mix", 500_000, options=("--sample", "64K"))
    for name, truth in ("small_blocks", 50_000_000), ("large_blocks", 6400 * KIB):
        site = titled(sites, name)
        assert abs(site["live_bytes"] - truth) < 5 * site["error_bytes"] < truth / 2
    assert titled(sites, "temporaries")["allocated_bytes"] == pytest.approx(1000 * MIB, rel=0.01)
    assert titled(sites, "temporaries")["live_bytes"] == 0


@needs_root
def test_growth_and_age_tell_a_leak_from_a_larger_steady_site(spawn, tmp_path):
    target = spawn(CALLERS, "growing", 30, env=preloading(SHIM, ACCOUNTD_SAMPLE="1"))
    assert target.stdout.readline() == "ready\n"
    collector = spawn(ACCOUNTD, "--pid", target.pid, "-q", "--audit", "off", "--summary",
                      tmp_path / "s.json", "--record", tmp_path / "r.db")
    wait_for(lambda: accountd("export", tmp_path / "r.db", "-f", "folded", status=None).stdout,
             "the first survey")
    target.communicate("\n")
    assert collector.wait() == 0
    steady, growing = processes(tmp_path / "s.json")[0]["sites"]
    assert steady["title"].startswith("large_blocks") and steady["growth_bytes"] == 0
    assert 0 < growing["growth_bytes"] <= growing["live_bytes"] == 3_000_000
    assert 0 < growing["age_s"] < steady["age_s"]


def test_sites_too_small_to_list_are_summed(sites_of):
    sites = sites_of(CALLERS, "branches", 4096)
    assert len(sites) < 3000 and sites[0]["kind"] == "other"
    assert sum(site["live_bytes"] for site in sites) == 4096 * 64


def test_giant_and_failed_allocations(sites_of):
    sites = sites_of(CALLERS, "notable", options=())
    giant = titled(sites, "giant")
    assert (giant["kind"], giant["allocated_bytes"]) == ("giant", GIB)
    assert titled(sites, "hopeless")["kind"] == "failed"


def test_a_request_past_what_the_page_counts_is_a_lower_bound():
    shown = accountd("run", "--audit", "off", "--", CALLERS, "notable").stderr
    assert "Giant allocations, 1.00 GiB in all" in shown
    assert "Failed allocations, at least 64.0 PiB in all" in shown


def test_the_closing_summary_lists_each_order():
    shown = accountd("run", "--audit", "off", "--", CALLERS, "mix", 100_000).stderr
    assert "CALL SITE" in shown and "±" in shown
    by_live, by_allocated = shown.split("by total allocated")
    assert "small_blocks" in by_live and "temporaries" in by_allocated


def test_titles_need_no_names_from_the_c_library():
    shown = accountd("run", "--audit", "off", "--sample", 1, "--", CALLERS, "request").stderr
    assert f"  make_header (callers.c:{line_of('header')}) < parse_request < main\n" in shown
    assert f"  parse_request (callers.c:{line_of('copy')}) < main\n" in shown


def test_a_summary_names_the_c_librarys_frames_too(sites_of):
    copy = titled(sites_of(CALLERS, "request"), "parse_request")
    assert "strdup" in copy["frames"][0]["function"]
