"""What `watch` and the demo show: each cell as its messages describe it."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import msgspec
import typer
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from meltwatch_stream.clock import now_us
from meltwatch_stream.health import CellHealth
from meltwatch_stream.messages import DECODERS, SILENT_S, Alarm, FrameMessage, Status
from meltwatch_stream.mqtt.subscription import Heard, Subscription

MAX_CELLS = 100
_TRACE = 60
_BARS = "▁▂▃▄▅▆▇█"
_DEFECT = "bold white on red"
_STYLES = {"ok": "bold white on green", "idle": "bold white on blue"}
_WARNING = "bold black on yellow"


@dataclass
class CellView:
    """Follows one cell's messages. `hear` yields a line for each thing worth telling."""

    verdicts: Counter[str] = field(default_factory=Counter)
    missed: int = 0
    """Frames that `seq` shows to be missing: lost at the source, or on their way here."""
    frame: FrameMessage | None = None
    health: CellHealth = field(default_factory=CellHealth)
    frame_s: float = 0.0
    _peak: FrameMessage | None = None
    _trace: deque[FrameMessage | None] = field(default_factory=lambda: deque(maxlen=_TRACE))
    _untold_gap: tuple[int, int] | None = None
    _told_down: bool = False

    def hear(self, message: FrameMessage | Alarm | Status) -> Iterator[str]:
        if isinstance(message, FrameMessage):
            self._hear_frame(message)
        elif isinstance(message, Alarm):
            self.health.hear_alarm(message, time.monotonic())
            frames = f"frames {message.first_seq} to {message.last_seq}"
            yield f"alarm {message.state}: {message.kind}, {frames}: {message.hint}"
        else:
            before = self.health.status
            if before is None or self._told_down or _news(message) != _news(before):
                yield ": ".join([f"monitor {message.state}", *message.faults])
            self.health.hear_status(message, (now_us() - message.t_us) / 1e6, time.monotonic())
            self._told_down = False

    def tick(self) -> Iterator[str]:
        self._trace.append(self._peak)
        self._peak = None
        if self._untold_gap:
            yield f"seq gap: {self._untold_gap[1]} frames missing from {self._untold_gap[0]} on"
            self._untold_gap = None
        if self.health.outage(time.monotonic()) == "silent" and not self._told_down:
            self._told_down = True
            yield f"no status for {SILENT_S:.0f} s: the cell is not being monitored"

    def summary(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in sorted(self.verdicts.items()))
        return f"{counts or 'no frames'}, {self.missed} missing"

    def _hear_frame(self, frame: FrameMessage) -> None:
        if self.frame is not None:
            expected = self.frame.seq + 1 if frame.run == self.frame.run else 0
            if (gap := frame.seq - expected) > 0:
                self.missed += gap
                first, untold = self._untold_gap or (expected, 0)
                self._untold_gap = first, untold + gap
        self.frame, self.frame_s = frame, time.monotonic()
        self.verdicts[frame.verdict] += 1
        if self._peak is None or (frame.score or -1) > (self._peak.score or -1):
            self._peak = frame

    def panel(self, name: str, broker_problem: str | None) -> Panel:
        rows, status = Table.grid(padding=(0, 2)), self.health.status
        down = self.health.outage(time.monotonic(), broker_problem)
        rows.add_row("Verdict", Text(" NOT MONITORED ", _WARNING) if down else self._headline())
        trace = Text()
        for frame in self._trace:
            if frame is None or frame.score is None:
                trace.append("·", "dim")
            else:
                bar = _BARS[int(min(max(frame.score, 0), 0.999) * len(_BARS))]
                trace.append(bar, "red" if frame.defect else "green")
        rows.add_row("Score", trace)
        rows.add_row("Frames", Text(self.summary()))
        if (frame := self.frame) and (context := frame.context):
            where = f"{context.job or 'no job'}, layer {context.layer}, track {context.track}"
            rows.add_row("Job", Text(where + (" (stale)" if context.stale else "")))
        if status and status.alarms and not down:
            rows.add_row(
                "Monitor", Text(f"{status.fps or 0:g} frames/s, model {status.model or 'none'}")
            )
            alarms = status.alarms
            rows.add_row(
                "Alarms",
                f"{len(alarms.active)} active, {alarms.unacknowledged_count} unacknowledged",
            )
        return Panel(rows, title=Text(name), title_align="left", expand=False)

    def _headline(self) -> Text:
        now_s, status = time.monotonic(), self.health.status
        frame = (self._trace and self._trace[-1]) or self.frame
        frame = frame if now_s - self.frame_s <= SILENT_S else None
        condition = self.health.condition(now_s, None, frame.verdict if frame else "unknown")
        word, style, detail = condition.upper(), _STYLES.get(condition, _WARNING), ""
        if condition in ("defect", "alarm"):
            word, style = "ALARM", _DEFECT if condition == "defect" else _WARNING
            detail = ", ".join(each.kind for each in self.health.alarms(now_s).values() if each)
        elif condition == "fault" and status:
            detail = "".join(status.faults[:1])
        elif frame is None:
            word, style = "NO FRAMES", _WARNING
        elif condition == "flagged":
            word, style, detail = "DEFECT", _DEFECT, frame.kind or ""
        return Text.assemble((f" {word} ", style), " ", detail)


def _news(status: Status) -> object:
    return status.run, status.state, status.faults


def show(
    subscription: Subscription, console: Console, going: Callable[[], bool], as_json: bool = False
) -> dict[str, CellView]:
    """Show what arrives while `going()`: live panels on a terminal, else a line each second."""
    cells: dict[str, CellView] = {}

    def tell(cell: str, line: str, in_no_message: bool = False) -> None:
        if not as_json:
            printable = "".join(each if each.isprintable() else " " for each in f"{cell}: {line}")
            console.print(f"{time.strftime('%H:%M:%S')} {printable}")
        elif in_no_message:
            _print_json_line(cell, "watch", msgspec.json.encode({"note": line}))

    def hear(heard: Heard) -> None:
        if heard.cell not in cells and len(cells) >= MAX_CELLS:
            return
        try:
            message = DECODERS[heard.name].decode(heard.payload)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            tell(heard.cell, f"an unreadable `{heard.name}` message: {error}")
            return
        if as_json:
            _print_json_line(heard.cell, heard.name, msgspec.json.format(heard.payload, indent=-1))
        for line in cells.setdefault(heard.cell, CellView()).hear(message):
            tell(heard.cell, line)

    live = console.is_terminal and not as_json
    summarised_s, problem = time.monotonic(), None
    with (
        suppress(KeyboardInterrupt),
        Live(console=console, auto_refresh=False) if live else nullcontext() as screen,
    ):
        while going():
            for heard in subscription.poll(0.1):
                hear(heard)
            if subscription.problem != problem and (problem := subscription.problem):
                tell("watch", f"no broker at {subscription.address}: {problem}", True)
            for name, view in cells.items():
                for line in view.tick():
                    tell(name, line, True)
            if screen is not None:
                panels: list[RenderableType] = [
                    view.panel(name, subscription.problem) for name, view in sorted(cells.items())
                ]
                screen.update(Group(*panels or ["Waiting for a cell to publish"]), refresh=True)
            elif time.monotonic() - summarised_s > 1:
                summarised_s = time.monotonic()
                for name, view in cells.items():
                    if summarised_s - view.frame_s < 1.2:
                        tell(name, view.summary())
    return cells


def _print_json_line(cell: str, name: str, payload: bytes) -> None:
    line = msgspec.json.encode({"cell": cell, "topic": name, "message": msgspec.Raw(payload)})
    typer.echo(line)  # as bytes, so that it is UTF-8 on every system
