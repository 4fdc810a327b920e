"""Firefox through WebDriver. Playwright can drive only its own patched build."""

import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.waiting import wait_until

# geckodriver's defaults already disable updates and telemetry. Without DNS, only IP addresses are reachable.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "extensions.getAddons.cache.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,
}
_QUERY = "return [...document.querySelector('tidings-inbox').shadowRoot.querySelectorAll(arguments[0])]"


class _Geckodriver(webdriver.FirefoxService):
    def send_remote_shutdown_command(self):
        """geckodriver responds 405, which selenium leaves unclosed. The process is terminated afterwards."""


@contextmanager
def launch_firefox():
    options = webdriver.FirefoxOptions()
    program, driver_program = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    assert program, "firefox is not on PATH; `make test` installs it"
    assert driver_program, "geckodriver is not on PATH; `make test` installs it"
    options.binary_location = program
    options.add_argument("--headless")
    for name, value in _PREFERENCES.items():
        options.set_preference(name, value)
    with (
        patch.dict(os.environ, SE_OFFLINE="true", SE_AVOID_STATS="true"),
        webdriver.Firefox(options, _Geckodriver(driver_program)) as driver,
    ):
        yield driver


class FirefoxWidget:
    """The page object for <tidings-inbox>. Selectors apply inside its shadow root."""

    def __init__(self, driver, url):
        self.driver = driver
        driver.get(url)
        self.element = driver.find_element(By.TAG_NAME, "tidings-inbox")
        self.find(".bell[data-status=live]")

    def find(self, selector):
        return wait_until(lambda: self.driver.execute_script(_QUERY, selector), message=selector)[0]

    def click(self, selector):
        """Moves the pointer first, because a row's controls appear on hover."""
        webdriver.ActionChains(self.driver, duration=0).click(self.find(selector)).perform()

    def send_keys(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def wait_for_texts(self, selector, expected):
        script = f"{_QUERY}.map(element => element.textContent)"
        wait_until(
            lambda: self.driver.execute_script(script, selector) == expected,
            message=f"{selector}: {expected}",
        )
