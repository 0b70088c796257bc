"""What a reader does with a report, and whether that leads to the answer."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest
from selenium.webdriver.common.keys import Keys

from harness import ACCOUNTD, MIB, accountd, program, readings, run, wait_for
from record.browser import size

PHASES = program("record/phases")


def edited(recording, tmp_path, sql):
    path = shutil.copy(recording, tmp_path / "edited.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
    return path


def is_on_first_screen(page, selector):
    return page.script("return arguments[0].getBoundingClientRect().top + scrollY",
                       page.find(selector)) < 600


def test_a_failed_gate_leads_with_its_limit_and_stack(page):
    accountd("gate", "--max-live", "1M", "--max-rss", "1G", "--html", page.path, "--", PHASES,
             input="orders\norders\norders\n", status=1)
    page.load()
    assert page.texts("h1") == ["The gate failed: --max-live."]
    failure, passed = page.texts(".check > p:first-child")
    assert "18.0 MiB" in failure and "1.00 MiB" in failure and passed.startswith("pass --max-rss")
    assert page.texts(".check li")[0].startswith("load_orders (phases.c:")
    assert is_on_first_screen(page, ".check li")
    assert page.texts(".verdict.steady") == ["pass"]
    assert "recording" not in page.texts("main")[0]


def test_every_run_of_a_gate_can_be_chosen(page):
    accountd("gate", "--scale", "1,3", "--html", page.path, "--", "sh", "-c",
             f"yes orders | head -n {{n}} | {PHASES}", status=None)
    page.load()
    runs = page.rows("#gate")
    for n in 1, 3:
        place, run = next((i, run) for i, run in enumerate(runs) if f"n = {n}" in run["Run"])
        assert size(run["Peak balance"]) == pytest.approx(6 * n * MIB, rel=0.02)
        page.find(f"#gate tbody tr:nth-child({place + 1})").click()
        assert size(page.legend()["its peak"]) == pytest.approx(6 * n * MIB, rel=0.02)


def test_a_peak_that_may_have_been_missed_carries_its_error(page, tmp_path):
    run("cc", "-xc", "-", "-fno-builtin", "-o", tmp_path / "brief",
        input="#include <stdlib.h>\nint main() { free(malloc(40000)); }")
    accountd("run", "--record", tmp_path / "r.db", "--", tmp_path / "brief")
    page.load(tmp_path / "r.db")
    assert page.texts(".tiles dt")[0] == "Peak balance"
    assert page.texts(".tiles .value")[0].endswith(" ± 64.0 KiB")


def test_after_a_clean_up_the_sites_of_the_peak_lead(page, phases):
    page.load(phases[0])
    first = page.rows(".sites")[0]
    assert first["Call site"].startswith("load_orders (") and first["Live"] == "12.0 MiB"
    assert page.texts(".sites .caption")[0].startswith(first["Call site"])
    assert page.texts("#sites [aria-pressed=true]")[0].startswith("At the peak")
    assert page.texts(".tiles dt")[0] == "Peak balance"
    assert page.texts(".tiles .value")[0] == "24.0 MiB"
    assert page.texts(".tiles .small")[0].endswith("at the end")
    assert any("not yet freed" in text for text in page.texts("#finding .terms dd"))
    assert any("resident page" in text for text in page.texts("#details .terms dd"))


def test_a_zoom_gives_the_growth_of_that_stretch(page, phases):
    path, (orders_s, users_s, _, _) = phases
    page.load(path)
    page.zoom(orders_s - 0.05, users_s + 0.05)
    first, *others = page.rows(".sites")
    assert first["Call site"].startswith("load_users (") and first["Growth"] == "+6.00 MiB"
    assert page.texts(".sites th")[:2] == ["Call site", "Growth"]
    assert {row["Growth"] for row in others} == {"0 B"}
    frames = " ".join(page.texts(".flame button"))
    assert "load_users  6.00 MiB" in frames and "load_orders" not in frames
    page.press("#details", "Show all")
    assert page.rows(".sites")[0]["Call site"].startswith("load_orders (")


def test_sites_of_one_name_are_told_apart(page):
    script = 'for (1..2000) { push @a, "x" x 300; $h{$_} = join "", ("y") x 900 }'
    accountd("run", "--sample", "4K", "--html", page.path, "--", "perl", "-e", script)
    page.load()
    titles = [row["Call site"] for row in page.rows(".sites")]
    assert any(" via " in title for title in titles[:3])
    assert len(set(titles[:3])) == 3


def test_waste_that_is_over_leads_a_steady_run(page, tmp_path):
    lines = tmp_path / "readings.jsonl"
    with subprocess.Popen([ACCOUNTD, "run", "--quiet", "--html", page.path, "--jsonl", lines, "--",
                           program("diagnosis/incident"), "burst"], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL, text=True) as running:
        def wait_until(verdict):
            return wait_for(lambda: [one for one in readings(lines)[-1:]
                                     if one["verdict"] == verdict], verdict, 90)[0]
        retained = wait_until("retention")
        print("malloc_trim", file=running.stdin, flush=True)
        wait_until("steady")
        print("exit", file=running.stdin, flush=True)
    page.load()
    headline = page.find("h1").text
    assert headline.startswith("No leak was seen, but at") and "retained" in headline
    assert size(headline) == pytest.approx(retained["findings"][0]["bytes"], rel=0.05)
    assert "malloc_trim" in page.texts(".remedy")[0] and is_on_first_screen(page, ".remedy")
    assert "/s" not in page.texts(".tiles")[0] and "at most 0 B" not in page.texts("main")[0]

    page.point(retained["time_s"]).perform()
    assert size(page.legend()["retained"]) == pytest.approx(size(headline), rel=0.1)


def test_the_rows_under_the_pointer_add_up_to_rss(page, synthetic):
    page.load(synthetic, "--pid", 1001)
    for time_s in 1, 4, 10, 20, 21, 58:
        page.point(time_s).perform()
        assert page.legend()["time"] == f"at {time_s} s"
        rows = page.texts(".layers b")
        assert sum(map(size, rows)) == pytest.approx(size(page.legend()["RSS"]), abs=2 * MIB)
        assert all(row.startswith("≈") == (time_s % 4 > 0) for row in rows)


def test_with_no_shim_it_says_what_is_absent_and_how_to_get_it(page):
    with subprocess.Popen([PHASES], stdin=subprocess.PIPE) as target:
        accountd("--pid", target.pid, "--duration", 1, "--html", page.path)
    page.load()
    missing = page.texts(".missing li")[0]
    assert missing.startswith("The balance") and "The process has no shim." in missing
    assert f"--pid {target.pid} --inject" in missing and is_on_first_screen(page, ".missing")
    assert "covered by the balance" not in page.texts("main")[0]


def pasted(page):
    page.script("document.body.append(document.createElement('textarea'))")
    page.find("textarea").send_keys(Keys.CONTROL, "v")
    return page.find("textarea").get_property("value")


def test_a_stack_is_copied_whole_and_a_cut_one_is_marked(page, phases, tmp_path):
    template = f"Cache<{', '.join(['std::vector<int>'] * 30)}>::descend"
    page.load(edited(phases[0], tmp_path,
                     f"UPDATE frames SET function = '{template}' WHERE function = 'descend'"))
    assert page.texts(".cut") == []
    place = [row["Call site"][:5] for row in page.rows(".sites")].index("Cache")
    page.find(f".sites tbody tr:nth-child({place + 1})").click()
    page.press(".sites", "Copy stack")
    caption, *frames, mark = pasted(page).splitlines()
    assert "6.00 MiB live" in caption and "outermost callers are missing" in mark
    assert len(frames) == 64 and all(f"{template} (phases.c:" in frame for frame in frames)
    assert page.texts(".cut") == [mark]


def test_the_flame_graph_fits_its_content_and_gives_a_frames_stack(page, phases):
    page.load(phases[0])
    assert page.find(".flame").size["height"] < 250
    assert any(text.startswith("… ") for text in page.texts(".flame button"))
    page.find(".flame [title^=load_users]").click()
    assert page.texts(".stack .marked")[0].startswith("load_users (phases.c:")
    assert page.texts(".sites [aria-selected=true] td")[0].startswith("load_users")


def test_the_address_holds_the_process_the_range_and_the_site(page, synthetic):
    def view():
        return (page.browser.title, page.ranges(), page.texts(".sites .caption"))

    page.load(synthetic, "--pid", 1000)
    first, where = view(), page.find("#processes").rect
    page.find("#processes tbody tr:nth-child(3) td").click()
    assert page.find("#processes").rect == where
    page.zoom(10, 40)
    page.find(".sites tbody tr:nth-child(3) td").click()
    chosen = view()
    assert all(before != after for before, after in zip(first, chosen))

    page.find("#theme").click()
    assert view() == chosen
    page.browser.refresh()
    assert view() == chosen
    page.browser.back()
    wait_for(lambda: view() == first, "the first view")
    page.browser.forward()
    wait_for(lambda: view() == chosen, "the chosen view")


def test_processes_of_one_name_are_told_apart_and_filtered(page, synthesize, tmp_path):
    page.load(edited(synthesize(41, 3), tmp_path, """UPDATE processes SET comm = 'cc1', cmdline =
        'cc1 -quiet -I/usr/include file' || pid || '.c -O2' WHERE pid > 1000;
        UPDATE processes SET comm = 'make' WHERE pid = 1000"""))
    page.find("#processes input").send_keys("CC1 file1017")
    row, = page.rows("#processes")
    assert (row["Command"], row["Parent"]) == ("… file1017.c …", "make 1000")
    page.keys(Keys.TAB, Keys.TAB, Keys.ENTER)
    assert page.browser.title.startswith("cc1 (1017)")


def test_processes_that_end_before_a_reading_have_their_commands(page):
    accountd("run", "--interval", "1h", "--html", page.path, "--", "sh", "-c",
             "sleep 0.31; sleep 0.32")
    page.load()
    assert {row["Command"] for row in page.rows("#processes") if row["Process"] == "sleep"} == {
        "… 0.31", "… 0.32"}


def test_a_steep_drag_zooms_in_time_and_a_double_click_shows_all(page, synthetic):
    page.load(synthetic, "--pid", 1001)
    whole = page.script("return plots[0].graph.yAxisRange()")
    page.zoom(40, 43, steepness=120)
    (start, end), = page.ranges()
    assert (start, end) == pytest.approx((40, 43), abs=0.1)
    assert page.script("return plots[0].graph.yAxisRange()")[0] == 0
    page.double_click(".surface")
    assert page.ranges() == {(0, 59)}
    assert page.script("return plots[0].graph.yAxisRange()") == whole


def test_a_close_zoom_shows_values_and_times_that_differ(page, synthesize, tmp_path):
    page.load(edited(synthesize(1, 100), tmp_path, f"""UPDATE readings SET
        balance_bytes = {323 * MIB} + CAST(time_s AS INT) * 2000, time_s = 124 + time_s / 10"""))
    page.zoom(125, 128)
    seen = []
    for tenths in range(1251, 1280, 4):
        page.point(tenths / 10).perform()
        seen.append(page.legend())
    assert len({one["time"] for one in seen}) == len({one["balance"] for one in seen}) == len(seen)
    assert seen[0]["time"] == "at 2 min 5.1 s"
    assert size(seen[0]["balance"]) == pytest.approx(323 * MIB + 22000, abs=1000)


def test_the_keyboard_reaches_the_chart_the_flame_graph_and_the_stack(page, synthesize):
    def focused():
        return page.browser.switch_to.active_element

    page.load(synthesize(41, 20))
    page.keys(Keys.TAB, Keys.RIGHT, Keys.ENTER, Keys.HOME, Keys.RIGHT, Keys.RIGHT)
    assert focused().get_attribute("aria-valuetext").startswith("at 2 s, RSS ")
    page.keys("+")
    assert page.ranges() == {(1, 10.5)}
    page.keys("0")
    assert page.ranges() == {(0, 19)}

    page.load()
    page.keys(Keys.TAB, Keys.RIGHT * 3, Keys.ENTER, Keys.END, Keys.ENTER)
    name = focused().get_attribute("title").split("\n")[0]
    assert page.texts(".stack .marked")[0].startswith(name)
    page.keys(Keys.TAB)
    assert focused().text == "Copy stack"
    stops = page.script("""return [...document.querySelectorAll('#processes *')]
        .filter(node => node.tabIndex >= 0).length""")
    assert stops <= 4


@pytest.fixture
def phone(page):
    send = page.browser.execute_cdp_cmd
    send("Emulation.setDeviceMetricsOverride",
         {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True})
    send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    yield page
    send("Emulation.setTouchEmulationEnabled", {"enabled": False})
    send("Emulation.clearDeviceMetricsOverride", {})


def test_on_a_phone_a_swipe_scrolls_and_a_tap_gives_values(phone, synthetic):
    def touch(*points):
        for i, (x, y) in enumerate(points):
            phone.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {
                "type": "touchMove" if i else "touchStart", "touchPoints": [{"x": x, "y": y}]})
        phone.browser.execute_cdp_cmd("Input.dispatchTouchEvent",
                                      {"type": "touchEnd", "touchPoints": []})

    phone.load(synthetic, "--pid", 1001)
    x, y, top = phone.script("""const { surface, graph } = plots[0];
        surface.scrollIntoView({ block: 'center' });
        const box = surface.getBoundingClientRect();
        return [box.x + graph.toDomXCoord(45), box.y + 100, scrollY]""")
    touch((x, y))
    wait_for(lambda: phone.legend()["time"] == "at 45 s", "the values of the tap")
    assert "audit mismatch" in phone.texts(".nearby")[0]
    touch(*[(x - step // 4, y - step) for step in range(0, 200, 20)])
    wait_for(lambda: phone.script("return scrollY") > top + 50, "the page to scroll")
    assert phone.ranges() == {(0, 59)}
    assert phone.script("return document.documentElement.scrollWidth") == 390
    assert phone.script("""return [...document.querySelectorAll('td, h1, h2, .stack li')]
        .filter(node => node.scrollWidth > node.clientWidth + 1).length""") == 0


def test_a_cgroup_is_charted_against_its_limit(page, synthetic, tmp_path):
    page.load(edited(synthetic, tmp_path, f"""
        INSERT INTO groups (id, kind, name, implied, at_peak, verdict, finding, remedy, time_s,
                            charged_bytes, limit_bytes, time_to_limit_s, time_to_limit_error_s,
                            shmem_bytes, clean_cache_bytes)
        VALUES (1, 'cgroup', '/app.slice', 0, 0, 'non-heap-growth', 'Its tmpfs grows. It is full.',
                'Delete some.', 59, {590 * MIB}, {768 * MIB}, 18, 2, {500 * MIB}, {90 * MIB});
        INSERT INTO group_holders (group_id, ledger_row, pid, name, bytes)
        VALUES (1, 'shmem', 1001, 'memfd:frames', {480 * MIB});
        INSERT INTO group_readings (group_id, time_s, charged_bytes, limit_bytes)
        SELECT 1, time_s, CAST(time_s AS INT) * {10 * MIB}, {768 * MIB} FROM readings
        WHERE process_id = 1"""))
    assert page.texts("h1") == ["Its tmpfs grows."] and "Delete some." in page.texts(".remedy")[0]
    assert page.texts(".tiles .value")[:2] == ["590 MiB", "18 s"]
    assert page.plotted("group")[20] == (20, 200 * MIB, 768 * MIB)
    assert [(row["Bytes"], row["Reclaimable"], row["Last seen held by"])
            for row in page.rows("#finding")] \
        == [("500 MiB", "no", "memfd:frames (pid 1001) 480 MiB"), ("90.0 MiB", "yes", "")]
    page.zoom(10, 20)
    assert len(page.ranges()) == 1


def test_an_oom_kill_is_called_one_everywhere(page, synthetic, tmp_path):
    page.load(edited(synthetic, tmp_path, """
        UPDATE processes SET oom_killed = 1, source = 'heap', verdict = 'unknown',
            finding = 'OOM-killed at 1 GiB.' WHERE pid = 1001;
        UPDATE findings SET cause = 'oom-kill' WHERE cause = 'open-files'"""), "--pid", 1001)
    assert page.texts("#finding .verdict") == ["oom-kill"]
    assert page.texts("h1") == ["OOM-killed at 1 GiB."]
    assert page.texts(".flag")[-1] == "OOM-killed"
    assert "--pid PID --inject" in page.texts(".missing li")[0]


def test_findings_regions_and_contents_each_have_a_place(page, synthetic):
    page.load(synthetic, "--pid", 1001)
    assert [text.split(".")[0] for text in page.texts("#finding .also b:first-child")][::2] == [
        "Also open-files", "Also lazy-free"]
    assert page.rows(".ledger .columns")[0] == {
        "Region": "thread-stacks", "Resident": "30.0 MiB", "Count": "120", "Growth": "+1.00 MiB/s"}
    assert {"What the heap holds", "Outside RSS"} <= set(page.texts("h2"))
