"""The page in a real browser, and the static chart."""

import contextlib
import os
import re
import shutil
import sqlite3
from xml.etree import ElementTree

import pytest
from selenium.webdriver import ActionChains

from harness import MIB, accountd, program
from record.browser import page_data

MARKUP = "</script><img src=x onerror=alert(1)>\"'&"
SVG = "{http://www.w3.org/2000/svg}"


def test_it_plots_what_was_recorded(page, synthetic, query):
    page.load(synthetic, "--pid", 1001)
    for name, columns in {
        "memory": "rss_bytes, balance_bytes, peak_balance_bytes, allocator_bytes, reserved_bytes, "
                  "cgroup_limit_bytes",
        "unreserved": "unreserved_bytes",
        "pool": f"reserved_bytes, {128 * MIB}",
        "calls": "allocs_per_s",
        "bytes": "allocated_bytes_per_s",
    }.items():
        stored = query(synthetic, f"SELECT time_s, {columns} FROM readings WHERE process_id = 2")
        rows = page.plotted(name)
        assert [row for row in rows if row[1] is not None] == stored
        assert [row[0] for row in rows if row[1] is None] == [33]
    assert [page.painted(10, size * MIB) for size in (40, 180, 300)] == ["live", "retained", None]
    assert page.painted(33, 40 * MIB) is None
    assert page.texts(".flag")[-2:] == ["audit mismatch", "killed by SIGKILL"]
    assert "Permission is hereby granted" in page.texts("footer")[0]


def test_zoom_and_hover_are_linked(page, synthetic, query):
    page.load(synthetic, "--pid", 1001)
    chart = page.find(".surface")
    ActionChains(page.browser).move_to_element_with_offset(chart, -300, 0).click_and_hold() \
        .move_by_offset(100, 0).move_by_offset(150, 0).release().perform()
    (start, end), = page.ranges()
    assert 5 < start < 20 < end < 30

    offset = page.browser.execute_script("return plots[0].graph.toDomXCoord(20)")
    ActionChains(page.browser).move_to_element_with_offset(
        chart, offset - chart.size["width"] / 2, 0).perform()
    (balance, unreserved), = query(synthetic, "SELECT balance_bytes, unreserved_bytes FROM readings"
                                   " WHERE process_id = 2 AND time_s = 20")
    legends = " ".join(page.texts(".legend"))
    assert f"balance{balance / MIB:.0f} MiB" in legends
    assert f"balance − reserved{unreserved / MIB:.0f} MiB" in legends

    page.find("#theme").click()
    assert page.ranges() == {(start, end)}
    page.double_click(".surface")
    assert page.ranges() == {(0, 59)}


def test_it_follows_the_readers_colour_scheme(page, synthetic):
    for scheme, ink in ("dark", "230, 237, 243"), ("light", "28, 33, 40"):
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        page.load(synthetic)
        assert ink in page.find("h1").value_of_css_property("color")


def test_markup_stays_text_everywhere(page, synthetic):
    page.load(synthetic, "--pid", 1000)
    page.press(".flames", "Live bytes")
    for selector in ("title", "h1", "h2", "h3", ".notice", "#processes td", ".flag", ".sites td",
                     ".ledger td", ".flame button"):
        assert any(MARKUP in text for text in page.texts(selector)), selector
    assert page.texts("img") == [] and len(page.texts("script")) == 3


def test_a_live_run_writes_it_with_no_recording(page, tmp_path):
    name = "<img src=x>&lt;"
    engine = shutil.copy(program("record/engine"), tmp_path / name)
    accountd("run", "--html", page.path, "--sample", 1, "--", engine, name, input="\n\n\n")
    page.load()
    assert sorted(os.listdir(tmp_path)) == [name, "page.html"]
    assert f"Memory of {name}" in page.texts("h2") and name in page.texts("h3")
    assert page.texts("img") == [] and "recording" not in page.texts("main")[0]
    assert page.plotted("pool")[-1][1:] == (3 * MIB, 64 * MIB)
    assert page.texts(".sites td")[0].startswith("load_batch (engine.c:")


def test_a_failed_allocation_is_listed_and_kept_out_of_the_flame_graph(page):
    accountd("run", "--html", page.path, "--", program("sites/callers"), "notable")
    page.load()
    assert "at least 64.0 PiB" in page.texts(".sites td")
    assert page.texts(".flame button")[0].split() == ["all", "1.00", "GiB"]


def test_tables_sort_and_the_flame_graph_zooms(page, synthetic):
    page.load(synthetic)
    page.press("#processes", "Pid")
    assert page.texts("#processes td:nth-child(2)") == ["1002", "1001", "1000"]
    page.find("#processes tbody tr:nth-child(2)").click()
    assert "Memory of worker-1" in page.texts("h2")

    for order, leader in ("Total allocated", 3), ("Growth", 2), ("Age", 5), ("Live", 0):
        page.press(".sites thead", order)
        assert page.texts(".sites td")[0] == f"step0_{leader} (engine.c:10)"
    assert page.rows(".sites")[0]["Error"].startswith("± ")

    page.press(".flames", "Live bytes")
    leaves = len(page.texts(".flame button"))
    page.find(".flame button[title^='step0_2']").click()
    assert len(page.texts(".flame button")) < leaves
    assert page.find(".flame button[title^='step0_2']").size["width"] == pytest.approx(
        page.find(".flame").size["width"], abs=1)


@pytest.mark.parametrize("sql, labels", [
    ("UPDATE processes SET source = 'probes'; UPDATE readings SET source = 'probes'",
     ["Peak net since attach", "Allocator in use at 1 s"]),
    ("UPDATE processes SET source = 'heap'; UPDATE readings SET source = 'probes'; "
     "UPDATE readings SET source = 'heap', balance_bytes = NULL, peak_balance_bytes = NULL "
     "WHERE time_s > 9", ["Allocator in use at 1 s", "Peak RSS"]),
], ids=["probes", "probes and then heap"])
def test_only_the_shims_figure_is_called_the_balance(page, synthetic, tmp_path, sql, labels):
    path = shutil.copy(synthetic, tmp_path / "r.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
    page.load(path)
    assert page.texts(".tiles dt")[:2] == labels
    assert "Peak balance" not in page.texts("#processes th")
    assert "balance" not in page.texts(".legend")[0]
    assert "rounded sizes with thread caches" in page.find("#details").text


def test_a_comet_trace_with_one_sample_makes_a_page(page):
    page.load("-", input='[ { "name": "native_allocated", "ph": "C", "pid": 1, "tid": 1, '
              '"ts": 500000, "args": { "native_allocated": 2048 } },\n')
    assert page.plotted("memory") == [(0.5, 2048, 2048)]
    assert page.find("h1").text == "The balance peaked at 2.00 KiB."
    assert page.texts("#finding p")[0].startswith("A trace holds no RSS")


def test_thousands_of_processes_make_a_bounded_page(page, synthesize):
    page.load(synthesize(2000, 3), "--pid", 1007)
    assert page.path.stat().st_size < 5e6
    assert len(page.texts("#processes tbody tr")) == 500
    assert "1,500 smaller ones" in page.texts("#processes")[0]
    assert "Memory of worker-7" in page.texts("h2")


def test_thinning_keeps_peaks_troughs_and_gaps(synthesize, query, tmp_path):
    seconds = int(os.environ.get("PAGE_SECONDS", 3000))
    path, html = synthesize(20, seconds), tmp_path / "page.html"
    accountd("report", path, "--html", html, "--pid", 1000)
    timeline = page_data(html)["processes"][0]["timeline"]
    assert html.stat().st_size < 5e6 and len(timeline["times"]) < seconds / 2
    for name in "balance_bytes", "reserved_bytes":
        stored = dict(query(path, f"SELECT {name}, time_s FROM readings WHERE process_id = 1"))
        values = timeline["curves"][name]
        drawn = set(values) - {None}
        assert drawn <= set(stored) and {min(stored), max(stored)} <= drawn
        assert timeline["times"][values.index(None)] == seconds // 2 + 3
    balance = timeline["curves"]["balance_bytes"]
    spike = balance.index(max(filter(None, balance)))
    assert timeline["times"][spike] == pytest.approx(seconds // 3, abs=timeline["bucket_s"])


def test_the_static_chart_is_plain_svg_to_scale(synthetic, query):
    done = accountd("report", synthetic, "--svg", "-", "--pid", 1000)
    chart = ElementTree.fromstring(done.stdout)
    assert {part.tag.removeprefix(SVG) for part in chart.iter()} == {
        "svg", "style", "rect", "text", "path"}
    texts = [text.text for text in chart.iter(f"{SVG}text")]
    assert f"=0{MARKUP} (pid 1000): heap-growth" in texts
    assert {"killed by SIGKILL", "retained", "balance", "cgroup limit, 768 MiB"} <= set(texts)

    line = chart.find(f"{SVG}path[@class='line balance']").get("d")
    assert line.count("M") == 2
    ticks = {text.text: float(text.get("y")) - 4 for text in chart.iter(f"{SVG}text")}
    drawn = [512 * (ticks["0"] - float(y)) / (ticks["0"] - ticks["512 MiB"])
             for y in re.findall(r" ([\d.]+)", line)]
    stored = query(synthetic, "SELECT balance_bytes FROM readings WHERE process_id = 1")
    assert drawn == pytest.approx([size / MIB for size, in stored], abs=0.5)


def test_areas_and_lines_claim_no_more_than_was_measured(synthetic, tmp_path):
    path, html = shutil.copy(synthetic, tmp_path / "r.db"), tmp_path / "page.html"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(f"""
            DELETE FROM ledgers WHERE time_s NOT IN (4, 24);
            UPDATE ledgers SET untouched_bytes = 0;
            UPDATE readings SET rss_bytes = rss_bytes + {100 * MIB} WHERE time_s = 10;
            UPDATE readings SET allocator_bytes = {108 * MIB}""")
    accountd("report", path, "--html", html)
    process = page_data(html)["processes"][0]
    times, curves = process["timeline"]["times"], process["timeline"]["curves"]
    fitted = {layers["time_s"]: layers["bytes"] for layers in process["layers"]
              if not layers["measured"]}
    for time_s, sizes in fitted.items():
        row = times.index(time_s)
        assert sum(sizes) == pytest.approx(curves["rss_bytes"][row], abs=8)
        assert sizes[0] == pytest.approx(curves["balance_bytes"][row], abs=8)
        assert sizes[-1] == pytest.approx(100 * MIB if time_s == 10 else 0, abs=8)
    assert (min(fitted), max(fitted)) == (4, 59)
    assert [at for at, size in zip(times, curves["allocator_bytes"]) if size] == [0]


def test_a_fall_of_rss_is_not_spread_over_rows_that_stood_still(synthetic, tmp_path):
    """The retained row falls between two censuses, and something else after the last."""
    path, html = shutil.copy(synthetic, tmp_path / "r.db"), tmp_path / "page.html"
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(f"""
            DELETE FROM ledgers WHERE time_s NOT IN (4, 24);
            UPDATE ledgers SET live_bytes = {30 * MIB}, other_anon_bytes = {12 * MIB},
                untouched_bytes = 0, slack_bytes = 0, file_bytes = 0, shmem_bytes = 0,
                own_bytes = 0, retained_bytes = iif(time_s = 4, 300, 100) * {MIB},
                rss_bytes = iif(time_s = 4, 342, 142) * {MIB};
            UPDATE readings SET balance_bytes = {30 * MIB},
                rss_bytes = iif(time_s < 10, 342, iif(time_s < 24, 280, 44)) * {MIB}""")
    accountd("report", path, "--html", html)
    fitted = {layers["time_s"]: [round(size / MIB) for size in layers["bytes"]]
              for layers in page_data(html)["processes"][0]["layers"] if not layers["measured"]}
    assert fitted[15] == [30, 0, 238, 12, 0, 0, 0, 0]
    assert fitted[40] == [30, 0, 0, 0, 0, 0, 0, 14]


def test_with_no_episodes_a_problem_that_has_passed_is_still_named(page, synthetic, tmp_path):
    path = shutil.copy(synthetic, tmp_path / "r.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("UPDATE processes SET verdict = 'steady', finding = 'All is well.';"
                         "DROP TABLE episodes; DROP TABLE findings")
    page.load(path)
    assert page.find("h1").text == "All is well."
    assert f"At 0 ms it was heap-growth: It grows {MARKUP}" in page.texts("#finding p")
