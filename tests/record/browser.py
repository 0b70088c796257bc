"""A report in a real browser."""

import json
import os
import re
import shutil

from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import accountd


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", "window-size=1280,3000",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def load(self, recording=None, *argv, **options):
        if recording:
            accountd("report", recording, "--html", self.path, *argv, **options)
        self.browser.get("about:blank")
        self.browser.get(self.path.as_uri())

    def script(self, text, *arguments):
        """Firefox runs a test's script where the page's constants cannot be seen."""
        return self.browser.execute_script("""
            const bridge = document.createElement('script');
            bridge.textContent = 'window.plots = plots; document.currentScript.remove()';
            document.body.append(bridge);""" + text, *arguments)

    def keys(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def point(self, time_s, down=0, actions=None):
        """Actions that end with the mouse at a time of the first chart."""
        chart = self.find(".surface")
        x = self.script("""arguments[0].scrollIntoView({ block: 'center' });
            return plots[0].graph.toDomXCoord(arguments[1]) - arguments[0].offsetWidth / 2""",
                        chart, time_s)
        actions = actions or ActionChains(self.browser, duration=0)
        return actions.move_to_element_with_offset(chart, round(x), down)

    def zoom(self, start_s, end_s, steepness=0):
        pressed = self.point(start_s, -steepness).click_and_hold()
        self.point(end_s, steepness, pressed).release().perform()

    def legend(self):
        """The first chart's values by their labels, and its time."""
        return self.script("""
            const plot = document.querySelector('.plot');
            const values = [...plot.querySelectorAll('.legend b')].map(value =>
                [value.previousSibling.textContent, value.textContent]);
            return { time: plot.querySelector('.muted').textContent,
                     ...Object.fromEntries(values) }""")

    def rows(self, scope):
        """The shown rows of a table, each by the headings."""
        return self.script("""
            const table = document.querySelector(arguments[0] + ' table');
            const heads = [...table.tHead.rows[0].cells].map(cell => cell.textContent);
            return [...table.tBodies[0].rows].filter(row => !row.hidden).map(row =>
                Object.fromEntries(heads.map((head, i) => [head, row.cells[i].textContent])));
            """, scope)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def press(self, scope, label):
        self.find(scope).find_element(By.XPATH, f".//button[starts-with(., '{label}')]").click()

    def double_click(self, selector):
        """The driver's own makes two single clicks if the machine is slow between them."""
        box = self.browser.execute_script("return arguments[0].getBoundingClientRect()",
                                          self.find(selector))
        if self.browser.name == "firefox":
            ActionChains(self.browser, duration=0).double_click(self.find(selector)).perform()
            return
        for count in 1, 2:
            for kind in "mousePressed", "mouseReleased":
                self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", {
                    "type": kind, "button": "left", "clickCount": count,
                    "x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2})

    def plotted(self, name):
        """The rows as dygraphs itself holds them."""
        return [tuple(row) for row in self.browser.execute_script("""
            const { graph } = plots.find(plot => plot.name === arguments[0]);
            return Array.from({ length: graph.numRows() }, (_, row) =>
                Array.from({ length: graph.numColumns() }, (_, i) => graph.getValue(row, i)));
            """, name)]

    def ranges(self):
        return {tuple(span) for span in self.script(
            "return plots.map(plot => plot.graph.xAxisRange())")}

    def painted(self, time_s, size):
        """The name of the colour at a point of the first chart, if it is an area's."""
        return self.browser.execute_script("""
            const { graph } = plots[0];
            const copy = new OffscreenCanvas(1, 1).getContext('2d');
            copy.drawImage(document.querySelector('canvas'),
                -Math.round(graph.toDomXCoord(arguments[0])),
                -Math.round(graph.toDomYCoord(arguments[1])));
            const pixel = copy.getImageData(0, 0, 1, 1).data.slice(0, 3);
            const hex = '#' + [...pixel].map(n => n.toString(16).padStart(2, '0')).join('');
            return report.layer_names.map(layer => layer.key).find(key => colour(key) === hex);
            """, time_s, size)


def size(text):
    """The bytes of '≈ 1.50 MiB'."""
    number, unit = re.search(r"([-+]?[\d.]+) ([KMG]?)i?B", text).groups()
    return float(number) * 1024 ** " KMG".index(unit or " ")


def page_data(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text()).group(1))["runs"][-1]
