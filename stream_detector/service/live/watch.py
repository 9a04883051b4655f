"""Watch a run on the loop's thread, and answer there the questions of other threads."""

import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.result import STATUSES, Incident, Result
from stream_detector.service.live.history import Events, History
from stream_detector.service.tally import Tally

T = TypeVar("T")

LISTED = 50  # open incidents, and as many closed ones
REMEMBERED = 2000  # incidents whose reasons are kept
CHOSEN = 16  # keys that stay followed after the page has shown them
RATE_SAMPLES = 120
RATE_PERIOD = 1.0  # seconds
PATIENCE = 3.0  # seconds that a question waits for the loop
# Bands cost a good part of what scoring does. A fast feed gets them only while a page is open.
FAST = 100_000  # events a second
PAGE_GONE = 30.0  # seconds without a question
LOOP_SHARE = 0.05  # of the loop's time that answers may take, however many pages ask


class Entry(msgspec.Struct, frozen=True, gc=False):
    """An incident as it stands, with the reason from its opening."""

    incident: Incident
    serial: int | None  # of the event at which it opened, if that is remembered


class Overview(msgspec.Struct, frozen=True):
    events: int
    anomalies: int
    rejects: int
    incidents: int
    rates: list[float]  # events a second, oldest first
    time: str | None  # of the latest event
    keys: dict[str, int]  # by status
    some_keys: list[str | None]
    open_count: int
    open: list[Entry]  # worst first
    closed: list[Entry]  # newest first


class KeyFacts(NamedTuple):
    features: tuple[str, ...]
    model: dict[str, Any] | None  # None if no detector holds the key
    incidents: list[Entry]
    pieces: list[Events]  # of all keys


class Watch:
    """An Observer. Only `ask` may be called from another thread."""

    def __init__(self) -> None:
        self.wants_bands = True
        self.tally = Tally()
        self._latest: Events | None = None
        self._features: tuple[str, ...] = ()
        self._detectors: Mapping[int, Detector] = {}
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._closed: deque[Entry] = deque(maxlen=LISTED)
        self._troubled: deque[str | None] = deque(maxlen=2 * LISTED)
        self._chosen: deque[str | None] = deque(maxlen=CHOSEN)
        self._history = History(lambda: {*self._troubled, *self._chosen})
        self._rates: deque[float] = deque(maxlen=RATE_SAMPLES)
        self._sampled: tuple[float, int] | None = None
        self._questions: deque[tuple[Callable[[], Any], Future[Any]]] = deque(maxlen=64)
        self._next_answer = -math.inf

    def observe(self, batch: Batch, result: Result, seconds: float) -> None:
        for incident in result.incidents[-REMEMBERED:]:
            self._note(incident)
        if len(batch):
            self._features = batch.roles.features
            self._latest = Events.of(batch, result, self.tally.events)
            self._history.add(self._latest)
        self.tally.add(batch, result, seconds)

    def tick(self, detectors: Mapping[int, Detector]) -> None:
        self._detectors = detectors
        now = time.monotonic()
        if self._sampled is None:
            self._sampled = now, self.tally.events
        elif now - self._sampled[0] >= RATE_PERIOD:
            self._rates.append((self.tally.events - self._sampled[1]) / (now - self._sampled[0]))
            self._sampled = now, self.tally.events
        if self._questions and now >= self._next_answer:
            for _ in range(len(self._questions)):
                self._answer(*self._questions.popleft())
            self._next_answer = now + min(1.0, (time.monotonic() - now) / LOOP_SHARE)
        fast = bool(self._rates) and self._rates[-1] > FAST
        self.wants_bands = not fast or now < self._next_answer + PAGE_GONE

    def ask(self, question: Callable[[], T]) -> T:
        """Have the loop's thread call `question`. Raises TimeoutError while the loop is busy."""
        answer: Future[T] = Future()
        self._questions.append((question, answer))
        try:
            return answer.result(PATIENCE)
        finally:
            answer.cancel()

    def overview(self) -> Overview:
        stats = [detector.stats() for detector in self._detectors.values()]
        worst = [i for d in self._detectors.values() for i in d.open_incidents(limit=LISTED)]
        worst.sort(key=lambda incident: (incident.severity != "critical", -incident.peak))
        latest = self._latest
        last_time = "NaT" if latest is None else str(latest.times[-1])
        return Overview(
            events=self.tally.events,
            anomalies=self.tally.anomalies,
            rejects=self.tally.rejects.total(),
            incidents=self.tally.opened.total(),
            rates=list(self._rates),
            time=None if last_time == "NaT" else last_time,
            keys={status: sum(each.keys[status] for each in stats) for status in STATUSES},
            some_keys=[] if latest is None else latest.keys[:LISTED].unique().to_pylist(),
            open_count=sum(each.open_incidents for each in stats),
            open=[self._remember(incident) for incident in worst[:LISTED]],
            closed=list(self._closed),
        )

    def key_facts(self, key: str | None) -> KeyFacts:
        with suppress(ValueError):
            self._chosen.remove(key)
        self._chosen.append(key)
        holder = next((detector for detector in self._detectors.values() if key in detector), None)
        return KeyFacts(
            self._features,
            None if holder is None else holder.describe(key),
            [entry for entry in self._entries.values() if entry.incident.key == key][-LISTED:],
            self._history.pieces(),
        )

    def _note(self, incident: Incident) -> None:
        if incident.status == "opened":
            self._entries[incident.id] = Entry(incident, self.tally.events + max(0, incident.row))
            self._troubled.append(incident.key)
        entry = self._remember(incident)
        if incident.status == "closed":
            self._closed.appendleft(entry)

    def _remember(self, incident: Incident) -> Entry:
        """Bring an incident's entry up to date, and make it the last to be forgotten."""
        known = self._entries.pop(incident.id, Entry(incident, None))
        explained = msgspec.structs.replace(incident, reason=known.incident.reason)
        entry = self._entries[incident.id] = Entry(explained, known.serial)
        if len(self._entries) > REMEMBERED:
            self._entries.popitem(last=False)
        return entry

    @staticmethod
    def _answer(question: Callable[[], Any], answer: Future[Any]) -> None:
        if answer.set_running_or_notify_cancel():
            try:
                answer.set_result(question())
            except Exception as error:  # the page's failure, which must not end the run
                answer.set_exception(error)
