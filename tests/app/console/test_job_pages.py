"""The Jobs list and a job's page, beside a data folder that changes under them."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from meltwatch_stream.control import Control
from meltwatch_stream.messages import Context
from meltwatch_stream.store import jobs, log
from meltwatch_stream.store.folder import DataFolder
from tests.rig.browser import serving
from tests.rig.builds import at, frame_at, log_frames, write_build

JOB = 'wall "7" </style>'


@pytest.fixture(scope="module")
def cell(tmp_path_factory, shared_broker):
    folder = DataFolder(tmp_path_factory.mktemp("data"), create=True)
    write_build(folder, JOB)
    with serving(folder.path, shared_broker) as running:
        yield folder, running.url


def test_a_job_is_described_signed_printed_and_resumed_and_its_page_follows(page, cell):
    folder, url = cell
    page.goto(f"{url}/login?next=/jobs")
    page.get_by_label("Your name").fill("Ada")
    page.keyboard.press("Enter")
    expect(page.locator("#jobs")).to_contain_text("39.2 s")
    page.get_by_role("link", name=JOB).click()
    page.get_by_label("Serial").fill("SN 7")
    form = page.locator("#acceptance form").element_handle()
    page.get_by_role("button", name="Save").click()
    form.wait_for_element_state("hidden")  # what there was to sign has changed
    page.get_by_label("Note").fill("CT is clean")
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator("#acceptance")).to_contain_text("Accepted by Ada")
    expect(page.get_by_label("Serial")).to_have_value("SN 7")
    Control(folder).acknowledge("all")
    expect(page.locator("#summary")).to_contain_text("0 unacknowledged")
    expect(page.locator("#acceptance")).to_contain_text("needs signing again")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.goto(url + page.get_by_role("link", name="Open report").get_attribute("href"))
    margin = page.evaluate("[...document.styleSheets[0].cssRules].at(-1).cssRules[0].style.content")
    assert margin == r'"Build report: wall \"7\" </style> · serial SN 7"'

    page.goto(f"{url}/jobs")
    page.get_by_label("The next job's name").fill(JOB)
    with page.expect_event("dialog") as asked:
        page.get_by_role("button", name="Start job").click()
    assert "same part" in asked.value.message
    expect(page.locator("#open")).to_contain_text(JOB)
    page.goto(f"{url}/job?{urlencode({'name': JOB, 'view': 'top'})}")
    expect(page.locator("#heading")).to_contain_text("to now")
    with folder.writing() as db:
        log_frames(db, [frame_at("run-b", 300, 200, Context(False, JOB, 4), "defect")])
        jobs.switch(db, log.CELL, None, at(201))
    expect(page.locator("#heading")).not_to_contain_text("to now")
    expect(page.locator("#layer")).to_contain_text("Layer 4")
    expect(page.locator("#map")).to_contain_text("1 flagged frame had no position")
