"""What can be asked of a feed."""

from collections.abc import Mapping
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

    events: Annotated[
        Annotated[int, Meta(ge=0)] | None, Meta(description="Events to make; endless if not given.")
    ] = None
    seed: Annotated[
        int, Meta(ge=0, le=2**63 - 1, description="The same seed gives the same events.")
    ] = 0
    keys: Annotated[
        Annotated[int, Meta(ge=1, le=2_000_000)] | None,
        Meta(description="Number of sensors, cards or series."),
    ] = None
    interval: Annotated[
        Annotated[float, Meta(ge=0.001, le=2_592_000)] | None,
        Meta(description="Mean seconds of event time between two events of one key."),
    ] = None
    fault_rate: Annotated[
        Annotated[float, Meta(ge=0, le=0.5)] | None,
        Meta(description="Faults per event; 0 gives a clean feed."),
    ] = None
    start: Annotated[
        datetime, Meta(description="Time of the first event; UTC unless it names a zone.")
    ] = datetime(2026, 1, 1, tzinfo=UTC)
    inject: Annotated[
        tuple[str, ...],
        Meta(description="sensors: a fault of your choice, as KIND:KEYS@AT[/READINGS]."),
    ] = ()
    features: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None, Meta(description="blobs: number of features.")
    ] = None
    clusters: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None, Meta(description="blobs: number of clusters.")
    ] = None


def settle(scenario: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Check the parameters, which may come as text, and fill in the scenario's defaults."""
    if scenario not in DEFAULTS:
        raise ParameterError(f"unknown scenario {scenario!r}; there are {', '.join(SCENARIOS)}")
    known = ["events", "seed", "start", *DEFAULTS[scenario]]
    given = {name: value for name, value in given.items() if value not in (None, (), [])}
    for name in given:
        if name not in known:
            raise ParameterError(f"{scenario} has no parameter {name!r}; it has {', '.join(known)}")
    try:
        checked = msgspec.convert(DEFAULTS[scenario] | given, Parameters, strict=False)
    except msgspec.ValidationError as error:
        raise ParameterError(f"bad parameter of {scenario}: {error}".replace("`$.", "`")) from None
    return {name: getattr(checked, name) for name in known}
