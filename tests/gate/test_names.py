"""Baselines know which program is which, and say truly what each stack gained."""

import json
import re
import shutil

import pytest

from gate.gating import FAILED, PASSED, UNMEASURED, corpus, first_culprit, gate, growing
from harness import ACCOUNTD, ROOT, program

CORPUS = program("gate/corpus")
CHECK = ["--baseline", "memory.json"]
UPDATE = [*CHECK, "--update-baseline"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_units(second):
    for unit in "ab":
        shutil.copy(CORPUS, f"inventory_service_unit_{unit}")
    return ["--", "sh", "-c", "./inventory_service_unit_a 1 0 big_heap; "
                              f"./inventory_service_unit_b 1000 0 {second}; true"]


def test_long_names_are_told_apart():
    gate(*UPDATE, *two_units("cache"), status=PASSED)
    report = gate(*CHECK, *two_units("cache leak_list"), status=FAILED)
    assert "inventory_service_unit_b (pid" in report and "leak_list" in first_culprit(report)
    gate(*CHECK, "--ignore", "inventory_service_unit_a", *two_units("leak_list"), status=FAILED)
    gate(*CHECK, "--ignore", "inventory_service_unit_b", *two_units("leak_list"), status=PASSED)


def test_format_1_is_read_by_short_names_and_says_what_that_hides(tmp_path):
    large = {"live_bytes": 65 << 20, "peak_bytes": 65 << 20}
    (tmp_path / "memory.json").write_text(json.dumps(
        {"format": 1, "programs": {"(command)": large, "inventory_servi": large}}))
    report = gate("-q", *CHECK, *two_units("cache"), status=PASSED)
    assert "start with 'inventory_servi'" in report and "unit_b improved" not in report


def test_format_2_opens():
    check = ["--baseline", ROOT / "tests/gate/samples/fuzz_baseline/format-2.json", "--name", "two"]
    script = f"{CORPUS} 1 0 big_heap; {CORPUS} %d 0 leak_list; true"
    gate(*check, "--", "sh", "-c", script % 100, status=PASSED)
    gate(*check, "--", "sh", "-c", script % 200, status=FAILED)


def test_cargos_hash_is_no_part_of_a_name():
    old, new = (shutil.copy(CORPUS, f"./shop-{digit * 16}") for digit in "1f")
    gate(*UPDATE, "--", "sh", "-c", f"{old} 100 0 cache; true", status=PASSED)
    gate(*CHECK, "--", "sh", "-c", f"{new} 100 0 cache; true", status=PASSED)


def test_named_commands_update_one_file_at_once(spawn, tmp_path):
    updates = [spawn(ACCOUNTD, "gate", "-q", *UPDATE, "--name", size, *corpus("leak_list", size))
               for size in range(100, 700, 100)]
    assert [update.wait() for update in updates] == [0] * 6
    commands = json.loads((tmp_path / "memory.json").read_text())["commands"]
    assert {name: programs["(command)"]["live_bytes"] for name, programs in commands.items()} == {
        str(size): 40 * size for size in range(100, 700, 100)}
    gate(*CHECK, "--name", 100, *corpus("leak_list", 600), status=FAILED)
    assert "nothing for new" in gate(*CHECK, "--name", "new", *corpus(""), status=UNMEASURED)


def test_a_figure_for_many_stacks_says_so():
    gate(*UPDATE, *growing("", 1000), status=PASSED)
    report = gate(*CHECK, *growing("leak_at_many_depths", 1000), status=FAILED)
    assert "This stack and 49 more with the same last calls grew by 48.8 KiB" in report


def test_the_stacks_that_are_not_shown_are_summed():
    report = gate("--scale", "1000,2000", *growing("leak_at_many_depths"), status=FAILED)
    assert report.count("grew by 1000 B") == 5 and "45 more stacks account for 43.9 KiB" in report


@pytest.mark.parametrize("listed_bytes, figure", [(1000, "at least 2.93 KiB"),
                                                  (5000, "at most 3.91 KiB")])
def test_a_site_that_format_1_may_have_left_out_gets_a_bound(tmp_path, listed_bytes, figure):
    sites = {f"site{i}": listed_bytes for i in range(25)}
    (tmp_path / "memory.json").write_text(json.dumps({"format": 1, "programs": {"(command)": {
        "live_bytes": 0, "live_sites": sites, "peak_bytes": 0}}}))
    report = gate(*CHECK, *corpus("leak_list", 100), status=FAILED)
    assert re.match(f"grew by {figure}.*\n +leak_list", first_culprit(report))
