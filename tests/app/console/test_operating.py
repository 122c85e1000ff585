"""The console as an engineer uses it, in Chromium, beside a real monitor and broker."""

import json
import re
from itertools import groupby

import pytest
from playwright.sync_api import expect

from meltwatch_models.errors import InputError
from meltwatch_stream.camera.settings import Region
from meltwatch_stream.clock import now_us
from meltwatch_stream.control import Control
from meltwatch_stream.simulator import SimSettings, SimulatedCell
from meltwatch_stream.store import label_history
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.labelling.labels import Label
from meltwatch_stream.store.log import Actor
from tests.rig.browser import press_key, serving
from tests.rig.cell import monitoring
from tests.rig.waiting import until

SIM = {"seed": 5, "width": 64, "height": 64, "episodes_per_minute": 20, "fps": 20}
TAUGHT = 2200
GREEN = "rgb(18, 117, 63)"


@pytest.fixture
def folder(tmp_path):
    return DataFolder(tmp_path / "data", create=True)


def sim_settings(model, more="", **sim):
    lines = [f"sim.{name} = {value}" for name, value in sim.items()]
    return "\n".join([f"model = '{model}'", "source = 'sim'", more, *lines])


def press(page, name, says):
    page.get_by_role("button", name=name, exact=True).first.click()
    expect(page.locator("#toast")).to_contain_text(says)


def visit(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).first.click()


def drag(page, element, start, end):
    """From one place in an element to another, each as shares of its width and height."""
    box = element.bounding_box()
    for (x, y), then in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        then()


def test_the_whole_loop(tmp_path, folder, broker, listener, weak_model, page):
    cell = SimulatedCell(SimSettings(**SIM))
    settings = sim_settings(weak_model, "recording.sample_s = 0.05", **SIM)
    with monitoring(tmp_path, broker, listener, settings, "--fps=max", "--record=all") as rush:
        past = listener.wait("frame", where=lambda each: each["seq"] > TAUGHT, timeout_s=90)
        assert rush.stop() == 0
    run, weak = past["run"], past["model"]
    settings = sim_settings(weak_model, **SIM | {"seed": 0})

    def standing():
        with folder.reading() as db:
            sets = [each for each in label_history.history(db) if not each.undone_us]
            return [label[1:4] for each in sets for label in labels.of_set(db, each.number)]

    with (
        monitoring(tmp_path, broker, listener, settings),
        serving(folder.path, broker) as console,
    ):
        page.goto(f"{console.url}/login")
        page.get_by_label("Your name").fill("Ada")
        page.keyboard.press("Enter")
        expect(page.locator("#verdict b")).to_have_text("Defect")
        page.locator("#alarms li.active button").first.click()
        listener.wait("alarm", acknowledged_by="Ada")

        # A spot on the map opens the frames that were taken there.
        visit(page, "Jobs")
        visit(page, "sim-5-1")
        page.goto(page.url + "&view=top&layer=2")
        size = page.locator("#map .field").evaluate("(field) => field.getBoundingClientRect()")
        page.locator("#map .field").click(
            position={"x": size["width"] / 2, "y": size["height"] - 3}
        )
        expect(page.locator("#where")).to_contain_text(re.compile(r"layer 2, track 1, x 1[45]\.\d"))

        # One key labels a marked stretch, another undoes it, and the queue moves on by itself.
        expect(page.locator("#frame")).to_contain_text("Frame")
        page.locator("#scrubber").fill("3")
        expect(page.locator("#kinds")).to_be_enabled()
        first = int(page.locator("#frame").inner_text().split()[1])
        for key in ("i", "ArrowRight", "ArrowRight", "o", "1"):
            press_key(page, key)
        expect(page.locator("#labelled")).to_have_text("labelled stubbing")
        last = int(page.locator("#frame").inner_text().split()[1])
        assert standing() == [(first, last, "stubbing")]
        assert last >= first + 2
        page.keyboard.press("u")
        expect(page.locator("#labelled")).to_be_hidden()
        assert standing() == []
        for choice, stored in (("dripping", "dripping"), ("New kind: driping", "driping")):
            page.get_by_label("Another kind of defect").fill("driping")
            page.keyboard.press("Enter")
            offered = page.locator("#doubt").get_by_role("button", name=choice, exact=True)
            expect(offered).to_be_visible()
            assert standing() == []
            offered.click()
            expect(page.locator("#labels")).to_contain_text(f"are {stored}")
            assert [each[2] for each in standing()] == [stored]
            expect(page.locator("#frame")).to_contain_text("Frame")
            page.keyboard.press("u")
            expect(page.locator("#toast")).to_contain_text("Undid")
        with page.expect_response(lambda answer: "heat=true" in answer.url) as heat:
            page.keyboard.press("h")
        assert heat.value.ok
        visit(page, "Queue")
        expect(page.locator("#frame")).to_contain_text("Frame")
        rows = page.locator("[data-item]").all()
        queued = [json.loads(row.get_attribute("data-item")) for row in rows]
        for key in "02u0":
            press_key(page, key)
        expect(page.locator("#items .tag:visible")).to_have_text(["ok", "ok"])
        assert standing() == [
            (each["first_seq"], each["first_seq"], "ok") for each in queued[1::-1]
        ]
        for key in "uu":
            page.keyboard.press(key)
        expect(page.locator("#items .tag:visible")).to_have_count(0)

        # The simulator's ground truth stands in for an afternoon of that.
        truth = []
        for label, alike in groupby(range(TAUGHT), lambda seq: cell.truth(seq).label):
            first, *rest = alike
            truth += [Label(run, first, first + len(rest), label)] if label != "idle" else []
        with folder.writing() as db:
            labels.add(db, Actor("simulator", "command line"), "inspection", "the truth", truth)

        visit(page, "Models")
        press(page, "Start retraining", "Retraining has started")
        expect(page.locator("#retraining .step")).to_contain_text("Retraining: ")
        gate = page.locator(".challenger .gate b")
        expect(gate).to_be_visible(timeout=200_000)
        assert gate.inner_text() == "Gate: pass", page.locator(".challenger").inner_text()
        better = page.locator(".challenger h2 code").inner_text()
        expect(page.locator(".challenger tr", has_text="Recall on stubbing")).to_contain_text(
            "better"
        )
        with page.expect_popup() as card:
            page.locator(".challenger").get_by_text("Open its card").click()
        expect(card.value.locator("body")).to_contain_text(better)
        card.value.close()
        press(page, "Promote now", f"Model {better} is active")
        listener.wait("frame", model=better)
        expect(page.locator("#retraining .result")).to_contain_text(f"Trained model {better}")
        expect(page.locator("#retraining")).not_to_contain_text("approval")
        press(page, f"Roll back to {weak}", "active again")
        listener.wait("frame", fresh=True, model=weak)
        press(page, "Promote after this job", "takes over when the job ends")
        press(page, f"Withdraw {better}", "withdrawn")
        press(page, "Shadow", f"Shadow is {better}")
        listener.wait("status", shadow_model=better)
        press(page, "Compare", f"Comparing {better} has started")
        expect(page.locator("#retraining .result")).to_have_text(f"Comparing {better} is done.")

        page.goto(f"{console.url}/job/report?name=sim-0-1")
        for fact in ("Acknowledged by Ada", f"model {better} is active", "Simulated"):
            expect(page.locator("body")).to_contain_text(fact)
        assert page.pdf().startswith(b"%PDF")


def test_setting_up_and_then_losing_each_part(tmp_path, folder, broker, listener, sim_model, page):
    settings = sim_settings(sim_model, width=64, height=64, fps=50, episodes_per_minute=0)
    verdict, word = page.locator("#verdict"), page.locator("#verdict b")

    def has_kept_a_scored_frame():
        with folder.reading() as db:
            query = "SELECT 1 FROM scores, frames WHERE score NOT NULL"
            return db.execute(query).fetchone()

    def expect_dead(text):
        expect(word).to_have_text(text)
        expect(verdict).to_have_css("background-image", re.compile("repeating"))
        expect(page.locator("#figures")).to_have_css("filter", "grayscale(1)")

    with serving(folder.path, broker) as console:
        for path in ("setup", "review", "review?show=latest", "models", "jobs", ""):
            page.goto(f"{console.url}/{path}")
            expect(page.locator(".empty")).to_be_visible()
        expect_dead("Not monitored")

        with monitoring(tmp_path, broker, listener, settings) as monitor:
            expect(verdict).to_have_css("background-color", GREEN)
            expect(page.locator("#width")).to_have_text(re.compile(r"\d+ px"))
            expect(page.locator("#pool .edge")).to_have_attribute("d", re.compile("^M"))
            expect(page.locator("#cell")).to_have_text("c1")

            visit(page, "Set-up")
            expect(page.locator("#size")).to_contain_text("64×64")
            page.get_by_text("Measure", exact=True).click()
            drag(page, page.locator("#pool"), (0.25, 0.5), (0.75, 0.5))
            page.get_by_label("True length").fill("4")
            press(page, "Apply scale", "0.125")
            listener.wait("frame", where=lambda each: each.get("pool", {}).get("unit") == "mm")

            expect(page.locator("#pool-problems")).to_contain_text("none clips")
            page.get_by_role("button", name="Draw mask").click()
            drag(page, page.locator("#pool"), (0.45, 0.2), (0.9, 0.8))
            press(page, "Apply mask", "mask is set")
            listener.wait("frame", where=lambda each: each.get("pool_problem") == "border")
            expect(page.locator("#pool-problems")).to_contain_text("border or the mask")
            page.locator("#mask").get_by_text("Unset").click()
            expect(page.locator("#toast")).to_contain_text("mask is unset")
            page.get_by_label("Lowest").fill("0.1")
            page.get_by_label("Highest").fill("7")
            press(page, "Set band", "0.1 to 7 mm")

            before = listener["status"][-1]["threshold"]
            until(has_kept_a_scored_frame)  # the slider asks once, and the recorder lags a second
            page.locator("#slider").fill("0")
            expect(page.locator("#flagged td").last).to_contain_text("(100%)")
            expect(page.locator(".examples img").first).to_be_visible()
            assert listener.wait("status", fresh=True)["threshold"] == before
            page.locator("#slider").fill("0.9")
            press(page, "Apply threshold", "0.9")
            listener.wait("status", threshold=0.9)

            other = {"t_us": now_us(), "state": "fault", "run": "r", "faults": ["no camera"]}
            listener.client.publish("meltwatch/c2/status", json.dumps(other), retain=True)
            visit(page, "All cells")
            expect(page.locator("#cells h2")).to_have_text(["c1", "c2"])
            expect(page.locator("#cells .verdict").last).to_have_text("Not monitored")

            visit(page, "Live")
            expect(word).to_have_text("OK")
            broker.freeze()
            expect_dead(re.compile("Not monitored|No broker"))
            broker.kill()
            expect_dead("No broker")
            broker.start()
            expect(word).to_have_text("OK")

            visit(page, "Set-up")
            expect(page.locator("#size")).to_contain_text("64×64")
            drag(page, page.locator("#pool"), (0.13, 0.26), (0.88, 0.74))
            press(page, "Apply region", "trained on 64×64")
            page.get_by_label("Set the model aside").check()
            press(page, "Apply region", "48×32 at 8, 16")
            expect(page.locator("#size")).to_contain_text("48×32")
            visit(page, "Live")
            expect(word).to_have_text("No model")
            monitor.kill()

        expect_dead("Not monitored")
        expect(page.locator("#pool .veil")).to_contain_text("Not live")
        with pytest.raises(InputError, match="whole picture, which is 64×64"):
            Control(folder).set_region(Region(width=72, height=64))
        visit(page, "Jobs")
        page.get_by_label("The next job's name").fill("bracket 7")
        press(page, "Start job", "started job bracket 7")
        press(page, "End job", "Ended job bracket 7")
        visit(page, "bracket 7")
        expect(page.locator("#totals")).to_contain_text("monitor down")
        visit(page, "Live")
        assert console.stop() == 0
        expect_dead("No connection")
