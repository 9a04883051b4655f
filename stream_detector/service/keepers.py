"""Keepers for a source with one partition: a file, a pipe or the simulator."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from stream_detector.connectors.outputs import Output
from stream_detector.connectors.ports import Sink, Telemetry
from stream_detector.detector import Detector
from stream_detector.events.batch import Batch
from stream_detector.service import snapshots
from stream_detector.service.origins import Input
from stream_detector.service.snapshots import Manifest, Snapshot
from stream_detector.settings import Settings, parse

log = logging.getLogger("stream_detector")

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


def amended(stored: Settings, given: Mapping[str, Any]) -> Settings:
    """A setting that the user didn't give keeps its stored value."""
    changes = {name: given[name] for name in Settings.__struct_fields__ if name in given}
    return parse(Settings, msgspec.to_builtins(stored) | changes)


class FolderKeeper:
    """Keeps the detector, the input's position and the outputs' lengths in one snapshot.

    The caller holds the folder's lock, opens the source at `roles` and `position`, passes its
    batches through `watch`, opens files with `output`, and sets `sink`.
    """

    sink: Sink

    def __init__(
        self,
        folder: str,
        source: Input,
        given: Mapping[str, Any],
        telemetry: Telemetry,
        longest_interval: float,
    ) -> None:
        self._folder, self._input, self._telemetry = folder, source, telemetry
        self._longest_interval = longest_interval
        self._interval = min(SHORTEST_INTERVAL, longest_interval)
        self._outputs: dict[str, Output] = {}
        self._unsaved_since: float | None = None  # on the monotonic clock
        self._begun = False

        found = Path(folder, snapshots.FILE).exists()
        snapshot = snapshots.read_snapshot(folder) if found else None
        self._stored = stored = snapshot.manifest if snapshot else None
        detector = snapshot.detector() if snapshot else Detector(amended(Settings(), given))
        settings = amended(detector.settings, given)
        self._reconfigured = settings != detector.settings
        if self._reconfigured:
            detector.reconfigure(settings)
        self.detectors = {0: detector}
        self.roles = stored.roles if stored else None
        self.resumed = stored is not None and source.continues(stored.origin)
        self.position = stored.position if stored and self.resumed else 0
        if stored:
            telemetry.last_snapshot = Path(folder, snapshots.FILE).stat().st_mtime
            place = "where this input stopped" if self.resumed else "the start of this input"
            events = f"{detector.stats().events:,}"
            log.info("going on with what %s learnt in %s events, from %s", folder, events, place)

    def output(self, path: str) -> Output:
        """A continued run adds to its files. It cuts back only what it will write again."""
        real = os.path.realpath(path)
        mark = self._stored.outputs.get(real) if self._stored and self.resumed else None
        output = Output(path, append=self._stored is not None, cut_to=mark)
        self._outputs[real] = output
        return output

    def watch(self, batches: Iterator[Batch | None]) -> Iterator[Batch | None]:
        """Leave the state untouched until the input has shown that it fits."""
        for batch in batches:
            if not self._begun and batch is not None and (len(batch) or self._stored):
                self._begin(batch)
            yield batch

    def _begin(self, batch: Batch) -> None:
        self._begun = bool(len(batch) or batch.control or self.resumed)
        if self._begun and self._stored:
            # A crash must find this input and these outputs in the snapshot, to cut back to.
            paths = {path for path, output in self._outputs.items() if output.is_file}
            if (self._input.origin() and not self.resumed) or paths != set(self._stored.outputs):
                self._save()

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
        if self._unsaved_since is not None or (self._reconfigured and self.resumed):
            self._save()

    def _save(self) -> None:
        """Results first: a snapshot never gets ahead of what has been delivered."""
        assert self.roles is not None
        started = time.monotonic()
        self.sink.flush()
        for output in self._outputs.values():
            output.flush()
        marks = {path: output.mark() for path, output in self._outputs.items() if output.is_file}
        manifest = Manifest(
            roles=self.roles, position=self.position, origin=self._input.origin(), outputs=marks
        )
        snapshots.write_snapshot(self._folder, Snapshot(manifest, self.detectors[0].to_bytes()))
        self._unsaved_since, self._reconfigured = None, False
        self._telemetry.unsaved_since, self._telemetry.last_snapshot = 0.0, time.time()
        affordable = (time.monotonic() - started) / SAVING_SHARE
        self._interval = min(self._longest_interval, max(SHORTEST_INTERVAL, affordable))
