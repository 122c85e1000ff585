"""Starting a monitor from its settings: the one place where its parts are put together."""

import secrets
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import cv2
import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from meltwatch_models.errors import InputError
from meltwatch_stream.alarms.book import AlarmBook
from meltwatch_stream.alarms.detection import AlarmDetection
from meltwatch_stream.alarms.outbox import Outbox
from meltwatch_stream.clock import now_us
from meltwatch_stream.inputs.context import ContextTrack
from meltwatch_stream.inputs.equipment import Equipment
from meltwatch_stream.inputs.inbox import Inbox
from meltwatch_stream.judging.judge import Judge
from meltwatch_stream.messages import Reply, Status
from meltwatch_stream.monitor.active_recipe import ActiveRecipe
from meltwatch_stream.monitor.cell_job import CellJob
from meltwatch_stream.monitor.intake import Intake
from meltwatch_stream.monitor.loop import OUTPUT_WAIT_S, Monitor
from meltwatch_stream.monitor.loop_calls import LoopCalls, LoopTarget
from meltwatch_stream.monitor.recipe_loader import RecipeLoader
from meltwatch_stream.monitor.requests import RequestHandler
from meltwatch_stream.monitor.start_up import StartUp
from meltwatch_stream.monitor.status import Reporter
from meltwatch_stream.mqtt.address import BrokerAddress
from meltwatch_stream.mqtt.embedded import embedded_broker
from meltwatch_stream.mqtt.link import Link
from meltwatch_stream.outputs.counters import Counters
from meltwatch_stream.outputs.flags import FlagPublisher
from meltwatch_stream.outputs.metrics import serve_metrics
from meltwatch_stream.recording.recorder import Recorder
from meltwatch_stream.settings import Settings
from meltwatch_stream.sources.opening import open_source
from meltwatch_stream.sources.replay import Replay
from meltwatch_stream.sources.timeline import Timeline
from meltwatch_stream.store import alarms, jobs, recipes, runs
from meltwatch_stream.store.folder import DataFolder, Db, set_state
from meltwatch_stream.store.writer import StoreWriter


@contextmanager
def open_monitor(settings: Settings) -> Iterator[Monitor]:
    """Open the model, data folder, source and broker; close them when the block ends.

    >>> with open_monitor(load_settings(source="sim")) as monitor:  # doctest: +SKIP
    ...     monitor.run()
    """
    with ExitStack() as stack:
        # Thread pools only add spinning and jitter to work this small.
        stack.enter_context(threadpool_limits(1))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        # The loop gives up the GIL in every library call, and by default waits 5 ms to get it back.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.00005)
        # glibc hands a batch's arrays back to the system, and then faults them in again for the
        # next batch, until it has seen a larger block freed.
        np.empty(8 * 2**20, np.uint8)
        yield _assemble(settings, stack)


def _assemble(settings: Settings, stack: ExitStack) -> Monitor:
    """Give each part what it needs. `stack` closes what is opened here."""
    run = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"
    loader = RecipeLoader(settings)
    folder = DataFolder(settings.folder, create=True)
    start_up = StartUp(folder, loader, stack)
    start_up.hold()
    with folder.reading() as db:
        if not settings.is_camera and runs.had_camera(db):
            raise InputError(
                f"{folder.path} belongs to a camera, whose job and model a replay would "
                "change; give the replay a folder of its own with --data-dir"
            )
    broker = settings.broker or stack.enter_context(embedded_broker())
    in_force = start_up.choose_recipe()
    recipe = loader.load(*in_force)
    source = stack.enter_context(closing(open_source(settings, recipe.camera)))
    timeline = source.timeline if isinstance(source, Replay) else None
    start_up.write(partial(_begin, run, broker, settings, timeline, now_us()))
    with folder.reading() as db:
        job, undelivered = settings.job or jobs.open_job(db), alarms.undelivered(db)
        left_active, unacknowledged = alarms.active(db), alarms.unacknowledged(db)
    worker = stack.enter_context(ThreadPoolExecutor(1, "meltwatch-work"))
    writer = stack.enter_context(closing(StoreWriter(folder)))
    start_up.hand_over(writer)
    writer.start()
    counters, calls = Counters(), LoopCalls()

    # Taking and judging frames.
    new_judge = partial(Judge, laser=settings.laser, run=run, lap=counters.lap, worker=worker)
    active = ActiveRecipe(recipe, new_judge, source, settings, writer, run)
    active.note()
    context = ContextTrack(settings.laser.context_stale_s, job, active.change_job)
    context.applied = CellJob(writer, settings.laser.context_stale_s).observe
    equipment = Equipment(settings, context)
    equipment.listen(broker, stack)
    intake = Intake(source, context, equipment, counters, settings.job)

    # Outputs, the most urgent first.
    def will() -> bytes:
        return msgspec.json.encode(Status(t_us=now_us(), state="offline", run=run))

    address = BrokerAddress.parse(broker)
    # The inbox answers through the link, so it is made later.
    link = Link(address, settings.mqtt, settings.cell, run, will, lambda got: inbox.receive(got))
    stack.callback(link.close)
    own_clock = intake.now_us if intake.timeline else None
    recorder = Recorder(settings.recording, folder, run, not intake.is_replay, own_clock)
    outputs = [FlagPublisher(link, OUTPUT_WAIT_S if intake.unpaced else 0), counters, recorder]

    # Alarms.
    outbox = Outbox(link, writer, undelivered)
    book = AlarmBook(run, outbox.add, intake.now_us)
    book.resume(left_active, unacknowledged)
    detection = AlarmDetection(settings, book, recorder.ask_for_clip, worker, intake.now_s())
    detection.tune(recipe, intake.stated_fps)

    # Requests and status.
    def reply(message: Reply) -> None:
        link.send("reply", msgspec.json.encode(message))

    target = LoopTarget(calls.call, active.switch, book.acknowledge, context.set_job, reply)
    requests = RequestHandler(target, run, folder, writer, recorder, loader, in_force)
    inbox: Inbox = Inbox(equipment.context, settings.mqtt.commands, requests.submit, reply)
    reporter = Reporter(
        run, intake, context, active, counters, detection, book, outbox, inbox, link, recorder,
        writer,
    )  # fmt: skip
    metrics = serve_metrics(settings.metrics, settings.cell, lambda: reporter.reading)
    return Monitor(
        intake, active, outputs, detection, outbox, link, requests, calls, counters, reporter,
        run, str(address), stack.enter_context(metrics),
    )  # fmt: skip


def _begin(
    run: str, broker: str, settings: Settings, timeline: Timeline | None, t_us: int, db: Db
) -> None:
    """Note the run, and its job. A recording gives both their time."""
    set_state(db, "broker", broker)
    runs.begin(db, run, settings.source, timeline.span_us[0] if timeline else t_us)
    if settings.job is not None:
        jobs.switch(db, recipes.SETTINGS, settings.job, t_us)
    if timeline and (job := jobs.open_job(db)):
        jobs.add_recorded(db, job, timeline.span_us, timeline.pauses_us())
