"""A detector whose features are known: its state, its keys' names, and the way into the loop."""

import logging
import math
import struct
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from stream_detector.engine import columns, reports
from stream_detector.engine.foreign import ForeignModels
from stream_detector.engine.inputs import Inputs
from stream_detector.errors import InputError, StateError
from stream_detector.model import layout, plan
from stream_detector.model.layout import Array
from stream_detector.model.state import State
from stream_detector.result import Incident, Reason, Result, Verdict
from stream_detector.settings import Settings

log = logging.getLogger("stream_detector")
Key = str | int | None
MOST_STRANGERS = 100  # new fields that are reported
NO_REASONS: Mapping[int, Reason] = {}
GOING_IN = layout.packing(layout.EVENT, "hash", "rules")
COMING_OUT = layout.packing(layout.EVENT, "score", "admitted")


class Core:
    def __init__(
        self,
        settings: Settings,
        features: tuple[str, ...],
        categories: tuple[str, ...],
        state: State | None = None,
        names: list[str] | None = None,
    ) -> None:
        columns.check_names(features, categories)
        self.features, self.categories = features, categories
        self.state = state or State(settings, features, len(categories))
        self.names = names or [""]  # of the keys, by slot
        self._strangers: set[str] = set()
        self._foreign = None
        if plan.method_code(settings) == layout.FOREIGN:
            self._foreign = ForeignModels(settings, features)
        self._adopt(settings)

        # One event is packed into the same arrays each time, as making them costs the most.
        d, self._fields = len(features), features + categories
        self._one = (
            np.zeros((1, d)),
            np.zeros((1, len(categories)), np.uint64),
            np.zeros(1, layout.EVENT),
            np.zeros((0, 3, d)),
        )
        self._one_values, self._one_event = self._one[0].data, self._one[2].view(np.uint8).data
        self._pack_values = struct.Struct(f"{d}d").pack_into
        self._values_of = itemgetter(*features) if d > 1 else lambda event: (event[features[0]],)

    def _adopt(self, settings: Settings) -> None:
        self._timezone = settings.timezone
        self._incident_score = -math.log10(settings.false_incident_rate)
        self._patterns = plan.key_patterns(settings)

    def configure(self, settings: Settings) -> None:
        self.state.configure(settings, self.features)
        if self._foreign:
            self._foreign.configure(settings)
        before = self._patterns
        self._adopt(settings)
        if self._patterns != before:  # for the keys that are away
            rules = [columns.matches(self._patterns, name) for name in self.names[1:]]
            self.state.tables.keys["rules"][1 : len(self.names)] = rules

    def _run(self, arrays: tuple[Array, Array, Array, Array], learn: bool) -> tuple[Array, Array]:
        if self._foreign:
            return self._foreign.run(self.state, *arrays, learn)
        return self.state.run(*arrays, learn)

    def batch(self, inputs: Inputs, with_bands: bool, learn: bool) -> Result:
        matrix, d, count = self._in_learnt_order(inputs), len(self.features), len(inputs.matrix)
        texts = np.zeros((count, len(self.categories)), np.uint64)
        for name, column in inputs.categories.items():
            if name in self.categories:
                texts[:, self.categories.index(name)] = columns.hashes_of(column)
            else:
                self._note_stranger(name)
        events = inputs.events(self._timezone, self._patterns)
        bands = np.full((count, 3, d), np.nan) if with_bands else self._one[3]

        before = self.state.totals()
        reason_lines, incident_lines = self._run((matrix, texts, events, bands), learn)
        after = self.state.totals()
        result = Result(
            *(events["score"], events["anomaly"], events["alert"], events["warming"]),
            *(events["cluster"], events["distance"], events["log_density"]),
            evictions=after.evictions - before.evictions,
            missing_values=after.missing_values - before.missing_values,
            frame=inputs.frame,
        )
        result.reasons = reasons = reports.Reasons(
            reason_lines, self._fields, inputs.category_at, d
        )
        admitted = events["admitted"].nonzero()[0]
        newcomers = inputs.key_names(admitted)
        if len(incident_lines):
            born = dict(zip((before.events + admitted).tolist(), newcomers, strict=True))
            result.incidents = self._incidents(incident_lines, reasons.among(incident_lines), born)
        if newcomers:
            self._name(events["slot"][admitted].tolist(), newcomers)
        if with_bands:
            if inputs.features not in (None, self.features):
                bands = bands[:, :, columns.column_order(self.features, inputs.features or ())]
            result.expected, result.low, result.high = bands.swapaxes(0, 1)
        return result

    def _in_learnt_order(self, inputs: Inputs) -> Array:
        matrix, d = inputs.matrix, len(self.features)
        if inputs.features not in (None, self.features):
            order = columns.column_order(inputs.features or (), self.features)
            return np.ascontiguousarray(matrix[:, order])
        if not len(matrix):
            return np.zeros((0, d))
        if matrix.shape[1] != d:
            raise StateError(f"{matrix.shape[1]} columns, but the detector has learnt {d} features")
        return matrix

    def one(self, event: Mapping[Any, Any], key: Key, time: Any, learn: bool) -> Verdict:
        try:
            self._pack_values(self._one_values, 0, *self._values_of(event))
            plain = len(event) == len(self.features) and not self.categories
        except (KeyError, struct.error, OverflowError):
            plain = False
        if not plain:
            event = self._pack_any(event)
        local = moment = layout.NO_TIME if time is None else columns.one_time(time)
        if self._timezone != "UTC":
            local += columns.utc_offset(self._timezone, moment // columns.QUARTER_HOUR)
        name = key if type(key) is str else columns.text_of(key)
        rules = columns.matches(self._patterns, name) if self._patterns else 0
        GOING_IN.pack_into(self._one_event, 0, columns.hash_of(name), moment, local, rules)

        reason_lines, incident_lines = self._run(self._one, learn)
        score, distance, log_density, cluster, slot, anomaly, alert, warming, admitted = (
            COMING_OUT.unpack_from(self._one_event, GOING_IN.size)
        )
        verdict = Verdict(score, anomaly, alert, warming, cluster, distance, log_density, None, [])
        reasons = NO_REASONS
        if anomaly:
            d = len(self.features)
            reasons = reports.Reasons(reason_lines, self._fields, lambda field, _: event[field], d)
            verdict.reason = reasons[0]
        if len(incident_lines):
            born = {self.state.totals().events - 1: name} if admitted else {}
            verdict.incidents = self._incidents(incident_lines, reasons, born)
        if admitted:
            self._name([slot], [name])
        return verdict

    def _pack_any(self, event: Mapping[Any, Any]) -> dict[str, Any]:
        """For an event with fields that are absent, new, categorical or not named by text."""
        named = {str(name): value for name, value in event.items()}
        for name in named.keys() - self._fields:
            self._note_stranger(name)
        try:
            self._one[0][0] = [*map(named.get, self.features)]
        except (TypeError, ValueError, OverflowError) as error:
            listed = ", ".join(self.features)
            raise InputError(f"the features {listed} must be numbers: {error}") from None
        self._one[1][0] = [
            columns.hash_of(columns.text_of(named.get(name))) for name in self.categories
        ]
        return named

    def _note_stranger(self, name: str) -> None:
        if name not in self._strangers and len(self._strangers) < MOST_STRANGERS:
            self._strangers.add(name)
            log.warning("new field %r is ignored: the features were fixed by the first event", name)

    def _name(self, slots: list[int], names: list[str]) -> None:
        for slot, name in zip(slots, names, strict=True):
            self.names[slot : slot + 1] = (name,)

    def _incidents(
        self, lines: Array, reasons: Mapping[int, Reason], born: Mapping[int, str]
    ) -> list[Incident]:
        """`born` names the keys admitted in this call, by the event that admitted them."""
        incidents = []
        for line in reports.as_dicts(lines):
            key = born[line["born"]] if line["born"] in born else self.names[line["slot"]]
            incidents.append(
                reports.incident_of(line, key, self._fields, self._incident_score, reasons)
            )
        return incidents

    def slot_of(self, key: Key) -> int:
        """0 for an unknown key."""
        return self.state.find(columns.hash_of(columns.text_of(key)))

    def correct(self, key: Key, reset: bool) -> list[Incident]:
        if not (slot := self.slot_of(key)):
            return []
        if reset and self._foreign:
            self._foreign.forget(slot)
        return self._incidents(self.state.correct(slot, reset), NO_REASONS, {})

    def open_incidents(self, limit: int | None) -> list[Incident]:
        return self._incidents(self.state.open_incidents(limit), NO_REASONS, {})
