"""`Detector`: the library's face."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from stream_detector.engine import columns, reports, snapshot
from stream_detector.engine.core import Core, Key
from stream_detector.engine.foreign import model_maker
from stream_detector.engine.inputs import Inputs
from stream_detector.errors import StateError
from stream_detector.model import layout, plan
from stream_detector.model.state import LEAST_FOR_VECTORS
from stream_detector.result import STATUSES, Incident, Result, Stats, Verdict
from stream_detector.settings import Settings, amended, as_stored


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
        self.settings = amended(settings or Settings(), changes)
        self._core: Core | None = None  # the first event fixes its features
        if plan.method_code(self.settings) == layout.FOREIGN:
            model_maker(self.settings, 1)

    @property
    def features(self) -> tuple[str, ...] | None:
        return self._core.features if self._core else None

    @property
    def categories(self) -> tuple[str, ...]:
        return self._core.categories if self._core else ()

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
        inputs = Inputs.of(values, keys, times, features, categories, self.categories)
        return self._batch(inputs, bands, True)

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
        inputs = Inputs.of(values, keys, times, features, categories, self.categories)
        return self._batch(inputs, bands, False)

    def _batch(self, inputs: Inputs, bands: bool, learn: bool) -> Result:
        if self._core:
            return self._core.batch(inputs, bands, learn)
        if not inputs.features and not len(inputs.matrix):  # it says nothing of the features
            return Core(Settings(), ("x0",), ()).batch(inputs, bands, learn)
        features = inputs.features or tuple(f"x{j}" for j in range(inputs.matrix.shape[1]))
        return self._start(features, tuple(inputs.categories), learn).batch(inputs, bands, learn)

    def _start(self, features: tuple[str, ...], categories: tuple[str, ...], keep: bool) -> Core:
        core = Core(self.settings, features, categories)
        self._core = core if keep else None
        return core

    def process_one(self, event: Mapping[Any, Any], key: Key = None, time: Any = None) -> Verdict:
        """Score, then learn, one event. The first event fixes the features; text is categorical.

        `time` is a datetime (UTC unless it has a zone), a datetime64, or Unix seconds.
        """
        core = self._core or self._start(*columns.split_event(event), True)
        return core.one(event, key, time, True)

    def score_one(self, event: Mapping[Any, Any], key: Key = None, time: Any = None) -> Verdict:
        core = self._core or self._start(*columns.split_event(event), False)
        return core.one(event, key, time, False)

    def reset(self, key: Key = None) -> list[Incident]:
        """Forget a key's model, as for a replaced sensor. Returns the incident that this closes."""
        return self._core.correct(key, reset=True) if self._core else []

    def accept(self, key: Key = None) -> list[Incident]:
        """Take a key's current level as normal from now on. Returns the incident this closes."""
        return self._core.correct(key, reset=False) if self._core else []

    def __contains__(self, key: Key) -> bool:
        return self._core is not None and self._core.slot_of(key) > 0

    def keys(self) -> list[str | None]:
        return [name or None for name in self._core.names[1:]] if self._core else []

    def stats(self) -> Stats:
        shared = self._core.state.shared if self._core else np.zeros(1, layout.SHARED)[0]
        keys = dict(zip(STATUSES, shared.by_status.tolist(), strict=False))
        return Stats(keys, *(int(shared[name]) for name in Stats.__struct_fields__[1:]))

    def open_incidents(self, limit: int | None = None) -> list[Incident]:
        """Those with the highest peak first."""
        return self._core.open_incidents(limit) if self._core else []

    def describe(self, key: Key = None) -> dict[str, Any]:
        """What has been learnt of a key, ready for JSON. Raises KeyError for an unknown key."""
        if self._core is None or not (slot := self._core.slot_of(key)):
            raise KeyError(key)
        return reports.describe(self._core.state, slot, self._core.features)

    def reconfigure(self, settings: Settings) -> None:
        """Go on under other settings, keeping what has been learnt."""
        settings = amended(settings, {})  # the loop trusts their ranges and types
        if self._core:
            old, new, keys = plan.shape(self.settings), plan.shape(settings), self._core.names[1:]
            for name in (name for name in old if old[name] != new[name]):
                raise StateError(
                    f"the state was learnt with {name}={getattr(self.settings, name)}, which can't "
                    f"become {getattr(settings, name)}: keep it, or start with new state"
                )
            if settings.max_keys < len(keys):
                raise StateError(
                    f"the state holds {len(keys)} keys, more than max_keys={settings.max_keys}"
                )
            self._core.configure(settings)
        self.settings = settings

    def as_seed(self) -> Self:
        """A copy whose keys lie dormant, neither counted nor missed, until they appear."""
        seed = self.from_bytes(self.to_bytes())
        if seed._core:
            seed._core.state.make_dormant()
        return seed

    def _snapshot(self) -> Iterator[Any]:
        names, state = (self._core.names, self._core.state) if self._core else ([""], None)
        header = snapshot.Header(as_stored(self.settings), self.features, self.categories, names)
        return snapshot.encode(header, state)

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
            detector._core = Core(settings, header.features, header.categories, state, header.keys)
        detector.reconfigure(amended(settings, changes))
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
    def compile(cls, settings: Settings | None = None, features: int | None = None) -> None:
        """Compile the loop now, or load it from the cache: for so many features, or for any."""
        method = "auto" if settings is None or settings.method == "auto" else "kmeans"
        for count in (features,) if features else (1, LEAST_FOR_VECTORS):
            cls(method=method).process_one(dict.fromkeys(range(count), 0.0))
