"""A monitor on a GenTL camera, while mosquitto fails or its clients misbehave."""

import subprocess
import time

import numpy as np
import psutil
import pytest
import trustme

from meltwatch_stream.store import alarms
from meltwatch_stream.store.folder import DATABASE, DataFolder
from tests.rig.cell import monitoring
from tests.rig.commands import meltwatch
from tests.rig.listener import Listener
from tests.rig.mosquitto import Mosquitto
from tests.rig.programs import require
from tests.rig.waiting import until


def undelivered(tmp_path):
    if not (tmp_path / "data" / DATABASE).exists():
        return []
    with DataFolder(tmp_path / "data").reading() as db:
        return [(alarm.id, alarm.revision) for alarm in alarms.undelivered(db)]


def held_back(tmp_path, count=4):
    return until(lambda: len(waiting := undelivered(tmp_path)) >= count and waiting)


def assert_arrive_in_order(listener, revisions):
    listener.wait("alarm", id=revisions[-1][0], revision=revisions[-1][1])
    heard = list(dict.fromkeys((each["id"], each["revision"]) for each in listener["alarm"]))
    start = heard.index(revisions[0])
    assert heard[start : start + len(revisions)] == revisions


def test_alarms_outlast_an_absent_broker_and_a_kill_of_the_monitor(
    tmp_path, mosquitto, listener, camera_cell, episodic_frames
):
    _, settings = camera_cell(episodic_frames)
    mosquitto.stop()
    with monitoring(tmp_path, mosquitto, listener, settings) as running:
        held_back(tmp_path)
        assert "no broker" in running.output
    before_the_kill = undelivered(tmp_path)
    with monitoring(tmp_path, mosquitto, listener, settings) as running:
        revisions = held_back(tmp_path, len(before_the_kill) + 2)
        back_us = time.time() * 1e6
        mosquitto.start()
        assert_arrive_in_order(listener, revisions)
        first = listener.wait("frame")
        assert running.stop() == 0
    assert revisions[: len(before_the_kill)] == before_the_kill
    assert first["t_us"] > back_us - 500_000
    assert listener.wait("status", state="offline")["frames"]["unpublished"] > 100
    assert undelivered(tmp_path) == []
    latest = {each["id"]: each["state"] for each in listener["alarm"]}
    assert set(latest.values()) == {"cleared"}


@pytest.mark.parametrize(("fail", "recover"), [("kill", "start"), ("freeze", "thaw")])
def test_a_failed_broker_costs_counted_flags_and_no_alarm(
    tmp_path, mosquitto, listener, camera_cell, episodic_frames, fail, recover
):
    _, settings = camera_cell(episodic_frames)
    mosquitto.stop()  # saves the listener's session, as a broker with persistence does now and then
    mosquitto.start()
    with monitoring(tmp_path, mosquitto, listener, settings) as running:
        listener.wait("status", state="monitoring")
        getattr(mosquitto, fail)()
        failed_us = time.time() * 1e6
        revisions = held_back(tmp_path, 8)
        back_us = time.time() * 1e6
        getattr(mosquitto, recover)()
        assert_arrive_in_order(listener, revisions[2:])
        listener.wait("frame", fresh=True, where=lambda frame: frame["t_us"] > back_us)
        assert running.stop() == 0
        last = listener.wait("status", state="offline", where=lambda status: status["frames"])
    stale = [
        each for each in listener["frame"] if failed_us + 1.5e6 < each["t_us"] < back_us - 0.5e6
    ]
    assert stale == []
    assert last["frames"]["unpublished"] > 200


def test_a_killed_monitor_is_announced_by_its_last_will(tmp_path, broker, listener):
    with monitoring(tmp_path, broker, listener, 'source = "sim"'):
        run = listener.wait("status", state="monitoring")["run"]
    listener.wait("status", state="offline", run=run)
    with Listener(broker.url) as latecomer:
        assert latecomer.wait("status")["state"] == "offline"


def test_bad_inbound_messages_are_counted_and_change_nothing(
    tmp_path, broker, listener, camera_cell, good_frames
):
    _, settings = camera_cell(good_frames, more="mqtt.commands = true")
    listener.send(
        "command", {"id": "old", "command": "set_threshold", "threshold": 0.99}, retain=True
    )
    listener.send("context", {"job": "old", "laser_on": True}, retain=True)
    listener.send("label", {"run": "r", "seq": 0, "label": "ok"}, retain=True)
    junk = [
        b"",
        b"\xff\xfe",
        b"[]",
        b"[" * 9000,
        b'{"layer": "top"}',
        b'{"x_mm": 1e999}',
        b'{"v": 2}',
    ]
    with monitoring(tmp_path, broker, listener, settings) as running:
        listener.wait("status", state="monitoring")
        memory = psutil.Process(running.process.pid).memory_info().rss
        for name in ("context", "label", "command"):
            for payload in junk:
                listener.send(name, payload)
        listener.send("context", b'{"job": "big"}' + b" " * 100_000_000)
        status = listener.wait("status", rejected={"context": 9, "label": 8, "command": 8})
        with open(f"/proc/{running.process.pid}/status") as file:  # noqa: PTH123
            peak = next(int(line.split()[1]) for line in file if "VmHWM" in line) * 1024
    assert (status["state"], status["settings"], status["context"]) == ("monitoring", 0, None)
    assert peak - memory < 60e6
    assert {reply["ok"] for reply in listener["reply"]} == {False}


def test_commands_are_off_unless_enabled(tmp_path, broker, listener, camera_cell, good_frames):
    with monitoring(tmp_path, broker, listener, camera_cell(good_frames)[1]):
        listener.wait("status", state="monitoring")
        reply = listener.command("set_threshold", threshold=0.9)
        assert (reply["ok"], listener.wait("status", fresh=True)["settings"]) == (False, 0)
    assert "mqtt.commands" in reply["message"]


def test_a_broker_that_discards_our_messages_is_noticed_and_costs_no_alarm(
    tmp_path, camera_cell, episodic_frames
):
    (tmp_path / "acl").write_text("topic readwrite meltwatch/another/#\n")
    with (
        Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {tmp_path / 'acl'}") as broker,
        Listener(broker.url) as listener,
    ):
        with monitoring(tmp_path, broker, listener, camera_cell(episodic_frames)[1]) as running:
            until(lambda: "access list" in running.output)
            held_back(tmp_path)
        assert (
            "access list"
            in meltwatch("doctor", "--config", tmp_path / "cell.toml", status=1).stdout
        )


@pytest.fixture
def secure_broker(tmp_path):
    """A mosquitto that demands TLS, a client certificate and a password."""
    require("mosquitto_passwd")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca.pem")
    for name, identity in (("server", "127.0.0.1"), ("client", "cell")):
        authority.issue_cert(identity).private_key_and_cert_chain_pem.write_to_path(
            tmp_path / f"{name}.pem"
        )
    (tmp_path / "password.txt").write_text("s3cret\r\n")
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "passwords", "cell", "s3cret"], check=True
    )
    files = {
        "cafile": "ca.pem",
        "certfile": "server.pem",
        "keyfile": "server.pem",
        "password_file": "passwords",
    }
    lines = [f"{option} {tmp_path / name}" for option, name in files.items()]
    with Mosquitto(tmp_path, *lines, "require_certificate true", scheme="mqtts") as broker:
        yield broker


SECURE = {
    "CA_FILE": "ca.pem",
    "CERT_FILE": "client.pem",
    "USERNAME": "cell",
    "PASSWORD_FILE": "password.txt",
}


def test_tls_with_a_client_certificate_and_a_password_carries_every_frame(
    tmp_path, secure_broker, sim_frames
):
    def log_in(client):
        client.tls_set(tmp_path / "ca.pem", tmp_path / "client.pem")
        client.username_pw_set("cell", "s3cret")

    env = {f"MELTWATCH_MQTT__{name}": value for name, value in SECURE.items()}
    with Listener(secure_broker.url, prepare=log_in) as listener:
        flags = ["--source", sim_frames, "--broker", secure_broker.url, "--cell", "c1", "--loop", 4]
        meltwatch("run", *flags, cwd=tmp_path, env=env)
        listener.wait("status", state="offline")
        assert [each["seq"] for each in listener["frame"]] == list(range(4 * 690))


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"CA_FILE": "other-ca.pem"}, "certificate verify failed"),
        ({"PASSWORD": "wr0ng"}, "refuses us"),
    ],
)
def test_an_unverified_broker_or_a_wrong_password_is_named(
    tmp_path, secure_broker, good_frames, wrong, cause
):
    np.save(tmp_path / "frames.npy", good_frames[:9])
    env = {f"MELTWATCH_MQTT__{name}": value for name, value in (SECURE | wrong).items()}
    flags = ["--source", "frames.npy", "--fps", 100, "--broker", secure_broker.url]
    errors = meltwatch("run", *flags, cwd=tmp_path, env=env, status=1).stderr
    assert cause in errors
    assert "wr0ng" not in errors
