"""What a caller passes to `process`, checked and laid out for the loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stream_detector.engine import columns
from stream_detector.errors import InputError
from stream_detector.model import layout
from stream_detector.model.layout import Array


@dataclass(slots=True)
class Inputs:
    matrix: Array  # (n, d)
    features: tuple[str, ...] | None  # the columns' names, if they have any
    keys: pa.Array | None
    times: Array | None  # nanoseconds
    categories: dict[str, pa.Array]
    frame: Any

    @classmethod
    def of(
        cls,
        values: Any,
        keys: Any,
        times: Any,
        features: Sequence[str] | None,
        categories: Mapping[str, Any] | None,
        known_categories: Sequence[str],
    ) -> Self:
        frame, texts = values if columns.is_frame(values) else None, categories or {}
        if frame is not None:
            values, features, text_columns = columns.split_frame(frame, known_categories)
            texts = {**text_columns, **texts}
        matrix = columns.as_matrix(values)
        count = len(matrix)
        if features is not None and not count:
            matrix = np.zeros((0, len(features)))
        if features is not None and len(features) != matrix.shape[1]:
            raise InputError(f"{len(features)} feature names for {matrix.shape[1]} columns")
        return cls(
            matrix,
            None if features is None else tuple(features),
            None if keys is None else columns.as_texts(keys, count, "keys"),
            None if times is None else columns.as_nanoseconds(times, count),
            {n: columns.as_texts(c, count, f"values of {n!r}") for n, c in texts.items()},
            frame,
        )

    def events(self, timezone: str, patterns: tuple[str, ...]) -> Array:
        events = np.zeros(len(self.matrix), layout.EVENT)
        if self.times is None:
            events["time"] = events["local_time"] = layout.NO_TIME
        else:
            events["time"] = self.times
            events["local_time"] = columns.local_times(self.times, timezone)
        if self.keys is not None:
            events["hash"] = columns.hashes_of(self.keys)
        if patterns and self.keys is None:
            events["rules"] = columns.matches(patterns, "")
        elif patterns:
            events["rules"] = columns.all_matches(patterns, self.keys)
        return events

    def key_names(self, rows: Array) -> list[str]:
        if self.keys is None or not len(rows):
            return [""] * len(rows)
        return self.keys.take(rows).to_pylist()

    def category_at(self, field: str, row: int) -> str:
        return self.categories[field][row].as_py()
