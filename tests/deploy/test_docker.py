"""What can be checked of docker/ without a Docker engine."""

import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from meltwatch_stream.ports import free_port
from meltwatch_stream.settings import load_settings
from tests.deploy.programs import ROOT, call, relocated
from tests.rig.commands import Running
from tests.rig.mosquitto import PROGRAM
from tests.rig.programs import needs
from tests.rig.waiting import until

FILES = ROOT / "docker"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PASSWORDS = {
    name: f"{name} s3:cr$t"
    for name in re.findall(r"(\w+)=\n", (FILES / ".env.example").read_text())
}
CAMERA = {"VENDOR_DIR": "/opt/vendor", "GENTL_PATH": "/opt/vendor/lib", "USB_GROUP_ID": "46"}


@pytest.fixture(scope="module")
def compose():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = call(*command, "version", check=False).stdout
            if version.startswith("Docker Compose"):  # 1.x is called docker-compose
                break
    else:
        pytest.skip("install docker-compose-v2")

    def config(variables, *overlays):
        files = [flag for name in ("compose.yaml", *overlays) for flag in ("-f", name)]
        flags = ["--env-file", ".env.example", "--profile", "*", "config", "--format", "json"]
        return call(*command, *files, *flags, cwd=FILES, env=os.environ | variables, check=False)

    return config


@pytest.fixture(scope="module")
def services(compose):
    overlays = sorted(file.name for file in FILES.glob("compose.*.yaml"))
    done = compose(PASSWORDS | CAMERA, *overlays)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(compose, name):
    done = compose(PASSWORDS | {name: ""})
    assert done.returncode
    assert name in done.stderr


def test_nothing_listens_beyond_loopback(services):
    assert services.keys() == {
        "mosquitto", "monitor", "console", "opcua", "training", "prometheus", "grafana"
    }  # fmt: skip
    assert not any("ports" in service for service in services.values())
    settings = load_settings(FILES / "cell" / "cell.toml")
    hosts = {
        settings.metrics.host,
        settings.console.host,
        settings.opcua.host,
        services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"],
        re.search(r"listen-address=(\S*):", " ".join(services["prometheus"]["command"]))[1],
        *re.findall(r"listener \d+ ?(.*)", (FILES / "mosquitto.conf").read_text()),
    }
    assert hosts == {"127.0.0.1"}


def test_what_is_mounted_and_built_exists(services):
    stages = (FILES / "Dockerfile").read_text().split("\nFROM base AS ")[1:]
    assert {stage.split()[0] for stage in stages} == {
        service["build"]["target"] for service in services.values() if "build" in service
    }
    for stage in stages:
        assert re.findall(r"USER (\d+)", stage) == ["10001"]
        extras = re.search(r"/src\[(.*?)\]", stage)[1].split(",")
        assert set(extras) <= PROJECT["project"]["optional-dependencies"].keys()
    for service in services.values():
        sources = [Path(volume["source"]) for volume in service["volumes"]]
        assert all(source.exists() for source in sources if source.is_relative_to(ROOT))
    context = (ROOT / ".dockerignore").read_text().split()
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {f"!{package}" for package in packages} <= set(context)


@needs("mosquitto", "mosquitto_passwd", "mosquitto_pub")
def test_the_broker_starts_with_the_given_passwords(services, tmp_path):
    broker, port = services["mosquitto"], free_port()
    shutil.copy(ROOT / "deploy" / "mosquitto" / "meltwatch.acl", tmp_path)
    places = {"/tmp/": f"{tmp_path}/", "/mosquitto/data": tmp_path, " 1883 ": f" {port} "}
    settings = relocated((FILES / "mosquitto.conf").read_text(), places)
    (tmp_path / "mosquitto.conf").write_text(settings + "user root\n")  # ignored unless root
    places = {
        "/tmp/": f"{tmp_path}/",
        "/mosquitto/config": tmp_path,
        "/usr/sbin/mosquitto": PROGRAM,
    }
    script = relocated(broker["command"][0], places)
    with Running(script, command=broker["entrypoint"], env=broker["environment"]) as running:
        until(lambda: "running" in running.output, what="mosquitto")

        def publish(*login):
            message = ["-V", 5, "-q", 1, "-t", "meltwatch/cell1/command", "-m", "{}"]
            return call(
                "mosquitto_pub", "-h", "127.0.0.1", "-p", port, *message, *login, check=False
            )

        password = services["monitor"]["environment"]["MELTWATCH_MQTT__PASSWORD"]
        assert publish("-u", "cell1", "-P", password).stderr == ""
        assert publish("-u", "cell1-plc", "-P", PASSWORDS["MQTT_PLC_PASSWORD"]).stderr == ""
        viewer = publish("-u", "viewer", "-P", PASSWORDS["MQTT_VIEWER_PASSWORD"])
        assert "Publish 1 failed: Not authorized" in viewer.stderr
        assert publish().returncode
