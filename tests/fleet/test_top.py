"""`accountd top`, for scripts and in a real terminal."""

import json
import os
import re
import shlex
import subprocess

import pytest

from collector.holding import HOLDER, ready, tell
from groups.trees import children, rollup_bytes
from harness import (ACCOUNTD, AS_NOBODY, MIB, SHIM, accountd, only_child, processes, program,
                     readings, run, wait_for)

CONTAINER = "0123456789ab" + "c" * 52
COLOUR = re.compile(r"\x1b\[(\d+;)*[34][0-7][;m]")


def once(island, *options):
    """The rows of --once, by name."""
    heading, *lines = island.run(ACCOUNTD, "top", "--once", "--bytes", *options).stdout.splitlines()
    rows = [dict(zip(heading.split(), line.split())) for line in lines]
    return {row["NAME"]: row for row in rows}


class Tmux:
    """A tmux server of the test's own, with top in its only pane."""

    def __init__(self, island, socket):
        self.island = island
        self.argv = ["tmux", "-u", "-f", "/dev/null", "-S", socket]

    def start(self, *options, columns=100, lines=30, prefix=()):
        top = shlex.join(map(str, [*prefix, ACCOUNTD, "top", "--interval", "100ms", *options]))
        script = f'trap : INT; was=$(stty -g); {top}; echo "status $?"; ' \
                 '[ "$was" = "$(stty -g)" ] && echo restored; exec cat'
        self.island.run(*self.argv, "new-session", "-d", "-x", columns, "-y", lines, "sh", "-c",
                        script)

    def text(self, *options):
        """With a space after each line, so that a word can be sought between spaces."""
        return run(*self.argv, "capture-pane", "-p", *options).stdout.replace("\n", " \n")

    def press(self, *keys):
        run(*self.argv, "send-keys", *keys)

    def resize(self, columns, lines):
        run(*self.argv, "resize-window", "-x", columns, "-y", lines)

    def expect(self, pattern, without=r"(?!)"):
        try:
            wait_for(lambda: re.search(pattern, text := self.text(), re.S) and
                     not re.search(without, text), pattern)
        except AssertionError:
            print(self.text())
            raise


@pytest.fixture
def tmux(island):
    return Tmux(island, island.folder / "tmux")


@pytest.fixture
def trio(island):
    """By RSS they rank wide, big, small; by balance, big and small alone."""
    holders = (island.holder("big", 40 * MIB), island.holder("small", 20 * MIB),
               island.holder("wide", 60 * MIB, shim=None))
    holders[0].tell("pool", 8 * MIB, "buffers")
    island.place(holders[0], f"/system.slice/docker-{CONTAINER}.scope")
    island.place(holders[1], f"/system.slice/docker-{CONTAINER}.scope/inner")
    island.place(holders[2], "/system.slice/wide.service")
    return holders


def test_once_lists_every_process(island, trio):
    rows = once(island)
    assert list(rows)[:3] == ["wide", "big", "small"] and set(rows) > {"bash", "accountd"}
    big, wide = rows["big"], rows["wide"]
    assert (big["PID"], big["SOURCE"], big["RESERVED"]) == (str(trio[0].pid), "shim", str(8 * MIB))
    assert int(big["BALANCE"]) - int(rows["small"]["BALANCE"]) == 20 * MIB
    assert int(big["GAP"]) == int(big["RSS"]) - int(big["BALANCE"])
    assert (wide["SOURCE"], wide["BALANCE"], wide["GAP"]) == ("proc", "-", "-")
    assert wide["CGROUP"] == "/system.slice/wide.service"


def test_once_sorts_filters_and_groups(island, trio):
    assert list(once(island, "--sort", "balance", "--reverse"))[:3] == ["small", "big", "wide"]
    assert list(once(island, "--sort", "name", "--measured")) == ["big", "small"]
    assert list(once(island, "--filter", "WIDE.serv")) == ["wide"]
    assert list(once(island, "--filter", trio[1].pid, "--measured")) == ["small"]
    rows = once(island, "--group", "container")
    assert list(rows)[list(rows).index(CONTAINER[:12]):][:3] == [CONTAINER[:12], "big", "small"]
    for column in "PSS", "BALANCE":
        assert int(rows[CONTAINER[:12]][column]) == \
            int(rows["big"][column]) + int(rows["small"][column])
    assert once(island, "--group", "cgroup")["/system.slice/wide.service"]["SOURCE"] == "0/1"


def test_a_tree_has_a_true_total_and_titles(island):
    parent = island.start(program("groups/family"), "idle", 5, 64)
    assert parent.stdout.readline() == "ready\n"
    outer = only_child(parent.pid)
    pids = [outer, *children(outer)]
    heading, *lines = island.run(ACCOUNTD, "top", "--once", "--bytes", "--group", "tree",
                                 "--filter", "family").stdout.splitlines()
    tree = dict(zip(heading.split(), lines[0].split()))

    assert (tree["PID"], tree["RSS"]) == ("-[6]", "-") and tree["NAME"].startswith("family[")
    assert int(tree["PSS"]) == pytest.approx(sum(rollup_bytes(pid, "Pss") for pid in pids),
                                             rel=0.03)
    assert sum("worker 3" in line for line in lines) == 1


def test_the_worker_that_leaks_leads_by_growth_with_no_shim(island):
    assert island.start(program("groups/family"), "leak", 20, 8).stdout.readline() == "ready\n"
    server = island.serve()
    metrics = server.until(lambda scrape: any(
        rate > 2 * MIB for _, rate in scrape.select("memory_growth_bytes_per_second",
                                                    comm="family")), "the leak")

    assert len([rate for _, rate in metrics.select("memory_growth_bytes_per_second", comm="family")
                if rate > 0]) == 1
    assert len({labels["tree"] for labels, _ in metrics.select("process_tree", comm="family")}) == 1
    assert "worker" not in metrics.text and "leak 20" not in metrics.text


def test_copies_on_write_show_as_growth_that_adds_up(island):
    assert island.start(program("groups/family"), "copy", 1, 400).stdout.readline() == "ready\n"

    def rates(scrape):
        return [rate for _, rate in scrape.select("memory_growth_bytes_per_second", comm="family")
                if rate > 0]

    metrics = island.serve().until(lambda scrape: len(rates(scrape)) == 2, "the copies", timeout=90)
    assert sum(rates(metrics)) < 12 * MIB  # it copies at most 10 MiB a second
    assert len(metrics.select("verdict", comm="family", verdict="non-heap-growth")) == 2


def test_once_waits_for_the_heap_of_a_chosen_process(island, trio):
    wide = once(island, "--cgroup", "/sys/fs/cgroup/system.slice/wide.service/")["wide"]
    assert wide["SOURCE"] in ("heap", "probes") and wide["BALANCE"][0] == "~"
    assert int(wide["BALANCE"][1:]) == pytest.approx(60 * MIB, rel=0.01)


def test_without_a_terminal_or_root(island, trio, public_dir):
    done = island.run(*AS_NOBODY, public_dir / "accountd", "top")
    assert re.search(r"proc +4\d\.\dM +- .* big", done.stdout) and "\x1b" not in done.stdout
    assert "without root" in done.stderr


def test_a_proc_of_another_namespace_is_refused(island):
    done = island.run("unshare", "--pid", "--fork", ACCOUNTD, "top", "--once", status=3)
    assert "not that of this pid namespace" in done.stderr


def test_a_recording_reports_the_whole_host(island, trio, tmp_path):
    island.run(ACCOUNTD, "top", "--record", tmp_path / "host.db", "--interval", "50ms",
               "--duration", "1s")
    accountd("report", tmp_path / "host.db", "--summary", tmp_path / "report.json")
    recorded = {entry["comm"]: entry for entry in processes(tmp_path / "report.json")}
    live = json.loads(island.run(ACCOUNTD, "top", "--summary", "-").stdout)["processes"]
    for entry in live:
        if entry["comm"] in ("big", "small", "wide"):
            assert recorded.pop(entry["comm"])["balance_bytes"] == entry["balance_bytes"]
    assert set(recorded) == {"bash", "accountd"}


def test_keys_sort_filter_and_group(island, trio, tmux):
    tmux.start()
    tmux.expect(r"2 measured.*PID.*VERDICT.* wide .* big .* small ")
    assert COLOUR.search(tmux.text("-e"))
    tmux.press("B")
    tmux.expect(r"by balance.* big .* small .* wide ")
    tmux.press("r")
    tmux.expect(r"reversed.* small .* big .* wide ")
    tmux.press("/", "smalx", "BSpace", "Enter")
    tmux.expect(r"filter 'smal': 1 shown.* small ", without=" big ")
    tmux.press("Escape")
    tmux.expect(" big ")
    tmux.press("M", "g", "g")
    tmux.expect(rf"-\[2\] [^\n]* {CONTAINER[:12]} [^\n]*\n[^\n]* big ")
    tmux.press("-")
    tmux.expect(r"\+\[2\]", without=" big ")
    tmux.press("g", "g", "a")
    tmux.expect(r"2 shown.* big ", without=" wide ")

    late = island.holder("late")
    tmux.expect(" late ")
    late.end()
    tmux.expect("2 shown", without=" late ")
    tmux.press("?")
    tmux.expect("sort by RSS")
    tmux.press("q", "q")
    tmux.expect("status 0 \nrestored", without="VERDICT")


def test_an_opened_process_shows_its_chart_ledger_pools_and_sites(trio, tmux):
    tmux.start(lines=70)
    tmux.expect(r" wide .* big ")
    tmux.press("Down", "Enter")
    tmux.expect(rf"big \(pid {trio[0].pid}\).*█ balance.*buffers: peak 8.00 MiB.*"
                r"live +40.0 MiB.*retained.*Call sites.*40.0 MiB[^\n]*hold_block")
    tmux.press("t")
    tmux.expect(r"Stack with 40.0 MiB live\s+hold_block \(holder.c:\d+\)\s+main")
    trio[0].end()
    tmux.expect(r"big \(pid \d+\) (exited|ended)")
    tmux.press("Escape")
    tmux.expect(r"PID.* small ", without=" big ")


def test_a_host_with_no_locale_gets_a_chart_in_ascii(trio, tmux):
    hide = 'mount -t tmpfs none /usr/lib/locale && exec "$@"'
    tmux.start(prefix=["unshare", "--mount", "sh", "-c", hide, "sh"])
    tmux.expect(r" wide .* big ")
    tmux.press("Down", "Enter")
    tmux.expect(r"0 B \|.*\. RSS  # balance")


def test_the_sites_of_an_injected_process_are_since_attach(island, tmux):
    holder = island.holder("late", 40 * MIB, shim=None)
    island.start(ACCOUNTD, "--pid", holder.pid, "--inject", "--quiet")
    wait_for(lambda: once(island)["late"]["SOURCE"] == "injected", "the injection")
    holder.tell("hold", 20 * MIB)
    tmux.start("--filter", "late", lines=70)
    tmux.expect(r"\^ net since attach.* injected .* \^20.0M")
    tmux.press("Enter")
    tmux.expect(r"Call sites since attach.*hold_block")


def test_a_chosen_process_with_no_shim_has_sites_from_probes(island, tmux):
    holder = island.holder("bare", 20 * MIB, shim=None)
    tmux.start("--match", "^bare$", "--filter", "bare", lines=70)
    tmux.expect(r" probes ")
    holder.tell("hold", 20 * MIB)
    tmux.press("Enter")
    tmux.expect(r"Call sites since attach.*20.0 MiB[^\n]*hold_block")


def test_opening_a_process_keeps_its_verdict(island, tmux):
    holder = island.holder("calm", 40 * MIB)
    log = island.folder / "jsonl"
    tmux.start("--filter", "calm", "--jsonl", log)

    def own():
        return [line for line in readings(log) if line["pid"] == holder.pid]

    wait_for(lambda: own() and own()[-1]["verdict"] == "steady", "a verdict")
    judged = len(own())
    tmux.press("Enter")
    tmux.expect(r"calm \(pid.*retained")
    tmux.press("Escape")
    tmux.expect("PID")
    closed = len(own())
    wait_for(lambda: len(own()) > closed + 3, "more readings")
    assert {line["verdict"] for line in own()[judged:]} == {"steady"}


def test_a_chosen_process_gives_each_mark_once(island):
    tell(ready(island.start("env", f"LD_PRELOAD={SHIM}", HOLDER)), "mark early")
    done = island.run(ACCOUNTD, "top", "--once", "--match", "^holder$", "--audit", "off",
                      "--jsonl", "-")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [mark["label"] for line in lines for mark in line["marks"]] == ["early"]


def test_any_size_and_any_name(island, tmux):
    island.holder("\x1b[2J漢字%s\udcff", 20 * MIB)
    tmux.start(columns=80, lines=24, prefix=["env", "NO_COLOR=1"])
    tmux.expect(r"GROWTH/s +VERDICT +NAME.*\?\[2J漢字%s\ufffd", without="CGROUP")
    assert "\x1b[7m" in tmux.text("-e") and not COLOUR.search(tmux.text("-e"))
    tmux.resize(150, 40)
    tmux.expect(r"SOURCE.*CGROUP([^\n]*\n){37}[^\n]*q quit")
    for size in (1, 1), (20, 3), (45, 10):
        tmux.resize(*size)
        tmux.press("Enter", "End", "PPage", "q", "End", "Home")
    tmux.expect(r"RSS BALANCE +NAME.*漢字", without="VERDICT")
    tmux.press("C-c")
    tmux.expect("status 0 \nrestored")


def test_it_ends_with_its_terminal(island):
    ours, theirs = os.openpty()
    top = subprocess.Popen([*map(str, island.enter), ACCOUNTD, "top"], stdin=theirs, stdout=theirs,
                           env={**os.environ, "TERM": "xterm"})
    assert os.read(ours, 100)
    os.close(theirs)
    os.close(ours)
    assert top.wait(30) == 0


def test_a_terminal_that_cannot_draw_is_refused(tmux):
    tmux.start(prefix=["env", "TERM=dumb"])
    tmux.expect("cannot draw on a terminal of type 'dumb'.*--once.*status 3 \nrestored")


def test_the_worst_problem_stands_above_the_list(island, tmux):
    island.holder("large", 60 * MIB)
    leaker = island.holder("leaker")
    leaker.tell("leak", 100_000)
    tmux.start()
    tmux.expect(rf"^accountd top: [^\n]*\nleaker \(pid {leaker.pid}\): heap-growth\. \w+.* PID ")
    tmux.press("/", "large", "Enter")
    tmux.expect("1 shown", without="heap-growth")
