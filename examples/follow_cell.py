"""Say whether a cell's process is good, and print its alarms. Needs only paho-mqtt 2.

python follow_cell.py [HOST [PORT [CELL]]]
MQTT_USERNAME, MQTT_PASSWORD and MQTT_CA_FILE are taken from the environment.
"""

import json
import os
import sys
import time

from paho.mqtt.client import CallbackAPIVersion, Client

FRESH_S = 0.5  # at least two of the camera's frame times

host, port, cell = [*sys.argv[1:], *["127.0.0.1", "1883", "cell1"][len(sys.argv) - 1 :]]
topics = {f"meltwatch/{cell}/{name}": name for name in ("frame", "alarm")}
newest = None
defect_s = float("-inf")
revisions = {}


def on_connect(client, userdata, flags, reason, properties):
    print(f"broker: {reason}", flush=True)
    client.subscribe([(topic, 1) for topic in topics])  # here, so that a reconnect does it too


def on_message(client, userdata, received):
    global newest, defect_s
    name = topics.get(received.topic)
    if name == "frame":
        frame = json.loads(received.payload)
        if newest and newest["run"] == frame["run"] and frame["seq"] != newest["seq"] + 1:
            print(f"{frame['seq'] - newest['seq'] - 1} frames missing", flush=True)
        if frame["verdict"] == "defect":
            defect_s = time.monotonic()
        newest = frame
    elif name == "alarm":
        alarm = json.loads(received.payload)
        if alarm["revision"] > revisions.get(alarm["id"], 0):  # a revision can arrive twice
            revisions[alarm["id"]] = alarm["revision"]
            print(f"alarm {alarm['state']}: {alarm['kind']}: {alarm['hint']}", flush=True)


def verdict():
    if time.monotonic() - defect_s < FRESH_S:
        return "defect"  # held, since it may last only one frame
    if newest is None or abs(time.time() - newest["t_us"] / 1e6) > FRESH_S:
        return "not monitored"  # silence never means good
    return newest["verdict"]


client = Client(CallbackAPIVersion.VERSION2)
client.on_connect, client.on_message = on_connect, on_message
client.username_pw_set(os.environ.get("MQTT_USERNAME"), os.environ.get("MQTT_PASSWORD"))
if ca_file := os.environ.get("MQTT_CA_FILE"):
    client.tls_set(ca_file)
client.reconnect_delay_set(1, 2)
client.connect_async(host, int(port), keepalive=5)
client.loop_start()

shown = None
try:
    while True:
        if (now := verdict()) != shown:
            print(shown := now, flush=True)
        time.sleep(0.05)
except KeyboardInterrupt:
    client.disconnect()
