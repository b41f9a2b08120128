"""Makes pages from scripted stores, and works them in Chromium with the mouse and the keys."""
import itertools
import json
import os
import re
import shutil
import subprocess

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

BUILD = os.path.abspath(os.environ.get("BUILD", "build"))
STORES = os.path.join(os.path.dirname(os.path.abspath(__file__)), "stores")
PAGE_NUMBERS = itertools.count()
ROW_HEIGHT, AXIS_LEFT = 19, 40
MIDDLE = ("--since", "2026-03-01T10:00:10Z", "--until", "2026-03-01T10:00:30Z")


def start_browser():
    os.environ["no_proxy"] = "*"  # Selenium would reach even the driver through a proxy
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", "disable-smooth-scrolling"):
        options.add_argument("--" + flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


def same(got, expected):
    assert got == expected, f"got {got!r:.2000}, expected {expected!r:.2000}"


def number(text):
    return int(re.sub(r"\D", "", text))


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder, self.store, self.server = browser, folder, None, None

    def everprof(self, *arguments):
        return subprocess.run([f"{BUILD}/everprof", *arguments, "--store", self.store], check=True,
                              env={**os.environ, "TZ": "UTC"}, capture_output=True).stdout

    def make(self, store, script=None):
        """`store` names one of those in the script `stores`, unless a script is given."""
        self.store = os.path.join(self.folder, store)
        if not os.path.exists(self.store):
            self.extend(script or subprocess.check_output([STORES, store], text=True))

    def extend(self, script):
        subprocess.run([f"{BUILD}/tests/tools/make_store", self.store], input=script.encode(),
                       check=True)

    def compile(self, name, source):
        program = os.path.join(self.folder, name)
        with open(program + ".c", "w") as file:
            file.write(source)
        subprocess.run(["cc", "-O1", "-g", "-fcf-protection=none", "-o", program, program + ".c"],
                       check=True)
        return program

    def visit(self, url, width=1200, height=1400):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.browser.get(url)

    def open(self, store, *flags, script=None, command="export", **size):
        self.make(store, script)
        # A new name each time, or the browser would take the visit for a reload.
        path = f"{self.store}-{next(PAGE_NUMBERS)}.html"
        self.everprof(command, "--format", "html", "-o", path, *flags)
        self.visit(f"file://{path}", **size)

    def serve(self, store, *flags, script=None, **size):
        self.make(store, script)
        self.server = subprocess.Popen(
            [f"{BUILD}/everprof", "browse", "--store", self.store, *flags], text=True,
            env={**os.environ, "TZ": "UTC"}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.visit(self.server.stdout.readline().strip(), **size)
        self.settle()

    def end_server(self):
        self.server.terminate()
        self.server.communicate()

    def close(self):
        if self.server:
            self.browser.get("about:blank")  # or the page would ask the server that has ended
            if self.server.returncode is None:
                self.end_server()
            self.browser.get_log("browser")

    def until(self, condition):
        return WebDriverWait(self.browser, 120, 0.05).until(lambda _: condition())

    def settle(self):
        """Waits for the served page to have its answer."""
        self.until(lambda: self.find("main").get_attribute("aria-busy") == "false")

    def back(self):
        self.browser.execute_async_script(
            "addEventListener('popstate', () => arguments[0](), {once: true}); history.back()")

    def click(self, name):
        self.find(name).click()
        if self.server:
            self.settle()

    def choose(self, name, label):
        Select(self.find(name)).select_by_visible_text(label)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)",
            selector)

    def wheel(self, name, x, y, pixels):
        """Turns the wheel over a point, and returns the tooltip from before."""
        goal = self.browser.execute_script("return scrollY") + pixels
        box = self.browser.execute_script("return arguments[0].getBoundingClientRect()",
                                          self.find(name))
        x, y = round(box["left"] + x), round(box["top"] + y)
        actions = ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(x, y)
        actions.perform()
        before = self.text("tooltip")
        ActionChains(self.browser).scroll_from_origin(
            ScrollOrigin.from_viewport(x, y), 0, pixels).perform()
        self.until(lambda: self.browser.execute_script("return scrollY") == goal)
        return before

    def report(self, by, *flags, field="samples"):
        text = self.everprof("report", "--format", "json", "--by", by, *flags)
        key = "pid" if by == "process" else by
        return {str(row[key] or "[unknown]"): row[field] for row in json.loads(text)["rows"]}

    def find(self, name):
        return self.browser.find_element(By.ID, name)

    def text(self, name):
        return self.find(name).get_attribute("textContent")

    def press(self, within, label, place=0):
        buttons = self.browser.execute_script(
            "return [...arguments[0].querySelectorAll('button')]"
            ".filter((button) => button.textContent === arguments[1])", self.find(within), label)
        buttons[place].click()

    def figures(self):
        lines = self.find("figures").text.split("\n")
        return dict(zip(lines[::2], lines[1::2]))

    def rows(self):
        return self.browser.execute_script(
            "return [...document.querySelectorAll('#table tbody tr')]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))")

    def table(self, tab, name_column, amount_column=1):
        self.press("tabs", tab)
        return {row[name_column]: number(row[amount_column]) for row in self.rows()
                if number(row[amount_column])}

    def point(self, name, x, y, actions=None):
        element = self.find(name)
        actions = actions or ActionChains(self.browser, duration=0)
        return actions.move_to_element_with_offset(
            element, round(x - element.size["width"] / 2), round(y - element.size["height"] / 2))

    def drag(self, start, end):
        """Between two fractions of the timeline."""
        width = self.find("timeline").size["width"] - AXIS_LEFT
        held = self.point("timeline", AXIS_LEFT + start * width, 40).click_and_hold()
        self.point("timeline", AXIS_LEFT + end * width, 40, held).release().perform()
        if self.server:
            self.settle()

    def at_frame(self, depth, fraction):
        return self.point("flame", fraction * self.find("flame").size["width"],
                          (depth + 0.5) * ROW_HEIGHT)

    def hover(self, depth, fraction):
        self.at_frame(depth, fraction).perform()
        return self.find("tooltip").text.split("\n")

    def colour(self, depth, fraction, y=0):
        return self.browser.execute_script(
            "const canvas = document.querySelector('#flame canvas');"
            "const pixel = new OffscreenCanvas(1, 1).getContext('2d');"
            "pixel.drawImage(canvas, -Math.round(canvas.width * arguments[0]), -arguments[1]);"
            "return [...pixel.getImageData(0, 0, 1, 1).data]",
            fraction, depth * ROW_HEIGHT + y)[:3]

    def search(self, query):
        self.find("search").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, query)
        return self.text("matched")

    def agrees_with_report(self, *flags):
        same(self.table("Symbols", 4), self.report("symbol", *flags))
        same(self.table("Images", 4), self.report("image", *flags))
        same(self.table("Processes", 2), self.report("process", *flags))
        same(self.table("Units", 2), self.report("unit", *flags))
