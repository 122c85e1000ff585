"""All that the cell's equipment says: the `context` topic, and the `[[inputs]]` of the settings."""

import math
import time
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack, closing
from importlib.util import find_spec

from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.feeds import TROUBLE_S, Arrival, Feed, MappedFeed
from meltwatch_stream.inputs.topics import TopicReader
from meltwatch_stream.measures import SIGNAL
from meltwatch_stream.messages import InputReport
from meltwatch_stream.settings import Settings

CONNECTING_S = 5.0


class Equipment:
    """Readers queue what arrives, and `deliver` hands it to `track` on the loop's thread."""

    def __init__(self, settings: Settings, track: ContextTrack) -> None:
        self._settings, self._track = settings, track
        self._arrivals: deque[Arrival] = deque()
        stale_s = settings.laser.context_stale_s
        self.context = Feed("context", stale_s, self._arrivals)
        self.mapped = [MappedFeed(each, stale_s, self._arrivals) for each in settings.inputs]
        track.signals.reserve(name for each in settings.inputs for name in each.signals)
        self._started_s, self._refused_s, self._refused = time.monotonic(), -math.inf, 0

    def listen(self, broker: str | None, stack: ExitStack) -> None:
        """Start the readers, until `stack` closes. Each connects again by itself."""
        if broker and (topics := [feed for feed in self.mapped if feed.settings.topic]):
            stack.enter_context(closing(TopicReader(topics, broker, self._settings.mqtt)))
        for feed in self.mapped:
            if feed.settings.opcua:
                if find_spec("asyncua") is None:
                    raise MeltwatchError(
                        f"the input {feed.name} needs the extra `opcua`; in the checkout, run: "
                        'pip install ".[opcua]"'
                    )
                from meltwatch_stream.inputs.nodes import NodeReader

                stack.enter_context(closing(NodeReader(feed)))
        self._started_s = time.monotonic()

    def deliver(self) -> None:
        for _ in range(len(self._arrivals)):
            feed, message, arrived_us = self._arrivals.popleft()
            try:
                self._track.receive(message, arrived_us, feed.stale_s)
            except InputError as error:
                feed.reject(f"a message was ignored: {error}")

    def expected_signals(self, banded: Iterable[str]) -> set[str]:
        """Those that are mapped, have come, or are among the measures that have a band."""
        named = {name.removeprefix(SIGNAL) for name in banded if name.startswith(SIGNAL)}
        return self._track.signals.names | named if self._has_started else set()

    def trouble(self) -> str | None:
        """What the alarm `input` says."""
        signals, now_s = self._track.signals, time.monotonic()
        if signals.refused != self._refused:
            self._refused, self._refused_s = signals.refused, now_s
        found = [
            f"the input {feed.name}: {problem}"
            for feed in (self.context, *self.mapped)
            if (problem := feed.problem()) and (self._has_started or not feed.outage)
        ]
        if now_s - self._refused_s < TROUBLE_S:
            found.append(f"{signals.refusal}, so values are refused")
        return "; ".join(found[:3]) or None

    def rejected(self) -> dict[str, int]:
        counts = {
            "context": self.context.rejected,
            "inputs": sum(feed.rejected for feed in self.mapped),
            "signals": self._track.signals.refused,
        }
        return {name: count for name, count in counts.items() if count}

    def reports(self) -> list[InputReport]:
        heard = [self.context] if self.context.messages else []
        return [feed.report() for feed in (*heard, *self.mapped)]

    @property
    def _has_started(self) -> bool:
        return time.monotonic() - self._started_s > CONNECTING_S
