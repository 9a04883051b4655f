"""`Detector`: the library's face."""

import hashlib
import logging
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from stream_detector.engine import columns, reports, snapshot
from stream_detector.engine.foreign import ForeignModels, model_maker
from stream_detector.errors import InputError, StateError
from stream_detector.model import classic, layout, plan
from stream_detector.model.layout import Array
from stream_detector.model.state import State
from stream_detector.result import STATUSES, VIEWS, Incident, Reason, Result, Stats, Verdict
from stream_detector.settings import Settings, parse

log = logging.getLogger("stream_detector")
Key = str | int | None


def _changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    return parse(Settings, msgspec.structs.asdict(settings) | dict(changes))


def _shape(settings: Settings) -> dict[str, Any]:
    """The settings that give the state its form or its meaning."""
    return {
        "method": settings.method,
        "clusters": plan.cluster_count(settings),
        "warmup": plan.first_events(settings),
        "day_of_week": settings.day_of_week,
        "scaling": settings.scaling,
    }


class Detector:
    """Keeps a small model for each key; scores each event against it, then learns from it.

    Results depend only on the settings and the order of events. One thread may use it at a time.

    >>> import numpy as np
    >>> detector = Detector()
    >>> _ = detector.process(np.random.default_rng(0).normal(20, 1, (500, 1)), features=["temp"])
    >>> detector.process_one({"temp": 35.0}).alert
    True
    """

    def __init__(self, settings: Settings | None = None, **changes: Any) -> None:
        self._set_settings(_changed(settings or Settings(), changes))
        self.features: tuple[str, ...] | None = None
        self.categories: tuple[str, ...] = ()
        self._names = [""]  # of the keys, by slot
        self._state: State | None = None
        self._foreign: ForeignModels | None = None
        self._strangers: set[str] = set()
        if plan.method_code(self.settings) == layout.FOREIGN:
            model_maker(self.settings, 1)

    def _set_settings(self, settings: Settings) -> None:
        self.settings = settings
        self._patterns = tuple(rule.keys for rule in (*settings.overrides, *settings.maintenance))

    def _start(
        self, features: tuple[str, ...], categories: tuple[str, ...], state: State | None = None
    ) -> State:
        columns.check_names(features, categories)
        state = state or State(self.settings, features, len(categories))
        if plan.method_code(self.settings) == layout.FOREIGN:
            self._foreign = ForeignModels(self.settings, features)
        self.features, self.categories, self._state = features, categories, state
        self._one = (
            np.zeros((1, len(features))),
            np.zeros((1, len(categories)), np.uint64),
            np.zeros(1, layout.EVENT),
            np.zeros((0, 3, len(features))),
        )
        return state

    def process(
        self,
        values: Any,
        keys: Any = None,
        times: Any = None,
        *,
        features: Sequence[str] | None = None,
        categories: Mapping[str, Any] | None = None,
        bands: bool = False,
    ) -> Result:
        """Score, then learn, row by row.

        `values` is an (n, d) array or a data frame, whose text columns are categorical; NaN is a
        missing value. `features` names an array's columns. `keys` are strings or integers, and
        `times` datetime64. `bands` asks for every event's expected values.
        """
        return self._batch(values, keys, times, features, categories, bands, True)

    def score(
        self,
        values: Any,
        keys: Any = None,
        times: Any = None,
        *,
        features: Sequence[str] | None = None,
        categories: Mapping[str, Any] | None = None,
        bands: bool = False,
    ) -> Result:
        """Score each row as if it came next. Nothing is learnt, and no incident opens."""
        judge = self if self._state else Detector(self.settings)
        return judge._batch(values, keys, times, features, categories, bands, False)

    def _batch(
        self,
        values: Any,
        keys: Any,
        times: Any,
        features: Sequence[str] | None,
        categories: Mapping[str, Any] | None,
        with_bands: bool,
        learn: bool,
    ) -> Result:
        frame = values if columns.is_frame(values) else None
        fields = dict(categories or {})
        if frame is not None:
            values, features, text_columns = columns.split_frame(frame, self.categories)
            fields = text_columns | fields
        matrix = columns.as_matrix(values)
        if not len(matrix) and not features:  # an empty list says nothing of the features
            if not self._state:
                return Detector(self.settings, direction={}, min_deviation={}, centroids=[])._batch(
                    np.zeros((0, 1)), keys, times, ["x0"], None, with_bands, learn
                )
            matrix = np.zeros((0, len(self.features or ())))
        count, d = matrix.shape
        if features is not None and len(features) != d:
            raise InputError(f"{len(features)} feature names for {d} columns")
        names = None if keys is None else columns.as_texts(keys, count, "keys")
        fields = {
            name: columns.as_texts(column, count, f"values of {name!r}")
            for name, column in fields.items()
        }
        events = np.zeros(count, layout.EVENT)
        events["time"] = moments = (
            layout.NO_TIME if times is None else columns.as_nanoseconds(times, count)
        )
        events["local_time"] = (
            moments if times is None else columns.local_times(moments, self.settings.timezone)
        )
        if names is not None:
            events["hash"] = columns.hashes_of(names)
        if self._patterns:
            events["rules"] = (
                columns.matches(self._patterns, "")
                if names is None
                else columns.all_matches(self._patterns, names)
            )

        state = self._state or self._start(
            tuple(features or (f"x{j}" for j in range(d))), tuple(fields)
        )
        learnt = self.features or ()
        if features is not None and tuple(features) != learnt:
            matrix = np.ascontiguousarray(matrix[:, columns.column_order(list(features), learnt)])
        elif d != len(learnt):
            raise StateError(f"{d} columns, but the detector has learnt {len(learnt)} features")
        texts = np.zeros((count, len(self.categories)), np.uint64)
        for name, column in fields.items():
            if name in self.categories:
                texts[:, self.categories.index(name)] = columns.hashes_of(column)
            else:
                self._note_stranger(name)

        bands = np.full((count if with_bands else 0, 3, d), np.nan)
        first, _, evictions, missing, *_ = state.context.shared.item()
        reason_lines, incident_lines = self._run(state, matrix, texts, events, bands, learn)
        reasons = reports.Reasons(
            reason_lines, learnt + self.categories, lambda name, row: fields[name][row].as_py(), d
        )
        admitted = np.flatnonzero(events["admitted"])
        newcomers = (
            [""] * len(admitted)
            if names is None or not len(admitted)
            else names.take(admitted).to_pylist()
        )
        incidents = self._incidents(
            incident_lines,
            reasons,
            dict(zip((first + admitted).tolist(), newcomers, strict=True))
            if len(incident_lines)
            else {},
        )
        self._name(events["slot"][admitted].tolist(), newcomers)
        _, _, evictions_now, missing_now, *_ = state.context.shared.item()
        result = Result(
            *(events[name] for name in Verdict.__struct_fields__[:7]),
            incidents=incidents,
            reasons=reasons,
            evictions=evictions_now - evictions,
            missing_values=missing_now - missing,
            frame=frame,
        )
        if with_bands:
            if features is not None and tuple(features) != learnt:
                bands = bands[:, :, columns.column_order(learnt, list(features))]
            result.expected, result.low, result.high = bands.swapaxes(0, 1)
        return result

    def _run(self, state: State, *arguments: Any) -> tuple[Array, Array]:
        return self._foreign.run(state, *arguments) if self._foreign else state.run(*arguments)

    def process_one(self, event: Mapping[Any, Any], key: Key = None, time: Any = None) -> Verdict:
        """Score, then learn, one event. The first event fixes the features; text is categorical.

        `time` is a datetime (UTC unless it has a zone), a datetime64, or Unix seconds.
        """
        return self._single(event, key, time, True)

    def score_one(self, event: Mapping[Any, Any], key: Key = None, time: Any = None) -> Verdict:
        judge = self if self._state else Detector(self.settings)
        return judge._single(event, key, time, False)

    def _single(self, event: Mapping[Any, Any], key: Key, time: Any, learn: bool) -> Verdict:
        state = self._state or self._start(*columns.split_event(event))
        values, texts, events, bands = self._one
        features = self.features or ()
        if tuple(event) != features:
            event = {str(name): value for name, value in event.items()}
            for name in event.keys() - {*features, *self.categories}:
                self._note_stranger(name)
        try:
            values[0] = [*map(event.get, features)]
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"the features {', '.join(features)} must be numbers: {error}"
            ) from None
        if self.categories:
            texts[0] = [columns.hash_of(event.get(name)) for name in self.categories]
        local = moment = columns.one_time(time)
        if self.settings.timezone != "UTC":
            local += columns.utc_offset(self.settings.timezone, moment // columns.QUARTER_HOUR)
        name = "" if key is None else str(key)
        rules = columns.matches(self._patterns, name) if self._patterns else 0
        events[0] = (columns.hash_of(name), moment, local, rules, 0, 0, 0, 0, 0, 0, 0, 0, 0)

        reason_lines, incident_lines = self._run(state, values, texts, events, bands, learn)
        score, distance, log_density, cluster, slot, anomaly, alert, warming, admitted = (
            events.item()[4:]
        )
        reasons: Mapping[int, Reason] = {}
        if anomaly:
            reasons = reports.Reasons(
                reason_lines,
                features + self.categories,
                lambda field, _: event[field],
                len(features),
            )
        incidents = (
            self._incidents(
                incident_lines, reasons, {int(state.shared.events) - 1: name} if admitted else {}
            )
            if len(incident_lines)
            else []
        )
        if admitted:
            self._name([slot], [name])
        return Verdict(
            score,
            anomaly,
            alert,
            warming,
            cluster,
            distance,
            log_density,
            reasons.get(0),
            incidents,
        )

    def _note_stranger(self, name: str) -> None:
        if name not in self._strangers and len(self._strangers) < 100:
            self._strangers.add(name)
            log.warning("new field %r is ignored: the features were fixed by the first event", name)

    def _name(self, slots: list[int], names: list[str]) -> None:
        for slot, name in zip(slots, names, strict=True):
            self._names[slot : slot + 1] = (name,)

    def _incidents(
        self, lines: Array, reasons: Mapping[int, Reason], newcomers: Mapping[int, str]
    ) -> list[Incident]:
        """`newcomers` names the keys admitted in this call, by the event that admitted them."""
        return [
            self._incident(
                line,
                newcomers[line["born"]] if line["born"] in newcomers else self._names[line["slot"]],
                reasons,
            )
            for line in reports.as_dicts(lines)
        ]

    def _incident(
        self, line: Mapping[str, Any], key: str, reasons: Mapping[int, Reason]
    ) -> Incident:
        names = (self.features or ()) + self.categories
        return reports.incident_of(
            line, key, names, -math.log10(self.settings.false_incident_rate), reasons
        )

    def _slot(self, key: Key) -> int:
        return self._state.find(columns.hash_of(key)) if self._state else 0

    def reset(self, key: Key = None) -> list[Incident]:
        """Forget a key's model, as for a replaced sensor. Returns the incident that this closes."""
        return self._correct(key, reset=True)

    def accept(self, key: Key = None) -> list[Incident]:
        """Take a key's current level as normal from now on. Returns the incident this closes."""
        return self._correct(key, reset=False)

    def _correct(self, key: Key, reset: bool) -> list[Incident]:
        slot = self._slot(key)
        if not slot or self._state is None:
            return []
        if reset and self._foreign:
            self._foreign.forget(slot)
        return self._incidents(self._state.correct(slot, reset), {}, {})

    def __contains__(self, key: Key) -> bool:
        return self._slot(key) > 0

    def keys(self) -> list[str | None]:
        return [name or None for name in self._names[1:]]

    def stats(self) -> Stats:
        shared = self._state.shared if self._state else np.zeros(1, layout.SHARED)[0]
        keys = dict(zip(STATUSES, shared.by_status.tolist(), strict=False))
        return Stats(keys, *(int(shared[name]) for name in Stats.__struct_fields__[1:]))

    def open_incidents(self, limit: int | None = None) -> list[Incident]:
        """Those with the highest peak first."""
        if self._state is None or not self._state.shared.open_incidents:
            return []
        keys = self._state.tables.keys[: len(self._names)]
        slots = np.flatnonzero(keys["kind"][1:] != layout.NO_KIND) + 1
        slots = slots[np.argsort(-keys["peak"][slots], kind="stable")[:limit]]
        return [
            self._incident(
                key | {"outcome": layout.OPENED, "time": key["opened"], "row": -1},
                self._names[slot],
                {},
            )
            for slot, key in zip(slots.tolist(), reports.as_dicts(keys[slots]), strict=True)
        ]

    def describe(self, key: Key = None) -> dict[str, Any]:
        """What has been learnt of a key, ready for JSON. Raises KeyError for an unknown key."""
        slot = self._slot(key)
        if not slot or self._state is None:
            raise KeyError(key)
        method = plan.method_code(self.settings)
        views = (
            VIEWS[: layout.BURST] if method == layout.AUTO else (VIEWS[classic.view_of(method)],)
        )
        return reports.describe(self._state, slot, self.features or (), views)

    def reconfigure(self, settings: Settings) -> None:
        """Go on under other settings, keeping what has been learnt."""
        if self._state:
            old, new = _shape(self.settings), _shape(settings)
            for name in (name for name in old if old[name] != new[name]):
                was, now = getattr(self.settings, name), getattr(settings, name)
                raise StateError(
                    f"the state was learnt with {name}={was}, which can't become {now}: keep it, or start with new state"
                )
            if settings.max_keys < len(self._names) - 1:
                raise StateError(
                    f"the state holds {len(self._names) - 1} keys, more than max_keys={settings.max_keys}"
                )
            self._state.configure(settings, self.features or ())
            if self._foreign:
                self._foreign.configure(settings)
        old_patterns = self._patterns
        self._set_settings(settings)
        if self._state and self._patterns != old_patterns:  # for the keys that are away
            rules = [columns.matches(self._patterns, name) for name in self._names[1:]]
            self._state.tables.keys["rules"][1 : len(self._names)] = rules

    def fingerprint(self) -> str:
        """Equal for detectors whose states have the same form."""
        form = [sorted(self.features or ()), sorted(self.categories), _shape(self.settings)]
        return hashlib.sha256(msgspec.json.encode(form)).hexdigest()[:16]

    def as_seed(self) -> Self:
        """A copy whose keys lie dormant, neither counted nor missed, until they appear."""
        seed = self.from_bytes(self.to_bytes())
        if seed._state:
            seed._state.make_dormant()
        return seed

    def _snapshot(self) -> Any:
        header = snapshot.Header(
            msgspec.to_builtins(self.settings), self.features, self.categories, self._names
        )
        return snapshot.encode(header, self._state)

    def to_bytes(self) -> bytes:
        return b"".join(self._snapshot())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, atomically."""
        snapshot.write_atomically(Path(path), self._snapshot())

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, **changes: Any) -> Self:
        header, settings, state = snapshot.decode(data)
        detector = cls(settings)
        if header.features:
            detector._start(header.features, header.categories, state)
            detector._names = header.keys
        detector.reconfigure(_changed(settings, changes))
        return detector

    @classmethod
    def load(cls, path: str | os.PathLike[str], **changes: Any) -> Self:
        """Read what `save` wrote. Keyword settings replace the stored ones."""
        try:
            return cls.from_bytes(Path(path).read_bytes(), **changes)
        except StateError as error:
            raise StateError(f"{path}: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    @classmethod
    def compile(cls, settings: Settings | None = None) -> None:
        """Compile the kernels for these settings now, or load them from the cache."""
        detector = cls(method="auto" if settings is None or settings.method == "auto" else "kmeans")
        detector.process_one({"value": 0.0})
