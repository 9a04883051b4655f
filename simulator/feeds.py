"""Cut a scenario's blocks into the chunks that were asked for."""

import bisect
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from simulator.blobs import Blobs
from simulator.chunk import Chunk
from simulator.faults import Fault
from simulator.parameters import ParameterError, settle
from simulator.scenario import BLOCK_EVENTS, Scenario
from simulator.sensors import Sensors
from simulator.transactions import Transactions

MAKERS: dict[str, Callable[..., Scenario]] = {
    "blobs": Blobs,
    "sensors": Sensors,
    "transactions": Transactions,
}
FIRST_TIME, LAST_TIME = np.datetime64("1970"), np.datetime64("2200")


def feed(
    scenario: str,
    events: int | None = None,
    seed: int = 0,
    *,
    chunk: int = BLOCK_EVENTS,
    skip: int = 0,
    **parameters: Any,
) -> Iterator[Chunk]:
    """Events number `skip` up to `events` (or without end), at most `chunk` at a time.

    `parameters` are those of `Parameters`, and are checked at once.

    >>> sum(len(chunk) for chunk in feed("sensors", 1000, keys=10))
    1000
    """
    if chunk < 1 or skip < 0:
        raise ParameterError("chunk must be at least 1, and skip at least 0")
    settled = settle(scenario, {"events": events, "seed": seed, **parameters})
    events = settled.pop("events")
    wanted = sys.maxsize if events is None else events - skip
    return _chunks(MAKERS[scenario](**settled), skip, wanted, chunk)


def _chunks(scenario: Scenario, skip: int, wanted: int, size: int) -> Iterator[Chunk]:
    if wanted <= 0:
        return
    # Going back one event tells which faults were listed before the skip.
    first_block, row = scenario.locate(max(0, skip - 1))
    waiting: list[Fault] = []
    for number in itertools.count(first_block):
        block = scenario.block(number)
        waiting += block.faults
        if skip and number == first_block:
            _started(waiting, block.part(slice(row, row + 1), []))
            row += 1
        while row < len(block):
            part = block.part(slice(row, row + min(size, wanted)), [])
            if part.times[0] < FIRST_TIME or part.times[-1] >= LAST_TIME:
                raise ParameterError(
                    f"event time must lie between {FIRST_TIME} and {LAST_TIME}: "
                    "change start, or ask for more keys or a shorter interval"
                )
            part.faults.extend(_started(waiting, part))
            yield part
            row += len(part)
            wanted -= len(part)
            if not wanted:
                return
        row = 0


def _started(waiting: list[Fault], chunk: Chunk) -> list[Fault]:
    """Take from `waiting` the faults that have started by the end of `chunk`."""
    count = bisect.bisect_right(waiting, chunk.end, key=lambda fault: fault.start)
    started = waiting[:count]
    del waiting[:count]
    return started
