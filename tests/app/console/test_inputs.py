"""A robot's messages and a sensor's signal, on each page that shows them."""

import json

from playwright.sync_api import expect

from meltwatch_stream.settings import Settings
from meltwatch_stream.store.folder import DataFolder
from tests.rig.browser import serving
from tests.rig.plant import monitor_thread, repeating


def test_inputs_show_under_set_up_and_signals_on_live_in_review_and_in_the_report(
    tmp_path, broker, listener, page
):
    folder = DataFolder(tmp_path / "data", create=True)
    robot = {"topic": "robot", "part_number": "n", "y_mm": "Y", "signals": {"<pd>": "pd"}}
    settings = Settings(
        cell="c1", source="sim", sim={"width": 64, "height": 64, "fps": 50}, broker=broker.url,
        data_dir=folder.path, metrics={"port": 0}, inputs=[robot],
    )  # fmt: skip
    message = json.dumps({"n": "<b>7</b>", "pd": 0.75})
    with (
        serving(folder.path, broker) as console,
        repeating(lambda: listener.client.publish("robot", message)),
        monitor_thread(settings),
    ):
        page.goto(f"{console.url}/setup")
        for text in (message, "signals.<pd> = 0.75", "part_number = <b>7</b>", "y_mm no match yet"):
            expect(page.locator("#inputs")).to_contain_text(text)
        page.goto(console.url)
        expect(page.locator("#measure")).to_contain_text("Signal <pd>")
        page.goto(f"{console.url}/review?show=latest")
        expect(page.locator("#where")).to_contain_text("<pd> 0.75")
        job = listener.wait("frame", lambda each: "job" in each.get("context", ()))["context"][
            "job"
        ]
        page.goto(f"{console.url}/job/report?name={job}")
        expect(page.locator("body")).to_contain_text("Signal <pd>")
