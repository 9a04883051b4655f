"""What the scenarios share: a feed is a row of blocks, each a pure function of its number.

No block depends on an earlier one, so memory is flat, a feed can start anywhere, and neither the
chunk size nor the event count can change an event.
"""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulator.chunk import Chunk, numbered
from simulator.faults import Fault, from_milliseconds, to_milliseconds
from simulator.parameters import ParameterError

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]

BLOCK_EVENTS = 32_768
DAY = 86_400_000  # every time here is in milliseconds


class Scenario(ABC):
    key_prefix: str
    max_fault_rate: float
    block_events: int

    def __init__(
        self, seed: int, keys: int, interval: float, fault_rate: float, start: datetime
    ) -> None:
        if fault_rate > self.max_fault_rate:
            raise ParameterError(f"fault_rate can be at most {self.max_fault_rate} here")
        self.seed = seed
        self.keys = keys
        self.names = numbered(self.key_prefix, np.arange(keys))
        self.interval = interval * 1000
        self.fault_rate = fault_rate
        self.start = to_milliseconds(start)

    @abstractmethod
    def block(self, number: int) -> Chunk: ...

    def locate(self, event: int) -> tuple[int, int]:
        """The block that holds this event of the feed, and its row there."""
        return divmod(event, self.block_events)

    def random(self, block: int = -1) -> np.random.Generator:
        """The random numbers of one block, or by default those that set the scene."""
        return np.random.Generator(np.random.SFC64([block + 1, self.seed]))

    def draw(self, topic: str, *coordinates: ArrayLike) -> Floats:
        """Uniform on [0, 1), and the same for the same coordinates whichever block asks."""
        state = np.random.SeedSequence([*topic.encode(), self.seed]).generate_state(1, np.uint64)
        for coordinate in coordinates:
            # One round of SplitMix64.
            state = state + np.atleast_1d(coordinate).astype(np.uint64) * 0x9E3779B97F4A7C15
            state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
            state = (state ^ (state >> 27)) * 0x94D049BB133111EB
            state ^= state >> 31
        return (state >> 11) * 2.0**-53

    def turn_time(self, turn: Integers, key: Integers) -> Integers:
        """When a key reports, where the keys take turns evenly over each interval."""
        return self.start + np.rint((turn + key / self.keys) * self.interval).astype(np.int64)

    def listed(
        self, keys: Integers, kinds: list[str], starts: Integers, ends: Integers
    ) -> list[Fault]:
        names = self.names.take(keys).to_pylist()
        faults = [
            Fault(name, kind, from_milliseconds(start), from_milliseconds(end))
            for name, kind, start, end in zip(names, kinds, starts, ends, strict=True)
        ]
        return sorted(faults, key=lambda fault: fault.start)


def log_between(low: Any, high: Any, uniform: Floats) -> Floats:
    """Spread uniform numbers between two bounds so that small sizes are the commoner."""
    return low * (high / low) ** uniform


def expand(counts: Integers) -> tuple[Integers, Integers]:
    """For groups of these sizes, each member's group and its place in the group.

    >>> [part.tolist() for part in expand(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]
