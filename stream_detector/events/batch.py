"""Events in columns: what a source hands to the run loop."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_detector.events.roles import Roles

REJECT_REASONS = (
    "empty",
    "encoding",
    "syntax",
    "not_an_object",
    "too_large",
    "too_deep",
    "bad_value",
    "bad_time",
    "bad_key",
    "no_features",
    "schema",
)


@dataclass(frozen=True, slots=True)
class Reject:
    """A record that could not be read."""

    position: int
    reason: str  # one of REJECT_REASONS
    detail: str
    raw: bytes | None = None


@dataclass(frozen=True, slots=True)
class Control:
    """An operator's correction, sent in the stream so that a replay repeats it."""

    action: Literal["reset", "accept"]
    key: str | None
    position: int


@dataclass(slots=True)
class Batch:
    """n consecutive events of one partition. n is 0 where there are only rejects."""

    roles: Roles
    values: NDArray[np.float64]  # (n, d), in the order of roles.features; NaN is missing
    positions: NDArray[np.int64]  # line of a file, row of a table, or Kafka offset
    end: int  # the position to resume from, once this batch is done
    keys: pa.Array | None = None  # text
    times: NDArray[np.datetime64] | None = None  # UTC nanoseconds; NaT is unknown
    categories: dict[str, pa.Array] = field(default_factory=dict)  # text; null is missing
    kept: dict[str, pa.Array] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    control: Control | None = None  # applied after the events; a control event ends its batch
    partition: int = 0
    replayed: bool = False  # its results were delivered before a restart: learn, emit nothing

    def __len__(self) -> int:
        return len(self.values)
