"""The demo on a terminal: a panel that is redrawn, or without a terminal a line per incident."""

import time
from collections.abc import Mapping

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

import simulator
from stream_detector.connectors.escaping import printable
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import Incident, Result
from stream_detector.service.tally import Tally

SECONDS_PER_FRAME = 0.2
MOST_ROWS = 15
OTHER_LINES = 13  # of the panel, beside its incidents
COLOURS = {"warming": "blue", "ready": "green", "stuck": "yellow", "silent": "red"}


class Screen:
    """Both a sink and an observer. It keeps every opening, so the feed must have an end."""

    wants_bands = False

    def __init__(self, scenario: str, events: int, links: Mapping[str, str]) -> None:
        self.tally = Tally()
        self.opened: list[Incident] = []
        self._title, self._total, self._links = f"Stream Detector: {scenario}", events, links
        self._console = Console(highlight=False)
        self._live = Live(console=self._console, auto_refresh=False)
        self._started = self._next_frame = time.monotonic()
        self._detector: Detector | None = None

    def write(self, batch: Batch, result: Result) -> None:
        for incident in result.incidents:
            if incident.status == "opened":
                self.opened.append(incident)
                if not self._console.is_interactive:
                    print("  ".join(_cells(incident)), flush=True)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        if self._live.is_started:
            self._draw()
            self._live.stop()

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        self.tally.add(batch, result, seconds)

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        self._detector = detectors[0]
        if self._console.is_interactive and time.monotonic() >= self._next_frame:
            self._live.start()
            self._draw()
            self._next_frame = time.monotonic() + SECONDS_PER_FRAME

    def conclude(self, result: simulator.Tally) -> None:
        caught, missed = result.caught.total(), result.missed.total()
        numbers = (Column(name, justify="right") for name in ("caught", "missed"))
        table = Table("fault", *numbers, box=box.SIMPLE_HEAD)
        for kind in result.kinds:
            table.add_row(kind, str(result.caught[kind]), str(result.missed[kind]))
        self._console.print(table)
        self._console.print(
            f"{self.tally.events:,} events, {caught + missed} faults: {caught} caught, "
            f"{missed} missed\n{len(self.opened)} incidents: {result.real_incidents} real, "
            f"{result.false_incidents} false alarms",
            style="bold",
            soft_wrap=True,
        )

    def _draw(self) -> None:
        assert self._detector
        stats, events = self._detector.stats(), self.tally.events
        rate = events / (time.monotonic() - self._started)
        facts = Table.grid(Column(style="dim"), Column(no_wrap=True), padding=(0, 2))
        facts.add_row("replay", ProgressBar(self._total, events, 40, complete_style="blue"))
        facts.add_row("events", f"{events:,}, paced at {rate:,.0f} a second")
        keys = (f"[{colour}]{stats.keys[name]:,} {name}[/]" for name, colour in COLOURS.items())
        facts.add_row("keys", "  ".join(keys))
        facts.add_row("incidents", f"{stats.open_incidents} open, {len(self.opened)} in all")
        for name, url in self._links.items():
            facts.add_row(name, Text(url, "underline"))

        fixed = (Column(name, no_wrap=True) for name in ("opened", "key", "kind"))
        why = Column("why", no_wrap=True, ratio=1)
        table = Table(*fixed, why, box=None, expand=True, pad_edge=False)
        rows = max(1, min(MOST_ROWS, self._console.height - OTHER_LINES))
        for incident in reversed(self.opened[-rows:]):
            styles = ("dim", "bold", "red" if incident.severity == "critical" else "yellow", "")
            table.add_row(*map(Text, _cells(incident), styles))
        panel = Panel(Group(facts, "", table), title=self._title, border_style="dim")
        self._live.update(panel, refresh=True)


def _cells(incident: Incident) -> list[str]:
    cells = f"{incident.opened:%m-%d %H:%M}", str(incident.key), incident.kind, _why(incident)
    return [printable(cell) for cell in cells]


def _why(incident: Incident) -> str:
    """Short enough for 80 columns."""
    if incident.kind == "stuck":
        return f"{incident.feature} no longer changes"
    if not incident.reason or not incident.reason.features:
        return "stopped reporting" if incident.kind == "silent" else ""
    top = incident.reason.features[0]
    if top.low is None:
        return f"{top.feature} {top.actual} is new or rare"
    return f"{top.feature} {top.actual:.5g}, normal {top.low:.4g} to {top.high:.4g}"
