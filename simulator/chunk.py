"""Consecutive events of a feed, in columns."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from simulator.faults import Fault, from_milliseconds


@dataclass(frozen=True, slots=True)
class Chunk:
    """n events with d features, in order of time."""

    times: NDArray[np.datetime64]  # UTC milliseconds
    key_field: str
    keys: pa.Array  # text
    features: tuple[str, ...]
    values: NDArray[np.float64]  # (n, d)
    labels: NDArray[np.bool_]  # the event is part of a fault
    faults: list[Fault]  # those that have started since the previous chunk, in order of start
    categories: dict[str, pa.Array] = field(default_factory=dict)  # text
    ids: dict[str, pa.Array] = field(default_factory=dict)  # text

    def __len__(self) -> int:
        return len(self.times)

    @property
    def end(self) -> datetime:
        """The time of the last event."""
        return from_milliseconds(self.times[-1].astype(np.int64))

    def part(self, rows: slice, faults: list[Fault]) -> "Chunk":
        return replace(
            self,
            times=self.times[rows],
            keys=self.keys[rows],
            values=self.values[rows],
            labels=self.labels[rows],
            faults=faults,
            categories={name: column[rows] for name, column in self.categories.items()},
            ids={name: column[rows] for name, column in self.ids.items()},
        )

    def table(self) -> pa.Table:
        """The events as they are written out, with a last column `label` of 0 or 1."""
        return pa.table(
            {
                "time": pa.array(self.times, pa.timestamp("ms", "UTC")),
                self.key_field: self.keys,
                **self.ids,
                **dict(zip(self.features, self.values.T, strict=True)),
                **self.categories,
                "label": self.labels.view(np.int8),
            }
        )


def numbered(prefix: str, numbers: NDArray[np.int64], digits: int = 4) -> pa.Array:
    """
    >>> numbered("pump-", np.array([7, 12345])).to_pylist()
    ['pump-0007', 'pump-12345']
    """
    padded = pc.ascii_lpad(pa.array(numbers).cast(pa.string()), digits, "0")
    return pc.binary_join_element_wise(prefix, padded, "")
