"""A whole input held in memory, so that it can be replayed many times."""

import contextlib
import logging
import re
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_detector.connectors.sources import open_source
from stream_detector.errors import InputError, SettingsError
from stream_detector.events.batch import Batch
from stream_detector.events.roles import FieldOptions, Roles

log = logging.getLogger("stream_detector")


@dataclass
class History:
    """n events in the readers' own batches. Each array has one entry per event."""

    name: str
    batches: list[Batch]
    roles: Roles
    label: str | None = None

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    @property
    def rejected(self) -> int:
        return sum(len(batch.rejects) for batch in self.batches)

    @property
    def records(self) -> int:
        return len(self) + len(self._other_positions)

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """Each event's data row, from 0. Rejects and control events take up rows too."""
        positions = np.concatenate([batch.positions for batch in self._filled])
        return np.arange(len(self)) + np.searchsorted(self._other_positions, positions)

    def values(self, events: NDArray[np.intp] | None = None) -> NDArray[np.float64]:
        """The features of all events, or of these in rising order. Infinity counts as missing."""
        parts = [batch.values for batch in self._filled]
        if events is not None:
            starts = np.cumsum([0, *map(len, parts)])
            chosen = np.split(events, np.searchsorted(events, starts[1:-1]))
            parts = [p[c - start] for p, c, start in zip(parts, chosen, starts[:-1], strict=True)]
        values = np.concatenate(parts)
        values[np.isinf(values)] = np.nan
        return values

    @cached_property
    def keys(self) -> tuple[NDArray[np.int64], dict[str | None, int]]:
        """Each event's key as a number, and the number of each key."""
        columns = [pa.nulls(len(b)) if b.keys is None else b.keys for b in self._filled]
        codes, names = _encode(columns)
        return codes, {name: code for code, name in enumerate(names)}

    @cached_property
    def by_key(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """(order, bounds): the events of key number i are order[bounds[i] : bounds[i + 1]]."""
        codes, numbers = self.keys
        narrow = codes.astype(np.min_scalar_type(len(numbers)))  # numpy radix-sorts up to 16 bits
        return np.argsort(narrow, kind="stable"), np.append(0, np.cumsum(np.bincount(codes)))

    @cached_property
    def labels(self) -> tuple[NDArray[np.int64], list[str | None]]:
        """Each event's label as a number, and the text of each number."""
        return _encode([batch.kept[self.roles.keep[0]] for batch in self._filled])

    @cached_property
    def seconds(self) -> NDArray[np.float64] | None:
        """Unix time, if the events have any. An event without one takes its predecessor's."""
        times = np.concatenate(
            [
                np.full(len(b), np.datetime64("NaT", "ns")) if b.times is None else b.times
                for b in self._filled
            ]
        )
        known = ~np.isnat(times)
        if not known.any():
            return None
        latest = np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))
        return times[latest].astype(np.int64) / 1e9

    def days(self, part: slice = slice(None)) -> float | None:
        """The time that these events span."""
        if self.seconds is None or not len(seconds := self.seconds[part]):
            return None
        first, last = plausible_range(seconds)
        return (last - first) / 86_400 or None

    @property
    def _filled(self) -> list[Batch]:
        return [batch for batch in self.batches if len(batch)]

    @cached_property
    def _other_positions(self) -> list[int]:
        others = [o for batch in self.batches for o in (*batch.rejects, batch.control) if o]
        return sorted(other.position for other in others)


def plausible_range(times: NDArray[np.float64]) -> tuple[float, float]:
    """The first and the last, leaving out a few strays such as an unset clock's 1970."""
    low, high = np.quantile(times, [0.01, 0.99], method="nearest")
    plausible = times[abs(times - (low + high) / 2) <= 2 * (high - low)]
    return float(plausible.min()), float(plausible.max())


def read_history(source: str, options: FieldOptions, label: str | None = None) -> History:
    """Read all of a file, `-` or sim://scenario as `run` would, with `label` set aside."""
    if label in (*options.features, *options.categories, *options.key):
        raise SettingsError(f"{label!r} is the label, so the detector must not see it")
    kept = (label,) if label else ()
    options = msgspec.structs.replace(options, keep=kept, ignore=(*options.ignore, *kept))
    with contextlib.closing(open_source(source, options)) as opened:
        if source.startswith("sim://") and opened.progress() is None:
            raise SettingsError("a replay needs a feed that ends; add events=N to the URL")
        try:
            batches = [batch for batch in opened.batches() if batch is not None]
        except SettingsError as error:  # the readers know the label as a kept field
            raise SettingsError(re.sub("^--keep:", "--label:", str(error))) from None
    rejects = [reject for batch in batches for reject in batch.rejects]
    first = rejects and f"; the first, at {rejects[0].position}: {rejects[0].detail}"
    events = sum(map(len, batches))
    if events <= len(rejects) / 10:
        unread = f", and {len(rejects):,} bad records{first}" if rejects else ""
        raise InputError(f"{source} has {events or 'no'} events{unread}")
    if rejects:
        log.warning("skipped %s of %s records%s", len(rejects), len(rejects) + events, first)
    roles = next(batch.roles for batch in batches if len(batch))
    return History(source, batches, roles, label)


def _encode(columns: list[pa.Array]) -> tuple[NDArray[np.int64], list[str | None]]:
    text = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
    encoded = text.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()
