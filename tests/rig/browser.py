import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.rig.commands import Running
from tests.rig.waiting import until

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def launch(browser_type):
    return browser_type.launch(executable_path=CHROMIUM, args=_FLAGS)


@contextmanager
def chromium():
    with sync_playwright() as playwright, launch(playwright.chromium) as browser:
        yield browser


def press_key(page, key):
    """On the Review page, as a person does: once the picture is there."""
    expect(page.locator("#kinds")).to_be_enabled()
    page.keyboard.press(key)


@contextmanager
def serving(data, broker, *flags, env=None):
    """Run the console of a data folder on a free port; its `url` says where."""
    arguments = "--data-dir", data, "--broker", broker.url, "--port", 0, *flags
    with Running("console", *arguments, env=env) as running:
        running.url = until(lambda: re.search(r"Console: (\S+)", running.output), 90, "it")[1]
        yield running
