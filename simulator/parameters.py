"""What can be asked of a feed."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta

DEFAULTS: dict[str, dict[str, Any]] = {
    "blobs": {"keys": 1, "interval": 1.0, "fault_rate": 0.01, "features": 2, "clusters": 5},
    "sensors": {"keys": 100, "interval": 60.0, "fault_rate": 0.0005, "inject": ()},
    "transactions": {"keys": 2000, "interval": 28_800.0, "fault_rate": 0.0005},
}
SCENARIOS = tuple(DEFAULTS)


class ParameterError(ValueError):
    """A scenario or a parameter is unknown or out of range."""


class Parameters(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None stands for the scenario's own default."""

    events: Annotated[int, Meta(ge=1, le=10**15)] | None = None  # None is endless
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    keys: Annotated[int, Meta(ge=1, le=2_000_000)] | None = None
    interval: Annotated[float, Meta(ge=0.001, le=2_592_000)] | None = None  # seconds, per key
    fault_rate: Annotated[float, Meta(ge=0, le=0.5)] | None = None  # faults per event
    start: datetime = datetime(2026, 1, 1, tzinfo=UTC)  # UTC unless it names a zone
    inject: tuple[str, ...] = ()  # sensors: each is KIND:KEYS@AT[/READINGS]
    features: Annotated[int, Meta(ge=1, le=1000)] | None = None  # blobs
    clusters: Annotated[int, Meta(ge=1, le=256)] | None = None  # blobs


def settle(scenario: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Check the parameters, which may come as text, and fill in the scenario's defaults."""
    if scenario not in DEFAULTS:
        raise ParameterError(f"unknown scenario {scenario!r}; there are {', '.join(SCENARIOS)}")
    known = ["events", "seed", "start", *DEFAULTS[scenario]]
    given = {name: value for name, value in given.items() if value not in (None, (), [])}
    for name in given:
        if name not in known:
            raise ParameterError(f"{scenario} has no parameter {name!r}; it has {', '.join(known)}")
    if isinstance(given.get("start"), str):
        with suppress(ValueError):  # msgspec alone would refuse a date without a time
            given["start"] = datetime.fromisoformat(given["start"])
    try:
        checked = msgspec.convert(DEFAULTS[scenario] | given, Parameters, strict=False)
    except msgspec.ValidationError as error:
        raise ParameterError(f"bad parameter of {scenario}: {error}".replace("`$.", "`")) from None
    return {name: getattr(checked, name) for name in known}
