"""The rules and the dashboard, on a real Prometheus that scrapes a real monitor."""

import json
import math
import re
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

from meltwatch_stream.ports import free_port
from tests.deploy.programs import ROOT, call, relocated
from tests.rig.commands import Running
from tests.rig.programs import needs
from tests.rig.waiting import until

pytestmark = needs("prometheus", "promtool")
FILES = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/meltwatch.json").read_text())

SETTINGS = """
source = "sim"
sim = {{ width = 64, height = 64 }}
model = '{model}'
broker = "{broker}"
data_dir = "data"
alarms.drift_window_s = 1
metrics.port = {port}
"""


class Prometheus:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def get(self, path, **query):
        with urlopen(f"http://{self.address}/api/v1/{path}?{urlencode(query)}", timeout=10) as got:
            return json.load(got)["data"]

    def values(self, expression):
        found = self.get("query", query=expression)["result"]
        return [float(series["value"][1]) for series in found]

    def is_ready(self):
        with suppress(OSError):
            return self.values("1 + vector(1)") == [2]

    def alerts(self):
        alerts = self.get("alerts")["alerts"]
        return {(each["labels"]["alertname"], each["labels"].get("cell")) for each in alerts}


def test_each_trouble_raises_its_own_alert():
    assert "SUCCESS" in call("promtool", "check", "config", FILES / "prometheus.yml").stdout
    cases = Path(__file__).with_name("rules_test.yml")
    assert "SUCCESS" in call("promtool", "test", "rules", cases).stdout
    alerts = re.findall(r"alert: (\w+)", (FILES / "meltwatch.rules.yml").read_text())
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == set(alerts)


def test_a_real_scrape(tmp_path, broker, sim_model):
    port, prometheus, config = free_port(), Prometheus(), tmp_path / "cell.toml"
    config.write_text(SETTINGS.format(model=sim_model, broker=broker.url, port=port))
    shutil.copy(FILES / "meltwatch.rules.yml", tmp_path)
    quick = relocated((FILES / "prometheus.yml").read_text(), {"9464": port, "5s": "500ms"})
    (tmp_path / "prometheus.yml").write_text(quick)
    flags = [
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/tsdb",
        f"--web.listen-address={prometheus.address}",
    ]
    with Running("run", "--config", config) as monitor, Running(*flags, command=["prometheus"]):
        until(prometheus.is_ready, what="Prometheus")
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$cell", "cell1").replace("$__rate_interval", "20s")
                until(lambda q=query: any(map(math.isfinite, prometheus.values(q))), 60, query)
        variable = DASHBOARD["templating"]["list"][-1]["query"]
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable).groups()
        assert prometheus.get(f"label/{label}/values", **{"match[]": selector}) == ["cell1"]

        (group,) = prometheus.get("rules")["groups"]
        for rule in group["rules"]:
            assert rule["health"] == "ok"
            for selector in re.findall(r"\b(?:meltwatch|process)_\w+(?:\{.*?\})?", rule["query"]):
                assert prometheus.values(selector.replace('model=""', 'model!=""')), selector

        broker.kill()
        until(lambda: ("MeltwatchBrokerDown", "cell1") in prometheus.alerts(), what="the alert")
        assert ("MeltwatchHung", "cell1") not in prometheus.alerts()
        monitor.kill()
        until(lambda: ("MeltwatchDown", "cell1") in prometheus.alerts(), what="the alert")
