"""Call sites point the right way: at a peak, under a cycle, and for memory that is not resident."""

import json
import os
import re
import shutil
import time

import pytest

from harness import ACCOUNTD, KIB, MIB, accountd, processes, program, run, wait_for

SHAPES = program("sites/shapes")
RUN = ["run", "--audit", "off", "--sample", 1]
UNSEEN = [*RUN, "--interval", "1h"]  # no reading falls within the program's life


def by_function(sites):
    return {site["title"].split()[0]: site for site in sites or []}


def reported(recording, *options):
    """The first process of a recording, or nothing while there is none."""
    done = accountd("report", recording, "--summary", "-", *options, status=None)
    return json.loads(done.stdout)["processes"][0] if done.returncode == 0 else {}


@pytest.fixture
def stepping(spawn, tmp_path):
    """Runs a scene, and at each pause waits until a recorded profile shows the expected figure."""
    def watch(scene, function, field, expectations):
        collector = spawn(ACCOUNTD, *RUN, "-q", "--record", tmp_path / "r.db", "--", SHAPES, scene)

        def sites():
            return by_function(reported(tmp_path / "r.db").get("sites"))

        def showing(expected):
            found = sites()
            return found.get(function, {}).get(field) == expected and found

        for expected in expectations:
            assert collector.stdout.readline() == "ready\n"
            yield wait_for(lambda want=expected: showing(want), f"{field} to be {expected}")
            print(file=collector.stdin, flush=True)
        assert collector.wait() == 0
    return watch


def test_a_program_that_frees_everything_is_shown_at_its_peak(tmp_path):
    shown = accountd(*UNSEEN, "--summary", tmp_path / "s.json", "--", SHAPES, "drain").stderr
    assert re.search(r"Call sites at the peak.*\n.*SITE\n +16.0 MiB +exact .* batch_item", shown)
    assert " 0 B " not in shown.split("CALL SITE")[1]
    process = processes(tmp_path / "s.json")[0]
    assert by_function(process["sites"])["batch_item"]["live_bytes"] == 0
    peak = by_function(process["peak_sites"])["batch_item"]
    assert (peak["live_bytes"], peak["live_blocks"], peak["error_bytes"]) == (16 * MIB, 64, 0)


def test_the_last_line_of_jsonl_has_the_sites_at_the_peak():
    lines = accountd(*UNSEEN, "-q", "--jsonl", "-", "--", SHAPES, "drain").stdout.splitlines()
    peak = by_function(json.loads(lines[-1])["peak_sites"])
    assert peak["batch_item"]["live_bytes"] == 16 * MIB


def test_a_spike_between_readings_has_its_site_and_is_recorded(tmp_path):
    recording = tmp_path / "r.db"
    accountd(*UNSEEN, "-q", "--summary", tmp_path / "s.json", "--record", recording, "--", SHAPES,
             "spike")
    process = processes(tmp_path / "s.json")[0]
    peak = by_function(process["peak_sites"])
    assert [peak[name]["live_bytes"] for name in ("report", "settings", "batch_item")] == [
        40 * MIB, 2 * MIB, 0]
    if process["peak_sites_inferred"]:
        # As far as the shim's figures tell, the batch might still have been live.
        assert (peak["report"]["error_bytes"], peak["report"]["age_s"]) == (MIB, None)
    assert 0 < process["peak_sites_time_s"] < process["time_s"]
    assert reported(recording)["peak_sites"] == process["peak_sites"]
    assert reported(recording, "--at", "peak")["sites"] == process["peak_sites"]
    assert reported(recording, "--at", "end")["sites"] == process["sites"]
    assert f";report {40 * MIB}\n" in accountd("export", recording, "-f", "folded", "--at",
                                               "peak").stdout
    at_peak, at_end = accountd("report", recording).stdout.split("Call sites at the end")
    assert " report (" in at_peak and " report (" not in at_end and " settings (" in at_end


def test_the_upswing_of_a_cycle_is_no_growth(stepping, tmp_path):
    rounds = [count * 4 * MIB for count in (1, 2, 3, 4)]
    *_, last = stepping("cycle", "batch_item", "live_bytes", rounds)
    if last["batch_item"]["net_change_bytes"] < 16 * MIB:  # else it is since the program's start
        assert last["batch_item"]["net_change_bytes"] > last["leaked_item"]["growth_bytes"]
        assert last["batch_item"]["growth_bytes"] == 0
    assert 16 * KIB <= last["leaked_item"]["growth_bytes"] <= 80 * KIB


def test_the_end_of_a_burst_long_ago_is_no_growth(spawn, tmp_path):
    """No profile is taken while the program is idle, so growth is from the burst's last one."""
    recording, stacks = tmp_path / "r.db", 50
    collector = spawn(ACCOUNTD, *RUN, "-q", "--interval", "20ms", "--record", recording, "--",
                      program("sites/forest"), stacks)

    def profiled(blocks):
        process = reported(recording)
        return sum(site["live_blocks"] for site in process.get("sites") or []) >= blocks and process

    def wait_until(time_s):
        wait_for(lambda: reported(recording).get("time_s", 0) > time_s, "time to pass", timeout=120)

    wait_until(1.5)
    for count in 2, 3:
        print(file=collector.stdin, flush=True)
        time.sleep(0.1)  # enough for a profile between the two, on an idle machine
    wait_until(2 * wait_for(lambda: profiled(count * stacks), "the last profile")["time_s"])
    collector.stdin.close()
    assert collector.wait() == 0
    assert {site["growth_bytes"] for site in reported(recording)["sites"]} == {0}


def test_a_recording_gives_the_sites_of_any_moment(stepping, tmp_path):
    times = [reported(tmp_path / "r.db")["time_s"] for _ in
             stepping("cycle", "batch_item", "live_bytes", [n * 4 * MIB for n in (1, 2, 3, 4)])]
    for count, time_s in enumerate(times, 1):
        sites = by_function(reported(tmp_path / "r.db", "--at", f"{time_s + 0.001:.3f}s")["sites"])
        assert sites["batch_item"]["live_bytes"] == count * 4 * MIB
    shown = accountd("report", tmp_path / "r.db", "--at", f"{times[0] + 0.001:.3f}s").stdout
    assert re.search(r"Call sites at .*\n.*CALL SITE\n +4.00 MiB ", shown)
    assert "a time such as" in accountd("report", tmp_path / "r.db", "--at", "noon",
                                        status=2).stderr


def test_resident_bytes_follow_the_pages_that_are_touched(stepping, tmp_path):
    """The margin is a huge page at each end."""
    touched = [pytest.approx(size, abs=4 * MIB) for size in (0, 30 * MIB)]
    for sites in stepping("touch", "reserved", "resident_bytes", touched):
        assert sites["reserved"]["live_bytes"] == 100 * MIB
    assert sites["settings"]["resident_bytes"] == 2 * MIB
    ended = reported(tmp_path / "r.db")
    assert by_function(ended["sites"])["reserved"]["resident_bytes"] == touched[1]
    assert ended["sites_resident_age_ms"] >= 0
    assert "RESIDENT was last measured" in accountd("report", tmp_path / "r.db").stdout


def test_a_reloaded_plug_in_is_one_site(tmp_path):
    accountd(*RUN, "-q", "--summary", tmp_path / "s.json", "--", SHAPES, "reload",
             program("sites/plugin.so"))
    sites = processes(tmp_path / "s.json")[0]["sites"]
    assert sites[0]["title"].startswith("plugin_start (plugin.c:")
    assert (sites[0]["live_bytes"], sites[0]["live_blocks"]) == (34 * MIB, 34)


def test_stacks_are_printed_whole(tmp_path):
    command = ["--", program("sites/callers"), "request"]
    empty = tmp_path / "empty.db"
    accountd(*RUN, "-q", "--record", empty, "--", SHAPES)
    for argv, status in [([*RUN, "--record", tmp_path / "r.db", "--overwrite", *command], 0),
                         (["report", tmp_path / "r.db"], 0),
                         (["diff", empty, tmp_path / "r.db"], 0),
                         (["gate", "--max-live", 0, *command], 1)]:
        for option, count in ([], 0), (["--stacks", 1], 1):
            done = accountd(argv[0], *option, *argv[1:], status=status)
            whole = r"xmalloc .*\n +make_header .*\n +parse_request .*\n +main .*\n(.*\n)+? +_start"
            assert len(re.findall(whole, done.stdout + done.stderr)) == count
            assert "strdup" not in done.stdout + done.stderr


def test_columns_sets_the_width_and_cuts_no_name(tmp_path):
    name = "a_program_whose_name_is_" + "very_" * 20 + "long"
    shutil.copy(program("sites/callers"), tmp_path / name)
    run("strip", tmp_path / name)
    command = [*RUN, "--", tmp_path / name, "request"]
    assert re.search(rf"exact .* {name}\+0x", accountd(*command).stderr)
    narrow = accountd(*command, env={**os.environ, "COLUMNS": "60"}).stderr
    table = narrow[narrow.index("LIVE"):]
    assert max(map(len, table.splitlines())) <= 60 and name in re.sub(r"\s", "", table)
