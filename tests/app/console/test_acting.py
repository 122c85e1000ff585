"""Actions land on what was on screen, or are refused. One console serves all these tests."""

import re
import socket
from contextlib import ExitStack

import pytest
from msgspec.json import encode
from msgspec.structs import replace
from playwright.sync_api import expect

from meltwatch.console.site import Site
from meltwatch_models.model import Model
from meltwatch_stream.clock import now_us
from meltwatch_stream.messages import AlarmCounts, Status
from meltwatch_stream.review.reference import label_reference_job
from meltwatch_stream.settings import load_settings
from meltwatch_stream.store import (
    alarms,
    jobs,
    label_history,
    log,
    models,
    promotion_checks,
    recipes,
)
from meltwatch_stream.store.labelling import labels
from meltwatch_stream.store.promotion_checks import Comparison, PromotionCheck
from tests.rig.browser import press_key, serving
from tests.rig.builds import alarm_over
from tests.rig.listener import Listener
from tests.rig.recorded import ANNA, record
from tests.rig.waiting import until

TABLET, PHONE = {"width": 1024, "height": 768}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def shared_cell(tmp_path_factory, shared_broker, sim_model, weak_model, camera_model):
    cell = record(tmp_path_factory.mktemp("data"), sim_model, seconds=10)
    files = sim_model, weak_model, camera_model
    cell.models = [Model.load(file).id for file in files]
    for file in files:
        models.add(cell.folder, Model.load(file), file)
    with serving(cell.folder.path, shared_broker) as console:
        cell.url = console.url
        yield cell


@pytest.fixture
def cell(shared_cell):
    """With no label in force, no alarm, no open job, and the first model in two recipes."""
    with shared_cell.folder.writing() as db:
        for each in label_history.history(db, -1):
            labels.undo(db, ANNA, each.number)
        db.execute("DELETE FROM alarms")
        jobs.switch(db, ANNA, None)
        for name in ("thin", "default"):
            recipes.store(db, name, recipes.Choice(shared_cell.models[0]))
        recipes.select(db, ANNA, "default")
    return shared_cell


def stored(cell, read, *more):
    with cell.folder.reading() as db:
        return read(db, *more)


def standing(cell):
    """First frame, last frame and kind of each label in force, the oldest first."""
    sets = [each.number for each in stored(cell, label_history.history, -1) if not each.undone_us]
    return [each[1:4] for number in sets[::-1] for each in stored(cell, labels.of_set, number)]


def raise_alarms(cell, names, first=40, last=44, **facts):
    with cell.folder.writing() as db:
        for name in names:
            alarm = alarm_over(str(name), cell.messages[first], cell.messages[last], **facts)
            alarms.save(db, replace(alarm, raised_us=now_us()))


def hold(page, pattern):
    """Keep requests unanswered, until the function that this returns is called."""
    held = []
    page.route(pattern, lambda route: route.continue_() if None in held else held.append(route))

    def release():
        held.append(None)
        for route in held[:-1]:
            route.continue_()

    return release


def button(page, name):
    return page.get_by_role("button", name=name).first


def shown_seq(page):
    expect(page.locator("#kinds")).to_be_enabled()
    return int(page.inner_text("#frame").split()[1])


def test_a_label_goes_to_the_frame_on_show_or_is_visibly_refused(cell, page):
    page.goto(f"{cell.url}/review")
    refusal, first = page.locator("#refusal"), shown_seq(page)
    # The second key comes with the next picture, sooner than anyone could have seen that.
    page.evaluate(
        """() => new MutationObserver((_, self) => {
            self.disconnect();
            document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "2", bubbles: true}));
        }).observe(document.querySelector("#frame"), {childList: true})"""
    )
    page.keyboard.press("1")
    expect(refusal).to_contain_text("only just come up")
    second = shown_seq(page)
    page.locator("[data-label=ok]").dblclick()
    expect(refusal).to_contain_text("double click")

    third, release = shown_seq(page), hold(page, "**/api/frame.png?*")
    with page.expect_request("**/api/frame.png?*"):
        page.locator("#items button").nth(15).click()
    page.keyboard.press("1")
    expect(refusal).to_contain_text("still loading")
    assert page.inner_text("#frame") == f"Frame {third}"
    assert f"seq={third}&" in page.get_attribute("#still img", "src")
    release()
    assert f"seq={shown_seq(page)}&" in page.get_attribute("#still img", "src")
    expect(page.locator("#saving")).to_be_hidden()
    assert standing(cell) == [(first, first, "stubbing"), (second, second, "ok")]


def test_the_queue_moves_on_before_a_label_is_saved_and_goes_on_without_a_reload(cell, page):
    page.goto(f"{cell.url}/review?count=2")
    page.on("load", lambda _: pytest.fail("the page was loaded again"))
    seen, tags = [], page.locator("#items .tag:visible")
    release = hold(page, "**/api/label")
    for key in "012":
        seen.append(shown_seq(page))
        page.keyboard.press(key)
    expect(tags).to_have_text(["ok…", "stubbing…", "dripping…"])
    page.keyboard.press("u")
    assert (shown_seq(page), standing(cell)) == (seen[2], [])
    release()
    expect(tags).to_have_text(["ok", "stubbing"])
    assert standing(cell) == [(seen[0], seen[0], "ok"), (seen[1], seen[1], "stubbing")]

    # A tag tells what is in force, whoever changes that.
    cell.control.label(cell.run, seen[0], seen[0], "dripping")
    page.route("**/api/label", lambda route: route.abort())
    page.keyboard.press("0")
    expect(tags).to_have_text(["dripping", "stubbing", "not saved"])


def test_new_kinds_need_no_mouse_keep_their_keys_and_leave_the_clip_alone(cell, page):
    raise_alarms(cell, ["old"], 40, 60)
    raise_alarms(cell, ["new"], 100, 120)
    page.goto(f"{cell.url}/review?show=alarms")
    for key in ("ArrowDown", "Escape"):
        press_key(page, key)
    seq, keys = shown_seq(page), page.locator("#kinds button")
    for typed, answer in (("pore", ()), ("driping", ("ArrowRight", "Enter"))):
        page.keyboard.type(f"n{typed}\n")
        if answer:
            expect(page.locator("#doubt .primary")).to_be_focused()
        for key in answer:
            page.keyboard.press(key)
        expect(page.locator("#labelled")).to_have_text(f"labelled {typed}")
    expect(keys.last).to_have_text(re.compile(r"4\s*driping"))
    assert standing(cell) == [(seq, seq, "pore"), (seq, seq, "driping")]
    assert (page.inner_text("#selection"), 40 <= seq <= 60) == (f"frame {seq}", True)

    cell.control.undo_label(stored(cell, label_history.history)[1].number)
    page.reload()
    press_key(page, "3")
    expect(page.locator("#refusal")).to_contain_text("stands for no kind")
    page.keyboard.press("4")
    expect(page.locator("#items .tag").first).to_have_text("driping")


def test_an_alarm_that_was_opened_while_active_is_labelled_to_its_end(cell, page):
    raise_alarms(cell, ["long"], 40, 44, cleared_us=None, state="raised", revision=1)
    page.goto(f"{cell.url}/review?show=alarms&alarm=long")
    expect(page.locator("#selection")).to_contain_text("so far")
    page.keyboard.press("2")
    expect(page.locator("#refusal")).to_contain_text("still active")
    raise_alarms(cell, ["long"], 40, 189)
    expect(page.locator("#selection")).to_have_text("frames 40 to 189")
    press_key(page, "2")
    expect(page.locator("#items .tag")).to_have_text("dripping")
    assert standing(cell) == [(40, 189, "dripping")]


def test_any_label_can_be_found_and_undone(cell, page):
    label_reference_job(cell.folder, cell.job, ANNA)
    with cell.folder.writing() as db:
        for seq in range(60):
            labels.add(db, ANNA, "person", "later", [labels.Label(cell.run, seq, seq, "dripping")])
    page.goto(f"{cell.url}/review/history")
    page.get_by_text("Older labels").click()
    expect(page.locator("#history")).to_contain_text("Job wall is good")
    page.get_by_role("searchbox").fill("WALL")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Undid")
    assert {each[2] for each in standing(cell)} == {"dripping"}


def test_an_action_is_refused_once_its_target_has_changed(cell, page):
    (first, second, third), control = cell.models, cell.control

    def refused(path, name, change, why):
        """Press a button of a page that `change` has just put out of date."""
        page.goto(cell.url + path)
        release = hold(page, lambda url: url == cell.url + path)
        change()
        before = stored(cell, log.last_number)
        button(page, name).click()
        expect(page.locator("#toast.bad")).to_contain_text(why)
        assert stored(cell, log.last_number) == before
        release()

    def promote(*in_turn):
        return lambda: [control.promote(each, now=True) for each in in_turn]

    raise_alarms(cell, range(41))
    refused("/", "Acknowledge all", lambda: raise_alarms(cell, [41]), "alarms have changed")
    control.start_job("A")
    refused("/jobs", "End job", lambda: control.start_job("B"), "job is B, not A")
    control.promote(second, now=True)
    refused("/models", f"Roll back to {first}", promote(third, second), f"is {third}, not {first}")
    control.promote(first)
    refused("/models", "Withdraw", control.roll_back, f"is none, not {first}")
    refused("/setup", "Apply threshold", lambda: control.select_recipe("thin"), "recipe is thin")


def test_a_double_click_on_withdraw_leaves_the_live_model(cell, page):
    first, second, third = cell.models
    cell.control.promote(second)
    cell.control.start_job("C")
    cell.control.promote(third)
    page.goto(f"{cell.url}/models")
    button(page, "Withdraw").click()
    expect(button(page, "Roll back")).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(page, "Shadow").click()
    expect(page.locator("#toast")).to_contain_text("Shadow is")
    choice = stored(cell, recipes.choice)[1]
    assert (choice.model, choice.upcoming, choice.earlier) == (second, None, ((first, None),))


def test_set_up_follows_changes_from_elsewhere_and_asks_about_extremes(cell, page):
    page.goto(f"{cell.url}/setup")
    typed, questions = page.get_by_label("Flag scores from"), []
    page.on("dialog", lambda dialog: questions.append(dialog.message))
    cell.control.set_threshold(0.123)
    expect(typed).to_have_value("0.123")
    expect(page.locator("#toast")).to_contain_text("changed elsewhere")
    typed.fill("1")
    cell.control.set_scale(0.5)
    expect(page.locator("#outdated")).to_be_visible()
    with page.expect_navigation():
        button(page, "Apply threshold").click()
    expect(page.locator("#toast")).to_contain_text("Threshold is 1, which flags next to nothing")
    assert ["defects pass as good" in each for each in questions] == [True]


def test_a_session_ends_with_the_next_and_then_acts_under_no_name(cell, page):
    def sign_in(name):
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator(".who")).to_have_text(name)

    raise_alarms(cell, ["one"])
    page.goto(f"{cell.url}/login")
    sign_in("Ada")
    earlier = page.context.cookies()
    page.locator(".who").click()
    sign_in("Grace")
    page.context.add_cookies(earlier)  # a token that the console does not know, as after a restart
    expect(page.locator(".who")).to_have_text("Sign in")
    button(page, "Acknowledge").click()
    expect(page.locator("form")).to_contain_text("session has ended")
    assert stored(cell, alarms.unacknowledged) == ["one"]


def test_models_tells_how_things_stand(cell, page):
    first, second, third = cell.models
    for model in (second, first):
        cell.control.promote(model)
    for _ in range(2):  # the first is rolled back, and then comes back in place of the second
        cell.control.roll_back()
    page.goto(f"{cell.url}/models")
    assert "rolled back" not in page.inner_text(f"#model-{first}")
    for model, share in ((third, 0.25), (second, 0.75)):
        figures = [Comparison("recall", 40, 4, 0.5, share, -0.3, 0.3, "unclear")]
        with cell.folder.writing() as db:
            check = PromotionCheck("too little evidence", model, first, [], figures, now_us())
            promotion_checks.save(db, check, "default")
        page.reload()
        assert f"{share:.1%}" in page.inner_text(".challenger")


def test_lists_keep_their_place_and_pages_fit_a_tablet_and_a_phone(cell, page):
    raise_alarms(cell, range(15))
    page.set_viewport_size(TABLET)
    page.goto(cell.url)
    expect(page.locator("#alarms li button").nth(2)).to_be_in_viewport(ratio=1)
    focused = page.locator("#alarm-3 button")
    focused.focus()
    place = focused.bounding_box()
    raise_alarms(cell, ["next"])
    expect(page.locator("#alarms")).to_contain_text("16 new")
    expect(focused).to_be_focused()
    assert focused.bounding_box() == pytest.approx(place, abs=1)

    page.set_viewport_size(PHONE)
    for path in ("", "setup", "review", "review/history", "jobs", "job?name=wall", "models"):
        page.goto(f"{cell.url}/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], path
    focused = page.locator(f"#model-{cell.models[1]} button").first
    focused.focus()
    cell.control.shadow(cell.models[2])
    expect(button(page, "Stop shadow")).to_be_attached()
    expect(focused).to_be_focused()


def test_a_defect_that_was_raised_before_the_console_listened_is_red(cell, page, shared_broker):
    raise_alarms(cell, ["unheard"], cleared_us=None, hint="check the standoff")
    page.goto(f"{cell.url}/cells")
    with Listener(shared_broker.url) as listener:
        for name, run, alarm in (("own", cell.run, "unheard"), ("other", "r9", "far")):
            counts = AlarmCounts([alarm], [], 0, 0, ["defect"])
            status = Status(t_us=now_us(), state="monitoring", run=run, model="m", alarms=counts)
            listener.client.publish(f"meltwatch/{name}/status", encode(status))
        expect(page.locator("#cells .verdict[data-tone=defect]")).to_have_count(2)
    expect(page.locator("#cells")).to_contain_text("Check the standoff")


@pytest.mark.parametrize(("monitored", "word"), [(False, "Not monitored"), (True, "No broker")])
def test_a_broker_that_ended_with_its_monitor_is_not_blamed(cell, monitored, word):
    with socket.socket() as deaf, ExitStack() as stack:
        deaf.bind(("127.0.0.1", 0))
        if monitored:
            stack.enter_context(cell.folder.monitoring())
        broker = f"mqtt://127.0.0.1:{deaf.getsockname()[1]}"
        site = Site(load_settings(data_dir=cell.folder.path, broker=broker))
        stack.callback(site.close)
        until(lambda: site.cells.problem)
        assert site.headline().word == word
