import pytest
from playwright.sync_api import expect

from tests.rig.browser import CHROMIUM, chromium
from tests.rig.mosquitto import installed_broker

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("install chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab that says yes to questions. A script error, or a request elsewhere, fails the test."""
    problems = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: problems.append(str(error.error)))
        context.on("request", lambda asked: "//127.0.0.1:" in asked.url or problems.append(asked))
        context.on("dialog", lambda dialog: dialog.accept())
        tab = context.new_page()
        tab.note_violation = lambda line: "Security Policy" in line.text and problems.append(line)
        tab.on("console", tab.note_violation)
        yield tab
    assert not problems


@pytest.fixture(scope="module")
def shared_broker(tmp_path_factory):
    with installed_broker(tmp_path_factory.mktemp("broker")) as running:
        yield running
