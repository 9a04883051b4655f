"""The arrays of one detector: their shapes, their growth, and the calls into the loop."""

import contextlib
import functools
import math
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_detector.model import layout, loop, plan
from stream_detector.model.keys import directory, roster
from stream_detector.model.layout import Array, Context, Tables
from stream_detector.model.machine import lanes
from stream_detector.model.machine.compiling import machine_code
from stream_detector.model.machine.fields import Records
from stream_detector.model.views import categories
from stream_detector.settings import Settings

AUTO_BLOCK, CLASSIC_BLOCK = 32, 64  # features whose relations are learnt together
LEAST_FOR_VECTORS = 3
FIRST_SLOTS = 4
LOG_LINES = 4096
CALL = layout.packing(layout.CALL, "row", "learn")
TOTALS = layout.packing(layout.SHARED, "events", "missing_values")

# By method and group width, which fix every type. Kept out of the states, or whatever walks a
# detector's references, as river does to measure it, would go on into numba.
_MACHINE_CODE: dict[tuple[bool, int], Callable[..., None]] = {}


class Totals(NamedTuple):
    events: int
    slots: int
    evictions: int
    missing_values: int


@functools.cache
def _loop(is_auto: bool) -> Callable[..., None]:
    return loop.build(is_auto)


def group_width(d: int) -> int:
    """Few features are kept singly: padding them to a vector would cost more than it gains."""
    return lanes.WIDTH if d >= LEAST_FOR_VECTORS else 1


def _whole(count: int, width: int) -> int:
    return -(-count // width) * width


def _zeros(shape: tuple[int, ...], kind: Any = np.float64) -> Array:
    """Unlike numpy's, it starts on a cache line, and takes no memory until it is written to."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(kind).itemsize + 1, mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # only Linux has huge pages, if it has
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, kind, memory)


def make_tables(settings: Settings, d: int, fields: int, slots: int) -> Tables:
    method = plan.method_code(settings)
    is_auto = method == layout.AUTO
    rows = d + 1 if is_auto else (2 * d if method in (layout.MINIBATCH, layout.MIXTURE) else d) + 4
    most_points = max(plan.cluster_count(settings) + 1, plan.first_events(settings))
    layers = {layout.AUTO: 1, layout.MULTIVARIATE: 1, layout.PCA: 3}.get(method, 0)
    width = group_width(d)
    block = min(_whole(d, width), AUTO_BLOCK if is_auto else CLASSIC_BLOCK)
    bins = layout.BINS_PER_DAY * (7 if settings.day_of_week else 1) if is_auto else 0
    return Tables(
        keys=np.zeros(slots, layout.KEY),
        due=np.zeros(slots),
        features=_zeros((slots, _whole(d, width) // width), layout.grouped(layout.FEATURE, width)),
        tails=np.zeros((slots, layout.TAILS if is_auto else 1), layout.TAIL),
        centroids=_zeros((slots, rows, _whole(most_points, lanes.WIDTH))),
        covariance=_zeros((slots, layers, d, block)),
        profile=_zeros((slots, bins, _whole(d, width)), np.float32),
        bins=np.zeros((slots, bins), layout.BIN),
        seen=np.zeros((slots, fields, categories.LANES), layout.SEEN),
    )


class State:
    def __init__(
        self, settings: Settings, features: tuple[str, ...], fields: int, slots: int = FIRST_SLOTS
    ) -> None:
        d, width = len(features), group_width(len(features))
        self.tables = tables = make_tables(settings, d, fields, slots)
        self.context = Context(
            shared=np.zeros(1, layout.SHARED),
            popular=np.zeros((fields, categories.NOVELTY + 1)),
            fleet=np.zeros(layout.TAILS, layout.TAIL),
            plan=plan.make_plan(settings),
            rules=plan.make_rules(settings),
            filters=plan.make_filters(settings, features),
            starts=plan.make_starts(settings, d),
            places=np.zeros(0, np.int32),
            call=np.zeros(1, layout.CALL),
            verdict=np.zeros(1, layout.VERDICT),
            notes=_zeros((_whole(d + fields, width) // width,), layout.grouped(layout.NOTE, width)),
            near=_zeros((2, tables.centroids.shape[2])),
            factor=_zeros(tables.covariance.shape[2:]),
            reasons=np.zeros(LOG_LINES, layout.REASON),
            incidents=np.zeros(0, layout.INCIDENT),
        )
        self.shared, self.call = self.context.shared[0], self.context.call[0]
        self.shared.slots, self.shared.latest = 1, layout.NO_TIME
        self._call_bytes = self.context.call.view(np.uint8).data
        self._shared_bytes = self.context.shared.view(np.uint8).data
        self._no_lines = (self.context.reasons[:0], self.context.incidents[:0])
        self._kind = (settings.method == "auto", width)
        self.tables.keys[layout.POPULATION].last_time = layout.NO_TIME
        self.reindex()

    def configure(self, settings: Settings, features: tuple[str, ...]) -> None:
        self.context = self.context._replace(
            plan=plan.make_plan(settings),
            rules=plan.make_rules(settings),
            filters=plan.make_filters(settings, features),
            starts=plan.make_starts(settings, len(features)),
        )

    def reindex(self) -> None:
        """Size to the tables what follows from them. One sweep can log two lines for each key."""
        capacity = len(self.tables.keys)
        index = np.zeros(2 << capacity.bit_length(), np.int32)
        directory.list_all(index, self.tables.keys, self.shared.slots)
        log = _zeros((2 * capacity + LOG_LINES,), layout.INCIDENT)
        self.context = self.context._replace(places=index, incidents=log)

    def _grow(self) -> None:
        capacity = min(2 * len(self.tables.keys), self.context.plan[0].max_keys + 1)
        for name in Tables._fields:  # one at a time, so that only one is held twice
            old = getattr(self.tables, name)
            new = _zeros((capacity, *old.shape[1:]), old.dtype)
            new[: len(old)] = old
            self.tables = self.tables._replace(**{name: new})
        self.reindex()

    def features(self, slots: int | slice) -> Records:
        return Records(self.tables.features[slots], len(self.context.filters))

    def find(self, key_hash: int) -> int:
        """The key's slot, or 0."""
        index = self.context.places
        return int(index[directory.place_of(index, self.tables.keys, np.uint64(key_hash))])

    def run(
        self, values: Array, texts: Array, events: Array, bands: Array, learn: bool
    ) -> tuple[Array, Array]:
        """Fill in `events` and `bands`; return the lines of the reason and incident logs."""
        if (run_loop := _MACHINE_CODE.get(self._kind)) is None:
            arguments = (values, texts, events, bands, self.tables, self.context)
            run_loop = _MACHINE_CODE[self._kind] = machine_code(_loop(self._kind[0]), arguments)
        reasons, incidents, row = [], [], 0
        while True:
            CALL.pack_into(self._call_bytes, 0, row, 0, 0, 0, learn)
            run_loop(values, texts, events, bands, self.tables, self.context)
            row, reason_count, incident_count, _, _ = CALL.unpack_from(self._call_bytes)
            if reason_count or incident_count:
                reasons.append(self.context.reasons[:reason_count].copy())
                incidents.append(self.context.incidents[:incident_count].copy())
            if row == len(events):
                break
            if self.shared.slots == len(self.tables.keys) <= self.context.plan[0].max_keys:
                self._grow()
        if len(reasons) < 2:
            return (reasons[0], incidents[0]) if reasons else self._no_lines
        return (
            np.concatenate(reasons, dtype=layout.REASON),
            np.concatenate(incidents, dtype=layout.INCIDENT),
        )

    def totals(self) -> Totals:
        return Totals._make(TOTALS.unpack_from(self._shared_bytes))

    def open_incidents(self, limit: int | None) -> Array:
        """As lines of the incident log, the highest peak first."""
        keys = self.tables.keys[: self.shared.slots * (self.shared.open_incidents > 0)]
        slots = np.flatnonzero(keys["kind"][1:] != layout.NO_KIND) + 1
        peaks = keys["peak"][slots]
        if limit and limit < len(slots):  # spares sorting them all
            kept = peaks >= np.partition(peaks, -limit)[-limit]
            slots, peaks = slots[kept], peaks[kept]
        slots = slots[np.argsort(-peaks, kind="stable")[:limit]]
        lines = np.zeros(len(slots), layout.INCIDENT)
        for name in ("born", "incident", "opened", "peak", "anomalies", "feature", "kind"):
            lines[name] = keys[name][slots]
        lines["slot"], lines["time"] = slots, lines["opened"]
        lines["row"], lines["outcome"] = -1, layout.OPENED
        return lines

    def correct(self, slot: int, reset: bool) -> Array:
        """Reset or accept a key; return the lines of the incident log."""
        self.context.call[0] = (-1, 0, 0, self.shared.latest, True)
        roster.correct(slot, reset, self.tables, self.context)
        return self.context.incidents[: self.call.incidents].copy()

    def make_dormant(self) -> None:
        """Set every key aside until it reports, with its incident dropped and the clock unset."""
        keys = self.tables.keys[1 : self.shared.slots]
        keys["status"], keys["kind"] = layout.DORMANT, layout.NO_KIND
        keys["last_time"] = layout.NO_TIME
        self.tables.due[: self.shared.slots] = np.inf
        self.shared.by_status = 0
        self.shared.by_status[layout.DORMANT] = len(keys)
        self.shared.open_incidents, self.shared.latest = 0, layout.NO_TIME
