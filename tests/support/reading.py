"""Read input to its end, as plain values that tests can compare."""

from dataclasses import dataclass, field

import numpy as np

from stream_detector.connectors.files import open_file
from stream_detector.events.roles import FieldOptions


@dataclass
class Read:
    roles: object = None
    end: int = 0
    values: list = field(default_factory=list)  # None is missing
    keys: list = field(default_factory=list)
    times: list = field(default_factory=list)  # ISO text in UTC
    texts: dict = field(default_factory=dict)  # categories and kept fields
    positions: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    controls: list = field(default_factory=list)

    @property
    def events(self):
        return self.values, self.keys, self.times, self.texts

    @property
    def faults(self):
        return [(reject.position, reject.reason) for reject in self.rejects]


def gather(batches):
    read = Read()
    for batch in batches:
        if batch is None:
            continue
        read.roles, read.end = batch.roles, batch.end
        read.values += np.where(np.isnan(batch.values), None, batch.values).tolist()
        read.positions += batch.positions.tolist()
        read.rejects += batch.rejects
        read.controls += [batch.control] if batch.control else []
        if batch.keys is not None:
            read.keys += batch.keys.to_pylist()
        if batch.times is not None:
            read.times += [t.removesuffix(".000000000") for t in np.datetime_as_string(batch.times)]
        for name, column in (batch.categories | batch.kept).items():
            read.texts.setdefault(name, []).extend(column.to_pylist())
    return read


def read_file(path, roles=None, start=0, **options):
    source = open_file(path, FieldOptions(**options), roles, start)
    try:
        return gather(source.batches())
    finally:
        source.close()
