"""Keepers for a source with one partition: a file, a pipe or the simulator."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_detector.connectors.outputs import Mark, Output
from stream_detector.connectors.ports import Sink, Telemetry
from stream_detector.detector import Detector
from stream_detector.errors import DetectorError
from stream_detector.events.batch import Batch
from stream_detector.service import snapshots
from stream_detector.service.options import RunOptions
from stream_detector.service.origins import Input
from stream_detector.service.relay import Batches
from stream_detector.service.snapshots import Manifest, Origin, Snapshot
from stream_detector.settings import Settings, amended, parse

log = logging.getLogger("stream_detector")

READING = ("format", "encoding", "delimiter")  # the roles hold the rest of how to read an input
BOOKMARKS = 100  # earlier inputs that are remembered
SHORTEST_INTERVAL = 2.0  # seconds
SAVING_SHARE = 0.05  # of the run's time, unless the longest interval asks for more


class MemoryKeeper:
    """One detector, which lasts as long as the process."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.detectors = {0: Detector(settings)}

    def advance(self, batch: Batch | None) -> None:
        pass

    def finish(self) -> None:
        pass


def as_given(stored: Settings, given: Mapping[str, Any]) -> Settings:
    """A setting that the user didn't give keeps its stored value."""
    return amended(stored, {n: given[n] for n in Settings.__struct_fields__ if n in given})


class FolderKeeper:
    """Keeps the detector, the input's position and the outputs' lengths in one snapshot.

    The caller holds the folder's lock, opens the source with `options` at `roles` and `position`,
    passes its batches through `watch`, opens files with `output`, and sets `sink`.
    """

    sink: Sink

    def __init__(
        self, options: RunOptions, given: Mapping[str, Any], source: Input, telemetry: Telemetry
    ) -> None:
        assert options.state
        self._folder, self._input, self._telemetry = options.state, source, telemetry
        self._interval = min(SHORTEST_INTERVAL, options.snapshot_interval)
        self._outputs: dict[str, Output] = {}
        self._unsaved_since: float | None = None  # on the monotonic clock
        self._begun = False

        snapshot = self._load()
        self._stored = stored = snapshot.manifest if snapshot else None
        self.roles = stored.roles if stored else None
        bookmarks = stored.bookmarks if stored else []
        matches = [each for each in bookmarks if source.continues(each.origin)]
        self._resumed = max(matches, key=lambda each: each.origin.size, default=None)
        self._earlier = tuple(each for each in bookmarks if each is not self._resumed)[:BOOKMARKS]
        self.position = self._resumed.position if self._resumed else 0
        self._cut_to: dict[str, Mark] = {}
        self._open_line: Origin | None = None  # the file as it was when such a line was read
        if stored and self._resumed and self._resumed.origin == stored.origin:
            self._cut_to = {} if stored.finished else stored.outputs
            self._open_line = stored.origin if stored.open_line else None

        detector = snapshot.detector() if snapshot else Detector(as_given(Settings(), given))
        settings = as_given(detector.settings, given)
        self._reconfigured = settings != detector.settings
        detector.reconfigure(settings)
        self.detectors = {0: detector}
        reading = self._resumed.reading if self._resumed else {}
        unsaid = {name: reading[name] for name in READING if name in reading and name not in given}
        self.options = parse(
            RunOptions, msgspec.structs.asdict(options) | unsaid | {"timezone": settings.timezone}
        )
        if stored:
            telemetry.last_snapshot = Path(self._folder, snapshots.FILE).stat().st_mtime
            place = "where it stopped" if self._resumed else "the start of this input"
            events = f"{detector.stats().events:,}"
            log.info("%s has learnt %s events, and goes on from %s", self._folder, events, place)

    def _load(self) -> Snapshot | None:
        if not Path(self._folder, snapshots.FILE).exists():
            return None
        snapshot = snapshots.read_snapshot(self._folder)
        origin = snapshot.manifest.origin
        if (
            snapshot.manifest.open_line
            and origin
            and self._input.continues(origin)
            and self._input.has_open_line(origin.size + 1)  # it was read while half written
        ):
            return snapshots.read_snapshot(self._folder, snapshots.BEFORE_OPEN_LINE)
        return snapshot

    def output(self, path: str) -> Output:
        """A continued run adds to its files. It cuts back only what it will write again."""
        real = os.fsencode(os.path.realpath(path)).decode(errors="backslashreplace")
        self._outputs[real] = Output(path, self._stored is not None, self._cut_to.get(real))
        return self._outputs[real]

    def watch(self, batches: Batches) -> Batches:
        """Take the snapshots that must precede an input's first batch and its last."""
        for batch, is_last in _marking_last(batches, wait=self._input.origin() is None):
            if batch is not None and not self._begun:
                self._begin(batch)
            if batch is not None and self._begun:
                self._open_line = None
                origin = self._input.origin() if is_last else None
                if origin and self._input.has_open_line(origin.size):
                    self.roles = self.roles or batch.roles
                    self._save(snapshots.BEFORE_OPEN_LINE)
                    self._open_line = origin
            yield batch

    def _begin(self, batch: Batch) -> None:
        """The state stays untouched until the input has shown that it fits."""
        self._begun = bool(len(batch) or batch.control or self._resumed)
        if self._begun and self._stored and self._input.origin():
            self._save()  # after a crash, this input and these outputs' lengths must be on record

    def advance(self, batch: Batch | None) -> None:
        if batch is not None and self._begun:
            self.roles, self.position = batch.roles, batch.end
            if self._unsaved_since is None:
                self._unsaved_since = time.monotonic()
                self._telemetry.unsaved_since = time.time()
        since = self._unsaved_since
        if since is not None and time.monotonic() - since >= self._interval:
            self._save()

    def finish(self) -> None:
        if self._begun or (self._reconfigured and self._stored):
            self._save(finished=True)

    def _save(self, name: str = snapshots.FILE, finished: bool = False) -> None:
        """Results first: a snapshot never gets ahead of what has been delivered."""
        assert self.roles is not None
        started = time.monotonic()
        self.sink.flush()
        for output in self._outputs.values():
            output.flush()
        manifest = Manifest(
            roles=self.roles,
            position=self.position,
            origin=self._open_line or self._input.origin(),
            outputs={path: each.mark() for path, each in self._outputs.items() if each.is_file},
            reading={each: value for each in READING if (value := getattr(self.options, each))},
            earlier=self._earlier,
            open_line=self._open_line is not None,
            finished=finished,
        )
        snapshot = Snapshot(manifest, self.detectors[0].to_bytes())
        snapshots.write_snapshot(self._folder, snapshot, name)
        self._unsaved_since = None
        self._telemetry.unsaved_since, self._telemetry.last_snapshot = 0.0, time.time()
        affordable = (time.monotonic() - started) / SAVING_SHARE
        self._interval = min(self.options.snapshot_interval, max(SHORTEST_INTERVAL, affordable))


def _marking_last(batches: Batches, wait: bool) -> Iterator[tuple[Batch | None, bool]]:
    """Looks one batch ahead, except in a source that may `wait` for it."""
    held = None
    try:
        for batch in batches:
            if batch is not None and not wait:
                batch, held = held, batch
            yield batch, False
    except DetectorError:
        yield held, False  # what came before the fault still counts
        raise
    yield held, True
