import base64
import csv
import gzip
import io
import json
import os
import re
import shutil
from importlib.metadata import distribution
from itertools import count
from pathlib import Path

import pytest

from support.queries import skip_unavailable

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1280,860"),
]
ACTIVE_PANEL = "main:not([hidden])"
WAIT_UNTIL_IDLE = """
const done = arguments[0];
(function wait() {
  if (document.querySelector("main") && !document.querySelector("[aria-busy]")) requestAnimationFrame(() => done());
  else setTimeout(wait, 5);
})();
"""
AXE_PATH = "axe_selenium_python/node_modules/axe-core/axe.min.js"
# (width, theme, axe options). All rules run once; the two that depend on the theme or the width run again.
AUDITS = [
    (1280, "light", {"resultTypes": ["violations"]}),
    (1280, "dark", None),
    (
        390,
        "dark",
        {"resultTypes": ["violations"], "runOnly": ["color-contrast", "scrollable-region-focusable"]},
    ),
    (390, "light", None),
]


def start_chromium(profile):
    """Both programs are named, so that Selenium never looks for one to download."""
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        skip_unavailable("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(profile)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


class PageDriver:
    """Drives a viewer page in Chromium. Selectors apply within the open tab."""

    def __init__(self, driver, directory):
        self.driver, self.run = driver, driver.execute_script
        self._paths = (directory / f"{number}.html" for number in count())

    def load(self, html):
        path = next(self._paths)
        path.write_bytes(html.encode())
        self.driver.get(path.as_uri())

    def open(self, con, model="m"):
        """Load the page of `model`, and open the first tab after Summary."""
        self.load(con.view(model).html)
        return self.open_tab(self.wait_until_idle().list_tabs()[1])

    def click(self, label):
        """Click the first displayed button whose text is `label`."""
        buttons = self.map_elements("button", "[item, item.checkVisibility() && item.textContent]")
        self.run("arguments[0].click()", next(button for button, text in buttons if text == label))
        return self.wait_until_idle()

    def download_csv(self):
        """Return the records, with the header, that the first displayed Download CSV button saves."""
        self.run(
            """const createUrl = URL.createObjectURL;
            URL.createObjectURL = (blob) => { URL.createObjectURL = createUrl; return createUrl(window.saved = blob); };"""
        )
        text = self.click("Download CSV").run("return window.saved.text()")
        return list(csv.reader(io.StringIO(text, newline="")))

    def emulate(self, width, theme):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        return self.wait_until_idle().wait_until_idle()

    def wait_until_idle(self):
        self.driver.execute_async_script(WAIT_UNTIL_IDLE)
        return self

    def list_tabs(self):
        return self.run("return [...document.querySelectorAll('nav button')].map(item => item.textContent)")

    def open_tab(self, title):
        self.run(
            "document.querySelectorAll('nav button')[arguments[0]].click()", self.list_tabs().index(title)
        )
        return self.wait_until_idle()

    def find(self, selector):
        return self.driver.find_elements("css selector", f"{ACTIVE_PANEL} {selector}")

    def map_elements(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(item => {expression})"
        return self.run(script, f"{ACTIVE_PANEL} {selector}")

    def get_texts(self, selector):
        return self.map_elements(selector, "item.textContent")

    def get_table_rows(self):
        return self.map_elements(".sortable tbody tr", "[...item.cells].map(cell => cell.textContent)")

    def set(self, label, value):
        """Pick an option by its text, move a slider, or fill a box."""
        (control,) = self.find(f'[aria-label="{label}"]')
        self.run(
            """const [control, value] = arguments;
            if (control.options) control.selectedIndex = [...control.options].findIndex(item => item.textContent === value);
            else control.value = value;
            control.dispatchEvent(new Event(control.options ? "change" : "input"));""",
            control,
            value,
        )
        return self.wait_until_idle()

    def visit_all_tabs(self):
        """Every tab, with each picker at its last option and each slider at its end. Returns all the text seen."""
        page_text = []
        for title in self.list_tabs():
            page_text += self.open_tab(title).get_texts("> *")
            for index in range(len(self.find(":is(select, [type=range])"))):
                self.run(
                    """const control = document.querySelectorAll(arguments[0])[arguments[1]];
                    if (control?.options) control.selectedIndex = control.length - 1;
                    else if (control) control.value = control.max;
                    control?.dispatchEvent(new Event(control.options ? "change" : "input"));""",
                    f"{ACTIVE_PANEL} :is(select, [type=range])",
                    index,
                )
                page_text += self.wait_until_idle().get_texts("> *")
        return "\n".join(page_text)

    def audit_all_tabs(self, axe_skipped_tabs=()):
        """Return the faults that audit.js finds in each tab, at both widths and in both themes."""
        self.run(distribution("axe-selenium-python").locate_file(AXE_PATH).read_text(encoding="utf-8"))
        script, faults = Path(__file__).with_name("audit.js").read_text(encoding="utf-8"), []
        for width, theme, axe_options in AUDITS:
            self.emulate(width, theme)
            for title in self.list_tabs():
                options = None if title in axe_skipped_tabs else axe_options
                tab_faults = (
                    self.open_tab(title).wait_until_idle().driver.execute_async_script(script, options)
                )
                faults += [f"{title}, {width} px, {theme}: {fault}" for fault in tab_faults]
        return faults

    def read_console_messages(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with start_chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def reader(chromium, tmp_path):
    """A test fails if anything reaches the browser's console."""
    yield (reader := PageDriver(chromium, tmp_path))
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {})
    assert reader.read_console_messages() == []


@pytest.fixture
def page_data():
    """The JSON text inside a model's page, and its tabs by title."""

    def unpack(con, model="m"):
        packed = re.search('id="model">([^<]*)<', con.view(model).html)[1]
        text = gzip.decompress(base64.b64decode(packed)).decode()
        return text, {
            tab["title"]: tab["data"] | {"omissions": tab["omissions"]} for tab in json.loads(text)["tabs"]
        }

    return unpack
