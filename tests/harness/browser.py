"""A real Chromium, and the report page as a reader sees it."""

import os
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from .needs import need_program
from .process import wait_until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server
    --window-size=1400,1000""".split()


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = need_program("chromium")
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(need_program("chromedriver")), options=options)

    def open(self, page: Path | str) -> None:
        self.driver.get(page.as_uri() if isinstance(page, Path) else page)

    def find(self, selector: str):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector: str, expression: str) -> list:
        """A JavaScript expression in `e`, for each element that matches."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.driver.execute_script(script, selector)

    def texts(self, selector: str) -> list[str]:
        """Of the matching elements that are shown."""
        found = self.each(selector, "e.checkVisibility() ? e.textContent : null")
        return [text for text in found if text is not None]

    def text(self, selector: str) -> str:
        (only,) = self.texts(selector)
        return only

    def wait_for(self, selector: str, text: str = "") -> None:
        wait_until(
            lambda: any(text in found for found in self.texts(selector)),
            lambda: f"{text!r} in {selector}: {self.find('body').text}",
        )

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def complaints(self) -> list[str]:
        """Script errors and breaches of the content security policy since the last call."""
        log = self.driver.get_log("browser")
        return [entry["message"] for entry in log if entry["source"] != "network"]

    @property
    def kinds(self) -> list[str]:
        """The list of findings."""
        return self.each(".group", "e.dataset.kind")

    def select(self, kind: str) -> None:
        self.find(f'.group[data-kind="{kind}"]').click()
        assert self.text(".tags strong") == kind

    @property
    def lanes(self) -> list[str]:
        return self.texts(".lane")

    @property
    def marks(self) -> list[tuple[str, str, str]]:
        """Phase, function and lane of each large mark, from left to right, as they are drawn."""
        found = self.each(
            ".mark:not(.minor)",
            """{
                const box = e.getBoundingClientRect(), middle = (box.top + box.bottom) / 2;
                const lane = [...document.querySelectorAll(".lane")]
                    .find((each) => each.getBoundingClientRect().bottom > middle);
                return [box.left, e.dataset.phase, e.lastChild.textContent, lane.textContent];
            }""",
        )
        return [tuple(mark[1:]) for mark in sorted(found)]

    def click_mark(self, fn: str) -> None:
        """The first mark of this function."""
        mark = self.find(f'.mark:not(.minor)[title*="{fn},"]')
        self.driver.execute_script("arguments[0].scrollIntoView({inline: 'center'})", mark)
        mark.click()

    @property
    def mark_stack(self) -> list[str]:
        return self.texts("#mark-stack .function")

    @property
    def fault_stack(self) -> list[str]:
        return self.texts("#fault-stack .function")
