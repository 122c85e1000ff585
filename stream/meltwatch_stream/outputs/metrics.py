"""`/metrics` for Prometheus, and `/health`."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, get_args
from wsgiref.simple_server import WSGIRequestHandler, make_server

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from meltwatch_models.errors import InputError
from meltwatch_stream.measures import series_of
from meltwatch_stream.messages import AlarmKind, FrameMessage, State, Status
from meltwatch_stream.outputs.counters import BUCKETS_S, Histogram
from meltwatch_stream.ports import listen
from meltwatch_stream.settings.schema import MetricsSettings

DEFAULT_PORT = 9464
HUNG_S = 3.0


class Reading(msgspec.Struct, frozen=True):
    """The monitor's latest figures, taken together so that they add up."""

    status: Status
    taken_s: float
    broker_up: bool
    alarms_raised: Mapping[str, int]
    stages: Mapping[str, Histogram]
    broker_shortcomings: Sequence[str]
    frames: Sequence[FrameMessage] = ()
    """A sample of the last second."""
    unmeasured: Mapping[str, int] = {}

    def problems(self) -> list[str]:
        """Why the cell is not being monitored, or its flags are not getting out."""
        problems = list(self.status.faults)
        if time.monotonic() - self.taken_s > HUNG_S:
            problems.append("the monitor's loop is not turning")
        if self.status.state in ("starting", "offline"):
            problems.append(f"the monitor is {self.status.state}")
        if not self.broker_up:
            problems.append("the broker does not answer")
        return problems + [f"the broker: {each}" for each in self.broker_shortcomings]


class _Collector(Collector):
    def __init__(self, cell: str, read: Callable[[], Reading]) -> None:
        self._cell, self._read = cell, read

    def collect(self) -> Iterator[Metric]:
        reading = self._read()
        status, frames, alarms = reading.status, reading.status.frames, reading.status.alarms
        recording = status.recording
        assert frames and alarms and recording  # noqa: PT018
        counter, gauge = self._family(CounterMetricFamily), self._family(GaugeMetricFamily)
        raised = {kind: reading.alarms_raised.get(kind, 0) for kind in get_args(AlarmKind)}
        yield counter("frames_seen", "Frames that the source took.", frames.seen)
        yield counter("frames_lost", "Frames that got no verdict.", frames.lost, "cause")
        yield counter("verdicts", "Frames judged.", frames.verdicts, "verdict")
        yield counter("frames_unpublished", "Verdicts that missed the broker.", frames.unpublished)
        yield counter("alarms_raised", "Alarms raised.", raised, "kind")
        yield counter("messages_rejected", "Inbound messages ignored.", status.rejected, "topic")
        dropped = sum(recording.dropped.values())
        yield counter("recordings_dropped", "Frames, verdicts and events not recorded.", dropped)
        yield gauge("recording_ok", "1 unless evidence is being lost.", not recording.problem)
        yield counter("frames_evicted", "Frames that made room.", recording.evicted, "reason")
        yield gauge("evidence_days", "How far back the trace is unbroken.", recording.horizon_days)
        states = {state: state == status.state for state in get_args(State)}
        yield gauge("state", "1 for the present state.", states, "state")
        yield gauge("healthy", "1 while /health answers 200.", not reading.problems())
        yield gauge("broker_up", "1 while the broker keeps up.", reading.broker_up)
        yield gauge("alarms_active", "Alarms not yet cleared.", len(alarms.active))
        yield gauge("alarms_unacknowledged", "Alarms to acknowledge.", alarms.unacknowledged_count)
        yield gauge("alarms_undelivered", "Revisions that wait for the broker.", alarms.undelivered)
        yield gauge("drift", "Shift from the training frames; above 1 is drift.", status.drift)
        optics = msgspec.structs.asdict(status.optics) if status.optics else {}
        optics.pop("state", None)
        yield gauge("optics", "The view against the model's: shares and factors.", optics, "figure")
        yield gauge("threshold", "The score from which a frame is flagged.", status.threshold)
        yield gauge("model", "1 for the active model.", {status.model or "": 1}, "model")
        yield counter("pools_unmeasured", "Lit frames with no size.", reading.unmeasured, "reason")
        measured = GaugeMetricFamily(
            "meltwatch_measure", "A measure's recent mean.", labels=["cell", "measure", "unit"]
        )
        for name, unit, values in series_of(reading.frames):
            measured.add_metric([self._cell, name, unit], values.mean())
        yield measured
        latency = HistogramMetricFamily(
            "meltwatch_latency_seconds", "A frame's time in each stage.", labels=["cell", "stage"]
        )
        for stage, histogram in reading.stages.items():
            edges = [*map(str, BUCKETS_S), "+Inf"]
            buckets = list(zip(edges, accumulate(histogram.counts), strict=True))
            latency.add_metric([self._cell, stage], buckets, histogram.sum_s)
        yield latency

    def _family(self, kind: type[CounterMetricFamily | GaugeMetricFamily]) -> Callable[..., Metric]:
        def family(
            name: str, text: str, values: Mapping[str, float] | float | None, label: str = ""
        ) -> Metric:
            metric = kind(f"meltwatch_{name}", text, labels=["cell", label])
            if isinstance(values, Mapping):
                for key, value in values.items():
                    metric.add_metric([self._cell, key], value)
            elif values is not None:
                metric.add_metric([self._cell], values)
            return metric

        return family


class _Server(ThreadingWSGIServer):
    def server_bind(self) -> None:
        # On Windows, SO_REUSEADDR would let a second cell bind a port that is in use.
        self.allow_reuse_address = sys.platform != "win32"
        super().server_bind()


class _Handler(WSGIRequestHandler):
    timeout = 5

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serve_metrics(
    settings: MetricsSettings, cell: str, read: Callable[[], Reading]
) -> Iterator[str]:
    """Serve until the block ends, and yield the server's URL."""
    registry = CollectorRegistry()
    registry.register(_Collector(cell, read))
    ProcessCollector(registry=registry)
    metrics = make_wsgi_app(registry)

    def route(environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return list(metrics(environ, respond))
        if environ["PATH_INFO"] != "/health":
            respond("404 Not Found", [("Content-Type", "text/plain")])
            return [b"try /metrics or /health\n"]
        reading = read()
        problems = reading.problems()
        code = "503 Service Unavailable" if problems else "200 OK"
        respond(code, [("Content-Type", "application/json")])
        body = {"ok": not problems, "state": reading.status.state, "problems": problems}
        return [msgspec.json.encode(body)]

    try:
        server = listen(
            lambda port: make_server(settings.host, port, route, _Server, _Handler),
            settings.port,
            DEFAULT_PORT,
        )
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {settings.host}: {error.strerror}; "
            "change metrics.host or metrics.port"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield f"http://{settings.host}:{server.server_port}"
        finally:
            server.shutdown()
