import json
import threading
import uuid
from collections import defaultdict

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.rig.waiting import until


class Listener:
    """A plain paho client on one cell's topics. `listener["frame"]` lists what it has heard."""

    def __init__(self, url, cell="c1", prepare=lambda client: None):
        self._root = f"meltwatch/{cell}/"
        self._heard = defaultdict(list)
        subscribed = threading.Event()
        # A lasting session, so that a broker with persistence holds alarms while we reconnect.
        self.client = Client(
            CallbackAPIVersion.VERSION2, uuid.uuid4().hex[:20], clean_session=False
        )
        names = ("frame", "alarm", "status", "reply")
        self.client.on_connect = lambda client, *_: client.subscribe(
            [(self._root + name, 1) for name in names]
        )
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = self._hear
        self.client.reconnect_delay_set(0.05, 0.05)
        prepare(self.client)
        self.client.connect("127.0.0.1", int(url.rpartition(":")[2]))
        self.client.loop_start()
        assert subscribed.wait(10)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.disconnect()
        self.client.loop_stop()

    def __getitem__(self, name):
        return list(self._heard[name])

    def _hear(self, client, userdata, message):
        if message.topic.startswith(self._root):
            self._heard[message.topic.removeprefix(self._root)].append(json.loads(message.payload))

    def wait(self, name, where=lambda message: True, timeout_s=30, fresh=False, **fields):
        """The first message that matches; with `fresh`, the first from now on."""
        start = len(self._heard[name]) if fresh else 0

        def find():
            for message in self._heard[name][start:]:
                if all(message.get(key) == value for key, value in fields.items()) and where(
                    message
                ):
                    return message
            return None

        return until(find, timeout_s, f"a `{name}` message with {fields}")

    def send(self, name, message, retain=False):
        payload = message if isinstance(message, bytes) else json.dumps(message)
        self.client.publish(self._root + name, payload, qos=1, retain=retain).wait_for_publish(30)

    def command(self, command, id=None, **fields):
        """Send a command and return its reply."""
        request, earlier = id or uuid.uuid4().hex, len(self._heard["reply"])
        self.send("command", {"v": 1, "id": request, "command": command, **fields})
        return until(lambda: [each for each in self["reply"][earlier:] if each["id"] == request])[0]
