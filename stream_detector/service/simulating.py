"""Write a simulated feed to a file, standard output or a topic."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any

import pyarrow as pa

from simulator import Chunk, ParameterError, feed
from simulator.parameters import settle
from simulator.scenario import BLOCK_EVENTS
from stream_detector.connectors.kafka.address import is_kafka
from stream_detector.connectors.outputs import check_distinct
from stream_detector.connectors.writers import json_lines, open_writer
from stream_detector.errors import SettingsError

log = logging.getLogger("stream_detector")

WRITES_PER_SECOND = 50  # at a set rate
_TIME = pa.timestamp("ms", "UTC")
FAULTS = pa.schema({"key": pa.string(), "kind": pa.string(), "start": _TIME, "end": _TIME})


def simulate(
    scenario: str,
    given: Mapping[str, Any],
    to: str,
    faults_to: str | None,
    rate: float | None,
    kafka: Mapping[str, Any],
    stop: threading.Event,
) -> None:
    """Do what `stream-detector simulate` does. `rate` is in events a second."""
    if ("://" in to and not is_kafka(to)) or "://" in (faults_to or ""):
        raise SettingsError("--to takes a file, - or kafka://host:port/topic, and --faults a file")
    if faults_to == to:
        raise SettingsError("the events and the faults need an output each")
    if faults_to:
        check_distinct(faults_to, to)
    size = int(min(BLOCK_EVENTS, max(1, rate / WRITES_PER_SECOND))) if rate else BLOCK_EVENTS
    events = faults = 0
    try:
        chunks = feed(scenario, chunk=size, **settle(scenario, given))
        with ExitStack() as stack:
            write = _open_events(stack, to, kafka)
            listing = stack.enter_context(closing(open_writer(faults_to))) if faults_to else None
            for chunk in paced(chunks, rate, stop):
                write(chunk)
                if listing:
                    rows = list(map(dataclasses.asdict, chunk.faults))
                    listing.write(pa.Table.from_pylist(rows, FAULTS))
                events += len(chunk)
                faults += len(chunk.faults)
    except ParameterError as error:
        raise SettingsError(str(error)) from None
    log.info("wrote %s events with %s faults", f"{events:,}", f"{faults:,}")


def _open_events(stack: ExitStack, to: str, kafka: Mapping[str, Any]) -> Callable[[Chunk], None]:
    if not is_kafka(to):
        writer = stack.enter_context(closing(open_writer(to)))
        return lambda chunk: writer.write(chunk.table())
    from stream_detector.connectors.kafka.sink import TopicWriter, split_lines

    topic = stack.enter_context(closing(TopicWriter(to, kafka)))
    return lambda chunk: topic.send(split_lines(json_lines(chunk.table())), chunk.keys)


def paced(chunks: Iterable[Chunk], rate: float | None, stop: threading.Event) -> Iterator[Chunk]:
    due = time.monotonic()
    for chunk in chunks:
        if stop.wait(max(0, due - time.monotonic())):
            return
        # After a stall, a second's worth of events is made up, and no more: that would be a flood.
        due = max(due, time.monotonic() - 1) + (len(chunk) / rate if rate else 0)
        yield chunk
