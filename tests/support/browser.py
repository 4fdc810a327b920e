"""Real Chromium. A conftest takes the fixtures with `from tests.support.browser import browser, open_page`."""

import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import wait_until

NODE_MODULES = Path(__file__).parents[2] / "node_modules"
TIMEOUT_MS = 30_000

_ANIMATIONS_FINISHED = """[document, ...[...document.querySelectorAll('*')].flatMap(e => e.shadowRoot ?? [])]
    .flatMap(root => root.getAnimations())
    .every(a => a.playState != 'running' || a.effect.getTiming().iterations == Infinity)"""

# Each context otherwise starts renderer processes for Chromium's own UI and a spare one, which costs about
# a third of a test's CPU time. This switch overrides Playwright's, so the last two lines repeat its features.
_DISABLE_FEATURES = (
    "--disable-features=InitialWebUI,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,"
    "WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,WebUIOmniboxPopup,WebUIReloadButton,"
    "HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,LensOverlay"
)


@contextmanager
def launch_browser():
    # The headless shell is the same engine without the browser's UI, and a page costs it half the CPU time.
    program = next(
        filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None
    )
    assert program, "chromium is not on PATH; `make test` installs it"
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program, args=[_DISABLE_FEATURES])
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def browser():
    """One per module: while Playwright runs, it owns the thread's event loop, and asyncio.run() would fail."""
    with launch_browser() as launched:
        yield launched


@pytest.fixture
def open_page(browser):
    """open_page(url=None, **options of a Playwright context). An uncaught script error fails the test."""
    errors = []

    def open_page(url=None, **options):
        context = contexts.enter_context(browser.new_context(**{"locale": "en-US", **options}))
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda caught: errors.append(caught.error))
        page = context.new_page()
        if url:
            page.goto(url)
        return page

    with ExitStack() as contexts:
        yield open_page
    assert not errors


def find_axe_violations(page):
    """Return the accessibility violations of the current page. Works under any CSP."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((NODE_MODULES / "axe-core/axe.min.js").read_text() + ";0")
    # A running fade would distort the contrast measurement.
    wait_until(lambda: page.evaluate(_ANIMATIONS_FINISHED))
    violations = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
    return [
        (each["id"], node["html"], node["failureSummary"]) for each in violations for node in each["nodes"]
    ]
