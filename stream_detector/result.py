"""What a detector answers: verdicts in columns, reasons and incidents."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

# The view of an event that found it strangest. An incident's kind is the view that opened it.
VIEWS = (
    "cluster",
    "covariance",
    "relation",
    "time_of_day",
    "change",
    "ratio",
    "burst",
    "level",
    "category",
    "model",
)
KINDS = (*VIEWS, "stuck", "silent")
STATUSES = ("warming", "ready", "stuck", "silent")
SEVERITIES = ("warning", "critical")
OUTCOMES = ("recovered", "accepted", "reset", "evicted", "expired", "superseded")


class Deviation(msgspec.Struct, frozen=True, gc=False):
    """One feature's part in an anomaly. A categorical field has no expected value or band."""

    feature: str
    actual: float | str | None
    expected: float | None
    low: float | None
    high: float | None
    share: float


class Reason(msgspec.Struct, frozen=True, gc=False):
    """Why an event was flagged. `population` says that the key was too new to judge itself."""

    view: str
    features: tuple[Deviation, ...]
    population: bool = False

    def __str__(self) -> str:
        parts = ", ".join(map(self._in_words, self.features))
        view = f"{self.view}, among all keys" if self.population else self.view
        return f"{view}: {parts}" if parts else view

    def _in_words(self, one: Deviation) -> str:
        if one.expected is None or one.low is None or one.high is None:
            return f"{one.feature} {one.actual!r}"
        if self.view == "stuck":
            return f"{one.feature} stays at {one.actual:.6g}"
        digits = _digits_to_tell_apart(one.low, one.high)
        actual, low, high = (f"{number:.{digits}g}" for number in (one.actual, one.low, one.high))
        return f"{one.feature} {actual} (normal {low} to {high})"


def _digits_to_tell_apart(low: float, high: float) -> int:
    """Six, or more for a band that is narrow beside its size, as a meter reading's is."""
    if not 0 < high - low < 1e-4 * abs(high):
        return 6
    return min(3 + int(math.log10(abs(high) / (high - low))), 17)


class Incident(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One episode of one key, reported when it opens and again when it closes."""

    id: str
    key: str | None
    status: Literal["opened", "closed"]
    kind: str
    severity: str
    time: datetime | None  # of this record, in UTC
    opened: datetime | None
    peak: float  # the highest score so far
    anomalies: int  # flagged events so far
    feature: str | None  # the feature with the largest share at the opening
    outcome: str | None = None  # one of OUTCOMES, once closed
    reason: Reason | None = None  # on the opening record
    row: int = -1  # the event of this call that brought it about, perhaps one of another key


class Verdict(msgspec.Struct, gc=False):
    """The result for a single event."""

    score: float
    anomaly: bool
    alert: bool
    warming: bool
    cluster: int
    distance: float
    log_density: float
    reason: Reason | None
    incidents: list[Incident]


@dataclass(slots=True)
class Result:
    """Verdicts on n events with d features; each array has one entry per event."""

    score: NDArray[np.float64]  # -log10 of the tail probability; finite, and 0 while warming
    anomaly: NDArray[np.bool_]
    alert: NDArray[np.bool_]  # this event opens an incident
    warming: NDArray[np.bool_]  # no model could judge it
    cluster: NDArray[np.int64]  # the nearest centroid, or -1
    distance: NDArray[np.float64]
    log_density: NDArray[np.float64]  # NaN unless the method is a Gaussian or a mixture
    incidents: list[Incident] = field(default_factory=list)
    reasons: Mapping[int, Reason] = field(default_factory=dict)  # by row, for every anomaly
    expected: NDArray[np.float64] | None = None  # (n, d), with `bands=True`; NaN while warming
    low: NDArray[np.float64] | None = None
    high: NDArray[np.float64] | None = None
    evictions: int = 0
    missing_values: int = 0
    frame: Any = field(default=None, repr=False)  # the data frame that came in, if one did

    def __len__(self) -> int:
        return len(self.score)

    def to_frame(self) -> Any:
        """One row per event, with reasons. Polars if polars came in, else pandas on its index."""
        reasons: list[str | None] = [None] * len(self)
        for row, reason in self.reasons.items():
            reasons[row] = str(reason)
        columns = {name: np.array(getattr(self, name)) for name in Verdict.__struct_fields__[:7]}
        if type(self.frame).__module__.startswith("polars"):
            import polars

            return polars.DataFrame(
                {**columns, "reason": polars.Series(reasons, dtype=polars.String)}
            )
        import pandas

        index = getattr(self.frame, "index", None)
        return pandas.DataFrame({**columns, "reason": reasons}, index=index)


class Stats(msgspec.Struct, frozen=True):
    """A detector's keys by status, and its totals since it was first started."""

    keys: dict[str, int]
    open_incidents: int
    events: int
    evictions: int
    missing_values: int
