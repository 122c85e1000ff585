"""A `frame` message over MQTT for each verdict."""

import time

from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.outputs.output import Output, Results


class FlagPublisher(Output):
    def __init__(self, link: Link, wait_s: float) -> None:
        """`wait_s` for the broker is 0, unless the source can wait too."""
        self._link, self._wait_s = link, wait_s

    def send(self, results: Results) -> None:
        deadline_s = time.monotonic() + self._wait_s
        while time.monotonic() < deadline_s and self.is_behind():
            self._link.pump(0.002)
        self._link.send_frames(results.payloads)

    def is_behind(self) -> bool:
        return not self._link.ready
