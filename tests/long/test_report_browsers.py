"""The report's main uses in Firefox, and its accessibility as axe-core judges it."""

import shutil
import tarfile

import pytest
from selenium import webdriver
from selenium.webdriver.firefox.service import Service

from harness import accountd, run
from record import test_report_use as use
from record.conftest import page, phases, query, synthesize, synthetic  # noqa: F401

test_gate = use.test_a_failed_gate_leads_with_its_limit_and_stack
test_peak = use.test_after_a_clean_up_the_sites_of_the_peak_lead
test_range = use.test_a_zoom_gives_the_growth_of_that_stretch
test_hover = use.test_the_rows_under_the_pointer_add_up_to_rss
test_copy = use.test_a_stack_is_copied_whole_and_a_cut_one_is_marked
test_flame = use.test_the_flame_graph_fits_its_content_and_gives_a_frames_stack
test_address = use.test_the_address_holds_the_process_the_range_and_the_site
test_drag = use.test_a_steep_drag_zooms_in_time_and_a_double_click_shows_all
test_keys = use.test_the_keyboard_reaches_the_chart_the_flame_graph_and_the_stack


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Debian's Firefox. Debian 12 has no driver for it."""
    prefix = tmp_path_factory.mktemp("geckodriver") / "env"
    run("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge",
        "geckodriver", timeout=600)
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("--headless")
    service = Service(str(prefix / "bin/geckodriver"), log_path=str(prefix / "log"))
    with webdriver.Firefox(service=service, options=options) as driver:
        driver.set_window_size(1280, 1000)
        yield driver


@pytest.fixture(scope="module")
def axe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("axe")
    name = run("npm", "pack", "--silent", "axe-core@4", cwd=folder, timeout=300).stdout.strip()
    with tarfile.open(folder / name) as package:
        return package.extractfile("package/axe.min.js").read().decode()


@pytest.mark.parametrize("kind", ["processes", "phases", "gate"])
def test_axe_finds_nothing_serious(page, axe, synthetic, phases, kind):  # noqa: F811
    if kind == "gate":
        accountd("gate", "--scale", "1,3", "--html", page.path, "--", "sh", "-c",
                 f"yes orders | head -n {{n}} | {use.PHASES}", status=1)
    page.load({"processes": synthetic, "phases": phases[0]}.get(kind))
    page.browser.set_script_timeout(300)
    page.script(axe + "; document.querySelectorAll('main details').forEach(d => d.open = true)")
    for _ in "light", "dark":
        found = page.browser.execute_async_script("window.axe.run().then(arguments[0])")
        assert len(found["passes"]) > 20
        assert [(one["id"], one["nodes"][0]["html"], one["nodes"][0]["failureSummary"])
                for one in found["violations"] if one["impact"] in ("serious", "critical")] == []
        page.find("#theme").click()
