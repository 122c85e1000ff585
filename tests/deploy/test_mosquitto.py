"""deploy/mosquitto on a real broker, with a real monitor and the examples as its clients."""

import shutil
import ssl
import sys
from types import SimpleNamespace

import pytest

from meltwatch_stream.ports import free_port
from meltwatch_stream.store import jobs
from meltwatch_stream.store.folder import DataFolder
from tests.deploy.programs import ROOT, call, relocated
from tests.rig.commands import Running
from tests.rig.listener import Listener
from tests.rig.mosquitto import Mosquitto
from tests.rig.programs import needs
from tests.rig.waiting import until

pytestmark = needs("mosquitto_passwd", "mosquitto_sub", "openssl")
FILES, EXAMPLES = ROOT / "deploy" / "mosquitto", ROOT / "examples"

SETTINGS = """
cell = "cell1"
source = "sim"
sim = {{ width = 64, height = 64, fps = 50, episodes_per_minute = 30 }}
model = '{model}'
broker = "mqtts://localhost:{port}"
data_dir = "data"
metrics.port = 0
[mqtt]
username = "cell1"
password_file = "password"
ca_file = "certs/ca.pem"
commands = true
"""


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("plant"), free_port()
    (folder / "certs").mkdir()
    call(FILES / "make-certificates.sh", "elsewhere.example", cwd=folder / "certs")
    ca = shutil.copy(folder / "certs" / "ca.pem", folder)
    call(FILES / "make-certificates.sh", "localhost", "127.0.0.1", cwd=folder / "certs")  # renewed
    shutil.copy(FILES / "meltwatch.acl", folder)
    (folder / "meltwatch.passwords").touch(0o600)
    for user in ("cell1", "cell1-plc", "viewer"):
        call("mosquitto_passwd", "-b", folder / "meltwatch.passwords", user, f"{user} secret")
    places = {
        "/etc/mosquitto": folder,
        "listener 1883 127.0.0.1": "",  # the rig adds its own
        "listener 8883": f"listener {port} 127.0.0.1",
    }
    with Mosquitto(folder, relocated((FILES / "meltwatch.conf").read_text(), places)) as broker:
        yield SimpleNamespace(folder=folder, port=port, ca=ca, broker=broker)


@pytest.fixture(scope="module")
def monitor(plant, sim_model):
    config = plant.folder / "cell.toml"
    config.write_text(SETTINGS.format(model=sim_model, port=plant.port))
    (plant.folder / "password").write_text("cell1 secret\n")
    with Running("run", "--config", config) as running:
        yield running


def client(plant, user, cell="cell1"):
    def prepare(client):
        context = ssl.create_default_context(cafile=plant.ca)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13 on
        client.tls_set_context(context)
        client.username_pw_set(user, f"{user} secret")

    return Listener(f"mqtts://127.0.0.1:{plant.port}", cell, prepare)


def login(plant, user):
    tls = ["-h", "127.0.0.1", "-p", plant.port, "--cafile", plant.ca]
    return [*tls, "-u", user, "-P", f"{user} secret"]


@pytest.mark.parametrize(
    ("user", "allowed"),
    [
        ("viewer", []),
        ("cell1-plc", ["cell1/context", "cell1/label", "cell1/command"]),
        ("cell1", None),
    ],
)
def test_who_may_publish_what(plant, user, allowed):
    names = ("frame", "alarm", "status", "reply", "context", "label", "command")
    topics = [f"{cell}/{name}" for cell in ("cell1", "cell2") for name in names]
    passed = []
    for topic in topics:
        # MQTT 5, since 3.1.1 does not tell the sender of a refusal.
        publish = ["mosquitto_pub", "-V", 5, "-q", 1, "-t", f"meltwatch/{topic}", "-m", "{}"]
        if "Not authorized" not in call(*publish, *login(plant, user)).stderr:
            passed.append(topic)
    assert passed == (topics[: len(names)] if allowed is None else allowed)


def test_strangers_are_refused(plant):
    publish = ["mosquitto_pub", "-t", "meltwatch/cell1/command", "-m", "{}"]
    tls, local = login(plant, "viewer")[:6], ["-h", "127.0.0.1", "-p", plant.broker.port]
    for flags in (tls, local, [*tls, "-u", "cell1", "-P", "wrong"]):
        assert "not authorised" in call(*publish, *flags, check=False).stderr
    in_the_clear = [*tls[:4], "-u", "cell1", "-P", "cell1 secret"]
    assert call(*publish, *in_the_clear, check=False).returncode


def test_a_consumer_reads_but_only_the_plc_commands(plant, monitor):
    with client(plant, "viewer") as viewer, client(plant, "cell1-plc") as plc:
        viewer.wait("frame", verdict="ok")
        viewer.send("command", {"id": "theirs", "command": "set_threshold", "threshold": 1})
        assert plc.command("acknowledge", id="ours", alarm="all")["ok"]
        assert [reply["id"] for reply in plc["reply"]] == ["ours"]
        assert viewer.wait("status", fresh=True)["threshold"] < 1
        assert viewer["reply"] == []


def test_the_examples(plant, monitor):
    def was_started(job):
        with DataFolder(plant.folder / "data").reading() as db:
            return jobs.open_periods(db, job)

    password = {"MQTT_USERNAME": "viewer", "MQTT_PASSWORD": "viewer secret"}
    script = [sys.executable, EXAMPLES / "follow_cell.py"]
    environment = {"MQTT_CA_FILE": str(plant.ca), **password}
    with (
        Running("127.0.0.1", plant.port, command=script, env=environment) as python,
        Running(*login(plant, "viewer"), command=[EXAMPLES / "alarms.sh"]) as shell,
    ):
        until(lambda: {"ok", "defect"} <= set(python.output.splitlines()), 60, "both verdicts")
        until(lambda: "alarm raised: defect" in python.output, 60, "an alarm")
        until(lambda: 'meltwatch/cell1/alarm {"v":1' in shell.output, 60, "an alarm")
        call(EXAMPLES / "start_job.sh", *login(plant, "cell1-plc"))
        until(lambda: was_started("demo-1"), what="the job")
        monitor.kill()
        until(lambda: python.output.endswith("not monitored\n"), what="the silence")
