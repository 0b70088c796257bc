"""Cgroups and OOM kills, in one guest for each version. cgroups.sh makes the situations."""

import json
import re
import sqlite3

import pytest

from harness import ACCOUNTD, MIB, ROOT, SHIM, accountd, program
from long.guest import boot

POD = "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0"


class Results:
    def __init__(self, folder, version):
        self.folder, self.version = folder, version

    def text(self, name):
        return (self.folder / name).read_text()

    def summary(self, name):
        return json.loads(self.text(f"{name}.json"))

    def group(self, name):
        return self.summary(name)["groups"][0]

    def charger(self, name):
        return next(entry for entry in self.summary(name)["processes"]
                    if entry["comm"] == "charger")

    def stat(self, name):
        pairs = map(str.split, self.text(f"{name}.stat").splitlines())
        return {key.removeprefix("total_"): int(value) for key, value in pairs}


@pytest.fixture(scope="module", params=[2, 1], ids=["v2", "v1"])
def guest(request, tmp_path_factory):
    script = f"version={request.param} pod={POD}\n{(ROOT / 'tests/long/cgroups.sh').read_text()}"
    out = boot(tmp_path_factory.mktemp("guest"), script, cgroup=request.param, icount=True,
               programs=[ACCOUNTD, SHIM, program("cgroup/charger"), "/usr/bin/setpriv"],
               modules=["brd rd_nr=2 rd_size=131072"])
    return Results(out, request.param)


def finding(entry, cause):
    return next(found for found in entry["findings"] if found["cause"] == cause)


def holders(group, row):
    return [holder["name"] for holder in group["holders"] if holder["row"] == row]


@pytest.mark.parametrize("name", ["each", "cache", "dentries", "tmpfs"])
def test_the_rows_are_the_kernel_s_charge(guest, name):
    group, stat = guest.group(name), guest.stat(name)
    rows = {row: size for row, size in group["ledger"].items() if size is not None}
    assert sum(rows.values()) == group["charged_bytes"]
    del rows["unattributed_bytes"]
    assert sum(rows.values()) == pytest.approx(stat["charge"], rel=0.02)
    assert group["working_set_bytes"] == pytest.approx(stat["charge"] - stat["inactive_file"],
                                                       abs=MIB)


def test_each_kind_of_memory_is_in_its_row(guest):
    group = guest.group("each")
    ledger = group["ledger"]
    assert (group["unit"], group["limit_bytes"]) == ("each.service", 256 * MIB)
    assert ledger["anon_bytes"] == pytest.approx(33 * MIB, abs=2 * MIB)
    assert ledger["lazy_free_bytes"] == pytest.approx(16 * MIB, abs=MIB)
    assert ledger["shmem_bytes"] == pytest.approx(12 * MIB, abs=MIB)
    assert (holders(group, "anon"), holders(group, "shmem")) == (["charger"],
                                                                 ["mappings of charger"])
    assert group["time_to_limit_s"] is None
    if guest.version == 2:
        assert ledger["kernel_stack_bytes"] == pytest.approx(101 * 16384, rel=0.2)
        assert ledger["socket_bytes"] > MIB
        assert group["pressure_some_percent"] == 0


@pytest.mark.parametrize("name", ["leak", "swap"])
def test_a_steady_leak_s_kill_is_foretold_from_halfway(guest, name):
    killed_s = guest.charger(name)["time_s"]
    readings = sqlite3.connect(guest.folder / f"{name}.db").execute(
        "SELECT time_s, time_to_limit_s, time_to_limit_error_s FROM group_readings "
        "WHERE time_s BETWEEN ? AND ?", [killed_s / 2, killed_s - 1]).fetchall()
    assert killed_s / 2 > 9 and len(readings) > 10
    for time_s, foretold_s, error_s in readings:
        # Nearer to the kill, rounding to whole seconds takes much of a fifth.
        if killed_s - time_s > 7:
            assert foretold_s == pytest.approx(killed_s - time_s, rel=0.2)
        assert abs(foretold_s - (killed_s - time_s)) <= error_s


def test_a_pod_s_time_is_that_of_its_container_and_returns_after_a_restart(guest):
    killed_s = next(entry["time_s"] for entry in guest.summary("sidecar")["processes"]
                    if entry["oom_killed"])
    readings = sqlite3.connect(guest.folder / "sidecar.db").execute(
        "SELECT time_s, time_to_limit_s FROM group_readings "
        "WHERE time_s BETWEEN ? AND ?", [killed_s / 2, killed_s - 1]).fetchall()
    assert len(readings) > 2
    for time_s, foretold_s in readings:
        assert foretold_s == pytest.approx(killed_s - time_s, abs=1.5)
    group = guest.group("sidecar")
    assert group["time_to_limit_s"] == pytest.approx(2 * killed_s - group["time_s"], abs=2)
    assert "the limit of 32.0 MiB that /roomy/sidecar has under it" in json.dumps(group["findings"])


def test_the_time_is_to_memory_high_where_that_comes_first(guest):
    group = guest.group("throttled")
    ceiling = "memory.high" if guest.version == 2 else "limit"  # v1 has no memory.high
    assert f"reaches its {ceiling} of 32.0 MiB in" in group["finding"]
    assert group["time_to_limit_s"] == pytest.approx(
        (32 * MIB - group["charged_bytes"]) / (4 * MIB), abs=1.5)


def test_of_processes_killed_together_the_largest_is_named_and_has_the_post_mortem(guest):
    culprit = int(guest.text("together.pid"))
    assert guest.group("together")["finding"].startswith(f"Process {culprit} (charger leak)")
    others = [entry for entry in guest.summary("together")["processes"]
              if entry["oom_killed"] and entry["pid"] != culprit]
    assert len(others) == (6 if guest.version == 2 else 0)  # v1 has no memory.oom.group
    for entry in others:
        assert f"together with the larger process {culprit}." in entry["finding"]
    assert f"charger (pid {culprit}) was OOM-killed after" in guest.text("together.txt")
    [recording] = (guest.folder / "together").iterdir()
    assert recording.name.endswith(f"-{culprit}.db")


def test_the_kill_is_named_with_its_limit_and_the_ledger_before_it(guest):
    group = guest.group("leak")
    assert (group["pod_uid"], group["container_id"]) == (POD, "3f4e8a1c92b7")
    assert (group["oom_kills"], group["verdict"]) == (1, "heap-growth")
    assert group["findings"][0]["cause"] == "oom-kill"
    assert re.search(f"OOM-killed at 96.0 MiB. That is the limit of the cgroup /pod{POD}\\.",
                     group["finding"])
    assert group["ledger"]["anon_bytes"] > 85 * MIB
    assert group["pss_bytes"] + group["pss_error_bytes"] > 85 * MIB
    assert guest.charger("leak")["oom_killed"] is True
    assert f"--pid {guest.charger('leak')['pid']}" not in guest.text("leak.txt")
    report = accountd("report", guest.folder / "leak.db").stdout
    assert "OOM-killed at 96.0 MiB" in report and "Cannot be reclaimed" in report


def test_a_user_with_no_privilege_is_warned_and_told_of_the_kill(guest):
    assert guest.charger("nobody")["oom_killed"] is True
    assert "OOM-killed at 96.0 MiB" in guest.charger("nobody")["finding"]
    assert "reaches the limit in" in guest.text("nobody.jsonl")


def test_a_spike_s_kill_names_the_call(guest):
    entry = guest.charger("spike")
    assert (entry["oom_killed"], entry["signal"]) == (True, 9)
    assert entry["finding"].startswith("OOM-killed at 200 MiB; load_export had asked for 300 MiB")
    assert entry["verdict"] != "steady"
    assert guest.group("spike")["oom_kills"] == 1
    assert "was OOM-killed after" in guest.text("spike.txt")


def test_a_kill_is_named_before_the_first_reading_too(guest):
    assert guest.charger("sudden")["oom_killed"] is True


def test_a_kill_in_a_cgroup_that_is_removed_at_once_is_not_denied(guest):
    assert guest.charger("removed")["oom_killed"] is (True if guest.version == 2 else None)


def test_a_kill_by_the_host_blames_no_limit(guest):
    assert guest.charger("host")["finding"].startswith("OOM-killed as the host")


@pytest.mark.parametrize("name", ["plain", "plain-traced"])
def test_a_plain_sigkill_just_after_a_neighbour_s_oom_kill_is_not_one(guest, name):
    entry = guest.charger(name)
    assert entry["oom_killed"] is False
    assert "OOM" not in json.dumps(entry)


def test_the_tracepoint_tells_two_deaths_at_one_moment_apart(guest):
    answers = {entry["pid"]: entry["oom_killed"] for entry in guest.summary("both")["processes"]}
    victim, bystander = map(int, guest.text("both.pids").split())
    assert answers == {victim: True, bystander: False}


def test_a_cgroup_full_of_clean_page_cache_raises_no_alarm(guest):
    group = guest.group("cache")
    assert group["charged_bytes"] > 0.95 * group["limit_bytes"]
    assert (group["verdict"], group["findings"][0]["cause"]) == ("steady", "page-cache")
    assert holders(group, "clean_cache")[0] == "/disk/large"
    database = sqlite3.connect(guest.folder / "cache.db")
    assert database.execute("SELECT max(time_to_limit_s), max(oom_kills) FROM group_readings"
                            ).fetchone() == (None, 0)
    assert "growth" not in guest.text("cache.txt").replace(" growth ", "")


def test_dentries_are_kernel_memory_and_no_leak(guest):
    group = guest.group("dentries")
    assert finding(group, "kernel-memory")["bytes"] > 16 * MIB
    assert (group["verdict"], group["time_to_limit_s"]) == ("steady", None)


def test_leaked_memfds_are_traced_to_their_descriptors(guest):
    group = guest.group("memfd")
    assert (group["verdict"], group["findings"][0]["cause"]) == ("non-heap-growth", "open-files")
    assert re.fullmatch(r"\d+ memfd descriptors \(frame\) of charger", holders(group, "shmem")[0])
    foretold_at_s, killed_s = map(float, guest.text("memfd.times").split())
    assert group["time_to_limit_s"] == pytest.approx(killed_s - foretold_at_s, rel=0.2)
    assert "Its cgroup is charged" in guest.text("memfd-pid.txt")
    assert "stop th" in guest.group("memfd-kill")["remedy"].lower()


def test_a_cgroup_with_no_process_still_has_its_files(guest):
    group = guest.group("tmpfs")
    assert (group["pids"], holders(group, "shmem")) == ([], ["/dev/shm/left-behind"])
    assert finding(group, "open-files")["bytes"] == pytest.approx(40 * MIB, rel=0.02)


def test_serve_counts_the_kill_and_leaves_a_post_mortem(guest):
    before, after = guest.text("before.prom"), guest.text("after.prom")
    labels = r'\{kind="cgroup",cgroup="/served.service",unit="served.service"[^}]*\}'
    assert re.search(f"accountd_group_oom_kills_total{labels} 0", before)
    assert re.search(f"accountd_group_time_to_limit_seconds{labels} \\d", before)
    assert re.search(f"accountd_group_oom_kills_total{labels} 1", after)
    fleet = "".join(file.read_text() for file in (ROOT / "user/fleet").iterdir())
    lacking = {name for name in re.findall(r"accountd_group_\w+", fleet) if name not in before}
    assert not lacking or guest.version == 1 and all("pressure" in name for name in lacking)

    [recording] = (guest.folder / "kills").iterdir()
    report = accountd("report", recording).stdout
    assert "OOM-killed at 48.0 MiB; remember_request had asked for" in report
    assert sqlite3.connect(recording).execute("SELECT count(*) FROM readings").fetchone()[0] > 5


def test_top_gives_a_cgroup_its_charge_and_limit(guest):
    titles, *rows = map(str.split, guest.text("top.txt").splitlines())
    row = dict(zip(titles, next(row for row in rows if row[-1] == "/served.service")))
    assert row["LIMIT"] == "48.0M" and 20 < float(row["CHARGED"].rstrip("M")) < 48


def test_what_a_killed_collector_wrote_is_enough(guest):
    summary = guest.summary("doomed")
    assert summary["complete"] is False
    entry = guest.charger("doomed")
    assert entry["verdict"] == "heap-growth"
    assert "remember_request" in json.dumps(entry["sites"][0])
    assert "reaches the limit in" in json.dumps(entry["warnings"])
    assert "reaches the limit in" in accountd("report", guest.folder / "doomed.db").stdout


def test_the_collector_takes_little_of_the_limit(guest):
    assert int(re.search(r"RssAnon:\s*(\d+)", guest.text("collector.txt"))[1]) < 5 * 1024


def test_a_cgroup_that_cannot_be_watched_is_refused_with_the_reason(guest):
    assert "keeps no memory account for the cgroup /\n" in guest.text("root.txt")
    assert "no cgroup that can be seen from here goes by 'nothing'" in guest.text("nothing.txt")
