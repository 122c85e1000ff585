import threading
from functools import partial
from http.client import HTTPConnection, HTTPSConnection
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from ssl import create_default_context
from urllib.parse import quote

import pytest
import trustme
from playwright.sync_api import expect

from meltwatch.console.access import Access
from meltwatch_models.errors import InputError
from meltwatch_stream.control import Control
from meltwatch_stream.settings.schema import ConsoleSettings
from meltwatch_stream.store import alarms, log
from meltwatch_stream.store.folder import DataFolder
from meltwatch_stream.store.log import Actor
from tests.rig.browser import serving
from tests.rig.builds import write_build
from tests.rig.commands import meltwatch

JOB = """=<img src=x onerror="document.title=1">'&/?#"""
PASSWORD = "wire and laser"
FRAME = "/api/frame.png?run=run-a&seq=250"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = DataFolder(tmp_path_factory.mktemp("data"), create=True)
    write_build(made, JOB)
    Control(made, Actor("<u>ada</u>", "console")).label_alarm("drip", "<u>pore</u>")
    return made


@pytest.fixture(scope="module")
def console(folder, shared_broker):
    with serving(folder.path, shared_broker) as running:
        yield running.url


def ask(url, path, body=None, connect=HTTPConnection, **headers):
    """The status and text of an answer. A body is posted as from the console's own page."""
    own = {"Origin": url, "Content-Type": "application/json"} if body is not None else {}
    own |= {name.replace("_", "-"): value for name, value in headers.items()}
    connection = connect(url.partition("//")[2], timeout=60)
    try:
        sent = {name: value for name, value in own.items() if value is not None}
        connection.request("GET" if body is None else "POST", path, body, sent)
        answer = connection.getresponse()
        return answer.status, answer.read().decode(errors="replace")
    finally:
        connection.close()


def waiting(folder):
    with folder.reading() as db:
        return alarms.unacknowledged(db)


def test_host_and_origin_are_checked(console, folder):
    before, acknowledge = (
        waiting(folder),
        partial(ask, console, "/api/acknowledge", '{"alarm":"all"}'),
    )
    assert ask(console, "/", Host="localhost:9000")[0] == 200  # a published port, or a tunnel
    assert ask(console, "/", Host="other.test")[0] == 421
    assert ask(console, "/api/pulse", Origin="http://other.test")[0] == 403
    assert acknowledge(Host="other.test", Origin="http://other.test")[0] == 421
    for origin in ("http://other.test", "http://127.0.0.1:1", "null", None):
        assert acknowledge(Origin=origin)[0] == 403
    assert waiting(folder) == before != []


def test_another_page_in_the_browser_can_neither_act_nor_read(console, folder, page, tmp_path):
    (tmp_path / "index.html").write_text(f'<a href="{console}/jobs">link</a>')
    handler, before = partial(SimpleHTTPRequestHandler, directory=tmp_path), waiting(folder)
    attempts = """async ([url, frame]) => {
        const load = (tag, src) => new Promise((done) => {
            const element = Object.assign(document.createElement(tag), {src});
            element.onload = () => done("loaded");
            element.onerror = () => done("refused");
            document.body.append(element);
        });
        const post = {method: "POST", mode: "no-cors", body: '{"alarm": "all"}'};
        await fetch(`${url}/api/acknowledge`, post).catch(() => {});
        await load("iframe", `${url}/jobs`);
        const read = await fetch(`${url}/api/pulse`).then(() => "loaded", () => "refused");
        return [read, await load("img", url + frame)];
    }"""
    assert ask(console, FRAME)[0] == 200
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        other.shutdown()
    page.remove_listener("console", page.note_violation)  # here the refusals are what is wanted
    assert page.evaluate(attempts, [console, FRAME]) == ["refused", "refused"]
    assert "Start job" not in page.frames[1].content()
    assert waiting(folder) == before
    page.click("a")
    expect(page.locator("h1")).to_have_text("Jobs")


def test_names_and_labels_stay_text(console, page):
    page.goto(f"{console}/jobs")
    page.get_by_role("link", name=JOB).click()
    expect(page.locator("h1")).to_have_text(JOB)
    expect(page.locator("#alarms")).to_contain_text("labelled <u>pore</u>")
    with page.expect_download() as download:
        page.get_by_text("alarms.csv").click()
    assert "\"'=<img" in download.value.path().read_text("utf-8")
    page.get_by_role("link", name="Clip").click()
    expect(page.locator("#where")).to_contain_text(JOB)
    expect(page.locator("#labelled")).to_have_text("labelled <u>pore</u>")
    expect(page.locator("#labels")).to_contain_text("<u>ada</u>")
    assert page.locator("u, img[src=x]").count() == 0
    page.goto(f"{console}/job/report?name={quote(JOB)}")
    expect(page.locator("h1")).to_have_text(JOB)


def test_a_clip_that_fails_to_load_leaves_the_label_with_the_one_on_show(console, page):
    page.goto(f"{console}/review?show=latest")
    expect(page.locator("#frame")).to_contain_text("Frame")
    shown = page.inner_text("#selection")
    page.route("**/api/clip?*", lambda route: route.abort())
    page.route("**/api/label", lambda route: route.abort())
    page.locator("#items button").last.click()  # of the earlier run
    expect(page.locator("#toast")).to_contain_text("does not answer")
    with page.expect_request("**/api/label") as asked:
        page.keyboard.press("0")
    sent = asked.value.post_data_json
    assert (sent["run"], f"frame {sent['first_seq']}") == ("run-b", shown)
    expect(page.locator("#items button").first).to_have_attribute("aria-current", "true")


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/job?name=nope", None, 400, "no job"),
        ("/nowhere", None, 404, "Not Found"),
        ("/models/card?model=../meltwatch", None, 400, "has no model"),
        ("/api/frame.png?run=run-a&seq=251", None, 400, "not kept"),
        (f"/api/clip?run=run-a&first_seq=0&last_seq={10**30}", None, 400, "ast_seq"),
        ("/api/threshold-effect?threshold=nan", None, 400, "hreshold"),
        ("/api/start-job", '{"name": "  "}', 400, "1 to 200 characters"),
        ("/api/start-job", '{"name": "\\ud800"}', 400, "ame"),
        ("/api/start-job", "{", 400, "JSON"),
        ("/api/start-job", "[" * 9000, 400, "body"),
        ("/api/start-job", " " * 20_000, 413, "16384 bytes"),
        ("/api/scale", '{"recipe": "default", "mm_per_px": NaN}', 400, "between 0 and"),
        (
            "/api/label",
            '{"run":"run-a","first_seq":5,"last_seq":999,"label":"ok"}',
            400,
            "up to 399",
        ),
        ("/api/roll-back", "{}", 400, "no earlier model"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests_get_their_cause(console, path, body, status, cause):
    answer = ask(console, path, body)
    assert answer[0] == status
    assert cause in answer[1]


def test_beyond_loopback_there_is_no_console_without_a_password(tmp_path):
    for host in ("0.0.0.0", "::", "192.0.2.7", "cell.test"):  # judged here, never listened on
        with pytest.raises(InputError, match="needs a login"):
            Access(ConsoleSettings(host=host))
    with pytest.raises(InputError, match="at least 8"):
        Access(ConsoleSettings(password=""))
    (tmp_path / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    named = {"host": "0.0.0.0", "names": ("Cell.test",), "password_file": tmp_path / "password"}
    access = Access(ConsoleSettings(**named))
    hosts = "192.0.2.7:80", "[2001:db8::1]:8750", "cell.TEST:1", "localhost", "other.test", "["
    assert [access.answers_to(host) for host in hosts] == [True] * 4 + [False] * 2
    assert access.who("") is None
    assert access.who(access.sign_in(" Ada  L ", PASSWORD, "a")) == "Ada L"
    for _ in range(5):
        with pytest.raises(InputError, match="not the console's password"):
            access.sign_in("Ada", "wrong", "a")
    with pytest.raises(InputError, match="too many"):
        access.sign_in("Ada", PASSWORD, "a")
    assert access.sign_in("Grace", PASSWORD, "b")


def test_with_a_password_and_https_nothing_works_until_someone_signs_in(
    folder, shared_broker, browser, tmp_path
):
    authority, trust = trustme.CA(), create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    env = {
        "MELTWATCH_CONSOLE__PASSWORD": PASSWORD,
        "MELTWATCH_CONSOLE__CERT_FILE": f"{tmp_path}/pem",
    }
    with (
        serving(folder.path, shared_broker, env=env) as console,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        stranger = partial(ask, console.url, connect=partial(HTTPSConnection, context=trust))
        paths = "/health", "/", "/job/report?name=x", FRAME, "/api/picture"
        assert [stranger(path)[0] for path in paths] == [200, 303, 303, 401, 401]
        assert stranger("/api/acknowledge", '{"alarm": "all"}')[0] == 401

        page = context.new_page()
        page.goto(f"{console.url}/job?name={quote(JOB)}")
        page.get_by_label("Your name").fill("Grace")
        for password, shown in (("wrong", "not the console's password"), (PASSWORD, "Defect map")):
            page.get_by_label("password").fill(password)
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator("body")).to_contain_text(shown)
        page.get_by_role("button", name="Acknowledge").first.click()
        expect(page.locator("#alarms")).to_contain_text("✓ Grace")
        with folder.reading() as db:
            assert log.after(db, 0)[-1][2:5] == ("Grace", "console", "acknowledge")

        (cookie,) = context.cookies()
        assert (cookie["httpOnly"], cookie["secure"]) == (True, True)
        replayed = partial(stranger, "/api/pulse", Cookie=f"{cookie['name']}={cookie['value']}")
        assert replayed()[0] == 200
        page.get_by_role("link", name="Grace").click()
        with page.expect_response("**/api/logout"):
            page.get_by_role("button", name="Sign out").click()
        assert replayed()[0] == 401
        assert console.stop() == 0
        assert PASSWORD not in console.output


def test_a_taken_port_and_a_missing_folder_are_explained(console, folder, shared_broker, tmp_path):
    flags = (
        "console",
        "--broker",
        shared_broker.url,
        "--port",
        console.rpartition(":")[2],
        "--data-dir",
    )
    assert "change --host or --port" in meltwatch(*flags, folder.path, status=2).stderr
    assert "not a meltwatch data folder" in meltwatch(*flags, tmp_path, status=2).stderr
