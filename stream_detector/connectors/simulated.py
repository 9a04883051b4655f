"""The simulator as a source: sim://sensors?events=100000&seed=3."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from simulator import Chunk, ParameterError, feed
from simulator.parameters import settle
from stream_detector.errors import SettingsError
from stream_detector.events.batch import Batch
from stream_detector.events.decoding import Decoder
from stream_detector.events.roles import FieldOptions, Roles

log = logging.getLogger("stream_detector")


def open_simulator(
    url: str, options: FieldOptions, roles: Roles | None = None, start: int = 0
) -> "SimulatedSource":
    scenario, _, query = url.removeprefix("sim://").partition("?")
    # A plus is a time's zone here, not a space.
    pairs = parse_qsl(query.replace("+", "%2B"), keep_blank_values=True)
    given = {**dict(pairs), "inject": [value for name, value in pairs if name == "inject"]}
    source = SimulatedSource(scenario.rstrip("/"), given, Decoder(options, roles), start)
    if source.events is None:
        log.info("this feed is endless: stop it with Ctrl-C, or add events=N to its URL")
    return source


class SimulatedSource:
    """Events take the same way as a file's, so they get the same roles. Rows count from 1."""

    def __init__(
        self, scenario: str, given: Mapping[str, Any], decoder: Decoder, start: int = 0
    ) -> None:
        self._decoder = decoder
        self._done = max(0, start - 1)
        try:
            parameters = settle(scenario, given)
            self._chunks: Iterator[Chunk] = feed(scenario, skip=self._done, **parameters)
        except ParameterError as error:
            raise SettingsError(str(error)) from None
        self.events: int | None = parameters["events"]

    def batches(self) -> Iterator[Batch]:
        try:
            for chunk in self._chunks:
                rows = self._done + 1 + np.arange(len(chunk))
                self._done += len(chunk)
                yield from self._decoder.decode_table(chunk.table(), rows)
        except ParameterError as error:
            raise SettingsError(str(error)) from None

    def progress(self) -> float | None:
        return min(1.0, self._done / self.events) if self.events else None

    def close(self) -> None:
        pass
